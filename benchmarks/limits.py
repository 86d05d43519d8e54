"""Time and memory on very large inputs, each beside an input of a tenth the size."""

from __future__ import annotations

import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import IRLINK, Row, report
from link import peak_megabytes
from workloads import googletest

Command = list[str | Path]


def copies_of_googletest(folder: Path, scale: int) -> Command:
    """Each copy has symbols of its own, so that none is dropped as a duplicate."""
    paths = []
    for source in googletest("O0g"):
        text = source.read_text()
        for copy in range(scale):
            paths.append(folder / f"{copy}-{source.name}")
            paths[-1].write_text(re.sub(r'([@$]"?)(?=_Z|main\b)', rf"\g<1>copy{copy}", text))
    return ["link", *paths]


def one_line(folder: Path, scale: int) -> Command:
    count = scale * 200_000
    values = ", ".join(f"i32 {i % 9000 + 1000}" for i in range(count))
    (folder / "line.ll").write_text(f"@table = global [{count} x i32] [{values}]")
    (folder / "user.ll").write_text("@table = external global [0 x i32]\n@use = global ptr @table")
    return ["link", folder / "user.ll", folder / "line.ll"]


def one_function(folder: Path, scale: int) -> Command:
    body = "".join(f"  %{i + 2} = add i32 %{i + 1}, {i}\n" for i in range(scale * 100_000))
    text = f"define void @f(i32) {{\nentry:\n  %1 = add i32 %0, 1\n{body}  unreachable\n}}\n"
    (folder / "function.ll").write_text(text)
    return ["link", folder / "function.ll", "-p", "trap-unreachable"]


def measure(make: Callable[[Path, int], Command], scale: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as name:
        command: Command = [IRLINK, *make(Path(name), scale), "--no-cache", "-o", f"{name}/out"]
        runs = []
        for _ in range(3):
            start = time.perf_counter()
            megabytes = peak_megabytes(command)
            runs.append((time.perf_counter() - start, megabytes))
    return sorted(runs)[1]


def main() -> None:
    rows = []
    for case, make in (
        ("Ten times googletest, -O0 -g", copies_of_googletest),
        ("One 20 MB line", one_line),
        ("A pass on a million instructions", one_function),
    ):
        large, small = measure(make, 10), measure(make, 1)
        rows.append(Row(f"{case}: time", large[0], small[0], "a tenth", at_most=12))
        rows.append(Row(f"{case}: memory", large[1], small[1], "a tenth", "MB", at_most=12))
    report("limits", rows)


if __name__ == "__main__":
    main()
