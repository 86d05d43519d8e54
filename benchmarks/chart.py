"""Draws docs/performance.svg from the results that the other benchmarks have left in build/."""

from __future__ import annotations

import json

import matplotlib.pyplot as plt
from harness import RESULTS, Row
from workloads import ROOT


def rows_of(benchmark: str) -> list[Row]:
    return [Row(**fields) for fields in json.loads((RESULTS / f"{benchmark}.json").read_text())]


def panels() -> dict[str, list[Row]]:
    links = [row for row in rows_of("link") if "mean" in row.case or "Relink" in row.case]
    wall_times = [row for row in rows_of("jit_start") if row.unit == "s"]
    starts = [row for row in wall_times if row.peer_name == "llvm-link and lli"]
    return {
        "irlink link, against llvm-link": links,
        "irlink run, against llvm-link and lli": starts,
    }


def main() -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "irlink", "font.size": 10})
    drawn = panels()
    heights = [len(rows) for rows in drawn.values()]
    figure, all_axes = plt.subplots(
        len(drawn),
        figsize=(8, 1.2 + 0.28 * sum(heights)),
        height_ratios=heights,
        sharex=True,
        layout="constrained",
    )
    for axes, (title, rows) in zip(all_axes, drawn.items(), strict=True):
        cases, ratios = [row.case for row in rows], [row.ratio for row in rows]
        axes.bar_label(axes.barh(cases, ratios, color="#3a6ea5", height=0.6), fmt="%.2f", padding=3)
        axes.axvline(1, color="grey", linestyle="--", linewidth=1)
        axes.set_title(title, loc="left")
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    all_axes[-1].set_xlabel("Wall time as a share of the peer's; shorter is better")
    figure.savefig(ROOT / "docs" / "performance.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
