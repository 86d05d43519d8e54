"""Looks for a call on which a pass's result does something that its source can't.

A result may turn poison into any value, and undefined behaviour into anything. It may compute
poison that it never uses. It may not bring in either where the source has none.
"""

from __future__ import annotations

import contextlib
import difflib
import zlib
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from irlink.ir import Function, Module, Type
from irlink.ir.data_layout import Unsized
from irlink.ir.syntax import lexer
from irlink.ir.syntax.types import VOID

from .arguments import BUFFERS, Arguments, Place
from .interpreter.floats import FORMATS
from .interpreter.memory import plain_byte
from .interpreter.program import Program
from .interpreter.run import Event, Exit, OutOfSteps, Run, Unwind
from .interpreter.values import (
    ANY,
    NULL,
    POISON,
    Address,
    Allocation,
    Datum,
    Mark,
    Undecided,
    Undefined,
    Unsupported,
    is_float,
    lane_bits,
    members,
    signed,
)
from .printed import Printed

_SOURCE_STEPS = 250
_RESULT_STEPS = 200 * _SOURCE_STEPS
_MOST_BEHAVIOURS = 32
# Calls are shared out among the functions that changed, so a rare rewrite is tried hard.
_CALLS, _FEWEST_CALLS, _MOST_CALLS = 600, 32, 200
_STEPS_FOR_A_CALL = 60  # on average, so that loops get fewer calls
# What the memory that a caller can reach holds: what it starts with, or this in every byte.
_FILLINGS = (None, None, None, 0, None, 0xFF, 0x80, None, 1)


class Behaviour(NamedTuple):
    ending: str
    result: Datum
    run: Run


class Counterexample(NamedTuple):
    function: str
    call: str
    difference: str
    change: str  # the whole function, as a diff of what the pass did

    def __str__(self) -> str:
        return f"{self.call}: {self.difference}"


class Verdict(NamedTuple):
    """On one function."""

    counterexample: Counterexample | None
    unsupported: str  # what the result has that the interpreter can't run, or ""


def _change(before: Function, after: Function) -> str:
    old, new = (function.text.strip().splitlines() for function in (before, after))
    lines = list(difflib.unified_diff(old, new, n=len(old) + len(new), lineterm=""))[3:]
    # With no difference here, it lies in an attribute group or in what the function uses.
    shown = ["--- before, +++ after", *lines] if lines else new
    return "\n".join(filter(lambda line: line.strip(" +-"), shown))


def _shown(type_: Type, value: Datum) -> str:
    if (parts := members(type_)) is not None:
        return f"[{', '.join(_shown(*pair) for pair in zip(parts, value, strict=True))}]"
    if type(value) is Mark:
        return str(value.value)
    if type(value) is not int:
        return str(value)
    bits = lane_bits(type_)
    if is_float(type_):
        return repr(FORMATS[bits].read(value))
    return str(signed(value, bits)) if bits > 1 else str(bool(value)).lower()


def _listed(types: Sequence[Type], values: Sequence[Datum]) -> str:
    pairs = zip(types, values, strict=True)
    return ", ".join(f"{type_} {_shown(type_, value)}" for type_, value in pairs)


def _allows(type_: Type, expected: Datum, found: Datum) -> bool:
    if expected == found or expected is POISON:
        return True
    if (parts := members(type_)) is not None:
        return all(_allows(*triple) for triple in zip(parts, expected, found, strict=True))
    if expected is ANY or found is POISON:
        return found is not POISON
    if type(expected) is Address:
        return bool(expected.is_on_stack or expected.number == found.number)
    return is_float(type_) and all(map(FORMATS[lane_bits(type_)].is_nan, (expected, found)))


def _spelled(event: Event | None) -> str:
    if event is None:
        return "nothing more"
    return f"{event.what}({_listed(event.types, event.values)})" if event.is_call else event.what


