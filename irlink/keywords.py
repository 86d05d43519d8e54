"""Turns the keywords of an API function into `Options`, and refuses a value of the wrong type."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from irlink.support.diagnostics import Error
from irlink.support.options import ENGINES, Options, as_list

_WORDS = {bool: "True or False", int: "a whole number", str: "a string", NoneType: "None"}


@cache
def _field_types() -> dict[str, Any]:
    # Inputs and pipelines are checked where they are read, with better messages than ours.
    return get_type_hints(Options, localns={"Source": object, "Pipeline": object})


def _described(kind: Any) -> str:
    origin, parts = get_origin(kind), [_described(part) for part in get_args(kind)]
    if origin is Sequence:
        return f"a list, with each item {parts[0]}"
    if origin is Mapping:
        return f"a dict, with each key {parts[0]} and each value {parts[1]}"
    return " or ".join(parts) or _WORDS.get(kind, "an input")


def _conformed(value: Any, kind: Any) -> Any:
    """`value` in the form that `Options` holds it. Raises `TypeError` if it is no `kind`."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        for part in parts[:-1]:
            try:
                return _conformed(value, part)
            except TypeError:
                continue
        return _conformed(value, parts[-1])
    if origin is Sequence and not isinstance(value, Mapping):
        items = [] if value is None else as_list(value)
        return tuple(_conformed(item, parts[0]) for item in items)
    if origin is Mapping and isinstance(value, Mapping | None):
        pairs = (value or {}).items()
        return {_conformed(key, parts[0]): _conformed(item, parts[1]) for key, item in pairs}
    if kind is int:
        if isinstance(value, numbers.Integral) and not isinstance(value, bool):
            return int(value)
    elif origin is None and isinstance(value, kind):
        return value
    raise TypeError


def options_from(arguments: Mapping[str, Any]) -> Options:
    """The options among a function's `locals()`. Each keyword has the name of its field."""
    values = {}
    for name, kind in _field_types().items():
        if name in arguments:
            try:
                values[name] = _conformed(arguments[name], kind)
            except TypeError:
                given = f"{arguments[name]!r:.80}"
                raise Error(f"'{name}' must be {_described(kind)}, not {given}") from None
    if not isinstance(values.get("pipeline", ""), str):
        values["pipeline"] = tuple(as_list(values["pipeline"]))  # it is read more than once
    options = Options(**values)
    if options.engine not in ENGINES:
        raise Error(f"unknown engine '{options.engine}'; choose 'text' or 'llvm'")
    if options.jobs is not None and options.jobs < 1:
        raise Error("the number of jobs must be at least 1")
    return options
