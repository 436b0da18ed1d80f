"""Calling compiled code from Python: arguments, the checks on them, and dispatch."""
