"""Keeps each function's branch protection on ARM, by LLVM's upgrade table, and its stack probes.

Before LLVM 19 an attribute had the value "true" or "false", and a function without it followed the
module's flag. From 19 on only the attribute's presence counts. LLVM 22 reads both forms.
"""

from __future__ import annotations

from collections.abc import Sequence

from irlink.ir.constant import Constant
from irlink.ir.data_layout import Unsized
from irlink.ir.entities import Function
from irlink.ir.module import Module
from irlink.ir.syntax.attributes import Attributes, string_attribute
from irlink.ir.upgrades import (
    FLAG_WAS_COPIED,
    PROTECTED_ARCHITECTURES,
    PROTECTION_FLAGS,
    ProtectionFlag,
    protections_to_copy,
)

from .draft import Draft
from .editing import as_module, flag_number, flag_references, set_flag

_OFF = {"sign-return-address": "none", "sign-return-address-key": "a_key"}
_SIGILS = "@%$c"  # a string after one of these is a name or data
_GUARDED_STACK = "guarded-control-stack"
# A `GNU_PROPERTY_AARCH64_FEATURE_1_AND` with the bit for GCS. Linkers join an object's notes.
_GUARDED_STACK_NOTE = (
    r".pushsection .note.gnu.property,\22a\22,@note; .p2align 3; .word 4, 16, 5; "
    r".asciz \22GNU\22; .word 0xc0000000, 4, 4, 0; .popsection"
)
# A frame up to this size needs no probe: a page, less room for what the back end spills.
_UNPROBED_BYTES = 2048


def _as_llvm_22_reads(attributes: Attributes, copied: list[ProtectionFlag]) -> dict[str, str]:
    """The value of each protection that is on; "" if it has none."""
    values = {row.attribute: row.value for row in copied}
    for row in PROTECTION_FLAGS:
        if (own := attributes.value(f'"{row.attribute}"')) is not None:
            values[row.attribute] = "" if own == "true" else own
    return {name: value for name, value in values.items() if value != "false"}


def _spell(draft: Draft, function: Function, flags: dict[str, int]) -> None:
    attributes = function.attributes
    protections = _as_llvm_22_reads(attributes, protections_to_copy(flags))
    for row in PROTECTION_FLAGS:
        value, has_values = protections.get(row.attribute), draft.version < row.version
        if value is None and has_values and flags.get(row.flag):
            value = _OFF.get(row.attribute, "false")
        elif value == "" and has_values:
            value = "true"
        if value is None:
            if not has_values:
                attributes = attributes.without(f'"{row.attribute}"')
        elif row.attribute in protections and draft.version < row.known_since:
            if row.attribute != _GUARDED_STACK:  # that one changes no code, only the note
                draft.refuse(function.offset, row.attribute, since=row.known_since)
        elif attributes.value(f'"{row.attribute}"') != value:
            attributes = attributes.adding(string_attribute(row.attribute, value or None))
    if attributes != function.attributes:
        function.set_attributes(attributes)


def _give_values(draft: Draft) -> None:
    """Declarations and calls have the attributes too, and LLVM 18 wants a value in each."""
    for row in PROTECTION_FLAGS:
        if not row.value and draft.version < row.version:
            for span in draft.strings(row.attribute):
                is_attribute = draft.masked[span.start - 1] not in _SIGILS + "!"
                if is_attribute and draft.cursor(span.end).token != "=":
                    draft.replace(span.end, span.end, '="true"')
    draft.commit()


def keep_branch_protection(draft: Draft, names: Sequence[str]) -> None:
    if draft.target.architecture not in PROTECTED_ARCHITECTURES:
        return
    if not any(name in draft.text for name in names):
        return
    _give_values(draft)
    with as_module(draft) as module:
        references = flag_references(module)
        flags = {name: flag_number(module, node) or 0 for name, node in references.items()}
        for function in module.definitions:
            _spell(draft, function, flags)
        for row in PROTECTION_FLAGS:
            if flags.get(row.flag) == FLAG_WAS_COPIED:
                set_flag(module, references[row.flag], row.flag, 1)
            is_unmarked = flags.get(row.flag) and draft.version < row.known_since
            if row.flag == _GUARDED_STACK and is_unmarked and draft.target.is_elf:
                draft.append(f'module asm "{_GUARDED_STACK_NOTE}"')


def _may_need_probes(function: Function) -> bool:
    size = 0
    for slot in function.instructions("alloca"):
        counts = [each.unsigned if isinstance(each, Constant) else None for each in slot.operands]
        count = counts[0] if counts else 1
        if count is None or slot.block is not function.blocks[0]:
            return True
        try:
            assert slot.operation.type
            size += function.module.layout.size(slot.operation.type) * count
        except Unsized:
            return True
    return size > _UNPROBED_BYTES


def refuse_lost_probes(draft: Draft, architectures: Sequence[str]) -> None:
    """Older back ends ignore the attribute, which rustc gives to every function."""
    if draft.target.architecture in architectures and any(draft.strings("probe-stack")):
        for function in Module(draft.text).definitions:
            if function.attributes.has('"probe-stack"') and _may_need_probes(function):
                reason = f"the frame of '{function.name}' could skip the stack's guard page"
                draft.refuse(function.offset, draft.target.architecture, reason)


def refuse_clauses(draft: Draft, clauses: Sequence[str]) -> None:
    for clause in clauses:
        for found in draft.find(clause):
            if draft[draft.previous(found.start())] == ",":  # else it is a function's attribute
                draft.refuse(found.start(), clause)


def refuse_string_attributes(draft: Draft, names: Sequence[str]) -> None:
    """An older LLVM ignores a string that it does not know, be it an attribute or a flag."""
    for name in names:
        for span in draft.strings(name):
            is_flag = draft.masked[span.start - 1] == "!"
            is_off = (
                is_flag and draft[draft.operand(draft.cursor(span.end).start + 1)[0]] == "i32 0"
            )
            if not is_off and draft.masked[span.start - 1] not in _SIGILS:
                draft.refuse(span.start, name)
