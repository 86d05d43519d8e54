"""Makes each piece of memory a flat array of one type, which is addressed by index.

qdk's simulator has a word for each element, so it would misread an offset in bytes. It also
refuses the `bitcast` that typed pointers would need between an array and its first element.
"""

from __future__ import annotations

import math
import struct
from functools import reduce
from itertools import chain

from irlink.analysis.constants import signed
from irlink.ir import (
    PTR,
    Argument,
    Array,
    Builder,
    Constant,
    Function,
    Instruction,
    Integer,
    Module,
    Pointer,
    Type,
    Value,
    Variable,
)
from irlink.ir.syntax import lexer
from irlink.ir.syntax.spans import patched

from ..typed.scope import POINTEE_ATTRIBUTES
from .regions import Region, Regions, is_pointer, known_factor, offset_of
from .unused import reached

_INDEX, _BYTE = Integer(64), Integer(8)
_PACKING = {"float": "<f", "double": "<d"}
_LARGEST_TABLE = 2**24  # in bytes


def _as_instruction(constant: Value, before: Instruction) -> Value:
    if not isinstance(constant, Constant) or constant.opcode not in ("getelementptr", "bitcast"):
        return constant
    base, *indices = constant.operands
    if not is_pointer(base):
        return constant
    base = _as_instruction(base, before)
    if constant.element_type is None or not any(map(signed, indices)):
        return base if all(signed(index) == 0 for index in indices) else constant
    return Builder.before(before).getelementptr(constant.element_type, base, *indices)


def _spell_out_addresses(function: Function) -> None:
    """An address inside a global becomes an instruction, where memory is read or written by it."""
    for user in function.instructions("load", "store", "getelementptr", "select", "call"):
        callee = user.callee if user.is_call else None
        if "@" in user.text and (not callee or getattr(callee, "is_definition", False)):
            for place, operand in enumerate(user.operands):
                if (address := _as_instruction(operand, user)) is not operand:
                    user.operands[place] = address


def _contents(module: Module, constant: Value) -> bytes | None:
    """The bytes of a constant that holds only numbers."""
    if not isinstance(constant, Constant):
        return None
    type_, size = constant.type, module.layout.size(constant.type)
    if constant.text in ("zeroinitializer", "undef", "poison"):
        return bytes(size)
    if constant.text.startswith('c"'):
        return lexer.encode(lexer.unescape(constant.text))
    if (number := constant.unsigned) is not None:
        return number.to_bytes(size, "little")
    if str(type_) in _PACKING and constant.value is not None:
        return struct.pack(_PACKING[str(type_)], constant.value)
    if constant.opcode or not constant.operands:
        return None
    data = bytearray(size)
    for index, member in enumerate(constant.operands):
        if (part := _contents(module, member)) is None:
            return None
        start = module.layout.offset(type_, [index])
        data[start : start + len(part)] = part
    return bytes(data)


def _number(element: Type, data: bytes) -> Constant | None:
    if isinstance(element, Integer):
        number = int.from_bytes(data, "little")
        return Constant.integer(number, element) if number < 1 << element.bits else None
    if str(element) in _PACKING:
        (real,) = struct.unpack(_PACKING[str(element)], data)
        return None if math.isnan(real) else Constant.floating(real, element)
    return None


