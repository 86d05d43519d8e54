"""Each instruction's opcode, type and uses, as LLVM reads them and as the model does."""

from __future__ import annotations

import ctypes
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from irlink.ir import Argument, Block, Function, Instruction, Module, Value
from irlink.ir.syntax.types import Type, opaque

_NUMBERED_TYPE = re.compile(r'%(\d+\b|"type 0x\w+")')


class View(NamedTuple):
    opcode: str
    type: str
    uses: list[str]  # the places of local values, and the names of functions


def _view(opcode: str, type_: str, uses: Counter[int | str]) -> View:
    return View(opcode, _NUMBERED_TYPE.sub("%N", type_), sorted(map(str, uses.elements())))


def _address(value: Any) -> int | None:
    return ctypes.cast(value._ptr, ctypes.c_void_p).value


def llvm_view(function: Any) -> Iterator[View]:
    """Of a function of llvmlite's."""
    blocks = list(function.blocks)
    instructions = [instruction for block in blocks for instruction in block.instructions]
    locals_ = [*function.arguments, *blocks, *instructions]
    places = {_address(value): place for place, value in enumerate(locals_)}
    for instruction in instructions:
        uses = Counter[int | str]()
        for operand in instruction.operands:
            if _address(operand) in places:
                uses[places[_address(operand)]] += 1
            elif operand.value_kind.name == "function" and operand.name[:5] not in ("", "llvm."):
                uses[operand.name] += 1
        # Of a named struct LLVM prints the definition.
        yield _view(instruction.opcode, str(instruction.type).partition(" = type ")[0], uses)


def _spelled_out(module: Module, type_: Type) -> Type:
    return module.spelled_out(type_).map(lambda inner: _spelled_out(module, inner))


def _real_instructions(function: Function) -> list[Instruction]:
    found = function.instructions()
    return [i for i in found if not i.is_debug_record and i.opcode != "uselistorder"]


def model_view(function: Function) -> Iterator[View]:
    instructions = _real_instructions(function)
    locals_: list[Value] = [*function.arguments, *function.blocks, *instructions]
    places = {value: place for place, value in enumerate(locals_)}
    for instruction in instructions:
        uses = Counter[int | str]()
        for operand in instruction.operands:
            if isinstance(operand, Block) and instruction.opcode == "phi":
                continue  # to LLVM these are no operands
            if isinstance(operand, (Argument, Block, Instruction)):
                uses[places[operand]] += 1
            elif isinstance(operand, Function) and not operand.name.startswith(("llvm.", "\0")):
                uses[operand.name] += 1
        type_ = opaque(_spelled_out(function.module, instruction.type))
        yield _view(instruction.opcode, str(type_), uses)


def with_wrong_users(function: Function) -> list[Value]:
    """The local values whose `users` are not just the instructions that have them as operands."""
    instructions = _real_instructions(function)
    locals_: list[Value] = [*function.arguments, *function.blocks, *instructions]
    users: dict[Value, set[Instruction]] = {value: set() for value in locals_}
    for instruction in instructions:
        for operand in instruction.operands:
            if operand in users:
                users[operand].add(instruction)
    return [value for value in locals_ if set(value.users) != users[value]]
