"""What keeps a function from becoming a region."""

from __future__ import annotations

from irlink.analysis import def_use
from irlink.ir.entities import Function
from irlink.ir.instruction import Instruction
from irlink.ir.module import Module
from irlink.ir.syntax.cursor import Cursor, elements, global_named, typed_value
from irlink.support.demangle import describe

from . import call as enzyme_call
from .call import Unsupported

_BOUND_OPCODES = ("indirectbr", "callbr", "catchswitch", "catchpad", "cleanuppad")
_BOUND_INTRINSICS = tuple(
    f"llvm.{name}"
    for name in (
        *("localescape", "frameaddress", "returnaddress", "addressofreturnaddress", "sponentry"),
        *("coro.", "experimental.deoptimize", "icall.branch.funnel"),
    )
)
_BOUND_PARAMETERS = ("inalloca", "preallocated", "swifterror")
# The optimiser reads these from the function that holds the code.
_SEMANTIC_ATTRIBUTES = (
    *("strictfp", "null_pointer_is_valid", "denormal_fpenv"),
    *('"denormal-fp-math"', '"denormal-fp-math-f32"'),
)


def _has_own_derivative(callee: Function) -> bool:
    tables = (each for each in callee.module.variables if "__enzyme_" in each.name)
    is_registered = any(callee.name in table.references for table in tables)
    return is_registered or any(kind.startswith("!enzyme_") for kind, _ in callee.header.metadata)


def with_block_addresses(module: Module) -> set[str | None]:
    """The names of the functions that have a block whose address is taken."""
    found = set()
    for user in module.symbols.values():
        cursor = Cursor(user.text if "blockaddress" in user.text else "")
        while cursor.token:
            if cursor.token != "blockaddress":
                cursor.next()
            else:
                found.add(global_named(elements(cursor.value())[0]))
    return found


def _has_block_address(function: Function) -> bool:
    return function.name in with_block_addresses(function.module)


def _obstacle_in(callee: Function) -> str | None:
    header = callee.header
    if enzyme_call.is_replaceable(callee):
        return f"is '{callee.linkage}', so a later link may replace it"
    if _has_own_derivative(callee):
        return "has a rule of its own for Enzyme"
    if header.variadic:
        return "is variadic"
    bound = [key for p in header.parameters for key in p.attributes.only(_BOUND_PARAMETERS)]
    bound += callee.attributes.only(("naked",))
    bound += [each.opcode for each in callee.instructions(*_BOUND_OPCODES)]
    for each in callee.calls():
        returns_twice = def_use.call_attributes(each).has("returns_twice")
        if returns_twice or def_use.calls_any(each, *_BOUND_INTRINSICS):
            bound.append(each.call.callee_name or "returns_twice")
    if bound:
        return f"uses '{bound[0]}', which needs a frame of its own"
    return "takes the address of a block" if _has_block_address(callee) else None


def check_inlinable(site: Instruction, callee: Function) -> None:
    """Raise `Unsupported` if the callee's code would mean something else at the call."""
    caller = site.function
    if obstacle := _obstacle_in(callee):
        raise Unsupported(f"{describe(callee.name)} {obstacle}")
    if site.opcode == "callbr" or site.call.bundles or site.call.tail == "musttail":
        raise Unsupported("it is 'musttail' or 'callbr', or has operand bundles")
    if _has_block_address(caller):
        raise Unsupported(f"{describe(caller.name)} takes the address of a block")
    inner, outer = callee.header, caller.header
    differences = [
        key.strip('"')
        for key in _SEMANTIC_ATTRIBUTES
        if callee.attributes.find(key) != caller.attributes.find(key)
    ]
    differences += ["gc"] * (inner.gc != outer.gc)
    personalities = {
        global_named(typed_value(p)[1]) for p in (inner.personality, outer.personality) if p
    }
    differences += ["personality"] * (len(personalities) > 1)
    if differences:
        both = f"{describe(callee.name)} and {describe(caller.name)}"
        raise Unsupported(f"{both} differ in '{differences[0]}'")
