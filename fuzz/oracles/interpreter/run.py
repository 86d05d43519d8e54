"""The state of one run: memory, the choices made, and what the outside world has seen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from irlink.ir import Type

from .values import JUNK, POISON, Address, Allocation, Datum, Mark, Undecided, Undefined

if TYPE_CHECKING:
    from .promises import Scope

_STACK_START = 0x7F00_0000_0000
SPACING = 2**24  # between allocations
_LARGEST_ALLOCATION = 2**16


class Event(NamedTuple):
    """A call that leaves the module, or a volatile or atomic access."""

    what: str
    types: tuple[Type, ...] = ()
    values: tuple[Datum, ...] = ()
    is_call: bool = False


class Exit(Exception):
    """The program has ended."""


class Unwind(Exception):
    """An exception of the interpreted program is on its way."""


class OutOfSteps(Exception):
    pass


class Run:
    """The source makes its choices as `script` says, and then the first. A result tosses a coin."""

    def __init__(self, steps: int, script: Sequence[int] = (), filling: int | None = None) -> None:
        self.is_source = True
        self.steps = steps
        self.choices: list[tuple[int, int]] = []  # which was taken, out of how many
        self.events: list[Event] = []
        self.memory: dict[Allocation, list[Datum]] = {}
        self.outside: list[Allocation] = []  # what the arguments may point into
        self.dead: set[Allocation] = set()
        self.stack: list[Allocation] = []
        self.scopes: list[Scope] = []
        self.callers: list[str] = []
        self.variadic: list[Sequence[Datum]] = []  # the extra arguments of each caller
        self.lists: dict[int, list[Datum]] = {}  # what is left in the `va_list` at each address
        self.has_undef = False
        self._filling = filling  # of each byte that the outside could have written
        self._script, self._seed, self._allocated = script, 0, 0

    @classmethod
    def of_result(cls, steps: int, seed: int, filling: int | None = None) -> Run:
        run = cls(steps, filling=filling)
        run.is_source, run._seed = False, seed
        return run

    @property
    def is_filled(self) -> bool:
        return self._filling is not None

    def choose(self, count: int) -> int:
        if not self.is_source:
            self._seed += 2**32
            return hash((self._seed, count)) // 2**20 % count
        place = len(self.choices)
        self.choices.append((self._script[place] if place < len(self._script) else 0, count))
        return self.choices[-1][0]

    def next_script(self) -> list[int] | None:
        """The choices of the source's next run, until all ways have been taken."""
        choices = list(self.choices)
        while choices and choices[-1][0] + 1 == choices[-1][1]:
            choices.pop()
        return [*(taken for taken, _ in choices[:-1]), choices[-1][0] + 1] if choices else None

    def decide(self, value: Datum, count: int) -> int:
        """Which way a branch on poison or on an unknown value goes."""
        if value is POISON or self.has_undef:
            raise Undefined("it branches on poison")
        return self.choose(count)

    def allocate(self, size: int, align: int) -> Address:
        if size > _LARGEST_ALLOCATION:
            raise Undecided("a large allocation")
        self._allocated += 1
        start = _STACK_START + self._allocated * SPACING
        allocation = Allocation("a stack slot", start, size, align, depth=len(self.callers))
        self.stack.append(allocation)
        self.forget(allocation)
        return Address(start, allocation)

    def forget(self, allocation: Allocation) -> None:
        self.memory[allocation] = [POISON if self.is_source else JUNK & 0xFF] * allocation.size

    def contents(self, allocation: Allocation) -> list[Datum]:
        if allocation not in self.memory:
            is_writable = allocation.is_shared and not allocation.is_constant
            if self.is_filled and (is_writable or allocation.is_replaceable):
                self.memory[allocation] = [self._filling] * allocation.size
            else:
                self.memory[allocation] = list(allocation.initial)
        return self.memory[allocation]

    def _reach(self, address: Datum, size: int, align: int, verb: str) -> tuple[list[Datum], int]:
        if type(address) is Mark:
            raise Undefined(f"it {verb} through a pointer that is poison")
        allocation, offset = address.allocation, address.offset
        if allocation is None or not 0 <= offset <= allocation.size - size:
            raise Undefined(f"it {verb} {size} bytes at {address}, which is out of bounds")
        if allocation in self.dead:
            raise Undefined(f"it {verb} a stack slot that is not alive")
        if offset % align or allocation.align < align:
            raise Undefined(f"it {verb} with 'align {align}' at {address}")
        if not allocation.is_constant:
            for scope in self.scopes:
                scope.check_access(address, size, verb)
        elif verb == "writes":
            raise Undefined(f"it writes to the constant {address}")
        return self.contents(allocation), offset

    def read(self, address: Datum, size: int, align: int = 1) -> list[Datum]:
        contents, offset = self._reach(address, size, align, "reads")
        return contents[offset : offset + size]

    def read_for_callee(self, address: Datum, size: int) -> list[Datum]:
        """The copy for `byval` is the caller's doing, so this call's promises don't cover it."""
        scopes = self.scopes
        self.scopes = [scope for scope in scopes if scope.depth < len(self.callers) - 1]
        try:
            return self.read(address, size)
        finally:
            self.scopes = scopes

    def write(self, address: Datum, data: list[Datum], align: int = 1) -> None:
        contents, offset = self._reach(address, len(data), align, "writes")
        if self.is_source and POISON in data:
            # SROA and InstCombine merge bytes into wider integers, which spreads their poison.
            raise Undecided("poison in memory")
        contents[offset : offset + len(data)] = data

    def note_access(self, what: str, address: Address) -> None:
        """Of a volatile or atomic access. One that only the module can see may be dropped."""
        allocation = address.allocation
        if allocation and allocation.is_shared and not allocation.is_constant:
            self.events.append(Event(f"{what} at {address}"))
