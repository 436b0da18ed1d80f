"""What the functions of one kernel's LLVM module share."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from polyc.backend.target import tuning_attributes
from polyc.backend.writer import Writer
from polyc.hardware import Machine
from polyc.ir import External, Fault, FloatMode

#: A kernel's result holds its Status in this many low bits, and above them the number of its fault, counted from 1.
STATUS_BITS = 8


@dataclass
class Module:
    symbol: str
    machine: Machine
    mode: FloatMode
    faults: dict[Fault, int] = field(default_factory=dict)
    externals: list[External] = field(default_factory=list)
    declarations: dict[str, str] = field(default_factory=dict)
    definitions: list[str] = field(default_factory=list)
    regions: dict[tuple[str, str | int], int] = field(default_factory=dict)
    #: Numbers for the functions of procedures.
    procedures: Iterator[int] = field(default_factory=count)

    def result_for(self, fault: Fault) -> int:
        return fault.status | self.faults.setdefault(fault, len(self.faults) + 1) << STATUS_BITS

    def alias_tag(self, kind: str, name: str | int = "") -> str:
        """Metadata for accesses to one region of memory. LLVM takes it that different regions never overlap.

        Each region poses as a type of its own. Unlike `noalias`, this also covers scratch memory and outlined loops.
        """
        return f"!tbaa !{2 * self.regions.setdefault((kind, name), len(self.regions) + 1)}"

    def define(self, signature: str, writer: Writer) -> None:
        self.definitions.append(writer.text(f"define {signature} #0"))

    def text(self) -> str:
        lines = [*self.definitions, *self.declarations.values(), f'!0 = !{{!"{self.symbol}"}}']
        for region in self.regions.values():
            lines.append(f'!{2 * region - 1} = !{{!"region {region}", !0, i64 0}}')
            lines.append(f"!{2 * region} = !{{!{2 * region - 1}, !{2 * region - 1}, i64 0}}")
        # Without builtins, LLVM leaves short copying loops alone, where it would call memcpy for each.
        attributes = f'noinline nounwind "no-builtins" {tuning_attributes(self.machine)}'
        return "\n".join([*lines, f"attributes #0 = {{ {attributes} }}", ""])
