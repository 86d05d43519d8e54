"""Joins the adapter's IR for one program, with the loop over its shots."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.resources import files
from itertools import count

from irlink.ir.qir import early_functions
from irlink.ir.syntax.types import VOID, Integer, Type
from irlink.jit.calling.elements import SCALARS
from irlink.jit.qir.entry import Entry, Shape, Span
from irlink.jit.qir.runtime import Needs

from . import functions, gates

_FILES = ("core", "qubits", "results", "records", "arrays", "cudaq", "pytket")
_EARLY_FILES = ("strings", "callables", "paulis", "numbers")


def _record_scalar(type_: Type, value: str, new: str) -> Iterator[str]:
    if type_ == Integer(1):
        yield f"call void @record_bool(i1 {value}, ptr null)"
        return
    is_integer = isinstance(type_, Integer)
    kind, wide, cast = ("int", "i64", "sext") if is_integer else ("double", "double", "fpext")
    yield f"{new} = {'bitcast' if str(type_) == wide else cast} {type_} {value} to {wide}"
    yield f"call void @record_{kind}({wide} {new}, ptr null)"


def _element_recorders() -> Iterator[str]:
    for type_ in SCALARS:
        yield f"define internal void @record_at.{type_}(ptr %place) {{"
        if type_ == Integer(1):
            yield "%byte = load i8, ptr %place\n%value = trunc i8 %byte to i1"
        else:
            yield f"%value = load {type_}, ptr %place"
        yield from _record_scalar(type_, "%value", "%wide")
        yield "ret void\n}"


def _record_returned(entry: Entry) -> Iterator[str]:
    names = (f"%part{number}" for number in count())

    def record(shape: Shape, path: tuple[int, ...]) -> Iterator[str]:
        def take(*path: int) -> str:
            return f"extractvalue {entry.result} %returned, {', '.join(map(str, path))}"

        if isinstance(shape, Span):
            assert shape.element
            data, size, width = next(names), next(names), SCALARS[shape.element].itemsize
            yield f"{data} = {take(*path, 0)}\n{size} = {take(*path, 1)}"
            recorder = f"ptr @record_at.{shape.element}"
            yield f"call void @record_span(ptr {data}, i64 {size}, i64 {width}, {recorder})"
            if shape.is_owned:
                yield f"call void @free(ptr {data})"
        elif isinstance(shape, list):
            yield f"call void @record_tuple(i64 {len(shape)}, ptr null)"
            for index, part in enumerate(shape):
                yield from record(part, (*path, index))
        elif path:
            yield f"{(value := next(names))} = {take(*path)}"
            yield from _record_scalar(shape, value, next(names))
        else:
            yield from _record_scalar(shape, "%returned", next(names))

    if entry.recorded is not None:
        yield from record(entry.recorded, ())


def _shot_loop(entry: Entry, measures_at_the_end: bool) -> Iterator[str]:
    arguments = [f"{spelled} %p{index}" for index, spelled in enumerate(entry.spelled_parameters)]
    yield f"define void @irlink.qir.run({', '.join(['i64 %count, ptr %entry', *arguments])}) {{"
    yield "start:\ncall void @begin_records()\nbr label %shot"
    yield "shot:\n%done = phi i64 [ 0, %start ], [ %next, %shot ]"
    yield "call void @begin_shot()"
    call = f"call {entry.convention} {entry.result} %entry({', '.join(arguments)})"
    yield call if entry.result == VOID else f"%returned = {call}"
    yield from _record_returned(entry)
    if measures_at_the_end:
        yield "call void @measure_every_qubit()"
    status = "0"
    if entry.gives_status and entry.result == Integer(64):
        status = "%returned"
    elif entry.gives_status:
        yield f"{(status := '%status')} = sext {entry.result} %returned to i64"
    yield f"call void @end_shot(i64 {status})"
    yield "%next = add i64 %done, 1\n%has_more = icmp slt i64 %next, %count"
    yield "br i1 %has_more, label %shot, label %end\nend:\nret void\n}"


def adapter_text(entry: Entry, needs: Needs, native: frozenset[str], keeps_labels: bool) -> str:
    """It has no probability and no argument in it, so that a sweep over those compiles once."""
    reached = entry.kernel.reached_names(needs.resolution)
    operations = {function.operation for function in needs.functions if function.name in reached}
    is_silent = entry.recorded is None and not any(op.startswith("record_") for op in operations)
    measures_at_the_end = (
        is_silent and entry.is_cudaq and not any(op.startswith("measure") for op in operations)
    )
    noise = needs.noise
    switches = {
        **{f"HAS_{kind.upper()}_NOISE": bool(p) for kind, p in noise.probabilities().items()},
        "KEEPS_LABELS": keeps_labels,
        "RECORDS_MEASUREMENTS": is_silent,
        "MEASURES_AT_THE_END": measures_at_the_end,
    }
    is_early = not needs.functions.keys().isdisjoint(early_functions())
    names = _FILES + _EARLY_FILES if is_early else _FILES
    fixed = "\n".join((files(__package__) / f"{name}.ll").read_text("utf-8") for name in names)
    for switch, is_on in switches.items():
        fixed = fixed.replace(switch, "true" if is_on else "false")
    lines = [fixed, *gates.definitions(native), *_element_recorders()]
    for function in needs.functions:
        lines += functions.definition(function)
    return "\n".join([*lines, *_shot_loop(entry, measures_at_the_end), ""])
