"""Compiled regions against the C compiler alone, bit for bit."""

import random
import re
import subprocess
from pathlib import Path

import pytest

from polyc.cli import main
from polyc.driver import pipeline
from tests.needs import needs

REGIONS = Path(__file__).with_name("regions.c")


def outputs(folder, source, *flags):
    """What the program prints when cc builds it and when polyc does, and what each region ran, by its line."""
    subprocess.run([needs("cc"), "-w", "-ffp-contract=off", *flags, source, "-lm", "-o", folder / "plain"], check=True)
    assert main(["cc", "--polyc-require", "--polyc-strict", "-w", *flags, str(source), "-o", f"{folder}/ours"]) == 0
    plain, ours = (
        subprocess.run([folder / name], capture_output=True, text=True, env={"POLYC_TRACE": "1"}, check=True)
        for name in ("plain", "ours")
    )
    ran = {}
    for line, code in re.findall(r"line (\d+): ran the (\w+)", ours.stderr):
        ran[int(line)] = ran.get(int(line), "") + ("K" if code == "kernel" else "C")
    return plain.stdout.splitlines(), ours.stdout.splitlines(), ran


@pytest.fixture
def in_source_order(monkeypatch, tmp_path):
    """Skip the search for a schedule, which has tests of its own."""
    monkeypatch.setenv("POLYC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(pipeline, "autoschedule", lambda function, machine: pipeline.Scheduled(function, None))


def test_every_style_of_region_means_what_c_means(tmp_path):
    expected, found, ran = outputs(tmp_path, REGIONS, "-O1")
    assert found == expected
    lines = enumerate(REGIONS.read_text().splitlines(), 1)
    assert ran == {number: mark[1] for number, line in lines if (mark := re.match(r"#pragma scop /\* (\w+)", line))}


TYPES = ["signed char", "unsigned char", "short", "unsigned short", "int", "unsigned", "long", "unsigned long", "_Bool"]


def expression(rng, depth):
    """An integer expression whose value C defines, given -fwrapv."""
    if depth == 0:
        constants = ["3", "-7", "200", "0xfffffff0", "5u", "-2L", "40000", "1ul", "'x'"]
        return rng.choice(["i", "i", "j", "n", "u", "z", "a[i]", "b[j]", "t", rng.choice(constants)])
    x, y, z = (expression(rng, rng.randrange(depth)) for _ in range(3))
    binary = f"({x} {rng.choice('+ + - - * & | ^ < <= > >= == != && ||'.split())} {y})"
    by_constant = f"({x} {rng.choice(['/ 3', '% 5', '/ 4u', '% 6ul', '>> 2', '<< 3', '& 7', '/ -3'])})"
    others = [f"({x} ? {y} : {z})", f"({rng.choice('-~!')} {x})", f"(({rng.choice(TYPES)}){x})"]
    return rng.choice([binary, binary, binary, by_constant, *others])


def loop(rng, counter):
    ctype, step = rng.choice(["int", "long", "unsigned", "unsigned long"]), rng.randint(1, 3)
    order = rng.choice(["<", "<="])
    bound = rng.choice(["n", "u", "z", "n - 1", "7"] + ["i", "i + 1"] * (counter == "j"))
    return rng.choice(
        [
            f"for ({ctype} {counter} = {rng.randint(0, 2)}; {counter} {order} {bound}; {counter} += {step})",
            f"for ({ctype} {counter} = {bound}; {counter} >= {step}; {counter} -= {step})",
            f"for ({ctype} {counter} = {bound}; {counter}-- > 0;)",
            f"for ({ctype} {counter} = 0; {bound} > 2 * {counter} && {counter} != 3; ++{counter})",
        ]
    )


def random_program(seed, regions):
    rng, text = (
        random.Random(seed),
        "#include <stdio.h>\nint a[16]; unsigned char b[16]; long r[16][16]; double d[16];\n",
    )
    for number in range(regions):
        text += f"""void f{number}(int n, unsigned u, unsigned long z) {{
            {rng.choice(TYPES)} t = 1;
            #pragma scop
            {loop(rng, "i")} {loop(rng, "j")} {{
                if ({expression(rng, 2)}) t {rng.choice(["=", "+=", "^="])} {expression(rng, 2)};
                r[i][j] += {expression(rng, 3)};
                d[j] += {expression(rng, 2)};
            }}
            #pragma endscop
            long sum = {rng.choice(["t", "0"])};
            for (int k = 0; k < 256; k++) sum = sum * 31 + r[k / 16][k % 16];
            printf("{number} %ld %a\\n", sum, d[1] + d[2]);\n}}\n"""
    calls = "".join(f"f{number}(n, n + 1, n - 2);" for number in range(regions))
    return f"{text}int main(void) {{ for (int k = 0; k < 16; k++) a[k] = k * k * 9 - 99, b[k] = k * 77;\n" + (
        f"for (int n = 3; n < 12; n += 4) {{ {calls} }} }}"
    )


def test_random_integer_arithmetic_follows_c(tmp_path, in_source_order):
    (tmp_path / "random.c").write_text(random_program(seed=0, regions=16))
    expected, found, ran = outputs(tmp_path, tmp_path / "random.c", "-fwrapv")
    assert found == expected
    assert "".join(ran.values()).count("K") > 36


def test_a_specialized_version_runs_only_for_its_own_sizes(tmp_path, in_source_order):
    (tmp_path / "sizes.c").write_text("""#include <stdio.h>
        static int size = 5;
        static double sum(const double *a) {
            double total = 0;
            #pragma scop
            for (int i = 0; i < size; i++) total += a[i];
            #pragma endscop
            return total;
        }
        int main(void) {
            double a[] = {1, 2, 4, 8, 16};
            printf("%g\\n", sum(a));
            (size) = 3; /* written so that polyc misses it */
            printf("%g\\n", sum(a));
        }""")
    assert outputs(tmp_path, tmp_path / "sizes.c") == (["31", "7"], ["31", "7"], {5: "KC"})
