"""Tests that are IR files, as in LLVM: each `; RUN:` line is a shell command that must succeed.

In a command, `%s` is the file, `%S` its folder and `%t` a path for output. `irlink` is this
checkout, `FileCheck` is LLVM 22's, and `not COMMAND` succeeds if the command exits with 1 or 2.
A line that ends in a backslash goes on in the next `; RUN:` line.
"""

import re
import shlex
import sys

import pytest

from .tools import CASES, execute, tool

_RUN = re.compile(r"^; RUN:(.*)", re.M)
_PRELUDE = f"""set -o pipefail
irlink() {{ {shlex.quote(sys.executable)} -P -m irlink "$@"; }}
FileCheck() {{ FileCheck-22 "$@"; }}
not() {{ "$@"; case $? in 1 | 2) return 0 ;; *) return 1 ;; esac; }}
"""


def commands_in(path):
    return "\n".join(_RUN.findall(path.read_text())).replace("\\\n", "").splitlines()


def run(command, path, folder):
    for name in re.findall(r"\b[a-z][a-z+-]*-\d\d\b", command):
        tool(name)
    if "FileCheck" in command:
        tool("FileCheck-22")
    paths = {"%s": path, "%S": path.parent, "%t": folder / "output"}
    command = re.sub("%[sSt]", lambda found: shlex.quote(str(paths[found[0]])), command)
    done = execute("bash", "-c", _PRELUDE + command, cwd=folder)
    if done.returncode:
        said = f"{command.strip()}\nexit status {done.returncode}\n{done.stdout}{done.stderr}"
        pytest.fail(said, pytrace=False)


def is_test(path):
    """Inputs of other tests are in `cases`. Any other IR file is a test."""
    return path.suffix == ".ll" and CASES not in path.parents


class IrFile(pytest.File):
    def collect(self):
        def test(tmp_path):
            commands = commands_in(self.path)
            assert commands, "this file has no RUN line; an input of another test goes in cases/"
            for command in commands:
                run(command, self.path, tmp_path)

        yield pytest.Function.from_parent(self, name=self.path.stem, callobj=test)
