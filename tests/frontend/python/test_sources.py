"""Where the source of a function comes from, and that it is the code that Python would run."""

import ast
import doctest
import functools
import importlib.util
import linecache
import marshal
import os
import pickle
import py_compile
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import polyc
from polyc.call import pickling
from tests.agreement import define, interpreted


def imported(path, text):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    exec(compile(text, str(path), "exec"), vars(module))
    return module


@pytest.mark.parametrize(
    "edited",
    ["def f(x):\n    return x + 3\n", "def f(x):\n    return x - 2\n", "def f(x):\n    return x + 2.0\n", "def f(:\n"],
)
def test_a_file_edited_since_import_is_refused(tmp_path, edited):
    module = imported(tmp_path / "kernels.py", "def f(x):\n    return x + 2\n")
    (tmp_path / "kernels.py").write_text(edited)
    with pytest.raises(polyc.UnsupportedError, match="has changed since it was loaded"):
        interpreted(module.f, 1)


def test_an_edit_elsewhere_in_the_file_does_no_harm(tmp_path):
    module = imported(tmp_path / "kernels.py", "def f(x):\n    return x + 2\n")
    (tmp_path / "kernels.py").write_text("def f(x):\n    return x + 2  # two\ng = 1\n")
    assert interpreted(module.f, 1) == 3


def test_a_reloaded_file_gives_the_new_code(tmp_path):
    path = tmp_path / "kernels.py"
    assert interpreted(imported(path, "def f(x):\n    return x + 2\n").f, 1) == 3
    assert interpreted(imported(path, "def f(x):\n    return x + 20\n").f, 1) == 21


SOURCE = "def f(x):\n    if x > 0:\n        x = x + 2\n    return x\n"


def from_another_release(path, mode=py_compile.PycInvalidationMode.TIMESTAMP):
    """`f`, imported from a valid .pyc file whose instructions are not those that this Python would make."""
    path.write_text(SOURCE)
    cached = Path(py_compile.compile(path, invalidation_mode=mode))
    other = compile(SOURCE.replace("x + 2\n", "x + 2; return x\n"), path, "exec")
    cached.write_bytes(cached.read_bytes()[:16] + marshal.dumps(other))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert module.f.__code__.co_code != define(SOURCE).__code__.co_code
    return module.f


@pytest.mark.parametrize("mode", py_compile.PycInvalidationMode)
def test_a_pyc_from_another_patch_release(tmp_path, mode):
    assert interpreted(from_another_release(tmp_path / "kernels.py", mode), 1) == 3


@pytest.mark.parametrize("mode", py_compile.PycInvalidationMode)
@pytest.mark.parametrize("is_compiled_again", [False, True])
def test_a_pyc_does_not_vouch_for_an_edited_file(tmp_path, mode, is_compiled_again):
    f = from_another_release(path := tmp_path / "kernels.py", mode)
    path.write_text(SOURCE.replace("x > 0", "0 > x"))
    os.utime(path, (path.stat().st_mtime + 1,) * 2)
    if is_compiled_again:
        py_compile.compile(path, invalidation_mode=mode)
    with pytest.raises(polyc.UnsupportedError, match="has changed since it was loaded"):
        interpreted(f, 1)


@pytest.mark.parametrize("edit", ["x - 2", "x + 3", "y + 2"])
def test_an_edit_that_keeps_the_size_and_the_time_is_refused(tmp_path, edit):
    f = from_another_release(path := tmp_path / "kernels.py")
    status = path.stat()
    path.write_text(SOURCE.replace("x + 2", edit))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(polyc.UnsupportedError, match="has changed since it was loaded"):
        interpreted(f, 1)


