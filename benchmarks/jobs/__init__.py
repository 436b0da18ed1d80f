"""Everyday research code, not tuned for polyc. Each workload's `library` is the same computation in NumPy."""
