import errno
import os
import stat
from pathlib import Path

import numpy as np
import pytest

import polyc
from polyc import ir
from polyc.driver import cache, compilation
from polyc.driver.fingerprint import digest
from tests.driver.support import finish, run_script, start_script

SAMPLES = Path(__file__).parent / "samples"
SCRIPT = """
    OFFSET = int(sys.argv[1])

    @polyc.jit
    def pick(x, i):
        return (2 * x).sum() + x[i + OFFSET]

    expected = lambda: polyc.program(pick, np.arange(4.0), 1).autoschedule().to_json()
    print(pick(np.arange(4.0), 1), pick.compilations, {"islpy", "networkx"}.isdisjoint(sys.modules))
    try:
        pick(np.arange(4.0), 9)
    except IndexError as error:
        print("line 9" in str(error), pick.kernel(np.arange(4.0), 1).schedule.to_json() == expected())
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    polyc.machine()
    monkeypatch.setenv("POLYC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def halve(x):
    return x / 2


def compilations(**options):
    function = polyc.jit(halve, **options)
    assert function(np.ones(3)).tolist() == [0.5] * 3
    return function.compilations


def test_a_new_process_loads_the_kernel_without_isl(tmp_path):
    racers = [start_script(tmp_path, SCRIPT, "1") for _ in range(2)]
    assert [finish(racer)[0] for racer in racers] == ["14.0"] * 2
    assert run_script(tmp_path, SCRIPT, "1") == ["14.0", "0", "True", "True", "True"]
    assert run_script(tmp_path, SCRIPT, "2")[:2] == ["15.0", "1"]


def test_options_and_the_compiler_are_part_of_the_key(folder, monkeypatch):
    assert [compilations(threads=1), compilations(threads=1), compilations(threads=1, cache=False)] == [1, 0, 1]
    assert [compilations(threads=1, strict=True), compilations(threads=3)] == [1, 1]
    monkeypatch.setenv("POLYC_CPU", "x86-64" if "x86" in polyc.machine().triple else "generic")
    assert compilations(threads=1) == 1
    monkeypatch.setattr(compilation, "compiler_version", lambda: "another")
    assert compilations(threads=1) == 1


def test_cache_false_stores_no_kernel(folder):
    assert compilations(cache=False) == 1 and not list(folder.glob("kernel-*"))


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:]])
def test_a_damaged_entry_is_rebuilt(folder, damage):
    compilations()
    (entry,) = folder.glob("kernel-*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compilations(), compilations()] == [1, 0]


def test_an_entry_under_another_name_is_ignored(folder):
    cache.write("first", b"payload")
    (folder / "first.polyc").rename(folder / "second.polyc")
    assert cache.read("second") is None


def test_a_full_or_unusable_disk_costs_only_speed(folder, monkeypatch):
    def full(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "replace", full)
    assert [compilations(), compilations()] == [1, 1] and not list(folder.iterdir())
    monkeypatch.setenv("POLYC_CACHE_DIR", f"{__file__}/inside-a-file")
    assert compilations() == 1


def test_the_least_recently_used_entries_go_first(folder, monkeypatch):
    monkeypatch.setenv("POLYC_CACHE_MEGABYTES", "1")
    for age, key in enumerate("abc"):
        cache.write(key, bytes(300_000))
        os.utime(folder / f"{key}.polyc", (age, age))
    (folder / "notes.txt").write_bytes(bytes(2 << 20))
    cache.read("a")
    cache.write("d", bytes(300_000))
    assert sorted(path.stem for path in folder.iterdir()) == ["a", "c", "d", "notes"]


def test_the_folder_is_private(folder):
    cache.write("key", b"payload")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, folder / "key.polyc")] == [0o700, 0o600]
    folder.chmod(0o777)
    assert cache.read("key") is None and cache.folder().parent == folder
    cache.folder().chmod(0o777)
    cache.write("key", b"payload")
    assert cache.read("key") is None


def test_a_saved_entry_is_still_read(folder):
    (cache.folder() / "sample.polyc").write_bytes((SAMPLES / "sample.polyc").read_bytes())
    assert cache.read("sample") == b"payload"


def test_digests_tell_apart_what_equality_does_not():
    values = [0.0, -0.0, 0, False, "0", ir.Const(0), ir.Const(0, ir.DType.INT32), (ir.Const(0),)]
    assert len(set(map(digest, values))) == len(values)
    shared = ir.Var("x")
    for _ in range(100):
        shared = ir.Op("add", (shared, shared), ir.INDEX)
    assert digest(shared) != digest(shared.args[0])
