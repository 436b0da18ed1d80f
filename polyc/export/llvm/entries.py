"""The LLVM text of a library's C functions.

A C function puts its arguments in slots, as kernels take them, and hands those to small functions of the loop IR.
`admit` checks them. `bind` works out the slots of every kernel. `measure` bounds the scratch memory.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from itertools import accumulate

from polyc.backend.emit import emit
from polyc.backend.module import STATUS_BITS
from polyc.backend.runtime import SCRATCH_DEPTH
from polyc.export import argument_checks, resources
from polyc.export.interface import ALIGNMENT, ARENA, CONSTANTS, Parameter, Routine
from polyc.export.llvm.host import feature_mask, for_any_cpu
from polyc.hardware import Machine
from polyc.ir import BOOL, INDEX, Body, Buffer, DType, Expr, Function, Let, Op, Status, Stmt, Store, Var, build
from polyc.ir.analysis import work
from polyc.ir.traversal import substitute

_DECLARATIONS = """
declare i32 @polyc_run(ptr, ptr, i32, ptr, i64)
declare ptr @polyc_scratch(ptr, i64, i64)
declare i32 @polyc_cpu_has(i64)
declare i32 @polyc_threads()
declare void @polyc_set_threads(i32)
declare i32 @llvm.smin.i32(i32, i32)
"""
_THREADS = Var("polyc_threads")


def c_functions(routine: Routine) -> list[str]:
    return [routine.name, f"{routine.name}_with", f"{routine.name}_scratch_bytes"]


def constants_marker(routine: Routine) -> bytes:
    """The bytes that stand just before the room for the routine's constants, in the object file."""
    return hashlib.blake2b(f"polyc constants of {routine.name}".encode(), digest_size=ALIGNMENT).digest()


def thread_setter(name: str, machine: Machine) -> str:
    body = "  call void @polyc_set_threads(i32 %threads)\n  ret void"
    return for_any_cpu(f"{_DECLARATIONS}define void @{name}(i32 %threads) nounwind {{\n{body}\n}}\n", machine)


def routine_texts(
    routine: Routine, lowered: Sequence[Function], machine: Machine, most_threads: int | None
) -> list[str]:
    """The modules of one routine. `lowered` has the final form of each call's function."""
    stem = f"polyc.{routine.name}"
    symbols = {function: f"{stem}.{number}" for number, function in enumerate(dict.fromkeys(lowered))}
    helpers = {f"{stem}.{name}": function for name, function in _helpers(routine, lowered, machine).items()}
    modules = [emit(function, machine, symbol).text for function, symbol in symbols.items()]
    modules += [emit(function, machine, symbol).text for symbol, function in helpers.items()]
    text = [
        _DECLARATIONS,
        *(f"declare i32 @{symbol}(ptr, ptr)" for symbol in (*symbols.values(), *helpers)),
        _entry(routine, stem, [symbols[function] for function in lowered]),
        _c_functions(routine, stem, feature_mask(machine), most_threads),
    ]
    return [*modules, for_any_cpu("\n".join(text), machine)]


def _helpers(routine: Routine, lowered: Sequence[Function], machine: Machine) -> dict[str, Function]:
    def helper(name: str, inputs: Sequence[Var], checks: Sequence[Stmt], results: Sequence[Expr]) -> Function:
        answers = Buffer("polyc_answers", INDEX, (build.const(len(results)),))
        body: Body = tuple(Store(answers, (build.const(k),), _bits(result)) for k, result in enumerate(results))
        for var, value in reversed(routine.definitions):
            body = (Let(var, value, body),)
        return Function(name, (*inputs, answers), (*checks, *body))

    def in_callers_terms(expr: Expr, number: int, function: Function) -> Expr:
        pairs = zip(function.params, routine.calls[number].arguments)
        return substitute(expr, {param: argument for param, argument in pairs if isinstance(param, Var)})

    everything = [parameter.var for parameter in routine.parameters]
    is_large = build.any_of(
        in_callers_terms(work.is_large(call.function, machine), k, call.function)
        for k, call in enumerate(routine.calls)
        if not call.is_marginal
    )
    needs = (
        in_callers_terms(resources.scratch_bytes(function, _THREADS), k, function) for k, function in enumerate(lowered)
    )
    scratch = dict.fromkeys(build.select(call.condition, need, 0) for call, need in zip(routine.calls, needs))
    # The runtime rounds a block up by a quarter when it grows.
    total = sum(scratch, build.ZERO) * 5 // 4 + routine.arena_bytes + 2 * ALIGNMENT
    sizes = [*argument_checks.size_checks(routine), *argument_checks.magnitude_checks(routine)]
    arguments = [value for call in routine.calls for value in (call.condition, *call.arguments)]
    return {
        "admit": helper(
            "admit", everything, [*sizes, *argument_checks.pointer_checks(routine)], [is_large, routine.arena_bytes]
        ),
        "bind": helper("bind", [*everything, ARENA, CONSTANTS], [], arguments),
        "measure": helper("measure", [*(number.var for number in routine.numbers), _THREADS], sizes, [total]),
    }


