"""What a function assumes of one memref's layout and shape, and whether an array has that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from irlink.analysis import calls_any, trail
from irlink.analysis.calls import callee_name
from irlink.analysis.constants import signed
from irlink.ir import Function, Instruction, Value, Vector
from irlink.jit.calling.usage import usage_from
from irlink.linker.resolution.bodies import Bodies

from .addresses import Access, Addresses, Condition
from .descriptors import Descriptor
from .polynomials import plus, substituted, unknown, value_of
from .stated_strides import stated_strides

_PASSING_ON = ("getelementptr", "insertvalue", "bitcast", "addrspacecast", "freeze", "ret")

# A function that uses this many items from the start, and no others, is taken to be for so many.
_FEWEST_SWEPT = 4
_MOST_RUNS = 10_000

Axis = tuple[int, int]  # a stride in bytes, and a size


class Reach(NamedTuple):
    """The bytes that an access is sure to touch: `size` from each `start + sum(step * turn)`."""

    start: int
    steps: list[tuple[int, int]]  # each with the last turn, counted from 0
    size: int


def _alignment(access: Instruction, address: Value) -> int:
    """That which an instruction assumes of the address that it is given."""
    if calls_any(access, "llvm.assume") and '"align"' in access.call.bundles:
        return max(signed(operand) or 1 for operand in access.operands)
    is_access = access.opcode in ("load", "store") and access.pointer is address
    return max(access.align, 1) if is_access else 1


class Layout:
    def __init__(
        self, bodies: Bodies, function: Function, found: Addresses, descriptor: Descriptor
    ) -> None:
        self.descriptor, self._counters = descriptor, found.counters
        aligned = function.arguments[descriptor.aligned]
        self.usage = usage_from(bodies, aligned)
        self.stated_strides = stated_strides(bodies, aligned, descriptor.rank)
        # So it is with a static shape, once an optimiser has dropped the descriptor.
        self.ignores_shape = not any(
            function.arguments[index].users for index in (*descriptor.sizes, *descriptor.strides)
        )
        path = trail(aligned, callee_of=bodies.called_by)
        base = unknown(descriptor.aligned)
        self._accesses = [
            access._replace(address=plus(access.address, base, -1))
            for access in found.accesses
            if access.address.get((descriptor.aligned,)) == 1
        ]
        self.alignment = max((_alignment(*use) for use in path.uses), default=1)
        self.item_sizes = self._item_sizes(path.exposed)

        def is_harmless(user: Instruction) -> bool:
            is_followed = user.is_call and (
                bodies.called_by(user) or calls_any(user, "llvm.assume")
            )
            return bool(is_followed) or user.opcode in _PASSING_ON

        seen = {access.instruction for access in self._accesses}
        self._is_seen_whole = (
            found.is_complete
            and not (path.escapes or path.lost or path.exposed)
            and all(user in seen or is_harmless(user) for user, _ in path.uses)
        )
        # Whether it is proved to take any strides.
        self.takes_strides = self._is_seen_whole and all(map(self._uses_strides, self._accesses))
        polynomials = [p for access in self._accesses for p in (access.address, access.size)]
        for access in self._accesses:
            polynomials += (
                p for guard in access.guards or () for p in guard if isinstance(p, dict)
            )
        # The parameters on which `fault` depends.
        self.unknowns = {number for each in polynomials for term in each for number in term}
        parameters = set(range(len(function.arguments))) - {descriptor.offset, *descriptor.strides}
        self._is_static = self._is_seen_whole and self.unknowns.isdisjoint(parameters)

    def _uses_strides(self, access: Access) -> bool:
        """A constant stride or offset would leave a term that has neither parameter."""
        dynamic = {self.descriptor.offset, *self.descriptor.strides}
        moved = access.instruction
        is_one_item = not moved.is_call and not any(
            isinstance(value.type, Vector) for value in (moved, *moved.operands)
        )
        return is_one_item and all(dynamic.intersection(term) for term in access.address)

    def _item_sizes(self, exposed: Sequence[Instruction]) -> set[int]:
        """Those of copies, which load nothing that has a type."""
        calls = (each for each in exposed if each.is_call and callee_name(each) == "memrefCopy")
        sizes = {signed(call.arguments[0]) for call in calls}
        whole = tuple(self.descriptor.sizes)
        sizes.update(access.size.get(whole) for access in self._accesses if whole)
        return {size for size in sizes if size}

    def _reach(self, access: Access, values: Mapping[int, int]) -> Reach | None:
        """None if it may not happen, or if the data decides where."""
        size = value_of(access.size, values)
        if access.guards is None or not size:
            return None
        for guard in access.guards:
            if not (guard.must_hold if isinstance(guard, Condition) else guard.range)(values):
                return None
        address = dict(substituted(access.address, values))
        start, steps = address.pop((), 0), []
        for (number, *others), factor in address.items():
            counter = self._counters.get(number)
            is_running = any(guard is counter for guard in access.guards)
            turns = counter.range(values) if counter and is_running and not others else None
            if not turns:
                return None
            start += factor * (turns[0] if factor > 0 else turns[-1])
            if len(turns) > 1:
                steps.append((abs(factor) * turns.step, len(turns) - 1))
        return Reach(start, steps, size)

    def _axes(self, values: Mapping[int, int], item_size: int) -> list[Axis]:
        pairs = zip(self.descriptor.strides, self.descriptor.sizes, strict=True)
        return sorted(((values[stride] * item_size, values[size]) for stride, size in pairs))[::-1]

    def has_static_strides(self, values: Mapping[int, int], item_size: int) -> bool:
        """Whether each access is proved to fall on an item of the array that `values` describes."""
        axes = self._axes(values, item_size)
        reaches = (self._reach(access, values) for access in self._accesses)
        return self._is_seen_whole and all(
            reach
            and reach.size <= item_size
            and reach.start >= 0
            and _stays_on_axes([(reach.start, 1), *reach.steps], axes, 1)
            for reach in reaches
        )

    def is_judged_whole(self, values: Mapping[int, int]) -> bool:
        """Whether `fault` sees where every access goes."""
        return self._is_seen_whole and all(self._reach(each, values) for each in self._accesses)

    def has_stated_strides(self, strides: Sequence[int], shape: Sequence[int]) -> bool:
        stated = self.stated_strides.items()
        return 0 in shape or all(strides[axis] == step or shape[axis] == 1 for axis, step in stated)

    def fault(self, values: Mapping[int, int], item_size: int) -> str | None:
        """Why the function can't be for an array with the sizes and strides that are in `values`.

        It judges only accesses that are sure to happen, so None is no proof.
        """
        axes = self._axes(values, item_size)
        end = sum(stride * (size - 1) for stride, size in axes) + item_size
        end = end if all(size for _, size in axes) else 0
        reaches = [self._reach(access, values) for access in self._accesses]
        for reach in filter(None, reaches):
            needed = reach.start + sum(step * last for step, last in reach.steps) + reach.size
            if needed > end or reach.start < 0:
                item = reach.start // item_size if reach.start < 0 else (needed - 1) // item_size
                return f"the function would use item {item}, which is outside it"
            # With one counter the memref may have been collapsed, and be taken as flat.
            if len(reach.steps) > 1 and not _stays_on_axes(reach.steps, axes, item_size):
                step = max(reach.steps)[0]
                return f"the function steps through it by {step // item_size} items"
        if self._is_static and all(reaches):
            swept = _swept(list(filter(None, reaches))) // item_size
            if _FEWEST_SWEPT <= swept < end // item_size:
                return f"the function is for {swept} items; if the first are meant, pass a slice"
        return None


def _swept(reaches: list[Reach]) -> int:
    """How many bytes they touch, if those are the first and have no gap. Otherwise 0."""
    runs: list[tuple[int, int]] = []
    for first, steps, size in reaches:
        starts = [first]
        for step, last in sorted(steps):
            if step <= size:
                size += step * last
            elif len(runs) + len(starts) * last > _MOST_RUNS:
                return 0
            else:
                starts = [start + step * turn for start in starts for turn in range(last + 1)]
        runs += [(start, start + size) for start in starts]
    end = 0
    for start, stop in sorted(runs):
        if start > end:
            return 0
        end = max(end, stop)
    return end


def _stays_on_axes(steps: list[tuple[int, int]], axes: list[Axis], leeway: int) -> bool:
    """Whether each step is whole strides, but for under `leeway`, and no index passes its size."""
    axes = [(stride, size) for stride, size in axes if stride and size > 1]
    furthest = [0] * len(axes)
    for step, last in steps:
        rest = step
        for axis, (stride, _) in enumerate(axes):
            furthest[axis] += rest // stride * last
            rest %= stride
        if rest >= leeway:
            return False
    return all(index < size for index, (_, size) in zip(furthest, axes, strict=True))