def _difference_in_events(expected: Sequence[Event], found: Sequence[Event]) -> str | None:
    """A result may have more volatile and atomic accesses, but no other calls."""
    left = iter(found)
    for wanted in (*expected, None):
        met = next((e for e in left if e.is_call or (wanted and e.what == wanted.what)), None)
        if wanted is None and met is None:
            break
        if not (
            wanted and met and wanted.what == met.what and wanted.types == met.types
        ) or not all(map(_allows, wanted.types, wanted.values, met.values)):
            return f"expected {_spelled(wanted)}, found {_spelled(met)}"
    return None


class _Side:
    """A function in the source or in the result."""

    def __init__(self, program: Program, function: Function) -> None:
        self.program, self.function = program, function

    def allocation(self, name: str) -> Allocation:
        if name not in BUFFERS and name not in self.program.module.symbols:
            raise Undecided(f"the variable @{name} is gone")
        return BUFFERS.get(name) or self.program.allocation(name)

    def placed(self, value: Datum) -> Datum:
        if type(value) is Place:
            allocation = self.allocation(value.name) if value.name else None
            return Address(allocation.start + value.offset, allocation) if allocation else NULL
        return tuple(map(self.placed, value)) if type(value) is tuple else value

    def behaviour(self, run: Run, row: Sequence[Datum]) -> Behaviour:
        values = [self.placed(value) for value in row]
        pointed_to = [value.allocation for value in values if type(value) is Address]
        run.outside = [*BUFFERS.values(), *filter(None, pointed_to)]
        try:
            return Behaviour("a return", self.program.call(run, self.function, values), run)
        except Exit:
            return Behaviour("an exit", None, run)
        except Unwind:
            return Behaviour("an exception", None, run)


class _Comparison:
    def __init__(self, source: _Side, result: _Side) -> None:
        self._source, self._result = source, result
        self._type = source.program.plain(source.function.header.result)
        self._steps = 0
        self._touches_shared_memory = False
        self._unsupported = ""

    def _allowed(self, row: Sequence[Datum], filling: int | None) -> Iterator[Behaviour]:
        script: list[int] | None = []
        for _ in range(_MOST_BEHAVIOURS):
            if script is None:
                return
            run = Run(_SOURCE_STEPS, script, filling)
            try:
                behaviour = self._source.behaviour(run, row)
            finally:
                self._steps += _SOURCE_STEPS - run.steps
            self._touches_shared_memory = any(allocation.is_shared for allocation in run.memory)
            script = run.next_script()
            yield behaviour
        raise Undecided("too many behaviours")

    def _difference_in_memory(self, expected: Run, found: Run) -> str | None:
        touched = [*expected.memory, *found.memory]
        for name in dict.fromkeys(
            each.name.removeprefix("@") for each in touched if each.is_shared
        ):
            if name not in BUFFERS and name not in self._source.program.module.symbols:
                continue  # the pass's own
            allocation = self._result.allocation(name)
            wanted, met = (
                expected.contents(self._source.allocation(name)),
                found.contents(allocation),
            )
            if wanted == met or not allocation.is_shared:
                continue
            pairs = zip(map(plain_byte, wanted), map(plain_byte, met), strict=False)
            for offset, (old, new) in enumerate(pairs):
                if old != new and old is not POISON and (old is not ANY or new is POISON):
                    old, new = (byte.value if type(byte) is Mark else byte for byte in (old, new))
                    return f"in byte {offset} of {allocation.name}, expected {old}, found {new}"
        return None

    def _difference(self, expected: Behaviour, found: Behaviour) -> str | None:
        if difference := _difference_in_events(expected.run.events, found.run.events):
            return difference
        if expected.ending != found.ending:
            return f"expected {expected.ending}, found {found.ending}"
        has_result = self._type != VOID and expected.ending == "a return"
        if has_result and not _allows(self._type, expected.result, found.result):
            old, new = (_shown(self._type, each.result) for each in (expected, found))
            return f"expected the result {old}, found {new}"
        return self._difference_in_memory(expected.run, found.run)

    def _judge(self, row: Sequence[Datum], filling: int | None, seed: int) -> str | None:
        try:
            allowed = list(self._allowed(row, filling))
        except Undefined:
            return None
        run = Run.of_result(_RESULT_STEPS, seed, filling)
        try:
            found = self._result.behaviour(run, row)
        except Undefined as fault:
            return f"expected {allowed[0].ending}, found undefined behaviour: {fault}"
        except OutOfSteps:
            return f"expected {allowed[0].ending}, but it goes on and on"
        except Unsupported as construct:
            self._unsupported = str(construct)
            return None
        finally:
            self._steps += _RESULT_STEPS - run.steps
        differences = [self._difference(expected, found) for expected in allowed]
        return differences[0] if all(differences) else None

    def search(self, calls: int) -> Verdict:
        function = self._source.function
        types = [self._source.program.plain(argument.type) for argument in function.arguments]
        arguments = Arguments(function, seed=zlib.crc32(lexer.encode(function.name)))
        for index in range(calls if types else len(_FILLINGS)):
            if self._steps > calls * _STEPS_FOR_A_CALL:
                break
            filling = _FILLINGS[index % len(_FILLINGS)]
            with contextlib.suppress(Undecided, Unsized, OutOfSteps):
                row = arguments.row(types)
                if difference := self._judge(row, filling, index):
                    return Verdict(self._report(types, row, filling, difference), "")
        return Verdict(None, self._unsupported)

    def _report(
        self, types: Sequence[Type], row: Sequence[Datum], filling: int | None, difference: str
    ) -> Counterexample:
        listed = _listed(types, [self._source.placed(value) for value in row])
        call = f"{self._source.function.reference}({listed})"
        if filling is not None and self._touches_shared_memory:
            call += f", with {filling} in each byte of memory"
        before, after = self._source.function, self._result.function
        return Counterexample(after.name, call, difference, _change(before, after))


