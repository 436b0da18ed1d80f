"""Finding the form of a function that a saved schedule names, and the tuning record that is meant for a function."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import dataclass
from math import log

from polyc.driver import tuning_records
from polyc.errors import ScheduleError
from polyc.hardware import Machine
from polyc.ir import Function
from polyc.poly import auto
from polyc.poly.cost import estimate
from polyc.poly.extraction.normalize import respell, simplify
from polyc.poly.extraction.statements import scop_of
from polyc.poly.model.scop import Scop
from polyc.poly.plan import Plan
from polyc.poly.schedule import serialization

#: A measured time and an estimate that differ by more than this factor are taken to be for other sizes.
_MOST_MISFIT = 6

#: Seconds that a call may take beside its loops.
_OVERHEAD = 2e-6


@dataclass(frozen=True)
class Recorded:
    """A tuning record's plan, with the normalized function and the model that it starts from."""

    function: Function
    source: Scop
    plan: Plan
    #: The steps that could not be taken, each with the cause.
    left_out: tuple[str, ...]


def form_for(function: Function, saved: str | None) -> Function:
    """The normal form; or the statements as they are written, for a saved schedule that is closer to those."""
    written = simplify(function)
    respelled = respell(written)
    if saved is None or respelled == written:
        return respelled
    with suppress(ScheduleError):  # a damaged schedule is reported when it is replayed
        likeness = serialization.likeness(scop_of(respelled), saved)
        if likeness < 1 and serialization.likeness(scop_of(written), saved) > likeness:
            return written
    return respelled


def recorded(function: Function, machine: Machine) -> Recorded | None:
    """What the tuner found, as far as its steps are still legal."""
    own = tuning_records.read(function, machine)
    found = _likeliest(function, machine) if own is None else _own(function, own)
    if found and found.left_out:
        _warn(function, f"is used without {'; '.join(found.left_out)}")
    return found


def _own(function: Function, saved: str) -> Recorded | None:
    try:
        return _replayed(function, saved, is_known=True)
    except ScheduleError as error:
        _warn(function, f"is not used: {error}")
        return None


def _likeliest(function: Function, machine: Machine) -> Recorded | None:
    """Of the unclaimed records with this function's statements, the one whose time is nearest to its estimate.

    The time is all that tells the sizes. It rules nothing out if the work depends on the data.
    """
    candidates, refusals = [], []
    for saved, seconds in tuning_records.unclaimed(function, machine):
        try:
            found = _replayed(function, saved, is_known=False)
        except serialization.OtherProgram:
            continue
        except ScheduleError as error:
            refusals.append(error)
            continue
        expected = estimate(auto.schedule_children(found.plan, machine).plan, machine).seconds
        misfit = abs(log((seconds + _OVERHEAD) / (expected + _OVERHEAD)))
        if misfit <= log(_MOST_MISFIT) or any(each.has_loops for each in found.source.statements.values()):
            candidates.append((misfit, found))
    if refusals and not candidates:
        _warn(function, f"is not used: {refusals[0]}")
    return min(candidates, key=lambda pair: pair[0])[1] if candidates else None


def _replayed(function: Function, saved: str, is_known: bool) -> Recorded:
    form = form_for(function, saved)
    source = scop_of(form)
    return Recorded(form, source, *serialization.restore(source, saved, is_known))


def _warn(function: Function, problem: str) -> None:
    warnings.warn(f"the tuning record of {function.name} {problem}\nTune it again to replace the record.", stacklevel=2)
