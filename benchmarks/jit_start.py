"""How soon `irlink run` has run googletest, beside lli and beside a native build of the same IR."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

from harness import IRLINK, Row, race, report, wall_time
from workloads import googletest

ROUNDS = 5
COLD_TARGETS = {"O0": 0.45, "O2": 0.75}
LLI, NATIVE = "llvm-link and lli", "clang -c, lld and the program"


def compare(variant: str, folder: Path) -> list[Row]:
    modules = [Path(shutil.copy(module, folder)) for module in googletest(variant)]
    small = folder / "sample1.ll"
    original, edits = small.read_text(), count()
    environment = os.environ | {"IRLINK_CACHE_DIR": str(folder / "cache")}

    def unchanged() -> float:
        return wall_time(IRLINK, "run", *modules, env=environment)

    def cold() -> float:
        shutil.rmtree(folder / "cache", ignore_errors=True)
        return unchanged()

    def one_changed() -> float:
        small.write_text(f"{original}\n@edit = global i32 {next(edits)}\n")
        return unchanged()

    def lli() -> float:
        script = 'set -o pipefail; llvm-link-22 "$@" | lli-22'
        return wall_time("bash", "-c", script, "bash", *modules)

    def compile_natively(module: Path) -> Path:
        # The code generator's level is the IR's, and as in irlink no IR optimiser runs.
        flags = [f"-{variant}", "-Xclang", "-disable-llvm-passes"]
        wall_time("clang-22", "-c", *flags, module, "-o", module.with_suffix(".o"))
        return module.with_suffix(".o")

    def native() -> float:
        start = time.perf_counter()
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            largest_first = sorted(modules, key=lambda module: -module.stat().st_size)
            objects = list(pool.map(compile_natively, largest_first))
        wall_time("clang++-22", "-fuse-ld=lld", *objects, "-o", folder / "program")
        wall_time(folder / "program")
        return time.perf_counter() - start

    first, same, edited, interpreter, built = race(
        [cold, unchanged, one_changed, lli, native], ROUNDS
    )
    return [
        Row(f"Cold, -{variant} IR", first, interpreter, LLI, at_most=COLD_TARGETS[variant]),
        Row(f"Nothing changed, -{variant} IR", same, interpreter, LLI, at_most=0.10),
        Row(f"One small module changed, -{variant} IR", edited, interpreter, LLI, at_most=0.15),
        Row(f"Cold, -{variant} IR, against a native build", first, built, NATIVE),
    ]


def main() -> None:
    rows = []
    for variant in COLD_TARGETS:
        with tempfile.TemporaryDirectory() as folder:
            rows += compare(variant, Path(folder))
    report("jit_start", rows)


if __name__ == "__main__":
    main()
