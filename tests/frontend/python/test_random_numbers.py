"""A seed gives the numbers that plain Python draws, to the last bit, and leaves the generator in the same state."""

import pickle
import random
import threading

import numpy as np
import pytest

import polyc
from tests.agreement import assert_same, compiled, define, interpreted

BOTH = """random() uniform(-1,x) normal(1,x) standard_normal() exponential(x) standard_exponential() poisson(x*9)
poisson(0) binomial(9,0.7) binomial(n*99,0.3) binomial(n,0.0) gamma(x,2) standard_gamma(0.3) standard_gamma(1)
beta(0.5,0.001) beta(x,3) chisquare(x) lognormal(0,x) standard_t(x) standard_cauchy() pareto(x) weibull(x)
laplace(x,2) logistic() gumbel() triangular(0,1,x) geometric(0.1) rayleigh(x) vonmises(0,x) wald(1,x) zipf(x) power(x)
f(3,x) logseries(0.5) choice(n) negative_binomial(n,0.5) hypergeometric(n,4,3) normal(0,0.0) uniform(x,x)""".split()
SCALARS = {
    np.random.RandomState: [*BOTH, *"rand() randn() randint(n) randint(-n,2**40) randint(9,dtype=np.uint8)".split()],
    np.random.default_rng: [
        *BOTH,
        *"integers(n) integers(-2**63,2**63-1) integers(1,n,endpoint=True) integers(9,dtype=np.int16)".split(),
        *"random(dtype=np.float32) standard_normal(dtype=np.float32) standard_exponential(method='inv')".split(),
    ],
    random.Random: """random() uniform(1,x) gauss(1,x) normalvariate(0,x) lognormvariate(0,1) expovariate(x)
    randrange(n) randrange(50,n,-3) randint(1,2**62-1) randint(3,3) getrandbits(n)
    getrandbits(40) betavariate(x,2)""".split(),
}
ARRAYS = """random((2,n)) normal(a,2) normal(1,x,size=n) poisson(x,size=(n,0)) uniform(a[:,None],(7,8)) random(())
choice(a) choice(a,3) choice(n,(2,2),p=a/a.sum()) choice(a,3,replace=False) permutation(n) permutation(a)
permutation(np.outer(a,a)) shuffle(a[::-1]) dirichlet(a,2)
multinomial(n,a/a.sum())
multivariate_normal(a,np.eye(n))""".split()


def state_of(rng):
    if isinstance(rng, np.random.Generator):
        return repr(rng.bit_generator.state)
    return rng.getstate() if isinstance(rng, random.Random) else pickle.dumps(rng.get_state())


def assert_same_stream(f, make, *runners):
    def outcome(run):
        rng, a = make(5), np.arange(1.0, 6.0)
        return (run(rng, a, 2.5, 5), a), state_of(rng)

    expected, state = outcome(f)
    for runner in runners:
        found, found_state = outcome(lambda *args, runner=runner: runner(f, *args))
        assert_same(found, expected, exact=True)
        assert found_state == state


@pytest.mark.parametrize("make", SCALARS)
def test_types_of_scalars(make):
    f = define(f"def f(rng, a, x, n):\n    return {', '.join(f'rng.{call}' for call in SCALARS[make])}")
    assert_same_stream(f, make, interpreted)


@pytest.mark.parametrize("make", SCALARS)
def test_streams_of_scalars(make):
    lines = "".join(f"        out[i, {k}] = rng.{call}\n" for k, call in enumerate(SCALARS[make]))
    head = f"def f(rng, a, x, n):\n    out = np.empty((301, {len(SCALARS[make])}))\n    for i in range(301):\n"
    assert_same_stream(define(f"{head}{lines}    return out"), make, compiled)


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_arrays(make):
    f = define(f"def f(rng, a, x, n):\n    return {', '.join(f'rng.{call}' for call in ARRAYS)}")
    assert_same_stream(f, make, interpreted, compiled)


