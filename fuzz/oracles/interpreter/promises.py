"""What attributes and metadata promise, and what follows if the promise is broken."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from irlink.ir import Constant, Instruction, Pointer, Type
from irlink.ir.syntax.attributes import Attributes

from .floats import CLASSES, FORMATS
from .run import Run
from .values import (
    ANY,
    POISON,
    Action,
    Address,
    Datum,
    Mark,
    Undecided,
    Undefined,
    has_mark,
    lane_bits,
    lanewise,
)

_CLASS_GROUPS = {"all": CLASSES} | {
    group: tuple(name for name in CLASSES if name.endswith(group))
    for group in ("nan", "inf", "norm", "sub", "zero")
}
_VERBS = {"none": (), "read": ("reads",), "write": ("writes",), "readwrite": ("reads", "writes")}
_FORBIDDEN = {"reads": ("readnone", "writeonly"), "writes": ("readnone", "readonly")}
_OF_PARAMETERS = ("readnone", "readonly", "writeonly", "noalias", "captures(none)")


def _in_ranges(bounds: Sequence[int], bits: int) -> Callable[[int], bool]:
    pairs = list(zip(bounds[::2], bounds[1::2], strict=True))
    return lambda number: any((number - a) % 2**bits < (b - a) % 2**bits for a, b in pairs)


def _lane_tests(attributes: Attributes, type_: Type) -> list[Callable[[Datum], bool]]:
    """A lane that fails one of these is poison."""
    tests: list[Callable[[Datum], bool]] = []
    if attributes.has("nonnull"):
        tests.append(lambda address: address.number != 0)
    if align := attributes.value("align"):
        tests.append(lambda address: address.number % int(align) == 0)
    if bounds := attributes.value("range"):
        name, *numbers = bounds.replace(",", " ").split()
        values = [Constant(name, number).unsigned or 0 for number in numbers]
        tests.append(_in_ranges(values, lane_bits(type_)))
    if names := attributes.value("nofpclass"):
        excluded = {each for name in names.split() for each in _CLASS_GROUPS.get(name, (name,))}
        tests.append(lambda bits: FORMATS[lane_bits(type_)].class_of(bits) not in excluded)
    return tests


def of_value(attributes: Attributes, type_: Type) -> Action | None:
    """What becomes of an argument or a result that has these attributes."""
    if not attributes:
        return None
    tests = _lane_tests(attributes, type_)
    size = int(attributes.value("dereferenceable") or 0)
    size_unless_null = int(attributes.value("dereferenceable_or_null") or 0)
    is_noundef = attributes.has("noundef") or size or size_unless_null

    def test_lane(_: Run, lane: Datum) -> Datum:
        return lane if type(lane) is not Mark and all(test(lane) for test in tests) else POISON

    tested = lanewise(type_, test_lane)

    def check(run: Run, value: Datum) -> Datum:
        value = tested(run, value) if tests else value
        if is_noundef and (has_mark(value, POISON) or (run.has_undef and has_mark(value, ANY))):
            raise Undefined(f"a value that is '{attributes}' is poison")
        if size or (size_unless_null and (value is ANY or value.number)):
            allocation = None if value is ANY else value.allocation
            if not (
                allocation and 0 <= value.offset <= allocation.size - (size or size_unless_null)
            ):
                raise Undefined(f"{value} is not '{attributes}'")
        return value

    return check if tests or is_noundef else None


def of_metadata(instruction: Instruction) -> Attributes:
    """The attributes that say the same as the metadata of a load or a call."""
    found = []
    for kind, reference in instruction.metadata:
        if kind in ("!nonnull", "!noundef"):
            found.append(kind[1:])
        elif kind in ("!range", "!align", "!dereferenceable", "!dereferenceable_or_null"):
            operands = instruction.function.module.metadata[reference].operands
            numbers = ", ".join(operand.split()[1] for operand in operands)
            type_ = f"{operands[0].split()[0]} " if kind == "!range" else ""
            found.append(f"{kind[1:]}({type_}{numbers})")
    return Attributes(found)


def _effects(spelled: str) -> dict[str, tuple[str, ...]]:
    """What `memory(...)` allows on each kind of memory; "" stands for all that are not named."""
    pairs = (part.strip().rpartition(": ") for part in spelled.split(","))
    return {"": ()} | {kind: _VERBS[effect] for kind, _, effect in pairs}


@dataclass(eq=False)
class _Origin:
    """A pointer parameter during one call."""

    promised: list[str]
    # For `noalias`: the bytes that were touched through it, touched otherwise, and written.
    own: set[int] = field(default_factory=set)
    others: set[int] = field(default_factory=set)
    written: set[int] = field(default_factory=set)


class Contract:
    """All that a function's header, or a call, promises."""

    def __init__(
        self,
        attributes: Attributes,
        parameters: Sequence[tuple[Type, Attributes]],
        result: tuple[Type, Attributes],
    ) -> None:
        self.broken_by = {
            "return": attributes.has("noreturn") and "noreturn",
            "exit": attributes.has("willreturn") and "willreturn",
            "unwind": attributes.has("nounwind") and "nounwind",
        }
        self.effects = _effects(attributes.value("memory") or "readwrite")
        self._checks = [of_value(listed, type_) for type_, listed in parameters]
        self._result = of_value(result[1], result[0])
        self.returns_a_pointer = isinstance(result[0], Pointer)
        self._promised = [[a for a in listed if a in _OF_PARAMETERS] for _, listed in parameters]
        self._returned = [i for i, (_, listed) in enumerate(parameters) if "returned" in listed]
        self._limits_memory = attributes.has("memory") or any(self._promised)

    def enter(self, run: Run, values: Sequence[Datum]) -> tuple[list[Datum], Scope | None]:
        arguments = list(values)
        for index, check in enumerate(self._checks):
            if check:
                arguments[index] = check(run, arguments[index])
        if not self._limits_memory:
            return arguments, None
        scope = Scope(self.effects, len(run.callers))
        for index, value in enumerate(arguments):
            if type(value) is Address:
                origin = _Origin(self._promised[index] if index < len(self._promised) else [])
                scope.origins.append(origin)
                arguments[index] = replace(value, origins=(*value.origins, origin))
        return arguments, scope

    def check_ending(self, ending: str) -> None:
        if attribute := self.broken_by[ending]:
            raise Undefined(f"a function that is '{attribute}' ends in an {ending}")

    def leave(self, run: Run, arguments: Sequence[Datum], result: Datum) -> Datum:
        if self.broken_by["return"]:
            raise Undefined("a function that is 'noreturn' returns")
        for index in self._returned:
            pair = (arguments[index], result)
            if all(type(value) is int for value in pair) and pair[0] != pair[1]:
                raise Undefined("a function does not return the argument that is 'returned'")
        return self._result(run, result) if self._result else result


