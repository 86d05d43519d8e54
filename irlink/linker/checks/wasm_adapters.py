"""Adapters for calls that agree in WebAssembly's types but not in LLVM's.

Object files with such calls link and work. Within one module, LLVM makes the call a trap or loses
its result. There are two kinds:

- Every integer of up to 32 bits is an `i32`. For `struct { bool b; }` clang has `i1`, rustc `i8`.
- A 128-bit result goes through memory. clang leaves that to LLVM, and rustc writes `sret`.
"""

from __future__ import annotations

from collections.abc import Iterator

from irlink.abi.signatures import Signature, Value
from irlink.ir.syntax.abi_attributes import travelling
from irlink.ir.syntax.attributes import NO_ATTRIBUTES, Attributes
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.headers import Binding, FunctionHeader, Parameter
from irlink.ir.syntax.types import PTR, VOID, Integer

_RETURNED_IN_MEMORY = ("i128", "fp128")


def _small_bits(value: Value) -> int:
    return value.type.bits if isinstance(value.type, Integer) and value.type.bits <= 32 else 0


def _conversion(sent: Value, read: Value) -> str | None:
    """The opcode that makes one small integer of another, if the sender has said enough."""
    ours, theirs = _small_bits(sent), _small_bits(read)
    if not (ours and theirs) or ours == theirs:
        return None
    if ours > theirs:
        return "trunc"
    if sent.extension == "signext":
        return "sext"
    return "zext" if sent.extension or ours == 1 else None


def _extension(value: Value) -> Attributes:
    return Attributes([value.extension]) if value.extension else NO_ATTRIBUTES


def _spells_out_result(signature: Signature, other: Signature) -> bool:
    """Whether it has an `sret` for the 128 bits that the other returns."""
    first = signature.parameters[:1]
    has_room = any(value.role == "sret" and value.memory_size == 16 for value in first)
    return has_room and other.result.form in _RETURNED_IN_MEMORY


def _returning(signature: Signature, result: Value) -> Signature:
    return signature._replace(result=result, parameters=signature.parameters[1:])


class Adaptation:
    """From a call's signature to a definition's. `called` and `defined` have no such `sret`."""

    def __init__(self, called: Signature, defined: Signature) -> None:
        self._caller_has_room = _spells_out_result(called, defined)
        self._callee_needs_room = _spells_out_result(defined, called)
        self.called = _returning(called, defined.result) if self._caller_has_room else called
        self.defined = _returning(defined, called.result) if self._callee_needs_room else defined

    def _transfers(self) -> Iterator[tuple[str, Value, Value]]:
        """Words for each argument and the result, what is sent, and what is read."""
        pairs = zip(self.called.parameters, self.defined.parameters, strict=False)
        for number, (sent, read) in enumerate(pairs, 2 if self._caller_has_room else 1):
            yield f"argument {number}", sent, read
        yield "the result", self.defined.result, self.called.result

    @property
    def helps(self) -> bool:
        if self.called.fixed is not None or self.defined.fixed is not None:
            return False
        converts = any(_conversion(sent, read) for _, sent, read in self._transfers())
        return converts or self._caller_has_room or self._callee_needs_room

    def losses(self) -> Iterator[str]:
        for what, sent, read in self._transfers():
            if _conversion(sent, read) and sent.size > read.size:
                yield f"{what} is cut from '{sent.spelled}' to '{read.spelled}'"

    def converted(self) -> Signature:
        """`called` as it would be with its integers converted."""
        parameters = list(self.called.parameters)
        for index, read in enumerate(self.defined.parameters[: len(parameters)]):
            if _conversion(parameters[index], read):
                parameters[index] = read
        returned, expected = self.defined.result, self.called.result
        result = returned if _conversion(returned, expected) else expected
        return self.called._replace(result=result, parameters=tuple(parameters))

    def adapter(self, name: str, call: Call) -> str:
        """The text of a function that can take the place of the call's callee."""
        header = FunctionHeader(
            name,
            call.function_type.result,
            tuple(
                Parameter(argument.type, travelling(argument.attributes), f"%a{index}")
                for index, argument in enumerate(call.arguments)
            ),
            is_definition=True,
            binding=Binding("private"),
            convention=call.convention,
            result_attributes=travelling(call.result_attributes),
        )
        return "\n  ".join([f"\n{header} {{", *self._body(header, call.callee)]) + "\n}\n"

    def _body(self, header: FunctionHeader, callee: str) -> Iterator[str]:
        arguments = []
        given = header.parameters[1:] if self._caller_has_room else header.parameters
        for own, (_, sent, read) in zip(
            given[: len(self.defined.parameters)], self._transfers(), strict=False
        ):
            if opcode := _conversion(sent, read):
                yield f"{own.value}.as = {opcode} {own.type} {own.value} to {read.type}"
                own = Parameter(read.type, _extension(read), f"{own.value}.as")
            arguments.append(own)
        call = Call(callee, VOID, tuple(arguments), convention=header.convention)
        wanted, returned = header.result, self.defined.result
        opcode = _conversion(returned, self.called.result)
        if self._callee_needs_room:
            room = Parameter(PTR, Attributes([f"sret({wanted})"]), "%room")
            yield f"%room = alloca {wanted}, align 16"
            yield str(call._replace(arguments=(room, *arguments)))
            yield f"%result = load {wanted}, ptr %room, align 16"
            yield f"ret {wanted} %result"
        elif self._caller_has_room:
            yield str(call._replace(type=returned.type, result="%result"))
            yield f"store {returned.type} %result, ptr %a0, align 1"
            yield "ret void"
        elif VOID in (wanted, returned.type):  # the caller does not use what it gets
            yield str(call)
            yield "ret void" if wanted == VOID else f"ret {wanted} zeroinitializer"
        elif opcode:
            inner = call._replace(type=returned.type, result_attributes=_extension(returned))
            yield f"%result = {inner}"
            yield f"%result.as = {opcode} {returned.type} %result to {wanted}"
            yield f"ret {wanted} %result.as"
        else:
            inner = call._replace(type=wanted, result_attributes=header.result_attributes)
            yield f"%result = {inner}"
            yield f"ret {wanted} %result"
