"""What one input offers and needs, as plain data for `irlink inspect`."""

from __future__ import annotations

from typing import Any

from irlink.ir import Function, marks
from irlink.linker.index.summary import Symbol, Trait
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.resolution.resolve import is_shared
from irlink.support.demangle import demangle
from irlink.support.diagnostics import checkpoint
from irlink.transforms.device.ids import collisions, md5_id, realtime_id, source_name
from irlink.transforms.device.marked import device_functions
from irlink.transforms.device.requests import requested_ids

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


def _device_row(function: Function) -> dict[str, Any]:
    """A function that is only marked gets its id from the link."""
    identity = function.attributes.value(marks.FUNCTION_ID)
    is_number = identity and identity.isascii() and identity.isdecimal() and len(identity) <= 20
    return {"name": function.name, "id": int(identity) if identity and is_number else identity}


def _both_ids(name: str) -> dict[str, Any]:
    return {"name": name, "md5": md5_id(name), "fnv1a": realtime_id(name)}


def _device_functions(unit: InputModule) -> list[Function]:
    """Raises if two of them have one id."""
    marked = device_functions(unit.module) if Trait.DEVICE_CALLS in unit.summary.traits else []
    functions = [function for function in marked if not unit.symbols[function.name].shape.is_stub]
    checkpoint(collisions(functions))
    return functions


def _realtime_calls(unit: InputModule) -> list[dict[str, Any]]:
    ids = requested_ids(unit.module) if marks.ACQUIRE_FRAME in unit.symbols else set()
    return [{"id": identity} for identity in sorted(each for each in ids if each is not None)]


def inventory(unit: InputModule) -> dict[str, Any]:
    summary = unit.summary
    shared = [s for s in summary.symbols if is_shared(s) and not s.name.startswith("llvm.")]
    exported = {
        symbol.name
        for symbol in shared
        if symbol.is_definition and symbol.linkage != "available_externally"
    }
    traits, device = summary.traits, _device_functions(unit)
    return {
        "file": unit.name,
        "format": "bitcode" if unit.from_bitcode else "text",
        "triple": summary.directives.get("triple") or None,
        "datalayout": summary.directives.get("datalayout") or None,
        "pointers": _DIALECTS[Trait.TYPED_POINTERS in traits, Trait.OPAQUE_POINTERS in traits],
        "exports": [_row(s) for s in shared if s.name in exported and not s.shape.is_stub],
        "imports": [_row(s) for s in shared if s.name not in exported],
        "stubs": [_row(s) for s in summary.symbols if s.shape.is_stub],
        "device_ids": list(map(_device_row, device)),
        "dispatch_ids": [_both_ids(source_name(function)) for function in device],
        "realtime_calls": _realtime_calls(unit),
    }
