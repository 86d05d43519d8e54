"""Turns what a function says of itself back into `!nvvm.annotations`, by LLVM's upgrade table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from irlink.ir.entities import Function
from irlink.ir.metadata import Node
from irlink.ir.syntax.types import Pointer
from irlink.ir.upgrades import NVVM_ANNOTATIONS, NVVM_METADATA, Annotation

from .draft import Draft
from .editing import as_module, extend_list

_INDEX_SHIFT = 16  # an "align" annotation has the parameter's number above the alignment


def _values(function: Function, row: Annotation) -> Iterator[str]:
    """The operand after the key, for each annotation of this row that the function needs."""
    header, key = function.header, f'"{row.becomes}"'
    holders = [header.result_attributes, *(each.attributes for each in header.parameters)]
    if row.place == "convention":
        if header.convention == row.becomes:
            yield "i32 1"
    elif row.key == "align":
        for number, attributes in enumerate(holders):
            if alignment := attributes.value(row.becomes):
                yield f"i32 {number << _INDEX_SHIFT | int(alignment)}"
    elif row.place == "parameter":
        if numbers := [f"i32 {n}" for n, attributes in enumerate(holders) if attributes.has(key)]:
            yield str(Node("", tuple(numbers)))
    elif value := function.attributes.value(key):
        dimension = row.dimension or 0
        for digits in value.split(",")[dimension : dimension + 1]:
            yield f"i32 {int(digits, 0 if digits.strip().startswith('0x') else 10)}"


def annotate(draft: Draft, names: Sequence[str]) -> None:
    """The function keeps what it says: older back ends ignore that, and newer ones agree."""
    if not draft.target.is_nvptx and draft.target.architecture:
        return
    names = [name for name in names if name in draft.text]
    if not names:
        return
    rows = [row for row in NVVM_ANNOTATIONS if row.becomes in names and not row.is_synonym]
    if not draft.target.is_nvptx:  # with no triple, only what is NVVM's alone tells
        rows = [row for row in rows if row.key != "align"]
    with as_module(draft) as module:
        present = {module.metadata[each] for each in module.named_metadata(NVVM_METADATA)}
        added = []
        for function in module.functions:
            pointee = function.header.value_type if draft.typed_pointers else None
            subject = f"{Pointer(0, pointee)} {function.reference}"
            for row in rows:
                for value in _values(function, row):
                    node = Node("", (subject, f'!"{row.key}"', value))
                    if draft.version < row.known_since:
                        reason = f"no annotation stands for it before LLVM {row.known_since}"
                        draft.refuse(function.offset, row.becomes, reason, row.known_since)
                    elif node not in present:
                        added.append(module.metadata.add(node))
        extend_list(module, NVVM_METADATA, added)
