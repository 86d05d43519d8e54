"""`call`, `invoke` and `callbr` as a record that parses from text and prints back."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from .attributes import NO_ATTRIBUTES, Attributes
from .cursor import Cursor, global_named
from .headers import Parameter, read_parameters, spell_parameters, words
from .types import FunctionType, Type

CALL_OPCODES = ("call", "invoke", "callbr")
TAIL_MARKS = frozenset(("tail", "musttail", "notail"))
FAST_MATH_FLAGS = frozenset(("fast", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc"))


class Call(NamedTuple):
    callee: str  # as spelled: `@f`, `%pointer`, a cast or inline assembly
    type: Type  # as spelled: the result's type, or the whole function type
    arguments: tuple[Parameter, ...] = ()
    result: str = ""  # as spelled: `%x`
    opcode: str = "call"
    tail: str = ""
    flags: tuple[str, ...] = ()
    convention: str = ""
    result_attributes: Attributes = NO_ATTRIBUTES
    address_space: int | None = None
    attributes: Attributes = NO_ATTRIBUTES
    forwards_varargs: bool = False
    bundles: str = ""
    successors: str = ""  # `to label %a unwind label %b`
    metadata: str = ""  # `, !dbg !3`

    @property
    def callee_name(self) -> str | None:
        """The global that is called, through any casts. None for an indirect call."""
        return global_named(self.callee)

    @property
    def function_type(self) -> FunctionType:
        if isinstance(self.type, FunctionType):
            return self.type
        return FunctionType(self.type, tuple(argument.type for argument in self.arguments))

    @classmethod
    @lru_cache(maxsize=2**15)  # an analysis asks about one call many times
    def parse(cls, text: str) -> Call:
        cursor = Cursor(text)
        result = ""
        if cursor.token[:1] == "%":
            result = cursor.next()
            cursor.expect("=")
        tail = cursor.accept_any(TAIL_MARKS)
        opcode = cursor.next()
        flags = tuple(iter(lambda: cursor.accept_any(FAST_MATH_FLAGS), ""))
        convention = cursor.calling_convention()
        result_attributes = cursor.attributes(stop=("addrspace",))
        address_space = cursor.address_space()
        type_ = cursor.type()
        callee = cursor.value()
        arguments, forwards_varargs = read_parameters(cursor)
        attributes = cursor.attributes(stop=("to",))
        start = cursor.start
        if cursor.token == "[":
            cursor.skip_group()
        bundles = cursor.since(start)
        successors = cursor.until_comma()
        return cls(
            callee,
            type_,
            arguments,
            result,
            opcode,
            tail,
            flags,
            convention,
            result_attributes,
            address_space,
            attributes,
            forwards_varargs,
            bundles,
            successors,
            text[cursor.start :],
        )

    def __str__(self) -> str:
        return (
            words(
                self.result and f"{self.result} =",
                self.tail,
                self.opcode,
                *self.flags,
                self.convention,
                self.result_attributes,
                self.address_space is not None and f"addrspace({self.address_space})",
                self.type,
                self.callee + spell_parameters(self.arguments, self.forwards_varargs),
                self.attributes,
                self.bundles,
                self.successors,
            )
            + self.metadata
        )
