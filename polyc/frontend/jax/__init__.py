"""The JAX front end, from jaxprs. Importing it needs the `jax` package."""

from polyc.frontend.jax import (  # noqa: F401 - they fill the registry
    arithmetic,
    control,
    linalg,
    movement,
    random,
    reductions,
    special,
    windows,
)
from polyc.frontend.jax.tracing import fill_graph

__all__ = ["fill_graph"]
