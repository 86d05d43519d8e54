"""Python objects as addresses: arrays and other buffers, ctypes objects, and callbacks."""

from __future__ import annotations

import ctypes
import operator
import re
import weakref
from collections.abc import Callable
from functools import lru_cache
from itertools import repeat
from types import BuiltinMethodType, MethodType
from typing import TYPE_CHECKING, Any

from irlink.ir.syntax.attributes import Attributes
from irlink.ir.syntax.types import FLOAT_BITS, VOID, FunctionType, Integer, Pointer, Type
from irlink.jit.loader import runtime

from .thunks import BadArgument, is_float, pack_number, shown

if TYPE_CHECKING:
    from .usage import Usage

# No system maps this low, so a smaller integer is a number in the wrong place.
_LOWEST_ADDRESS = 4096
_C_FUNCTION: Any = ctypes._CFuncPtr  # type: ignore[attr-defined]
_C_POINTERS = (_C_FUNCTION, ctypes._Pointer, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_wchar_p)
_METHODS = (MethodType, BuiltinMethodType)
NO_BYTES = ctypes.c_char * 0
_BY_REFERENCE = type(ctypes.byref(ctypes.c_int()))
_C_TYPES: dict[str, tuple[Any, Any]] = {  # signed, and unsigned
    "i1": (ctypes.c_bool, ctypes.c_bool),
    "i8": (ctypes.c_int8, ctypes.c_uint8),
    "i16": (ctypes.c_int16, ctypes.c_uint16),
    "i32": (ctypes.c_int32, ctypes.c_uint32),
    "i64": (ctypes.c_int64, ctypes.c_uint64),
    "float": (ctypes.c_float, ctypes.c_float),
    "double": (ctypes.c_double, ctypes.c_double),
    "x86_fp80": (ctypes.c_longdouble, ctypes.c_longdouble),
}
_FLOAT_FORMATS = {"e": "half", "f": "float", "d": "double", "g": "x86_fp80"}
_INTEGER_FORMATS = frozenset("bhHiIlLqQnN?")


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


def _held(view: memoryview) -> str | None:
    """The IR type of the numbers in a buffer. None for records, and for plain bytes."""
    code = view.format.lstrip("@=<").removeprefix("Z")
    return f"i{8 * view.itemsize}" if code in _INTEGER_FORMATS else _FLOAT_FORMATS.get(code)


def check_buffer(view: memoryview, usage: Usage) -> None:
    if view.readonly and usage.is_written:
        raise BadArgument("is read-only, but the function writes to it")
    if len(usage.elements) != 1 or (held := _held(view)) is None:
        return
    (wanted,) = usage.elements
    # An optimiser copies small things of any type as one integer.
    is_integer_array = isinstance(wanted, Integer) and wanted.bits > 8 and usage.is_indexed
    if held != str(wanted) and (is_integer_array or str(wanted) in _FLOAT_FORMATS.values()):
        kind = "int" if isinstance(wanted, Integer) else "float"
        bits = wanted.bits if isinstance(wanted, Integer) else FLOAT_BITS[str(wanted)]
        raise BadArgument(
            f"holds {getattr(view.obj, 'dtype', held)}, but the function uses it as {kind}{bits}; "
            "convert it with astype, or pass a uint8 view to have its bytes taken as they are"
        )


def _c_type(type_: Type, attributes: Attributes) -> Any:
    if isinstance(type_, Pointer) and not attributes.has("byval"):
        return ctypes.c_void_p
    if str(type_) not in _C_TYPES:
        raise BadArgument(f"is called with the type '{type_}', which a Python callback can't have")
    return _C_TYPES[str(type_)][attributes.has("zeroext")]


def _check_c_function(function: Any, type_: FunctionType) -> None:
    """Refuse a ctypes function whose values would be in other registers than the caller's."""
    if not isinstance(function, _C_FUNCTION) or function.argtypes is None or type_.variadic:
        return

    def float_type(c_type: Any) -> str | None:
        code = getattr(c_type, "_type_", None)
        return _FLOAT_FORMATS.get(code) if isinstance(code, str) else None

    if any(
        issubclass(each, ctypes.Structure) for each in function.argtypes if isinstance(each, type)
    ):
        return
    given, wanted = list(function.argtypes), list(type_.parameters)
    if type_.result != VOID:
        given, wanted = [*given, function.restype], [*wanted, type_.result]
    if list(map(float_type, given)) != [str(t) if is_float(t) else None for t in wanted]:
        raise BadArgument(f"is called as '{type_}', which its ctypes prototype is not")


def _returned(type_: Type, value: Any) -> Any:
    if type_ == VOID:
        return None
    try:
        if not isinstance(type_, Pointer):
            pack_number(type_, value)
            return float(value) if is_float(type_) else int(value)
        address = plain_address(value)
        return buffer_address(view_of(value)) if address is None else address
    except BadArgument as fault:
        raise BadArgument(f"a callback's result {fault.diagnostics[0].message}") from None


class Callbacks:
    """Those of one program. Native code may keep a callback, so each lives as long as this."""

    def __init__(self) -> None:
        self.handle = 0  # of the program, once it is loaded
        self._kept: dict[tuple[object, FunctionType | None], tuple[int, object]] = {}

    def address(
        self,
        function: Callable[..., Any],
        type_: FunctionType | None,
        attributes: list[Attributes] | None = None,
    ) -> int:
        """`type_` is how native code calls it, if that is known."""
        # Each `x.method` is a new object, but equal to the last.
        key = (function if isinstance(function, _METHODS) else id(function), type_)
        if key not in self._kept:
            native = function
            if plain_address(function) is None:
                native = self._wrapped(function, type_, attributes)
            elif type_:
                _check_c_function(function, type_)
            self._kept.setdefault(key, (plain_address(native) or 0, native))
        return self._kept[key][0]

    def _wrapped(
        self,
        function: Callable[..., Any],
        type_: FunctionType | None,
        attributes: list[Attributes] | None,
    ) -> Any:
        """Native code can't be unwound for a Python exception. It gets 0 from this callback and
        from later ones, and the exception is raised when the call from Python returns."""
        if type_ is None or type_.variadic:
            raise BadArgument(
                "is a Python function, but the IR does not show with which types it is called; "
                "wrap it in a ctypes.CFUNCTYPE"
            )
        owner, result = weakref.proxy(self), type_.result

        def enter(*arguments: Any) -> Any:
            if not runtime.has_pending(owner.handle):
                try:
                    return _returned(result, function(*arguments))
                except BaseException as fault:
                    runtime.leave_pending(fault, owner.handle)
            return None if result == VOID else 0

        parameters = map(_c_type, type_.parameters, attributes or repeat(Attributes()))
        returned = None if result == VOID else _c_type(result, Attributes())
        return ctypes.CFUNCTYPE(returned, *parameters)(enter)
