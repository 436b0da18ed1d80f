"""A description of the computer that code is scheduled and generated for."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, fields
from math import inf
from typing import Any

from polyc.errors import PolycError

_FORMAT = {"format": "polyc-machine", "version": 1}


@dataclass(frozen=True)
class Cache:
    """One level of data cache. `bandwidth` is what one core reads from it, in bytes a second."""

    name: str
    size: int
    bandwidth: float
    line: int = 64
    ways: int = 8
    shared: bool = False


@dataclass(frozen=True)
class Machine:
    """Cores, vector unit, caches and roofs. The defaults describe a modest x86-64-v3 computer."""

    name: str = "generic x86-64-v3"
    triple: str = "x86_64-unknown-linux-gnu"
    cpu: str = "x86-64-v3"
    #: LLVM's names of the instruction sets that may be used.
    features: tuple[str, ...] = ("avx", "avx2", "bmi", "bmi2", "f16c", "fma")
    cores: int = 1
    vector_bits: int = 256
    vector_registers: int = 16
    #: Cycles a second.
    frequency: float = 3e9
    #: float64 operations a second on one core, a fused multiply-add counting as two.
    core_flops: float = 48e9
    #: Cycles for one scalar `y[i] += a * x[i]` in the first cache, which tells how wide the core is.
    update_cycles: float = 1.8
    #: The cost of a line of a long column, with its page translation, in lines streamed from the second cache.
    column_cost: float = 4.0
    #: Innermost first.
    caches: tuple[Cache, ...] = (
        Cache("L1", 32 << 10, 180e9),
        Cache("L2", 512 << 10, 90e9),
        Cache("L3", 16 << 20, 50e9, ways=16, shared=True),
    )
    #: Bytes a second from memory, to one core and to all of them together.
    core_memory_bandwidth: float = 15e9
    memory_bandwidth: float = 25e9
    #: The cost of one parallel loop while the workers are awake, and of waking them.
    dispatch_seconds: float = 1e-6
    wake_seconds: float = 40e-6

    def lanes(self, element_bytes: int) -> int:
        """Elements of this size in one vector register."""
        return max(1, self.vector_bits // (8 * element_bytes))

    @property
    def private_cache(self) -> Cache:
        """The largest cache that a core has to itself. Where every one is shared, the innermost comes nearest."""
        private = (cache for cache in self.caches if not cache.shared)
        return max(private, key=lambda cache: cache.size, default=self.caches[0])

    @property
    def register_tile(self) -> tuple[int, int]:
        """Rows and vectors of the accumulator block that leaves registers for one row of operands and a broadcast."""
        vectors = self.vector_registers // 8
        return (self.vector_registers - vectors - 2) // vectors, vectors

    def panel_width(self, element_bytes: int) -> int:
        """Columns of a register tile, and so of the panels that its column operand is best stored in."""
        return self.register_tile[1] * self.lanes(element_bytes)

    def peak_flops(self, element_bytes: int = 8) -> float:
        """Operations a second on all cores."""
        return self.cores * self.core_flops * 8 / element_bytes

    def to_json(self) -> str:
        return json.dumps({**_FORMAT, **asdict(self)}, indent=2)

    @staticmethod
    def from_json(text: str | bytes) -> Machine:
        """Read what `to_json` wrote. Fields that are left out keep their defaults."""
        try:
            record = dict(json.loads(text))
            if {key: record.pop(key, None) for key in _FORMAT} != _FORMAT:
                raise ValueError(f"it must start with {json.dumps(_FORMAT)[1:-1]}")
            if "caches" in record:
                record["caches"] = tuple(_checked(Cache(**cache), Machine.caches[0]) for cache in record["caches"])
            if isinstance(record.get("features"), list):
                record["features"] = tuple(map(str, record["features"]))
            if record.get("caches") == ():
                raise ValueError("it needs at least one cache")
            return _checked(Machine(**record), Machine())
        except (TypeError, ValueError) as error:
            raise PolycError(f"not a description of a machine: {error}") from None


def _checked(record: Any, model: Any) -> Any:
    """The record, if each field has the type of the model's and each number is positive."""
    for field in fields(record):
        value, kind = getattr(record, field.name), type(getattr(model, field.name))
        if type(value) not in ((int, float) if kind is float else (kind,)):
            raise TypeError(f"{field.name} must be of type {kind.__name__}")
        if kind in (int, float) and not 0 < value < inf:
            raise ValueError(f"{field.name} must be positive")
    return record
