"""Rewrites one input's text so that it can stand beside the others'.

All the work on tokens happens inside `re` and `str`, on the whole text at once. Numbers of
metadata and attribute groups get a prefix that depends only on the input's place, so in the
second of nine inputs `!7` becomes `!27`. That is one substitution with no arithmetic, and no
input's numbers move when another changes, which lets the cache keep the result.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import NamedTuple

from irlink.ir.syntax import lexer
from irlink.ir.syntax.cursor import Cursor
from irlink.ir.syntax.spans import patched
from irlink.linker.index.decoys import ALWAYS_IN_THE_WAY
from irlink.linker.index.summary import Span

_NODE = re.compile(r"!0*(?=\d)")
_GROUP = re.compile(r"#0*(?=\d)")
_NUMBERED = re.compile(r"([!#]\d++)")
_NOT_BARE = '"0123456789'
_MOST_BEGINNINGS, _LONGEST_BEGINNING = 16, 8


def _tokens_like(sigil: str, names: Iterable[str]) -> re.Pattern[str]:
    """Matches these names in any spelling, and few others: reading a mangled name is slow."""
    tokens = [lexer.spell(sigil, name) for name in names]
    bare = {
        token[1] + token[2:].rstrip(".0123456789") for token in tokens if token[1] not in _NOT_BARE
    }
    for length in range(_LONGEST_BEGINNING, 0, -1):
        bare = {name[:length] for name in bare}
        if len(bare) <= _MOST_BEGINNINGS:
            break
    forms = ['"[^"]*+"', *(rf"{re.escape(start)}[-\w$.]*+" for start in sorted(bare))]
    if sigil == "@" and any(token[1].isdigit() for token in tokens):
        forms.append(r"\d++")
    return re.compile(f"({sigil}(?:{'|'.join(forms)}))", re.ASCII)


class NameTaken(Exception):
    """A local value has the name that a type was to get."""


class _Renamer:
    """Replaces the names that have one sigil."""

    def __init__(self, sigil: str, replacements: Mapping[str, str]) -> None:
        self._sigil, self._replacements = sigil, replacements
        self._pattern = _tokens_like(sigil, replacements)
        self._by_token = {f'{sigil}"{name}"': new for name, new in replacements.items()}
        self._by_token |= {lexer.spell(sigil, name): new for name, new in replacements.items()}
        # A sigil or a closing quote may be all that parts a name from the word beside it.
        self._losing_an_edge = {
            token
            for token, new in self._by_token.items()
            if new[0] != sigil or (token[-1] == '"' and new[-1] != '"')
        }
        self._new_types = set(map(lexer.name_of, replacements.values() if sigil == "%" else ()))

    def _in_any_spelling(self, token: str) -> str:
        return self._replacements.get(lexer.name_of(token.replace("\0", "")), token)

    def _refuse_taken_names(self, tokens: list[str]) -> None:
        """A new name begins as the old one does, so the pattern finds it too."""
        names = (lexer.name_of(token.replace("\0", "")) for token in set(tokens))
        if not self._new_types.isdisjoint(names):
            raise NameTaken

    def apply(self, text: str) -> str:
        if self._sigil not in text:
            return text
        parts = self._pattern.split(text)
        tokens = parts[1::2]
        spelled = "".join(tokens)
        if self._new_types and (".m" in spelled or "\\" in spelled):
            self._refuse_taken_names(tokens)
        is_unusual = "\\" in spelled or "\0" in spelled or "@0" in spelled
        if is_unusual or not self._losing_an_edge.isdisjoint(tokens):
            found = self._pattern.finditer(text)
            return patched(text, ((*each.span(), self._in_any_spelling(each[0])) for each in found))
        parts[1::2] = map(self._by_token.get, tokens, tokens)
        return "".join(parts)


def dense_numbers(text: str, counts: dict[str, int]) -> dict[str, str]:
    """New numbers that go on from `counts`, for when prefixes would overflow 32 bits."""
    numbers = {}
    for token in dict.fromkeys(_NUMBERED.findall(lexer.mask(text))):
        standard = f"{token[0]}{int(token[1:])}"
        if standard not in numbers:
            numbers[standard] = f"{token[0]}{counts[token[0]]}"
            counts[token[0]] += 1
        numbers[token] = numbers[standard]
    return numbers


class Renaming(NamedTuple):
    """New text for the names and numbers of one input."""

    prefix: str
    numbers: dict[str, str]
    symbols: dict[str, str]  # by name; may give a cast
    types: dict[str, str]  # by name, as spelled

    def _would_fall_for(self, decoy: str) -> bool:
        if decoy[0] in "!#" or decoy in ALWAYS_IN_THE_WAY:
            return True
        return lexer.name_of(decoy) in (self.symbols if decoy[0] == "@" else self.types)

    def apply(self, text: str) -> str:
        """For a constant or an operand of metadata, in a time that does not grow with the names."""
        numbers = self._replace(symbols={}, types={})
        text = "".join(numbers.apply_in_chunks(text, ALWAYS_IN_THE_WAY))
        text = lexer.replace_references(text, self.types, "%")
        return lexer.replace_references(text, self.symbols)

    def apply_in_chunks(self, text: str, decoys: Iterable[str]) -> Iterator[str]:
        """Strings and comments are set aside only if a decoy in them would be renamed."""
        if is_guarded := any(map(self._would_fall_for, decoys)):
            text = lexer.guard(text)
        # Types first, since a cast that replaces a symbol has its types spelled already.
        renamers = [_Renamer(*each) for each in (("%", self.types), ("@", self.symbols)) if each[1]]
        spans_lines = any("\n" in name for name in (*self.types, *self.symbols))
        for chunk in [text] if spans_lines else lexer.chunks(text):
            if self.prefix:
                chunk = _NODE.sub("!" + self.prefix, chunk) if "!" in chunk else chunk
                chunk = _GROUP.sub("#" + self.prefix, chunk) if "#" in chunk else chunk
            elif self.numbers:
                parts = _NUMBERED.split(chunk)
                parts[1::2] = map(self.numbers.get, parts[1::2], parts[1::2])
                chunk = "".join(parts)
            for renamer in renamers:
                chunk = renamer.apply(chunk)
            yield chunk.replace("\0", "") if is_guarded else chunk


def _patched_pieces(text: str, changes: Iterable[tuple[Span, str]]) -> list[str]:
    pieces, position = [], 0
    for (start, end), replacement in sorted(changes):
        before = text[position:start]
        if not replacement:
            before = "" if before.isspace() else _without_last_comments(before)
        # The entities on either side may have had no space between them and this one.
        is_apart = text[end : end + 1].isspace()
        pieces += [before, replacement] if is_apart else [before, replacement, " "]
        position = end
    pieces.append(text[position:])
    return pieces


def patch(text: str, changes: Iterable[tuple[Span, str]]) -> str:
    """`text` with each span replaced. An entity that goes takes the comments above it along."""
    return "".join(_patched_pieces(text, changes))


def patch_and_trim(text: str, changes: Iterable[tuple[Span, str]]) -> str:
    """As `patch`, with no blank lines at either end. Trimming pieces saves copying the whole."""
    pieces = [piece for piece in _patched_pieces(text, changes) if piece]
    while pieces and pieces[-1].isspace():
        pieces.pop()
    first = next((i for i, piece in enumerate(pieces) if not piece.isspace()), None)
    if first is None:
        return ""
    pieces[first] = pieces[first].lstrip()
    pieces[-1] = pieces[-1].rstrip()
    return "".join([*pieces[first:], "\n"])


def without_mentions(text: str, left_out: Set[str]) -> str:
    """Only metadata can still name a symbol that is left out. Such an operand becomes `null`."""
    mentions = [at for name, at in lexer.references(text) if name in left_out] if left_out else []
    masked = lexer.mask(text) if mentions else ""
    changes = []
    for offset in mentions:
        start = _back_to(masked, offset, ",:([{<")
        opening = _back_to(masked, start, "([{<") - 1
        # Inside a constant the type must stay.
        is_operand = (
            masked[start - 1] == ":" or masked[max(0, opening - 200) : opening].rstrip()[-1:] == "!"
        )
        cursor = Cursor(text, offset)
        cursor.next()
        changes.append(((start if is_operand else offset, cursor.consumed), " null"))
    return patch(text, changes)


def _back_to(masked: str, position: int, stops: str) -> int:
    """Just after the nearest earlier character in `stops` that no closed brackets hold."""
    depth = 0
    while position and (depth or masked[position - 1] not in stops):
        position -= 1
        depth += (masked[position] in lexer.CLOSERS) - (masked[position] in lexer.OPENERS)
    return position


def _without_last_comments(text: str) -> str:
    """Drop the blank lines and comment lines at the end. A comment must keep its line's end."""
    end = text.rfind("\n")
    if end < 0 or text[end:].strip():
        return text
    while (start := text.rfind("\n", 0, end)) >= 0:
        line = text[start:end].lstrip()
        # A line with a quote, or with a comment's end, may belong to what started above it.
        if line and (line[0] != ";" or '"' in line or "*/" in line):
            break
        end = start
    return text[: end + 1] if ";" in text[start + 1 : end] else text[:end]
