"""Python objects as addresses: arrays and other buffers, and ctypes objects."""

from __future__ import annotations

import ctypes
import operator
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from irlink.ir.syntax.types import VOID, FunctionType

from .thunks import BadArgument, is_float, shown

# No system maps this low, so a smaller integer is a number in the wrong place.
_LOWEST_ADDRESS = 4096
C_FUNCTION: Any = ctypes._CFuncPtr  # type: ignore[attr-defined]
_C_POINTERS = (C_FUNCTION, ctypes._Pointer, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_wchar_p)
NO_BYTES = ctypes.c_char * 0
_BY_REFERENCE = type(ctypes.byref(ctypes.c_int()))
_LONG_DOUBLE = "x86_fp80" if os.uname().machine == "x86_64" else "fp128"
FLOAT_FORMATS = {"e": "half", "f": "float", "d": "double", "g": _LONG_DOUBLE}


def plain_address(value: Any) -> int | None:
    """The address that `value` stands for by itself; None for a buffer or a callback."""
    if value is None:
        return 0
    if hasattr(value, "__len__"):
        return None
    if isinstance(value, (*_C_POINTERS, _BY_REFERENCE)):
        return ctypes.cast(value, ctypes.c_void_p).value or 0
    if isinstance(getattr(value, "address", None), int) and callable(value):
        return int(value.address)  # a function of ours, or a numba `cfunc`
    if not isinstance(value, int | float | complex) and not hasattr(value, "dtype"):
        return None
    try:
        address = operator.index(value)
    except TypeError:
        address = -1
    if isinstance(value, bool) or not (address == 0 or _LOWEST_ADDRESS <= address < 2**64):
        raise BadArgument(f"must be an array, a callback, an address or None, not {shown(value)}")
    return address


def c_struct(value: Any) -> type[ctypes.Structure] | None:
    """The class of a ctypes struct that is given itself, by a pointer or by reference."""
    if isinstance(value, ctypes._Pointer):
        kind: type = value._type_
    else:
        kind = type(getattr(value, "_obj", value))
    return kind if issubclass(kind, ctypes.Structure) else None


def pointer_fields(record: Any) -> Iterator[tuple[str, int, memoryview]]:
    """The name and offset of each field that points at numbers, and a sample of those."""
    for name, kind, *_ in getattr(record, "_fields_", ()):
        if issubclass(kind, ctypes._Pointer) and issubclass(kind._type_, ctypes._SimpleCData):
            yield name, getattr(record, name).offset, memoryview((kind._type_ * 2)())


@lru_cache
def is_foreign(format_: str) -> bool:
    """Whether a buffer's items, or any field of them, are Python objects or big-endian."""
    without_names = re.sub(":[^:]*:", "", format_)
    return any(code in without_names for code in "O>!")


def view_of(value: Any) -> memoryview:
    try:
        view = memoryview(value)
    except (TypeError, ValueError):
        name = type(value).__name__
        hint = {"str": "; encode it as bytes", "list": "; make it an array"}.get(name, "")
        wanted = "an array, a callback, an address or None"
        raise BadArgument(f"must be {wanted}, not {name}{hint}") from None
    if not view.c_contiguous:
        raise BadArgument("is not C-contiguous; numpy.ascontiguousarray makes a copy that is")
    if is_foreign(view.format):
        raise BadArgument("holds Python objects, or numbers in another byte order")
    return view


def buffer_address(view: memoryview) -> int:
    if not view.readonly:
        return ctypes.addressof(NO_BYTES.from_buffer(view))
    if isinstance(view.obj, bytes) and len(view.obj) == view.nbytes:
        return ctypes.cast(view.obj, ctypes.c_void_p).value or 0  # type: ignore[arg-type]
    import numpy

    return int(numpy.asarray(view).ctypes.data)


def check_c_function(function: Any, type_: FunctionType) -> None:
    """Refuse a ctypes function whose values would be in other registers than the caller's."""
    if not isinstance(function, C_FUNCTION) or function.argtypes is None or type_.variadic:
        return

    def float_type(c_type: Any) -> str | None:
        code = getattr(c_type, "_type_", None)
        return FLOAT_FORMATS.get(code) if isinstance(code, str) else None

    if any(
        issubclass(each, ctypes.Structure) for each in function.argtypes if isinstance(each, type)
    ):
        return
    given, wanted = list(function.argtypes), list(type_.parameters)
    if type_.result != VOID:
        given, wanted = [*given, function.restype], [*wanted, type_.result]
    if list(map(float_type, given)) != [str(t) if is_float(t) else None for t in wanted]:
        raise BadArgument(f"is called as '{type_}', which its ctypes prototype is not")
