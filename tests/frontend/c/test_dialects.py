"""Options, attributes, pragmas and names that polyc does not model leave a region to the C compiler."""

import pytest

import polyc
from polyc.frontend.c.syntax.preprocessing import inspect_compiler
from tests.needs import needs

LINUX = "#define __x86_64__ 1\n#define __linux__ 1\n#define __LP64__ 1\n"
SHARED_OUT = "#pragma omp parallel for"
PRIVATE_T = f"{SHARED_OUT} private(t)\nfor (int i = 0; i < n; i++) {{ t = 2 * i; a[i] = t; }}"
TWICE = "int twice(int x) { return 2 * x; }"


@pytest.fixture
def translate(tmp_path):
    needs("cc", "gcc")

    def run(before, statement, flags="", after="", inside=""):
        function = f"void f(int n, double *a) {{ {inside}\n#pragma scop\n{statement}\n#pragma endscop\n}}"
        (tmp_path / "k.c").write_text(f"{before}\n{function}\n{after}\n")
        return polyc.from_c(tmp_path / "k.c", flags)[0]

    return run


@pytest.mark.parametrize(
    "flags",
    [
        *"-fshort-enums -ftrapv -frounding-math -fsignaling-nans -fsingle-precision-constant -fpack-struct".split(),
        *"-fsanitize=address -fexec-charset=utf-16le -fopenacc -fms-extensions -Wp,-fwrapv -mlong-double-64".split(),
        *("-fsso-struct=big-endian", "-finstrument-functions", "-Xpreprocessor -fwrapv", "-Wp,-DX,-fwrapv"),
    ],
)
def test_an_unknown_option_is_an_obstacle(flags, monkeypatch):
    monkeypatch.setattr("polyc.frontend.c.syntax.preprocessing.output_of", lambda *_: LINUX)
    assert inspect_compiler(flags.split())[0].obstacle == f"regions cannot follow {flags.split()[0]}"
    monkeypatch.setenv("POLYC_CC", f"cc {flags}")
    assert inspect_compiler([])[0].obstacle


def test_the_options_of_ordinary_builds_are_not(monkeypatch):
    monkeypatch.setattr("polyc.frontend.c.syntax.preprocessing.output_of", lambda *_: LINUX)
    flags = """-O3 -g -std=gnu11 -Wall -Werror=format-security -pedantic -pipe -pthread -fPIC -march=native -mavx2 -mfma
        -DN=3 -I include -isystem other -Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=3 -Wp,-MD,k.d -fstack-protector-strong
        -fstack-clash-protection -fcf-protection -fno-omit-frame-pointer -ffile-prefix-map=/a=. -flto=auto -fno-plt
        -funroll-loops -ftree-vectorize -ffast-math -fopenmp -fvisibility=hidden -fdiagnostics-color=always -fno-common
        --param max-unroll-times=2 -fwrapv -fno-strict-aliasing -fshort-enums -fno-short-enums -gsplit-dwarf"""
    assert inspect_compiler(flags.split())[0].obstacle == ""


