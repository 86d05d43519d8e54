"""Lowers requests for the address behind a CUDA-Q device pointer."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import ClassVar

from irlink.ir import marks, values
from irlink.ir.block import Block
from irlink.ir.entities import Function
from irlink.ir.instruction import Instruction
from irlink.ir.module import Module
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.headers import Parameter
from irlink.ir.syntax.types import FunctionType, Integer, Pointer, Type
from irlink.support.diagnostics import Error, error

from .base import Pass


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


def _place_after(instruction: Instruction, text: str, taken: set[str]) -> None:
    """An `invoke` ends its block, so what follows it needs a block on the way to its successor."""
    if instruction.opcode == "call":
        instruction.insert_after(text)
        return
    function, block = instruction.function, instruction.block
    successor = block.successor_labels[0]
    between = Block(function, values.fresh_local(taken, "device.resolved"))
    between.append(text)
    between.append(f"br label {successor}")
    function.blocks.insert(function.blocks.index(block) + 1, between)
    values.replace_uses(instruction, {successor: between.label})
    for phi in function.instructions("phi"):
        if values.canonical(phi.block.label) == successor:
            values.replace_uses(phi, {values.canonical(block.label): between.label})


def _location(instruction: Instruction) -> str:
    """Other attachments, such as `!range`, may not suit the call's new type."""
    place = instruction.attachment("!dbg")
    return f", !dbg {place}" if place else ""


def _is_address_to_address(type_: FunctionType) -> bool:
    types = (type_.result, *type_.parameters)
    return len(types) == 2 and all(isinstance(each, (Pointer, Integer)) for each in types)


def _lower(instruction: Instruction, extract: Function, taken: set[str]) -> None:
    module, call, wanted = extract.module, instruction.call, extract.header
    result_type = call.function_type.result
    passed = tuple(argument.type for argument in call.arguments)
    if not _is_address_to_address(FunctionType(result_type, passed)):
        message = f"'{call.callee_name}' must take one pointer and return one"
        raise Error(error(message, instruction.location))
    (given_type, _, given), parameter_type = call.arguments[0], wanted.parameters[0].type
    if opcode := _cast_opcode(module, given_type, parameter_type):
        handle = values.fresh_local(taken, "device.handle")
        instruction.insert_before(f"{handle} = {opcode} {given_type} {given} to {parameter_type}")
        given = handle
    opcode = _cast_opcode(module, wanted.result, result_type)
    address = values.fresh_local(taken, "device.address") if opcode else call.result
    instruction.call = Call(
        extract.reference,
        wanted.value_type if wanted.variadic else wanted.result,
        (Parameter(parameter_type, value=given),),
        result=address,
        opcode=call.opcode,
        convention=wanted.convention,
        bundles=call.bundles,
        successors=call.successors,
        metadata=call.metadata if opcode is None else _location(instruction),
    )
    if opcode:
        cast = f"{opcode} {wanted.result} {address} to {result_type}"
        _place_after(instruction, f"{call.result} = {cast}" if call.result else cast, taken)


def _extractor(module: Module) -> Function:
    address = module.pointer_to(Integer(8))
    extract = module.declare(f"declare {address} @{marks.EXTRACT_POINTER}({address})")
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
        requests = [f for f in module.functions if f.name.startswith(marks.RESOLVE_POINTER_PREFIX)]
        lowered = set()
        for function in module.definitions if requests else ():
            calls = list(function.calls(*(request.name for request in requests)))
            if any(call.opcode != "call" for call in calls):
                values.name_values(function)
            taken = values.local_names(function) if calls else set()
            for call in calls:
                lowered.add(call.call.callee_name)
                _lower(call, _extractor(module), taken)
        module.remove(
            *(
                f
                for f in requests
                if f.name in lowered and not f.is_definition and not module.users(f.name)
            )
        )
