"""Looks up the few metadata nodes that a link reads, among hundreds of thousands."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import cached_property, lru_cache
from hashlib import sha256

from irlink.ir.syntax import lexer
from irlink.ir.syntax.cursor import Cursor, Malformed, elements
from irlink.ir.syntax.scanner import Entity

from .summary import UNIQUE, Flag, Operand

_NODE = re.compile(r"!(\d++)\s*+=\s*+")
# One that holds only numbers and strings, as nearly all flags do, means the same in any module.
_PLAIN_TUPLE = re.compile(r'!\{(?:(?:i\d++ -?\d++|!"_*+")(?:, |(?=\})))*+\}')


@lru_cache(maxsize=2**10)
def _plain_flag(text: str) -> Flag:
    return NodeFinder(text, text, []).flag_at(0, 0, len(text))


class NodeFinder:
    def __init__(self, text: str, masked: str, blocks: list[Entity]) -> None:
        self._text, self._masked, self._blocks = text, masked, blocks
        self._meanings: dict[int, str] = {}

    @cached_property
    def _index(self) -> dict[int, int]:
        return {
            int(found[1]): found.start()
            for block in self._blocks
            for found in _NODE.finditer(self._masked, block.start, block.end)
        }

    def _bisect(self, number: int) -> int | None:
        """LLVM prints nodes in order. In any other text this may miss, but is never wrong."""
        low, high = (self._blocks[0].start, self._blocks[-1].end) if self._blocks else (0, 0)
        while low < high:
            middle = (low + high) // 2
            found = _NODE.search(self._masked, middle)
            if found and int(found[1]) == number:
                return found.start()
            low, high = (found.end(), high) if found and int(found[1]) < number else (low, middle)
        return None

    def span(self, number: int) -> tuple[int, int, int]:
        """Where a node's definition starts, where its value starts, and where both end."""
        start = self._bisect(number)
        start = self._index.get(number, -1) if start is None else start
        if start < 0:
            mention = self._masked.find(f"!{number}")
            raise Malformed(f"use of undefined metadata '!{number}'", mention)
        head = _NODE.match(self._masked, start)
        assert head
        if plain := _PLAIN_TUPLE.match(self._masked, head.end()):
            return start, head.end(), plain.end()
        cursor = Cursor(self._text, head.end())
        cursor.accept("distinct")
        cursor.value()
        return start, head.end(), cursor.consumed

    def text(self, operand: str) -> str:
        if not operand[1:].isdigit():
            return operand
        _, start, end = self.span(int(operand[1:]))
        return self._text[start:end]

    def operand(self, text: str) -> Operand:
        return Operand(text, self._meaning(text, 0))

    def _meaning(self, text: str, depth: int) -> str:
        """The operand's tokens with each node spelled out."""
        tokens = lexer.tokenize(text)
        for i, token in enumerate(tokens):
            if token[0] == "!" and token[1:].isdigit():
                tokens[i] = self._node_meaning(int(token[1:]), depth + 1)
            elif token.startswith('!"'):
                tokens[i] = "!" + lexer.quote(lexer.unescape(token))
            elif i and tokens[i - 1] == "i1":
                tokens[i] = {"0": "false", "1": "true", "-1": "true"}.get(token, token)
        meaning = " ".join(tokens)
        if len(meaning) > 2000:
            return UNIQUE * (UNIQUE in meaning) + sha256(meaning.encode()).hexdigest()
        return meaning

    def _node_meaning(self, number: int, depth: int) -> str:
        if number not in self._meanings:
            self._meanings[number] = f"{UNIQUE}{number}"
            start, value, end = self.span(number) if depth < 50 else (0, 0, 0)
            if start < end and not self._text.startswith("distinct", value):
                self._meanings[number] = self._meaning(self._text[value:end], depth)
        return self._meanings[number]

    def flag(self, reference: str) -> Flag:
        start, value, end = self.span(int(reference[1:]))
        if _PLAIN_TUPLE.fullmatch(self._masked, value, end):
            with suppress(Malformed):
                return _plain_flag(self._text[value:end])._replace(offset=start)
        return self.flag_at(start, value, end)

    def flag_at(self, start: int, value: int, end: int) -> Flag:
        parts = elements(self._text[value:end])
        tokens = lexer.tokenize(parts[0]) if len(parts) == 3 else []
        if len(tokens) != 2 or not tokens[1].isdigit() or not parts[1].startswith('!"'):
            raise Malformed("a module flag must be a behaviour, a name and a value", start)
        node = self.text(parts[2]) if parts[2][0] == "!" and parts[2][1:2] != '"' else ""
        is_tuple = lexer.tokenize(node.removeprefix("distinct"))[:2] == ["!", "{"]
        items = tuple(map(self.operand, elements(node))) if is_tuple else ()
        return Flag(lexer.unescape(parts[1]), int(tokens[1]), self.operand(parts[2]), items, start)
