"""Memrefs that a function returns, as numpy arrays."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy

from irlink.analysis import dependencies, pointer_flow
from irlink.analysis.calls import callee_name
from irlink.ir import Argument, Array, Constant, Function, Instruction, Type, Value
from irlink.ir.data_layout import Path
from irlink.jit.calling.usage import usage_from
from irlink.jit.loader import system
from irlink.linker.resolution.bodies import Bodies

_DTYPES = {
    "i1": "?",
    "i8": "i1",
    "i16": "i2",
    "i32": "i4",
    "i64": "i8",
    "half": "f2",
    "float": "f4",
    "double": "f8",
}
_ALLOCATORS = ("malloc", "aligned_alloc", "calloc")
_DEEPEST_CALL = 8
_OF_A_GLOBAL = 0xDEADBEEF  # what MLIR gives as the allocated pointer


class Returned(NamedTuple):
    dtype: str | None  # of a memref that is not part of an argument
    is_callers: bool  # whether such a one is new, and so the caller's to free


def _origins(bodies: Bodies, function: Function, path: Path, depth: int = 0) -> Iterator[Value]:
    """Where a pointer in a function's result may come from."""
    for leaving in function.instructions("ret"):
        for origin, inner in pointer_flow(function).origins(leaving.operands[0], path):
            is_call = isinstance(origin, Instruction) and origin.is_call and inner
            callee = (
                bodies.called_by(origin) if isinstance(origin, Instruction) and is_call else None
            )
            if callee and depth < _DEEPEST_CALL:
                yield from _origins(bodies, callee, inner, depth + 1)
            else:
                yield origin


def _measured_types(allocation: Instruction) -> set[Type]:
    """MLIR writes the size of a buffer as the address of an item past null."""
    steps: list[Value] = [*dependencies(allocation.arguments, lambda step: not step.is_call)]
    pending = [*allocation.arguments, *steps]
    found = set()
    while pending:
        value = pending.pop()
        if isinstance(value, Instruction | Constant):
            if value.opcode == "getelementptr" and str(value.operands[0]).endswith("null"):
                found.add(value.element_type)
            pending += (each for each in value.operands if isinstance(each, Constant))
    return {type_ for type_ in found if type_}


def returned(bodies: Bodies, function: Function, path: Path) -> Returned:
    types: set[Type] = set()
    is_callers = True
    for origin in _origins(bodies, function, (*path, 0)):
        if isinstance(origin, Instruction) and origin.is_call:
            is_new = callee_name(origin) in _ALLOCATORS and not bodies.called_by(origin)
            usage = usage_from(bodies, origin)
            is_callers &= is_new and not usage.is_kept
            types |= _measured_types(origin) or usage.elements
        elif not isinstance(origin, Argument | Constant):
            is_callers = False
    for origin in _origins(bodies, function, (*path, 1)):
        type_ = getattr(getattr(origin, "header", None), "value_type", None)
        while isinstance(type_, Array):
            type_ = type_.element
        if type_:
            types.add(type_)
    return Returned(_DTYPES.get(str(types.pop())) if len(types) == 1 else None, is_callers)


class _Memory:
    """What numpy takes for an array. It keeps the owner of the memory alive."""

    def __init__(self, owner: object, descriptor: Sequence[Any], dtype: Any, is_fixed: bool):
        _, aligned, offset, *rest = descriptor
        shape, strides = rest or ((), ())
        dtype = numpy.dtype(dtype)
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (aligned + offset * dtype.itemsize, is_fixed),
            "typestr": dtype.str,
            "shape": shape,
            "strides": tuple(stride * dtype.itemsize for stride in strides),
        }


class _Allocation:
    def __init__(self, address: int) -> None:
        weakref.finalize(self, system.libc["free"], ctypes.c_void_p(address)).atexit = False


class Arrays:
    """Makes those of one call's results. Two of them may share an allocation."""

    def __init__(self, arguments: dict[int, Any]) -> None:
        """`arguments` has the arrays that were passed, by address."""
        self._arguments = arguments
        self._allocations: dict[int, _Allocation] = {}

    def of(self, descriptor: Sequence[Any], kind: Returned) -> Any:
        """The descriptor stays a tuple if the IR does not show the type of its items."""
        allocated, aligned = descriptor[:2]
        if (given := self._arguments.get(aligned)) is not None:
            return numpy.asarray(_Memory(given, descriptor, given.dtype, not given.flags.writeable))
        if kind.dtype is None:
            return descriptor
        if not aligned:
            return numpy.empty(descriptor[3] if descriptor[3:] else (), kind.dtype)
        if not kind.is_callers or allocated in (0, _OF_A_GLOBAL):
            return numpy.array(_Memory(None, descriptor, kind.dtype, True))  # a copy
        if allocated not in self._allocations:
            self._allocations[allocated] = _Allocation(allocated)
        return numpy.asarray(_Memory(self._allocations[allocated], descriptor, kind.dtype, False))
