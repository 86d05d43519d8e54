"""The passes in examples/ leave a real program working, and see what it does."""

import re

import pytest

import irlink
from helpers import workloads
from helpers.tools import ROOT, execute, run_tool
from helpers.tools import irlink as command

EXAMPLES = ["count_accesses.py:CountAccesses", "edge_coverage.py:EdgeCoverage"]
HOOKS = r"""
#include <stdint.h>
#include <stdio.h>
static uint64_t events;
void on_access(void *address, uint64_t bytes, _Bool is_write) { events += address && bytes; }
void on_edge(uint32_t number) { events++; }
__attribute__((destructor)) static void report(void) { printf("%lu events\n", events); }
"""


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_fuzzer_finds_no_fault(example, tmp_path):
    flags = ("--examples", "20", "--seed", "5", "-j", "1")
    done = command("fuzz", "--pass", f"{ROOT}/examples/{example}", *flags, cwd=tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("example", EXAMPLES)
def test_googletests_tests_pass_afterwards(example, tmp_path):
    linked = irlink.link(
        workloads.googletest("O2"), export="main", pipeline=f"{ROOT}/examples/{example}"
    )
    linked.write(tmp_path / "tests.ll")
    (tmp_path / "hooks.c").write_text(HOOKS)
    run_tool("clang-22", "-w", "tests.ll", "hooks.c", "-lstdc++", "-lm", "-otests", cwd=tmp_path)
    printed = execute(tmp_path / "tests", check=True).stdout
    assert re.search(r"PASSED +\] [1-9]\d+ tests", printed)
    assert int(re.search(r"(\d+) events", printed)[1]) > 100_000


@pytest.mark.parametrize("file", ["count_accesses.py", "edge_coverage.py"])
def test_they_are_short(file):
    assert len((ROOT / "examples" / file).read_text().splitlines()) < 40
