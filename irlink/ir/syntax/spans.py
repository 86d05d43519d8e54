"""Replaces spans of a text, and leaves every other byte as it is."""

from __future__ import annotations

from collections.abc import Iterable
from operator import itemgetter

# The start and the end of a span, and what takes its place. An empty span is an insertion.
SpanEdit = tuple[int, int, str]


def patched(text: str, edits: Iterable[SpanEdit]) -> str:
    """`text` with all edits made at once, so that each span is a place in `text` as given.

    The edits may come in any order, but must not overlap. Insertions at one place keep their order.
    """
    pieces, position = [], 0
    for start, end, replacement in sorted(edits, key=itemgetter(0, 1)):
        if not position <= start <= end:
            raise ValueError(f"the edit of {start}:{end} overlaps one that ends at {position}")
        pieces += [text[position:start], replacement]
        position = end
    pieces.append(text[position:])
    return "".join(pieces)
