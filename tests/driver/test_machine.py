import ctypes
import json
import os
import runpy
import sys
from dataclasses import replace
from importlib import resources
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import polyc
from polyc.backend import target
from polyc.backend.codegen import compile_text
from polyc.backend.loader import link
from polyc.driver import calibration, probes, topology
from polyc.hardware import Cache, Machine

SAMPLE = Path(__file__).parent / "samples/machine.json"


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def limited(group, cpus):
    return {f"{group}/cpu.cfs_quota_us": cpus, f"{group}/cpu.cfs_period_us": 1}


@pytest.fixture(scope="module")
def exported_quota():
    """The function that exported libraries call."""
    text = resources.files("polyc.export.llvm").joinpath("quota.ll").read_text()
    text = text.replace("define internal i64 @cpu_quota", "define i64 @cpu_quota")
    library = link(compile_text([text], target.host(), ["cpu_quota"]), ["cpu_quota"])
    yield ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_char_p)(library["cpu_quota"])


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
        ({"self": "0::/a/b/c", "a/b/c/cpu.max": "9 1", "a/b/cpu.max": "2 1", "a/cpu.max": "7 1"}, 2),
        ({"self": "0::/a b:c", "a b:c/cpu.max": "5 1", "other/cpu.max": "1 1"}, 5),
        ({"self": "0::/docker/id/job", "job/cpu.max": "2 1", "cpu.max": "6 1"}, 2),
        ({"self": "0::/", "cpu.max": "max 100000"}, None),
        ({"self": "3:cpuacct,cpu:/docker/id", "cpu/cpu.cfs_quota_us": 150, "cpu/cpu.cfs_period_us": 100}, 2),
        ({"self": "2:cpuset:/a\n1:cpu:/b\n0::/c", **limited("cpu/a", 1), **limited("cpu/b", 3)}, 3),
        ({"self": "1:cpu:/a/b", **limited("cpu/a/b", -1), **limited("cpu/a", 4), **limited("cpu", 8)}, 4),
        ({}, None),
    ],
)
def test_control_group_quotas(tmp_path, files, quota, exported_quota):
    write(tmp_path, files)
    assert topology.cpu_quota(tmp_path, tmp_path / "self") == quota
    assert exported_quota(bytes(tmp_path), bytes(tmp_path / "self")) == (quota or -1)


def test_caches_are_read_from_sysfs(tmp_path):
    assert topology.data_caches(tmp_path) == Machine().caches
    write(tmp_path, {"topology/thread_siblings_list": "0,8"})
    caches = [(1, "Data", "48K", "0,8"), (1, "Instruction", "32K", "0,8"), (2, "Unified", "2M", "0-15")]
    for index, cache in enumerate(caches):
        write(tmp_path / f"cache/index{index}", dict(zip(["level", "type", "size", "shared_cpu_list"], cache)))
    found = [(cache.name, cache.size, cache.shared) for cache in topology.data_caches(tmp_path)]
    assert found == [("L1", 48 << 10, False), ("L2", 2 << 20, True)]


def smooth_and_multiply(A, B, C):
    for t in range(20):
        for i in range(1, len(A) - 1):
            B[i] = A[i - 1] + A[i + 1]
        for i in range(1, len(A) - 1):
            A[i] = B[i] / 2
    D = A + 1
    C[:] = (D[1:] + D[:-1]).T @ B[1:]


@pytest.mark.parametrize("levels", [1, 3])
def test_a_machine_with_no_private_cache_gets_schedules(levels, tmp_path, monkeypatch):
    caches = tuple(replace(cache, shared=True) for cache in Machine().caches[:levels])
    machine = replace(target.host(), caches=caches)
    assert (machine.private_cache.name, Machine().private_cache.name) == ("L1", "L2")
    (tmp_path / "machine.json").write_text(machine.to_json())
    monkeypatch.setenv("POLYC_MACHINE", str(tmp_path / "machine.json"))
    found = np.random.default_rng(0).random((3, 300, 300))
    expected = found.copy()
    smooth_and_multiply(*expected)
    polyc.jit(smooth_and_multiply, threads=2, cache=False)(*map(np.copy, found[:2]), found[2])
    np.testing.assert_allclose(found[2], expected[2])


@pytest.mark.parametrize(
    "words, features",
    [
        ({16: 0xFF, 26: 0}, ()),
        ({16: 0x10119FFF, 26: 0}, ("dotprod", "lse")),
        ({16: 0xDFFFFFFF, 26: 0x1F201}, ("dotprod", "i8mm", "lse")),
    ],
)
def test_aarch64_has_the_instruction_sets_that_linux_reports(words, features, monkeypatch):
    assert target._auxiliary_value(6) == os.sysconf("SC_PAGESIZE")
    monkeypatch.setattr(target.llvm, "get_process_triple", lambda: "aarch64-unknown-linux-gnu")
    monkeypatch.setattr(target, "_auxiliary_value", words.get)
    assert set(target.host.__wrapped__().features) == {"fp-armv8", "neon", *features}


@pytest.mark.parametrize(
    "module, name, value, found",
    [
        (sys, "platform", "darwin", "macOS"),
        (sys, "platform", "win32", "Windows"),
        (sys, "platform", "freebsd14", "freebsd14"),
        (os, "uname", lambda: SimpleNamespace(machine="riscv64"), "Linux on riscv64"),
        (sys, "maxsize", 2**31 - 1, "a 32-bit Python"),
        (sys.implementation, "name", "pypy", "pypy"),
    ],
)
def test_an_unsupported_system_is_named_at_import(module, name, value, found, monkeypatch):
    with pytest.raises(ImportError, match=f"needs 64-bit CPython on Linux.* this is {found}"):
        with monkeypatch.context() as patch:
            patch.setattr(module, name, value)
            runpy.run_path(polyc.__file__)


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
