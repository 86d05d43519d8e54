"""How a pipeline is written: `device-call<insert-trap;device=f*>,function(sroa,loop(indvars))`."""

from __future__ import annotations

import re
from typing import NamedTuple

from irlink.support.diagnostics import Error

_DEEPEST = 32
# Some of LLVM's names have brackets of their own, as in `print<stack-lifetime><may>`.
_HEAD = re.compile(r"\s*+([^,<>()\s]++)\s*+((?:<[^<>]*+>)*+)\s*+")


class Step(NamedTuple):
    name: str
    # What stands between `<` and `>`, split at each `;`.
    parameters: tuple[str, ...] = ()
    # What stands between `(` and `)`.
    nested: tuple[Step, ...] = ()

    def __str__(self) -> str:
        parameters = f"<{';'.join(self.parameters)}>" if self.parameters else ""
        nested = f"({','.join(map(str, self.nested))})" if self.nested else ""
        return self.name + parameters + nested


def _unreadable(text: str, position: int) -> Error:
    rest = text[position:]
    if rest.strip():
        return Error(f"cannot read the pipeline at '{rest:.80}'")
    return Error(f"cannot read the pipeline: it ends too soon, after '{text[-80:]}'")


def _read(text: str, position: int, depth: int) -> tuple[list[Step], int]:
    """The steps from `position` to the first character that continues none, and where that is."""
    if depth > _DEEPEST:
        raise Error(f"the pipeline is nested more than {_DEEPEST} levels deep")
    steps = []
    while head := _HEAD.match(text, position):
        parameters = filter(None, map(str.strip, head[2][1:-1].split(";")))
        nested: list[Step] = []
        position = head.end()
        if text.startswith("(", position):
            nested, position = _read(text, position + 1, depth + 1)
            if not text.startswith(")", position):
                break
            position = len(text) - len(text[position + 1 :].lstrip())
        steps.append(Step(head[1], tuple(parameters), tuple(nested)))
        if not text.startswith(",", position):
            return steps, position
        position += 1
    raise _unreadable(text, position)


def read_steps(text: str) -> list[Step]:
    if not text.strip():
        return []
    steps, position = _read(text, 0, 0)
    if position < len(text):
        raise _unreadable(text, position)
    return steps
