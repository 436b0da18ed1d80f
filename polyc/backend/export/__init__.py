"""Kernels that run without Python: C interfaces, headers, Fortran modules, readable C, and linking."""
