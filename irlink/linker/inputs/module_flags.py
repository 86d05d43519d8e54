"""`--module-flag NAME=VALUE`: gives a flag one value in every input, before they are merged."""

from __future__ import annotations

import re
from collections.abc import Mapping

from irlink.ir.items import NamedMetadata
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.upgrades import current_flag_name
from irlink.linker.index.summary import Flag
from irlink.llvm import judge
from irlink.support.diagnostics import Error, Location, Note, error

from .input_module import InputModule

_LIST = "llvm.module.flags"
_REQUIRE, _OVERRIDE = 3, 4
_NUMBER = re.compile(r"-?[0-9]{1,30}")
_INTEGER_FLAG = re.compile(r"i([0-9]+) \S+")


def _refusal(name: str, value: str, why: str, place: Location | None = None) -> Error:
    notes = [Note("the flag is here", place)] if place else []
    return Error(error(f"cannot set the module flag '{name}' to '{value}': {why}", None, *notes))


def _operand(name: str, value: str, model: Flag | None, place: Location | None) -> str:
    """The value, with the type that the inputs give this flag."""
    is_number = _NUMBER.fullmatch(value)
    present = model.value.meaning if model else "i32 0" if is_number else '!""'
    if present.startswith('!"'):
        return f"!{lexer.quote(value)}"
    if not (integer := _INTEGER_FLAG.fullmatch(present)):
        why = f"it is neither a number nor a string, so it can only be dropped, with '{name}='"
        raise _refusal(name, value, why, place)
    bits = int(integer[1])
    if not (is_number and -(2 ** (bits - 1)) <= int(value) < 2**bits):
        raise _refusal(name, value, f"it is a whole number of {bits} bits", place)
    return f"i{bits} {int(value)}"


def _node(units: list[InputModule], name: str, value: str) -> str:
    """The flag keeps its first behaviour, so that the result links with more of the same build."""
    behaviour, model, place = _OVERRIDE, None, None
    for unit in units:
        flags = (f for f in unit.summary.flags if f.name == name and f.behaviour != _REQUIRE)
        if model := next(flags, None):
            behaviour, place = model.behaviour, unit.locate_offset(model.offset)
            break
    node = f"!{{i32 {behaviour}, !{lexer.quote(name)}, {_operand(name, value, model, place)}}}"
    try:
        judge.verify(Module(f"!{_LIST} = !{{!0}}\n!0 = {node}\n"))
    except Error as fault:
        raise _refusal(name, value, fault.diagnostics[0].message) from None
    return node


def _with_flags(unit: InputModule, replaced: Mapping[str, object], nodes: list[str]) -> InputModule:
    module = Module(unit.text, unit.name)

    def stays(reference: str) -> bool:
        name = lexer.unescape(module.metadata[reference].operands[1])
        return name not in replaced and current_flag_name(name) not in replaced

    kept = list(filter(stays, module.named_metadata(_LIST)))
    module.remove(*(item for item in module.items_of(NamedMetadata) if item.name == _LIST))
    if flags := [*kept, *map(module.metadata.add, nodes)]:
        module.add(f"!{_LIST} = !{{{', '.join(flags)}}}")
    return unit.rewritten(str(module))


def with_module_flags(
    units: list[InputModule], settings: Mapping[str, int | str | None]
) -> list[InputModule]:
    """None and the empty string drop a flag. An input with no flags has no say, and gets none."""
    values = {name: value for name, value in settings.items() if value not in (None, "")}
    nodes = [
        _node(units, name, str(int(value) if isinstance(value, bool) else value))
        for name, value in values.items()
    ]
    flagged = {unit for unit in units if unit.summary.flags} or set(units)
    return [_with_flags(unit, settings, nodes) if unit in flagged else unit for unit in units]
