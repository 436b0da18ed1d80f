"""Schedule JSON: the steps, and an outline of the program that they are for. See docs/schedules.md."""

from __future__ import annotations

import json
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import MISSING, fields, replace
from itertools import zip_longest
from typing import Any

from polyc.errors import ScheduleError
from polyc.ir import FloatMode
from polyc.poly.analysis.legality import Violation
from polyc.poly.model.scop import Scop, label_of
from polyc.poly.plan import Plan, Step
from polyc.poly.schedule.migration import Alignment, Entry
from polyc.poly.schedule.repairs import apply_or_advise, freeing_option
from polyc.poly.steps.fields import KINDS, checked

FORMAT, VERSION = "polyc-schedule", 1


def to_json(source: Scop, steps: Sequence[Step]) -> str:
    """One line for each statement and each step."""

    def lines(items: Sequence[Any]) -> str:
        rows = (json.dumps(item, ensure_ascii=False) for item in items)
        return "[" + ",".join(f"\n    {row}" for row in rows) + ("\n  ]" if items else "]")

    header = f'"format": "{FORMAT}",\n  "version": {VERSION},\n  "program": {json.dumps(source.name)}'
    return (
        f'{{\n  {header},\n  "statements": {lines(_outline(source))},\n  "steps": {lines([*map(_record, steps)])}\n}}\n'
    )


class OtherProgram(ScheduleError):
    """The schedule's statements are not those of the program."""


def replay(source: Scop, text: str | bytes, is_known: bool = False) -> Plan:
    """The plan that a saved schedule describes, with a warning if a step had to be left out."""
    plan, left_out = restore(source, text, is_known)
    if left_out:
        warnings.warn(f"the schedule of {source.name} is replayed without {'; '.join(left_out)}", stacklevel=3)
    return plan


def restore(source: Scop, text: str | bytes, is_known: bool = False) -> tuple[Plan, tuple[str, ...]]:
    """The plan, with every step checked; and the steps that polyc's present translation rules out, with the causes.

    If the schedule `is_known` to be this program's, its statements need only resemble the present ones.
    """
    document = _document(text)
    alignment = _migration(source, document, is_known)
    plan, left_out = Plan.source_order(source), list[str]()
    for number, record in enumerate(document["steps"], 1):
        saved = None
        try:
            saved = _step(record)
            step = _step(alignment.renamed(record)) if alignment else saved
            plan = apply_or_advise(plan, _with_present_array(plan, step))
        except ScheduleError as error:
            if saved is None or not (alignment or left_out or _needs_fastmath(plan, saved)):
                error.args = (f"step {number} of the schedule: {error}",)
                raise
            left_out.append(f"step {number}, {saved} ({' '.join(str(error).split())})")
    return plan, tuple(left_out)


def likeness(source: Scop, text: str | bytes) -> float:
    """How alike the saved statements and the program's are, from 0 to 1."""
    return 1.0 if is_for(source, text) else _alignment(source, _document(text)).likeness


def is_for(source: Scop, text: str | bytes) -> bool:
    """Was the schedule saved for a program with these statements?"""
    return _difference(_document(text)["statements"], _outline(source)) is None


def as_text(text: str | bytes) -> str:
    return json.dumps(_document(text))


def _migration(source: Scop, document: dict[str, Any], is_known: bool) -> Alignment | None:
    """None if the statements are as they were saved. Raises OtherProgram if they are too far from that."""
    difference = _difference(document["statements"], _outline(source))
    if difference is None:
        return None
    alignment = _alignment(source, document)
    written = {label for entry in alignment.saved for label in entry.writes}
    results = {
        label_of(access.buffer)
        for statement in source.statements.values()
        for access in statement.accesses
        if statement.iterators and access.writes and access.buffer.shape and access.buffer not in source.temporaries
    }
    is_namesake = document.get("program") == source.name and results <= written
    if (is_namesake and alignment.keeps_most) or (is_known and alignment.likeness > 0.25):
        return alignment
    owner = f"another program ({document.get('program')}), not for this {source.name}"
    raise OtherProgram(f"the schedule is for {owner}: {difference}")


