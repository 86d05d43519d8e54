"""Python functions as native ones. An exception in one leaves the native frames, as a trap does.

ctypes would swallow the exception and hand native code a zero. So LLVM compiles, once for each
signature, a batch of entries that call Python through its C API. See callbacks.ll.
"""

from __future__ import annotations

import ctypes
import gc
import threading
import weakref
from collections.abc import Callable, Sequence
from types import BuiltinMethodType, MethodType
from typing import Any

from irlink.ir.syntax.attributes import NO_ATTRIBUTES, Attributes
from irlink.ir.syntax.types import FLOAT_BITS, VOID, FunctionType, Integer, Pointer, Type
from irlink.jit.loader import runtime

from . import pointers
from .forks import delaying_forks
from .thunks import BadArgument, is_float, pack_number

_METHODS = (MethodType, BuiltinMethodType)
_NUMBERS = ("i1", "i8", "i16", "i32", "i64", "float", "double", "x86_fp80", "fp128")
_ENTRIES_IN_A_BATCH = 16

_BATCH = """
@irlink.functions = global [{count} x ptr] zeroinitializer
@irlink.owner = global i64 0
@format = private constant [{format_size} x i8] c"{format}\\00"

declare void @irlink.enter_python(ptr)
declare void @irlink.return_from_python(ptr, ptr, i64)
declare ptr @irlink.address_or_none(ptr)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare ptr @PyBool_FromLong(i64)
declare i64 @PyLong_AsUnsignedLongLongMask(ptr)
declare double @PyFloat_AsDouble(ptr)

define private {result} @call({parameters}) uwtable noinline {{
entry:
  %visit = alloca [2 x ptr]
  call void @irlink.enter_python(ptr %visit)
  %function = load ptr, ptr %function.at
  {widen}
  %object = call ptr (ptr, ptr, ...) @PyObject_CallFunction({arguments})
  %raised = icmp eq ptr %object, null
  br i1 %raised, label %done, label %unbox
unbox:
  %unboxed = {unbox}
  br label %done
done:
  %wide = phi {wide} [ zeroinitializer, %entry ], [ %unboxed, %unbox ]
  %owner = load i64, ptr @irlink.owner
  call void @irlink.return_from_python(ptr %visit, ptr %object, i64 %owner)
  {finish}
}}
"""
_ENTRY = """
define {extension} {result} @irlink.entry.{number}({parameters}) uwtable {{
  %function.at = getelementptr ptr, ptr @irlink.functions, i64 {number}
  {assign} call {result} @call({passed})
  ret {returned}
}}
"""


def _plain(type_: Type, attributes: Attributes = NO_ATTRIBUTES) -> Type:
    if isinstance(type_, Pointer) and not attributes.has("byval"):
        return Pointer()
    if str(type_) not in _NUMBERS:
        raise BadArgument(f"is called with the type '{type_}', which a Python callback can't have")
    return type_


def _boxing(type_: Type, name: str, is_unsigned: bool) -> tuple[str, str, str]:
    """An instruction that widens a parameter, its code for `Py_BuildValue`, and what that takes."""
    if isinstance(type_, Pointer):
        return "", "O&", f"ptr @irlink.address_or_none, ptr {name}"
    if not isinstance(type_, Integer):
        bits = FLOAT_BITS[str(type_)]
        opcode = "bitcast" if bits == 64 else "fpext" if bits < 64 else "fptrunc"
        return f"{name}.wide = {opcode} {type_} {name} to double", "d", f"double {name}.wide"
    is_bool = type_.bits == 1
    opcode = "bitcast" if type_.bits == 64 else "zext" if is_unsigned or is_bool else "sext"
    widen = f"{name}.wide = {opcode} {type_} {name} to i64"
    if is_bool:
        return widen, "O&", f"ptr @PyBool_FromLong, i64 {name}.wide"
    return widen, "K" if is_unsigned else "L", f"i64 {name}.wide"


def _narrowing(result: Type) -> str:
    """The opcode that makes the result of a `double` or an `i64`."""
    if isinstance(result, Pointer):
        return "inttoptr"
    if isinstance(result, Integer):
        return "bitcast" if result.bits == 64 else "trunc"
    bits = FLOAT_BITS[str(result)]
    return "bitcast" if bits == 64 else "fptrunc" if bits < 64 else "fpext"


def _batch_text(type_: FunctionType, attributes: Sequence[Attributes]) -> str:
    result = VOID if type_.result == VOID else _plain(type_.result)
    parameters, widen, codes, arguments = [], [], "", ["ptr %function", "ptr @format"]
    for index, (spelled, given) in enumerate(zip(type_.parameters, attributes, strict=False)):
        parameter = _plain(spelled, given)
        instruction, code, argument = _boxing(parameter, f"%p{index}", given.has("zeroext"))
        parameters.append(f"{parameter} %p{index}")
        widen.append(instruction)
        arguments.append(argument)
        codes += code
    wide, unbox, finish = "i64", "add i64 0, 0", "ret void"
    if is_float(result):
        wide, unbox = "double", "call double @PyFloat_AsDouble(ptr %object)"
    elif result != VOID:
        unbox = "call i64 @PyLong_AsUnsignedLongLongMask(ptr %object)"
    if result != VOID:
        finish = f"%result = {_narrowing(result)} {wide} %wide to {result}\n  ret {result} %result"
    passed = ", ".join([*parameters, "ptr %function.at"])
    text = _BATCH.format(
        count=_ENTRIES_IN_A_BATCH,
        format=f"({codes})",
        format_size=len(codes) + 3,
        result=result,
        parameters=passed,
        widen="\n  ".join(widen),
        arguments=", ".join(arguments),
        unbox=unbox,
        wide=wide,
        finish=finish,
    )
    for number in range(_ENTRIES_IN_A_BATCH):
        text += _ENTRY.format(
            extension="zeroext" if result == Integer(1) else "",
            result=result,
            number=number,
            parameters=", ".join(parameters),
            assign="" if result == VOID else "%result =",
            passed=passed,
            returned="void" if result == VOID else f"{result} %result",
        )
    return text


