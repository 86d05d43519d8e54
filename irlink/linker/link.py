"""The phases of a link, in order."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from irlink.linker.inputs.archive_members import taken_units
from irlink.linker.inputs.input_module import StartAgain, Taken
from irlink.linker.inputs.parallel_summaries import sharing, summarize_all
from irlink.linker.inputs.verification import verifying
from irlink.support.diagnostics import checkpoint
from irlink.support.options import Options, Source
from irlink.support.timing import phase

if TYPE_CHECKING:
    from .linked import Link


def link(
    sources: Source | list[Source] | Taken,
    options: Options,
    merge: Callable[[Link], None] | None = None,
    thorough: bool = False,
) -> Link:
    """Invalid inputs raise. What is wrong between valid ones is in the result's `findings`.

    `merge` is called for a sound link, but before LLVM's verdicts are in, and perhaps again after
    them. So it must have no effect that a later call can't undo.
    """
    with phase("read"):
        units = sources.units if isinstance(sources, Taken) else taken_units(sources, options)
    try:
        with (verifying if options.verify else sharing)(units, options.jobs):
            with phase("import"):  # only now, so that the workers start sooner
                from .checks.mismatches import bridged, mended, mismatches
                from .linked import Link
                from .merge.normalize import normalized
                from .merge.plan import Planner
                from .resolution import appending
                from .resolution.flags import FlagMerger
                from .resolution.resolve import Resolution
            with phase("summarize"):
                summarize_all(units)
            with phase("upgrade"):
                units = normalized(units, options)
                if options.module_flags:
                    from .inputs.module_flags import with_module_flags

                    units = with_module_flags(units, options.module_flags)
            with phase("resolve"):
                resolution = Resolution(units, options)
                if options.bridge_callables:
                    resolution = Resolution(bridged(resolution), options)
                resolution, findings = mended(resolution)
                flags = FlagMerger(resolution.units)
                findings += resolution.findings
                findings += [*appending.conflicts(resolution), *flags.findings]
            with phase("plan"):
                planner = Planner(resolution)
                findings += planner.findings
            with phase("check"):
                findings += mismatches(resolution, thorough)
                qir_program = None
                if resolution.is_qir:
                    from .checks import qir

                    qir_findings, qir_program = qir.check(resolution)
                    findings += qir_findings
            result = Link(planner, flags, findings, qir_program)
            if merge and result.is_sound:
                with phase("merge"):
                    merge(result)
    except StartAgain as again:
        return link(Taken(again.units), options, merge, thorough)
    return result


def checked_link(
    sources: Source | list[Source] | Taken,
    options: Options,
    merge: Callable[[Link], None] | None = None,
) -> Link:
    """As `link`, but its warnings are emitted and its errors raised."""
    result = link(sources, options, merge)
    checkpoint(result.findings)
    return result
