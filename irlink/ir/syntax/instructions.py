"""The one reader of operands: an instruction or a constant, as a record of types and spans."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from .calls import CALL_OPCODES, FAST_MATH_FLAGS, TAIL_MARKS
from .cursor import Cursor, starts_type
from .lexer import CLOSERS, OPENERS
from .types import PRIMITIVES, VOID, Type

LABEL, METADATA, TOKEN = PRIMITIVES["label"], PRIMITIVES["metadata"], PRIMITIVES["token"]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


TERMINATORS = _words(
    "ret br switch indirectbr invoke callbr resume catchswitch catchret cleanupret unreachable"
)
BINARY_OPCODES = _words(
    "add fadd sub fsub mul fmul udiv sdiv fdiv urem srem frem shl lshr ashr and or xor"
)
CAST_OPCODES = _words(
    """trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp ptrtoint ptrtoaddr inttoptr bitcast
    addrspacecast"""
)
COMPARISONS = _words("icmp fcmp")
# Each must be the first in its block, after the phis.
PADS = _words("landingpad catchswitch catchpad cleanuppad")
OPCODES = (
    TERMINATORS
    | BINARY_OPCODES
    | CAST_OPCODES
    | COMPARISONS
    | PADS
    | _words(
        """call load store getelementptr alloca phi select fneg freeze extractelement insertelement
        shufflevector extractvalue insertvalue fence cmpxchg atomicrmw va_arg uselistorder"""
    )
)
WITHOUT_RESULT = _words(
    "store fence ret br switch indirectbr resume catchret cleanupret unreachable uselistorder"
)

_FLAGS = FAST_MATH_FLAGS | _words(
    "nuw nsw nusw exact disjoint nneg samesign inbounds volatile atomic weak inalloca swifterror"
)
_ORDERINGS = _words("unordered monotonic acquire release acq_rel seq_cst")
_OPEN_WITH_A_TYPE = _words("alloca load getelementptr landingpad")
_END_WITH_A_LIST = _words("switch indirectbr catchswitch catchpad cleanuppad")
_WITHOUT_TYPED_OPERANDS = _words("blockaddress dso_local_equivalent no_cfi asm")

Span = tuple[int, int]


class Operand(NamedTuple):
    """A value as an instruction or a constant spells it."""

    type: Type | None  # None for a callee, whose type follows from the call's
    text: str
    span: Span
    type_span: Span | None = None  # None unless the type is written for this operand alone


class Operation(NamedTuple):
    opcode: str
    operands: tuple[Operand, ...] = ()
    # The type that belongs to no operand: what is allocated, loaded, indexed, cast to or called.
    type: Type | None = None
    type_span: Span = (0, 0)
    flags: frozenset[str] = frozenset()
    flags_span: Span = (0, 0)  # from the end of the opcode
    keyword: str = ""  # a comparison's predicate, or the operation of an `atomicrmw`
    keyword_span: Span = (0, 0)
    indices: tuple[int, ...] = ()
    align: int = 0
    address_space: int | None = None
    orderings: tuple[str, ...] = ()
    argument_count: int = 0  # these operands follow the callee; bundles and labels come after
    described: tuple[Operand, ...] = ()  # values inside metadata, which are no uses


class _Reader:
    def __init__(self, text: str) -> None:
        self.cursor = Cursor(text)
        self.operands: list[Operand] = []
        self.described: list[Operand] = []
        self.type_span = (0, 0)

    def own_type(self) -> Type:
        start = self.cursor.start
        type_ = self.cursor.type()
        self.type_span = (start, self.cursor.consumed)
        return type_

    def value(self, type_: Type | None, type_span: Span | None = None) -> Operand:
        start = self.cursor.start
        text = self.metadata() if type_ == METADATA else self.cursor.value()
        return Operand(type_, text, (start, self.cursor.consumed), type_span)

    def typed_value(self, has_attributes: bool = False) -> Operand:
        start = self.cursor.start
        type_ = self.cursor.type()
        type_span = (start, self.cursor.consumed)
        if has_attributes:
            self.cursor.attributes()
        return self.value(type_, type_span)

    def metadata(self) -> str:
        """A node, or a value in metadata's clothes: `!3`, `i32 %x` or `!DIArgList(i32 %x)`."""
        cursor, start = self.cursor, self.cursor.start
        if starts_type(cursor.token):
            self.described.append(self.typed_value())
        elif cursor.accept("!DIArgList"):
            self.metadata_list()
        else:
            cursor.accept("distinct")
            cursor.value()
        return cursor.since(start)

    def metadata_list(self) -> None:
        self.cursor.expect("(")
        while not self.cursor.accept(")"):
            self.metadata()
            self.cursor.accept(",")

    def arguments(self) -> None:
        cursor = self.cursor
        cursor.expect("(")
        while not cursor.accept(")"):
            if not cursor.accept("..."):
                self.operands.append(self.typed_value(has_attributes=True))
            cursor.accept(",")

    def instruction(self) -> Operation:
        cursor = self.cursor
        cursor.accept_any(TAIL_MARKS)
        opcode = cursor.next()
        if opcode[:1] == "#":
            self.metadata_list()
            return Operation(opcode, described=tuple(self.described))
        if opcode == "uselistorder":
            return Operation(opcode)
        head = self.head(opcode)
        if opcode in CALL_OPCODES:
            return self.call(head)
        if opcode == "phi":
            return self.phi(head)
        if opcode == "ret" and Cursor(cursor.text, cursor.start).type() == VOID:
            return head
        if opcode in BINARY_OPCODES or opcode in COMPARISONS:
            left = self.typed_value()._replace(type_span=None)
            cursor.expect(",")
            return head._replace(operands=(left, self.value(left.type)))
        return self.rest(head)

    def head(self, opcode: str) -> Operation:
        """What stands between the opcode and the first type."""
        cursor, start, flags = self.cursor, self.cursor.consumed, set()
        while flag := cursor.accept_any(_FLAGS):
            flags.add(flag)
        head = Operation(opcode, flags=frozenset(flags), flags_span=(start, cursor.consumed))
        if opcode in COMPARISONS or opcode == "atomicrmw":
            start = cursor.start
            return head._replace(keyword=cursor.next(), keyword_span=(start, cursor.consumed))
        return head

    def call(self, head: Operation) -> Operation:
        cursor = self.cursor
        cursor.calling_convention()
        cursor.attributes(stop=("addrspace",))
        address_space = cursor.address_space()
        type_ = self.own_type()
        self.operands.append(self.value(None))
        self.arguments()
        argument_count = len(self.operands) - 1
        cursor.attributes(stop=("to",))
        if cursor.accept("["):
            while not cursor.accept("]"):
                cursor.string()
                self.arguments()
                cursor.accept(",")
        while cursor.token and cursor.token[0] != "!":
            if cursor.token == "label":
                self.operands.append(self.typed_value())
            else:
                cursor.next()
        return head._replace(
            operands=tuple(self.operands),
            type=type_,
            type_span=self.type_span,
            address_space=address_space,
            argument_count=argument_count,
            described=tuple(self.described),
        )

    def phi(self, head: Operation) -> Operation:
        cursor = self.cursor
        type_ = self.own_type()
        while cursor.accept("["):
            self.operands.append(self.value(type_))
            cursor.expect(",")
            self.operands.append(self.value(LABEL))
            cursor.expect("]")
            cursor.accept(",")
        return head._replace(operands=tuple(self.operands), type=type_, type_span=self.type_span)

    def rest(self, head: Operation) -> Operation:
        """Most opcodes take typed operands, among a few words and numbers."""
        cursor, opcode, operands = self.cursor, head.opcode, self.operands
        type_ = self.own_type() if opcode in _OPEN_WITH_A_TYPE else None
        ends_with_a_type = opcode in CAST_OPCODES or opcode == "va_arg"
        awaits_list = opcode in _END_WITH_A_LIST
        indices, orderings, align, address_space = [], [], 0, None
        while (token := cursor.token) and token[0] != "!":
            if token == "[" and awaits_list and operands:
                awaits_list = False
                cursor.next()
            elif starts_type(token):
                if ends_with_a_type and operands:
                    type_ = self.own_type()
                else:
                    operands.append(self.typed_value())
            elif token == "addrspace":
                address_space = cursor.address_space()
            elif token[0].isdigit():
                indices.append(cursor.integer())
            elif cursor.next() == "align":
                align = cursor.integer()
            elif token in ("within", "from"):
                operands.append(self.value(TOKEN))
            elif token in _ORDERINGS:
                orderings.append(token)
            elif token == "syncscope":
                cursor.skip_group()
        return head._replace(
            operands=tuple(operands),
            type=type_,
            type_span=self.type_span,
            indices=tuple(indices),
            align=align,
            address_space=address_space,
            orderings=tuple(orderings),
            described=tuple(self.described),
        )

    def constant(self) -> Operation:
        cursor = self.cursor
        if cursor.token in OPENERS:
            if cursor.next() == "<" and cursor.token == "{":
                cursor.next()
            while cursor.token not in CLOSERS:
                self.operands.append(self.typed_value())
                cursor.accept(",")
            return Operation("", tuple(self.operands))
        if not cursor.token.isidentifier() or not cursor.peek():
            return Operation("")
        head = self.head(cursor.next())
        if head.opcode in _WITHOUT_TYPED_OPERANDS:
            return head
        if cursor.accept("inrange"):
            cursor.skip_group()
        cursor.expect("(")
        return self.rest(head)


# Code repeats itself, above all before it is optimised.
@lru_cache(maxsize=2**15)
def read_instruction(text: str) -> Operation:
    """An instruction from its opcode on, or a debug record. Spans count from the text's start."""
    return _Reader(text).instruction()


@lru_cache(maxsize=2**10)
def read_constant(text: str) -> Operation:
    """The opcode is "" unless it is an expression. An aggregate's operands are its members."""
    return _Reader(text).constant()
