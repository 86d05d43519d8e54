"""Adds instructions from values, so that a pass spells no name, type or debug location."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partialmethod

from irlink.support.diagnostics import Error, error

from .block import Block
from .constant import Constant, as_type, number_as
from .entities import Function, Global
from .instruction import Instruction, flag_words
from .syntax.abi_attributes import relevant, travelling
from .syntax.attributes import NO_ATTRIBUTES, Attributes
from .syntax.calls import Call
from .syntax.headers import FunctionHeader, Parameter, words
from .syntax.types import VOID, FunctionType, Integer, Pointer, Type
from .value import Value

# A Python number stands for a constant, where the instruction shows which type that must have.
Operand = Value | int | float
_BOOLEAN, _I32, _I64 = Integer(1), Integer(32), Integer(64)


class Builder:
    """A place in a block. Each method adds an instruction there, after those it added before.

    Pointers are cast where the module's typed pointers, or an address space, call for it.
    """

    def __init__(
        self, block: Block, before: Instruction | None, beside: Instruction | None
    ) -> None:
        self.block = block
        self._before = before  # None for the block's end
        self._beside = beside  # whose debug location the new instructions take

    @classmethod
    def before(cls, instruction: Instruction) -> Builder:
        """Or as near as LLVM allows: after the phis and the pad, and ahead of a `musttail` call."""
        _check_kind(instruction, Instruction, "before")
        block, place = instruction.block, instruction
        instruction._check_present()
        if instruction.opcode == "phi" or instruction is block.pad:
            return cls.at_start(block)
        if instruction.opcode == "ret":
            earlier = instruction.previous
            earlier = earlier.previous if earlier and earlier.opcode == "bitcast" else earlier
            if earlier and _is_musttail(earlier):
                place = earlier
        return cls(block, place, instruction)

    @classmethod
    def after(cls, instruction: Instruction) -> Builder:
        """After an `invoke` is on the edge by which it returns, which is split if need be."""
        _check_kind(instruction, Instruction, "after")
        block = instruction.block
        if _is_musttail(instruction):
            hint = "such a call has `call.tail == 'musttail'`"
            raise instruction._refusal("nothing can come after a 'musttail' call", hint)
        if instruction.opcode in ("invoke", "callbr"):
            onward = block.successors[0]
            if len(onward.predecessors) > 1 or onward.phis:
                onward = block.function.split_edge(block, onward)
            return cls(onward, onward.instructions[0], instruction)
        if instruction.is_terminator:
            raise instruction._refusal(f"nothing can come after a '{instruction.opcode}'")
        if instruction.opcode == "phi":
            return cls.at_start(block)
        following = block.instructions[instruction.index + 1 : instruction.index + 2]
        return cls(block, following[0] if following else None, instruction)

    @classmethod
    def at_start(cls, block: Block) -> Builder:
        """After the block's phis and its pad."""
        _check_kind(block, Block, "at_start")
        pad = block.pad
        if pad is not None and pad.is_terminator:
            raise pad._refusal("a block with a 'catchswitch' can hold nothing else")
        start = pad.index + 1 if pad else len(block.phis)
        first = block.instructions[start] if start < len(block.instructions) else None
        return cls(block, first, first.next if first and first.is_debug_record else first)

    @classmethod
    def at_end(cls, block: Block) -> Builder:
        """Before the block's terminator, if it has one."""
        _check_kind(block, Block, "at_end")
        last = next((i for i in reversed(block.instructions) if i.opcode != "uselistorder"), None)
        return cls.before(last) if last and last.is_terminator else cls(block, None, last)

    @property
    def function(self) -> Function:
        return self.block.function

    def emit(self, text: str, name: str | None = "") -> Instruction:
        """Add an instruction that has no method here. `name` is None if it makes no value."""
        if self._before is not None:
            self.block = self._before.block  # it may have been split since
        index = self._before.index if self._before else len(self.block.instructions)
        if name is not None:
            text = f"{self.function.fresh_local(name)} = {text}"
        return self.block.insert(index, text, self._beside)

    # Operands

    def _refusal(self, message: str) -> Error:
        return Error(error(message, (self._beside or self.block).location))

    def _value(self, operand: Operand, type_: Type | None = None) -> Value:
        """`operand` as a value of that type, if one is given."""
        if isinstance(operand, (int, float)):
            if type_ is None:
                raise self._refusal(f"the type of {operand} is not known; make it a Constant")
            return self._number(operand, type_)
        module = self.function.module
        if not isinstance(operand, Value) or type_ is None:
            shown = getattr(operand, "type", VOID)
            module.check_same_type(shown, operand, self._beside or self.block)
            return operand
        if isinstance(operand, Constant) and module.is_same_type(
            type_, module.in_dialect(operand.type)
        ):
            return Constant(type_, operand.text, module)
        given = operand.type
        if isinstance(given, Pointer) and isinstance(type_, Pointer):
            if given.address_space != type_.address_space:
                return self.cast("addrspacecast", operand, type_)
            if not module.is_same_type(given, type_):
                return self.cast("bitcast", operand, type_)
        module.check_same_type(type_, operand, self._beside or self.block)
        return operand

    def _number(self, number: int | float, type_: Type) -> Constant:
        return number_as(number, type_, self._beside or self.block)

    def _typed(self, operand: Operand, type_: Type | None = None) -> str:
        value = self._value(operand, type_)
        return f"{self._type(value.type)} {self.function.spelling_of(value)}"

    def _type(self, type_: Type | str) -> Type:
        return self.function.module.in_dialect(type_)

    def _pair(self, left: Operand, right: Operand) -> tuple[Value, Value]:
        """Two values of one type, which either of them may show."""
        type_ = self._value(left if isinstance(left, Value) else right).type
        return self._value(left, type_), self._value(right, type_)

    def _address(self, pointer: Value, pointee: Type) -> str:
        given = self._value(pointer).type
        if not isinstance(given, Pointer):
            raise self._refusal(f"'{pointer}' has the type '{given}', where a pointer is needed")
        return self._typed(pointer, self.function.module.pointer_to(pointee, given.address_space))

    # Arithmetic

    def binary(
        self,
        opcode: str,
        left: Operand,
        right: Operand,
        *,
        flags: Iterable[str] = (),
        name: str = "",
    ) -> Instruction:
        first, second = self._pair(left, right)
        operands = f"{self._typed(first)}, {self.function.spelling_of(second)}"
        return self.emit(words(opcode, *flag_words(flags), operands), name)

    add = partialmethod(binary, "add")
    sub = partialmethod(binary, "sub")
    mul = partialmethod(binary, "mul")
    udiv = partialmethod(binary, "udiv")
    sdiv = partialmethod(binary, "sdiv")
    urem = partialmethod(binary, "urem")
    srem = partialmethod(binary, "srem")
    shl = partialmethod(binary, "shl")
    lshr = partialmethod(binary, "lshr")
    ashr = partialmethod(binary, "ashr")
    and_ = partialmethod(binary, "and")
    or_ = partialmethod(binary, "or")
    xor = partialmethod(binary, "xor")
    fadd = partialmethod(binary, "fadd")
    fsub = partialmethod(binary, "fsub")
    fmul = partialmethod(binary, "fmul")
    fdiv = partialmethod(binary, "fdiv")
    frem = partialmethod(binary, "frem")

    def fneg(self, value: Value, *, flags: Iterable[str] = (), name: str = "") -> Instruction:
        return self.emit(words("fneg", *flag_words(flags), self._typed(value)), name)

    def freeze(self, value: Value, *, name: str = "") -> Instruction:
        return self.emit(f"freeze {self._typed(value)}", name)

    def icmp(self, predicate: str, left: Operand, right: Operand, *, name: str = "") -> Instruction:
        return self.binary(f"icmp {predicate}", left, right, name=name)

    def fcmp(self, predicate: str, left: Operand, right: Operand, *, name: str = "") -> Instruction:
        return self.binary(f"fcmp {predicate}", left, right, name=name)

    def select(
        self, condition: Value, if_true: Operand, if_false: Operand, *, name: str = ""
    ) -> Instruction:
        operands = map(self._typed, (condition, *self._pair(if_true, if_false)))
        return self.emit(f"select {', '.join(operands)}", name)

    def cast(
        self,
        opcode: str,
        value: Value,
        type: Type | str,
        *,
        flags: Iterable[str] = (),
        name: str = "",
    ) -> Instruction:
        text = words(opcode, *flag_words(flags), self._typed(value), "to", self._type(type))
        return self.emit(text, name)

    trunc = partialmethod(cast, "trunc")
    zext = partialmethod(cast, "zext")
    sext = partialmethod(cast, "sext")
    fptrunc = partialmethod(cast, "fptrunc")
    fpext = partialmethod(cast, "fpext")
    fptoui = partialmethod(cast, "fptoui")
    fptosi = partialmethod(cast, "fptosi")
    uitofp = partialmethod(cast, "uitofp")
    sitofp = partialmethod(cast, "sitofp")
    ptrtoint = partialmethod(cast, "ptrtoint")
    inttoptr = partialmethod(cast, "inttoptr")
    bitcast = partialmethod(cast, "bitcast")
    addrspacecast = partialmethod(cast, "addrspacecast")

    def resize(self, value: Value, type: Type | str, *, signed: bool = False) -> Value:
        """An integer in another width. One that has that width already is returned as it is."""
        layout = self.function.module.layout
        growth = layout.bits(as_type(type)) - layout.bits(value.type)
        if not growth:
            return self._value(value, self._type(type))
        return self.cast("trunc" if growth < 0 else "sext" if signed else "zext", value, type)

    # Aggregates

    def extractvalue(self, aggregate: Value, *path: int, name: str = "") -> Instruction:
        return self.emit(f"extractvalue {self._typed(aggregate)}, {_listed(path)}", name)

    def insertvalue(
        self, aggregate: Value, value: Operand, *path: int, name: str = ""
    ) -> Instruction:
        member = self._typed(value, self.function.module.layout.member(aggregate.type, path))
        return self.emit(f"insertvalue {self._typed(aggregate)}, {member}, {_listed(path)}", name)

    def extractelement(self, vector: Value, index: Operand, *, name: str = "") -> Instruction:
        return self.emit(f"extractelement {self._typed(vector)}, {self._index(index)}", name)

    def insertelement(
        self, vector: Value, value: Operand, index: Operand, *, name: str = ""
    ) -> Instruction:
        lane = self._typed(value, self.function.module.layout.member(vector.type, [0]))
        return self.emit(f"insertelement {self._typed(vector)}, {lane}, {self._index(index)}", name)

    def _index(self, index: Operand) -> str:
        """A struct's index must be an `i32`, and any other may be."""
        if isinstance(index, int):
            return self._typed(index, _I32 if abs(index) < 2**31 else _I64)
        return self._typed(index)

    # Memory

    def alloca(self, type: Type | str, *, align: int = 0, name: str = "") -> Instruction:
        """It goes in the entry block, so that a loop can't grow the stack."""
        space = self.function.module.layout.address_spaces["A"]
        text = f"alloca {self._type(type)}{_aligned(align)}"
        if space:
            text += f", addrspace({space})"
        return self.function.blocks[0].insert(0, f"{self.function.fresh_local(name)} = {text}")

    def load(
        self, type: Type | str, pointer: Value, *, align: int = 0, name: str = ""
    ) -> Instruction:
        loaded = self._type(type)
        return self.emit(f"load {loaded}, {self._address(pointer, loaded)}{_aligned(align)}", name)

    def store(self, value: Value, pointer: Value, *, align: int = 0) -> Instruction:
        stored = self._typed(value)
        address = self._address(pointer, self._type(value.type))
        return self.emit(f"store {stored}, {address}{_aligned(align)}", None)

    def getelementptr(
        self,
        type: Type | str,
        pointer: Value,
        *indices: Operand,
        flags: Iterable[str] = (),
        name: str = "",
    ) -> Instruction:
        indexed = self._type(type)
        operands = _listed([indexed, self._address(pointer, indexed), *map(self._index, indices)])
        return self.emit(words("getelementptr", *flag_words(flags), operands), name)

    def atomicrmw(
        self,
        operation: str,
        pointer: Value,
        value: Value,
        ordering: str = "monotonic",
        *,
        name: str = "",
    ) -> Instruction:
        given = self._typed(value)
        address = self._address(pointer, self._type(value.type))
        return self.emit(f"atomicrmw {operation} {address}, {given} {ordering}", name)

    # Calls and control flow

    def call(
        self,
        callee: Value,
        *arguments: Operand,
        type: FunctionType | str | None = None,
        name: str = "",
    ) -> Instruction:
        """With the callee's convention and ABI attributes. An indirect call needs `type`."""
        callee = self._value(callee)
        if type is not None:
            signature = self._type(as_type(type))
        else:
            signature = callee.header.value_type if isinstance(callee, Global) else VOID
        if not isinstance(signature, FunctionType):
            raise self._refusal(f"'{callee}' is no function, so the call needs a function type")
        fixed = len(signature.parameters)
        if len(arguments) < fixed or (len(arguments) > fixed and not signature.variadic):
            raise self._refusal(
                f"'{callee}' is '{signature}', but is given {len(arguments)} arguments"
            )
        declared = callee.header if isinstance(callee, Function) else FunctionHeader("")
        space = callee.type.address_space if isinstance(callee.type, Pointer) else 0
        address = self._value(callee, self.function.module.pointer_to(signature, space))
        default_space = self.function.module.layout.address_spaces["P"]
        call = Call(
            callee=self.function.spelling_of(address),
            type=signature if signature.variadic else signature.result,
            arguments=tuple(self._arguments(arguments, signature, declared)),
            convention=declared.convention,
            result_attributes=relevant(declared.result_attributes),
            address_space=None if space == default_space else space,
        )
        return self.emit(str(call), None if signature.result == VOID else name)

    def _arguments(
        self, arguments: Sequence[Operand], signature: FunctionType, declared: FunctionHeader
    ) -> Iterable[Parameter]:
        for index, argument in enumerate(arguments):
            is_fixed = index < len(signature.parameters)
            value = self._value(argument, signature.parameters[index] if is_fixed else None)
            attributes: Attributes = NO_ATTRIBUTES
            if index < len(declared.parameters):
                attributes = travelling(declared.parameters[index].attributes)
            yield Parameter(self._type(value.type), attributes, self.function.spelling_of(value))

    def phi(
        self, type: Type | str, incoming: Iterable[tuple[Operand, Block]] = (), *, name: str = ""
    ) -> Instruction:
        """It goes at the top of the block. Assign to its `incoming` once a loop's values exist."""
        merged = self._type(type)
        text = f"{self.function.fresh_local(name)} = phi {merged}"
        phi = self.block.insert(len(self.block.phis), text, self._beside)
        phi.incoming = [
            (value if isinstance(value, Value) else self._number(value, merged), source)
            for value, source in incoming
        ]
        return phi

    def br(self, target: Block) -> Instruction:
        return self.emit(f"br {self._typed(target)}", None)

    def cond_br(self, condition: Operand, if_true: Block, if_false: Block) -> Instruction:
        operands = [self._typed(condition, _BOOLEAN), self._typed(if_true), self._typed(if_false)]
        return self.emit(f"br {_listed(operands)}", None)

    def ret(self, value: Operand | None = None) -> Instruction:
        result = "void" if value is None else self._typed(value, self.function.header.result)
        return self.emit(f"ret {result}", None)

    def unreachable(self) -> Instruction:
        return self.emit("unreachable", None)


def _check_kind(place: object, kind: type, method: str) -> None:
    if not isinstance(place, kind):
        raise TypeError(f"Builder.{method} takes one {kind.__name__}, and not {place!r:.80}")


def _is_musttail(instruction: Instruction) -> bool:
    is_candidate = instruction.opcode == "call" and "musttail" in instruction.text
    return is_candidate and instruction.call.tail == "musttail"


def _listed(parts: Iterable[object]) -> str:
    return ", ".join(map(str, parts))


def _aligned(align: int) -> str:
    return f", align {align}" if align else ""