class Scope:
    """Watches the memory that one call touches."""

    def __init__(self, effects: dict[str, tuple[str, ...]], depth: int) -> None:
        self._effects, self.depth = effects, depth
        self.origins: list[_Origin] = []

    def _is_local(self, address: Address) -> bool:
        return address.allocation is not None and address.allocation.depth > self.depth

    def check_effect(self, kind: str, verb: str) -> None:
        if verb not in self._effects.get(kind, self._effects[""]):
            raise Undefined(f"a function {verb} what its 'memory' attribute rules out")

    def check_access(self, address: Address, size: int, verb: str) -> None:
        if self._is_local(address):
            return
        through = [origin for origin in self.origins if origin in address.origins]
        self.check_effect("argmem" if through else "", verb)
        touched = range(address.number, address.number + size)
        for origin in self.origins:
            for attribute in origin.promised if origin in through else ():
                if attribute in _FORBIDDEN[verb]:
                    raise Undefined(f"it {verb} through a parameter that is '{attribute}'")
            if "noalias" in origin.promised:
                (origin.own if origin in through else origin.others).update(touched)
                if verb == "writes":
                    origin.written.update(touched)
                if origin.own & origin.others & origin.written:
                    raise Undefined("a parameter that is 'noalias' has an alias")

    def check_escape(self, value: Address, place: Address | None = None) -> None:
        """`value` is stored at `place`, or else returned."""
        if place is None or not self._is_local(place):
            for origin in self.origins:
                if origin in value.origins and "captures(none)" in origin.promised:
                    raise Undefined("a parameter that is 'captures(none)' escapes")

    def check_unknown_escape(self) -> None:
        """A pass may turn poison into any pointer, so also into one that must not escape."""
        if any("captures(none)" in origin.promised for origin in self.origins):
            raise Undecided("poison that may stand for a parameter that is 'captures(none)'")
