"""Generated C and Rust: the check refuses the pairs that go wrong when run, and no others."""

import os
import sys

import pytest

from helpers.tools import ROOT, tool

sys.path.append(str(ROOT / "benchmarks"))
from false_alarms import count
from run_pairs import programs_needed
from signature_pairs import TARGETS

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
    ],
)
def test_the_check_refuses_just_the_pairs_that_go_wrong(target, level, tmp_path):
    for name in ("clang-22", "rustc", "ld.lld-22", *(programs_needed(TARGETS[target]) or ())):
        tool(name)
    counted = count(target, PAIRS, level, tmp_path)
    assert (counted.false_alarms, counted.misses, counted.warned) == (0, 0, 0)
    assert (counted.planted, counted.planted_and_passed) == (PAIRS // 4, 0)
    assert counted.refused < PAIRS // 2  # or the pairs are not being run properly
