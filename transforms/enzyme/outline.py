"""Turns regions back into functions and calls of Enzyme.

A region's blocks are copied to a new function, and the caller loses those that it can no longer
reach. Then the values that crossed the boundary are settled. Smaller regions go first, which puts
an inner region before the one around it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from irlink.analysis import def_use
from irlink.ir import old_control_flow as control_flow
from irlink.ir import values
from irlink.ir.block import Block
from irlink.ir.debug_info import clone_debug_info
from irlink.ir.entities import Function
from irlink.ir.instruction import Instruction
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.headers import Binding, FunctionHeader, Parameter
from irlink.ir.syntax.types import VOID
from irlink.support.demangle import describe
from irlink.support.diagnostics import Diagnostic, Error, checkpoint, emit, error, remark
from irlink.transforms.base import Pass

from . import call as enzyme_call
from . import region as enzyme_region
from .boundary import Captures, Escapes
from .call import Argument
from .extent import checked_interior, cut, interior
from .guards import remove_guards
from .inlined_metadata import subprogram
from .mixed_pointers import mixes_pointers
from .region import BEGIN, CALLEE, END, OPAQUE, Region

_SUFFIXES = {"reverse": "_to_diff", "forward": "_to_fwddiff"}
# Promises that a new pointer parameter may break.
_MEMORY_ATTRIBUTES = (
    *("memory", "readnone", "readonly", "writeonly", "speculatable"),
    *("argmemonly", "inaccessiblememonly", "inaccessiblemem_or_argmemonly"),
)


def _substitute(function: Function, replacements: dict[str, str]) -> None:
    for each in function.instructions() if replacements else ():
        if not replacements.keys().isdisjoint(def_use.uses(each)):
            values.replace_uses(each, replacements)


def _refuse_indirect_shadows(region: Region, inside: list[Instruction]) -> None:
    attributes = def_use.call_attributes(region.end)
    limits = attributes.only(_MEMORY_ATTRIBUTES)
    active = def_use.dependents(inside, [def_use.name(region.begin)]) if limits else set()
    module = region.end.function.module
    for load in (each for each in inside if each.opcode == "load"):
        is_active = def_use.name(load) in active
        if is_active and def_use.holds_pointer(module, def_use.result_type(load)):
            message = f"'{limits[0]}' on this marker hides the shadows behind a loaded pointer"
            note = "if the region has been optimised its gradient may be wrong; drop the attribute"
            raise Error(error(message, region.end.location, note))


def _copy_blocks(blocks: list[Block], name: str, region: Region) -> tuple[Function, Block]:
    """A function with these blocks and as yet no parameters, and its block that returns."""
    caller, tail = region.end.function, values.canonical(region.end.block.label)
    text = "".join(block.text for block in blocks).lstrip("\n")
    body = caller.module.add_function(
        f"define void {lexer.spell('@', name)}() {{\n{text}\n}}", after=caller
    )
    exit_ = next(block for block in body.blocks if tail in block.successor_labels)
    exit_.terminator.text = f"ret {region.result or 'void'}"
    control_flow.remove_unreachable_blocks(body)
    return body, exit_


def _take_parameters(region: Region, body: Function, taken: set[str]) -> list[Parameter]:
    """Replace what `begin` handed out by parameters, with the attributes on record."""
    primals = [Parameter(argument.primal.type) for argument in region.request.arguments]
    parameters = list(region.signature.parameters if region.signature else primals)
    names, replacements = {0: "0"}, {}  # the handle has no value
    given = def_use.name(region.begin)
    for each in body.instructions("extractvalue"):
        extraction = def_use.operation(each)
        if extraction.operands[0].value != given:
            continue
        index, *path = extraction.indices
        if path:
            whole = names.setdefault(index, values.fresh_local(taken, "ad.argument"))
            indices = ", ".join(map(str, path))
            each.text = f"{each.result} = extractvalue {primals[index - 1].type} {whole}, {indices}"
        else:
            replacements[def_use.name(each)] = names.setdefault(index, def_use.name(each))
            each.remove()
    _substitute(body, replacements)
    return [
        parameter._replace(value=names.get(index) or values.fresh_local(taken, "ad.unused"))
        for index, parameter in enumerate(parameters, 1)
    ]


def _gather_allocas(body: Function) -> None:
    """Move fixed allocas to the entry block, where Enzyme and the optimiser look for them."""
    by_label, entry = control_flow.blocks_by_label(body), body.blocks[0]
    for block in body.blocks[1:]:
        fixed = [i for i in block.instructions if i.opcode == "alloca" and not values.uses(i)]
        onward = (control_flow.reachable(by_label[label]) for label in block.successor_labels)
        if fixed and not any(block in blocks for blocks in onward):
            for alloca in reversed(fixed):
                alloca.remove()
                entry.insert(0, alloca.text)


def _finish(
    region: Region, body: Function, own: list[Parameter], captures: list[Parameter]
) -> None:
    module, caller = body.module, region.end.function
    header = region.signature or FunctionHeader("", region.result.type if region.result else VOID)
    attributes = module.expand(header.attributes)
    if any(def_use.holds_pointer(module, each.type) for each in captures):
        attributes = attributes.without(*_MEMORY_ATTRIBUTES)
    scope = subprogram(caller)
    header = header._replace(
        name=body.name,
        parameters=(*own, *captures),
        is_definition=True,
        binding=Binding("private"),
        attributes=module.group(attributes),
        personality=caller.header.personality if body.instructions("invoke", "resume") else "",
        gc=caller.header.gc,
        metadata=(("!dbg", scope),) if scope else (),
    )
    body.update(**header._asdict())
    for each in body.calls():
        if each.call.tail == "tail":  # what was the caller's argument may now be a 'byval' copy
            each.call = each.call._replace(tail="")
    _gather_allocas(body)
    def_use.forget_lost_values(body)
    clone_debug_info(body)
    if scope and (copy := subprogram(body)) and copy != scope:
        node = module.metadata[copy].with_field("name", lexer.quote(body.name))
        module.metadata[copy] = node.with_field("linkageName", None).with_field("declaration", None)


def _outline(region: Region, name: str) -> None:
    caller, begin, end = region.begin.function, region.begin, region.end
    blocks = checked_interior(region)
    taken = values.local_names(caller)
    body, exit_ = _copy_blocks(blocks, caller.module.fresh_name(name), region)
    begin.block.terminator.text = f"br label {end.block.label}"
    control_flow.remove_unreachable_blocks(caller)
    kept = set(caller.blocks)
    inside = [each for block in blocks if block not in kept for each in block.instructions]
    _refuse_indirect_shadows(region, inside)
    Escapes(region, inside).repair(body, exit_, taken)

    parameters = _take_parameters(region, body, taken)
    boundary = Captures(region, body, parameters)
    captures = boundary.settle()
    _finish(region, body, parameters, captures)

    arguments = (*region.request.arguments, *(Argument("const", each) for each in captures))
    request = region.request._replace(arguments=arguments)
    if "runtime_activity" not in request.flags and mixes_pointers(body, request):
        request = request._replace(flags=(*request.flags, "runtime_activity"))
        message = "a pointer here may be active or const, so 'enzyme_runtime_activity' is added"
        emit(remark(message, end.location))
    call = enzyme_call.write_call(body, request, end.call.function_type.result)
    location = end.attachment("!dbg")
    end.call = call._replace(result=end.result, metadata=f", !dbg {location}" if location else "")
    begin.remove()
    control_flow.join_blocks(begin.block, end.block)
    boundary.remove_sunk_values()
    def_use.forget_lost_values(caller)
    emit(remark(f"outlined a region as {describe(body.name)}", end.location))


def _prepare(function: Function) -> list[Region]:
    control_flow.prepare_for_edits(function)
    control_flow.remove_unreachable_blocks(function)
    regions, taken = enzyme_region.find_regions(function), values.local_names(function)
    for region in regions:
        cut(region, taken)
    return regions


def _names(regions: list[Region]) -> dict[Instruction, str]:
    """The name for each `begin`: one count over the module, reverse regions first."""
    names = {}
    for number, region in enumerate(sorted(regions, key=lambda r: r.request.mode != "reverse")):
        caller = region.begin.function.name.removeprefix(lexer.UNNAMED)
        names[region.begin] = f"{caller}{_SUFFIXES[region.request.mode]}{number}"
    return names


def _remove_declarations(module: Module, markers: list[Function]) -> None:
    """Remove the markers, and the attribute groups that only they had."""
    if users := module.users(*(marker.name for marker in markers)):
        raise Error(error("this uses a region's marker other than by a call", users[0].location))
    module.remove(*markers)
    groups = {group for marker in markers for group in marker.header.attributes}
    for symbol in module.symbols.values():
        if any(group in symbol.text for group in groups):
            groups.difference_update(lexer.tokenize(symbol.text))
    module.remove(*(module.attribute_groups[g] for g in groups if g in module.attribute_groups))


@dataclass(frozen=True)
class OutlineEnzymeRegions(Pass):
    """Turn each region of inline-enzyme-regions back into a private function and an Enzyme call."""

    name: ClassVar[str] = "outline-enzyme-regions"
    idempotent: ClassVar[bool] = True

    def apply(self, module: Module) -> None:
        declared = [
            function
            for function in module.functions
            if any(enzyme_region.has_role(function.name, r) for r in (BEGIN, END, CALLEE, OPAQUE))
            and not function.is_definition
        ]
        if any(enzyme_region.has_role(function.name, OPAQUE) for function in declared):
            remove_guards(module)
        regions: list[Region] = []
        faults: list[Diagnostic] = []
        for function in module.definitions if declared else ():
            try:
                if enzyme_region.markers(function, BEGIN, END):
                    regions += _prepare(function)
            except Error as fault:
                faults += fault.diagnostics
        names, failed = _names(regions), set()
        for region in sorted(regions, key=lambda each: len(interior(each))):
            try:
                if region.begin.function not in failed:
                    _outline(region, names[region.begin])
            except Error as fault:
                faults += fault.diagnostics
                failed.add(region.begin.function)
        checkpoint(faults)
        if declared:
            _remove_declarations(module, declared)
