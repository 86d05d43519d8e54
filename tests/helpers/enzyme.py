"""The real Enzyme as an oracle: differentiate a module, run it, and read what it prints."""

import sys

import irlink
from helpers.tools import CASES, ROOT, missing, run_tool, tool

sys.path.append(str(ROOT / "benchmarks"))
import enzyme_plugin

AUTODIFF = CASES / "autodiff"
INLINE, OUTLINE = "inline-enzyme-regions", "outline-enzyme-regions"
ROUND_TRIP = f"{INLINE},default<O2>,{OUTLINE}"


def transformed(source, pipeline, **options):
    """IR text, a path or a module after a pipeline. LLVM has verified the result."""
    source = irlink.parse(source, "in.ll") if isinstance(source, str) else source
    return irlink.optimize(source, pipeline, verify_output=True, **options)


def plugin():
    if not enzyme_plugin.PLUGIN.exists():
        missing("Enzyme's plugin; run benchmarks/enzyme_plugin.py")
    return enzyme_plugin.PLUGIN


def output_of(source, pipeline, folder):
    """What `main` prints after the pipeline and Enzyme."""
    tool("opt-15")
    plugin()
    given, differentiated = folder / "given.ll", folder / "differentiated.ll"
    given.write_bytes(bytes(transformed(source, pipeline, for_llvm=15)))
    enzyme_plugin.differentiate(given, differentiated)
    return run_tool("lli-15", "-opaque-pointers", "-O0", differentiated).stdout


def numbers_of(source, pipeline, folder):
    return [float(word) for word in output_of(source, pipeline, folder).split()]


def enzyme_calls(module):
    return [
        each.call
        for function in module.definitions
        for each in function.calls()
        if "__enzyme_" in each.call.callee
    ]


def operands(call):
    """An Enzyme call's operands as one line, with markers and types shortened."""
    words = (each.value.strip('!"@').removeprefix("enzyme_") for each in call.arguments)
    return " ".join(words)
