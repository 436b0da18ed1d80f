"""What every test shares: a cache folder of its own, and a Ctrl-C that works."""

import os
import signal

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests away from the user's cache. Child processes inherit the folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POLYC_CACHE_DIR", os.environ.get("POLYC_TEST_CACHE_DIR") or str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A background job starts with SIGINT ignored, and a test that interrupts an endless loop would never end."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)
