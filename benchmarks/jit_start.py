"""How soon `irlink run` has run a program, beside lli and beside a native build of the same IR."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

from harness import IRLINK, Row, race, report, wall_time
from workloads import as_bitcode, googletest, lua

ROUNDS = 5
TINY_MODULES = 500
LLI, NATIVE = "llvm-link and lli", "clang -c, lld and the program"
LUA_ARGUMENTS = ("-e", "print(('ready'):upper())")


class Contest:
    """The ways to get from one program's IR to its exit. Each returns its seconds."""

    def __init__(
        self, modules: list[Path], level: str, folder: Path, arguments: Sequence[str] = ()
    ) -> None:
        self.modules, self.level, self.folder, self.arguments = modules, level, folder, arguments

    def warm(self) -> float:
        environment = os.environ | {"IRLINK_CACHE_DIR": str(self.folder / "cache")}
        return wall_time(IRLINK, "run", *self.modules, "--", *self.arguments, env=environment)

    def cold(self) -> float:
        shutil.rmtree(self.folder / "cache", ignore_errors=True)
        return self.warm()

    def lli(self) -> float:
        script = 'set -o pipefail; llvm-link-22 "${@:2:$1}" | lli-22 - "${@:$1+2}"'
        words = map(str, [len(self.modules), *self.modules, *self.arguments])
        return wall_time("bash", "-c", script, "bash", *words)

    def _compile_natively(self, module: Path) -> Path:
        # The code generator's level is the IR's, and as in irlink no IR optimiser runs.
        flags = [f"-{self.level}", "-Xclang", "-disable-llvm-passes"]
        target = self.folder / f"{module.stem}.o"
        wall_time("clang-22", "-c", *flags, module, "-o", target)
        return target

    def native(self) -> float:
        start = time.perf_counter()
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            largest_first = sorted(self.modules, key=lambda module: -module.stat().st_size)
            objects = list(pool.map(self._compile_natively, largest_first))
        wall_time("clang++-22", "-fuse-ld=lld", *objects, "-o", self.folder / "program")
        wall_time(self.folder / "program", *self.arguments)
        return time.perf_counter() - start


def cold_rows(name: str, contest: Contest, at_most: float) -> list[Row]:
    ours, interpreter, built = race([contest.cold, contest.lli, contest.native], ROUNDS)
    return [
        Row(f"Cold, {name}", ours, interpreter, LLI, at_most=at_most),
        Row(f"Cold, {name}, against a native build", ours, built, NATIVE),
    ]


def googletest_rows(level: str, at_most: float, folder: Path) -> list[Row]:
    modules = [Path(shutil.copy(module, folder)) for module in googletest(level)]
    contest, name = Contest(modules, level, folder), f"googletest -{level} as text"
    small = folder / "sample1.ll"
    original, edits = small.read_text(), count()

    def one_changed() -> float:
        small.write_text(f"{original}\n@edit = global i32 {next(edits)}\n")
        return contest.warm()

    first, same, edited, interpreter, built = race(
        [contest.cold, contest.warm, one_changed, contest.lli, contest.native], ROUNDS
    )
    return [
        Row(f"Cold, {name}", first, interpreter, LLI, at_most=at_most),
        Row(f"Nothing changed, {name}", same, interpreter, LLI, at_most=0.10),
        Row(f"One small module changed, {name}", edited, interpreter, LLI, at_most=0.15),
        Row(f"Cold, {name}, against a native build", first, built, NATIVE),
    ]


def lua_rows(variant: str, flags: str, at_most: float, folder: Path) -> list[Row]:
    contest = Contest(as_bitcode(lua(variant)), variant.removesuffix("g"), folder, LUA_ARGUMENTS)
    return cold_rows(f"Lua {flags}", contest, at_most)


def one_large_module_rows(folder: Path) -> list[Row]:
    wall_time("llvm-link-22", *as_bitcode(lua("O2")), "-o", folder / "lua.bc")
    contest = Contest([folder / "lua.bc"], "O2", folder, LUA_ARGUMENTS)
    return cold_rows("Lua -O2 as one module", contest, 0.9)


def tiny_module(number: int) -> str:
    """Each calls the one before it, and the last holds `main`."""
    if number == 0:
        return "int step0(int x) { return x; }"
    if number == TINY_MODULES - 1:
        return f"int step{number - 1}(int); int main(void) {{ return step{number - 1}(1) < 0; }}"
    return f"""static int calls; int step{number - 1}(int);
        int step{number}(int x) {{ return step{number - 1}(x % 1000 + {number}) + ++calls; }}"""


def cpu_time(run: Callable[[], float]) -> float:
    """The user and system time of the processes that a run starts and waits for."""
    before = os.times()
    run()
    after = os.times()
    user = after.children_user - before.children_user
    return user + after.children_system - before.children_system


def tiny_modules_rows(folder: Path) -> list[Row]:
    sources = [folder / f"step{number}.c" for number in range(TINY_MODULES)]
    for number, source in enumerate(sources):
        source.write_text(tiny_module(number))
    wall_time("env", "-C", folder, "clang-22", "-O2", "-c", "-emit-llvm", *sources)
    contest = Contest([source.with_suffix(".bc") for source in sources], "O2", folder)
    ours, interpreter = race([contest.cold, contest.lli], ROUNDS)
    busy = race([partial(cpu_time, contest.cold), partial(cpu_time, contest.lli)], ROUNDS)
    name = f"Cold, {TINY_MODULES} tiny modules"
    return [
        Row(name, ours, interpreter, LLI, at_most=3),
        Row(f"{name}, in CPU time", busy[0], busy[1], LLI, unit="CPU s", at_most=3),
    ]


CASES: list[Callable[[Path], list[Row]]] = [
    partial(googletest_rows, "O0", 0.45),
    partial(googletest_rows, "O2", 0.75),
    partial(lua_rows, "O0g", "-O0 -g", 0.55),
    partial(lua_rows, "O2", "-O2", 0.8),
    one_large_module_rows,
    tiny_modules_rows,
]


def main() -> None:
    rows = []
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            rows += case(Path(folder))
    report("jit_start", rows)


if __name__ == "__main__":
    main()
