"""ONNX Runtime's own operators, which its optimizer and quantizer write into files. Each is a decomposition."""

from polyc.frontend.onnx.converters.contrib import attention, fused, quantized  # noqa: F401 - they register themselves
