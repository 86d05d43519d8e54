"""A list that says when it is about to change, so that a pass may edit blocks as plain lists."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


def _announced(name: str) -> Callable[..., Any]:
    change = getattr(list, name)

    def method(self: WatchedList[Any], *arguments: Any, **keywords: Any) -> Any:
        self.before_change()
        try:
            return change(self, *arguments, **keywords)
        finally:
            self.before_change()  # the arguments may have been a generator that read the model

    return method


class WatchedList(list[T]):
    """The model's own edits keep its tables up to date, and so call `list`'s methods directly."""

    __slots__ = ("before_change",)

    def __init__(self, before_change: Callable[[], None], items: Iterable[T] = ()) -> None:
        super().__init__(items)
        self.before_change = before_change

    append = _announced("append")
    clear = _announced("clear")
    extend = _announced("extend")
    insert = _announced("insert")
    pop = _announced("pop")
    remove = _announced("remove")
    reverse = _announced("reverse")
    sort = _announced("sort")
    __delitem__ = _announced("__delitem__")
    __iadd__ = _announced("__iadd__")
    __setitem__ = _announced("__setitem__")
