"""Whole probes, and a module of them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from random import Random

from . import memory, promises, statements
from .aliasing import revisit
from .choices import Choices, mutated
from .draft import Draft, Probe, Value
from .expressions import any_shape, expression, of_constants, small, twin
from .graphs import tangle
from .idioms import idiom
from .rarities import RARITIES
from .shapes import BOOL, POINTER

NEWEST_LLVM = 22
PROBES_IN_A_BATCH = 64
_VARIATIONS = (24, 2, 1, 0)  # of a probe that the pass changed, by its generation
_MOST_WAITING = 400
# Every generated program has one, and a pass may count on that.
_MAIN = "define i32 @main() {\n  ret i32 0\n}"


def _tree(draft: Draft) -> Value:
    of = draft.pick((any_shape(draft),) * 14 + (draft.integer.like("int", 1),) * 7 + (POINTER,))
    result = expression(draft, of, draft.pick((1, 2, 2, 2, 2, 3, 3, 3, 4)))
    if draft.chance(0.12):
        # Rewrites take other paths if a value has a second user, or is computed twice.
        inner = draft.pick(draft.values)
        draft.observe(twin(draft, inner) if inner.form and draft.chance(0.5) else inner)
    return result


def _idiom(draft: Draft) -> Value:
    result = idiom(draft)
    if draft.chance(0.1) and draft.values:
        draft.observe(draft.pick(draft.values))
    return result


def _constants(draft: Draft) -> Value:
    """With no arguments, each operation is a single trial. So there are several."""
    for _ in range(4):
        result = of_constants(draft, draft.pick((any_shape(draft), any_shape(draft), BOOL)))
    return result


def _accesses(draft: Draft) -> Value:
    memory.place(draft)
    for _ in range(draft.pick((1, 2, 2, 3, 3, 4))):
        memory.access(draft)
    return memory.load(draft) if draft.chance(0.7) else small(draft, memory.usual(draft))


def _around(middle: Callable[[Draft], Value]) -> Callable[[Draft], Value]:
    def write(draft: Draft) -> Value:
        if draft.chance(0.25):
            memory.place(draft)
        statements.statements(draft, 0, (0, 0, 0, 1))
        value = middle(draft)
        statements.statements(draft, 1, (0, 0, 0, 1))
        return expression(draft, any_shape(draft), 1) if draft.chance(0.3) else value

    return write


def _under_an_assumption(draft: Draft) -> Value:
    statements.assume(draft)
    return _tree(draft)


_BODIES: Sequence[Callable[[Draft], Value]] = (
    *[_tree] * 22,
    *[_idiom] * 32,
    *[_constants] * 2,
    *[_accesses] * 5,
    *[revisit] * 8,
    *[tangle] * 2,
    *[_around(lambda draft: statements.branch(draft, 1))] * 5,
    *[_around(lambda draft: statements.loop(draft, 1))] * 4,
    *[_around(lambda draft: statements.call(draft, 1))] * 2,
    _around(lambda draft: statements.switch(draft, 1)),
    *[_around(lambda draft: draft.pick(RARITIES)(draft))] * 2,
    _under_an_assumption,
)


def probe(name: str, choices: Choices, llvm: int = NEWEST_LLVM) -> Probe:
    made = Probe(name, choices, llvm)
    draft = Draft(made, f"@{name}")
    result = choices.pick(_BODIES)(draft)
    promises.on_parameters(draft)
    promise = promises.of_value(draft, result.shape, is_parameter=False)
    draft.finish(result, promise=promise, suffix=promises.of_function(draft))
    return made


def module_of(probes: Sequence[Probe]) -> str:
    declarations = {line: None for probe in probes for line in probe.declarations}
    items = [item for probe in probes for item in probe.items]
    return "\n\n".join([*items, _MAIN, "\n".join(declarations)]).rstrip() + "\n"


def owner(symbol: str) -> str:
    """The name of the probe that a function or a variable belongs to."""
    return symbol.partition(".")[0]


class Batches:
    """Fresh probes, and variations of those that the pass has changed.

    A rewrite that is wrong for one constant, flag or width is mostly right for its neighbours, so
    a probe that it matched is a short step from one that shows the fault.
    """

    def __init__(self, seed: int, llvm: int = NEWEST_LLVM) -> None:
        self._random, self._llvm = Random(seed), llvm
        # The decisions of each probe to vary, and how many variations led to it.
        self._waiting: deque[tuple[Sequence[float], int]] = deque(maxlen=_MOST_WAITING)
        self._generations: dict[str, int] = {}

    def draw(self) -> list[Probe]:
        random, probes = self._random, []
        self._generations.clear()
        for index, number in enumerate(random.sample(range(10_000), PROBES_IN_A_BATCH)):
            name, earlier = f"f{number}", []
            if self._waiting and index % 3 == 0:
                made, self._generations[name] = self._waiting.pop()
                earlier = mutated(made, random)
            probes.append(probe(name, Choices(random, earlier), self._llvm))
        return probes

    def note_changed(self, probes: Iterable[Probe]) -> None:
        """Of the last batch. Each line dies out, or the first would crowd out all others."""
        for changed in probes:
            generation = self._generations.get(changed.name, 0)
            self._waiting += [(changed.choices.made, generation + 1)] * _VARIATIONS[generation]
        self._random.shuffle(self._waiting)
