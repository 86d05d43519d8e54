"""What a kernel executable holds, read and checked without running any of it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from irlink import driver
from irlink.ir.bitcode.files import MAGICS
from irlink.ir.entities import Alias, Function, Symbol
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.abi_attributes import IN_MEMORY, ROLES
from irlink.ir.syntax.cursor import global_named
from irlink.ir.syntax.types import PTR, VOID, FunctionType, opaque
from irlink.linker.inputs import archive
from irlink.linker.inputs.reading import read_file
from irlink.support.demangle import describe
from irlink.support.diagnostics import Diagnostic, Error, Location, Note, checkpoint, error
from irlink.support.options import Options

from .container import decode

ENTRY_TYPE = FunctionType(VOID, (PTR,) * 5)
_WANTED = (
    "an entry point is 'void (ptr bindings, ptr push_constants, ptr workgroup_id, "
    "ptr workgroup_count, ptr workgroup_size)'"
)
# With `sret` or `byref` a pointer still travels in its usual register.
_OTHER_WAYS_TO_PASS = {*IN_MEMORY, *ROLES, "inreg"} - {"sret", "byref"}

ExecutableSource = str | os.PathLike[str] | bytes | bytearray | memoryview


class Contents(NamedTuple):
    entry_points: tuple[str, ...]
    module: Module
    is_bitcode: bool
    module_bytes: int


def behind_aliases(module: Module, symbol: Symbol | None) -> Symbol | None:
    while isinstance(symbol, Alias) and symbol.header.keyword == "alias":
        symbol = module.symbols.get(global_named(symbol.header.target) or "")
    return symbol


def _signature_fault(symbol: Symbol | None) -> str | None:
    if symbol is None or not isinstance(symbol.header.value_type, FunctionType):
        return "it is not a function"
    if opaque(symbol.header.value_type) != ENTRY_TYPE:
        return f"its type is '{symbol.header.value_type}'"
    if isinstance(symbol, Function):
        if symbol.header.convention:
            return f"its calling convention is '{symbol.header.convention}', not C's"
        for number, parameter in enumerate(symbol.header.parameters, 1):
            if special := parameter.attributes.only(_OTHER_WAYS_TO_PASS):
                return f"parameter {number} is passed as '{special}'"
    return None


def entry_point_faults(module: Module, names: Sequence[str]) -> Iterator[Diagnostic]:
    """Those that can't be found, and those of the wrong type. The module must be valid."""
    for name in dict.fromkeys(names):
        symbol = None if name.startswith(lexer.UNNAMED) else module.symbols.get(name)
        missing = f"the entry point {describe(name)} can't be found"
        if symbol is None:
            from difflib import get_close_matches

            near = get_close_matches(name, [each.name for each in module.definitions], 1)
            hints = (f"did you mean {describe(each)}?" for each in near)
            yield error(missing, Location(module.name), *hints)
        elif not symbol.is_definition or symbol.linkage == "available_externally":
            yield error(f"{missing}: it is only declared", symbol.location)
        elif symbol.binding.is_local:
            yield error(f"{missing}: it is local to its module", symbol.location)
        elif fault := _signature_fault(behind_aliases(module, symbol)):
            message = f"the entry point {describe(name)} has the wrong signature: {fault}"
            yield error(message, symbol.location, _WANTED)


def _read_module(data: bytes, name: str, options: Options) -> Module:
    if data.startswith((archive.MAGIC, archive.THIN_MAGIC)):
        raise Error(error("this is an archive, not one module", Location(name)))
    return driver.read_one(Module(lexer.decode(data), name), options)


def read_contents(source: ExecutableSource, options: Options) -> Contents:
    """Makes each of IREE's refusals, in its order. Nothing refers to `source` afterwards."""
    if isinstance(source, (str, os.PathLike)):
        name, data = read_file(source)
    else:
        try:
            with memoryview(source) as view:
                name, data = "<bytes>", view.tobytes()
        except TypeError:
            kind = type(source).__name__
            raise Error(f"a kernel executable must be a path or bytes, not {kind}") from None
    entry_points, code = decode(data, name)
    try:
        module = _read_module(code, f"{name}(module)", options)
    except Error as fault:
        note = Note("the IR in this kernel executable does not parse or is invalid", Location(name))
        raise Error(*(d._replace(notes=(*d.notes, note)) for d in fault.diagnostics)) from None
    checkpoint(entry_point_faults(module, entry_points))
    return Contents(tuple(entry_points), module, code.startswith(MAGICS), len(code))
