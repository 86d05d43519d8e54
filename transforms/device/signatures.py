"""What a device function takes and gives, which its IR does not show for a vector.

The type of a vector's elements comes from a declaration or from a mangled name, and is never
guessed. Declarations and demangled names are both C++'s spelling, so one reader serves.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from irlink.abi import prototypes
from irlink.abi.prototypes import Unprovable
from irlink.ir import VOID, Constant, Function, Integer, Module, Pointer, Type, Variable, marks
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import Attributes
from irlink.ir.syntax.cursor import parse_type
from irlink.ir.syntax.headers import FunctionHeader, Parameter
from irlink.ir.syntax.types import PTR, Struct, opaque
from irlink.support.demangle import demangle, describe, spellings
from irlink.support.diagnostics import Error, Location, Note, error

from .ids import Unserviceable, source_name
from .vector_uses import VECTOR_SIZES, vector_shown_by_uses

BOOL, COUNT = Integer(1), Integer(64)
SPAN = Struct((PTR, COUNT))  # how CUDA-Q passes a vector: its elements, a byte for each bool
_BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "float": 32, "double": 64}
_C_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long"}
_ALIASES = {
    **{f"i{bits}": name for bits, name in _C_INTEGERS.items()},
    **{f"int{bits}_t": name for bits, name in _C_INTEGERS.items()},
    **{f"u{bits}": f"unsigned {name}" for bits, name in _C_INTEGERS.items()},
    **{f"uint{bits}_t": f"unsigned {name}" for bits, name in _C_INTEGERS.items()},
    **{"f32": "float", "f64": "double", "_Bool": "bool"},
    **{"size_t": "unsigned long", "unsigned": "unsigned int"},
}
_CONST = re.compile(r"\bconst\b")
_ARRAY = re.compile(r"(.+?) ?\[ ?\]")
_STD_SPAN = re.compile(r"std::span<([^,<>]+)(?:, 18446744073709551615ul)?>(?: const)?")
_STD_VECTOR = re.compile(r"std::vector<([^,<>]+?)(?:, std::allocator<\1> )?> ?(&{0,2})")
# What front ends make of a struct of a pointer and a count, where they keep it whole.
_WHOLE_SPANS = ("{ ptr, i64 }", "{ i64, i64 }", "[2 x i64]")
_DECLARED_AS = {
    "i1": "bool",
    **{f"i{bits}": f"int{bits}_t" for bits in _C_INTEGERS},
}


class Number(NamedTuple):
    type: Type
    is_unsigned: bool = False

    @property
    def bits(self) -> int:
        """In a vector on the wire."""
        return _BITS[str(self.type)]

    @property
    def size(self) -> int:
        """In bytes, anywhere else."""
        return max(1, self.bits // 8)

    @property
    def extension(self) -> Attributes:
        if self.bits >= 32:
            return Attributes()
        return Attributes(["zeroext" if self.is_unsigned or self.type == BOOL else "signext"])


class Elements(NamedTuple):
    """A vector among the parameters."""

    number: Number
    is_output: bool = False  # the request has only its count, and the response its elements
    is_object: bool = False  # libstdc++'s `std::vector`, and no pointer with a count
    may_change: bool = False  # so the caller's elements are updated after the call


class Signature(NamedTuple):
    result: Number | None
    parameters: tuple[Number | Elements, ...]

    @property
    def vectors(self) -> dict[int, Elements]:
        return {i: kind for i, kind in enumerate(self.parameters) if isinstance(kind, Elements)}

    def wire_types(self) -> list[tuple[Type, bool, bool]]:
        """For each parameter its type, whether it is a vector, and whether it is the output."""
        return [
            (kind.type, False, False)
            if isinstance(kind, Number)
            else (kind.number.type, True, kind.is_output)
            for kind in self.parameters
        ]

    def with_spans(self) -> Signature:
        vectors = {i: vector._replace(is_object=False) for i, vector in self.vectors.items()}
        kinds = (vectors.get(i, kind) for i, kind in enumerate(self.parameters))
        return self._replace(parameters=tuple(kinds))

    def header(self, name: str) -> FunctionHeader:
        """For a function whose definition is not at hand."""
        parameters = [
            Parameter(kind.type, kind.extension)
            if isinstance(kind, Number)
            else Parameter(PTR if kind.is_object else SPAN)
            for kind in self.parameters
        ]
        return FunctionHeader(name, self.result.type if self.result else VOID, tuple(parameters))


class Declaration(NamedTuple):
    text: str
    location: Location | None


def read_number(text: str) -> Number:
    name = _CONST.sub("", text).strip()
    name = _ALIASES.get(name.removeprefix("std::"), name)
    known = prototypes.scalar(name, long_double="fp128")
    if known is None or str(known.type) not in _BITS:
        raise Unprovable(f"'{text}' is neither a number of up to 64 bits nor a vector of such")
    return Number(known.type, name.startswith("unsigned"))


def _read_parameter(text: str) -> Number | Elements:
    text = " ".join(text.split())
    is_mutable = not _CONST.search(text)
    if found := _ARRAY.fullmatch(text) or _STD_SPAN.fullmatch(text):
        is_mutable = not _CONST.search(found[1])
        return Elements(read_number(found[1]), is_output=is_mutable, may_change=is_mutable)
    if found := _STD_VECTOR.fullmatch(_CONST.sub("", text).strip()):
        is_output = is_mutable and found[2] == "&"
        return Elements(read_number(found[1]), is_output, is_object=True, may_change=is_output)
    if text.startswith(("std::__1::vector<", "std::__ndk1::vector<")):
        raise Unprovable("it takes libc++'s std::vector, and only libstdc++'s layout is known")
    return read_number(text)


def read_signature(text: str) -> Signature:
    """From a function's type, such as `int(long, const bool[])`."""
    result, listed = prototypes.split_call(text.strip())
    parameters = () if listed == ["void"] else tuple(map(_read_parameter, listed))
    return Signature(None if result == "void" else read_number(result), parameters)