def _bits(value: Expr) -> Expr:
    """What a slot holds for a value."""
    if value.dtype.is_float:
        value = Op("bitcast", (value,), DType[f"UINT{value.dtype.bits}"])
    return build.cast(value, INDEX)


def _entry(routine: Routine, stem: str, kernels: list[str]) -> str:
    """What the runtime runs. Its slots hold the arguments, then the arena's size, and then room for two more."""
    count, marker = len(routine.parameters), "".join(f"\\{byte:02X}" for byte in constants_marker(routine))
    starts = list(accumulate((1 + len(call.arguments) for call in routine.calls), initial=0))
    blob = f"{{ [{ALIGNMENT} x i8], [{routine.constants.size} x i8] }}"
    steps = [
        f"""step{k}:
  %condition{k}.at = getelementptr i64, ptr %table, i64 {start}
  %condition{k} = load i64, ptr %condition{k}.at
  %skipped{k} = icmp eq i64 %condition{k}, 0
  br i1 %skipped{k}, label %step{k + 1}, label %run{k}
run{k}:
  %slots{k} = getelementptr i64, ptr %table, i64 {start + 1}
  %status{k} = call i32 @{kernel}(ptr %slots{k}, ptr %context)
  %fine{k} = icmp eq i32 %status{k}, 0
  br i1 %fine{k}, label %step{k + 1}, label %fail{k}
fail{k}:
  ret i32 %status{k}"""
        for k, (kernel, start) in enumerate(zip(kernels, starts))
    ]
    # The constants are written into the object file afterwards, so the optimizer must not see their placeholder.
    return f"""
@{stem}.constants = internal externally_initialized constant {blob}
  {{ [{ALIGNMENT} x i8] c"{marker}", [{routine.constants.size} x i8] zeroinitializer }}, align {ALIGNMENT}
@llvm.compiler.used = appending global [1 x ptr] [ptr @{stem}.constants], section "llvm.metadata"

define internal i32 @{stem}.entry(ptr %slots, ptr %context) nounwind {{
  %table = alloca i64, i64 {starts[-1] + 1}
  %arena.at = getelementptr i64, ptr %slots, i64 {count}
  %constants.at = getelementptr i64, ptr %slots, i64 {count + 1}
  %answers.at = getelementptr i64, ptr %slots, i64 {count + 2}
  store volatile ptr getelementptr (i8, ptr @{stem}.constants, i64 {ALIGNMENT}), ptr %constants.at
  store ptr %table, ptr %answers.at
  %bytes = load i64, ptr %arena.at
  %needed = icmp ne i64 %bytes, 0
  br i1 %needed, label %allocate, label %bind
allocate:
  %arena = call ptr @polyc_scratch(ptr %context, i64 {SCRATCH_DEPTH - 1}, i64 %bytes)
  store ptr %arena, ptr %arena.at
  %failed = icmp eq ptr %arena, null
  br i1 %failed, label %no_memory, label %bind
no_memory:
  ret i32 {Status.MEMORY.value}
bind:
  call i32 @{stem}.bind(ptr %slots, ptr %context)
  br label %step0
{chr(10).join(steps)}
step{len(steps)}:
  ret i32 0
}}"""


