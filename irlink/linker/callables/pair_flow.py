"""What a kernel may do with a callable's pair: how it calls it, and whether it keeps it."""

from __future__ import annotations

from typing import NamedTuple

from irlink.abi.signatures import Signature
from irlink.analysis import Trail, trail
from irlink.ir import Instruction
from irlink.linker.inputs.signature_readers import Readers
from irlink.linker.resolution.bodies import Bodies
from irlink.linker.resolution.resolve import Copy, Resolution


class PairUses(NamedTuple):
    calls: list[tuple[Signature, Instruction]]
    closure_calls: list[Instruction]  # where the closure is called, as if it were code
    escapes: list[Instruction]  # where the closure is returned, or stored off the stack
    lost: list[Instruction]  # where either field could be followed no further


def _calls_through(field: Trail) -> list[Instruction]:
    calls = (user for user, pointer in field.uses if user.is_call and user.callee is pointer)
    return list(dict.fromkeys(calls))


def pair_uses(resolution: Resolution, readers: Readers, kernel: Copy, number: int) -> PairUses:
    """`number` is the position of the kernel's parameter that takes the pair."""
    bodies = Bodies(resolution)
    function = bodies.of(kernel)
    if function is None:
        return PairUses([], [], [], [])
    code = trail(function.arguments[number], (0,), bodies.called_by)
    closure = trail(function.arguments[number], (1,), bodies.called_by)
    calls = {
        call: readers[bodies.unit_of(call.function)].of_call(call.call, call.function.header)
        for call in _calls_through(code)
    }
    return PairUses(
        calls=[(signature, call) for call, signature in calls.items()],
        # Behind a variable index, either field may be the one that is called.
        closure_calls=[call for call in _calls_through(closure) if call not in calls],
        escapes=closure.escapes,
        lost=code.lost + closure.lost,
    )
