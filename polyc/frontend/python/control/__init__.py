"""Variables across branches, loops and calls."""
