import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent


def python_calls(entry):
    """How many calls of a jitted function or a kernel have gone through Python."""
    return entry._misses.total()


def natively(entry, *args, **kwargs):
    """Make a call that must take the native path."""
    before = python_calls(entry)
    result = entry(*args, **kwargs)
    assert python_calls(entry) == before
    return result


def start_script(folder, source, *args, **environment):
    script = folder / "script.py"
    text = "import os, sys\nimport numpy as np\nimport polyc\n" + textwrap.dedent(source)
    if not script.exists() or script.read_text() != text:
        script.write_text(text)
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **{key: str(value) for key, value in environment.items()}}
    return subprocess.Popen([sys.executable, script, *args], env=environment, stdout=subprocess.PIPE, text=True)


def finish(process):
    try:
        output = process.communicate(timeout=120)[0]
    finally:
        process.kill()
    assert process.returncode == 0, output
    return output.split()


def run_script(folder, source, *args, **environment):
    """Run source in a new process, and return the words that it prints."""
    return finish(start_script(folder, source, *args, **environment))
