"""The acoustic wave equation against Devito. `u` holds three time levels, and its border stays as it is."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.kernels.workload import Tool, Workload, up_to, workload

WAVES: dict[str, Workload] = {}
#: Order of accuracy -> the weights of a central second difference, from the middle outward.
WEIGHTS = {4: (-5 / 2, 4 / 3, -1 / 12), 8: (-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560)}


def _reference(order: int, steps: int, speed: np.ndarray, u: np.ndarray) -> None:
    radius = order // 2
    inner = (slice(radius, -radius),) * speed.ndim
    for t in range(1, steps + 1):
        now = u[t % 3].astype(np.float64)
        shifts = range(-radius, radius + 1)
        laplacian = sum(WEIGHTS[order][abs(k)] * np.roll(now, k, axis) for k in shifts for axis in range(now.ndim))
        u[(t + 1) % 3][inner] = (2 * now - u[(t - 1) % 3] + speed * laplacian)[inner]


def _devito(order: int, threads: int, steps: int, speed: np.ndarray, u: np.ndarray) -> Callable[[], object]:
    """The tuned C function alone: `Operator.apply` would add milliseconds of Python to each call."""
    import devito

    devito.configuration["language"] = "openmp"
    devito.configuration["log-level"] = "ERROR"
    grid = devito.Grid(speed.shape, extent=tuple(n - 1.0 for n in speed.shape))
    field = devito.TimeFunction(name="u", grid=grid, time_order=2, space_order=order)
    factor = devito.Function(name="speed", grid=grid)
    field.data[:], factor.data[:] = u, speed
    update = devito.Eq(field.forward, 2 * field - field.backward + factor * field.laplace)
    operator = devito.Operator(update, subs=grid.spacing_map)
    bounds = {"time_m": 1, "time_M": steps}
    for axis, n in zip(grid.dimensions, speed.shape):
        bounds |= {f"{axis.name}_m": order // 2, f"{axis.name}_M": n - 1 - order // 2}
    arguments = operator.arguments(**bounds, nthreads=threads, autotune=("aggressive", "preemptive"))
    function = operator.cfunction

    def call() -> np.ndarray:
        function(*(arguments[parameter.name] for parameter in operator.parameters))
        return field.data

    return call


def _job(order: int, axes: int, side: int, steps: int) -> Callable:
    return workload(
        registry=WAVES,
        dimensions={"n": up_to(order + 3, side), "steps": up_to(4, steps)},
        inputs=lambda new, n, steps: (steps, 0.1 * new.positive(*[n] * axes), new.real(3, *[n] * axes)),
        dtype="float32",
        library=partial(_reference, order),
        tool=Tool("Devito", partial(_devito, order), returns_result=True),
    )


@_job(order=4, axes=2, side=1000, steps=40)
def wave_2d(steps, speed, u):
    for t in range(1, steps + 1):
        before, now, after = u[(t - 1) % 3], u[t % 3], u[(t + 1) % 3]
        middle = now[2:-2, 2:-2]
        near = now[1:-3, 2:-2] + now[3:-1, 2:-2] + now[2:-2, 1:-3] + now[2:-2, 3:-1]
        far = now[:-4, 2:-2] + now[4:, 2:-2] + now[2:-2, :-4] + now[2:-2, 4:]
        laplacian = 4 / 3 * near - far / 12 - 5 * middle
        after[2:-2, 2:-2] = 2 * middle - before[2:-2, 2:-2] + speed[2:-2, 2:-2] * laplacian


EIGHTH_ORDER = np.float32(WEIGHTS[8])


@_job(order=8, axes=3, side=136, steps=10)
def wave_3d(steps, speed, u):
    nx, ny, nz = speed.shape
    for t in range(1, steps + 1):
        before, now, after = u[(t - 1) % 3], u[t % 3], u[(t + 1) % 3]
        for x in range(4, nx - 4):
            for y in range(4, ny - 4):
                for z in range(4, nz - 4):
                    laplacian = 3 * EIGHTH_ORDER[0] * now[x, y, z]
                    for k in range(1, 5):
                        ahead = now[x + k, y, z] + now[x, y + k, z] + now[x, y, z + k]
                        behind = now[x - k, y, z] + now[x, y - k, z] + now[x, y, z - k]
                        laplacian += EIGHTH_ORDER[k] * (ahead + behind)
                    after[x, y, z] = 2 * now[x, y, z] - before[x, y, z] + speed[x, y, z] * laplacian
