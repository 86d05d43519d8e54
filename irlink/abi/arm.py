"""Where values travel on 32-bit ARM under the AAPCS, with floats in either class of register."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from irlink.ir.data_layout import align_up
from irlink.ir.syntax.types import FLOAT_BITS, Array, Integer

from .placement import RESULT, STACK, Frame, Machine, Slot, Unmodelled
from .signatures import Signature, Value

_MOST_COPIED_BYTES = 4096


class _Frame(Frame):
    """`vectors` are the free single registers. Two of them, from an even one, make a double."""

    def __init__(self, has_float_registers: bool) -> None:
        super().__init__([f"r{n}" for n in range(4)], [f"s{n}" for n in range(16)])
        self.has_float_registers = has_float_registers

    def words(self, slots: list[Slot], alignment: int, may_split: bool) -> Iterator[Slot]:
        """In the next integer registers, and what does not fit on the stack."""
        if alignment > 4:
            del self.integers[: len(self.integers) % min(4, alignment // 4)]
        if len(slots) > len(self.integers) and not (may_split and self.top == 0):
            self.integers.clear()
        if not self.integers:
            self.top = align_up(self.top, alignment)
        for slot in slots:
            yield self.take(slot) or self.push(slot, 4, 4)

    def floats(self, slots: list[Slot]) -> list[Slot]:
        """In the first run of free registers, which may be a gap, or else all on the stack."""
        width = slots[0].bits // 32
        for first in range(0, 16, width):
            run = [f"s{first + n}" for n in range(width * len(slots))]
            if set(run) <= set(self.vectors):
                self.vectors = [name for name in self.vectors if name not in run]
                letter = "s" if width == 1 else "d"
                numbered = enumerate(slots, first // width)
                return [slot._replace(place=f"{letter}{number}") for number, slot in numbered]
        self.vectors.clear()
        return [self.push(slot, 4 * width, 4 * width) for slot in slots]


def _is_homogeneous(value: Value) -> bool:
    """Up to four floats of one type, with no empty member between them."""
    scalars = value.scalars or ()
    is_alike = len(set(scalars)) == 1 and str(scalars[0]) in FLOAT_BITS
    return is_alike and len(scalars) <= 4 and "{}" not in value.form and "[0 x" not in value.form


class Arm(Machine):
    conventions: ClassVar = ("",)
    pointer_bits = register_bits = 32

    def __init__(self, is_hard_float: bool) -> None:
        self.is_hard_float = is_hard_float
        self.c_convention = "arm_aapcs_vfpcc" if is_hard_float else "arm_aapcscc"

    def _has_float_registers(self, signature: Signature) -> bool:
        return self.is_hard_float and signature.fixed is None

    def _pieces(self, owner: int, value: Value, signature: Signature) -> list[list[Slot]]:
        is_wide = any(isinstance(s, Integer) and s.bits > 64 for s in value.scalars or ())
        if is_wide or value.role not in ("", "sret", "byval"):
            raise Unmodelled
        return super()._pieces(owner, value, signature)

    def _float(self, owner: int, name: str, signature: Signature) -> Iterator[Slot]:
        if name not in ("float", "double"):
            raise Unmodelled
        if self._has_float_registers(signature):
            yield Slot(owner, name, FLOAT_BITS[name])
        else:
            yield from [Slot(owner, name, 32, is_soft=True)] * (FLOAT_BITS[name] // 32)

    def _frame(self, signature: Signature) -> Frame:
        return _Frame(self._has_float_registers(signature))

    def _copy(self, frame: Frame, value: Value, whole: Slot) -> list[Slot]:
        """A copy starts in the registers, so it agrees with an array of its words."""
        assert isinstance(frame, _Frame)
        if not 0 < value.memory_size <= _MOST_COPIED_BYTES or value.alignment > 8:
            raise Unmodelled
        words = [Slot(whole.owner, "integer", 32)] * (align_up(value.memory_size, 4) // 4)
        return list(frame.words(words, max(4, value.alignment), may_split=True))

    def _argument(
        self, frame: Frame, value: Value, pieces: list[list[Slot]], is_variadic: bool
    ) -> Iterator[Slot]:
        assert isinstance(frame, _Frame)
        slots = [slot for scalar in pieces for slot in scalar]
        if not slots:
            return
        is_of_integers = isinstance(value.type, Array) and isinstance(value.type.element, Integer)
        if frame.has_float_registers and _is_homogeneous(value):
            yield from frame.floats(slots)
        elif frame.has_float_registers and is_of_integers:
            yield from frame.words(slots, 4 * len(pieces[0]), may_split=True)
        else:
            for scalar in pieces:
                if scalar[0].is_integer or scalar[0].is_soft:
                    yield from frame.words(scalar, 4 * len(scalar), may_split=False)
                else:
                    yield from frame.floats(scalar)

    def _results(self, signature: Signature) -> list[Slot] | None:
        frame = _Frame(self._has_float_registers(signature))
        pieces = self._pieces(RESULT, signature.result, signature)
        slots: list[Slot] = []
        for scalar in pieces:
            if scalar[0].is_soft and len(scalar) > 1 and len(pieces) > 1:
                raise Unmodelled  # it takes an even register only if the processor has doubles
            if scalar[0].is_integer or scalar[0].is_soft:
                slots += frame.words(scalar, 4, may_split=False)
            else:
                slots += frame.floats(scalar)
        return None if any(slot.place == STACK for slot in slots) else slots
