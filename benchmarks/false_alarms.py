"""How often the ABI check is wrong about generated pairs of C and Rust signatures.

    python benchmarks/false_alarms.py [--pairs 800] [TARGET...]

Half of the pairs are compiled at -O0 and half at -O2. Both sides of a pair spell the same C
interface, but clang and rustc do disagree on a few, so each pair is also run. A false alarm is
refused and works; a miss is passed and goes wrong. A quarter as many pairs have a planted mismatch.
"""

from __future__ import annotations

import argparse
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from run_pairs import going_wrong, programs_needed
from signature_pairs import TARGETS, Interface, Pair

from irlink.linker.checks.mismatches import examine
from irlink.linker.link import link
from irlink.support.options import Options


class Count(NamedTuple):
    refused: int
    warned: int
    false_alarms: int
    misses: int
    planted: int
    planted_and_passed: int


def verdicts(modules: Sequence[Path]) -> dict[int, str]:
    """The severity for each pair that has a finding, by its number."""
    resolution = link(list(modules), Options(cache=False, verify=False)).resolution
    found = [mismatch for mismatch in examine(resolution, thorough=True) if mismatch.symbol]
    return {int(str(mismatch.symbol)[1:]): mismatch.diagnostic.severity for mismatch in found}


def count(target: str, pairs: int, level: int, folder: Path) -> Count:
    """Where nothing can run the target's code, every refusal counts as a false alarm."""
    rng = random.Random(f"{target} {level}")
    interface = Interface(TARGETS[target], rng, aggregates=pairs // 2)
    sound = [interface.sound_pair() for _ in range(pairs)]
    broken = [interface.broken_pair() for _ in range(pairs // 4)]
    found = verdicts(interface.compile([*sound, *broken], folder, level))
    refused: list[Pair] = []
    passed: list[Pair] = []
    for number, pair in enumerate(sound):
        (refused if found.get(number) == "error" else passed).append(pair)
    can_run = programs_needed(interface.target) is not None
    rightly = going_wrong(interface, refused, folder, level) if can_run else []
    if can_run:  # a copy on one side only may survive `llc`, and not the inliner
        working = [pair for pair in refused if pair not in rightly]
        rightly += going_wrong(interface, working, folder, level, inlined=True)
    misses = going_wrong(interface, passed, folder, level) if can_run else []
    return Count(
        refused=len(refused),
        warned=sum(found.get(number) == "warning" for number in range(pairs)),
        false_alarms=len(refused) - len(rightly),
        misses=len(misses),
        planted=len(broken),
        planted_and_passed=sum(found.get(pairs + n) != "error" for n in range(len(broken))),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Count the ABI check's false alarms.")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--pairs", type=int, default=800, help="for each target")
    args = parser.parse_args()
    print("| Target | Refused | Warned | False alarms | Misses | Planted | Planted and passed |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for target in args.targets or TARGETS:
        with tempfile.TemporaryDirectory() as folder:
            halves = [count(target, args.pairs // 2, level, Path(folder)) for level in (0, 2)]
        totals = (str(sum(column)) for column in zip(*halves, strict=True))
        print(f"| {target} | {' | '.join(totals)} |", flush=True)


if __name__ == "__main__":
    main()
