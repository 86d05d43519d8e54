"""The function where a shot starts: which it is, what it takes, and what it gives."""

from __future__ import annotations

import json
from collections import abc
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy

from irlink.ir import Value
from irlink.ir.syntax.abi_attributes import FLAGS
from irlink.ir.syntax.headers import words
from irlink.ir.syntax.types import VOID, Integer, Pointer, Struct, Type, Vector
from irlink.jit.calling.elements import SCALARS, Elements
from irlink.jit.calling.thunks import BadArgument, CallFrame, members, pack_number
from irlink.jit.codegen.compiler import Resolved
from irlink.jit.function import layout_of
from irlink.jit.loader import lookup
from irlink.linker.checks.qir import Kernel, entry_points
from irlink.linker.resolution.resolve import Resolution
from irlink.support.demangle import describe
from irlink.support.diagnostics import Error, Note, emit, error, warning

_CUDAQ_KERNEL = "__nvqpp__mlirgen__"
_SPAN = Struct((Pointer(), Integer(64)))
_CALLABLE = Struct((Pointer(), Pointer()))


class Span(NamedTuple):
    """CUDA-Q's vector, `{ ptr, i64 }`."""

    element: Type | None  # None if the IR does not show it
    is_owned: bool  # whether it must come from `malloc`, so that the caller frees it


Shape: TypeAlias = "Type | Span | list[Shape]"


def _unmarked_kernels(resolution: Resolution) -> list[Kernel]:
    """A host's `main`, or else the kernels of CUDA-Q's full QIR that no other calls."""
    if main := resolution.definition("main"):
        return [Kernel(main.unit, "main")]
    used = {n for unit in resolution.units for names in unit.references.values() for n in names}
    return [
        Kernel(winner.unit, name)
        for name, winner in resolution.winners.items()
        if name.startswith(_CUDAQ_KERNEL) and winner.defines and name not in used
    ]


def _find_kernel(resolved: Resolved, name: str | None) -> Kernel:
    resolution = resolved.original.resolution
    if name is not None:
        lookup.definition(resolved, name)
        return Kernel(resolution.winners[name].unit, name)
    kernels = entry_points(resolution) or _unmarked_kernels(resolution)
    if len(kernels) == 1:
        return kernels[0]
    if kernels:
        message = "the program has several entry points"
        notes = [Note(f"{describe(name)} is one", unit.locate(name)) for unit, name in kernels]
    else:
        message = "the program has no entry point"
        notes = [Note(f'no function is marked "entry_point", or is named main or {_CUDAQ_KERNEL}*')]
    raise Error(error(message, None, *notes, "choose one with --entry NAME, or entry= in Python"))


def _from_text(text: str) -> Any:
    """A number, `true`, `false`, or a list, whose outer brackets may be left off."""
    with suppress(ValueError):
        return int(text, 0)
    with suppress(ValueError):
        return float(text)
    for spelled in (text, f"[{text}]"):
        with suppress(ValueError):
            return json.loads(spelled.lower())
    raise BadArgument(f"is '{text}', which is no number, true, false or list")


def _vector(span: Span, value: Any) -> tuple[Any, int]:
    if not isinstance(value, abc.Sequence | numpy.ndarray) or getattr(value, "ndim", 1) != 1:
        raise BadArgument(f"must be a list, not {type(value).__name__}")
    if span.element:
        for item in value:
            pack_number(span.element, item)
        return numpy.array(value).astype(SCALARS[span.element]), len(value)
    if not isinstance(value, numpy.ndarray):
        raise BadArgument(
            "is a vector whose type of element the IR does not show; "
            "from Python, pass a numpy array that has the right dtype"
        )
    return value.copy(), len(value)


def _converted(shape: Shape, value: Any) -> Any:
    if isinstance(shape, Span):
        return _vector(shape, value)
    if not isinstance(shape, list):
        pack_number(shape, value)
        return value
    if not isinstance(value, abc.Sequence) or len(value) != len(shape):
        raise BadArgument(f"must be a sequence of {len(shape)} values")
    return tuple(map(_converted, shape, value))


def _zero(shape: Shape) -> Any:
    if isinstance(shape, Span):
        return None, 0
    return tuple(map(_zero, shape)) if isinstance(shape, list) else 0


