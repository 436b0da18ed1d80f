"""A network's first result, cold and from the cache; its peak memory; and its compilations over 50 lengths."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time

from benchmarks.networks import inputs, onnx_file, onnx_runtime
from benchmarks.options import Options
from benchmarks.table import Goal, Table

NETWORKS = ("minilm", "resnet50")
LENGTHS = range(8, 58)
ROUNDS = 3


def serve(engine: str, network: str, threads: str) -> None:
    """In a new process: print the seconds to the first result, imports included, and the peak resident megabytes."""
    start, path, arrays = time.perf_counter(), onnx_file(network), inputs(network)
    if engine == "onnxruntime":
        model = onnx_runtime(path, int(threads))
    else:
        import polyc

        model = polyc.compile(polyc.from_onnx(path), threads=int(threads))
    if engine == "lengths":
        peer = onnx_runtime(path, int(threads))
        for arrays in (inputs(network, 1, length) for length in LENGTHS):
            expected = peer(*arrays)
            assert abs(model(*arrays) - expected).max() <= 1e-4 * abs(expected).max()
        print(model.compilations)
        return
    model(*arrays)
    seconds = time.perf_counter() - start
    for _ in range(3):
        model(*arrays)
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]))


def run(options: Options) -> Table:
    columns = {"network": "", "cold s": ".1f", "cached s": ".2f", "peak MB": ".0f", "ONNX Runtime MB": ".0f"}
    table = Table("Serving", columns)
    for network in options.select((*NETWORKS, "lengths")):
        onnx_file("minilm" if network == "lengths" else network)
        if options.build_only:
            continue
        with tempfile.TemporaryDirectory() as cache:
            if network == "lengths":
                count = _in_new_process("lengths", "minilm", options, cache)
                table.goals.append(Goal(f"compilations for {len(LENGTHS)} lengths", count, 3, at_most=True))
                continue
            (cold, _), *runs = (_in_new_process("polyc", network, options, cache) for _ in range(1 + ROUNDS))
            _, peer_peak = _in_new_process("onnxruntime", network, options, cache)
        cached, peak = min(seconds for seconds, _ in runs), max(megabytes for _, megabytes in runs)
        table.add(dict(zip(columns, (network, cold, cached, peak, peer_peak))))
        table.goals += [
            Goal(f"{network}, seconds cold", cold, 30, at_most=True),
            Goal(f"{network}, seconds from the cache", cached, 3, at_most=True),
            Goal(f"{network}, peak memory over ONNX Runtime's", peak / peer_peak, 1.5, at_most=True),
        ]
    return table


def _in_new_process(engine: str, network: str, options: Options, cache: str):
    # A child inherits its parent's peak memory through exec, so a shell in between starts it afresh.
    command = ["sh", "-c", '"$@"; exit $?', "sh", sys.executable, "-m", __spec__.name]
    command += [engine, network, str(options.threads)]
    environment = os.environ | {"POLYC_CACHE_DIR": cache}
    return json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)


if __name__ == "__main__":
    serve(*sys.argv[1:])
