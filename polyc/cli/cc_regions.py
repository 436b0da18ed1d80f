"""The part of `polyc cc` that compiles the regions of one file."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from polyc.backend.target import CPUS, architecture
from polyc.driver.lock import compiling
from polyc.errors import InternalError, PolycError, UnsupportedError
from polyc.export.llvm.host import feature_mask
from polyc.export.objects import Destination, kernel_object, needs_runtime, runtime_object
from polyc.export.text.splicing import Linkage, splice
from polyc.frontend.c.outlining import Version, outline
from polyc.frontend.c.syntax.preprocessing import inspect_compiler
from polyc.frontend.c.syntax.regions import Region, find_regions
from polyc.frontend.c.syntax.unit import Unit
from polyc.hardware import Machine
from polyc.ir import FloatMode
from polyc.ir.analysis.work import is_large
from polyc.source import Location

_COVERAGE = ("--coverage", "-coverage", "-ftest-coverage")
_NO_FAST_MATH = ("-fno-fast-math", "-fno-unsafe-math-optimizations", "-fno-associative-math", "-fno-reciprocal-math")


def compile_regions(
    text: str, flags: Sequence[str], options: argparse.Namespace, is_assembly: bool
) -> tuple[str, list[bytes]] | None:
    """The file's new text and the objects that it needs, or None if a required region could not be compiled."""
    # A kernel counts no lines, so it is built under coverage only on demand.
    dialect, triple = inspect_compiler([flag for flag in flags if not (options.polyc_require and flag in _COVERAGE)])
    try:
        unit = Unit(text, dialect)
    except UnsupportedError as error:
        _complain(error, error.location, options)
        return None if options.polyc_require else (text, [])
    images: dict[str, bytes] = {}
    results: list[tuple[Region, list[tuple[Version, Linkage]]]] = []
    for region in find_regions(unit):
        compiled: list[tuple[Version, Linkage]] = []
        try:
            if is_assembly:
                raise UnsupportedError("-S cannot hold a compiled region: use -c, or 'polyc show'", region.location)
            with compiling():
                versions = outline(region, _mode(flags, options.polyc_strict))
            destination = _destination(flags, triple, options)
            functions = [replace(each.function, exact_shapes=each.has_exact_shapes) for each in versions]
            kernels = [kernel_object(function, destination) for function in functions]
            images |= {**dict(kernels), "runtime": runtime_object(destination)}
            machine = destination.described()
            for version, (symbol, image) in zip(versions, kernels):
                large = is_large(version.function, machine)
                linkage = Linkage(symbol, feature_mask(machine), large, options.polyc_threads, needs_runtime(image))
                compiled.append((version, linkage))
            if options.polyc_verbose:
                _say(region.location, "note", "compiled " + " and ".join(map(_sizes, versions)))
        except (UnsupportedError, InternalError) as error:
            _complain(error, region.location, options)
        results.append((region, compiled))
    if options.polyc_require and not all(compiled for _, compiled in results):
        return None
    return splice(unit, results), list(images.values())


def _destination(flags: Sequence[str], triple: str, options: argparse.Namespace) -> Destination:
    """Code is tested against the CPU before it runs, so a `-march` that polyc does not know can be passed over."""
    named = [flag.partition("=")[2] for flag in flags if flag.startswith(("-march=", "-mcpu="))]
    cpu = options.polyc_cpu or next((name for name in reversed(named) if name in CPUS[architecture(triple)]), None)
    machine = Machine.from_json(Path(options.polyc_machine).read_bytes()) if options.polyc_machine else None
    destination = Destination(cpu, triple, options.polyc_threads, machine)
    try:
        destination.described()
    except UnsupportedError as error:  # a mistake in the options, and no fault of the region's
        raise PolycError(str(error)) from None
    return destination


def _sizes(version: Version) -> str:
    return "for " + (", ".join(f"{name.spelling}={value}" for name, value in version.constants.items()) or "any sizes")


def _complain(error: UnsupportedError | InternalError, region: Location, options: argparse.Namespace) -> None:
    place, cause = region, f"polyc failed: {error}"
    if isinstance(error, UnsupportedError):
        place, cause = error.location if error.line else region, error.cause
    outcome = "" if options.polyc_require else f"; the region at line {region.line} is left to the C compiler"
    _say(place, "error" if options.polyc_require else "warning", f"{cause}{outcome}")
    if place.text.strip():
        print(f"    {place.text.strip()}", file=sys.stderr)


def _say(place: Location, severity: str, message: str) -> None:
    print(f"{place.file}:{place.line}: {severity}: {message} [polyc]", file=sys.stderr)


def _mode(flags: Sequence[str], strict: bool) -> FloatMode:
    """As in gcc, the last -O counts, and the last of -ffast-math and its opposites overrules it.

    Only the strict mode fuses nothing, as -ffp-contract=off demands.
    """
    if strict or [flag for flag in flags if flag.startswith("-ffp-contract=")][-1:] == ["-ffp-contract=off"]:
        return FloatMode.STRICT
    levels = [flag for flag in flags if flag.startswith("-O")]
    choices = levels + [flag for flag in flags if flag == "-ffast-math" or flag in _NO_FAST_MATH]
    return FloatMode.of(fastmath=bool(choices) and choices[-1] in ("-Ofast", "-ffast-math"))
