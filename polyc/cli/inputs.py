"""Loading what a command line names: Python functions, the regions of C files, and models."""

from __future__ import annotations

import sys
import traceback
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from itertools import compress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

import polyc
from polyc.deferred import deferred
from polyc.errors import PolycError
from polyc.export.declarations import Signature, evaluate, parse_signature
from polyc.extras import require
from polyc.frontend.c.syntax.preprocessing import preprocess
from polyc.frontend.c.syntax.tokens import included_files
from polyc.ir import FloatMode, Var

if TYPE_CHECKING:
    from polyc.api.graph import Graph
    from polyc.api.programs import Program

onnx_files = deferred("polyc.frontend.onnx.files")


@dataclass(frozen=True)
class PythonInput:
    name: str
    function: FunctionType
    signature: Signature
    mode: FloatMode


@dataclass(frozen=True)
class RegionInput:
    name: str
    program: Program


@dataclass(frozen=True)
class ModelInput:
    name: str
    graph: Graph


Input = PythonInput | RegionInput | ModelInput


def load(options: Namespace) -> list[Input]:
    signatures, loaded = list(options.args), list[Input]()
    mode = FloatMode.of(options.strict, options.fastmath)
    for text in options.inputs:
        path, name = split(text)
        with open(path, "rb"):  # so that every kind of input reports a missing file alike
            suffix = path.suffix.lower()
        if suffix == ".py" and options.jax:
            loaded.append(_jax_function(path, name, signatures.pop(0) if signatures else None))
        elif suffix == ".py":
            loaded.append(_function(path, name, signatures.pop(0) if signatures else None, mode))
        elif suffix == ".c":
            loaded += _regions(path, name, options)
        elif suffix == ".onnx":
            loaded.append(_model(path))
        elif suffix == ".tflite":
            loaded.append(ModelInput(path.stem, polyc.from_tflite(path)))
        else:
            raise PolycError(f"{path}: polyc reads .py, .c, .onnx and .tflite files")
    if signatures:
        raise PolycError("there are more --args than Python functions")
    return loaded


def files(options: Namespace) -> Iterator[str | Path]:
    """Every file that the command reads, once its inputs are loaded."""
    schedules = getattr(options, "schedule", None) or []
    yield from [schedules] if isinstance(schedules, str) else schedules
    yield from filter(None, [getattr(options, "machine", None)])
    for path, _ in map(split, options.inputs):
        yield path
        if path.suffix.lower() == ".c":
            yield from included_files(preprocess(str(path), options.flags))
        elif path.suffix.lower() == ".onnx":
            yield from onnx_files.external_files(path)
    modules = (module for module in list(sys.modules.values()) if isinstance(module, ModuleType))
    yield from filter(None, (vars(module).get("__file__") for module in modules))


def split(text: str) -> tuple[Path, str]:
    """The file, and the name after the colon, if there is one."""
    path, colon, name = text.rpartition(":")
    return (Path(path), name) if colon and name.isidentifier() else (Path(text.removesuffix(":")), "")


def _function(path: Path, name: str, types: str | None, mode: FloatMode) -> PythonInput:
    module = _module(path.resolve())
    found = {key: getattr(value, "py_func", value) for key, value in vars(module).items()}
    functions = {key: value for key, value in found.items() if isinstance(value, FunctionType)}
    own = [key for key, value in functions.items() if value.__module__ == module.__name__ and not key.startswith("_")]
    name = name or (own[0] if len(own) == 1 else "")
    if name not in functions:
        problem = f"{path} has no function named {name}" if name else f"name a function, as in {path}:NAME"
        raise PolycError(f"{problem}; it defines {', '.join(own) or 'none'}")
    code = functions[name].__code__
    if types is None and code.co_argcount > len(functions[name].__defaults__ or ()):
        arguments = ", ".join(code.co_varnames[: code.co_argcount])
        raise PolycError(f'give the types of {name}({arguments}), as in --args "float64[M,N], float"')
    if mode is FloatMode.DEFAULT:  # a jitted function brings its own
        mode = getattr(getattr(module, name), "_mode", mode)
    return PythonInput(name, functions[name], parse_signature(types or ""), mode)


