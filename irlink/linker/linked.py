"""What a link has worked out, and the one module that it makes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from irlink.ir.syntax import lexer
from irlink.linker.index.summary import Trait
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.merge.plan import Planner
from irlink.linker.resolution.flags import FlagMerger
from irlink.support.diagnostics import Diagnostic, Location

if TYPE_CHECKING:
    from irlink.ir.counterparts import Counterparts
    from irlink.ir.items import Item
    from irlink.ir.module import Module
    from irlink.linker.merge.splice import Splicer
    from irlink.transforms.for_llvm.qir import QirProgram

# What a splice may change in a line: the numbers of nodes and groups, and the ends of names.
_RENUMBERED = re.compile(r"(?<=[!#])\d+")
_SUFFIX = re.compile(r"\.m\d+_*\b")


class Link:
    """Inputs resolved against each other. `findings` says what is wrong with them."""

    def __init__(
        self,
        planner: Planner,
        flags: FlagMerger,
        findings: list[Diagnostic],
        qir_program: QirProgram | None = None,
    ) -> None:
        self.qir_program = qir_program
        self.planner, self.flags, self.findings = planner, flags, findings
        self.resolution = planner.resolution
        self.options, self.units = self.resolution.options, self.resolution.units
        self._counterparts: dict[InputModule, Counterparts] = {}
        self._as_printed: dict[Module, Module] = {}

    @property
    def is_sound(self) -> bool:
        return not any(finding.severity == "error" for finding in self.findings)

    @property
    def has_device_calls(self) -> bool:
        """Whether the device-call passes may have something to do."""
        marked = (Trait.DEVICE_CALLS in unit.summary.traits for unit in self.units)
        return bool(self.options.device) or (self.options.lowers_device_calls and any(marked))

    def typed_inputs(self) -> Iterator[Module]:
        """The inputs that were given with typed pointers, as they were given."""
        for unit in self.units:
            given = unit.original or unit
            if Trait.TYPED_POINTERS in given.summary.traits:
                yield given.module

    @cached_property
    def _splicer(self) -> Splicer:
        from irlink.linker.merge.splice import Splicer

        return Splicer(self.planner, self.flags)

    def pieces(self) -> list[bytes]:
        """The merged module's text, to be written one piece after another."""
        if self.options.engine == "text" and not self.options.makes_local:
            return self._splicer.pieces()
        return [bytes(self.merge())]

    def merge(self) -> Module:
        from irlink.ir.module import Module

        if self.options.engine == "text":
            text = lexer.decode(b"".join(self._splicer.pieces()))
        else:
            from irlink.linker.merge import llvm_engine

            text = llvm_engine.merge(self.planner)
        module = Module(text, "<linked>", self._origin)
        if self.options.makes_local or self.options.pipeline:
            from irlink.linker.merge.internalize import internalize, keep_roots

            keep_roots(module, self.resolution)
            if self.options.makes_local:
                internalize(module, self.resolution)
        return module

    @cached_property
    def local_origins(self) -> dict[str, tuple[InputModule, str]]:
        """For each local symbol of the spliced module, its input and its name there."""
        return {
            renames.get(symbol.name, symbol.name): (unit, symbol.name)
            for unit, renames in zip(self.units, self._splicer.naming.locals, strict=True)
            for symbol in unit.summary.symbols
            if symbol.is_local
        }

    def _origin_by_text(self, item: Item, offset: int) -> Location | None:
        """Types, groups and nodes keep no record of their input, but do keep most of their line."""
        place = Location.at("", item.text, offset)
        parts = _RENUMBERED.split(_SUFFIX.sub("", place.excerpt))
        pattern = re.compile(_RENUMBERED.pattern.join(map(re.escape, parts)))
        for unit in self.units if place.excerpt.strip() else ():
            if found := pattern.search(unit.text):
                return unit.locate_offset(found.start())
        return None

    def _origin_after_reprint(
        self, item: Item, offset: int, unit: InputModule, name: str
    ) -> Location:
        from irlink.ir.counterparts import Counterparts
        from irlink.ir.module import Module

        if unit not in self._counterparts:
            self._counterparts[unit] = Counterparts(unit.module)
        if item.module not in self._as_printed:
            self._as_printed[item.module] = Module(item.module.source)
        function = self._as_printed[item.module].function(item.name)
        like = function and self._counterparts[unit].of(function, offset, name)
        return unit.locate(like.function.name, like.offset) if like else unit.locate(name)

    def _origin(self, item: Item, offset: int) -> Location | None:
        """Where a place in the merged module came from. A splice keeps the lines of each body."""
        from irlink.ir.entities import Global

        if not isinstance(item, Global):
            return self._origin_by_text(item, offset)
        winner = self.resolution.winners.get(item.name)
        origin = (winner.unit, item.name) if winner else self.local_origins.get(item.name)
        if origin is None or item.offset < 0:
            return None
        unit, name = origin
        lines_in = item.module.source.count("\n", item.offset, item.offset + offset)
        if not lines_in:
            return unit.locate(name)
        if self.options.engine != "text":
            return self._origin_after_reprint(item, offset, unit, name)
        *above, rest = unit.text_of(unit.symbols[name]).split("\n", lines_in)
        indent = len(rest) - len(rest.lstrip())
        return unit.locate(name, sum(len(line) + 1 for line in above) + indent)
