"""`np.einsum`."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyc.frontend.python.arrays.contractions import contract, contract_cheaply, parse_subscripts
from polyc.frontend.python.library.primitives.elementwise import into
from polyc.frontend.python.library.registry import handles, tensor
from polyc.frontend.python.state.values import axis_vars, each_part, refuse
from polyc.frontend.python.state.workspace import Workspace


@handles(np.einsum)
def _einsum(ws: Workspace, subscripts: Any, first: Any, /, *others: Any, out: Any = None, optimize: Any = None) -> Any:
    if not isinstance(subscripts, str):
        refuse("np.einsum needs its subscripts as a string")
    operands = [tensor(ws, value) for value in (first, *others)]
    labels, output = parse_subscripts(subscripts, [len(value.shape) for value in operands])
    if not others and output and set(output) == set(labels[0]):
        # With nothing to sum or multiply, NumPy gives a view.
        extents = dict(zip(labels[0], operands[0].shape))
        for name, extent in zip(labels[0], operands[0].shape):
            ws.same(extents[name], extent, "the extents of a diagonal differ")
        at = [axis_vars(len(output))[output.index(name)] for name in labels[0]]
        return into(ws, out, each_part(operands[0], lambda part: part.view([extents[name] for name in output], at)))
    multiply = contract_cheaply if ws.static(optimize, "optimize") or ws.mode.is_fast else contract
    return into(ws, out, multiply(ws, operands, labels, output))
