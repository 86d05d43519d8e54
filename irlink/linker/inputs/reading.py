"""Turns paths, bytes and modules into units, telling text, bitcode and archives by content."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import BinaryIO

from irlink.llvm import native
from irlink.support import limits, workers
from irlink.support.cache import Cache, key
from irlink.support.diagnostics import Diagnostic, Error, Location, checkpoint, emit, error, warning
from irlink.support.options import Options, Source, as_list

from . import archive
from .input_module import InputModule

_NOT_IR = {
    b"\x7fELF": "a native ELF file",
    b"\xcf\xfa\xed\xfe": "a native Mach-O file",
    b"\xff\xfe": "UTF-16 text",
    b"\xfe\xff": "UTF-16 text",
}
_CHUNK_BYTES = 2**16


def _too_large(name: str) -> Error:
    message = f"this input is larger than {limits.INPUT_BYTES >> 20} MB, the limit"
    return Error(error(message, Location(name)))


def _read_stream(name: str, stream: BinaryIO, size: int) -> bytes:
    if size > limits.INPUT_BYTES:
        raise _too_large(name)
    chunks, total = [], 0
    while chunk := stream.read(max(size - total, _CHUNK_BYTES)):  # a pipe has no size
        chunks.append(chunk)
        total += len(chunk)
        if total > limits.INPUT_BYTES:
            raise _too_large(name)
    return b"".join(chunks)


def read_file(path: str | os.PathLike[str]) -> tuple[str, bytes]:
    """A file's name for diagnostics, and its contents. `-` is standard input."""
    name = os.fspath(path)
    try:
        if name == "-":
            return "<stdin>", _read_stream("<stdin>", sys.stdin.buffer, 0)
        with open(name, "rb") as file:
            return name, _read_stream(name, file, os.fstat(file.fileno()).st_size)
    except (OSError, ValueError) as fault:
        looks_like_ir = "\n" in name
        raise Error(
            error(
                f"cannot read this file: {getattr(fault, 'strerror', None) or fault}",
                Location(name[:60] if looks_like_ir else name),
                *["a string is taken as a path; pass IR as irlink.parse(text)"] * looks_like_ir,
            )
        ) from None


def _contents(source: Source, number: int) -> tuple[str, bytes]:
    if isinstance(source, (str, os.PathLike)):
        return read_file(source)
    if isinstance(source, (bytes, bytearray, memoryview)):
        name, data = f"<input {number}>", bytes(source)
    elif hasattr(source, "source"):
        name, data = source.name, bytes(source)  # type: ignore[union-attr, arg-type]
    else:
        from irlink.llvm.llvmlite_modules import name_and_text

        if not (found := name_and_text(source)):
            kind = f"{type(source).__module__}.{type(source).__name__}".removeprefix("builtins.")
            raise Error(f"an input must be a path, bytes or a Module (or llvmlite's), not {kind}")
        name, data = found[0] or f"<input {number}>", found[1].encode()
    if len(data) > limits.INPUT_BYTES:
        raise _too_large(name)
    return name, data


def _foreign_kind(data: bytes) -> str | None:
    if data[4:8] == b"LLVM" and b"\0" in data[:4]:
        return "a kernel executable"
    return next((kind for magic, kind in _NOT_IR.items() if data.startswith(magic)), None)


def _members(name: str, data: bytes, cache: Cache) -> Iterator[InputModule]:
    for member, contents in list(archive.members(name, data)):
        if contents is None:
            contents = read_file(os.path.join(os.path.dirname(name) or ".", member))[1]
        unit = InputModule(f"{name}({member})", contents, cache)
        unit.is_archive_member = True
        if kind := _foreign_kind(contents):
            emit(warning(f"this member is {kind}, not IR, so it is left out", Location(unit.name)))
        else:
            yield unit


def _units_of(source: Source, number: int, cache: Cache) -> list[InputModule]:
    name, data = _contents(source, number)
    if data.startswith((archive.MAGIC, archive.THIN_MAGIC)):
        return list(_members(name, data, cache))
    if kind := _foreign_kind(data):
        hint = "give a native library to run or build with --load"
        notes = [hint] if "native" in kind else ["save it as UTF-8"] if "UTF" in kind else []
        raise Error(error(f"this is {kind}, not LLVM IR", Location(name), *notes))
    return [InputModule(name, data, cache)]


def _disassemble(units: list[InputModule], jobs: int | None) -> Iterator[Diagnostic]:
    """Have LLVM print each unit that is bitcode."""
    with workers.Batch(jobs) as batch:
        pending = []
        for unit in units:
            unit.from_bitcode = True
            entry = key("disassembly", unit.data)
            if (cached := unit.cache.get(entry)) is None:
                pending.append((unit, entry))
            else:
                unit.data = cached
        largest = max((len(unit.data) for unit, _ in pending), default=0)
        calls = [(unit.data,) for unit, _ in pending]
        tasks = batch.submit_all(native.disassemble, calls, limits.seconds_to_read(largest))
        for (unit, entry), task in zip(pending, tasks, strict=True):
            try:
                unit.data = task.result()
                unit.cache.put(entry, unit.data)
            except native.Rejected as fault:
                yield error(fault.message.partition("\n")[0], Location(unit.name))
            except workers.WorkerDied as fault:
                message = "damaged bitcode: LLVM stopped while reading it"
                yield error(message, Location(unit.name), fault.reason)


def read_units(sources: Source | list[Source], options: Options) -> list[InputModule]:
    """A unit for each input, archive member and override, in that order of appearance."""
    cache = Cache(options.cache)
    inputs = as_list(sources)
    if not inputs:
        raise Error("there is no input")
    units: list[InputModule] = []
    findings: list[Diagnostic] = []
    for number, source in enumerate([*inputs, *options.override], 1):
        try:
            found = _units_of(source, number, cache)
        except Error as fault:
            findings += fault.diagnostics
            continue
        for unit in found:
            unit.is_override = number > len(inputs)
        units += found
    bitcode = [unit for unit in units if unit.data.startswith(native.BITCODE_MAGICS)]
    checkpoint([*findings, *_disassemble(bitcode, options.jobs)])
    if not units:
        raise Error("there is nothing to link: no archive has a member that is IR")
    return units
