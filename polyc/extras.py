"""Optional dependencies."""

from importlib import import_module
from types import ModuleType


class MissingExtraError(ModuleNotFoundError):
    """An optional package is not installed."""


def require(module: str, extra: str | None = None) -> ModuleType:
    """Import a module of an optional package. The error names polyc's `extra` for it, by default the package's name."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        raise MissingExtraError(
            f"this needs {package}: pip install 'polyc[{extra or package}]'", name=package
        ) from None
