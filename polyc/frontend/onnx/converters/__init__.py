"""One converter for each ONNX operator. Those without one are built from the standard's own function body."""

from polyc.frontend.onnx.converters import (  # noqa: F401 - they register themselves
    arithmetic,
    contrib,
    control,
    layers,
    movement,
    quantization,
    random,
    recurrent,
    reductions,
    resizing,
    sampling,
    signals,
)
