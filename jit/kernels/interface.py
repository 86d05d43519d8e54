"""What an entry point reads of its bindings and push constants, and the check of those given."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Sequence
from typing import Any

from irlink.analysis import dependents, pointer_flow, stack_slots
from irlink.analysis.calls import calls_any
from irlink.analysis.constants import signed
from irlink.ir import Argument, Instruction, Integer, Pointer, Type, Value, Vector
from irlink.jit.calling import buffer_types
from irlink.jit.calling.thunks import BadArgument, is_float, shown
from irlink.jit.calling.usage import Usage, body_of, usage_of
from irlink.linker.resolution.bodies import Bodies
from irlink.linker.resolution.resolve import Resolution
from irlink.support.demangle import describe
from irlink.support.diagnostics import Note, error

from .arguments import PUSH_CONSTANTS, Bound

_DEEPEST_CALL = 8
# A binding past these, and past all that are named by a constant, is like the one before it.
_BINDINGS_TOLD_APART = 64
_COPYING = ("phi", "select", "freeze")
# Not the bitwise instructions, with which an optimiser also negates floats and takes pairs apart.
_COUNTING = frozenset(
    "add sub mul sdiv udiv srem urem sext sitofp uitofp icmp switch getelementptr".split()  # noqa: SIM905
)


def _loads(
    bodies: Bodies, origin: Argument | Instruction, start: int = 0, depth: int = 0
) -> Iterator[tuple[int, Instruction]]:
    """Each load that must be at a certain offset in a block, which `origin` is `start` into."""
    flow = pointer_flow(origin.function)
    for address, path in flow.derived(origin) if depth < _DEEPEST_CALL else ():
        if path or len(flow.origins(address)) > 1 or (offset := flow.offset(address)) is None:
            continue
        for user in address.users:
            if user.opcode == "load":
                yield start + offset, user
            elif calls_any(user, "llvm.memcpy.") and user.arguments[1] is address:
                copy = user.arguments[0]  # unoptimised code copies a struct whole
                if isinstance(copy, Instruction) and copy.opcode == "alloca":
                    end = start + offset + (signed(user.arguments[2]) or 0)
                    copied = _loads(bodies, copy, start + offset, depth + 1)
                    yield from ((at, load) for at, load in copied if at < end)
            elif user.is_call and (callee := bodies.called_by(user)):
                for given, parameter in zip(user.arguments, callee.arguments, strict=False):
                    if given is address:
                        yield from _loads(bodies, parameter, start + offset, depth + 1)


def _scalars(offset: int, load: Instruction) -> Iterator[tuple[int, int, Type]]:
    """The offset, size and type of each number or pointer that is loaded."""
    layout, type_ = load.function.module.layout, load.type
    count, scalar = (type_.count, type_.element) if isinstance(type_, Vector) else (1, type_)
    if isinstance(scalar, Integer | Pointer) or is_float(scalar):
        size = layout.size(scalar)
        yield from ((offset + lane * size, size, scalar) for lane in range(count))


def _is_counted_with(bodies: Bodies, value: Argument | Instruction, depth: int = 0) -> bool:
    """Whether an integer is used as one. An optimiser also copies floats as integers."""

    def is_copy(user: Instruction) -> bool:
        return user.opcode in (*_COPYING, "zext")

    copies: set[Value] = dependents([value], is_copy, stack_slots(value.function))
    for copy in copies:
        for user in copy.users:
            if user.opcode in _COUNTING:
                return True
            callee = bodies.called_by(user) if user.is_call and depth < _DEEPEST_CALL else None
            pairs = zip(user.arguments, callee.arguments, strict=False) if callee else ()
            if any(a is copy and _is_counted_with(bodies, p, depth + 1) for a, p in pairs):
                return True
    return False


class Interface:
    """That of one entry point. Like a `Usage`, it knows only the code that could be followed."""

    def __init__(self, resolution: Resolution, name: str) -> None:
        self._resolution, self._name = resolution, name
        self._usages: dict[int, Usage] = {}
        self._named: set[int] = set()  # the bindings that are taken by a constant index
        self._words: dict[int, set[str]] = {}  # the types as which each push constant is read
        bodies = Bodies(resolution)
        if (function := body_of(bodies, resolution, name)) is None:
            return
        for start, load in _loads(bodies, function.arguments[0]):
            self._named.update(offset // 8 for offset, _, _ in _scalars(start, load))
        for start, load in _loads(bodies, function.arguments[1]):
            for offset, size, type_ in _scalars(start, load):
                if is_float(type_) or _is_counted_with(bodies, load):
                    for word in range(offset // 4, (offset + size + 3) // 4):
                        self._words.setdefault(word, set()).add(str(type_))

    def _usage(self, binding: int) -> Usage:
        binding = min(binding, max(_BINDINGS_TOLD_APART, max(self._named, default=0) + 1))
        if binding not in self._usages:
            self._usages[binding] = usage_of(self._resolution, self._name, 0, behind=8 * binding)
        return self._usages[binding]

    def _refusal(self, message: str, *hints: str) -> BadArgument:
        defined = Note("the entry point is here", self._resolution.winners[self._name].location)
        return BadArgument(error(message, None, *hints, defined))

    def check_bindings(self, buffers: Sequence[Bound]) -> None:
        kernel = describe(self._name)
        for number, buffer in enumerate(buffers):
            usage = self._usage(number)
            try:
                buffer_types.check_buffer(buffer.view, usage)
            except BadArgument as fault:
                complaint = fault.diagnostics[0].message
                raise self._refusal(f"{buffer.name} of {kernel} {complaint}") from None
            if buffer.view.readonly and usage.may_be_written:
                unseen = f"{kernel} hands it to code that may write to it"
                raise self._refusal(f"{buffer.name} is read-only, but {unseen}")
        for number in sorted(self._named):
            if number >= len(buffers) and self._usage(number).is_used:
                given = "1 binding is" if len(buffers) == 1 else f"{len(buffers)} bindings are"
                raise self._refusal(f"{kernel} uses bindings[{number}], but {given} given")

    def check_push_constants(self, values: Sequence[Any]) -> None:
        kernel = describe(self._name)
        if (last := max(self._words, default=0)) >= PUSH_CONSTANTS:
            raise self._refusal(f"{kernel} reads push constant {last} of {PUSH_CONSTANTS}")
        for index, value in enumerate(values):
            types = self._words.get(index)
            is_bits = getattr(getattr(value, "dtype", None), "kind", "") == "u"
            if not types or is_bits or value == 0:
                continue
            if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
                kind, fits = "float", "float" in types
            else:
                kind, fits = "integer", any(each.startswith("i") for each in types)
            if not fits:
                raise self._refusal(
                    f"push constant {index} is the {kind} {shown(value)}, "
                    f"but {kernel} reads it as {' and '.join(sorted(types))}",
                    "write 2 for an integer and 2.0 for a float; a numpy.uint32 is plain bits",
                )
