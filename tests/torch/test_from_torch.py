"""Graphs from modules compute what the modules do."""

import numpy as np
import pytest

import polyc
from tests.needs import needs_module

torch = needs_module("torch")
nn, F = torch.nn, torch.nn.functional


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def assert_agrees(run, module, *args):
    with torch.no_grad():
        wanted = torch.utils._pytree.tree_leaves(module(*args))
    found = run(*(x.numpy() for x in args))
    for n, (a, b) in enumerate(zip(found if isinstance(found, tuple) else [found], wanted, strict=True)):
        np.testing.assert_allclose(a, b.numpy(), 2e-5, 2e-6, err_msg=f"result {n}", strict=True)


def elementwise(x, n):
    return (
        *(x.abs().sqrt(), x.rsqrt(), x.sign(), x.round(), x.erf(), x.isnan(), (x / 0).isinf(), x**2, 2**x, x % 0.3),
        *(torch.add(x, n, alpha=2), 1 - x, n / 2, n // 2, torch.div(n, -2, rounding_mode="trunc"), n * 0.5, n % 3),
        *(x > n, n >= 0.5, n == 1, (x > 0) & (n < 2), ~(n > 0), (n > 0) + (x > 0), torch.logical_or(x, n), n.sin()),
        *(x.clamp(-0.5, 0.5), x.clamp(min=n), x.masked_fill(n > 0, -1e9), torch.maximum(x, n), x.half(), x.int()),
        *(F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.elu(x), F.selu(x), F.leaky_relu(x), F.hardswish(x)),
    )


def reductions(x, n):
    return (
        *(x.sum(), x.mean((0, 2), keepdim=True), x.amax(1), x.max(), *x.min(1), x.argmax(), x.argmin(-1, True)),
        *(x.prod(0), x.var(1), x.std((0, 1), correction=0), (n > 0).sum(), (n > 0).any(), (x > 0).all(1), n.cumsum(0)),
        *(x.softmax(1), x.log_softmax(-1), *x.topk(2), *x.sort(1, descending=True), x.norm(dim=1), x.logsumexp(0)),
    )


def movement(x, n):
    changed, marked = x.clone(), x.clone()
    changed[:, 1:, ::2] = 7
    changed[0] += 1
    marked[:, n.abs() % 3, 1] = 5.0
    return (
        *(x.permute(2, 0, 1).reshape(4, -1), x[:, -1], x[..., 1:-1:2], x[None].expand(2, -1, -1, -1), x.flip(0, 2)),
        *(x.repeat(2, 1, 1, 2), *x.split([1, 2], 1), *x.unbind(), torch.stack([x, x]), torch.cat([x[0, 0], n])),
        *(F.pad(x, (1, -1, 0, 2), value=3), F.pad(x, (2, 1), "reflect"), x.roll(1, 2), x.tril(), changed, marked),
        *(
            x[..., n],
            x[n % 2, :, n],
            x.index_select(2, n % 4),
            x.gather(2, (n % 4).expand(2, 3, 4)),
            F.embedding(n % 3, x[0]),
        ),
        *(x.scatter_add(2, (n % 4).expand(2, 3, 4), x), torch.arange(1, 3, 0.5) + torch.ones_like(x), x.mT @ x),
    )


def windows(x):
    weights = x[:, :2, :3, :2]
    return (
        *(F.max_pool2d(x, 3, 2, 1), F.max_pool2d(x[0], 2, ceil_mode=True), F.avg_pool2d(x, 3, 2, 1)),
        *(
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.avg_pool2d(x, 3, 2, 1, True, False),
            F.adaptive_avg_pool2d(x, (1, 4)),
        ),
        *(
            F.avg_pool2d(x, 2, divisor_override=3),
            F.interpolate(x, scale_factor=2),
            F.interpolate(x, (5, 9), mode="bilinear"),
        ),
        *(F.conv2d(x, weights, x[0, :, 0, 0], (2, 1), 1, (1, 2), 2), F.conv_transpose2d(x, weights, None, 2, 1, 1, 2)),
        *(F.group_norm(x, 2, x[0, :, 0, 0]), F.layer_norm(x, [8]), F.instance_norm(x), F.pixel_shuffle(x, 2)),
    )


def attention(x):
    mask = x[0, 0, :, :7] > 0
    mask[2] = False
    return (
        F.scaled_dot_product_attention(x, x, x, is_causal=True),
        F.scaled_dot_product_attention(x, x, x, mask, scale=0.2),
        F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], enable_gqa=True),
    )


@pytest.mark.parametrize("function", [elementwise, reductions, movement, windows, attention])
def test_operators_mean_what_they_do_in_pytorch(function):
    args = (randn(4, 4, 7, 8),) if function in (windows, attention) else (randn(2, 3, 4), torch.tensor([-3, 0, 1, 2]))
    assert_agrees(polyc.from_torch(Function(function), *args).evaluate, Function(function), *args)


def test_the_graph_is_editable_and_takes_symbolic_sizes():
    torch.manual_seed(0)
    module = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    sizes = [{0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}]
    graph = polyc.from_torch(module, randn(2, 5, 16), dynamic_shapes=sizes)
    graph.output(graph.outputs[0].mean(1))
    assert "matmul" in {node.op for node in graph.nodes}
    assert_agrees(polyc.compile(graph), lambda x: (module(x), module(x).mean(1)), randn(3, 7, 16))


def test_weights_are_copied():
    module, x = nn.Linear(3, 2), randn(1, 3)
    graph, before = polyc.from_torch(module, x), module(x).detach().numpy()
    module.weight.data.zero_()
    np.testing.assert_allclose(graph.evaluate(x.numpy()), before, 1e-5)


def test_a_negative_index_is_out_of_range_for_an_embedding():
    model = polyc.compile(polyc.from_torch(nn.Embedding(4, 2), torch.tensor([1])))
    with pytest.raises(IndexError):
        model(np.array([-1]))


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (Function(lambda x: torch.special.i0(x).histc() + x.digamma().sum()), "i0.*histc.*digamma"),
        (Function(lambda x: x if x.sum() > 0 else -x), "branches on the values"),
        (nn.BatchNorm1d(3), "side effects"),
    ],
)
def test_what_cannot_be_a_graph_is_named(module, message):
    with pytest.raises(polyc.UnsupportedError, match=message):
        polyc.from_torch(module, randn(2, 3))
