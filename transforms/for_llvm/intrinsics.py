"""Remedies for intrinsics: refusing them, renaming them, and replacing their calls.

A name in the table stands for all its overloads, `*` for any part of a word, and `[ab]` for one of
those letters. An older LLVM takes an intrinsic that it does not know for an external function, so
it would not object itself.

Calls are replaced in place, not by calls of a helper function: a helper would lack its callers'
target features, and so take vectors in other registers.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.headers import Parameter
from irlink.ir.syntax.types import VOID, FunctionType, Pointer, Type

from . import catalogue
from .draft import Draft, Inexpressible, Remedy, Span


def overloads(draft: Draft, families: Sequence[str]) -> list[str]:
    alternatives = "|".join(family.replace(".", r"\.").replace("*", r"\w*") for family in families)
    return sorted(filter(re.compile(rf"(?:{alternatives})(?:\.|\Z)").match, draft.intrinsics))


def mentions(draft: Draft, name: str) -> Iterator[Span]:
    return (Span(*found.span()) for found in draft.search(rf"@{re.escape(name)}(?![-\w$.])"))


def is_declaration(draft: Draft, mention: Span) -> bool:
    keyword = re.compile(r"(?<![-\w$.@%!#])(?:declare|call|invoke|callbr)(?![-\w$.:])")
    reach = 64
    while not (
        found := keyword.findall(draft.masked, max(0, mention.start - reach), mention.start)
    ):
        if reach > mention.start:
            return False
        reach *= 4
    return bool(found[-1] == "declare")


def _drop_declaration(draft: Draft, name: str) -> None:
    if entity := draft.symbols.pop(name, None):
        draft.drop(entity.start, entity.end)


def _refuse_calls(draft: Draft, name: str, since: int = 0) -> None:
    for mention in mentions(draft, name):
        if not is_declaration(draft, mention):
            draft.refuse(mention.start, name, since=since)
    _drop_declaration(draft, name)


def rename_one(draft: Draft, name: str, older: str) -> None:
    if older in draft.intrinsics and older in draft.symbols:  # inputs of two ages declare both
        _drop_declaration(draft, name)
        draft.commit()
    for mention in mentions(draft, name):
        draft.replace(*mention, "@" + older)
    draft.commit()


def rename(prefix: str, older_prefix: str) -> Remedy:
    def remedy(draft: Draft, families: Sequence[str]) -> None:
        for name in overloads(draft, families):
            rename_one(draft, name, older_prefix + name.removeprefix(prefix))

    return remedy


def refuse_unknown(since: int) -> Remedy:
    """For those that came in this version, and that no other remedy has replaced."""

    def remedy(draft: Draft, _: Sequence[str]) -> None:
        for name in sorted(draft.intrinsics):
            if catalogue.first_with_intrinsic(name) == since:
                _refuse_calls(draft, name)

    return remedy


def fit_signatures(since: int) -> Remedy:
    """For those whose signature changed in this version. LLVM reads all its earlier forms too.

    One that has since come to take any type loses the types in its name.
    """

    def remedy(draft: Draft, _: Sequence[str]) -> None:
        for name in sorted(draft.intrinsics):
            base, forms = catalogue.forms_of_intrinsic(name)
            older = [form for form in forms if form.since <= draft.version]
            newer = forms[len(older) :]
            if not (older and newer and newer[0].since == since and name in draft.symbols):
                continue
            signature = draft.function(draft.symbols[name]).header.value_type
            fitting = [form for form in older if form.fits(signature)]
            if fitting and name != base and not any(form.is_overloaded for form in fitting):
                rename_one(draft, name, base)
            elif not fitting and (first := next((f for f in newer if f.fits(signature)), None)):
                _refuse_calls(draft, name, first.since)
                draft.commit()

    return remedy


def rename_to(older: Mapping[str, str]) -> Remedy:
    """For those whose overloads were once intrinsics of their own. `older` has their endings."""

    def remedy(draft: Draft, families: Sequence[str]) -> None:
        for name in overloads(draft, families):
            stem, _, type_ = name.rpartition(".")
            if type_ in older:
                rename_one(draft, name, f"{stem}.{older[type_]}")

    return remedy


def add_lifetime_size(draft: Draft, families: Sequence[str]) -> None:
    """A size of -1 means the whole object, as a marker with no size does."""
    names = overloads(draft, families)
    if not names:
        return
    for name in names:
        if name.endswith(".i64"):  # LLVM 22 leaves these behind when it upgrades the older form
            _drop_declaration(draft, name)
    for found in draft.search(
        r"@llvm\.lifetime\.(?:start|end)[-\w$.]*+\s*+\((?!\s*+i64\b(?!\s*+\*))"
    ):
        size = "i64 immarg, " if is_declaration(draft, Span(*found.span())) else "i64 -1, "
        draft.replace(found.end(), found.end(), size)
        if draft[draft.previous(found.start())] == ")":  # the call spells out the function's type
            after_void = draft.masked.rfind("void", 0, found.start())
            opening = draft.masked.index("(", after_void) + 1
            draft.replace(opening, opening, "i64, ")


class Builder:
    """Collects the instructions that replace one call. The last of them gives its result."""

    def __init__(self, draft: Draft, call: Call, declarations: dict[str, str]) -> None:
        self.name = call.callee[1:]
        self.type = call.function_type.result
        self.arguments = call.arguments
        self.target = draft.target
        self.may_be_in_funclet = draft.may_hold("cleanuppad") or draft.may_hold("catchpad")
        self.allocas: list[str] = []
        self._draft = draft
        self._declarations = declarations
        self._instructions: list[tuple[str, str]] = []

    def emit(self, type_: Type, instruction: str) -> Parameter:
        """Add an instruction whose result has that type."""
        local = "" if type_ == VOID else self._draft.fresh_local()
        self._instructions.append((local, instruction))
        return Parameter(type_, value=local)

    def alloca(self, type_: Type) -> Parameter:
        """A slot in the entry block, where a loop around the call can't grow the stack."""
        local = self._draft.fresh_local()
        self.allocas.append(f"{local} = alloca {type_}")
        return Parameter(Pointer(0, type_ if self._draft.typed_pointers else None), value=local)

    def call(
        self, name: str, type_: Type, *arguments: Parameter, attributes: str = ""
    ) -> Parameter:
        signature = FunctionType(type_, tuple(argument.type for argument in arguments))
        if entity := self._draft.symbols.get(name):
            header = None if entity.kind == "global" else self._draft.function(entity).header
            if not header or header.binding.is_local or header.value_type != signature:
                raise Inexpressible(
                    f"it would become a call of '{name}', but the module has another '{name}' "
                    "of its own; rename that one"
                )
        else:
            types = ", ".join(map(str, signature.parameters))
            self._declarations[name] = f"declare {type_} @{name}({types})"
        listed = ", ".join(f"{argument.type} {argument.value}" for argument in arguments)
        return self.emit(type_, f"call {type_} @{name}({listed}) {attributes}".rstrip())

    def lines(self, result: str, location: str | None) -> list[str]:
        if self._instructions:
            self._instructions[-1] = (result, self._instructions[-1][1])
        suffix = f", !dbg {location}" if location else ""
        return [f"{local} = " * bool(local) + text + suffix for local, text in self._instructions]


