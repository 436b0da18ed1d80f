"""Attention with its projections, masks, rotary positions and cache. Heads are [batch, head, position, depth]."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from polyc.errors import InvalidModelError, UnsupportedError
from polyc.frontend.onnx.converters.contrib.fused import plus
from polyc.frontend.onnx.converters.movement import pieces
from polyc.frontend.onnx.converters.quantization import scaled_product
from polyc.frontend.onnx.registry import Call, converter
from polyc.graph import shapes
from polyc.graph.dag import Tensor
from polyc.graph.ops.indexing import along
from polyc.graph.ops.windows import NO_PADS
from polyc.graph.values import apply
from polyc.ir import INDEX, Expr, build


def _heads(x: Tensor, count: int | Expr) -> Tensor:
    batch, length, width = x.extents
    return x.reshape(batch, length, count, width // count).swapaxes(1, 2)


def _joined(heads: Tensor) -> Tensor:
    batch, count, length, depth = heads.extents
    return heads.swapaxes(1, 2).reshape(batch, length, count * depth)


def _refuse(call: Call, **features: Any) -> None:
    used = [name for name, value in features.items() if isinstance(value, Tensor) or value]
    if used:
        raise UnsupportedError(f"{call.op_type} with {', '.join(used)}")


def _unmasked(call: Call, mask: Tensor, batch: Expr, keys: Expr) -> Tensor:
    """A mask has a number for each key, or is a vector: where each row's keys end, then perhaps where they start."""
    if mask.ndim in (2, 3):
        return (mask[:, None, None] if mask.ndim == 2 else mask[:, None]) > 0
    if mask.ndim != 1:
        raise UnsupportedError(f"a mask of {mask.ndim} dimensions")
    key, bounds = call.iota([keys]), mask.astype(INDEX)[:, None, None, None]
    if mask.extents[0] == batch or call.static(mask.extents[0]) == call.static(batch):
        return key < along(bounds, 0, 0, batch)
    ends, starts = pieces(call, bounds, [batch, batch], 0)
    return (starts <= key) & (key < ends)


def _attend(
    call: Call,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
    past: Expr,
    *,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    unidirectional: int = 0,
) -> Tensor:
    """A masked score is not left out, but has `mask_filter_value` added. `past` keys come before the first query."""
    (batch, _, queries, _), keys = query.extents, key.extents[2]
    if mask is not None:
        fill = call.constant(mask_filter_value, query.dtype)
        bias = plus(apply("where", _unmasked(call, mask, batch, keys), 0, fill), bias)
    if unidirectional:
        row = call.iota([queries, 1])
        # In ONNX Runtime the last query sees every key, also where more keys than queries are new.
        seen = (call.iota([keys]) <= row + call.scalar(past)) | apply("eq", row, call.scalar(queries - 1))
        bias = seen if bias is None else apply("where", seen, bias, -math.inf)
    return _joined(apply("attention", query, key, value, *([] if bias is None else [bias]), scale=scale or None))