def walk(x, seed):
    if seed:
        np.random.seed(seed)
        random.seed(seed)
    for i in range(len(x)):
        x[i] = np.random.randn() + random.gauss() + np.random.rand(2).sum()
    random.shuffle(x)
    return random.choice(x)


def test_functions_of_the_modules_go_on_where_python_stopped():
    def outcome(f):
        x = np.zeros(3)
        return f(x, 7), np.random.randn(), random.gauss(), f(x, 0), np.random.randn(), random.gauss(), x.tolist()

    jitted = polyc.jit(walk)
    assert outcome(jitted) == outcome(walk)
    assert outcome(pickle.loads(pickle.dumps(jitted.kernel(np.zeros(3), 1)))) == outcome(walk)
    jitted.check(np.zeros(3), 0)


def test_an_error_is_numpys_and_frees_the_lock():
    def draw(rng, scales):
        for scale in scales:
            rng.normal(0, scale)

    ours, theirs = np.random.default_rng(1), np.random.default_rng(1)
    for f, rng in ((polyc.jit(draw), ours), (draw, theirs)):
        with pytest.raises(ValueError, match="scale < 0"):
            f(rng, np.array([1, 2, -1.0]))
    other = threading.Thread(target=ours.random, daemon=True)
    other.start()
    other.join(20)
    theirs.random()
    assert state_of(ours) == state_of(theirs)


def noisy(rng, x, y):
    for i in range(len(x)):
        level = rng.normal(0, 2.0)
        for j in range(x.shape[1]):
            y[i, j] = level * np.exp(x[i, j])


def test_loops_around_draws_are_optimized_and_call_no_python():
    f, x = polyc.jit(noisy), np.ones((300, 400))
    for seed in range(2):
        f.check(np.random.default_rng(seed), x, x.copy())
    for seed in range(3):  # The later calls take the fast path.
        found, expected = x.copy(), x.copy()
        f(np.random.default_rng(seed), x, found)
        noisy(np.random.default_rng(seed), x, expected)
        assert np.allclose(found, expected, rtol=1e-14)
    kernel = f.kernel(np.random.default_rng(), x, x.copy())
    assert kernel is f.kernel(np.random.default_rng(), x, x.copy())
    assert "vector of" in str(kernel.schedule) and "random_normal(" in str(kernel.schedule)
    assert kernel.llvm_ir.count("call i32 @polyc_python") == 1
    with pytest.raises(polyc.ScheduleError, match="random state"):
        kernel.program.schedule().parallel("i")


def test_draws_beside_carried_scalars_and_lengths_from_data():
    source = """def f(rng, a, x, n):
    k, before, out = 0, 0.0, np.zeros(2 * n)
    for i in range(n):
        rng.random()
        drawn = rng.normal(a, x)
        out[k] = drawn[0] - before
        k, before = k + 2, drawn[0]
    return out, np.sort(out[out > 0]), rng.random(rng.integers(2, n)).max()"""
    assert_same_stream(define(source), np.random.default_rng, compiled)


def test_generators_that_the_function_makes():
    def f(x, seed):
        first, second = np.random.default_rng(seed), np.random.default_rng(seed=(seed, 1))
        legacy, standard = np.random.RandomState(seed), random.Random(seed)
        for i in range(len(x)):
            own = np.random.default_rng(i)
            x[i] = own.integers(9) + own.normal() + first.random() + np.random.default_rng(second).random()
        return legacy.randn(3), standard.gauss(0, 1), first.integers(0, 9, 3)

    jitted = polyc.jit(f, strict=True)
    for seed in (3, 3, 4):
        x, expected = np.zeros(4), np.zeros(4)
        assert_same((jitted(x, seed), x), (f(expected, seed), expected), exact=True)
    unseeded = polyc.jit(lambda: np.random.default_rng().random())
    assert unseeded() != unseeded()
