"""Reads the calls that CUDA-Q's `realtime-device-call` leaves in a kernel."""

from __future__ import annotations

from irlink.analysis import call_graph
from irlink.analysis.calls import callee_name
from irlink.analysis.graphs import closure
from irlink.ir import Constant, Instruction, Module, Value, marks

from .ids import md5_id, realtime_id

_PASSING_ON = ("sext", "zext", "trunc", "phi", "select", "freeze")


def _id_of(acquire: Instruction) -> int | None:
    given = acquire.arguments[1] if len(acquire.arguments) > 1 else None
    return given.unsigned if isinstance(given, Constant) else None


def requested_ids(module: Module) -> set[int | None]:
    """None stands for any that is computed at run time."""
    acquire = module.function(marks.ACQUIRE_FRAME)
    return set(map(_id_of, call_graph(module).call_sites(acquire))) if acquire else set()


def is_requested(name: str, ids: set[int | None]) -> bool:
    return bool(ids) and (realtime_id(name) in ids or md5_id(name) in ids)


def _sources(value: Value) -> list[Value]:
    is_copy = isinstance(value, Instruction) and value.opcode in _PASSING_ON
    return list(value.operands) if isinstance(value, Instruction) and is_copy else []


def _calls(value: Value, name: str) -> bool:
    return isinstance(value, Instruction) and value.is_call and callee_name(value) == name


def _acquirers(frame: Value) -> list[Instruction]:
    """The calls that fill the slot from which this frame was loaded."""
    if not (isinstance(frame, Instruction) and frame.opcode == "load"):
        return []
    return [user for user in frame.pointer.users if _calls(user, marks.ACQUIRE_FRAME)]


def failed_ids(trap: Instruction) -> set[int | None]:
    """The ids of the calls whose status a trap may report. Empty for any other trap."""
    ids: set[int | None] = set()
    for source in closure(trap.arguments[:1], _sources):
        if isinstance(source, Instruction) and _calls(source, marks.ACQUIRE_FRAME):
            ids.add(_id_of(source))
        elif isinstance(source, Instruction) and _calls(source, marks.DISPATCH_FRAME):
            ids.update(list(map(_id_of, _acquirers(source.arguments[0]))) or [None])
    return ids


def misfit_ids(trap: Instruction) -> set[int | None]:
    """As `failed_ids`, for the trap with which a kernel refuses a response of the wrong length."""
    releases = (i for i in trap.block.instructions if _calls(i, marks.RELEASE_FRAME))
    return {
        identity
        for release in releases
        for identity in list(map(_id_of, _acquirers(release.arguments[0]))) or [None]
    }
