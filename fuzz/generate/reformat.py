"""Lays IR out anew, in ways that LLVM reads as the same module."""

from __future__ import annotations

import re
from dataclasses import dataclass
from random import Random

from hypothesis import strategies as st

_PUNCTUATION = frozenset(",()[]{}<>=*|")
# What lies between two tokens, then the second.
_PIECE = re.compile(
    r'((?:\s|;[^\n\r]*|/\*.*?\*/)*)((?:"[^"]*"|[^\s";/,()\[\]{}<>=*|])+|.|\Z)', re.S
)
_BARE_NAME = re.compile(r"[@%$][a-zA-Z_][-\w$.]*", re.ASCII)
_COMMENTS = (
    " ; define void @helper() {\n",
    ' ; an odd " quote\n',
    "; }\n",
    " ; %0 = call i64 @value(i64 0) #0, !dbg !0\n",
    "\n; @value = global i64 0\n",
    " ; unreachable /* caf\u00e9 \udcff\n",
)
_BLOCK_COMMENTS = ('/* " */', "/* } ; @helper = \n declare */")


def _needs_no_space(previous: str, token: str) -> bool:
    is_by_punctuation = token in _PUNCTUATION or previous in _PUNCTUATION
    return is_by_punctuation or previous.endswith('"') or token.startswith(tuple('%@!#"'))


@dataclass(frozen=True)
class Layout:
    """With the defaults it changes nothing."""

    spacing: str = "kept"
    comments: str = "none"
    respells_names: bool = False
    line_end: str = "\n"
    ends: str = "kept"
    seed: int = 0

    def _gap(self, random: Random, gap: str, is_optional: bool) -> str:
        if self.comments != "none" and (gap or is_optional) and random.random() < 0.04:
            return random.choice(_COMMENTS + _BLOCK_COMMENTS * (self.comments == "block"))
        if self.spacing == "tight":
            return "" if is_optional else gap and " "
        if self.spacing == "one line":
            return gap and " "
        if self.spacing == "scattered" and (gap or is_optional) and random.random() < 0.3:
            return random.choice(("\n", " ", "\t", "\n\n  "))
        return gap

    def _token(self, random: Random, token: str) -> str:
        if not (self.respells_names and _BARE_NAME.fullmatch(token) and random.random() < 0.2):
            return token
        first = random.choice((token[1], f"\\{ord(token[1]):02x}"))
        return f'{token[0]}"{first}{token[2:]}"'

    def __call__(self, text: str) -> str:
        random, pieces, previous = Random(self.seed), [], ""
        for gap, token in _PIECE.findall(text.removeprefix("\ufeff")):
            token = self._token(random, token)
            gap = self._gap(random, gap, _needs_no_space(previous, token))
            if self.line_end != "\n":
                gap = gap.replace("\r\n", "\n").replace("\n", self.line_end)
            pieces += [gap, token]
            previous = token
        text = "".join(pieces)
        endings = {"bare": text.rstrip(), "comment": text + "; the end", "marked": "\ufeff" + text}
        return endings.get(self.ends, text)


LAYOUTS = st.builds(
    Layout,
    spacing=st.sampled_from(("kept", "one line", "tight", "scattered")),
    comments=st.sampled_from(("none", "line", "block")),
    respells_names=st.booleans(),
    line_end=st.sampled_from(("\n", "\r\n")),
    ends=st.sampled_from(("kept", "bare", "comment", "marked")),
    seed=st.integers(0, 255),
)


def layouts(text: str) -> st.SearchStrategy[str]:
    """The module `text` with other spacing, comments, line ends and spellings of names."""
    return LAYOUTS.map(lambda layout: layout(text))
