"""Reads types, values and attributes from the tokens of one entity or instruction."""

from __future__ import annotations

import re
import sys
from collections.abc import Container

from irlink.support import limits
from irlink.support.diagnostics import Error, Location, PastLimit, error

from . import types
from .attributes import Attributes
from .lexer import CLOSERS, COMMENT, OPENERS, TOKEN, name_of, unescape

CONSTANT_WORDS = frozenset(("true", "false", "null", "none", "undef", "poison", "zeroinitializer"))
# Words that open a constant which ends in brackets, as in `getelementptr inbounds (...)`.
_EXPRESSION_WORDS = frozenset(
    """getelementptr bitcast addrspacecast inttoptr ptrtoint ptrtoaddr trunc zext sext fptrunc fpext
    fptoui fptosi uitofp sitofp add sub mul udiv sdiv urem srem shl lshr ashr and or xor fadd fsub
    fmul fdiv frem fneg icmp fcmp select extractelement insertelement shufflevector extractvalue
    insertvalue blockaddress splat ptrauth""".split()  # noqa: SIM905
)
_VALUE_WORDS = CONSTANT_WORDS | _EXPRESSION_WORDS | {"asm", "dso_local_equivalent", "no_cfi"}
_TYPE_WORDS = frozenset((*types.PRIMITIVES, "ptr", "target"))
# Whatever walks a type takes several frames a level, more than Python allows by default.
_DEEP, _FRAMES_FOR_THE_DEEPEST_TYPE = 50, 16 * limits.NESTING_DEPTH
_BRACKET = re.compile(rf'(?:[^][(){{}}<>";/]++|"[^"]*+"|{COMMENT}|[/"])*+(.?)')


class Malformed(Error):
    """Text that the model can't read. `offset` counts from the start of the text given."""

    def __init__(self, message: str, offset: int = 0) -> None:
        super().__init__(message)
        self.args = (message, offset)
        self.message = message
        self.offset = offset

    def at(self, location: Location | None) -> Error:
        return Error(error(self.message, location))


class TooDeep(Malformed):
    def at(self, location: Location | None) -> Error:
        return PastLimit(error(self.message, location))


def too_deep(offset: int) -> Malformed:
    return TooDeep(f"this is nested more than {limits.NESTING_DEPTH} deep, the limit", offset)


def starts_type(token: str) -> bool:
    return token in _TYPE_WORDS or token[:1] in ("%", "[", "{", "<") or _is_integer_type(token)


def _is_integer_type(token: str) -> bool:
    return token[:1] == "i" and token[1:].isdigit()


def _is_attribute_word(token: str) -> bool:
    return (
        token.isidentifier()
        and token not in _TYPE_WORDS
        and token not in _VALUE_WORDS
        and not _is_integer_type(token)
        and not token.startswith(("u0x", "s0x"))
    )