def _jax_function(path: Path, name: str, types: str | None) -> ModelInput:
    """Any callable of the file, as it is: `jax.jit`, `jax.grad` and a model are no plain functions."""
    jax, module = require("jax"), _module(path.resolve())
    if not callable(getattr(module, name, None)):
        raise PolycError(f"{path} has no function named {name}" if name else f"name a function, as in {path}:NAME")
    signature, examples = parse_signature(types or ""), list[Any]()
    if signature.sizes:
        raise PolycError(f"a JAX function is traced at fixed shapes, so write a number for {signature.sizes[0].name}")
    for x in signature.arguments:
        if x is None or x.value is not None:
            examples.append(x and x.value)
        elif x.is_complex or x.is_column_major or x.leading is not None or x.may_overlap:
            raise PolycError("a JAX function takes real arrays, in C order")
        elif not x.weak and jax.dtypes.canonicalize_dtype(x.dtype.numpy) != x.dtype.numpy:
            raise PolycError(f"JAX computes in {x.dtype} only with JAX_ENABLE_X64=1")
        else:
            shape = [evaluate(extent, {}) for extent in x.shape or ()]
            examples.append(jax.ShapeDtypeStruct(shape, x.dtype.numpy, weak_type=x.weak))
    is_open = [isinstance(x, jax.ShapeDtypeStruct) for x in examples]

    def function(*arrays: Any) -> Any:
        rest = iter(arrays)
        result = getattr(module, name)(*(next(rest) if opened else x for x, opened in zip(examples, is_open)))
        leaves = jax.tree.leaves(result)
        return leaves[0] if len(leaves) == 1 else tuple(leaves)

    try:
        return ModelInput(name, polyc.from_jax(function, *compress(examples, is_open)))
    except (TypeError, ValueError, IndexError) as error:
        raise PolycError(f"tracing {name} with --args {types or ''!r} raised {type(error).__name__}: {error}") from None


@cache
def _module(path: Path) -> ModuleType:
    """The file, run as a module that can import its neighbours."""
    spec = spec_from_file_location(f"polyc_input_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        spec.loader.exec_module(module)
    except SyntaxError as error:
        raise PolycError(f"{Path(error.filename or path).name}, line {error.lineno}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path.name}, line {lines[-1]}" if lines else path.name
        raise PolycError(f"{place}: running the file raised {type(error).__name__}: {error}") from None
    return module


def _regions(path: Path, name: str, options: Namespace) -> list[RegionInput]:
    programs = polyc.from_c(
        path, options.flags, strict=options.strict, fastmath=options.fastmath, symbolic=bool(options.sizes)
    )
    owners = [program.translation.function.name for program in programs]
    # Several regions of one function are numbered.
    names = [f"{x}_{owners[: k + 1].count(x)}" if owners.count(x) > 1 else x for k, x in enumerate(owners)]
    chosen = [
        RegionInput(own, program) for own, owner, program in zip(names, owners, programs) if name in ("", own, owner)
    ]
    if not chosen:
        raise PolycError(f"{path} has no '#pragma scop' region{f' in a function named {name}' if name else ''}")
    return chosen


def _model(path: Path) -> ModelInput:
    graph = polyc.from_onnx(path)
    if not isinstance(graph, polyc.Graph):
        cure = "fix that input with polyc.from_onnx(path, constants=...) in Python"
        raise PolycError(f"the shapes inside {path} depend on the value of an input; {cure}")
    return ModelInput(path.stem, graph)


def size_names(item: Input) -> list[str]:
    """What --sizes may name."""
    if isinstance(item, ModelInput):
        return list(
            dict.fromkeys(size for tensor in item.graph.inputs for size in tensor.shape if isinstance(size, str))
        )
    if isinstance(item, RegionInput):
        params = item.program.translation.function.params
        return [param.name for param in params if isinstance(param, Var) and param.dtype.is_integer]
    pairs = zip(item.function.__code__.co_varnames, item.signature.arguments)
    integers = [name for name, x in pairs if x and x.is_open_integer]
    return list(dict.fromkeys([*(size.name for size in item.signature.sizes), *integers]))


def check_sizes(items: list[Input], given: dict[str, int]) -> None:
    known = dict.fromkeys(name for item in items for name in size_names(item))
    if unknown := [name for name in given if name not in known]:
        raise PolycError(f"there is no size named {unknown[0]}; the sizes are {', '.join(known) or 'all constant'}")


def read_text(path: str) -> str:
    return Path(path).read_text("utf-8-sig", "replace")
