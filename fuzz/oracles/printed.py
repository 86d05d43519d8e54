"""Compares modules by what LLVM prints of them, without the text model that is under test."""

from __future__ import annotations

import re
from hashlib import sha256

from irlink.llvm import native

_NAME = r'(?:"[^"]*"|[-\w$.]+)'
_REFERENCE = re.compile(rf'[@%]{_NAME}|[!#]\d+|^{_NAME}:|"[^"]*"|;.*', re.M)
_ENTITY = re.compile(
    rf"^(?:de(?:fine|clare) [^@\n]*(?P<function>@{_NAME})"
    rf"|(?:attributes )?(?P<other>[@%$!#]{_NAME}))"
    r"(?:.*\{\n(?s:.*?)\n\}|.*)",
    re.M,
)
_IS_LOCAL = re.compile(rf"(?:define|@{_NAME} =) (?:internal|private) ")
_IS_DECLARATION = re.compile(rf"declare |@{_NAME} = extern(?:al|_weak) ")
# How far from a shared symbol a difference in what it refers to still shows.
_DEPTH = 6


class Printed:
    """`entities` maps each name, with its sigil, to the text that LLVM prints for it."""

    def __init__(self, data: bytes) -> None:
        self.text = native.reprint(data)
        self.entities = {e["function"] or e["other"]: e[0] for e in _ENTITY.finditer(self.text)}
        self._digests: dict[tuple[str, int], str] = {}

    def function(self, name: str) -> str | None:
        """A function's text, with the contents of groups and metadata in place of their numbers."""

        def spell(found: re.Match[str]) -> str:
            return self._digest(found[0], _DEPTH) if found[0][0] in "!#" else found[0]

        return _REFERENCE.sub(spell, self.entities[name]) if name in self.entities else None

    def _is_shared(self, name: str) -> bool:
        return name[0] == "@" and not _IS_LOCAL.match(self.entities[name])

    def _digest(self, name: str, depth: int) -> str:
        if (name, depth) not in self._digests:
            contents = self._anonymous(name, depth - 1) if depth else ""
            self._digests[name, depth] = f"<{sha256(contents.encode()).hexdigest()[:8]}>"
        return self._digests[name, depth]

    def _anonymous(self, name: str, depth: int) -> str:
        """An entity's text without what a linker may choose: local names, and all numbers."""
        text = self.entities[name]
        is_function = text.startswith("de")

        def spell(found: re.Match[str]) -> str:
            token = found[0]
            if token[0] == ";" or token[-1] == ":" or (token[0] == "%" and is_function):
                return ""
            if token not in self.entities or self._is_shared(token):
                return token
            return "" if token == name else self._digest(token, depth)

        return " ".join(_REFERENCE.sub(spell, text).split())

    def meaning(self) -> str:
        """Equal for two links of the same inputs, whichever linker made them."""
        found = {}
        for name, text in self.entities.items():
            if name[0] == "!" and not name[1].isdigit():
                nodes = {self._anonymous(node, _DEPTH) for node in re.findall(r"!\d+", text)}
                found[name] = ", ".join(sorted(nodes))
            elif self._is_shared(name) and not _IS_DECLARATION.match(text):
                found[name] = self._anonymous(name, _DEPTH)
        return "\n".join(f"{name}: {found[name]}" for name in sorted(found))
