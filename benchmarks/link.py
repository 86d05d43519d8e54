"""`irlink link` beside `llvm-link-22`: whole-process wall time and peak memory, on a cold cache."""

from __future__ import annotations

import argparse
import itertools
import os
import re
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from harness import IRLINK, Command, Row, race, report, usage
from workloads import LINK_SETS, as_bitcode

PEER = "llvm-link-22"


class Form(NamedTuple):
    name: str
    reads_bitcode: bool
    writes_bitcode: bool
    mean_at_most: float
    each_at_most: float


FORMS = {
    "text": Form("Text to text", False, False, 0.6, 1.1),
    "bitcode": Form("Bitcode to bitcode", True, True, 1.6, 2.3),
    "print": Form("Bitcode to text", True, False, 1.6, 2.3),
    "assemble": Form("Text to bitcode", False, True, 1.6, 2.3),
}
GOOGLETEST_IN_TEXT_AT_MOST = 0.9


def empty_cache() -> None:
    shutil.rmtree(os.environ["IRLINK_CACHE_DIR"], ignore_errors=True)


def comdats(folder: Path) -> list[Path]:
    """Two modules with the same 40,000 inline functions."""
    names = [f"inline{number}" for number in range(40_000)]
    text = "".join(f"${name} = comdat any\n" for name in names) + "".join(
        f"define linkonce_odr i32 @{name}() comdat {{\n  ret i32 1\n}}\n" for name in names
    )
    calls = "".join(f"  call i32 @{name}()\n" for name in names)
    paths = [folder / f"comdats{number}.ll" for number in range(2)]
    for path in paths:
        path.write_text(f"{text}define void @{path.stem}() {{\n{calls}  ret void\n}}\n")
    return paths


def small_modules(count: int, folder: Path) -> list[Path]:
    """A chain of modules, each with clashing local names and a flag."""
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
    return paths


def device_functions(folder: Path) -> list[Path]:
    """A kernel that calls 5,000 device functions, and a module that defines them."""
    names = [f"decode{number}" for number in range(5000)]
    kernel, device = folder / "kernel.ll", folder / "device.ll"
    declarations = "".join(f'declare i32 @{name}(i32) "device-call"\n' for name in names)
    calls = "".join(f"  call i32 @{name}(i32 1)\n" for name in names)
    kernel.write_text(f"{declarations}define void @kernel() {{\n{calls}  ret void\n}}\n")
    device.write_text(
        "".join(f"define i32 @{name}(i32 %x) {{\n  ret i32 %x\n}}\n" for name in names)
    )
    return [kernel, device]


def prefixed_copies(modules: list[Path], count: int, folder: Path) -> list[Path]:
    """A program several times over, with other symbols in each copy, so that a link keeps all."""
    symbol = re.compile(r'c?"[^"\n]*"|([@$])(?!llvm\.|\d)(?=[\w.])')
    copies = []
    for number, module in itertools.product(range(count), modules):
        prefix = f"copy{number}."
        copies.append(folder / f"{prefix}{module.name}")
        copies[-1].write_text(symbol.sub(partial(_prefixed, prefix), module.read_text()))
    return copies


def _prefixed(prefix: str, found: re.Match[str]) -> str:
    return found[1] + prefix if found[1] else found[0]


