"""A native function's parameters, as `inspect` shows those of a Python function."""

from __future__ import annotations

import keyword
from collections.abc import Iterable
from inspect import Parameter, Signature

from irlink.ir.syntax.headers import FunctionHeader

from .thunks import CallFrame


def _unique(name: str, position: int, taken: Iterable[Parameter]) -> str:
    """A parameter that the IR has numbered, or named as Python can't, is called `argN`."""
    name = name.lstrip("%").strip('"').replace(".", "_")
    if not name.isidentifier():
        name = f"arg{position}"
    while keyword.iskeyword(name) or any(name == each.name for each in taken):
        name += "_"
    return name


def of(header: FunctionHeader, frame: CallFrame, memrefs: dict[int, int]) -> Signature:
    """`memrefs` has the rank of each, by the index of its first parameter."""
    shown: list[Parameter] = []
    index = 0
    while index < len(header.parameters):
        name = _unique(header.parameters[index].value or "", len(shown), shown)
        rank = memrefs.get(index)
        type_ = str(frame.parameters[index]) if rank is None else f"memref of rank {rank}"
        shown.append(Parameter(name, Parameter.POSITIONAL_ONLY, annotation=type_))
        index += 1 if rank is None else 3 + 2 * rank
    if header.variadic:
        shown.append(Parameter(_unique("more", 0, shown), Parameter.VAR_POSITIONAL))
    return Signature(shown, return_annotation=str(frame.result))


def spelled(parameter: Parameter) -> str:
    """As C would declare it."""
    if parameter.kind is Parameter.VAR_POSITIONAL:
        return "..."
    is_named = not parameter.name.removeprefix("arg").isdigit()
    return f"{parameter.annotation} {parameter.name}" if is_named else str(parameter.annotation)
