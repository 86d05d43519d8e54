"""Real programs as IR, compiled once and kept under build/. The tests use them too."""

from __future__ import annotations

import fcntl
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
GOOGLETEST = Path("/usr/src/googletest/googletest")
VARIANTS = {"O0": ["-O0"], "O0g": ["-O0", "-g"], "O2": ["-O2"]}


def googletest(variant: str) -> list[Path]:
    """Debian's googletest and its samples 1 to 8, from clang 22: 21 modules."""
    library = sorted(set(GOOGLETEST.glob("src/gtest*.cc")) - {GOOGLETEST / "src/gtest-all.cc"})
    samples = sorted(
        {*GOOGLETEST.glob("samples/sample[1-8].cc"), *GOOGLETEST.glob("samples/sample[1-8]_*.cc")}
    )
    folder = ROOT / "build" / "workloads" / f"googletest-{variant}"
    folder.mkdir(parents=True, exist_ok=True)

    def compiled(source: Path) -> Path:
        target, draft = folder / f"{source.stem}.ll", folder / f"{source.stem}.draft"
        if not target.exists():
            flags = [*VARIANTS[variant], f"-I{GOOGLETEST}", f"-I{GOOGLETEST}/include"]
            command = ["clang-22", "-w", "-S", "-emit-llvm", *flags, str(source), "-o", str(draft)]
            subprocess.run(command, check=True)
            draft.rename(target)
        return target

    with open(folder / "lock", "w") as lock, ThreadPoolExecutor(os.cpu_count()) as pool:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return list(pool.map(compiled, [*library, *samples]))
