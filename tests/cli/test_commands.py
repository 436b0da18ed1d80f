"""`polyc compile`, `show`, `bench`, `tune` and `machine`."""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import polyc
from polyc.cli import main
from polyc.hardware import Cache
from tests.needs import needs, needs_module

SOURCE = """
def scale(A, factor):
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            A[i, j] *= factor

def exp(A):
    A[0] = 1

def talk(A):
    input(A)
"""
REGION = """
void shift(int n, float *out, const float *in) {
#pragma scop
    for (int i = 0; i < n; i++) out[i] = in[i + GAP];
#pragma endscop
}
"""
SCALE = "k.py:scale --args 'float64[M,N], float'"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    needs("cc", "gcc")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.delenv("POLYC_TRACEBACK", raising=False)
    for name, text in {
        "k.py": SOURCE,
        "k.c": REGION,
        "broken.py": "def f(:",
        "raises.py": "\n1 / 0",
        "k.txt": "",
    }.items():
        Path(name).write_text(text)


@pytest.fixture
def output(capsys):
    def run(line):
        assert main(shlex.split(line)) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return run


def test_the_module_runs_and_knows_its_version():
    result = subprocess.check_output([sys.executable, "-m", "polyc", "--version"], cwd=Path(polyc.__file__).parents[1])
    assert result.decode().split() == ["polyc", polyc.__version__]


@pytest.mark.parametrize("command", ["compile", "cc", "show", "bench", "tune", "machine"])
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: polyc {command}")


@pytest.mark.parametrize(
    "line, message",
    [
        ("compile none.py:f", "none.py: No such file"),
        ("compile k.txt", "reads .py, .c, .onnx and .tflite"),
        ("compile broken.py", "broken.py, line 1"),
        ("compile raises.py", "raises.py, line 2: running the file raised ZeroDivisionError"),
        ("compile k.py:scal --args int", "no function named scal; it defines scale, exp, talk"),
        ("compile k.py:scale", "give the types of scale(A, factor)"),
        ("compile k.py:scale --args float64[M,N]", "takes 2 arguments, and 1 are declared"),
        ("compile k.py:scale --args 'real[M,N], float'", "no type 'real'"),
        ("compile k.py:scale --args 'float64[M,N, float'", "cannot read the argument type"),
        ("compile k.py:scale --args 'float64[M,N/2], float'", "cannot read the extent 'N/2'"),
        ("compile k.py:scale --args 'float64[M,N]:G, float'", "cannot have ':G'"),
        ("compile k.py:scale --args 'float64[M,factor], int32'", "must then be an int64"),
        ("compile k.py:talk --args float64[N]", "k.py, line 11"),
        ("compile k.py:exp --args float64[N]", "would replace the C library's own"),
        (f"compile {SCALE} --cpu pentium", "unknown"),
        (f"compile {SCALE} --target sparc-sun", "cannot generate code for 'sparc-sun'"),
        (f"compile {SCALE} --sizes K=3", "no size named K; the sizes are M, N"),
        (f"compile {SCALE} --emit graph", "only a model has a graph"),
        (f"compile {SCALE} --machine k.py", "not a description of a machine"),
        (f"compile {SCALE} --schedule k.py", "schedule"),
        (f"compile {SCALE} -o k.txt", "k.txt"),
        ("show k.c:other -DGAP=1", "no '#pragma scop' region in a function named other"),
        ("show k.c", "k.c, line 4: 'GAP' is not a known variable"),
    ],
)
def test_bad_input_gets_a_short_message(line, message, capsys):
    assert main(shlex.split(line)) == 1
    error = capsys.readouterr().err
    assert message in error and "TRACEBACK" not in error and len(error.splitlines()) <= 3


def test_a_failed_run_leaves_the_earlier_files_whole(output, monkeypatch):
    output(f"compile {SCALE} -o out")
    before = {path.name: path.read_bytes() for path in Path("out").iterdir()}
    assert sorted(before) == ["libscale.a", "libscale.so", "scale.f90", "scale.h"]
    monkeypatch.setenv("AR", "false")
    assert main(shlex.split("compile k.py:scale --args 'float32[M,N], float' -o out")) == 1
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == before


