"""Finds an instruction again in the text that LLVM was given, for a diagnostic to point at.

LLVM's printer and passes change names, numbers, flags and pointer types, so instructions are told
apart by what they do, and by their order among those that do the same.
"""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from irlink.support.diagnostics import Error

from .syntax.cursor import Malformed
from .syntax.types import opaque

if TYPE_CHECKING:
    from .entities import Function
    from .instruction import Instruction
    from .module import Module

# The opcode, what it calls or which operation it is, and the result's type.
_Kind = tuple[str, str, str]


def _kind(instruction: Instruction) -> _Kind:
    name = instruction.call.callee_name if instruction.is_call else instruction.operation.keyword
    return instruction.opcode, name or "", str(opaque(instruction.type))


def _is_distinctive(kind: _Kind) -> bool:
    """Whether passes only copy and move such an instruction, and seldom make one."""
    opcode, name, _ = kind
    return opcode in ("call", "invoke", "atomicrmw") and bool(name)


class Counterparts:
    def __init__(self, before: Module) -> None:
        self._before = before
        self._groups: dict[Function, dict[_Kind, list[Instruction]]] = {}
        self._instructions: dict[Function, list[Instruction]] = {}

    def _by_kind(self, function: Function) -> dict[_Kind, list[Instruction]]:
        if function not in self._groups:
            instructions, groups = list(function.instructions()), defaultdict(list)
            for instruction in instructions:
                groups[_kind(instruction)].append(instruction)
            self._instructions[function], self._groups[function] = instructions, groups
        return self._groups[function]

    @cached_property
    def _definitions(self) -> list[Function]:
        return list(self._before.definitions)

    def of(self, function: Function, offset: int, former_name: str) -> Instruction | None:
        """For an offset into `function`, which has not been edited. None if it is in doubt."""
        with suppress(Error, Malformed):  # the diagnostic may be about invalid text
            groups = self._by_kind(function)
            instructions = self._instructions[function]
            if count := bisect(instructions, offset, key=lambda found: found.offset):
                instruction = instructions[count - 1]
                return self._matching(instruction, groups[_kind(instruction)], former_name)
        return None

    def _matching(
        self, instruction: Instruction, alike: list[Instruction], former_name: str
    ) -> Instruction | None:
        kind, former = _kind(instruction), self._before.function(former_name)
        candidates = self._by_kind(former)[kind] if former else []
        if len(candidates) == len(alike):
            return candidates[alike.index(instruction)]
        if not _is_distinctive(kind):
            return None
        if not candidates:  # it was inlined
            holders = (function for function in self._definitions if kind[1] in function.text)
            candidates = [found for holder in holders for found in self._by_kind(holder)[kind]]
        return candidates[0] if len(candidates) == 1 else None
