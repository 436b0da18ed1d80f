"""Optional dependencies."""

from importlib import import_module
from types import ModuleType


def require(module: str) -> ModuleType:
    """Import a module of an optional package. polyc has an extra of the package's name, which the error mentions."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        raise ModuleNotFoundError(f"this needs {package}: pip install 'polyc[{package}]'", name=package) from None
