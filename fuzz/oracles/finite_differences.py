"""Stands in for Enzyme, so that programs with Enzyme calls can run where it is not installed.

Each call becomes a function that takes finite differences. The five-point rule is exact for the
generated polynomials, whose degree is at most four and whose values are small whole numbers.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from irlink.fuzz.generate.enzyme_scenarios import ARRAY_LENGTH
from irlink.ir.instruction import Instruction
from irlink.ir.module import Module
from irlink.ir.syntax.cursor import global_named
from irlink.ir.syntax.headers import Parameter
from irlink.ir.syntax.lexer import spell

_FLAGS = ("runtime_activity", "strong_zero")  # no operand, and no effect on these results
_WEIGHTS = {-2: 1, -1: -8, 1: 8, 2: -1}  # of f(x + step), in twelfths


class _Argument(NamedTuple):
    activity: str
    type: str
    primal: str
    shadows: list[str]


def _markers(site: Instruction) -> Iterator[tuple[str | None, Parameter]]:
    """Each operand after the function, with the marker that it is, if it is one."""
    loads = {load.result: load.text for load in site.function.instructions("load")}
    for operand in site.call.arguments[1:]:
        text = loads.get(operand.value, operand.value)
        _, found, rest = text.partition("enzyme_")
        yield (rest.partition(",")[0].rstrip('"') if found else None), operand


class _Derivative:
    """The function that takes the place of one call. Its parameters are the call's values."""

    def __init__(self, site: Instruction) -> None:
        self.is_forward = "fwddiff" in site.call.callee
        self.operands: list[Parameter] = []
        self._function = spell("@", global_named(site.call.arguments[0].value) or "")
        self._arguments: list[_Argument] = []
        self._lines: list[str] = []
        self._width = 1
        waiting = _markers(site)
        for marker, operand in waiting:
            if marker in _FLAGS:
                continue
            operand = next(waiting)[1] if marker else operand
            if marker == "width":
                self._width = int(operand.value)
                continue
            type_ = str(operand.type)
            usual = {"ptr": "dup", "double": "dup" if self.is_forward else "out"}
            activity = marker or usual.get(type_, "const")
            shadows = [next(waiting)[1] for _ in range(self._width * activity.startswith("dup"))]
            primal, *rest = map(self._parameter, [operand, *shadows])
            self._arguments.append(_Argument(activity, type_, primal, rest))

    def _parameter(self, operand: Parameter) -> str:
        self.operands.append(Parameter(operand.type, value=operand.value))
        return f"%p{len(self.operands) - 1}"

    def _emit(self, instruction: str) -> str:
        self._lines.append(f"  %v{len(self._lines)} = {instruction}")
        return f"%v{len(self._lines) - 1}"

    def _elements(self, array: str) -> list[str]:
        places = (f"getelementptr double, ptr {array}, i64 {i}" for i in range(ARRAY_LENGTH))
        return list(map(self._emit, places))

    def _add_at(self, place: str, amount: str) -> None:
        total = self._emit(f"fadd double {self._emit(f'load double, ptr {place}')}, {amount}")
        self._lines.append(f"  store double {total}, ptr {place}")

    def _slope(self, scalars: dict[str, str], places: dict[str, str]) -> str:
        """The derivative as these parameters and places in memory move at these rates."""
        total = "0.0"
        for step, weight in _WEIGHTS.items():
            moves = {
                k: self._emit(f"fmul double {r}, {step}.0") for k, r in (scalars | places).items()
            }
            moved = {name: self._emit(f"fadd double {name}, {moves[name]}") for name in scalars}
            for place in places:
                self._add_at(place, moves[place])
            listed = ", ".join(f"{a.type} {moved.get(a.primal, a.primal)}" for a in self._arguments)
            value = self._emit(f"call double {self._function}({listed})")
            for place in places:
                self._add_at(place, self._emit(f"fneg double {moves[place]}"))
            weighted = self._emit(f"fmul double {value}, {weight}.0")
            total = self._emit(f"fadd double {total}, {weighted}")
        return self._emit(f"fdiv double {total}, 12.0")

    def _forward(self) -> Iterator[str]:
        for lane in range(self._width):
            scalars: dict[str, str] = {}
            places: dict[str, str] = {}
            for _, type_, primal, shadows in self._arguments:
                if shadows and type_ == "ptr":
                    rates = [
                        self._emit(f"load double, ptr {p}") for p in self._elements(shadows[lane])
                    ]
                    places.update(zip(self._elements(primal), rates, strict=True))
                elif shadows:
                    scalars[primal] = shadows[lane]
            yield self._slope(scalars, places)

    def _reverse(self) -> Iterator[str]:
        for activity, _, primal, shadows in self._arguments:
            if activity == "out":
                yield self._slope({primal: "1.0"}, {})
            for shadow in shadows:
                for place, sum_ in zip(self._elements(primal), self._elements(shadow), strict=True):
                    self._add_at(sum_, self._slope({}, {place: "1.0"}))

    def definition(self, name: str, result: str) -> str:
        slopes = list(self._forward() if self.is_forward else self._reverse())
        value = slopes[0] if result == "double" else "zeroinitializer"
        for index, slope in enumerate(slopes if result != "double" else ()):
            value = self._emit(f"insertvalue {result} {value}, double {slope}, {index}")
        parameters = ", ".join(f"{each.type} %p{i}" for i, each in enumerate(self.operands))
        lines = [f"define internal {result} @{name}({parameters}) {{", *self._lines]
        return "\n".join([*lines, f"  ret {result} {value}", "}"])


def without_enzyme_calls(printed: str) -> str:
    """`printed` is a module as LLVM prints it."""
    module = Module(printed)
    names = [name for name in module.symbols if "__enzyme_" in name]
    for site in [site for f in module.definitions if names for site in f.calls(*names)]:
        derivative, call = _Derivative(site), site.call
        name, result = module.fresh_name("differences"), call.function_type.result
        module.add(derivative.definition(name, str(result)))
        site.call = call._replace(callee=f"@{name}", type=result, arguments=(*derivative.operands,))
    return str(module)
