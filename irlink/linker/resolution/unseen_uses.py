"""The definitions that machine code will use although no IR does, so that a link must keep them."""

from __future__ import annotations

import re

from irlink.ir.mangling import VERBATIM
from irlink.linker.inputs import object_names
from irlink.linker.inputs.back_end_calls import back_end_calls
from irlink.linker.inputs.input_module import InputModule
from irlink.support.options import Options

# The C and C++ libraries call a program's own versions of these, and free what those return.
_ALLOCATOR = re.compile(
    "[mc]alloc|realloc(?:array)?|c?free|free(?:_aligned)?_sized|aligned_alloc|(?:posix_)?memalign"
    "|p?valloc|malloc_usable_size|_Z(?:n[wa][jmy]|d[la]Pv).*"
)
_ONLY_FOR_INLINING = ("available_externally", "linkonce_odr")  # as is placement `new`


def replaced_allocator(units: list[InputModule]) -> set[str]:
    """The program's `malloc`, `operator new` and the like, if libraries can see them."""
    return {
        symbol.name
        for unit in units
        for symbol in unit.summary.symbols
        if _ALLOCATOR.fullmatch(symbol.name)
        if symbol.is_definition and not symbol.is_local
        if symbol.shape.binding.visibility != "hidden"
        if symbol.linkage not in _ONLY_FOR_INLINING
    }


def unseen_uses(units: list[InputModule], options: Options) -> set[str]:
    definitions = [
        symbol for unit in units for symbol in unit.summary.symbols if symbol.is_definition
    ]
    shared = {symbol.name for symbol in definitions if not symbol.is_local}
    used = set(back_end_calls(units, shared))
    for unit in units:
        used.update(object_names.used_in_assembly(unit))
    if options.load:
        from irlink.linker.inputs.native_symbols import native_objects

        for native in native_objects(options.load):
            for name in (*native.needs, *native.weak_needs):
                used.update(shared.intersection((name, VERBATIM + name)))
    return used.intersection(symbol.name for symbol in definitions)
