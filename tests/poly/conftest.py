"""Schedules found in these tests must not depend on how busy the computer was when it was measured."""

from dataclasses import replace

import pytest

from polyc.backend import target


@pytest.fixture(autouse=True)
def typical_roofs(tmp_path_factory, monkeypatch):
    path = tmp_path_factory.getbasetemp() / "machine.json"
    path.write_text(replace(target.host(), cores=2).to_json())
    monkeypatch.setenv("POLYC_MACHINE", str(path))
