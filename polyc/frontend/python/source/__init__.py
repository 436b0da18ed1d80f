"""A function's source and syntax, before any value is known."""
