"""Tells a struct that rustc returns in one register from a scalar.

For `struct __attribute__((aligned(8))) { float x; }` rustc has `double` and clang `float`, which
looks just like a real mismatch. Optimising, rustc marks each scalar `noundef`. Otherwise it moves a
struct between the register and its own type through a stack slot.
"""

from __future__ import annotations

from collections.abc import Callable

from irlink.abi.signatures import Signature
from irlink.ir.instruction import Instruction
from irlink.ir.value import Value
from irlink.linker.index.summary import Symbol
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.inputs.uses import Body, has_body

_WHOLE_REGISTERS = ("i64", "double")


def _is_reinterpreted(access: Instruction, value: Value) -> bool:
    """Whether the load or store is of a stack slot that is also copied, or has another type."""
    slot = access.pointer
    if not isinstance(slot, Instruction) or slot.opcode != "alloca":
        return False
    for user in slot.users:
        if user.opcode == "store" and user.pointer is slot and user.value.type != value.type:
            return True
        if user.is_call and (user.call.callee_name or "").startswith("llvm.memcpy."):
            return True
    return False


class StructResults:
    def __init__(self) -> None:
        self._is_optimised: dict[InputModule, bool] = {}

    def _marked(
        self, signature: Signature, unit: InputModule, by_body: Callable[[], bool]
    ) -> Signature:
        result = signature.result
        if "rustc" not in signature.producers or result.form not in _WHOLE_REGISTERS:
            return signature
        if unit not in self._is_optimised:
            self._is_optimised[unit] = " noundef " in unit.text
        if result.is_noundef or not (self._is_optimised[unit] or by_body()):
            return signature
        return signature._replace(result=result._replace(is_struct=True))

    def of_call(self, signature: Signature, unit: InputModule, call: Instruction) -> Signature:
        def by_body() -> bool:
            stores = (user for user in call.users if user.opcode == "store")
            return any(_is_reinterpreted(store, call) for store in stores)

        return self._marked(signature, unit, by_body)

    def of_function(self, signature: Signature, unit: InputModule, symbol: Symbol) -> Signature:
        def by_body() -> bool:
            if not has_body(symbol):
                return False
            returned = (ret.operands[0] for ret in Body(unit, symbol).function.instructions("ret"))
            loads = (v for v in returned if isinstance(v, Instruction) and v.opcode == "load")
            return any(_is_reinterpreted(load, load) for load in loads)

        return self._marked(signature, unit, by_body)
