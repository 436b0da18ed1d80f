"""The PyTorch front end, from graphs of core ATen operators. Importing it needs the `torch` package."""

from polyc.frontend.torch import arithmetic, layers, movement  # noqa: F401 - they fill the registry
from polyc.frontend.torch.exported import fill_graph

__all__ = ["fill_graph"]
