"""Links bitcode without printing it, and links to bitcode with one parse of each input.

A worker loads the inputs into LLVM. Meanwhile the usual phases run here, on outlines, and their
plan becomes orders for LLVM's linker. An input whose code a check must read is printed alone.
Wherever the result might differ from the splice's, or anything is wrong, this gives up: the link in
text then decides, and words the errors.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from irlink.ir.bitcode.files import MAGICS
from irlink.ir.syntax import lexer
from irlink.llvm import module_linking
from irlink.llvm.verifier import Rejected
from irlink.support import workers
from irlink.support.diagnostics import (
    Diagnostic,
    Error,
    Location,
    checkpoint,
    emit,
    listening,
    remark,
)
from irlink.support.options import Options
from irlink.support.timing import phase

from .inputs.input_module import InputModule, Taken
from .inputs.outlined_module import NeedsText, OutlinedModule
from .inputs.parallel_outlines import Outlines, shared_outlines
from .inputs.reading import print_bitcode
from .link import link

if TYPE_CHECKING:
    from irlink.ir.items import Item
    from irlink.ir.module import Module

    from .linked import Link

# Each costs another resolution, and they are printed one at a time.
_MOST_PRINTED_ALONE = 8


class Merged(NamedTuple):
    data: bytes
    link: Link
    orders: module_linking.Orders

    def module(self) -> Module:
        """Of a result in text. Each of its symbols knows the input that it came from."""
        from irlink.ir.module import Module

        files = {name: winner.unit.name for name, winner in self.link.resolution.winners.items()}
        for unit, changes in zip(self.link.units, self.orders.before, strict=True):
            for _, name, _ in changes:
                files.setdefault(lexer.decode(name), unit.name)

        def origin(item: Item, _: int) -> Location | None:
            return Location(files[item.name], symbol=item.name) if item.name in files else None

        return Module(lexer.decode(self.data), "<linked>", origin)


def _obstacle(units: list[InputModule], options: Options) -> str | None:
    if options.pipeline or options.device or options.for_llvm is not None:
        return "passes work on text"
    if options.drops_unused or options.makes_local or options.override or options.module_flags:
        return "a flag edits or leaves out symbols"
    members = sum(unit.is_archive_member for unit in units)
    if members and (members < len(units) or options.undefined):
        return "an archive is searched for what their code uses"
    if options.roots or options.native:
        return "they are linked for an entry point"
    if any(module_linking.may_pass_metadata(unit.data) for unit in units):
        return "a call may have an argument that bitcode can't hold"
    if options.engine != "text":
        return "the 'llvm' engine edits them"
    return None


def _copy(unit: InputModule) -> InputModule:
    """The session verifies it. The link in text, should it come to that, gets the original."""
    copy = InputModule(unit.name, unit.data, unit.cache)
    vars(copy).update(vars(unit), is_verified=True)
    return copy


def _checked(
    units: list[InputModule], given: list[InputModule], options: Options
) -> tuple[Link, list[Diagnostic]]:
    """The link of the outlines, and all that it has to say."""
    printed: list[Diagnostic] = []
    while True:
        said: list[Diagnostic] = []
        try:
            with listening(said.append):
                result = link(Taken(units), options._replace(verify=True))
        except NeedsText as need:
            if need.unit not in units or len(printed) == _MOST_PRINTED_ALONE:
                raise
            number = units.index(need.unit)
            units[number] = _copy(given[number])
            with listening(printed.append):
                print_bitcode([units[number]], options.jobs, f"it is bitcode, and {need.reason}")
            continue
        if not result.is_sound or result.flags.findings:
            raise NeedsText("there is something to say about them")
        if result.units != units:
            raise NeedsText("an input must be rewritten")
        if options.writes_qir and result.resolution.is_qir:
            raise NeedsText("QIR is written for an older LLVM")
        if result.has_device_calls:
            raise NeedsText("device calls are lowered in text")
        return result, [*printed, *said, *result.findings]


def _load(inputs: list[bytes], jobs: int, outlines: Outlines | None) -> object:
    """The session's first task."""
    module_linking.load(inputs, jobs)
    return outlines and outlines.make_smallest()


def _merged(given: list[InputModule], options: Options, as_text: bool) -> Merged:
    inputs, jobs = [unit.data for unit in given], workers.usable_jobs(options.jobs)
    units = [_copy(unit) for unit in given]
    units = [OutlinedModule(unit) if unit.data.startswith(MAGICS) else unit for unit in units]
    outlines = shared_outlines(units, jobs)
    with workers.Session(_load, inputs, jobs, outlines) as session:
        with phase("import"):  # only now, so that the worker starts sooner
            from .merge.llvm_orders import orders_for
        if outlines:
            with phase("summarize"):
                outlines.make_largest(session)
        session.submit(module_linking.begin_verifying, options.verify, as_text)
        result, said = _checked(units, given, options)
        with phase("plan"):
            orders = orders_for(result.planner)
        with phase("wait for LLVM to read, merge and write"):
            session.result()  # or each might wait for the other to empty a pipe
            session.expect_leak(sum(map(len, inputs)))  # LLVM's `Linker` has no destructor to call
            session.submit(module_linking.merge, orders, as_text)
            merged: bytes = session.result()
    checkpoint(said)
    return Merged(merged, result, orders)


def link_bitcode(units: list[InputModule], options: Options, as_text: bool) -> Merged | None:
    """The linked module, or None if the units, as `read_as_given` has them, need a link in text."""
    if (reason := _obstacle(units, options)) is None:
        try:
            return _merged(units, options, as_text)
        except NeedsText as need:
            reason = need.reason
        except Rejected as fault:
            reason = fault.message
        except Error:
            reason = "there is something to say about them"
    emit(remark(f"the inputs are linked as text, because {reason}"))
    return None
