"""Failures that irlink 0.1.0 saved, in format 1. They must always replay: never make them anew."""

import pytest

from helpers.tools import CASES, irlink, tool
from irlink.fuzz.campaign import findings

SAVED = CASES / "fuzz-format-1"
PROPERTIES = [
    "roundtrip",
    "layout",
    "engines",
    "split",
    "stubs",
    "abi",
    "for-llvm",
    "jit",
    "aot",
    "damage",
]


def test_a_wrong_pass_still_fails_until_it_is_mended(write, tmp_path):
    (folder,) = SAVED.glob("found/*")
    wrong = (SAVED / "mine.py").read_text()
    write("mine.py", wrong)
    done = irlink("fuzz", "--replay", folder, cwd=tmp_path)
    assert (done.returncode, "the program behaves differently" in done.stderr) == (1, True)
    write("mine.py", wrong.replace('"or"', '"xor"'))
    assert irlink("fuzz", "--replay", folder, cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("name", PROPERTIES)
def test_a_case_of_each_property_still_opens_and_holds(name):
    if name == "aot":
        tool("cc")
    (folder,) = SAVED.glob(f"gone/{name}-*")
    assert findings.replay(folder) is None
