"""Work that must not fall off a cliff, as wall time on a cold cache.

python benchmarks/cliffs.py [--rounds N] [--only WORD]
"""

from __future__ import annotations

import argparse
import random
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness import IRLINK, Row, race, report, wall_time
from workloads import googletest

GATES = 200_000
SMALL = 2_000  # and ten times that


def circuit(is_varied: bool) -> Iterator[str]:
    """A flat QIR circuit. In a varied one hardly two lines are alike."""
    choose, qubits = random.Random(1), 1000 if is_varied else 20
    address = "ptr inttoptr (i64 {} to ptr)".format
    yield "declare void @__quantum__qis__cnot__body(ptr, ptr)"
    yield "declare void @__quantum__qis__rz__body(double, ptr)"
    yield "declare void @__quantum__qis__mz__body(ptr, ptr)"
    yield f'define void @main() "entry_point" "required_num_qubits"="{qubits}" {{'
    for number in range(GATES):
        first, second = map(address, choose.sample(range(qubits), 2))
        if is_varied and number % 4 == 2:
            yield f"  call void @__quantum__qis__rz__body(double {choose.random():.17e}, {first})"
        elif is_varied and number % 4 == 3:
            yield f"  call void @__quantum__qis__mz__body({first}, {address(number // 4)})"
        else:
            yield f"  call void @__quantum__qis__cnot__body({first}, {second})"
    yield "  ret void\n}"


def calls(count: int) -> Iterator[str]:
    """Each block passes a constant, a descriptor and an array of its own."""
    yield """define void @put(i32 %x, ptr %descriptor, ptr %out) {
      %size = load i32, ptr %descriptor
      %sum = add i32 %size, %x
      store i32 %sum, ptr %out
      ret void\n}"""
    yield "define void @caller(i32 %v) {\n  %descriptor = alloca { i32, i32 }"
    yield from (f"  %out{i} = alloca [4 x i32]" for i in range(count))
    yield "  store i32 8, ptr %descriptor\n  br label %b0\nb0:"
    for i in range(count):
        yield f"  call void @put(i32 3, ptr %descriptor, ptr %out{i})"
        yield f"  %c{i} = icmp eq i32 %v, {i}"
        yield f"  br i1 %c{i}, label %end, label %b{i + 1}\nb{i + 1}:"
    yield "  br label %end\nend:\n  ret void\n}"


def phis(count: int) -> Iterator[str]:
    """A chain of diamonds, each of which may move a pointer and a variable on, and calls."""
    yield "define void @put(i32 %x, ptr %out) {\n  store i32 %x, ptr %out\n  ret void\n}"
    yield "define void @caller(i1 %c) {\nb0:\n  %p0 = alloca [64 x i32]\n  %variable = alloca ptr"
    yield "  store ptr %p0, ptr %variable"
    for i in range(count):
        yield f"""  br i1 %c, label %side{i}, label %b{i + 1}\nside{i}:
          %step{i} = getelementptr i32, ptr %p{i}, i64 1
          store ptr %step{i}, ptr %variable
          br label %b{i + 1}\nb{i + 1}:
          %p{i + 1} = phi ptr [ %p{i}, %b{i} ], [ %step{i}, %side{i} ]
          %held{i} = load ptr, ptr %variable
          call void @put(i32 1, ptr %p{i + 1})
          call void @put(i32 2, ptr %held{i})"""
    yield "  ret void\n}"


def switch(count: int) -> Iterator[str]:
    """Its cases meet again in one phi."""
    yield "define i32 @choose(i32 %x) {\nentry:\n  switch i32 %x, label %end ["
    yield from (f"    i32 {i}, label %case{i}" for i in range(count))
    yield "  ]"
    yield from (f"case{i}:\n  br label %end" for i in range(count))
    entries = ", ".join(f"[ {i}, %case{i} ]" for i in range(count))
    yield f"end:\n  %chosen = phi i32 [ 0, %entry ], {entries}\n  ret i32 %chosen\n}}"


def gradients(count: int) -> Iterator[str]:
    """One block asks Enzyme for them all."""
    yield "declare double @__enzyme_autodiff(ptr, ...)"
    yield "define double @square(double %x) {\n  %y = fmul double %x, %x\n  ret double %y\n}"
    yield "define void @caller(double %x) {"
    yield from ["  call double (ptr, ...) @__enzyme_autodiff(ptr @square, double %x)"] * count
    yield "  ret void\n}"


class Cliffs:
    def __init__(self, folder: Path, rounds: int) -> None:
        self.folder, self.rounds = folder, rounds

    def write(self, name: str, lines: Iterator[str]) -> Path:
        path = self.folder / f"{name}.ll"
        path.write_text("\n".join(lines) + "\n")
        return path

    def link(self, *arguments: str | Path) -> Callable[[], float]:
        command = (IRLINK, "link", "--no-cache", *arguments, "-o", self.folder / "out.ll")
        return partial(wall_time, *command)

    def specialize(self, case: str) -> Row:
        modules = googletest("O2")
        links = [self.link(*modules, "-p", "specialize"), self.link(*modules)]
        ours, theirs = race(links, self.rounds)
        return Row(case, ours, theirs, "a plain link", at_most=8)

    def qir(self, case: str, is_varied: bool) -> Row:
        path = self.write("circuit", circuit(is_varied))
        peer = partial(wall_time, "llvm-link-22", "-S", path, "-o", self.folder / "out.ll")
        ours, theirs = race([self.link(path), peer], self.rounds)
        return Row(case, ours, theirs, "llvm-link", at_most=2)

    def growth(
        self, case: str, program: Callable[[int], Iterator[str]], *flags: str, small: int = SMALL
    ) -> Row:
        paths = [self.write(str(count), program(count)) for count in (10 * small, small)]
        ours, theirs = race([self.link(path, *flags) for path in paths], self.rounds)
        return Row(case, ours, theirs, "a tenth of them", at_most=12)

    def cases(self) -> dict[str, Callable[[str], Row]]:
        specialize, typed = ("-p", "specialize"), ("--for-llvm", "14")
        edges = ("-p", f"{Path(__file__).parents[1]}/examples/edge_coverage.py:EdgeCoverage")
        regions = ("-p", "inline-enzyme-regions,outline-enzyme-regions")
        return {
            "`-p specialize` on googletest `-O2`": self.specialize,
            f"Typed pointers for {10 * SMALL:,} phis": lambda c: self.growth(c, phis, *typed),
            f"A QIR circuit of {GATES:,} gates": lambda case: self.qir(case, is_varied=False),
            "The same, with distinct gates": lambda case: self.qir(case, is_varied=True),
            f"{10 * SMALL:,} calls in a function": lambda c: self.growth(c, calls, *specialize),
            f"{10 * SMALL:,} branches and phis": lambda c: self.growth(c, phis, *specialize),
            "Covering a switch of 5,000 cases": lambda c: self.growth(c, switch, *edges, small=500),
            "1,000 Enzyme regions": lambda c: self.growth(c, gradients, *regions, small=100),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", metavar="WORD", help="the cases that have this word")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cases = Cliffs(Path(folder), options.rounds).cases()
        report("cliffs", [run(case) for case, run in cases.items() if options.only in case])


if __name__ == "__main__":
    main()
