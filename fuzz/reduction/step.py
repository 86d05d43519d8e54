"""A step is one way to make a module smaller: it finds parts, and drops any run of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from irlink.ir import Function, Module

Part = TypeVar("Part")


@dataclass
class ModuleStep(Generic[Part]):
    name: str
    find: Callable[[Module], Sequence[Part]]
    drop: Callable[[Module, Sequence[Part]], None]

    def count(self, module: Module) -> int:
        return len(self.find(module))

    def cut(self, module: Module, start: int, stop: int) -> None:
        self.drop(module, self.find(module)[start:stop])


@dataclass
class BodyStep(Generic[Part]):
    """What `find` gives depends on the function's text alone, so a cut parses no other body."""

    name: str
    find: Callable[[Function], Sequence[Part]]
    drop: Callable[[Function, Sequence[Part]], None]
    _counts: dict[int, int] = field(default_factory=dict)  # by the hash of a function's text

    def _count_in(self, function: Function) -> int:
        key = hash(function.text)
        if key not in self._counts:
            self._counts[key] = len(self.find(function))
        return self._counts[key]

    def count(self, module: Module) -> int:
        return sum(map(self._count_in, module.definitions))

    def cut(self, module: Module, start: int, stop: int) -> None:
        for function in module.definitions:
            count = self._count_in(function)
            if count and start < count and stop > 0:
                self.drop(function, self.find(function)[max(start, 0) : stop])
            start, stop = start - count, stop - count
