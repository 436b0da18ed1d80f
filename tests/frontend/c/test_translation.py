"""What regions become, and what is said of those that cannot be translated."""

import numpy as np
import pytest

import polyc
from polyc.frontend.c.outlining import outline
from polyc.frontend.c.syntax.datatypes import Dialect
from polyc.frontend.c.syntax.literals import literal
from polyc.frontend.c.syntax.regions import find_regions
from polyc.frontend.c.syntax.unit import Unit
from polyc.ir import Allocate, Buffer, For, While
from polyc.ir.printer import to_text
from polyc.ir.traversal import find
from tests.needs import needs


def versions(region, head="void f(int n, double *a, double *b)", before="", after="", outside="", **dialect):
    text = f'# 1 "k.c"\n{outside} {head} {{ {before}\n#pragma scop\n{region}\n#pragma endscop\n{after} }}'
    (found,) = find_regions(Unit(text, Dialect(**dialect)))
    return outline(found)


def function(*args, **kwargs):
    return versions(*args, **kwargs)[0].function


def scalars_passed_by_reference(*args, **kwargs):
    return [p.name for p in function(*args, **kwargs).params if isinstance(p, Buffer) and not p.shape]


@pytest.mark.parametrize(
    "region, statement",
    [
        ("for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) a[i * n + j] = 1;", "a[i, j] = 1.0"),
        ("for (int i = 0; i < n; i++) a[(i + 1) * n - 1] = a[i * n + i];", "a[i, n - 1] = a[i, i]"),
        ("for (int i = 0; i < 9; i++) for (int j = 0; j < 20; j++) a[i * 20 + j] = a[i * 20 + 19];", "= a[i, 19]"),
        ("for (int i = 0; i < n; i++) for (int j = 0; j < 20; j++) b[i] += a[i * 8 + j];", "a[8 * i + j]"),
        ("int k = 0; for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) a[k++] = 1;", "a[i, j] = 1.0"),
        ("for (unsigned i = 1; i < n; i++) { int h = i - 1; *b++ = a[2 * h]; }", "b[i - 1] = a[2 * i - 2]"),
        ("for (int i = 0; i < n; i++) if (a[i] > b[0]) b[0] = a[i];", "b[0] = keep_max(b[0], a[i])"),
        ("for (int i = 0; i < n; i++) b[0] = a[i] < b[0] ? a[i] : b[0];", "b[0] = keep_min(b[0], a[i])"),
        ("for (int i = 0; i < n; i++) b[i] = a[i << 1];", "b[i] = a[2 * i]"),
        ("for (int i = 0; i < n * 2ul; i++) for (int j = i + 1; j < 9u; j++) a[j / 2u] = b[i];", "= b[i]"),
        ("for (int i = 0; i < n; i++) b[i] = a[i - 1];", "b[i] = a[i]"),
    ],
)
def test_subscripts_and_reductions_are_plain_to_the_scheduler(region, statement):
    translated = function(region)
    assert statement in to_text(translated)
    assert not find(translated, While) and not find(translated, Allocate)


SUM = "for (i = 0; i < n; i++) { t = a[i]; b[i] = t * t; }"


@pytest.mark.parametrize(
    "before, after, is_live",
    [
        ("", "", False),
        ("", "t = 1; a[0] = t;", False),
        ("", "for (t = 0; t < 1; t++) a[0] = t;", False),
        ("for (;;) { t = 2; a[0] = t;", "}", False),
        ("", "a[0] = t;", True),
        ("", "if (n) t = 1; a[0] = t;", True),
        ("", "{ double t = 1; } a[0] = t;", True),
        ("", "t = t + 1;", True),
        ("double *p = &t;", "a[0] = *p;", True),
        ("while (n--) { a[0] = t;", "}", True),
        ("for (;;) {", "if (n) break; t = 0; } a[0] = t;", True),
        ("again: a[0] = t;", "goto again;", True),
        ("double peek(void) { return t; }", "a[0] = peek();", True),
    ],
)
def test_a_scalar_is_passed_back_only_if_it_may_be_read_again(before, after, is_live):
    assert scalars_passed_by_reference(SUM, before=f"int i; double t; {before}", after=after) == ["t"] * is_live


@pytest.mark.parametrize(
    "region, strides",
    [
        ("for (int i = 0; i < n; i += step) a[i] = b[i];", ["step"]),
        ("for (int i = 0, k = 0; i < n; i++, k += step) a[i] = b[k];", ["step"]),
        ("for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) a[j * step + i] = 1;", []),
    ],
)
def test_a_stride_gets_a_version_in_which_it_is_one(region, strides):
    found = versions(region, head="void f(int n, int step, double *a, double *b)")
    assert [name.name for name in found[0].constants] == strides and not found[-1].constants
    assert not find(found[0].function, While)


