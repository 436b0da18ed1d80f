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


def marks(source):
    """What the comment after each region's pragma says that it runs."""
    lines = enumerate(source.read_text().splitlines(), 1)
    return {number: mark[1] for number, line in lines if (mark := re.match(r"#pragma scop /\* (\w+)", line))}


@pytest.fixture
def in_source_order(monkeypatch, tmp_path):
    """Skip the search for a schedule, which has tests of its own."""
    monkeypatch.setenv("POLYC_CACHE_DIR", str(tmp_path / "cache"))
    job = pipeline.Job
    monkeypatch.setattr(pipeline, "Job", lambda *args, **fields: job(*args, **fields).leave_as_written())


def test_every_style_of_region_means_what_c_means(tmp_path):
    expected, found, ran = outputs(tmp_path, REGIONS, "-O1")
    assert found == expected
    assert ran == marks(REGIONS)


def test_scattered_rows_are_copied_where_that_is_safe_and_pays(tmp_path):
    source = REGIONS.with_name("scattered.c")
    expected, found, ran = outputs(tmp_path, source, "-O1")
    assert found == expected
    assert ran == marks(source)


TYPES = ["signed char", "unsigned char", "short", "unsigned short", "int", "unsigned", "long", "unsigned long", "_Bool"]


def expression(rng, depth):
    """An integer expression whose value C defines, given -fwrapv."""
    if depth == 0:
        constants = ["3", "-7", "200", "0xfffffff0", "5u", "-2L", "40000", "1ul", "'x'"]
        return rng.choice(["i", "i", "j", "n", "u", "z", "a[i & 15]", "b[j & 15]", "t", rng.choice(constants)])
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


def signed_loop(rng, counter):
    """A loop whose counter passes through negative values."""
    ctype, bound = rng.choice(["int", "long"]), rng.choice(["n - 5", "2", "u - 2", "z", "sizeof(int)"])
    return rng.choice(
        [
            f"for ({ctype} {counter} = {rng.choice(['-3', '4 - n'])}; {counter} < {bound}; {counter}++)",
            f"for ({ctype} {counter} = 3; {counter} > 4 - n; {counter} -= {rng.choice(['1', '2', '1u'])})",
        ]
    )


def random_program(seed, regions, signed=False):
    rng, text = (
        random.Random(seed),
        "#include <stdio.h>\nint a[16]; unsigned char b[16]; long r[16][16]; double d[16];\n",
    )
    head, row, column = (signed_loop, "i & 15", "j % 16u") if signed else (loop, "i", "j")
    for number in range(regions):
        text += f"""void f{number}(int n, unsigned u, unsigned long z) {{
            {rng.choice(TYPES)} t = 1;
            #pragma scop
            {head(rng, "i")} {head(rng, "j")} {{
                if ({expression(rng, 2)}) t {rng.choice(["=", "+=", "^="])} {expression(rng, 2)};
                r[{row}][{column}] += {expression(rng, 3)};
                d[{column}] += {expression(rng, 2)};
            }}
            #pragma endscop
            long sum = {rng.choice(["t", "0"])};
            for (int k = 0; k < 256; k++) sum = sum * 31 + r[k / 16][k % 16];
            printf("{number} %ld %a\\n", sum, d[1] + d[2]);\n}}\n"""
    calls = "".join(f"f{number}(n, n + 1, n - 2);" for number in range(regions))
    return f"{text}int main(void) {{ for (int k = 0; k < 16; k++) a[k] = k * k * 9 - 99, b[k] = k * 77;\n" + (
        f"for (int n = 3; n < 12; n += 4) {{ {calls} }} }}"
    )


@pytest.mark.parametrize("signed, kernels", [(False, 36), (True, 24)])
def test_random_integer_arithmetic_follows_c(tmp_path, in_source_order, signed, kernels):
    (tmp_path / "random.c").write_text(random_program(seed=0, regions=16, signed=signed))
    expected, found, ran = outputs(tmp_path, tmp_path / "random.c", "-fwrapv")
    assert found == expected
    assert "".join(ran.values()).count("K") > kernels


def test_a_long_wraps_under_fwrapv(tmp_path, in_source_order):
    (tmp_path / "wrap.c").write_text(
        """#include <stdio.h>
        long a[2] = {__LONG_MAX__, 1L << 62}, r[3];
        int main(void) {
        #pragma scop
            for (int i = 0; i < 3; i++) {
                long j = a[0], k = a[1];
                r[i] = (j + 1 > j) + 2 * (k * 4 / 4 == k) + 4 * (k > 0 && k * 4);
            }
        #pragma endscop
            printf("%ld\\n", r[2]);
        }"""
    )
    expected, found, ran = outputs(tmp_path, tmp_path / "wrap.c", "-fwrapv")
    assert found == expected
    assert "K" in "".join(ran.values())


