import json
import os
from pathlib import Path

import pytest

import polyc
from polyc.driver import calibration, probes, topology
from polyc.hardware import Cache, Machine

SAMPLE = Path(__file__).parent / "samples/machine.json"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def test_measurements_are_physically_possible():
    machine = polyc.machine()
    assert 1e8 < machine.frequency < 1e10
    assert 0.1 < machine.core_flops / machine.frequency / machine.lanes(8) < 32
    assert machine.caches[0].bandwidth >= machine.core_memory_bandwidth > 1e8
    assert machine.memory_bandwidth >= machine.core_memory_bandwidth


def test_measurements_are_remembered_on_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("POLYC_CACHE_DIR", str(tmp_path))
    measured = polyc.machine()
    monkeypatch.setattr(probes, "measure", lambda detected: measured)
    polyc.machine(recalibrate=True)
    monkeypatch.delattr(probes, "measure")
    calibration._calibrated.cache_clear()
    assert polyc.machine() == measured


def test_threads_follow_the_option_the_environment_and_the_affinity(monkeypatch):
    monkeypatch.setenv("POLYC_NUM_THREADS", "5")
    assert (polyc.machine().cores, polyc.machine(3).cores) == (5, 3)
    monkeypatch.setenv("POLYC_NUM_THREADS", "many")
    with pytest.raises(polyc.PolycError, match="POLYC_NUM_THREADS"):
        polyc.machine()
    monkeypatch.delenv("POLYC_NUM_THREADS")
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {4}, raising=False)
    assert topology.thread_count() == 1


def test_a_described_machine_stands_in_for_this_one(monkeypatch):
    monkeypatch.setenv("POLYC_MACHINE", str(SAMPLE))
    assert polyc.machine(32) == Machine.from_json(SAMPLE.read_text())
    monkeypatch.setenv("POLYC_MACHINE", f"{SAMPLE}.missing")
    with pytest.raises(polyc.PolycError, match="cannot read POLYC_MACHINE"):
        polyc.machine()


def test_an_unknown_cpu_is_refused(monkeypatch):
    monkeypatch.setenv("POLYC_CPU", "abacus")
    with pytest.raises(polyc.UnsupportedError, match="abacus"):
        polyc.machine()


@pytest.mark.parametrize(
    "files, quota",
    [
        ({"self": "0::/a/b", "a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ({"self": "0::/elsewhere", "cpu.max": "50000 100000"}, 1),
        ({"self": "1:cpu,cpuacct:/", "cpu,cpuacct/cpu.cfs_quota_us": 400, "cpu,cpuacct/cpu.cfs_period_us": 100}, 4),
        ({"self": "1:cpu:/", "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, None),
        ({}, None),
    ],
)
def test_control_group_quotas(tmp_path, files, quota):
    write(tmp_path, files)
    assert topology.cpu_quota(tmp_path, tmp_path / "self") == quota


def test_caches_are_read_from_sysfs(tmp_path):
    assert topology.data_caches(tmp_path) == Machine().caches
    write(tmp_path, {"topology/thread_siblings_list": "0,8"})
    caches = [(1, "Data", "48K", "0,8"), (1, "Instruction", "32K", "0,8"), (2, "Unified", "2M", "0-15")]
    for index, cache in enumerate(caches):
        write(tmp_path / f"cache/index{index}", dict(zip(["level", "type", "size", "shared_cpu_list"], cache)))
    found = [(cache.name, cache.size, cache.shared) for cache in topology.data_caches(tmp_path)]
    assert found == [("L1", 48 << 10, False), ("L2", 2 << 20, True)]


def test_a_machine_goes_to_and_from_json():
    assert Machine.from_json(polyc.machine().to_json()) == polyc.machine()
    saved = Machine.from_json(SAMPLE.read_text())
    assert (saved.lanes(4), saved.cores, saved.caches[0]) == (16, 32, Cache("L1", 49152, 2.5e11, ways=12))


@pytest.mark.parametrize(
    "change", [{"version": 2}, {"cores": 0}, {"cores": "8"}, {"colour": 1}, {"caches": []}, {"caches": [{"size": 1}]}]
)
def test_a_bad_description_is_refused(change):
    with pytest.raises(polyc.PolycError, match="not a description of a machine"):
        Machine.from_json(json.dumps(json.loads(SAMPLE.read_text()) | change))
