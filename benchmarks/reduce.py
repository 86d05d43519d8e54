"""`irlink reduce` beside `llvm-reduce-22`, each on all cores: wall time, and the lines left.

python benchmarks/reduce.py [--only WORD]
"""

from __future__ import annotations

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from harness import IRLINK, Row, report
from workloads import googletest, lua


class Task(NamedTuple):
    case: str
    modules: Callable[[], list[Path]]
    stem: str  # of one module; "" for all of them, linked
    test: str


TASKS = [
    Task(
        "Lua, linked: it calls `_longjmp`",
        lambda: lua("O2"),
        "",
        'grep -q "call void @_longjmp" "$1"',
    ),
    Task(
        "Lua's `lvm.c`: `llc` emits a signed division",
        lambda: lua("O2"),
        "lvm",
        'llc-22 -O1 "$1" -o - | grep -q idivq',
    ),
    Task(
        "Lua's `ltable.c` at `-O0 -g`: the object has a DWARF union",
        lambda: lua("O0g"),
        "ltable",
        'llc-22 -O0 -filetype=obj "$1" -o - | llvm-dwarfdump-22 - | grep -q DW_TAG_union_type',
    ),
    Task(
        "googletest's `gtest-port.cc`: `-O1` leaves a landing pad that frees",
        lambda: googletest("O2"),
        "gtest-port",
        'opt-22 -S -O1 "$1" | grep -A3 landingpad | grep -q "call void @_ZdlPv"',
    ),
    Task(
        "googletest's `gtest-printers.cc`: `llc` emits a jump table",
        lambda: googletest("O2"),
        "gtest-printers",
        'llc-22 -O1 "$1" -o - | grep -q "^.LJTI"',
    ),
]


def _measured(command: list[str | Path], test: Path, result: Path) -> tuple[float, int]:
    """Seconds, and the lines that are no comment and not blank."""
    start = time.perf_counter()
    subprocess.run([*command, "--test", test, "-o", result], check=True, capture_output=True)
    seconds = time.perf_counter() - start
    subprocess.run([test, result], check=True)
    lines = map(str.strip, result.read_text().splitlines())
    return seconds, sum(bool(line) and not line.startswith(";") for line in lines)


def rows_of(task: Task, folder: Path) -> list[Row]:
    source, test = folder / "input.ll", folder / "test.sh"
    modules = [path for path in task.modules() if task.stem in ("", path.stem)]
    subprocess.run(["llvm-link-22", "-S", *modules, "-o", source], check=True)
    test.write_text(f"#!/bin/sh\n{task.test}\n")
    test.chmod(0o755)
    ours = _measured([IRLINK, "reduce", source], test, folder / "ours.ll")
    peer = _measured(["llvm-reduce-22", f"-j={os.cpu_count()}", source], test, folder / "peer.ll")
    return [
        Row(task.case, ours[0], peer[0], "llvm-reduce", at_most=1),
        Row("Lines left", ours[1], peer[1], "llvm-reduce", unit="lines", at_most=1.5),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="WORD", help="the tasks that have this word")
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder:
        tasks = [task for task in TASKS if only in task.case]
        report("reduce", [row for task in tasks for row in rows_of(task, Path(folder))])


if __name__ == "__main__":
    main()
