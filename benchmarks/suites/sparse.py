"""A linear layer with 90% of its weights zero, against polyc's kernel for the same layer with none."""

from functools import partial

import numpy as np

import polyc
from benchmarks.checking import check_array
from benchmarks.options import Options
from benchmarks.table import Table
from benchmarks.timing import alternately

#: Row -> rows, inputs, outputs, and the width of the blocks that are pruned together.
LAYERS = {
    "128x384x1536": (128, 384, 1536, 1),
    "128x1536x384": (128, 1536, 384, 1),
    "197x768x3072": (197, 768, 3072, 1),
    "32x1024x1024": (32, 1024, 1024, 1),
    "1x2048x2048": (1, 2048, 2048, 1),
    "128x768x768-blocks": (128, 768, 768, 4),
}


def layer(x: np.ndarray, weights: np.ndarray, options: Options) -> partial:
    bias = weights[0]
    model = polyc.compile(polyc.trace(lambda x: np.maximum(x @ weights + bias, 0), x), threads=options.threads)
    check_array(model(x), np.maximum(x @ weights + bias, 0))
    return partial(model, x)


def run(options: Options) -> Table:
    table = Table("Sparse weights", {"layer": "", "sparse ms": ".3f", "dense ms": ".3f", "vs dense": ".2f"})
    for name in options.select(LAYERS):
        rows, depth, columns, block = LAYERS[name]
        rng = np.random.default_rng(0)
        x, weights = (rng.standard_normal(shape, np.float32) for shape in ((rows, depth), (depth, columns)))
        kept = (rng.random((depth, columns // block)) < 0.1).repeat(block, axis=1)
        calls = layer(x, weights * kept, options), layer(x, weights, options)
        if not options.build_only:
            sparse, dense = alternately(*calls)
            table.add(dict(zip(table.columns, (name, sparse * 1e3, dense * 1e3, dense / sparse))))
    table.hold("90% zeros", (row["vs dense"] for row in table.rows), least=2)
    return table
