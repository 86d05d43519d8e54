"""Two accesses to one place, and between them something that may or may not touch it.

This is what store forwarding, dead-store elimination and code motion have to decide.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from . import memory, statements
from .draft import Draft, Value
from .expressions import condition, small
from .shapes import BYTE, INDEX, POINTER, Shape

# It takes the place and the shape of the two accesses.
_Between = Callable[[Draft, Value, Shape], object]


def _either(draft: Draft, pointer: Value, of: Shape) -> None:
    draft.pick((memory.load, memory.store, memory.store))(draft, pointer, of)


def _through_another_pointer(draft: Draft, _: Value, of: Shape) -> None:
    draft.places.append(other := draft.parameter(POINTER))
    _either(draft, other, of)


def _nearby(draft: Draft, pointer: Value, of: Shape) -> None:
    draft.places.append(other := memory.derived(draft, pointer))
    _either(draft, other, draft.pick((of, of, memory.accessed(draft))))


def _in_another_type(draft: Draft, pointer: Value, of: Shape) -> None:
    _either(draft, pointer, draft.pick((BYTE, INDEX, memory.accessed(draft))))


def _on_one_path(draft: Draft, pointer: Value, of: Shape) -> None:
    test, side, end = condition(draft), draft.fresh("then"), draft.fresh("end")
    draft.do(f"br {test}, label %{side}, label %{end}", test)
    draft.begin(side)
    with draft.scope():
        _either(draft, pointer, of)
    if draft.chance(0.2):
        draft.leave()
    else:
        draft.do(f"br label %{end}")
    draft.begin(end)


def _after_an_escape(draft: Draft, pointer: Value, of: Shape) -> None:
    """A function with no arguments gets at it. No one outside may see a stack slot's address."""
    cell = Value(POINTER, draft.probe.symbol("cell"))
    draft.probe.items.append(f"{cell.text} = internal global ptr null, align 8")
    callee = Draft(draft.probe, draft.probe.symbol("helper"), draft)
    found = Value(POINTER, callee.fresh("%p"))
    callee.do(f"{found.text} = load ptr, {cell}, align 8")
    callee.do(f"store {callee.constant(of)}, {found}, align 1")
    callee.finish(None, "internal ", suffix=draft.pick(("", " noinline")))
    draft.do(f"store {pointer}, {cell}, align 8")
    draft.do(f"call void {callee.reference}()")


def _statement(write: Callable[[Draft], object]) -> _Between:
    return lambda draft, _, __: write(draft)


_BETWEEN: Sequence[_Between] = (
    *[_through_another_pointer, _nearby] * 5,
    *[_either, _in_another_type, _on_one_path] * 2,
    *[_statement(memory.clobber), _statement(memory.bulk)] * 3,
    *[_statement(lambda draft: statements.call(draft, 0))] * 3,
    *map(_statement, (memory.update, memory.update, memory.exchange, memory.fence)),
    _statement(statements.leave_if),
    _statement(lambda draft: statements.loop(draft, 0)),
    _after_an_escape,
)


def revisit(draft: Draft) -> Value:
    make = draft.pick((*[lambda draft: draft.parameter(POINTER)] * 2, memory.variable, memory.slot))
    draft.places.append(pointer := make(draft))
    if draft.chance(0.2):
        draft.places.insert(0, pointer := memory.derived(draft, pointer))
    of = memory.accessed(draft)
    _either(draft, pointer, of)
    for _ in range(draft.pick((0, 1, 1, 1, 1, 1, 2))):
        draft.pick(_BETWEEN)(draft, pointer, of)
    if draft.chance(0.1):
        of = memory.accessed(draft)
    if draft.chance(0.4):
        memory.store(draft, pointer, of)
        if draft.chance(0.6):
            return small(draft, memory.usual(draft))
    return memory.load(draft, pointer, of)
