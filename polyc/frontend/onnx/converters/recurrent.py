"""Recurrent layers. The products with the input are taken for all steps at once, and the rest is a `scan`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from polyc.errors import InvalidModelError
from polyc.frontend.onnx.converters import arithmetic
from polyc.frontend.onnx.converters.arithmetic import Activation, activation_named
from polyc.frontend.onnx.converters.control import control, subgraph, types_of
from polyc.frontend.onnx.converters.quantization import dynamic_product
from polyc.frontend.onnx.registry import Call, choose, converter
from polyc.graph.dag import Dag, Tensor
from polyc.graph.values import apply
from polyc.ir import INDEX

#: Operator -> the number of gates, and the default activations.
_CELLS = {"RNN": (1, ["tanh"]), "GRU": (3, ["sigmoid", "tanh"]), "LSTM": (4, ["sigmoid", "tanh", "tanh"])}


@converter(*_CELLS, wide=True)
def recurrent(
    call: Call,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    hidden: Tensor | None = None,
    cell: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    direction: str,
    hidden_size: int | None = None,
    layout: int = 0,
    clip: float | None = None,
    activations: Sequence[str] = (),
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    linear_before_reset: int = 0,
    input_forget: int = 0,
    quantization: Sequence[Tensor] = (),
) -> tuple[Tensor, ...]:
    """`quantization` is for an LSTM of integer weights: the scale and the zero point of `w`, and those of `r`."""
    gates, defaults = _CELLS[call.op_type]
    backwards = choose("direction", direction, {"forward": [False], "reverse": [True], "bidirectional": [False, True]})
    supplies = [iter(activation_alpha), iter(activation_beta)]
    functions = [activation_named(call, name, supplies) for name in activations or defaults * len(backwards)]
    if len(functions) < len(defaults) * len(backwards):
        raise InvalidModelError(f"{len(functions)} activations are too few")
    x = x.swapaxes(0, 1) if layout else x
    (steps, batch, _), width = x.extents, call.static(r.extents[-1])
    b = call.full([len(backwards), 2 * gates * width], 0, x.dtype) if b is None else b
    live = [] if lengths is None else [call.iota([steps, 1, 1]) < lengths.astype(INDEX).reshape(-1, 1)]

    def gate(z: Tensor, n: int) -> Tensor:
        return z[..., n * width : (n + 1) * width]

    def clipped(z: Tensor) -> Tensor:
        return z if clip is None else arithmetic.clip(call, z, -clip, clip)

    def product(a: Tensor, weights: Tensor, *parameters: Tensor) -> Tensor:
        return dynamic_product(call, a, weights, *parameters) if parameters else a @ weights

    def advance(
        f: Sequence[Activation], states: Sequence[Tensor], z: Tensor, u: Tensor, bias: Tensor, *rest: Tensor
    ) -> Any:
        """The next states. `z` is the input's share of the gates, and `u` and `bias` give the state's."""
        h = states[0]
        if call.op_type == "RNN":
            return [f[0](clipped(z + h @ u + bias))]
        if call.op_type == "GRU":
            both = f[0](clipped(z[:, : 2 * width] + h @ u[:, : 2 * width] + bias[: 2 * width]))
            update, reset = gate(both, 0), gate(both, 1)
            if linear_before_reset:
                memory = reset * (h @ gate(u, 2) + gate(bias, 2))
            else:
                memory = (reset * h) @ gate(u, 2) + gate(bias, 2)
            return [(1 - update) * f[1](clipped(gate(z, 2) + memory)) + update * h]
        peep, parameters = ((), rest) if peepholes is None else (rest[:1], rest[1:])
        z = z + product(h, u, *parameters) + bias

        def opened(n: int, c: Tensor) -> Tensor:
            return f[0](clipped(gate(z, n) + gate(peep[0], n) * c if peep else gate(z, n)))

        admit = opened(0, states[1])
        c = (1 - admit if input_forget else opened(2, states[1])) * states[1] + admit * f[1](clipped(gate(z, 3)))
        return [opened(1, c) * f[2](c), c]

    def run(d: int, backward: bool) -> list[Tensor]:
        given = [hidden, cell][: 2 if call.op_type == "LSTM" else 1]
        states = [call.full([batch, width], 0, x.dtype) if s is None else s[:, d] if layout else s[d] for s in given]
        parameters = [part[d] for part in quantization]
        shares = product(x, w[d].T, *parameters[:2]) + b[d, : gates * width]
        fed = [part[::-1] if backward else part for part in (shares, *live)]
        fixed = [r[d].T, b[d, gates * width :], *([] if peepholes is None else [peepholes[d]]), *parameters[2:]]

        def step(graph: Dag, *inputs: Tensor) -> list[Tensor]:
            old, (z, *alive), rest = inputs[: len(states)], inputs[len(states) : -len(fixed)], inputs[-len(fixed) :]
            new = advance(functions[d * len(defaults) :], old, z, *rest)
            if not alive:
                return [*new, new[0]]
            return [apply("where", alive[0], *pair) for pair in (*zip(new, old), (new[0], 0))]

        body, _ = subgraph(call, types_of(states) + [(s.dtype, s.extents[1:]) for s in fed] + types_of(fixed), step)
        form = {"body": body, "states": len(states), "sequences": len(fed), "length": steps}
        *last, outputs = control(call, "scan", [*states, *fed, *fixed], **form)
        return [(outputs[::-1] if backward else outputs)[:, None], *(state[None] for state in last)]

    sequences, *finals = zip(*(run(d, backward) for d, backward in enumerate(backwards)))
    y, last = apply("concat", *sequences, axis=1), [apply("concat", *parts, axis=0) for parts in finals]
    return (y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in last)) if layout else (y, *last)
