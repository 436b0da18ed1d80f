"""`print`, and exceptions with computed messages, against plain Python."""

import pickle
import traceback

import numpy as np
import pytest

import polyc
from tests.agreement import compiled, define, interpreted


class Diverged(ArithmeticError):
    def __init__(self, step, *, size):
        super().__init__(f"step {step}", size)


def observed(capsys, run):
    try:
        outcome = run(np.arange(1.0, 7.0), np.array([3, 1, 9], np.int32), 4)
    except Exception as error:
        outcome = (
            type(error),
            error.args and not isinstance(error, IndexError) and repr(error.args),
            repr(error.__cause__),
        )
    return outcome, capsys.readouterr().out


# ruff: noqa: E501
PROGRAMS = [
    "print(); print(x, k[::-1], x[0], k[1], n, 2.5, None, True, (n, x[1]), [n], x[1] * 1j, x * 1j, range(n), x.dtype)",
    "print(x[0], x[x > 2], sep=', ', end='!'); x[0] = 7; print(x[:2] + 1, x.reshape(2, 3).T, x[:0])",
    "print(f'{n:03d} {x[1]!r} {x[2]:{n}.2f} {x=}', '%d and %s' % (n, x), '{a} {}'.format(k, a=n), str(n) + '-' * n)",
    "hits, values = [], []\nfor i in range(n):\n    hits.append(i)\n    values.append(x[i])\n    print(hits, f'{values}')",
    "total = 0\nfor i in range(n):\n    print(total, '%r' % total)\n    total += x[i]",
    "message = f'{x[0]} {x}'\nx[0] = 9\nprint(message.upper(), ', '.join((message, 'b')))",
    "for i in range(n):\n    last = f'{i}'\nprint(last)",
    "for i in range(n + 9):\n    print(i)\n    x[i] = 0",
    "print('before')\nx[k[2]] = 1\nprint('after')",
    "for i in range(n):\n    print(i)\nfor i in range(n):\n    print(-i)\nassert n > 5, f'only {n}'",
    "if x[0] < 2:\n    raise RuntimeError('no convergence')",
    "if n > 2:\n    raise NotImplementedError",
    "for i in range(6):\n    if x[i] == 4:\n        raise Diverged(i, size=x[i])\n    x[i] = 0",
    "if n != len(x):\n    raise TypeError('%d is not %d' % (n, len(x)), x.shape)\nx[n + 9] = 0",
    "for i in range(n + 9):\n    if i >= len(x):\n        raise KeyError(i)\n    x[i] = 1",
    "if n > 2:\n    m = n + 1\nelse:\n    m = n\nraise ValueError(f'{m} {x.tolist()} {sorted({1, m})}')",
    "error = ValueError('{:.1f}'.format(x.sum()))\nraise error from KeyError(n)",
    "assert x[0] > 5, x[:2]",
    "assert x[0] < 5, f'{x[k[2]]}'\nreturn n",
]


@pytest.mark.parametrize("body", PROGRAMS)
def test_output_and_exceptions_are_pythons(body, capsys):
    f = define("def f(x, k, n):\n    " + body.replace("\n", "\n    "), Diverged=Diverged)
    expected = observed(capsys, f)
    for runner in (interpreted, compiled):
        assert observed(capsys, lambda *args, runner=runner: runner(f, *args)) == expected


def roots(x, y):
    for i in range(len(x)):
        if x[i] < 0:
            raise Diverged(i, size=x[i])
        y[i] = np.exp(np.sin(x[i]))


def test_exception_from_a_parallel_loop_has_its_values_and_its_line():
    x = np.ones(50_000)
    x[49_000] = -3
    kernel = polyc.program(roots, x, x.copy()).schedule().parallel("i").compile(threads=2)
    for each in (kernel, kernel, pickle.loads(pickle.dumps(kernel))):
        with pytest.raises(Diverged, match="step 49000.*-3.0") as caught:
            each(x, x.copy())
        assert traceback.extract_tb(caught.tb)[-1].line == "raise Diverged(i, size=x[i])"


def test_cached_code_raises_this_functions_class():
    for kind in (KeyError, BufferError):
        f = define("def f(x):\n    if x[0] > 0:\n        raise Kind('no')", Kind=type("Kind", (kind,), {}))
        with pytest.raises(kind):
            polyc.jit(f)(np.ones(1))


def test_loops_beside_output_are_still_vectorized():
    def smooth(x, y):
        for t in range(10):
            print("round", t)
            for i in range(len(x)):
                if x[i] < 0:
                    raise RuntimeError("negative")
                y[i] += 2 * x[i]

    schedule = polyc.program(smooth, np.ones(4000), np.ones(4000)).autoschedule()
    assert "vector of" in str(schedule) and "print(t)  # external" in str(schedule)
    assert "print runs as an external routine" in schedule.explain()


