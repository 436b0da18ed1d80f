"""A Python int is exact or raises OverflowError, and costs nothing more where it is known to be small."""

import array
import ast
import random
import warnings

import numpy as np
import pytest

import polyc
from polyc.call.translating import translate_call
from polyc.ir import Check, Status
from polyc.ir.traversal import find
from tests.agreement import assert_agrees, compiled, define, interpreted

LEAST, GREATEST = -(2**63), 2**63 - 1
EDGES = [0, 1, -1, 2, -3, 7, 63, 64, 2**31, 2**32 + 1, 3037000500, 2**53 + 1, -(2**53) - 1, 2**62, -(2**62)]
EDGES += [GREATEST, GREATEST - 24, LEAST, LEAST + 1, 6364136223846793005, 1000000007]


def overflow_checks(function, *args, symbolic=False):
    body = translate_call(function, args, symbolic=symbolic).function.body
    return [check for check in find(body, Check) if check.fault.status is Status.OVERFLOW]


def lambda_of(expression, parameters="a, b"):
    return define(f"def f({parameters}):\n    return {expression}")


@pytest.mark.parametrize(
    ("expression", "a", "b"),
    [
        ("a + b", GREATEST, 1),
        ("a - b", LEAST, 1),
        ("a * b", 2**32, 2**31),
        ("a ** b", 3, 40),
        ("a ** 2", 3037000500, 0),
        ("a << b", 1, 63),
        ("a << b", 1, 200),
        ("-a", LEAST, 0),
        ("abs(a)", LEAST, 0),
        ("a // b", LEAST, -1),
        ("divmod(a, b)[0]", LEAST, -1),
        ("int(a)", 2.0**63, 0),
        ("round(a)", 1e19, 0),
        ("math.floor(a)", -1e19, 0),
        ("sum((a, b, a))", 2**62, 1),
        ("sum(a for _ in range(b))", 2**62, 2),
        ("math.prod(range(1, a))", 22, 0),
        ("math.gcd(a, b)", LEAST, 0),
        ("len(range(a, b))", LEAST, GREATEST),
        ("np.arange(4)[a * 4]", 2**62, 0),
        ("(a * a) & b", 2**40, -1),
        ("max(n for n, _ in enumerate(range(b), a))", GREATEST, 2),
    ],
)
def test_overflow_raises_with_the_line(expression, a, b):
    with pytest.raises(OverflowError, match="line 2"):
        interpreted(lambda_of(expression), a, b)


