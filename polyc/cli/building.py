"""`polyc compile`."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import polyc
from polyc.cli import inputs
from polyc.cli.inputs import Input, ModelInput, PythonInput
from polyc.errors import PolycError
from polyc.export import routines
from polyc.export.exporter import Export, Exportable
from polyc.export.objects import Destination
from polyc.export.text.names import c_identifier
from polyc.hardware import Machine


def run(options: Namespace) -> None:
    machine = Machine.from_json(Path(options.machine).read_bytes()) if options.machine else None
    destination = Destination(options.cpu, options.target, options.threads, machine)
    destination.described()  # a wrong CPU is reported before any long work
    if options.prefix and not (options.prefix.isascii() and options.prefix.isidentifier()):
        raise PolycError(f"the prefix {options.prefix!r} cannot begin a name in C")
    if options.output == "-" and not options.emit:
        raise PolycError("'-o -' prints the stages that --emit names, and there are none")
    schedules = [read_schedule(path) for path in options.schedule]
    loaded = inputs.load(options)
    if schedules and len(schedules) != len(loaded):
        raise PolycError(f"give --schedule once for each of the {len(loaded)} functions, with 'auto' for polyc's own")
    inputs.check_sizes(loaded, dict(options.sizes))
    pairs = zip(loaded, schedules or [None] * len(loaded))
    items = [_exportable(item, steps, options, destination).named(item.name) for item, steps in pairs]
    if len(items) == 1 and options.name:
        items = [items[0].named(options.name)]
    name = options.name or (loaded[0].name if len(loaded) == 1 else inputs.split(options.inputs[0])[0].stem)
    export = Export(c_identifier(name), items, destination, options.prefix)
    if options.output == "-":
        print("\n".join(map(export.text, options.emit)))
    else:
        paths = export.write(options.output, options.emit, options.target is None, inputs.files(options))
        print(*paths, sep="\n")


def read_schedule(path: str) -> str | None:
    return None if path == "auto" else inputs.read_text(path)


def _exportable(item: Input, steps: str | None, options: Namespace, destination: Destination) -> Exportable:
    sizes = {name: value for name, value in options.sizes if name in inputs.size_names(item)}
    if isinstance(item, ModelInput):
        model = polyc.compile(
            item.graph, options.strict, options.threads, fastmath=options.fastmath, machine=destination.described()
        )
        model = model.with_schedules(steps) if steps else model
        exportable = Exportable.of_model(model.plan, model.options.machine, model.options.schedules)
    else:
        if isinstance(item, PythonInput):
            routine = routines.declared_routine(item.function, item.signature, item.mode, sizes)
        else:
            routine = routines.translated_routine(item.program.translation)
        exportable = Exportable(routine, {} if steps is None else {0: steps})
    return replace(exportable, routine=routines.expecting(exportable.routine, sizes))
