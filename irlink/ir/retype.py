"""Renames struct types exactly, where a local value or a label is spelled like one of them."""

from __future__ import annotations

from collections.abc import Container, Mapping

from irlink.ir.syntax.lexer import TOKEN, name_of, referenced_names, spell
from irlink.ir.syntax.spans import patched

from .entities import Function
from .module import Module


def _rename_in(text: str, names: Mapping[str, str], values: Container[int] = ()) -> str:
    edits, recent = [], ["", "", "", ""]
    for found in TOKEN.finditer(text):
        token, start = found[1], found.start(1)
        is_type = token[:1] == "%" and start not in values and recent[0] != "blockaddress"
        if is_type and (name := names.get(name_of(token))) is not None:
            edits.append((start, found.end(), spell("%", name)))
        recent = [*recent[1:], token]
    return patched(text, edits)


def _rename_in_function(function: Function, names: Mapping[str, str]) -> None:
    for instruction in function.instructions():
        if not referenced_names(instruction.text, "%").isdisjoint(names):
            values = {start for _, start, _, _ in instruction.parsed_local_spans()}
            values.add(0)  # the result's name, if it has one
            instruction.text = _rename_in(instruction.text, names, values)
    parameters = function.header.parameters
    nameless = function.header._replace(parameters=tuple(p._replace(value="") for p in parameters))
    text = _rename_in(str(nameless), names) + (" {}" if function.is_definition else "")
    header = Module(text).functions[0].header
    pairs = zip(header.parameters, parameters, strict=True)
    named = tuple(new._replace(value=old.value) for new, old in pairs)
    function.update(**header._replace(parameters=named)._asdict())


def rename_types(text: str, names: Mapping[str, str]) -> str:
    module = Module(text)
    for item in module.items:
        if isinstance(item, Function):
            _rename_in_function(item, names)
        elif "%" in item.text:
            item.text = _rename_in(item.text, names)
    return str(module)
