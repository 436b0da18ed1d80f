"""Where the source of a function comes from, and that it is the code that Python would run."""

import ast
import doctest
import functools
import importlib.util
import linecache
import subprocess
import sys

import numpy as np
import pytest

import polyc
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
