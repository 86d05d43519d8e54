"""An output path that names a descriptor is written through it, whatever is behind it."""

import os
import subprocess
import sys
import tempfile

import pytest

from helpers.tools import ROOT
from irlink.support import output


@pytest.mark.parametrize("spelling", ["/dev/fd/{}", "/proc/self/fd/{}", "link"])
def test_what_the_holder_wrote_stays(spelling, tmp_path):
    with open(tmp_path / "log", "ab", buffering=0) as log:
        log.write(b"before ")
        (tmp_path / "link").symlink_to(f"/dev/fd/{log.fileno()}")
        with output.drafting(str(tmp_path / spelling.format(log.fileno()))) as offer:
            offer([b"ours"])
        log.write(b" after")
    assert (tmp_path / "log").read_bytes() == b"before ours after"


@pytest.mark.parametrize("path", ["/dev/stdout", "/proc/{pid}/fd/{number}"])
def test_a_file_with_no_name_gets_the_result(path, tmp_path):
    with tempfile.TemporaryFile(dir=tmp_path) as captured:
        path = path.format(pid=os.getpid(), number=captured.fileno())
        link = [sys.executable, "-m", "irlink", "link", ROOT / "examples/demo/decoder.ll"]
        subprocess.run([*link, "-o", path], stdout=captured, check=True)
        captured.seek(0)
        assert b"@count_corrections" in captured.read()
    assert not list(tmp_path.glob("#*"))
