"""What `irlink compat` has to say, as a table or as JSON."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from irlink.support.demangle import describe
from irlink.support.diagnostics import printable

Kind = Literal[
    "export",
    "binding",
    "size",
    "provider",
    "process-only",
    "stub",
    "feature",
    "exit-status",
    "output",
    "file",
    "trap",
    "crash",
    "unfinished",
    "folder",
    "nondeterministic",
    "timeout",
]
# These leave the question open. Every other kind is a difference.
_INCONCLUSIVE = ("crash", "unfinished", "folder", "nondeterministic", "timeout")


class Finding(NamedTuple):
    kind: Kind
    message: str
    native: str
    jit: str
    symbol: str | None = None

    @property
    def subject(self) -> str:
        return f"{describe(self.symbol)} {self.message}" if self.symbol else self.message


class Report(NamedTuple):
    findings: list[Finding]
    symbols_compared: int = 0
    # For each import, who provides it on each side.
    imports: tuple[tuple[str, str, str], ...] = ()
    ending: str | None = None  # of the native run, if there was one

    @property
    def verdict(self) -> Literal["same", "different", "unknown"]:
        if any(finding.kind not in _INCONCLUSIVE for finding in self.findings):
            return "different"
        return "unknown" if self.findings else "same"

    def as_json(self) -> dict[str, object]:
        return {
            "compatible": self.verdict == "same",
            "verdict": self.verdict,
            "findings": [finding._asdict() for finding in self.findings],
            "symbols_compared": self.symbols_compared,
            "imports": [
                dict(zip(("symbol", "native", "jit"), r, strict=True)) for r in self.imports
            ],
            "native_ending": self.ending,
        }

    def _table(self) -> Iterator[str]:
        rows = [("KIND", "WHAT", "AHEAD OF TIME", "JIT")]
        rows += [(f.kind, f.subject, f.native, f.jit) for f in self.findings]
        cells = [list(map(printable, row)) for row in rows]
        widths = [min(70, max(map(len, column))) for column in zip(*cells, strict=True)]
        for row in cells:
            yield "  ".join(map(str.ljust, row, widths)).rstrip()

    def __str__(self) -> str:
        if self.verdict == "same":
            return (
                f"yes: the same ahead of time and in the JIT "
                f"(symbols compared: {self.symbols_compared}; both runs: {self.ending})"
            )
        conclusion = {
            "different": "no: it does not behave the same ahead of time and in the JIT",
            "unknown": "unknown: the runs could not be compared",
        }
        return "\n".join((*self._table(), "", conclusion[self.verdict]))
