"""Writes the handler that serves CUDA-Q's requests: `void (ptr rx_slot, ptr tx_slot, i64 size)`.

A slot starts with 24 bytes: `u32` magic, `u32` id or status, `u32` length of the payload, and 12
bytes that the response echoes. Nothing in a request is trusted. Each field is shown to lie within
the payload before it is read, and is read once. The callee sees copies, so slots need no alignment
and may be one and the same.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from irlink.abi.prototypes import Unprovable
from irlink.ir import Function
from irlink.ir.syntax.headers import words
from irlink.ir.syntax.lexer import spell
from irlink.support.demangle import describe
from irlink.support.diagnostics import Diagnostic, Location, Note, checkpoint, error

from .code import Callee, definition
from .ids import function_id, md5_id, realtime_id, source_name
from .signatures import (
    BOOL,
    COUNT,
    Declaration,
    Elements,
    Number,
    Signature,
    read_signature,
    refusal,
    signature_of,
)

_REQUEST_MAGIC, _RESPONSE_MAGIC, _HEADER_SIZE = 0x43555152, 0x43555153, 24
_LONGEST_PAYLOAD = 2**32 - 1
_SERVER_PARAMETERS = "ptr %request, i64 %length, ptr %response, i64 %capacity, ptr %written"


class Status(IntEnum):
    """CUDA-Q's."""

    SUCCESS = 0
    INVALID_ARGUMENT = 1
    NOT_INITIALISED = 2
    CUDA_ERROR = 3
    TIMEOUT = 4
    RESPONSE_TOO_LARGE = 5
    REMOTE_ERROR = 6


class Served(NamedTuple):
    """A function that a handler calls."""

    name: str
    ids: frozenset[int]
    callee: Callee
    location: Location | None

    @classmethod
    def function(cls, function: Function, declaration: Declaration | None) -> Served:
        name, given = source_name(function), function_id(function)
        try:
            signature = _with_one_response(signature_of(function, declaration))
        except Unprovable as fault:
            raise refusal(name, function.location, declaration or function.header, fault) from None
        is_number = given.isascii() and given.isdecimal() and len(given) <= 10
        identity = int(given) if is_number and int(given) < 2**32 else md5_id(name)
        callee = Callee.of(function.header, signature, function.module)
        return cls(name, frozenset((identity, realtime_id(name))), callee, function.location)

    @classmethod
    def elsewhere(cls, name: str, declaration: Declaration, takes_spans: bool = False) -> Served:
        """One in a library, or in Python, of which the inputs have only the declaration."""
        try:
            signature = _with_one_response(read_signature(declaration.text))
        except Unprovable as fault:
            raise refusal(name, declaration.location, declaration, fault) from None
        signature = signature.with_spans() if takes_spans else signature
        callee = Callee.of(signature.header(name), signature, None)
        return cls(name, frozenset((md5_id(name), realtime_id(name))), callee, declaration.location)


def _with_one_response(signature: Signature) -> Signature:
    outputs = sum(vector.is_output for vector in signature.vectors.values())
    if outputs + (signature.result is not None) > 1:
        raise Unprovable("a response holds its result or one vector that is not const, and no more")
    return signature


def _require(label: str, condition: str, otherwise: str = "invalid") -> Iterator[str]:
    yield f"%is.{label} = {condition}"
    yield f"br i1 %is.{label}, label %{label}, label %{otherwise}"
    yield f"{label}:"


def _field(name: str, cursor: str, number: Number) -> Iterator[str]:
    """Load `%NAME` from the next aligned place, which ends at `%NAME.end`."""
    yield f"%{name}.padded = add i64 {cursor}, {number.size - 1}"
    yield f"%{name}.start = and i64 %{name}.padded, {-number.size}"
    yield f"%{name}.end = add i64 %{name}.start, {number.size}"
    yield from _require(f"{name}.inside", f"icmp ule i64 %{name}.end, %length")
    yield f"%{name}.at = getelementptr i8, ptr %request, i64 %{name}.start"
    if number.type == BOOL:
        yield f"%{name}.byte = load volatile i8, ptr %{name}.at"
        yield f"%{name} = trunc i8 %{name}.byte to i1"
    else:  # volatile, so that a slot which changes meanwhile can't undo a check
        yield f"%{name} = load volatile {number.type}, ptr %{name}.at, align 1"


