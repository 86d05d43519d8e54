"""Requests for device functions, and the answers that the wire format promises."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from random import Random

from hypothesis import strategies as st

from .device_functions import BOOL, FACTOR, DeviceFunction, Number, Parameter

_REQUEST, _RESPONSE = 0x43555152, 0x43555153
_HEADER = struct.Struct("<IIIIQ")
_INVALID, _TOO_LARGE, _UNKNOWN = 1, 5, 6
_MASK = 2**64 - 1
_FALSE_COUNTS = st.builds(
    lambda power, more: (2**power + more) & _MASK,
    st.sampled_from((3, 32, 61, 62, 63, 64)),
    st.integers(-8, 8),
)


class _CutShort(Exception):
    pass


def _wire_size(number: Number, count: int) -> int:
    return (count + 7) // 8 if number == BOOL else count * number.size


class _Call:
    """What a payload asks of a function, as far as it can be read."""

    def __init__(self, function: DeviceFunction, payload: bytes) -> None:
        self._payload, self._position, self._digest = payload, 0, 1
        self._number, self._count = function.result or BOOL, int(function.result is not None)
        self._has_output = False
        try:
            for parameter in function.parameters:
                self._read(parameter)
            self.is_valid = self._position == len(payload)
        except _CutShort:
            self.is_valid = False

    def _take(self, size: int, alignment: int = 1) -> bytes:
        start = self._position + -self._position % alignment
        self._position = start + size
        if self._position > len(self._payload):
            raise _CutShort
        return self._payload[start : self._position]

    def _fold(self, *words: int) -> None:
        for word in words:
            self._digest = (self._digest * FACTOR + word) & _MASK

    def _read(self, parameter: Parameter) -> None:
        number, form, is_output = parameter
        if form == "number":
            word = int.from_bytes(self._take(number.size, number.size), "little")
            self._fold(word != 0 if number == BOOL else word)
            return
        self._fold(count := int.from_bytes(self._take(8, 8), "little"))
        if is_output:
            self._number, self._count, self._has_output = number, count, True
            return
        data = self._take(_wire_size(number, count))
        self._fold(*((data[i // 8] >> i % 8 & 1 for i in range(count)) if number == BOOL else data))

    @property
    def result_size(self) -> int:
        return _wire_size(self._number, self._count)

    def result(self) -> bytes:
        digest, size = self._digest, self.result_size
        if self._number == BOOL:
            bits = sum((digest >> i % 57 & 1) << i for i in range(self._count))
            return bits.to_bytes(size, "little")
        if self._has_output:
            return bytes(digest >> i % 57 & 0xFF for i in range(size))
        return digest.to_bytes(8, "little")[:size]


def responses(functions: Sequence[DeviceFunction], slot: bytes) -> list[bytes]:
    """How the response's slot may start. A request with two faults may get either status."""
    if len(slot) < _HEADER.size:
        return [struct.pack("<II", _RESPONSE, _INVALID) if len(slot) >= 8 else b""]
    magic, identity, length, *echoed = _HEADER.unpack_from(slot)
    room, statuses = len(slot) - _HEADER.size, set()
    if magic != _REQUEST or length > room:
        statuses.add(_INVALID)
    elif function := next((f for f in functions if identity in f.ids), None):
        call = _Call(function, slot[_HEADER.size :][:length])
        if not call.is_valid:
            statuses.add(_INVALID)
        if call.result_size > room:
            statuses.add(_TOO_LARGE)
        if not statuses:
            return [_HEADER.pack(_RESPONSE, 0, call.result_size, *echoed) + call.result()]
    else:
        statuses.add(_UNKNOWN)
    return [_HEADER.pack(_RESPONSE, status, 0, *echoed) for status in sorted(statuses)]


@st.composite
def requests(draw: st.DrawFn, function: DeviceFunction) -> bytes:
    """A slot. About half have one thing wrong."""
    flaw = draw(st.sampled_from(("",) * 5 + ("count", "length", "cut", "id", "magic", "count")))
    random, payload = Random(draw(st.integers(0, 2**16))), b""
    for number, form, is_output in function.parameters:
        if form == "number":
            payload += bytes(-len(payload) % number.size)
            payload += (
                bytes([random.getrandbits(1)]) if number == BOOL else random.randbytes(number.size)
            )
            continue
        count = random.choice((0, 1, 7, 8, 9, 65) if number == BOOL else (0, 1, 2, 3, 9))
        claimed = draw(st.just(count) | _FALSE_COUNTS) if flaw == "count" else count
        payload += bytes(-len(payload) % 8) + struct.pack("<Q", claimed)
        payload += b"" if is_output else random.randbytes(_wire_size(number, count))
    length = len(payload) + (random.choice((-8, -1, 1, 8, 2**31)) if flaw == "length" else 0)
    identity = random.choice(function.ids) + (flaw == "id")
    header = _HEADER.pack(_REQUEST + (flaw == "magic"), identity, length % 2**32, 7, 2**40 + 9)
    slot = header + payload + bytes(random.choice((0, 1, 8, 100, 100)))
    return slot[: random.randrange(len(slot))] if flaw == "cut" else slot
