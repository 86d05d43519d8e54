"""Time and memory on very large inputs, each beside an input of a tenth the size."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import IRLINK, Command, Row, report, usage
from link import prefixed_copies
from workloads import googletest


def copies_of_googletest(folder: Path, scale: int) -> Command:
    return ["link", *prefixed_copies(googletest("O0g"), scale, folder)]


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
        middle = sorted(usage(command) for _ in range(3))[1]
    return middle.seconds, middle.megabytes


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