def _c_functions(routine: Routine, stem: str, features: int, most_threads: int | None) -> str:
    plain, with_options, scratch_bytes = c_functions(routine)
    count, numbers, mask = len(routine.parameters), len(routine.numbers), (1 << STATUS_BITS) - 1
    arguments = _arguments(routine.parameters)
    return f"""
%{stem}.options = type {{ i32, ptr, i64 }}
@{stem}.defaults = private constant %{stem}.options zeroinitializer

define internal i32 @{stem}.threads(i32 %asked) nounwind {{
  %is_given = icmp sgt i32 %asked, 0
  br i1 %is_given, label %limit, label %ask
ask:
  %default = call i32 @polyc_threads()
  br label %limit
limit:
  %wanted = phi i32 [%asked, %0], [%default, %ask]
  %threads = call i32 @llvm.smin.i32(i32 %wanted, i32 {most_threads or 1 << 16})
  ret i32 %threads
}}

define i32 @{plain}({", ".join(arguments)}) nounwind {{
  %result = call i32 @{with_options}({", ".join(["ptr null", *arguments])})
  ret i32 %result
}}

define i32 @{with_options}({", ".join(["ptr %given", *arguments])}) nounwind {{
  %slots = alloca i64, i64 {count + 3}
  %answers = alloca {{ i64, i64 }}
  %has_features = call i32 @polyc_cpu_has(i64 {features})
  %unfit = icmp eq i32 %has_features, 0
  br i1 %unfit, label %wrong_cpu, label %admit
wrong_cpu:
  ret i32 {Status.CPU.value}
admit:
{_stores(routine.parameters)}
  %spare = getelementptr i64, ptr %slots, i64 {count}
  store ptr %answers, ptr %spare
  %verdict = call i32 @{stem}.admit(ptr %slots, ptr null)
  %admitted = icmp eq i32 %verdict, 0
  br i1 %admitted, label %run, label %done
run:
  %facts = load {{ i64, i64 }}, ptr %answers
  %size = extractvalue {{ i64, i64 }} %facts, 0
  %arena_bytes = extractvalue {{ i64, i64 }} %facts, 1
  store i64 %arena_bytes, ptr %spare
  %is_default = icmp eq ptr %given, null
  %options.at = select i1 %is_default, ptr @{stem}.defaults, ptr %given
  %options = load %{stem}.options, ptr %options.at
  %asked = extractvalue %{stem}.options %options, 0
  %scratch = extractvalue %{stem}.options %options, 1
  %scratch_bytes = extractvalue %{stem}.options %options, 2
  %is_small = icmp eq i64 %size, 0
  %worthwhile = select i1 %is_small, i32 1, i32 %asked
  %threads = call i32 @{stem}.threads(i32 %worthwhile)
  %outcome = call i32 @polyc_run(ptr @{stem}.entry, ptr %slots, i32 %threads, ptr %scratch, i64 %scratch_bytes)
  br label %done
done:
  %result = phi i32 [%verdict, %admit], [%outcome, %run]
  %status = and i32 %result, {mask}
  ret i32 %status
}}

define i64 @{scratch_bytes}({", ".join(["i32 %asked", *_arguments(routine.numbers)])}) nounwind {{
  %slots = alloca i64, i64 {numbers + 2}
  %answer = alloca i64
  store i64 -1, ptr %answer
  %has_features = call i32 @polyc_cpu_has(i64 {features})
  %unfit = icmp eq i32 %has_features, 0
  br i1 %unfit, label %done, label %measure
measure:
{_stores(routine.numbers)}
  %threads = call i32 @{stem}.threads(i32 %asked)
  %threads.wide = zext i32 %threads to i64
  %threads.at = getelementptr i64, ptr %slots, i64 {numbers}
  store i64 %threads.wide, ptr %threads.at
  %answer.at = getelementptr i64, ptr %slots, i64 {numbers + 1}
  store ptr %answer, ptr %answer.at
  call i32 @{stem}.measure(ptr %slots, ptr null)
  br label %done
done:
  %bytes = load i64, ptr %answer
  ret i64 %bytes
}}
"""


def _llvm_type(parameter: Parameter) -> str:
    if isinstance(parameter.subject, Buffer):
        return "ptr"
    reals: Mapping[DType, str] = {DType.FLOAT32: "float", DType.FLOAT64: "double", BOOL: "i8"}
    return reals.get(parameter.dtype, f"i{parameter.dtype.bits}")


def _arguments(parameters: Sequence[Parameter]) -> list[str]:
    return [f"{_llvm_type(parameter)} %argument{k}" for k, parameter in enumerate(parameters)]


def _stores(parameters: Sequence[Parameter]) -> str:
    return "\n".join(
        f"  %slot{k} = getelementptr i64, ptr %slots, i64 {k}\n  store i64 0, ptr %slot{k}\n"
        f"  store {argument}, ptr %slot{k}"
        for k, argument in enumerate(_arguments(parameters))
    )
