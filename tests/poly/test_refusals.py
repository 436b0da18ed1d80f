"""What a refusal says, and that its advice works."""

import pickle

import pytest

import polyc
from tests.poly import kernels
from tests.poly.harness import Case


def refused(schedule, call):
    with pytest.raises(polyc.IllegalScheduleError) as caught:
        eval(f"schedule.{call}")
    return caught.value


@pytest.mark.parametrize("symbolic", [False, True])
def test_a_refusal_shows_a_pair_of_iterations(symbolic):
    error = refused(Case(*kernels.SEIDEL, symbolic=symbolic).start, 'interchange("i", "j")')
    assert str(error).splitlines()[1:] == [
        "  line 5 writes A[1, 2] at (t=0, i=1, j=2)",
        "  line 5 reads it at (t=0, i=2, j=1), which would now run first",
        '  try: .skew("j", by="i") first',
    ]
    assert (error.array, error.source_line, error.sink_line, error.witness) == ("A", 5, 5, ((0, 1, 2), (0, 2, 1)))
    assert error.witness[1]["i"] == 2


def test_a_refusal_names_both_lines_and_pickles():
    error = refused(Case(*kernels.JACOBI).start, 'fuse("S0.i", "S1.i")')
    copy = pickle.loads(pickle.dumps(error))
    assert (copy.array, copy.source_line, copy.sink_line) in {("B", 4, 6), ("A", 4, 6)}
    assert (str(copy), repr(copy.witness)) == (str(error), repr(error.witness))


@pytest.mark.parametrize(
    ("kernel", "call", "advice"),
    [
        (kernels.SEIDEL, 'tile({"t": 2, "i": 2, "j": 2})', "skew"),
        (kernels.SEIDEL, 'unroll("i", 2)', "skew"),
        (kernels.SEIDEL, 'parallel("j")', "wavefront"),
        (kernels.JACOBI, 'fuse("S0.i", "S1.i")', 'shift("S1.i", 1)'),
        (kernels.JACOBI, 'tile({"t": 2, "S0.i": 8})', "diamond"),
        (kernels.WORKSPACE, 'distribute("r")', 'privatize("work", at="r")'),
        (kernels.WORKSPACE, 'parallel("r")', 'privatize("work", at="r")'),
    ],
)
def test_the_advice_can_be_followed(kernel, call, advice):
    case = Case(*kernel)
    text = str(refused(case.start, call)).partition("try: ")[2]
    assert advice in text
    chain = text.removesuffix(" in its place") if text.endswith("place") else f"{text.removesuffix(' first')}.{call}"
    case.check(eval(f"start{chain}", {"start": case.start}))


def test_no_advice_is_made_up():
    assert "try" not in str(refused(Case(*kernels.JACOBI).start, 'reverse("t")'))


def test_no_repair_is_sought_until_the_message_is_read(monkeypatch):
    sought = []
    monkeypatch.setattr("polyc.poly.schedule.repairs._advice", lambda *arguments: sought.append(arguments))
    error = refused(Case(*kernels.SEIDEL).start, 'interchange("i", "j")')
    assert not sought
    assert "cannot interchange" in str(error)
    assert len(sought) == 1
