"""What keeps a function from becoming a region."""

from __future__ import annotations

from irlink.analysis import call_attributes, calls_any
from irlink.ir import Function, Instruction
from irlink.ir.control_flow import reachable
from irlink.ir.syntax.cursor import global_named, typed_value
from irlink.support.demangle import describe

from .call import Unsupported
from .queries import is_replaceable

_BOUND_OPCODES = ("indirectbr", "callbr", "catchswitch", "catchpad", "cleanuppad")
_BOUND_INTRINSICS = (
    "llvm.addressofreturnaddress",
    "llvm.coro.",
    "llvm.experimental.deoptimize",
    "llvm.frameaddress",
    "llvm.icall.branch.funnel",
    "llvm.localescape",
    "llvm.returnaddress",
    "llvm.sponentry",
)
_BOUND_PARAMETERS = ("inalloca", "preallocated", "swifterror")
# The optimiser reads these from the function that holds the code.
_SEMANTIC_ATTRIBUTES = (
    "strictfp",
    "null_pointer_is_valid",
    "denormal_fpenv",
    '"denormal-fp-math"',
    '"denormal-fp-math-f32"',
)


def _has_own_derivative(callee: Function) -> bool:
    tables = (table for table in callee.module.variables if "__enzyme_" in table.name)
    is_registered = any(callee.name in table.references for table in tables)
    return is_registered or any(kind.startswith("!enzyme_") for kind, _ in callee.header.metadata)


def _obstacle_in(callee: Function) -> str | None:
    header = callee.header
    if is_replaceable(callee):
        return f"is '{callee.linkage}', so a later link may replace it"
    if _has_own_derivative(callee):
        return "has a rule of its own for Enzyme"
    if header.variadic:
        return "is variadic"
    bound = [key for p in header.parameters for key in p.attributes.only(_BOUND_PARAMETERS)]
    bound += callee.attributes.only(("naked",))
    bound += [found.opcode for found in callee.instructions(*_BOUND_OPCODES)]
    for call in callee.calls():
        if call_attributes(call).has("returns_twice") or calls_any(call, *_BOUND_INTRINSICS):
            bound.append(call.call.callee_name or "returns_twice")
    if bound:
        return f"uses '{bound[0]}', which needs a frame of its own"
    if callee.module.addressed_labels(callee):
        return "takes the address of a block"
    returns = any(block.terminator.opcode == "ret" for block in reachable(callee.blocks[0]))
    return None if returns else "never returns"


def check_inlinable(site: Instruction, callee: Function) -> None:
    """Raise `Unsupported` if the callee's code would mean something else at the call."""
    caller = site.function
    if obstacle := _obstacle_in(callee):
        raise Unsupported(f"{describe(callee.name)} {obstacle}")
    if site.opcode == "callbr" or site.call.bundles or site.call.tail == "musttail":
        raise Unsupported("it is 'musttail' or 'callbr', or has operand bundles")
    if caller.module.addressed_labels(caller):
        raise Unsupported(f"{describe(caller.name)} takes the address of a block")
    inner, outer = callee.header, caller.header
    differences = [
        key.strip('"')
        for key in _SEMANTIC_ATTRIBUTES
        if callee.attributes.find(key) != caller.attributes.find(key)
    ]
    if inner.gc != outer.gc:
        differences.append("gc")
    personalities = {
        global_named(typed_value(p)[1]) for p in (inner.personality, outer.personality) if p
    }
    if len(personalities) > 1:
        differences.append("personality")
    if differences:
        both = f"{describe(callee.name)} and {describe(caller.name)}"
        raise Unsupported(f"{both} differ in '{differences[0]}'")
