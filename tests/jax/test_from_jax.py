"""Calling a compiled JAX function, and the loops inside it."""

import pickle
from collections import namedtuple

import numpy as np
import pytest

import polyc
from polyc.cli import main
from polyc.ir import Allocate
from polyc.ir.traversal import find
from tests.jax.agreement import assert_agrees, check, jax, jnp, lax
from tests.needs import needs_module

core = needs_module("jax.extend.core", "jax")
Pair = namedtuple("Pair", "first second")
X = np.linspace(-1, 2, 7, dtype=np.float32)


def layer(params, x, activation):
    y = activation(x * params["scale"] + params["shifts"][0])
    return {"pair": Pair(y, x), "nothing": None, "same": y, "label": "layer"}


def test_a_model_is_called_like_its_function():
    params = {"scale": 2.0, "shifts": [jnp.ones(7)]}
    model = polyc.compile(polyc.optimize(polyc.from_jax(layer, params, X, abs)))
    params = {"scale": -3, "shifts": [X.astype(np.float64)]}
    expected = layer(params, jnp.asarray(X), abs)
    for result in (model(params, activation=abs, x=X), pickle.loads(pickle.dumps(model))(params, jnp.asarray(X), abs)):
        assert result.pop("label") == "layer"
        assert_agrees(result, {key: value for key, value in expected.items() if key != "label"})
    assert [x.name for x in model.graph.inputs] == ["params_scale", "params_shifts_0", "x"]
    assert len(model.profile()) == len(model.kernels)
    with pytest.raises(TypeError, match="activation was fixed"):
        model(params, X, jnp.tanh)
    with pytest.raises(TypeError, match="structure"):
        model({"scale": 1.0}, X, abs)
    with pytest.raises(TypeError, match="input x must be float32"):
        model(params, X.astype(np.int32), abs)
    with pytest.raises(polyc.ShapeError, match="input x has shape"):
        model(params, X[1:], abs)


def test_types_are_those_of_jax():
    def scaled(x, factor):
        return x * factor, jnp.arange(3) * factor

    check(scaled, X.astype(np.float16), 2.5, compiled=False)
    check(scaled, X.astype(np.float64), 2, compiled=False)
    with jax.enable_x64():
        check(scaled, X.astype(np.float64), 0.1, tolerance=0)


def test_a_number_is_fixed_only_if_its_value_is_needed():
    graph = polyc.from_jax(lambda x, count, factor: jnp.tile(x, count) * factor, X, 2, 1.0)
    np.testing.assert_array_equal(graph.evaluate(X, 2, 3.0), np.tile(X, 2) * 3)
    with pytest.raises(TypeError, match="count was fixed at 2"):
        graph.evaluate(X, 3, 3.0)
    with pytest.raises(polyc.UnsupportedError, match="jax.lax.cond"):
        polyc.from_jax(lambda x: x if x[0] > 0 else -x, X)


def test_an_effect_is_refused_even_if_nothing_uses_it():
    with pytest.raises(polyc.UnsupportedError, match="debug_print"):
        polyc.from_jax(lambda x: (jax.debug.print("{}", x), x)[1], X)


BODIES = {
    "swap": lambda i, a, b: (b, a, a),
    "one value for two states": lambda i, a, b: (a + b,) * 3,
    "each reads the other": lambda i, a, b: (a + b, a - b, b * 2),
    "reversal": lambda i, a, b: (a[::-1] + 1, jnp.roll(b, 1) - b, a.sum()),
    "old value after an update": lambda i, a, b: (a.at[i].add(b[i + 1]), b + a, a),
    "update into the other state": lambda i, a, b: (b.at[i].set(a[0]), a.at[i + 1].add(1), b[i]),
    "update from itself": lambda i, a, b: (a.at[1:].set(a[:-1]), b.at[jnp.arange(7)[::-1]].add(b), a[i]),
    "two updates of one": lambda i, a, b: (a.at[i].set(9), a.at[i + 1].set(b[0]), b),
    "reshape": lambda i, a, b: ((b[None] + a[:, None]).reshape(-1)[3:10], a.reshape(7, 1).T[0], b.reshape(1, 7)),
    "inner loop": lambda i, a, b: (*lax.fori_loop(0, i, lambda j, s: (s[0].at[j].add(a[i]), -s[1]), (a, b)), b),
    "branch that reads what it replaces": lambda i, a, b: lax.switch(
        i, [lambda: (a, b, a), lambda: (b[::-1], a.at[0].add(b[1]), b), lambda: (a.at[i].add(1), a, a + b)]
    ),
    "branch": lambda i, a, b: (*lax.cond(i % 2, lambda: (b, a), lambda: (a.at[i].set(5), b)), a),
}


@pytest.mark.parametrize("name", BODIES)
def test_states_are_replaced_all_at_once(name):
    def step(state, i):
        a, b, item = BODIES[name](i, *state)
        return (a, b), item

    a, b = np.arange(7, dtype=np.int32), np.arange(7, dtype=np.int32) ** 2
    check(lambda a, b: (lax.scan(step, (a, b), jnp.arange(5), reverse=True), a + b), a, b, tolerance=0)


def test_a_loop_is_one_kernel_that_updates_its_array_in_place():
    def step(i, x):
        return lax.cond(x[i] > 0, lambda: x.at[i].add(x[i - 1]), lambda: x).at[0].add(1)

    model = check(lambda x: lax.fori_loop(1, 7, step, x), X)
    (launch,) = model.plan.launches
    assert {size.value for local in find(launch.function.body, Allocate) for size in local.buffer.shape} <= {1}


def test_a_long_loop_of_constants_is_left_to_compiled_code():
    model = check(lambda: lax.fori_loop(0, 300, lambda i, total: total ^ i * 3, 1))
    assert "scan" in [node.op for node in model.graph.nodes]


def test_the_command_line_takes_a_jax_function(tmp_path, capsys):
    source = tmp_path / "slopes.py"
    source.write_text("import jax\nslope = jax.jit(jax.grad(lambda x, power: (x ** power).sum()))\n")
    command = [f"{source}:slope", "--jax", "--args"]
    assert not main(["compile", *command, "float32[5], int=3", "-o", str(tmp_path)])
    assert "float" in (tmp_path / "slope.h").read_text()
    assert not main(["show", *command, "float32[5], float"])
    assert "float32[5] = pow(" in capsys.readouterr().out
    assert main(["show", *command, "float32[N], float"])
    assert "write a number for N" in capsys.readouterr().err


def test_a_primitive_of_another_library_is_taken_by_its_definition():
    def declared(name, implementation):
        primitive = core.Primitive(name)
        primitive.def_impl(implementation)
        primitive.def_abstract_eval(lambda x: x)
        return primitive

    graph = polyc.from_jax(declared("twice", lambda x: 2 * x).bind, X)
    np.testing.assert_array_equal(graph.evaluate(X), 2 * X)
    circular = declared("circular", lambda x: jax.jit(circular.bind)(x))
    with pytest.raises(polyc.UnsupportedError, match=r"(?s)on_the_host.*circular"):
        polyc.from_jax(lambda x: circular.bind(declared("on_the_host", lambda x: np.sort(x)).bind(x)), X)
