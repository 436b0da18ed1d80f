"""MiniLM, quantized to int8 by ONNX Runtime's quantizer, against ONNX Runtime on the same file."""

from functools import partial

import numpy as np

import polyc
from benchmarks.networks import inputs, onnx_file, onnx_runtime
from benchmarks.options import Options
from benchmarks.table import Goal, Table
from benchmarks.timing import Failed, alternately, isolated

SHAPES = {"minilm-int8-1x128": (1, 128), "minilm-int8-8x37": (8, 37)}
#: One rounding that falls the other way changes all later ones, so on one input the two errors differ by some percent.
SAMPLES = 32


def measure(*shape: int, options: Options) -> dict[str, float]:
    path, arrays = onnx_file("minilm_int8"), inputs("minilm", *shape)
    model = polyc.compile(polyc.from_onnx(path), threads=options.threads)
    model(*arrays)
    if options.build_only:
        return {}
    peer, unquantized = onnx_runtime(path, options.threads), onnx_runtime(onnx_file("minilm"), 1)
    samples = [inputs("minilm", *shape, seed=seed) for seed in range(SAMPLES)]
    exact, *results = (np.stack([run(*sample) for sample in samples]) for run in (unquantized, model, peer))
    error, peer_error = (float(np.sqrt(np.mean((result - exact) ** 2))) for result in results)
    if not error <= 2 * peer_error:
        raise polyc.MismatchError(f"the result is {error:.1e} from the float one, and ONNX Runtime's {peer_error:.1e}")
    seconds, peer_seconds = alternately(partial(model, *arrays), partial(peer, *arrays))
    return {
        "polyc ms": seconds * 1e3,
        "ONNX Runtime ms": peer_seconds * 1e3,
        "vs ONNX Runtime": peer_seconds / seconds,
        "RMS from float": error,
        "over ONNX Runtime's": error / peer_error,
    }


def run(options: Options) -> Table:
    columns = {"network": "", "polyc ms": ".2f", "ONNX Runtime ms": ".2f", "vs ONNX Runtime": ".2f"}
    table = Table(
        "int8", columns | {"RMS from float": ".4f", "over ONNX Runtime's": ".3f"}, charted=("vs ONNX Runtime",)
    )
    for name in options.select(SHAPES):
        row = {"network": name}
        try:
            row |= isolated(partial(measure, *SHAPES[name], options=options))
        except Failed as failure:
            table.failures.append(f"{name}: {failure}")
        table.add(row)
        table.goals.append(Goal(f"{name}, error over ONNX Runtime's", row.get("over ONNX Runtime's"), 1, at_most=True))
    table.hold("int8 MiniLM", (row.get("vs ONNX Runtime") for row in table.rows), least=0.9)
    return table
