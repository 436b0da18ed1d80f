"""Building, printing and evaluating graphs."""

import pickle

import networkx as nx
import numpy as np
import pytest

import polyc
from polyc import ops
from polyc.errors import InternalError


def mlp():
    g = polyc.Graph("mlp")
    x = g.input("x", ("batch", 3), "float32")
    g.output(ops.relu(x @ g.constant(np.ones((3, 4), "f"), "w") + g.constant(np.arange(4, dtype="f"), "b")))
    return g


def test_text_gives_each_node_with_its_type():
    assert str(mlp()).splitlines() == [
        "graph mlp(x: float32[batch, 3]):",
        "    w: float32[3, 4] = constant(...)",
        "    matmul: float32[batch, 4] = matmul(x, w)",
        "    b: float32[4] = constant([0., 1., 2., 3.])",
        "    add: float32[batch, 4] = add(matmul, b)",
        "    relu: float32[batch, 4] = relu(add)",
        "    return relu",
    ]


def test_networkx_has_the_same_edges():
    dag = mlp().to_networkx()
    assert nx.is_directed_acyclic_graph(dag)
    assert sorted(dag.predecessors("add")) == ["b", "matmul"]
    assert dag.nodes["relu"]["shape"] == ("batch", 4)


@pytest.mark.parametrize(
    "build, words",
    [
        (lambda a, b: a + b, r"node add .*\(2, 3\) and \(4, 5\)"),
        (lambda a, b: a @ b, r"node matmul .*\(2, 3\) and \(4, 5\)"),
        (lambda a, b: ops.concat([a, b]), r"node concat .*\(2, 3\) and \(4, 5\)"),
        (lambda a, b: a.reshape(4, -1), r"node reshape .*\(2, 3\) to \(4, 1\)"),
        (lambda a, b: a.broadcast_to((2, 6)), r"\(2, 3\) does not broadcast to \(2, 6\)"),
        (lambda a, b: a.transpose(0, 0), "repeated"),
        (lambda a, b: a.sum(2), "axis 2 is out of range"),
        (lambda a, b: ops.conv(a[None], b[None]), r"\(1, 2, 3\) does not fit weights \(1, 4, 5\)"),
        (lambda a, b: ops.max_pool(a[None], 4), "does not fit"),
    ],
)
def test_a_mismatch_names_the_node_and_the_shapes(build, words):
    g = polyc.Graph()
    with pytest.raises(polyc.ShapeError, match=words):
        build(g.input("a", (2, 3)), g.input("b", (4, 5)))


def test_symbolic_sizes_are_checked_at_the_call():
    g = polyc.Graph()
    g.output(g.input("a", ("n", "n")) + g.input("b", ("m",)))
    for run in (g.evaluate, polyc.compile(g)):
        with pytest.raises(polyc.ShapeError, match=r"input a has shape \(2, 3\)"):
            run(np.ones((2, 3), "f"), np.ones(2, "f"))
        with pytest.raises(polyc.ShapeError, match="do not broadcast with n = 2, m = 3"):
            run(np.ones((2, 2), "f"), np.ones(3, "f"))


@pytest.mark.parametrize("first", ["bool", "int8", "uint8", "int64", "float16", "float32"])
def test_types_promote_as_in_numpy(first):
    for second in (2, 0.5, np.ones(2, "int32"), np.float64(2)):
        for combine in (np.add, np.divide, np.less, np.maximum, np.floor_divide):
            a = np.array([1, 3]).astype(first)
            ours, expected = polyc.trace(lambda x: combine(x, second), a).evaluate(a), combine(a, second)  # noqa: B023
            np.testing.assert_array_equal(ours, expected, strict=True)


def test_slices_match_python_at_every_size():
    bounds = (None, 0, 2, -2, 9, -9)
    for size in (0, 1, 5, "n"):
        items = [slice(a, b, step) for a in bounds for b in bounds for step in (1, 2, -1, -3)]
        g = polyc.Graph()
        x = g.input("x", (size,), "int64")
        g.output(*(x[item] for item in items))
        for length in (0, 1, 3) if size == "n" else (size,):
            for ours, item in zip(g.evaluate(np.arange(length)), items):
                assert ours.tolist() == list(range(length))[item], (size, length, item)


def test_a_constant_is_a_copy():
    g, weights = polyc.Graph(), np.ones(3)
    g.output(g.constant(weights))
    weights[:] = 2
    g.evaluate()[:] = 3
    assert g.evaluate().tolist() == [1, 1, 1]


def test_misuse_is_named():
    g, other = mlp(), mlp()
    with pytest.raises(ValueError, match="another graph"):
        g.inputs[0] + other.inputs[0]
    with pytest.raises(ValueError, match="named 'x' already"):
        g.input("x", ())
    with pytest.raises(polyc.UnsupportedError, match="complex"):
        g.input("z", (), "complex64")
    with pytest.raises(polyc.UnsupportedError, match="truth value"):
        bool(g.inputs[0] > 0)
    with pytest.raises(TypeError, match=r"takes the inputs \(x\)"):
        g.evaluate(y=1)
    with pytest.raises(TypeError, match="must be float32, not float64"):
        g.evaluate(np.ones((1, 3)))


def test_the_verifier_finds_a_wrong_type_and_a_wrong_order():
    g = mlp()
    g.nodes[-1].output.extents = g.inputs[0].extents
    with pytest.raises(InternalError, match="rule"):
        g.verify()
    g = mlp()
    g.nodes[-2].inputs = (g.outputs[0], g.outputs[0])
    with pytest.raises(InternalError, match="before its use"):
        g.verify()


def test_depth_does_not_overflow_the_stack():
    g = polyc.Graph()
    x = g.input("x", (2,), "float64")
    for _ in range(1500):
        x = ops.sin(x.T * 1)
    g.output(x)
    optimized = pickle.loads(pickle.dumps(polyc.optimize(g)))
    assert len(optimized.nodes) == 1501
    np.testing.assert_allclose(polyc.compile(optimized)(np.ones(2)), optimized.evaluate(np.ones(2)), rtol=1e-11)