@pytest.mark.parametrize("factor", [2, 3, 10**9 + 7, GREATEST])
def test_a_multiple_is_exact_up_to_the_last_that_fits(factor):
    multiple = polyc.jit(lambda_of(f"{factor} * a", "a"))
    for last, step in ((GREATEST // factor, 1), (-(-LEAST // factor), -1)):
        assert multiple(last) == factor * last
        with pytest.raises(OverflowError):
            multiple(last + step)


@pytest.mark.parametrize(
    "expression",
    [
        "(a * b + c) % m",
        "(a * a - b ** 3 + (c << 40)) % m",
        "-(a * b) % m",
        "(a * 0x9E3779B97F4A7C15 + c) % m",
        "(a * b + c) % 2**64",
        "(a * b + c) % 2**32",
        "((a ^ c) * b) & 0xFFFFFFFFFFFFFFFF",
        "(((a * b) & (2**64 - 1)) * c) % m",
        "(((a * b) & (2**64 - 1)) >> 33) ^ 5",
        "(a * b) & (m & 0x7FFFFFFFFFFFFFFF)",
        "a / m",
        "pow(a, b & 0xFFFF, m)",
        "(int(x[0].astype(np.uint64)) * b + c) % m",
        "((a * b) & (2**64 - 1) | 2**63) - 2**64",
        "(len(range(c >> 40, 0)), max(a, b) > min(a, b) and len(range(max(a, b), min(a, b))))",
        "(a < float(b), a == float(a), float(a) <= a, a != 2.0**63, a < 10**30, a > math.nan, a < math.inf)",
        "(a in range(b, c, m), len(range(a >> 2, b >> 2, m)))",
    ],
)
def test_exact_with_any_64_bit_operands(expression):
    rng = random.Random(0)
    function = define(
        f"def f(x):\n    a, b, c, m = int(x[0]), int(x[1]), int(x[2]), int(x[3])\n    return {expression}"
    )
    jitted = polyc.jit(function)
    for _ in range(400):
        x = np.array([rng.choice(EDGES[1:]) if rng.random() < 0.6 else rng.randint(LEAST, GREATEST) for _ in range(4)])
        assert jitted(x) == function(x), x


def random_expression(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "c", "a", "b", f"({rng.choice(EDGES)})"])
    first, second = (random_expression(rng, rng.randrange(depth)) for _ in range(2))
    form = rng.choice(
        [f"({{}} {symbol} {{}})" for symbol in "+ - * + - * // % % & & | ^".split()]
        + ["({} << ({} & 63))", "({} >> ({} & 127))", "(-{})", "(~{})", "abs({})", "({} ** 3)", "max({}, {})"]
        + ["({} & 0xFFFFFFFFFFFFFFFF)"]
    )
    return form.format(first, second)


@pytest.mark.parametrize("seed", range(40))
def test_random_expressions_are_exact_or_overflow(seed):
    rng = random.Random(seed)
    expression = f"a ^ {random_expression(rng, 3)}" if seed % 2 else f"(b + {random_expression(rng, 3)}) % c"
    function = lambda_of(expression, "a, b, c")
    try:
        jitted = polyc.jit(function)
        for args in [(3, 2, 5)] + [tuple(rng.choices(EDGES, k=3)) for _ in range(60)]:
            try:
                got = jitted(*args)
            except OverflowError:
                assert leaves_64_bits(expression, args), (expression, args)
            except ZeroDivisionError:
                pytest.raises(ZeroDivisionError, function, *args)
            else:
                assert got == function(*args), (expression, args)
    except polyc.UnsupportedError as error:
        assert "64 bits wide" in error.cause


def leaves_64_bits(expression, args):
    """Is some part of the expression outside int64, in Python?"""
    names = dict(zip("abc", args))
    for node in ast.walk(ast.parse(expression, mode="eval")):
        try:
            value = eval(ast.unparse(node), names) if isinstance(node, ast.expr) else 0
        except ZeroDivisionError:
            continue
        if isinstance(value, int) and not LEAST <= value <= GREATEST:
            return True
    return False


def fnv1a(data):
    h = 0xCBF29CE484222325
    for byte in data:
        h = ((h ^ byte) * 0x100000001B3) & 0xFFFFFFFFFFFFFFFF
    return h


def splitmix(state, out):
    for i in range(len(out)):
        state = (state + 0x9E3779B97F4A7C15) & 0xFFFFFFFFFFFFFFFF
        z = ((state ^ (state >> 30)) * 0xBF58476D1CE4E5B9) & 0xFFFFFFFFFFFFFFFF
        out[i] = z ^ (z >> 31)
    return state


def xorshift_then_multiply(x, n):
    h = 1
    for _ in range(n):
        x ^= x << 13
        x &= 0xFFFFFFFFFFFFFFFF
        x ^= x >> 7
        h *= x
        h %= 2**61 - 1
    return x, h


def modular_power(base, exponent, modulus):
    result = 1
    while exponent:
        if exponent & 1:
            result = result * base % modulus
        base = base * base % modulus
        exponent >>= 1
    return result


def strides_of_a_tenth(a, b, step):
    total, last = 0, -1
    for i in range(a, b, step):
        total, last = total + i % 1000003, i
    for i in reversed(range(a, b, step)):
        total = (total * 3 + i) % 1000003
    return total, last


def counts_up_to_the_edge(i, n):
    rounds = 0
    while i < n:
        rounds += 1
        i += 1
    return rounds, i


def first_square_above(n):
    for i in range(2**63 - 1):
        if i * i > n:
            return i


def checksum(data):
    total = 0
    for i in range(len(data)):
        total += data[i] * 300 - data[-1]
    return total, sum(data[1:]), max(data), isinstance(data[0], int)


def complement(data):
    copy = data[:]
    for i, byte in enumerate(copy):
        data[-1 - i] = 255 - byte
    return data[0] + 200


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    ("function", "make_args"),
    [
        (fnv1a, lambda: (b"the quick brown fox",)),
        (splitmix, lambda: (-5, np.zeros(9, np.uint64))),
        (xorshift_then_multiply, lambda: (88172645463325252, 20)),
        (modular_power, lambda: (3, 2**61 - 2, 2**61 - 1)),
        (strides_of_a_tenth, lambda: (0, 10**18, 10**17)),
        (strides_of_a_tenth, lambda: (GREATEST, LEAST, -(2**61) - 1)),
        (strides_of_a_tenth, lambda: (GREATEST - 10, GREATEST, 3)),
        (strides_of_a_tenth, lambda: (GREATEST, LEAST, 1)),
        (counts_up_to_the_edge, lambda: (GREATEST - 5, GREATEST)),
        (first_square_above, lambda: (1000,)),
        (checksum, lambda: (bytes(range(200, 250)),)),
        (checksum, lambda: (array.array("h", range(-32000, 32000, 999)),)),
        (checksum, lambda: (array.array("f", [0.5, 2.0**30, 3]),)),
        (complement, lambda: (bytearray(b"abcdefg"),)),
    ],
)
def test_agrees_with_python(function, make_args, symbolic):
    assert_agrees(function, make_args, symbolic=symbolic, exact=True)


