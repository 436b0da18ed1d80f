"""Kernels and models that run without Python: their C interface, the text around it, and the libraries."""
