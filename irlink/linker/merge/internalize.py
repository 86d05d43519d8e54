"""Makes definitions local by LLVM's rules: with `--internalize` those that came from any input but
the first, and with `--export` all but the exports."""

from __future__ import annotations

from collections import Counter

from irlink.ir.items import Comdat
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.target import Triple
from irlink.linker.resolution.resolve import Resolution

# Code generation adds uses of these by name.
_ALWAYS_EXPORTED = ("__stack_chk_fail", "__stack_chk_guard", "__ssp_canary_word")

# An optimiser may drop an unused definition with one of these linkages.
_AS_A_ROOT = {"linkonce": "weak", "linkonce_odr": "weak_odr"}
_AS_AN_EXPORT = {"private": "external", "internal": "external", **_AS_A_ROOT}


def internalized(resolution: Resolution) -> set[str]:
    """The shared names that the linked program does not export."""
    if not resolution.options.makes_local:
        return set()
    exported = {*_ALWAYS_EXPORTED, *resolution.roots}
    for part in resolution.entries.get("llvm.used", ()):
        exported |= lexer.referenced_names(part.unit.text_of(part.symbol))
    definitions = [entry for name in resolution.winners if (entry := resolution.definition(name))]
    for unit, symbol, _ in definitions:
        is_spared = (
            unit in resolution.first_input or symbol.shape.binding.dll_storage == "dllexport"
        )
        if (
            (is_spared and not resolution.options.export)
            or symbol.name.startswith("llvm.")
            or symbol.shape.is_stub  # a local stub could never yield to the real function
            or getattr(unit.header(symbol), "externally_initialized", False)
        ):
            exported.add(symbol.name)
    pinned = {e.symbol.comdat for e in definitions if e.symbol.name in exported} - {None}
    names = {e.symbol.name for e in definitions if e.symbol.comdat not in pinned}
    return names - exported


def keep_roots(module: Module, resolution: Resolution) -> None:
    """No optimiser sees that an export is used, or what only assembly or native code calls."""
    for name in resolution.roots & module.symbols.keys():
        symbol = module.symbols[name]
        kept_as = _AS_AN_EXPORT if name in resolution.exports else _AS_A_ROOT
        if linkage := kept_as.get(symbol.linkage):
            symbol.update(binding=symbol.binding.with_linkage(linkage))


def internalize(module: Module, resolution: Resolution) -> None:
    names = internalized(resolution) & module.symbols.keys()
    members = Counter(symbol.header.comdat for symbol in module.symbols.values())
    shared_comdats = set()
    for name in names:
        symbol = module.symbols[name]
        symbol.update(binding=symbol.binding.with_linkage("internal"))
        if (comdat := symbol.header.comdat) is not None and members[comdat] == 1:
            symbol.update(comdat=None)
        elif comdat is not None:
            shared_comdats.add(comdat)
    # The group still ties its members together, but must not yield to another of its name.
    for item in module.items_of(Comdat):
        if item.name in shared_comdats and not Triple.parse(module.triple).is_wasm:
            item.text = f"{lexer.spell('$', item.name)} = comdat nodeduplicate"
