"""The JIT's side of `irlink compat`, in a fresh process, since it runs the user's code."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from irlink.jit.loader import runtime, system
from irlink.jit.loader.image import Compiled, Image
from irlink.jit.running import process
from irlink.support import children
from irlink.support.diagnostics import Error, TrapError

from .folder_copy import FolderCopy

_START = "import sys; sys.path[:] = sys.argv[3:]; from irlink.jit.compat.child import main; main()"


class Provider(NamedTuple):
    kind: str  # as in `imports.Import`
    file: str


class JitSide(NamedTuple):
    compiled: Compiled
    libraries: Sequence[str]
    entry: str
    arguments: Sequence[str]
    folder: str

    def save(self) -> None:
        with open(os.path.join(self.folder, "program"), "wb") as file:
            pickle.dump(self, file, pickle.HIGHEST_PROTOCOL)

    def _in_child(
        self, task: str, seconds: float, environment: Mapping[str, str]
    ) -> children.Outcome:
        path = [entry or os.getcwd() for entry in sys.path]
        command = [sys.executable, "-P", "-c", _START, task, self.folder, *path]
        return children.run(command, environment=environment, seconds=seconds)

    def run(self, seconds: float, environment: Mapping[str, str]) -> children.Outcome:
        return self._in_child("run", seconds, environment)

    def providers(self, copy: FolderCopy, seconds: float) -> dict[str, Provider]:
        """Load the program without running it, and tell where each import was found."""
        # The constructors of its libraries do run.
        outcome = copy.run(lambda: self._in_child("load", seconds, copy.environment)).outcome
        if outcome.status != 0:
            said = os.fsdecode(outcome.stderr).strip().splitlines()[-1:]
            raise Error(": ".join((f"loading the program ended with {outcome.ending}", *said)))
        with open(os.path.join(self.folder, "providers"), "rb") as file:
            found: dict[str, Provider] | Error = pickle.load(file)
        if isinstance(found, Error):
            raise found
        return {name: each._replace(file=copy.original(each.file)) for name, each in found.items()}


def _providers(side: JitSide) -> dict[str, Provider] | Error:
    try:
        found = Image(side.compiled, side.libraries, exports=()).imports.found
    except Error as fault:
        return fault
    return {
        name: Provider(each.kind, system.file_holding(each.address) or each.library)
        for name, each in found.items()
    }


def main() -> None:
    task, folder = sys.argv[1:3]
    with open(os.path.join(folder, "program"), "rb") as file:
        side: JitSide = pickle.load(file)
    if task == "load":
        with open(os.path.join(folder, "providers"), "wb") as out:
            pickle.dump(_providers(side), out)
        os._exit(0)
    process.restore_signals()
    try:
        sys.exit(process.run_entry(side.compiled, side.entry, side.arguments, side.libraries))
    except TrapError as trap:
        runtime.die_of(trap)
    except Error as fault:
        sys.exit(str(fault))
