"""Mends an input that llvmlite refuses, where LLVM's own tools, or newer ones, would read it."""

from __future__ import annotations

from contextlib import suppress

from irlink.ir.items import MetadataBlock
from irlink.ir.metadata import node_spans
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.headers import Parameter
from irlink.ir.syntax.spans import patched
from irlink.ir.syntax.types import VOID, FunctionType, Primitive
from irlink.ir.upgrades import CORO_END
from irlink.llvm import judge, native
from irlink.support import workers
from irlink.support.diagnostics import Diagnostic, Error, Location, warning

from . import newer
from .input_module import InputModule

_DISGUISED_CORO_END = b"llvm$coro$end"
_FAILURES = (native.Rejected, workers.WorkerDied, Error)
_SIGNS_OF_DEBUG_INFO = ("!DI", "!dbg", "llvm.dbg.", "#dbg_")
_NO_RESULTS = Parameter(Primitive("token"), value="none")


def _with_current_coro_end(module: Module) -> str | None:
    """Before LLVM 22 it returned whether the coroutine had left its ramp, which is now asked apart.

    LLVM upgrades the arguments but not the result, and so fails one of its own assertions.
    """
    declared = filter(None, map(module.function, CORO_END))
    older = [function for function in declared if function.header.result != VOID]
    if not older:
        return None
    for function in module.definitions:
        for number, end in enumerate(list(function.calls(*(old.name for old in older)))):
            call, in_ramp = end.call, f"%irlink.in_ramp.{number}"
            if call.callee_name == CORO_END[0] and len(call.arguments) == 2:
                call = call._replace(arguments=(*call.arguments, _NO_RESULTS), type=VOID)
            type_ = FunctionType(VOID, call.function_type.parameters, call.function_type.variadic)
            end.insert_before(str(call._replace(result="", type=type_)))
            end.insert_before(f"{in_ramp} = call i1 @llvm.coro.is_in_ramp()")
            end.text = f"{call.result}{' = ' if call.result else ''}xor i1 {in_ramp}, true"
    for old in older:
        parameters = old.header.parameters
        if old.name == CORO_END[0]:
            parameters = (*parameters[:2], Parameter(_NO_RESULTS.type))
        old.update(result=VOID, parameters=parameters)
    module.declare("declare i1 @llvm.coro.is_in_ramp()")
    return str(module)


def with_current_coro_end(unit: InputModule) -> InputModule:
    """For a unit that nothing verifies, and that so never comes to `salvaged`."""
    text = _with_current_coro_end(unit.module.copy())
    with suppress(*_FAILURES):
        return unit.rewritten(workers.call(native.reprint, lexer.encode(text))) if text else unit
    return unit


def printed_with_older_coro_end(bitcode: bytes) -> bytes | None:
    """Under another name of the same length LLVM sees no intrinsic, and so upgrades nothing."""
    name, disguise = CORO_END[0].encode(), _DISGUISED_CORO_END
    if name in bitcode and disguise not in bitcode:
        with suppress(*_FAILURES):
            text = workers.call(native.disassemble, bitcode.replace(name, disguise))
            return text.replace(disguise, name)
    return None


def _without_debug_nodes(text: str) -> str:
    """LLVM strips debug info from its usual places only, and other metadata may hold some too."""
    module = Module(text)
    for block in module.items_of(MetadataBlock):
        emptied = [
            (start, end, "!{}")
            for _, start, end in node_spans(block.text)
            if block.text.startswith(("!DI", "distinct !DI"), start)
        ]
        block.text = patched(block.text, emptied)
    return str(module)


def without_debug_info(data: bytes) -> str:
    """A worker's task: a valid module, from one whose debug info is stale or invalid."""
    stripped = native.without_bad_debug_info(data)
    try:
        native.verify(stripped.encode())
    except native.Rejected:
        return native.reprint(_without_debug_nodes(stripped).encode())
    return stripped


def salvaged(unit: InputModule, finding: Diagnostic) -> tuple[InputModule, Diagnostic | None]:
    """The mended unit and any warning about it, or else the unit and `finding` as they are."""
    text = unit.text if unit.from_bitcode else newer.respelled(unit.text)
    if text == unit.text:
        mended, remaining = _salvaged(unit, finding)
    else:
        mended, remaining = unit.respelled(text), None
        try:
            judge.verify(mended.module)
        except Error as fault:
            mended, remaining = _salvaged(mended, fault.diagnostics[0])
    if remaining and remaining.severity == finding.severity and not unit.from_bitcode:
        remaining = newer.blame_text(remaining, unit.text)
    return mended, remaining


def _salvaged(unit: InputModule, finding: Diagnostic) -> tuple[InputModule, Diagnostic | None]:
    text = unit.text
    if CORO_END[0] in text:
        with suppress(*_FAILURES):
            if upgraded := _with_current_coro_end(Module(text)):
                text = upgraded
                return unit.rewritten(workers.call(native.reprint, lexer.encode(text))), None
    if any(sign in text for sign in _SIGNS_OF_DEBUG_INFO):
        with suppress(*_FAILURES):
            mended = unit.rewritten(workers.call(without_debug_info, lexer.encode(text)))
            message = f"this module's debug info is invalid, so it is left out: {finding.message}"
            return mended, warning(message, finding.location or Location(unit.name))
    return unit, finding
