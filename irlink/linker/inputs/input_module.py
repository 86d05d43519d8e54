"""One input of a link: its text, and what has been worked out about it."""

from __future__ import annotations

import marshal
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from irlink.ir.syntax import lexer
from irlink.support.cache import Cache, key
from irlink.support.diagnostics import Location

if TYPE_CHECKING:
    from irlink.ir.module import Module
    from irlink.ir.syntax.headers import Header
    from irlink.linker.index.summary import Summary, Symbol


class InputModule:
    """`data` is IR text. For bitcode it is what LLVM prints, and places then have no lines."""

    is_outlined = False  # see `OutlinedModule`

    def __init__(self, name: str, data: bytes, cache: Cache, from_bitcode: bool = False) -> None:
        self.name = name
        self.data = data
        self.cache = cache
        self.from_bitcode = from_bitcode
        self.is_override = False
        self.is_archive_member = False  # one that is linked only if it is needed
        # One input, and one member of an archive, may hold several modules.
        self.input_number = 0
        self.member_number = 0
        self.container: tuple[str, bytes] | None = None  # the ELF file that this was embedded in
        self.is_verified = False
        self.needed_for = ""  # the symbol for which an archive gave up this member
        self.delegated_summary: Callable[[], bytes | None] | None = None  # waits for a worker
        self.original: InputModule | None = None  # what this was rewritten from

    def __repr__(self) -> str:
        return f"<Unit {self.name!r}>"

    def rewritten(self, text: str) -> InputModule:
        """A unit with other text that takes this one's place. Diagnostics still cite this one."""
        unit = InputModule(self.name, lexer.encode(text), self.cache, self.from_bitcode)
        unit.is_override, unit.is_archive_member = self.is_override, self.is_archive_member
        unit.input_number, unit.member_number = self.input_number, self.member_number
        unit.container = self.container
        unit.needed_for, unit.original = self.needed_for, self.original or self
        return unit

    def respelled(self, text: str) -> InputModule:
        """As `rewritten`, for text with the same lines, which diagnostics can cite."""
        unit = self.rewritten(text)
        unit.original = self.original
        return unit

    @cached_property
    def digest(self) -> str:
        """A cache key for the text and the versions of irlink and LLVM."""
        return key(self.data)

    @cached_property
    def text(self) -> str:
        """As `lexer.clean` leaves it. Offsets in the summary count in this."""
        return lexer.clean(lexer.decode(self.data))

    @property
    def outline(self) -> str:
        """Text that has at least the headers and the inline assembly. Bitcode need not print it."""
        return self.text

    def forget_text(self) -> None:
        """Decoding again is cheaper than the fresh memory that keeping every text would take."""
        self.__dict__.pop("text", None)

    @property
    def has_cached_summary(self) -> bool:
        return self.cache.enabled and self.cache.has(key("summary", self.digest))

    @cached_property
    def summary(self) -> Summary:
        from irlink.linker.index.summary import Summary

        entry = key("summary", self.digest) if self.cache.enabled else ""
        if cached := self.cache.get(entry):
            return Summary.load(cached)
        if self.delegated_summary and (delivered := self.delegated_summary()):
            self.cache.put(entry, delivered)
            return Summary.load(delivered)
        from irlink.ir.syntax.cursor import Malformed
        from irlink.linker.index.summarize import summarize

        try:
            summary = summarize(self.text)
        except Malformed as fault:
            raise fault.at(self.locate_offset(fault.offset)) from None
        if self.cache.enabled:
            self.cache.put(entry, summary.dump())
        self.forget_text()
        return summary

    @cached_property
    def symbols(self) -> dict[str, Symbol]:
        return {symbol.name: symbol for symbol in self.summary.symbols}

    @cached_property
    def _base_objects(self) -> dict[str, str]:
        from irlink.linker.index.summary import base_objects

        return base_objects(self.summary.symbols, self.summary.indirect)

    def base_object(self, name: str) -> str:
        """What an alias points into, through other aliases. Any other name stands for itself."""
        return self._base_objects.get(name, name) if name in self.summary.indirect else name

    @cached_property
    def references(self) -> dict[str, list[str]]:
        """For each symbol, the other globals that its text names, in order."""
        entry = key("references", self.digest)
        if cached := self.cache.get(entry):
            return dict(marshal.loads(cached))
        graph = {
            symbol.name: sorted(
                name
                for name in lexer.referenced_names(self.text_of(symbol))
                if name != symbol.name and name in self.symbols  # an intrinsic needs no declaration
            )
            for symbol in self.summary.symbols
        }
        self.cache.put(entry, marshal.dumps(graph))
        return graph

    @cached_property
    def module(self) -> Module:
        """The whole model, for reading only. Indexing it costs about as much as linking it."""
        from irlink.ir.module import Module

        return Module(
            self.text,
            self.name,
            lambda item, offset: (
                self.locate(item.name, offset)
                if item.name in self.symbols
                else self.locate_offset(item.offset + offset)
            ),
        )

    @cached_property
    def comdat_offsets(self) -> dict[str, int]:
        from irlink.ir.items import Comdat

        return {item.name: item.offset for item in self.module.items_of(Comdat)}

    @cached_property
    def _is_plain(self) -> bool:
        """Whether offsets into the text are offsets into the data too."""
        return self.data.isascii() and b"\0" not in self.data and b"\r" not in self.data

    def text_of(self, symbol: Symbol) -> str:
        if self._is_plain:  # one symbol is no reason to decode megabytes
            return self.data[symbol.start : symbol.end].decode()
        return self.text[symbol.start : symbol.end]

    def header(self, symbol: Symbol) -> Header:
        from irlink.ir.syntax.headers import read_header

        return read_header(self.text_of(symbol))

    def locate_offset(self, offset: int) -> Location:
        if self.from_bitcode or self.original:
            return Location(self.name)
        return Location.at(self.name, self.text, max(0, offset))

    def locate(self, name: str, offset: int = 0) -> Location:
        """The place of a symbol, or of an offset into its text."""
        symbol = self.symbols.get(name)
        if symbol is None:
            return Location(self.name)
        if self.original:
            before = self.original.symbols.get(name)
            unchanged = before and self.original.text_of(before) == self.text_of(symbol)
            return self.original.locate(name, offset if unchanged else 0)
        if self.from_bitcode:
            from .source_lines import source_of

            return Location(self.name, symbol=name, source=source_of(self, symbol, offset))
        return self.locate_offset(symbol.start + offset)

    def locate_use(self, name: str) -> Location:
        """The first place that uses a global, or else where it is declared."""
        for user, used in self.references.items():
            if name in used:
                mentions = lexer.references(self.text_of(self.symbols[user]))
                return self.locate(user, next(at for each, at in mentions if each == name))
        return self.locate(name)


class Taken(NamedTuple):
    """Inputs that have been read already, with the members of archives chosen."""

    units: list[InputModule]


class StartAgain(Exception):
    """The work so far is void, and must be done on these units instead."""

    def __init__(self, units: list[InputModule]) -> None:
        super().__init__()
        self.units = units
