"""What a call says about itself, before any callee's body is read."""

from __future__ import annotations

from irlink.ir import Function, Instruction
from irlink.ir.syntax.attributes import NO_ATTRIBUTES, Attributes
from irlink.ir.syntax.types import opaque


def callee_name(call: Instruction) -> str:
    """The name of the global that is called, through any casts; "" for an indirect call."""
    return call.call.callee_name or ""


def calls_any(instruction: Instruction, *prefixes: str) -> bool:
    """Whether it calls a function whose name starts with one of these."""
    if not (instruction.is_call and any(prefix in instruction.text for prefix in prefixes)):
        return False
    return callee_name(instruction).startswith(prefixes)


def has_bundles(call: Instruction) -> bool:
    return '"' in call.text and bool(call.call.bundles)


def direct_callee(call: Instruction) -> Function | None:
    """The function that a call names, if the two agree on the type and the convention."""
    parts = call.call
    callee = call.function.module.function(parts.callee_name) if parts.callee[0] == "@" else None
    if callee is None or callee.header.convention != parts.convention:
        return None
    declared, called = callee.header.value_type, parts.function_type
    return callee if declared == called or opaque(declared) == opaque(called) else None


def call_attributes(call: Instruction) -> Attributes:
    """The function attributes of the callee, then those of the call, which count for more."""
    callee = direct_callee(call)
    return Attributes((*callee.attributes, *call.attributes)) if callee else call.attributes


def argument_attributes(call: Instruction, index: int) -> Attributes:
    """The attributes of the callee's parameter, then those of the call's argument."""
    callee = direct_callee(call)
    parameters = callee.header.parameters if callee else ()
    declared = parameters[index].attributes if index < len(parameters) else NO_ATTRIBUTES
    return Attributes((*declared, *call.call.arguments[index].attributes))


def makes_call_with(function: Function, attribute: str) -> bool:
    """Whether one of its calls, or the callee of one, has this function attribute."""
    module = function.module
    groups = (group.text for group in module.attribute_groups.values())
    callees = (f.header.attributes for f in map(module.function, function.references) if f)
    # Few modules have such an attribute at all, and to find that out no call need be parsed.
    if not any(attribute in found for found in (function.text, *groups, *callees)):
        return False
    return any(call_attributes(call).has(attribute) for call in function.calls())


def returns_twice(function: Function) -> bool:
    """Whether it calls something like `setjmp`, after which control takes paths of its own."""
    named = any("setjmp" in name for name in function.references)
    return named or makes_call_with(function, "returns_twice")
