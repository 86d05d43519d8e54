"""What a function does with a pointer parameter, since `ptr` alone does not say.

The result holds what may happen in the code that could be followed, and nothing of the rest: it
gives grounds to refuse an array, and the type of a callback.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from irlink.analysis import trail
from irlink.analysis.calls import argument_attributes, callee_name, calls_any
from irlink.ir import Array, Constant, Instruction, Type, Value, Vector
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.types import opaque
from irlink.linker.resolution.bodies import Bodies
from irlink.linker.resolution.resolve import Copy, Resolution

# By the position of the argument that each writes through. At -O0 no attribute says so.
_LIBRARY_WRITERS = {
    0: """memset memcpy memmove mempcpy memccpy bzero explicit_bzero strcpy strncpy stpcpy stpncpy
       strcat strncat strlcpy strlcat strtok strtok_r strxfrm strftime sprintf snprintf vsprintf
       vsnprintf fgets fread getcwd qsort qsort_r wmemset wmemcpy wmemmove wcscpy wcsncpy""",
    1: "bcopy swab read pread pread64 recv recvfrom frexp frexpf modf modff strtod strtol",
}
_INTRINSIC_WRITERS = {
    0: "memset memcpy memmove x86.avx.maskstore x86.avx2.maskstore",
    1: "masked.store masked.scatter masked.compressstore vp.store vp.scatter",
}


@dataclass
class Usage:
    elements: set[Type] = field(default_factory=set)  # of what is loaded and stored
    is_indexed: bool = False  # by something that is not a constant
    is_written: bool = False
    calls: list[Call] = field(default_factory=list)  # through the pointer itself


def _element(type_: Type) -> Type:
    return _element(type_.element) if isinstance(type_, Array | Vector) else opaque(type_)


def _is_written_by(call: Instruction, pointer: Value) -> bool:
    """Whether a function with no body is known to write through this argument."""
    name = callee_name(call)
    if name.startswith("__") and name.endswith("_chk"):  # as _FORTIFY_SOURCE names them
        name = name[2:-4]
    return any(
        name in _LIBRARY_WRITERS.get(index, "").split()
        or calls_any(call, *(f"llvm.{s}." for s in _INTRINSIC_WRITERS.get(index, "").split()))
        or argument_attributes(call, index).only(("writeonly", "sret", "initializes"))
        for index, argument in enumerate(call.arguments)
        if argument is pointer
    )


def usage_of(resolution: Resolution, name: str, index: int) -> Usage:
    usage, bodies, winner = Usage(), Bodies(resolution), resolution.winners[name]
    function = bodies.of(Copy(winner.unit, winner.symbol))
    if function is None or index >= len(function.arguments):
        return usage
    for user, pointer in trail(function.arguments[index], callee_of=bodies.called_by).uses:
        if user.is_call and user.callee is pointer:
            usage.calls.append(user.call)
        elif user.is_call:
            usage.is_written |= not bodies.called_by(user) and _is_written_by(user, pointer)
        elif user.opcode == "getelementptr" and user.pointer is pointer:
            usage.is_indexed |= any(not isinstance(step, Constant) for step in user.operands[1:])
        elif user.opcode == "load":
            usage.elements.add(_element(user.type))
        elif user.opcode in ("store", "atomicrmw", "cmpxchg") and user.pointer is pointer:
            usage.is_written = True
            if user.opcode == "store":
                usage.elements.add(_element(user.value.type))
    return usage