def test_a_pickle_vouches_only_for_the_true_source(tmp_path):
    path = tmp_path / "kernels.py"
    data = pickling.dumps(from_another_release(path))
    path.unlink()
    linecache.checkcache(str(path))
    assert interpreted(pickle.loads(data), 1) == 3

    f = imported(path := tmp_path / "edited.py", "def f(x):\n    return x + 2\n").f
    path.write_text("def f(x):\n    return x + 3\n")
    with pytest.raises(polyc.UnsupportedError, match="has changed since it was loaded"):
        interpreted(pickle.loads(pickling.dumps(f)), 1)


def test_lambdas_that_have_changed_places_keep_their_meaning(tmp_path):
    module = imported(tmp_path / "kernels.py", "f = lambda x: x + 1, lambda x: x + 2\n")
    (tmp_path / "kernels.py").write_text("f = lambda x: x + 2, lambda x: x + 1\n")
    assert [interpreted(function, 0) for function in module.f] == [1, 2]


@pytest.mark.parametrize("options", [[], ["-X", "no_debug_ranges"]])
def test_lambdas_without_columns(options):
    program = (
        "from tests.agreement import interpreted\n"
        "fs = lambda x: 7, lambda x: 8, (lambda k: lambda x: x - k)(3), (lambda x: lambda x: 9)(0)\n"
        "print(*[interpreted(f, 4) for f in fs])"
    )
    command = [sys.executable, "-B", *options, "-c", program]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "7 8 1 9\n"


def test_a_notebook_cell_is_compiled_a_statement_at_a_time():
    text, file, namespace = "import math\ndef f(x):\n    return math.sqrt(x)\n", "<ipython-input-7>", {}
    linecache.cache[file] = (len(text), None, text.splitlines(True), file)
    for statement in ast.parse(text).body:
        exec(compile(ast.Module([statement], []), file, "exec"), namespace)
    assert interpreted(namespace["f"], 9.0) == 3


def test_lambdas_on_one_line():
    functions = define("f = (lambda x: x + 1, lambda x: x * 5, (lambda k: lambda x: x - k)(3), lambda x: 7)")
    assert [interpreted(function, 2) for function in functions] == [3, 10, -1, 7]


def test_a_doctest():
    text = ">>> def f(x):\n...     return x * 2\n>>> interpreted(f, 21)\n42\n"
    example = doctest.DocTestParser().get_doctest(text, {"interpreted": interpreted}, "example", None, 0)
    assert doctest.DocTestRunner().run(example) == (0, 2)


def test_a_command_line_program():
    program = "from tests.agreement import interpreted\ndef f(x):\n    return -x\nprint(interpreted(f, 4))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "-4\n"


def test_a_function_without_source_is_refused():
    with pytest.raises(polyc.UnsupportedError, match="source of <lambda> cannot be found"):
        interpreted(eval("lambda x: x"), 1)


def test_a_decorator_is_part_of_the_function():
    def doubled(function):
        @functools.wraps(function)
        def wrapper(*args, **keywords):
            return 2 * function(*args, **keywords)

        return wrapper

    @doubled
    def f(x, *, y=1):
        return x + y

    assert interpreted(lambda x: f(x) + f(x, y=2), 4) == 22


def test_methods_and_jitted_callees():
    class Model:
        rate = 0.5

        def step(self, x):
            return inner(x) * self.rate

    model, inner = Model(), polyc.jit(lambda x: x + 1)
    assert interpreted(lambda x: model.step(x), 3.0) == 2


def test_every_part_of_the_surroundings_is_watched():
    helper = define("def helper(x, by=1):\n    return x + by", "helper")
    weights, settings = [1, 2], {"k": 1}
    f = define("def f(x):\n    return helper(x[0]) + sum(weights) + settings['k']", **locals())
    jitted, x = polyc.jit(f), np.zeros(1)
    changes = [
        lambda: None,
        lambda: weights.append(5),
        lambda: settings.update(k=7),
        lambda: setattr(helper, "__defaults__", (30,)),
        lambda: f.__globals__.update(sum=max),
    ]
    for change in changes:
        change()
        assert jitted(x) == f(x)
