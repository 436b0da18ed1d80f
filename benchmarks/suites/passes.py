"""The time to optimize a graph of 10,000 nodes against one of 1,000."""

import numpy as np

import polyc
from benchmarks.checking import check_array
from benchmarks.options import Options
from benchmarks.table import Goal, Table
from benchmarks.timing import seconds_of
from polyc import ops


def chain(size: int) -> polyc.Graph:
    """As deep as it is large, with something for every pass to do."""
    g = polyc.Graph()
    x = g.input("x", (8, 8), "float64")
    while len(g.nodes) < size:
        weights = g.constant(np.eye(8)) * (1 + 1 / len(g.nodes))
        x = ops.tanh((x.T.T * 1) @ weights) + ops.tanh(x @ weights) / 3
    g.output(x)
    return g


def tangle(size: int) -> polyc.Graph:
    """Each node reads two earlier ones, chosen at random."""
    g, rng = polyc.Graph(), np.random.default_rng(0)
    tensors = [g.input("x", (8, 8), "float64")]
    while len(g.nodes) < size:
        combine = (ops.add, ops.subtract, ops.maximum)[rng.integers(3)]
        tensors.append(ops.sin(combine(tensors[-1], tensors[rng.integers(len(tensors))].T) * 0.5))
    g.output(tensors[-1])
    return g


FAMILIES = {"chain": chain, "tangle": tangle}


def seconds_to_optimize(graph: polyc.Graph) -> float:
    x = np.random.default_rng(0).standard_normal((8, 8))
    check_array(polyc.optimize(graph).evaluate(x), graph.evaluate(x))
    return min(seconds_of(lambda: polyc.optimize(graph)) for _ in range(3))


def run(options: Options) -> Table:
    table = Table("Graph passes", {"graph": "", "1,000 nodes s": ".3f", "10,000 nodes s": ".3f", "ratio": ".1f"})
    for name in () if options.build_only else options.select(FAMILIES):
        small, large = (seconds_to_optimize(FAMILIES[name](size)) for size in (1_000, 10_000))
        table.add({"graph": name, "1,000 nodes s": small, "10,000 nodes s": large, "ratio": large / small})
        table.goals.append(Goal(f"{name}, 10,000 nodes against 1,000", large / small, 15, at_most=True))
    return table
