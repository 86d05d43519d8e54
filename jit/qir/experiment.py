"""A QIR program, loaded with its adapter and its runtime, and run shot by shot."""

from __future__ import annotations

import ctypes
import hashlib
import os
import secrets
import sys
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

from irlink.ir.qir import Role
from irlink.ir.syntax import lexer
from irlink.jit.calling.forks import delaying_forks
from irlink.jit.codegen.compiler import resolve
from irlink.jit.loader.image import compile_resolved
from irlink.jit.program import Program, load
from irlink.support.demangle import describe
from irlink.support.diagnostics import Error, Note, TrapError, emit, remark
from irlink.support.options import Options, Source

from . import records
from .adapter.functions import symbol
from .adapter.text import adapter_text
from .entry import Entry
from .needs import choose_runtime, needs_of, static_count
from .records import Records
from .runtime import Noise

_BUFFERS = ("tags", "numbers", "labels", "ends")
_BYTES_OF_AN_END = 32
_SECONDS_BEFORE_PROGRESS = 1.0


class _Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_int64))


def _spread(seed: int) -> int:
    """NVQIR keeps only the low half of a seed, so every bit must reach that."""
    return int.from_bytes(hashlib.blake2b(b"%x" % seed, digest_size=8).digest(), "little")


class Experiment:
    """Making one checks all that can be checked. Entering it loads the code."""

    def __init__(
        self,
        sources: list[Source],
        options: Options,
        *,
        entry: str | None,
        arguments: Sequence[Any],
        are_text: bool,
        runtime: str | None,
        noise: Noise,
        seed: int | None,
        libraries: Sequence[str | os.PathLike[str]],
        symbols: Mapping[str, Any],
        level: int | None,
        keeps_labels: bool = False,
    ) -> None:
        self._options, self._libraries, self._symbols = options, libraries, symbols
        self._keeps_labels = keeps_labels
        options = options._replace(roots=[entry] if entry else [], load=libraries)
        with delaying_forks():
            resolved = resolve(sources, options, symbols=symbols)
            self.entry = Entry(resolved, entry)
            self._arguments = self.entry.arguments(arguments, are_text)
            self._compiled = compile_resolved(resolved, level)
        self.needs = needs_of(self._compiled, self.entry.kernel, noise, libraries, symbols)
        self.seed = secrets.randbits(32) if seed is None else seed
        self.runtime = choose_runtime(runtime, self.needs)(self.needs, _spread(self.seed))
        self.done = 0
        self.before_the_fault: list[Records] = []  # the shots of a failed batch that did finish
        running = f"running {describe(self.entry.name)} on {self.runtime.name}"
        emit(remark(f"{running}, with the seed {self.seed}"))

    def __enter__(self) -> Self:
        text = adapter_text(self.entry, self.needs, self.runtime.gates, self._keeps_labels)
        with ExitStack() as stack:
            self.adapter = stack.enter_context(
                load(
                    [lexer.encode(text), *self.runtime.code()],
                    symbols=self.runtime.symbols(),
                    opt_level=2,
                    export="irlink.qir.*",
                    cache=self._options.cache,
                    jobs=self._options.jobs,
                )
            )
            stack.callback(self.adapter["irlink.qir.free_memory"])
            stack.callback(self.runtime.close)
            self._configure()
            ours = {f.name: self.adapter.address(symbol(f)) for f in self.needs.functions}
            symbols = {**ours, **self._symbols}
            self.program = stack.enter_context(Program(self._compiled, self._libraries, symbols))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _variable(self, name: str, c_type: Any) -> Any:
        return c_type.from_address(self.adapter.address(f"irlink.qir.{name}"))

    def _configure(self) -> None:
        needs = self.needs
        self._variable("static_qubits", ctypes.c_int64).value = needs.qubits
        self._variable("most_qubits", ctypes.c_int64).value = self.runtime.most_qubits
        if any(function.operation.startswith("allocate_result") for function in needs.functions):
            results = static_count(self.entry.kernel, needs.resolution, Role.RESULT, True)
            self._variable("static_results", ctypes.c_int64).value = results
        if needs.uses("draw_int", "draw_double"):
            seed = _spread(self.runtime.seed).to_bytes(8, "little")
            self._variable("draws", ctypes.c_uint8 * 6)[:] = seed[:6]
        for kind, probability in needs.noise.probabilities().items():
            self._variable(f"noise.{kind}", ctypes.c_double).value = probability

    def _adapters_failure(self) -> Error | None:
        if (message := self._variable("failure", ctypes.c_char_p).value) is None:
            return None
        named = self._variable("gate", ctypes.c_char_p).value
        gate = "a gate" if named is None else lexer.decode(named)
        number = self._variable("failure_number", ctypes.c_int64).value
        return Error(lexer.decode(message).format(gate=f"'{gate}'", number=number))

    def _name_the_shot(self, fault: BaseException) -> BaseException:
        shot = self.done + self._variable("ends", _Buffer).size // _BYTES_OF_AN_END
        note = f"in shot {shot}, counting from 0, with the seed {self.seed}"
        if isinstance(fault, TrapError):
            fault = self._adapters_failure() or fault
        if isinstance(fault, Error) and fault.diagnostics:
            last = fault.diagnostics[-1]
            fault.diagnostics[-1] = last._replace(notes=(*last.notes, Note(note)))
        else:
            fault.add_note(note)
        return fault

    def run(self, count: int) -> list[Records]:
        entry = self.program.address(self.entry.name)
        try:
            self.adapter["irlink.qir.run"](count, entry, *self._arguments)
        except BaseException as fault:
            if isinstance(fault, Error):
                self.before_the_fault = self._records()
            if (named := self._name_the_shot(fault)) is fault:
                raise
            raise named from None
        self.done += count
        return self._records()

    def _records(self) -> list[Records]:
        buffers = (self._variable(name, _Buffer) for name in _BUFFERS)
        return records.decode(*(ctypes.string_at(buffer.data, buffer.size) for buffer in buffers))

    def batches(self, shots: int, most: int, progress: bool) -> Generator[Records, None, None]:
        batches = self.runtime.batches(self, shots, most)
        if not progress:
            yield from batches
            return
        from tqdm import tqdm

        tqdm.monitor_interval = 0  # its thread would outlive the bar
        with tqdm(
            total=shots, unit="shot", unit_scale=True, delay=_SECONDS_BEFORE_PROGRESS, leave=False
        ) as bar:
            for batch in batches:
                bar.update(len(batch.values))
                yield batch


def is_watched() -> bool:
    """Whether a person sees standard error, in a terminal or a notebook."""
    return sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
