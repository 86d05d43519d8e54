"""The handler that `device-dispatch` writes answers any request as the wire format says."""

from __future__ import annotations

import ctypes

from hypothesis import strategies as st

import irlink.jit
from irlink.fuzz.generate.device_functions import device_functions, provider
from irlink.fuzz.generate.device_requests import requests, responses
from irlink.fuzz.oracles.slots import GuardedSlots

from .cases import Case, Failure, succeeding

_HANDLER = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)


@st.composite
def dispatch_cases(draw: st.DrawFn) -> Case:
    functions = draw(device_functions())
    slots = draw(st.lists(st.sampled_from(functions).flatmap(requests), min_size=1, max_size=12))
    exchanges = [(slot.hex(), [*map(bytes.hex, responses(functions, slot))]) for slot in slots]
    facts = {"exchanges": exchanges, "level": draw(st.sampled_from((0, 0, 2)))}
    return Case({"m0.ll": provider(functions).encode()}, facts)


def _expect_answer(
    slots: GuardedSlots, request: bytes, expected: tuple[bytes, ...], command: str
) -> None:
    for at_end, is_shared in ((True, False), (False, False), (True, True)):
        kept, answer = slots.slots_after(request, at_end, is_shared)
        context = f"after: {command}\nrequest:  {request.hex(' ', -4)}"
        if kept != request and not is_shared:
            raise Failure("the handler writes to the request", context)
        if not answer.startswith(expected):
            both = f"expected: {expected[0].hex(' ', -4)}\nfound:    {answer.hex(' ', -4)}"
            place = "\nthe two slots were the same memory" if is_shared else ""
            raise Failure("the response is wrong", f"{context}\n{both}{place}")


def check_dispatch(case: Case) -> None:
    level = case.facts["level"]
    with (
        succeeding(command := f"irlink build --shared m0.ll -p device-dispatch -O{level}"),
        irlink.jit.load(
            case.modules(), pipeline="device-dispatch", opt_level=level, cache=False, jobs=1
        ) as program,
    ):
        slots = GuardedSlots(_HANDLER(program["irlink_device_dispatch"].address))
        for request, expected in case.facts["exchanges"]:
            _expect_answer(slots, bytes.fromhex(request), (*map(bytes.fromhex, expected),), command)
