"""Respellings of whole-array code, in which nests hand local arrays on to one another."""
