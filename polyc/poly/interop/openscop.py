"""OpenScop, the text format that Clan, Pluto, Candl and CLooG exchange.

A relation is a union of matrices. A row is 0 for `= 0` or 1 for `>= 0`, then the coefficients of the output
dimensions, the input dimensions, the existential ones and the parameters, then the constant.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import islpy as isl

from polyc.errors import ScheduleError
from polyc.ir import Expr, Var, build
from polyc.poly import sets
from polyc.poly.analysis.dataflow import union_of
from polyc.poly.model.scop import Scop, Statement
from polyc.poly.tree import Leaf, Tree, leaves_of

_DIM = isl.dim_type
_COLUMNS = (_DIM.out, _DIM.in_, _DIM.div, _DIM.param, _DIM.cst)


def write(scop: Scop, tree: Tree) -> str:
    """The statements with their domains, accesses and places in this order. Each body is a call `S0(i, j);`."""
    parts: dict[str, list[Statement]] = {}
    for statement in scop.statements.values():
        parts.setdefault(statement.origin, []).append(statement)
    arrays = list(dict.fromkeys(access.memory for s in scop.statements.values() for access in s.accesses))
    relations = {name: list(_relations(group, tree, arrays)) for name, group in parts.items()}
    context = sets.as_map(scop.context, (), ())
    maps = (relation for group in relations.values() for _, relation in group)
    parameters = sorted({name for relation in (context, *maps) for name in sets.names(relation)})
    lines = ["<OpenScop>", "", "# Language", "C", "", *_written("CONTEXT", context, parameters)]
    lines += ["# Parameter names", *(["1", "<strings>", " ".join(parameters), "</strings>"] if parameters else ["0"])]
    lines += ["", "# Number of statements", str(len(parts)), ""]
    for name, group in relations.items():
        labels = parts[name][0].labels
        lines += [f"# Statement {name}: the number of its relations", str(len(group)), ""]
        lines += (line for kind, relation in group for line in _written(kind, relation, parameters))
        lines += ["# Extensions", "1", "<body>", str(len(labels)), *[" ".join(labels)] * bool(labels)]
        lines += [f"{name}({', '.join(labels)});", "</body>", ""]
    lines += ["<arrays>", str(len(arrays)), *(f"{k} {name.replace(' ', '_')}" for k, name in enumerate(arrays, 1))]
    return "\n".join([*lines, "</arrays>", "", "</OpenScop>", ""])


def _relations(parts: Sequence[Statement], tree: Tree, arrays: list[str]) -> Iterator[tuple[str, isl.Map]]:
    """For one statement of the source, which steps may have split into parts."""
    iterators = parts[0].iterators
    yield "DOMAIN", sets.as_map(sets.union(part.domain for part in parts), (), iterators)
    stamps = [_time(tree, tree.leaf(part.name)) for part in parts]
    times = [Var(f"#t{k}") for k in range(max(map(len, stamps)))]
    within = [part.domain if len(parts) > 1 else sets.UNIVERSE for part in parts]
    equal = (sets.where(*map(build.eq, times, [*stamp, *[0] * len(times)])) for stamp in stamps)
    yield "SCATTERING", sets.as_map(sets.union(map(isl.Set.intersect, equal, within)), iterators, times)
    for part, domain in zip(parts, within):
        for access in part.accesses:
            array = Var("#array")
            cells = access.cells() & domain & sets.where(build.eq(array, arrays.index(access.memory) + 1))
            kind = "READ" if not access.writes else "WRITE" if access.exact else "MAY_WRITE"
            yield kind, sets.as_map(cells, iterators, (array, *access.subscripts))


def _time(tree: Tree, leaf: Leaf) -> list[Expr | int]:
    """The 2d + 1 form: the position among its siblings of each loop around the leaf, and that loop's value."""
    time: list[Expr | int] = []
    siblings = tree.roots
    for depth in range(len(leaf.levels) + 1):
        time.append(next(k for k, node in enumerate(siblings) if leaf in leaves_of(node)))
        if depth < len(leaf.levels):
            time.append(leaf.levels[depth].value)
            siblings = tree.nest(leaf.statement, depth).children
    return time


def _written(kind: str, relation: isl.Map, parameters: Sequence[str]) -> list[str]:
    space = isl.Space.params_alloc(isl.DEFAULT_CONTEXT, len(parameters))
    for position, name in enumerate(parameters):
        space = space.set_dim_name(_DIM.param, position, name)
    relation = relation.align_params(space)
    pieces = relation.get_basic_maps() or [isl.BasicMap.empty(relation.space)]
    lines = [kind, *[str(len(pieces))] * (len(pieces) > 1)]
    for piece in pieces:
        matrices = (piece.equalities_matrix(*_COLUMNS), piece.inequalities_matrix(*_COLUMNS))
        rows = [
            [flag, *(matrix.get_element_val(row, column).to_python() for column in range(matrix.cols()))]
            for flag, matrix in enumerate(matrices)
            for row in range(matrix.rows())
        ]
        sizes = [piece.dim(side) for side in _COLUMNS[:-1]]
        rows = _solved_for_outputs(rows, sizes[0]) if kind not in ("CONTEXT", "DOMAIN") else rows
        lines.append(" ".join(map(str, [len(rows), sum(sizes) + 2, *sizes])))
        lines += ("".join(f" {number:4}" for number in row) for row in rows)
    return [*lines, ""]


def _solved_for_outputs(rows: list[list[int]], outputs: int) -> list[list[int]]:
    """Readers take row k for the definition of output k, with the coefficient -1, where there is such a row."""
    rest, solved = list(rows), []
    for column in range(1, outputs + 1):
        row = next((r for r in rest if r[0] == 0 and r[column] and not any(r[column + 1 : outputs + 1])), None)
        if row is not None:
            rest.remove(row)
            solved.append([-number for number in row] if row[column] > 0 else row)
    return solved + rest


