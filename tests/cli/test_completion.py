"""`irlink completion bash`, with Tab pressed in a real bash."""

import os
import pty
import subprocess

import pytest

from helpers.tools import irlink, tool


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("completion")
    script = irlink("completion", "bash", check=True).stdout
    # Enter then shows the arguments that the completed line has.
    (folder / "rc").write_text(script + '\nirlink() { printf "%s\\n" "$@" > arguments; exit; }\n')
    (folder / "my kernel.ll").touch()
    return folder


@pytest.mark.parametrize(
    ("typed", "arguments"),
    [
        ("insp\t", ["inspect"]),
        ("--incl\t", ["--include-dir"]),
        ("link --only-n\t", ["link", "--only-needed"]),
        ("link --engine ll\t", ["link", "--engine", "llvm"]),
        ("link my\t -o my\t", ["link", "my kernel.ll", "-o", "my kernel.ll"]),
        ("run --gc a.ll my\t", ["run", "--gc", "a.ll", "my kernel.ll"]),
        ("fuzz --property roundt\t", ["fuzz", "--property", "roundtrip"]),
    ],
)
def test_tab_completes(folder, typed, arguments):
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, f"irlink {typed}\n".encode())
        subprocess.run(
            [tool("bash"), "--noprofile", "--rcfile", "rc", "-i"],
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
            cwd=folder,
            env={"TERM": "dumb", "HOME": str(folder), "INPUTRC": os.devnull},
            start_new_session=True,
            timeout=60,
            check=True,
        )
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert (folder / "arguments").read_text().splitlines() == arguments
