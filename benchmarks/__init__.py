"""Benchmarks of polyc beside its peers. Run `python -m benchmarks --help`."""
