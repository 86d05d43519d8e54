"""What is computed from a value, and what a value is computed from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from irlink.ir import Instruction, Value

from .graphs import closure, components
from .stack_slots import Merge, StackSlots


def dependents(
    seeds: Iterable[Value],
    through: Callable[[Instruction], bool] = lambda _: True,
    slots: StackSlots | None = None,
) -> set[Value]:
    """The seeds, and each result that may be computed from them by instructions that `through`
    accepts. Memory is not followed, except for the function's `slots` if they are given.
    """

    def onward(value: Value) -> Iterator[Value]:
        if slots and isinstance(value, Merge):
            yield from slots.reached(value)
            return
        for user in value.users:
            if slots and user.opcode == "store" and user.value is value and slots.slot_of(user):
                yield from slots.reached(user)
            elif user.has_result and through(user):
                yield user

    return {value for value in closure(seeds, onward) if not isinstance(value, Merge)}


def dependencies(
    roots: Iterable[Value], through: Callable[[Instruction], bool] = lambda _: True
) -> list[Instruction]:
    """The instructions that compute the roots, as far back as `through` accepts them.

    Each comes after its operands, except around a loop.
    """

    def accepted(values: Iterable[Value]) -> Iterator[Instruction]:
        return (value for value in values if isinstance(value, Instruction) and through(value))

    cycles = components(accepted(roots), lambda instruction: accepted(instruction.operands))
    return [instruction for cycle in cycles for instruction in reversed(cycle)]
