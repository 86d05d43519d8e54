"""What one input offers and needs, as plain data for `irlink inspect`."""

from __future__ import annotations

from typing import Any

from irlink.ir import marks
from irlink.ir.syntax.attributes import Attributes
from irlink.linker.index.summary import Symbol, Trait
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.resolution.resolve import is_shared
from irlink.support.demangle import demangle

_DIALECTS = {
    (True, False): "typed",
    (False, True): "opaque",
    (True, True): "mixed",
    (False, False): "none",
}


def _row(symbol: Symbol) -> dict[str, Any]:
    shape = symbol.shape
    return {
        "name": symbol.name,
        "demangled": demangle(symbol.name),
        "kind": shape.kind,
        "linkage": symbol.linkage,
    }


def _device_row(symbol: Symbol) -> dict[str, Any]:
    """A function that is only marked gets its id from the link."""
    identity = Attributes(symbol.shape.marks).value(marks.FUNCTION_ID)
    is_number = identity and identity.isascii() and identity.isdecimal() and len(identity) <= 20
    return {"name": symbol.name, "id": int(identity) if identity and is_number else identity}


def inventory(unit: InputModule) -> dict[str, Any]:
    summary = unit.summary
    shared = [s for s in summary.symbols if is_shared(s) and not s.name.startswith("llvm.")]
    exported = {
        symbol.name
        for symbol in shared
        if symbol.is_definition and symbol.linkage != "available_externally"
    }
    traits = summary.traits
    return {
        "file": unit.name,
        "format": "bitcode" if unit.from_bitcode else "text",
        "triple": summary.directives.get("triple") or None,
        "datalayout": summary.directives.get("datalayout") or None,
        "pointers": _DIALECTS[Trait.TYPED_POINTERS in traits, Trait.OPAQUE_POINTERS in traits],
        "exports": [_row(s) for s in shared if s.name in exported and not s.shape.is_stub],
        "imports": [_row(s) for s in shared if s.name not in exported],
        "stubs": [_row(s) for s in summary.symbols if s.shape.is_stub],
        "device_ids": [
            _device_row(s) for s in summary.symbols if s.shape.marks and not s.shape.is_stub
        ],
    }
