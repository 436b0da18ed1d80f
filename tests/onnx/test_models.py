"""Whatever is compiled, the result is a `Model` with the same interface."""

import pickle

import numpy as np
import pytest

import polyc
from tests.onnx.models import parse, randn

NETWORK = parse(
    "g (float[6] x, int64[2] shape) => (float[?, ?] y) { r = Reshape(x, shape)  m = MatMul(r, w)  y = Softmax(m) }",
    w=randn(3, 4),
)
X, SHAPE = randn(6), np.array([2, 3])
KINDS = ["whole", "delegated", "staged", "staged and delegated"]


def compiled(kind):
    graph = polyc.from_onnx(NETWORK, constants={} if "staged" in kind else {"shape": SHAPE})
    model = polyc.compile(graph, threads=1, cache=False, delegates=["blas"] if "delegated" in kind else [])
    return model, (X, SHAPE) if "staged" in kind else (X,)


@pytest.mark.parametrize("kind", KINDS)
def test_every_model_has_the_same_interface(kind):
    model, inputs = compiled(kind)
    assert isinstance(model, polyc.Model) and repr(model).startswith("<Model g") and model.threads == 1
    expected = polyc.from_onnx(NETWORK).evaluate(X, SHAPE)
    np.testing.assert_allclose(model(*inputs), expected, rtol=1e-5)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model))(*inputs), expected, rtol=1e-5)

    engines = [part.engine for part in model.parts]
    assert engines == (["polyc", "blas", "polyc"] if "delegated" in kind else ["polyc"])
    assert model.compilations == engines.count("polyc")
    assert model.kernel_of("y") in model.kernels
    assert model.live_bytes <= model.arena_bytes
    rows = model.profile(*inputs)
    assert len(rows) == len(model.kernels) + engines.count("blas")
    assert next(row for row in rows if "m" in row.nodes).flops >= 2 * 2 * 3 * 4
    assert "polyc  " in polyc.draw(model, "parts").to_html()
    assert model._repr_html_()


@pytest.mark.parametrize("kind, reason", [("delegated", "runs in parts"), ("staged", "the value of shape")])
def test_a_model_in_parts_says_why_it_cannot_be_rescheduled_or_exported(kind, reason, tmp_path):
    model, inputs = compiled(kind)
    model(*inputs)
    kernel = model.kernels[0]
    for attempt in (
        lambda: model.capture(kernel, *inputs),
        lambda: model.with_schedule(kernel, kernel.schedule),
        model.schedules_to_json,
        lambda: model.with_schedules("{}"),
        lambda: model.export(tmp_path),
    ):
        with pytest.raises(polyc.UnsupportedError, match=reason):
            attempt()


def test_a_staged_model_counts_the_versions_that_it_has_dropped(monkeypatch):
    monkeypatch.setattr("polyc.api.models.staged._MAX_ANSWERS", 1)
    model, _ = compiled("staged")
    assert (model.compilations, model.arena_bytes, model.parts) == (0, 0, ())
    with pytest.raises(polyc.PolycError, match="until it is called"):
        _ = model.kernels
    with pytest.raises(polyc.PolycError, match="pass it inputs"):
        model.profile()
    for shape in ([2, 3], [-1, 3]):
        model(X, shape)
    assert model.compilations == 2
