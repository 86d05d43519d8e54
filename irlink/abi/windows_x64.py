"""Where values travel on Windows for x86-64."""

from __future__ import annotations

from collections.abc import Iterator

from .placement import Frame, Slot, machine_bytes
from .signatures import Signature, Value
from .x86_64 import X86

_HOME_BYTES = 32  # the caller leaves room on the stack for the four registers


class WindowsX64(X86):
    """Each piece has one position, which uses up a register of both classes."""

    c_convention = "win64cc"
    copies_onto_stack = False
    counts_vector_arguments = False

    def reaches_va_arg(self, caller: Signature, fixed: int) -> bool:
        # A variadic callee saves only the integer registers. A call with `...` fills both classes.
        unnamed = (slot for slot in self.place(caller).arguments if slot.owner >= fixed)
        return caller.fixed is not None or not any(s.place.startswith("xmm") for s in unnamed)

    def _integer(self, owner: int, bits: int, extension: str) -> Slot:
        slot = super()._integer(owner, bits, extension)
        if bits in (1, 8, 16):
            # The callee reads no more than the type's own bytes, whatever the attribute says.
            return slot._replace(extended_bits=max(8, bits))
        return slot

    def _results(self, signature: Signature) -> list[Slot] | None:
        return None if "x86_fp80" in signature.result.float_types else super()._results(signature)

    def _frame(self, signature: Signature) -> Frame:
        return Frame(("rcx", "rdx", "r8", "r9"), [f"xmm{n}" for n in range(4)], top=_HOME_BYTES)

    def _argument(
        self, frame: Frame, value: Value, pieces: list[list[Slot]], is_variadic: bool
    ) -> Iterator[Slot]:
        for slot in (slot for scalar in pieces for slot in scalar):
            if slot.kind in ("vector", "x86_fp80", "fp128"):
                slot = Slot(slot.owner, "indirect", 8 * max(16, machine_bytes(slot)))
            other_class = frame.vectors if slot.is_integer or slot.is_soft else frame.integers
            del other_class[:1]
            yield frame.take(slot) or frame.push(slot, 8, 8)
