"""Lowers requests for the address behind a CUDA-Q device pointer."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import ClassVar

from irlink.analysis import call_graph
from irlink.ir import (
    Builder,
    Constant,
    Function,
    FunctionType,
    Instruction,
    Integer,
    Module,
    Pointer,
    Type,
    marks,
)
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.headers import Parameter
from irlink.support.diagnostics import Error, error
from irlink.transforms.base import Pass


def _cast_opcode(module: Module, source: Type, target: Type) -> str | None:
    """None if the types are one already."""
    if isinstance(source, Integer) and isinstance(target, Integer):
        return None if source == target else "zext" if source.bits < target.bits else "trunc"
    if not isinstance(source, Pointer):
        return "inttoptr"
    if not isinstance(target, Pointer):
        return "ptrtoint"
    if source.address_space != target.address_space:
        return "addrspacecast"
    return "bitcast" if module.typed_pointers and source != target else None


def _is_address_to_address(type_: FunctionType) -> bool:
    types = (type_.result, *type_.parameters)
    return len(types) == 2 and all(isinstance(part, (Pointer, Integer)) for part in types)


def _lower(request: Instruction, extract: Function) -> None:
    module, wanted = extract.module, extract.header
    passed = tuple(argument.type for argument in request.arguments)
    if not _is_address_to_address(FunctionType(request.type, passed)):
        message = f"'{request.call.callee_name}' must take one pointer and return one"
        raise Error(error(message, request.location))
    handle, handle_type = request.arguments[0], wanted.parameters[0].type
    if opcode := _cast_opcode(module, handle.type, handle_type):
        handle = Builder.before(request).cast(opcode, handle, handle_type, name="device.handle")

    cast, metadata = None, request.call.metadata
    if opcode := _cast_opcode(module, wanted.result, request.type):
        # Its operand is set below, once the call has the type that the cast takes.
        unset = Constant.poison(wanted.result)
        cast = Builder.after(request).cast(opcode, unset, request.type, name="device.address")
        request.replace_all_uses_with(cast)
        # Other attachments, such as `!range`, may not suit the call's new type.
        metadata = f", !dbg {place}" if (place := request.attachment("!dbg")) else ""
    call = request.call
    request.call = Call(
        callee=str(extract),
        type=wanted.value_type if wanted.variadic else wanted.result,
        arguments=(Parameter(handle_type, value=str(handle)),),
        result=call.result,
        opcode=call.opcode,
        convention=wanted.convention,
        bundles=call.bundles,
        successors=call.successors,
        metadata=metadata,
    )
    if cast:
        cast.operands[0] = request


def _extractor(module: Module) -> Function:
    declaration = f"declare ptr @{marks.EXTRACT_POINTER}(ptr)"
    extract = module.symbols.get(marks.EXTRACT_POINTER) or module.declare(declaration)
    if not isinstance(extract, Function) or not _is_address_to_address(extract.header.value_type):
        message = f"'{marks.EXTRACT_POINTER}' must take one pointer and return one"
        raise Error(error(message, extract.location))
    return extract


@dataclass(frozen=True)
class ResolveDevicePtr(Pass):
    """Turn each call of __irlink_resolve_device_ptr* into one of CUDA-Q's
    __nvqpp__device_extract_device_ptr, with the casts that its types need."""

    name: ClassVar[str] = "resolve-device-ptr"
    idempotent: ClassVar[bool] = True

    def future_callees(self, symbols: Collection[str]) -> Iterable[str]:
        is_requested = any(name.startswith(marks.RESOLVE_POINTER_PREFIX) for name in symbols)
        return [marks.EXTRACT_POINTER] if is_requested else []

    def apply(self, module: Module) -> None:
        graph = call_graph(module)
        requests = (f for f in module.functions if f.name.startswith(marks.RESOLVE_POINTER_PREFIX))
        sites = {function: calls for function in requests if (calls := graph.call_sites(function))}
        for calls in sites.values():
            for call in calls:
                _lower(call, _extractor(module))
        module.remove(*(f for f in sites if not f.is_definition and not module.users(f.name)))
