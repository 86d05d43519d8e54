"""What an instruction may do to memory.

A call stands for what its callee does, in terms of the caller's pointers. That is read from the
callee's body if no other can take its place, and otherwise from attributes. Wherever the analysis
gives up, as on recursion, it answers with all that the attributes allow. Any use of a pointer that
it does not understand lets the pointer escape, after which all unknown code may go through it.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeVar, cast

from irlink.ir import (
    Argument,
    Function,
    Global,
    Instruction,
    Integer,
    Module,
    Pointer,
    Primitive,
    Value,
    Vector,
    marks,
)
from irlink.ir.data_layout import Path
from irlink.ir.entities import Symbol

from .cached import until_edited
from .calls import (
    argument_attributes,
    call_attributes,
    callee_name,
    calls_any,
    direct_callee,
    has_bundles,
)
from .pointer_flow import ELSEWHERE, Node, pointer_flow
from .stack_slots import Merge, stack_slots

T = TypeVar("T")

ODR_LINKAGES = ("linkonce_odr", "weak_odr", "available_externally")
_DEEPEST_CALL = 16
_INERT_CALLS = ("llvm.dbg.", "llvm.assume", "llvm.experimental.noalias.scope.decl")
_SYNCHRONISING = frozenset(
    "atomicrmw cmpxchg fence va_arg catchpad cleanuppad catchret".split()  # noqa: SIM905
)
MEMORY_OPCODES = _SYNCHRONISING | {"load", "store", "call", "invoke", "callbr"}
# LLVM knows these without being told, so their declarations may have no attributes.
_MATHS = frozenset(
    """acos asin atan atan2 cbrt ceil copysign cos cosh erf exp exp2 expm1 fabs floor fma fmax fmin
    fmod hypot log log10 log1p log2 pow rint round sin sinh sqrt tan tanh trunc""".split()  # noqa: SIM905
)
_PURE_INTRINSICS = _MATHS | frozenset(
    """abs ctlz ctpop cttz expect fmuladd maximum maxnum minimum minnum powi smax smin trap umax
    umin vector""".split()  # noqa: SIM905
)


class Use(enum.Flag):
    NONE = 0
    READ = 1
    WRITE = 2
    ESCAPE = 4  # which includes being freed
    ANY = READ | WRITE | ESCAPE


_UNKNOWN_CODE = {ELSEWHERE: Use.READ | Use.WRITE}


class Access(NamedTuple):
    instruction: Instruction
    node: Node
    use: Use
    operand: int | None = None  # the position of the operand that holds the node, if any does


def _touches_no_data(function: Function) -> bool:
    """A trap, or a function of the C library's mathematics, which at most sets `errno`."""
    name, header = function.name, function.header
    is_known = name in _MATHS or name.removesuffix("f") in _MATHS or name == marks.TRAP_FUNCTION
    return (
        is_known
        and all(isinstance(parameter.type, (Primitive, Integer)) for parameter in header.parameters)
        and not (function.is_definition or header.variadic)
    )


def _built_in_uses(call: Instruction) -> dict[int, Use] | None:
    """What a well-known function does through each argument, if it does nothing else."""
    family, _, rest = callee_name(call).partition(".")
    if family != "llvm":
        callee = direct_callee(call)
        return {} if callee and _touches_no_data(callee) else None
    name, arguments = rest.partition(".")[0], call.arguments
    if name in _PURE_INTRINSICS and not any(isinstance(a.type, Pointer) for a in arguments):
        return {}
    if name == "lifetime":
        return {len(arguments) - 1: Use.WRITE}
    if name in ("memcpy", "memmove", "memset") and str(arguments[-1]) == "false":
        return {0: Use.WRITE} if name == "memset" else {0: Use.WRITE, 1: Use.READ}
    return {} if calls_any(call, *_INERT_CALLS) else None


def _declared_use(call: Instruction, index: int) -> Use:
    own = argument_attributes(call, index)
    if not (own.has("nocapture") or own.value("captures") == "none"):
        return Use.ANY
    if own.has("readonly") or own.has("readnone"):
        return Use.READ
    whole = call_attributes(call)
    frees_nothing = whole.value("memory") == "none" or whole.only(("readnone", "nofree"))
    return Use.READ | Use.WRITE if frees_nothing else Use.ANY


