"""The Python front end: an abstract interpreter that turns a function and its argument types into the loop IR.

`interpreter`, `calls` and `expressions` walk the syntax tree with the `values` of a `workspace`, and write a `draft`,
in which every intermediate array has a buffer. `inlining` and `accumulation` remove most of these, and `assembly` makes
the IR.
"""

from polyc.frontend.python.translation import translate

__all__ = ["translate"]
