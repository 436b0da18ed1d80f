"""Smooth the rows of a large array block by block, on a local Dask cluster.

Needs: pip install "dask[array,distributed]"
"""

import dask.array as da
import numpy as np
from distributed import Client

import polyc


# The cluster supplies the parallelism, so each call keeps to one thread. Calls release the GIL.
@polyc.jit(threads=1)
def smooth(block, weight):
    out = np.empty_like(block)
    for row in range(block.shape[0]):
        out[row, 0] = block[row, 0]
        for t in range(1, block.shape[1]):
            out[row, t] = weight * block[row, t] + (1 - weight) * out[row, t - 1]
    return out


def main():
    signals = da.random.default_rng(0).random((2000, 500), chunks=(250, -1))
    # A kernel travels to the workers with its machine code. So can `smooth` itself, and then each worker compiles it
    # or finds it in the cache, for blocks of any shape.
    kernel = smooth.kernel(np.empty(signals.chunksize), 0.25)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        results = da.compute(*(signals.map_blocks(f, 0.25, meta=np.empty((0, 0))) for f in (kernel, smooth)))
        sample = signals[::100].compute()
    for result in results:
        np.testing.assert_allclose(result[::100], smooth.py_func(sample, 0.25), rtol=1e-12)
    print(f"{signals.npartitions} blocks smoothed on 2 workers; the results agree with Python")


if __name__ == "__main__":
    main()
