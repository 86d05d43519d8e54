"""Calls a native function of any type from Python.

ctypes is slow to convert arguments, and knows only C's types and convention. So Python packs the
arguments into one frame of 8-byte slots, a slot for each scalar. A thunk, which LLVM compiles once
for each signature and Python takes for a built-in function, unpacks it and calls under the guard.
"""

from __future__ import annotations

import ctypes
import operator
import struct
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from irlink.ir.data_layout import DataLayout
from irlink.ir.syntax.abi_attributes import FLAGS, NEEDING_OWN_SLOT
from irlink.ir.syntax.attributes import Attributes
from irlink.ir.syntax.cursor import parse_type
from irlink.ir.syntax.headers import FunctionHeader, Parameter, words
from irlink.ir.syntax.types import (
    FLOAT_BITS,
    VOID,
    Array,
    Integer,
    Pointer,
    Primitive,
    Struct,
    Type,
    Vector,
)
from irlink.jit.loader import runtime
from irlink.support.diagnostics import Error

from . import interrupts

_QUICK_SLOTS = {
    "i8": "b7x",
    "i16": "h6x",
    "i32": "i4x",
    "i64": "q",
    "ptr": "Q",
    "float": "d",
    "double": "d",
}
_WIDEST_INTEGER = _WIDEST_VECTOR = 128  # how a wider vector travels depends on the callee's CPU
_MOST_SCALARS = 256


class BadArgument(Error, TypeError, ValueError):
    """An argument of the wrong type or out of range, or the wrong number of them."""


def shown(number: object) -> str:
    """For a message. Python refuses to print an integer with thousands of digits."""
    try:
        return str(number)
    except ValueError:
        return "a number too long to show"


def fits(type_: Integer, number: int) -> bool:
    """In the signed range or the unsigned."""
    return -(1 << (type_.bits - 1)) <= number < (1 << type_.bits)


def is_float(type_: Type) -> bool:
    return isinstance(type_, Primitive) and type_.name in FLOAT_BITS


def members(type_: Type) -> tuple[Type, ...] | None:
    """The parts of a struct, an array or a vector; None for a scalar."""
    if isinstance(type_, Struct):
        return type_.fields
    return (type_.element,) * type_.count if isinstance(type_, (Array, Vector)) else None


def _scalars(type_: Type) -> Iterator[Type]:
    if (parts := members(type_)) is None:
        yield type_
    for part in parts or ():
        yield from _scalars(part)


def _slot_bytes(scalar: Type) -> int:
    return 16 if isinstance(scalar, Integer) and scalar.bits > 64 else 8


def _slot_type(scalar: Type) -> str:
    if isinstance(scalar, Integer):
        return f"i{8 * _slot_bytes(scalar)}"
    return "double" if is_float(scalar) else str(scalar)


def pack_number(type_: Type, value: Any) -> bytes:
    """An integer may be given in the signed range or the unsigned: IR does not say which it is."""
    if isinstance(value, ctypes._SimpleCData):
        value = value.value
    try:
        if not isinstance(type_, Integer):
            if isinstance(value, complex) or getattr(value, "shape", ()) != ():
                raise TypeError
            return struct.pack("d", value)
        is_numpy_bool = getattr(getattr(value, "dtype", None), "kind", "") == "b" and not value.ndim
        number: int = operator.index(bool(value) if is_numpy_bool else value)
    except (TypeError, OverflowError, struct.error):
        wanted = "an integer" if isinstance(type_, Integer) else "a real number"
        raise BadArgument(f"must be {wanted} ({type_}), not {type(value).__name__}") from None
    if not fits(type_, number):
        raise BadArgument(f"is {shown(number)}, which does not fit in {type_}")
    return (number % (1 << type_.bits)).to_bytes(_slot_bytes(type_), "little")