def test_bytes_and_arrays_get_kernels_of_their_own():
    jitted = polyc.jit(lambda_of("a[0] + a[1]", "a"))
    for _ in range(3):
        with pytest.warns(RuntimeWarning, match="overflow"):
            assert jitted(np.array([200, 100], np.uint8)) == 44
        assert jitted(bytes([200, 100])) == jitted(bytearray([200, 100])) == 300
    jitted.check(bytes([200, 100]))


@pytest.mark.parametrize(("items", "error"), [(bytearray(1), ValueError), (array.array("B", [0]), OverflowError)])
def test_an_item_out_of_range_is_not_stored(items, error):
    with pytest.raises(error):
        interpreted(define("def f(a, v):\n    a[0] = v"), items, 256)


def counters(a, flat, n, m):
    count = k = run = longest = 0
    for i in range(1, n - 1):
        for j in range(m):
            flat[(i - 1) * m + j] = a[i + 1, -1 - j]
            if a[i, j] > 0:
                count += 1
            run = run + 1 if a[i, j] > 1 else 0
            longest = max(longest, run)
            k += 2
    while k > 0 and flat[0] > 0:
        k -= 1
    return count, k, longest + 1


@pytest.mark.parametrize("symbolic", [False, True])
def test_counters_and_subscripts_have_no_checks(symbolic):
    assert not overflow_checks(counters, np.ones((5, 6)), np.ones(30), 5, 6, symbolic=symbolic)
    assert_agrees(counters, lambda: (np.arange(30.0).reshape(5, 6) % 4, np.ones(30), 5, 6), symbolic=symbolic)


def test_only_the_operation_in_doubt_is_checked():
    function = define("def f(x, s):\n    for i in range(len(x) - 1):\n        x[2 * i // 2 + 1] = s * i")
    assert len(overflow_checks(function, np.zeros(5), 3, symbolic=True)) == 1


def test_a_counter_that_a_long_loop_can_overflow_is_checked():
    function = define("def f(n):\n    count = 0\n    for _ in range(n):\n        count += 100\n    return count")
    assert overflow_checks(function, 10**18) and not overflow_checks(function, 10**16)


def test_a_size_too_large_for_the_kernel_gets_another():
    jitted = polyc.jit(define("def f(x, n):\n    for i in range(n, n + 2):\n        x[0] = i * n"))
    x = np.zeros(1, np.int64)
    for n in (2, 3, 4, 5, 2**31, 6):
        jitted(x, n)
        assert x[0] == n * (n + 1)
    with pytest.raises(OverflowError):
        jitted(x, 2**32)


