"""A generated program is a list of *scenarios*, which add to a `ProgramBuilder`'s modules.

A scenario is a function that writes symbols into the modules, and says what the program will
print. All its choices are drawn beforehand and no scenario depends on another, so Hypothesis can
delete any of them when it shrinks. A scenario names modules by numbers that wrap around. So the
same scenarios can build one module, which is the whole that a split program must behave as.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from hypothesis import strategies as st

from .body import Body
from .formulas import MASK, Formula, formulas
from .source import NAMES, Source, Style, Symbol, spell, unused

T = TypeVar("T")
Scenario = Callable[["ProgramBuilder"], None]

MOST_MODULES = 4
HOMES = st.integers(0, MOST_MODULES - 1)
SYMBOL_NAMES = st.sampled_from(NAMES[:2]) | st.sampled_from(NAMES)
SMALL_FORMULAS = formulas(1)
ARGUMENTS = st.integers(0, 40)


def scenario(
    **choices: st.SearchStrategy[Any],
) -> Callable[[Callable[..., None]], st.SearchStrategy[Scenario]]:
    """Turn a function of a builder and these keywords into a strategy."""
    return lambda play: st.builds(partial, st.just(play), **choices)


def some(elements: st.SearchStrategy[T], least: int = 1) -> st.SearchStrategy[list[T]]:
    return st.lists(elements, min_size=least, max_size=MOST_MODULES)


def spread(
    elements: st.SearchStrategy[T], least: int = 1
) -> st.SearchStrategy[list[tuple[int, T]]]:
    """Some elements, each with a home. The homes follow on, so that they differ if they can."""
    return st.builds(lambda each, first: [*enumerate(each, first)], some(elements, least), HOMES)


class ProgramBuilder:
    def __init__(self, styles: Sequence[Style], features: Collection[str]) -> None:
        self.features = features
        self.sources = [Source(style, "link-hazards" in features) for style in styles]
        self.options: dict[str, bool] = {}
        # What constructors and destructors print, with their priorities, and what `main` prints.
        self.before: dict[int, str] = {}
        self.after: dict[int, str] = {}
        self.lines: list[str] = []
        # For each module, the device functions that it calls, with any id that they start with.
        self.device_calls: dict[Source, dict[str, int | None]] = {s: {} for s in self.sources}
        self.acts: list[Body] = []
        self._names: set[str] = set()
        self._serial = 0

    def source(self, home: int) -> Source:
        return self.sources[home % len(self.sources)]

    def name(self, wanted: str) -> str:
        """A name for a symbol that all modules share."""
        name = unused(wanted, self._names)
        self._names.add(name)
        return name

    def function(self, name: str) -> Symbol:
        return Symbol(spell("@", self.name(name)), "i64", ("i64",))

    def salt(self) -> int:
        """A number that tells one definition from all others."""
        self._serial += 1
        return self._serial * 1000

    def act(self, home: int) -> Body:
        """A function that `main` will call, after those that were asked for earlier."""
        symbol = Symbol(f"@act{len(self.acts)}", "void", ())
        self.acts.append(Body(self.source(home), symbol))
        return self.acts[-1]

    def show(self, body: Body, label: str, value: str, expected: int) -> None:
        body.printf(f"{label} %llu\n", f"i64 {value}")
        self.lines.append(f"{label} {expected & MASK}\n")

    def keep(self, source: Source, symbol: Symbol, linkage: str) -> None:
        """LLVM's linker and optimiser both drop such a copy if only other modules use it."""
        may_be_dropped = linkage.startswith(("linkonce", "available_externally"))
        if may_be_dropped and "link-hazards" not in self.features:
            source.pin(symbol)

    def one_in_each_module(
        self, rivals: Iterable[tuple[int, T]], rank: Callable[[T], int]
    ) -> dict[Source, T]:
        """The best of the rivals that fall in each module, in the order of the modules."""
        best = {self.source(home): each for home, each in sorted(rivals, key=lambda r: rank(r[1]))}
        return {source: best[source] for source in self.sources if source in best}

    def tie_breaker(self, source: Source, winner: Source) -> int:
        """What makes a loser of equal rank differ, if the order of modules may matter."""
        return int(source is not winner and "link-order" in self.features)


def returning(body: Body, formula: Formula, salt: int) -> Symbol:
    """Finish a function of one word as `formula + salt`."""
    result = body.value(f"add i64 {formula.write(body, body.parameters[0])}, {salt}")
    body.do(f"ret i64 {result}")
    return body.symbol


def local_function(source: Source, name: str, linkage: str = "internal") -> Body:
    return Body(source, Symbol(source.local(name), "i64", ("i64",)), linkage)