CONVERSIONS = [
    "for (int i = -2; i < n + 2; i++) r[i + 2] = (unsigned)i < (unsigned)n ? a[i] : 0;",
    "for (int i = 0; i < n; i++) for (int j = i - 1; j <= i + 1; j++) if ((size_t)j < n) r[i] += a[j];",
    "for (int i = -2; i < n; i++) r[i % 8u] += 1 + i % sizeof(long);",
    "for (int i = -3; i < n; i++) r[i + 3] = i / 2u + ((unsigned)i >> 4) + (long)(unsigned)i;",
    "for (int i = s; i < sizeof(int); i++) r[0]++;",
    "for (int i = s; i < u % 4; i++) r[0]++;",
    "for (long i = 3; i >= s && i > z - 9; i--) r[0]++;",
    "for (size_t i = 0xfffffffe; i < 0x100000002; i++) r[(unsigned)i % 5] += (unsigned)i < 7;",
    "r[0] = s < u, r[1] = s / 2u, r[2] = (size_t)s > 5, r[3] = (long)(unsigned)s, r[4] = c < 1u, r[5] = (int)u < 0;",
    "r[0] = u * u < 9u, r[1] = u * u / 3;",
    "r[0] = (int)(u >> 8) << 8 >> 8;",
    "int k = 0; for (int i = s & u; i < s + 2; i++) r[k++ & 7] = (unsigned)i / 3;",
    "r[0] = SHIFTED, r[1] = HALVED, r[2] = COMPARED, r[3] = MASK, r[4] = sizeof(char[-1u >> 29]), r[5] = (enum sign)s;",
]


def test_conversions_between_signs_and_widths_follow_c(tmp_path, in_source_order):
    text = """#include <stdio.h>
        enum { SHIFTED = -1u >> 28, HALVED = -8 / 2u, COMPARED = -1 < 1u, MASK = ~0ul >> 60 };
        enum sign { MINUS = ~0, PLUS };
        int memory[16] = {900, 900, 1, 2, 3, 4, 900, 900}, *a = memory + 2;"""
    for number, region in enumerate(CONVERSIONS):
        text += f"""
            void f{number}(int n, int s, unsigned u, size_t z, signed char c) {{
                long r[16] = {{0}};
                #pragma scop
                {region}
                #pragma endscop
                printf("{number}:");
                for (int q = 0; q < 16; q++) printf(" %ld", r[q]);
                puts("");
            }}"""
    calls = "".join(f"f{number}(n, s, s * 7u, s + 10, s);" for number in range(len(CONVERSIONS)))
    text += f"int main(int n, char **v) {{ n += 3; for (int s = -2; s < 3; s++) {{ {calls} }} }}"
    (tmp_path / "conversions.c").write_text(text)
    expected, found, ran = outputs(tmp_path, tmp_path / "conversions.c", "-O2")
    assert found == expected
    assert all("K" in codes for codes in ran.values())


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


def jumping_function(rng, number):
    """A loop of random statements on scalars and neighbouring elements, with random jumps forward among them."""

    def element():
        return f"{rng.choice('aab')}[{rng.choice(['i', 'i', 'i + 1', 'j', 'k'])}]"

    length, lines = rng.randint(3, 6), []
    for position in range(length):
        ahead = f"goto at{rng.randint(position + 1, length)}"
        jump = rng.choice([ahead] * 6 + ["goto done", "continue", "break", "return j + t"])
        test = f"if ({element()} % {3 if jump == ahead else 17} == 0) {jump}"
        plain = [f"{element()} = {element()} + t", "j++", "k = j + 1", "k = i", f"t = {element()}"]
        lines.append(f"at{position}: {rng.choice([test, test, ahead, *plain, *plain[:2]])};")
    body = "\n".join(lines)
    return f"""int f{number}(int n) {{ int i, j, k, t;
        #pragma scop
        j = 0, k = 1, t = 2;
        for (i = 0; i < {rng.choice(["n", "70"])}; i++) {{ {body} at{length}: a[i] ^= 1; }}
        t++;
        done:;
        #pragma endscop
        return i + 100 * j + 10000 * k + t; }}"""


def test_random_jumps_mean_what_c_means(tmp_path):
    rng, count = random.Random(1), 10
    calls = (f'reset(); printf("%d ", f{k}({n} * one)); show();' for k in range(count) for n in (0, 1, 75))
    source = tmp_path / "jumps.c"
    source.write_text(f"""#include <stdio.h>
        int a[500], b[500];
        volatile int one = 1;
        void reset(void) {{ for (int i = 0; i < 500; i++) a[i] = i * i % 101 + 1, b[i] = i * 37 % 89 + 1; }}
        void show(void) {{
            unsigned sum = 0;
            for (int i = 0; i < 500; i++) sum = 31 * sum + a[i] + 7 * b[i];
            printf("%u\\n", sum);
        }}
        {chr(10).join(jumping_function(rng, k) for k in range(count))}
        int main(void) {{ {" ".join(calls)} }}""")
    expected, found, ran = outputs(tmp_path, source, "-O1")
    assert found == expected
    assert list(ran.values()) == ["KKK"] * count
