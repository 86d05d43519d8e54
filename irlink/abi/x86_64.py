"""Where values travel on x86-64, outside Windows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from irlink.ir.syntax.types import FLOAT_BITS, Integer, Type

from .features import SOFT_FLOAT
from .placement import (
    RESULT,
    Frame,
    Machine,
    Slot,
    Unmodelled,
    lane_bits,
    machine_bytes,
    split_vector,
)
from .signatures import Signature, Value

# How many of the four vector registers for results can hold a scalar of each type.
_RESULT_REGISTERS = {"half": 3, "bfloat": 3, "float": 2, "double": 2, "fp128": 2, "x86_fp80": 0}


class X86(Machine):
    """x86-64 System V."""

    roles: ClassVar = {"nest": "r10", "swiftself": "r13", "swifterror": "r12", "swiftasync": "r14"}
    counts_vector_arguments = True
    returns_result_pointer = True
    c_convention = "x86_64_sysvcc"

    def __init__(self, is_darwin: bool = False) -> None:
        self.is_darwin = is_darwin

    def _integer(self, owner: int, bits: int, extension: str) -> Slot:
        slot = super()._integer(owner, bits, extension)
        if owner == RESULT and not self.is_darwin and bits in (1, 8, 16):
            return slot._replace(extended_bits=max(8, bits))
        return slot

    def _models(self, lacks: frozenset[str]) -> bool:
        return lacks <= {SOFT_FLOAT}

    def _float(self, owner: int, name: str, signature: Signature) -> Iterator[Slot]:
        if signature.lacks and name not in ("float", "double"):
            raise Unmodelled
        yield Slot(owner, name, FLOAT_BITS[name], is_soft=bool(signature.lacks))

    def _vector(
        self, owner: int, count: int, element: Type, signature: Signature
    ) -> Iterator[Slot]:
        if signature.lacks:
            raise Unmodelled
        if count == 1 and lane_bits(element):
            return self._cut(owner, element, "", signature)
        return split_vector(owner, count, element, signature.vector_bits or 128)

    def _frame(self, signature: Signature) -> Frame:
        return Frame(("rdi", "rsi", "rdx", "rcx", "r8", "r9"), [f"xmm{n}" for n in range(8)])

    def _argument(
        self, frame: Frame, value: Value, pieces: list[list[Slot]], is_variadic: bool
    ) -> Iterator[Slot]:
        if value.type == Integer(128) and len(frame.integers) < 2:
            low, high = pieces[0]
            yield from (frame.push(low, 8, 16), frame.push(high, 8, 8))
            return
        for slot in (slot for scalar in pieces for slot in scalar):
            size = max(16 if slot.kind == "vector" else 8, machine_bytes(slot))
            taken = None if slot.kind == "x86_fp80" else frame.take(slot)
            yield taken or frame.push(slot, size, size)

    def _results(self, signature: Signature) -> list[Slot] | None:
        frame = Frame(("rax", "rdx", "rcx"), [f"xmm{n}" for n in range(4)])
        x87, slots = ["st0", "st1"], []
        for slot in self._result_pieces(signature):
            if not slot.is_soft and 4 - len(frame.vectors) >= _RESULT_REGISTERS.get(slot.kind, 5):
                if not x87 or slot.kind not in ("float", "double", "x86_fp80"):
                    return None
                slots.append(slot._replace(place=x87.pop(0)))
            elif taken := frame.take(slot):
                slots.append(taken)
            else:
                return None
        return slots
