"""Remedies for newer keywords: attributes, instruction flags, types and constants."""

from __future__ import annotations

import re
from collections.abc import Sequence

from irlink.ir.data_layout import DataLayout
from irlink.ir.syntax import lexer
from irlink.ir.syntax.calls import FAST_MATH_FLAGS
from irlink.ir.syntax.types import Pointer, Type, Vector

from .draft import Draft, Remedy

_OPTIONAL_BRACKET = r"(\s*+\()?"
_MAY_BE_A_STRUCT = {
    "call": r"[^@%\[<{]*+<?\s*+\{",
    "phi": r"\s*+<?\s*+\{",
    "select": r"[^,]*+,\s*+<?\s*+\{",
}
_ACCESS = ("none", "read", "write", "readwrite")  # indexed by bits: 1 reads, 2 writes
# The location that an older LLVM counts each newer one as; "" is all other memory.
_FORMER_LOCATION = {
    "errnomem": "",
    "target_mem0": "inaccessiblemem",
    "target_mem1": "inaccessiblemem",
}


def refuse(then: str = "") -> Remedy:
    """Refuse keywords, or just those that the pattern `then` follows."""

    def remedy(draft: Draft, words: Sequence[str]) -> None:
        for word in words:
            for found in draft.find(word, then):
                draft.refuse(found.start(), word)

    return remedy


def respell(older: str, then: str = "") -> Remedy:
    """Put `older` in place of keywords, and of what the pattern `then` matches after them."""

    def remedy(draft: Draft, words: Sequence[str]) -> None:
        for word in words:
            for found in draft.find(word, then):
                draft.replace(*found.span(), older)

    return remedy


def drop(draft: Draft, words: Sequence[str]) -> None:
    """Drop keywords, with any arguments in brackets."""
    for word in words:
        for found in draft.find(word, _OPTIONAL_BRACKET):
            draft.drop(found.start(), draft.operands(found.end())[1] if found[1] else found.end())


def drop_clause(draft: Draft, words: Sequence[str]) -> None:
    for word in words:
        for found in draft.find(word):
            if draft[draft.previous(found.start())] == ",":
                draft.drop_operand(*found.span())


def drop_flags(*opcodes: str) -> Remedy:
    def remedy(draft: Draft, flags: Sequence[str]) -> None:
        any_flag = "|".join(("inbounds", *flags))
        for opcode in opcodes if any(map(draft.may_hold, flags)) else ():
            for found in draft.find(opcode, rf"(?:\s++(?:{any_flag})\b)++"):
                kept = " ".join(word for word in found[0].split() if word not in flags)
                if kept != found[0]:
                    draft.replace(*found.span(), kept)

    return remedy


def drop_fast_math(draft: Draft, opcodes: Sequence[str]) -> None:
    """From casts, and from a `call`, `phi` or `select` whose result is a struct."""
    flags = "|".join(filter(draft.may_hold, sorted(FAST_MATH_FLAGS)))
    for opcode in opcodes if flags else ():
        then = rf"(?:\s++(?:{flags})\b)++(?={_MAY_BE_A_STRUCT.get(opcode, '')})"
        for found in draft.find(opcode, then):
            draft.replace(*found.span(), opcode)


def drop_from_structs(draft: Draft, words: Sequence[str]) -> None:
    """Drop an attribute where it is on a struct: before one as a result, or after one."""
    for word in words:
        for found in draft.find(word, r"\s*+\([^)]*+\)(?=([\w\s]*+<?\s*+\{)?)"):
            before = draft.previous(found.start())
            while draft[before] in ("noundef", "inreg", "returned", ">"):
                before = draft.previous(before.start)
            if found[1] or draft[before] == "}":
                draft.drop(*found.span())


def drop_empty_groups(draft: Draft) -> None:
    """LLVM refuses a group with no attributes."""
    empty = set()
    for found in draft.find("attributes", r"\s*+#(\d++)\s*+=\s*+\{\s*+\}"):
        empty.add(int(found[1]))
        draft.drop(*found.span())
    draft.commit()
    for found in draft.search(r"#(\d++)") if empty else ():
        if int(found[1]) in empty and draft[draft.previous(found.start())] != "attributes":
            draft.drop(*found.span())


