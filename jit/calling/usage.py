"""What a function does with a pointer parameter, since `ptr` alone does not say.

The result holds what may happen in the code that could be followed, and nothing of the rest: it
gives grounds to refuse an array, and the type of a callback.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from irlink.analysis import pointer_flow, trail
from irlink.analysis.calls import argument_attributes, call_attributes, callee_name, calls_any
from irlink.analysis.constants import signed
from irlink.ir import Argument, Array, Constant, Function, Instruction, Struct, Type, Value, Vector
from irlink.ir.data_layout import Path
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.types import Integer, Primitive, opaque
from irlink.linker.resolution.bodies import Bodies
from irlink.linker.resolution.resolve import Copy, Resolution

# By the position of the argument that each writes through. At -O0 no attribute says so.
_LIBRARY_WRITERS = {
    0: """memset memcpy memmove mempcpy memccpy bzero explicit_bzero strcpy strncpy stpcpy stpncpy
       strcat strncat strlcpy strlcat strtok strtok_r strxfrm strftime sprintf snprintf vsprintf
       vsnprintf fgets fread getcwd qsort qsort_r wmemset wmemcpy wmemmove wcscpy wcsncpy""",
    1: "bcopy swab read pread pread64 recv recvfrom frexp frexpf modf modff strtod strtol",
}
# These write through every argument from this position on.
_SCANNERS = {"scanf": 1, "sscanf": 2, "fscanf": 2}
_INTRINSIC_WRITERS = {
    0: "memset memcpy memmove x86.avx.maskstore x86.avx2.maskstore",
    1: "masked.store masked.scatter masked.compressstore vp.store vp.scatter",
}
_SCRAMBLING = ("xor", "mul", "shl", "lshr", "udiv")  # of an address, which the trail then loses


@dataclass
class Usage:
    elements: set[Type] = field(default_factory=set)  # of what is loaded and stored
    is_indexed: bool = False  # by something that is not a constant
    record_sizes: set[int] = field(default_factory=set)  # of the structs that it is an array of
    is_used: bool = False
    is_kept: bool = False  # in memory that outlives the call
    is_written: bool = False
    may_be_written: bool = False  # unless this is set, it is proved to be only read
    calls: list[Call] = field(default_factory=list)  # through the pointer itself

    @property
    def holds_numbers(self) -> bool:
        """Whether it is used as an array of them, and not as a struct of sizes and addresses."""
        kinds = {type(each) for each in self.elements}
        return kinds == {Primitive} or (kinds == {Integer} and self.is_indexed)


def _element(type_: Type) -> Type:
    return _element(type_.element) if isinstance(type_, Array | Vector) else opaque(type_)


def _is_written_by(call: Instruction, pointer: Value) -> bool:
    """Whether a function with no body is known to write through this argument."""
    name = callee_name(call)
    if name.startswith("__") and name.endswith("_chk"):  # as _FORTIFY_SOURCE names them
        name = name[2:-4]
    first_scanned = _SCANNERS.get(name.removeprefix("__isoc99_").removeprefix("__isoc23_"))
    return any(
        (first_scanned is not None and index >= first_scanned)
        or name in _LIBRARY_WRITERS.get(index, "").split()
        or calls_any(call, *(f"llvm.{s}." for s in _INTRINSIC_WRITERS.get(index, "").split()))
        or argument_attributes(call, index).only(("writeonly", "sret", "initializes"))
        for index, argument in enumerate(call.arguments)
        if argument is pointer
    )


def _is_only_read_by(call: Instruction, pointer: Value) -> bool:
    """Whether a function with no body is known not to write through this argument."""
    whole = call_attributes(call)
    if whole.only(("readonly", "readnone")) or whole.value("memory") in ("none", "read"):
        return True
    return calls_any(call, "llvm.assume", "llvm.masked.load.", "llvm.masked.gather.") or all(
        argument_attributes(call, index).only(("readonly", "readnone", "byval"))
        for index, argument in enumerate(call.arguments)
        if argument is pointer
    )


def _record_size(address: Instruction) -> int | None:
    """The size of the struct by which a `getelementptr` steps from the start of an array."""
    assert address.element_type
    layout = address.function.module.layout
    is_struct = isinstance(layout.resolve(address.element_type), Struct)
    if not is_struct or len(address.operands) < 2 or signed(address.operands[1]) == 0:
        return None
    is_at_start = pointer_flow(address.function).offset(address.pointer) == 0
    return layout.size(address.element_type) if is_at_start else None


def body_of(bodies: Bodies, resolution: Resolution, name: str) -> Function | None:
    winner = resolution.winners[name]
    return bodies.of(Copy(winner.unit, winner.symbol))


def usage_of(
    resolution: Resolution, name: str, index: int, path: Path = (), behind: int | None = None
) -> Usage:
    """`path` and `behind` are those of `trail`."""
    bodies = Bodies(resolution)
    function = body_of(bodies, resolution, name)
    if function is None or index >= len(function.arguments):
        return Usage(may_be_written=True)
    return usage_from(bodies, function.arguments[index], path, behind)


def usage_from(
    bodies: Bodies, start: Argument | Instruction, path: Path = (), behind: int | None = None
) -> Usage:
    found = trail(start, path, bodies.called_by, behind)
    usage = Usage(is_kept=any(escape.opcode != "ret" for escape in found.escapes))
    usage.may_be_written = usage.is_kept or bool(found.lost or found.exposed)
    usage.is_used = bool(found.escapes or found.lost)
    for user, pointer in found.uses:
        if user.is_call and user.callee is pointer:
            usage.calls.append(user.call)
        elif user.is_call and not bodies.called_by(user):
            usage.is_used = True
            usage.is_written |= _is_written_by(user, pointer)
            usage.may_be_written |= not _is_only_read_by(user, pointer)
        elif user.opcode == "getelementptr" and user.pointer is pointer:
            usage.is_indexed |= any(not isinstance(step, Constant) for step in user.operands[1:])
            if size := _record_size(user):
                usage.record_sizes.add(size)
        elif user.opcode == "load":
            usage.elements.add(_element(user.type))
        elif user.opcode == "store" and user.pointer is pointer:
            usage.is_written = True
            usage.elements.add(_element(user.value.type))
        elif user.opcode in ("atomicrmw", "cmpxchg") and user.pointer is pointer:
            usage.is_written = True
            if user.opcode == "atomicrmw":
                usage.elements.add(_element(user.operands[1].type))
        elif user.opcode in _SCRAMBLING:
            usage.may_be_written = True
    usage.may_be_written |= usage.is_written
    usage.is_used |= usage.is_written or bool(usage.elements or usage.calls)
    return usage
