"""Run the node tests of the installed onnx package through compiled code.

python -m tests.onnx.conformance               # all of them; rewrites the table in docs/operators.md
python -m tests.onnx.conformance Conv Resize   # those of some operators
"""

import argparse
import multiprocessing
import os
import re
import sys
import time
import warnings
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner
from tqdm import tqdm

from polyc import UnsupportedError, onnx_backend
from polyc.frontend.onnx.converters import random

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
TABLE = re.compile(r"(?<=<!-- generated -->\n).*(?=<!-- end -->)", re.DOTALL)
PASSED, UNSUPPORTED, WRONG, CRASHED = "passed", "unsupported", "wrong", "crashed"
#: The test expects the very numbers that NumPy's generator drew, so only its shapes and types can be compared.
RANDOM = "random"


@cache
def cases_by_operator():
    """A test whose name has `_expanded` runs the function body of the operator that the plain test runs."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return grouped(collect_testcases(None))


def grouped(cases):
    plain, groups = {case.name: case for case in cases}, defaultdict(list)
    for case in cases:
        groups[plain.get(case.name.partition("_expanded")[0], case).model.graph.node[-1].op_type].append(case)
    return dict(sorted(groups.items()))


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def is_random(case):
    return any(node.op_type in random.OPERATORS for node in case.model.graph.node)


def check(case, prepare=onnx_backend.prepare):
    """Compare as ONNX's own test runner does, with each test's own tolerance."""
    prepared = prepare(case.model)
    for inputs, outputs in case.data_sets:
        results = prepared.run([as_array(value) for value in inputs])
        expected = [as_array(value) for value in outputs]
        if is_random(case):
            assert [(x.shape, x.dtype) for x in results] == [(x.shape, x.dtype) for x in expected]
        else:
            Runner.assert_similar_outputs(expected, results, case.rtol, case.atol)


def outcome(case, prepare=onnx_backend.prepare):
    try:
        check(case, prepare)
    except UnsupportedError as error:
        return UNSUPPORTED, error.cause
    except AssertionError as error:
        return WRONG, " ".join(str(error).split())[:300]
    except Exception as error:
        return CRASHED, f"{type(error).__name__}: {error}"[:300]
    return RANDOM if is_random(case) else PASSED, ""


def outcomes(cases, progress):
    """In a process of its own, so that a fault in native code counts against one test."""
    results, pool = [], None
    for case in cases:
        pool = pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            results.append(pool.submit(outcome, case).result())
        except BrokenProcessPool:
            results.append((CRASHED, "the process died"))
            pool = None
        if results[-1][0] in (WRONG, CRASHED):
            progress.write(f"{case.name}: {': '.join(results[-1])}", sys.stderr)
        progress.update()
    if pool:
        pool.shutdown()
    return results


def table(groups, results):
    total = Counter(status for status, _ in results.values())
    lines = [
        f"Of the {len(results)} node tests in onnx {onnx.__version__}, {total[PASSED]} pass, "
        f"{total[UNSUPPORTED]} raise `UnsupportedError`, "
        f"{total[RANDOM]} run but expect NumPy's own random numbers, "
        f"{total[WRONG]} give a wrong result and {total[CRASHED]} crash.",
        "",
        "| operator | tests passed | what the others need |",
        "|---|---|---|",
    ]
    for operator, cases in groups.items():
        found = [results[case.name] for case in cases]
        causes = [cause if status == UNSUPPORTED else status for status, cause in found if status != PASSED]
        needs = {need for cause in causes for need in needs_in(cause)}
        passed = sum(status == PASSED for status, _ in found)
        lines.append(f"| {operator} | {passed} of {len(cases)} | {'; '.join(sorted(needs))} |")
    return "\n".join(lines) + "\n"


def needs_in(cause):
    lists = re.findall(r"unsupported [a-z ]+: ([^;]+)", cause)
    return [name for names in lists for name in names.split(", ")] or [cause.removeprefix("the element type ")]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("operators", nargs="*")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options, start = parser.parse_args(), time.monotonic()
    groups = {name: cases_by_operator()[name] for name in options.operators or cases_by_operator()}
    cases = [case for group in groups.values() for case in group]
    shares = [cases[job :: options.jobs] for job in range(options.jobs)]
    with ThreadPoolExecutor(options.jobs) as threads, tqdm(total=len(cases), mininterval=5) as progress:
        done = zip(shares, threads.map(partial(outcomes, progress=progress), shares))
        results = {case.name: result for share, found in done for case, result in zip(share, found)}
    print(dict(Counter(status for status, _ in results.values())), f"in {time.monotonic() - start:.0f} s")
    if not options.operators:
        PAGE.write_text(TABLE.sub(lambda _: table(groups, results), PAGE.read_text()))
    return int(any(status in (WRONG, CRASHED) for status, _ in results.values()))


if __name__ == "__main__":
    sys.exit(main())
