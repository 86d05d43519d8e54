"""Gives one IR name to a symbol that inputs spell in two ways, as `@sum` and `@"\\01sum"`."""

from __future__ import annotations

from irlink.ir.items import Comdat
from irlink.ir.mangling import VERBATIM, usual_name
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.linker.inputs import object_names
from irlink.linker.inputs.input_module import InputModule
from irlink.support.options import Options


def _unite(module: Module, declared: str, kept: str) -> None:
    """Take out a declaration, and let its uses name another global."""
    old, new = module.symbols[declared], module.symbols[kept]
    value = new.reference
    old_type, new_type = (
        module.pointer_to(symbol.header.value_type, symbol.header.address_space or 0)
        for symbol in (old, new)
    )
    if old_type != new_type:
        cast = "bitcast" if old_type.address_space == new_type.address_space else "addrspacecast"
        value = f"{cast} ({new_type} {value} to {old_type})"
    module.remove(old)
    for user in module.users(declared):
        user.text = lexer.replace_references(user.text, {declared: value})


def _rename_comdats(module: Module, names: dict[str, str]) -> None:
    """A comdat goes by its leader's name, or two inputs' copies would both stay."""
    comdats = {comdat.name: comdat for comdat in module.items_of(Comdat)}
    names = {old: new for old, new in names.items() if old in comdats and new not in comdats}
    for symbol in module.symbols.values() if names else ():
        if symbol.header.comdat in names:
            symbol.update(comdat=names[symbol.header.comdat])
    for old, new in names.items():
        comdats[old].text = f"{lexer.spell('$', new)} = comdat {comdats[old].selection}"


def _respelled(unit: InputModule, usual: dict[str, str]) -> InputModule:
    module, names = unit.module.copy(), {}
    for name, new in usual.items():
        ours, twin = unit.symbols[name], unit.symbols.get(new)
        if twin is None:
            names[name] = new
        elif twin.linkage == "available_externally":
            continue  # a header's inline wrapper, which calls the real function by the other name
        elif not ours.is_definition and (twin.is_definition or twin.linkage != "extern_weak"):
            _unite(module, declared=name, kept=new)
        elif not twin.is_definition:
            _unite(module, declared=new, kept=name)
            names[name] = new
    module.rename(names)
    _rename_comdats(module, names)
    return unit.rewritten(str(module))


def with_usual_names(units: list[InputModule], options: Options) -> list[InputModule]:
    """A verbatim name stays as it is unless something knows the symbol by its usual one."""
    known = {*options.roots, *options.undefined}.union(*(unit.symbols for unit in units))
    for unit in units:
        known.update(object_names.used_in_assembly(unit), object_names.defined_in_assembly(unit))
    respelled = []
    for unit in units:
        prefix = object_names.symbol_prefix(unit)
        verbatim = (name for name in unit.symbols if name.startswith(VERBATIM))
        usual = {name: usual_name(name, prefix) for name in verbatim}
        usual = {name: new for name, new in usual.items() if new != name and new in known}
        respelled.append(_respelled(unit, usual) if usual else unit)
    return respelled
