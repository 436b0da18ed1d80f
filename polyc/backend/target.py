"""The processors that code can be generated for. LLVM aborts on some unknown names, so none reaches it unchecked."""

import ctypes
from dataclasses import replace
from functools import cache

import llvmlite.binding as llvm

from polyc.errors import UnsupportedError
from polyc.hardware import Machine

_V2 = ("cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3")
_V3 = (*_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")
_V4 = (*_V3, "avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl")
_ICELAKE = (*_V4, "avx512vbmi", "avx512vnni")
_NEON = ("fp-armv8", "neon")
_ARMV8_2 = (*_NEON, "dotprod", "lse")

#: Architecture -> CPU -> the instruction sets that polyc uses on it. The first CPU of each is the baseline.
CPUS: dict[str, dict[str, tuple[str, ...]]] = {
    "x86_64": {
        "x86-64": (),
        **dict.fromkeys(("x86-64-v2", "nehalem", "westmere"), _V2),
        "sandybridge": (*_V2, "avx"),
        "ivybridge": (*_V2, "avx", "f16c"),
        **dict.fromkeys(("x86-64-v3", "haswell", "broadwell", "skylake", "znver1", "znver2", "znver3"), _V3),
        **dict.fromkeys(("alderlake", "raptorlake", "meteorlake", "arrowlake", "sierraforest"), (*_V3, "avxvnni")),
        **dict.fromkeys(("x86-64-v4", "skylake-avx512"), _V4),
        **dict.fromkeys(("cascadelake", "cooperlake"), (*_V4, "avx512vnni")),
        **dict.fromkeys(("icelake-client", "icelake-server", "tigerlake", "znver4"), _ICELAKE),
        **dict.fromkeys(("sapphirerapids", "emeraldrapids", "graniterapids", "znver5"), (*_ICELAKE, "avxvnni")),
    },
    "aarch64": {
        **dict.fromkeys(("generic", "cortex-a53", "cortex-a57", "cortex-a72"), _NEON),
        **dict.fromkeys(("cortex-a55", "cortex-a76", "cortex-a78", "neoverse-n1", "apple-m1"), _ARMV8_2),
        **dict.fromkeys(("neoverse-n2", "neoverse-v1", "neoverse-v2", "apple-m2", "apple-m3"), (*_ARMV8_2, "i8mm")),
    },
}
_FEATURES = {name: {feature for features in cpus.values() for feature in features} for name, cpus in CPUS.items()}

_AT_HWCAP, _AT_HWCAP2 = 16, 26
#: Instruction set -> the entry of Linux's auxiliary vector that reports it, and the bit there.
AARCH64_CAPABILITIES = {
    "fp-armv8": (_AT_HWCAP, 0),
    "neon": (_AT_HWCAP, 1),
    "lse": (_AT_HWCAP, 8),
    "dotprod": (_AT_HWCAP, 20),
    "i8mm": (_AT_HWCAP2, 13),
}


def architecture(triple: str) -> str:
    """A key of `CPUS`."""
    name = triple.partition("-")[0]
    name = {"arm64": "aarch64", "amd64": "x86_64"}.get(name, name)
    if name not in CPUS:
        raise UnsupportedError(f"cannot generate code for {triple!r}: the architectures are {' and '.join(CPUS)}")
    return name


@cache
def host() -> Machine:
    """This computer's instruction sets and vector unit. The other fields keep their defaults."""
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    family = architecture(triple)
    present = _host_features(family).union(next(iter(CPUS[family].values())))
    return _with_processor(Machine(name=cpu), triple, cpu, tuple(present & _FEATURES[family]))


def retarget(machine: Machine, cpu: str | None = None, triple: str | None = None) -> Machine:
    """`machine` with another processor. A foreign `triple` alone means the baseline CPU of its architecture."""
    triple = machine.triple if triple is None else _full_triple(triple)
    family, here = architecture(triple), host()
    if cpu is None and family == architecture(machine.triple):
        return replace(machine, triple=triple)
    if family == architecture(here.triple) and cpu in ("native", here.cpu):
        return _with_processor(machine, triple, here.cpu, here.features)
    cpu = next(iter(CPUS[family])) if cpu is None else cpu
    if cpu not in CPUS[family]:
        raise UnsupportedError(f"unknown {family} CPU {cpu!r}: choose from {', '.join(CPUS[family])}")
    return _with_processor(machine, triple, cpu, CPUS[family][cpu])


def runs_here(machine: Machine) -> bool:
    """Can this computer run code that was generated for `machine`?"""
    here = host()
    return architecture(machine.triple) == architecture(here.triple) and set(machine.features) <= set(here.features)


def has_fma(machine: Machine) -> bool:
    return "fma" in machine.features or architecture(machine.triple) == "aarch64"


def target_machine(machine: Machine, level: int) -> llvm.TargetMachine:
    """LLVM's code generator. It starts from the baseline CPU, so that only the listed features are ever used."""
    _initialize()
    family = architecture(machine.triple)
    triple = machine.triple if machine.triple == host().triple else _full_triple(machine.triple)
    features = ",".join(f"+{name}" for name in machine.features if name in _FEATURES[family])
    return llvm.Target.from_triple(triple).create_target_machine(
        next(iter(CPUS[family])), features, opt=level, reloc="pic", codemodel="small"
    )


def tuning_attributes(machine: Machine) -> str:
    """The attributes that fit an LLVM function to the CPU's timings and vector width."""
    family = architecture(machine.triple)
    known = machine.cpu in CPUS[family] or (machine.cpu == host().cpu and runs_here(machine))
    width = 512 if machine.vector_bits >= 512 else 256
    widths = f' "prefer-vector-width"="{width}" "min-legal-vector-width"="{width}"' if family == "x86_64" else ""
    return f'"tune-cpu"="{machine.cpu if known else "generic"}"{widths}'


def _host_features(family: str) -> set[str]:
    """On AArch64, LLVM leaves out the dot products, so Linux is asked."""
    if family == "aarch64":
        return {name for name, (entry, bit) in AARCH64_CAPABILITIES.items() if _auxiliary_value(entry) >> bit & 1}
    return {name for name, enabled in llvm.get_host_cpu_features().items() if enabled}


def _auxiliary_value(entry: int) -> int:
    return ctypes.CFUNCTYPE(ctypes.c_ulong, ctypes.c_ulong)(("getauxval", ctypes.CDLL(None)))(entry)


def _with_processor(machine: Machine, triple: str, cpu: str, features: tuple[str, ...]) -> Machine:
    bits = 512 if {"avx512bw", "avx512vl"} <= set(features) else 256 if "avx" in features else 128
    registers = 32 if bits == 512 or architecture(triple) == "aarch64" else 16
    return replace(
        machine, triple=triple, cpu=cpu, features=tuple(sorted(features)), vector_bits=bits, vector_registers=registers
    )


def _full_triple(triple: str) -> str:
    family, parts = architecture(triple), triple.split("-")[1:]
    if not set(parts) <= {"unknown", "pc", "linux", "gnu", "musl"}:
        raise UnsupportedError(f"cannot generate code for {triple!r}: try {family}-linux-gnu")
    return f"{family}-unknown-linux-{'musl' if 'musl' in parts else 'gnu'}"


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
