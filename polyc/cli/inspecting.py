"""`polyc show`, `bench`, `tune` and `machine`."""

from __future__ import annotations

import json
import os
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polyc
from polyc.call import comparison, timing
from polyc.call.contract import Contract
from polyc.cli import examples, inputs
from polyc.cli.inputs import ModelInput, PythonInput, RegionInput
from polyc.errors import PolycError
from polyc.export import publishing

if TYPE_CHECKING:
    from polyc.api.kernel import Kernel
    from polyc.api.programs import Program
    from polyc.api.schedule import Schedule


@dataclass(frozen=True)
class _Subject:
    name: str
    program: Program
    arguments: list[Any]


def show(options: Namespace) -> None:
    if model := _model(options):
        return _show_model(model, options)
    if options.stage == "graph":
        raise PolycError("only a model has a graph; try the stage 'source'")
    schedules = {subject.name: _schedule(subject, options) for subject in _subjects(options)}
    if options.output:
        _write_page(_only(schedules, "-o draws"), options.output)
    if options.json:
        _print_json([{"name": name, **_described(schedule)} for name, schedule in schedules.items()])
    elif options.stage:
        _print_stage({name: schedule._job(polyc.machine()).text(options.stage) for name, schedule in schedules.items()})
    elif not options.output:
        print("\n\n".join(f"{schedule}\n\n{schedule.explain()}" for schedule in schedules.values()))


def bench(options: Namespace) -> None:
    if model := _model(options):
        return _bench_model(model, options)
    rows = [_measured(subject, _schedule(subject, options)) for subject in _subjects(options)]
    _print_json(rows) if options.json else print(*map(_summary, rows), sep="\n")


def tune(options: Namespace) -> None:
    if _model(options):
        raise PolycError("tune takes a Python function or a C region; tune a model's kernels from Python, one by one")
    subject = _only({subject.name: subject for subject in _subjects(options)}, "tune takes")
    schedule = polyc.tune(subject.program, *subject.arguments, seconds=options.seconds)
    if options.output:
        with publishing.staged_file(Path(options.output)) as draft:
            draft.write_text(schedule.to_json() + "\n", "utf-8")
    row = _measured(subject, schedule)
    _print_json([row]) if options.json else print(f"{schedule}\n\n{_summary(row)}")


def machine(options: Namespace) -> None:
    here = polyc.machine(options.threads, recalibrate=options.recalibrate)
    rows = {
        "cpu": f"{here.cpu} ({here.triple})",
        "cores": f"{here.cores} at {here.frequency / 1e9:.1f} GHz",
        "vectors": f"{here.vector_registers} registers of {here.vector_bits} bits",
        "peak": f"{here.peak_flops(8) / 1e9:.0f} GFLOP/s in float64, {here.peak_flops(4) / 1e9:.0f} in float32",
        **{
            c.name: f"{c.size >> 10} KiB{', shared' * c.shared}, {c.bandwidth / 1e9:.0f} GB/s to one core"
            for c in here.caches
        },
        "memory": f"{here.memory_bandwidth / 1e9:.0f} GB/s, {here.core_memory_bandwidth / 1e9:.0f} to one core",
    }
    print(here.to_json() if options.json else "\n".join(f"{name:8} {text}" for name, text in rows.items()))


def _load(options: Namespace) -> list[inputs.Input]:
    if options.threads:
        os.environ["POLYC_NUM_THREADS"] = str(options.threads)
    loaded = inputs.load(options)
    inputs.check_sizes(loaded, dict(options.sizes))
    if output := getattr(options, "output", None):
        publishing.protect(inputs.files(options), [output])
    return loaded


def _model(options: Namespace) -> ModelInput | None:
    item = _load(options)[0] if options.jax or options.inputs[0].lower().endswith((".onnx", ".tflite")) else None
    return item if isinstance(item, ModelInput) else None


def _subjects(options: Namespace) -> Iterator[_Subject]:
    for item in _load(options):
        if isinstance(item, PythonInput):
            arguments = examples.for_function(item, dict(options.sizes))
            program = polyc.program(item.function, *arguments, strict=item.mode.is_strict, fastmath=item.mode.is_fast)
            yield _Subject(item.name, program, arguments)
        elif isinstance(item, RegionInput):
            yield _Subject(item.name, item.program, examples.for_region(item, dict(options.sizes)))