class Entry:
    def __init__(self, resolved: Resolved, name: str | None) -> None:
        self.kernel = _find_kernel(resolved, name)
        self.name = self.kernel.name
        self.is_cudaq = _CUDAQ_KERNEL in self.name
        header = lookup.function_header(resolved, self.name)
        self._frame = CallFrame(header, layout_of(lookup.definition(resolved, self.name).unit))
        self.convention, self.result = header.convention, self._frame.result
        self.spelled_parameters = [
            words(type_, parameter.attributes.only(FLAGS))
            for type_, parameter in zip(self._frame.parameters, header.parameters, strict=True)
        ]
        # In CUDA-Q's QIR a kernel's result is its value. In the profiles, it is a status.
        self.gives_status = self.result in (Integer(32), Integer(64)) and not self.is_cudaq
        self._function = self.kernel.unit.module.function(self.name)
        parameters = self._function.arguments if self._function else ()
        self._unused = {parameter.index for parameter in parameters if not parameter.users}
        self.recorded: Shape | None = None
        if self.result != VOID and not self.gives_status:
            ends = self._function.instructions("ret") if self._function else ()
            self.recorded = self._shape(self.result, [end.operands[0] for end in ends], (), True)

    def _refusal(self, what: str, *notes: str) -> BadArgument:
        message = f"the entry point {describe(self.name)} {what}"
        return BadArgument(error(message, self.kernel.unit.locate(self.name), *notes))

    def _shape(
        self, type_: Type, values: list[Value], path: tuple[int, ...], is_result: bool
    ) -> Shape:
        """Of the field at `path` of these values."""
        verb = "returns" if is_result else "takes"
        hint = "link a function that calls it, and make that the entry point"
        if type_ == _SPAN:
            elements = Elements(values, (*path, 0))
            if is_result and elements.type is None:
                raise self._refusal("returns a vector, and the IR does not show of what", hint)
            return Span(elements.type, elements.are_allocated)
        if type_ in SCALARS:
            return type_
        if (parts := members(type_)) is None or isinstance(type_, Vector):
            raise self._refusal(f"{verb} a value of the type '{type_}'", hint)
        return [self._shape(t, values, (*path, i), is_result) for i, t in enumerate(parts)]

    def _argument(self, index: int, value: Any, is_text: bool) -> Any:
        parameters = self._function.arguments[index : index + 1] if self._function else ()
        shape = self._shape(self._frame.parameters[index], list(parameters), (), False)
        if isinstance(shape, Span) and index in self._unused:
            return None, 0
        try:
            if is_text:
                value = _from_text(value)
                if isinstance(shape, Span) and not isinstance(value, list):
                    value = [value]
            return _converted(shape, value)
        except BadArgument as fault:
            why = fault.diagnostics[0].message
            raise self._refusal(f"can't take argument {index + 1}, which {why}") from None

    def arguments(self, given: abc.Sequence[Any], are_text: bool) -> list[Any]:
        """Checked, and in the form that a `Function` takes."""
        types = list(self._frame.parameters)
        # CUDA-Q adds a parameter for each kernel that this one calls, and then inlines the calls.
        while types and types[-1] == _CALLABLE and len(types) - 1 in self._unused:
            types.pop()
        captured = [(None, None)] * (len(self._frame.parameters) - len(types))
        are_built_in = self.is_cudaq and self._unused.issuperset(range(len(types)))
        if are_built_in and not len(given):
            return [_zero(self._shape(type_, [], (), False)) for type_ in types] + captured
        if len(given) != len(types):
            takes = f"takes arguments ({', '.join(map(str, types))})" if types else "takes nothing"
            hint = "its arguments follow '--'" if are_text else "its arguments are args="
            raise self._refusal(f"{takes}, but was given {len(given)}", hint)
        converted = [self._argument(index, value, are_text) for index, value in enumerate(given)]
        if are_built_in:
            message = f"{describe(self.name)} uses none of its arguments"
            note = "cudaq.translate builds in the values that it is given; translate it again"
            emit(warning(message, self.kernel.unit.locate(self.name), note))
        return converted + captured
