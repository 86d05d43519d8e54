"""Spells out the RISC-V ABI that LLVM 22 would infer from a function's features."""

from __future__ import annotations

from collections.abc import Sequence

from irlink.ir.entities import Function
from irlink.ir.metadata import Node
from irlink.ir.upgrades import Behaviour

from .draft import Draft
from .editing import FLAGS, as_module, extend_list, flag_references

# The first LLVM to pass floats in the registers of this feature, if no ABI is named.
_FIRST_TO_INFER = {"d": 15, "f": 18}
_BASES = {"riscv32": "ilp32", "riscv64": "lp64"}


def _float_registers(function: Function) -> str:
    features = (function.attributes.value('"target-features"') or "").split(",")
    if "+e" in features:
        return ""
    return next((letter for letter in _FIRST_TO_INFER if "+" + letter in features), "")


def name_the_abi(draft: Draft, flags: Sequence[str]) -> None:
    (flag,) = flags
    base = _BASES.get(draft.target.architecture)
    if not base:
        return
    with as_module(draft) as module:
        if flag in flag_references(module):
            return
        examples = {_float_registers(function): function for function in module.definitions}
        for letter, function in examples.items():
            if draft.version >= _FIRST_TO_INFER.get(letter, 0):
                continue
            if len(examples) > 1:
                reason = "the module has none, and its functions' features imply different ones"
                draft.refuse(function.offset, flag, reason, _FIRST_TO_INFER[letter])
            else:
                operands = (f"i32 {Behaviour.ERROR:d}", f'!"{flag}"', f'!"{base}{letter}"')
                extend_list(module, FLAGS, [module.metadata.add(Node("", operands))])
