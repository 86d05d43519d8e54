"""Patterns for a line that is one call of a gate on constants, as every QIR front end prints it.

To parse every gate of a flat circuit would take 15 times as long as the rest of the link.
"""

from __future__ import annotations

OPAQUE, TYPED = "ptr", r"%\w++\*|i8\*"


def gate_line(pointer: str, captures: bool) -> str:
    """With `captures`, the groups are the gate's name and the numbers of up to four operands."""
    group = "(" if captures else "(?:"
    address = rf"(?:{pointer}) (?:(?:nonnull|noundef|writeonly|readonly) )*+"
    number = rf"inttoptr \(i64 {group}\d{{1,18}}+) to (?:{pointer})\)"
    operand = rf"(?:{address}(?:{number}|null)|double [-+.\w]++)"
    more = rf"(?:, {operand})?" * 3
    return rf"[ \t]*+(?:tail )?call void @{group}__quantum__\w++)\({operand}{more}\)"
