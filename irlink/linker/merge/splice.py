"""The text engine: the linked module is each input's own text, less what lost, side by side.

What LLVM allows only once comes from all the inputs together: the target, module assembly, the
types and the comdats before their text, and appending arrays, named metadata and module flags
after it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from irlink.ir.syntax import lexer
from irlink.ir.syntax.cursor import Cursor, typed_value
from irlink.ir.syntax.types import Array
from irlink.ir.target import Triple
from irlink.linker.index.summary import Span, Trait
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.resolution import appending, comdats
from irlink.linker.resolution.flags import FlagMerger, identity
from irlink.support.cache import key

from . import edits
from .edits import Edit
from .naming import Naming, with_casts_outside
from .plan import Plan, Planner
from .renaming import NameTaken, Renaming, patch_and_trim, without_mentions

_ARM_MODE = (".text", ".balign 4", ".arm")
_THUMB_MODE = (".text", ".balign 2", ".thumb")


def symbol_changes(plan: Plan, replacements: dict[str, Edit | None]) -> Iterator[tuple[Span, str]]:
    """The new text of each symbol that changes. None in `replacements` leaves one out."""
    unit = plan.unit
    for name, edit in replacements.items():
        symbol = unit.symbols[name]
        if edit is None and name not in plan.copies:
            yield symbol[-2:], ""
            continue
        versions = [each for each in (edit, plan.copies.get(name)) if each is not None]
        text = "\n".join([edits.apply(unit.text_of(symbol), each) for each in versions])
        yield (symbol.start, symbol.end), text


class Splicer:
    def __init__(self, planner: Planner, flags: FlagMerger) -> None:
        self._planner, self._flags = planner, flags
        self._resolution = planner.resolution
        self.naming = Naming(planner)

    def pieces(self) -> list[bytes]:
        """The linked module, to be written one piece after another."""
        fragments = [self._fragment(plan) for plan in self._planner.plans.values()]
        types = self.naming.types.definitions()
        head = _paragraphs(self._target(), self._assembly(), types, self._comdats())
        tail = _paragraphs(self._arrays(), self._named_metadata(), self._module_flags())
        parts = [part for part in ([head], *fragments, [tail]) if any(part)]
        return [piece for part in parts for piece in (b"\n", *part)][1:]

    def _respell(self, unit: InputModule, text: str) -> str:
        """A small piece of an input's text, as it must read in the linked module."""
        text = without_mentions(text, self._planner.plans[unit].unneeded)
        renaming = self.naming.renamings[unit]
        return with_casts_outside(renaming.apply(text), renaming)

    def _fragment(self, plan: Plan) -> list[bytes]:
        unit, renaming = plan.unit, self.naming.renamings[plan.unit]
        replacements: dict[str, Edit | None] = dict(plan.edits)
        for old in self.naming.locals[plan.number]:
            if unit.symbols[old].comdat == old:
                # A bare `comdat` means the one named like the symbol, so it must be spelled out.
                replacements[old] = plan.edits.get(old, Edit())._replace(spell_comdat=True)
        joined = [name for name in self._resolution.appending if name in unit.symbols]
        entry = ""
        if unit.cache.enabled:
            facts = repr((sorted(replacements.items()), plan.copies, renaming, joined))
            names = (sorted(plan.losers), sorted(plan.unneeded))
            entry = key("fragment", unit.digest, facts, *map("\0\0".join, names))
            if (cached := unit.cache.get(entry)) is not None:
                return [cached]

        replacements |= dict.fromkeys([*plan.losers, *plan.unneeded, *joined])
        changes = [(span, "") for span in (*unit.summary.merged_spans, *unit.summary.comdat_spans)]
        changes += symbol_changes(plan, replacements)
        text = without_mentions(patch_and_trim(unit.text, changes), plan.unneeded)
        unit.forget_text()
        fragment = self._renamed(plan, text)
        unit.cache.put(entry, *fragment)
        return fragment

    def _renamed(self, plan: Plan, text: str) -> list[bytes]:
        """A value that is spelled like a type is renamed with it, unless that would go wrong."""
        renaming, summary = self.naming.renamings[plan.unit], plan.unit.summary
        is_ambiguous = Trait.LABELS_LIKE_TYPES in summary.traits or any(
            name[0] == lexer.UNNAMED for name in renaming.types
        )
        if not (renaming.types and is_ambiguous):
            with suppress(NameTaken):
                return _encoded(text, renaming, summary.decoys)
        from irlink.ir.retype import rename_types

        text = rename_types(text, self.naming.types.renames[plan.number])
        return _encoded(text, renaming._replace(types={}), summary.decoys)

    def _comdats(self) -> list[str]:
        """The chosen comdats, but for those whose members are all left out."""
        plans = self._planner.plans.values()
        emptied = {plan.unit.symbols[name].comdat for plan in plans for name in plan.unneeded}
        for plan in plans if emptied else ():
            symbols = plan.unit.summary.symbols
            emptied -= {symbol.comdat for symbol in symbols if symbol.name not in plan.unneeded}
        return [
            comdats.declaration(name, choice.selection)
            for name, choice in self._resolution.comdats.items()
            if name not in emptied
        ]

    def _target(self) -> Iterator[str]:
        resolution = self._resolution
        if name := resolution.units[0].summary.directives.get("source_filename"):
            yield f"source_filename = {lexer.quote(name)}"
        if resolution.datalayout:
            yield f"target datalayout = {lexer.quote(resolution.datalayout)}"
        if resolution.triple:
            yield f"target triple = {lexer.quote(resolution.triple)}"

    def _assembly(self) -> Iterator[str]:
        for unit in self._resolution.units:
            # One module can hold both of ARM's instruction sets, so each part must name its own.
            target = Triple.parse(unit.summary.directives.get("triple", ""))
            mode: tuple[str, ...] = ()
            if unit.summary.asm and target.architecture in ("arm", "armeb"):
                mode = _THUMB_MODE if target.is_thumb else _ARM_MODE
            yield from (f"module asm {lexer.quote(line)}" for line in (*mode, *unit.summary.asm))

    def _arrays(self) -> Iterator[str]:
        for name in self._resolution.appending:
            parts = appending.parts(self._resolution, name)
            header = appending.array_header(parts[0])
            plan = self._planner.plans[parts[0].unit]
            target = plan, appending.element_type(header)
            element, values = self.naming.final_type(*target), []
            for part in parts:
                for each in appending.kept_elements(self._resolution, part):
                    source = self._planner.plans[part.unit], Cursor(each).type()
                    value = typed_value(self._respell(part.unit, each))[1]
                    values.append(f"{element} {self.naming.converted(value, source, target)}")
            yield str(
                header._replace(
                    value_type=Array(len(values), element),
                    initializer=f"[{', '.join(values)}]" if values else "zeroinitializer",
                    comdat=None,
                    metadata=(),
                    attributes=header.attributes.only(()),
                )
            )

    def _named_metadata(self) -> Iterator[str]:
        named: dict[str, dict[object, str]] = {}
        for unit in self._resolution.units:
            for name, operands in unit.summary.named_metadata.items():
                merged = named.setdefault(name, {})
                for operand in operands:
                    meaning = without_mentions(operand.meaning, self._planner.plans[unit].unneeded)
                    if (same := identity(unit, operand._replace(meaning=meaning))) not in merged:
                        merged[same] = self._respell(unit, operand.text)
        for name, merged in named.items():
            yield f"{lexer.spell_metadata_name(name)} = !{{{', '.join(merged.values())}}}"

    def _module_flags(self) -> Iterator[str]:
        flags = self._flags.flags
        if flags:
            nodes = ", ".join(map(self.naming.node, range(len(flags))))
            yield f"!llvm.module.flags = !{{{nodes}}}"
        for index, (unit, flag, items) in enumerate(flags):
            head = f"i32 {flag.behaviour:d}, !{lexer.quote(flag.name)}"
            node, joined = self.naming.node(index), self.naming.node(len(flags) + index)
            if items is None:
                yield f"{node} = !{{{head}, {self._respell(unit, flag.value.text)}}}"
            else:  # distinct, as LLVM makes them
                values = ", ".join(self._respell(owner, item.text) for owner, item in items)
                yield f"{node} = distinct !{{{head}, {joined}}}"
                yield f"{joined} = distinct !{{{values}}}"


def _encoded(text: str, renaming: Renaming, decoys: frozenset[str]) -> list[bytes]:
    chunks = renaming.apply_in_chunks(text, decoys)
    if any(new[0] != "@" for new in renaming.symbols.values()):
        chunks = iter([with_casts_outside("".join(chunks), renaming)])
    return list(map(lexer.encode, chunks))


def _paragraphs(*paragraphs: Iterator[str] | list[str]) -> bytes:
    texts = ("".join(line + "\n" for line in lines) for lines in paragraphs)
    return lexer.encode("\n".join(filter(None, texts)))
