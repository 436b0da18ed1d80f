"""Schedule JSON: the steps, and an outline of the program that they are for. See docs/schedules.md."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from polyc.errors import ScheduleError
from polyc.poly import steps as step_kinds
from polyc.poly.model import Model, label_of
from polyc.poly.plan import Plan, Step

FORMAT, VERSION = "polyc-schedule", 1

_KINDS: dict[str, type[Step]] = {
    getattr(step_kinds, name).kind: getattr(step_kinds, name) for name in step_kinds.__all__
}

#: Fields that hold pairs, and are written as JSON objects.
_MAPPINGS = ("sizes", "values")


def to_json(source: Model, steps: Sequence[Step]) -> str:
    """One line for each statement and each step."""

    def lines(items: Sequence[Any]) -> str:
        return "[" + ",".join(f"\n    {json.dumps(item)}" for item in items) + ("\n  ]" if items else "]")

    header = f'"format": "{FORMAT}",\n  "version": {VERSION},\n  "program": {json.dumps(source.name)}'
    return (
        f'{{\n  {header},\n  "statements": {lines(_outline(source))},\n  "steps": {lines([*map(_record, steps)])}\n}}\n'
    )


def replay(source: Model, text: str | bytes) -> Plan:
    """The plan that a saved schedule describes, with every step checked."""
    try:
        document = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except (ValueError, RecursionError) as error:
        raise ScheduleError(f"the schedule is not valid JSON: {error}") from None
    if (
        not isinstance(document, dict)
        or document.get("format") != FORMAT
        or not isinstance(document.get("steps"), list)
    ):
        raise ScheduleError(f'this is not a schedule: it needs "format": "{FORMAT}" and a list of "steps"')
    if document.get("version") != VERSION:
        raise ScheduleError(
            f"the schedule has version {document.get('version')!r}, and this polyc reads version {VERSION}"
        )
    if document.get("statements") != _outline(source):
        raise ScheduleError(f"the schedule is for another program ({document.get('program')}), not for {source.name}")
    plan = Plan.source_order(source)
    for record in document["steps"]:
        plan = plan.apply(_step(record))
    return plan


def _outline(model: Model) -> list[dict[str, Any]]:
    return [
        {
            "name": s.name,
            "loops": list(s.labels),
            "writes": sorted({label_of(a.buffer) for a in s.accesses if a.writes}),
        }
        for s in model.statements.values()
    ]


def _record(step: Step) -> dict[str, Any]:
    values = ((field.name, getattr(step, field.name), field.default) for field in fields(step))
    return {
        "step": step.kind,
        **{name: dict(value) if name in _MAPPINGS else value for name, value, default in values if value != default},
    }


def _step(record: Any) -> Step:
    if not isinstance(record, dict) or record.get("step") not in _KINDS:
        raise ScheduleError(f"{record!r} is not a step; the steps are {', '.join(_KINDS)}")
    try:
        return _KINDS[record["step"]](**{name: frozen(value) for name, value in record.items() if name != "step"})
    except TypeError as error:
        raise ScheduleError(f"the step {record!r} is damaged: {error}") from None


def frozen(value: Any) -> Any:
    """Lists as tuples, and dicts as tuples of pairs."""
    if isinstance(value, dict):
        return tuple((key, frozen(item)) for key, item in value.items())
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value
