"""Clean-ups of scalar code that come before vectorization."""