def _extent(i: int, vector: Elements) -> Iterator[str]:
    """`%bytesN` on the wire. The count is bounded first, so that no sum can overflow."""
    bounded = f"icmp ule i64 %count{i}, {8 * _LONGEST_PAYLOAD}"
    yield from _require(f"bounded{i}", bounded, "too_large" if vector.is_output else "invalid")
    yield f"%bits{i} = mul i64 %count{i}, {vector.number.bits}"
    yield f"%bits{i}.padded = add i64 %bits{i}, 7"
    yield f"%bytes{i} = lshr i64 %bits{i}.padded, 3"


def _checked_request(signature: Signature) -> Iterator[str]:
    """Load the numbers and counts. Past these lines the request has just the length they imply."""
    cursor = "0"
    for i, kind in enumerate(signature.parameters):
        if isinstance(kind, Number):
            yield from _field(f"a{i}", cursor, kind)
            cursor = f"%a{i}.end"
            continue
        yield from _field(f"count{i}", cursor, Number(COUNT))
        yield from _extent(i, kind)
        cursor = f"%count{i}.end"
        if not kind.is_output:
            yield f"%elements{i}.end = add i64 {cursor}, %bytes{i}"
            cursor = f"%elements{i}.end"
    yield from _require("exact", f"icmp eq i64 {cursor}, %length")


def _copy(vector: Elements, i: int, target: str, source: str, for_bools: str) -> str:
    if vector.number.type == BOOL:
        return f"call void @irlink.device.{for_bools}(ptr {target}, ptr {source}, i64 %count{i})"
    return f"%{for_bools}ed{i} = call ptr @memmove(ptr {target}, ptr {source}, i64 %bytes{i})"


def _unpacked_vectors(signature: Signature) -> Iterator[str]:
    """`%dataN` for each, all in the one allocation `%memory`. An output starts as zeros."""
    offsets, total = {}, "16"  # never nothing, for which calloc may give null
    for i, vector in signature.vectors.items():
        offsets[i] = total
        yield f"%size{i} = mul i64 %count{i}, {vector.number.size}"
        yield f"%size{i}.padded = add i64 %size{i}, 15"
        yield f"%room{i} = and i64 %size{i}.padded, -16"
        yield f"%total{i} = add i64 {total}, %room{i}"
        total = f"%total{i}"
    yield f"%memory = call ptr @calloc(i64 {total}, i64 1)"
    yield from _require("allocated", "icmp ne ptr %memory, null", "failed")
    for i, vector in signature.vectors.items():
        yield f"%data{i} = getelementptr i8, ptr %memory, i64 {offsets[i]}"
        if not vector.is_output:
            yield f"%elements{i} = getelementptr i8, ptr %request, i64 %count{i}.end"
            yield _copy(vector, i, f"%data{i}", f"%elements{i}", "unpack")


def _server(callee: Callee) -> Iterator[str]:
    """The body of the function that serves one id, and returns the status."""
    signature, result = callee.signature, callee.signature.result
    outputs = {i: vector for i, vector in signature.vectors.items() if vector.is_output}
    size = next((f"%bytes{i}" for i in outputs), str(result.size if result else 0))
    yield from callee.slots()
    yield from _checked_request(signature)
    yield from _require("roomy", f"icmp ule i64 {size}, %capacity", "too_large")
    if signature.vectors:
        yield from _unpacked_vectors(signature)
    yield from callee.call()
    for i, vector in outputs.items():
        yield _copy(vector, i, "%response", f"%data{i}", "pack")
    if result and result.type == BOOL:
        yield from ("%result.byte = zext i1 %result to i8", "store i8 %result.byte, ptr %response")
    elif result:
        yield f"store {result.type} %result, ptr %response, align 1"
    if signature.vectors:
        yield "call void @free(ptr %memory)"
    yield from ("br i1 %kept_sizes, label %done, label %failed", "done:")
    yield from (f"store i64 {size}, ptr %written", f"ret i32 {Status.SUCCESS}")
    yield from ("invalid:", f"ret i32 {Status.INVALID_ARGUMENT}")
    yield from ("too_large:", f"ret i32 {Status.RESPONSE_TOO_LARGE}")
    yield from ("failed:", f"ret i32 {Status.REMOTE_ERROR}")


