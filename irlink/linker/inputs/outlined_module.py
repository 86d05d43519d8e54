"""An input that is bitcode and has not been printed. Its summary is that of its outline."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from irlink.support.diagnostics import Location

from .input_module import InputModule

if TYPE_CHECKING:
    from irlink.ir.bitcode.outline import Outline
    from irlink.linker.index.summary import Summary, Symbol


class NeedsText(Exception):
    """Something needs the text of this unit, or of all units if none is named."""

    def __init__(self, reason: str, unit: InputModule | None = None) -> None:
        super().__init__(reason)
        self.reason, self.unit = reason, unit


class OutlinedModule(InputModule):
    """Whatever would read more than the outline has raises `NeedsText`, so it can't be misled."""

    is_outlined = True

    def __init__(self, unit: InputModule) -> None:
        """`unit` has the bitcode as its data."""
        vars(self).update(vars(unit))
        self.bitcode: bytes = vars(self).pop("data")
        self.from_bitcode = True

    @cached_property
    def data(self) -> bytes:  # type: ignore[override]
        raise NeedsText("the link must look at its code", self)

    @cached_property
    def _outline(self) -> Outline:
        from irlink.ir.bitcode.bitstream import Unreadable
        from irlink.ir.bitcode.outline import outline

        try:
            return outline(self.bitcode)
        except Unreadable as fault:
            raise NeedsText(str(fault), self) from None

    @cached_property
    def outline(self) -> str:
        return self._outline.text

    @cached_property
    def summary(self) -> Summary:
        from irlink.ir.syntax.cursor import Malformed
        from irlink.linker.index.summarize import summarize_outline

        try:
            return summarize_outline(self._outline)
        except Malformed as fault:
            raise NeedsText(fault.message, self) from None

    def text_of(self, symbol: Symbol) -> str:
        if symbol.linkage == "appending":
            return self.outline[symbol.start : symbol.end]
        return super().text_of(symbol)

    def locate(self, name: str, offset: int = 0) -> Location:
        raise NeedsText("there is something to say about it", self)
