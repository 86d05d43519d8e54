"""A function's header or a call, reduced to what decides how its values travel.

A `Signature` names no type and holds no hint, so it means the same whatever module it came from.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import NamedTuple

from irlink.ir.data_layout import X86_64, DataLayout, Unsized
from irlink.ir.syntax import lexer
from irlink.ir.syntax.abi_attributes import EXTENSIONS, IN_MEMORY, ROLES, relevant
from irlink.ir.syntax.attributes import NO_ATTRIBUTES, Attributes, attribute_key
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.cursor import parse_type
from irlink.ir.syntax.headers import FunctionHeader, Parameter, words
from irlink.ir.syntax.types import (
    FLOAT_BITS,
    VOID,
    Array,
    FunctionType,
    Integer,
    Named,
    Pointer,
    Struct,
    Type,
    Vector,
    opaque,
)

from .features import lacking, widest_vector

_MOST_SCALARS = 1024
_LONGEST_FORM = 4096
_CONVENTION_NAMES = {
    f"cc{number}": f"{name}cc"
    for number, name in {
        **{13: "anyreg", 14: "preserve_most", 15: "preserve_all", 16: "swift", 18: "tail"},
        **{20: "swifttail", 21: "preserve_none", 64: "x86_stdcall", 65: "x86_fastcall"},
        **{66: "arm_apcs", 67: "arm_aapcs", 68: "arm_aapcs_vfp", 70: "x86_thiscall"},
        **{78: "x86_64_sysv", 79: "win64", 80: "x86_vectorcall", 92: "x86_regcall"},
    }.items()
}


class Value(NamedTuple):
    """An argument, a parameter or a result."""

    spelled: str  # as its module spells it, for messages
    type: Type  # with the outermost name resolved
    form: str  # equal for types of the same structure
    scalars: tuple[Type, ...] | None  # an aggregate's, in order; None if there are too many
    size: int = -1
    extension: str = ""
    role: str = ""  # `byval`, `sret`, `nest` and the like
    memory_size: int = 0  # of what a `byval` or an `sret` points at
    alignment: int = 0  # of a copy on the stack, if it is given
    in_register: bool = False
    is_noundef: bool = False  # so it is no piece of a struct, which may hold padding
    is_struct: bool = False  # rustc's result, known to be a whole struct with its padding
    readable_bytes: int = 0  # `dereferenceable`
    is_natural_number: bool = False  # a constant that is not negative, in a call with no prototype

    @property
    def float_types(self) -> set[str]:
        """Of its scalars. Every vector counts, as "vector"."""
        names = ("vector" if isinstance(s, Vector) else str(s) for s in self.scalars or ())
        return {name for name in names if name in FLOAT_BITS or name == "vector"}


class Signature(NamedTuple):
    result: Value
    parameters: tuple[Value, ...]
    fixed: int | None  # how many parameters come before `...`; None if there is none
    convention: str = ""
    vector_bits: int | None = 128  # of x86-64's widest vector register, if that is known
    producers: tuple[str, ...] = ()  # of "clang" and "rustc", those that made the module
    lacks: frozenset[str] | None = frozenset()  # see `features.lacking`; None if it is not known

    def in_any_function(self) -> Signature:
        """Without what only a function's body can say: which registers it has."""
        return self._replace(vector_bits=None, lacks=None)

    @property
    def is_unprototyped(self) -> bool:
        """C's `int f();`, which says nothing of the parameters."""
        return self.fixed == 0 and not self.parameters

    @property
    def is_placeholder(self) -> bool:
        """How clang declares a function whose type it has not worked out."""
        return self.result.type == VOID and not self.parameters and self.fixed is None

    def extending_like(self, other: Signature) -> Signature:
        """With the other's extensions, except where both name one.

        A declaration that names no extension says nothing against the definition having one.
        """

        def agreed(ours: Value, theirs: Value) -> Value:
            is_open = ours.form == theirs.form and not (ours.extension and theirs.extension)
            return ours._replace(extension=theirs.extension) if is_open else ours

        shared = tuple(map(agreed, self.parameters, other.parameters))
        parameters = shared + self.parameters[len(shared) :]
        return self._replace(result=agreed(self.result, other.result), parameters=parameters)

    def types_only(self) -> Signature:
        """Without the convention and the attributes, which a function type can't show."""
        result, *parameters = (
            value._replace(extension="", role="", memory_size=0, alignment=0, in_register=False)
            for value in (self.result, *self.parameters)
        )
        plain = self._replace(result=result, parameters=tuple(parameters), convention="")
        return plain.in_any_function()


