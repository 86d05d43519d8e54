"""Specialised kernels against generic ones: at run time, and as a pass beside `opt -O3`.

Kernels are timed in a native loop, so that no side pays for Python; the last rows add that cost.
"""

from __future__ import annotations

import ctypes
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import IRLINK, Row, race, report
from workloads import ROOT

import irlink.jit

GENERIC = ROOT / "tests" / "cases" / "kernels" / "generic.c"
UNOPTIMISED = ("-O3", "-march=native", "-Xclang", "-disable-llvm-passes")
KERNEL_TYPE = f"typedef void kernel(float *, float *, float *{', long' * 9});"
REPEAT = f"""{KERNEL_TYPE}
void repeat(kernel *f, long times, float *a, float *b, float *c, long *s) {{
  while (times--) f(a, b, c, s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7], s[8]);
}}"""
SECONDS_A_SAMPLE = 0.02


class Case(NamedTuple):
    name: str
    kernel: str
    shape: tuple[int, ...]
    speed_up: float | None = None

    def arrays(self) -> list[Any]:
        return list(np.random.default_rng(0).random((3, self.shape[0] ** 2), np.float32))


def matmul(n: int, speed_up: float | None = None) -> Case:
    return Case(f"matmul {n}", "mm", (n, n, n, n, 1, n, 1, n, 1), speed_up)


STENCIL = Case("3x3 stencil on 256x256", "st", (256, 256, 3, 256, 1, 3, 1, 256, 1), 20)
CASES = (matmul(4), matmul(16, 4), matmul(64, 2.5), matmul(256), STENCIL)


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def library(target: Path, *inputs: str | Path) -> ctypes.CDLL:
    run("clang-22", "-w", "-O3", "-march=native", "-shared", "-fPIC", *inputs, "-o", target)
    return ctypes.CDLL(str(target))


def to_ir(source: Path, target: Path, *flags: str) -> Path:
    run("clang-22", "-S", "-emit-llvm", "-fPIC", *flags, source, "-o", target)
    return target


def sampler(work: Callable[[int], object]) -> Callable[[], float]:
    """Microseconds for one of the `n` turns of `work(n)`, with `n` chosen to fill a sample."""

    def seconds(times: int) -> float:
        start = time.perf_counter()
        work(times)
        return time.perf_counter() - start

    times = 1
    work(times)  # a first call may do work that later ones are spared
    while seconds(times) < SECONDS_A_SAMPLE:
        times *= 2
    return lambda: seconds(times) / times * 1e6


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "repeat.c").write_text(REPEAT)
        self.repeat = library(folder / "repeat.so", folder / "repeat.c").repeat
        self.repeat.argtypes = [ctypes.c_void_p, ctypes.c_long, *[ctypes.c_void_p] * 4]
        self.generic = library(folder / "generic.so", GENERIC)
        self.unoptimised = to_ir(GENERIC, folder / "generic.ll", *UNOPTIMISED)
        self.optimised = to_ir(GENERIC, folder / "generic-O3.ll", "-O3", "-march=native")

    def compare(self, case: Case, *functions: Any) -> list[float]:
        """The time of each native function, once they are seen to agree."""
        arrays, shape = case.arrays(), np.array(case.shape)
        pointers = [each.ctypes.data for each in (*arrays, shape)]
        results = []
        for function in functions:
            arrays[2][:] = 0
            self.repeat(function, 1, *pointers)
            results.append(arrays[2].copy())
        assert all(np.allclose(results[0], each, rtol=1e-4) for each in results), case

        def work(function: Any, times: int) -> None:
            self.repeat(function, times, *pointers)

        return race([sampler(partial(work, each)) for each in functions], rounds=15)

    def at_run_time(self, case: Case) -> Iterator[Row]:
        constants = dict(enumerate(case.shape, 3))
        plain = irlink.jit.load(self.unoptimised)[case.kernel]
        variants = {
            "constants and noalias": plain.specialize(constants, [0, 1, 2]),
            "constants alone": plain.specialize(constants),
            "both, from -O3 IR": irlink.jit.load(self.optimised)[case.kernel].specialize(
                constants, [0, 1, 2]
            ),
        }
        addresses = [each.address for each in variants.values()]
        generic, *times = self.compare(case, self.generic[case.kernel], *addresses)
        targets = [case.speed_up and 1 / case.speed_up, None, None]
        for how, ours, target in zip(variants, times, targets, strict=True):
            yield Row(f"{case.name}: {how}", ours, generic, "generic -O3", "µs", target)

    def as_a_pass(self, case: Case, is_proved: bool) -> Row:
        """A caller with constant shapes, whose arrays are or are not known to be distinct."""
        stem = self.folder / f"{case.kernel}-{case.shape[0]}-{is_proved}"
        parameters = ", ".join(f"float *{'restrict ' * is_proved}{name}" for name in "abc")
        call = f"{case.kernel}(a, b, c, {', '.join(map(str, case.shape))});"
        source, ours, linked, theirs = (
            Path(f"{stem}{end}") for end in (".c", "-a.ll", ".bc", "-b.bc")
        )
        source.write_text(f"{KERNEL_TYPE} kernel mm, st; void entry({parameters}) {{ {call} }}")
        inputs = to_ir(source, Path(f"{stem}.ll"), *UNOPTIMISED), self.unoptimised
        run(IRLINK, "link", *inputs, "-p", "specialize,default<O3>", "-o", ours)
        run("llvm-link-22", *inputs, "-o", linked)
        run("opt-22", "-O3", linked, "-o", theirs)
        built = [library(each.with_suffix(".so"), *UNOPTIMISED, each) for each in (ours, theirs)]
        special, plain = self.compare(case, *(each.entry for each in built))
        arrays = "distinct arrays" if is_proved else "unknown arrays"
        return Row(f"{case.name}: the pass, {arrays}", special, plain, "llvm-link, opt -O3", "µs")

    def from_python(self, case: Case) -> Row:
        generic = irlink.jit.load(self.optimised)[case.kernel]
        plain = irlink.jit.load(self.unoptimised)[case.kernel]
        special = plain.specialize(dict(enumerate(case.shape, 3)), [0, 1, 2])
        arguments = (*case.arrays(), *case.shape)

        def work(function: Any, times: int) -> None:
            for _ in range(times):
                function(*arguments)

        ours, peer = race([sampler(partial(work, each)) for each in (special, generic)], rounds=15)
        return Row(f"{case.name}: a checked call from Python", ours, peer, "generic -O3", "µs")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        rows = [row for case in CASES for row in bench.at_run_time(case)]
        rows += [bench.as_a_pass(case, proved) for case in CASES for proved in (True, False)]
        rows += map(bench.from_python, CASES)
    report("specialize", rows)


if __name__ == "__main__":
    main()
