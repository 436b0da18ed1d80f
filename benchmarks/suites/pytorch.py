"""ResNet-50 and MiniLM through torch.compile, against eager PyTorch. It needs torch and transformers."""

import warnings
from functools import partial

import polyc
from benchmarks.networks import inputs
from benchmarks.options import Options
from benchmarks.suites.models import TOLERANCE
from benchmarks.table import Table
from benchmarks.timing import Failed, alternately, isolated, seconds_of

#: Row -> the class in transformers, the name on the hub, and the names of the inputs.
NETWORKS = {
    "resnet50": ("AutoModelForImageClassification", "microsoft/resnet-50", ["pixel_values"]),
    "minilm": (
        "AutoModel",
        "sentence-transformers/all-MiniLM-L6-v2",
        ["input_ids", "attention_mask", "token_type_ids"],
    ),
}


def measure(network: str, options: Options) -> dict[str, float]:
    import torch
    import transformers

    from polyc.api.torch_backend import FallbackWarning, backend

    warnings.simplefilter("error", FallbackWarning)
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)
    loader, name, keywords = NETWORKS[network]
    module = getattr(transformers, loader).from_pretrained(name).eval()
    arguments = dict(zip(keywords, map(torch.from_numpy, inputs(network))))
    compiled, eager = partial(torch.compile(module, backend=backend), **arguments), partial(module, **arguments)
    first = seconds_of(compiled)
    if options.build_only:
        return {}
    expected = eager()[0]
    error = float((compiled()[0] - expected).abs().max() / expected.abs().max())
    if not error <= TOLERANCE:
        raise polyc.MismatchError(f"the result is off by {error:.1e} of the largest output")
    seconds, eager_seconds = alternately(compiled, eager)
    times = {"polyc ms": seconds * 1e3, "eager ms": eager_seconds * 1e3, "vs eager": eager_seconds / seconds}
    return {**times, "error": error, "first call s": first}


def run(options: Options) -> Table:
    columns = {
        "network": "",
        "polyc ms": ".2f",
        "eager ms": ".2f",
        "vs eager": ".2f",
        "error": ".0e",
        "first call s": ".1f",
    }
    table = Table("torch.compile", columns, charted=("vs eager",))
    for name in options.select(NETWORKS):
        row = {"network": name}
        try:
            row |= isolated(partial(measure, name, options))
        except Failed as failure:
            table.failures.append(f"{name}: {failure}")
        table.add(row)
    table.hold("against eager PyTorch", (row.get("vs eager") for row in table.rows), least=1.2)
    return table
