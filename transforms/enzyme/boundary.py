"""The values that cross a region's boundary, on the way to a function of its own.

Going in, a value is *sunk* (computed again inside) or *captured* (passed as a const argument).
Memory is the danger: Enzyme keeps no derivatives in what a const pointer leads to, so an alloca
that only the body uses must move inside.

Going out, a value is *recomputed* by the caller if it is a pure function of what the caller has.
Otherwise, as when the optimiser has merged two computations into a `phi`, the body *exports* it
through a const pointer. An active value must not leave at all.
"""

from __future__ import annotations

from collections.abc import Iterable

from irlink.analysis import calls_any, dependencies, dependents
from irlink.ir import Block, Builder, Constant, Instruction, Value
from irlink.ir.cloning import copy_instructions, replace_values
from irlink.ir.syntax.instructions import COMPARISONS, TOKEN
from irlink.ir.value import Local

from .queries import gives_pointer, instructions_in, is_address, is_pure, locals_used, remove_unused
from .region import Region

# No derivative passes through these.
_INERT_OPCODES = (*COMPARISONS, "fptosi", "fptoui")
_SIZE_QUERIES = ("llvm.objectsize.", "llvm.vscale.")


def _is_lifetime(instruction: Instruction) -> bool:
    return calls_any(instruction, "llvm.lifetime.")


def _is_reset(instruction: Instruction) -> bool:
    """A store that only says that a variable starts afresh."""
    return instruction.opcode == "store" and str(instruction.value) == "undef"


def _is_movable(instruction: Instruction) -> bool:
    return instruction.opcode == "alloca" or is_pure(instruction)


class _Boundary:
    def __init__(self, region: Region, blocks: list[Block]) -> None:
        self._region, self._blocks, self._block_set = region, blocks, set(blocks)

    def _is_inside(self, value: Value) -> bool:
        return isinstance(value, Instruction) and value.block in self._block_set

    def _users_inside(self, values: Iterable[Value]) -> set[Instruction]:
        return {user for value in values for user in value.users if self._is_inside(user)}

    def _users_outside(self, value: Value) -> list[Instruction]:
        return [user for user in value.users if not self._is_inside(user)]


class Escapes(_Boundary):
    """What the caller uses of the values in the blocks that it is about to lose."""

    def _release_end(self) -> None:
        """The Enzyme call will need neither the handle, nor the result, nor the extra operands."""
        region, operands = self._region, self._region.end.arguments
        places = [0, *range(len(operands) - len(region.listed), len(operands))]
        if region.result:
            places.append(2 if region.request.sret else 1)
        for place in places:
            if self._is_inside(operands[place]):
                operands[place] = Constant.poison(operands[place].type)

    def _is_repeatable(self, instruction: Instruction) -> bool:
        if instruction.opcode == "alloca":
            return not self._users_inside([instruction])
        return is_pure(instruction)

    def _check(self, value: Instruction, is_active: bool, is_stuck: bool) -> None:
        region, user = self._region, self._users_outside(value)[0]
        if is_active:
            raise region.broken(
                f"'{value}' depends on the arguments of a region, but is used outside it",
                user,
                "only the result of the end marker may leave a region; "
                "list on it each pointer that the body writes through",
            )
        if not is_stuck:
            return
        if region.end in value.users:
            message = f"the Enzyme call needs '{value}', which only the region can compute"
            raise region.broken(message, region.end)
        is_bound = gives_pointer(value) and any(
            step.opcode == "alloca" or step.is_call
            for step in dependencies([value], self._is_inside)
        )
        if is_bound or value.type == TOKEN:
            raise region.broken(f"'{value}' does not outlive its region", user)

    def repair(self) -> None:
        """Give the caller its values back. The body's stores will capture their variables."""
        self._release_end()
        end, code = self._region.end, instructions_in(self._blocks)
        leaving = [value for value in code if self._users_outside(value)]
        needed = dependencies(leaving, self._is_inside)
        active = dependents([self._region.begin], self._is_inside)
        stuck = dependents((i for i in needed if not self._is_repeatable(i)), self._is_inside)
        for value in leaving:
            self._check(value, is_active=value in active, is_stuck=value in stuck)

        # What the call does not need comes after it, where the caller had it.
        following = end.block.instructions[end.index + 1]
        early = dependencies(end.arguments, self._is_inside)
        late = dependencies((value for value in leaving if value not in stuck), self._is_inside)
        outside = copy_instructions(late, before=following)
        for copy in map(outside.get, early):
            assert isinstance(copy, Instruction)
            copy.move_before(end)
        (way_out,) = (instruction for instruction in code if instruction.opcode == "ret")
        for value in filter(stuck.__contains__, leaving):
            variable = Builder.before(end).alloca(value.type, name="ad.export")
            Builder.before(way_out).store(value, variable)
            outside[value] = Builder.before(following).load(value.type, variable, name=value.name)
        replace_values({u: None for v in leaving for u in self._users_outside(v)}, outside)


