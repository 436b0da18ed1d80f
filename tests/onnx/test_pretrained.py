"""A real model, from the Hugging Face hub."""

import numpy as np

import polyc
from tests.needs import needs_download, needs_module
from tests.onnx.models import assert_agrees, onnx


def test_minilm_agrees_with_onnx_runtime():
    hub = needs_module("huggingface_hub")
    path = needs_download(lambda: hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), "MiniLM")
    tokens = np.random.default_rng(0).integers(1000, 30000, (2, 11))
    mask = (np.arange(11) < [[11], [7]]).astype(np.int64)
    model = polyc.compile(polyc.from_onnx(path))
    assert_agrees(onnx.load(path), [tokens, mask, 0 * mask], run=model, tolerance=1e-4)