class Races:
    def __init__(self, folder: Path, rounds: int, cpu: bool) -> None:
        self.folder, self.rounds, self.cpu = folder, rounds, cpu
        self.megabytes: dict[str | Path, float] = {}  # of each program's last run

    def measure(self, *command: str | Path) -> float:
        used = usage(command)
        self.megabytes[command[0]] = used.megabytes
        return used.cpu_seconds if self.cpu else used.seconds

    def commands(self, inputs: list[Path], form: Form) -> tuple[Command, Command]:
        output: Command = ["-o", self.folder / "linked.bc"]
        if not form.writes_bitcode:
            output = ["-S", "-o", self.folder / "linked.ll"]
        return [IRLINK, "link", *inputs, *output], [PEER, *inputs, *output]

    def cold(self, command: Command) -> float:
        empty_cache()
        return self.measure(*command)

    def row(self, case: str, inputs: list[Path], form: Form, at_most: float | None) -> Row:
        contenders = [partial(self.cold, command) for command in self.commands(inputs, form)]
        ours, theirs = race(contenders, self.rounds)
        return Row(case, ours, theirs, "llvm-link", at_most=at_most)

    def of_form(self, form: Form) -> Iterator[Row]:
        times, memory = [], []
        for label, modules in LINK_SETS.items():
            inputs = as_bitcode(modules()) if form.reads_bitcode else modules()
            is_stricter = form == FORMS["text"] and label.startswith("googletest")
            at_most = GOOGLETEST_IN_TEXT_AT_MOST if is_stricter else form.each_at_most
            times.append(self.row(f"{form.name}, {label}", inputs, form, at_most))
            ours, theirs = self.megabytes[IRLINK], self.megabytes[PEER]
            case = f"{form.name}, highest memory ratio ({label})"
            memory.append(Row(case, ours, theirs, "llvm-link", "MB", at_most=2))
        yield from times
        ours = statistics.geometric_mean(row.ours for row in times)
        theirs = statistics.geometric_mean(row.peer for row in times)
        case = f"{form.name}, geometric mean"
        yield Row(case, ours, theirs, "llvm-link", at_most=form.mean_at_most)
        yield max(memory, key=lambda row: row.ratio)

    def relinks(self) -> Iterator[Row]:
        """In text, after a change to one small module."""
        changed, edits = self.folder / "sample1.ll", itertools.count()

        def relink(command: Command) -> float:
            with changed.open("a") as file:
                file.write(f"define i32 @added.{next(edits)}() {{\n  ret i32 0\n}}\n")
            return self.measure(*command)

        for label in [label for label in LINK_SETS if label.startswith("googletest")]:
            inputs = [Path(shutil.copy(path, self.folder)) for path in LINK_SETS[label]()]
            ours, peer = self.commands(inputs, FORMS["text"])
            self.cold(ours)
            again, theirs = race([partial(relink, ours), partial(self.measure, *peer)], self.rounds)
            yield Row(f"Relink in text, {label}", again, theirs, "llvm-link", at_most=0.45)

    def check(self) -> Iterator[Row]:
        inputs = LINK_SETS["googletest -O0"]()
        checking: Command = [IRLINK, "check", *inputs]
        commands = [checking, self.commands(inputs, FORMS["text"])[0]]
        check, link = race([partial(self.cold, command) for command in commands], self.rounds)
        yield Row("Check, googletest -O0", check, link, "irlink link", at_most=2)

    def typed_pointers(self) -> Iterator[Row]:
        """`--for-llvm 14` beside a plain link, and beside itself on a quarter of the input."""
        inputs = LINK_SETS["googletest -O2"]()
        copies = prefixed_copies(inputs, 4, self.folder)
        plain = self.commands(inputs, FORMS["text"])[0]
        typed, larger = (
            [*self.commands(modules, FORMS["text"])[0], "--for-llvm", "14"]
            for modules in (inputs, copies)
        )
        contenders = [partial(self.cold, command) for command in (plain, typed, larger)]
        link, once, fourfold = race(contenders, self.rounds)
        yield Row("Typed pointers, googletest -O2", once, link, "irlink link", at_most=10)
        case = "Typed pointers, 4 copies of googletest -O2"
        yield Row(case, fourfold, 4 * once, "4 times one copy", at_most=1.2)

    def extremes(self) -> Iterator[Row]:
        cases: list[tuple[str, Callable[[Path], list[Path]], float | None]] = [
            ("Two tiny modules", partial(small_modules, 2), None),
            ("40,000 comdats", comdats, 3),
            ("5,000 inputs", partial(small_modules, 5000), 3),
            ("5,000 device functions", device_functions, 3),
        ]
        for label, make, at_most in cases:
            yield self.row(f"{label}, text", make(self.folder), FORMS["text"], at_most)


def main() -> None:
    parts = [*FORMS, "relink", "check", "typed", "extremes"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    args = parser.parse_args()
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as name:
        os.environ["IRLINK_CACHE_DIR"] = os.path.join(name, "cache")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an install comes compiled
        races = Races(Path(name), args.rounds, args.cpu)
        others = {
            "relink": races.relinks,
            "check": races.check,
            "typed": races.typed_pointers,
            "extremes": races.extremes,
        }
        for part in args.only:
            rows += races.of_form(FORMS[part]) if part in FORMS else others[part]()
    report("link", rows)


if __name__ == "__main__":
    main()
