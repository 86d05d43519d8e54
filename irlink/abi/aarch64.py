"""Where values travel on AArch64."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from irlink.ir.data_layout import align_up
from irlink.ir.syntax.types import Array, Integer, Pointer, Type

from .placement import (
    RESULT,
    STACK,
    Frame,
    Machine,
    Slot,
    Unmodelled,
    lane_bits,
    machine_bytes,
    split_vector,
)
from .signatures import Signature, Value


class AArch64(Machine):
    """AAPCS64, and Apple's variant of it."""

    roles: ClassVar = {
        "sret": "x8",
        "nest": "x15",
        "swiftself": "x20",
        "swifterror": "x21",
        "swiftasync": "x22",
    }

    def __init__(self, is_darwin: bool) -> None:
        self.is_darwin = is_darwin

    def _integer(self, owner: int, bits: int, extension: str) -> Slot:
        if bits == 1 and not extension:
            extension = "zeroext"
        return super()._integer(owner, bits, extension)

    def _vector(
        self, owner: int, count: int, element: Type, signature: Signature
    ) -> Iterator[Slot]:
        if count * lane_bits(element) < 64:  # its lanes are widened or taken apart
            raise Unmodelled
        return split_vector(owner, count, element, 128)

    def _frame(self, signature: Signature) -> Frame:
        return Frame([f"x{n}" for n in range(8)], [f"v{n}" for n in range(8)])

    def _argument(
        self, frame: Frame, value: Value, pieces: list[list[Slot]], is_variadic: bool
    ) -> Iterator[Slot]:
        if is_variadic and self.is_darwin:
            frame.integers, frame.vectors = [], []
        is_packed = self.is_darwin and not is_variadic
        slots = [slot for scalar in pieces for slot in scalar]
        if any(slot.kind == "x86_fp80" for slot in slots):
            raise Unmodelled
        is_block = _is_block(value, slots)
        if is_block and len(frame.registers(slots[0])) < len(slots):
            frame.registers(slots[0]).clear()
            size = machine_bytes(slots[0])
            natural = 16 if len(pieces[0]) > 1 else size
            alignment = max(min(16, value.alignment or natural), 1 if self.is_darwin else 8)
            frame.top = align_up(frame.top, alignment)
            yield from (frame.push(slot, size, 1) for slot in slots)
            return
        for scalar in pieces:
            is_wide = len(scalar) > 1 and scalar[0].is_integer
            if is_wide and scalar[0].owner != RESULT and not is_block:
                # It starts in an even register, or else 16-byte aligned.
                left = len(frame.integers)
                del frame.integers[: left == 1 if self.is_darwin else left % 2]
                frame.top = frame.top if frame.integers else align_up(frame.top, 16)
            for slot in scalar:
                size = (
                    machine_bytes(slot)
                    if is_packed and not is_wide
                    else max(8, machine_bytes(slot))
                )
                if slot.is_integer and not isinstance(value.type, Integer):
                    size = max(4, size)
                yield frame.take(slot) or frame.push(slot, size, size)

    def _results(self, signature: Signature) -> list[Slot] | None:
        value = signature.result
        pieces = self._pieces(RESULT, value, signature)
        placed = list(self._argument(self._frame(signature), value, pieces, is_variadic=False))
        return None if any(slot.place == STACK for slot in placed) else placed


def _is_block(value: Value, slots: list[Slot]) -> bool:
    """An array of like members goes wholly in registers or wholly on the stack."""
    members = {Integer(64) if isinstance(s, Pointer) else s for s in value.scalars or ()}
    if not isinstance(value.type, Array) or len(members) != 1:
        return False
    return not slots[0].is_integer or slots[0].bits > 32