class Cursor:
    """A position in some text. `token` is the next token, and "" at the end."""

    def __init__(self, text: str, offset: int = 0) -> None:
        self.text = text
        self._matches = TOKEN.finditer(text, offset)
        self._depth = 0
        self.token = ""
        self.start = self._end = offset
        self.next()

    def next(self) -> str:
        """Consume one token."""
        token, self.consumed = self.token, self._end
        found = next(self._matches, None)
        if found is not None:
            self.token = found[1]
            self.start, self._end = found.span(1)
        return token

    def peek(self) -> str:
        """The token after `token`."""
        found = TOKEN.match(self.text, self._end)
        return found[1] if found else ""

    def since(self, start: int) -> str:
        """The text from `start` to the end of the last token consumed."""
        return self.text[start : self.consumed]

    def fail(self, wanted: str) -> Malformed:
        found = f"'{self.token[:40]}'" if self.token else "nothing"
        return Malformed(f"expected {wanted}, but found {found}", self.start)

    def accept(self, token: str) -> bool:
        if self.token != token:
            return False
        self.next()
        return True

    def accept_any(self, tokens: Container[str]) -> str:
        return self.next() if self.token in tokens else ""

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.fail(f"'{token}'")

    def integer(self) -> int:
        if self.token.startswith("u0x") and self.token[3:].isalnum():
            return int(self.next()[3:], 16)
        if not (self.token.isascii() and self.token.isdigit()) or len(self.token) > 20:
            raise self.fail("a number")
        return int(self.next())

    def string(self) -> str:
        if len(self.token) < 2 or self.token[0] != '"':
            raise self.fail("a string")
        return unescape(self.next())

    def name(self, sigil: str) -> str:
        if len(self.token) < 2 or self.token[0] != sigil:
            raise self.fail(f"a name that starts with '{sigil}'")
        return name_of(self.next())

    def skip_group(self) -> None:
        """Consume one token or, from an opening bracket, all up to the one that closes it."""
        if self.token not in OPENERS:
            if not self.token:
                raise self.fail("a closing bracket")
            self.next()
            return
        depth = 0
        for found in _BRACKET.finditer(self.text, self.start):
            depth += (found[1] in OPENERS) - (found[1] in CLOSERS)
            if depth == 0:
                self._matches, self._end = TOKEN.finditer(self.text, found.end()), found.end()
                self.next()
                return
            if not found[1]:
                break
        raise Malformed(f"this '{self.token}' is never closed", self.start)

    def until_comma(self) -> str:
        """Consume up to the next comma or closing bracket at this depth."""
        start = self.start
        while self.token and self.token != "," and self.token not in CLOSERS:
            self.skip_group()
        return self.since(start)

    def address_space(self) -> int | None:
        if not self.accept("addrspace"):
            return None
        self.expect("(")
        if self.token[:1] == '"':
            # "A", "G" and "P" name fields of the data layout; the linker has LLVM reprint them.
            self.next()
            space = 0
        else:
            space = self.integer()
        self.expect(")")
        return space

    def type(self) -> types.Type:
        depth = self._depth
        self._deepen()
        type_ = self._base_type()
        while True:
            if self.token == "(":
                type_ = self._function_type(type_)
            elif self.token == "*" or self.token == "addrspace":
                type_ = types.Pointer(self.address_space() or 0, type_)
                self.expect("*")
            else:
                self._depth = depth
                return type_
            self._deepen()

    def _deepen(self) -> None:
        self._depth += 1
        if self._depth > limits.NESTING_DEPTH + 1:
            raise too_deep(self.start)
        if self._depth == _DEEP and sys.getrecursionlimit() < _FRAMES_FOR_THE_DEEPEST_TYPE:
            sys.setrecursionlimit(_FRAMES_FOR_THE_DEEPEST_TYPE)

    def _base_type(self) -> types.Type:
        token = self.token
        if not starts_type(token) or token == "%":
            raise self.fail("a type")
        self.next()
        if token == "ptr":
            return types.Pointer(self.address_space() or 0)
        if token in types.PRIMITIVES:
            return types.PRIMITIVES[token]
        if token[0] == "i":
            return types.Integer(int(token[1:20]))
        if token[0] == "%":
            return types.Named(name_of(token))
        if token == "target":
            return self._target_type()
        if token == "{":
            return types.Struct(self._fields())
        type_: types.Type
        if token == "<" and self.accept("{"):
            type_ = types.Struct(self._fields(), packed=True)
        else:
            scalable = self.accept("vscale") and self.accept("x")
            count = self.integer()
            self.expect("x")
            element = self.type()
            type_ = (
                types.Array(count, element)
                if token == "["
                else types.Vector(count, element, scalable)
            )
        self.expect("]" if token == "[" else ">")
        return type_

    def _fields(self) -> tuple[types.Type, ...]:
        fields: list[types.Type] = []
        while not self.accept("}"):
            if fields:
                self.expect(",")
            fields.append(self.type())
        return tuple(fields)

    def _function_type(self, result: types.Type) -> types.FunctionType:
        self.expect("(")
        parameters: list[types.Type] = []
        variadic = False
        while not self.accept(")"):
            if parameters:
                self.expect(",")
            if self.accept("..."):
                variadic = True
            else:
                parameters.append(self.type())
        return types.FunctionType(result, tuple(parameters), variadic)

    def _target_type(self) -> types.TargetType:
        self.expect("(")
        name = self.string()
        arguments: list[types.Type | int] = []
        while self.accept(","):
            arguments.append(self.type() if starts_type(self.token) else self.integer())
        self.expect(")")
        return types.TargetType(name, tuple(arguments))

    def value(self) -> str:
        """Consume a value that has no type before it, and return its text."""
        start, token = self.start, self.token
        if not token or token == "," or token in CLOSERS:
            raise self.fail("a value")
        self.skip_group()
        if token == "asm":
            while self.token.isidentifier():
                self.next()
            self.string()
            self.expect(",")
            self.string()
        elif token in ("dso_local_equivalent", "no_cfi"):
            self.next()
        elif token in _EXPRESSION_WORDS:
            while self.token.isidentifier():
                if self.next() == "inrange":
                    self.skip_group()
            self.skip_group()
        elif token == "!" or (token[0] == "!" and token[1].isalpha() and self.token == "("):
            self.skip_group()
        return self.since(start)

    def attributes(self, stop: Container[str] = ()) -> Attributes:
        """Consume attributes up to a type, a value, or a word in `stop`."""
        found = []
        while (token := self.token) and token not in stop:
            if token[0] not in '"#' and not _is_attribute_word(token):
                break
            start = self.start
            self.next()
            if self.token == "(":
                self.skip_group()
            elif self.accept("=") or token == "align":
                self.next()
            found.append(self.since(start))
        return Attributes(found)

    def calling_convention(self) -> str:
        """Consume one if it is there. The C convention is ""."""
        token = self.token
        if token == "cc":
            self.next()
            token = f"cc{self.integer()}"
        elif token.endswith("cc") or token.startswith(_CONVENTION_PREFIXES):
            start = self.start
            self.next()
            if self.token == "(":
                self.skip_group()
            token = self.since(start)
        else:
            return ""
        return _CONVENTION_NUMBERS.get(token, token)