class Captures(_Boundary):
    """Settles each value that the blocks use but do not define. `inputs` come from `begin`."""

    def __init__(self, region: Region, blocks: list[Block], inputs: list[Instruction]) -> None:
        super().__init__(region, blocks)
        self._inputs = inputs
        self._sunk: set[Value] = set()

    def _free(self) -> list[Local]:
        """In the order of first use."""
        used = dict.fromkeys(v for user in instructions_in(self._blocks) for v in locals_used(user))
        return [v for v in used if not self._is_inside(v) and v is not self._region.begin]

    def _sink(self, instructions: list[Instruction]) -> None:
        code = instructions_in(self._blocks)
        replace_values(code, copy_instructions(instructions, before=code[0]))
        self._sunk.update(instructions)

    def _remove_dead_code(self) -> None:
        remove_unused(
            i for i in instructions_in(self._blocks) if is_pure(i) and i not in self._inputs
        )

    def _check_shared(self, shared: dict[Instruction, set[Value]]) -> None:
        """Refuse memory of the caller's that would carry derivatives, unless it is meant const."""
        allocas = [i for i in instructions_in(self._blocks) if i.opcode == "alloca"]
        active = dependents([*allocas, *self._inputs], self._is_inside)
        for alloca, addresses in shared.items():
            is_read = is_written = False
            for user in self._users_inside(addresses):
                if user.opcode == "store":
                    is_written |= user.pointer in addresses and user.value in active
                    is_read |= user.value in addresses
                elif not is_address(user):
                    is_read = True
                    is_written |= user.opcode != "load" and not active.isdisjoint(user.operands)
            if is_read and is_written and addresses.isdisjoint(self._region.listed):
                raise self._region.broken(
                    f"a region keeps active values in '{alloca}', which is also used outside it",
                    alloca,
                    "as a const argument it would lose their derivatives; "
                    "allocate it inside the region, or pass it with a shadow",
                )

    def _sink_allocas(self) -> None:
        private: set[Value] = set()
        shared, doomed = {}, set()
        for alloca in dependencies(self._free(), _is_movable):
            if alloca.opcode != "alloca":
                continue
            derived = dependents([alloca], lambda i: is_pure(i) and not self._is_inside(i))
            addresses = dependents([alloca], is_address)
            others = {user for value in derived for user in self._users_outside(value)} - derived
            if all(_is_lifetime(user) or _is_reset(user) for user in others):
                private |= derived
                doomed |= others | set(filter(_is_reset, self._users_inside([alloca])))
            else:
                shared[alloca] = addresses
            # A parameter has no lifetime, and part of a lifetime would be a false one.
            if alloca in shared or any(calls_any(user, "llvm.lifetime.start") for user in others):
                doomed.update(filter(_is_lifetime, self._users_inside(addresses)))
        for instruction in doomed:
            instruction.remove()
        self._remove_dead_code()
        self._check_shared(shared)
        self._sink(dependencies(self._free(), private.__contains__))
        self._sunk |= private

    def _sink_cheap_values(self) -> None:
        """Constants, comparisons, selects and size queries whose operands are here anyway."""

        def is_cheap(value: Instruction) -> bool:
            if value.opcode in (*COMPARISONS, "select") or calls_any(value, *_SIZE_QUERIES):
                return True
            return is_pure(value) and not value.is_call and not locals_used(value)

        free = self._free()
        primals = {given.primal.value for given in self._region.request.inputs}
        available, sinkable = set[Value](free), set()
        for value in dependencies(free, is_cheap):
            missing = set[Value](locals_used(value)) - available
            if not missing or (value.opcode in COMPARISONS and missing <= primals):
                available.add(value)
                sinkable.add(value)
        self._sink(dependencies(free, sinkable.__contains__))

    def _reuse_inputs(self) -> None:
        """A captured primal is the parameter itself, where that can't give it a derivative."""
        region, free = self._region, set[Value](self._free())
        for index, (activity, primal, _) in enumerate(region.request.inputs):
            declared = region.signature.parameters[index].attributes if region.signature else None
            if primal.value in free and not (declared and declared.only(("byval", "noalias"))):
                users = self._users_inside([primal.value])
                if activity == "const" or all(user.opcode in _INERT_OPCODES for user in users):
                    replace_values(users, {primal.value: self._inputs[index]})

    def settle(self) -> list[Local]:
        """Sink what can be sunk, and give the rest in the order of first use."""
        self._remove_dead_code()
        self._sink_allocas()
        self._sink_cheap_values()
        self._reuse_inputs()
        captures = self._free()
        for value in captures:
            if value.type == TOKEN:
                message = f"the token '{value}' can't be passed into a region"
                raise self._region.broken(message, self._region.begin)
        return captures

    def remove_sunk_values(self) -> None:
        """Take from the caller what only the body needed. The Enzyme call must be in place."""
        remove_unused(value for value in self._sunk if isinstance(value, Instruction))