def respell_captures(draft: Draft, _: Sequence[str]) -> None:
    for found in draft.find("captures", r"\s*+\(([^)]*+)\)"):
        if set(re.findall(r"\w+", found[1])) <= {"none", "ret"}:
            draft.replace(*found.span(), "nocapture")
        else:
            draft.drop(*found.span())


def _effects(arguments: str) -> dict[str, int]:
    """The access that `memory(arguments)` allows to each location that it names, and to ""."""
    effects = {"": 0}
    for argument in arguments.split(","):
        location, _, access = argument.rpartition(":")
        effects[location.strip()] = _ACCESS.index(access.strip())
    return {"argmem": effects[""], "inaccessiblemem": effects[""]} | effects


def merge_memory_locations(draft: Draft, locations: Sequence[str]) -> None:
    """Allow an older location whatever was allowed to the parts since split from it."""
    for found in draft.find("memory", r"\s*+\(([^)]*+)\)"):
        effects = _effects(found[1])
        if effects.keys().isdisjoint(locations):
            continue
        for location in locations:
            effects[_FORMER_LOCATION[location]] |= effects.pop(location, 0)
        default = effects.pop("")
        named = [f"{name}: {_ACCESS[bits]}" for name, bits in effects.items() if bits != default]
        arguments = [_ACCESS[default]] * bool(default or not named) + named
        draft.replace(*found.span(), f"memory({', '.join(arguments)})")


def respell_memory(draft: Draft, _: Sequence[str]) -> None:
    """The older attributes say where and how apart, so each takes in all that is allowed."""
    for found in draft.find("memory", r"\s*+\(([^)]*+)\)"):
        effects = _effects(found[1])
        other, arguments, hidden = effects[""], effects["argmem"], effects["inaccessiblemem"]
        how = ("readnone", "readonly", "writeonly", "")[other | arguments | hidden]
        where = ("", "argmemonly", "inaccessiblememonly", "inaccessiblemem_or_argmemonly")[
            0 if other else bool(arguments) + 2 * bool(hidden)
        ]
        if where or how:
            draft.replace(*found.span(), f"{where} {how}".strip())
        else:
            draft.drop(*found.span())


def respell_frame_pointer(older: str) -> Remedy:
    def remedy(draft: Draft, values: Sequence[str]) -> None:
        for span in draft.string_values("frame-pointer", values.__contains__):
            draft.replace_string(span, older)

    return remedy


def _bundles(draft: Draft, tag: str) -> list[tuple[int, int]]:
    if not draft.has_bundles:
        return []
    return [span for span in draft.strings(tag) if draft.cursor(span.end).token == "("]


def refuse_bundles(draft: Draft, tags: Sequence[str]) -> None:
    for tag in tags:
        for start, _ in _bundles(draft, tag):
            draft.refuse(start, tag)


def ignore_assumptions(draft: Draft, tags: Sequence[str]) -> None:
    """`llvm.assume` has a tag for what is no longer assumed."""
    for tag in tags if "llvm.assume" in draft.intrinsics else ():
        for start, end in _bundles(draft, tag):
            operands, _ = draft.operands(draft.cursor(end).start + 1)
            if not draft[operands[-1]].split()[-1].isdigit():
                draft.replace(start, end, '"ignore"')


def refuse_atomic(kind: type[Type]) -> Remedy:
    """Refuse `atomicrmw`, `load` or `store` where it is atomic on that kind of value."""

    def remedy(draft: Draft, opcodes: Sequence[str]) -> None:
        for opcode in opcodes:
            is_update = opcode == "atomicrmw"
            for found in draft.find(opcode, "" if is_update else r"\s++atomic\b"):
                cursor = draft.cursor(found.end())
                cursor.accept("volatile")
                if is_update:
                    cursor.until_comma()
                    cursor.next()
                if isinstance(cursor.type(), kind):
                    draft.refuse(found.start(), opcode)

    return remedy