def _self_attention(
    call: Call,
    projected: Tensor,
    mask: Tensor | None,
    past: Tensor | None,
    bias: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: int = 0,
    **form: Any,
) -> tuple[Tensor, ...]:
    """The queries, keys and values lie side by side in `projected`. The cache stacks the keys and the values."""
    _refuse(call, do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    widths = shapes.extents(qkv_hidden_sizes) or [projected.extents[2] // 3] * 3
    query, key, value = (_heads(part, num_heads) for part in pieces(call, projected, widths, 2))
    if past is not None:
        key, value = apply("concat", past[0], key, axis=2), apply("concat", past[1], value, axis=2)
    result = _attend(call, query, key, value, mask, bias, build.ZERO if past is None else past.extents[3], **form)
    return (result,) if call.outputs == 1 else (result, apply("concat", key[None], value[None], axis=0))


@converter("com.microsoft.Attention", wide=True)
def attention(
    call: Call,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    **form: Any,
) -> tuple[Tensor, ...]:
    return _self_attention(call, plus(x @ weights, bias), mask, past, attention_bias, **form)


@converter("com.microsoft.QAttention")
def quantized_attention(
    call: Call,
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    **form: Any,
) -> tuple[Tensor, ...]:
    projected = scaled_product(call, x, weights, x_scale, weight_scale, x_zero, weight_zero) + bias
    return _self_attention(call, projected, mask, past, **form)


@converter("com.microsoft.MultiHeadAttention", wide=True)
def multi_head_attention(
    call: Call,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    *,
    num_heads: int,
    **form: Any,
) -> tuple[Tensor, Tensor, Tensor]:
    """Keys and values that come as heads have their bias already."""
    _refuse(call, past_sequence_length=past_sequence_length, cache_indirection=cache_indirection, qk=call.outputs > 3)
    if key is None or value is None:
        raise UnsupportedError("MultiHeadAttention with packed keys and values")
    widths = [part.extents[2] if part.ndim == 3 else part.extents[1] * part.extents[3] for part in (query, key, value)]
    biases: Sequence[Tensor | None] = [None] * 3 if bias is None else pieces(call, bias, widths, 0)
    q, k, v = (x if x.ndim == 4 else _heads(plus(x, b), num_heads) for x, b in zip((query, key, value), biases))
    past: Expr = build.ZERO
    if past_key is not None and past_value is not None:
        k, v, past = apply("concat", past_key, k, axis=2), apply("concat", past_value, v, axis=2), past_key.extents[2]
    return _attend(call, q, k, v, mask, attention_bias, past, **form), k, v


def _rotated(heads: Tensor, positions: Tensor, cosines: Tensor, sines: Tensor, interleaved: int) -> Tensor:
    """Turn pairs of each head's first elements by the angles of `positions`, [batch, position]."""
    cos, sin = cosines[positions][:, None], sines[positions][:, None]
    *outer, depth = heads.extents
    half = cosines.extents[1]
    axis = 4 if interleaved else 3
    pairs = along(heads, 3, 0, 2 * half).reshape(*outer, *((half, 2) if interleaved else (2, half)))
    x, y = (along(pairs, axis, n, 1).reshape(*outer, half) for n in (0, 1))
    parts = [part[..., None] if interleaved else part for part in (x * cos - y * sin, y * cos + x * sin)]
    turned = apply("concat", *parts, axis=axis).reshape(*outer, 2 * half)
    return turned if depth == 2 * half else apply("concat", turned, along(heads, 3, 2 * half, depth - 2 * half), axis=3)


@converter("com.microsoft.RotaryEmbedding", wide=True)
def rotary_embedding(
    call: Call,
    x: Tensor,
    positions: Tensor,
    cosines: Tensor,
    sines: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1.0,
) -> Tensor:
    """A single position is that of the first token. ONNX Runtime ignores `scale`."""
    _refuse(call, is_packed_batching=is_packed_batching)
    turned = 2 * call.static(cosines.extents[1])
    if rotary_embedding_dim not in (0, turned):
        raise UnsupportedError(f"tables for {turned} elements, where rotary_embedding_dim is {rotary_embedding_dim}")
    if x.ndim == 3 and rotary_embedding_dim and not num_heads:
        raise InvalidModelError("rotary_embedding_dim needs num_heads")
    heads = x if x.ndim == 4 else _heads(x, num_heads if rotary_embedding_dim else x.extents[2] // turned)
    if positions.ndim < 2:
        positions = positions.reshape(()) + call.iota([1, heads.extents[2]], 1)
    result = _rotated(heads, positions, cosines, sines, interleaved)
    return result if x.ndim == 4 else _joined(result)


def _cache(call: Call, past: Tensor | None, new: Tensor, rows: Tensor, length: Expr) -> Tensor:
    """`length` rows for each head: those of `past` that come before `rows`, `new` at `rows`, and then zeros."""
    batch, count, _, depth = new.extents
    if past is None:
        kept = call.full([batch, count, length, depth], 0, new.dtype)
    else:
        padded = apply("pad", past, pads=[NO_PADS, NO_PADS, (0, length - past.extents[2]), NO_PADS])
        kept = apply("where", call.iota([length, 1]) < along(rows, 1, 0, 1)[..., None, None], padded, 0)
    return apply("scatter_nd", kept, new, call.iota([batch, 1, 1]), call.iota([count, 1]), rows[:, None])


@converter("com.microsoft.GroupQueryAttention", wide=True)
def group_query_attention(
    call: Call,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_rows: Tensor,
    total_length: Tensor,
    cosines: Tensor | None = None,
    sines: Tensor | None = None,
    positions: Tensor | None = None,
    bias: Tensor | None = None,
    sinks: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: int = 1,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
    qk_output: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Groups of query heads share a key and a value head. `last_rows` is where each sequence ends in the cache.

    The cache grows to `total_length` rows, unless it has that many already. A first prompt may be padded on the right.
    """
    _refuse(call, qk_output=qk_output)
    batch, length, _ = query.extents
    if key is None or value is None:
        counts = shapes.extents([num_heads, kv_num_heads, kv_num_heads])
        q, k, v = pieces(call, _heads(query, num_heads + 2 * kv_num_heads), counts, 1)
    else:
        q, k, v = _heads(query, num_heads), _heads(key, kv_num_heads), _heads(value, kv_num_heads)
    (total,) = call.sizes(total_length)
    capacity = total if past_key is None else build.maximum(total, past_key.extents[2])
    ends = last_rows.astype(INDEX).reshape(batch, 1) + 1
    rows = apply("max", ends - call.scalar(length), 0) + call.iota([length])
    if do_rotary:
        if cosines is None or sines is None:
            raise InvalidModelError("do_rotary needs cos_cache and sin_cache")
        if positions is None:
            positions = rows
        else:  # a first prompt counts on from the very first position
            counted = along(positions.reshape(-1), 0, 0, 1) + call.iota([length])
            positions = apply("where", apply("eq", call.scalar(length), call.scalar(total)), counted, positions)
        q, k = (_rotated(x, positions, cosines, sines, rotary_interleaved) for x in (q, k))
    keys, values = _cache(call, past_key, k, rows, capacity), _cache(call, past_value, v, rows, capacity)

    depth, group = call.static(q.extents[3]), num_heads // kv_num_heads
    scores = q.reshape(batch, kv_num_heads, group * length, depth) @ along(keys, 2, 0, total).swapaxes(2, 3)
    scores = scores.reshape(batch, num_heads, length, total) * (scale or depth**-0.5)
    scores = softcap * apply("tanh", scores / softcap) if softcap else scores
    scores = scores if bias is None else scores + along(bias, 3, 0, total)
    column, row = call.iota([total]), rows[:, None, :, None]
    seen = column < ends[..., None, None]
    seen = seen & (column <= row) if causal else seen
    if local_window_size >= 0:
        seen = seen & (column > apply("min", row, ends[..., None, None] - 1) - local_window_size)
    scores = apply("where", seen, scores, -math.inf)
    if sinks is None and smooth_softmax != 1:
        weights = apply("softmax", scores, axis=-1)
    else:
        weights = _softmax_beside(scores, 0 if sinks is None else sinks[:, None, None])
    result = weights.reshape(batch, kv_num_heads, group * length, total) @ along(values, 2, 0, total)
    return _joined(result.reshape(batch, num_heads, length, depth)), keys, values


def _softmax_beside(scores: Tensor, sink: Tensor | int) -> Tensor:
    """The softmax of rows that have one more score, whose weight is dropped."""
    peak = apply("max", scores.max(-1, keepdims=True), sink)
    weights = apply("exp", scores - peak)
    return weights / (weights.sum(-1, keepdims=True) + apply("exp", sink - peak))
