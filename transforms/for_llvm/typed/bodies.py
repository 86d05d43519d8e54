"""Puts casts into a function, wherever a value has another type than its use needs.

Instructions that differ only in their locals and metadata have one *shape*, which is read once.
In optimised C++ one instruction in 30 has a new shape.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from irlink.ir.syntax import lexer
from irlink.ir.syntax.headers import FunctionHeader
from irlink.ir.syntax.instructions import (
    BINARY_OPCODES,
    CAST_OPCODES,
    COMPARISONS,
    PADS,
    TERMINATORS,
    read_instruction,
)
from irlink.ir.syntax.statements import statements
from irlink.ir.syntax.types import Array, Pointer, Struct, Type, Vector

from .instructions import CHOOSE_THEIR_TYPE, HAND_ON, Instructions
from .scope import Scope

# Attributes that say nothing of a type, of which a call has many.
_HINTS = r"noundef(?<= noundef)(?: (?:nonnull|align \d++|dereferenceable\(\d++\)))*+(?= )"
_TOKENS = re.compile(
    rf'(%{lexer.NAME}|![0-9]++|#[0-9]++|{_HINTS}|"[^"]*+"|{lexer.COMMENT})',
    re.ASCII,
)
_HOLE = "\0"  # in a shape, after the first character of what it stands for
_LOCAL = "%" + _HOLE
_HOLES_AND_TOKENS = re.compile(rf"([%!#n]{_HOLE}|{_TOKENS.pattern[1:]}", re.ASCII)
# With no pointer written in them, these neither take one nor give one.
_PLAIN = BINARY_OPCODES | CAST_OPCODES | COMPARISONS | {"br", "phi", "select", "switch"}
_INDENT = "\n  "


class NoPlaceForCast(Exception):
    """A phi needs a cast on an edge. The arguments are the labels of its two ends."""


class _Shape(NamedTuple):
    """Types are spelled here, since strings compare faster. A number counts the tokens."""

    template: str
    result: str
    uses: tuple[tuple[int, str, int], ...]  # a local, the type needed or "", and a phi's block


_AS_IT_IS = _Shape("{}", "void", ())


@dataclass(slots=True, eq=False)
class _Statement:
    block: str
    start: int
    text_start: int  # after `%x =`
    end: int
    opcode: str
    name: str
    key: str
    tokens: list[str]
    shape: _Shape


class _Marks(dict[str, str]):
    """What stands for each token in a shape."""

    def __init__(self, scope: Scope) -> None:
        self._types = scope.module.types

    def __missing__(self, token: str) -> str:
        if token[0] == "%":
            mark = token if lexer.name_of(token) in self._types else _LOCAL
        else:
            mark = token[0] + _HOLE if token[0] in "!#n" else token
        self[token] = mark
        return mark


class Shapes:
    def __init__(self, scope: Scope, instructions: Instructions) -> None:
        self.scope, self._instructions = scope, instructions
        self.marks = _Marks(scope)
        self.types: dict[str, Type] = {}
        self.named_pointers = scope.named_pointers()
        self._known: dict[str, _Shape] = {}  # by the key, then any type that was chosen
        numbered = (name for name in scope.module.types if name.startswith(lexer.UNNAMED))
        self.numbered_types = {lexer.spell("%", name) for name in numbered}
        self.prefix = "%cast."
        while any(sigil + self.prefix[1:] in scope.module.source for sigil in '%"!'):
            self.prefix += "_"
        self._hole = re.compile(rf"[%!#]{re.escape(self.prefix[1:])}(\d++)")

    def spell(self, type_: Type) -> str:
        self.types[spelling := str(type_)] = type_
        return spelling

    def of(self, key: str, chosen: str = "") -> _Shape:
        shape = self._known.get(key + chosen)
        if shape is None:
            shape = self._known[key + chosen] = self._read(key, chosen)
        return shape

    def _read(self, key: str, chosen: str) -> _Shape:
        # A hole reads as a local, a node or a group of attributes, with its place in its name.
        parts = _HOLES_AND_TOKENS.split(key)
        for place, token in enumerate(parts[1::2]):
            if token[1:] == _HOLE:
                parts[2 * place + 1] = f"{token[0].replace('n', '#')}{self.prefix[1:]}{place}"
        text = "".join(parts)
        typed = self._instructions.typed(text, self.types.get(chosen))
        escaped = typed.text.replace("{", "{{").replace("}", "}}")
        skip = len(self.prefix)
        uses = tuple(
            (int(local[skip:]), self.spell(wanted) if wanted else "", int(source[skip:] or -1))
            for local, wanted, source in typed.uses
        )
        return _Shape(self._hole.sub(r"{\1}", escaped), self.spell(typed.result), uses)


class Body:
    def __init__(self, shapes: Shapes, header: FunctionHeader, text: str) -> None:
        """`header` has its final types, and `text` is what stands between the braces."""
        self._shapes, self._text = shapes, text
        self._returned = shapes.spell(header.result)
        self._types: dict[str, str] = {}  # of the locals
        self._statements: list[_Statement] = []
        self._terminators: dict[str, _Statement] = {}
        self._before: dict[_Statement, list[str]] = {}
        self._names = (f"{shapes.prefix}{number}" for number in itertools.count())
        self._count = 0  # of the numbered locals so far
        for parameter in header.parameters:
            self._types[self._defined(parameter.value)] = shapes.spell(parameter.type)
        found = list(statements(text, 0, len(text)))
        self._read(found, self._named_like_types(found))
        if shapes.named_pointers:
            self._choose_types()

    def _defined(self, written: str | None) -> str:
        if written and not written[1].isdigit():
            return lexer.canonical(written)
        if written and not written[1:].isdigit():
            return written
        self._count = int(written[1:]) + 1 if written else self._count + 1
        return f"%{self._count - 1}"

    def _read(self, found_all: list[tuple[re.Match[str], int]], ambiguous: set[str]) -> None:
        text, shapes, types, block = self._text, self._shapes, self._types, ""
        mark, split = shapes.marks.__getitem__, _TOKENS.split
        plain = () if shapes.scope.has_shorthands else _PLAIN
        for found, end in found_all:
            opcode, first, start = found["opcode"], found.start(), found.start("operation")
            if not opcode:
                block = self._defined("%" + text[first : end - 1])
                continue
            written = text[first : found.end("result")] if first < start else ""
            block = block or self._defined(None)
            spelled, name = text[start:end], ""
            if opcode in plain and "*" not in spelled and "@" not in spelled:
                if opcode not in TERMINATORS:
                    self._defined(written)
                    continue
                key, tokens, shape = "", [spelled], _AS_IT_IS
            else:
                parts = split(spelled)
                tokens = parts[1::2]
                parts[1::2] = map(mark, tokens)
                if ambiguous and not ambiguous.isdisjoint(map(lexer.canonical, tokens)):
                    _mark_operands(parts, tokens, spelled)
                key = "".join(parts)
                shape = shapes.of(key, self._returned if opcode == "ret" else "")
            if shape.result != "void":
                name = self._defined(written)
                types[name] = shape.result
            statement = _Statement(block, first, start, end, opcode, name, key, tokens, shape)
            self._statements.append(statement)
            if opcode in TERMINATORS:
                self._terminators[block], block = statement, ""

    def _named_like_types(self, found_all: list[tuple[re.Match[str], int]]) -> set[str]:
        """The tokens that may stand for a type or for a local."""
        shapes, text = self._shapes, self._text
        defined = list(self._types)
        for found, _ in found_all:
            if (name := found["result"]) and not name[1:].isdigit():
                defined.append(text[found.start() : found.end("result")])
            elif found["label"]:
                defined.append("%" + text[found.start() : found.end("label")])
        alike = {lexer.canonical(token) for token in defined if shapes.marks[token] != _LOCAL}
        return alike | shapes.numbered_types

    def _operand(self, statement: _Statement, place: int) -> str:
        return lexer.canonical(statement.tokens[place])

    def _choose_types(self) -> None:
        """Give a load or a phi of a qubit the type `%Qubit*`, which spares its uses a cast."""
        named = self._shapes.named_pointers
        free = {
            statement.name: statement
            for statement in self._statements
            if statement.opcode in CHOOSE_THEIR_TYPE and statement.shape.result == "i8*"
        }
        joined: dict[str, list[str]] = {}
        waiting = [(name, type_) for name, type_ in self._types.items() if type_ in named]
        for statement in self._statements if free else ():
            for place, wanted, _ in statement.shape.uses:
                local = self._operand(statement, place)
                if statement.opcode in HAND_ON and statement.name in free:
                    joined.setdefault(local, []).append(statement.name)
                    joined.setdefault(statement.name, []).append(local)
                elif wanted in named and local in free:
                    waiting.append((local, wanted))
        for name, type_ in waiting:  # the list grows as it is read
            if chooser := free.pop(name, None):
                chooser.shape, self._types[name] = self._shapes.of(chooser.key, type_), type_
            if self._types[name] == type_:
                waiting += [(other, type_) for other in joined.pop(name, ()) if other in free]

    def __str__(self) -> str:
        types, block = self._types, ""
        here: dict[tuple[str, str], str] = {}  # the casts so far in this block
        on_edges: dict[tuple[str, str, str], str] = {}
        for statement in self._statements:
            if statement.block != block:
                block, here = statement.block, {}
            tokens = statement.tokens
            for place, wanted, source in statement.shape.uses:
                local = tokens[place]
                type_ = types.get(local) or types[lexer.canonical(local)]
                if type_ == wanted:
                    continue
                if not wanted:
                    tokens[place] = f"{type_} {local}"
                elif source < 0:
                    if (local, wanted) not in here:
                        here[local, wanted] = self._cast(local, type_, wanted, statement)
                    tokens[place] = here[local, wanted]
                else:
                    edge = (self._operand(statement, source), lexer.canonical(local), wanted)
                    if edge not in on_edges:
                        user = self._end_of(*edge[:2], block)
                        on_edges[edge] = self._cast(local, type_, wanted, user)
                    tokens[place] = on_edges[edge]
        return "".join(self._pieces())

    def _pieces(self) -> Iterator[str]:
        text, before, position = self._text, self._before, 0
        for statement in self._statements:
            if statement in before:
                yield text[position : statement.start] + _INDENT.join(before[statement]) + _INDENT
                position = statement.start
            yield text[position : statement.text_start]
            yield statement.shape.template.format(*statement.tokens)
            position = statement.end
        yield text[position:]

    def _end_of(self, source: str, local: str, target: str) -> _Statement:
        """The instruction before which to cast what a phi takes from the block `source`."""
        terminator = self._terminators[source]
        if terminator.opcode == "catchswitch":  # nothing but phis may come before one
            definitions = (i for i, s in enumerate(self._statements) if s.name == local)
            index = next(definitions, -1)
            if index < 0 or self._statements[index].opcode not in TERMINATORS:
                after = itertools.islice(self._statements, index + 1, None)
                terminator = next(s for s in after if s.opcode != "phi")
            if terminator.opcode in PADS:
                raise NoPlaceForCast(source, target)
        if terminator.name == local:
            raise NoPlaceForCast(source, target)
        return terminator

    def _cast(self, local: str, type_: str, wanted: str, user: _Statement) -> str:
        lines = self._before.setdefault(user, [])
        types = self._shapes.types
        if type_[-1] == "*":
            lines.append(f"{(name := next(self._names))} = bitcast {type_} {local} to {wanted}")
            return name
        return self._rebuilt(local, types[type_], types[wanted], lines)

    def _rebuilt(self, value: str, type_: Type, wanted: Type, lines: list[str]) -> str:
        """An aggregate can't be cast whole, so it is taken apart and put together again."""

        def emit(instruction: str) -> str:
            lines.append(f"{(name := next(self._names))} = {instruction}")
            return name

        if type_ == wanted:
            return value
        if isinstance(type_, (Pointer, Vector)):
            return emit(f"bitcast {type_} {value} to {wanted}")
        assert isinstance(type_, (Struct, Array))
        member, whole = self._shapes.scope.member, "undef"
        for index in range(len(type_.fields) if isinstance(type_, Struct) else type_.count):
            part = emit(f"extractvalue {type_} {value}, {index}")
            part = self._rebuilt(part, member(type_, index), member(wanted, index), lines)
            whole = emit(f"insertvalue {wanted} {whole}, {member(wanted, index)} {part}, {index}")
        return whole


def _mark_operands(parts: list[str], tokens: list[str], text: str) -> None:
    """Mark the locals that are spelled like types. Only a reading of the operands tells them."""
    operation = read_instruction(text)
    starts = {operand.span[0] for operand in (*operation.operands, *operation.described)}
    wrapped = {o.span[0] for o in operation.operands if str(o.type) == "metadata"}
    offset = 0
    for place, token in enumerate(tokens):
        offset += len(parts[2 * place])
        if token[0] == "%" and offset in starts and offset not in wrapped:
            parts[2 * place + 1] = _LOCAL
        offset += len(token)