@pytest.mark.parametrize(
    "before, statement, cause",
    [
        ("long expect(long, long);", "a[0] = expect(n, 1);", "neither a math function"),
        ("double inf(void);", "a[0] = inf();", "neither a math function"),
        ("int isless(double, double);", "a[0] = isless(n, 1);", "neither a math function"),
        ("int round(int);", "a[0] = round(n);", "may not be the C library's"),
        ('#include <math.h>\ndouble erf(double) __asm__("mine");', "a[0] = erf(n);", "may not be the C library's"),
        (f"__attribute__((weak)) {TWICE}", "a[0] = twice(n);", "weak"),
        (f"int twice(int) __attribute__((noinline, __weak__)); {TWICE}", "a[0] = twice(n);", "'weak' of 'twice'"),
        (f"[[gnu::weak]] int twice(int); {TWICE}", "a[0] = twice(n);", "attribute"),
        (f"#pragma weak twice\n{TWICE}", "a[0] = twice(n);", "pragma weak"),
        ("extern int g; extern int g __attribute__((weak));", "a[0] = g;", "'weak' of 'g'"),
        ('__attribute__((optimize("wrapv")))', "a[0] = n + 1 > n;", "'optimize' of 'f'"),
        ('void f(int, double *) __attribute__((optimize("wrapv")));', "a[0] = n;", "'optimize' of 'f'"),
        ('#pragma GCC optimize ("wrapv")', "a[0] = n + 1 > n;", "pragma GCC optimize"),
        ('_Pragma("STDC FENV_ACCESS ON")', "a[0] = n;", "FENV_ACCESS"),
        ("#pragma scalar_storage_order big-endian", "a[0] = n;", "scalar_storage_order"),
        ("", "{\n#pragma clang fp exceptions(strict)\na[0] = n; }", "clang fp"),
        (
            f'#pragma GCC push_options\n#pragma GCC optimize "wrapv"\n{TWICE}\n#pragma GCC pop_options',
            "a[0] = twice(n);",
            "pragma GCC optimize",
        ),
        ("typedef enum __attribute__((packed)) { A } small;", "a[0] = (small)n;", "cannot parse|cannot compute"),
        ("enum big { A = 1L << 40 };", "a[0] = (enum big)n;", "enumeration type"),
        ("enum odd { A = -(int)sizeof(int[2]) };", "a[0] = (enum odd)n;", "enumeration type"),
        ("enum { A = 1, B = 0x80000000 };", "a[0] = -A;", "the value of 'A'"),
        ("int twice(int x) {\n#pragma omp critical\nx *= 2;\nreturn x; }", "a[0] = twice(n);", "OpenMP"),
        ("", "#pragma omp atomic\na[0] += n;", "OpenMP"),
        ("int i;", "#pragma omp parallel for\nfor (i = 0; i < n; i++) a[i] = 0;", "'i' is private"),
        ("", f"{{ int i = 7;\n{SHARED_OUT}\nfor (i = 0; i < n; i++) a[i] = 0;\na[0] = i; }}", "'i' is private"),
        ("", f"{{ double t = 5;\n{PRIVATE_T}\na[0] = t; }}", "'t' is private"),
        (
            f"double g(int n, double *a) {{ double t = 5;\n{PRIVATE_T}\nreturn t; }}",
            "a[0] = g(n, a);",
            "'t' is private",
        ),
        ("double t[1];", f"{SHARED_OUT} private(t)\nfor (int i = 0; i < n; i++) t[0] = i;", "'t' is private"),
    ],
)
def test_what_may_change_the_meaning_is_refused(translate, before, statement, cause):
    with pytest.raises(polyc.UnsupportedError, match=cause):
        translate(before, statement, "-fopenmp")


def test_a_call_is_replaced_only_if_its_target_is_certain(translate):
    with pytest.raises(polyc.UnsupportedError, match="dynamic linker may replace 'twice'"):
        translate(TWICE, "a[0] = twice(n);", "-fPIC")
    with pytest.raises(polyc.UnsupportedError, match="pragma weak"):
        translate(TWICE, "a[0] = twice(n);", after="#pragma weak twice")
    with pytest.raises(polyc.UnsupportedError, match="nested function"):
        translate(TWICE, "a[0] = twice(n);", inside="int twice(int x) { return x; }")
    with pytest.raises(polyc.UnsupportedError, match="-fno-builtin"):
        translate("#include <math.h>", "a[0] = sqrt(n);", "-fno-builtin-sqrt")


@pytest.mark.parametrize(
    "before, statement",
    [
        (f"static __attribute__((always_inline, const)) inline {TWICE}", "a[0] = twice(n);"),
        ("#include <math.h>\ndouble sqrt(double);", "a[0] = isinf(a[1]) ? HUGE_VAL : sqrt(__builtin_expect(n, 0));"),
        ('#pragma GCC push_options\n#pragma GCC optimize "wrapv"\n#pragma GCC pop_options', "a[0] = n;"),
        ("void g(void) {\n#pragma STDC FENV_ACCESS ON\n}\n#pragma weak g", "a[0] = n;"),
        ('#pragma GCC diagnostic ignored "-Wall"', "#pragma GCC unroll 2\nwhile (n--) a[n] = 0;"),
        ("", "#pragma omp parallel for\nfor (int i = 0; i < n; i++) a[i] = 0;"),
        ("", f"{{ double t;\n{PRIVATE_T}\n{PRIVATE_T}\nt = 1; a[0] = t; }}"),
        ("", f"for (int i, k = 0; k < n; k++)\n{SHARED_OUT} collapse(1)\nfor (i = 0; i < n; i++) a[i] += k;"),
    ],
)
def test_what_cannot_change_it_is_not(translate, before, statement):
    assert translate(before, statement, "-fPIC -fopenmp").statements