class _Body:
    """The instructions that move values between slots and registers."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names = (f"%v{number}" for number in count())
        self.offset = 0

    def add(self, instruction: str) -> str:
        self.lines.append(f"{(name := next(self._names))} = {instruction}")
        return name

    def _slot(self, base: str, scalar: Type) -> str:
        self.offset += _slot_bytes(scalar)
        return self.add(f"getelementptr i8, ptr {base}, i64 {self.offset - _slot_bytes(scalar)}")

    def load(self, type_: Type, base: str) -> str:
        if (parts := members(type_)) is None:
            slot = _slot_type(type_)
            value = self.add(f"load {slot}, ptr {self._slot(base, type_)}, align 1")
            if slot == str(type_):
                return value
            opcode = "fpext" if FLOAT_BITS.get(str(type_), 0) > 64 else "fptrunc"
            return self.add(f"{opcode if is_float(type_) else 'trunc'} {slot} {value} to {type_}")
        value = "poison"
        opcode, index = (
            ("insertelement", "i32 ") if isinstance(type_, Vector) else ("insertvalue", "")
        )
        for i, part in enumerate(parts):
            value = self.add(
                f"{opcode} {type_} {value}, {part} {self.load(part, base)}, {index}{i}"
            )
        return value

    def store(self, type_: Type, value: str, base: str, is_unsigned: bool) -> None:
        if (parts := members(type_)) is None:
            if (slot := _slot_type(type_)) != str(type_):
                opcode = "zext" if is_unsigned or type_ == Integer(1) else "sext"
                if is_float(type_):
                    opcode = "fptrunc" if FLOAT_BITS[str(type_)] > 64 else "fpext"
                value = self.add(f"{opcode} {type_} {value} to {slot}")
            self.lines.append(f"store {slot} {value}, ptr {self._slot(base, type_)}, align 1")
        opcode, index = (
            ("extractelement", "i32 ") if isinstance(type_, Vector) else ("extractvalue", "")
        )
        for i, part in enumerate(parts or ()):
            self.store(part, self.add(f"{opcode} {type_} {value}, {index}{i}"), base, is_unsigned)


# `irlink.method` is a `PyMethodDef` with the flag `METH_O`. Its `self` is the function's address.
_THUNK = """
@irlink.method = constant {{ ptr, ptr, i32, ptr }} {{ ptr @name, ptr @call, i32 8, ptr null }}
@name = private constant [6 x i8] c"thunk\\00"
@no_values = private constant i8 0
@stdout = external global ptr

declare i32 @irlink.guard(ptr, ptr, ptr)
declare void @irlink.report_stop(ptr)
declare void @irlink.watch_interrupts()
declare i32 @fflush(ptr)
declare ptr @PyBytes_AsString(ptr)
declare ptr @PyLong_AsVoidPtr(ptr)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @Py_BuildValue(ptr, ...)
declare ptr @PyBool_FromLong(i64)
declare ptr @PyLong_FromLongLong(i64)
declare ptr @PyFloat_FromDouble(double)

define private void @body(ptr %locals) uwtable {{
  %both = load {{ ptr, ptr }}, ptr %locals
  %target = extractvalue {{ ptr, ptr }} %both, 0
  %frame = extractvalue {{ ptr, ptr }} %both, 1
  {body}
  ret void
}}

