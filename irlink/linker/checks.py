"""The checks that refuse a link which would crash.

A link pays for the quick ones only: the modules that parse headers and bodies are imported when
two summaries disagree.
"""

from __future__ import annotations

from typing import NamedTuple

from ..diagnostics import Diagnostic
from . import qir
from .disputes import disputed, target_of
from .resolve import Resolution
from .unit import Unit


class Mismatch(NamedTuple):
    """A finding, with the two inputs that it sets against each other."""

    diagnostic: Diagnostic
    unit: Unit
    other: Unit
    symbol: str | None = None  # None if the targets differ


def bridged(resolution: Resolution) -> list[Unit]:
    """The units with adapters for callables, for `--bridge-callables`."""
    if not (disputes := disputed(resolution)):
        return resolution.units
    from .callables import with_adapters

    return [with_adapters(resolution, unit, disputes.get(unit, ())) for unit in resolution.units]


def examine(resolution: Resolution, thorough: bool) -> list[Mismatch]:
    """`thorough` compares every call with its callee, even where the declarations agree."""
    found = []
    if len(set(map(target_of, resolution.units)) - {("", "")}) > 1:
        from .targets import conflicts

        found += [Mismatch(*conflict) for conflict in conflicts(resolution.units)]
    disputes = disputed(resolution)
    if disputes or thorough:
        from .abi import Examiner

        examiner = Examiner(resolution, disputes, thorough)
        found += [Mismatch(*finding) for finding in examiner.findings()]
    if resolution.options.allow_mismatch:
        return [m._replace(diagnostic=m.diagnostic._replace(severity="warning")) for m in found]
    return found


def mismatches(resolution: Resolution, thorough: bool) -> list[Diagnostic]:
    found = [mismatch.diagnostic for mismatch in examine(resolution, thorough)]
    return [*found, *qir.findings(resolution)]