def test_every_stage_can_be_printed_and_follows_a_saved_schedule(output):
    saved = json.loads(output(f"show {SCALE} --sizes M=5,N=5 --json"))
    assert saved["estimate"]["flops"] == 25
    scope = {}
    exec(compile(SOURCE, "k.py", "exec"), scope)
    steps = polyc.program(scope["scale"], np.ones((9, 9)), 2.0).schedule().interchange("i", "j")
    Path("steps.json").write_text(steps.parallel("j").to_json(), "utf-8-sig")
    text = output(f"compile {SCALE} --schedule steps.json -o - --emit c")
    assert text.index("#pragma omp parallel for") < text.index("for (int64_t j") < text.index("for (int64_t i")
    expected = {"loops": "As scheduled", "isl": "domain:", "llvm": "i32 @scale(", "asm": "scale_with:"}
    written = output(f"compile {SCALE} -o out --emit {','.join(expected)}").split()
    for suffix, words in zip((".loops.txt", ".isl.txt", ".ll", ".s"), expected.values()):
        assert f"out/scale{suffix}" in written and words in Path(f"out/scale{suffix}").read_text()


def test_tiles_follow_another_machines_caches(output):
    here = polyc.Machine.from_json(output("machine --json"))
    assert here == polyc.machine() and "GFLOP/s" in output("machine")
    Path("m.py").write_text("def product(A, B, C):\n    C += A @ B")
    loops = []
    for size in (8 << 10, 64 << 10):
        Path("node.json").write_text(
            replace(here, caches=(Cache("L1", size, 1e11), Cache("L2", 16 * size, 5e10))).to_json()
        )
        loops.append(
            output("compile m.py --args float64[N,N],float64[N,N],float64[N,N] --machine node.json --emit loops -o -")
        )
    assert loops[0] != loops[1]


def test_show_bench_and_tune_take_python_and_c(output):
    assert "out[i] = " in output("show k.c -DGAP=2")
    output(f"show {SCALE} -o page.html")
    assert "<html" in Path("page.html").read_text()
    figures = json.loads(output("bench k.c -D GAP=2 --sizes n=300 --threads 1 --json"))
    assert (figures["name"], figures["threads"]) == ("shift", 1) and 0 < figures["seconds"] <= figures["median"]
    output(f"tune {SCALE} --sizes M=20,N=30 --seconds 0.3 -o best.json")
    assert "GFLOP/s" in output(f"bench {SCALE} --sizes M=7,N=9 --schedule best.json")


def test_the_graph_of_a_model_can_be_printed(output):
    onnx = needs_module("onnx")
    header = '<ir_version: 8, opset_import: ["": 17]>'
    onnx.save(onnx.parser.parse_model(header + "net (float[N, 4] x) => (float[N, 4] y) { y = Tanh(x) }"), "net.onnx")
    assert "tanh(x)" in output("compile net.onnx --emit graph -o -")
    assert "tanh(x)" in output("show net.onnx --stage graph")
    assert "for " in output("show net.onnx --stage loops")


def test_show_prints_one_stage(output, capsys):
    assert "S0[i, j] -> A[" in output(f"show {SCALE} --stage model")
    assert "define" in output("show k.c -DGAP=1 --stage llvm")
    assert main(shlex.split(f"show {SCALE} --stage graph")) == 1
    with pytest.raises(SystemExit, match="2"):
        main(shlex.split(f"show {SCALE} --stage parse"))
    assert "choose from graph, source, normalize, model" in capsys.readouterr().err


def test_compile_emits_the_stages_of_the_pipeline(output):
    output("compile k.c -DGAP=1 --emit normalize,model,vectors -o out")
    for stage in ("normalize", "model", "vectors"):
        assert Path(f"out/shift.{stage}.txt").read_text().startswith(f"# polyc's stage {stage}, for shift\n")
    output("compile k.c -DGAP=1 --emit normalize,model,vectors -o out")  # polyc replaces its own files
