"""Running LLVM: from text to optimized text, assembly or an object file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import llvmlite.binding as llvm

from polyc.backend.emit import emit
from polyc.backend.target import target_machine
from polyc.errors import InternalError
from polyc.hardware import Machine
from polyc.ir import Buffer, Fault, Function, Var

#: The symbol of the kernel in what `compile_function` makes.
ENTRY = "polyc_kernel"


@dataclass(frozen=True)
class ObjectCode:
    """An object file that defines `ENTRY`, the faults that its result refers to, and its parameters."""

    image: bytes
    faults: tuple[Fault, ...]
    params: tuple[Buffer | Var, ...] = ()


def compile_function(function: Function, machine: Machine) -> ObjectCode:
    emitted = emit(function, machine, ENTRY)
    return ObjectCode(compile_text([emitted.text], machine, [ENTRY]), emitted.faults, function.params)


def llvm_text(function: Function, machine: Machine) -> str:
    """The function in LLVM IR, after optimization."""
    return module_text([emit(function, machine, ENTRY).text], machine, [ENTRY])


def assembly_text(function: Function, machine: Machine) -> str:
    return module_assembly([emit(function, machine, ENTRY).text], machine, [ENTRY])


def compile_text(texts: Sequence[str], machine: Machine, exports: Sequence[str], optimize: bool = True) -> bytes:
    """Link LLVM modules into one position-independent object file, in which only `exports` can be seen."""
    with _prepared(texts, machine, exports, optimize) as (module, generator):
        return generator.emit_object(module)


def module_text(texts: Sequence[str], machine: Machine, exports: Sequence[str], optimize: bool = True) -> str:
    with _prepared(texts, machine, exports, optimize) as (module, _):
        return str(module)


def module_assembly(texts: Sequence[str], machine: Machine, exports: Sequence[str], optimize: bool = True) -> str:
    with _prepared(texts, machine, exports, optimize) as (module, generator):
        return generator.emit_assembly(module)


@contextmanager
def _prepared(
    texts: Sequence[str], machine: Machine, exports: Sequence[str], optimize: bool
) -> Iterator[tuple[llvm.ModuleRef, llvm.TargetMachine]]:
    # A context of its own takes the module's types and constants with it when it goes.
    with target_machine(machine, 2 if optimize else 0) as generator, llvm.create_context() as context:
        header = f'target triple = "{generator.triple}"\ntarget datalayout = "{generator.target_data}"\n'
        with _parse(header + texts[0], context) as module:
            for text in texts[1:]:
                module.link_in(_parse(header + text, context))
            for symbol in (*module.functions, *module.global_variables):
                if not symbol.is_declaration and symbol.name not in exports and not symbol.name.startswith("llvm."):
                    symbol.linkage = "internal"
            if optimize:
                _optimize(module, generator)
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


def _optimize(module: llvm.ModuleRef, generator: llvm.TargetMachine) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = options.loop_interleaving = False
    with options, llvm.create_pass_builder(generator, options) as builder:
        passes = builder.getModulePassManager()
        passes.run(module, builder)
        # `close` frees nothing in llvmlite 0.50, whose pass managers inherit an empty `_dispose` first.
        llvm.NewPassManager._dispose(passes)
        passes.detach()
