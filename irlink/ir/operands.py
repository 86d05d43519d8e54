"""A view of an instruction's operands, as a sequence that can be assigned to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, overload

from .value import Value

if TYPE_CHECKING:
    from .instruction import Instruction


class Operands(Sequence[Value]):
    """Some operands of an instruction. Assigning to one edits the instruction."""

    __slots__ = ("_instruction", "_places")

    def __init__(self, instruction: Instruction, places: range) -> None:
        self._instruction = instruction
        self._places = places

    def __len__(self) -> int:
        return len(self._places)

    def _place(self, index: int) -> int:
        try:
            return self._places[index]
        except IndexError:
            message = f"{self._instruction!r} has {len(self)} of these, so none at {index}"
            raise IndexError(message) from None

    @overload
    def __getitem__(self, index: int) -> Value: ...
    @overload
    def __getitem__(self, index: slice) -> list[Value]: ...
    def __getitem__(self, index: int | slice) -> Value | list[Value]:
        instruction = self._instruction
        operands = instruction.operation.operands
        if isinstance(index, slice):
            return [instruction._value_of(operands[place]) for place in self._places[index]]
        return instruction._value_of(operands[self._place(index)])

    def __iter__(self) -> Iterator[Value]:
        return iter(self[:])

    @overload
    def __setitem__(self, index: int, value: Value | float) -> None: ...
    @overload
    def __setitem__(self, index: slice, value: Iterable[Value | float]) -> None: ...
    def __setitem__(
        self, index: int | slice, value: Value | float | Iterable[Value | float]
    ) -> None:
        if isinstance(index, slice):
            places, values = self._places[index], list(value)  # type: ignore[arg-type]
            if len(values) != len(places):
                raise self._instruction._refusal(
                    f"{len(values)} values can't take the places of {len(places)} operands"
                )
            self._instruction._set_operands(zip(places, values, strict=True))
        else:
            self._instruction._set_operands([(self._place(index), value)])  # type: ignore[list-item]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))
