"""The graph examples run. Each checks its own results."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import polyc
from tests.needs import needs_module

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize("name", ["custom_operator", "custom_rewrite"])
def test_extensions(name):
    """In a process of their own, since what they register is global."""
    result = subprocess.run([sys.executable, EXAMPLES / f"{name}.py"], capture_output=True, text=True)
    assert result.returncode == 0 and result.stdout, result.stderr


def test_the_feed_forward_block_agrees_with_numpy():
    for module in ("scipy", "huggingface_hub", "safetensors"):
        needs_module(module)
    example, rng = runpy.run_path(str(EXAMPLES / "minilm_feed_forward.py")), np.random.default_rng(0)
    x, *weights = (
        rng.standard_normal(shape, np.float32) / 4 for shape in [(9, 24), (40, 24), 40, (24, 40), 24, 24, 24]
    )
    model = polyc.compile(example["as_graph"](*weights))
    np.testing.assert_allclose(model(x), example["with_numpy"](x, *weights), rtol=1e-4, atol=1e-5)
