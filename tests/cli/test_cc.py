"""`polyc cc` as a stand-in for the C compiler."""

import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from polyc.cli import main
from polyc.cli.cc_regions import _mode
from polyc.ir import FloatMode
from tests.needs import needs

ROOT = Path(__file__).parents[2]
SCALE = """#include "factor.h"
void NAME(int n, double *a) {
    int i;
#pragma scop
    for (i = 0; i < n; i++)
        a[i] = FACTOR * a[i] + 1;
#pragma endscop
}
"""
MAIN = """#include <stdio.h>
void first(int, double *), second(int, double *);
int main(void) { double a[3] = {1, 2, 3}; first(3, a); second(2, a); printf("%g %g %g", a[0], a[1], a[2]); return 0; }
"""
OPAQUE = """#include <stdio.h>
int main(void) {
#pragma scop
    for (int i = 0; i < 2; i++)
        printf("%d", i);
#pragma endscop
}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    needs("cc", "gcc")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("POLYC_TRACEBACK", raising=False)
    Path("include").mkdir()
    files = {"include/factor.h": "#define FACTOR 2\n", "main.c": MAIN, "opaque.c": OPAQUE}
    for name, text in {**files, **{f"{name}.c": SCALE.replace("NAME", name) for name in ("first", "second")}}.items():
        Path(name).write_text(text)


def cc(line):
    return main(["cc", *line.split()])


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, env={"POLYC_TRACE": "1"}, check=True)
    return result.stdout, result.stderr.count("ran the kernel")


def test_a_byte_order_mark_crlf_and_accents_change_nothing():
    Path("first.c").write_bytes(("\ufeff/* café */\n" + SCALE.replace("NAME", "first")).replace("\n", "\r\n").encode())
    assert cc("--polyc-require -I include first.c second.c main.c -o prog") == 0
    assert run("./prog") == ("7 11 7", 2)


def test_objects_can_be_archived_and_linked_by_any_compiler():
    assert (
        cc("-c -I include -std=c89 -pedantic -Wall -Wextra -Wconversion -Werror -O2 -g -flto first.c second.c main.c")
        == 0
    )
    subprocess.run(["ar", "rcs", "libboth.a", "first.o", "second.o"], check=True)
    subprocess.run(["cc", "main.o", "-L.", "-lboth", "-pthread", "-flto"], check=True)
    assert run("./a.out") == ("7 11 7", 2)


def test_one_command_compiles_and_links_shared_libraries_and_programs():
    Path("options").write_text("-Iinclude '-DUNUSED=a b'")
    Path("second.c").rename("second.txt")
    assert cc("@options -shared -fPIC first.c -o libfirst.so") == 0
    assert cc("@options -x c second.txt -x none main.c -L . -lfirst -Wl,-rpath,. -oprogram") == 0
    assert run("./program") == ("7 11 7", 2)


def test_make_can_be_given_polyc_as_its_compiler():
    Path("Makefile").write_text("CPPFLAGS = -Iinclude -MMD -MP\nmain: main.o first.o second.o\n")
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    subprocess.run([needs("make"), f"CC={sys.executable} -m polyc cc"], env=environment, check=True)
    assert run("./main") == ("7 11 7", 2)
    assert Path("first.d").read_text().split() == ["first.o:", "first.c", "include/factor.h", "include/factor.h:"]


def test_a_cross_compiler_gets_code_for_its_target(monkeypatch):
    monkeypatch.setenv("CC", needs("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"))
    assert cc("-static -Iinclude first.c second.c main.c -o arm") == 0
    assert run(needs("qemu-aarch64", "qemu-user"), "./arm") == ("7 11 7", 2)


def test_a_region_that_cannot_be_modelled_is_left_with_a_warning(capfd):
    assert cc("-Wall -Werror opaque.c -o left") == 0
    assert capfd.readouterr().err.startswith("opaque.c:5: warning: 'printf' is neither")
    assert run("./left") == ("01", 0)
    assert cc("--polyc-require opaque.c -o required") == 1
    assert capfd.readouterr().err.startswith("opaque.c:5: error:")
    assert not Path("required").exists()


def test_the_compilers_own_messages_keep_their_lines(capfd):
    Path("first.c").write_text(SCALE.replace("#pragma endscop\n", "#pragma endscop\n    mistake = 1;\n"))
    assert cc("-c -Iinclude first.c") == 1
    assert "first.c:8:" in capfd.readouterr().err
    assert cc("-c second.c") == 1
    assert "factor.h" in capfd.readouterr().err


def test_other_modes_go_straight_to_the_compiler(capfd):
    assert cc("-E -Iinclude first.c") == 0
    assert "a[i] = 2 * a[i] + 1;" in capfd.readouterr().out
    assert cc("-S -Iinclude first.c") == 0
    assert "-S cannot hold" in capfd.readouterr().err and "first:" in Path("first.s").read_text()


def test_a_missing_compiler_is_named(capfd, monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc -O2")
    assert cc("main.c") == 1
    assert "cannot run 'no-such-cc'" in capfd.readouterr().err


@pytest.mark.parametrize(
    "lines",
    [
        ["-c first.c second.c", "first.o second.o main.c -o prog"],
        ["-c first.c -o include/one.o", "include/one.o second.c main.c -o prog"],
        ["first.c second.c main.c -o prog"],
        ["-Dmain=unused -c second.c main.c", "prog.c second.o -o prog"],
    ],
)
def test_the_compilers_other_outputs_keep_their_names(lines, tmp_path, monkeypatch):
    Path("prog.c").write_text(SCALE.replace("NAME", "first") + MAIN)
    flags, found = "-Iinclude -g -gsplit-dwarf --coverage -fstack-usage", []
    for name in ("plain", "ours"):
        shutil.copytree(tmp_path, tmp_path / name, ignore=shutil.ignore_patterns("plain", "ours"))
        monkeypatch.chdir(tmp_path / name)
        for line in lines:
            if name == "plain":
                subprocess.run(["cc", *flags.split(), *line.split()], check=True)
            else:
                assert cc(f"--polyc-require {flags} {line}") == 0
        assert run("./prog") == ("7 11 7", 2 * (name == "ours"))
        found.append(sorted(map(str, Path().rglob("*"))))
    assert found[0] == found[1]
    assert {".gcno", ".gcda", ".dwo", ".su"} <= {Path(name).suffix for name in found[0]}


def test_coverage_counts_the_lines_of_a_region():
    assert cc("--coverage -Iinclude -c first.c second.c") == cc("--coverage first.o second.o main.c") == 0
    assert run("./a.out") == ("7 11 7", 0)
    assert re.search(r" 3: +6: +a\[i\] =", run(needs("gcov", "gcc"), "-t", "first.c")[0])


def test_a_profile_is_found_again():
    line = "--polyc-require -O2 -Werror -Iinclude first.c second.c main.c"
    for option in ("-fprofile-generate", "-fprofile-use"):  # a missing profile is a warning
        assert cc(f"{option} -c {line}") == cc(f"{option} first.o second.o main.o") == 0
        assert run("./a.out") == ("7 11 7", 2)


def test_libraries_are_added_only_for_regions():
    Path("probe.c").write_text("char cos(void); int main(void) { return cos(); }")
    assert cc("-w -fno-builtin probe.c") == 1
    assert cc("-w -fno-builtin probe.c -lm") == 0
    Path("first.c").write_text("#include <math.h>\n" + SCALE.replace("NAME", "first").replace("1;", "tgamma(a[i]);"))
    assert cc("-c -Iinclude first.c second.c") == 0
    subprocess.run(["ar", "rcs", "libboth.a", "first.o", "second.o"], check=True)
    for inputs in ("first.o second.o", "libboth.a", "-L. -lboth", "-Wl,libboth.a"):
        assert cc(f"main.c {inputs}") == 0
        assert run("./a.out") == ("7 11 8", 2)


def test_a_response_file_may_be_larger_than_a_command_line():
    Path("empty.c").write_text("")
    assert cc("-c empty.c") == 0
    padding = ("./" * 1000 + "empty.o\n") * (os.sysconf("SC_ARG_MAX") // 2000 + 1)
    Path("it's.c").write_text(MAIN)
    Path("options").write_text(rf"""-I"inc"lude 'it\'s.c' first.c second.c {padding}""")
    assert cc("@options") == 0
    assert run("./a.out") == ("7 11 7", 2)


@pytest.mark.parametrize("stem", ["-first", "@other"])
def test_a_file_may_be_named_like_an_option(stem):
    Path("first.c").rename(f"{stem}.c")
    assert cc(f"-c -MMD -Iinclude ./{stem}.c second.c") == cc(f"./{stem}.o second.o main.c") == 0
    assert run("./a.out") == ("7 11 7", 2)
    assert Path(f"{stem}.d").read_text().split()[0].removeprefix("./") == f"{stem}.o:"


def test_standard_input_finds_headers_in_the_working_folder(monkeypatch):
    source = SCALE.replace("NAME", "first").replace("factor.h", "include/factor.h")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(source.encode())))
    assert cc("-c -x c -") == cc("-Iinclude ./-.o second.c main.c") == 0
    assert run("./a.out") == ("7 11 7", 2)


def test_one_bad_file_does_not_spoil_the_others():
    Path("bad.c").write_text("mistake")
    assert cc("-c -Iinclude bad.c first.c") == 1
    assert cc("-Iinclude first.o second.c main.c") == 0
    assert run("./a.out") == ("7 11 7", 2)


@pytest.mark.parametrize(
    "flags, mode",
    [
        ("-Ofast -O2", FloatMode.of()),
        ("-ffast-math -O2", FloatMode.of(fastmath=True)),
        ("-Ofast -fno-reciprocal-math", FloatMode.of()),
        ("-O2 -ffp-contract=off", FloatMode.STRICT),
        ("-ffp-contract=off -ffp-contract=fast", FloatMode.of()),
    ],
)
def test_the_compilers_options_choose_the_floating_point_mode(flags, mode):
    assert _mode(flags.split(), strict=False) is mode
