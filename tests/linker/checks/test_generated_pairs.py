"""Generated C and Rust: the check refuses the pairs that go wrong when run, and no others."""

import os
import random
import re
import sys

import pytest

from helpers.tools import ROOT, run_tool, tool

sys.path.append(str(ROOT / "benchmarks"))
from false_alarms import count, verdicts
from run_pairs import programs_needed
from signature_pairs import TARGETS, Interface

PAIRS = int(os.environ.get("IRLINK_TEST_SIGNATURES", "40"))


@pytest.mark.parametrize(
    ("target", "level"),
    [
        ("x86-64", 0),
        ("x86-64", 2),
        ("aarch64", 0),
        ("apple-arm64", 2),
        ("windows-x64", 2),
        ("wasm32", 2),
        ("riscv64-lp64d", 2),
        ("riscv32-ilp32f", 0),
        ("riscv32-ilp32", 2),
        ("i686", 0),
        ("armv7-hard", 0),
        ("armv7-soft", 2),
    ],
)
def test_the_check_refuses_just_the_pairs_that_go_wrong(target, level, tmp_path):
    for name in ("clang-22", "rustc", "ld.lld-22", *(programs_needed(TARGETS[target]) or ())):
        tool(name)
    counted = count(target, PAIRS, level, tmp_path)
    assert (counted.false_alarms, counted.misses, counted.warned) == (0, 0, 0)
    assert (counted.planted, counted.planted_and_passed) == (PAIRS // 4, 0)
    assert counted.refused < PAIRS // 2  # or the pairs are not being run properly


def test_webassembly_pairs_are_refused_where_wasm_ld_finds_other_types(tmp_path):
    for name in ("clang-22", "rustc"):
        tool(name)
    interface = Interface(TARGETS["wasm32"], random.Random("wasm32 0"), PAIRS // 2)
    modules = interface.compile([interface.sound_pair() for _ in range(PAIRS)], tmp_path, 0)
    objects = [module.with_suffix(".o") for module in modules]
    for module, code in zip(modules, objects, strict=True):
        run_tool("llc-22", "-O0", "-filetype=obj", module, "-o", code)
    flags = ["--no-entry", "--export-all", "--allow-undefined", "-o", tmp_path / "program"]
    said = run_tool("wasm-ld-22", *flags, *objects).stderr
    mismatched = set(map(int, re.findall(r"function signature mismatch: f(\d+)", said)))
    refused = {number for number, severity in verdicts(modules).items() if severity == "error"}
    assert mismatched and mismatched <= refused
