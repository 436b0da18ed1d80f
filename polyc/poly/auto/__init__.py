"""The automatic scheduler. It takes ordinary steps, and picks among candidates by their estimated time."""

from polyc.poly.auto.driver import Outcome, autoschedule, schedule_children
from polyc.poly.auto.search import CostFunction, Decision

__all__ = ["CostFunction", "Decision", "Outcome", "autoschedule", "schedule_children"]