def declarations(module: Module) -> dict[str, Declaration]:
    """What `IRLINK_DEVICE_DECLARE` leaves: a string whose symbol is named for the function."""
    found = {}
    for name, symbol in module.symbols.items():
        if name.startswith(marks.DECLARATION_PREFIX) and isinstance(symbol, Variable):
            value = symbol.initializer
            while isinstance(value, Constant) and str(value)[0] != "c" and value.operands:
                value = value.operands[0]  # an older rustc wraps its bytes in a struct
            if value is not None:
                text = lexer.unescape(str(value)) if str(value).startswith('c"') else str(value)
                declared = name.removeprefix(marks.DECLARATION_PREFIX)
                found[declared] = Declaration(text.rstrip("\0"), symbol.location)
    return found


def declaration_of(name: str, declared: Mapping[str, Declaration]) -> Declaration | None:
    return next((declared[key] for key in spellings(name) if key in declared), None)


def is_span(parameter: Parameter) -> bool:
    return opaque(parameter.type) == SPAN


def _span_width(parameters: Sequence[Parameter], module: Module | None) -> int:
    """How many of these, from the first, hold a pointer and a count; 0 if they can't."""
    types = [str(opaque(module.resolve(p.type) if module else p.type)) for p in parameters[:2]]
    if copied := parameters and parameters[0].attributes.value("byval"):
        return int(module is not None and module.layout.size(parse_type(copied)) == 16)
    return 2 if types == ["ptr", "i64"] else int(bool(types) and types[0] in _WHOLE_SPANS)


