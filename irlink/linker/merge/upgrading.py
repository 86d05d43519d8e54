"""Finds the inputs that LLVM must upgrade alone, by the table in `irlink.ir.upgrades`.

Where an upgrade would do the same to the linked module, the input keeps its older form, so that
the older tools that read the inputs read the result too.
"""

from __future__ import annotations

from collections.abc import Iterator

from irlink.ir import upgrades
from irlink.ir.data_layout import DataLayout, Unsized
from irlink.ir.syntax import lexer
from irlink.ir.syntax.types import Named, Struct
from irlink.linker.inputs import object_names
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.resolution.flags import number
from irlink.support.diagnostics import Diagnostic, warning

Reasons = Iterator[tuple[InputModule, str]]


def _objective_c(units: list[InputModule]) -> Reasons:
    for unit in units:
        names = (flag.name for flag in unit.summary.flags)
        if any(name.startswith(upgrades.OBJECTIVE_C_FLAG_PREFIX) for name in names):
            yield unit, "LLVM upgrades its Objective-C flags"


def _branch_protection(units: list[InputModule]) -> Reasons:
    protections = {
        unit: upgrades.protections_to_copy({flag.name: number(flag) for flag in unit.summary.flags})
        for unit in units
    }
    if len(set(map(tuple, protections.values()))) > 1:
        for unit in filter(protections.get, units):
            if object_names.target(unit).architecture in upgrades.PROTECTED_ARCHITECTURES:
                yield unit, "its branch protection is a module flag, and other inputs have another"


def _annotations(unit: InputModule) -> dict[str, set[str]]:
    """For each function, the annotations that LLVM would move onto it."""
    found: dict[str, set[str]] = {}
    for operand in unit.summary.named_metadata.get(upgrades.NVVM_METADATA, ()):
        if any(f'!"{row.key}"' in operand.meaning for row in upgrades.NVVM_ANNOTATIONS):
            for name in lexer.referenced_names(operand.meaning):
                found.setdefault(name, set()).add(operand.meaning)
    return found


def _nvvm_annotations(units: list[InputModule]) -> Reasons:
    """An annotation goes by name, so that of a copy which loses would reach the winner."""
    annotations = {unit: _annotations(unit) for unit in units}
    annotators: dict[str, list[InputModule]] = {}
    for unit, annotated in annotations.items():
        for name in annotated:
            annotators.setdefault(name, []).append(unit)
    for other in units if annotators else ():
        for name in annotators.keys() & other.symbols.keys():
            symbol, theirs = other.symbols[name], annotations[other].get(name)
            is_kernel = upgrades.KERNEL_CONVENTION in symbol.shape.signature
            if not symbol.is_local and (symbol.is_definition or is_kernel or theirs):
                for unit in annotators[name]:
                    if annotations[unit][name] != theirs:
                        yield unit, f"another input describes the NVVM function '{name}' otherwise"


def reasons_to_upgrade(units: list[InputModule]) -> dict[InputModule, str]:
    kinds = (_objective_c, _branch_protection, _nvvm_annotations)
    return dict(reason for kind in kinds for reason in kind(units))


def _placement(layout: DataLayout, name: str) -> object:
    body = layout.resolve(Named(name))
    try:
        return (layout.offsets(body), layout.size(body)) if isinstance(body, Struct) else None
    except Unsized:
        return None


def moved_fields(unit: InputModule, layout: str) -> Diagnostic | None:
    """A warning if a struct of this input is laid out otherwise under the link's newer layout."""
    own = unit.summary.directives.get("datalayout", "")
    if "i128:" in own or "i128:" not in layout or not own:
        return None
    for entry in unit.summary.types:
        if "i128" in entry.body:
            older, newer = (DataLayout(text, unit.module.resolve) for text in (own, layout))
            if _placement(older, entry.name) != _placement(newer, entry.name):
                return warning(
                    f"the type '{entry.name}' changes, as 'i128' is now aligned to 16 bytes",
                    unit.locate_offset(unit.module.types[entry.name].offset),
                    "this module has an older LLVM's data layout, and the link has a newer one",
                    "offsets and sizes that its compiler worked out may be wrong: compile it again",
                )
    return None
