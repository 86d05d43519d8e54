"""`irlink link` beside `llvm-link-22 -S`: whole-process wall time and peak memory."""

from __future__ import annotations

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import IRLINK, Row, race, report, wall_time
from workloads import VARIANTS, googletest

COLD_TARGETS = {"O0": 0.9, "O0g": 0.7, "O2": 0.9}


def peak_megabytes(command: Sequence[str | Path]) -> float:
    """Of the largest process, workers included.

    A child starts with its parent's peak, so a fresh and small process is the parent.
    """
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-S", "-c", script, *command])) / 1024


def empty_cache() -> None:
    shutil.rmtree(os.environ["IRLINK_CACHE_DIR"], ignore_errors=True)


def cold(command: Sequence[str | Path]) -> float:
    empty_cache()
    return wall_time(*command)


def googletest_rows(variant: str, folder: Path) -> Iterator[Row]:
    inputs = [Path(shutil.copy(path, folder)) for path in googletest(variant)]
    ours: list[str | Path] = [IRLINK, "link", *inputs, "-o", folder / "ours.out"]
    peer: list[str | Path] = ["llvm-link-22", "-S", *inputs, "-o", folder / "peer.out"]
    changed, edits = folder / "sample1.ll", itertools.count()

    def relink() -> float:
        with changed.open("a") as file:
            file.write(f"define i32 @added.{next(edits)}() {{\n  ret i32 0\n}}\n")
        return wall_time(*ours)

    first, again, theirs = race([lambda: cold(ours), relink, lambda: wall_time(*peer)], rounds=31)
    label = " ".join(VARIANTS[variant])
    yield Row(f"Link, cold, {label}", first, theirs, "llvm-link", at_most=COLD_TARGETS[variant])
    yield Row(f"Relink, {label}", again, theirs, "llvm-link", at_most=0.45)
    empty_cache()
    memory = peak_megabytes(ours), peak_megabytes(peer)
    yield Row(f"Peak memory, {label}", *memory, "llvm-link", "MB", at_most=2)


def small_modules(count: int, folder: Path) -> list[str | Path]:
    """A command that links a chain of modules, each with clashing local names and a flag."""
    paths = [folder / f"chain-{count}-{i}.ll" for i in range(count)]
    for i, path in enumerate(paths):
        path.write_text(
            f"%State = type {{ i32, ptr }}\n"
            f"@state = internal global %State {{ i32 {i}, ptr null }}\n"
            f"declare i32 @step{i + 1}(i32)\n"
            f"define i32 @step{i}(i32 %x) #0 {{\n"
            f"  %own = load i32, ptr @state\n"
            f"  %sum = add i32 %own, %x\n"
            f"  %result = call i32 @step{i + 1}(i32 %sum)\n"
            f"  ret i32 %result\n}}\n"
            f"attributes #0 = {{ nounwind }}\n"
            f'!llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, !"wchar_size", i32 4}}\n'
        )
    return [IRLINK, "link", *paths, "-o", folder / "chain.out"]


def main() -> None:
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["IRLINK_CACHE_DIR"] = str(folder / "cache")
        for variant in VARIANTS:
            rows += googletest_rows(variant, folder)
        many, few = small_modules(2000, folder), small_modules(200, folder)
        times = race([lambda: cold(many), lambda: cold(few)])
        rows.append(Row("2,000 small modules, cold", times[0], times[1], "200 of them", at_most=12))
    report("link", rows)


if __name__ == "__main__":
    main()
