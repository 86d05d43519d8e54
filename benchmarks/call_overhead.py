"""What a call from Python into the JIT costs, beside a bare ctypes call of the same code."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from timeit import timeit

import numpy
from harness import Row, race, report

import irlink.jit

CALLS = 100_000
SOURCE = b"""
define i32 @f(i32 %a, i32 %b) {
  %sum = add i32 %a, %b
  ret i32 %sum
}
define double @first(ptr %x) {
  %value = load double, ptr %x
  ret double %value
}
define double @corner(ptr %allocated, ptr %x, i64 %offset, i64 %size, i64 %stride) {
  %value = load double, ptr %x
  ret double %value
}
"""


def main() -> None:
    program, integer = irlink.jit.load(SOURCE), ctypes.c_int
    array = numpy.ctypeslib.ndpointer(numpy.float64, flags="C_CONTIGUOUS")
    names = {
        "program": program,
        "x": numpy.ones(4),
        "f": ctypes.CFUNCTYPE(integer, integer, integer)(program.address("f")),
        "first": ctypes.CFUNCTYPE(ctypes.c_double, array)(program.address("first")),
        "corner": ctypes.CFUNCTYPE(ctypes.c_double, array, array, *[ctypes.c_int64] * 3)(
            program.address("corner")
        ),
    }

    def nanoseconds(statement: str) -> Callable[[], float]:
        return lambda: timeit(statement, globals=names, number=CALLS) / CALLS * 1e9

    rows = []
    for ours, theirs, peer, target in (
        ('program["f"](1, 2)', "f(1, 2)", "ctypes", 2),
        ('program["first"](x)', "first(x)", "ctypes with numpy's ndpointer", None),
        ('program["corner"](x)', "corner(x, x, 0, 4, 1)", "ctypes, the memref spelled out", None),
    ):
        our_time, their_time = race([nanoseconds(ours), nanoseconds(theirs)])
        rows.append(Row(f"`{ours}`", our_time, their_time, peer, "ns", target))
    report("call_overhead", rows)


if __name__ == "__main__":
    main()
