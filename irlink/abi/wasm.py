"""Where values travel in WebAssembly: each piece is one parameter of the function's type."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from irlink.ir.data_layout import align_up
from irlink.ir.syntax.types import (
    FLOAT_BITS,
    VOID,
    Integer,
    Pointer,
    Primitive,
    Struct,
    Type,
    Vector,
)

from .placement import RESULT, STACK, Frame, Machine, Slot, Unmodelled, machine_bytes
from .signatures import Signature, Value


class _Locals(Frame):
    """There are as many as a function needs. The stack is the buffer of variadic arguments."""

    def __init__(self) -> None:
        super().__init__((), ())
        self._count = 0

    def take(self, slot: Slot) -> Slot:
        self._count += 1
        return slot._replace(place=f"local {self._count - 1}")


class Wasm(Machine):
    """An engine refuses a call whose type is not the callee's.

    Within one module, LLVM therefore sends such a call through a wrapper, which drops surplus
    arguments and casts the others. If no cast keeps a value's bits, the wrapper is a trap. If a
    struct is involved there is no wrapper, and the module is valid only if the pieces are alike.
    """

    conventions: ClassVar = (*Machine.conventions, "cxx_fast_tlscc")
    copies_onto_stack = False

    def __init__(self, pointer_bits: int) -> None:
        self.pointer_bits = pointer_bits

    def traps(self, caller: Signature, callee: Signature) -> Iterator[int]:
        if (self._results(caller) is None) != (self._results(callee) is None):
            yield RESULT  # the wrapper knows nothing of the hidden pointer
            return
        named = zip(caller.parameters[: caller.fixed], callee.parameters, strict=False)
        pairs = dict(enumerate(named))
        if VOID not in (caller.result.type, callee.result.type):
            pairs[RESULT] = caller.result, callee.result
        for owner, (ours, theirs) in pairs.items():
            if ours.form == theirs.form or self._has_cast(ours, theirs):
                continue
            has_struct = isinstance(ours.type, Struct) or isinstance(theirs.type, Struct)
            if not has_struct or self.function_type(caller) != self.function_type(callee):
                yield owner

    def reaches_va_arg(self, caller: Signature, fixed: int) -> bool:
        # The wrapper hands on its own parameters, but not its own buffer.
        return caller.fixed is None or caller.fixed == len(caller.parameters)

    def function_type(self, signature: Signature) -> tuple[list[str], list[str]]:
        """The types of the parameters and of the results, as an engine sees them."""
        arguments, results = self.place(signature)
        parameters = [self._value_type(slot) for slot in arguments if slot.place != STACK]
        if signature.fixed is not None:
            parameters.append(f"i{self.pointer_bits}")
        return parameters, [self._value_type(slot) for slot in results]

    def _value_type(self, slot: Slot) -> str:
        if slot.kind in ("float", "double"):
            return f"f{slot.bits}"
        if slot.kind in ("indirect", "sret"):
            return f"i{self.pointer_bits}"
        return f"i{slot.extended_bits or align_up(slot.bits, 32)}"

    def _has_cast(self, ours: Value, theirs: Value) -> bool:
        types = {ours.type, theirs.type}
        if any(isinstance(type_, Pointer) for type_ in types):
            return Integer(self.pointer_bits) in types
        is_plain = all(isinstance(type_, (Integer, Primitive, Vector)) for type_ in types)
        are_integers = all(isinstance(type_, Integer) for type_ in types)
        return is_plain and not are_integers and ours.size == theirs.size

    def _cut(self, owner: int, type_: Type, extension: str, signature: Signature) -> Iterator[Slot]:
        if isinstance(type_, Integer) and type_.bits > 64:
            type_ = Integer(align_up(type_.bits, 64))
        return super()._cut(owner, type_, extension, signature)

    def _float(self, owner: int, name: str, signature: Signature) -> Iterator[Slot]:
        if name not in ("float", "double", "fp128"):
            raise Unmodelled
        for _ in range(0, FLOAT_BITS[name], 64):
            yield Slot(owner, name, min(64, FLOAT_BITS[name]))

    def _frame(self, signature: Signature) -> Frame:
        return _Locals()

    def _argument(
        self, frame: Frame, value: Value, pieces: list[list[Slot]], is_variadic: bool
    ) -> Iterator[Slot]:
        for slot in (slot for scalar in pieces for slot in scalar):
            taken = None if is_variadic else frame.take(slot)
            size = (
                self.pointer_bits // 8 if slot.kind == "indirect" else max(4, machine_bytes(slot))
            )
            yield taken or frame.push(slot, size, size)

    def _results(self, signature: Signature) -> list[Slot] | None:
        slots = self._result_pieces(signature)
        return None if len(slots) > 1 else [slot._replace(place="the result") for slot in slots]
