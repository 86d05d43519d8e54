"""The ids of a module's device functions, and their collisions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from irlink.ir import Function, marks
from irlink.ir.device_ids import md5_id as md5_id
from irlink.ir.device_ids import realtime_id as realtime_id
from irlink.support.demangle import describe
from irlink.support.diagnostics import Diagnostic, Error, Note, error


class Unserviceable(Error):
    """The module is valid, but no handler can call its device functions by their ids."""


def source_name(function: Function) -> str:
    """The name that callers know, which the link may have had to change."""
    return function.attributes.value(marks.SOURCE_NAME) or function.name


def function_id(function: Function) -> str:
    """The "cudaq-fnid" that it has, or will get."""
    return function.attributes.value(marks.FUNCTION_ID) or str(md5_id(source_name(function)))


def clash(what: str, function: Function, first: Function, way_out: str) -> Diagnostic:
    ours, theirs = describe(source_name(function)), describe(source_name(first))
    return error(
        f"{ours} and {theirs} have the same {what}",
        function.location,
        Note(f"{theirs} is here", first.location),
        way_out,
    )


def collisions(functions: Iterable[Function]) -> Iterator[Diagnostic]:
    """An error for each of these device functions that has an id of an earlier one."""
    by_id: dict[str, Function] = {}
    by_realtime_id: dict[int, Function] = {}
    for function in functions:
        identity, realtime = function_id(function), realtime_id(source_name(function))
        first = by_id.setdefault(identity, function)
        first_realtime = by_realtime_id.setdefault(realtime, function)
        if first is not function:
            way_out = 'rename one of them, or give one its own "cudaq-fnid"'
            yield clash(f"device id, {identity}", function, first, way_out)
        elif first_realtime is not function:
            yield clash(f"realtime id, {realtime}", function, first_realtime, "rename one of them")
