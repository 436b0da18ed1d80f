"""Each converter against JAX, by the graph's NumPy evaluation. Those with loops of their own are also compiled."""

from functools import partial

import numpy as np
import pytest

import polyc
from tests.jax.agreement import check, jax, jnp, lax

rng = np.random.default_rng(0)
special, linalg = jax.scipy.special, jax.scipy.linalg


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


EDGES = np.array([0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 0.3, 7, 3e9, -3e9, np.inf, -np.inf, np.nan], np.float32)
INTEGERS = np.array([0, 1, -1, 2, -7, 31, 32, 100, 2**31 - 1, -(2**31)], np.int32)
INDICES = np.array([0, 4, -1, 7, 2, -9, 2], np.int32)
POSITIVE = np.array([0.01, 0.4, 1, 2.5, 9, 19, 21, 60], np.float32)
MATRIX, CUBE, IMAGE, KEY = normal(5, 6), normal(4, 5, 6), normal(2, 7, 6, 4), jax.random.key(7)
SQUARES = normal(2, 5, 5)
DEFINITE = SQUARES @ SQUARES.swapaxes(1, 2) + np.eye(5, dtype=np.float32)
MODES = ("clip", "fill")


def each(*functions):
    return lambda *args: [function(*args) for function in functions]


def named(module, names):
    return each(*(getattr(module, name) for name in names.split()))


def pool(x, init, op, **options):
    return lax.reduce_window(x, init, op, (1, 3, 2, 1), (1, 2, 1, 1), "SAME", **options)


def conv(x, w, strides=(1, 1), padding="SAME", **options):
    return lax.conv_general_dilated(x, w, strides, padding, dimension_numbers=("NHWC", "HWIO", "NHWC"), **options)


def gradient(function, argnums=0):
    return jax.grad(lambda *args: jnp.sum(jnp.sin(function(*args))), argnums)


