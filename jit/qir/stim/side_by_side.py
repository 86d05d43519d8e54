"""Runs 64 shots in each pass of a program whose shots can differ only in their results."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from irlink.ir.syntax.headers import FunctionHeader
from irlink.ir.syntax.types import Integer, Primitive
from irlink.jit.qir.records import Records
from irlink.jit.qir.runtime import Needs, Sampler
from irlink.linker.resolution.resolve import Copy, winning_copy

from .engine import Engine

_LANES = 64
_MOST_PASSES = 64
_VALUES_A_BATCH = 1 << 24


def _uses_the_machine(copy: Copy) -> bool:
    """Whether it has assembly, or an intrinsic such as a clock or a random number."""
    text = copy.unit.text_of(copy.symbol)
    if "asm" not in text and "llvm." not in text:
        return False
    from irlink.analysis import effects
    from irlink.analysis.calls import calls_any

    module = copy.unit.module
    function = module.function(copy.symbol.name)
    assert function
    return any(
        effects(module).beyond(call)
        for call in function.calls()
        if calls_any(call, "llvm.") or call.call.callee[0] not in "@%"
        if not calls_any(call, "llvm.stacksave", "llvm.stackrestore")
    )


def has_state(needs: Needs) -> bool:
    """Whether a shot may leave a trace, or depend on one, other than through its records."""
    if needs.uses("message", "draw_int", "draw_double"):
        return True
    entry = Copy(*needs.compiled.winners[needs.entry][:2])
    header = entry.unit.header(entry.symbol)
    assert isinstance(header, FunctionHeader)
    if not all(isinstance(parameter.type, (Integer, Primitive)) for parameter in header.parameters):
        return True
    adapted = {function.name for function in needs.functions}
    reached, seen = [entry], {entry}
    for copy in reached:  # the list grows as it is read
        name, shape = copy.symbol.name, copy.symbol.shape
        if name in adapted or (name.startswith("llvm.") and shape.kind == "function"):
            continue
        if not shape.is_definition or shape.is_stub or shape.kind == "ifunc":
            return True
        if shape.kind == "variable" and not shape.is_constant:
            return True
        if shape.kind == "function" and _uses_the_machine(copy):
            return True
        for used in copy.unit.references[name]:
            if (target := winning_copy(needs.compiled, copy.unit, used)) not in seen:
                seen.add(target)
                reached.append(target)
    return False


def _results(engine: Engine, passes: int) -> NDArray[np.uint8]:
    """A row for each shot of the last passes, and a column for each result that it recorded."""
    data = ctypes.string_at(engine.recorded.data, 8 * engine.recorded.count)
    # A word has one result of 64 shots. Its bytes are transposed first, as they are fewer.
    by_result = np.frombuffer(data, np.uint8).reshape(passes, -1, 8)
    by_byte = np.ascontiguousarray(by_result.transpose(0, 2, 1))
    bits = np.empty((passes, 8, 8, by_result.shape[1]), np.uint8)
    for bit in range(8):
        bits[:, :, bit] = (by_byte >> bit) & 1
    return bits.reshape(passes * _LANES, by_result.shape[1])


def run_side_by_side(engine: Engine, sampler: Sampler, shots: int) -> Iterator[Records]:
    """The shots that are left. The program must have no state, and read no result."""

    def run(passes: int) -> Records:
        done, engine.recorded.count = sampler.done, 0
        (records,) = sampler.run(passes)
        sampler.done = done
        return records

    # Records may also hold constants. The columns with results are those that show the stand-in.
    engine.lanes.value = _LANES
    engine.stand_in.value = 1
    with_ones = run(1).values[0].copy()
    engine.stand_in.value = 0
    pattern = run(1)
    constants = pattern.values[0].copy()
    columns = np.flatnonzero(with_ones != constants)
    assert len(columns) == engine.recorded.count

    most_passes = max(1, min(_MOST_PASSES, _VALUES_A_BATCH // (_LANES * max(1, len(constants)))))
    while (left := shots - sampler.done) > 0:
        passes = min(most_passes, -(-left // _LANES))
        run(passes)
        values = results = _results(engine, passes)[:left]
        if len(columns) < len(constants):
            values = np.tile(constants, (len(results), 1))
            values[:, columns] = results
        sampler.done += len(values)
        yield pattern._replace(values=values)
