"""Remedies for newer metadata: debug records, debug nodes and attachments."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence

from . import intrinsics
from .draft import Draft, Remedy, Span

_OPENS = r"\s*+\("
_DATED_LANGUAGES = {
    "C": "C11",
    "Ada": "Ada95",
    "Cobol": "Cobol85",
    "Fortran": "Fortran08",
    "OpenCL_C": "OpenCL",
    "Pascal": "Pascal83",
}


def records_as_calls(draft: Draft, records: Sequence[str]) -> None:
    for record in records:
        name, count = "llvm.dbg." + record.removeprefix("#dbg_"), 0
        for found in draft.find(record, _OPENS):
            (*operands, location), end = draft.operands(found.end())
            arguments = ", ".join(["metadata " + draft[operand] for operand in operands])
            call = f"call void @{name}({arguments}), !dbg {draft[location]}"
            draft.replace(found.start(), end, call)
            count = len(operands)
        if count and not (name in draft.intrinsics and name in draft.symbols):
            draft.append(f"declare void @{name}({', '.join(['metadata'] * count)})")


def drop_records(draft: Draft, records: Sequence[str]) -> None:
    for record in records:
        for found in draft.find(record, _OPENS):
            draft.drop(found.start(), draft.operands(found.end())[1])


def forget_locations(draft: Draft, operations: Sequence[str]) -> None:
    """A variable that only a newer operation can find is marked as optimised out."""
    if not any(map(draft.may_hold, operations)):
        return
    newer = re.compile(rf"(?:{'|'.join(operations)})\b")
    for lead, wrapper in (("#dbg_", ""), (r"@llvm\.dbg\.", "metadata ")):
        for found in draft.search(rf"{lead}(?:value|declare|assign){_OPENS}"):
            (value, _, expression, *_rest), _ = draft.operands(found.end())
            if newer.search(draft.masked, *expression):
                fragment = "".join(re.findall(r"DW_OP_LLVM_fragment[^)]*", draft[expression]))
                draft.replace(*value, f"{wrapper}i1 poison")
                draft.replace(*expression, f"{wrapper}!DIExpression({fragment})")
    draft.commit()
    for operation in operations:
        for found in draft.find(operation):
            draft.refuse(found.start(), operation)


def assignments_as_values(draft: Draft, names: Sequence[str]) -> None:
    """The first three operands of `llvm.dbg.assign` are those of `llvm.dbg.value`."""
    for name in intrinsics.overloads(draft, names):
        for mention in intrinsics.mentions(draft, name):
            operands, _ = draft.operands(draft.masked.index("(", mention.end) + 1)
            draft.replace(operands[2].end, operands[-1].end, "")
        draft.commit()
        intrinsics.rename_one(draft, name, "llvm.dbg.value")
    drop_attachments(draft, ["!DIAssignID"])
    for found in draft.find("!DIAssignID", r"\s*+\(\s*+\)"):
        draft.replace(*found.span(), "!{}")


def _attachments(draft: Draft, kind: str) -> Iterator[tuple[Span, str]]:
    """Each attachment of a kind, and the text of its node."""
    for found in draft.find(kind, r"(?=\s*+!)"):
        cursor = draft.cursor(found.end())
        node = cursor.value()
        yield Span(found.start(), cursor.consumed), node


def drop_attachments(draft: Draft, kinds: Sequence[str]) -> None:
    for kind in kinds:
        for span, _ in _attachments(draft, kind):
            draft.drop_operand(*span)
        draft.commit()


def _fields(draft: Draft, name: str) -> Iterator[tuple[int, Span]]:
    """The start and the value of each field of that name, in any node. A label looks alike."""
    for found in draft.find(name + ":"):
        if draft[draft.previous(found.start())] in ("(", ","):
            yield found.start(), draft.operand(found.end())[0]


def _nodes(draft: Draft, kind: str) -> Iterator[tuple[int, dict[str, Span]]]:
    """Where the fields of each node of a kind start, and those fields by name."""
    for found in draft.find(kind, _OPENS):
        fields, _ = draft.operands(found.end())
        yield found.end(), {draft[field].partition(":")[0]: field for field in fields}


def _reference(draft: Draft, node: int) -> str:
    """The `!N` that the node at this offset is defined as; "" for an inline node."""
    before = draft.previous(node)
    if draft[before] == "distinct":
        before = draft.previous(before.start)
    return draft[draft.previous(before.start)] if draft[before] == "=" else ""


def drop_fields(draft: Draft, names: Sequence[str]) -> None:
    for name in names:
        for start, value in _fields(draft, name):
            draft.drop_operand(start, value.end)
        draft.commit()


def drop_label_column(draft: Draft, _: Sequence[str]) -> None:
    for _start, fields in _nodes(draft, "!DILabel"):
        if "column" in fields:
            draft.drop_operand(*fields["column"])


def drop_partial_source(draft: Draft, names: Sequence[str]) -> None:
    """Either all files had their source embedded, or none."""
    if any(_fields(draft, "source")) and any(
        "source" not in f for _, f in _nodes(draft, "!DIFile")
    ):
        drop_fields(draft, names)


def respell_static_members(draft: Draft, tags: Sequence[str]) -> None:
    for tag in tags:
        for found in draft.find(tag):
            opening = draft.masked.rfind("!DI", 0, found.start())
            if draft.masked.startswith("!DIDerivedType", opening):
                draft.replace(*found.span(), "DW_TAG_member")


def refuse_computed_fields(draft: Draft, names: Sequence[str]) -> None:
    for name in names:
        for found in draft.find(name + ":", r"\s*+!"):
            draft.refuse(found.start(), name)


def require_field(field: str, unless: Container[str]) -> Remedy:
    """Add `field` to the nodes that have none of the fields `unless`."""

    def remedy(draft: Draft, kinds: Sequence[str]) -> None:
        for kind in kinds:
            for start, fields in _nodes(draft, kind):
                if not any(name in unless for name in fields):
                    draft.replace(start, start, field + ", " * bool(fields))

    return remedy


def respell_language_name(draft: Draft, names: Sequence[str]) -> None:
    for name in names:
        for start, value in _fields(draft, name):
            language = draft[value].removeprefix("DW_LNAME_")
            older = _DATED_LANGUAGES.get(language, "C11" if language.isdigit() else language)
            draft.replace(start, value.end, f"language: DW_LANG_{older}")


def drop_retained(draft: Draft, kinds: Sequence[str]) -> None:
    """Take nodes of these kinds out of each subprogram's `retainedNodes`."""
    starts = {found.start() for kind in kinds for found in draft.find(kind, _OPENS)}
    doomed = {_reference(draft, start) for start in starts}
    lists = list(draft.find("retainedNodes:", r"\s*+(!\d*+)")) if starts else []
    references, inline = {found[1] for found in lists}, {found.start(1) for found in lists}
    for found in draft.search(r"!\{") if lists else ():
        if found.start() in inline or _reference(draft, found.start()) in references:
            nodes, end = draft.operands(found.end())
            kept = [draft[n] for n in nodes if n.start not in starts and draft[n] not in doomed]
            if len(kept) < len(nodes):
                draft.replace(found.end(), end - 1, ", ".join(kept))