def collatz(n):
    step = lambda s: (lax.cond(s[0] % 2 == 0, lambda v: v // 2, lambda v: 3 * v + 1, s[0]), s[1] + 1)  # noqa: E731
    return lax.while_loop(lambda s: s[0] > 1, step, (n, 0))


@jax.custom_vjp
def doubled_slope(x):
    return jnp.tanh(x)


doubled_slope.defvjp(lambda x: (jnp.tanh(x), None), lambda _, g: (2 * g,))

EVALUATED = {
    "unary": (named(lax, "neg abs floor ceil sqrt rsqrt exp expm1 log log1p tanh logistic erf erfc atan"), EDGES),
    "more unary": (named(lax, "sin cos tan asin acos sinh cosh asinh atanh cbrt exp2 square lgamma"), EDGES[:11] + 0.1),
    "binary": (named(lax, "add sub mul div rem max min atan2 eq ne lt le gt ge"), EDGES[:, None], EDGES[None]),
    "powers": (lambda x: [x**3, x**-2, x**0, x**1.5, 2**x, x ** jnp.arange(8)], POSITIVE),
    "select": (lambda i, x: (lax.select_n(i, x, -x, x * x), lax.clamp(0.0, x, 0.5)), np.int32([2, 0, 1]), normal(3)),
    "erf_inv": (lax.erf_inv, np.float32([-1, -0.9999, -0.3, 0, 1e-6, 0.8, 0.999, 1, 2])),
    "gamma family": (lambda x: [lax.digamma(x), lax.digamma(-x - 0.3), special.polygamma(2, x)], POSITIVE),
    "zeta": (lambda x: lax.zeta(x / 8 + 1.1, x[::-1] + 1), POSITIVE),
    "bessel": (lambda x: named(lax, "bessel_i0e bessel_i1e")(jnp.append(x, -x)), POSITIVE),
    "incomplete": (lambda x: [lax.igamma(x, x[::-1]), lax.igammac(x, x), lax.betainc(x, x, x / 10)], POSITIVE[:5]),
    "shapes": (lambda x: [x.T, x[::-1, 1::2], jnp.tile(x, (2, 1, 3)), jnp.stack([x, x], 2), *jnp.unstack(x)], CUBE),
    "split": (lambda x: [*jnp.split(x, [1, 4], 2), lax.reshape(x, (20, 6), (1, 0, 2)), jnp.roll(x, 2, 1)], CUBE),
    "pad": (lambda x, v: [lax.pad(x, p, [(1, -2, 2), (-1, 3, 0)]) for p in (v, 2.0)], MATRIX, np.float32(3)),
    "reductions": (lambda x: [named(jnp, "sum prod max min argmax argmin var")(x, a) for a in (None, 1)], CUBE),
    "logic": (lambda x: [jnp.any(x > 0, 0), jnp.all(x > 0), lax.reduce_xor(x, (0,)), lax.reduce_or(x, (0,))], INTEGERS),
    "reduce": (lambda x: lax.reduce((x, x), (0.0, 1.0), lambda a, b: (a[0] + b[0], a[1] * b[1]), (0, 2)), CUBE),
    "running": (lambda x: [named(lax, "cumsum cumprod cummax cummin cumlogsumexp")(x, 1, r) for r in (0, 1)], CUBE),
    "dot": (lambda a, b: lax.dot_general(a, b, (((0,), (2,)), ((2,), (0,)))), CUBE, normal(6, 3, 4)),
    "narrow dot": (lambda a: lax.dot(a, a, preferred_element_type=jnp.int32), np.int8([100, -100, 90])),
    "conv": (partial(conv, strides=(2, 1), rhs_dilation=(1, 2), feature_group_count=2), IMAGE, normal(3, 2, 2, 6)),
    "transposed conv": (partial(conv, padding=[(-1, 2), (1, 1)], lhs_dilation=(2, 3)), IMAGE, normal(3, 2, 4, 2)),
    "conv gradient": (gradient(partial(conv, feature_group_count=2), (0, 1)), IMAGE, normal(3, 2, 2, 6) / 4),
    "pools": (lambda x: [pool(x, 0.0, lax.add, window_dilation=(1, 2, 1, 1)), pool(x, jnp.inf, lax.min)], IMAGE),
    "any pool": (lambda x: pool(x, 1.0, lax.mul), IMAGE),
    "pool tangent": (lambda x, t: jax.jvp(lambda x: pool(x, -jnp.inf, lax.max), (x,), (t,)), IMAGE, IMAGE**2),
    "rules": (gradient(lambda x: jax.checkpoint(doubled_slope)(jax.nn.relu(jax.jit(jnp.cos)(x)))), MATRIX),
    "hessian": (jax.hessian(lambda x: jax.nn.logsumexp(jnp.cumsum(x)[INDICES[:2]])), normal(6)),
    "lu": (lambda a: [lax.linalg.lu(x) for x in (a, a[0, :3], a[0, :, :3])], SQUARES),
    "linalg": (named(jnp.linalg, "inv det slogdet cholesky"), DEFINITE),
    "not definite": (jnp.linalg.cholesky, -DEFINITE[0]),
    "triangular": (
        lambda a, b: [
            lax.linalg.triangular_solve(a, b, left_side=n & 1 > 0, lower=n & 2 > 0, transpose_a=n & 4 > 0)
            for n in range(8)
        ],
        DEFINITE,
        SQUARES,
    ),
    "samplers": (
        lambda k: [named(jax.random, "uniform normal gumbel exponential")(k, (3, 5)), jax.random.gamma(k, POSITIVE)],
        KEY,
    ),
    "16 bits": (lambda x: [(x.astype(t) * 2).sum(0, dtype=jnp.float32) for t in (jnp.float16, jnp.bfloat16)], MATRIX),
    "nothing": (lambda x: [x[:0].sum(0), x[INDICES[:0]], lax.scan(lambda c, r: (c + r, c), x[0], x[:0])], MATRIX),
}

#: The same bits as JAX, both evaluated and compiled.
EXACT = {
    "rounding": (each(lax.sign, lax.round, jnp.round, lax.is_finite, jnp.signbit), EDGES),
    "saturation": (lambda x: [x.astype(t) for t in (jnp.int32, jnp.uint32, jnp.int8, bool)], EDGES),
    "nextafter": (lax.nextafter, EDGES[2:, None], EDGES[None]),
    "precision": (partial(lax.reduce_precision, exponent_bits=5, mantissa_bits=3), EDGES),
    "integers": (
        named(lax, "div rem shift_left shift_right_logical shift_right_arithmetic"),
        INTEGERS[:, None],
        INTEGERS[None],
    ),
    "bit counts": (named(lax, "population_count clz"), INTEGERS),
    "bitcast": (lambda x: [x.view(jnp.uint8), x.view(jnp.uint16).view(jnp.int32)], EDGES),
    "sort": (lambda x, i: [jnp.argsort(x), lax.top_k(x, 9), lax.sort((i % 2, i), num_keys=2)], EDGES, INTEGERS),
    "top": (lambda x: [lax.top_k(x, k, axis=0) for k in (1, 64, 65)], normal(70, 2).round()),
    "gather": (lambda x, i: [x.at[k].get(mode=m) for m in MODES for k in (i, (slice(1, 3), i, i))], CUBE, INDICES),
    "batched gather": (jax.vmap(lambda x, i: lax.dynamic_slice(x, (i, 1), (2, 3))), CUBE, INDICES[:4]),
    "scatter": (
        lambda x, i, u: [getattr(x.at[:, i], op)(u, mode=m) for m in MODES for op in ("add", "max", "subtract")],
        MATRIX.round(),
        INDICES,
        normal(5, 7).round(),
    ),
    "batched scatter": (jax.vmap(lambda x, i: x.at[i, 1:3].set(-x[0, :2]).at[0, i].mul(2)), CUBE, INDICES[:4]),
    "update": (
        lambda x, i: [lax.dynamic_update_slice(x, -x[:2, :3], (i[n], i[n + 1])) for n in (0, 2)],
        MATRIX,
        INDICES,
    ),
    "switch": (lambda i, x: lax.map(lambda i: lax.switch(i, [abs, jnp.negative, jnp.floor], x), i), INDICES, MATRIX),
    "while": (collatz, np.int32(27)),
    "batched while": (jax.vmap(collatz), np.int32([1, 6, 7])),
    "keys": (lambda k, n: [jax.random.fold_in(jax.random.split(k, 3)[n], n), jax.random.key(n)], KEY, 1),
    "bits": (lambda k: [jax.random.bits(k, (3, 7), jnp.uint8), jax.random.uniform(k, (19,))], jax.random.PRNGKey(3)),
}

COMPILED = {
    "pool gradient": (gradient(lambda x: pool(x, -jnp.inf, lax.max)), IMAGE.round()),
    "solve": (jnp.linalg.solve, SQUARES[0], MATRIX),
    "scan gradient": (
        gradient(lambda w, xs: lax.scan(lambda h, x: (jnp.tanh(h @ w + x),) * 2, xs[0], xs)[1]),
        *SQUARES,
    ),
}


@pytest.mark.parametrize("name", EVALUATED)
def test_a_primitive_means_what_it_does_in_jax(name):
    check(*EVALUATED[name], compiled=False)


@pytest.mark.parametrize("name", EXACT)
def test_the_bits_are_those_of_jax(name):
    check(*EXACT[name], tolerance=0)


@pytest.mark.parametrize("name", COMPILED)
def test_compiled_code_agrees(name):
    check(*COMPILED[name])


def test_the_integer_samplers_draw_the_same():
    def draws(key):
        keys = jax.random.split(key, (2, 2))
        integers = jax.vmap(jax.vmap(lambda k: jax.random.randint(k, (5,), -3, 1000)))(keys)
        return integers, jax.random.permutation(key, 9), jax.random.categorical(key, MATRIX)

    check(draws, KEY, tolerance=0, compiled=False)
    with jax.threefry_partitionable(False):
        check(draws, KEY, tolerance=0, compiled=False)


def test_special_functions_have_double_precision():
    def functions(x):
        inverses = lax.erf_inv(jnp.concatenate([x / 61, x * 1e-14, 1 - x * 1e-12]))
        return inverses, lax.digamma(x), lax.zeta(x / 8 + 1.1, x), lax.bessel_i0e(x), lax.bessel_i1e(x)

    with jax.enable_x64():
        check(functions, POSITIVE.astype(np.float64), tolerance=1e-6, compiled=False)


def test_one_error_lists_all_that_is_missing():
    def function(x):
        spectrum = abs(jnp.fft.fft(x))
        return lax.scan(lambda c, _: (jnp.linalg.eigh(c)[1], None), spectrum, length=2)[0].at[0].apply(jnp.sin)

    with pytest.raises(polyc.UnsupportedError, match=r"(?s)fft at .*test_primitives.py:\d+.*eigh.*scatter \(with"):
        polyc.from_jax(function, SQUARES[0])
