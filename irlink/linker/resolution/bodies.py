"""The bodies that a link's calls lead to, whichever input has them."""

from __future__ import annotations

from irlink.analysis.calls import callee_name
from irlink.ir import Function, Instruction, Module
from irlink.linker.inputs.input_module import InputModule

from .resolve import Copy, Resolution, final_target, winning_copy


class Bodies:
    def __init__(self, resolution: Resolution) -> None:
        self._resolution = resolution
        self._units: dict[Module, InputModule] = {}

    def of(self, copy: Copy) -> Function | None:
        """The function that this copy is, or that it is an alias of, if an input defines it."""
        unit, symbol = final_target(self._resolution, copy)
        if symbol.shape.kind != "function" or not symbol.is_definition:
            return None
        self._units[unit.module] = unit
        return unit.module.function(symbol.name)

    def unit_of(self, function: Function) -> InputModule:
        return self._units[function.module]

    def called_by(self, call: Instruction) -> Function | None:
        unit, name = self.unit_of(call.function), callee_name(call)
        return self.of(winning_copy(self._resolution, unit, name)) if name in unit.symbols else None
