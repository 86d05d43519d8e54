"""Calls a function with one numpy array for each of its memrefs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy

from irlink.ir import Function, Integer
from irlink.jit.calling import buffer_types, pointers
from irlink.jit.calling.forks import delaying_forks
from irlink.jit.calling.thunks import BadArgument, CallFrame, is_float, pack_number
from irlink.jit.calling.usage import usage_from
from irlink.linker.resolution.bodies import Bodies
from irlink.support.demangle import describe

from . import rehearsal, results
from .addresses import Addresses
from .descriptors import Descriptor, highest_rank, memref_paths, stated_ranks
from .layouts import Layout

_MOST_PLANS = 64
_ORDER_UNKNOWN = (
    "is column-major, and optimised IR does not show whether the memref is; "
    "pass numpy.ascontiguousarray(x) if it is not, or load MLIR's own output with opt_level"
)


class _Passed(NamedTuple):
    """How one array is passed."""

    position: int  # among the arguments that Python gives
    layout: Layout
    is_copied: bool
    fields: tuple[int, ...]  # the offset, the sizes and the strides
    has_static_strides: bool = False  # so that a contiguous copy would not do


class _Plan(NamedTuple):
    arrays: list[_Passed]
    scalars: list[tuple[int, Any]]  # the position and the value of those that were checked too


def _contiguous_strides(shape: Sequence[int]) -> list[int]:
    strides = [1] * len(shape)
    for axis in reversed(range(len(shape) - 1)):
        strides[axis] = strides[axis + 1] * shape[axis + 1]
    return strides


def _own_strides(array: Any) -> list[int] | None:
    """In items. None if MLIR can't have them: it marks its arithmetic on strides as unsigned."""
    is_whole = all(stride >= 0 and stride % array.itemsize == 0 for stride in array.strides)
    return [stride // array.itemsize for stride in array.strides] if is_whole else None


def _aligned_copy(array: Any, alignment: int) -> Any:
    room = numpy.empty(array.nbytes + alignment, numpy.uint8)
    start = -room.ctypes.data % alignment
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


class MemrefCalls:
    """Those of one function."""

    def __init__(self, bodies: Bodies, function: Function, frame: CallFrame) -> None:
        self._bodies, self._function, self._types = bodies, function, frame.parameters
        self._name = describe(function.name)
        self._ranks = stated_ranks(function, self._types)
        self._addresses: Addresses | None = None
        self._layouts: dict[Descriptor, Layout] = {}
        self._plans: dict[tuple[object, ...], _Plan] = {}
        paths = memref_paths(frame.result)
        self._returned = {path: results.returned(bodies, function, path) for path in paths}

    def _may_start_memref(self, index: int) -> bool:
        """Nothing is ever read or written through the allocated pointer."""
        if index in self._ranks:
            return True
        if highest_rank(self._types, index) is None:
            return False
        usage = usage_from(self._bodies, self._function.arguments[index])
        return not (usage.elements or usage.is_written)

    def descriptors(self, arguments: Sequence[Any]) -> dict[int, Descriptor] | None:
        """By position among the arguments. None if they do not make the function's parameters."""
        found, index = {}, 0
        for position, value in enumerate(arguments):
            if not isinstance(value, numpy.ndarray) or not self._may_start_memref(index):
                if index in self._ranks:
                    kind = type(value).__name__
                    raise self._fault(position, f"must be a numpy array, for a memref, not {kind}")
                index += 1
                continue
            highest = highest_rank(self._types, index) or 0
            if (rank := self._ranks.get(index, min(value.ndim, highest))) != value.ndim:
                complaint = f"has the shape {value.shape}, but the memref has the rank {rank}"
                raise self._fault(position, complaint)
            found[position] = Descriptor(index, rank)
            index = found[position].end
        return found if index == len(self._types) else None

    def _fault(self, position: int, complaint: str) -> BadArgument:
        return BadArgument(f"argument {position + 1} of {self._name} {complaint}")

    def _layout(self, descriptor: Descriptor) -> Layout:
        if descriptor not in self._layouts:
            self._addresses = self._addresses or Addresses(self._bodies, self._function)
            layout = Layout(self._bodies, self._function, self._addresses, descriptor)
            self._layouts[descriptor] = layout
        return self._layouts[descriptor]

    def _check_items(self, position: int, array: Any, layout: Layout) -> None:
        try:
            view = pointers.view_of(numpy.empty(2, array.dtype))
            buffer_types.check_memref(view, layout.usage, layout.item_sizes)
        except BadArgument as fault:
            raise self._fault(position, fault.diagnostics[0].message) from None
        if not array.flags.writeable and layout.usage.is_written:
            raise self._fault(position, "is read-only, but the function writes to it")

    def _check_scalar(self, position: int, value: Any, index: int) -> None:
        """The call would refuse it too, but by its place among all the parameters."""
        if isinstance(type_ := self._types[index], Integer) or is_float(type_):
            try:
                pack_number(type_, value)
            except BadArgument as fault:
                raise self._fault(position, fault.diagnostics[0].message) from None

    def _passed(self, position: int, array: Any, layout: Layout, values: dict[int, int]) -> _Passed:
        """`values` has the sizes of all the memrefs, and the scalars."""
        descriptor = layout.descriptor

        def with_strides(strides: Sequence[int]) -> dict[int, int]:
            return values | dict(zip(descriptor.strides, strides, strict=True))

        is_copied = not array.flags.c_contiguous
        own, strides = _own_strides(array) if is_copied else None, _contiguous_strides(array.shape)
        complaint = layout.fault(with_strides(strides), array.itemsize)
        if not layout.has_stated_strides(strides, array.shape):
            if own and layout.has_stated_strides(own, array.shape):
                if not (complaint := layout.fault(with_strides(own), array.itemsize)):
                    return self._in_place(position, array, layout, own)
            elif not complaint:
                stated = [str(layout.stated_strides.get(axis, "?")) for axis in range(array.ndim)]
                complaint = f"not the memref's strides, which are [{', '.join(stated)}] items"
        elif own and layout.takes_strides:
            strides, is_copied = own, False
        elif own and complaint and layout.has_static_strides(with_strides(own), array.itemsize):
            return self._in_place(position, array, layout, own)
        if complaint:
            raise self._fault(position, f"has the shape {array.shape}, but {complaint}")
        is_column_major = is_copied and array.flags.f_contiguous
        may_be_meant = own and is_column_major and layout.ignores_shape
        if may_be_meant and not layout.fault(with_strides(own or ()), array.itemsize):
            raise self._fault(position, _ORDER_UNKNOWN)
        # Code that can't be seen gets a copy of what is read-only.
        is_at_risk = not array.flags.writeable and layout.usage.may_be_written
        if is_at_risk or not array.flags.aligned:
            strides, is_copied = _contiguous_strides(array.shape), True
        return _Passed(position, layout, is_copied, (0, *array.shape, *strides))

    def _in_place(self, position: int, array: Any, layout: Layout, strides: list[int]) -> _Passed:
        """For a memref whose static strides a contiguous copy would not have."""
        if not array.flags.writeable and layout.usage.may_be_written:
            raise self._fault(position, "is read-only, but the function may write to it")
        return _Passed(position, layout, False, (0, *array.shape, *strides), True)

    def _rehearse(
        self, arrays: list[_Passed], arguments: Sequence[Any], scalars: dict[int, int]
    ) -> None:
        """Refuse an array that an access would leave, where no polynomial shows that."""
        values, extents = dict(scalars), {}
        for number, (position, layout, _, fields, _) in enumerate(arrays, 1):
            descriptor, array = layout.descriptor, arguments[position]
            values[descriptor.aligned] = number * rehearsal.OBJECT_SPACING
            values |= dict(enumerate(fields, descriptor.offset))
            axes = zip(descriptor.strides, array.shape, strict=True)
            last = sum(values[stride] * (size - 1) for stride, size in axes)
            extents[number] = position, (last + 1) * array.itemsize if array.size else 0
        if all(passed.layout.is_judged_whole(values) for passed in arrays):
            return
        for address, size in rehearsal.touches(self._bodies, self._function, values):
            if (number := round(address / rehearsal.OBJECT_SPACING)) not in extents:
                continue
            (position, end), start = extents[number], address - number * rehearsal.OBJECT_SPACING
            if start < 0 or start + size > end:
                array = arguments[position]
                item = (start if start < 0 else start + size - 1) // array.itemsize
                complaint = f"the function would use item {item}, which is outside it"
                raise self._fault(position, f"has the shape {array.shape}, but {complaint}")

    def _plan(self, arguments: Sequence[Any]) -> _Plan | None:
        if (descriptors := self.descriptors(arguments)) is None:
            return None
        layouts = {position: self._layout(each) for position, each in descriptors.items()}
        values: dict[int, int] = {}
        scalars, index = [], 0
        for position, value in enumerate(arguments):
            if descriptor := descriptors.get(position):
                self._check_items(position, value, layouts[position])
                values |= dict(zip(descriptor.sizes, value.shape, strict=True))
                values[descriptor.offset], index = 0, descriptor.end
                continue
            self._check_scalar(position, value, index)
            if any(index in layout.unknowns for layout in layouts.values()):
                scalars.append((position, value))
                is_index = self._types[index] == Integer(64) and hasattr(value, "__index__")
                if is_index and not isinstance(value, numpy.ndarray):
                    values[index] = int(value)
            index += 1
        arrays = [self._passed(at, arguments[at], layout, values) for at, layout in layouts.items()]
        self._rehearse(arrays, arguments, values)
        return _Plan(arrays, scalars)

    def plan_for(self, arguments: Sequence[Any]) -> _Plan | None:
        """None if these are not the arguments of such a call. The checks are made once for arrays
        of the same kind."""
        key = tuple(
            [
                (each.dtype, each.shape, each.strides, each.flags.num)
                if isinstance(each, numpy.ndarray)
                else None
                for each in arguments
            ]
        )
        plan = self._plans.get(key)
        if plan and all(
            type(value) is int and value == arguments[at] for at, value in plan.scalars
        ):
            return plan
        with delaying_forks():
            plan = self._plan(arguments)
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        if plan:
            self._plans[key] = plan
        return plan

    def _copy(self, passed: _Passed, plan: _Plan, arguments: Sequence[Any]) -> Any:
        array, layout = arguments[passed.position], passed.layout
        why = "has strides or an alignment that the function does not take, and can't be copied"
        if passed.has_static_strides:
            raise self._fault(passed.position, f"must be aligned to {layout.alignment} bytes")
        if layout.usage.is_kept:
            raise self._fault(passed.position, f"{why}, since the function keeps its address")
        for other in plan.arrays:
            is_written = layout.usage.is_written or other.layout.usage.is_written
            is_other = other is not passed and is_written
            if is_other and numpy.shares_memory(array, arguments[other.position]):
                complaint = f"{why}, since it overlaps argument {other.position + 1}"
                raise self._fault(passed.position, complaint)
        return _aligned_copy(array, max(layout.alignment, array.dtype.alignment))

    def call(
        self, plan: _Plan, arguments: Sequence[Any], run: Callable[..., Any], by_address: bool
    ) -> Any:
        """`run` takes all the parameters, and the number of memrefs.

        Unless `by_address`, it gets what arrays it can."""
        expanded, given, copies = list(arguments), {}, []
        for passed in reversed(plan.arrays):
            position, layout, is_copied, fields, _ = passed
            array = arguments[position]
            address = array.ctypes.data
            if is_copied or address % layout.alignment:
                copies.append((array, array := self._copy(passed, plan, arguments), layout))
                address = array.ctypes.data
                fields = (0, *array.shape, *_contiguous_strides(array.shape))
            given[address] = array
            data = address if by_address or not array.flags.c_contiguous else array
            # With null for the allocated pointer, a function that frees the memref does no harm.
            expanded[position : position + 1] = (0, data, *fields)
        try:
            result = run(tuple(expanded), len(plan.arrays))
        finally:
            for original, copy, layout in copies:
                if original.flags.writeable and layout.usage.may_be_written:
                    original[...] = copy
        if not self._returned:
            return result
        arrays = results.Arrays(given)
        if () in self._returned:
            return arrays.of(result, self._returned[()])
        return tuple(
            arrays.of(field, self._returned[index,]) if (index,) in self._returned else field
            for index, field in enumerate(result)
        )
