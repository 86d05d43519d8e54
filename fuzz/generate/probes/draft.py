"""One function of a probe, while it is being written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from .choices import Choices
from .shapes import POINTER, Shape, edge_number, shape, spelled, splat, vector

# Widths that belong together: most values have the middle one, and casts go to its neighbours.
_WIDTHS = (
    *[(8, 32, 64)] * 6,
    *[(16, 32, 64)] * 3,
    *[(8, 16, 32)] * 2,
    *[(4, 8, 16), (4, 8, 32), (1, 8, 32)],
    *[(32, 64, 128)] * 3,
    *[(2, 4, 8), (7, 33, 65), (64, 128, 256), (3, 5, 24)],
)
_LANES = (0,) * 17 + (2, 2, 4, 3)
_MOST_PARAMETERS = 3  # of one shape
_EARLY_RETURN = "  ret"


class Form(NamedTuple):
    """An instruction without its operands. `$0` stands for the first, and `$f` for the flags."""

    text: str
    operands: Sequence[Shape]
    flags: Sequence[str] = ("",)
    # What each operand is for: "amount", "divisor", "lane", or "made" if it must be an instruction.
    roles: Sequence[str] = ("", "", "")


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    shape: Shape
    text: str
    form: Form | None = None
    operands: Sequence[Value] = ()
    number: float | None = None  # of a constant whose lanes are alike

    def __str__(self) -> str:
        return f"{self.shape.text} {self.text}"


@dataclass
class Probe:
    """A function called `name`, and what it needs. Each of its symbols starts with that name."""

    name: str
    choices: Choices
    llvm: int  # the oldest version that must be able to read it
    items: list[str] = field(default_factory=list)
    declarations: dict[str, None] = field(default_factory=dict)
    symbols: int = 0

    def symbol(self, word: str) -> str:
        self.symbols += 1
        return f"@{self.name}.{word}{self.symbols}"


class Draft:
    def __init__(self, probe: Probe, reference: str, caller: Draft | None = None) -> None:
        self.probe, self.reference = probe, reference
        self.choices = probe.choices
        self.pick, self.chance = probe.choices.pick, probe.choices.chance
        self.widths: Sequence[int] = caller.widths if caller else self.pick(_WIDTHS)
        self.float_bits: int = caller.float_bits if caller else self.pick((32, 64) * 4 + (16,))
        self.lanes: int = caller.lanes if caller else self.pick(_LANES)
        self.parameters: list[Value] = []
        self.addresses: list[Value] = []  # the parameters that are only for accesses
        self.promises: dict[Value, str] = {}  # the attributes of parameters
        self.personality = ""
        self.block = "entry"
        self.slots: list[str] = []  # the allocas
        self.lines: list[str] = []
        self.values: list[Value] = []  # instructions that dominate the next line
        self.places: list[Value] = []  # pointers to read and write through, which do so too
        self.unused: dict[Value, None] = {}
        self._constants: list[Value] = []
        self._names = 0

    @property
    def integer(self) -> Shape:
        return shape("int", self.widths[1], self.lanes)

    @property
    def real(self) -> Shape:
        return shape("float", self.float_bits, self.lanes)

    def fresh(self, word: str = "%v") -> str:
        self._names += 1
        return f"{word}{self._names}"

    def do(self, text: str, *used: Value) -> None:
        self.lines.append(f"  {text}")
        for value in used:
            self.unused.pop(value, None)

    def offer(self, value: Value) -> Value:
        """Later lines may use it. If none does, it is shown to the outside."""
        self.values.append(value)
        self.unused[value] = None
        return value

    def assign(self, of: Shape, text: str, *used: Value) -> Value:
        name = self.fresh()
        self.do(f"{name} = {text}", *used)
        return self.offer(Value(of, name))

    def apply(self, of: Shape, form: Form, operands: Sequence[Value]) -> Value:
        name, text = self.fresh(), form.text.replace("$f", self.pick(form.flags))
        for index, operand in enumerate(operands):
            text = text.replace(f"${index}", operand.text)
        self.do(f"{name} = {text}", *operands)
        return self.offer(Value(of, name, form, operands))

    def begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label

    def declare(self, result: Shape | str, name: str, *parameters: Shape | str) -> str:
        """The function as a call spells it, with its result."""
        callee = f"{result} @{name}"
        self.probe.declarations[f"declare {callee}({', '.join(map(str, parameters))})"] = None
        return callee

    def observe(self, value: Value) -> None:
        callee = self.declare("void", f"observe.{value.shape.suffix}", value.shape)
        self.do(f"call {callee}({value})", value)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For lines that do not dominate what follows."""
        values, places = len(self.values), len(self.places)
        yield
        for value in self.values[values:]:
            if value in self.unused:
                self.observe(value)
        del self.values[values:], self.places[places:]

    def forget_since(self, count: int) -> None:
        """For values that a terminator or a phi has used, and that do not dominate what follows."""
        for value in self.values[count:]:
            self.unused.pop(value, None)
        del self.values[count:]

    def parameter(self, of: Shape, is_value: bool = True) -> Value:
        self.parameters.append(value := Value(of, self.fresh("%p" if of is POINTER else "%x")))
        if not is_value:
            self.addresses.append(value)
        return value

    def variable(self, of: Shape) -> Value:
        """A value that exists already, or a new parameter."""
        roll, which = self.choices.fraction(), self.choices.fraction()
        waiting = [value for value in self.unused if value.shape is of and not value.form]
        made = [value for value in self.values if value.shape is of]
        given = [p for p in self.parameters if p.shape is of and p not in self.addresses]
        if waiting and roll < 0.6:
            known = waiting
        elif made and roll > (0.85 if self.block == "entry" else 0.6):
            known = made
        elif which * _MOST_PARAMETERS >= len(given) or (len(given) == 1 and which < 0.2):
            return self.parameter(of)
        else:
            known, which = given, roll * 16 % 1
        return known[int(which * len(known))]

    def literal(self, of: Shape, number: float) -> Value:
        self._constants.append(value := Value(of, splat(of, number), number=number))
        return value

    def constant(self, of: Shape, role: str = "") -> Value:
        roll, number = self.choices.fraction(), edge_number(self.choices, of, role)
        if roll < 0.01:
            return Value(of, "poison" if roll < 0.005 else "undef")
        if roll < 0.3 and of.lanes and of.kind != "pair":
            lanes = [spelled(of, edge_number(self.choices, of, role)) for _ in range(of.lanes)]
            if roll < 0.1:
                lanes = [spelled(of, number)] * of.lanes
                lanes[self.pick(range(of.lanes))] = "poison"
            return Value(of, vector(of, lanes))
        earlier = [value.number for value in self._constants if value.shape is of]
        if roll > 0.75 and earlier and (last := earlier[-1]) is not None:
            related = [last, last, last, -last]
            if of.kind == "int":
                power = 1 << int(last) % of.bits
                related += [last + 1, last - 1, -last - 1]
                related += [of.bits - last] if role == "amount" else [power, power - 1]
            number = related[int(roll * 64 % 1 * len(related))]
        return self.literal(of, number)

    def leave(self) -> None:
        """An early return. What it returns is settled once the function's type is known."""
        self.lines.append(_EARLY_RETURN)

    def finish(
        self, result: Value | None, linkage: str = "", promise: str = "", suffix: str = ""
    ) -> None:
        """`promise` holds the attributes of the result, and `suffix` those of the function."""
        for value in [value for value in self.unused if value is not result]:
            self.observe(value)
        self.do(f"ret {result or 'void'}")
        for index, line in enumerate(self.lines):
            if line == _EARLY_RETURN:
                self.lines[index] = f"  ret {self.constant(result.shape) if result else 'void'}"
        listed = (f"{p.shape} {self.promises.get(p, '')}{p.text}" for p in self.parameters)
        type_ = result.shape if result else "void"
        header = f"define {linkage}{promise}{type_} {self.reference}({', '.join(listed)})"
        suffix += f" personality ptr @{self.personality}" if self.personality else ""
        lines = [f"{header}{suffix} {{", "entry:", *self.slots, *self.lines, "}"]
        self.probe.items.append("\n".join(lines))
