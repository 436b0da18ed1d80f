"""Recurrent layers. The products with the input are taken for all steps at once, and the rest is a `scan`.

States start as zeros at every call.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from polyc.errors import UnsupportedError
from polyc.frontend.tflite.activations import activated, clamped
from polyc.frontend.tflite.control import control, subgraph, types_of
from polyc.frontend.tflite.registry import Call, Scope, converter
from polyc.graph.dag import Tensor
from polyc.graph.values import apply
from polyc.ir import DType, Expr

#: The next states, of which the first is the output, from the states, the input's share and the weights.
Cell = Callable[[Sequence[Tensor], Tensor, dict[str, Tensor]], list[Tensor]]

#: An LSTM's inputs after the first. The gates are input, forget, cell and output; without the first, i = 1 - f.
_LSTM_INPUTS = (
    *(f"{role}_{gate}" for role in ("input", "recurrent") for gate in "ifco"),
    *(f"peephole_{gate}" for gate in "ifo"),
    *(f"bias_{gate}" for gate in "ifco"),
    *("projection", "projection_bias", "output_state", "cell_state"),
    *(f"norm_{gate}" for gate in "ifco"),
)


def _scanned(call: Call, cell: Cell, shares: Tensor, widths: Sequence[Expr], weights: dict[str, Tensor]) -> Tensor:
    if call.quantization(0):
        raise UnsupportedError("a recurrent layer on quantized inputs")
    shares = shares if call.options.timeMajor else shares.swapaxes(0, 1)
    (steps, batch, _), count = shares.extents, len(widths)
    states = [call.full([batch, width], 0, DType.FLOAT32) for width in widths]

    def step(_: Scope, inputs: Sequence[Tensor]) -> list[Tensor]:
        new = cell(inputs[:count], inputs[count], dict(zip(weights, inputs[count + 1 :])))
        return [*new, new[0]]

    types = [*types_of(states), (shares.dtype, shares.extents[1:]), *types_of([*weights.values()])]
    form = {"body": subgraph(call, types, step), "states": count, "sequences": 1, "length": steps}
    outputs = control(call, "scan", [*states, shares, *weights.values()], **form)[-1]
    return outputs if call.options.timeMajor else outputs.swapaxes(0, 1)


@converter("UNIDIRECTIONAL_SEQUENCE_RNN", recurrent=True)
def rnn(call: Call, x: Tensor, w: Tensor, recurrent: Tensor, bias: Tensor, state: Any) -> Tensor:
    def cell(states: Sequence[Tensor], share: Tensor, weights: dict[str, Tensor]) -> list[Tensor]:
        return [activated(share + states[0] @ weights["recurrent"], call.options.fusedActivationFunction)]

    return _scanned(call, cell, x @ w.T + bias, bias.extents, {"recurrent": recurrent.T})


@converter("UNIDIRECTIONAL_SEQUENCE_LSTM", recurrent=True)
def lstm(call: Call, x: Tensor, *inputs: Tensor | None) -> Tensor:
    options, given = call.options, {name: value for name, value in zip(_LSTM_INPUTS, inputs) if value is not None}
    if options.diagonalRecurrentTensors:
        raise UnsupportedError("diagonal recurrent weights")
    gates, width = "ifco" if "input_i" in given else "fco", call.static(given["input_f"].extents[0])

    def joined(role: str) -> Tensor:
        return apply("concat", *(given.pop(f"{role}_{gate}") for gate in gates), axis=0).T

    def limited(z: Tensor, bound: float) -> Tensor:
        return clamped(z, -bound, bound) if bound > 0 else z

    def cell(states: Sequence[Tensor], share: Tensor, weights: dict[str, Tensor]) -> list[Tensor]:
        h, c = states
        sums = share + h @ weights["recurrent"]

        def gate(name: str, c: Tensor) -> Tensor:
            z = sums[:, gates.index(name) * width :][:, :width]
            if f"peephole_{name}" in weights:
                z = z + weights[f"peephole_{name}"] * c
            if f"norm_{name}" in weights:
                z = apply("layer_norm", z, weights[f"norm_{name}"], axes=[1], epsilon=1e-8)
            z = z + weights[f"bias_{name}"]
            return activated(z, options.fusedActivationFunction) if name == "c" else apply("sigmoid", z)

        forget = gate("f", c)
        c = limited(forget * c + (gate("i", c) if "i" in gates else 1 - forget) * gate("c", c), options.cellClip)
        h = gate("o", c) * activated(c, options.fusedActivationFunction)
        if "projection" in weights:
            h = limited(h @ weights["projection"].T + weights.get("projection_bias", 0), options.projClip)
        return [h, c]

    shares, recurrent = x @ joined("input"), joined("recurrent")
    return _scanned(
        call, cell, shares, [recurrent.extents[0], given["bias_f"].extents[0]], given | {"recurrent": recurrent}
    )
