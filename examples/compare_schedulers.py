"""Three scheduling algorithms on one back end: ISL's, polyc's, and a small one written here.

Run as `python examples/compare_schedulers.py [SIZE]`.
"""

import sys
from functools import reduce
from itertools import permutations

import islpy as isl
import networkx as nx
import numpy as np

import polyc


def smallest_strides(program):
    """Give each cycle of dependences a nest of its own, and a lone statement the legal order with least strides."""
    graph = nx.DiGraph([(dependence.source, dependence.sink) for dependence in program.dependences])
    graph.add_nodes_from(statement.name for statement in program.statements)
    cycles, source_order = nx.condensation(graph), program.schedule().isl.get_map()
    parts = []
    for cycle in nx.topological_sort(cycles):
        members = [statement for statement in program.statements if statement.name in cycles.nodes[cycle]["members"]]
        domain = reduce(isl.UnionSet.union, (isl.UnionSet.from_set(member.domain) for member in members))
        times = best_order(program, *members) if len(members) == 1 else source_order.intersect_domain(domain)
        parts.append(
            isl.Schedule.from_domain(domain).insert_partial_schedule(isl.MultiUnionPwAff.from_union_map(times))
        )
    return reduce(isl.Schedule.sequence, parts)


def best_order(program, statement):
    own = [d.relation for d in program.dependences if d.source == d.sink == statement.name and not d.is_reduction]
    accesses = []
    statement.reads.union(statement.writes).foreach_map(accesses.append)
    last_subscripts = [m.project_out(isl.dim_type.out, 0, m.dim(isl.dim_type.out) - 1) for m in accesses]

    def walks_rows(loop):
        position = statement.loops.index(loop)
        return sum(m.affine_hull().involves_dims(isl.dim_type.in_, position, 1) for m in last_subscripts)

    for order in sorted(permutations(statement.loops), key=lambda loops: [-walks_rows(loop) for loop in loops[::-1]]):
        times = isl.Map(f"{{ {statement.name}[{', '.join(statement.loops)}] -> [{', '.join([*order, '0'])}] }}")
        if all(relation.is_subset(times.lex_lt_map(times)) for relation in own):
            return isl.UnionMap.from_map(times)


def product(A, B, C):
    for i in range(A.shape[0]):
        for j in range(B.shape[1]):
            C[i, j] = 0.0
            for k in range(A.shape[1]):
                C[i, j] += A[i, k] * B[k, j]


def jacobi(steps, A, B):
    for t in range(steps):
        for i in range(1, A.shape[0] - 1):
            for j in range(1, A.shape[1] - 1):
                B[i, j] = (A[i - 1, j] + A[i + 1, j] + A[i, j - 1] + A[i, j + 1]) / 4
        for i in range(1, A.shape[0] - 1):
            for j in range(1, A.shape[1] - 1):
                A[i, j] = (B[i - 1, j] + B[i + 1, j] + B[i, j - 1] + B[i, j + 1]) / 4


def main(size=600):
    A, B, C = np.random.default_rng(0).random((3, size, size))
    print(f"{'kernel':8} {'scheduler':10} {'estimated ms':>13} {'measured ms':>12}")
    for function, arguments in ((product, (A, B, C)), (jacobi, (20, A, B))):
        program, expected = polyc.program(function, *arguments), copies(arguments)
        program.schedule().compile()(*expected)
        # complete() gives the bare orders tiles, vectors and threads. No record or budget may sway the comparison.
        schedules = {
            "isl": program.autoschedule(scheduler="isl").complete(budget=None),
            "strides": program.autoschedule(scheduler=smallest_strides).complete(budget=None),
            "polyc": program.autoschedule(records=False, budget=None),
        }
        for name, schedule in schedules.items():
            kernel, found = schedule.compile(), copies(arguments)
            kernel(*found)
            assert all(map(np.allclose, found, expected))
            estimated, measured = schedule.estimate().seconds, kernel.bench(*arguments).seconds
            print(f"{program.name:8} {name:10} {estimated * 1e3:13.3f} {measured * 1e3:12.3f}")


def copies(arguments):
    return [argument.copy() if isinstance(argument, np.ndarray) else argument for argument in arguments]


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