_CONVENTION_PREFIXES = ("cc", "ptx_", "spir_", "amdgpu_", "aarch64_", "riscv_", "cheriot_")
_CONVENTION_NUMBERS = {"ccc": "", "cc0": "", "cc8": "fastcc", "cc9": "coldcc", "cc10": "ghccc"}


def parse_type(text: str) -> types.Type:
    return Cursor(text).type()


def split_commas(text: str) -> list[str]:
    """The pieces of `text` between the commas that no bracket or string holds."""
    cursor = Cursor(text)
    pieces = []
    while cursor.token:
        pieces.append(cursor.until_comma())
        if cursor.token:
            cursor.expect(",")
    return pieces


def typed_value(text: str) -> tuple[types.Type, str]:
    """`i32 7` as its type and its value."""
    cursor = Cursor(text)
    return cursor.type(), cursor.value()


def elements(constant: str) -> list[str]:
    """What stands between the brackets of an aggregate, a metadata node or an expression."""
    cursor = Cursor(constant)
    while cursor.token and cursor.token not in OPENERS:
        if cursor.next() == "inrange":
            cursor.skip_group()
    if cursor.next() == "<" and cursor.token == "{":
        cursor.next()
    found = []
    while cursor.token and cursor.token not in CLOSERS:
        found.append(cursor.until_comma())
        cursor.accept(",")
    return found


def strip_casts(value: str) -> str:
    """The constant inside any `bitcast (...)` and `addrspacecast (...)` around it."""
    cursor = Cursor(value)
    while cursor.accept_any(("bitcast", "addrspacecast")):
        cursor.expect("(")
        cursor.type()
    return cursor.value()


def global_named(value: str) -> str | None:
    """The name of the global that `value` is, through any casts; None for any other value."""
    value = value if value[0] in "@%" else strip_casts(value)
    return name_of(value) if value[0] == "@" else None
