"""The TFLite front end. Importing it needs the `ai-edge-litert` package, for the format's schema."""

from polyc.frontend.tflite import (  # noqa: F401 - they fill the registry
    arithmetic,
    control,
    detection,
    layers,
    movement,
    recurrent,
)
from polyc.frontend.tflite.files import read_model
from polyc.frontend.tflite.signatures import import_signature

__all__ = ["import_signature", "read_model"]
