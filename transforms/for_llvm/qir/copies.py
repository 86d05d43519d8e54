"""`memcpy`, `memmove` and `memset` as loads and stores."""

from __future__ import annotations

import math

from irlink.analysis.calls import callee_name, calls_any
from irlink.analysis.constants import signed
from irlink.ir import Builder, Constant, Function, Instruction, Integer, Module, Type, Value

from .regions import COPIES, FILLS, Regions, known_factor

_MOST_UNROLLED = 16


class _Transfer:
    def __init__(self, call: Instruction, wanted: Type | None) -> None:
        self._call, layout = call, call.function.module.layout
        self._target, self._source, self._length, is_volatile = call.arguments
        self._is_fill = callee_name(call).startswith(FILLS)
        self._is_volatile = str(is_volatile) in ("true", "1")
        pointers = call.call.arguments[: 1 if self._is_fill else 2]
        align = min(int(pointer.attributes.value("align") or 1) for pointer in pointers)
        factor = known_factor(self._length)
        fits = (
            wanted is not None
            and layout.bits(wanted) == 8 * layout.size(wanted)
            and factor % layout.size(wanted) == 0
            and (isinstance(wanted, Integer) or not self._is_fill or str(self._source) == "0")
        )
        self._element = wanted if wanted and fits else Integer(8 * math.gcd(factor, align, 8))
        self._size = layout.size(self._element)
        self._align = math.gcd(align, self._size)

    def _address(self, b: Builder, base: Value, index: Value | int) -> Value:
        return base if index == 0 else b.getelementptr(self._element, base, index)

    def _marked(self, access: Instruction) -> Instruction:
        if self._is_volatile:
            access.flags = {"volatile"}
        return access

    def _read(self, b: Builder, index: Value | int) -> Value:
        if not self._is_fill:
            address = self._address(b, self._source, index)
            return self._marked(b.load(self._element, address, align=self._align))
        if str(self._source) == "0":
            return Constant.zero(self._element)
        ones = int.from_bytes(b"\1" * self._size)
        if (byte := signed(self._source)) is not None:
            return Constant.integer(byte % 256 * ones, self._element)
        return b.mul(b.zext(self._source, self._element), ones) if ones > 1 else self._source

    def _write(self, b: Builder, index: Value | int, value: Value) -> None:
        self._marked(b.store(value, self._address(b, self._target, index), align=self._align))

    def expand(self) -> None:
        b, length = Builder.before(self._call), signed(self._length)
        if length is None or not 0 <= length <= _MOST_UNROLLED * self._size:
            self._loop(b)
        else:
            values = [self._read(b, index) for index in range(length // self._size)]
            for index, value in enumerate(values):
                self._write(b, index, value)
        self._call.remove()

    def _loop(self, b: Builder) -> None:
        count, before = b.udiv(self._length, self._size), self._call.block
        after = before.split_before(self._call, "copied")
        loop = before.function.add_block("copy", after=before)
        before.terminator.remove()
        b = Builder.at_end(before)
        b.cond_br(b.icmp("eq", count, 0), after, loop)
        b = Builder.at_end(loop)
        done = b.phi(count.type)
        following = b.add(done, 1)
        index = done
        if callee_name(self._call).startswith("llvm.memmove."):
            is_forward = b.icmp("ult", self._target, self._source)
            index = b.select(is_forward, done, b.sub(count, following))
        self._write(b, index, self._read(b, index))
        b.cond_br(b.icmp("eq", following, count), after, loop)
        done.incoming = [(Constant.zero(count.type), before), (following, loop)]


def expand(module: Module, functions: list[Function]) -> None:
    every_call = (call for function in functions for call in function.calls())
    calls = [call for call in every_call if calls_any(call, *COPIES, *FILLS)]
    if calls:
        regions = Regions(module, functions)
        groups = [regions.of(call.arguments[0]) for call in calls]
        elements = {region: regions.element(region) for region in set(groups)}
        for call, region in zip(calls, groups, strict=True):
            _Transfer(call, elements[region]).expand()
