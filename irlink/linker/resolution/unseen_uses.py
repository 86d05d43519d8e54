"""The definitions that machine code will use although no IR does, so that a link must keep them."""

from __future__ import annotations

from irlink.ir.mangling import VERBATIM
from irlink.linker.inputs import object_names
from irlink.linker.inputs.back_end_calls import back_end_calls
from irlink.linker.inputs.input_module import InputModule
from irlink.support.options import Options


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
