"""The variables of unoptimised code, and which store each load of one reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from irlink.ir import Block, Function, Instruction, Type, Value

from .cached import until_edited
from .calls import calls_any, returns_twice
from .graphs import closure
from .order import order


class Merge(Value):
    """What a slot holds where paths meet: the `phi` that `mem2reg` would put there."""

    def __init__(self, slot: Instruction) -> None:
        self.slot = slot

    @property
    def type(self) -> Type:
        assert self.slot.element_type
        return self.slot.element_type


def _is_marker(user: Instruction) -> bool:
    """Whether it only marks an alloca's lifetime. Typed pointers need a cast for that."""
    if user.opcode == "bitcast":
        return all(cast.is_call and _is_marker(cast) for cast in user.users)
    return calls_any(user, "llvm.lifetime.")


class StackSlots:
    """A *slot* is an alloca that is only loaded and stored, and only whole. Its address goes
    nowhere, so it must hold just what those stores put there. Iterate for the slots, or ask
    `alloca in slots`.
    """

    def __init__(self, function: Function) -> None:
        self._function = function
        self._accesses: dict[Value, dict[str, list[Instruction]] | None] = {}  # by opcode
        self._linked: set[Value] = set()
        self._reaching: defaultdict[Value, list[Instruction | Merge]] = defaultdict(list)
        self._reached: defaultdict[Value, list[Instruction | Merge]] = defaultdict(list)

    def __iter__(self) -> Iterator[Instruction]:
        return (alloca for alloca in self._function.instructions("alloca") if alloca in self)

    def __contains__(self, value: Value) -> bool:
        if not (isinstance(value, Instruction) and value.opcode == "alloca"):
            return False
        if value not in self._accesses:
            self._accesses[value] = self._find_accesses(value)
        return self._accesses[value] is not None

    @staticmethod
    def _find_accesses(alloca: Instruction) -> dict[str, list[Instruction]] | None:
        accesses: dict[str, list[Instruction]] = {"load": [], "store": []}
        for user in alloca.users:
            if user.opcode in accesses:
                moved = user if user.opcode == "load" else user.value
                if moved is alloca or moved.type != alloca.element_type:
                    return None
                accesses[user.opcode].append(user)
            elif not _is_marker(user):
                return None
        return accesses

    def slot_of(self, instruction: Instruction) -> Instruction | None:
        """The slot that it loads or stores. None for any other instruction."""
        if instruction.opcode in ("load", "store") and instruction.pointer in self:
            assert isinstance(instruction.pointer, Instruction)
            return instruction.pointer
        return None

    def loads(self, slot: Value) -> Sequence[Instruction]:
        return self._with_opcode(slot, "load")

    def stores(self, slot: Value) -> Sequence[Instruction]:
        return self._with_opcode(slot, "store")

    def _with_opcode(self, slot: Value, opcode: str) -> list[Instruction]:
        accesses = self._accesses[slot] if slot in self else None
        if accesses is None:
            raise ValueError(f"{slot} is not a stack slot")
        return accesses[opcode]

    def values(self, load: Instruction) -> list[Value]:
        """Each value that a load of a slot may give: what the last store on some path stored.

        A path with no store adds nothing, as the load may then give anything.
        """
        found = closure(self.reaching(load), self.reaching)
        stored = (store.value for store in found if isinstance(store, Instruction))
        return list(dict.fromkeys(stored))

    def reaching(self, reader: Instruction | Merge) -> list[Instruction | Merge]:
        """One step back from a load or a merge: the stores and merges that it may read.

        Unlike `values`, these steps are shared among the loads, so a walk of all is linear.
        """
        self._link(reader)
        return self._reaching.get(reader, [])

    def reached(self, writer: Instruction | Merge) -> list[Instruction | Merge]:
        """One step on from a store or a merge: the loads and merges that may read it."""
        self._link(writer)
        return self._reached.get(writer, [])

    @cached_property
    def _returns_twice(self) -> bool:
        return returns_twice(self._function)

    def _link(self, access: Instruction | Merge) -> None:
        slot = self.slot_of(access) if isinstance(access, Instruction) else None
        if slot and slot not in self._linked:
            self._linked.add(slot)
            for writer, reader in self._edges(slot):
                self._reaching[reader].append(writer)
                self._reached[writer].append(reader)

    def _edges(
        self, slot: Instruction
    ) -> Iterator[tuple[Instruction | Merge, Instruction | Merge]]:
        loads, stores = self.loads(slot), self.stores(slot)
        if len(stores) == 1:
            yield from ((stores[0], load) for load in loads)
            return
        if self._returns_twice:  # then the blocks do not show every path
            merge = Merge(slot)
            yield from ((store, merge) for store in stores)
            yield from ((merge, load) for load in loads)
            return

        last_stores: dict[Block, Instruction] = {}
        merges: dict[Block, Merge] = {}
        pending: list[Block] = []
        ordering = order(self._function)

        def latest(block: Block) -> Instruction | Merge:
            if block in last_stores:
                return last_stores[block]
            if block not in merges:
                merges[block] = Merge(slot)
                pending.append(block)
            return merges[block]

        for access in sorted([*loads, *stores], key=ordering.position):
            if access.opcode == "store":
                last_stores[access.block] = access
            else:
                yield latest(access.block), access
        while pending:
            block = pending.pop()
            for source in ordering.predecessors(block):
                yield latest(source), merges[block]


@until_edited
def stack_slots(function: Function) -> StackSlots:
    """The function's variables, as clang leaves them at `-O0`."""
    return StackSlots(function)