def _declares_nothing_else(call: Instruction) -> bool:
    """Whether attributes say that a call touches only what its arguments point at."""
    attributes = call_attributes(call)
    if attributes.has("convergent"):
        return False  # it may be a barrier, behind which other threads' writes become visible
    memory = attributes.value("memory")
    if memory == "none" or attributes.has("readnone"):
        return True
    kinds = {part.partition(":")[0].strip() for part in (memory or "").split(",")}
    types = (argument.type for argument in call.arguments)
    # `llvm.masked.gather` takes a vector of pointers, which has no nodes.
    gathers = any(isinstance(t, Vector) and isinstance(t.element, Pointer) for t in types)
    is_confined = kinds == {"argmem"} or attributes.has("argmemonly")
    return is_confined and attributes.has("nosync") and not gathers


class Effects:
    """Every answer is a *may*. Each is worked out when first asked for, and then remembered."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._summaries: dict[Hashable, object] = {}
        self._in_progress: list[Function] = []
        # By a call's text, which a clone and its original have in common.
        self._beyond_calls: dict[str, dict[Node, Use]] = {}
        self._call_uses: dict[tuple[str, int, Path], Use] = {}

    def accesses(self, instruction: Instruction) -> list[Access]:
        """All that an instruction may read, write or let escape."""
        if instruction.is_debug:
            return []
        flow = pointer_flow(instruction.function)
        found = [
            Access(instruction, Node(operand, path), use, position)
            for position, operand in enumerate(instruction.operands)
            for path in flow.pointers_in(operand.type)
            if (use := self._use(instruction, position, path))
        ]
        return found + [Access(instruction, *pair) for pair in self.beyond(instruction).items()]

    def written_by(self, instruction: Instruction) -> set[Node]:
        """The origins of all that an instruction may write."""
        if self.beyond(instruction) == _UNKNOWN_CODE:
            return {ELSEWHERE}
        if instruction.opcode not in MEMORY_OPCODES or instruction.opcode == "load":
            return set()
        flow = pointer_flow(instruction.function)
        writes = (access for access in self.accesses(instruction) if access.use & Use.WRITE)
        return {origin for access in writes for origin in flow.origins(*access.node)}

    def accesses_through(self, value: Value, path: Path = ()) -> Iterator[Access]:
        """The accesses through an argument or a result, and through all that is derived from it.

        Until one of them lets it escape, these are all the accesses of an alloca.
        """
        assert isinstance(value, (Argument, Instruction))
        flow, nodes = pointer_flow(value.function), [Node(value, path)]
        seen = set(nodes)
        for node in nodes:  # the list grows as it is read
            if ELSEWHERE in flow.origins(*node):  # it is lost among too many others
                yield Access(value.function.blocks[0].instructions[0], node, Use.ANY)
                continue
            for user in () if isinstance(node.value, Merge) else node.value.users:
                if user.opcode in MEMORY_OPCODES or not flow.is_copy(user):
                    for position, operand in enumerate(user.operands):
                        if operand is node.value and (use := self._use(user, position, node.path)):
                            yield Access(user, node, use, position)
            fresh = [copy for copy in dict.fromkeys(flow.copies(node)) if copy not in seen]
            seen.update(fresh)
            nodes += fresh

    def use_of(self, value: Value, path: Path = ()) -> Use:
        """All that may be done through an argument or a result, as one set of flags."""
        found = Use.NONE
        for access in self.accesses_through(value, path):
            found |= access.use
            if found == Use.ANY:
                break
        return found

    def beyond_arguments(self, function: Function) -> dict[Node, Use]:
        """What a function's body may touch, apart from its stack and through its arguments.

        The keys are globals, and `ELSEWHERE`, which stands for any memory and so for globals too.
        """
        found: dict[Node, Use] = {}
        flow = pointer_flow(function)
        instructions = function.instructions(*MEMORY_OPCODES)
        # Most large functions call unknown code, which settles it without a look at any operand.
        for instruction in sorted(instructions, key=lambda each: not each.is_call):
            if self.beyond(instruction) == _UNKNOWN_CODE:
                return _UNKNOWN_CODE
        for instruction in instructions:
            for access in self.accesses(instruction):
                use = access.use & ~Use.ESCAPE
                for origin in flow.origins(*access.node) if use else ():
                    if not _is_own(origin.value):
                        target = origin if isinstance(origin.value, Global) else ELSEWHERE
                        found[target] = found.get(target, use) | use
        return _UNKNOWN_CODE if found.get(ELSEWHERE) == Use.READ | Use.WRITE else found

    def beyond(self, instruction: Instruction) -> dict[Node, Use]:
        """What an instruction may touch other than through its operands, as above."""
        if not instruction.is_call:
            is_atomic = "atomic" in instruction.text and "atomic" in instruction.flags
            return _UNKNOWN_CODE if is_atomic or instruction.opcode in _SYNCHRONISING else {}
        if instruction.text not in self._beyond_calls:
            self._beyond_calls[instruction.text] = self._beyond_call(instruction)
        return self._beyond_calls[instruction.text]

    def _beyond_call(self, call: Instruction) -> dict[Node, Use]:
        if _built_in_uses(call) is not None:
            return {}
        if has_bundles(call):
            return _UNKNOWN_CODE
        if callee := self._readable_callee(call):
            found = self._summary(callee, callee, lambda: self.beyond_arguments(callee))
            if found is not None:
                return found
        return {} if _declares_nothing_else(call) else _UNKNOWN_CODE

    def _use(self, user: Instruction, position: int, path: Path) -> Use:
        """What an instruction may do through one pointer in one of its operands."""
        if user.is_call:
            key = (user.text, position, path)
            if position and key not in self._call_uses:
                self._call_uses[key] = self._call_use(user, position - 1, path)
            return self._call_uses.get(key, Use.NONE)
        if user.opcode == "store" and position == 0:
            flow, is_slot = pointer_flow(user.function), stack_slots(user.function).slot_of(user)
            return Use.NONE if is_slot and path in flow.pointers_in(user.value.type) else Use.ESCAPE
        if user.opcode in ("load", "store") and "atomic" not in user.flags:
            return Use.READ if user.opcode == "load" else Use.WRITE
        if user.opcode in MEMORY_OPCODES:
            return Use.ANY
        is_harmless = user.opcode == "icmp" or pointer_flow(user.function).is_copy(user)
        return Use.NONE if is_harmless else Use.ESCAPE

    def _call_use(self, call: Instruction, index: int, path: Path) -> Use:
        if (uses := _built_in_uses(call)) is not None:
            return uses.get(index, Use.NONE)
        if has_bundles(call) or index >= len(call.arguments):
            return Use.ANY
        if argument_attributes(call, index).has("byval"):
            return Use.READ
        if index >= len(call.function_type.parameters):
            return Use.ANY
        if callee := self._readable_callee(call):
            node = Node(callee.arguments[index], path)
            if (use := self._summary(callee, node, lambda: self.use_of(*node))) is not None:
                return use
        return Use.ANY if path else _declared_use(call, index)

    def _summary(self, callee: Function, key: Hashable, work_out: Callable[[], T]) -> T | None:
        """Something about a callee's body. None if that is being read already, or lies too deep."""
        if key not in self._summaries:
            if callee in self._in_progress or len(self._in_progress) >= _DEEPEST_CALL:
                return None
            self._in_progress.append(callee)
            try:
                self._summaries[key] = work_out()
            finally:
                self._in_progress.pop()
        return cast(T, self._summaries[key])

    def _readable_callee(self, call: Instruction) -> Function | None:
        callee = direct_callee(call)
        if callee is None or not self.is_final(callee):
            return None
        is_taken_over = callee.attributes.only(("naked", "presplitcoroutine", marks.DEVICE_CALL))
        return None if is_taken_over else callee

    def is_final(self, symbol: Symbol) -> bool:
        """Whether this definition must be the one that runs, whatever is linked later."""
        if not symbol.is_definition:
            return False
        binding = symbol.binding
        is_exposed = self._may_interpose and not (binding.dso_local or binding.visibility)
        is_strong = binding.linkage == "external" and not is_exposed
        return binding.is_local or (is_strong and symbol.header.comdat is None)

    @cached_property
    def _may_interpose(self) -> bool:
        references = self.module.named_metadata("llvm.module.flags")
        flags = (self.module.metadata[reference].operands for reference in references)
        return any(
            name == '!"SemanticInterposition"' and not value.endswith(" 0")
            for _, name, value in flags
        )


def _is_own(origin: Value) -> bool:
    return isinstance(origin, Argument) or (
        isinstance(origin, Instruction) and origin.opcode == "alloca"
    )


@until_edited
def effects(module: Module) -> Effects:
    """What the module's instructions and functions may do to memory."""
    return Effects(module)
