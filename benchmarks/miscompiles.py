"""How many wrong rewrites a campaign finds, and whether it blames sound optimisers.

    python benchmarks/miscompiles.py [--seconds 30] [--seed 1] [--only wrong|sound] [RULE...]

Each rule of wrong_rewrites.py gets an `irlink fuzz` campaign, which stops at its first finding and
shrinks it. Each sound optimiser gets a whole campaign.
"""

from __future__ import annotations

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness import IRLINK
from workloads import ROOT
from wrong_rewrites import RULES

from irlink.fuzz.properties.cases import BEHAVES_DIFFERENTLY

LEAST_SHARE, MOST_LINES = 0.9, 39
SOUND = (
    ("--pass", "default<O2>"),
    ("--tool", "opt-22 -S -passes=instcombine"),
    ("--tool", "opt-22 -S -passes=sroa,early-cse,gvn,dse,simplifycfg,jump-threading,sccp"),
    ("--pass", "specialize"),
    ("--pass", "trap-unreachable"),
    ("--pass", "examples/custom_pass.py:PreventInlining"),
)


class Verdict(NamedTuple):
    output: str
    seconds: float
    failure: str  # or ""
    lines: int  # of the shrunk program


def campaign(*flags: str) -> Verdict:
    with tempfile.TemporaryDirectory() as out:
        command = [IRLINK, "fuzz", "--fail-fast", "--out", out, *flags]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
        seconds = time.perf_counter() - start
        lines = sum(len(path.read_bytes().splitlines()) for path in Path(out).glob("*/*.ll"))
    if "\ntotal " not in done.stdout:
        raise SystemExit(f"a campaign broke:\n{done.stderr}")
    failure = re.search(r"FAILED: (.*)", done.stdout)
    return Verdict(done.stdout, seconds, failure[1] if failure else "", lines)


def finds_enough(rules: Sequence[str], flags: Sequence[str]) -> bool:
    """Only a change of behaviour counts, not a rule that crashes or writes invalid IR."""
    found = []
    print("| Wrong rewrite | Seconds, with shrinking | Lines |\n|---|--:|--:|")
    for rule in rules:
        verdict = campaign("--pass", f"benchmarks/wrong_rewrites.py:Wrong<rule={rule}>", *flags)
        if verdict.failure == BEHAVES_DIFFERENTLY:
            found.append(verdict)
            print(f"| {rule} | {verdict.seconds:.1f} | {verdict.lines} |", flush=True)
        else:
            print(f"| {rule} | {verdict.failure or 'not found'} | |", flush=True)
    print(f"\nFound {len(found)} of {len(rules)}.")
    if not found:
        return False
    seconds, lines = [verdict.seconds for verdict in found], [verdict.lines for verdict in found]
    print(f"Seconds: median {statistics.median(seconds):.1f}, most {max(seconds):.1f}.")
    print(f"Lines: median {statistics.median(lines):g}, most {max(lines)}.\n")
    return len(found) >= LEAST_SHARE * len(rules) and max(lines) <= MOST_LINES


def blames_no_sound_one(flags: Sequence[str]) -> bool:
    alarms = 0
    print("| Sound optimiser | Examples changed | Probes set aside | Result |\n|---|--:|--:|---|")
    for kind, subject in SOUND:
        if kind == "--tool" and not shutil.which(subject.split()[0]):
            print(f"| `{subject}` | | | not installed |")
            continue
        verdict = campaign(kind, subject, *flags)
        alarms += bool(verdict.failure)
        changed = re.findall(r"changed (\d+ of \d+)", verdict.output)[0]
        aside = re.search(r"set aside.*: (\d+)", verdict.output)
        cells = f"{changed} | {aside[1] if aside else 0} | {verdict.failure or 'ok'}"
        print(f"| `{subject}` | {cells} |", flush=True)
    print(f"\nFalse alarms: {alarms}.")
    return not alarms


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", nargs="*", metavar="RULE", help="try only these")
    parser.add_argument("--only", choices=("wrong", "sound"))
    parser.add_argument("--seconds", default="30")
    parser.add_argument("--seed", default="1")
    args = parser.parse_args()
    if unknown := set(args.rules) - set(RULES):
        parser.error(f"there is no rule '{min(unknown)}'")
    flags, results = ("--seconds", args.seconds, "--seed", args.seed), []
    if args.only != "sound":
        results.append(finds_enough(args.rules or list(RULES), flags))
    if args.only != "wrong" and not args.rules:
        results.append(blames_no_sound_one(flags))
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
