"""The ONNX front end. Importing it needs the `onnx` package."""

from polyc.frontend.knowledge import Undecided
from polyc.frontend.onnx import converters  # noqa: F401 - it fills the registry
from polyc.frontend.onnx.files import NARROW, read_model
from polyc.frontend.onnx.importer import Source

__all__ = ["NARROW", "Source", "Undecided", "read_model"]
