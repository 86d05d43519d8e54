"""The intrinsics with which clang asks a link-time optimiser about vtables and function types."""

from __future__ import annotations

from irlink.analysis.calls import calls_any
from irlink.ir import Builder, Constant, Instruction, Module, Value
from irlink.support.demangle import describe
from irlink.support.diagnostics import error

from .settings import Unsupported

_TEST = "llvm.type.test"
_LOAD, _RELATIVE_LOAD = "llvm.type.checked.load", "llvm.type.checked.load.relative"


def _decides_something(outcome: Value, seen: set[Value]) -> bool:
    """Otherwise it is only assumed, as a hint for devirtualisation."""
    seen.add(outcome)
    return any(
        _decides_something(user, seen)
        if user.opcode in ("phi", "select")
        else not calls_any(user, "llvm.assume")
        for user in outcome.users
        if user not in seen
    )


def _is_check(call: Instruction) -> bool:
    if not calls_any(call, _LOAD):
        return _decides_something(call, set())
    parts = (user for user in call.users if user.opcode == "extractvalue")
    return any(tuple(part.indices) == (1,) and _decides_something(part, set()) for part in parts)


def _load_unchecked(call: Instruction, module: Module) -> None:
    table, offset, _ = call.arguments
    build = Builder.before(call)
    if calls_any(call, _RELATIVE_LOAD):
        load = module.declare("declare ptr @llvm.load.relative.i32(ptr, i32)")
        target = build.call(load, table, offset)
    else:
        target = build.load("ptr", build.getelementptr("i8", table, offset))
    pair = build.insertvalue(Constant.poison(call.type), target, 0)
    call.replace_all_uses_with(build.insertvalue(pair, Constant.integer(1, 1), 1))
    call.remove()


def lower(module: Module) -> None:
    """Do this after optimising: LLVM drops the virtual functions that no checked load names.

    The code generator takes every test to be true, which would switch off a check in silence.
    """
    names = [name for name in (_TEST, _LOAD, _RELATIVE_LOAD) if name in module.symbols]
    for function in module.definitions:
        for call in function.calls(*names) if names and "@llvm.type." in function.text else ():
            if _is_check(call):
                message = f"{describe(function.name)} has a check of control-flow integrity"
                why = "only a link-time optimiser can make one: compile without -fsanitize=cfi"
                raise Unsupported(error(message, None, why))
            if calls_any(call, _LOAD):
                _load_unchecked(call, module)
