"""Lists, dicts, sets and heapq. CPython gives the right value."""

import heapq

import numpy as np
import pytest

import polyc
from tests.agreement import assert_agrees, assert_same, compiled, define, interpreted
from tests.needs import needs_module

CASES = {}


def case(make_args=lambda r: (r.normal(size=11),), native=False):
    def add(function):
        CASES[function.__name__] = function, lambda: make_args(np.random.default_rng(1)), native
        return function

    return add


def keys(r):
    return (r.integers(0, 12, 40),)


def ragged(r):
    return ([r.normal(size=n) for n in (3, 0, 9, 5)],)


# Lists


@case(native=True)
def append_hits(x):
    hits, none = [], []
    for i in range(len(x)):
        if x[i] > 0:
            hits.append(i)
        if x[i] > 99:
            none.append((i, i))
    return np.array(hits), np.array(none), hits, none


@case(keys)
def methods(k):
    a = [int(v) for v in k if v > 3]
    a.insert(2, -1)
    a.insert(-99, -2)
    a.extend(range(3))
    a.extend(a)
    first, last = a.pop(0), a.pop()
    del a[3], a[-2]
    a.remove(-1)
    b = a.copy()
    b.reverse()
    b[1] += 100
    a.clear()
    return a, b, first, last, b.index(2), b.count(5), 7 in b, -7 in b, min(b), max(b), sum(b), bool(a)


@case(keys)
def slices(k):
    a = list(k)
    b = a[3:-3:2] + a[::-5] + [k[0]]
    a[2:9] = b
    a[9:2] = b[:2]
    a[:6:2] = b[:3]
    del a[::3]
    del a[k[0] :]
    return a, b * 2, 0 * b, a == b, b[:] == b


@case()
def aliases_see_changes(x):
    a = [0.5]
    b = a
    for v in x:
        b += [float(v)]
    c = a if x[0] > 0 else [1.5, 2.5]
    c[0] = 9.0
    return a, c is a


@case(keys)
def repeated_and_nested(k):
    counts, shared, grid = [0] * (k.max() + 1), [[0]] * 3, [[0] * 3 for _ in range(4)]
    buckets = [[] for _ in range(12)]
    for i, v in enumerate(k):
        counts[v] += 1
        buckets[v].append(i)
        shared[v % 3][0] += 1
        grid[v % 4][i % 3] += i
    return counts, buckets, shared, np.array(grid)


@case(keys, native=True)
def queue_grows_while_it_is_read(k):
    queue, seen = [0], np.zeros(40, bool)
    for at, node in enumerate(queue):
        last = node + at
        for following in (int(k[node]), (3 * node + 1) % 40):
            if not seen[following]:
                seen[following] = True
                queue.append(following)
    else:
        last += 1
    return queue, last


@case(keys, native=True)
def a_temporary_beside_a_list_that_grows(k):
    queue, weights, total = [1], np.cumsum(k), 0
    for at, node in enumerate(queue):
        if at >= len(weights):
            break
        total += weights[at] * node
        queue.append(node + 1)
    return total


@case(keys)
def shrinks_while_it_is_read(k):
    a, total = list(k), 0
    for v in a:
        total += v + a.pop()
    for v in reversed(a):
        total += v * a.pop(0)
    return a, total


@case(keys)
def read_before_its_first_append(k):
    stack, out = [], []
    for v in k:
        while stack and stack[-1][0] < v:
            out.append(stack.pop()[1])
        stack.append((v, np.float32(v) / 3, v > 4))
    return out, stack


@case()
def types_stay_apart(x):
    a, b = [0, True], [0.0]
    for v in x:
        a.append(v)
        b.append(v)
    return a, b, np.array(b), a[1] + a[0], b[0] * np.float32(3)


@case()
def complex_items(x):
    return [v * 1j for v in x if v > 0], np.array([complex(v, 1) for v in x if v < 0])


@case(native=True)
def arrays_keep_their_identity(x):
    rows = []
    for i in range(5):
        row = np.zeros(i + 1)
        rows.append(row)
        rows.append(x[i:])
        row += i
    rows[1][-1] = 7
    rows[2][0] += x[-1]
    return rows, np.concatenate(rows)


@case()
def history_of_one_variable(x):
    u = x.copy()
    history = [u]
    for _ in range(4):
        u = u * 2
        history.append(u)
        u[0] += 1
    return np.array(history), np.stack(history, 1), np.vstack(history), np.hstack(history), np.column_stack(history)


@case(lambda r: (r.normal(size=(4, 3)),))
def matrices_and_selections(a):
    blocks = [a[: i + 1] * 2 for i in range(int(a.size > a[0, 0]) * 3)]
    picked = [row[row > 0] for row in a if row[0] < 9]
    return np.concatenate(blocks), blocks, picked


@case(keys)
def a_new_list_in_each_round(k):
    front = [0]
    for _ in range(5):
        front = [int(k[v]) + d for v in front for d in (0, 1) if v % 3 != 2]
    return front