class Reader:
    """Reads one module's signatures, under the link's data layout.

    `bodies` has the text of each named type, and `expand` looks up attribute groups.
    """

    def __init__(
        self,
        bodies: Mapping[str, str],
        datalayout: str,
        producers: tuple[str, ...] = (),
        expand: Callable[[Attributes], Attributes] = lambda attributes: attributes,
        triple: str = "",
    ) -> None:
        # LLVM upgrades the layouts from before it aligned i128 to 16 bytes.
        is_old = "n8:16:32:64" in datalayout and "i128:" not in datalayout
        upgraded = f"{datalayout}-i128:128" if is_old else datalayout or X86_64
        self.layout = DataLayout(upgraded, self.resolve)
        self._bodies = bodies
        self._producers = producers
        self._expand = expand
        self._triple = triple
        self._resolved: dict[str, Type] = {}
        self._measured: dict[Type, tuple[str, tuple[Type, ...] | None]] = {}

    def resolve(self, type_: Type) -> Type:
        if not isinstance(type_, Named):
            return type_
        if type_.name not in self._resolved:
            self._resolved[type_.name] = type_
            if (body := self._bodies.get(type_.name, "opaque")) != "opaque":
                self._resolved[type_.name] = self.resolve(parse_type(body))
        return self._resolved[type_.name]

    def size(self, type_: Type) -> int:
        """-1 for a type that has none."""
        try:
            return self.layout.size(type_)
        except Unsized:
            return -1

    def _flatten(self, type_: Type) -> tuple[str, tuple[Type, ...] | None]:
        """A type's form and its scalars. Both are bounded, as nested names can double each."""
        if type_ not in self._measured:
            self._measured[type_] = (str(type_), None)  # for a type that holds itself
            form, scalars = self._work_out(self.resolve(type_))
            if len(form) > _LONGEST_FORM:
                form = sha256(lexer.encode(form)).hexdigest()
            self._measured[type_] = (form, scalars)
        return self._measured[type_]

    def _work_out(self, type_: Type) -> tuple[str, tuple[Type, ...] | None]:
        if isinstance(type_, Array):
            form, scalars = self._flatten(type_.element)
            is_few = scalars is not None and len(scalars) * type_.count <= _MOST_SCALARS
            repeated = scalars * type_.count if is_few and scalars else ()
            return f"[{type_.count} x {form}]", repeated if is_few else None
        if isinstance(type_, Struct):
            fields = [self._flatten(field) for field in type_.fields]
            form = f"{'<' * type_.packed}{{{', '.join(form for form, _ in fields)}}}"
            joined = tuple(scalar for _, scalars in fields for scalar in scalars or ())
            is_few = len(joined) <= _MOST_SCALARS and all(s is not None for _, s in fields)
            return form, joined if is_few else None
        scalar = opaque(type_.map(self.resolve))
        return str(scalar), () if scalar == VOID else (scalar,)

    def value(self, type_: Type, attributes: Attributes = NO_ATTRIBUTES) -> Value:
        kept = relevant(attributes)
        keys = list(map(attribute_key, kept))
        role = next((key for key in (*IN_MEMORY, *ROLES) if key in keys), "")
        memory_size, alignment = 0, int(kept.value("alignstack") or 0)
        if role in IN_MEMORY:
            resolved = self.resolve(type_)
            pointee = (resolved.pointee if isinstance(resolved, Pointer) else None) or VOID
            pointee = parse_type(spelled) if (spelled := kept.value(role)) else pointee
            memory_size = self.size(pointee)
            natural = self.layout.alignment(pointee) if memory_size >= 0 else 0
            alignment = alignment or int(attributes.value("align") or natural)
        form, scalars = self._flatten(type_)
        return Value(
            spelled=words(type_, kept),
            type=self.resolve(type_),
            form=form,
            scalars=scalars,
            size=self.size(type_),
            extension=next((key for key in EXTENSIONS if key in keys), ""),
            role=role,
            memory_size=memory_size,
            alignment=alignment,
            in_register="inreg" in keys,
            is_noundef="noundef" in attributes,
            readable_bytes=int(attributes.value("dereferenceable") or 0),
        )

    def _vector_bits(self, values: tuple[Value, ...], function: FunctionHeader) -> int | None:
        scalars = (scalar for value in values for scalar in value.scalars or ())
        if not any(isinstance(scalar, Vector) and self.size(scalar) > 16 for scalar in scalars):
            return 128
        # Only clang lists the features that a processor implies.
        return widest_vector(self._expand(function.attributes), self._producers == ("clang",))

    def _lacks(self, values: tuple[Value, ...], function: FunctionHeader) -> frozenset[str]:
        results = values[0].float_types
        arguments = {name for value in values[1:] for name in value.float_types}
        if not (arguments or results):
            return frozenset()
        return lacking(self._expand(function.attributes), self._triple, arguments, results)

    def _signature(
        self,
        result: Parameter,
        parameters: tuple[Parameter, ...],
        type_: FunctionType,
        convention: str,
        holder: FunctionHeader,
    ) -> Signature:
        values = tuple(self.value(each.type, each.attributes) for each in (result, *parameters))
        return Signature(
            result=values[0],
            parameters=values[1:],
            fixed=len(type_.parameters) if type_.variadic else None,
            convention=_CONVENTION_NAMES.get(convention, convention),
            vector_bits=self._vector_bits(values, holder),
            producers=self._producers,
            lacks=self._lacks(values, holder),
        )

    def of_function(self, header: FunctionHeader) -> Signature:
        result = Parameter(header.result, header.result_attributes)
        type_ = header.value_type
        return self._signature(result, header.parameters, type_, header.convention, header)

    def of_call(
        self, call: Call, caller: FunctionHeader, callee: FunctionHeader | None = None
    ) -> Signature:
        """As in LLVM, a call of the callee's own type takes on the callee's attributes."""
        type_, arguments = call.function_type, call.arguments
        result = Parameter(type_.result, call.result_attributes)
        if callee is not None and opaque(callee.value_type) == opaque(type_):
            result = _inheriting(result, callee.result_attributes)
            declared = [each.attributes for each in callee.parameters]
            arguments = (*map(_inheriting, arguments, declared), *arguments[len(declared) :])
        signature = self._signature(result, arguments, type_, call.convention, caller)
        if callee is None or callee.parameters or not callee.variadic:
            return signature
        values = (
            value._replace(is_natural_number=value.type == Integer(32) and given.value.isdigit())
            for value, given in zip(signature.parameters, arguments, strict=True)
        )
        return signature._replace(parameters=tuple(values))


def _inheriting(argument: Parameter, declared: Attributes) -> Parameter:
    if relevant(argument.attributes).only(EXTENSIONS):
        declared = declared.without(*EXTENSIONS)
    return argument._replace(attributes=declared.adding(*argument.attributes))
