"""Sets long runs of gates aside, which need no change, so that a flat circuit is never parsed."""

from __future__ import annotations

import re

from irlink.ir.gate_lines import OPAQUE, TYPED, gate_line
from irlink.ir.items import Item
from irlink.ir.module import Module
from irlink.ir.qir import PREFIX
from irlink.support.diagnostics import Location

_SHORTEST_RUN = 32
_MARKER = f"@{PREFIX}folded.gates"
_CALLEE = re.compile(r"@\w++")
_MARKED = re.compile(rf"\n  call void \(i64, \.\.\.\) {re.escape(_MARKER)}\(i64 (\d++).*+\n++")
_DECLARED = re.compile(rf"\n\n?declare void {re.escape(_MARKER)}.*+")


class Folded:
    """In `module`, one call stands for each run. It names the gates, and keeps the lines' count."""

    def __init__(self, whole: Module, has_typed_pointers: bool) -> None:
        self._whole, self._runs = whole, list[str]()
        self._pointer = "i8*" if has_typed_pointers else "ptr"
        line = gate_line(TYPED if has_typed_pointers else OPAQUE, captures=False)
        # Only the start of another gate shows that one has ended.
        run = re.compile(rf"\n(?:{line}\n(?=[ \t]*+(?:tail )?call )){{{_SHORTEST_RUN},}}+")
        self.module = whole
        text = run.sub(self._fold, str(whole))
        if self._runs:
            text += f"\ndeclare void {_MARKER}(i64, ...)"
            self.module = Module(text, whole.name, self._origin)

    def _fold(self, run: re.Match[str]) -> str:
        self._runs.append(text := run[0])
        gates = "".join(f", {self._pointer} {name}" for name in sorted(set(_CALLEE.findall(text))))
        call = f"\n  call void (i64, ...) {_MARKER}(i64 {len(self._runs) - 1}{gates})"
        return call + "\n" * (text.count("\n") - 1)

    def _origin(self, item: Item, offset: int) -> Location | None:
        symbol = self._whole.symbols.get(item.name)
        if symbol is None or item.offset < 0:
            return None
        lines = item.module.source.count("\n", item.offset, item.offset + offset)
        return symbol.locate(len(symbol.text) - len(symbol.text.split("\n", lines)[-1].lstrip()))

    def unfolded(self, text: str) -> str:
        if not self._runs:
            return text
        return _MARKED.sub(lambda found: self._runs[int(found[1])], _DECLARED.sub("", text))
