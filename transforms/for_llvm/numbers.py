"""Remedies for gaps in the numbers of unnamed values, which older parsers refuse."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence

from irlink.ir.entities import Function
from irlink.ir.syntax import lexer
from irlink.ir.syntax.scanner import Entity, entity_name

from .draft import Draft, Span

_DEFINITION = re.compile(r"[=:](?:(?<==)\s*+)?(\d++)(?![-\w$.@!#])")
_LABEL = re.compile(r"(?<![-\w$.@%!#])\d++(?=:)")
_ENTRY_LABEL = re.compile(rf"\{{\s*+{lexer.NAME}:")
_LOCAL = re.compile(r"%(\d++)(?![-\w$.])")
_PARAMETER = re.compile(r"(?<=.)%(\d++)\Z", re.DOTALL)


def renumber_globals(draft: Draft, _: Sequence[str]) -> None:
    mentions = list(draft.search(r"@(\d++)(?![-\w$.])"))
    unnamed = [name for name in (draft.symbols if mentions else ()) if name[:1] == lexer.UNNAMED]
    numbers = {int(name[1:]): number for number, name in enumerate(unnamed)}
    for found in mentions:
        if (number := numbers.get(old := int(found[1]), old)) != old:
            draft.replace(*found.span(1), str(number))


def _parameters(draft: Draft, entity: Entity) -> list[Span]:
    return draft.operands(draft.masked.index("(", entity.name_end) + 1)[0]


def _numbered_parameters(draft: Draft, entity: Entity) -> list[Span]:
    found = ((each, _PARAMETER.search(draft[each])) for each in _parameters(draft, entity))
    return [Span(each.end - len(number[1]), each.end) for each, number in found if number]


def _may_have_gaps(draft: Draft, entity: Entity) -> bool:
    """Numbers can only grow, so there is no gap if those spelled out count up from 0."""
    numbers = [int(draft[span]) for span in _numbered_parameters(draft, entity)]
    if not _ENTRY_LABEL.search(draft.masked, entity.start, entity.end):
        numbers.append(len(numbers))
    # Backwards, each definition starts with its `=` or `:`, which `re` finds five times as fast.
    backwards = draft.masked[entity.end - 1 : entity.name_end - 1 : -1]
    numbers += (int(digits[::-1]) for digits in reversed(_DEFINITION.findall(backwards)))
    return numbers != list(range(len(numbers)))


def _definitions(function: Function) -> Iterator[str]:
    """Each local in the order of its definition; "" where the text leaves its number implied."""
    yield from (parameter.value for parameter in function.header.parameters)
    for block in function.blocks:
        yield block.label
        yield from (each.result for each in block.instructions if each.has_result)


def _new_numbers(function: Function) -> dict[int, int]:
    numbers: dict[int, int] = {}
    number = -1
    for local in _definitions(function):
        if not local or local[1:].isdigit():
            number = int(local[1:]) if local else number + 1
            numbers[number] = len(numbers)
    return numbers


def _mentions(
    draft: Draft, entity: Entity, function: Function, types: Container[str]
) -> Iterator[Span]:
    """The digits of each numbered parameter, label and value. A type may be spelled alike."""
    yield from _numbered_parameters(draft, entity)
    for label in _LABEL.finditer(draft.masked, entity.name_end, entity.end):
        yield Span(*label.span())
    for instruction in function.instructions():
        start = entity.start + instruction.offset
        for found in _LOCAL.finditer(draft.masked, start, start + len(instruction.text)):
            offset = found.start() - start
            is_plain = found[1] not in types or not offset
            if is_plain or any(span[1] == offset for span in instruction.parsed_local_spans()):
                yield Span(*found.span(1))


def renumber_locals(draft: Draft, _: Sequence[str]) -> None:
    addresses = {
        Span(*found.span(2)): lexer.name_of(draft[Span(*found.span(1))])
        for found in draft.find("blockaddress", rf"\s*+\(\s*+(@{lexer.NAME})\s*+,\s*+%(\d++)")
    }
    types = {draft.masked[e.name_start : e.name_end] for e in draft.entities if e.kind == "type"}
    for entity in draft.entities:
        if entity.kind not in ("define", "declare") or not _may_have_gaps(draft, entity):
            continue
        function, name = draft.function(entity), entity_name(draft.text, entity)
        numbers = _new_numbers(function)
        if _numbered_parameters(draft, entity) and not function.header.parameters[0].value:
            # Older parsers forget to count a first parameter that has no name.
            end = _parameters(draft, entity)[0].end
            draft.replace(end, end, " %0")
        spans = [
            span for span in _mentions(draft, entity, function, types) if span not in addresses
        ]
        for span in spans + [span for span, owner in addresses.items() if owner == name]:
            if (number := numbers.get(old := int(draft[span]), old)) != old:
                draft.replace(*span, str(number))
