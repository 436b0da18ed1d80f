"""The commands, their options and their help."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from collections.abc import Collection
from math import inf
from typing import Any

from polyc.deferred import deferred
from polyc.version import VERSION

# They know the names of the stages, and load only if an option names one.
pipeline = deferred("polyc.driver.pipeline")
exporter = deferred("polyc.export.exporter")

_SYNONYMS = {"assembly": "asm", "ll": "llvm", "llvm-ir": "llvm", "s": "asm"}

_INPUTS = """\
inputs:
  kernels.py:name   a Python function, with --args; the name may be left out if the file has only one
  model.py:name     with --jax, a JAX function, with --args
  model.onnx        an ONNX model
  model.tflite      a TFLite model
  file.c[:name]     the '#pragma scop' regions of a C file, or those of one function

argument types, for --args:
  float64[M,K]         an array in C order. Extents are names, numbers, or sums and products such as N+2
  float32[M,K]:F       in Fortran order
  float64[M,K]:ld=lda  with a leading dimension; also :F:ld=lda
  float64[N]:overlap   may share memory with the others that are marked so
  int, float, int32    a scalar; int=3 makes it a constant
"""


def command_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="polyc", description="A polyhedral optimizer for Python loops, C loop nests and models."
    )
    parser.add_argument("--version", action="version", version=f"polyc {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, summary: str, handler: tuple[str, str], example: str, has_input: bool = True) -> Any:
        epilog = (_INPUTS + "\n" if has_input else "") + f"example:\n  polyc {name} {example}"
        description, layout = f"{summary[0].upper()}{summary[1:]}.", RawDescriptionHelpFormatter
        sub = commands.add_parser(name, help=summary, description=description, epilog=epilog, formatter_class=layout)
        sub.set_defaults(handler=handler)
        if has_input:
            _input_options(sub, several=name == "compile")
        sub.add_argument("--threads", metavar="N", type=positive, help="the most threads to use (default: all CPUs)")
        return sub

    matmul = 'kernels.py:matmul --args "float64[M,K], float64[K,N], float64[M,N]"'
    sub = command(
        "compile", "write a header and libraries that need no Python", ("building", "run"), f"{matmul} -o out"
    )
    sub.add_argument(
        "-o", "--output", metavar="DIR", default=".", help="the folder to write to; '-' prints --emit alone"
    )
    sub.add_argument("--name", help="the library's name (default: the function's, or for several the file's)")
    sub.add_argument("--prefix", default="", help="put this before the name of every C function")
    sub.add_argument("--cpu", metavar="NAME", help="the oldest CPU to run on, such as x86-64-v3 (default: this one)")
    sub.add_argument("--target", metavar="TRIPLE", help="write an object file for, say, aarch64-linux-gnu")
    sub.add_argument("--machine", metavar="FILE", help="tile for the computer in a file from 'polyc machine --json'")
    sub.add_argument("--schedule", metavar="FILE", action="append", default=[], help="saved steps; once for each input")
    sub.add_argument(
        "--emit",
        metavar="STAGE",
        action="extend",
        default=[],
        type=stages,
        help="also write graph, isl, c or any stage of 'polyc show', such as loops, llvm or asm",
    )

    commands.add_parser("cc", help="stand in for cc, and optimize each '#pragma scop' region")

    sub = command(
        "show", "print the scheduled loops, and the reasons for them", ("inspecting", "show"), "lu.c -DN=1000"
    )
    sub.add_argument("--schedule", metavar="FILE", help="show saved steps in place of the automatic ones")
    sub.add_argument("-o", "--output", metavar="PAGE", help="draw it all on one HTML page")
    forms = sub.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="print the steps and the estimate as JSON")
    forms.add_argument(
        "--stage", metavar="NAME", type=stage, help="print one stage of the compiler, such as model, loops or asm"
    )

    sub = command(
        "bench", "check a kernel on random data, and time it", ("inspecting", "bench"), f"{matmul} --sizes M=64"
    )
    sub.add_argument("--schedule", metavar="FILE", help="time saved steps in place of the automatic ones")
    sub.add_argument("--json", action="store_true", help="print the figures as JSON")

    sub = command(
        "tune", "search for the fastest schedule by measuring", ("inspecting", "tune"), f"{matmul} -o steps.json"
    )
    sub.add_argument("--seconds", metavar="S", type=duration, default=30.0, help="how long to search (default: 30)")
    sub.add_argument("-o", "--output", metavar="FILE", help="save the steps, for --schedule")
    sub.add_argument("--json", action="store_true", help="print the steps and the figures as JSON")

    sub = command("machine", "describe this computer", ("inspecting", "machine"), "--json > node.json", has_input=False)
    sub.add_argument("--recalibrate", action="store_true", help="measure it again")
    sub.add_argument("--json", action="store_true", help="print it as JSON, for --machine")
    return parser


def _input_options(parser: ArgumentParser, several: bool) -> None:
    each = "; once for each Python function" if several else ""
    parser.add_argument("inputs", metavar="INPUT", nargs="+" if several else 1, help="see below")
    parser.add_argument(
        "--args", metavar="TYPES", action="append", default=[], help=f"the types of the arguments{each}"
    )
    parser.add_argument("--jax", action="store_true", help="the Python functions are written in JAX")
    meaning = "typical values of sizes and integers, to schedule for" if several else "values of sizes and integers"
    parser.add_argument("--sizes", metavar="N=VALUE,...", action="extend", default=[], type=sizes, help=meaning)
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--strict", action="store_true", help="keep each floating-point operation, in order")
    modes.add_argument("--fastmath", action="store_true", help="fuse and reorder products, and use reciprocals")
    for flag, value in {"-D": "NAME[=VALUE]", "-I": "DIR"}.items():
        as_flag = flag.__add__
        parser.add_argument(
            flag, metavar=value, dest="flags", action="append", default=[], type=as_flag, help="for C files"
        )


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def duration(text: str) -> float:
    if not 0 < float(text) < inf:
        raise ArgumentTypeError(f"{text!r} is not a positive number of seconds")
    return float(text)


def sizes(text: str) -> list[tuple[str, int]]:
    pairs = [[part.strip() for part in item.split("=")] for item in text.split(",")]
    if not all(len(pair) == 2 and pair[0] and pair[1].isdecimal() for pair in pairs):
        raise ArgumentTypeError(f"{text!r} is not like M=1000,N=64")
    return [(name, int(value)) for name, value in pairs]


def stage(text: str) -> str:
    return _stage_among(("graph", *pipeline.STAGE_NAMES), text)


def stages(text: str) -> list[str]:
    return [_stage_among(exporter.STAGES, name) for name in text.split(",")]


def _stage_among(known: Collection[str], text: str) -> str:
    name = text.strip().lower()
    name = _SYNONYMS.get(name, name)
    if name not in known:
        raise ArgumentTypeError(f"there is no stage {name!r}; choose from {', '.join(known)}")
    return name
