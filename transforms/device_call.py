"""CUDA-Q's device calls: an id for each device function, or a stub for one that is missing."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from hashlib import md5
from typing import ClassVar

from irlink.ir import marks
from irlink.ir.entities import Alias, Function, Variable
from irlink.ir.instruction import Instruction
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import string_attribute
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.cursor import elements, global_named, typed_value
from irlink.ir.syntax.headers import Parameter
from irlink.ir.syntax.types import VOID, Integer, TargetType
from irlink.support.demangle import describe, spellings
from irlink.support.diagnostics import Diagnostic, Error, Note, checkpoint, error

from .base import Pass
from .promises import UNTRUE_OF_A_TRAP, withdraw_promises

UNREACHABLE_CODE = 2
_NEVER_DEVICE = ("llvm.", marks.TRAP_FUNCTION, marks.RESOLVE_POINTER_PREFIX, marks.EXTRACT_POINTER)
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


def function_id(name: str) -> int:
    """CUDA-Q's id: the first four bytes of the name's MD5, little-endian."""
    return int.from_bytes(md5(lexer.encode(name), usedforsecurity=False).digest()[:4], "little")


def _annotated(module: Module) -> Iterator[str | None]:
    """What clang's `__attribute__((annotate("device-call")))` marks."""
    table = module.symbols.get("llvm.global.annotations")
    for row in elements(table.header.initializer) if isinstance(table, Variable) else ():
        fields = elements(typed_value(row)[1])
        for name in lexer.referenced_names(fields[1]) if len(fields) > 1 else ():
            label = module.symbols[name]
            text = label.header.initializer if isinstance(label, Variable) else ""
            if text.startswith('c"') and lexer.unescape(text).rstrip("\0") == "device-call":
                yield global_named(typed_value(fields[0])[1])


def matches(name: str, globs: Sequence[str]) -> bool:
    """A glob may match the raw name, or a C++ name with or without its parameters."""
    names = spellings(name) if globs else ()
    return any(fnmatchcase(each, glob) for glob in globs for each in names)


def _function_behind(module: Module, name: str | None) -> Function | None:
    for _ in range(len(module.symbols)):
        symbol = module.symbols.get(name) if name is not None else None
        if not (isinstance(symbol, Alias) and symbol.header.keyword == "alias"):
            break
        name = global_named(symbol.header.target)
    return module.function(name)


def _calls_of(module: Module, names: set[str]) -> Iterator[Instruction]:
    for function in module.definitions if names else ():
        if mentioned := names.intersection(function.references):
            yield from function.calls(*mentioned)


def called_device_functions(module: Module, globs: Sequence[str] = ()) -> list[Function]:
    """The device functions that the module calls directly, in the order that it lists them."""
    groups = module.attribute_groups
    marking = [name for name, group in groups.items() if group.attributes.has(marks.DEVICE_CALL)]
    signs = (*marking, "device-call", "device\\2")
    id_signs = [name for name, group in groups.items() if "cudaq-fnid" in group.text]
    marked = {*_annotated(module), *(name for name in module.symbols if matches(name, globs))}
    for function in module.functions:
        text = function.text
        if any(sign in text for sign in (*signs, *id_signs, "cudaq-fnid")):
            if function.attributes.only((marks.DEVICE_CALL, marks.FUNCTION_ID)):
                marked.add(function.name)
            for instruction in function.calls():
                if any(sign in instruction.text for sign in signs):
                    call = instruction.call
                    if module.expand(call.attributes).has(marks.DEVICE_CALL):
                        marked.add(call.callee_name)
    device = {_function_behind(module, name) for name in marked} - {None}
    names = {name for name in module.symbols if _function_behind(module, name) in device}
    called = {
        _function_behind(module, instruction.call.callee_name)
        for instruction in _calls_of(module, names)
    }
    return [f for f in module.functions if f in called and not f.name.startswith(_NEVER_DEVICE)]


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
        attributes=module.group(attributes.adding("noinline", marks.DEVICE_CALL, marks.STUB)),
        metadata=(),
    )
    has_zero = not isinstance(header.result, TargetType) and str(header.result) != "x86_amx"
    value = "" if header.result == VOID else " zeroinitializer" if has_zero else " poison"
    trap = trap_call(module, UNREACHABLE_CODE)
    function.text = f"{header} {{\n  {trap}\n  ret {header.result}{value}\n}}"


def _keep_calls_of(module: Module, stubs: set[str]) -> None:
    """`alwaysinline` on a call, as clang's `flatten` writes it, would overrule `noinline`."""
    for instruction in _calls_of(module, stubs):
        call = instruction.call
        attributes = module.expand(call.attributes)
        if attributes.has("alwaysinline"):
            instruction.call = call._replace(attributes=attributes.without("alwaysinline"))


def _is_unresolved(function: Function) -> bool:
    """A weak declaration may be missing by design: its callers test for null."""
    return function.linkage == ("available_externally" if function.is_definition else "external")


def _collisions(module: Module) -> Iterator[Diagnostic]:
    holders: dict[str, Function] = {}
    for function in module.functions:
        identity = function.attributes.value(marks.FUNCTION_ID)
        if identity and (first := holders.setdefault(identity, function)) is not function:
            both = f"{describe(function.name)} and {describe(first.name)}"
            yield error(
                f"{both} have the same device id, {identity}",
                function.location,
                Note(f"{describe(first.name)} is here", first.location),
                'rename one of them, or give one its own "cudaq-fnid"',
            )


@dataclass(frozen=True)
class DeviceCall(Pass):
    """Give each called device function its "cudaq-fnid". With insert-trap, one that has no body
    gets a stub that traps instead. device=GLOB marks more functions by name."""

    name: ClassVar[str] = "device-call"
    idempotent: ClassVar[bool] = True
    insert_trap: bool = False
    device: tuple[str, ...] = ()

    def future_callees(self, symbols: Collection[str]) -> Iterable[str]:
        return [marks.TRAP_FUNCTION] if self.insert_trap else []

    def apply(self, module: Module) -> None:
        stubs = set()
        for function in called_device_functions(module, self.device):
            if self.insert_trap and _is_unresolved(function):
                make_stub(function)
                stubs.add(function.name)
            elif not function.attributes.only((marks.STUB, marks.FUNCTION_ID)):
                identity = str(function_id(function.name))
                function.add_attributes(string_attribute("cudaq-fnid", identity))
        _keep_calls_of(module, stubs)
        withdraw_promises(module, stubs)
        checkpoint(_collisions(module))
