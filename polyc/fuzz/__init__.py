"""A differential fuzzer for the whole pipeline: `python -m polyc.fuzz`.

Every case is a Python function, and CPython with NumPy gives its meaning. polyc gets it as it stands, as a traced
graph, or rewritten as a C region.
"""
