import sys

import pytest

from helpers.tools import execute


@pytest.mark.parametrize("module", ["irlink.cli", "irlink.cli.llvm_link"])
def test_a_system_without_fcntl_is_named_in_one_line(module):
    start = f"import sys; sys.modules['fcntl'] = None; from {module} import entry; entry()"
    done = execute(sys.executable, "-P", "-c", start, "--version")
    assert (done.returncode, done.stdout) == (1, "")
    (line,) = done.stderr.splitlines()
    assert "does not support this system" in line
