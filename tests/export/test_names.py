"""Whatever things are called, the header, the C text and the Fortran module compile."""

import re
import subprocess

import numpy as np
import pytest

import polyc
from polyc.cli import main
from polyc.export.text.names import c_identifier
from tests.needs import needs

INCLUDED = "math stdbool stdint stdio stdlib"
STANDARD = f"""{INCLUDED} assert complex ctype errno fenv float inttypes iso646 limits locale setjmp signal
    stdalign stdarg stdatomic stddef stdnoreturn string time uchar wchar wctype"""


def includes(headers):
    return "".join(f"#include <{name}.h>\n" for name in headers.split())


def preprocessed(headers, *flags):
    command = [needs("cc", "gcc"), "-D_GNU_SOURCE", "-E", *flags, "-"]
    return subprocess.run(command, input=includes(headers), text=True, capture_output=True, check=True).stdout


def compiles(text, *flags):
    command = [needs("cc", "gcc"), "-D_GNU_SOURCE", "-Werror", "-fsyntax-only", *flags, "-xc", "-"]
    subprocess.run(command, input=text, text=True, check=True)


def test_no_standard_macro_is_the_name_of_a_parameter():
    macros = set(re.findall(r"^#define (\w+)(?![\w(])", preprocessed(STANDARD, "-dM"), re.MULTILINE))
    assert {"INT32_MAX", "EDOM", "M_PI", "bool"} <= macros
    kept = {name for name in macros if c_identifier(name, is_local=True) in macros}
    assert not {name for name in kept if not name.startswith("_")}


def test_a_function_may_have_any_name_that_the_included_headers_mention():
    text = preprocessed(INCLUDED, "-P")
    macros = re.findall(r"^#define (\w+)", preprocessed(INCLUDED, "-dM"), re.MULTILINE)
    # The C library's own functions and variables are refused, not renamed.
    own = {
        *re.findall(r"(\w+) ?\(", "".join(re.findall(r"\b(?:extern|static)\b[^;{]*", text))),
        *re.findall(r"\bextern [^;(]*?(\w+);", text),
    }
    words = {word for word in (*re.findall(r"\b[a-zA-Z]\w*", text), *macros) if word not in own and word[0] != "_"}
    assert {"FILE", "int_fast8_t", "INT8_C"} <= words
    compiles(includes(INCLUDED) + "".join(f"int {c_identifier(word)}(char);\n" for word in sorted(words)))


@pytest.mark.parametrize("name", ["GEMM", "LU", "step_t", "INT", "EXIT", "M_step"])
def test_a_name_that_nothing_reserves_is_kept(name):
    assert c_identifier(name) == name


def test_reserved_names_and_odd_text_break_none_of_the_files(tmp_path):
    arguments = "INT32_MAX, POLYC_OK, M_PI, co_await, EDOM, Polyc_Options, c_int, iso_c_binding, lib_module, options"
    functions = ["std", "min", "polyc", "INT8_C", "lib_module", "iso_c_binding", "threads", "Polyc_Ok", "x" * 150]
    source = tmp_path / "odd\n*??\\.py"
    source.write_text(
        f"def first(a, {arguments}):\n    a[0] = min(a[0], INT32_MAX) + EDOM\n"
        + "".join(f"def {name}(options):\n    options[0] = 1\n" for name in functions if name != "min")
    )
    (tmp_path / "more.py").write_text("def min(a, n):\n    for i in range(n if n < 4 else 4):\n        a[i] = 1\n")
    line = [f"{source}:first", f"{tmp_path}/more.py", *(f"{source}:{name}" for name in functions if name != "min")]
    line += ["--args", "int64[SIZE_MAX]" + ", int" * 10, "--args", "int64[4], int"]
    line += ["--args", "int64[1]"] * (len(functions) - 1)
    assert main(["compile", *line, "--name", "lib", "--threads", "1", "--emit", "c", "-o", str(tmp_path)]) == 0
    compiles(includes(STANDARD) + '#include "lib.h"\n', f"-I{tmp_path}", "-Wall")
    compiles('#include "lib.c"\n', f"-I{tmp_path}")
    subprocess.run([needs("g++"), "-std=c++20", "-fsyntax-only", "-xc++", "lib.h"], cwd=tmp_path, check=True)
    subprocess.run([needs("gfortran"), "-c", "lib.f90"], cwd=tmp_path, check=True)
    assert "value :: EDOM\n" in (tmp_path / "lib.f90").read_text()


def test_a_models_names_stay_inside_comments_and_identifiers(tmp_path):
    graph = polyc.Graph("net */ \x00\n#error ??/")
    graph.output(graph.input("INT32_MAX */\\\n", ("UINT8_MAX", 2), np.float32) + 1)
    (header,) = (path for path in polyc.compile(graph).export(tmp_path) if path.suffix == ".h")
    compiles(header.read_text(), "-Wall", "-trigraphs")
