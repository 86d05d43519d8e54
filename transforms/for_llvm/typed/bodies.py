"""Puts casts into a function, wherever a value has another type than its use needs.

Instructions that differ only in their locals and metadata have one *shape*, which is read once.
In optimised C++ one instruction in 25 has a new shape.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from irlink.ir.syntax import lexer
from irlink.ir.syntax.headers import FunctionHeader
from irlink.ir.syntax.instructions import PADS, TERMINATORS, read_instruction
from irlink.ir.syntax.spans import patched
from irlink.ir.syntax.statements import statements
from irlink.ir.syntax.types import Array, Pointer, Struct, Type, Vector

from .instructions import CHOOSE_THEIR_TYPE, HAND_ON, Instructions
from .scope import Scope

_TOKENS = re.compile(rf'(%{lexer.NAME}|![0-9]++|"[^"]*+"|{lexer.COMMENT})', re.ASCII)
_LOCAL, _NODE = "%\0", "!\0"  # in a shape
_INDENT = "\n  "


class NoPlaceForCast(Exception):
    """A phi needs a cast on an edge. The arguments are the labels of its two ends."""


class _Shape(NamedTuple):
    """Types are spelled here, since strings compare faster. A number counts the tokens."""

    template: str
    result: str
    uses: tuple[tuple[int, str, int], ...]  # a local, the type needed or "", and a phi's block


class _Statement:
    __slots__ = ("block", "end", "key", "name", "opcode", "shape", "start", "text_start", "tokens")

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
            mark = _NODE if token[0] == "!" else token
        self[token] = mark
        return mark


class Shapes:
    def __init__(self, scope: Scope, instructions: Instructions) -> None:
        self.scope, self._instructions = scope, instructions
        self.marks = _Marks(scope)
        self.types: dict[str, Type] = {}
        self.named_pointers = scope.named_pointers()
        self._known: dict[tuple[str, str], _Shape] = {}
        numbered = (name for name in scope.module.types if name.startswith(lexer.UNNAMED))
        self.numbered_types = {lexer.spell("%", name) for name in numbered}
        self.prefix = "%cast."
        while any(sigil + self.prefix[1:] in scope.module.source for sigil in '%"!'):
            self.prefix += "_"
        self._hole = re.compile(rf"{re.escape(self.prefix)}(\d++)")

    def spell(self, type_: Type) -> str:
        self.types[spelling := str(type_)] = type_
        return spelling

    def of(self, key: str, chosen: str = "") -> _Shape:
        shape = self._known.get((key, chosen))
        if shape is None:
            shape = self._known[key, chosen] = self._read(key, chosen)
        return shape

    def _read(self, key: str, chosen: str) -> _Shape:
        parts = _TOKENS.split(key.replace(_LOCAL, self.prefix).replace(_NODE, "!0"))
        for place, token in enumerate(parts[1::2]):
            if token == self.prefix or token == "!0":
                parts[2 * place + 1] = f"{'!' if token == '!0' else '%'}{self.prefix[1:]}{place}"
        typed = self._instructions.typed("".join(parts), self.types.get(chosen))
        escaped = typed.text.replace("{", "{{").replace("}", "}}")
        escaped = escaped.replace("!" + self.prefix[1:], self.prefix)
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
        self._read()
        if shapes.named_pointers:
            self._choose_types()

    def _defined(self, written: str | None) -> str:
        if written and not written[1].isdigit():
            return lexer.canonical(written)
        if written and not written[1:].isdigit():
            return written
        self._count = int(written[1:]) + 1 if written else self._count + 1
        return f"%{self._count - 1}"

    def _read(self) -> None:
        text, shapes, block = self._text, self._shapes, ""
        found_all = list(statements(text, 0, len(text)))
        ambiguous = self._named_like_types(found_all)
        mark = shapes.marks.__getitem__
        for found, end in found_all:
            if found["label"]:
                block = self._defined("%" + text[found.start() : end - 1])
                continue
            block = block or self._defined(None)
            statement = _Statement()
            statement.block, statement.opcode = block, found["opcode"]
            statement.start, statement.end = found.start(), end
            statement.text_start = start = found.start("operation")
            parts = _TOKENS.split(text[start:end])
            statement.tokens = parts[1::2]
            parts[1::2] = map(mark, statement.tokens)
            if ambiguous and not ambiguous.isdisjoint(statement.tokens):
                _mark_operands(parts, statement.tokens, text[start:end])
            statement.key = key = "".join(parts)
            shape = shapes.of(key, self._returned if statement.opcode == "ret" else "")
            statement.shape, statement.name = shape, ""
            if shape.result != "void":
                written = found["result"] and text[slice(*found.span("result"))]
                statement.name = self._defined(written)
                self._types[statement.name] = shape.result
            self._statements.append(statement)
            if statement.opcode in TERMINATORS:
                self._terminators[block], block = statement, ""

    def _named_like_types(self, found_all: list[tuple[re.Match[str], int]]) -> set[str]:
        """The tokens that may stand for a type or for a local."""
        marks, text = self._shapes.marks, self._text
        defined = list(self._types)
        for found, end in found_all:
            if found["result"]:
                defined.append(text[slice(*found.span("result"))])
            elif found["label"]:
                defined.append("%" + text[found.start() : end - 1])
        return {token for token in defined if marks[token] != _LOCAL} | self._shapes.numbered_types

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
        return patched(self._text, self._edits())

    def _edits(self) -> Iterator[tuple[int, int, str]]:
        for statement, lines in self._before.items():
            yield statement.start, statement.start, _INDENT.join(lines) + _INDENT
        for statement in self._statements:
            text = statement.shape.template.format(*statement.tokens)
            yield statement.text_start, statement.end, text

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
