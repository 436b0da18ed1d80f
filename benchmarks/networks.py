"""Pretrained networks as ONNX files. Each is downloaded or exported once, into the benchmark cache.

MiniLM needs huggingface_hub; the others need torch, onnxscript and transformers too.
"""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.native import cache_directory
from benchmarks.timing import isolated

IMAGE = (1, 3, 224, 224)


def onnx_file(network: str) -> Path:
    path = Path(os.environ.get("POLYC_BENCHMARK_MODELS") or cache_directory()) / f"{network}.onnx"
    if not path.exists():
        isolated(lambda: _WRITERS[network](path))
    return path


def inputs(network: str, batch: int = 1, length: int = 128, seed: int = 0) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    tokens = rng.integers(1000, 30000, (batch, length))
    if network.startswith("minilm"):
        return [tokens, np.ones_like(tokens), np.zeros_like(tokens)]
    return [tokens] if network == "distilgpt2" else [rng.standard_normal(IMAGE, np.float32)]


def onnx_runtime(path: Path, threads: int) -> Callable[..., np.ndarray]:
    """The first output, by ONNX Runtime with all its optimizations."""
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    names = [argument.name for argument in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays)))[0]


def _minilm(path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def _minilm_int8(path: Path) -> None:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    quantize_dynamic(onnx_file("minilm"), path, weight_type=QuantType.QInt8)


def _export(module: Any, path: Path) -> None:
    import torch

    torch.onnx.export(module.eval(), (torch.randn(IMAGE),), path, verbose=False)


def _classifier(name: str, path: Path) -> None:
    from transformers import AutoModelForImageClassification

    _export(AutoModelForImageClassification.from_pretrained(name), path)


def _distilgpt2(path: Path) -> None:
    import torch
    from transformers import AutoModelForCausalLM

    class Logits(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")

        def forward(self, input_ids: torch.Tensor) -> torch.Tensor:
            return self.model(input_ids=input_ids, use_cache=False).logits

    shapes = {"input_ids": {1: torch.export.Dim("length", max=1024)}}
    example = torch.from_numpy(inputs("distilgpt2")[0])
    torch.onnx.export(Logits().eval(), (example,), path, dynamic_shapes=shapes, verbose=False)


def _separable(path: Path) -> None:
    """MobileNetV2 with random weights. One batch sets its statistics, so that activations keep their scale."""
    import torch
    from transformers import MobileNetV2Config, MobileNetV2ForImageClassification

    torch.manual_seed(0)
    module = MobileNetV2ForImageClassification(MobileNetV2Config(num_labels=1000, tf_padding=False))
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        module.train()(torch.randn(4, *IMAGE[1:]))
    _export(module, path)


_WRITERS: dict[str, Callable[[Path], None]] = {
    "minilm": _minilm,
    "minilm_int8": _minilm_int8,
    "resnet50": lambda path: _classifier("microsoft/resnet-50", path),
    "vit": lambda path: _classifier("google/vit-base-patch16-224", path),
    "distilgpt2": _distilgpt2,
    "separable": _separable,
}
