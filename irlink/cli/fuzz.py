"""Test irlink, your own pass or any optimiser on programs. These are run, in child processes."""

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
from irlink.fuzz.campaign.clusters import dask_cluster, local_cluster
from irlink.fuzz.campaign.corpus import find_programs
from irlink.fuzz.campaign.runner import Budget, Campaign, Tally
from irlink.fuzz.campaign.shards import Finding, Target
from irlink.fuzz.properties.passes import load_pass
from irlink.fuzz.properties.registry import (
    PASS_PREFIX,
    find_property,
    pass_spelling,
    property_names,
)
from irlink.fuzz.properties.tool import Tool
from irlink.support import workers
from irlink.support.diagnostics import Diagnostic, Error, Location, emit, error, warning
from irlink.transforms.for_llvm.downgrade import OLDEST, OWN

from . import BAD_INPUT, show
from .shared import positive

_ALL_PASSES = "passes"
_SECONDS, _SHRINK_SECONDS = 60, 20
_NOTES_SHOWN, _CONSTRUCTS_SHOWN = 24, 5
_SECONDS_BETWEEN_LOG_LINES = 10


def _duration(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seconds", type=_duration, metavar="N", help=f"how long (default: {_SECONDS})")
    add(
        "--examples",
        type=positive,
        metavar="N",
        help="check this many for each property, however long it takes; repeatable with --seed",
    )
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
        "--tool",
        dest="tools",
        action="append",
        default=[],
        metavar="COMMAND",
        help="check a command that reads IR on standard input and writes IR",
    )
    add(
        "--for-llvm",
        type=int,
        choices=range(OLDEST, OWN + 1),
        metavar="N",
        help="give the tools IR that LLVM N reads",
    )
    add(
        "--corpus",
        action="append",
        default=[],
        type=Path,
        metavar="DIR",
        help="also check passes and tools on the programs in this folder, which are run",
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
        metavar="N",
        help=f"the most time to spend on making a failure smaller (default: {_SHRINK_SECONDS})",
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
    asked = args.properties or ([] if args.passes or args.tools else property_names())
    ours = [
        Target(name)
        for name in property_names()
        if name in asked or (_ALL_PASSES in asked and name.startswith(PASS_PREFIX))
    ]
    tools = (Tool(command, args.for_llvm) for command in dict.fromkeys(args.tools))
    theirs = [Target(tool.property_name, (os.getcwd(),)) for tool in tools]
    return [*ours, *map(_pass_target, dict.fromkeys(args.passes)), *theirs]


def _budget(args: argparse.Namespace) -> Budget:
    """Nothing in a budget of examples goes by the clock, unless a flag asks for that."""
    seconds, shrink_seconds = (math.inf, None) if args.examples else (_SECONDS, _SHRINK_SECONDS)
    return Budget(
        seconds if args.seconds is None else args.seconds,
        args.examples,
        shrink_seconds if args.shrink_seconds is None else args.shrink_seconds,
    )


def _campaign(args: argparse.Namespace, seed: int) -> Campaign:
    if args.for_llvm and not args.tools:
        args.usage_error("--for-llvm needs --tool")
    targets = _targets(args)
    if args.corpus and not any(pass_spelling(target.name) for target in targets):
        args.usage_error("--corpus needs a pass or a tool to check")
    programs = dict.fromkeys(path for folder in args.corpus for path in find_programs(folder))
    # A saved failure is no program of the user's, although `--out` may be inside the corpus.
    out = args.out.resolve()
    own = [path for path in programs if out != path.resolve().parent.parent]
    return Campaign(targets, _budget(args), seed, own)


def _diagnostic(finding: Finding, folder: Path) -> Diagnostic:
    notes = finding.failure.details.splitlines()
    if len(notes) > _NOTES_SHOWN:
        notes[_NOTES_SHOWN:] = [f"the rest is in {folder / 'failure.txt'}"]
    message = f"the property '{finding.target.name}' fails: {finding.failure.summary}"
    if program := finding.case.facts.get("corpus"):
        notes.insert(0, f"the program was {program}")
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


def _with_progress(campaign: Campaign, events: Iterator[Finding | None]) -> Iterator[Finding]:
    """A bar on a terminal, and elsewhere a line now and then."""
    start, lines = time.monotonic(), 0
    layout = "{percentage:3.0f}%|{bar}| {elapsed} {desc}"
    seconds, examples, _ = campaign.budget
    total = examples * len(campaign.tallies) if examples else seconds
    with tqdm(total=total, bar_format=layout, disable=None, leave=False) as bar:
        for finding in events:
            elapsed, tallies = time.monotonic() - start, campaign.tallies
            failed = sum(tally.finding is not None for tally in tallies)
            state = f"{sum(tally.examples for tally in tallies):,} examples, {failed} failing"
            if not bar.disable:
                done = sum(tally.generated.examples for tally in tallies) if examples else elapsed
                bar.n = min(done, total)
                bar.set_description_str(state)
            elif elapsed >= lines * _SECONDS_BETWEEN_LOG_LINES:
                lines += 1
                clock = f"{elapsed:.0f}" if examples else f"{elapsed:.0f} of {seconds:g}"
                print(f"{clock} seconds: {state}", file=sys.stderr, flush=True)
            if finding:
                bar.clear()
                yield finding


def _table(tallies: Sequence[Tally]) -> Iterator[str]:
    width = max(len("property"), *(len(tally.target.name) for tally in tallies))
    yield f"{'property':{width}}  {'examples':>9}  result"
    for tally in tallies:
        doubt = "too little was judged" if tally.has_unjudged_probes else "it changed no example"
        result = f"inconclusive: {doubt}" if tally.is_inconclusive else "ok"
        result = result if tally.examples else "not run"
        result = f"skipped: {tally.skipped}" if tally.skipped else result
        result = f"FAILED: {tally.finding.failure.summary}" if tally.finding else result
        yield f"{tally.target.name:{width}}  {tally.examples:9}  {result}"
    yield f"{'total':{width}}  {sum(tally.examples for tally in tallies):9}"


def _changes(tallies: Sequence[Tally]) -> Iterator[str]:
    for tally in tallies:
        if pass_spelling(tally.target.name) and tally.examples:
            line = f"{tally.target.name} changed {tally.exercised} of {tally.examples} examples"
            if tally.corpus.examples:
                line += f" ({tally.corpus.exercised} of {tally.corpus.examples} from the corpus)"
            yield line
            if count := len(tally.disputed):
                yield f"  probes set aside, since LLVM's optimiser fails them too: {count}"
            if count := tally.unsupported.total():
                yield f"  probes not judged, since the interpreter can't run the result: {count}"


def _caveats(tally: Tally) -> Iterator[Diagnostic]:
    """What an "ok" does not cover."""
    name = tally.target.name
    if tally.corpus.examples and not tally.corpus.exercised:
        hint = (
            "LLVM's passes skip what clang made at -O0, unless it had -Xclang -disable-O0-optnone"
        )
        yield warning(f"'{name}' changed no program of the corpus", None, hint)
    if tally.disputed:
        shortest = min(tally.disputed, key=lambda found: len(found.change))
        message = f"'{name}' seems to miscompile this probe, but so does LLVM's own optimiser"
        yield warning(message, None, str(shortest), *shortest.change.splitlines())
    if tally.unsupported:
        notes = (
            f"the interpreter lacks {construct}: {count} of them"
            for construct, count in tally.unsupported.most_common(_CONSTRUCTS_SHOWN)
        )
        yield warning(f"some probes that '{name}' changed were not judged", None, *notes)


def _doubts(campaign: Campaign, has_corpus: bool) -> Iterator[Diagnostic]:
    """Why a campaign with no finding proves nothing."""
    for tally in campaign.tallies:
        if tally.is_inconclusive:
            doubt = "too little that was judged" if tally.has_unjudged_probes else "no program"
            message = f"inconclusive: '{tally.target.name}' changed {doubt}"
            yield error(message, None, "search for longer, or give it work with --corpus DIR")
    if has_corpus and not any(tally.corpus.examples for tally in campaign.tallies):
        yield error("inconclusive: no program of the corpus could be used")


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
    campaign = _campaign(args, seed)
    jobs = args.jobs or workers.default_jobs()
    with dask_cluster(args.scheduler) if args.scheduler else local_cluster(jobs) as cluster:
        cores = cluster.slots()
        print(f"seed {seed}, on {cores} {'core' if cores == 1 else 'cores'}", flush=True)
        events = _signalled_between(campaign.run(cluster))
        try:
            for finding in _with_progress(campaign, events):
                show(_diagnostic(finding, findings.save(finding, args.out)))
                if args.fail_fast:
                    break
        finally:
            for name, reason in sorted(campaign.unusable.items()):
                emit(warning(f"this program is skipped, because {reason}", Location(name)))
            for tally in campaign.tallies:
                if tally.target.is_a_users and tally.is_open:
                    for caveat in _caveats(tally):
                        emit(caveat)
            print(*_table(campaign.tallies), *_changes(campaign.tallies), sep="\n", flush=True)
    if any(tally.finding for tally in campaign.tallies):
        return BAD_INPUT
    if doubts := list(_doubts(campaign, bool(args.corpus))):
        raise Error(*doubts)
    return 0
