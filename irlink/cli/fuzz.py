"""Test irlink, or your own pass, on generated programs. These are run, in child processes."""

from __future__ import annotations

import argparse
import contextlib
import math
import os
import random
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from tqdm import tqdm

from irlink.fuzz.campaign import findings
from irlink.fuzz.campaign.runner import Campaign, Tally, dask_cluster, local_cluster
from irlink.fuzz.campaign.shards import Finding, Target
from irlink.fuzz.properties.passes import load_pass
from irlink.fuzz.properties.registry import PASS_PREFIX, find_property, property_names
from irlink.support import workers
from irlink.support.diagnostics import Diagnostic, Error, Location, emit, error, warning

from . import BAD_INPUT, show
from .shared import positive

_ALL_PASSES = "passes"
_NOTES_SHOWN = 12
_SECONDS_BETWEEN_LOG_LINES = 10


def _duration(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seconds", type=_duration, default=60, metavar="N", help="how long (default: 60)")
    add("--seed", type=int, metavar="N", help="where the search starts (default: at random)")
    add(
        "--property",
        dest="properties",
        action="append",
        default=[],
        choices=[*property_names(), _ALL_PASSES],
        metavar="NAME",
        help=f"check only these; '{_ALL_PASSES}' is each of irlink's passes",
    )
    add(
        "-p",
        "--pass",
        dest="passes",
        action="append",
        default=[],
        metavar="PASS",
        help="check your own pass, given as module:Class or path/to/file.py:Class",
    )
    add(
        "--out",
        type=Path,
        default=Path("fuzz-failures"),
        metavar="DIR",
        help="where to save failures (default: fuzz-failures)",
    )
    add("--fail-fast", action="store_true", help="stop at the first failure")
    add(
        "--shrink-seconds",
        type=_duration,
        default=20,
        metavar="N",
        help="the most time to spend on making a failure smaller (default: 20)",
    )
    add("-j", "--jobs", type=positive, metavar="N", help="cores to use (default: all)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, not on this machine")
    add("--replay", type=Path, metavar="DIR", help="check a saved failure again")
    add("--list", action="store_true", help="list the properties")


def _pass_target(spelling: str) -> Target:
    """With the folders that let another process, or a later one, find the pass."""
    package = sys.modules.get(type(load_pass(spelling)).__module__.partition(".")[0])
    file = Path(getattr(package, "__file__", None) or "__main__.py").absolute()
    root = file.parent.parent if file.stem == "__init__" else file.parent
    return Target(PASS_PREFIX + spelling, (os.getcwd(), str(root)))


def _targets(args: argparse.Namespace) -> list[Target]:
    asked = args.properties or ([] if args.passes else property_names())
    ours = [
        Target(name)
        for name in property_names()
        if name in asked or (_ALL_PASSES in asked and name.startswith(PASS_PREFIX))
    ]
    return [*ours, *map(_pass_target, dict.fromkeys(args.passes))]


def _diagnostic(finding: Finding, folder: Path) -> Diagnostic:
    notes = finding.failure.details.splitlines()
    if len(notes) > _NOTES_SHOWN:
        notes[_NOTES_SHOWN:] = [f"the rest is in {folder / 'failure.txt'}"]
    message = f"the property '{finding.target.name}' fails: {finding.failure.summary}"
    replay = f"to replay it: {findings.replay_command(folder)}"
    return error(message, Location(str(folder)), *filter(str.strip, notes), replay)


def _signalled_between(events: Iterator[Finding | None]) -> Iterator[Finding | None]:
    """Hold Ctrl-C and SIGTERM until the next event, unless a second one comes.

    An exception from a handler can leave a lock of `concurrent.futures` held for ever.
    """
    numbers = (signal.SIGINT, signal.SIGTERM)
    handlers = {n: handler for n in numbers if callable(handler := signal.getsignal(n))}
    arrived: list[int] = []

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def hold(number: int, _: object) -> None:
        arrived.append(number)
        restore()

    try:
        for number in handlers:
            signal.signal(number, hold)
        yield from takewhile(lambda _: not arrived, events)
    finally:
        restore()
    if arrived:
        signal.raise_signal(arrived[0])


def _with_progress(
    campaign: Campaign, events: Iterator[Finding | None], seconds: float
) -> Iterator[Finding]:
    """A bar on a terminal, and elsewhere a line now and then."""
    start, lines = time.monotonic(), 0
    layout = "{percentage:3.0f}%|{bar}| {elapsed} {desc}"
    with tqdm(total=seconds, bar_format=layout, disable=None, leave=False) as bar:
        for finding in events:
            elapsed, tallies = time.monotonic() - start, campaign.tallies
            failed = sum(tally.finding is not None for tally in tallies)
            state = f"{sum(tally.examples for tally in tallies):,} examples, {failed} failing"
            if not bar.disable:
                bar.n = min(elapsed, seconds)
                bar.set_description_str(state)
            elif elapsed >= lines * _SECONDS_BETWEEN_LOG_LINES:
                lines += 1
                print(f"{elapsed:.0f} of {seconds:g} seconds: {state}", file=sys.stderr, flush=True)
            if finding:
                bar.clear()
                yield finding


def _table(tallies: Sequence[Tally]) -> Iterator[str]:
    width = max(len("property"), *(len(tally.target.name) for tally in tallies))
    yield f"{'property':{width}}  {'examples':>9}  result"
    for tally in tallies:
        result = "ok" if tally.examples else "not run"
        result = f"skipped: {tally.skipped}" if tally.skipped else result
        result = f"FAILED: {tally.finding.failure.summary}" if tally.finding else result
        yield f"{tally.target.name:{width}}  {tally.examples:9}  {result}"
    yield f"{'total':{width}}  {sum(tally.examples for tally in tallies):9}"


def _replay(folder: Path) -> int:
    if finding := findings.replay(folder):
        raise Error(_diagnostic(finding, folder))
    print(f"{folder}: the property holds")
    return 0


def run(args: argparse.Namespace) -> int:
    if args.list:
        print(*(f"{n}\n    {find_property(n).summary}" for n in property_names()), sep="\n")
        return 0
    if args.replay:
        return _replay(args.replay)
    if args.out.exists() and not args.out.is_dir():
        raise Error(error("--out must be a folder", Location(str(args.out))))
    seed = random.randrange(2**32) if args.seed is None else args.seed
    campaign = Campaign(_targets(args), args.seconds, seed, args.shrink_seconds)
    jobs = args.jobs or workers.default_jobs()
    with dask_cluster(args.scheduler) if args.scheduler else local_cluster(jobs) as cluster:
        print(f"seed {seed}, on {cluster.slots()} cores", flush=True)
        events = _signalled_between(campaign.run(cluster))
        try:
            for finding in _with_progress(campaign, events, args.seconds):
                show(_diagnostic(finding, findings.save(finding, args.out)))
                if args.fail_fast:
                    break
        finally:
            print(*_table(campaign.tallies), sep="\n", flush=True)
    for tally in campaign.tallies:
        if tally.target.folders and tally.examples and not tally.exercised:
            emit(warning(f"'{tally.target.name}' changed no program, so little was tested"))
    return BAD_INPUT if any(tally.finding for tally in campaign.tallies) else 0
