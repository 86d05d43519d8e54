"""Where values travel on RISC-V, 32 and 64 bits wide, under each of its float ABIs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from irlink.ir.syntax.types import FLOAT_BITS

from .placement import Frame, Machine, Slot, Unmodelled
from .signatures import Signature, Value

_FLOAT_REGISTER_BITS = {"f": 32, "d": 64}


class RiscV(Machine):
    """`abi` is the module flag `target-abi`, such as "lp64d", or "" if the link has none."""

    roles: ClassVar = {"nest": "t2"}
    conventions: ClassVar = ("", "preserve_mostcc")
    copies_onto_stack = False

    def __init__(self, bits: int, abi: str) -> None:
        self.pointer_bits = self.register_bits = bits
        self.is_embedded = abi.endswith("e")
        self._abi_float_bits = _FLOAT_REGISTER_BITS.get(abi[-1], 0) if abi else 64

    def _float_bits(self, signature: Signature) -> int:
        """The widest float that goes in a float register. LLVM ignores an ABI that can't work."""
        lacks = signature.lacks or ()
        return min(self._abi_float_bits, 0 if "f" in lacks else 32 if "d" in lacks else 64)

    def _models(self, lacks: frozenset[str]) -> bool:
        return True

    def _integer(self, owner: int, bits: int, extension: str) -> Slot:
        return Slot(owner, "integer", bits, extension=extension, extended_bits=self.register_bits)

    def _float(self, owner: int, name: str, signature: Signature) -> Iterator[Slot]:
        if name == "x86_fp80":
            raise Unmodelled
        bits = FLOAT_BITS[name]
        yield Slot(owner, name, bits, is_soft=bits > self._float_bits(signature))

    def _frame(self, signature: Signature) -> Frame:
        integers = [f"a{n}" for n in range(6 if self.is_embedded else 8)]
        return Frame(integers, [f"fa{n}" for n in range(8)])

    def _words(self, scalar: list[Slot]) -> list[Slot]:
        """A scalar's pieces for the integer registers."""
        first = scalar[0]
        if first.is_integer or first.bits <= self.register_bits:
            return scalar
        return [first._replace(bits=self.register_bits)] * (first.bits // self.register_bits)

    def _in_float_register(self, frame: Frame, slot: Slot) -> Slot | None:
        return None if slot.is_integer or slot.is_soft else frame.take(slot)

    def _argument(
        self, frame: Frame, value: Value, pieces: list[list[Slot]], is_variadic: bool
    ) -> Iterator[Slot]:
        word = self.register_bits // 8
        for scalar in pieces:
            if not is_variadic and (taken := self._in_float_register(frame, scalar[0])):
                yield taken
                continue
            words = self._words(scalar)
            if len(words) > 2:
                if len(pieces) > 1:  # LLVM then reads the later members through this address too
                    raise Unmodelled
                words = [Slot(words[0].owner, "indirect", sum(slot.bits for slot in words))]
            is_aligned_pair = len(words) == 2 and not (self.is_embedded and word == 4)
            if is_aligned_pair and is_variadic and value.size == 2 * word:
                del frame.integers[: len(frame.integers) % 2]
            alignment = 2 * word if is_aligned_pair and not frame.integers else word
            for slot in words:
                if frame.integers:
                    yield slot._replace(place=frame.integers.pop(0))
                else:
                    yield frame.push(slot, word, alignment)
                alignment = word

    def _results(self, signature: Signature) -> list[Slot] | None:
        pieces = self._result_pieces(signature)
        # Two values fit. A double is one if the processor has doubles, whatever the ABI.
        whole = () if "d" in (signature.lacks or ()) else ("double",)
        if sum(1 if slot.kind in whole else len(self._words([slot])) for slot in pieces) > 2:
            return None
        scalars = [[slot] for slot in pieces]
        return list(self._argument(self._frame(signature), signature.result, scalars, False))
