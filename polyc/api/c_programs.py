"""Programs from the `#pragma scop` regions of C files."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence

from polyc.api.kernel import Kernel
from polyc.api.programs import Program
from polyc.driver.lock import compiling
from polyc.frontend.c.calling import translation_of
from polyc.frontend.c.outlining import outline_once
from polyc.frontend.c.syntax.preprocessing import inspect_compiler, preprocess
from polyc.frontend.c.syntax.regions import find_regions
from polyc.frontend.c.syntax.unit import Unit
from polyc.ir import FloatMode


def from_c(
    path: str | os.PathLike[str],
    flags: Sequence[str] | str = (),
    *,
    strict: bool = False,
    fastmath: bool = False,
    symbolic: bool = False,
) -> list[Program]:
    """One program for each `#pragma scop` region of a C file. `flags` go to the preprocessor of $CC.

    Sizes that the file fixes are constants, unless `symbolic`. A compiled program takes the variables that its region
    uses, as numbers and NumPy arrays: the function's parameters first, and then the rest as they are declared.
    """
    mode = FloatMode.of(strict, fastmath)
    flags = shlex.split(flags) if isinstance(flags, str) else [os.fspath(flag) for flag in flags]
    with open(path, "rb"):  # so that a missing file raises the usual error
        text = preprocess(os.fspath(path), flags)
    unit = Unit(text, inspect_compiler(flags)[0])
    with compiling():
        translations = [translation_of(region, outline_once(region, mode, symbolic)) for region in find_regions(unit)]
    return [Program(translation, Kernel) for translation in translations]
