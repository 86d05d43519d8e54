"""Turns paths, bytes and modules into units, telling what each is by its content."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from typing import BinaryIO

from irlink.ir.bitcode.files import MAGICS, single_modules
from irlink.ir.syntax import lexer
from irlink.support import limits, workers
from irlink.support.cache import Cache, key
from irlink.support.diagnostics import (
    Diagnostic,
    Error,
    Location,
    checkpoint,
    emit,
    error,
    remark,
    warning,
)
from irlink.support.options import Options, Source, as_list
from irlink.support.timing import phase

from . import archive
from .formats import ELF, foreign_kind
from .input_module import InputModule

# What rustc keeps in an `.rlib` for its own use.
_RUST_METADATA = ("lib.rmeta", "lib.rmeta-link", "rust.metadata.bin")
_MEMBERS_NAMED = 3
_CHUNK_BYTES = 2**16
# Writing a tiny input's cache entries takes as long as linking it, which shows if there are many.
_TINY_BYTES, _MOST_TINY_CACHED = 2000, 200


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


def _as_utf8(name: str, data: bytes) -> bytes:
    """PowerShell's `>` saves text as UTF-16."""
    if b"\0" not in data[:4]:
        return data
    from json import detect_encoding

    encoding = detect_encoding(data)
    try:
        return data if encoding == "utf-8" else data.decode(encoding).encode()
    except UnicodeError:
        message = f"this starts like text in {encoding.upper()}, but is not"
        raise Error(error(message, Location(name))) from None


def _as_text(name: str, data: bytes) -> bytes:
    data = _as_utf8(name, data)
    if data.find(b'target triple = "amdgpu', 0, _CHUNK_BYTES) < 0:
        return data
    from .newer import with_older_gpu_triple

    return lexer.encode(with_older_gpu_triple(lexer.decode(data)))


def _modules_in(name: str, data: bytes, cache: Cache) -> list[InputModule]:
    """The IR in a file that is no archive. A native file may have none."""
    kind = foreign_kind(data)
    if kind == ELF:
        from .embedded import bitcode_files

        files = [module for file in bitcode_files(name, data) for module in single_modules(file)]
    elif kind:
        files = []
    else:
        files = single_modules(data) if data.startswith(MAGICS) else [_as_text(name, data)]
    units = []
    for number, file in enumerate(files, 1):
        unit = InputModule(name if len(files) == 1 else f"{name}(module {number})", file, cache)
        if kind == ELF:
            unit.container = name, data
        units.append(unit)
    return units


def _not_ir(name: str, data: bytes) -> Error:
    kind = foreign_kind(data) or ""
    notes = ["give a native library to run or build with --load"] if "native" in kind else []
    if kind == ELF:
        from .embedded import is_from_wllvm

        if is_from_wllvm(name, data):
            notes.append(
                "it was built by wllvm or gllvm, so extract-bc or get-bc gives its bitcode"
            )
        else:
            notes.append(
                "it has no embedded bitcode: build it with clang's -fembed-bitcode, "
                "or rustc's -C embed-bitcode=yes"
            )
    return Error(error(f"this is {kind}, not LLVM IR", Location(name), *notes))


def member_path(archive_name: str, member: str) -> str:
    """Where a member of a thin archive is."""
    return os.path.join(os.path.dirname(archive_name) or ".", os.fsdecode(lexer.encode(member)))


def _warn_of_left_out(name: str, kind: str, members: list[str]) -> None:
    if len(members) == 1:
        message = f"this member is {kind}, not IR, so it is left out"
        emit(warning(message, Location(f"{name}({members[0]})")))
        return
    listed = ", ".join(members[:_MEMBERS_NAMED])
    if len(members) > _MEMBERS_NAMED:
        listed += f" and {len(members) - _MEMBERS_NAMED} more"
    message = f"{len(members)} members are each {kind}, not IR, so they are left out"
    emit(warning(message, Location(name), f"they are {listed}"))


def _members(name: str, data: bytes, cache: Cache, is_loaded: bool) -> Iterator[InputModule]:
    """If the archive `is_loaded` as native code too, its ELF members are not left out."""
    left_out: dict[str, list[str]] = {}
    for number, (member, contents) in enumerate(list(archive.members(name, data))):
        if member in _RUST_METADATA:
            continue
        if contents is None:
            contents = read_file(member_path(name, member))[1]
        units = _modules_in(f"{name}({member})", contents, cache)
        if not units and not (is_loaded and foreign_kind(contents) == ELF):
            left_out.setdefault(foreign_kind(contents) or "", []).append(member)
        for unit in units:
            unit.member_number = number
            yield unit
    for kind, members in left_out.items():
        _warn_of_left_out(name, kind, members)


