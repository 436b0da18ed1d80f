"""What kernels need as they run: contexts, scratch memory, heaps and threads. It is written in LLVM IR."""

from importlib.resources import files
from string import Template

from polyc.backend.target import architecture
from polyc.hardware import Machine
from polyc.ir import Status
from polyc.limits import RETAINED_BYTES

#: The most scratch buffers that can be alive at once on one thread.
SCRATCH_DEPTH = 1024

#: More threads than this are never used.
MAX_THREADS = 256

#: The heap may grow by at least this many bytes between collections. So few stay in the cache.
HEAP_SLACK = 256 << 10

PYTHON_EXPORTS = (
    *(f"polyc_heap_{name}" for name in ("resize", "bytes", "forget", "mark", "sweep", "release", "grow", "index")),
    *("polyc_attend", "polyc_parallel", "polyc_python", "polyc_scratch"),
    *("polyc_free_blocks", "polyc_recursion_limit", "polyc_renew_block", "polyc_stack_floor"),
    *("polyc_concurrently", "polyc_sequence"),
    *("polyc_call", "polyc_run", "polyc_start", "polyc_trim"),
)


def runtime_text(machine: Machine, threaded: bool) -> str:
    """The runtime of a standalone library. Its host calls `polyc_run`, and `polyc_shutdown` before unloading it."""
    return _assemble("pool", architecture(machine.triple), "standalone") if threaded else _assemble("serial")


def python_runtime_text(machine: Machine) -> str:
    return _assemble("pool", architecture(machine.triple), "python", "heap", "containers", "recursion")


def _assemble(*parts: str) -> str:
    text = "\n".join(
        (files(__name__) / f"{part}.ll").read_text("utf-8") for part in ("context", "scratch", "steps", *parts)
    )
    return Template(text).substitute(
        SCRATCH_DEPTH=SCRATCH_DEPTH,
        HEAP_SLACK=HEAP_SLACK,
        MAX_THREADS=MAX_THREADS,
        RETAINED_BYTES=RETAINED_BYTES,
        **{status.name: status.value for status in Status},
    )