@pytest.mark.parametrize("use", ["return s", "return s == '1'", "return len(s)", "return 1 if s else 0"])
def test_computed_string_is_only_for_messages(use):
    with pytest.raises(polyc.UnsupportedError, match="str"):
        interpreted(define(f"def f(x):\n    s = str(x[0])\n    {use}"), np.ones(1))


TRIED = [
    "for i in range(3):\n    y = -1.0\n    try:\n        y = x[k[i]] if i else 0.0\n    except IndexError:\n        print(i)\n    x[i] = y",
    "try:\n    return x[k[2]]\nexcept KeyError:\n    return -1.0\nexcept (TypeError, LookupError):\n    return -2.0",
    "try:\n    y = 1.0 / (n - 4.0)\nexcept ZeroDivisionError:\n    y = 7.0\nelse:\n    y += 1\nreturn y",
    """t = 0
for i in range(6):
    try:
        try:
            x[i] = 0
            if i == 1:
                raise Diverged(i, size=n)
            if i == 2:
                raise OverflowError('no')
            assert i != 3
            if i == 5:
                break
        except Diverged:
            x[0] += 1
            continue
        x[i] = 9
    except Exception:
        print(t, x)
print(t, x)""",
    "try:\n    y = np.linalg.eigvalsh(x.reshape(2, 3))\nexcept np.linalg.LinAlgError:\n    y = x[:3] * 2\nprint(y)",
    "try:\n    y = np.linalg.inv(np.zeros((2, 2)) * n)\nexcept ValueError:\n    raise KeyError(n) from None\nprint(y)",
    "try:\n    for i in range(n + 9):\n        x[i] = i\nexcept IndexError:\n    pass\nprint(x)",
    "try:\n    raise Diverged(n, size=1)\nexcept ValueError:\n    print('wrong')",
    "try:\n    y = x[k[2]]\nexcept IndexError:\n    print('again')\n    raise",
    """for i in range(n):
    try:
        if i == 1:
            raise KeyError('plain')
        if i == 2:
            raise Diverged(i, size=n)
        if i == 3:
            np.linalg.eigvalsh(x.reshape(2, 3))
    except Exception as error:
        print(error, f'{error!r} in round {i}')
        if i == 3:
            raise TypeError(str(error)) from error""",
    """try:
    try:
        if x[0] > 0:
            raise Diverged(n, size=2)
        y = x[k[2]]
    except Exception as error:
        x[0] = 5
        raise error
except IndexError:
    print('wrong')
except ArithmeticError:
    print(x)
    raise""",
    "try:\n    y = x[k[2]]\nfinally:\n    print('cleaning', n)",
    "y = x * 1j\ntry:\n    return y[0], n\nfinally:\n    n += 1\n    y[0] = 0\n    print(n)",
    "try:\n    y = x[k[2]]\nfinally:\n    return 5",
    """t = 0
for i in range(6):
    try:
        try:
            if i == 0:
                continue
            if i == 1:
                raise Diverged(i, size=n)
            if x[i] == 5:
                break
            if x[i] == 9:
                return -1
        except Diverged:
            print('caught')
        else:
            print('else')
        finally:
            t += i
            print(i, t)
    finally:
        x[0] += 1
return t + x[0]""",
]


@pytest.mark.parametrize("body", TRIED)
def test_try_takes_pythons_path(body, capsys):
    test_output_and_exceptions_are_pythons(body, capsys)


@pytest.mark.parametrize(
    "body, handler, cause",
    [
        ("y = 1.0; y = x[k[0]]", "IndexError: return y", "may or may not have changed"),
        ("return math.sqrt(x[0])", "ValueError: pass", "where Python raises"),
        ("return int(x[0])", "OverflowError: pass", "64 bits"),
        ("return x[k]", "IndexError: pass", "whole-array"),
        ("return x[k[0]]", "IndexError as error: print(type(error))", "can only be printed"),
        ("return x[k[0]]", "IndexError: pass\n    raise", "only inside an except"),
    ],
)
def test_try_is_refused_where_it_could_be_wrong(body, handler, cause):
    with pytest.raises(polyc.UnsupportedError, match=cause):
        interpreted(define(f"def f(x, k):\n    try: {body}\n    except {handler}"), np.ones(3), np.arange(3))


@pytest.mark.parametrize("raised", ["KeyError(1) if print(x[0]) is None else ValueError", "kind(x)(x[0])"])
def test_what_is_raised_is_evaluated_once(raised, capsys):
    f = define(f"def kind(x):\n    print(x[0])\n    return KeyError\ndef f(x):\n    raise {raised}")
    with pytest.raises(KeyError):
        interpreted(f, np.arange(3))
    assert capsys.readouterr().out == "0\n"
