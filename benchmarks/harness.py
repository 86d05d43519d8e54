"""What the benchmarks share: timing side by side, and reporting the ratios."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from workloads import ROOT

Command = Sequence[str | Path]
IRLINK = str(Path(sys.executable).with_name("irlink"))
RESULTS = ROOT / "build" / "results"


class Row(NamedTuple):
    """One comparison. The ratio is ours over the peer's, so lower is better."""

    case: str
    ours: float
    peer: float
    peer_name: str
    unit: str = "s"
    at_most: float | None = None  # a higher ratio is pointed out

    @property
    def ratio(self) -> float:
        return self.ours / self.peer


def wall_time(*command: str | Path, env: Mapping[str, str] | None = None) -> float:
    """Seconds for a whole process, which must succeed."""
    start = time.perf_counter()
    subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float  # of the largest process, workers included


# A child starts with its parent's peak memory, so a fresh and small process is the parent.
_PARENT = """
import os, sys, time
start = time.perf_counter()
_, status, used = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(bool(status))
"""


def usage(command: Command) -> Usage:
    said = subprocess.check_output([sys.executable, "-S", "-c", _PARENT, *command])
    return Usage(*map(float, said.split()[-3:]))


def race(contenders: Sequence[Callable[[], float]], rounds: int = 7) -> list[float]:
    """The median of each one's measurements. They take turns, so that noise falls on all alike."""
    rows = [[measure() for measure in contenders] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*rows, strict=True)]


def _three_digits(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"


def report(name: str, rows: Sequence[Row]) -> None:
    """Print a Markdown table, and keep the rows for the chart."""
    if not rows:
        return
    print("| Case | irlink | Peer | Ratio |\n|---|--:|--:|--:|")
    for row in rows:
        ours, peer = (f"{_three_digits(value)} {row.unit}" for value in (row.ours, row.peer))
        print(f"| {row.case} | {ours} | {peer} ({row.peer_name}) | {row.ratio:.2f} |")
    print(flush=True)
    for row in rows:
        if row.at_most is not None and row.ratio > row.at_most:
            print(f"{row.case}: {row.ratio:.2f} is over {row.at_most:.3g}", file=sys.stderr)
    RESULTS.mkdir(parents=True, exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps([row._asdict() for row in rows], indent=1))
