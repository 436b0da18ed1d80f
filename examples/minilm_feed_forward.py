"""The feed-forward block of a pretrained sentence encoder, built as a graph from its real weights.

Needs `pip install huggingface_hub safetensors scipy`, and downloads the model (90 MB) on first use.
"""

import timeit

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from scipy.special import erf

import polyc
from polyc import ops

EPSILON = 1e-12


def load_weights():
    tensors = load_file(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"))
    layers = ("intermediate.dense", "output.dense", "output.LayerNorm")
    return [tensors[f"encoder.layer.0.{layer}.{part}"] for layer in layers for part in ("weight", "bias")]


def with_numpy(x, w1, b1, w2, b2, gain, shift):
    hidden = x @ w1.T + b1
    hidden = 0.5 * hidden * (1 + erf(hidden * 0.5**0.5))
    y = hidden @ w2.T + b2 + x
    return (y - y.mean(-1, keepdims=True)) / np.sqrt(y.var(-1, keepdims=True) + EPSILON) * gain + shift


def as_graph(w1, b1, w2, b2, gain, shift):
    g = polyc.Graph("feed_forward")
    x = g.input("x", ("tokens", w1.shape[1]), "float32")
    hidden = ops.gelu(x @ g.constant(w1).T + g.constant(b1))
    y = hidden @ g.constant(w2).T + g.constant(b2) + x
    g.output(ops.layer_norm(y, gain, shift, epsilon=EPSILON))
    return g


def best_seconds(call):
    return min(timeit.repeat(call, number=10, repeat=10)) / 10


def main():
    weights = load_weights()
    model = polyc.compile(as_graph(*weights))
    x = np.random.default_rng(0).standard_normal((128, 384), np.float32)
    ours = model(x)
    polyc_seconds = best_seconds(lambda: model(x))
    print(model.profile(x))

    np.testing.assert_allclose(ours, with_numpy(x, *weights), rtol=1e-4, atol=1e-4)
    numpy_seconds = best_seconds(lambda: with_numpy(x, *weights))
    print(f"\nThe results agree. NumPy {numpy_seconds * 1e3:.2f} ms, polyc {polyc_seconds * 1e3:.2f} ms", end="")
    print(f": {numpy_seconds / polyc_seconds:.1f}× as fast")


if __name__ == "__main__":
    main()
