"""The ONNX front end. Importing it needs the `onnx` package."""

from polyc.frontend.onnx import converters  # noqa: F401 - it fills the registry
from polyc.frontend.onnx.files import NARROW, read_model
from polyc.frontend.onnx.importer import Source
from polyc.frontend.onnx.knowledge import Undecided

__all__ = ["NARROW", "Source", "Undecided", "read_model"]
