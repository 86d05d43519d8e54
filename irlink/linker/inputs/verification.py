"""Has LLVM verify the inputs, in workers, while this process gets on with the link."""

from __future__ import annotations

import contextlib
import mmap
import operator
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, TypeVar

from irlink.llvm import native, verifier
from irlink.support import workers
from irlink.support.cache import key
from irlink.support.diagnostics import (
    Diagnostic,
    Location,
    PastLimit,
    checkpoint,
    listening,
)
from irlink.support.timing import phase

from . import parallel_summaries
from .input_module import InputModule, StartAgain

T = TypeVar("T")
Refusal = native.Rejected | workers.WorkerDied

_LEAST_BYTES_FOR_A_WORKER = 200_000
_MOST_BYTES_IN_A_TASK = 32_000_000
_SAMPLE_BYTES, _MOST_DIGESTS = 1024, 1000


def _entry(unit: InputModule) -> str:
    """It lists the digests of the valid texts that have this length and this sample of bytes.

    So a new input is known to be new, and its worker can start, before all of it is hashed.
    """
    data = unit.data
    return key("verified", str(len(data)), data[:: len(data) // _SAMPLE_BYTES + 1])


def _is_known_to_be_valid(unit: InputModule) -> bool:
    digests = unit.cache.get(_entry(unit)) if unit.cache.enabled else None
    return digests is not None and unit.digest.encode() in digests.split()


def _remember_as_valid(unit: InputModule) -> None:
    entry = _entry(unit)
    digests = [unit.digest.encode(), *(unit.cache.get(entry) or b"").split()]
    unit.cache.put(entry, b" ".join(digests[:_MOST_DIGESTS]))


def _bundles(units: list[InputModule], jobs: int) -> list[list[InputModule]]:
    """Equal shares, as few as there are workers: this process is too busy to hand out more."""
    total = sum(len(unit.data) for unit in units)
    count = max(min(jobs, total // _LEAST_BYTES_FOR_A_WORKER), 1, total // _MOST_BYTES_IN_A_TASK)
    bundles: list[list[InputModule]] = [[] for _ in range(count)]
    sizes = [0] * count
    for unit in units:
        lightest = sizes.index(min(sizes))
        bundles[lightest].append(unit)
        sizes[lightest] += len(unit.data)
    return [bundle for bundle in bundles if bundle]


def _assignments(
    units: list[InputModule], jobs: int
) -> tuple[list[list[InputModule]], mmap.mmap | None]:
    """What each worker verifies, largest first.

    Forked workers have every input in memory, so each claims the next from one list instead.
    """
    units = sorted(units, key=lambda unit: -len(unit.data))
    bundles = _bundles(units, jobs)
    if len(bundles) > 1 and workers.will_fork():
        return [units] * min(len(bundles), jobs), mmap.mmap(-1, len(units))
    return bundles, None


def _alone(unit: InputModule) -> Refusal | None:
    try:
        return workers.call(verifier.verdict, unit.data)
    except workers.WorkerDied as fault:
        return fault


def _refusals(
    bundles: list[list[InputModule]], tasks: list[workers.Task[Any]]
) -> dict[InputModule, Refusal]:
    """Wait for the verdicts, and remember the good ones."""
    verdicts: dict[InputModule, Refusal | None] = {}
    # The last task may be in reserve, and starts only when it is asked for its result.
    for bundle, task in reversed(list(zip(bundles, tasks, strict=True))):
        # Whatever went wrong, each input of the bundle is tried alone below.
        with contextlib.suppress(Exception):
            verdicts.update((bundle[index], fault) for index, fault in task.result().items())
    for unit in dict.fromkeys(chain(*bundles)):
        if unit not in verdicts:  # one by one, to find which of them killed a worker
            verdicts[unit] = _alone(unit)
        if verdicts[unit] is None and unit.cache.enabled:
            _remember_as_valid(unit)
    return {unit: fault for unit, fault in verdicts.items() if fault}


def _explain(unit: InputModule, fault: Refusal) -> Diagnostic:
    from irlink.llvm import judge

    finding = judge.explain(fault, unit.module)
    if unit.from_bitcode and finding.location and finding.location.line:
        # The user has never seen the text in which that line is.
        return finding._replace(location=Location(unit.name))
    return finding


def _salvage(unit: InputModule, fault: Refusal) -> tuple[InputModule, Diagnostic | None]:
    from .salvage import salvaged

    return salvaged(unit, _explain(unit, fault))


@contextlib.contextmanager
def verifying(units: list[InputModule], jobs: int | None, summaries: bool = True) -> Iterator[None]:
    """The block ends well only if every unit is valid. Workers help with `summaries` too.

    The block starts before the verdicts are in, so it may meet invalid text. Whatever it says or
    raises is held back until they are: LLVM's complaint about the input is the one to show.
    If the invalid units can be mended, this raises `StartAgain`.
    """
    unknown = [unit for unit in units if not (unit.is_verified or _is_known_to_be_valid(unit))]
    jobs = workers.usable_jobs(jobs)
    bundles, claims = _assignments(unknown, jobs)
    if not bundles:
        yield
        return
    said: list[Diagnostic] = []
    failure: Exception | None = None
    # Verifying takes as long as all the rest, so it fills one core, unless the inputs are tiny.
    cores = jobs if parallel_summaries.are_tiny(unknown) else jobs - 1
    shares = parallel_summaries.shares(unknown, cores) if summaries else []
    calls: list[tuple[object, ...]] = [
        *((parallel_summaries.summaries, [unit.data for unit in share]) for share in shares),
        *((verifier.verdicts, [unit.data for unit in bundle], claims) for bundle in bundles),
    ]
    with workers.Batch(jobs + len(shares)) as batch:
        # One more worker than there are free cores would only crowd this process and the others.
        is_crowded = claims is not None and len(bundles) == jobs > 1
        tasks: list[workers.Task[Any]] = batch.submit_all(
            operator.call, calls, last_in_reserve=is_crowded
        )
        for share in shares:
            parallel_summaries.expect(share, tasks.pop(0))
        try:
            with listening(said.append):
                yield
        except PastLimit:
            raise
        except Exception as fault:
            failure = fault
        with phase("wait for LLVM to verify"):
            refusals = _refusals(bundles, tasks)
    if refusals:
        salvaged = {unit: _salvage(unit, refusals[unit]) for unit in units if unit in refusals}
        checkpoint(finding for _, finding in salvaged.values() if finding)
        mended = [salvaged[unit][0] if unit in salvaged else unit for unit in units]
        for unit in mended:
            unit.is_verified = True
        raise StartAgain(mended)
    checkpoint(said)
    if failure:
        raise failure


def while_verifying(
    units: list[InputModule],
    work: Callable[[list[InputModule]], T],
    jobs: int | None,
    summaries: bool = True,
) -> T:
    """`work(units)`, provided that every unit is valid or can be mended."""
    try:
        with verifying(units, jobs, summaries):
            return work(units)
    except StartAgain as again:
        return work(again.units)


def verifying_on_failure(work: Callable[[bool], T]) -> T:
    """`work(verify)`, for work in which LLVM verifies all that matters, as compiling does.

    Only if it fails is it done again with the inputs verified as given, for a line to point at.
    """
    said: list[Diagnostic] = []
    try:
        with listening(said.append):
            outcome = work(False)
    except PastLimit:
        raise
    except Exception:
        return work(True)
    checkpoint(said)
    return outcome