def test_a_statement_that_leaves_a_region_finds_its_variables():
    (version,) = versions("t[0] = a[0]; if (n) return t[0];", head="double f(int n, double *a)", before="double t[1];")
    assert {layout.view.root.name for layout in version.layouts} == {"a", "t"}
    with pytest.raises(polyc.UnsupportedError, match="declare 't' before the region"):
        versions("int t = 1; if (n) goto out;", after="out: a[0] = t;")


def test_python_cannot_follow_a_statement_that_leaves_a_region(tmp_path):
    needs("cc")
    (tmp_path / "f.c").write_text("void f(int n, double *a) {\n#pragma scop\nif (a[0]) return;\n#pragma endscop\n}")
    with pytest.raises(polyc.UnsupportedError, match="would leave the region") as caught:
        polyc.from_c(tmp_path / "f.c")
    assert caught.value.line == 3


def test_a_region_cannot_be_entered_at_a_label():
    with pytest.raises(polyc.UnsupportedError, match="'middle' is named outside"):
        versions("a[0] = 1; middle: a[1] = 2;", before="if (n) goto middle;")


def test_final_values_of_counters_stay_out_of_the_loops():
    region = "for (i = 0; i < n; i++) for (j = 0; j < i; j++) a[i] += b[j];"
    (version,) = versions(region, before="int i, j;", after="a[0] = i + j;")
    assert {param.name for param in version.function.params if isinstance(param, Buffer)} == {"a", "b"}
    assert len(version.epilogue) == 2


@pytest.mark.parametrize(
    "head, callers, expected",
    [
        ("static void f", "void g(double *a) { int m = 4 * 5; f(m + 1, a); }", [[21]]),
        ("void f", "void g(double *a) { f(21, a); }", [[21], []]),
        (
            "static void f",
            "static void g(int m, double *a) { f(m, a); } void h(double *a) { g(3, a); g(8, a); }",
            [[3], [8]],
        ),
        ("static void f", "void g(double *a) { int m = 4; m++; f(m, a); }", [[]]),
        ("static void f", "void g(int m, double *a) { f(6, a); f(m, a); }", [[6], []]),
        ("static void f", "void *p = f; void g(double *a) { f(6, a); }", [[6], []]),
    ],
)
def test_sizes_are_specialized_to_the_calls_in_the_file(head, callers, expected):
    found = versions(
        "for (int i = 0; i < n; i++) a[i] = 0;", f"{head}(int n, double *a)", after=f"}} {callers} void z() {{"
    )
    assert [list(version.constants.values()) for version in found] == expected


def test_declared_extents_give_typical_sizes():
    region = "for (int i = 1; i < n; i++) for (int j = 0; j <= m; j++) A[i][j] = A[i - 1][j];"
    estimates = dict(function(region, "void f(int n, int m, double A[300][70])").estimates)
    assert (estimates["n"], estimates["m"]) == (300, 69)


@pytest.mark.parametrize(
    "head, dialect, overlapping",
    [
        ("double *a, double *b", {}, ["a", "b"]),
        ("double *restrict a, double *b", {}, []),
        ("double *a, float *b", {}, []),
        ("double *a, float *b", {"strict_aliasing": False}, ["a", "b"]),
    ],
)
def test_arrays_with_indirect_subscripts_may_overlap_unless_c_forbids_it(head, dialect, overlapping):
    params = function("for (int i = 0; i < n; i++) a[i] = b[k[i]];", f"void f(int n, int *k, {head})", **dialect).params
    assert sorted(param.name for param in params if getattr(param, "overlap", None)) == overlapping


def test_extensions_outside_the_region_do_not_matter():
    outside = """typedef float v4 __attribute__((vector_size(16))); __extension__ typedef __int128 big;
        int old(x) int x; { return x ?: 1; } asm(".text"); typedef struct node { struct node *next; } node;
        static __inline__ _Float128 q(__builtin_va_list l) { __asm__ volatile("nop" ::: "memory"); }
        typedef long int __attribute__((aligned(8))) count; extern count größe __asm__("size"), table[3];"""
    before = "v4 v = {0}; __typeof__(n) m = ({ 1; }); switch (n) { case 1 ... 3: break; } node x = (node){0};"
    (loop,) = find(function("for (count i = 0; i < größe; i++) a[i] = 1;", outside=outside, before=before), For)
    assert loop.location.line == 6