def _identity(source: Source) -> object:
    """Equal for two mentions of one input."""
    return os.path.abspath(source) if isinstance(source, (str, os.PathLike)) else id(source)


def _units_of(
    source: Source, number: int, cache: Cache, whole: dict[object, bool], options: Options
) -> list[InputModule]:
    """`whole` has the archives of `--whole-archive`, each with whether it has been read."""
    name, data = _contents(source, number)
    if not data.startswith((archive.MAGIC, archive.THIN_MAGIC)):
        if units := _modules_in(name, data, cache):
            return units
        raise _not_ir(name, data)
    identity = _identity(source)
    if whole.get(identity):
        return []
    if identity in whole:
        whole[identity] = True
    units = list(_members(name, data, cache, is_loaded=name in options.load))
    for unit in units:
        unit.is_archive_member = identity not in whole
    return units


def _unreadable(bitcode: InputModule, message: str, *notes: str) -> Diagnostic:
    from .newer import blame_bitcode

    return blame_bitcode(error(message, Location(bitcode.name), *notes), bitcode.data)


def _disassemble(units: list[InputModule], jobs: int | None) -> Iterator[Diagnostic]:
    """Have LLVM print each unit, which is bitcode."""
    from irlink.llvm import native

    with workers.Batch(jobs) as batch:
        pending = []
        for unit in units:
            unit.from_bitcode = True
            entry = key("disassembly", unit.data)
            if (cached := unit.cache.get(entry)) is None:
                pending.append((unit, entry))
            else:
                unit.data = cached
        calls = [(unit.data,) for unit, _ in pending]
        tasks = batch.submit_all(native.disassemble, calls)
        for (unit, entry), task in zip(pending, tasks, strict=True):
            try:
                unit.data = task.result()
                unit.cache.put(entry, unit.data)
            except native.Rejected as fault:
                yield _unreadable(unit, fault.message.partition("\n")[0])
            except workers.WorkerDied as fault:
                from .salvage import printed_with_older_coro_end

                if text := printed_with_older_coro_end(unit.data):
                    unit.data = text
                else:
                    message = "damaged bitcode: LLVM stopped while reading it"
                    yield _unreadable(unit, message, fault.reason)


def print_bitcode(
    units: list[InputModule], jobs: int | None, reason: str = "it is bitcode"
) -> None:
    """Give each unit that is bitcode its text instead."""
    bitcode = [unit for unit in units if unit.data.startswith(MAGICS)]
    for unit in bitcode:
        emit(remark(f"LLVM reprints this input, because {reason}", Location(unit.name)))
    if bitcode:
        with phase("print bitcode"):
            checkpoint(_disassemble(bitcode, jobs))


def read_units(sources: Source | list[Source], options: Options) -> list[InputModule]:
    """A unit of text for each input, archive member and override, in that order of appearance."""
    units = read_as_given(sources, options)
    print_bitcode(units, options.jobs)
    return units


def read_as_given(sources: Source | list[Source], options: Options) -> list[InputModule]:
    """As `read_units`, but a unit's data may be bitcode, of one module."""
    cache = Cache(options.cache)
    inputs = as_list(sources)
    whole = dict.fromkeys(map(_identity, options.whole_archive), False)
    placed = set(map(_identity, [*inputs, *options.override])) if whole else set()
    inputs += [source for source in options.whole_archive if _identity(source) not in placed]
    if not inputs:
        raise Error("there is no input")
    units: list[InputModule] = []
    findings: list[Diagnostic] = []
    for number, source in enumerate([*inputs, *options.override], 1):
        try:
            found = _units_of(source, number, cache, whole, options)
        except Error as fault:
            findings += fault.diagnostics
            continue
        for unit in found:
            unit.input_number, unit.is_override = number, number > len(inputs)
        units += found
    if findings:  # damaged bitcode is reported with them
        bitcode = [unit for unit in units if unit.data.startswith(MAGICS)]
        checkpoint([*findings, *_disassemble(bitcode, options.jobs)])
    if not units:
        raise Error("there is nothing to link: no archive has a member that is IR")
    tiny = [unit for unit in units if len(unit.data) < _TINY_BYTES]
    if len(tiny) > _MOST_TINY_CACHED and not options.native:
        no_cache = Cache(False)
        for unit in tiny:
            unit.cache = no_cache
    return units
