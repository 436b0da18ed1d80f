"""A wheel holds all that polyc needs, and runs outside the checkout with no C compiler on the path."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
SCRIPT = """
import shutil
import numpy as np
import polyc

@polyc.jit
def product(A, B):
    C = np.zeros((A.shape[0], B.shape[1]))
    for i in range(A.shape[0]):
        for j in range(B.shape[1]):
            for k in range(A.shape[1]):
                C[i, j] += A[i, k] * B[k, j]
    return C

assert shutil.which("cc") is None and shutil.which("ld") is None
A, B = np.random.default_rng(0).random((2, 101, 101))
np.testing.assert_allclose(product(A, B), A @ B)
np.testing.assert_allclose(polyc.compile(polyc.trace(lambda x: np.tanh(x).sum(0), A))(A), np.tanh(A).sum(0))
print(polyc.__file__)
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "polyc", source / "polyc", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run([*PIP, "wheel", "--no-deps", "--no-index", "--no-build-isolation", "."], cwd=source, check=True)
    return next(source.glob("polyc-*.whl"))


def test_the_wheel_has_every_file_of_the_package(wheel):
    copied = (wheel.parent / "polyc").rglob("*")
    files = {str(path.relative_to(wheel.parent)) for path in copied if path.is_file()}
    assert "polyc/py.typed" in files
    assert files - set(zipfile.ZipFile(wheel).namelist()) == set()


def test_the_wheel_runs_without_a_c_compiler(wheel, tmp_path):
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", "--no-deps", "--no-index", "--no-compile", "--target", site, wheel], check=True)
    (tmp_path / "job.py").write_text(SCRIPT)
    environment = {"PATH": str(site / "bin"), "PYTHONPATH": str(site), "POLYC_CACHE_DIR": str(tmp_path / "cache")}
    output = subprocess.check_output([sys.executable, "job.py"], cwd=tmp_path, env=environment, text=True)
    assert Path(output.strip()).is_relative_to(site)
    assert "compile" in subprocess.check_output([site / "bin/polyc", "--help"], env=environment, text=True)
