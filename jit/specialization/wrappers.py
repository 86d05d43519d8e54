"""The small functions that call a kernel with what is assumed of its arguments spelled out.

That arrays are disjoint can be checked before a call, but `noalias` also needs the kernel to reach
them in no other way, such as through a pointer that it kept earlier. It is given only if so.
"""

from __future__ import annotations

from collections.abc import Sequence

from irlink.analysis import ELSEWHERE, Effects, Node, Use, pointer_flow
from irlink.ir import Argument, Function, Instruction, Unsized, Value, Variable
from irlink.ir.syntax import lexer
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.headers import Binding, FunctionHeader
from irlink.ir.syntax.types import FLOAT_BITS, VOID, Integer

from .assumptions import Assumptions

WRAPPER = "irlink.specialized"
# The size of each variable that no `noalias` array may overlap; None if `noalias` was withheld.
Watched = dict[str, int] | None


class _Effects(Effects):
    def beyond(self, instruction: Instruction) -> dict[Node, Use]:
        """Empty inline assembly only holds the optimiser back. It reaches no array."""
        callee = instruction.call.callee if instruction.is_call else ""
        is_empty = callee.startswith("asm") and lexer.tokenize(callee)[-3] == '""'
        return {} if is_empty else super().beyond(instruction)


def _variables_touched(function: Function) -> Watched:
    module = function.module
    touched = _Effects(module).beyond_arguments(function)
    if ELSEWHERE in touched:
        return None
    variables = [value for value, _ in touched if isinstance(value, Variable)]
    try:
        sizes = {each.name: module.layout.size(each.header.value_type) for each in variables}
    except Unsized:
        return None
    return sizes if all(sizes.values()) else None


def _define(function: Function, header: object, lines: Sequence[str]) -> Function:
    return function.module.add_function("\n  ".join([f"{header} {{", *lines]) + "\n}")


def wrap_function(function: Function, assumed: Assumptions) -> Watched:
    header = function.header
    parameters = [p._replace(value=f"%argument.{i}") for i, p in enumerate(header.parameters)]
    lines, arguments = [], list(parameters)
    for index, packed in assumed.constants.items():
        type_, value = parameters[index].type, f"0x{packed[::-1].hex()}"
        if isinstance(type_, Integer):
            value = str(int.from_bytes(packed, "little"))
        elif str(type_) not in ("float", "double"):
            opcode = "fptrunc" if FLOAT_BITS[str(type_)] < 64 else "fpext"
            lines.append(f"%constant.{index} = {opcode} double {value} to {type_}")
            value = f"%constant.{index}"
        arguments[index] = parameters[index]._replace(value=value)
    call = Call(
        *(function.reference, header.result, tuple(arguments), "%result" * (header.result != VOID)),
        convention=header.convention,
        result_attributes=header.result_attributes,
    )
    wrapper_header = FunctionHeader(
        *(WRAPPER, header.result, tuple(parameters), False, True, Binding(), header.convention),
        result_attributes=header.result_attributes,
    )
    lines += [str(call), f"ret {header.result} {call.result}"]
    wrapper = _define(function, wrapper_header, lines)
    watched = _variables_touched(wrapper) if assumed.noalias else {}
    if watched is not None:
        for index in assumed.noalias:
            attributes = parameters[index].attributes.adding("noalias")
            parameters[index] = parameters[index]._replace(attributes=attributes)
        wrapper.update(parameters=tuple(parameters))
    return watched


def _keeps_to_its_bindings(entry: Function) -> bool:
    """Whether all that it reads and writes is an argument, a binding, its stack or a constant."""
    effects, flow, table = _Effects(entry.module), pointer_flow(entry), entry.arguments[0]
    if effects.use_of(table) & Use.WRITE:
        return False  # what it loads from there may then be no binding

    def is_accounted_for(origin: Value) -> bool:
        if isinstance(origin, Instruction) and origin.opcode == "load":
            return flow.origins(origin.pointer) == {Node(table)}
        if isinstance(origin, Instruction):
            return origin.opcode == "alloca"
        return isinstance(origin, Argument) or (
            isinstance(origin, Variable) and origin.header.is_constant
        )

    return all(
        is_accounted_for(origin.value)
        for instruction in entry.instructions()
        for access in effects.accesses(instruction)
        if access.use & ~Use.ESCAPE
        for origin in flow.origins(*access.node)
    )


def wrap_entry_point(
    entry: Function, blocks: Sequence[Sequence[int]], is_disjoint: Sequence[bool]
) -> Watched:
    """`blocks` are the push constants, the count and the size. `is_disjoint` is of each binding."""
    may_promise = entry.is_definition and _keeps_to_its_bindings(entry)
    bindings = [
        f"ptr {'noalias ' * (may_promise and each)}%b{i}" for i, each in enumerate(is_disjoint)
    ]
    lines = [f"%bindings = alloca [{len(bindings)} x ptr], align 16"]
    loads = []
    for i in range(len(bindings)):
        place = f"%at{i} = getelementptr ptr, ptr %bindings, i64 {i}"
        lines += [place, f"store ptr %b{i}, ptr %at{i}"]
        loads += [place, f"%b{i} = load ptr, ptr %at{i}"]
    for local, words in zip(("%constants", "%count", "%size"), blocks, strict=True):
        # A struct, so that the pass takes it for a descriptor.
        type_ = f"{{ {', '.join(['i32'] * len(words))} }}"
        value = f"{{ {', '.join(f'i32 {word}' for word in words)} }}"
        lines += [f"{local} = alloca {type_}, align 16", f"store {type_} {value}, ptr {local}"]
    arguments = "ptr %bindings, ptr %constants, ptr %id, ptr %count, ptr %size"
    lines += [f"call void {entry.reference}({arguments}) alwaysinline", "ret void"]

    # Only a parameter can be `noalias`, so the bindings pass through a function of their own.
    inner = f"void @{WRAPPER}.bound({', '.join(['ptr noalias %id', *bindings])})"
    _define(entry, f"define internal {inner}", lines)
    outer = f"define void @{WRAPPER}(ptr %bindings, ptr %0, ptr %id, ptr %1, ptr %2)"
    _define(entry, outer, [*loads, f"call {inner}", "ret void"])
    return {}