Expansion = Callable[[Builder], object]


def _replace_calls(draft: Draft, names: Sequence[str], expansion: Expansion) -> None:
    users = {draft.entity_at(each.start) for name in names for each in mentions(draft, name)}
    for name in names:
        _drop_declaration(draft, name)
    declarations: dict[str, str] = {}
    for entity in sorted(users, key=lambda each: each.start):
        function = draft.function(entity) if entity.kind == "define" else None
        for instruction in function.calls(*names) if function else ():
            start = entity.start + instruction.offset
            builder = Builder(draft, instruction.call, declarations)
            try:
                expansion(builder)
            except Inexpressible as reason:
                draft.refuse(start, builder.name, str(reason))
                continue
            entry = entity.start + instruction.function.blocks[0].instructions[0].offset
            for alloca in builder.allocas:
                draft.replace(entry, entry, alloca + "\n  ")
            if lines := builder.lines(instruction.result, instruction.attachment("!dbg")):
                draft.replace(start, start + len(instruction.text), "\n  ".join(lines))
            else:
                draft.drop(start, start + len(instruction.text))
    for declaration in declarations.values():
        draft.append(declaration)


def expand(expansion: Expansion, is_newer: Callable[[FunctionType], bool] | None = None) -> Remedy:
    """Replace each call by what `expansion` builds."""

    def remedy(draft: Draft, families: Sequence[str]) -> None:
        names = [
            name
            for name in overloads(draft, families)
            if is_newer is None
            or (
                name in draft.symbols
                and is_newer(draft.function(draft.symbols[name]).header.value_type)
            )
        ]
        if names:
            _replace_calls(draft, names, expansion)

    return remedy
