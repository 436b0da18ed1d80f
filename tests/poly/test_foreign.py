"""Schedules from ISL, from a user's function and from OpenScop."""

import islpy as isl
import pytest

import polyc
from tests.poly import kernels
from tests.poly.harness import Case, loops_of

EACH_KERNEL = pytest.mark.parametrize("name", ["MATMUL", "SEIDEL", "JACOBI", "BLUR", "TRIANGLE"])

#: As a tool that tiles writes it: S0 of a one-loop program, behind a tile counter that its domain defines.
TILED = """
# a comment
<OpenScop>
C
CONTEXT
0 2 0 0 0 0
0
1
2
DOMAIN
4 4 2 0 0 0
1  0  1  0   ## i >= 0
1  0 -1  9
1 -4  1  0
1  4 -1  3
SCATTERING
2 6 2 2 0 0
0 -1  0 -1  0  0
0  0 -1  0  1  0
1
<body>
2
zT0 i
A[i] = 2 * A[i];
</body>
</OpenScop>
"""
SCALE = ("def f(A):\n    for i in range(10):\n        A[i] *= 2", (10,))


def order_of(schedule):
    """Every pair of instances, the earlier first."""
    times = schedule.isl.get_map().intersect_domain(schedule.isl.get_domain())
    return times.lex_lt_union_map(times)


@EACH_KERNEL
@pytest.mark.parametrize("symbolic", [False, True])
def test_isl_schedules_each_kernel(name, symbolic):
    case = Case(*getattr(kernels, name), symbolic=symbolic)
    case.check(case.program.autoschedule(scheduler="isl"))


def test_options_reach_isl_and_are_put_back():
    program = Case(*kernels.JACOBI).program
    default = program.autoschedule("isl")
    assert order_of(program.autoschedule("isl", algorithm="feautrier")) != order_of(default)
    assert order_of(program.autoschedule("isl", options={"schedule_outer_coincidence": 1})) != order_of(default)
    assert program.autoschedule("isl").steps == default.steps


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scheduler": "isl", "fastest": 1}, "no option 'fastest'; it has algorithm"),
        ({"scheduler": "isl", "algorithm": "pluto"}, "must be 'isl' or 'feautrier'"),
        ({"serialize_sccs": 1}, "options are for ISL"),
        ({"scheduler": "pluto"}, "the scheduler must be"),
        ({"scheduler": lambda program: None}, "expected an isl.Schedule"),
        ({"cost": 3}, "must be a function"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(polyc.ScheduleError, match=message):
        Case(*kernels.JACOBI).program.autoschedule(**options)


def test_a_function_as_the_scheduler():
    def columns_first(program):
        assert [statement.name for statement in program.statements] == ["S0", "S1"]
        return isl.UnionMap("{ S0[i, j] -> [0, j, i]; S1[i, j, k] -> [1, j, k, i] }")

    case = Case(*kernels.MATMUL)
    assert loops_of(case.check(case.program.autoschedule(scheduler=columns_first))) == {"S0": "j i", "S1": "j k i"}


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("way", ["tree", "text", "map", "openscop"])
def test_an_order_comes_back_the_same(way, symbolic):
    case = Case(*kernels.JACOBI, symbolic=symbolic)
    schedule = case.start.split("S1", "i < 9").distribute("S1.i").tile({"S0.i": 4}).reverse("S1_1.i")
    forms = {"tree": schedule.isl, "text": str(schedule.isl), "map": schedule.isl.get_map()}
    again = case.program.from_isl(forms[way]) if way in forms else case.program.from_openscop(schedule.to_openscop())
    assert order_of(case.check(again)).intersect_params(case.program.context) == order_of(schedule).intersect_params(
        case.program.context
    )
    assert case.program.replay(again.to_json()).steps == again.steps


def test_a_parallel_loop_is_a_coincident_band():
    band = Case(*kernels.MATMUL).start.parallel("i").isl.get_root().child(0)
    assert band.band_member_get_coincident(0) and not band.child(0).band_member_get_coincident(0)


def test_instances_with_one_time_keep_their_source_order():
    case = Case(*kernels.JACOBI)
    case.check(case.program.from_isl("{ S0[t, i] -> [t]; S1[t, i] -> [t] }"))


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("{ S0[t, i] -> [t, 1, i]; S1[t, i] -> [t, 0, i] }", polyc.IllegalScheduleError, "would now run first"),
        ("{ S0[t, i] -> [i, t, 0]; S1[t, i] -> [i, t, 1] }", polyc.IllegalScheduleError, "would now run first"),
        ("{ S0[t, i] -> [t, 0, i] }", polyc.ScheduleError, "gives no time to .*S1"),
        ("{ S0[t, i] -> [t, 0, i] : i > 3; S1[t, i] -> [t, 1, i] }", polyc.ScheduleError, "gives no time to .*S0"),
        ("{ S0[t, i] -> [t, x] : 0 <= x < 2; S1[t, i] -> [t, 2] }", polyc.ScheduleError, "more than one time"),
        ("{ S0[t] -> [t]; S1[t, i] -> [t] }", polyc.ScheduleError, "2 counters: t, i"),
        ("{ S7[t, i] -> [t] }", polyc.ScheduleError, "has a statement 'S7'"),
        ("[Q] -> { S0[t, i] -> [t + Q]; S1[t, i] -> [t + Q] }", polyc.ScheduleError, "Q is none of"),
        ("{ S0[t, i] -> ", polyc.ScheduleError, "ISL cannot read"),
    ],
)
def test_a_foreign_schedule_is_checked(text, error, message):
    with pytest.raises(error, match=message):
        Case(*kernels.JACOBI).program.from_isl(text)


def test_openscop_lists_domain_scattering_and_accesses():
    rows = [line.split() for line in Case(*SCALE).program.to_openscop().splitlines()]
    text = "\n".join(" ".join(row) for row in rows if row and row[0] != "#")
    assert "DOMAIN\n2 3 1 0 0 0\n1 1 0\n1 -1 9\n" in text
    assert "SCATTERING\n3 6 3 1 0 0\n0 -1 0 0 0 0\n0 0 -1 0 1 0\n0 0 0 -1 0 0\n" in text
    assert all(f"{kind}\n2 5 2 1 0 0\n0 -1 0 0 1\n0 0 -1 1 0\n" in text for kind in ("READ", "WRITE"))
    assert "<arrays>\n1\n1 A\n</arrays>" in text


@pytest.mark.parametrize(
    "text",
    [TILED, "\ufeff" + TILED.replace("\n", "\r\n"), TILED.encode("utf-8-sig")],
    ids=["plain", "Windows", "bytes"],
)
def test_openscop_with_tile_counters(text):
    case = Case(*SCALE)
    expected = case.start.tile({"i": 4}).reverse("i_tile")
    assert order_of(case.check(case.program.from_openscop(text))) == order_of(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{}", "lacks <OpenScop>"),
        (TILED[:90], "cannot read the OpenScop text at line"),
        (TILED.replace("1  0 -1  9", "1  0 -1"), "line 13: expected 4 whole numbers"),
        (TILED.replace("4 4 2 0 0 0", "4 4 3 0 0 0"), "columns do not fit"),
        (TILED.replace("0\n1\n2\nDOMAIN", "0\n3\n2\nDOMAIN"), "has 3 statements, and f has 1"),
        (TILED.replace("SCATTERING", "READ"), "needs a DOMAIN and a SCATTERING"),
    ],
    ids=range(6),
)
def test_damaged_openscop_is_named(text, message):
    with pytest.raises(polyc.ScheduleError, match=message):
        Case(*SCALE).program.from_openscop(text)
