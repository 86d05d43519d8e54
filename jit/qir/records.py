"""What shots have recorded."""

from __future__ import annotations

from enum import IntEnum
from typing import Any, NamedTuple

from numpy.typing import NDArray


class Kind(IntEnum):
    """The types of QIR's output schema. The numbers are those of records.ll."""

    RESULT = 0
    BOOL = 1
    INT = 2
    DOUBLE = 3
    TUPLE = 4
    ARRAY = 5
    RESULT_ARRAY = 6  # the RESULT fields that follow are its bits

    @property
    def is_value(self) -> bool:
        return self <= Kind.DOUBLE


class Field(NamedTuple):
    """One record of a shot, without its value."""

    kind: Kind
    size: int = 0  # of a container
    label: bytes = b""  # kept only for printing


class Records(NamedTuple):
    """Consecutive shots that recorded the same fields, and ended with the same status."""

    fields: tuple[Field, ...]
    # A row for each shot, and a column for each field that is a value. The type is uint8 if all
    # are results and bools, and else int64, in which a double is its bits.
    values: NDArray[Any]
    status: int = 0
