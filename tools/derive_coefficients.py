"""Derive the coefficients of the vector math functions, by Remez's exchange algorithm. Needs mpmath.

python tools/derive_coefficients.py > polyc/backend/vector_math/coefficients.py
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

import mpmath as mp
import numpy as np

mp.mp.dps = 90
Real = Callable[[mp.mpf], mp.mpf]


@dataclass(frozen=True)
class Fit:
    """Approximate `target(x)` on [low, high] by P(x^power) / Q(x^power), with Q(0) = 1, and the least weighted error.

    `weight` turns an error in the target into the relative error of the function that is built from it.
    `degrees` gives those of P and Q for each width of float.
    """

    meaning: str
    target: Real
    weight: Real
    low: float
    high: float
    power: int
    degrees: dict[int, tuple[int, int]]


HALF_LN2, ROOT = 0.3467, 0.1716  # ln(2) / 2 and (√2 - 1) / (√2 + 1), rounded up
FITS = {
    "EXP": Fit(
        "exp(r) = 1 + r P(r), for |r| <= ln(2) / 2",
        *(lambda r: mp.expm1(r) / r, lambda r: abs(r) / mp.exp(r), -HALF_LN2, HALF_LN2, 1, {32: (4, 0), 64: (10, 0)}),
    ),
    "EXP2": Fit(
        "2^r = 1 + r P(r), for |r| <= 1 / 2",
        *(lambda r: (2**r - 1) / r, lambda r: abs(r) / 2**r, -0.5, 0.5, 1, {32: (5, 0), 64: (10, 0)}),
    ),
    "EXPM1": Fit(
        "exp(r) - 1 = r + r² P(r), for |r| <= ln(2) / 2",
        *(lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / abs(mp.expm1(r))),
        *(-HALF_LN2, HALF_LN2, 1, {32: (4, 0), 64: (10, 0)}),
    ),
    "SINH": Fit(
        "sinh(x) = x + x³ P(x²), for |x| <= 1",
        *(lambda x: (mp.sinh(x) - x) / x**3, lambda x: x**3 / mp.sinh(x), 0, 1, 2, {32: (2, 0), 64: (6, 0)}),
    ),
    "TANH": Fit(
        "tanh(x) = x P(x²) / Q(x²), for |x| <= 9.1",
        *(lambda x: mp.tanh(x) / x, lambda x: x / mp.tanh(x), 0, 9.1, 2, {32: (4, 4)}),
    ),
    "ERF": Fit(
        "erf(x) = x P(x²) / Q(x²), for |x| <= 3.92",
        *(lambda x: mp.erf(x) / x, lambda x: x / mp.erf(x), 0, 3.92, 2, {32: (5, 5)}),
    ),
    "LOG_ERFC": Fit(
        "-log(erfc(x)) = 2x / √π + x² P(x) / Q(x), for 0 <= x <= 6",
        lambda x: (-mp.log(mp.erfc(x)) - 2 * x / mp.sqrt(mp.pi)) / x**2,
        *(lambda x: x**2 * mp.erfc(x) / mp.erf(x), 0, 6, 1, {64: (7, 7)}),
    ),
    "ERFC": Fit(
        "erfc(x) = exp(-x²) P(x) / Q(x), for 0 <= x <= 28",
        lambda x: mp.erfc(x) * mp.exp(x * x),
        *(lambda x: 1 / (mp.erfc(x) * mp.exp(x * x)), 0, 28, 1, {32: (4, 5), 64: (9, 10)}),
    ),
    "LOG": Fit(
        "2 atanh(s) = 2s + s³ P(s²), for |s| <= 0.1716",
        *(lambda s: 2 * (mp.atanh(s) - s) / s**3, lambda s: s**2 / 2, 0, ROOT, 2, {32: (2, 0), 64: (6, 0)}),
    ),
    "PRECISE_LOG": Fit(
        "2 atanh(s) = 2s + 2s³ / 3 + s⁵ P(s²), for |s| <= 0.1716",
        *(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5, lambda s: s**4 / 2, 0, ROOT, 2, {32: (2, 0), 64: (7, 0)}),
    ),
    "SIN": Fit(
        "sin(r) = r + r³ P(r²), for |r| <= 0.79",
        *(lambda r: (mp.sin(r) - r) / r**3, lambda r: r**3 / mp.sin(r), 0, 0.79, 2, {32: (2, 0), 64: (5, 0)}),
    ),
    "COS": Fit(
        "cos(r) = 1 + r² P(r²), for |r| <= 0.79",
        *(lambda r: (mp.cos(r) - 1) / r**2, lambda r: r**2 / mp.cos(r), 0, 0.79, 2, {32: (3, 0), 64: (6, 0)}),
    ),
    "ATAN": Fit(
        "atan(x) = x + x³ P(x²), for |x| <= 1",
        *(lambda x: (mp.atan(x) - x) / x**3, lambda x: x**3 / mp.atan(x), 0, 1, 2, {32: (7, 0), 64: (19, 0)}),
    ),
}


def remez(fit: Fit, p_degree: int, q_degree: int) -> tuple[list[mp.mpf], list[mp.mpf], mp.mpf]:
    """The coefficients of P and Q, lowest first, and the largest weighted error."""
    points, unknowns = 600, p_degree + q_degree + 2
    angles = (mp.pi * (k + 0.4) / points for k in range(points))
    grid = [fit.low + (fit.high - fit.low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    zs, targets, weights = [x**fit.power for x in grid], list(map(fit.target, grid)), list(map(fit.weight, grid))
    reference = [round((k + 0.7) * points / (unknowns + 0.4)) for k in range(unknowns)]
    q = [mp.mpf(1)]
    for _ in range(12):
        for _ in range(4 if q_degree else 1):  # P - f Q = ±E Q / w is linear once the last Q stands on the right.
            rows = [
                [zs[i] ** k for k in range(p_degree + 1)]
                + [-targets[i] * zs[i] ** k for k in range(1, q_degree + 1)]
                + [(-1) ** n * mp.polyval(q[::-1], zs[i]) / weights[i]]
                for n, i in enumerate(reference)
            ]
            solution = list(mp.lu_solve(mp.matrix(rows), mp.matrix([targets[i] for i in reference])))
            p, q = solution[: p_degree + 1], [mp.mpf(1), *solution[p_degree + 1 : -1]]
        errors = [(mp.polyval(p[::-1], z) / mp.polyval(q[::-1], z) - f) * w for z, f, w in zip(zs, targets, weights)]
        sizes = [abs(error) for error in errors]
        stretches = groupby(range(points), [error > 0 for error in errors].__getitem__)
        peaks = [max(stretch, key=sizes.__getitem__) for _, stretch in stretches]
        while len(peaks) > unknowns:
            peaks.pop(0 if sizes[peaks[0]] < sizes[peaks[-1]] else -1)
        if peaks == reference:
            break
        reference = peaks
    return p, q, max(sizes)


def literals(coefficients: list[mp.mpf], bits: int) -> str:
    rounded = np.array([float(each) for each in coefficients], f"float{bits}")
    return "(\n" + "".join(f"        {each!s},\n" for each in rounded) + "    )"


def main() -> None:
    print(
        '"""Minimax coefficients, lowest first, by the width of the float. Written by tools/derive_coefficients.py."""'
    )
    for name, fit in FITS.items():
        results = {bits: remez(fit, *degrees) for bits, degrees in fit.degrees.items()}
        errors = ", ".join(f"{float(error):.1e}" for *_, error in results.values())
        print(f"\n#: {fit.meaning}. Relative error: {errors}.")
        is_rational = any(q_degree for _, q_degree in fit.degrees.values())
        for part, suffix in enumerate(("_P", "_Q") if is_rational else ("",)):
            entries = "".join(f"    {bits}: {literals(result[part], bits)},\n" for bits, result in results.items())
            print(f"{name}{suffix} = {{\n{entries}}}")


if __name__ == "__main__":
    main()