def test_numpy_integers_wrap():
    assert compiled(lambda_of("np.int64(a) * b"), 2**62, 4) == 0


def brightness(pixels):
    total = 0
    for i in range(len(pixels)):
        total += pixels[i]
    return total


def brightness_up_to_black(pixels):
    total = 0
    for pixel in pixels:
        if pixel == 0:
            break
        total += pixel
    return total


@pytest.mark.parametrize("function", [brightness, brightness_up_to_black, lambda_of("sum(a)", "a")])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.int32])
def test_a_sum_that_wraps_warns_as_in_numpy(function, dtype):
    jitted, small = polyc.jit(function), np.array([1] * 99 + [0], dtype)
    large = small * (np.iinfo(dtype).max // 3)
    with np.errstate(over="ignore"):
        want = function(large)
    for _ in range(3):
        with pytest.warns(RuntimeWarning, match="overflow encountered in scalar add"):
            got = jitted(large)
        assert got == want and type(got) is dtype
        with warnings.catch_warnings(action="error"):
            assert jitted(small) == 99
            with np.errstate(over="ignore"):
                jitted(large)
        with np.errstate(over="raise"), pytest.raises(FloatingPointError):
            jitted(large)


@pytest.mark.parametrize(
    "expression",
    [
        *("j + 1 > j", "j + i < j", "j * 4 // 4", "j * 6 % 3", "max(j + 1, j)", "np.minimum(j - 1, j)"),
        *("int(j + 1) > int(j)", "1 if j > 0 and j * 4 else 0"),
    ],
)
@pytest.mark.parametrize("source", ["x[i]", "k"])
@pytest.mark.filterwarnings("ignore:overflow")
def test_an_int64_that_has_wrapped_is_compared_and_divided_as_it_is(expression, source):
    function = define(f"def f(x, k):\n    for i in range(len(x)):\n        j = {source}\n        x[i] = {expression}")
    assert_agrees(function, lambda: (np.array([GREATEST, LEAST, 2**62, 5]), np.int64(GREATEST)), compiled)


@pytest.mark.parametrize(
    "expression",
    [
        *("np.arange(6) + j < j", "np.full(4, j) + 5 > j", "np.arange(6) * j // 2", "(np.arange(6) + j) % 3"),
        *("np.maximum(np.arange(6) + j, j)", "(np.arange(6) + j).min()", "np.where(j - np.arange(6) <= j, 1, 2)"),
        *("(np.arange(6) + j) * 0.5", "np.arange(6) * 2**62 >= 0"),
    ],
)
def test_an_int64_array_made_of_indices_wraps(expression):
    function = define(f"def f(j):\n    return {expression}")
    jitted = polyc.jit(function)
    for j in (3, GREATEST - 2, LEAST + 2):
        np.testing.assert_array_equal(jitted(j), function(j), strict=True)


@pytest.mark.parametrize(
    "body",
    [
        "return x[0, 0] + x[1, 1]",
        "return s[0] - x[0, 0] - x[0, 1] if x[0, 0] > 1 else s[0]",
        "s[1] += x[0, 0]\n    s[1] += x[0, 1]",
        "for i in range(2):\n        for j in range(x.shape[1]):\n            s[i] += x[i, j]",
    ],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_a_sum_into_an_element_or_outside_loops_warns_if_it_wraps(body, dtype):
    function = define(f"def f(x, s):\n    {body}")
    jitted, small = polyc.jit(function), np.ones((2, 50), dtype)
    large = small * (np.iinfo(dtype).max - 1)
    want, got = np.zeros(2, dtype), np.zeros(2, dtype)
    with pytest.warns(RuntimeWarning) as expected:
        result = function(large, want)
    with pytest.warns(RuntimeWarning, match=str(expected[0].message)):
        assert jitted(large, got) == result
    np.testing.assert_array_equal(got, want)
    with warnings.catch_warnings(action="error"):
        jitted(small, np.zeros(2, dtype))
