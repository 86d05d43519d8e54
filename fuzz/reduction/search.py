"""The order of the steps, and the search for the runs of parts that each can drop."""

from __future__ import annotations

import hashlib
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from irlink.ir import Module
from irlink.linker.inputs.salvage import without_debug_info
from irlink.llvm import native
from irlink.support import workers
from irlink.support.diagnostics import Error

from . import blocks, instructions, metadata, symbols
from .step import BodyStep, ModuleStep

Step = ModuleStep[Any] | BodyStep[Any]
# Below this, going through the model is quick, and keeps the spelling of the input's LLVM.
_LARGE_TEXT = 200_000
# After the first round most parts are needed, so a few are tried one by one at once.
_FEW = 16


def _large_debug_info(module: Module) -> list[Any]:
    is_large = len(module.source) > _LARGE_TEXT
    return metadata.debug_info(module) if is_large and not module.typed_pointers else []


def _have_llvm_drop_debug_info(module: Module, _: object) -> None:
    module.replace_text(without_debug_info(bytes(module)))


def _debug_tuple_members(module: Module) -> list[tuple[str, int]]:
    """Debug info's lists hold most of a module. Other metadata goes sooner with its code."""
    return metadata.tuple_members(module) if metadata.debug_info(module) else []


def _steps() -> Iterator[Step]:
    """One round. What drops the most comes first, and what makes each later test cheaper."""
    tidying: list[Step] = [
        ModuleStep("declarations", symbols.unused_declarations, symbols.drop_items),
        ModuleStep("unused metadata", metadata.unused_nodes, metadata.drop_unused_nodes),
        ModuleStep("types and groups", metadata.unused_helpers, symbols.drop_items),
    ]
    definitions = ModuleStep("definitions", symbols.definitions, symbols.drop_definitions)
    yield ModuleStep("debug info", _large_debug_info, _have_llvm_drop_debug_info)
    yield definitions
    yield ModuleStep("debug info", metadata.debug_info, metadata.drop_debug_info)
    yield ModuleStep("initializers", symbols.initialized, symbols.drop_initializers)
    yield from tidying
    yield ModuleStep("metadata lists", _debug_tuple_members, metadata.drop_node_operands)
    yield BodyStep("blocks", blocks.later_blocks, blocks.drop_blocks)
    yield BodyStep("instructions", instructions.removable, instructions.drop_instructions)
    yield from tidying
    yield BodyStep("branches", blocks.forks, blocks.take_first_way)
    yield BodyStep("branches", blocks.forks, blocks.take_last_way)
    yield BodyStep("cases", blocks.cases, blocks.drop_cases)
    yield BodyStep("blocks", blocks.continuations, blocks.join)
    yield BodyStep("branches", blocks.branching, blocks.return_early)
    yield BodyStep("blocks", blocks.orphans, blocks.adopt)
    yield BodyStep("values", instructions.used, instructions.make_arguments)
    yield BodyStep("values", instructions.passable, instructions.pass_over)
    yield BodyStep("operands", instructions.variable_operands, instructions.zero_operands)
    yield BodyStep("attachments", instructions.attachments, instructions.drop_attachments)
    yield BodyStep("flags", instructions.trimmed, instructions.drop_trimmings)
    yield ModuleStep("directives", symbols.directives, symbols.drop_items)
    yield from tidying
    yield ModuleStep("metadata lists", metadata.named_operands, metadata.drop_named_operands)
    yield ModuleStep("metadata lists", metadata.tuple_members, metadata.drop_node_operands)
    yield ModuleStep("metadata fields", metadata.node_fields, metadata.drop_node_operands)
    yield ModuleStep("metadata fields", metadata.often_required_fields, metadata.drop_node_operands)
    yield ModuleStep("parameters", symbols.unused_parameters, symbols.drop_parameters)
    yield ModuleStep("headers", symbols.header_fields, symbols.drop_header_fields)
    yield ModuleStep("attributes", symbols.function_attributes, symbols.drop_function_attributes)
    yield ModuleStep("attributes", symbols.annotated_parameters, symbols.drop_parameter_attributes)
    yield from tidying
    yield ModuleStep("comments", metadata.comments, metadata.drop_comments)


class Progress(NamedTuple):
    step: str
    best: str
    has_improved: bool


class Reduction:
    """`is_interesting` gets only valid modules, from as many as `jobs` threads at once.

    Candidates are tried ahead but judged in order, so the result does not depend on `jobs`.
    """

    def __init__(self, text: str, is_interesting: Callable[[Module], bool], jobs: int = 1) -> None:
        self.best = text
        self._is_interesting = is_interesting
        self._jobs = jobs
        self._verdicts: dict[bytes, bool] = {}
        self._taken = {_digest(text)}  # so that two steps can't undo each other for ever

    def run(self) -> Iterator[Progress]:
        """Reports each candidate. Stop listening at any time: `best` is always of interest."""
        steps = list(_steps())
        tried_on: dict[int, str] = {}  # the text that each step last failed to shrink
        pool = ThreadPoolExecutor(self._jobs)
        try:
            for round_ in itertools.count():
                before = self.best
                for step in steps:
                    if tried_on.get(id(step)) is not self.best:
                        text = self.best
                        yield from self._exhaust(step, pool, is_late=round_ > 0)
                        tried_on[id(step)] = text
                if self.best is before:
                    return
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _exhaust(self, step: Step, pool: ThreadPoolExecutor, is_late: bool) -> Iterator[Progress]:
        """Try to drop all the step's parts, then each half, and so on down to single ones."""
        count = step.count(Module(self.best))
        runs = _runs(count, 1 if is_late and count <= _FEW else count, 0)
        ahead: deque[tuple[range, Future[str | None]]] = deque()
        while True:
            for run in itertools.islice(runs, self._jobs - len(ahead)):
                ahead.append((run, pool.submit(self._attempt, self.best, step, run)))
            if not ahead:
                return
            run, attempt = ahead.popleft()
            text = attempt.result()
            has_improved = text is not None and _digest(text) not in self._taken
            if text is not None and has_improved:
                self.best = text
                self._taken.add(_digest(text))
                ahead.clear()
                runs = _runs(step.count(Module(text)), len(run), run.start)
            yield Progress(step.name, self.best, has_improved)

    def _attempt(self, text: str, step: Step, run: range) -> str | None:
        module = Module(text)
        try:
            step.cut(module, run.start, run.stop)
        except (Error, native.Rejected, workers.WorkerDied):
            return None  # the model refuses what LLVM would
        candidate = str(module)
        key = _digest(candidate)
        if key in self._taken:
            return None
        if key not in self._verdicts:
            self._verdicts[key] = _is_valid(candidate) and self._is_interesting(Module(candidate))
        return candidate if self._verdicts[key] else None


def _runs(count: int, length: int, start: int) -> Iterator[range]:
    """Runs of `length` parts from `start` on, then from the beginning with half the length."""
    while count:
        yield from (range(first, first + length) for first in range(start, count, length))
        if length == 1:
            return
        length, start = (min(length, count) + 1) // 2, 0


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def _is_valid(text: str) -> bool:
    try:
        workers.call(native.verify, bytes(Module(text)))
    except (native.Rejected, workers.WorkerDied):
        return False
    return True
