"""Holds `irlink compat` against csmith: the JIT, irlink's build and clang's build must agree.

Each seed gives one random C program that prints a checksum of its state. A program that clang's
own build can't finish in a second proves nothing, and the next seed takes its place.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

from harness import IRLINK

CSMITH_INCLUDE = "/usr/include/csmith"
# The front end's level and irlink's, taken in turn.
LEVELS = (("-O0", ()), ("-O2", ()), ("-O0", ("-O0",)), ("-O1", ("-O2",)), ("-O2", ("-O3",)))


def _run(folder: Path, *command: str, seconds: float = 600) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=seconds)


def disagreement(seed: int, folder: Path) -> str | None:
    """What went wrong: "" if nothing did, and None if clang's build does not finish."""
    front_end, flags = LEVELS[seed % len(LEVELS)]
    clang = ("clang-22", "-w", front_end, f"-I{CSMITH_INCLUDE}", "random.c")
    _run(folder, "csmith", "--seed", str(seed), "-o", "random.c").check_returncode()
    _run(folder, *clang, "-o", "by-clang").check_returncode()
    try:
        expected = _run(folder, "./by-clang", seconds=1)
    except subprocess.TimeoutExpired:
        return None
    if expected.returncode:  # an endless loop is undefined, and clang may optimise it into a crash
        return None
    _run(folder, *clang, "-S", "-emit-llvm").check_returncode()

    compat = _run(folder, IRLINK, "compat", "random.ll", "--json", "--timeout=60", *flags)
    if compat.returncode:
        return compat.stderr or str(json.loads(compat.stdout)["findings"])
    if (build := _run(folder, IRLINK, "build", "random.ll", "-o", "built", *flags)).returncode:
        return build.stderr
    for command in (("./built",), (IRLINK, "run", "random.ll", *flags)):
        got = _run(folder, *command)
        if (got.returncode, got.stdout) != (expected.returncode, expected.stdout):
            return f"{' '.join(command)} gave {got.stdout!r}, and clang's build {expected.stdout!r}"
    return ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=1)
    args = parser.parse_args()
    agreed = failed = skipped = 0
    for seed in count(args.first_seed):
        if agreed + failed == args.programs:
            break
        with tempfile.TemporaryDirectory() as folder:
            fault = disagreement(seed, Path(folder))
        if fault:
            print(f"seed {seed}: {fault}", flush=True)
        agreed, failed, skipped = (
            agreed + (fault == ""),
            failed + bool(fault),
            skipped + (fault is None),
        )
    print(f"{agreed} of {args.programs} programs agree; {skipped} more did not finish under clang")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
