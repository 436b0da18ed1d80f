"""Tests that need something optional skip without it, with the reason. In CI they fail instead."""

import importlib
import os
import shutil

import pytest


def needs(program, package=None):
    """The path of a program of the system. Call it inside a test or a fixture."""
    return shutil.which(program) or _missing(f"needs {program} (Debian: apt-get install {package or program})")


def needs_module(name, package=None):
    """An optional Python module. Call it inside a test, or at the top of a test file."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return _missing(f"needs {name} (pip install {package or name})")


def needs_download(fetch, what):
    """The result of `fetch()`, which needs the network."""
    try:
        return fetch()
    except OSError as error:
        return _missing(f"needs to download {what} ({error})")


def _missing(reason):
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)
