"""Networks and scientific programs through from_jax, against jax.jit. It needs jax."""

import os
from functools import partial
from time import perf_counter

import numpy as np

import polyc
from benchmarks.options import Options
from benchmarks.table import Table
from benchmarks.timing import Failed, alternately, isolated

#: The functions of benchmarks/jobs/jax_programs.py. JAX does not survive a fork, so only the children import it.
PROGRAMS = (
    *("training_step", "small_call", "cnn", "transformer", "lstm", "heat"),
    *("nbody", "runge_kutta", "black_scholes", "monte_carlo", "kmeans", "kalman"),
)
TOLERANCE = 1e-3


def measure(name: str, options: Options) -> dict[str, float]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])  # XLA takes every CPU that it sees
    import jax

    from benchmarks.jobs import jax_programs

    function, *arguments = getattr(jax_programs, name)()
    start = perf_counter()
    model = polyc.compile(polyc.from_jax(function, *arguments), threads=options.threads)
    found, first = model(*arguments), perf_counter() - start
    if options.build_only:
        return {}
    jitted, on_device = jax.jit(function), jax.device_put(arguments)
    pairs = zip(jax.tree.leaves(found), jax.tree.leaves(jitted(*on_device)), strict=True)
    error = float(np.max([abs(ours - theirs).max() / abs(theirs).max() for ours, theirs in pairs]))
    if not error <= TOLERANCE:
        raise polyc.MismatchError(f"the result is off by {error:.1e} of the largest output")
    seconds, peer = alternately(partial(model, *arguments), lambda: jax.block_until_ready(jitted(*on_device)))
    return {"polyc ms": seconds * 1e3, "jit ms": peer * 1e3, "vs jit": peer / seconds, "error": error, "first s": first}


def run(options: Options) -> Table:
    columns = {"program": "", "polyc ms": ".3f", "jit ms": ".3f", "vs jit": ".2f", "error": ".0e", "first s": ".1f"}
    table = Table("JAX", columns, charted=("vs jit",))
    for name in options.select(PROGRAMS):
        row = {"program": name}
        try:
            row |= isolated(partial(measure, name, options))
        except Failed as failure:
            table.failures.append(f"{name}: {failure}")
        table.add(row)
    table.hold("against jax.jit", (row.get("vs jit") for row in table.rows), mean=1.5)
    return table
