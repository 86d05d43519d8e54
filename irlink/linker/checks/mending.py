"""Mends calls between inputs whose values are right, but which LLVM would compile wrongly.

In WebAssembly such a call gets an adapter; `wasm_adapters.py` says which. On RISC-V clang relies on
a narrow argument on the stack being extended, and rustc does not ask for that, so the call gets the
callee's `signext` or `zeroext`. The check then judges the mended calls like any others.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from irlink.abi.agreement import Harm, differences
from irlink.abi.machines import machine_for
from irlink.abi.placement import STACK, Machine, Unmodelled
from irlink.abi.signatures import Signature
from irlink.abi.wasm import Wasm
from irlink.ir.instruction import Instruction
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.headers import FunctionHeader
from irlink.ir.syntax.lexer import spell
from irlink.ir.syntax.spans import patched
from irlink.ir.syntax.types import Integer
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.inputs.signature_readers import Readers
from irlink.linker.inputs.uses import Body, has_body, users
from irlink.linker.resolution.resolve import Copy, Resolution, final_target
from irlink.linker.resolution.suspects import Suspects, target_abi
from irlink.support.demangle import describe
from irlink.support.diagnostics import Diagnostic, Note, warning

from .wasm_adapters import Adaptation


class _Site(NamedTuple):
    """A call of a function that another input defines."""

    name: str
    body: Body
    instruction: Instruction
    call: Call
    called: Signature
    defined: Signature


class _Mender:
    def __init__(
        self, resolution: Resolution, machine: Machine, readers: Readers, unit: InputModule
    ) -> None:
        self.resolution, self.machine, self.readers, self.unit = resolution, machine, readers, unit
        self.warnings: list[Diagnostic] = []
        self._adapter_names: dict[tuple[str, Signature], str] = {}
        self._adapters: list[str] = []

    def mended(self, names: set[str]) -> InputModule:
        mend = self._through_adapter if isinstance(self.machine, Wasm) else self._extended_on_stack
        edits = []
        for site in self._sites(names):
            if (call := mend(site)) != site.call:
                start = site.body.symbol.start + site.instruction.offset
                edits.append((start, start + len(site.instruction.text), str(call)))
        if not edits:
            return self.unit
        return self.unit.rewritten(patched(self.unit.text, edits) + "".join(self._adapters))

    def _definition(self, name: str) -> Signature | None:
        winner = self.resolution.definition(name)
        if winner is None or winner.unit is self.unit:
            return None
        unit, symbol = final_target(self.resolution, Copy(winner.unit, winner.symbol))
        header = unit.header(symbol)
        return (
            self.readers[unit].of_function(header) if isinstance(header, FunctionHeader) else None
        )

    def _sites(self, names: set[str]) -> Iterator[_Site]:
        unit = self.unit
        definitions = {name: found for name in names if (found := self._definition(name))}
        holders = {user for listed in users(unit, definitions).values() for user in listed}
        for holder in sorted(filter(has_body, holders), key=lambda symbol: symbol.start):
            body = Body(unit, holder)
            for name, instruction, call in body.calls(definitions):
                header = unit.header(unit.symbols[name])
                declared = header if isinstance(header, FunctionHeader) else None
                called = self.readers[unit].of_call(call, body.function.header, declared)
                yield _Site(name, body, instruction, call, called, definitions[name])

    def _extended_on_stack(self, site: _Site) -> Call:
        """An extension only defines bits that were undefined, so adding one is always sound."""
        try:
            passed, received = (
                self.machine.place(s).arguments for s in (site.called, site.defined)
            )
        except Unmodelled:
            return site.call
        wanted = {slot.offset: slot for slot in received if slot.place == STACK and slot.extension}
        arguments = list(site.call.arguments)
        for slot in passed:
            read = wanted.get(slot.offset) if slot.place == STACK and not slot.extension else None
            if read and site.called.parameters[slot.owner].type == Integer(read.bits):
                attributes = arguments[slot.owner].attributes.adding(read.extension)
                arguments[slot.owner] = arguments[slot.owner]._replace(attributes=attributes)
        return site.call._replace(arguments=tuple(arguments))

    def _through_adapter(self, site: _Site) -> Call:
        adaptation = Adaptation(site.called, site.defined)
        if not adaptation.helps:
            return site.call
        remaining = differences(adaptation.converted(), adaptation.defined, self.machine)
        harms = {difference.harm for difference in remaining}
        loses_result = Harm.IF_RESULT_IS_USED in harms and bool(site.instruction.users)
        if loses_result or Harm.CERTAIN in harms:
            return site.call
        key = site.name, site.called
        if key not in self._adapter_names:
            name = f"{site.name}.adapter{len(self._adapters)}"
            while name in self.unit.symbols:
                name += "_"
            self._adapter_names[key] = name
            self._adapters.append(adaptation.adapter(name, site.call))
            if reasons := [*adaptation.losses(), *(difference.message for difference in remaining)]:
                self._warn(site, reasons)
        return site.call._replace(callee=spell("@", self._adapter_names[key]))

    def _warn(self, site: _Site, reasons: list[str]) -> None:
        headline = f"this call of {describe(site.name)} does not match its definition"
        place = self.unit.locate(site.body.symbol.name, site.instruction.offset)
        definition = self.resolution.winners[site.name].unit.locate(site.name)
        self.warnings.append(warning(headline, place, *reasons, Note("defined here", definition)))


def mend_calls(
    resolution: Resolution, suspects: Suspects
) -> tuple[list[InputModule], list[Diagnostic]]:
    """The link's units, rewritten where need be, and warnings of what the adapters drop."""
    machine = machine_for(resolution.triple, target_abi(resolution))
    # An adapter calls a function by another type than its declaration's, which needs `ptr`.
    if machine is None or (isinstance(machine, Wasm) and resolution.has_typed_pointers):
        return resolution.units, []
    readers = Readers(resolution.triple, resolution.datalayout)
    units, warnings = [], []
    for unit in resolution.units:
        mender = _Mender(resolution, machine, readers, unit)
        units.append(mender.mended(suspects[unit]) if unit in suspects else unit)
        warnings += mender.warnings
    return units, warnings
