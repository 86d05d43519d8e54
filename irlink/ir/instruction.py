"""An instruction: its operands and other parts, each of which may be set, and its place."""

from __future__ import annotations

import re
from collections.abc import Iterable
from operator import attrgetter
from typing import TYPE_CHECKING

from irlink.support.diagnostics import Location

from .operands import Operands
from .result_types import result_type
from .statement import Statement, start_of
from .syntax import lexer
from .syntax.attributes import Attributes
from .syntax.calls import CALL_OPCODES, Call
from .syntax.cursor import Cursor, Malformed
from .syntax.instructions import (
    BINARY_OPCODES,
    CAST_OPCODES,
    COMPARISONS,
    TERMINATORS,
    WITHOUT_RESULT,
    Operand,
)
from .syntax.spans import SpanEdit
from .syntax.types import VOID, FunctionType, Type
from .value import Value

if TYPE_CHECKING:
    from .block import Block
    from .entities import Function

INDENT = "\n  "
_VOID_CALL = re.compile(r"(?:tail )?(?:call|invoke) void [@%]")
_POINTER_PLACES = {"load": 0, "store": 1, "atomicrmw": 0, "cmpxchg": 0, "getelementptr": 0}
_VALUE_PLACES = {"store": 0, "atomicrmw": 1, "cmpxchg": 2}


