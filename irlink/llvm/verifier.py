"""Parses and verifies text. It runs in workers only."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from irlink.ir.syntax import lexer

from .library import library

if TYPE_CHECKING:
    from mmap import mmap

_SUMMARY_ENTRY = re.compile(rb"\^\d+\s*=")
_MOST_ALIASES_AS_GIVEN = 500
_MOST_BYTES_UNFREED, _BYTES_FOR_A_CONTEXT = 12_000_000, 50_000  # as lengths of text
_contexts: list[object] = []
_PARSE_ERROR = re.compile(r"<string>:(\d+):(\d+): error: (.*)")


class Rejected(Exception):
    """LLVM refused the IR. The line and column are 0 where it gave none."""

    def __init__(self, message: str, line: int = 0, column: int = 0) -> None:
        super().__init__(message, line, column)
        self.message, self.line, self.column = message, line, column

    @classmethod
    def by_parser(cls, said: str) -> Rejected:
        found = _PARSE_ERROR.search(said)
        return cls(found[3], int(found[1]), int(found[2])) if found else cls(said.strip())


def digestible(data: bytes) -> bytes:
    """Text as llvmlite can take it, on the same lines.

    Its parser skips the entries of a ThinLTO summary, but trips over some, so they are blanked.
    """
    if not data.isascii() or b"\0" in data or b"\r" in data:
        data = lexer.encode(lexer.clean(lexer.decode(data)))
    if b"^" not in data or not _SUMMARY_ENTRY.search(data):
        return data
    from irlink.ir.syntax.cursor import Malformed
    from irlink.ir.syntax.scanner import scan
    from irlink.ir.syntax.spans import patched

    text = lexer.decode(data)
    try:
        entries = [entity for entity in scan(lexer.mask(text)) if entity.kind == "summary"]
    except Malformed:
        return data
    blanks = [(start, end, "\n" * text.count("\n", start, end)) for _, start, end, _, _ in entries]
    return lexer.encode(patched(text, blanks))


def verdict(data: bytes, contexts_kept: int = 0) -> Rejected | None:
    from ctypes import byref, c_char_p

    data = digestible(data)
    if data.count(b" alias ") > _MOST_ALIASES_AS_GIVEN:
        from .alias_chains import shortened

        data = lexer.encode(shortened(lexer.decode(data)))
    llvm, said = library(), c_char_p()
    # Freeing is left until now, since the command's workers are stopped after their last input.
    while len(_contexts) > contexts_kept:
        llvm.LLVMPY_ContextDispose(_contexts.pop())  # it owns its module
    _contexts.append(llvm.LLVMPY_ContextCreate())
    try:
        module = llvm.LLVMPY_ParseAssembly(_contexts[-1], data, byref(said))
        if not module:
            return Rejected.by_parser(lexer.decode(said.value or b""))
        if llvm.LLVMPY_VerifyModule(module, byref(said)):
            return Rejected(lexer.decode(said.value or b"").strip())
        return None
    finally:
        llvm.LLVMPY_DisposeString(said)


def verdicts(inputs: Sequence[bytes], claims: mmap | None = None) -> dict[int, Rejected | None]:
    """By index, for each input that no other worker has claimed with a byte in shared memory.

    Two workers may claim one input at the same moment, which only wastes time. Put the largest
    first: those are not freed, since freeing them would take longer than finding new memory.
    """
    found: dict[int, Rejected | None] = {}
    kept = kept_bytes = 0
    for index, data in enumerate(inputs):
        if claims is not None:
            if claims[index]:
                continue
            claims[index] = 1
        found[index] = verdict(data, contexts_kept=kept)
        if kept_bytes < _MOST_BYTES_UNFREED:
            kept, kept_bytes = len(_contexts), kept_bytes + len(data) + _BYTES_FOR_A_CONTEXT
    return found
