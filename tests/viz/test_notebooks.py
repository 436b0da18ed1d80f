"""Every notebook runs in a real kernel, and draws."""

from pathlib import Path

import pytest

from tests.needs import needs_module

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def pictures(cell):
    return [output.data for output in cell.get("outputs", ()) if "image/png" in output.get("data", ())]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_runs_and_draws_where_its_stored_copy_does(path, tmp_path, monkeypatch):
    for module in ("matplotlib", "pygraphviz", "ipykernel", "onnx"):
        needs_module(module)
    client, notebook = needs_module("nbclient").NotebookClient, needs_module("nbformat").read(path, as_version=4)
    # A picture of measurements is not stored, since it holds for one computer only.
    stored = [len(pictures(cell)) + ("measures" in cell.metadata.get("tags", ())) for cell in notebook.cells]
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    client(notebook, timeout=600, startup_timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert [len(pictures(cell)) for cell in notebook.cells] == stored and sum(stored) >= 3
    assert all("text/html" in bundle for cell in notebook.cells for bundle in pictures(cell))
    # IPython reports a failure to draw as an output, and goes on.
    for cell in notebook.cells:
        errors = [output.ename for output in cell.get("outputs", ()) if output.output_type == "error"]
        assert errors == ["IllegalScheduleError"] * ("raises-exception" in cell.metadata.get("tags", ()))


def test_the_notebooks_are_there():
    assert len(NOTEBOOKS) >= 4
