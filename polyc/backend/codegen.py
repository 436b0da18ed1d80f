"""Running LLVM: from text to optimized text, assembly or an object file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from polyc.backend.emit import Emitted, emit
from polyc.backend.target import target_machine
from polyc.errors import InternalError
from polyc.hardware import Machine
from polyc.ir import Buffer, External, Fault, Function, Var

#: The symbol of the kernel in what `compile_function` makes.
ENTRY = "polyc_kernel"

_Pipeline = Callable[[llvm.ModuleRef, llvm.TargetMachine], None]


@dataclass(frozen=True)
class ObjectCode:
    """An object file that defines `ENTRY`, the faults that its result refers to, and its parameters.

    It holds no address: the routines of its `externals` are found when it is loaded.
    """

    image: bytes
    faults: tuple[Fault, ...]
    params: tuple[Buffer | Var, ...] = ()
    externals: tuple[External, ...] = ()


def compile_function(function: Function, machine: Machine) -> ObjectCode:
    return compile_emitted(emit(function, machine, ENTRY), function.params, machine)


def compile_emitted(emitted: Emitted, params: tuple[Buffer | Var, ...], machine: Machine) -> ObjectCode:
    with _prepared([emitted.text], machine, [ENTRY], _simplify_functions) as (module, generator):
        return ObjectCode(generator.emit_object(module), emitted.faults, params, emitted.externals)


def llvm_text(function: Function, machine: Machine) -> str:
    """The function in LLVM IR, after optimization."""
    with _prepared([emit(function, machine, ENTRY).text], machine, [ENTRY], _simplify_functions) as (module, _):
        return str(module)


def assembly_text(function: Function, machine: Machine) -> str:
    with _prepared([emit(function, machine, ENTRY).text], machine, [ENTRY], _simplify_functions) as (module, generator):
        return generator.emit_assembly(module)


def compile_text(texts: Sequence[str], machine: Machine, exports: Sequence[str], optimize: bool = True) -> bytes:
    """Link LLVM modules into one position-independent object file, in which only `exports` can be seen."""
    with _prepared(texts, machine, exports, _optimize_module if optimize else None) as (module, generator):
        return generator.emit_object(module)


def module_text(texts: Sequence[str], machine: Machine, exports: Sequence[str]) -> str:
    with _prepared(texts, machine, exports, _optimize_module) as (module, _):
        return str(module)


def module_assembly(texts: Sequence[str], machine: Machine, exports: Sequence[str]) -> str:
    with _prepared(texts, machine, exports, _optimize_module) as (module, generator):
        return generator.emit_assembly(module)


@contextmanager
def _prepared(
    texts: Sequence[str], machine: Machine, exports: Sequence[str], pipeline: _Pipeline | None
) -> Iterator[tuple[llvm.ModuleRef, llvm.TargetMachine]]:
    # A context of its own takes the module's types and constants with it when it goes.
    with target_machine(machine, 2 if pipeline else 0) as generator, llvm.create_context() as context:
        header = f'target triple = "{generator.triple}"\ntarget datalayout = "{generator.target_data}"\n'
        with _parse(header + texts[0], context) as module:
            for text in texts[1:]:
                module.link_in(_parse(header + text, context))
            for symbol in (*module.functions, *module.global_variables):
                if not symbol.is_declaration and symbol.name not in exports and not symbol.name.startswith("llvm."):
                    symbol.linkage = "internal"
            if pipeline:
                pipeline(module, generator)
            yield module, generator


def _parse(text: str, context: llvm.ContextRef) -> llvm.ModuleRef:
    """LLVM aborts on a malformed module, so each is verified first."""
    module = None
    try:
        module = llvm.parse_assembly(text, context)
        module.verify()
    except RuntimeError as error:
        if module is not None:
            module.close()
        raise InternalError(f"malformed LLVM IR: {error}") from None
    return module


def _simplify_functions(module: llvm.ModuleRef, generator: llvm.TargetMachine) -> None:
    """SROA, CSE, GVN, LICM and instcombine: all that a kernel gains from -O2, in two thirds of the time."""
    for function in module.functions:
        if not function.is_declaration:
            _run_passes(llvm.PassBuilder.getFunctionPassManager, function, generator)


def _optimize_module(module: llvm.ModuleRef, generator: llvm.TargetMachine) -> None:
    """The whole of -O2, which also inlines the runtime's small functions and drops those that are not used."""
    _run_passes(llvm.PassBuilder.getModulePassManager, module, generator)


def _run_passes(make: Callable[[llvm.PassBuilder], Any], unit: Any, generator: llvm.TargetMachine) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = options.loop_interleaving = False
    with options, llvm.create_pass_builder(generator, options) as builder:
        passes = make(builder)
        passes.run(unit, builder)
        # `close` frees nothing in llvmlite 0.50, whose pass managers inherit an empty `_dispose` first.
        llvm.NewPassManager._dispose(passes)
        passes.detach()
