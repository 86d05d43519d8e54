"""Replaces spans of a text, and leaves every other byte as it is."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from operator import itemgetter

# The start and the end of a span, and what takes its place. An empty span is an insertion.
SpanEdit = tuple[int, int, str]

_IN_WORDS = frozenset("-$._0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")


def _run_together(left: str, right: str) -> bool:
    """Whether the last word of `left` and the first of `right` would be read as one."""
    return left[-1:] in _IN_WORDS and right[:1] in _IN_WORDS


def _starts_token(text: str, offset: int) -> bool:
    return not _run_together(text[offset - 1 : offset], text[offset : offset + 1])


def kept_apart(text: str, edits: Iterable[SpanEdit]) -> list[SpanEdit]:
    """The edits in order, each with a space where it would join two tokens of `text`.

    `i32%x` needs no space, but with 5 for `%x` it would be the type `i325`.
    """
    spaced, position, before = [], 0, ""
    for start, end, new in sorted(edits, key=itemgetter(0, 1)):
        before = text[start - 1] if start > position else before
        if start < end:
            if _run_together(before, new) and _starts_token(text, start):
                new = " " + new
            if _run_together(new or before, text[end : end + 1]) and _starts_token(text, end):
                new += " "
        spaced.append((start, end, new))
        position, before = end, new or before
    return spaced


def spliced(text: str, edits: Iterable[SpanEdit]) -> str:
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


def patched(text: str, edits: Iterable[SpanEdit]) -> str:
    """`spliced` for IR, whose tokens stay apart."""
    return spliced(text, kept_apart(text, edits))


def joined(pieces: Sequence[str]) -> str:
    """Runs of whole tokens as one text, with a space just where two would run together."""
    neighbours = pairwise(["", *filter(None, pieces)])
    return "".join(
        " " + piece if _run_together(last, piece) else piece for last, piece in neighbours
    )
