"""Lists of attributes, as they stand on a function, a parameter, a call or a group."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from .lexer import mask, quote, tokenize, unescape


def string_attribute(key: str, value: str | None = None) -> str:
    """The spelling of `"key"` or `"key"="value"`."""
    return quote(key) if value is None else f"{quote(key)}={quote(value)}"


@lru_cache(maxsize=2**12)
def attribute_key(spelling: str) -> str:
    """`align` for `align 8`, `byval` for `byval(%S)`, `"k"` for `"k"="v"`, `#0` for `#0`."""
    if spelling[0] == '"':
        return quote(unescape(spelling[: spelling.index('"', 1) + 1]))
    return spelling if spelling.isidentifier() else tokenize(spelling)[0]


class Attributes(tuple[str, ...]):
    """Attributes as spelled, such as `("noundef", "align 8", '"k"="v"', "#0")`.

    Keys of string attributes keep their quotes, so `"cold"` is never mistaken for `cold`.
    Groups are not expanded; `Module.expand` does that.
    """

    __slots__ = ()

    def find(self, key: str) -> str | None:
        """The whole spelling of the attribute. If it is repeated the last counts, as in LLVM."""
        return next((each for each in reversed(self) if attribute_key(each) == key), None)

    def has(self, key: str) -> bool:
        return self.find(key) is not None

    def value(self, key: str) -> str | None:
        """What follows the key, without brackets or quotes: "" for a flag, None if absent."""
        spelling = self.find(key)
        if spelling is None:
            return None
        tokens = tokenize(spelling)
        if len(tokens) == 1:
            return ""
        if tokens[1] == "(":
            return spelling[mask(spelling).index("(") + 1 : -1].strip()
        return unescape(tokens[-1]) if tokens[-1][0] == '"' else tokens[-1]

    def adding(self, *spellings: str) -> Attributes:
        """These attributes and the given ones, which replace any with the same key."""
        return Attributes((*self.without(*map(attribute_key, spellings)), *spellings))

    def without(self, *keys: str) -> Attributes:
        return Attributes(each for each in self if attribute_key(each) not in keys)

    def only(self, keys: Iterable[str]) -> Attributes:
        wanted = frozenset(keys)
        return Attributes(each for each in self if attribute_key(each) in wanted)

    def __str__(self) -> str:
        return " ".join(self)


NO_ATTRIBUTES = Attributes()
