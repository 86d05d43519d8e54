"""The checks that refuse a link which would crash.

A link pays for the quick ones only: the modules that parse headers and bodies are imported when
two summaries disagree.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from irlink.ir.marks import DECLARATION_PREFIX
from irlink.ir.target import architecture
from irlink.linker.index.summary import Trait
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.resolution.resolve import Resolution
from irlink.linker.resolution.suspects import suspect_symbols, target_of
from irlink.support.demangle import spellings
from irlink.support.diagnostics import Diagnostic
from irlink.support.options import Options


class Mismatch(NamedTuple):
    """A finding, with the two inputs that it sets against each other."""

    diagnostic: Diagnostic
    unit: InputModule
    other: InputModule
    symbol: str | None = None  # None if the targets differ


def bridged(resolution: Resolution) -> list[InputModule]:
    """The units with adapters for callables and vectors, for `--bridge-callables`."""
    from irlink.linker.callables.bridge import with_adapters
    from irlink.linker.callables.vectors import with_vector_adapters

    suspects = suspect_symbols(resolution)
    units = [with_adapters(resolution, unit, suspects.get(unit, ())) for unit in resolution.units]
    return [with_vector_adapters(resolution, unit) for unit in units]


def mended(resolution: Resolution) -> tuple[Resolution, list[Diagnostic]]:
    """The link with the calls that `mending.py` can put right, and the warnings from that."""
    is_mendable = architecture(resolution.triple).startswith(("wasm", "riscv"))
    if not is_mendable or not (suspects := suspect_symbols(resolution)):
        return resolution, []
    from .mending import mend_calls

    units, warnings = mend_calls(resolution, suspects)
    is_changed = units != resolution.units
    return Resolution(units, resolution.options) if is_changed else resolution, warnings


def examine(resolution: Resolution, thorough: bool) -> list[Mismatch]:
    """`thorough` compares every call with its callee, even where the declarations agree."""
    found = []
    if len(set(map(target_of, resolution.units)) - {("", "")}) > 1:
        from .targets import conflicts

        found += [Mismatch(*conflict) for conflict in conflicts(resolution.units)]
    suspects = suspect_symbols(resolution)
    if suspects or thorough:
        from .calls import Examiner

        examiner = Examiner(resolution, suspects, thorough)
        found += [Mismatch(*finding) for finding in examiner.findings()]
    return [_as_allowed(mismatch, resolution.options) for mismatch in found]


def _is_named(symbol: str, globs: Sequence[str]) -> bool:
    from fnmatch import fnmatchcase

    # A name such as `f(int*)` or `operator[]` also stands for itself.
    names = spellings(symbol)
    return any(name == glob or fnmatchcase(name, glob) for name in names for glob in globs)


def _as_allowed(mismatch: Mismatch, options: Options) -> Mismatch:
    symbol, globs = mismatch.symbol, options.allow_mismatch_for
    if options.allow_mismatch or (globs and symbol is not None and _is_named(symbol, globs)):
        return mismatch._replace(diagnostic=mismatch.diagnostic._replace(severity="warning"))
    return mismatch


def mismatches(resolution: Resolution, thorough: bool) -> list[Diagnostic]:
    found = [mismatch.diagnostic for mismatch in examine(resolution, thorough)]
    if any(Trait.DEVICE_CALLS in unit.summary.traits for unit in resolution.units) and any(
        name.startswith(DECLARATION_PREFIX) for name in resolution.entries
    ):
        from irlink.linker.callables.vectors import conflicting_declarations

        found += conflicting_declarations(resolution)
    if any(unit.container for unit in resolution.units):
        from . import missing_bitcode

        found += missing_bitcode.findings(resolution)
    return found
