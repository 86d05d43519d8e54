"""Which entities use each global. After an edit only the edited entity is read again."""

from __future__ import annotations

from collections.abc import Iterable

from .entities import Global
from .items import Item
from .syntax import lexer


def _names_used_by(item: Item) -> set[str]:
    text = item.text
    if item.is_removed or "@" not in text:
        return set()
    if isinstance(item, Global):  # its own name comes first, and is no use
        text = text[next(lexer.reference_spans(text, "@"))[1] :]
    return lexer.referenced_names(text)


class References:
    def __init__(self, items: Iterable[Item]) -> None:
        self._edited = dict.fromkeys(items)
        self._used_by: dict[Item, set[str]] = {}
        self._users: dict[str, set[Item]] = {}
        self._places: dict[Item, int] = {}

    def note_edit(self, item: Item) -> None:
        self._edited[item] = None

    def users(self, names: Iterable[str]) -> list[Item]:
        """In the module's order, except that what was added comes last."""
        edited, self._edited = self._edited, {}
        for item in edited:
            self._places.setdefault(item, len(self._places))
            before, now = self._used_by.get(item, set()), _names_used_by(item)
            for name in before - now:
                self._users[name].remove(item)
            for name in now - before:
                self._users.setdefault(name, set()).add(item)
            self._used_by[item] = now
        found = {item for name in names for item in self._users.get(name, ())}
        return sorted(found, key=self._places.__getitem__)
