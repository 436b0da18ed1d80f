"""From loops with permissions to explicit vector code. The polyhedral core has proved them; nothing here asks again."""

from polyc.vector.passes import vectorize

__all__ = ["vectorize"]
