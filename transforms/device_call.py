"""CUDA-Q's device calls: an id for each device function, or a stub for one that is missing."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from hashlib import md5
from typing import ClassVar

from irlink.analysis import call_graph
from irlink.ir import VOID, Constant, Function, Integer, Module, TargetType, Value, Variable, marks
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import string_attribute
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.headers import Parameter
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


def _members(aggregate: Value | None) -> list[Value]:
    return aggregate.operands if isinstance(aggregate, Constant) else []


def _annotated(module: Module) -> Iterator[Value]:
    """What clang's `__attribute__((annotate("device-call")))` marks."""
    table = module.symbols.get("llvm.global.annotations")
    rows = _members(table.initializer) if isinstance(table, Variable) else []
    for fields in map(_members, rows):
        for label in call_graph(module).reachable(*fields[1:2]):
            text = label.header.initializer if isinstance(label, Variable) else ""
            if text.startswith('c"') and lexer.unescape(text).rstrip("\0") == "device-call":
                yield fields[0]


def _attributed(module: Module) -> Iterator[Value]:
    """What an attribute marks, on itself or on a call. Most bodies need not be parsed for that."""
    groups = module.attribute_groups.items()
    signs = [name for name, group in groups if group.attributes.has(marks.DEVICE_CALL)]
    signs += ["device-call", "device\\2"]
    id_signs = [name for name, group in groups if "cudaq-fnid" in group.text]
    for function in module.functions:
        text = function.text
        if any(sign in text for sign in (*signs, *id_signs, "cudaq-fnid")):
            if function.attributes.only((marks.DEVICE_CALL, marks.FUNCTION_ID)):
                yield function
            for call in function.calls():
                is_suspect = any(sign in call.text for sign in signs)
                if is_suspect and call.attributes.has(marks.DEVICE_CALL):
                    yield call.callee


def matches(name: str, globs: Sequence[str]) -> bool:
    """A glob may match the raw name, or a C++ name with or without its parameters."""
    names = spellings(name) if globs else ()
    return any(fnmatchcase(spelling, glob) for glob in globs for spelling in names)


def called_device_functions(module: Module, globs: Sequence[str] = ()) -> list[Function]:
    """The device functions that the module calls directly, in the order that it lists them."""
    graph = call_graph(module)
    named = (symbol for name, symbol in module.symbols.items() if matches(name, globs))
    marked = set(map(graph.function_behind, (*_annotated(module), *_attributed(module), *named)))
    device = (f for f in module.functions if f in marked and not f.name.startswith(_NEVER_DEVICE))
    return [function for function in device if graph.call_sites(function)]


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


def _keep_calls_of(module: Module, stubs: list[Function]) -> None:
    """`alwaysinline` on a call, as clang's `flatten` writes it, would overrule `noinline`."""
    graph = call_graph(module)
    for site in [site for stub in stubs for site in graph.call_sites(stub)]:
        if site.attributes.has("alwaysinline"):
            site.call = site.call._replace(attributes=site.attributes.without("alwaysinline"))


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
        stubs = []
        for function in called_device_functions(module, self.device):
            if self.insert_trap and _is_unresolved(function):
                make_stub(function)
                stubs.append(function)
            elif not function.attributes.only((marks.STUB, marks.FUNCTION_ID)):
                identity = str(function_id(function.name))
                function.add_attributes(string_attribute("cudaq-fnid", identity))
        _keep_calls_of(module, stubs)
        withdraw_promises(module, {stub.name for stub in stubs})
        checkpoint(_collisions(module))
