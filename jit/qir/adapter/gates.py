"""Composes every gate, with any number of controls, from a runtime's primitives.

Each composition is exact, global phase included, since under a control that phase can be seen.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from math import pi
from typing import NamedTuple

from irlink.ir.qir import GATES


class Angle(NamedTuple):
    """A multiple of one of the composed gate's angles, or with no source a constant."""

    factor: float
    source: int | None = None


class Step(NamedTuple):
    gate: str
    qubits: tuple[int, ...] = (0,)
    angles: tuple[Angle, ...] = ()
    controls: tuple[int, ...] = ()  # of the composed gate's own qubits
    is_undone: bool = False  # later, so it needs no controls


def _within(basis: list[Step], step: Step) -> list[Step]:
    forth = [change._replace(is_undone=True) for change in basis]
    back = [
        change._replace(
            gate="s" if change.gate == "sdg" else change.gate,
            angles=tuple(Angle(-factor, index) for factor, index in change.angles),
        )
        for change in reversed(forth)
    ]
    return [*forth, step, *back]


def _turn(gate: str, angle: Angle, qubits: tuple[int, ...] = (0,)) -> Step:
    return Step(gate, qubits, (angle,))


_FIRST, _SECOND, _THIRD = (Angle(1.0, index) for index in range(3))
_BOTH = (0, 1)
_PHASES = {"z": pi, "s": pi / 2, "sdg": -pi / 2, "t": pi / 4, "tdg": -pi / 4}
_COMPOSITIONS = {
    "r1": [Step("global_phase", (), (_FIRST,), controls=(0,))],
    **{gate: [_turn("r1", Angle(angle))] for gate, angle in _PHASES.items()},
    "x": _within([Step("h")], Step("z")),
    "y": _within([Step("sdg")], Step("x")),
    "h": _within([_turn("ry", Angle(-pi / 4))], Step("z")),
    "sx": _within([Step("h")], Step("s")),
    "sxdg": _within([Step("h")], Step("sdg")),
    "rz": [_turn("r1", _FIRST), _turn("global_phase", Angle(-0.5, 0), ())],
    "rx": _within([Step("h")], _turn("rz", _FIRST)),
    "ry": _within([Step("sdg")], _turn("rx", _FIRST)),
    "phasedx": _within([_turn("rz", Angle(-1.0, 1))], _turn("rx", _FIRST)),
    "u3": [_turn("r1", _THIRD), _turn("ry", _FIRST), _turn("r1", _SECOND)],
    **{f"c{pauli}": [Step(pauli, (1,), controls=(0,))] for pauli in "xyz"},
    "cphase": [Step("r1", (1,), (_FIRST,), controls=(0,))],
    "ccx": [Step("x", (2,), controls=_BOTH)],
    "swap": _within([Step("cx", (1, 0))], Step("cx", _BOTH)),
    "rzz": _within([Step("cx", _BOTH)], _turn("rz", _FIRST, (1,))),
    "rxx": _within([Step("h"), Step("h", (1,))], _turn("rzz", _FIRST, _BOTH)),
    "ryy": _within([Step("sdg"), Step("sdg", (1,))], _turn("rxx", _FIRST, _BOTH)),
    "zzmax": [_turn("rzz", Angle(pi / 2), _BOTH)],
    "rxxyyzz": [
        _turn("rxx", _FIRST, _BOTH),
        _turn("ryy", _SECOND, _BOTH),
        _turn("rzz", _THIRD, _BOTH),
    ],
}


def operands(gate: str) -> list[str]:
    """The parameters of `@irlink.qir.GATE`, which are also the arguments that pass them on."""
    angles = [f"double %a{index}" for index in range(GATES[gate].angles)]
    return angles + [f"i64 %q{index}" for index in range(GATES[gate].qubits)]


def _step(step: Step, name: str) -> Iterator[str]:
    arguments = []
    for place, (factor, index) in enumerate(step.angles):
        source = "1.0" if index is None else f"%a{index}"
        yield f"{name}.a{place} = fmul double {source}, {factor:.17e}"
        arguments.append(f"double {name}.a{place}")
    arguments += [f"i64 %q{index}" for index in step.qubits]
    if step.is_undone:
        yield f"call void @irlink.qir.{step.gate}({', '.join(arguments)})"
        return
    for place, index in enumerate(step.controls):
        yield f"{name}.c{place} = getelementptr i64, ptr %free, i64 {place}"
        yield f"store i64 %q{index}, ptr {name}.c{place}"
    yield f"{name}.count = add i64 %count, {len(step.controls)}"
    listed = ", ".join([f"ptr %controls, i64 {name}.count", *arguments])
    yield f"call void @controlled.{step.gate}({listed})"


def _controlled(gate: str, native: Collection[str]) -> Iterator[str]:
    """The list of controls has room after its end for the gate's own qubits."""
    listed = ", ".join(operands(gate))
    yield f"define internal void @controlled.{gate}(ptr %controls, i64 %count, {listed}) {{"
    yield "switch i64 %count, label %composed [ i64 0, label %with0  i64 1, label %with1 ]"
    yield "with0:"
    if gate in native:
        yield f"call void @irlink.qir.{gate}({listed})\nret void"
    else:
        yield "br label %composed"
    yield "with1:"
    if f"c{gate}" in native:
        yield "%control = load i64, ptr %controls"
        yield f"call void @irlink.qir.c{gate}(i64 %control, {listed})\nret void"
    else:
        yield "br label %composed"
    yield "composed:"
    yield "%free = getelementptr i64, ptr %controls, i64 %count"
    for index, step in enumerate(_COMPOSITIONS[gate]):
        yield from _step(step, f"%step{index}")
    yield "ret void\n}"


def definitions(native: Collection[str]) -> Iterator[str]:
    """`@controlled.GATE` for every gate, and `@irlink.qir.GATE` for those that are not native."""
    for gate in GATES:
        yield from _controlled(gate, native)
        listed = ", ".join(operands(gate))
        if gate in native:
            yield f"declare void @irlink.qir.{gate}({listed})"
            continue
        yield f"define internal void @irlink.qir.{gate}({listed}) {{"
        yield "%controls = alloca [3 x i64]"
        yield f"call void @controlled.{gate}(ptr %controls, i64 0, {listed})"
        yield "ret void\n}"
