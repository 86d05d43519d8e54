"""Finds the calls that differ from their own module's declaration of the callee.

With opaque pointers a call states its own type, so equal declarations prove nothing of it. This
reads every body, which is why only `irlink check` does it, and why the answer is cached.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from ..ir.attributes import Attributes
from ..ir.calls import Call
from ..ir.headers import FunctionHeader, Header
from .disputes import behind, has_wide_vector, remembered
from .signatures import relevant
from .unit import Unit
from .uses import Body, has_body


@lru_cache(maxsize=2**12)
def _effect(attributes: Attributes) -> tuple[str | None, ...]:
    """The attributes that say how a value travels."""
    kept = relevant(attributes)
    return (*kept, attributes.find("align")) if kept.has("byval") else kept


def _is_regular(call: Call, callee: Header) -> bool:
    if not isinstance(callee, FunctionHeader):
        return False
    pairs = zip(call.arguments, callee.parameters, strict=False)
    return (
        call.convention == callee.convention
        and call.function_type == callee.value_type
        and _effect(call.result_attributes) == _effect(callee.result_attributes)
        and all(_effect(given.attributes) == _effect(wanted.attributes) for given, wanted in pairs)
    )


def _irregular(unit: Unit) -> Iterator[str]:
    names = {name for name in unit.symbols if not name.startswith("llvm.")}
    headers: dict[str, Header] = {}
    for symbol in filter(has_body, unit.summary.symbols):
        for name, _, call in Body(unit, symbol).calls(names):
            callee = behind(unit, unit.symbols[name])
            if name not in headers:
                headers[name] = unit.header(callee)
            if not _is_regular(call, headers[name]) or has_wide_vector(str(call.function_type)):
                yield name


def irregular_callees(unit: Unit) -> set[str]:
    return remembered(unit, ["irregular calls"], lambda: set(_irregular(unit)))
