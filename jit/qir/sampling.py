"""`irlink.jit.sample`."""

from __future__ import annotations

import numbers
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, Literal

from irlink.keywords import options_from
from irlink.support.diagnostics import Error, error
from irlink.support.options import Pipeline, Source, as_list

from .experiment import Experiment, is_watched
from .needs import noise_from
from .records import Records
from .shots import Shots


def _whole(name: str, value: object, least: int) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise Error(f"'{name}' must be a whole number, at least {least}, not {value!r:.80}")
    return int(value)


def successes(experiment: Experiment, shots: int, progress: bool) -> Iterator[Records]:
    """A failed shot has no outcome, and to leave it out in silence would bias the rest."""
    done = 0
    with closing(experiment.batches(shots, shots, progress)) as batches:
        for batch in batches:
            if batch.status:
                message = f"shot {done}, counting from 0, ended with the status {batch.status}"
                place = experiment.entry.kernel.unit.locate(experiment.entry.name)
                hint = "an entry point's integer result is its status; record a value to count it"
                raise Error(error(message, place, f"the seed is {experiment.seed}", hint))
            done += len(batch.values)
            yield batch


def sample(
    inputs: Source | Iterable[Source],
    shots: int = 1000,
    *,
    seed: int | None = None,
    args: Sequence[Any] = (),
    runtime: str | None = None,
    noise: Mapping[Any, float | str] | None = None,
    symbols: Mapping[str, Any] | None = None,
    entry: str | None = None,
    progress: bool | None = None,
    libraries: Iterable[str | os.PathLike[str]] = (),
    opt_level: int | None = None,
    pipeline: Pipeline = "",
    device: str | Iterable[str] = (),
    insert_trap: bool = False,
    only_needed: bool = False,
    internalize: bool = False,
    override: Source | Iterable[Source] = (),
    gc: bool = False,
    whole_archive: Source | Iterable[Source] = (),
    undefined: str | Iterable[str] = (),
    export: str | Iterable[str] = (),
    allow_multiple_definition: bool = False,
    module_flags: Mapping[str, int | str | None] | None = None,
    allow_mismatch: bool = False,
    allow_mismatch_for: str | Iterable[str] = (),
    bridge_callables: bool = False,
    cache: bool = True,
    jobs: int | None = None,
    engine: Literal["text", "llvm"] = "text",
    verify: bool = True,
) -> Shots:
    """Link a QIR program, and run it on a simulator in this process. That executes the input.

    `args` go to the entry point. `noise` has probabilities under "gate1", "gate2", "measure" and
    "reset". `progress` is on where a person can see it. The keywords from `libraries` on, and
    `symbols`, are those of `load`.
    """
    options = options_from(locals())
    shots = _whole("shots", shots, 1)
    if isinstance(args, str) or not hasattr(args, "__len__"):
        raise Error(f"'args' must be a tuple or a list, not {args!r:.80}")
    experiment = Experiment(
        as_list(inputs),
        options,
        entry=entry,
        arguments=args,
        are_text=False,
        runtime=runtime,
        noise=noise_from(noise),
        seed=None if seed is None else _whole("seed", seed, 0),
        libraries=as_list(libraries),
        symbols=symbols or {},
        level=opt_level,
    )
    with experiment:
        batches = list(successes(experiment, shots, is_watched() if progress is None else progress))
    return Shots(batches, experiment.entry.name, experiment.runtime.name, experiment.seed)
