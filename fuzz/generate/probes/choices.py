"""The decisions that make one probe. Changing a few of them gives a probe much like it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from random import Random
from typing import TypeVar

T = TypeVar("T")


class Choices:
    """Repeats the `earlier` decisions, and then makes random ones."""

    def __init__(self, random: Random, earlier: Sequence[float] = ()) -> None:
        self.made: list[float] = []
        self._source = chain(earlier, iter(random.random, None))

    def fraction(self) -> float:
        self.made.append(fraction := next(self._source))
        return fraction

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self.fraction() * len(options))]

    def chance(self, probability: float) -> bool:
        return self.fraction() < probability


def mutated(made: Sequence[float], random: Random) -> list[float]:
    changed = list(made)
    for _ in range(random.randint(2, 4)):
        changed[random.randrange(len(changed))] = random.random()
    return changed
