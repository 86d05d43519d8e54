"""Gives a Python device function a numpy array for each of CUDA-Q's `{ ptr, i64 }`."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from irlink.abi.prototypes import Unprovable
from irlink.ir import Integer
from irlink.ir.syntax.headers import FunctionHeader, Parameter
from irlink.ir.syntax.types import PTR
from irlink.jit.codegen.annotations import HOW_TO_ANNOTATE, annotated_types
from irlink.linker.callables.vectors import declarations
from irlink.linker.resolution.resolve import Resolution
from irlink.transforms.device import signatures
from irlink.transforms.device.signatures import BOOL, COUNT, Elements, Number, is_span

from .thunks import BadArgument


def _dtype(number: Number) -> str:
    if isinstance(number.type, Integer):
        kind = "uint" if number.is_unsigned else "int"
        return "bool" if number.type == BOOL else f"{kind}{number.bits}"
    return f"float{number.bits}"


def _vectors(
    function: Callable[..., Any], header: FunctionHeader, resolution: Resolution
) -> dict[int, Elements]:
    """What the inputs say counts first, and then the function's annotations."""
    spans = [i for i, parameter in enumerate(header.parameters) if is_span(parameter)]
    annotations = dict(enumerate(annotated_types(function)[1]))
    spelled = {i: text for i in spans if (text := annotations.get(i)) and text.endswith("]")}
    annotated = signatures.read_signature(f"void({', '.join(spelled.values())})").vectors
    own = dict(zip(spelled, annotated.values(), strict=True))
    declaration = signatures.declaration_of(header.name, declarations(resolution))
    if declaration:
        known = signatures.read_signature(declaration.text)
    elif len(own) == len(spans):
        return own
    elif not (named := signatures.signature_in_name(header.name, header)):
        raise Unprovable(f"nothing gives the type of its elements; {HOW_TO_ANNOTATE}")
    else:
        known = named
    signatures.fit(known.with_spans(), header)
    if list(known.vectors) != spans:
        raise Unprovable(f"its type, '{header.value_type}', has vectors in other places")
    if any(vector.number != known.vectors[i].number for i, vector in own.items()):
        raise Unprovable("its annotation and its declaration name different elements")
    return known.vectors


def with_arrays(
    function: Callable[..., Any], header: FunctionHeader, resolution: Resolution
) -> tuple[Callable[..., Any], FunctionHeader]:
    """A callback that takes each vector as an address and a count, as registers do, and its header.

    Each array is a copy, which the function may keep. Only an output can be written.
    """
    import numpy

    try:
        vectors = _vectors(function, header, resolution)
    except Unprovable as fault:
        raise BadArgument(f"is given a vector, but {fault}") from None
    dtypes = {i: numpy.dtype(_dtype(vector.number)) for i, vector in vectors.items()}

    def call(*given: Any) -> Any:
        arguments, outputs = list(given), []
        for i, dtype in dtypes.items():
            address, count = arguments[i : i + 2]
            data = ctypes.string_at(address, count * dtype.itemsize) if count else b""
            array = numpy.frombuffer(bytearray(data) if vectors[i].is_output else data, dtype)
            arguments[i : i + 2] = [array]
            if vectors[i].is_output and count:
                outputs.append((address, array))
        result = function(*arguments)
        for address, array in outputs:
            ctypes.memmove(address, array.ctypes.data, array.nbytes)
        return result

    halves = (Parameter(PTR), Parameter(COUNT))
    groups = (halves if is_span(parameter) else (parameter,) for parameter in header.parameters)
    return call, header._replace(parameters=tuple(each for group in groups for each in group))
