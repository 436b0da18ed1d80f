"""Programs as people write them in JAX. Each function here returns one, with its arguments."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def _normal(*shape: int, seed: int = 0, scale: float = 1) -> np.ndarray:
    return np.random.default_rng((seed, *shape)).standard_normal(shape, np.float32) * np.float32(scale)


def _weights(rows: int, columns: int, seed: int = 0) -> np.ndarray:
    return _normal(rows, columns, seed=seed, scale=rows**-0.5)


def _perceptron(params: list, x: jax.Array) -> jax.Array:
    for w, b in params[:-1]:
        x = jax.nn.relu(x @ w + b)
    return x @ params[-1][0] + params[-1][1]


def _layers(*widths: int) -> list:
    return [(_weights(m, n), _normal(n, scale=0.1)) for m, n in zip(widths, widths[1:])]


def training_step() -> tuple:
    def loss(params, x, labels):
        return -jnp.take_along_axis(jax.nn.log_softmax(_perceptron(params, x)), labels[:, None], 1).mean()

    def step(params, x, labels):
        return jax.tree.map(lambda p, g: p - 0.1 * g, params, jax.grad(loss)(params, x, labels))

    return step, _layers(784, 512, 256, 10), _normal(128, 784), np.arange(128, dtype=np.int32) % 10


def small_call() -> tuple:
    params = _layers(8, 32, 4)
    return lambda x: jax.nn.softmax(_perceptron(params, x)), _normal(8)


def cnn() -> tuple:
    filters = [_normal(3, 3, m, n, scale=(9 * m) ** -0.5) for m, n in ((3, 32), (32, 64), (64, 128))]
    head = _weights(128, 10)

    def network(x):
        for w in filters:
            x = jax.nn.relu(lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")))
            x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        return x.mean((1, 2)) @ head

    return network, _normal(16, 32, 32, 3)


def transformer() -> tuple:
    q, k, v, out = (_weights(256, 256, seed) for seed in range(4))
    up, down = _weights(256, 1024), _weights(1024, 256)

    def block(x):
        h = jax.nn.standardize(x)
        heads = ((h @ w).reshape(*x.shape[:2], 8, 32) for w in (q, k, v))
        x = x + jax.nn.dot_product_attention(*heads).reshape(x.shape) @ out
        return x + jax.nn.gelu(jax.nn.standardize(x) @ up) @ down

    return block, _normal(4, 128, 256)


def lstm() -> tuple:
    w, u = _weights(64, 512), _weights(128, 512)

    def step(state, x):
        i, f, g, o = jnp.split(x @ w + state[0] @ u, 4, -1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    return lambda xs: lax.scan(step, (jnp.zeros((8, 128)),) * 2, xs)[1], _normal(200, 8, 64)


def heat() -> tuple:
    def step(u, _):
        laplacian = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        return u.at[1:-1, 1:-1].add(0.2 * laplacian), None

    return lambda u: lax.scan(step, u, length=100)[0], _normal(512, 512)


def nbody() -> tuple:
    def step(_, state):
        x, v = state
        d = x[None] - x[:, None]
        v = v + 1e-3 * jnp.sum(d * lax.rsqrt(jnp.sum(d * d, -1, keepdims=True) + 0.1) ** 3, 1)
        return x + 1e-3 * v, v

    return lambda x, v: lax.fori_loop(0, 5, step, (x, v)), _normal(1024, 3), _normal(1024, 3, seed=1)


def runge_kutta() -> tuple:
    def slope(y):
        return jnp.array([y[1], (1 - y[0] ** 2) * y[1] - y[0]])

    def step(y, _, h=1e-3):
        k1 = slope(y)
        k2 = slope(y + h / 2 * k1)
        k3 = slope(y + h / 2 * k2)
        return (y + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(y + h * k3)),) * 2

    return lambda y: lax.scan(step, y, length=10_000)[1], np.float32([2, 0])


def black_scholes() -> tuple:
    def prices(spot, strike, years, rate=0.02, volatility=0.3):
        spread, cdf = volatility * jnp.sqrt(years), jax.scipy.stats.norm.cdf
        d = (jnp.log(spot / strike) + rate * years) / spread + spread / 2
        discounted = strike * jnp.exp(-rate * years)
        call = spot * cdf(d) - discounted * cdf(d - spread)
        return call, call - spot + discounted

    return prices, *(np.exp(_normal(1 << 20, seed=seed, scale=0.3)) for seed in range(3))


def monte_carlo() -> tuple:
    def price(key):
        paths = jnp.exp(jnp.cumsum(0.02 * jax.random.normal(key, (64, 16384)), 0))
        return jnp.maximum(paths.mean(0) - 1, 0).mean()

    return price, jax.random.key(0)


def kmeans() -> tuple:
    def cluster(points):
        def step(_, centres):
            nearest = jnp.argmin(jnp.sum((points[:, None] - centres) ** 2, -1), 1)
            counts = jnp.bincount(nearest, length=16)
            return jax.ops.segment_sum(points, nearest, 16) / jnp.maximum(counts, 1)[:, None]

        return lax.fori_loop(0, 10, step, points[:16])

    return cluster, _normal(16384, 32) + np.tile(_normal(16, 32, scale=3), (1024, 1))


def kalman() -> tuple:
    motion, sensor = np.eye(6, dtype=np.float32) * 0.9 + _normal(6, 6, scale=0.03), _normal(3, 6)

    def step(state, z):
        x, p = motion @ state[0], motion @ state[1] @ motion.T + 0.01 * jnp.eye(6)
        gain = jnp.linalg.solve(sensor @ p @ sensor.T + jnp.eye(3), sensor @ p).T
        x = x + gain @ (z - sensor @ x)
        return (x, p - gain @ sensor @ p), x

    return lambda zs: lax.scan(step, (jnp.zeros(6), jnp.eye(6)), zs)[1], _normal(2000, 3)
