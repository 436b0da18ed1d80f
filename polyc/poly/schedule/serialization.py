"""Schedule JSON: the steps, and an outline of the program that they are for. See docs/schedules.md."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import MISSING, fields
from itertools import zip_longest
from typing import Any

from polyc.errors import ScheduleError
from polyc.poly.model.scop import Scop, label_of
from polyc.poly.plan import Plan, Step
from polyc.poly.schedule.repairs import apply_or_advise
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


def replay(source: Scop, text: str | bytes) -> Plan:
    """The plan that a saved schedule describes, with every step checked."""
    document = _document(text)
    if difference := _difference(document["statements"], _outline(source)):
        owner = f"another program ({document.get('program')}), not for this {source.name}"
        raise ScheduleError(f"the schedule is for {owner}: {difference}")
    plan = Plan.source_order(source)
    for number, record in enumerate(document["steps"], 1):
        try:
            plan = apply_or_advise(plan, _step(record))
        except ScheduleError as error:
            error.args = (f"step {number} of the schedule: {error}",)
            raise
    return plan


def is_for(source: Scop, text: str | bytes) -> bool:
    """Was the schedule saved for a program with these statements?"""
    return _difference(_document(text)["statements"], _outline(source)) is None


def as_text(text: str | bytes) -> str:
    return json.dumps(_document(text))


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
