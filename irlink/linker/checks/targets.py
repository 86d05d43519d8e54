"""Reads target triples, and finds inputs that were made for different machines."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from irlink.ir.target import Triple
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.resolution.suspects import target_of
from irlink.support.diagnostics import Diagnostic, Location, Note, error, warning

# What a triple implies, for a module that has no data layout of its own.
_POINTER_BITS = {
    **dict.fromkeys(("x86_64", "aarch64", "riscv64", "ppc64le", "nvptx64", "wasm64"), 64),
    **dict.fromkeys(("x86", "arm", "aarch64_32", "riscv32", "nvptx", "wasm32"), 32),
}
_LIBDEVICE_TRIPLES = ("nvptx64-nvidia-gpulibs", "nvptx-unknown-unknown")
_FATAL = ("architecture", "endianness", "pointer size")


class _Setting(NamedTuple):
    value: str
    directive: str  # "triple" or "datalayout"
    field: str  # the part of the directive that says so; "" if it is the default


def _layout_settings(layout: str) -> Iterator[tuple[str, _Setting]]:
    yield "endianness", _Setting("little-endian", "datalayout", "")
    yield "pointer size", _Setting("64 bits", "datalayout", "")
    for field in filter(None, layout.split("-")):
        head, *numbers = field.split(":")
        kind, which = head[:1], head[1:].lstrip("ue").partition("(")[0].lstrip("0")
        if head in ("e", "E"):
            what, value = "endianness", "big-endian" if head == "E" else "little-endian"
        elif kind == "p" and numbers:
            what = f"pointer size in address space {which}" if which else "pointer size"
            value = f"{numbers[0]} bits"
        elif kind in ("i", "f") and numbers:
            what, value = f"alignment of {head}", f"{numbers[0]} bits"
        else:
            continue
        yield what, _Setting(value, "datalayout", field)


def _settings(text: str, layout: str) -> dict[str, _Setting]:
    """What a module says about its machine. What it leaves unsaid agrees with anything."""
    triple, name = Triple.parse(text), text.partition("-")[0]
    settings = {}
    if triple.architecture:
        settings["architecture"] = _Setting(triple.architecture, "triple", name)
    if triple.system:
        settings["operating system"] = _Setting(triple.system, "triple", "")
    if bits := _POINTER_BITS.get(triple.architecture):
        bits = 32 if triple.has_short_pointers else bits
        settings["endianness"] = _Setting("little-endian", "triple", name)
        settings["pointer size"] = _Setting(f"{bits} bits", "triple", name)
    if layout:
        settings.update(_layout_settings(layout))
    return settings


def _is_libdevice(unit: InputModule) -> bool:
    """NVIDIA's one library serves every NVPTX target, whatever it says of its own."""
    directives = unit.summary.directives
    names = (unit.name, directives.get("source_filename", ""))
    return directives.get("triple") in _LIBDEVICE_TRIPLES or any(
        os.path.basename(name).startswith("libdevice.") for name in names
    )


def _locate(unit: InputModule, setting: _Setting) -> Location:
    source = unit.original or unit
    found = source.module.directives(setting.directive)
    if not found:
        return Location(unit.name)
    within = max(0, found[-1].text.find(setting.field, found[-1].text.find('"')))
    return source.locate_offset(found[-1].offset + within)


def _spell(setting: _Setting) -> str:
    is_plain = setting.field in ("", setting.value)
    return setting.value if is_plain else f"{setting.value} ('{setting.field}')"


def _difference(
    what: str, unit: InputModule, ours: _Setting, other: InputModule, theirs: _Setting
) -> Diagnostic:
    given = other.summary.directives[theirs.directive]
    return (error if what.startswith(_FATAL) else warning)(
        f"the {what} is {_spell(ours)} here, but {_spell(theirs)} in {other.name}",
        _locate(unit, ours),
        f"this module's {ours.directive} is '{unit.summary.directives[ours.directive]}'",
        Note(f"that module's {theirs.directive} is '{given}'", _locate(other, theirs)),
    )


def conflicts(units: list[InputModule]) -> list[tuple[Diagnostic, InputModule, InputModule]]:
    """Each difference, with the unit that brings it and the earlier one that it contradicts."""
    targets = {unit: target_of(unit) for unit in units}
    if any(
        Triple.parse(triple).is_nvptx and not _is_libdevice(u) for u, (triple, _) in targets.items()
    ):
        targets = {unit: target for unit, target in targets.items() if not _is_libdevice(unit)}
    known: dict[str, tuple[InputModule, _Setting]] = {}
    found = []
    for unit, target in targets.items():
        settings = _settings(*target)
        differing = [
            what
            for what, setting in settings.items()
            if known.setdefault(what, (unit, setting))[1].value != setting.value
        ]
        # The rest follows from another architecture, and only distracts from any other error.
        fatal = [what for what in differing if what.startswith(_FATAL)]
        for what in fatal[:1] if "architecture" in fatal else fatal or differing:
            difference = _difference(what, unit, settings[what], *known[what])
            found.append((difference, unit, known[what][0]))
    return found