def read_schedule(scop: Scop, text: str | bytes) -> isl.UnionMap:
    """The scatterings of a file whose statements are this scop's, in their order.

    A tool that tiles may put counters of its own in front of a statement's. Its domain then ties them to the others.
    """
    reader = _Reader(text)
    reader.line()  # the language
    reader.relation()  # the context
    names = reader.tagged("strings") if reader.number() else []
    reader.parameters = " ".join(names).split()
    statements = [statement for statement in scop.statements.values()]
    if (count := reader.number()) != len(statements):
        raise ScheduleError(f"the OpenScop text has {count} statements, and {scop.name} has {len(statements)}")
    return union_of(_scattering(reader, statement) for statement in statements)


def _scattering(reader: _Reader, statement: Statement) -> isl.Map:
    found = dict(reader.relation() for _ in range(reader.number()))
    for _ in range(reader.number()):
        reader.tagged()
    if not {"DOMAIN", "SCATTERING"} <= found.keys():
        raise reader.error(f"{statement.name} needs a DOMAIN and a SCATTERING")
    domain, scattering = reader.to_isl(found["DOMAIN"]).range(), reader.to_isl(found["SCATTERING"])
    extra = scattering.dim(_DIM.in_) - len(statement.iterators)
    if extra < 0 or scattering.dim(_DIM.in_) != domain.dim(_DIM.set):
        raise reader.error(f"{statement.name} has the counters {', '.join(statement.labels)}")
    if extra:
        scattering = scattering.intersect_domain(domain).project_out(_DIM.in_, 0, extra)
    return scattering.set_tuple_name(_DIM.in_, statement.name)


@dataclass(frozen=True)
class _Matrix:
    #: The numbers of output, input and existential dimensions, and of parameters.
    sizes: tuple[int, ...]
    rows: list[list[int]]


class _Reader:
    def __init__(self, text: str | bytes) -> None:
        if isinstance(text, bytes):
            text = text.decode("utf-8-sig", errors="replace")
        if not isinstance(text, str) or "<OpenScop>" not in text:
            raise ScheduleError("this is not OpenScop text: it lacks <OpenScop>")
        stripped = (line.partition("#")[0].strip("\ufeff \t") for line in text.splitlines())
        self._lines = iter([(number, line) for number, line in enumerate(stripped, 1) if line])
        self._number = 0
        self.parameters: list[str] = []
        while self.line() != "<OpenScop>":
            pass

    def error(self, cause: str) -> ScheduleError:
        return ScheduleError(f"cannot read the OpenScop text at line {self._number}: {cause}")

    def line(self) -> str:
        self._number, line = next(self._lines, (self._number, ""))
        if not line:
            raise self.error("it ends too soon")
        return line

    def numbers(self, *counts: int) -> list[int]:
        words = self.line().split()
        if len(words) not in counts or not all(re.fullmatch(r"[-+]?[0-9]{1,30}", word) for word in words):
            raise self.error(f"expected {' or '.join(map(str, counts))} whole numbers, not {' '.join(words)!r:.60}")
        return [int(word) for word in words]

    def number(self) -> int:
        return self.numbers(1)[0]

    def tagged(self, tag: str = r"\w+") -> list[str]:
        """The lines of an extension, `<tag>` ... `</tag>`."""
        opening = re.fullmatch(f"<({tag})>(.*)", self.line())
        if not opening:
            raise self.error("expected an extension, such as <strings> or <body>")
        lines = [opening[2]]
        while f"</{opening[1]}>" not in lines[-1]:
            lines.append(self.line())
        return [*lines[:-1], lines[-1].partition("</")[0]]

    def relation(self) -> tuple[str, list[_Matrix]]:
        kind, header, matrices = self.line(), self.numbers(1, 6), []
        for _ in range(header[0] if len(header) == 1 else 1):
            rows, columns, *sizes = header if len(header) == 6 else self.numbers(6)
            if columns != sum(sizes) + 2 or not 0 <= min(sizes) <= max(sizes) <= 256:
                raise self.error(f"{columns} columns do not fit the dimensions {sizes}")
            matrices.append(_Matrix(tuple(sizes), [self.numbers(columns) for _ in range(rows)]))
        if len({matrix.sizes[:2] for matrix in matrices}) != 1:
            raise self.error("the parts of a relation must have the same dimensions")
        return kind, matrices

    def to_isl(self, matrices: list[_Matrix]) -> isl.Map:
        return reduce(isl.Map.union, map(self._convex, matrices))

    def _convex(self, matrix: _Matrix) -> isl.Map:
        if matrix.sizes[-1] != len(self.parameters) or any(row[0] not in (0, 1) for row in matrix.rows):
            raise self.error("each row needs a flag of 0 or 1, and a column for each of the named parameters")
        out, inputs, local, sizes = ([f"{x}{k}" for k in range(n)] for x, n in zip("oiep", matrix.sizes))
        terms = (
            " + ".join(f"{c} * {name}" for c, name in zip(row[1:], out + inputs + local + sizes)) for row in matrix.rows
        )
        rows = (f"{total or 0} + {row[-1]} {'>=' if row[0] else '='} 0" for total, row in zip(terms, matrix.rows))
        condition = " and ".join(rows) or "true"
        condition = f"exists ({', '.join(local)}: {condition})" if local else condition
        result = isl.Map(f"[{', '.join(sizes)}] -> {{ [{', '.join(inputs)}] -> [{', '.join(out)}] : {condition} }}")
        for position, name in enumerate(self.parameters):
            result = result.set_dim_name(_DIM.param, position, name)
        return result
