"""Turns loops that a schedule has marked with `lanes` or `unroll` into explicit vector code.

The polyhedral core has proved the marks legal, so no dependence is tested here. Terms used throughout:

- Iterations run in *lock step* if each statement is done for all of them before the next statement starts.
- A *block* is `lanes * unroll` consecutive iterations. A *gang* is the list of vectors that run in lock step.
- A value is *uniform* if it is the same in all lanes.
- A loop is *plain* if it runs one iteration at a time.

In the examples, `x[j:j+4]` is a vector of four lanes.
"""

from polyc.vector.passes import vectorize

__all__ = ["vectorize"]
