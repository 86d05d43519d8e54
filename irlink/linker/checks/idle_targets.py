"""Finds QIR that names a target and depends on nothing of it, as Guppy's names AArch64."""

from __future__ import annotations

from collections.abc import Iterator

from irlink.ir import Function, Module
from irlink.ir.data_layout import DataLayout
from irlink.ir.qir import PREFIX, is_qir_name
from irlink.ir.syntax.types import Pointer, Type
from irlink.ir.target import Triple
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.inputs.object_names import has_assembly
from irlink.linker.resolution.suspects import target_of

# Machines with 64-bit pointers, little-endian, that lay out the plain types alike.
_ALIKE = ("x86_64", "aarch64", "riscv64", "ppc64le")
# Narrower integers are extended by the caller on some of those, and by the callee on others.
_PASSED_ALIKE = ("void", "i64", "float", "double")
# Words that only code for a particular machine has.
_PARTICULAR = (
    *('"target-cpu"', '"target-features"', '"target-abi"', "va_arg", "llvm.va_start"),
    *("i128", "fp128", "x86_fp80", "vscale", "byval", "sret", "inreg", "addrspace"),
)
_OWN_INTRINSICS = ("llvm.x86.", "llvm.aarch64.", "llvm.arm.", "llvm.riscv.", "llvm.ppc.")


def _is_of_the_usual_kind(unit: InputModule) -> bool:
    triple, text = target_of(unit)
    target, layout = Triple.parse(triple), DataLayout(text)
    is_usual = layout.pointer_bits() == 64 and not layout.big_endian
    return is_usual and target.architecture in _ALIKE and not target.has_short_pointers


def _types_that_cross(function: Function) -> Iterator[Type]:
    """Those that other code must pass as this module does. The QIR functions are made to fit."""
    is_ours = is_qir_name(function.name) or function.name.startswith("llvm.")
    if not is_ours and function.linkage not in ("private", "internal"):
        type_ = function.header.value_type
        yield from (type_.result, *type_.parameters)
        if type_.variadic:
            yield type_


def _is_passed_alike(type_: Type, unit: InputModule) -> bool:
    if str(type_) == "i32":  # which two of those machines extend
        return Triple.parse(target_of(unit)[0]).architecture in ("x86_64", "aarch64")
    return isinstance(type_, Pointer) or str(type_) in _PASSED_ALIKE


def has_idle_target(unit: InputModule) -> bool:
    """Whether it must mean the same on any of the usual 64-bit machines."""
    if not any(name.startswith(PREFIX) for name in unit.symbols):
        return False
    if has_assembly(unit) or not _is_of_the_usual_kind(unit):
        return False
    code = unit.text.replace(target_of(unit)[1], "")
    if any(word in code for word in _PARTICULAR):
        return False
    return not any(name.startswith(_OWN_INTRINSICS) for name in unit.symbols) and all(
        _is_passed_alike(type_, unit)
        for f in unit.module.functions
        for type_ in _types_that_cross(f)
    )


def _without_target(unit: InputModule) -> InputModule:
    module = Module(unit.text)
    for directive in (*module.directives("triple"), *module.directives("datalayout")):
        module.remove(directive)
    return unit.rewritten(str(module))


def without_idle_targets(units: list[InputModule]) -> list[InputModule]:
    """Such inputs take the target of the others."""
    naming = [unit for unit in units if Triple.parse(target_of(unit)[0]).architecture]
    idle = set(filter(has_idle_target, naming))
    decider = next((unit for unit in naming if unit not in idle), next(iter(naming), None))
    if decider is None or not _is_of_the_usual_kind(decider):
        return units
    triple = target_of(decider)[0]
    return [_without_target(u) if u in idle and target_of(u)[0] != triple else u for u in units]