class Instruction(Statement):
    """One instruction, or a debug record such as `#dbg_value(...)`."""

    __slots__ = ("block", "leading")

    def __init__(
        self,
        block: Block,
        text: str,
        leading: str = INDENT,
        offset: int = 0,
        found: re.Match[str] | None = None,
    ) -> None:
        """`found` is `INSTRUCTION_START`'s match, if the caller has it."""
        super().__init__()
        self.block = block
        self.leading = leading
        self.offset = offset  # in the function's text as it was first read
        self._take(text, found or start_of(text))

    def _rewrite(self, text: str) -> None:
        self.function.body.rewrite(self, text, start_of(text))

    def __str__(self) -> str:
        return super().__str__() if self.has_result else self.text

    def __repr__(self) -> str:
        return f"<Instruction {self.text!r}>"

    @property
    def function(self) -> Function:
        return self.block.function

    @property
    def location(self) -> Location | None:
        return self.function.locate(self.offset)

    @property
    def is_removed(self) -> bool:
        return self._is_removed or self.block.is_removed

    @property
    def _written(self) -> str:
        return self.result

    def _write_name(self, spelling: str) -> None:
        if not self.has_result:
            raise self._refusal(f"this '{self._opcode}' makes no value, so it can't have a name")
        self.text = f"{spelling} = {self.text[self._start :]}"

    # What it is

    def _set_opcode(self, opcode: str) -> None:
        if opcode == self._opcode:
            return
        if not any({opcode, self._opcode} <= kind for kind in (BINARY_OPCODES, CAST_OPCODES)):
            hint = "build the new instruction, and then use replace_all_uses_with"
            raise self._refusal(f"a '{self._opcode}' can't become a '{opcode}'", hint)
        self._patch([(0, self.operation.flags_span[1], opcode)])  # the flags promised too much

    if TYPE_CHECKING:
        opcode: str
    else:
        opcode = property(attrgetter("_opcode"), _set_opcode)  # every walk reads it, so in C

    @property
    def type(self) -> Type:
        """Of its result; `void` if it has none."""
        return result_type(self.operation, self.function.module)

    @property
    def has_result(self) -> bool:
        """Whether it makes a value. One with no `%x =` before it still takes a number."""
        if self.result:
            return True
        if self.is_call:
            return not _VOID_CALL.match(self.text) and self.type != VOID
        return self._opcode not in WITHOUT_RESULT and not self.is_debug_record

    @property
    def is_call(self) -> bool:
        return self._opcode in CALL_OPCODES

    @property
    def is_terminator(self) -> bool:
        return self._opcode in TERMINATORS

    @property
    def is_debug_record(self) -> bool:
        return self._opcode[0] == "#"

    @property
    def is_debug(self) -> bool:
        """Whether it is a debug record, or a call of `llvm.dbg.*` as older LLVMs wrote them."""
        if self._opcode != "call" or "@llvm.dbg." not in self.text:
            return self.is_debug_record
        return self.operation.operands[0].text.startswith("@llvm.dbg.")

    # Operands

    @property
    def operands(self) -> Operands:
        """In the order written, so a callee comes before its arguments. Labels are blocks."""
        return Operands(self, range(len(self.operation.operands)))

    @operands.setter
    def operands(self, values: Iterable[Value]) -> None:
        self.operands[:] = values

    def _value_of(self, operand: Operand) -> Value:
        if operand.text[0] == "%":
            found = self.function.body.find(operand.text)
            if found is not None:
                return found
            if str(operand.type) != "metadata":
                hint = "before you remove a value, remove its users or replace its uses"
                raise self._refusal(f"this uses '{operand.text}', which is not defined", hint)
        return self.function.module.constant(self._type_of(operand), operand.text)

    def _type_of(self, operand: Operand) -> Type:
        if operand.type is not None:
            return operand.type
        module, space = self.function.module, self.operation.address_space
        default = module.layout.address_spaces["P"]
        return module.pointer_to(self.function_type, default if space is None else space)

    def _set_operands(self, values: Iterable[tuple[int, Value | float]]) -> None:
        self._check_present()
        edits: list[SpanEdit] = []
        callee = None
        for place, given in values:
            operand = self.operation.operands[place]
            wanted = self._type_of(operand)
            value = self._as_value(given, wanted)
            if not (
                isinstance(value, Value) and operand.type_span and self._may_change_type(place)
            ):
                self.function.module.check_same_type(wanted, value, self)
            elif not self.function.module.is_same_type(wanted, value.type):
                edits.append((*operand.type_span, str(value.type)))
            spelling = self.function.spelling_of(value)
            if self.is_call and place == 0 and spelling[0] == "@" and value is not self.callee:
                callee = self.function.module.function(lexer.name_of(spelling))
                if callee is not None:
                    self.check_callee(callee)
            is_name = operand.text[0] in "%@" and spelling[0] in "%@" and " " not in spelling
            if not (is_name and lexer.canonical(operand.text) == spelling):
                edits.append((*operand.span, spelling))
        self._patch(edits)
        if callee is not None and self.call.convention != callee.header.convention:
            self.call = self.call._replace(convention=callee.header.convention)

    def _may_change_type(self, place: int) -> bool:
        """LLVM would accept an argument of another type, and make a call that goes wrong."""
        if not self.is_call:
            return True
        return place > len(self.function_type.parameters)

    def _place(self, places: dict[str, int], part: str) -> int:
        if self._opcode not in places:
            raise AttributeError(f"'{self._opcode}' has no {part}; only {', '.join(places)} do")
        return places[self._opcode]

    @property
    def pointer(self) -> Value:
        """The address of a load, a store or an atomic, or the base of a `getelementptr`."""
        return self.operands[self._place(_POINTER_PLACES, "pointer")]

    @pointer.setter
    def pointer(self, value: Value) -> None:
        self.operands[self._place(_POINTER_PLACES, "pointer")] = value

    @property
    def value(self) -> Value:
        """What a store or an atomic writes."""
        return self.operands[self._place(_VALUE_PLACES, "value")]

    @value.setter
    def value(self, value: Value) -> None:
        self.operands[self._place(_VALUE_PLACES, "value")] = value

    @property
    def incoming(self) -> list[tuple[Value, Block]]:
        """A phi's values, each with the block that it comes from. Assign a list to change them."""
        self._place({"phi": 0}, "incoming values")
        operands, body = self.operation.operands, self.function.body
        return [
            (self._value_of(value), body.block_named(label.text, self))
            for value, label in zip(operands[::2], operands[1::2], strict=True)
        ]

    @incoming.setter
    def incoming(self, pairs: Iterable[tuple[Value, Block]]) -> None:
        self._place({"phi": 0}, "incoming values")
        spell, entries, type_ = self.function.spelling_of, [], self.type
        for value, block in pairs:
            self.function.module.check_same_type(type_, value, self)
            entries.append(f" [ {spell(value)}, {spell(block)} ]")
        cursor = Cursor(self.text[self._start :], self.operation.flags_span[1])
        cursor.type()
        start = end = cursor.consumed
        while cursor.token == "[":
            cursor.skip_group()
            end = cursor.consumed
            cursor.accept(",")
        self._patch([(start, end, ",".join(entries))])

    @property
    def described(self) -> list[Value]:
        """The values that it names inside metadata, as debug info does. These are no uses."""
        body, module, found = self.function.body, self.function.module, list[Value]()
        for operand in self.operation.described:
            assert operand.type
            local = body.find(operand.text) if operand.text[0] == "%" else None
            found.append(local or module.constant(operand.type, operand.text))
        return found

    # Other parts

    @property
    def flags(self) -> frozenset[str]:
        """Such as `nsw`, `inbounds`, `volatile`, `atomic` or `fast`. Assign a set to edit them."""
        return self.operation.flags

    @flags.setter
    def flags(self, flags: Iterable[str]) -> None:
        wanted = frozenset(flag_words(flags))
        if wanted != self.flags:
            ordered = sorted(wanted, key=lambda flag: (flag == "volatile", flag))  # as LLVM reads
            self._patch([(*self.operation.flags_span, "".join(f" {flag}" for flag in ordered))])

    @property
    def predicate(self) -> str:
        """Of an `icmp` or an `fcmp`, such as `slt`; "" for any other instruction."""
        return self.operation.keyword if self._opcode in COMPARISONS else ""

    @predicate.setter
    def predicate(self, predicate: str) -> None:
        self._place({"icmp": 0, "fcmp": 0}, "predicate")
        self._patch([(*self.operation.keyword_span, predicate)])

    @property
    def atomic_operation(self) -> str:
        """Of an `atomicrmw`, such as `add`; "" for any other instruction."""
        return self.operation.keyword if self._opcode == "atomicrmw" else ""

    @property
    def orderings(self) -> tuple[str, ...]:
        """Such as `("seq_cst",)`. A `cmpxchg` has two, and what is not atomic has none."""
        return self.operation.orderings

    @property
    def indices(self) -> tuple[int, ...]:
        """Of an `extractvalue` or an `insertvalue`. A `getelementptr`'s are its operands."""
        return self.operation.indices

    @property
    def align(self) -> int:
        """As written; 0 if it is left to the data layout."""
        return self.operation.align

    @property
    def element_type(self) -> Type | None:
        """What an `alloca` allocates, or a `getelementptr` indexes."""
        return self.operation.type if self._opcode in ("alloca", "getelementptr") else None

    # Calls

    def _check_call(self, part: str) -> None:
        self._place(dict.fromkeys(CALL_OPCODES, 0), part)

    @property
    def callee(self) -> Value:
        """As written: a function, an alias, a cast, a local pointer or inline assembly."""
        self._check_call("callee")
        return self.operands[0]

    @callee.setter
    def callee(self, value: Value) -> None:
        self._check_call("callee")
        self.operands[0] = value

    def check_callee(self, function: Function) -> None:
        """LLVM would accept a function of another type, and then delete the call."""
        given, wanted = function.header.value_type, self.function_type
        if not self.function.module.is_same_type(given, wanted):
            message = f"'{function}' is '{given}', but this call is of '{wanted}'"
            raise self._refusal(message, "build a new call, and then use replace_all_uses_with")

    @property
    def arguments(self) -> Operands:
        self._check_call("arguments")
        return Operands(self, range(1, 1 + self.operation.argument_count))

    @property
    def function_type(self) -> FunctionType:
        """The type that a call takes its callee to have."""
        self._check_call("function type")
        operation = self.operation
        assert operation.type
        written = self.function.module.spelled_out(operation.type)
        if isinstance(written, FunctionType):
            return written
        arguments = operation.operands[1 : 1 + operation.argument_count]
        return FunctionType(
            written, tuple(argument.type for argument in arguments if argument.type)
        )

    @property
    def attributes(self) -> Attributes:
        """A call's own function attributes, with their groups expanded."""
        return self.function.module.expand(self.call.attributes)

    @property
    def call(self) -> Call:
        """All the parts of a `call`, `invoke` or `callbr`. Assign an edited copy to change it."""
        try:
            return Call.parse(self.text)
        except Malformed as fault:
            raise fault.at(self.function.locate(self.offset + fault.offset)) from None

    @call.setter
    def call(self, call: Call) -> None:
        self.text = str(call)

    # Its place

    @property
    def index(self) -> int:
        """Its place in `block.instructions`."""
        self._check_present()
        return self.block.index(self)

    @property
    def previous(self) -> Instruction | None:
        """The instruction before this one in its block, passing over debug records."""
        return self._neighbour(range(self.index - 1, -1, -1))

    @property
    def next(self) -> Instruction | None:
        return self._neighbour(range(self.index + 1, len(self.block.instructions)))

    def _neighbour(self, places: range) -> Instruction | None:
        candidates = map(self.block.instructions.__getitem__, places)
        return next((other for other in candidates if not other.is_debug_record), None)

    def insert_before(self, text: str) -> Instruction:
        """Add an instruction from its text. Unless it has a `!dbg`, it takes this one's."""
        return self.block.insert(self.index, text, beside=self)

    def insert_after(self, text: str) -> Instruction:
        return self.block.insert(self.index + 1, text, beside=self)

    def move_before(self, other: Instruction) -> None:
        """Move it within its function."""
        if not isinstance(other, Instruction):
            raise TypeError(f"give an instruction, such as a block's terminator, and not {other!r}")
        if other.function is not self.function:
            raise self._refusal("an instruction can be moved only within its function")
        if other is not self:
            other._check_present()
            self.block.take_out(self.index)
            other.block.put_in(other.index, self)

    def remove(self) -> None:
        """Its users must go too, or be given another operand. Debug info forgets the value."""
        self.block.take_out(self.index)


def flag_words(flags: Iterable[str]) -> list[str]:
    """Flags may be given as they are spelled, as in `"nuw nsw"`."""
    return sorted(flags.split() if isinstance(flags, str) else flags)
