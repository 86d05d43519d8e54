"""Shares the outlining of bitcode with the worker that loads it, once that has nothing else to do.

The command starts at the largest input and the worker at the smallest. Each claims an input with a
byte in shared memory, so they stop where they meet.
"""

from __future__ import annotations

import mmap
from collections.abc import Sequence
from contextlib import suppress

from irlink.support import workers

from .input_module import InputModule
from .outlined_module import NeedsText, OutlinedModule

# Below this the worker would spend longer on its imports than on outlines.
_LEAST_BYTES_TO_SHARE = 100_000


class Outlines:
    def __init__(self, largest_first: Sequence[OutlinedModule]) -> None:
        self._units = largest_first
        self._claims = mmap.mmap(-1, len(largest_first))

    def _claim(self, index: int) -> bool:
        """Both processes may claim one input at the same moment, which only wastes time."""
        is_free = not self._claims[index]
        self._claims[index] = 1
        return is_free

    def make_smallest(self) -> dict[int, tuple[str, bytes]]:
        """In the forked worker. The result has outlines and their summaries, by index."""
        made = {}
        for index, unit in reversed(list(enumerate(self._units))):
            if not self._claim(index):
                break
            with suppress(NeedsText):  # the link raises it again
                made[index] = unit.outline, unit.summary.dump()
        return made

    def make_largest(self, session: workers.Session) -> None:
        """In the command. The session's one task so far must end in `make_smallest`."""
        from irlink.linker.index.summary import Summary

        for index, unit in enumerate(self._units):
            if not self._claim(index):
                break
            with suppress(NeedsText):
                unit.summary  # noqa: B018
        else:
            return
        for index, (outline, summary) in session.result().items():
            vars(self._units[index]).update(outline=outline, summary=Summary.load(summary))


def shared_outlines(units: Sequence[InputModule], jobs: int) -> Outlines | None:
    """None unless there is enough to share, and the worker will be a fork."""
    outlined = [unit for unit in units if isinstance(unit, OutlinedModule)]
    outlined.sort(key=lambda unit: -len(unit.bitcode))
    is_enough = sum(len(unit.bitcode) for unit in outlined[1:]) > _LEAST_BYTES_TO_SHARE
    return Outlines(outlined) if is_enough and jobs > 1 and workers.will_fork() else None
