"""The checks that refuse a link which would crash.

A link pays for the quick ones only: the modules that parse headers and bodies are imported when
two summaries disagree.
"""

from __future__ import annotations

from typing import NamedTuple

from irlink.linker.inputs.input_module import InputModule
from irlink.linker.resolution.resolve import Resolution
from irlink.linker.resolution.suspects import suspect_symbols, target_of
from irlink.support.diagnostics import Diagnostic

from . import qir


class Mismatch(NamedTuple):
    """A finding, with the two inputs that it sets against each other."""

    diagnostic: Diagnostic
    unit: InputModule
    other: InputModule
    symbol: str | None = None  # None if the targets differ


def bridged(resolution: Resolution) -> list[InputModule]:
    """The units with adapters for callables, for `--bridge-callables`."""
    if not (suspects := suspect_symbols(resolution)):
        return resolution.units
    from irlink.linker.callables.bridge import with_adapters

    return [with_adapters(resolution, unit, suspects.get(unit, ())) for unit in resolution.units]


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
    if resolution.options.allow_mismatch:
        return [m._replace(diagnostic=m.diagnostic._replace(severity="warning")) for m in found]
    return found


def mismatches(resolution: Resolution, thorough: bool) -> list[Diagnostic]:
    found = [mismatch.diagnostic for mismatch in examine(resolution, thorough)]
    return [*found, *qir.findings(resolution)]
