"""What a specialised function assumes of its arguments, and the check of each call against that."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from irlink.ir.syntax.types import Integer, Pointer, Type
from irlink.jit.calling import pointers
from irlink.jit.calling.overlap import Extent
from irlink.jit.calling.thunks import BadArgument, is_float, members, pack_number, shown
from irlink.jit.kernels.arguments import whole_number
from irlink.support.demangle import describe
from irlink.support.diagnostics import error

_VARIABLE = -1  # in the place of a parameter's index


def _packed(type_: Type, value: Any) -> bytes:
    """The same bytes for numbers that the function can't tell apart."""
    packed = pack_number(type_, value)
    if str(type_) == "float":
        return struct.pack("d", ctypes.c_float(*struct.unpack("d", packed)).value)
    return packed


def _pointers_in(type_: Type, value: Any) -> Iterator[Any]:
    if isinstance(type_, Pointer):
        yield value
    elif isinstance(value, Iterable):
        for part, member in zip(members(type_) or (), value, strict=False):
            yield from _pointers_in(part, member)


class Assumptions:
    """Parameters are counted from 0. `earlier` are those of the function that this one refines."""

    def __init__(
        self,
        name: str,
        types: Sequence[Type],
        constants: Mapping[int, Any],
        noalias: Iterable[int],
        earlier: Assumptions | None,
    ) -> None:
        self._name, self._types = describe(name), types
        is_list = isinstance(noalias, Iterable) and getattr(noalias, "ndim", 1) == 1
        if not (isinstance(constants, Mapping) and is_list):
            raise BadArgument("write these as in constants={3: 16}, noalias=[0, 1]")
        self._given: dict[int, Any] = dict(earlier._given) if earlier else {}
        self._given |= {self._index(each, "constants"): v for each, v in constants.items()}
        self.constants = {i: self._constant(i, self._given[i]) for i in sorted(self._given)}
        asked = {self._index(each, "noalias") for each in noalias}
        self.noalias: list[int] = sorted(asked.union(earlier.noalias if earlier else ()))
        for index in self.noalias:
            if not isinstance(types[index], Pointer):
                raise self._fault(index, f"is {types[index]}; only a pointer can be noalias")
        self.identity = (tuple(self.constants.items()), tuple(self.noalias))
        # Python's numbers are immutable, so meeting the very same one again is proof enough.
        self._quick = [(i, v if type(v) in (int, float) else None) for i, v in self._given.items()]
        self._with_pointers = [
            (index, type_)
            for index, type_ in enumerate(types)
            if self.noalias and not (isinstance(type_, Integer) or is_float(type_))
        ]

    def _index(self, index: Any, role: str) -> int:
        return whole_number(f"an index in {role} for {self._name}", index, 0, len(self._types) - 1)

    def _fault(self, index: int, complaint: str, *notes: str) -> BadArgument:
        return BadArgument(
            error(f"the argument at index {index} of {self._name} {complaint}", None, *notes)
        )

    def _constant(self, index: int, value: Any) -> bytes:
        type_ = self._types[index]
        if not (isinstance(type_, Integer) or is_float(type_)):
            raise self._fault(index, f"is {type_}; only an integer or a float can be a constant")
        try:
            return _packed(type_, value)
        except BadArgument as fault:
            raise self._fault(index, fault.diagnostics[0].message) from None

    def check_constants(self, arguments: Sequence[Any]) -> None:
        for index, same in self._quick:
            value = arguments[index]
            if value is not same and self._constant(index, value) != self.constants[index]:
                made_for = f"this function was specialised for {shown(self._given[index])}"
                raise self._fault(index, f"is {shown(value)}, but {made_for}")

    def check_arrays(self, arguments: Sequence[Any], variables: Sequence[tuple[int, int]]) -> bool:
        """`variables` are the addresses and sizes of the globals that the code touches.

        True if the addresses alone decided it. Another file may be mapped where one was before.
        """
        spans = [(Extent(start, start + size), _VARIABLE) for start, size in variables]
        for index, type_ in self._with_pointers:
            for value in _pointers_in(type_, arguments[index]):
                if value is not None and not callable(value):
                    spans.append((self._extent(index, value), index))
        for extent, index in spans:
            if index in self.noalias:
                for other_extent, other in spans:
                    if other != index and extent.overlaps(other_extent):
                        raise self._overlap(index, other)
        return sum(extent.mapping is not None for extent, _ in spans) < 2

    def _extent(self, index: int, value: Any) -> Extent:
        try:
            address = pointers.plain_address(value)
            if address is None:
                view = pointers.view_of(value)
                start = pointers.buffer_address(view)
                return Extent.of(view, start, start + view.nbytes)
        except BadArgument as fault:
            raise self._fault(index, fault.diagnostics[0].message) from None
        if address:
            why = "noalias is checked at each call, which needs the size of each array"
            raise self._fault(index, "is a bare address", why)
        return Extent(0, 0)

    def _overlap(self, index: int, other: int) -> BadArgument:
        what = "a variable that it uses" if other == _VARIABLE else f"the one at index {other}"
        return self._fault(
            index, f"overlaps {what}, but this function was specialised with noalias"
        )