def fit(
    signature: Signature, header: FunctionHeader, module: Module | None = None
) -> list[tuple[Parameter, ...]]:
    """For each parameter of the signature, those of the IR that carry it."""
    rest, groups = header.parameters, []
    for position, kind in enumerate(signature.parameters, start=1):
        if isinstance(kind, Number):
            width = int(bool(rest) and rest[0].type == kind.type)
        elif kind.is_object:
            width = int(bool(rest) and isinstance(rest[0].type, Pointer))
        else:
            width = _span_width(rest, module)
        if not width:
            raise Unprovable(f"parameter {position} does not fit its type, '{header.value_type}'")
        groups.append(rest[:width])
        rest = rest[width:]
    if rest or header.variadic:
        raise Unprovable(f"its type, '{header.value_type}', has more parameters")
    if header.result != (signature.result.type if signature.result else VOID):
        raise Unprovable(f"the result does not fit its type, '{header.value_type}'")
    return groups


def _as_number(type_: Type, attributes: Attributes) -> Number | None:
    return Number(type_, attributes.has("zeroext")) if str(type_) in _BITS else None


def _result_of(header: FunctionHeader) -> Number | None:
    result = _as_number(header.result, header.result_attributes)
    if result is None and header.result != VOID:
        raise Unprovable(f"it returns '{header.result}', which is no number of up to 64 bits")
    return result


def signature_in_name(name: str, header: FunctionHeader) -> Signature | None:
    """None unless it is a C++ name. The result, which such a name leaves out, is the header's."""
    if "(" not in (demangle(name) or ""):
        return None
    listed, _ = prototypes.parameters(name)
    return Signature(_result_of(header), tuple(map(_read_parameter, listed)))


def _undeclared(function: Function) -> Signature:
    header = function.header
    numbers = [_as_number(each.type, each.attributes) for each in header.parameters]
    if None in numbers and (named := signature_in_name(source_name(function), header)):
        return named
    kinds: list[Number | Elements] = []
    for position, number in enumerate(numbers):
        if number:
            kinds.append(number)
        elif function.is_definition and (shown := vector_shown_by_uses(function, position)):
            kinds.append(Elements(read_number(shown.element), shown.is_written, True, True))
        else:
            type_ = header.parameters[position].type
            raise Unprovable(f"nothing says which elements its '{type_}' parameter points to")
    return Signature(_result_of(header), tuple(kinds))


def signature_of(function: Function, declaration: Declaration | None) -> Signature:
    """Raises `Unprovable` unless the function is sure to have it."""
    signature = read_signature(declaration.text) if declaration else _undeclared(function)
    fit(signature, function.header, function.module)
    named = None
    with suppress(Unprovable):  # as for a pointer and a count, which only the declaration explains
        named = signature_in_name(source_name(function), function.header)
    if named and named.vectors and named.wire_types() != signature.wire_types():
        raise Unprovable("its name gives it other vectors than its declaration does")
    return signature


def how_to_declare(name: str, header: FunctionHeader) -> str:
    """A declaration that would fit the header, for its author to complete."""

    def spelled(type_: Type) -> str:
        return _DECLARED_AS.get(str(opaque(type_)), str(type_))

    rest, parameters = header.parameters, []
    while rest:
        width = _span_width(rest, None)
        if rest[0].attributes.value("dereferenceable") in VECTOR_SIZES:
            parameters.append("const std::vector<T> &")
            width = 1
        elif width or isinstance(rest[0].type, Pointer):
            parameters.append("const T[]")
        else:
            parameters.append(spelled(rest[0].type))
        rest = rest[width or 1 :]
    declared = f"{spellings(name)[-1]}, {spelled(header.result)}({', '.join(parameters)})"
    return f"declare it with irlink_device.h, as in IRLINK_DEVICE_DECLARE({declared})"


def refusal(
    name: str, location: Location | None, known: Declaration | FunctionHeader, fault: Unprovable
) -> Error:
    if isinstance(known, Declaration):
        note = Note(f"it is declared as '{known.text}'", known.location)
    else:
        note = Note(how_to_declare(name, known))
    message = f"the device function {describe(name)} can't be called by its id: {fault}"
    return Unserviceable(error(message, location, note))
