"""What shots have recorded."""

from __future__ import annotations

from enum import IntEnum
from functools import lru_cache
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy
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

    @property
    def value_kinds(self) -> tuple[Kind, ...]:
        return tuple(field.kind for field in self.fields if field.kind.is_value)


@lru_cache(maxsize=256)
def _fields(kinds: bytes, sizes: tuple[int, ...], labels: bytes) -> tuple[Field, ...]:
    unused_sizes, texts = iter(sizes), chain(labels.split(b"\0"), repeat(b""))
    return tuple(
        Field(kind, 0 if kind.is_value else next(unused_sizes), label)
        for kind, label in zip(map(Kind, kinds), texts, strict=False)
    )


def _if_alike(streams: list[NDArray[Any]], bounds: NDArray[Any], status: int) -> Records | None:
    """`bounds` has a row before each shot and one after the last, with a column for each stream."""
    lengths = numpy.diff(bounds, axis=0)
    if (lengths != lengths[0]).any():
        return None
    tags, numbers, labels = (
        stream[start:end].reshape(len(lengths), length)
        for stream, start, end, length in zip(streams, *bounds[[0, -1]], lengths[0], strict=True)
    )
    kinds = tags[0] >> 1
    is_size = kinds[kinds >= Kind.INT] > Kind.DOUBLE
    sizes = numbers[:, is_size]
    if ((tags ^ tags[0]) > 1).any() or (sizes != sizes[0]).any() or (labels != labels[0]).any():
        return None
    is_value = kinds <= Kind.DOUBLE
    values = (tags if is_value.all() else tags.compress(is_value, axis=1)) & 1
    if not is_size.all():
        values = values.astype(numpy.int64)
        values[:, kinds[is_value] >= Kind.INT] = numbers[:, ~is_size]
    fields = _fields(kinds.tobytes(), tuple(sizes[0].tolist()), labels[0].tobytes())
    return Records(fields, values, status)


def decode(tags: bytes, numbers: bytes, labels: bytes, ends: bytes) -> list[Records]:
    """Reads the four buffers of records.ll."""
    streams: list[NDArray[Any]] = [
        numpy.frombuffer(tags, numpy.uint8),
        numpy.frombuffer(numbers, numpy.int64),
        numpy.frombuffer(labels, numpy.uint8),
    ]
    table = numpy.frombuffer(ends, numpy.int64).reshape(-1, 4)
    bounds = numpy.vstack([(0, 0, 0), table[:, :3] // (1, 8, 1)])
    statuses = table[:, 3]

    def split(start: int, end: int) -> list[Records]:
        if (statuses[start:end] == statuses[start]).all() and (
            alike := _if_alike(streams, bounds[start : end + 1], int(statuses[start]))
        ):
            return [alike]
        middle = (start + end) // 2
        return split(start, middle) + split(middle, end)

    return split(0, len(table)) if len(table) else []