def _schedule(subject: _Subject, options: Namespace) -> Schedule:
    program = subject.program
    return program.replay(inputs.read_text(options.schedule)) if options.schedule else program.autoschedule()


def _only(named: dict[str, Any], command: str) -> Any:
    if len(named) > 1:
        raise PolycError(f"{command} one region; pick one of {', '.join(named)}, as in file.c:NAME")
    return next(iter(named.values()))


def _described(schedule: Schedule) -> dict[str, Any]:
    estimate = schedule.estimate()
    figures = {name: getattr(estimate, name) for name in ("seconds", "flops", "intensity", "bound")}
    return {"schedule": json.loads(schedule.to_json()), "estimate": {**figures, "bytes": dict(estimate.bytes)}}


def _measured(subject: _Subject, schedule: Schedule) -> dict[str, Any]:
    """Python would take hours at these sizes, so the reference is the program compiled in source order."""
    kernel, plain = schedule.compile(), subject.program.schedule().compile(threads=1)

    def call(which: Kernel, operands: tuple[Any, ...]) -> Any:
        return which(*operands)

    contract = Contract(subject.program.translation)
    comparison.check(contract, subject.arguments, partial(call, kernel), partial(call, plain), "the source order")
    time, described = kernel.bench(*subject.arguments), _described(schedule)
    figures = {**asdict(time), "threads": kernel.threads, "gflops": described["estimate"]["flops"] / time.seconds / 1e9}
    return {"name": subject.name, **figures, **described}


def _summary(row: dict[str, Any]) -> str:
    time = timing.Timing(row["seconds"], row["median"], row["calls"])
    return f"{row['name']}: {time}; {row['gflops']:.1f} GFLOP/s on {row['threads']} thread{'s' * (row['threads'] > 1)}"


def _compiled(item: ModelInput, options: Namespace, **settings: Any) -> Any:
    model = polyc.compile(item.graph, options.strict, fastmath=options.fastmath, **settings)
    return model.with_schedules(inputs.read_text(options.schedule)) if options.schedule else model


def _show_model(item: ModelInput, options: Namespace) -> None:
    model = _compiled(item, options, machine=polyc.machine())
    groups = [list(launch.origins) for launch in model.plan.launches]
    if options.output:
        _write_page(item.graph, options.output)
    if options.json:
        _print_json([{"name": item.name, "nodes": len(item.graph.nodes), "kernels": groups}])
    elif options.stage == "graph":
        print(model.graph)
    elif options.stage:
        _print_stage({f"kernel {k.number}: {', '.join(k.nodes)}": k._job.text(options.stage) for k in model.kernels})
    elif not options.output:
        print(model.graph, *(f"kernel {number}: {', '.join(nodes)}" for number, nodes in enumerate(groups)), sep="\n")


def _bench_model(item: ModelInput, options: Namespace) -> None:
    model, arguments = _compiled(item, options), examples.for_model(item, dict(options.sizes))
    comparison.compare_results(item.name, model(*arguments), item.graph.evaluate(*arguments), "NumPy")
    time, profile = timing.measure(partial(model, *arguments), lambda: None), model.profile(*arguments)
    gflops = sum(kernel.flops for kernel in profile) / time.seconds / 1e9
    row = {"name": item.name, **asdict(time), "threads": model.threads, "gflops": gflops}
    _print_json([{**row, "kernels": list(map(asdict, profile))}]) if options.json else print(
        f"{profile}\n{_summary(row)}"
    )


def _write_page(subject: Any, path: str) -> None:
    with publishing.staged_file(Path(path)) as draft:
        polyc.report(subject, draft)


def _print_stage(texts: dict[str, str]) -> None:
    """Several kernels each get a heading."""
    print(*(f"# {name}\n{text}" if len(texts) > 1 else text for name, text in texts.items()), sep="\n\n")


def _print_json(rows: list[dict[str, Any]]) -> None:
    """One object; or a list of them, for a file with several regions."""
    print(json.dumps(rows[0] if len(rows) == 1 else rows, indent=2))
