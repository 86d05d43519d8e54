"""The functions that AArch64 code calls for an atomic update, such as `__aarch64_ldadd4_acq_rel`.

clang, gcc and rustc all use them by default on Linux. No shared library exports them.
"""

from __future__ import annotations

import os
from functools import cache
from itertools import product

from . import runtime

_PREFIX = "__aarch64_"
_ORDERINGS = {
    "relax": "monotonic",
    "acq": "acquire",
    "rel": "release",
    "acq_rel": "acq_rel",
    "sync": "seq_cst",
}
_UPDATES = {"swp": "xchg", "ldadd": "add", "ldclr": "and", "ldeor": "xor", "ldset": "or"}


def _function(name: str, type_: str, parameters: str, body: str, model: str) -> str:
    barrier = "fence seq_cst" if model == "sync" else ""  # the `__sync` builtins promise one
    # The result is zero-extended, since gcc compares it without doing so itself.
    widened = "i32" if type_ in ("i8", "i16") else type_
    return f"""define {widened} @{_PREFIX}{name}_{model}({parameters}) nounwind {{
          {body}
          {barrier}
          %result = {"bitcast" if widened == type_ else "zext"} {type_} %old to {widened}
          ret {widened} %result
        }}"""


def _update(operation: str, size: int, model: str) -> str:
    type_, inverted = f"i{size * 8}", -1 if operation == "ldclr" else 0
    body = f"""%operand = xor {type_} %value, {inverted}
          %old = atomicrmw {_UPDATES[operation]} ptr %at, {type_} %operand {_ORDERINGS[model]}"""
    return _function(f"{operation}{size}", type_, f"{type_} %value, ptr %at", body, model)


def _exchange(size: int, model: str) -> str:
    type_, ordering = f"i{size * 8}", _ORDERINGS[model]
    on_failure = {"release": "monotonic", "acq_rel": "acquire"}.get(ordering, ordering)
    body = f"""%pair = cmpxchg ptr %at, {type_} %expected, {type_} %new {ordering} {on_failure}
          %old = extractvalue {{ {type_}, i1 }} %pair, 0"""
    return _function(f"cas{size}", type_, f"{type_} %expected, {type_} %new, ptr %at", body, model)


@cache
def _source() -> str:
    updates = (_update(*form) for form in product(_UPDATES, (1, 2, 4, 8), _ORDERINGS))
    exchanges = (_exchange(*form) for form in product((1, 2, 4, 8, 16), _ORDERINGS))
    return "\n".join((*updates, *exchanges))


def address(name: str, use_cache: bool) -> int | None:
    """None for any other name, and on any other machine."""
    if not name.startswith(_PREFIX) or os.uname().machine != "aarch64":
        return None
    return runtime.load_support(_source(), use_cache).get(name)
