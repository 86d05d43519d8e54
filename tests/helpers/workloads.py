"""Real programs as IR, compiled once and kept under build/."""

import sys

from helpers.tools import ROOT, missing, tool

sys.path.append(str(ROOT / "benchmarks"))
import workloads as shared


def googletest(variant):
    """The 21 modules of googletest and its samples. The variant is O0, O0g or O2."""
    tool("clang-22")
    if not shared.GOOGLETEST.is_dir():
        missing("Debian's googletest")
    return shared.googletest(variant)