def _checking_result(function: Callable[..., Any], type_: Type, name: str) -> Callable[..., Any]:
    """The same function, but it returns an `int` or a `float` that fits the type, or raises."""

    def checked(*arguments: Any) -> Any:
        value = function(*arguments)
        try:
            if not isinstance(type_, Pointer):
                pack_number(type_, value)
                value = value.value if isinstance(value, ctypes._SimpleCData) else value
                return float(value) if is_float(type_) else int(value)
            address = pointers.plain_address(value)
            return pointers.buffer_address(pointers.view_of(value)) if address is None else address
        except BadArgument as fault:
            what = f"the result of '{name}'" if name else "a callback's result"
            raise BadArgument(f"{what} {fault.diagnostics[0].message}") from None

    return function if type_ == VOID else checked


def _python_behind(function: Any) -> Callable[..., Any] | None:
    """That of a ctypes callback. ctypes keeps it in a thunk, and has no attribute for it."""
    kept = (
        getattr(function, "_objects", None) if isinstance(function, pointers.C_FUNCTION) else None
    )
    thunk = kept.get("0") if isinstance(kept, dict) else None
    if type(thunk).__name__ != "CThunkObject":
        return None
    parts = (part for part in gc.get_referents(thunk) if callable(part))
    return next((part for part in parts if part not in (type(thunk), function._restype_)), None)


class _Batch:
    """Native entries of one signature. Each calls the function that it has been given."""

    def __init__(self, text: str, use_cache: bool) -> None:
        runtime.provide(runtime.source_of("../calling/callbacks.ll"), use_cache)
        self._library = runtime.fresh_support(text, use_cache)
        addresses = self._library.addresses
        self.owner = ctypes.c_size_t.from_address(addresses["irlink.owner"])
        self._table = (ctypes.c_size_t * _ENTRIES_IN_A_BATCH).from_address(
            addresses["irlink.functions"]
        )
        self._functions: list[Callable[..., Any]] = []

    def entry_for(self, function: Callable[..., Any]) -> int | None:
        """None if all are taken."""
        if (number := len(self._functions)) == _ENTRIES_IN_A_BATCH:
            return None
        self._functions.append(function)
        self._table[number] = id(function)
        return self._library.addresses[f"irlink.entry.{number}"]


class Callbacks:
    """Those of one program. Native code may keep a callback, so each lives as long as this."""

    def __init__(self, use_cache: bool = True) -> None:
        self._use_cache = use_cache
        self._handle = 0
        self._kept: dict[tuple[object, FunctionType | None], tuple[int, object]] = {}
        self._batches: dict[str, list[_Batch]] = {}
        self._lock = threading.Lock()

    def belong_to(self, handle: int) -> None:
        """Name the program, whose next call raises what a callback raised in one of its threads."""
        self._handle = handle
        for batches in self._batches.values():
            for batch in batches:
                batch.owner.value = handle

    def address(
        self,
        function: Callable[..., Any],
        type_: FunctionType | None,
        attributes: list[Attributes] | None = None,
        name: str = "",
    ) -> int:
        """`type_` is how native code calls it, if that is known."""
        # Each `x.method` is a new object, but equal to the last.
        key = (function if isinstance(function, _METHODS) else id(function), type_)
        if key not in self._kept:
            if (address := pointers.plain_address(function)) is None:
                address = self._entry_for(function, type_, attributes, name)
            elif type_:
                pointers.check_c_function(function, type_)
            if (reporting := self._reporting(function)) is not None:
                address = ctypes.cast(reporting, ctypes.c_void_p).value or 0
            self._kept.setdefault(key, (address, (function, reporting)))
        return self._kept[key][0]

    def _reporting(self, function: Any) -> Any:
        """For a ctypes callback, one like it whose exception comes out of the outer call."""
        if (python := _python_behind(function)) is None:
            return None
        result_type, this = function._restype_, weakref.ref(self)

        def report(*arguments: Any) -> Any:
            try:
                if threading.get_ident() not in runtime.pending:
                    result = python(*arguments)
                    if result_type:
                        result_type(result)  # raises what ctypes would only print
                    return result
            except BaseException as fault:
                if callbacks := this():
                    runtime.leave_pending(fault, callbacks._handle, frames=1)
            return result_type().value if result_type else None

        return type(function)(report)

    def _entry_for(
        self,
        function: Callable[..., Any],
        type_: FunctionType | None,
        attributes: list[Attributes] | None,
        name: str,
    ) -> int:
        if type_ is None or type_.variadic:
            raise BadArgument(
                "is a Python function, but the IR does not show with which types it is called; "
                "wrap it in a ctypes.CFUNCTYPE"
            )
        text = _batch_text(type_, attributes or [NO_ATTRIBUTES] * len(type_.parameters))
        function = _checking_result(function, type_.result, name)
        with delaying_forks(), self._lock:
            batches = self._batches.setdefault(text, [])
            while not batches or (address := batches[-1].entry_for(function)) is None:
                batches.append(_Batch(text, self._use_cache))
                batches[-1].owner.value = self._handle
        return address
