"""Which routine stands in for a function, an operator or a method that is given a container."""

from __future__ import annotations

import heapq
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polyc.frontend.arguments import container_type
from polyc.frontend.numpy import name_of
from polyc.frontend.python.containers import arrays, lists, ordering, primitives, sets, tables
from polyc.frontend.python.containers.primitives import primitive
from polyc.frontend.python.control.sequences import container_series
from polyc.frontend.python.heap.rows import require_heap
from polyc.frontend.python.state.refusals import require_known
from polyc.frontend.python.state.values import Container, List, Method, Series, describe, python_type, refuse
from polyc.frontend.python.state.workspace import Workspace

#: A function, and the arguments to call it with.
Call = tuple[Any, Sequence[Any]]


@dataclass(frozen=True, kw_only=True)
class _Keys(Series):
    """`table.keys()`, in which a search need not go through them all."""

    table: Container


def _view(part: int | slice) -> Any:
    def series(ws: Workspace, table: Container) -> Series:
        rows = container_series(ws, table)
        view = replace(rows, item=lambda position: rows.item(position)[part])
        return _Keys(**vars(view), table=table) if part == 1 else view

    return primitive(series)


_TABLE = {len: primitives.length, operator.contains: tables.contains, "clear": tables.clear}

#: By the type of the first argument, and then by the function or the name of the method.
_ROUTINES: dict[type, dict[Any, Any]] = {
    list: {
        **{name: getattr(lists, name) for name in ("append", "extend", "insert", "pop", "remove", "clear")},
        **{name: getattr(lists, name) for name in ("copy", "reverse", "count", "index")},
        **{getattr(heapq, x): getattr(ordering, x) for x in ("heappush", "heappop", "heapify")},
        **{getattr(heapq, x): getattr(ordering, x) for x in ("heapreplace", "heappushpop")},
        **{getattr(np, x): getattr(arrays, x) for x in ("array", "stack", "concatenate")},
        **{getattr(np, x): getattr(arrays, x) for x in ("vstack", "hstack", "column_stack")},
        np.asarray: arrays.array,
        "__array__": arrays.operand,
        "sort": ordering.sort,
        "__init__": lists.fill,
        len: primitives.length,
        list: lists.copy,
        reversed: primitives.backwards,
        operator.getitem: primitives.get_item,
        operator.setitem: primitives.set_item,
        operator.delitem: lists.delete,
        operator.contains: lists.contains,
        operator.iadd: lists.add_in_place,
        operator.imul: lists.multiply_in_place,
    },
    dict: {
        **_TABLE,
        **{name: getattr(tables, name) for name in ("setdefault", "pop", "popitem", "update")},
        "get": tables.get_or,
        "copy": tables.new_dict,
        "keys": _view(1),
        "values": _view(2),
        "items": _view(slice(1, 3)),
        "__iter__": tables.compact,
        "__next__": tables.require_unchanged,
        operator.getitem: tables.get_item,
        operator.setitem: tables.set_item,
        operator.delitem: tables.pop,
    },
    set: {
        **_TABLE,
        **{name: getattr(sets, name) for name in ("add", "remove", "discard", "update")},
        **{name: getattr(sets, name) for name in ("union", "intersection", "difference")},
        "copy": sets.new_set,
        "__iter__": tables.compact,
        "__next__": tables.require_unchanged,
        "__order__": sets.order,
        operator.or_: sets.union,
        operator.and_: sets.intersection,
        operator.sub: sets.difference,
        operator.ior: sets.union_in_place,
        operator.iand: sets.intersection_in_place,
    },
}
_ON_SLICES = {
    operator.getitem: lists.get_slice,
    operator.setitem: lists.set_slice,
    operator.delitem: lists.delete_slice,
}
_BETWEEN_LISTS = {operator.add: lists.add, operator.eq: lists.equal, operator.ne: lists.unequal}
_ORDERINGS = (operator.lt, operator.le, operator.gt, operator.ge)

#: These need their list on the heap. A method always does.
_CHANGING = (
    *(operator.setitem, operator.delitem, operator.iadd, operator.imul),
    *(heapq.heappush, heapq.heappop, heapq.heapify, heapq.heapreplace, heapq.heappushpop),
)


def routine_for(ws: Workspace, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Call | None:
    if isinstance(function, Method):
        if not isinstance(function.owner, Container | List):
            return None
        function, args = function.name, (function.owner, *args)
    elif not isinstance(function, type | type(len) | type(np.stack)):
        return None
    function = container_type(function) or function
    first = args[0] if args else None
    if isinstance(first, Container | List) or function in (*_CHANGING, list, dict, set, sorted):
        require_known([*args, *keywords.values()])
    if isinstance(first, List) and (isinstance(function, str) or function in _CHANGING):
        require_heap(ws, first)
        refuse("a list from outside the function cannot be changed here; copy it with list(), or pass it in")
    if isinstance(first, Container):
        if first.type is list and function in _ON_SLICES and isinstance(args[1], slice):
            return _ON_SLICES[function], args
        if function in _ROUTINES[first.type]:
            return _ROUTINES[first.type][function], args
        if first.type is set and function in (sorted, min, max) and "key" not in keywords:
            return function, (ws.call(sets.members, first), *args[1:])
    if isinstance(function, str) or function in _CHANGING:
        name = f".{function}" if isinstance(function, str) else name_of(function)
        refuse(f"{name} is not supported on {describe(first)}")
    return _builtin(ws, function, args, keywords)


def _builtin(ws: Workspace, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Call | None:
    types, on_heap = [python_type(arg) for arg in args], any(isinstance(arg, Container) for arg in args)
    if function is list:
        return lists.of if on_heap or ws.heap.site in ws.heap.lessons else primitives.unrolled_list, args
    if function in (dict, set, sorted):
        return {dict: tables.new_dict, set: sets.new_set, sorted: ordering.sorted_list}[function], args
    if function in _ORDERINGS and all(isinstance(arg, tuple) for arg in args):
        return ordering.compare_tuples, (function, *args)
    if function in (min, max) and (keywords or any(isinstance(arg, tuple) for arg in args[1:]) or on_heap):
        return ordering.extreme, (operator.lt if function is min else operator.gt, args if args[1:] else args[0])
    if function is operator.contains and args and isinstance(args[0], Series):
        return (tables.contains, (args[0].table, args[1])) if isinstance(args[0], _Keys) else (lists.contains, args)
    if on_heap and function in _BETWEEN_LISTS and types == [list, list]:
        return _BETWEEN_LISTS[function], args
    if function is operator.mul and list in types and np.ndarray not in types:
        return lists.multiply, args if types[0] is list else args[::-1]
    return None