def changed_symbols(before: Printed, after: Printed) -> frozenset[str]:
    """The functions and variables of the source that the result lacks, or has in another form."""

    def is_changed(name: str) -> bool:
        text = before.entities[name]
        if text == after.entities.get(name) and "#" not in text and "!" not in text:
            return False
        return before.function(name) != after.function(name)

    return frozenset(lexer.name_of(n) for n in before.entities if n[0] == "@" and is_changed(n))


def _with_users(names: Set[str], source: Module) -> set[str]:
    found = fresh = set(names)
    while fresh:
        fresh = {getattr(user, "name", "") for user in source.users(*fresh)} - found
        found = found | fresh
    return found


def _is_callable_from_outside(function: Function) -> bool:
    return function.is_definition and function.linkage not in ("internal", "private")


def verdicts(before: Printed, after: Printed, changed: Set[str]) -> Iterator[Verdict]:
    """Tries each function that both offer to the outside, if it leads to a symbol that changed.

    The search is repeatable.
    """
    source, result = Program(Module(before.text), True), Program(Module(after.text), False)
    affected, comparisons = _with_users(changed, source.module), []
    for old in filter(_is_callable_from_outside, source.module.definitions):
        new = result.module.function(old.name) if old.name in affected else None
        if not (new and _is_callable_from_outside(new)):
            continue
        if new.header.value_type == old.header.value_type:
            comparisons.append(_Comparison(_Side(source, old), _Side(result, new)))
    calls = max(_FEWEST_CALLS, min(_MOST_CALLS, _CALLS // max(1, len(comparisons))))
    return (comparison.search(calls) for comparison in comparisons)


def counterexamples(before: Printed, after: Printed, changed: Set[str]) -> Iterator[Counterexample]:
    return filter(None, (verdict.counterexample for verdict in verdicts(before, after, changed)))
