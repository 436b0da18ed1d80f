"""The views of programs and schedules: what `polyc.poly` knows, handed to `polyc.viz`.

The classes that are drawn import this module, so it cannot name them in annotations.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from polyc.hardware import Machine
from polyc.ir.printer import to_text
from polyc.poly.instances import enumeration
from polyc.poly.instances.downscaling import orders, unsplit
from polyc.poly.plan import Plan
from polyc.poly.steps.arguments import whole_number
from polyc.viz import loops, markup
from polyc.viz.picture import View, text_view
from polyc.viz.roofline import Entry, roofline_view
from polyc.viz.space import space_of
from polyc.viz.space_figure import paint_space

#: Unless they are asked for: the statements that are drawn, and the steps that each get a frame.
_MOST_STATEMENTS, _MOST_STEPS = 9, 8
_LARGEST_SIZE, _LONGEST_TITLE = 64, 110


def gallery_of(subject: Any) -> str | None:
    """The set of views that an object has, which its class names in `_gallery`."""
    return getattr(type(subject), "_gallery", None)


def space(schedule: Any, **options: Any) -> View:
    """The schedule as it stands."""
    return _space("Iteration space", schedule, [schedule._plan], **options)


def change(schedule: Any, **options: Any) -> View:
    """The source beside the schedule, with the steps between them if they are few."""
    if not schedule.steps:
        return space(schedule, **options)
    is_short = len(schedule.steps) <= _MOST_STEPS
    plans = _history(schedule) if is_short else [schedule.program.schedule()._plan, schedule._plan]
    return _space("Iteration space", schedule, plans, True, **options)


def steps(schedule: Any, **options: Any) -> View:
    """The source, and the schedule after each step."""
    return _space("Steps", schedule, _history(schedule), **options)


def refusal(refused: Any, *, size: int | None = None, **options: Any) -> View:
    before = refused.schedule._plan.holding(refused.error.witness[0].statement)
    illegal, violation = enumeration.refused_plan(before, refused.step)
    source = Plan.source_order(unsplit(illegal.scop))
    shown = {before: _title(before, 0)} if orders(before, source.scop) else {}
    shown[illegal] = f"{refused.step}, which is illegal"
    listed = enumeration.enumerate_refusal(
        source.scop, [source, *shown], violation, refused.error.witness, _checked_size(size)
    )
    captions = [(title, loops.outline(plan)) for plan, title in shown.items()]
    fault = "could run at the same time" if violation.concurrent else "would swap their order"
    note = f"The thick arrow joins {' and '.join(f'{w.statement}{w}' for w in refused.error.witness)}, which {fault}."
    drawn = space_of(listed, captions, [note], **options)
    return View(
        "Illegal step",
        lambda: markup.preformatted(str(refused.error)) + drawn.html(),
        lambda: paint_space(drawn, drawn.frames),
        lambda: str(refused.error),
    )


def tree(schedule: Any) -> View:
    return loops.tree_view(schedule._plan)


def dependences(program: Any) -> View:
    return loops.dependence_view(program.statements, program.dependences)


def roofline(
    subject: Any,
    *,
    args: Sequence[Any] | None = None,
    measured: Mapping[str, float] | None = None,
    machine: Machine | None = None,
) -> View:
    """With `args`, each schedule is compiled and timed on them. `measured` gives seconds by name instead."""
    if isinstance(subject, list | tuple):
        subject = {f"{number}: {_name(item)}": item for number, item in enumerate(subject)}
    named = (
        {str(name): item for name, item in subject.items()}
        if isinstance(subject, Mapping)
        else {_name(subject): subject}
    )
    seconds = {name: float(value) for name, value in (measured or {}).items()}
    if not named or not all(gallery_of(item) in ("schedule", "kernel", "estimate") for item in named.values()):
        raise TypeError("a roofline needs one or more schedules, kernels or estimates")
    if not seconds.keys() <= named.keys() or not all(value > 0 for value in seconds.values()):
        raise ValueError(f"`measured` must give positive seconds for some of {', '.join(map(repr, named))}")
    estimates = {}
    for name, item in named.items():
        schedule = item.schedule if gallery_of(item) == "kernel" else item
        estimates[name] = schedule.estimate(machine) if gallery_of(schedule) == "schedule" else schedule
        if args is not None and name not in seconds and gallery_of(item) != "estimate":
            seconds[name] = (item if gallery_of(item) == "kernel" else item.compile()).bench(*args).seconds
    entries = [Entry(name, e.flops, e.bytes, e.bound, e.seconds, seconds.get(name)) for name, e in estimates.items()]
    widest = max(estimates.values(), key=lambda estimate: estimate.machine.peak_flops(estimate.element_bytes))
    return roofline_view(entries, widest.machine, widest.element_bytes)


def _space(
    title: str,
    schedule: Any,
    plans: Sequence[Plan],
    only_ends: bool = False,
    /,
    *,
    size: int | None = None,
    statements: Sequence[str] | None = None,
    code: bool = True,
    **options: Any,
) -> View:
    source, notes = schedule.program.schedule()._plan, []
    if not orders(plans[-1], source.scop):
        source = Plan.source_order(unsplit(plans[-1].scop))
        plans = [plan for plan in plans if orders(plan, source.scop)]
        notes.append("Steps rewrote the statements. The picture is of the new ones, and starts after those steps.")
    everything = source.scop.statements
    wanted = [statements] if isinstance(statements, str) else statements
    if wanted is None:
        wanted = sorted(everything, key=lambda name: -len(everything[name].iterators))[:_MOST_STATEMENTS]
    for name in (name for name in wanted if name not in everything):
        raise ValueError(f"there is no statement {name!r}; the statements are {', '.join(everything)}")
    if len(set(wanted)) < len(everything):
        notes.append(f"{len(set(wanted))} of the {len(everything)} statements are drawn, as if they were alone.")
    if any(nest.loop.lock_step for nest in schedule._plan.tree.nests):
        notes.append("Vector and unrolled loops are drawn one iteration at a time.")
    names = [name for name in everything if name in wanted]
    listed = enumeration.enumerate_plans(source.scop, [source, *plans], names, _checked_size(size))
    if not listed.statements:
        return text_view(title, "No statement has an instance to draw.")
    done = [0, *(len(plan.steps) for plan in plans)]
    captions = [(_title(plan, earlier), _code(schedule, plan)) for plan, earlier in zip(plans, done)]
    drawn = space_of(listed, captions, notes, **options)
    stills = drawn.frames
    if only_ends and len(stills) > 1:
        stills = [stills[0], replace(stills[-1], title=_title(plans[-1], 0))]
    return View(title, drawn.html, lambda: paint_space(drawn, stills, code), drawn.text)


def _history(schedule: Any) -> list[Plan]:
    return list(accumulate(schedule.steps, Plan.apply, initial=schedule.program.schedule()._plan))


def _title(plan: Plan, earlier: int) -> str:
    """The steps after so many earlier ones."""
    calls = list(map(str, plan.steps[earlier:]))
    text = ".".join(calls)
    return f"{len(calls)} steps" if len(calls) > 1 and len(text) > _LONGEST_TITLE else text or "source order"


def _code(schedule: Any, plan: Plan) -> str:
    job = schedule.program._job.branch(schedule._machine(None), given=plan)
    return to_text(job.output("loops").body)


def _name(item: Any) -> str:
    schedule = item.schedule if gallery_of(item) == "kernel" else item
    return _title(schedule._plan, 0) if gallery_of(schedule) == "schedule" else getattr(item, "name", "")


def _checked_size(size: int | None) -> int | None:
    return None if size is None else whole_number(size, "the size of a picture", 2, _LARGEST_SIZE)
