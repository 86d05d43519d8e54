"""Follows a callable's pair through a kernel, to see how it is called and whether it is kept.

The pair is followed through local memory, `phi`, `select` and the functions that the kernel hands
it to. Flow is not ordered: a value that may be the pair counts as the pair.
"""

from __future__ import annotations

from ..diagnostics import Location
from ..ir.body import Instruction
from ..ir.cursor import split_commas
from ..ir.entities import Function
from ..ir.lexer import referenced_names, spell
from ..ir.values import canonical, name_values, uses
from .disputes import Copy, reached, standing
from .resolve import Resolution
from .signatures import Readers, Signature
from .uses import Body, has_body

# What a local value may be.
_PAIR, _FUNCTION, _CLOSURE = "pair", "function", "closure"
_FIELDS = {"0": _FUNCTION, "1": _CLOSURE}
_COPYING = ("bitcast", "freeze", "phi", "select", "getelementptr", "load", "insertvalue")


class PairFlow:
    def __init__(self, resolution: Resolution, readers: Readers, kernel: Copy, number: int) -> None:
        self.resolution, self.readers = resolution, readers
        self.calls: list[tuple[Signature, Location]] = []
        self.escape: Location | None = None  # where it is stored in a global, or returned
        self._waiting = [(kernel, number)]
        for copy, parameter in self._waiting:
            if has_body(copy.symbol):
                self._follow(copy, parameter)

    def _follow(self, copy: Copy, number: int) -> None:
        function = Body(*copy).function
        name_values(function)
        if number >= len(function.header.parameters):
            return
        held = self._propagate(function, canonical(function.header.parameters[number].value))

        def place(instruction: Instruction) -> Location:
            return copy.unit.locate(copy.symbol.name, instruction.offset)

        leaving = ("store", "ret") if copy == self._waiting[0][0] else ("store",)
        for instruction in function.instructions(*leaving):
            value, *address = split_commas(instruction.text)[:2]
            is_local = instruction.opcode == "store" and not referenced_names(address[0])
            kinds = {held.get(spell("%", name)) for name in referenced_names(value, "%")}
            if kinds & {_PAIR, _CLOSURE} and not is_local:
                self.escape = self.escape or place(instruction)
        for instruction in function.calls():
            call = instruction.call
            if call.callee[0] == "%" and held.get(canonical(call.callee)) == _FUNCTION:
                signature = self.readers[copy.unit].of_call(call, function.header)
                self.calls.append((signature, place(instruction)))
            elif (name := call.callee_name) is not None:
                callee = reached(self.resolution, standing(self.resolution, copy.unit, name))
                for i, argument in enumerate(call.arguments):
                    is_pair = (
                        argument.value[:1] == "%" and held.get(canonical(argument.value)) == _PAIR
                    )
                    if is_pair and (callee, i) not in self._waiting:
                        self._waiting.append((callee, i))

    def _propagate(self, function: Function, pair: str) -> dict[str, str]:
        """What each local may be. The address of a local's memory counts as what it holds."""
        readers: dict[str, list[Instruction]] = {}
        for instruction in function.instructions("extractvalue", "store", *_COPYING):
            for local in uses(instruction):
                readers.setdefault(local, []).append(instruction)
        held = {pair: _PAIR}
        waiting = [pair]
        for local in waiting:
            for instruction in readers.get(local, ()):
                result, kind = _effect(instruction, local, held[local])
                if result and kind and result not in held:
                    held[result] = kind
                    waiting.append(result)
        return held


def _effect(instruction: Instruction, local: str, kind: str) -> tuple[str, str | None]:
    """The local that the instruction passes `local` on to, and what that then is."""
    if instruction.opcode == "store":
        value, *address = uses(instruction)
        return (address[0] if address and value == local else ""), kind
    result = canonical(instruction.result)
    last = [piece for piece in split_commas(instruction.text) if piece[:1] != "!"][-1].split()[-1]
    if instruction.opcode in ("extractvalue", "getelementptr"):
        return result, _FIELDS.get(last) if kind == _PAIR else None
    if instruction.opcode == "insertvalue":
        return result, _PAIR if kind != _FUNCTION else None
    return result, kind
