"""Traps, and the stubs that stand in for device functions which nothing defines."""

from __future__ import annotations

from irlink.analysis import call_graph
from irlink.analysis.stubs import is_unmarked_stub
from irlink.ir import VOID, Function, Integer, Module, TargetType, marks
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.headers import Parameter
from irlink.support.diagnostics import Error, error
from irlink.transforms.promises import UNTRUE_OF_A_TRAP

_STUB_ATTRIBUTES = ("noinline", marks.DEVICE_CALL, marks.STUB)
# What a declaration may promise, and a body that traps can't keep.
_UNTRUE_OF_A_STUB = (
    *UNTRUE_OF_A_TRAP,
    "alwaysinline",
    "inlinehint",
    "naked",
    "mustprogress",
    "nosync",
    "nofree",
    "nocallback",
)


def trap_call(module: Module, code: int) -> str:
    """The instruction that traps with `code`."""
    trap = module.declare(f"declare void @{marks.TRAP_FUNCTION}(i64)")
    header = trap.header if isinstance(trap, Function) else None
    if header is None:
        return f"call void {trap.reference}(i64 {code})"
    if header.result != VOID or [each.type for each in header.parameters] != [Integer(64)]:
        message = f"'{marks.TRAP_FUNCTION}' must take one i64 and return nothing"
        raise Error(error(message, trap.location))
    argument = Parameter(Integer(64), value=str(code))
    type_ = header.value_type if header.variadic else VOID
    return str(Call(trap.reference, type_, (argument,), convention=header.convention))


def make_stub(function: Function) -> None:
    """Give a declaration a body that traps, and that any real definition will beat.

    Without `noinline` the optimiser would copy the trap into callers, for good.
    """
    module, header = function.module, function.header
    attributes = function.attributes.without(*_UNTRUE_OF_A_STUB)
    header = header._replace(
        is_definition=True,
        binding=header.binding._replace(linkage="weak_odr", dll_storage=""),
        attributes=module.group(attributes.adding(*_STUB_ATTRIBUTES)),
        metadata=(),
    )
    has_zero = not isinstance(header.result, TargetType) and str(header.result) != "x86_amx"
    value = "" if header.result == VOID else " zeroinitializer" if has_zero else " poison"
    trap = trap_call(module, marks.UNREACHABLE_CODE)
    function.text = f"{header} {{\n  {trap}\n  ret {header.result}{value}\n}}"


def keep_calls_of(module: Module, stubs: list[Function]) -> None:
    """`alwaysinline` on a call, as clang's `flatten` writes it, would overrule `noinline`."""
    graph = call_graph(module)
    for site in [site for stub in stubs for site in graph.call_sites(stub)]:
        if site.attributes.has("alwaysinline"):
            site.call = site.call._replace(attributes=site.attributes.without("alwaysinline"))


def mark_cudaqs_stubs(module: Module) -> None:
    """CUDA-Q's lack `noinline`, and would lose their shape to the optimiser."""
    if marks.TRAP_FUNCTION not in module.symbols:
        return
    for function in module.definitions:
        if marks.TRAP_FUNCTION in function.text and is_unmarked_stub(function):
            kept = function.attributes.without(*_UNTRUE_OF_A_STUB)
            function.set_attributes(kept.adding(*_STUB_ATTRIBUTES))
