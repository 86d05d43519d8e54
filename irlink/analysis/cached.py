"""Keeps the result of an analysis until its subject is edited."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from irlink.ir import Function, Module

Subject = TypeVar("Subject", bound="Function | Module")
Result = TypeVar("Result")


def until_edited(analyse: Callable[[Subject], Result]) -> Callable[[Subject], Result]:
    """Decorate an analysis of a function or a module, so that it runs once for each revision.

    A result describes the code as it was. After an edit, ask again.
    """
    return _cached(analyse, "revision")


def until_flow_changes(analyse: Callable[[Function], Result]) -> Callable[[Function], Result]:
    """For one that reads only blocks and edges, which most edits leave as they are."""
    return _cached(analyse, "flow_revision")


def _cached(analyse: Callable[[Subject], Result], counter: str) -> Callable[[Subject], Result]:
    annotation = next((v for k, v in analyse.__annotations__.items() if k != "return"), None)
    kind = getattr(annotation, "__name__", annotation)

    @functools.wraps(analyse)
    def cached(subject: Subject) -> Result:
        if kind in ("Function", "Module") and type(subject).__name__ != kind:
            raise TypeError(f"{analyse.__name__} takes a {kind}, and not {subject!r}")
        # Kept on the subject: a result refers to it, so a weak table would never let go of either.
        results = vars(subject).setdefault("_analyses", {})
        revision = getattr(subject, counter)
        if analyse not in results or results[analyse][0] != revision:
            results[analyse] = (revision, analyse(subject))
        result: Result = results[analyse][1]
        return result

    return cached
