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


def lua_sources():
    """The C files of the Lua interpreter, which need `shared.LUA_FLAGS`."""
    tool("apt-get")
    return shared.lua_sources()


def lua(variant):
    """The 33 modules of the Lua interpreter. The variant is O0, O0g or O2."""
    tool("clang-22")
    tool("apt-get")
    return shared.lua(variant)


def as_bitcode(modules):
    tool("llvm-as-22")
    return shared.as_bitcode(modules)
