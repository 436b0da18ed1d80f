"""`python -m benchmarks [SUITE] [KERNEL...]`: check polyc's results, and time it beside its peers."""

import argparse
import json
import logging
import os
import shlex
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from benchmarks import suites
from benchmarks.options import PEERS, Options, UsageError
from benchmarks.table import FORMAT_VERSION, ROW_LOG

DEFAULT_SUITE = "loops"
#: POLYC_CPU -> the OpenBLAS kernels for the same instructions.
_OPENBLAS_CORES = {"x86-64-v2": "Nehalem", "x86-64-v3": "Haswell", "x86-64-v4": "SkylakeX"}


def _peers(text: str) -> tuple[str, ...]:
    peers = () if text == "none" else tuple(text.split(","))
    if not set(peers) <= set(PEERS):
        raise argparse.ArgumentTypeError(f"choose from {', '.join(PEERS)}, or none")
    return peers


def _parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:12}{summary}" for name, summary in suites.summaries().items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description="Check polyc's results, and time it beside its peers.",
        epilog=f"suites (default: {DEFAULT_SUITE}):\n{listing}\n  {'all':12}Every suite.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="[SUITE] KERNEL", help="a suite, then names or shell patterns of its rows")
    add("--size", type=str.upper, choices=("MINI", "SMALL", "MEDIUM", "LARGE"), default="LARGE")
    add("--threads", type=int, help="for every contestant (default: polyc's)")
    add("--peers", type=_peers, default=PEERS, help=f"some of {','.join(PEERS)}; or none")
    add("--limit", type=float, default=Options.limit, help="seconds for one run of a peer (default: %(default)g)")
    add("--build-only", action="store_true", help="compile everything and save the references; time nothing")
    add("--markdown", action="store_true", help="print Markdown")
    add("--json", type=Path, metavar="FILE", help="also save the results, for python -m benchmarks.chart")
    add("--rows", type=Path, metavar="FILE", help="append each row as a line of JSON, as soon as it is measured")
    return parser


def _configure_peers(threads: int | None) -> None:
    """Give the peers polyc's CPU and threads. They read these variables on import, so this comes before NumPy's."""
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.pop(name, None)
    if count := threads or os.environ.get("POLYC_NUM_THREADS"):
        os.environ["OPENBLAS_NUM_THREADS"] = str(count)
    if cpu := os.environ.get("POLYC_CPU"):
        os.environ.update(NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES="")
        if cpu in _OPENBLAS_CORES:
            os.environ["OPENBLAS_CORETYPE"] = _OPENBLAS_CORES[cpu]


def main(argv: list[str]) -> int:
    parser = _parser()
    arguments = parser.parse_intermixed_args(argv)
    if (arguments.threads is not None and arguments.threads < 1) or arguments.limit <= 0:
        parser.error("--threads and --limit must be positive")
    names, known = arguments.names, list(suites.summaries())
    suite = names.pop(0) if names and names[0] in (*known, "all") else DEFAULT_SUITE
    if suite == "all" and names:
        parser.error("name one suite to choose among its rows")
    if arguments.rows:
        ROW_LOG.addHandler(logging.FileHandler(arguments.rows))
        ROW_LOG.setLevel(logging.INFO)
        ROW_LOG.propagate = False

    _configure_peers(arguments.threads)
    host = import_module("benchmarks.comparison").machine()
    threads = arguments.threads or int(os.environ.get("POLYC_NUM_THREADS") or host.cores)
    os.environ["OPENBLAS_NUM_THREADS"] = str(threads)
    with suppress(ImportError):  # under a CPU quota, OpenBLAS counts more cores than polyc does
        import_module("threadpoolctl").threadpool_limits(threads)
    options = Options(threads, tuple(names), arguments.size, arguments.peers, arguments.limit, arguments.build_only)

    tables = []
    for name in known if suite == "all" else [suite]:
        try:
            tables.append(suites.run(name, options))
        except UsageError as error:
            parser.error(str(error))
        if options.build_only:
            print(f"{name}: built", *tables[-1].notes, *tables[-1].failures, sep="\n- ")
        else:
            print(tables[-1].render(arguments.markdown), flush=True)

    settings = [f"POLYC_CPU={cpu}"] if (cpu := os.environ.get("POLYC_CPU")) else []
    command = shlex.join([*settings, "python", "-m", "benchmarks", *argv])
    print(f"{host.name} ({host.cpu}, {host.vector_bits}-bit vectors), threads: {threads}. `{command}`")
    if arguments.json:
        record = {"version": FORMAT_VERSION, "cpu": host.name, "threads": threads, "command": command}
        arguments.json.write_text(json.dumps({**record, "tables": [table.to_json() for table in tables]}, indent=1))
    return int(any(table.failures for table in tables))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
