"""Keeps each input's assembly to itself, although one assembler will now read all of it.

Apart, each input has local symbols of its own and starts in the text section, and the system
linker chooses between a weak definition and another. Together, a name means one thing, and a
second definition of it is an error.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from irlink.ir import assembly
from irlink.ir.assembly import Piece
from irlink.ir.mangling import ir_name
from irlink.ir.syntax import lexer
from irlink.ir.syntax.spans import patched
from irlink.linker.inputs import object_names
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.inputs.uses import users
from irlink.support.demangle import describe
from irlink.support.diagnostics import Diagnostic, Location, Note, checkpoint, error


class _Definition(NamedTuple):
    part: _Part
    linkage: str
    is_in_assembly: bool

    @property
    def rank(self) -> tuple[bool, bool, bool]:
        return self.part.unit.is_override, self.linkage == "external", self.linkage == "common"


def _defines(unit: InputModule, name: str) -> bool:
    symbol = unit.symbols.get(name)
    return symbol is not None and symbol.is_definition and symbol.linkage != "available_externally"


class _Part:
    """One input, and what must change in it. Every name here is an IR name."""

    def __init__(self, unit: InputModule, number: int) -> None:
        self.unit, self.number = unit, number
        self.target = object_names.target(unit)
        prefix = object_names.symbol_prefix(unit)
        names = object_names.assembly_names(unit)
        # How the assembly spells each name that it has.
        self.spellings = {
            ir_name(symbol, prefix): symbol for symbol in (*names.exports, *names.own, *names.uses)
        }
        self.exports = {ir_name(name, prefix): linkage for name, linkage in names.exports.items()}
        self.is_conditional, self._macros = names.is_conditional, names.macros
        self._own = {ir_name(symbol, prefix) for symbol in names.own}
        self.weak = {ir_name(symbol, prefix) for symbol in names.weak}
        self.announced = {ir_name(symbol, prefix) for symbol in names.announced}
        # What `.symver` makes of the names that this input uses and does not define.
        self.versions = {
            name: version
            for symbol, version in names.versions.items()
            if not _defines(unit, name := ir_name(symbol, prefix))
        }
        self.suffixes: dict[str, str] = {}  # of the locals that are renamed
        self.beaten_in_assembly: dict[str, str] = {}  # with a suffix too
        self.beaten_in_ir: list[str] = []
        self.needed_elsewhere: list[str] = []  # of its weak declarations
        self.bound_elsewhere: set[str] = set()  # as the assembly spells them
        self.closing_lines: list[str] = []

    def is_local(self, name: str) -> bool:
        symbol = self.unit.symbols.get(name)
        is_local_in_ir = symbol is not None and symbol.is_local and name not in self.announced
        return is_local_in_ir or name in self._own

    def linkage_in_ir(self, name: str) -> str | None:
        """Of the definition that its IR offers to other inputs, if there is one."""
        symbol = self.unit.symbols.get(name)
        if symbol is None or not symbol.is_definition or self.is_local(name):
            return None
        return None if symbol.linkage == "available_externally" else symbol.linkage

    def needs(self, name: str) -> bool:
        """Whether its object would have the name as an undefined symbol that is not weak."""
        symbol = self.unit.symbols.get(name)
        if name in self.weak or name in self.exports or self.is_local(name):
            return False
        in_assembly = name in self.spellings and not self.is_conditional
        if symbol is None:
            return in_assembly
        if symbol.is_definition or symbol.linkage == "extern_weak":
            return False
        return in_assembly or bool(users(self.unit, [name]))

    def locate(self, name: str) -> Location:
        """The place of a definition."""
        if name not in self.exports:
            return self.unit.locate(name)
        unit = self.unit.original or self.unit
        lines = unit.module.directives("asm")
        offsets = [line.offset for line in lines if self.spellings[name] in line.value]
        return unit.locate_offset(offsets[0]) if offsets else Location(unit.name)

    def _edited(self, piece: Piece) -> str:
        if self.bound_elsewhere:
            text = assembly.without_bindings(piece, self.target, self.bound_elsewhere)
            piece = piece._replace(text=text)
        names, definitions = (
            {
                spelling: spelling + suffix
                for name, suffix in suffixes.items()
                if (spelling := self.spellings.get(name))
            }
            for suffixes in (self.suffixes, self.beaten_in_assembly)
        )
        return assembly.renamed(piece, self.target, names, definitions, self._macros)

    def rewritten(self) -> InputModule:
        is_beaten = self.beaten_in_assembly or self.beaten_in_ir
        is_rebound = self.bound_elsewhere or self.needed_elsewhere
        if not (self.suffixes or is_beaten or is_rebound or self.closing_lines):
            return self.unit
        from irlink.ir.items import directive_text
        from irlink.ir.module import Module

        text = self.unit.text
        pieces = assembly.inline_pieces(text)
        edits = [(*span, lexer.quote(self._edited(piece))) for span, piece in pieces]
        module = Module(patched(text, edits), self.unit.name)
        if directives := module.directives("asm"):
            whole = self._edited(Piece("\n".join(self.unit.summary.asm)))
            lines = [*whole.split("\n"), *self.closing_lines]
            module.remove(*directives)
            module.add("\n".join(directive_text("asm", line) for line in lines))
        for name in self.beaten_in_ir:
            symbol = module.symbols[name]
            symbol.text = str(symbol.header.declaration())
        for name in self.needed_elsewhere:
            symbol = module.symbols[name]
            symbol.update(binding=symbol.binding.with_linkage("external"))
        in_ir = self.suffixes.keys() & module.symbols.keys()
        module.rename({name: name + self.suffixes[name] for name in in_ir})
        return self.unit.rewritten(str(module))


class _Parts:
    def __init__(self, units: list[InputModule]) -> None:
        self.parts = [_Part(unit, number) for number, unit in enumerate(units)]
        self._in_assembly = Counter(name for part in self.parts for name in part.spellings)
        self._shared_with_ir = {
            part: part.unit.symbols.keys() & self._in_assembly.keys() for part in self.parts
        }
        self._in_ir = Counter(name for names in self._shared_with_ir.values() for name in names)

    @cached_property
    def _taken(self) -> set[str]:
        return set(self._in_assembly).union(*(part.unit.symbols for part in self.parts))

    def _suffix(self, part: _Part, name: str) -> str:
        separator = "_" if part.target.is_nvptx else "."  # PTX's names have no dots
        suffix = f"{separator}m{part.number}"
        while name + suffix in self._taken:
            suffix += "_"
        return suffix

    def rename_locals(self) -> None:
        """The splice renames locals that clash too, but would not know of these clashes."""
        for part in self.parts:
            for name in filter(part.is_local, {*part.spellings, *self._shared_with_ir[part]}):
                here = (name in part.spellings) + (name in part.unit.symbols)
                if self._in_assembly[name] + self._in_ir[name] > here:
                    part.suffixes[name] = self._suffix(part, name)

    def rename_captors(self, captors: Mapping[InputModule, set[str]]) -> None:
        for part in self.parts:
            for name in filter(part.is_local, captors.get(part.unit, ())):
                part.suffixes[name] = self._suffix(part, name)

    def keep_versions_apart(self) -> None:
        """Together, one input's `.symver` would choose the version for every use of the name."""
        for name in {name for part in self.parts for name in part.versions}:
            users = [p for p in self.parts if name in p.spellings or name in p.unit.symbols]
            if len({part.versions.get(name) for part in users}) > 1:
                first: dict[str, str] = {}
                for part in users:
                    if version := part.versions.get(name):
                        part.suffixes[name] = first.setdefault(version, self._suffix(part, name))

    def _definitions(self) -> dict[str, list[_Definition]]:
        """For each name that some assembly exports, all its definitions in input order."""
        found: dict[str, list[_Definition]] = {
            name: [] for part in self.parts for name in part.exports
        }
        for part in self.parts if found else ():
            for name, linkage in part.exports.items():
                found[name].append(_Definition(part, linkage, is_in_assembly=True))
            for name in self._shared_with_ir[part]:
                in_ir = part.linkage_in_ir(name)
                if in_ir and name in found and name not in part.exports:
                    found[name].append(_Definition(part, in_ir, is_in_assembly=False))
        return found

    def choose_definitions(self, allows_duplicates: bool) -> list[Diagnostic]:
        findings = []
        for name, definitions in self._definitions().items():
            winner = max(definitions, key=lambda definition: definition.rank)
            for loser in definitions:
                if loser == winner or not (loser.is_in_assembly or winner.is_in_assembly):
                    continue
                if loser.linkage == winner.linkage == "common":
                    continue  # the assembler joins these, or refuses sizes that differ
                is_weak = loser.linkage != "external"
                may_yield = is_weak or allows_duplicates or winner.part.unit.is_override
                if may_yield and loser.is_in_assembly:
                    loser.part.beaten_in_assembly[name] = self._suffix(loser.part, name)
                elif may_yield:
                    loser.part.beaten_in_ir.append(name)
                elif not (loser.part.is_conditional or winner.part.is_conditional):
                    first = Note("the first definition is here", winner.part.locate(name))
                    message = f"{describe(name)} is defined more than once"
                    findings.append(error(message, loser.part.locate(name), first))
        return findings

    def leave_bindings_to_definitions(self) -> None:
        """Apart, `.weak f` without a definition says only that this input can do without `f`."""
        definers: dict[str, set[_Part]] = {}
        for part in self.parts:
            for name in (*part.exports, *filter(part.linkage_in_ir, self._shared_with_ir[part])):
                definers.setdefault(name, set()).add(part)
        for part in self.parts:
            for name in part.announced:
                may_yield = part.linkage_in_ir(name) not in ("external", "internal", "private")
                if may_yield and definers.get(name, set()) - {part}:
                    part.bound_elsewhere.add(part.spellings[name])

    def make_needed_symbols_strong(self) -> None:
        """A weak use would hide another input's need from the system linker, and give it null."""
        weak_in_ir = [
            (part, name)
            for part, names in self._shared_with_ir.items()
            for name in sorted(names)
            if part.unit.symbols[name].linkage == "extern_weak"
        ]
        weak_in_assembly = [
            (part, name)
            for part in self.parts
            for name in part.weak & part.announced
            if not part.linkage_in_ir(name)
        ]
        names = {name for _, name in (*weak_in_ir, *weak_in_assembly)}
        needed = {name for name in names if any(part.needs(name) for part in self.parts)}
        for part, name in weak_in_ir:
            if name in needed:
                part.needed_elsewhere.append(name)
        for part, name in weak_in_assembly:
            if name in needed:
                part.bound_elsewhere.add(part.spellings[name])

    def restore_the_assembler(self) -> None:
        for part in [part for part in self.parts if part.unit.summary.asm][:-1]:
            part.closing_lines = assembly.restoring("\n".join(part.unit.summary.asm), part.target)


def with_assembly_apart(
    units: list[InputModule], captors: Mapping[InputModule, set[str]], allows_duplicates: bool
) -> list[InputModule]:
    """`captors` are locals with the name of a function that only machine code will call."""
    parts = _Parts(units)
    parts.rename_locals()
    parts.rename_captors(captors)
    parts.keep_versions_apart()
    checkpoint(parts.choose_definitions(allows_duplicates))
    parts.leave_bindings_to_definitions()
    parts.make_needed_symbols_strong()
    parts.restore_the_assembler()
    return [part.rewritten() for part in parts.parts]
