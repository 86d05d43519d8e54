"""Asks LLVM, in a worker, and turns what it says into diagnostics with a file and a line."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

from irlink.ir.entities import is_opcode
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.support import workers
from irlink.support.diagnostics import Diagnostic, Error, Location, error

from . import native

T = TypeVar("T")

_NOTES_SHOWN = 4
_COMPILED_BY = {
    ".c": "clang -S -emit-llvm",
    **dict.fromkeys((".cc", ".cpp", ".cxx"), "clang++ -S -emit-llvm"),
    ".rs": "rustc --emit=llvm-ir",
    ".qs": "qsharp.compile",
}
# What LLVM's printer changes in an instruction: numbers of nodes and groups, and implied parts.
_REPRINTED = re.compile(r"^%\d+ = |[!#]\d+|, align \d+|, !.*|\s+")


def _place_of(message: str, module: Module) -> Location | None:
    """The verifier gives no line, but prints the values that it objects to. Look for those."""
    lines = [line.strip() for line in message.splitlines()]
    named = [module.symbols.get(name) for name in re.findall(r"function '(.+?)'", lines[0])]
    for line in lines[1:]:
        wanted = _REPRINTED.sub("", line)
        opcode = re.match(r"(?:%\S+ = )?(?:\w*tail )?(#?\w+)", line)
        for function in module.definitions if opcode and is_opcode(opcode[1]) else ():
            assert opcode
            for instruction in function.instructions(opcode[1]):
                if _REPRINTED.sub("", instruction.text) == wanted:
                    return instruction.location
        named += [module.symbols.get(name) for name, _ in lexer.references(line)]
    for line in lines[1:]:
        if (
            line.startswith("!")
            and (found := module.source.find(line.partition(" = ")[2][:40])) > 0
        ):
            return Location.at(module.name, module.source, found)
    for line in lines[1:]:  # an instruction that the printer respelled still has its name
        if result := re.match(rf"%{lexer.NAME} =", line):
            for function in module.definitions:
                if (offset := function.text.find(result[0])) >= 0:
                    return function.locate(offset)
    symbol = next(filter(None, named), None)
    return symbol.location if symbol else None


def _advice_for_source(name: str) -> list[str]:
    how = _COMPILED_BY.get(os.path.splitext(name)[1])
    return [f"this is named like source code; make IR of it first, with {how}"] if how else []


def explain(fault: native.Rejected | workers.WorkerDied, module: Module) -> Diagnostic:
    """LLVM's complaint about `module`, as an error at the place that it concerns."""
    whole_file = Location(module.name)
    if isinstance(fault, workers.WorkerDied):
        return error(f"LLVM stopped on this input: {fault.reason}", whole_file)
    if fault.line:
        lines = str(module).removeprefix(lexer.BYTE_ORDER_MARK).split("\n", fault.line)
        excerpt = lines[fault.line - 1].rstrip("\r") if fault.line <= len(lines) else ""
        place = Location(module.name, fault.line, fault.column, excerpt)
        return error(fault.message, place, *_advice_for_source(module.name))
    headline, *details = fault.message.splitlines() or ["invalid IR"]
    try:
        location = _place_of(fault.message or headline, module)
    except Error:
        location = None
    notes = [line.strip()[:200] for line in details[:_NOTES_SHOWN] if line.strip()]
    return error(headline, location or whole_file, *notes)


def ask(task: Callable[..., T], module: Module, *arguments: Any) -> T:
    """Run `task(text, *arguments)` in a worker. A refusal or a crash raises `Error`."""
    try:
        return workers.call(task, bytes(module), *arguments)
    except (native.Rejected, workers.WorkerDied) as fault:
        raise Error(explain(fault, module)) from None


def verify(module: Module) -> None:
    ask(native.verify, module)


def reprint(module: Module) -> str:
    """The module as LLVM 22 prints it, with opaque pointers and today's intrinsics."""
    return ask(native.reprint, module)


def optimize(module: Module, level: int) -> str:
    return ask(native.optimize, module, level)


def to_bitcode(module: Module) -> bytes:
    # LLVM's writer silently puts another value in the place of a variadic metadata argument.
    variadic = [f.name for f in module.functions if "..." in f.text and f.header.variadic]
    suspects = [name for name in variadic if not name.startswith("llvm.")]
    for function in module.definitions if suspects else ():
        for call in function.calls(*suspects) if "metadata" in function.text else ():
            if any(str(argument.type) == "metadata" for argument in call.call.arguments):
                message = "bitcode can't hold a metadata argument of a variadic call"
                raise Error(error(message, call.location, "write text, or pass a global instead"))
    return ask(native.to_bitcode, module)
