"""Fills in the patterns of `patterns.py`, now and then a little wrongly.

A near miss is what a careless rewrite takes for the real thing.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from .draft import Draft, Value
from .expressions import expression, form_of, leaf
from .operations import BY_NAME, INTEGER_PREDICATES, menu
from .patterns import LAWS, PATTERNS
from .shapes import POINTER, Shape, edge_number

_SLIPS = 0.04  # for each node
_GROUPS = {
    "icmp": "|".join(INTEGER_PREDICATES),
    "equal": "eq|ne",
    "signed": "slt|sgt|sle|sge",
    "unsigned": "ult|ugt|ule|uge",
    "fcmp": "|".join(f"f{o}{r}" for o in "ou" for r in ("eq", "ne", "lt", "le", "gt", "ge")),
    "arithmetic": "add|sub|mul",
    "logic": "and|or|xor",
    "shift": "shl|lshr|ashr",
    "right": "lshr|ashr",
    "divide": "udiv|sdiv",
    "remainder": "urem|srem",
    "extend": "zext|sext",
    "extreme": "smin|smax|umin|umax",
    "real": "fadd|fsub|fmul|fdiv",
    "tofp": "sitofp|uitofp",
    "fpto": "fptosi|fptoui",
}
_GROUPS["binary"] = "|".join(_GROUPS[name] for name in ("arithmetic", "logic", "shift", "divide"))
# From the width, the pattern's constant C, and its shift amount K.
_INTEGERS: dict[str, Callable[[int, int, int], int]] = {
    "min": lambda bits, c, k: 1 << bits - 1,
    "max": lambda bits, c, k: (1 << bits - 1) - 1,
    "W": lambda bits, c, k: bits,
    "W-1": lambda bits, c, k: bits - 1,
    "K": lambda bits, c, k: k,
    "W-K": lambda bits, c, k: bits - k,
    "2^K": lambda bits, c, k: 1 << k,
    "2^K-1": lambda bits, c, k: (1 << k) - 1,
    "-2^K": lambda bits, c, k: -1 << k,
    "C": lambda bits, c, k: c,
    "C+1": lambda bits, c, k: c + 1,
    "-C": lambda bits, c, k: -c,
    "~C": lambda bits, c, k: ~c,
}


class Node(NamedTuple):
    """One of `names` is chosen. Nodes of one pattern that are spelled alike choose alike."""

    spelling: str
    names: tuple[str, ...]
    operands: tuple[Node, ...] = ()


def _node(word: str, words: Iterator[str]) -> Node:
    spelling = next(words) if word == "(" else word
    groups = (_GROUPS.get(name, name) for name in spelling.rstrip("'").split("|"))
    operands = []
    while word == "(" and (following := next(words)) != ")":
        operands.append(_node(following, words))
    return Node(spelling, tuple("|".join(groups).split("|")), tuple(operands))


def _parsed(patterns: Mapping[str, str]) -> list[tuple[str, Node]]:
    """Each pattern, with the kind of its result."""
    found = []
    for kind, text in patterns.items():
        words = iter(re.findall(r"[()]|[^\s()]+", text))
        found += [(kind, _node(word, words)) for word in words]
    return found


@cache
def _menu() -> list[tuple[str, Node]]:
    return _parsed(PATTERNS) + _parsed(LAWS) * 3


class _Filling:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._names: dict[str, str] = {}
        self._values: dict[tuple[Node, Shape], Value] = {}
        self._constant = int(edge_number(draft.choices, draft.integer))
        self._amount = int(edge_number(draft.choices, draft.integer, "amount")) % draft.integer.bits

    def value(self, node: Node, of: Shape, role: str = "") -> Value:
        """Equal parts of a pattern are one value."""
        is_slip = self._draft.chance(_SLIPS)
        if is_slip and not node.operands:
            return leaf(self._draft, of, role)
        if (node, of) not in self._values:
            name = self._names.setdefault(node.spelling, self._draft.pick(node.names))
            if node.operands:
                self._values[node, of] = self._operation(name, node, of, is_slip)
            else:
                self._values[node, of] = self._leaf(name, of, role)
        return self._values[node, of]

    def _leaf(self, name: str, of: Shape, role: str) -> Value:
        draft = self._draft
        if name in ("x", "y", "z", "w"):
            return expression(draft, of, 1) if draft.chance(0.05) else draft.parameter(of)
        if name in _INTEGERS and of.kind == "int":
            return draft.literal(of, _INTEGERS[name](of.bits, self._constant, self._amount))
        if name in ("undef", "poison"):
            return Value(of, name)
        if name == "D" or name in _INTEGERS:
            return draft.constant(of, role)
        number = float(name)
        return draft.literal(of, number if of.kind == "float" or math.isfinite(number) else 0)

    def _operation(self, name: str, node: Node, of: Shape, is_slip: bool) -> Value:
        draft, operation = self._draft, BY_NAME[name]
        if is_slip:
            operation = draft.pick(menu(of, operation.families[0]))
        form = form_of(draft, operation, of) if operation in menu(of) else None
        if form is None:
            return expression(draft, of, 1)
        operands = [
            self.value(node.operands[min(index, len(node.operands) - 1)], wanted, form.roles[index])
            for index, wanted in enumerate(form.operands)
        ]
        if draft.chance(0.1) and len(operands) > 1 and operands[-1].shape is operands[-2].shape:
            operands[-2:] = operands[-1], operands[-2]
        return draft.apply(of, form, operands)


def idiom(draft: Draft) -> Value:
    kind, node = draft.pick(_menu())
    integer = draft.integer
    shapes = {
        "narrow": integer.like("int", draft.widths[0]),
        "int": integer,
        "wide": integer.like("int", draft.widths[2]),
        "bool": integer.like("int", 1),
        "float": draft.real,
        "pointer": POINTER,
    }
    return _Filling(draft).value(node, shapes[kind])