@case(keys)
def lists_as_operands(k):
    at = [i for i in range(len(k)) if k[i] > 8]
    out = np.zeros(len(at))
    out[:] = at
    return k[at] + at, np.sum(at), out, np.asarray(at, np.int8)


@case(keys, native=True)
def sorting(k):
    pairs = [(v, -i) for i, v in enumerate(k) if i != v]
    by_rest = sorted(pairs, key=lambda pair: pair[0] % 3, reverse=True)
    pairs.sort()
    return pairs, by_rest, min(pairs), max(by_rest, key=lambda pair: pair[0])


@case(keys)
def index_past_the_end(k):
    a = [1]
    a.append(2)
    return a[k[0] + 2]


@case(keys)
def pop_from_nothing(k):
    a = []
    return a.pop()


@case(keys)
def ragged_array(k):
    return np.array([np.zeros(v) for v in k if v])


@case(ragged, native=True)
def ragged_argument(rows):
    total = 0.0
    for row in rows:
        row *= 2
        total += row.sum()
    return total, rows[2][1:], rows


@case(lambda r: ([r.normal(size=(n, 3)).T * 1j for n in (2, 4)], [[1, 2], [], [3]], [(1, 2.5)]))
def nested_arguments(blocks, graph, pairs):
    graph[1].append(pairs[0][0])
    return [block.sum(axis=0) for block in blocks], blocks[1][1:], graph


@case(keys)
def extremes_with_a_default(k):
    large = [v for v in k if v > 99]
    return max(large, default=-1), min(list(k), default=-1)


# heapq


@case(keys, native=True)
def heap_of_tuples(k):
    heap, out = [(float(v), i) for i, v in enumerate(k[:13])], []
    heapq.heapify(heap)
    for i in range(13, len(k)):
        heapq.heappush(heap, (float(k[i]), -i))
        if i % 3 == 0:
            out.append(heapq.heappop(heap))
    return heap, out


@case(keys)
def heap_of_numbers(k):
    heap = [k[0]]
    heapq.heappush(heap, k[1])
    return [heapq.heappushpop(heap, v) + heapq.heapreplace(heap, 20 - v) for v in k if v], heap


# Dicts and sets


@case(keys, native=True)
def tally(k):
    counts = {}
    for v in k:
        counts[v] = counts.get(v, 0) + 1
    for v in counts:
        counts[v] *= 2
    return list(counts.items()), len(counts), sum(counts.values()), 3.0 in counts, 3.5 in counts


@case(keys)
def removals_keep_the_order(k):
    d = {(0, 0): 0.5}
    for i, v in enumerate(k):
        key = int(v), i % 2
        if key in d:
            del d[key]
        else:
            d[key] = i / 2
    last = d.popitem()
    return list(d), last, d.pop((99, 0), -1.0), list(d.copy().values())


@case(keys)
def views(k):
    d = dict(zip(k[:3], k[3:]))
    return k[0] in d.keys(), 99 in d.values(), min(d, key=lambda key: d[key])


@case(keys)
def groups(k):
    members = {}
    for i, v in enumerate(k):
        members.setdefault(v % 5, []).append(i)
    return list({key: len(group) for key, group in members.items()}.items()), members[k[0] % 5]


@case(keys)
def sets(k):
    seen, repeats = set(), 0
    for v in k:
        if v in seen:
            repeats += 1
            seen.discard(v + 1)
        seen.add(v)
    odd = {v for v in k if v % 2}
    return repeats, sorted(seen), len(seen | odd), len(seen & odd), len(seen - odd), max(odd), k[0] in {1, 5}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_python(name):
    function, make_args, native = CASES[name]
    assert_agrees(function, make_args, interpreted, *[compiled] * native)


@pytest.mark.parametrize("key", ["v", "v, i % 3"])
def test_the_order_of_a_set_is_cpythons(key):
    f = define(f"def f(k):\n    s = {{({key}) for i, v in enumerate(k)}}\n    return list(s), s")
    random = np.random.default_rng(2)
    k = np.concatenate([random.integers(-9, 9, 9), random.integers(-(2**62), 2**62, 30), 64 * np.arange(60)])
    (ours, our_set), (theirs, their_set) = interpreted(f, k), f(k)
    assert ours == theirs and list(our_set) == list(their_set)


def test_the_order_of_an_intersection_and_of_arguments():
    f = define("def f(k, given):\n    s = set(k[:30])\n    s &= set(k[20:])\n    return list(s), list(given[0])")
    k, given = np.random.default_rng(3).integers(0, 40, 45) * 24, [{8, 800, 3, -1}]
    assert interpreted(f, k, given) == f(k, given)


def test_nested_results_keep_their_rows_types_and_identity():
    def rows(k):
        lists = [[(-1, np.inf)] for _ in range(14)]
        for i in range(len(k)):
            lists[k[i]].append((k[i], np.float32(i)))
        lists[12].pop()
        lists.append(lists[3])
        return lists

    (k,) = keys(np.random.default_rng(0))
    result = interpreted(rows, k)
    assert_same(result, rows(k), exact=True)
    assert result[-1] is result[3]


