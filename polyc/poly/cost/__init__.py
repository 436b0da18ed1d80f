"""The roofline estimate of a schedule: time in the core, and time moving data at each level of memory."""

from polyc.poly.cost.roofline import Estimate, estimate

__all__ = ["Estimate", "estimate"]
