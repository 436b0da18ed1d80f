"""From a schedule back to loop IR.

Each loop of the tree becomes one `For`, so the code has just the shape that was asked for, and register tiles reach
the vector passes whole. Loop bounds come from Fourier-Motzkin elimination and may let in too much; each statement is
guarded by what remains of its exact domain, given those bounds. So a loose bound can cost time, but never a result.
"""

from polyc.poly.codegen.generator import generate

__all__ = ["generate"]
