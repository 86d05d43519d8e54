"""Checks what a buffer holds against what the code does with it."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from irlink.ir.syntax.types import FLOAT_BITS, Integer, Type

from .pointers import FLOAT_FORMATS
from .thunks import BadArgument

if TYPE_CHECKING:
    from .usage import Usage

_INTEGER_FORMATS = frozenset("bhHiIlLqQnN?")
_AS_BYTES = "pass a uint8 view to have its bytes taken as they are"


def _held(view: memoryview) -> str | None:
    """The IR type of the numbers in a buffer. None for records, and for plain bytes."""
    code = view.format.lstrip("@=<").removeprefix("Z")
    return f"i{8 * view.itemsize}" if code in _INTEGER_FORMATS else FLOAT_FORMATS.get(code)


@lru_cache
def _codes(format_: str) -> frozenset[str]:
    """Those of a record's fields, as the module `struct` writes them."""
    return frozenset(re.sub(r":[^:]*:|[^A-Za-z?]|[TZx]", "", format_))


def _name(type_: Type) -> str:
    if isinstance(type_, Integer):
        return f"int{type_.bits}"
    return f"float{FLOAT_BITS[str(type_)]}" if str(type_) in FLOAT_BITS else str(type_)


def _check_records(view: memoryview, usage: Usage, floats: set[str]) -> None:
    # With an array inside a record, or with one record alone, it may be a part that is indexed.
    may_be_part = "(" in view.format or view.nbytes == view.itemsize
    sizes = usage.record_sizes
    if sizes and view.itemsize not in sizes and not (may_be_part and view.itemsize > min(sizes)):
        raise BadArgument(
            f"has records of {view.itemsize} bytes, but the function steps by {max(sizes)}; "
            f"a numpy dtype is laid out as C's struct with align=True, or {_AS_BYTES}"
        )
    codes = _codes(view.format)
    is_opaque = not codes.isdisjoint("Bcsw")  # as a union is
    if not is_opaque and (lacking := floats - {FLOAT_FORMATS.get(code) for code in codes}):
        raise BadArgument(
            f"has no field of the type float{FLOAT_BITS[min(lacking)]}, which the function uses; "
            f"convert it with astype, or {_AS_BYTES}"
        )


def check_buffer(view: memoryview, usage: Usage) -> None:
    if view.readonly and usage.is_written:
        raise BadArgument("is read-only, but the function writes to it")
    used = set(map(str, usage.elements))
    floats = used.intersection(FLOAT_FORMATS.values())
    if view.format.startswith("T{"):
        _check_records(view, usage, floats)
    if (held := _held(view)) is None or not used:
        return
    # An optimiser copies small things of any type as one integer.
    is_integer_array = usage.is_indexed and all(
        isinstance(each, Integer) and each.bits > 8 for each in usage.elements
    )
    if len(used) == 1:
        is_wrong = held not in used and (is_integer_array or bool(floats))
    else:  # integers may be mere storage for a struct
        is_storage = held.startswith("i") and not usage.is_indexed
        is_wrong = held not in used and not is_storage and (is_integer_array or bool(floats))
    if is_wrong:
        wanted = " and ".join(sorted(map(_name, usage.elements)))
        raise BadArgument(
            f"holds {getattr(view.obj, 'dtype', held)}, but the function uses it as {wanted}; "
            f"convert it with astype, or {_AS_BYTES}"
        )


def check_memref(view: memoryview, usage: Usage, item_sizes: set[int]) -> None:
    """A memref counts in items, so no array is plain bytes. `item_sizes` are those of copies."""
    held = _held(view) or ("i8" if view.format == "B" else None)
    used = {"i8" if str(each) == "i1" else str(each) for each in usage.elements}
    floats = used.intersection(FLOAT_FORMATS.values())
    # numpy has no bfloat, and an optimiser copies small things of any type as one integer.
    is_typed = floats or (usage.is_indexed and all(isinstance(e, Integer) for e in usage.elements))
    dtype = getattr(view.obj, "dtype", held)
    is_complex = view.format.startswith("Z")
    if held is None:
        check_buffer(view, usage)
    elif used and is_typed and (held not in used or (is_complex and not usage.record_sizes)):
        wanted = " and ".join(sorted(map(_name, usage.elements)))
        raise BadArgument(f"holds {dtype}, but the function uses it as {wanted}")
    sizes = item_sizes | usage.record_sizes | ({2} if "bfloat" in used else set())
    if sizes and view.itemsize not in sizes:
        raise BadArgument(f"holds {dtype}, but the memref has items of {max(sizes)} bytes")
