"""Gives a Python device function a numpy array for each of CUDA-Q's `{ ptr, i64 }`."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from irlink.abi.prototypes import Unprovable
from irlink.analysis import call_graph
from irlink.ir import Integer
from irlink.ir.syntax.headers import FunctionHeader, Parameter
from irlink.ir.syntax.types import PTR
from irlink.jit.codegen.annotations import HOW_TO_ANNOTATE, annotated_types
from irlink.linker.callables.vectors import declarations
from irlink.linker.resolution.resolve import Resolution
from irlink.transforms.device import signatures
from irlink.transforms.device.signatures import BOOL, COUNT, Elements, Number, Signature, is_span

from . import elements
from .thunks import BadArgument


def _dtype(number: Number) -> str:
    if isinstance(number.type, Integer):
        kind = "uint" if number.is_unsigned else "int"
        return "bool" if number.type == BOOL else f"{kind}{number.bits}"
    return f"float{number.bits}"


def _holds_only_bools(resolution: Resolution, name: str, position: int) -> bool:
    """Whether each caller stores measurement results in it, or other truth values.

    Stores prove no wider type, since an optimiser joins those of neighbouring elements.
    """
    functions = (entry.unit.module.function(name) for entry in resolution.entries.get(name, ()))
    calls = [call for f in functions if f for call in call_graph(f.module).call_sites(f)]
    passed = (call.arguments[position : position + 1] for call in calls)
    return bool(calls) and all(elements.Elements(list(v), (0,)).type == BOOL for v in passed)


def _vectors(
    function: Callable[..., Any], header: FunctionHeader, resolution: Resolution
) -> dict[int, Elements]:
    """From a declaration or a mangled name; or else from the annotations, or the callers."""
    name = header.name
    spans = [i for i, parameter in enumerate(header.parameters) if is_span(parameter)]
    annotations = dict(enumerate(annotated_types(function)[1]))
    spelled = {i: text for i in spans if (text := annotations.get(i)) and text.endswith("]")}
    annotated = signatures.read_signature(f"void({', '.join(spelled.values())})").vectors
    own = dict(zip(spelled, annotated.values(), strict=True))
    declaration = signatures.declaration_of(name, declarations(resolution))
    if declaration:
        known: Signature | None = signatures.read_signature(declaration.text)
    else:
        known = signatures.signature_in_name(name, header) if spans else None
    if known is None:
        if not all(i in own or _holds_only_bools(resolution, name, i) for i in spans):
            raise Unprovable(f"nothing gives the type of its elements; {HOW_TO_ANNOTATE}")
        return {i: own.get(i, Elements(Number(BOOL))) for i in spans}
    signatures.fit(known.with_spans(), header)
    if list(known.vectors) != spans:
        raise Unprovable(f"its type, '{header.value_type}', has vectors in other places")
    if any(vector.number.type != known.vectors[i].number.type for i, vector in own.items()):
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