def exchange_integers(draft: Draft, opcodes: Sequence[str]) -> None:
    """An atomic exchange of pointers becomes one of their addresses."""
    for opcode in opcodes:
        starts = (found.start() for found in draft.find(opcode, r"(?:\s++volatile)?\s++xchg\b"))
        for entity in set(map(draft.entity_at, starts)):
            for exchange in draft.function(entity).instructions(opcode):
                value = exchange.operation.operands[1]
                if not isinstance(value.type, Pointer):
                    continue
                integer = f"i{DataLayout(draft[draft.setting('datalayout')]).bits(value.type)}"
                new, old = draft.fresh_local(), draft.fresh_local()
                start = exchange.text.index(opcode, len(exchange.result))
                named, text = exchange.text[:start], exchange.text[start:]
                assert value.type_span
                lines = [
                    f"{new} = ptrtoint {value.type} {value.text} to {integer}",
                    f"{old} = {text[: value.type_span[0]]}{integer} {new}{text[value.span[1] :]}",
                    f"{named}inttoptr {integer} {old} to {value.type}",
                ]
                start = entity.start + exchange.offset
                draft.replace(start, start + len(exchange.text), "\n  ".join(lines))
                draft.typed_pointers = False  # so that the address is cast


def refuse_in_arrays(draft: Draft, words: Sequence[str]) -> None:
    for word in words:
        for found in draft.find(word):
            if draft[draft.previous(draft.previous(found.start()).start)] == "x":
                draft.refuse(found.start(), word)


def _type_of_splat(draft: Draft, offset: int) -> Vector | None:
    """The last vector type before it that no finished operand holds, as in `add T %x, splat`."""
    vector = re.compile(r"<\s*+(?:vscale|\d)")
    depth = 0
    for position in range(offset - 1, -1, -1):
        mark = draft.masked[position]
        if mark in lexer.CLOSERS:
            depth += 1
        elif mark in lexer.OPENERS and depth:
            depth -= 1
            if not depth and vector.match(draft.masked, position):
                type_ = draft.cursor(position).type()
                return type_ if isinstance(type_, Vector) else None
    return None


def expand_splats(draft: Draft, _: Sequence[str]) -> None:
    for found in draft.find("splat", r"\s*+\("):
        (element, *_rest), end = draft.operands(found.end())
        type_ = _type_of_splat(draft, found.start())
        if type_ is None:
            draft.refuse(found.start(), "splat")
        elif type_.scalable:
            first = f"insertelement ({type_} poison, {draft[element]}, i64 0)"
            zeros = f"<vscale x {type_.count} x i32> zeroinitializer"
            shuffle = f"shufflevector ({type_} {first}, {type_} poison, {zeros})"
            draft.replace(found.start(), end, shuffle)
        else:
            draft.replace(found.start(), end, f"<{', '.join([draft[element]] * type_.count)}>")


def define_before_use(draft: Draft, words: Sequence[str]) -> None:
    """Older parsers crash if such a constant names a later function, so its variable goes last."""
    for word in words:
        moved = set()
        for found in draft.find(word):
            user = draft.entity_at(found.start())
            if draft.symbols[draft.cursor(found.end()).name("@")].start > user.start:
                if user.kind == "global" and not draft.text[user.name_start].isdigit():
                    moved.add(user)
                else:
                    draft.refuse(found.start(), word, "here it names a function further down")
        for variable in sorted(moved):
            draft.drop(variable.start, variable.end)
            draft.append(draft.text[variable.start : variable.end])


def drop_block_comments(draft: Draft, _: Sequence[str]) -> None:
    in_comments = (draft.masked[found.start()] == " " for found in re.finditer(r"/\*", draft.text))
    position = 0
    for piece in lexer.split_code(draft.text) if any(in_comments) else ():
        if piece.startswith("/*"):
            draft.replace(position, position + len(piece), " ")
        position += len(piece)


def drop_use_list_orders(draft: Draft) -> None:
    """They mean nothing to a program, and any edit of a value's uses makes them invalid."""
    for word in ("uselistorder", "uselistorder_bb"):
        for found in draft.find(word, r"(?s:.*?),\s*+\{[\d\s,]++\}"):
            draft.drop(*found.span())


def drop_summary(draft: Draft) -> None:
    """ThinLTO's summary has new fields in every release, and LLVM can always build it again."""
    for entity in draft.entities if "^" in draft.masked else ():
        if entity.kind == "summary":
            draft.drop(entity.start, entity.end)