@pytest.mark.parametrize("size", [0, 20, 700])
def test_a_set_of_a_sequence_holds_fewer_or_more_than_it_reserved(size):
    def distinct(k):
        seen = set(k)
        seen.add(np.int64(-1))
        return sorted(seen), len(set(list(k % 3)))

    assert_agrees(distinct, lambda: (np.random.default_rng(0).integers(0, 2000, size),), interpreted)


def test_the_caller_sees_changes():
    @polyc.jit
    def change(numbers, out, table, seen):
        for v in numbers:
            out.append(v / 2)
            table[v] = table.get(v, 0) + 1
            seen.add(v)
        numbers[0] = 0.5
        del table[7]
        return out, table, seen

    ours, theirs = (([3, 1, 3], [], {7: 1, 1: 1}, {4}) for _ in range(2))
    result = change(*ours)
    assert repr(result) == repr(change.py_func(*theirs)) and repr(ours) == repr(theirs)
    assert result[0] is ours[1] and result[1] is ours[2]
    change.check([3, 1, 3], [], {7: 1, 1: 1}, {4})
    assert change.compilations <= 1


def test_one_list_passed_twice():
    f = define("def f(a, b):\n    a.append(b[0] + 1)\n    return b[-1]")
    numbers = [1]
    assert interpreted(f, numbers, numbers) == 2 and numbers == [1, 2]


def test_arrays_in_a_list_may_overlap():
    f = define("def f(rows):\n    a, b = rows\n    for i in range(len(a)):\n        a[i] = b[i] + 1")
    ours, theirs = np.zeros(40), np.zeros(40)
    compiled(f, [ours[1:], ours[:-1]]), f([theirs[1:], theirs[:-1]])
    assert_same(ours, theirs)


def test_arrays_that_cannot_be_written_safely():
    f = define("def f(rows, x):\n    rows[0][0] = x[0]")
    x = np.ones(3)
    with pytest.raises(polyc.UnsupportedError, match="overlaps another argument"):
        interpreted(f, [x[:2]], x)
    with pytest.raises(ValueError, match="read-only"):
        interpreted(f, [np.broadcast_to(1.0, 3)], x)


@pytest.mark.parametrize(
    "body, error",
    [
        ("d = {1: 2}\n    return d[k[0]]", KeyError),
        ("s = {1}\n    s.remove(k[0])", KeyError),
        ("d = {1: 2}\n    for key in d:\n        d[key + 1] = 0", RuntimeError),
    ],
)
def test_errors_of_tables(body, error):
    f = define(f"def f(k):\n    {body}")
    for run in (f, lambda k: interpreted(f, k)):
        with pytest.raises(error):
            run(np.array([5]))


def test_numbas_typed_containers():
    numba = needs_module("numba")
    source = """
    def f(rows, n):
        out, table = numba.typed.List(), numba.typed.Dict.empty(numba.int64, numba.float64[:])
        small = numba.typed.List.empty_list(numba.float32)
        for i in range(n):
            out.append(len(rows[i]))
            small.append(i / 10)
            table[i] = rows[i]
        rows.append(table[0][1:])
        return list(out), list(small), len(rows)
    """
    f = define(source, numba=numba)
    assert interpreted(f, [np.ones(2), np.ones(3)], 2) == ([2, 3], [0.0, float(np.float32(0.1))], 3)


@pytest.mark.parametrize("search", ["v in (1.0, x[1])", "v in list(x[1:])", "v in {x[1]: 0}", "[v] == list(x[1:])"])
def test_a_nan_that_meets_a_nan_raises(search):
    f = define(f"def f(x):\n    v = x[0]\n    return {search}")
    assert interpreted(f, np.array([np.nan, 2.0])) is False
    with pytest.raises(ValueError, match="depends on its identity"):
        interpreted(f, np.array([np.nan, np.nan]))


def test_a_passed_set_keeps_cpythons_order():
    def thin(s):
        for i in range(3, 200):
            s.discard(7 * i)

    ours, theirs = ({7 * i for i in range(203)} for _ in range(2))
    interpreted(thin, ours)
    thin(theirs)
    assert list(ours) == list(theirs)
    with pytest.raises(polyc.UnsupportedError, match="only removed"):
        interpreted(define("def f(s):\n    s.discard(1)\n    s.add(9)"), {1, 2})


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(3):\n        for k in range(1, len(a)):\n            a[k] += a[k - 1]\n        a.append(i)",
        "a = sorted([v % 7 for v in a], reverse=True)",
        "a.append(a[x[0]])",
        "a.append(()[x[0]])",
    ],
)
def test_a_subscript_from_data_of_a_sequence_that_is_known_to_be_empty(body):
    assert_agrees(define(f"def f(x):\n    a = []\n    {body}\n    return a"), lambda: (np.arange(3),), interpreted)