def _alignment(source: Scop, document: dict[str, Any]) -> Alignment:
    def entries(outline: list[Any]) -> list[Entry]:
        return [Entry(str(e["name"]), tuple(map(str, e["loops"])), tuple(map(str, e["writes"]))) for e in outline]

    try:
        saved = entries(document["statements"])
    except (KeyError, TypeError):
        saved = []
    return Alignment(saved, entries(_outline(source)))


def _with_present_array(plan: Plan, step: Any) -> Step:
    """A front end numbers the arrays of one name, as in `tmp_2`. If that one is gone, the name alone is meant."""
    stem, _, number = getattr(step, "array", "").rpartition("_")
    if number.isdigit() and not plan.scop.buffers_named(step.array) and plan.scop.buffers_named(stem):
        return replace(step, array=stem)
    return step


def _needs_fastmath(plan: Plan, step: Step) -> bool:
    """The first release's default mode let any floating-point reduction be reordered."""
    with suppress(ScheduleError):
        if plan.scop.mode is FloatMode.DEFAULT and isinstance(outcome := plan.outcome(step), Violation):
            return freeing_option(plan.scop.mode, outcome) is not None
    return False


def _document(text: Any) -> dict[str, Any]:
    if not isinstance(text, str | bytes | bytearray):
        raise ScheduleError(f"a schedule is read from the text that to_json() gave, not from {text!r:.80}")
    try:
        document = json.loads(text.encode() if isinstance(text, str) else text, object_pairs_hook=_object)
    except (ValueError, RecursionError) as error:
        hint = "; pass the file's text, not its name" if isinstance(text, str) and text.endswith(".json") else ""
        raise ScheduleError(f"the schedule is not valid JSON: {error}{hint}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ScheduleError(f'this JSON is not a schedule: it lacks "format": "{FORMAT}"')
    if (version := document.get("version")) != VERSION or isinstance(version, bool):
        found = json.dumps(version)
        raise ScheduleError(f"the schedule has version {found:.40}, and this polyc reads only the number {VERSION}")
    for key in ("statements", "steps"):
        if not isinstance(document.get(key), list):
            raise ScheduleError(f'the schedule is damaged: it lacks a list of "{key}"')
    return document


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON has one kind of number, so 32.0 is 32. Of two values for one key, neither can be trusted."""
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f'the key "{key}" comes twice')
        result[key] = int(value) if isinstance(value, float) and value.is_integer() else value
    return result


def _outline(scop: Scop) -> list[dict[str, Any]]:
    return [
        {
            "name": s.name,
            "loops": list(s.labels),
            "writes": sorted({label_of(a.buffer) for a in s.accesses if a.writes}),
        }
        for s in scop.statements.values()
    ]


def _difference(saved: list[Any], present: list[dict[str, Any]]) -> str | None:
    for theirs, ours in zip_longest(saved, present):
        if len(saved) != len(present):
            return f"it has {len(saved)} statements, and this program {len(present)}"
        for key, value in ours.items():
            found = theirs.get(key) if isinstance(theirs, dict) else None
            if found != value:
                return f'{ours["name"]} has "{key}": {json.dumps(found):.80} there, and {json.dumps(value)} here'
    return None


def _record(step: Step) -> dict[str, Any]:
    values = ((field.name, getattr(step, field.name), field.default) for field in fields(step))
    written = {name: value for name, value, default in values if value != default}
    return {"step": step.kind, **{name: dict(v) if name == step.mapping else v for name, v in written.items()}}


def _step(record: Any) -> Step:
    name = record.get("step") if isinstance(record, dict) else None
    if not isinstance(name, str) or name not in KINDS:
        raise ScheduleError(f"{json.dumps(record):.80} is not a step; the steps are {', '.join(KINDS)}")
    arguments, known = {k: v for k, v in record.items() if k != "step"}, {f.name: f for f in fields(KINDS[name])}
    for key in arguments.keys() - known.keys():
        raise ScheduleError(f'{name} has no "{key}"; it takes {", ".join(known)}')
    for key in (key for key, field in known.items() if field.default is MISSING and key not in arguments):
        raise ScheduleError(f'{name} lacks its "{key}"')
    return checked(KINDS[name](**arguments))