def drop_weight_origin(draft: Draft, origins: Sequence[str]) -> None:
    for span in draft.strings("branch_weights"):
        cursor = draft.cursor(span.end)
        if cursor.accept(",") and cursor.token.removeprefix("!").strip('"') in origins:
            cursor.next()
            draft.replace(span.end, cursor.consumed, "")


def drop_profiles(draft: Draft, tags: Sequence[str]) -> None:
    """Drop each `!prof` whose node starts with one of these strings."""
    if not draft.may_hold("!prof"):
        return
    braces = [draft.previous(span.start - 1) for tag in tags for span in draft.strings(tag)]
    starts = {brace.start - 1 for brace in braces if draft[brace] == "{"}
    doomed = {_reference(draft, start) for start in starts}
    for span, node in _attachments(draft, "!prof") if starts else ():
        if node in doomed or span.end - len(node) in starts:
            draft.drop_operand(*span)


def drop_type_hashes(draft: Draft, kinds: Sequence[str]) -> None:
    """The node used to hold a pointer, and went after the function's entry, not before it.

    A caller that finds no signature before the entry skips its check.
    """
    if not any(map(draft.may_hold, kinds)):
        return
    starts = {found.start() for found in draft.search(r"!\{\s*+i32\s[^,}]*+,\s*+i32\s")}
    hashes = {_reference(draft, start) for start in starts}
    for kind in kinds:
        for span, node in _attachments(draft, kind):
            if node in hashes or span.end - len(node) in starts:
                draft.drop(*span)


def drop_from_calls(draft: Draft, kinds: Sequence[str]) -> None:
    """Intrinsics keep it. Elsewhere it was not expected: the Enzyme plugin aborts on it."""
    others = r"(?:\s*+,\s*+![-\w$.]++\s*+!\d++)*?"
    for kind in () if draft.typed_pointers else filter(draft.may_hold, kinds):
        for found in draft.search(rf"\)[\s#\d]*+{others}\s*+,\s*+({kind}\s*+!\d++)"):
            call = draft.masked.rfind("call ", 0, found.start())
            if draft.masked.find("@llvm.", call, found.start()) < 0:
                draft.drop_operand(*found.span(1))


def drop_poison_facts(draft: Draft, kinds: Sequence[str]) -> None:
    """A value that breaks one of these is poison. It used to be undefined behaviour.

    With `!noundef` it still is, so those stay, unless on a vector, which was not allowed. Text
    with typed pointers is older than the change.
    """
    opcode = re.compile(r"(?<![-\w$.@%!#])(?:load|call|invoke)\b(?![-$.:])([^,@%]*+)")
    attachments = re.compile(r"(?:\s*+,\s*+![-\w$.]++\s*+!(?:\d++|\{[^{}]*+\}))*+")
    for kind in () if draft.typed_pointers else kinds:
        for span, _ in _attachments(draft, kind):
            nearby = list(opcode.finditer(draft.masked, max(0, span.start - 400), span.start))
            rest = attachments.match(draft.masked, span.end)
            assert rest
            is_scalar = nearby and "<" not in nearby[-1][1]
            if not (is_scalar and "!noundef" in draft.masked[nearby[-1].start() : rest.end()]):
                draft.drop_operand(*span)
        draft.commit()


def respell_minimum_flags(draft: Draft, _: Sequence[str]) -> None:
    """A module flag's behaviour matters only to a later link, which will now report a conflict."""
    for found in draft.find("!llvm.module.flags", r"\s*+=\s*+!\{([^}]*+)"):
        flags = re.findall(r"!\d+", found[1])
        for flag in draft.search(r"!\{\s*+i32\s++(8)\b"):
            if _reference(draft, flag.start()) in flags:
                draft.replace(*flag.span(1), "1")
