"""Where values travel on 32-bit x86, under C's convention: every argument is on the stack."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from irlink.ir.data_layout import align_up
from irlink.ir.syntax.types import FLOAT_BITS, Integer

from .placement import RESULT, Frame, Machine, Slot, Unmodelled
from .signatures import Signature, Value


class I386(Machine):
    """Not Apple's, which aligns `x86_fp80` otherwise, nor Intel's for microcontrollers."""

    roles: ClassVar = {"nest": "ecx"}
    conventions: ClassVar = ("",)
    returns_result_pointer = True
    pointer_bits = register_bits = 32

    def __init__(self, is_windows: bool) -> None:
        self.pops_result_pointer = not is_windows

    def _pieces(self, owner: int, value: Value, signature: Signature) -> list[list[Slot]]:
        is_wide = any(isinstance(s, Integer) and s.bits > 64 for s in value.scalars or ())
        if is_wide or value.in_register or value.role.startswith("swift"):
            raise Unmodelled
        return super()._pieces(owner, value, signature)

    def _integer(self, owner: int, bits: int, extension: str) -> Slot:
        slot = super()._integer(owner, bits, extension)
        if owner == RESULT and bits in (1, 8, 16):
            return slot._replace(extended_bits=max(8, bits))
        return slot

    def _float(self, owner: int, name: str, signature: Signature) -> Iterator[Slot]:
        if name not in ("float", "double", "x86_fp80"):
            raise Unmodelled
        yield Slot(owner, name, FLOAT_BITS[name])

    def _frame(self, signature: Signature) -> Frame:
        return Frame((), ())

    def _argument(
        self, frame: Frame, value: Value, pieces: list[list[Slot]], is_variadic: bool
    ) -> Iterator[Slot]:
        for slot in (slot for scalar in pieces for slot in scalar):
            yield frame.push(slot, 4 if slot.is_integer else align_up(slot.bits // 8, 4), 4)

    def _results(self, signature: Signature) -> list[Slot] | None:
        frame = Frame(("eax", "edx", "ecx"), ("st0", "st1"))
        slots = [frame.take(slot) for slot in self._result_pieces(signature)]
        return None if None in slots else list(filter(None, slots))
