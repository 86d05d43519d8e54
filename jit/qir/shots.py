"""The result of sampling, and its histogram."""

from __future__ import annotations

import html
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy
from numpy.typing import NDArray

from irlink.support.diagnostics import Error, error

from .records import Kind, Records

Outcome = tuple[int | bool | float, ...]

_ROWS_SHOWN = 32
_BAR_WIDTH = 40
_EXACT_IN_A_DOUBLE = 2**53
_NAN = float("nan")


def _typed(kind: Kind, column: NDArray[Any]) -> NDArray[Any]:
    if kind is Kind.DOUBLE:
        return column.view(numpy.float64)
    return column.astype(bool) if kind is Kind.BOOL else column


def outcomes(kinds: tuple[Kind, ...], values: NDArray[Any]) -> list[Outcome]:
    """Rows of `Records.values` as Python's own numbers. All NaNs are one object, so equal."""
    columns = [_typed(kind, values[:, index]).tolist() for index, kind in enumerate(kinds)]
    for index, kind in enumerate(kinds):
        if kind is Kind.DOUBLE:
            columns[index] = [value if value == value else _NAN for value in columns[index]]
    return list(zip(*columns, strict=True)) if kinds else [()] * len(values)


def count(batches: Iterable[Records]) -> Counter[Outcome]:
    counts = Counter[Outcome]()
    for batch in batches:
        if not batch.values.size:
            counts[()] += len(batch.values)
            continue
        values = numpy.ascontiguousarray(batch.values)
        rows = values.view(f"V{values[0].nbytes}").ravel()  # sorts far faster than by axis
        _, firsts, totals = numpy.unique(rows, return_index=True, return_counts=True)
        distinct = outcomes(batch.value_kinds, values[firsts])
        for outcome, total in zip(distinct, totals.tolist(), strict=True):
            counts[outcome] += total
    return counts


def _rows(counts: Counter[Outcome], most: int | None) -> Iterator[tuple[str, int]]:
    """In order of outcome. Beyond `most`, the rarest share one row."""
    shown = sorted(counts.most_common(most))
    for outcome, total in shown:
        yield " ".join(str(value).lower() for value in outcome) or "(nothing recorded)", total
    if others := len(counts) - len(shown):
        yield f"({others} others)", counts.total() - sum(total for _, total in shown)


def histogram(counts: Counter[Outcome], most: int | None = None) -> str:
    rows, shots = list(_rows(counts, most)), counts.total()
    width, highest = max(len(text) for text, _ in rows), max(total for _, total in rows)
    return "\n".join(
        f"{text:<{width}}  {total:>{len(str(highest))}}  {total / shots:6.1%}  "
        f"{'#' * round(_BAR_WIDTH * total / highest)}".rstrip()
        for text, total in rows
    )


class Shots:
    """What `irlink.jit.sample` gives. `seed` repeats the run on the same `runtime`."""

    def __init__(self, batches: list[Records], entry: str, runtime: str, seed: int) -> None:
        self._batches = batches
        self.entry, self.runtime, self.seed = entry, runtime, seed

    def __len__(self) -> int:
        return sum(len(batch.values) for batch in self._batches)

    @cached_property
    def counts(self) -> Counter[Outcome]:
        """How often each tuple of recorded values came. Tuples and arrays in it are flattened."""
        by_kinds = defaultdict(list)
        for batch in self._batches:
            by_kinds[batch.value_kinds].append(batch)
        return count(
            alike[0]._replace(values=numpy.concatenate([batch.values for batch in alike]))
            for alike in by_kinds.values()
        )

    @cached_property
    def array(self) -> NDArray[Any]:
        """A row for each shot, and a column for each recorded value.

        Its type is uint8 for results and bools, int64 with integers, and float64 with doubles,
        unless that would round an integer: then it holds Python's numbers.
        """
        if len(widths := {batch.values.shape[1] for batch in self._batches}) > 1:
            message = f"shots recorded from {min(widths)} to {max(widths)} values, so no array fits"
            raise Error(error(message, None, "use .counts, or iterate over the shots"))
        if not any(Kind.DOUBLE in batch.value_kinds for batch in self._batches):
            return numpy.concatenate([batch.values for batch in self._batches])
        parts = []
        for batch in self._batches:
            is_double = numpy.equal(batch.value_kinds, Kind.DOUBLE)
            values = batch.values.astype(numpy.int64)
            if (abs(values[:, ~is_double].astype(float)) >= _EXACT_IN_A_DOUBLE).any():
                return numpy.array(list(self), dtype=object)
            parts.append(numpy.where(is_double, values.view(numpy.float64), values))
        return numpy.concatenate(parts)

    def __iter__(self) -> Iterator[Outcome]:
        for batch in self._batches:
            yield from outcomes(batch.value_kinds, batch.values)

    def _title(self) -> str:
        noun = "shot" if len(self) == 1 else "shots"
        return f"{len(self):,} {noun} of {self.entry} on {self.runtime}, seed {self.seed}"

    def __repr__(self) -> str:
        return f"{self._title()}\n{histogram(self.counts, _ROWS_SHOWN)}"

    def _repr_html_(self) -> str:
        rows, shots = list(_rows(self.counts, _ROWS_SHOWN)), len(self)
        highest = max(total for _, total in rows)
        lines = "".join(
            f'<tr><td style="text-align:left"><code>{html.escape(text)}</code></td>'
            f"<td>{total:,}</td><td>{total / shots:.1%}</td>"
            f'<td style="width:20em"><div style="width:{total / highest:.1%};height:1em;'
            f'background:#4878d0"></div></td></tr>'
            for text, total in rows
        )
        return (
            f"<table><caption>{html.escape(self._title())}</caption>"
            f"<tr><th>Recorded</th><th>Shots</th><th>Share</th><th></th></tr>{lines}</table>"
        )
