"""The LLVM modules that standalone kernels need around them, and the test for the CPU's instruction sets."""

from __future__ import annotations

import re
from importlib.resources import files

from polyc.backend.runtime import runtime_text
from polyc.backend.target import AARCH64_CAPABILITIES, CPUS, architecture
from polyc.hardware import Machine

#: Instruction set -> the word that reports it, and the bit there. Its bit in `feature_mask` is its place in the table.
_FEATURES: dict[str, dict[str, tuple[str, int]]] = {
    "x86_64": {
        **{name: ("basic", bit) for name, bit in {"sse3": 0, "ssse3": 9, "cx16": 13, "sse4.1": 19}.items()},
        **{name: ("basic", bit) for name, bit in {"sse4.2": 20, "movbe": 22, "popcnt": 23}.items()},
        **{name: ("basic.avx", bit) for name, bit in {"fma": 12, "avx": 28, "f16c": 29}.items()},
        **{"sahf": ("extended", 0), "lzcnt": ("extended", 5), "bmi": ("seven.b", 3), "bmi2": ("seven.b", 8)},
        **{"avx2": ("seven.b.avx", 5), "avxvnni": ("seven.one.avx", 4)},
        **{f"avx512{name}": ("seven.b.512", bit) for name, bit in {"f": 16, "dq": 17, "cd": 28, "bw": 30}.items()},
        **{"avx512vl": ("seven.b.512", 31), "avx512vbmi": ("seven.c.512", 1), "avx512vnni": ("seven.c.512", 11)},
    },
    "aarch64": {name: (f"entry{entry}", bit) for name, (entry, bit) in AARCH64_CAPABILITIES.items()},
}
_BASELINE_FEATURES = {"x86_64": "+sse2", "aarch64": "+neon"}


def feature_mask(machine: Machine) -> int:
    """The argument for `polyc_cpu_has` that asks whether code for `machine` can run."""
    names = list(_FEATURES[architecture(machine.triple)])
    return sum(1 << names.index(name) for name in machine.features if name in names)


def support_texts(machine: Machine, threaded: bool) -> list[str]:
    """The runtime and the host's services. They run before the CPU is tested, and after it has failed the test."""
    family = architecture(machine.triple)
    features = _read(f"{family}.ll").replace("; FEATURES", _gather(_FEATURES[family]))
    services = _read("host.ll").replace("; THREADED ", "" if threaded else "; ")
    host = "\n".join([services, _read("quota.ll"), features])
    return [for_any_cpu(text, machine) for text in (runtime_text(machine, threaded), host)]


def for_any_cpu(text: str, machine: Machine) -> str:
    """The module, with each function kept to the instructions that every CPU of the architecture has."""
    family = architecture(machine.triple)
    attributes = f'"target-cpu"="{next(iter(CPUS[family]))}" "target-features"="{_BASELINE_FEATURES[family]}"'
    return re.sub(r"^(define .*) \{$", rf"\1 {attributes} {{", text, flags=re.MULTILINE)


def shared_among_objects(text: str) -> str:
    """The module, such that of several copies in one program or library, the linker uses the first."""
    return re.sub(r"^define (?!internal|private)", "define weak hidden ", text, flags=re.MULTILINE)


def _gather(features: dict[str, tuple[str, int]]) -> str:
    """Instructions that collect each feature's bit from the 32-bit words, and return the mask."""
    lines, mask = [], "0"
    for place, (word, bit) in enumerate(features.values()):
        lines += [
            f"%bit{place} = and i32 %{word}, {1 << bit}",
            f"%has{place} = icmp ne i32 %bit{place}, 0",
            f"%flag{place} = select i1 %has{place}, i64 {1 << place}, i64 0",
            f"%mask{place} = or i64 {mask}, %flag{place}",
        ]
        mask = f"%mask{place}"
    return "\n  ".join([*lines, f"ret i64 {mask}"])


def _read(name: str) -> str:
    return (files(__package__) / name).read_text("utf-8")
