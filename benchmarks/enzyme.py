"""The time of a gradient after the round trip through regions, against Enzyme without it.

Every variant goes through irlink's `default<O2>`, Enzyme, and LLVM 15's -O2 and code generator.
"""

from __future__ import annotations

import math
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import enzyme_plugin
from harness import Row, race, report
from workloads import ROOT

import irlink
from irlink.ir.module import Module
from irlink.ir.syntax import lexer

CASES = ROOT / "tests" / "cases" / "autodiff"
PLAIN = "default<O2>"
ROUND_TRIP = "inline-enzyme-regions,default<O2>,outline-enzyme-regions"


def with_clones(module: Module) -> Module:
    """Give each caller a private copy of `f`, and nothing more."""
    module = module.copy()
    original = module.function("f")
    assert original
    for caller in module.users("f"):
        clone = {"f": f"@f.{caller.name}"}
        copy = module.add_function(lexer.replace_references(original.text, clone))
        copy.update(binding=copy.binding.with_linkage("private"))
        caller.text = lexer.replace_references(caller.text, clone)
    return module


def with_nothing_to_fold(module: Module) -> Module:
    """The caller reads `a` and the length anew for each gradient."""
    text = str(module)
    loads = "%ai = load volatile double, ptr @a\n  %n = load volatile i64, ptr @n\n  "
    for old, new in (
        ("%g = call", loads + "%g = call"),
        ('!"enzyme_const", double %a', '!"enzyme_const", double %ai'),
        ("i64 8", "i64 %n"),
    ):
        assert old in text
        text = text.replace(old, new, 1)
    return irlink.parse(text + "@a = global double 0.7\n@n = global i64 8\n")


def with_one_site(module: Module) -> Module:
    """With a private callee and no second site, LLVM inlines Enzyme's gradient by itself."""
    module = module.copy()
    callee = module.symbols["f"]
    callee.update(binding=callee.binding.with_linkage("private"))
    module.remove(module.symbols["other"])
    return module


def build(module: Module, pipeline: str, program: Path) -> Path:
    given, differentiated, optimised, code = map(program.with_suffix, (".ll", ".ad", ".bc", ".o"))
    given.write_bytes(bytes(irlink.optimize(module, pipeline, for_llvm=15)))
    enzyme_plugin.differentiate(given, differentiated)
    run = partial(subprocess.run, check=True)
    run(["opt-15", "-opaque-pointers", "-O2", differentiated, "-o", optimised])
    flags = ["-opaque-pointers", "-O2", "-relocation-model=pic", "-filetype=obj"]
    run(["llc-15", *flags, optimised, "-o", code])
    run(["clang-22", "-O2", CASES / "two-sites-main.c", code, "-lm", "-o", program])
    return program


def nanoseconds(program: Path, expected: list[float]) -> float:
    """The program prints its best time for one gradient, and two derivatives."""
    time, _, *derivatives = subprocess.check_output(program, text=True).split()
    expected[:] = expected or map(float, derivatives)
    if not all(map(math.isclose, map(float, derivatives), expected)):
        sys.exit(f"{program.name} gives {derivatives}, not {expected}")
    return float(time)


def main() -> None:
    if not enzyme_plugin.PLUGIN.exists():
        sys.exit("run benchmarks/enzyme_plugin.py first")
    two_sites = irlink.read(CASES / "two-sites.ll")
    variants = {
        "two sites": (two_sites, 1 / 3),
        "one site": (with_one_site(two_sites), None),
        "two sites, nothing to fold or hoist": (with_nothing_to_fold(two_sites), None),
    }
    rows, expected = [], list[float]()
    with tempfile.TemporaryDirectory() as folder:
        for case, (module, target) in variants.items():
            programs = [
                build(module, ROUND_TRIP, Path(folder, "round-trip")),
                build(module, PLAIN, Path(folder, "plain")),
            ]
            if module is two_sites:
                programs.append(build(with_clones(module), PLAIN, Path(folder, "clones")))
            ours, plain, *clones = race([partial(nanoseconds, p, expected) for p in programs], 5)
            rows.append(Row(f"gradient, {case}", ours, plain, "no regions", "ns", target))
            rows += [Row(f"gradient, {case}", ours, t, "a clone a site", "ns") for t in clones]
    report("enzyme", rows)


if __name__ == "__main__":
    main()
