"""`python -m polyc.fuzz`: run random programs through polyc and through Python, and shrink those that differ."""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from time import monotonic

from polyc.fuzz.c_source import c_source
from polyc.fuzz.cases import KINDS, Case
from polyc.fuzz.generation import generate
from polyc.fuzz.oracle import tolerance
from polyc.fuzz.shrinking import shrink
from polyc.fuzz.trials import Outcome, Verdict, trial


def main(argv: Sequence[str] | None = None) -> int:
    """The status is 1 if any case shows a fault."""
    parser = argparse.ArgumentParser("python -m polyc.fuzz", description=__doc__.partition(": ")[2])
    parser.add_argument("--seed", type=int, default=0, help="of the first case; each next case has the next seed")
    parser.add_argument("--count", type=int, default=100, help="cases to run (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no case after this long")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS, help="the c kind needs a C preprocessor")
    parser.add_argument("--shrink", type=float, default=60, metavar="SECONDS", help="for each fault (default: 60)")
    parser.add_argument("--verbose", action="store_true", help="also show the cases that are refused or undecided")
    options = parser.parse_args(argv)
    if options.seed < 0 or options.count < 1:
        parser.error("--seed must be 0 or more, and --count 1 or more")

    verdicts: Counter[Verdict] = Counter()
    reached: Counter[str] = Counter()
    deadline = monotonic() + options.seconds
    for seed in range(options.seed, options.seed + options.count):
        case = generate(seed, options.kinds)
        outcome = trial(case)
        verdicts[outcome.verdict] += 1
        if outcome.verdict is Verdict.AGREES:
            reached.update(set(_paths(case, outcome)))
        elif outcome.verdict.is_fault:
            _show(*_shrunk(case, outcome, options.shrink))
        elif options.verbose:
            _show(case, outcome)
        if monotonic() > deadline:
            break
    print(f"{verdicts.total()} cases:", ", ".join(f"{verdicts[verdict]} {verdict.value}" for verdict in Verdict))
    for path, count in sorted(reached.items()):
        print(f"  {path:28}{count:6} {count / verdicts[Verdict.AGREES]:5.0%}")
    return int(any(verdict.is_fault for verdict in verdicts))


def _paths(case: Case, outcome: Outcome) -> Iterator[str]:
    """The parts of polyc that a case has gone through."""
    yield f"kind: {case.kind}"
    chooser = "automatic" if case.steps is None else "random"
    yield from (f"{chooser} step: {step.partition('(')[0]}" for step in outcome.steps)
    traits = {
        "on several threads": case.threads > 1 and any(s.startswith(("parallel", "wavefront")) for s in outcome.steps),
        "overlapping": any(array.shares for array in case.arrays),
        "strided": any(array.layout != "C" for array in case.arrays),
        "an empty size": any(case.size(axis) == 0 for array in case.arrays for axis in array.axes),
        "strict": case.strict,
        "fastmath": case.fastmath,
        "floats, bit for bit": not tolerance(case) and any("float" in array.dtype for array in case.arrays),
        "symbolic": case.symbolic,
        "another CPU or width": case.cpu or case.vector_bits,
    }
    yield from (f"case: {trait}" for trait, holds in traits.items() if holds)


def _shrunk(case: Case, outcome: Outcome, seconds: float) -> tuple[Case, Outcome]:
    outcomes = {case: outcome}

    def still_fails(candidate: Case) -> bool:
        outcomes[candidate] = trial(candidate)
        return outcomes[candidate].verdict is outcome.verdict

    small = shrink(case, still_fails, 0 if outcome.verdict is Verdict.TIMED_OUT else seconds)
    return small, outcomes[small]


def _show(case: Case, outcome: Outcome) -> None:
    print(f"seed {case.seed}, {outcome.verdict.value}: {outcome.detail.strip()}")
    print(c_source(case) if case.kind == "c" else case.source, *outcome.steps, case, "", sep="\n", flush=True)


if __name__ == "__main__":
    sys.exit(main())