define private ptr @call(ptr %address, ptr %bytes) uwtable {{
  %locals = alloca {{ ptr, ptr }}
  %stop = alloca [3 x i64]
  %target = call ptr @PyLong_AsVoidPtr(ptr %address)
  %frame = call ptr @PyBytes_AsString(ptr %bytes)
  %first = insertvalue {{ ptr, ptr }} poison, ptr %target, 0
  %both = insertvalue {{ ptr, ptr }} %first, ptr %frame, 1
  store {{ ptr, ptr }} %both, ptr %locals
  call void @irlink.watch_interrupts()
  %thread = call ptr @PyEval_SaveThread()
  %stopped = call i32 @irlink.guard(ptr @body, ptr %locals, ptr %stop)
  %stdout = load ptr, ptr @stdout
  call i32 @fflush(ptr %stdout)
  call void @PyEval_RestoreThread(ptr %thread)
  %returned = icmp eq i32 %stopped, 0
  br i1 %returned, label %done, label %report
report:
  call void @irlink.report_stop(ptr %stop)
  br label %done
done:
  %integer = load i64, ptr %locals
  %real = load double, ptr %locals
  %result = call ptr {boxed}
  ret ptr %result
}}
"""
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class CallFrame:
    """A function's type, with no names or pointees in it, and how its values travel."""

    def __init__(self, header: FunctionHeader, layout: DataLayout, extra: tuple[Type, ...] = ()):
        """`extra` are the types of the variadic arguments of one call."""
        self._header, self._layout = header, layout
        self.result = VOID if header.result == VOID else self._plain(header.result)
        self._fixed = [self._parameter(each) for each in header.parameters]
        self._passed = [*self._fixed, *map(Parameter, extra)]
        self.parameters = [each.type for each in self._passed]
        is_small = members(self.result) is None and _slot_bytes(self.result) == 8
        # A larger result is written where the frame's last slot points.
        self.result_bytes = 0 if is_small else max(1, sum(map(_slot_bytes, _scalars(self.result))))

    def _plain(self, spelled: Type) -> Type:
        type_ = self._layout.resolve(spelled)
        if isinstance(type_, Pointer):
            return Pointer(type_.address_space)
        if isinstance(type_, Vector):
            fits = not type_.scalable and self._layout.bits(type_) <= _WIDEST_VECTOR
        elif isinstance(type_, Integer):
            fits = type_.bits <= _WIDEST_INTEGER
        elif isinstance(type_, Array):
            fits = type_.count <= _MOST_SCALARS
        else:
            fits = isinstance(type_, Struct) or (is_float(type_) and str(type_) != "ppc_fp128")
        if not fits:
            raise Error(f"'{self._header.name}' has the type '{spelled}', which Python can't pass")
        return type_.map(self._plain)

    def _parameter(self, parameter: Parameter) -> Parameter:
        attributes = parameter.attributes
        if special := attributes.only(NEEDING_OWN_SLOT):
            name = self._header.name
            raise Error(f"'{name}' has a parameter that is '{special}', which Python can't pass")
        kept = list(attributes.only(FLAGS))
        for key in ("byval", "sret"):
            if spelled := attributes.value(key):
                pointee = parse_type(spelled)
                alignment = attributes.value("align") or self._layout.alignment(pointee)
                kept += [f"{key}([{self._layout.size(pointee)} x i8])", f"align {alignment}"]
        return Parameter(self._plain(parameter.type), Attributes(kept))

    def __str__(self) -> str:
        parameters = [*map(str, self.parameters), *["..."] * self._header.variadic]
        return f"{self.result} ({', '.join(parameters)})"

    def quick_packer(self) -> Callable[..., bytes] | None:
        """If all parameters are plain numbers or addresses: what packs them, or else raises."""
        slots = [_QUICK_SLOTS.get(str(each), "") for each in self.parameters]
        is_quick = all(slots) and not self.result_bytes
        return struct.Struct("<" + "".join(slots)).pack if is_quick else None

    def _thunk_text(self) -> str:
        body, header = _Body(), self._header
        passed = [str(p._replace(value=body.load(p.type, "%frame"))) for p in self._passed]
        fixed = [*(str(each.type) for each in self._fixed), *["..."] * header.variadic]
        call = words(
            *("call", header.convention, header.result_attributes.only(FLAGS), self.result),
            f"({', '.join(fixed)}) %target({', '.join(passed)})",
        )
        if self.result == VOID:
            body.lines.append(call)
        else:
            value = body.add(call)
            place = body.load(Pointer(), "%frame") if self.result_bytes else "%locals"
            body.offset = 0
            body.store(self.result, value, place, header.result_attributes.has("zeroext"))
        return _THUNK.format(body="\n  ".join(body.lines), boxed=self._boxed())

    def _boxed(self) -> str:
        """The call that makes a Python object of the result."""
        if self.result == VOID or self.result_bytes:
            return "(ptr, ...) @Py_BuildValue(ptr @no_values)"
        if is_float(self.result):
            return "@PyFloat_FromDouble(double %real)"
        maker = "PyBool_FromLong" if self.result == Integer(1) else "PyLong_FromLongLong"
        return f"@{maker}(i64 %integer)"

    def thunk(self, address: int, use_cache: bool) -> Callable[[bytes], Any]:
        """What makes the call, given the frame. It leaves an exception in `runtime.pending`."""
        interrupts.prepare(use_cache)
        method = runtime.load_support(self._thunk_text(), use_cache)["irlink.method"]
        thunk: Callable[[bytes], Any] = _new_builtin(method, address, None)
        return thunk

    def unpack_result(self, data: bytes) -> Any:
        position = 0

        def take(type_: Type) -> Any:
            nonlocal position
            if (parts := members(type_)) is not None:
                return tuple(map(take, parts))
            slot = data[position : (position := position + _slot_bytes(type_))]
            if is_float(type_):
                return struct.unpack("d", slot)[0]
            number = int.from_bytes(slot, "little", signed=isinstance(type_, Integer))
            return bool(number) if type_ == Integer(1) else number

        return take(self.result)
