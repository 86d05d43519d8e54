"""Draws docs/performance.svg from the results that the other benchmarks have left in build/."""

from __future__ import annotations

import json

import matplotlib.pyplot as plt
from harness import RESULTS, Row
from workloads import ROOT

PANELS = {
    "link": ("irlink link, as a share of llvm-link's time", "llvm-link"),
    "jit_start": ("irlink run, as a share of the time of llvm-link and lli", "llvm-link and lli"),
}


def timed_rows(name: str, peer: str) -> list[Row]:
    rows = (Row(**fields) for fields in json.loads((RESULTS / f"{name}.json").read_text()))
    return [row for row in rows if row.peer_name == peer and row.unit == "s"]


def main() -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "irlink", "font.size": 10})
    figure, panels = plt.subplots(len(PANELS), figsize=(8, 5.5), sharex=True, layout="constrained")
    for axes, (name, (title, peer)) in zip(panels, PANELS.items(), strict=True):
        rows = timed_rows(name, peer)
        cases, ratios = [row.case for row in rows], [row.ratio for row in rows]
        axes.barh(cases, ratios, color="#3a6ea5", height=0.6, label="measured")
        axes.plot([row.at_most for row in rows], cases, "k|", markersize=14, label="target")
        for case, ratio in zip(cases, ratios, strict=True):
            axes.annotate(f"{ratio:.2f}", (1.16, case), va="center")
        axes.axvline(1, color="grey", linestyle="--", linewidth=1, label="the peer")
        axes.set_title(title, loc="left")
        axes.set_xlim(0, 1.25)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("Whole-process wall time on googletest; shorter is better")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(ROOT / "docs" / "performance.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