@pytest.mark.parametrize(
    "region, cause",
    [
        ("a[0] = rand();", "'rand' is neither a math function nor defined"),
        ("for (int i = 0; i < n; i++) if (a[i] < 0) return (void)i;", "declare 'i' before the region"),
        ("again: if (a[0]-- > 0) goto again;", "a goto must lead forward"),
        ("goto inside; if (n) { inside: a[0] = 1; }", "a goto must lead forward"),
        ("if (n) goto past; int t = 1; past: a[0] = t = 2;", "declare it before the first goto"),
        ("a[0] = missing;", "'missing' is not a known variable"),
        ("a[0] = flag;", "volatile"),
        ("a[0] = wide;", "long double"),
        ("a[0] = vector[0];", "'vector' has a declaration that polyc cannot parse"),
        ("a[0] = ({ 1; }) +;", "cannot parse"),
        ("a[0] = factorial(n);", "recursive"),
        ("a[0] = hidden();", "out of the region's sight"),
        ("for (int t = 0; t < n; t++) { double *c = a; a = b; b = c; a[0] = 1; }", "cannot tell where 'a' points"),
        ("((int *)a)[0] = 1;", "another pointer type"),
        ("rows[(int)a[0]][0] = 1;", "must be affine"),
        ("double later[3]; later[0] = 1;", "declare it before the region"),
        ("b++;", "moves the pointer 'b'"),
        ("#pragma omp for\nfor (int i = 0; i < n; i++) a[i] = 0;", "OpenMP"),
        ("} {", "whole statements of one block"),
    ],
)
def test_what_cannot_be_translated_names_its_line_and_cause(region, cause):
    outside = """volatile int flag; long double wide; float vector __attribute__((vector_size(16))); double **rows;
        int n; int factorial(int k) { return k ? k * factorial(k - 1) : 1; } int hidden(void) { return n; }""".replace(
        "\n", ""
    )
    with pytest.raises(polyc.UnsupportedError, match=cause) as caught:
        versions(region, outside=outside, before="{", after="a[1] = later[0] + *b; }", openmp=True)
    assert caught.value.line in (2, 3)


@pytest.mark.parametrize(
    "text, value, ctype",
    [
        ("2147483648", 1 << 31, "long"),
        ("0x80000000", 1 << 31, "unsigned int"),
        ("017ULL", 15, "unsigned long"),
        ("'\\n'", 10, "int"),
        ("0x.8p1f", 1.0, "float"),
        ("1.e2", 100.0, "double"),
        ("1.00000017881393432617187499f", 1 + 2.0**-23, "float"),
    ],
)
def test_constants_have_the_types_that_c_gives_them(text, value, ctype):
    found, scalar = literal(text)
    assert (found, scalar.spelling) == (value, ctype)


LU = """/* Zerlegung ohne Pivotsuche – für N × N */
#include <stdio.h>
void lu(int n, float shift, double A[N][N]) {
\tint i, j, k;
#pragma scop
\tfor (k = 0; k < n; k++)
\t\tfor (i = k + 1; i < n; i++) {
\t\t\tA[i][k] /= A[k][k] + shift;
\t\t\tfor (j = k + 1; j < n; j++)
\t\t\t\tA[i][j] -= A[i][k] * A[k][j];
\t\t}
#pragma endscop
\tprintf("%d", i);
}
"""


@pytest.mark.parametrize("saved", [LU.encode(), LU.replace("\n", "\r\n").encode("utf-8-sig"), LU.encode("cp1252")])
def test_from_c_gives_programs_that_can_be_scheduled_and_called(tmp_path, saved):
    needs("cc", "gcc")
    (tmp_path / "lü 1.c").write_bytes(saved)
    (program,) = polyc.from_c(tmp_path / "lü 1.c", flags=["-DN=12"])
    assert [(statement.name, statement.line) for statement in program.statements] == [("S0", 8), ("S1", 10)]
    assert program.statements[1].text.strip() == "A[i][j] -= A[i][k] * A[k][j];"
    with pytest.raises(polyc.IllegalScheduleError):
        program.schedule().parallel("k")
    kernel = program.schedule().parallel("i").compile()
    A = np.random.default_rng(0).random((12, 12)) + 12 * np.eye(12)
    factors = A.copy()
    kernel(12, 0.0, factors)
    np.testing.assert_allclose((np.tril(factors, -1) + np.eye(12)) @ np.triu(factors), A)
    with pytest.raises(IndexError):
        kernel(13, 0.0, factors)
