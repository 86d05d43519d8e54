"""Finds which `std::vector` an `extern "C"` function takes, though its own name does not say.

Other mangled names do: those of the functions that the reference is passed to and, once these are
inlined, those of the classes in the aliasing metadata of the loads from it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from irlink.abi import prototypes
from irlink.analysis import trail
from irlink.analysis.calls import callee_name, calls_any
from irlink.ir import Function, Instruction, Pointer, Value
from irlink.ir.syntax import lexer
from irlink.support.demangle import demangle, spellings

_VECTOR = r"std::vector<(?P<element>[^,<>]+), std::allocator<(?P=element)> >"
_MEMBER = re.compile(rf"{_VECTOR}::[^:]+")
_REFERENCE = re.compile(rf"{_VECTOR}(?P<const> const)?&")
_FIELDS = re.compile(
    r"typeinfo name for std::_Vector_base<([^,<>]+), std::allocator<\1> >::_Vector_impl(?:_data)?"
)
_FIELDS_OF_BITS = "_ZTSSt18_Bit_iterator_base"
_SIZE_FOR_BOOLS = "40"
VECTOR_SIZES = ("24", _SIZE_FOR_BOOLS)


class Shown(NamedTuple):
    element: str  # as C++ spells it
    is_written: bool


def _shown_by_call(call: Instruction, pointer: Value) -> Iterator[Shown]:
    name = callee_name(call)
    position = next((i for i, given in enumerate(call.arguments) if given is pointer), None)
    if position is None or not demangle(name):
        return
    has_hidden_result = call.call.arguments[0].attributes.has("sret")
    if position == has_hidden_result and (member := _MEMBER.fullmatch(spellings(name)[-1])):
        yield Shown(member["element"], not name.startswith("_ZNK"))
    with suppress(prototypes.Unprovable):
        listed, _ = prototypes.parameters(name)
        is_one_to_one = len(listed) == len(call.arguments) and not has_hidden_result
        if is_one_to_one and (found := _REFERENCE.fullmatch(listed[position])):
            yield Shown(found["element"], not found["const"])


def _writes(user: Instruction, pointer: Value) -> bool:
    if user.opcode == "store":
        return user.pointer is pointer
    return calls_any(user, "llvm.mem") and user.arguments[0] is pointer


def _shown_by_access(access: Instruction) -> Iterator[Shown]:
    if not (tag := access.attachment("!tbaa")):
        return
    nodes = access.function.module.metadata
    spelled = nodes[nodes[tag].operands[0]].operands[0]
    name = lexer.unescape(spelled) if spelled.startswith('!"') else ""
    fields = _FIELDS.fullmatch(demangle(name) or "")
    if fields or name == _FIELDS_OF_BITS:
        is_written = access.opcode == "store" or (
            isinstance(access.type, Pointer) and any(_writes(*use) for use in trail(access).uses)
        )
        yield Shown(fields[1] if fields else "bool", is_written)


def vector_shown_by_uses(function: Function, position: int) -> Shown | None:
    """None unless the parameter is sure to refer to one vector of libstdc++'s, and to no more."""
    argument = function.arguments[position]
    size = argument.attributes.value("dereferenceable")
    if size not in VECTOR_SIZES:
        return None
    found: list[Shown] = []
    for user, pointer in trail(argument).uses:
        if user.is_call:
            found += _shown_by_call(user, pointer)
        elif user.opcode in ("load", "store") and user.pointer is pointer:
            found += _shown_by_access(user)
    elements = {shown.element for shown in found}
    if len(elements) != 1 or (elements == {"bool"}) != (size == _SIZE_FOR_BOOLS):
        return None
    return Shown(elements.pop(), any(shown.is_written for shown in found))