def _handler(functions: Sequence[Served]) -> Iterator[str]:
    yield from ("%written = alloca i64", "store i64 0, ptr %written")
    yield from _require("whole_header", f"icmp uge i64 %size, {_HEADER_SIZE}", "short")
    for name, type_, offset in (
        ("magic", 32, 0),
        ("id", 32, 4),
        ("given", 32, 8),
        ("echo", 96, 12),
    ):
        yield f"%{name}.at = getelementptr i8, ptr %rx, i64 {offset}"
        yield f"%{name} = load volatile i{type_}, ptr %{name}.at, align 1"
    yield "%length = zext i32 %given to i64"
    yield f"%room = sub i64 %size, {_HEADER_SIZE}"
    yield f"%is.vast = icmp ugt i64 %room, {_LONGEST_PAYLOAD}"
    yield f"%capacity = select i1 %is.vast, i64 {_LONGEST_PAYLOAD}, i64 %room"
    yield f"%request = getelementptr i8, ptr %rx, i64 {_HEADER_SIZE}"
    yield f"%response = getelementptr i8, ptr %tx, i64 {_HEADER_SIZE}"
    yield from _require("known_magic", f"icmp eq i32 %magic, {_REQUEST_MAGIC}")
    yield from _require("inside", "icmp ule i64 %length, %room")
    yield "switch i32 %id, label %unknown ["
    for n, function in enumerate(functions):
        yield from (f"  i32 {identity}, label %serve{n}" for identity in sorted(function.ids))
    yield "]"
    statuses = [f"[ {Status.INVALID_ARGUMENT}, %invalid ]", f"[ {Status.REMOTE_ERROR}, %unknown ]"]
    for n, function in enumerate(functions):
        yield f"serve{n}:"
        yield f"%status{n} = call i32 {_server_name(function)}({_SERVER_PARAMETERS})"
        yield "br label %respond"
        statuses.append(f"[ %status{n}, %serve{n} ]")
    yield from ("invalid:", "br label %respond", "unknown:", "br label %respond", "respond:")
    yield f"%status = phi i32 {', '.join(statuses)}"
    yield from ("%long = load i64, ptr %written", "%returned = trunc i64 %long to i32")
    for offset, value in ((12, "i96 %echo"), (8, "i32 %returned")):
        yield f"%tx{offset} = getelementptr i8, ptr %tx, i64 {offset}"
        yield f"store {value}, ptr %tx{offset}, align 1"
    yield from ("br label %sign", "short:")
    yield from _require("room_for_status", "icmp uge i64 %size, 8", "done")
    yield from ("br label %sign", "sign:")
    yield f"%final = phi i32 [ %status, %respond ], [ {Status.INVALID_ARGUMENT}, %room_for_status ]"
    yield from ("%tx4 = getelementptr i8, ptr %tx, i64 4", "store i32 %final, ptr %tx4, align 1")
    yield from (f"store i32 {_RESPONSE_MAGIC}, ptr %tx, align 1", "br label %done")
    yield from ("done:", "ret void")


def _server_name(function: Served) -> str:
    return spell("@", f"irlink.device.serve.{function.name}")


def _collisions(functions: Sequence[Served]) -> Iterator[Diagnostic]:
    """One handler takes both kinds of id, so even one's MD5 may not be another's FNV-1a."""
    holders: dict[int, Served] = {}
    for function in functions:
        for identity in sorted(function.ids):
            if (first := holders.setdefault(identity, function)) is not function:
                both = f"{describe(function.name)} and {describe(first.name)}"
                place = Note(f"{describe(first.name)} is here", first.location)
                message = f"{both} have the same device id, {identity}"
                yield error(message, function.location, place, "rename one of them")


def handler_code(name: str, functions: Sequence[Served], linkage: str = "") -> str:
    """The handler and its servers, for `add_code`."""
    checkpoint(_collisions(functions))
    header = words("define", linkage, f"void {spell('@', name)}(ptr %rx, ptr %tx, i64 %size)")
    parts = [definition(header, _handler(functions))]
    for function in functions:
        header = f"define internal i32 {_server_name(function)}({_SERVER_PARAMETERS})"
        parts.append(definition(header, _server(function.callee)))
    return "\n\n".join(parts)
