"""Polynomials with integer factors, over unknowns that are numbered."""

from __future__ import annotations

import math
from collections.abc import Mapping

# The factor of each product of unknowns. A product is sorted, and () is the constant term.
Polynomial = Mapping[tuple[int, ...], int]


def constant(number: int) -> Polynomial:
    return {(): number} if number else {}


def unknown(number: int) -> Polynomial:
    return {(number,): 1}


def plus(left: Polynomial, right: Polynomial, factor: int = 1) -> Polynomial:
    """`left + factor * right`."""
    total = dict(left)
    for product, amount in right.items():
        total[product] = total.get(product, 0) + factor * amount
    return {product: amount for product, amount in total.items() if amount}


def times(left: Polynomial, right: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for first, factor in left.items():
        products = {tuple(sorted(first + second)): amount for second, amount in right.items()}
        total = plus(total, products, factor)
    return total


def substituted(polynomial: Polynomial, values: Mapping[int, int]) -> Polynomial:
    total: dict[tuple[int, ...], int] = {}
    for product, factor in polynomial.items():
        rest = tuple(number for number in product if number not in values)
        amount = factor * math.prod(values[number] for number in product if number in values)
        total[rest] = total.get(rest, 0) + amount
    return {product: amount for product, amount in total.items() if amount}


def value_of(polynomial: Polynomial, values: Mapping[int, int]) -> int | None:
    """None if it depends on another unknown."""
    rest = substituted(polynomial, values)
    return None if any(rest) else rest.get((), 0)
