"""A graph from a NumPy function: it runs once, on stand-ins that record what is done to them."""

from polyc.frontend.trace.recording import record
from polyc.frontend.trace.tracer import accepting_tracers

__all__ = ["accepting_tracers", "record"]