class _Flattener:
    def __init__(self, module: Module, regions: Regions, is_typed: bool) -> None:
        self._module, self._layout, self._regions = module, module.layout, regions
        self._is_typed = is_typed
        self._elements: dict[Region, Type | None] = {}

    def element(self, region: Region) -> Type | None:
        """As the output will spell it. None unless each address is that of a whole element."""
        if region not in self._elements:
            self._elements[region] = None  # so that a linked list ends the search
            element = self._regions.element(region)
            if element == PTR and self._is_typed:
                held = self.element(region.held.current) if region.held else None
                element = held and Pointer(0, held)
            if element and all(self._fits(member, element) for member in region.members):
                self._elements[region] = element
        return self._elements[region]

    def _fits(self, member: Value, element: Type) -> bool:
        if isinstance(member, Argument):
            return not member.attributes.only(POINTEE_ATTRIBUTES)
        if isinstance(member, Instruction) and member.opcode == "alloca":
            return not member.flags and (not member.operands or member.element_type == element)
        if isinstance(member, Instruction) and member.opcode == "getelementptr":
            constant, scaled = offset_of(member)
            step = math.gcd(constant, *(scale * known_factor(index) for index, scale in scaled))
            return step % self._layout.size(element) == 0
        return True

    def flatten(self, region: Region, element: Type) -> None:
        pointer = Pointer(0, element) if self._is_typed else PTR
        for access in region.accesses:
            self._narrow(access, element)
        for function in region.returned_by if self._is_typed else ():
            function.update(result=pointer)
        for member in region.members:
            if isinstance(member, Variable):
                self._table(member, element)
            elif isinstance(member, Argument) and self._is_typed:
                parameters = list(member.function.header.parameters)
                parameters[member.index] = parameters[member.index]._replace(type=pointer)
                member.function.update(parameters=tuple(parameters))
            elif isinstance(member, Instruction):
                self._instruction(member, element, pointer)

    def _instruction(self, member: Instruction, element: Type, pointer: Type) -> None:
        if member.opcode == "alloca":
            self._slot(member, element)
        elif member.opcode == "getelementptr":
            self._address(member, element)
        elif member.opcode == "bitcast":
            member.replace_all_uses_with(member.operands[0])
            member.remove()
        elif self._is_typed:
            _respell(member, pointer)

    def _narrow(self, access: Instruction, element: Type) -> None:
        """An access of several elements at once becomes one of each."""
        value = access if access.opcode == "load" else access.value
        whole = value.type
        if isinstance(element, Pointer) and access.opcode == "store" and self._is_typed:
            _respell(access, element)
        if not (isinstance(whole, Integer) and isinstance(element, Integer)) or whole == element:
            return
        b, parts = Builder.before(access), []
        align = math.gcd(access.align or self._layout.alignment(whole), element.bits // 8)
        for index, shift in enumerate(range(0, whole.bits, element.bits)):
            address = b.getelementptr(element, access.pointer, index) if index else access.pointer
            if access.opcode == "load":
                part = b.load(element, address, align=align)
                parts.append(b.shl(b.zext(part, whole), shift))
            else:
                part = b.store(_part(b, value, shift, element), address, align=align)
            part.flags = access.flags
        if parts:
            access.replace_all_uses_with(reduce(b.or_, parts))
        access.remove()

    def _count(self, type_: Type, element: Type) -> int:
        return -(-self._layout.size(type_) // self._layout.size(element))

    def _slot(self, slot: Instruction, element: Type) -> None:
        own = slot.element_type
        if own and own != element:
            count = self._count(own, element)
            counted = "" if count == 1 else f", i64 {count}"
            align = slot.align or self._layout.alignment(own)
            slot.text = f"{slot} = alloca {element}{counted}, align {align}"

    def _table(self, variable: Variable, element: Type) -> None:
        own, size = variable.header.value_type, self._layout.size(element)
        if variable.initializer is None or self._layout.size(own) > _LARGEST_TABLE:
            return
        # qdk refuses the gaps that a `switch` leaves in its table.
        has_gaps = any(word in str(variable.initializer) for word in ("poison", "undef"))
        if isinstance(own, Array) and own.element == element != _BYTE and not has_gaps:
            return
        data = _contents(self._module, variable.initializer)
        if data is None or len(data) % size or self._module.datalayout.startswith("E"):
            return
        numbers = [_number(element, data[at : at + size]) for at in range(0, len(data), size)]
        if all(number is not None for number in numbers):
            table = Array(len(numbers), element)
            listed = ", ".join(f"{element} {number}" for number in numbers)
            if element == _BYTE:  # qdk takes a plain array of bytes for a label, and won't index it
                table, listed = Array(1, table), f"{table} [{listed}]"
            variable.update(
                value_type=table,
                initializer=f"[{listed}]" if any(data) else "zeroinitializer",
                align=variable.header.align or self._layout.alignment(own),
            )

    def _address(self, address: Instruction, element: Type) -> None:
        if address.element_type == element and len(address.operands) == 2:
            return
        b, size = Builder.before(address), self._layout.size(element)
        constant, scaled = offset_of(address)
        terms: list[Value] = []
        for index, scale in scaled:
            assert isinstance(index.type, Integer)
            if index.type != _INDEX:
                index = b.cast("sext" if index.type.bits < 64 else "trunc", index, _INDEX)
            common = math.gcd(scale, size)
            index = index if scale == common else b.mul(index, scale // common)
            terms.append(index if size == common else b.sdiv(index, size // common))
        if constant or not terms:
            terms.append(Constant.integer(constant // size % 2**64, _INDEX))
        flags = "inbounds " if "inbounds" in address.flags else ""
        total = reduce(b.add, terms)
        address.text = (
            f"{address} = getelementptr {flags}{element}, ptr {address.pointer}, i64 {total}"
        )


def _part(b: Builder, value: Value, shift: int, element: Integer) -> Value:
    mask = (1 << element.bits) - 1
    if isinstance(value, Constant) and value.unsigned is not None:
        return Constant.integer(value.unsigned >> shift & mask, element)
    return b.trunc(b.and_(b.lshr(value, shift), mask), element)


def _respell(instruction: Instruction, pointer: Type) -> None:
    """Give that type to the pointer that it loads, stores, compares or chooses."""
    operation, opcode = instruction.operation, instruction.opcode
    start = instruction.text.index(opcode, len(instruction.result))
    text = instruction.text[start:]
    if opcode in ("load", "phi"):
        spans = [operation.type_span]
    elif opcode == "icmp":
        spans = [(operation.keyword_span[1] + 1, operation.operands[0].span[0] - 1)]
    elif opcode in ("store", "freeze", "select"):
        chosen = operation.operands[1:] if opcode == "select" else operation.operands[:1]
        spans = [operand.type_span for operand in chosen if operand.type_span]
    else:
        return
    edits = [(*span, str(pointer)) for span in spans]
    instruction.text = instruction.text[:start] + patched(text, edits)


def flatten(module: Module, functions: list[Function], is_typed: bool) -> set[Function]:
    """Gives the functions that still read or write memory of no one type."""
    for function in functions:
        _spell_out_addresses(function)
    regions = Regions(module, functions)
    flattener = _Flattener(module, regions, is_typed)
    elements = {region: flattener.element(region) for region in regions}
    for comparison in chain.from_iterable(f.instructions("icmp") for f in functions):
        if is_typed and is_pointer(comparison.operands[0]):
            found = (elements.get(regions.of(operand)) for operand in comparison.operands)
            if element := next(filter(None, found), None):
                _respell(comparison, Pointer(0, element))
    for region, element in elements.items():
        if element:
            flattener.flatten(region, element)
    others = (region for region, element in elements.items() if not element)
    return {access.function for region in others for access in region.accesses}


def tell_tables_from_labels(module: Module, functions: list[Function]) -> None:
    """qir-qis takes a local constant array for a label, and aborts unless it holds integers."""
    for symbol in reached(module, (function.name for function in functions)):
        if isinstance(symbol, Variable) and symbol.binding.is_local and symbol.header.is_constant:
            type_ = symbol.header.value_type
            if isinstance(type_, Array) and not isinstance(type_.element, Integer):
                symbol.update(is_constant=False)
