"""Checks what `prepare` is given, and turns it into the words that a kernel reads."""

from __future__ import annotations

import numbers
import operator
import struct
from collections.abc import Iterable, Mapping, Set
from itertools import combinations
from typing import Any, NamedTuple

from irlink.jit.calling.overlap import Extent
from irlink.jit.calling.pointers import buffer_address, is_foreign
from irlink.jit.calling.thunks import BadArgument, shown
from irlink.support.diagnostics import error

PUSH_CONSTANTS = 32
_MOST_BINDINGS = 2**16  # their table is copied to the stack
_WORD = 2**32

Triple = tuple[int, int, int]


class Bound(NamedTuple):
    """A binding. The view keeps its buffer alive, and where it is."""

    name: str
    view: memoryview
    extent: Extent


def whole_number(what: str, value: Any, least: int, most: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise BadArgument(f"{what} must be an integer, not {type(value).__name__}") from None
    if not least <= number <= most:
        allowed = f"it must be from {least} to {most}" if least <= most else "there are none"
        raise BadArgument(f"{what} is {shown(number)}, which is out of range: {allowed}")
    return number


def items_of(what: str, value: Any) -> list[Any]:
    if (
        isinstance(value, (str, bytes, Mapping, Set))
        or not isinstance(value, Iterable)
        or getattr(value, "ndim", 1) != 1
    ):
        raise BadArgument(f"{what} must be a sequence, not {type(value).__name__}")
    return list(value)


def triple(what: str, value: Any, least: int, limits: Triple = (_WORD,) * 3) -> Triple:
    """Three integers, each at least `least` and below its limit."""
    items = items_of(what, value)
    if len(items) != 3:
        raise BadArgument(f"{what} must be three integers, for x, y and z, not {len(items)}")
    x, y, z = (
        whole_number(f"{axis} of {what}", item, least, limit - 1)
        for axis, item, limit in zip("xyz", items, limits, strict=True)
    )
    return x, y, z


def _word(what: str, value: Any) -> int:
    if isinstance(value, numbers.Integral) or not isinstance(value, numbers.Real):
        return whole_number(what, value, -_WORD // 2, _WORD - 1) % _WORD
    try:
        return int.from_bytes(struct.pack("<f", value), "little")
    except (OverflowError, struct.error):
        raise BadArgument(f"{what} is {shown(value)}, which is out of range for float32") from None


def push_constant_words(items: list[Any]) -> tuple[int, ...]:
    """Always all 32. Those not given are zero."""
    if len(items) > PUSH_CONSTANTS:
        raise BadArgument(
            f"there are {len(items)} push constants, but the most is {PUSH_CONSTANTS}"
        )
    words = [_word(f"push constant {index}", item) for index, item in enumerate(items)]
    return (*words, *[0] * (PUSH_CONSTANTS - len(words)))


def _bound(what: str, binding: Any) -> Bound:
    buffer, *bounds = binding if isinstance(binding, tuple) and binding else (binding,)
    if len(bounds) > 2:
        raise BadArgument(f"{what} must be a buffer, (buffer, offset) or (buffer, offset, length)")
    try:
        view = memoryview(buffer)
    except (TypeError, ValueError):
        kind = type(buffer).__name__
        raise BadArgument(f"{what} must be an array or a buffer, not {kind}") from None
    if not view.c_contiguous:
        raise BadArgument(f"{what} is not C-contiguous, and bindings are never copied")
    if is_foreign(view.format):
        raise BadArgument(f"{what} holds Python objects, or numbers in another byte order")
    offset = whole_number(f"the offset of {what}", bounds[0], 0, view.nbytes) if bounds else 0
    length = view.nbytes - offset
    if bounds[1:] and bounds[1] is not None:
        length = whole_number(f"the length of {what}", bounds[1], 0, length)
    start = buffer_address(view) + offset
    return Bound(what, view, Extent.of(view, start, start + length))


def _refuse_mirrors(buffers: Mapping[str, Bound]) -> None:
    """Even with no `noalias`, vectorised code takes different addresses for different memory."""
    mapped = {
        what: each.extent for what, each in buffers.items() if each.extent.mapping is not None
    }
    for first, second in combinations(mapped, 2):
        if mapped[first].mirrors(mapped[second]):
            message = f"{first} and {second} are two mappings of the same bytes of a file"
            raise BadArgument(error(message, None, "map the file once, and bind views of that"))


def bound_buffers(sets: Any) -> list[Bound]:
    """Flattened by set and then by binding."""
    if not isinstance(sets, (list, tuple)) or not all(isinstance(s, (list, tuple)) for s in sets):
        raise BadArgument("bindings must be a list of sets, each a list, as in [[x, y, out]]")
    whole_number("the number of bindings", sum(map(len, sets)), 0, _MOST_BINDINGS)
    given = {
        f"binding {index} of set {number}": binding
        for number, bindings in enumerate(sets)
        for index, binding in enumerate(bindings)
    }
    buffers = {what: _bound(what, binding) for what, binding in given.items()}
    _refuse_mirrors(buffers)
    return list(buffers.values())
