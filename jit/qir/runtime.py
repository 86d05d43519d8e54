"""What a simulator must provide for QIR to run on it.

irlink defines every QIR function itself, in an adapter that is linked with the runtime's IR and
optimised. The adapter numbers and checks qubits, composes gates, places noise, keeps results and
records, and loops over shots. A runtime defines these, each named `@irlink.qir.NAME`:

    void begin()                     a shot starts, with no qubits
    void grow(i64 count)             qubits 0 to count - 1 exist from now on; new ones are |0>
    void end()                       the shot is over. Not called if it stopped early
    void h, x, y, z, s, sdg(i64 qubit)
    void cx, cz(i64 control, i64 target)
    void phase(double angle, ptr qubits, i64 count)
                                     multiplies by e^(i angle) where all these qubits (i64) are 1
    i64  measure(i64 qubit)          gives a ticket for the outcome, below 2^60
    i1   read(i64 ticket)            the program looks at the outcome
    i1   recorded(i64 ticket)        the outcome goes into a record, and the program can't see it
    void reset(i64 qubit)
    void depolarize1(double p, i64 qubit), depolarize2(double p, i64, i64), x_error(double p, i64)
                                     called only for a `Noise` that is not 0

With the operations in `extras`, also:

    void channel(i64 key, ptr doubles, i64 count, ptr qubits, i64 count)      "noise_channel"
    void unitary(ptr matrix, ptr controls, i64 count, ptr targets, i64 count, i1 adjoint)
    void prepare(ptr complex_doubles, i64 count)      like `grow`, with the new qubits' amplitudes

The adapter defines, for the runtime to declare and use:

    void @irlink.qir.fail(ptr message, i64 number)    raises `Error`, and does not return. In the
                                     C string, {number} is the number and {gate} the user's gate
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from irlink.ir.qir import QirFunction
from irlink.linker.resolution.resolve import Resolution
from irlink.support.diagnostics import Diagnostic, Location

if TYPE_CHECKING:
    from irlink.jit.program import Program

    from .records import Records

PRIMITIVE_GATES = frozenset(("h", "x", "y", "z", "s", "sdg", "cx", "cz"))
_SECONDS_A_BATCH = 0.05


class Noise(NamedTuple):
    """Probabilities. Each falls once on an operation of the program, however that is composed."""

    gate1: float = 0.0  # of depolarising after a gate on one qubit
    gate2: float = 0.0  # the same for two
    measure: float = 0.0  # of a flip before a measurement
    reset: float = 0.0  # of a flip after a reset
    channels: tuple[tuple[int, str], ...] = ()  # CUDA-Q's names for the keys of `apply_noise`

    def probabilities(self) -> dict[str, float]:
        return {kind: getattr(self, kind) for kind in ("gate1", "gate2", "measure", "reset")}


class Needs(NamedTuple):
    """What a program asks of a runtime."""

    resolution: Resolution
    entry: str
    functions: Mapping[QirFunction, Location | None]  # each with a place where it is used
    qubits: int  # those that it addresses by number
    noise: Noise
    compiled: Resolution  # what runs: the inputs after any passes

    def uses(self, *operations: str) -> bool:
        return any(function.operation in operations for function in self.functions)


class Sampler(Protocol):
    """A loaded program, with its arguments."""

    adapter: Program  # has the runtime's globals and functions whose names start `irlink.qir.`
    done: int  # shots so far, by which a fault names its shot. `run` adds to it

    def run(self, count: int) -> list[Records]:
        """Run shots in one native call."""


class Runtime(ABC):
    """An instance serves one run, in one thread."""

    name: ClassVar[str]
    install: ClassVar[str]  # the command
    most_qubits: ClassVar[int]
    # Keys of `GATES` that its IR defines, as `void (double angles..., i64 qubits...)`.
    gates: ClassVar[frozenset[str]] = PRIMITIVE_GATES
    # Of "noise_channel", "unitary" and "prepare_register". A program that needs another is refused.
    extras: ClassVar[frozenset[str]] = frozenset()

    @classmethod
    @abstractmethod
    def is_installed(cls) -> bool: ...

    @classmethod
    def refusals(cls, needs: Needs) -> list[Diagnostic]:
        """Errors for what else it can't run. Asked before anything is loaded."""
        return []

    def __init__(self, needs: Needs, seed: int) -> None:
        """The seed has 64 bits, and decides every shot."""
        self.needs, self.seed = needs, seed

    @abstractmethod
    def code(self) -> list[bytes]:
        """Modules of IR that define the primitives. Their machine code is cached by their text."""

    def symbols(self) -> Mapping[str, Any]:
        """What those modules declare, as for `irlink.jit.load`."""
        return {}

    def batches(self, sampler: Sampler, shots: int, most: int) -> Iterator[Records]:
        """Exactly this many shots, in order. Progress and Ctrl-C are seen between batches.

        A runtime may make records in its own way. One call of `sampler.run` must not have more
        than `most` shots, and each call's records must be yielded before the next call.
        """
        size = 1
        while sampler.done < shots:
            started = time.monotonic()
            batch = sampler.run(min(size, most, shots - sampler.done))
            if time.monotonic() - started < _SECONDS_A_BATCH / 2:
                size = min(2 * size, most)
            yield from batch

    def close(self) -> None:  # noqa: B027
        """The run is over, perhaps in the middle of a shot. The adapter is still loaded."""
