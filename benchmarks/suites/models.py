"""Whole float32 networks against ONNX Runtime, and their arenas against the most that is live at once."""

from functools import partial

import numpy as np

import polyc
from benchmarks.networks import inputs, onnx_file, onnx_runtime
from benchmarks.options import Options
from benchmarks.table import Goal, Table
from benchmarks.timing import Failed, alternately, isolated

#: Row -> the network, then its batch and length.
MAIN = {"minilm-1x128": ("minilm", 1, 128), "minilm-8x37": ("minilm", 8, 37), "resnet50": ("resnet50",)}
OTHERS = {"vit": ("vit",), "distilgpt2": ("distilgpt2", 1, 128), "separable": ("separable",)}

TOLERANCE = 1e-4


def measure(network: str, *shape: int, options: Options) -> dict[str, float]:
    path, arrays = onnx_file(network), inputs(network, *shape)
    model = polyc.compile(polyc.from_onnx(path), threads=options.threads)
    ours = model(*arrays)
    if options.build_only:
        return {}
    peer = onnx_runtime(path, options.threads)
    expected = peer(*arrays)
    error = float(np.abs(ours - expected).max() / np.abs(expected).max())
    if not error <= TOLERANCE:
        raise polyc.MismatchError(f"the result is off by {error:.1e} of the largest output")
    seconds, peer_seconds = alternately(partial(model, *arrays), partial(peer, *arrays))
    return {
        "polyc ms": seconds * 1e3,
        "ONNX Runtime ms": peer_seconds * 1e3,
        "vs ONNX Runtime": peer_seconds / seconds,
        "error": error,
        "kernels": len(model.plan.launches),
        "arena MB": model.arena_bytes / 1e6,
        "over live": model.arena_bytes / model.live_bytes,
    }


def run(options: Options) -> Table:
    columns = {"network": "", "polyc ms": ".2f", "ONNX Runtime ms": ".2f", "vs ONNX Runtime": ".2f", "error": ".0e"}
    columns |= {"kernels": "d", "arena MB": ".2f", "over live": ".2f"}
    table = Table("Networks", columns, charted=("vs ONNX Runtime",))
    for name in options.select(MAIN | OTHERS):
        row = {"network": name}
        try:
            row |= isolated(partial(measure, *(MAIN | OTHERS)[name], options=options))
        except Failed as failure:
            table.failures.append(f"{name}: {failure}")
        table.add(row)
    main, others = ([row for row in table.rows if row["network"] in rows] for rows in (MAIN, OTHERS))
    table.hold("MiniLM and ResNet-50", (row.get("vs ONNX Runtime") for row in main), mean=1, least=0.9)
    table.hold("other networks", (row.get("vs ONNX Runtime") for row in others), least=0.8)
    table.goals += [Goal(f"{row['network']}, arena over live", row.get("over live"), 1.2, at_most=True) for row in main]
    return table
