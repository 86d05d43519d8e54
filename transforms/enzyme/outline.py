"""Turns regions back into functions and calls of Enzyme.

A region's blocks are detached from the caller's control flow, the values that cross the boundary
are settled, and then the blocks move to a new function. Smaller regions go first, which puts an
inner region before the one around it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from irlink.analysis import call_attributes, dependents, loops
from irlink.ir import VOID, Block, Builder, Constant, Function, Instruction, Module
from irlink.ir.cloning import copy_blocks
from irlink.ir.control_flow import join_blocks, remove_blocks
from irlink.ir.debug_info import clone_debug_info
from irlink.ir.syntax import lexer
from irlink.ir.syntax.headers import Binding, FunctionHeader, Parameter
from irlink.ir.value import Local
from irlink.support.demangle import describe
from irlink.support.diagnostics import Diagnostic, Error, checkpoint, emit, error, remark
from irlink.transforms.base import Pass

from .boundary import Captures, Escapes
from .call import Input, Operand, replace_call, write_call
from .extent import cut, detach, interior
from .guards import remove_guards
from .inlined_metadata import subprogram
from .pointer_kinds import mixes_pointers
from .queries import forget_tail_calls, gives_pointer, instructions_in, locals_used
from .region import (
    BEGIN,
    CALLEE,
    END,
    HANDLE,
    OPAQUE,
    Region,
    find_regions,
    has_role,
    markers,
    read_region,
)

_SUFFIXES = {"reverse": "_to_diff", "forward": "_to_fwddiff"}
# Promises that a new pointer parameter may break.
_MEMORY_ATTRIBUTES = (
    "argmemonly",
    "inaccessiblemem_or_argmemonly",
    "inaccessiblememonly",
    "memory",
    "readnone",
    "readonly",
    "speculatable",
    "writeonly",
)


def _refuse_indirect_shadows(region: Region, blocks: list[Block]) -> None:
    limits = call_attributes(region.end).only(_MEMORY_ATTRIBUTES)
    active = dependents([region.begin]) if limits else set()
    for load in instructions_in(blocks):
        if load.opcode == "load" and load in active and gives_pointer(load):
            message = f"'{limits[0]}' on this marker hides the shadows behind a loaded pointer"
            note = "if the region has been optimised its gradient may be wrong; drop the attribute"
            raise Error(error(message, region.end.location, note))


def _gather_inputs(region: Region, first: Block) -> list[Instruction]:
    """Leave just one `extractvalue` for each argument of `begin`, and none for the handle."""
    begin, old = region.begin, region.begin.users
    plain = {user.indices[0]: user for user in old if len(user.indices) == 1}
    inputs = [
        plain.get(index) or Builder.at_start(first).extractvalue(begin, index, name="ad.input")
        for index in range(1, len(region.request.inputs) + 1)
    ]
    for extraction in old:
        if extraction not in inputs:
            index, *path = extraction.indices
            whole = inputs[index - 1] if index else Constant.zero(HANDLE)
            part = Builder.before(extraction).extractvalue(whole, *path) if path else whole
            extraction.replace_all_uses_with(part)
            extraction.remove()
    return inputs


def _gather_allocas(body: Function) -> None:
    """Move fixed allocas to the entry block, where Enzyme and the optimiser look for them."""
    nest, entry = loops(body), body.blocks[0]
    later = [alloca for alloca in body.instructions("alloca") if alloca.block is not entry]
    fixed = [
        alloca for alloca in later if not (locals_used(alloca) or nest.may_repeat(alloca.block))
    ]
    for alloca in reversed(fixed):
        alloca.move_before(entry.instructions[0])


def _header(region: Region, name: str, captures: list[Local], unwinds: bool) -> FunctionHeader:
    """With the attributes on record, and as yet no names for the parameters."""
    caller, module = region.end.function, region.end.function.module
    plain = tuple(Parameter(given.primal.type) for given in region.request.inputs)
    result = region.result.type if region.result else VOID
    header = region.signature or FunctionHeader("", result, plain)
    attributes = module.expand(header.attributes)
    if any(map(gives_pointer, captures)):
        attributes = attributes.without(*_MEMORY_ATTRIBUTES)
    scope = subprogram(caller)
    return header._replace(
        name=module.fresh_name(name),
        parameters=(*header.parameters, *(Parameter(value.type) for value in captures)),
        is_definition=True,
        binding=Binding("private"),
        attributes=module.group(attributes),
        personality=caller.header.personality if unwinds else "",
        gc=caller.header.gc,
        metadata=(("!dbg", scope),) if scope else (),
    )


def _extract(blocks: list[Block], header: FunctionHeader, passed: list[Local]) -> Function:
    """Move the blocks to a new function, in which its parameters stand for `passed`."""
    caller, module = blocks[0].function, blocks[0].function.module
    pairs = zip(header.parameters, passed, strict=True)
    named = tuple(p._replace(value=str(v) if v.name else "") for p, v in pairs)
    text = f"{header._replace(parameters=named)} {{\n  unreachable\n}}"
    body = module.add_function(text, after=caller)
    placeholder = body.blocks[0]
    copy_blocks(blocks, placeholder, dict(zip(passed, body.arguments, strict=True)))
    placeholder.remove()
    body.blocks[0].leading = "\n"
    remove_blocks(caller, blocks)

    forget_tail_calls(body.blocks)  # what was the caller's argument may now be a 'byval' copy
    _gather_allocas(body)
    clone_debug_info(body)
    if (copy := subprogram(body)) and copy != subprogram(caller):
        node = module.metadata[copy].with_field("name", lexer.quote(body.name))
        module.metadata[copy] = node.with_field("linkageName", None).with_field("declaration", None)
    return body


def _outline(begin: Instruction, end: Instruction, name: str) -> None:
    region = read_region(begin, end)  # outlining another may have changed its operands
    blocks = detach(region)
    _refuse_indirect_shadows(region, blocks)
    Escapes(region, blocks).repair()
    request = read_region(begin, end).request  # a shadow may have been computed again

    inputs = _gather_inputs(region, blocks[0])
    boundary = Captures(region, blocks, inputs)
    captures = boundary.settle()
    unwinds = any(block.terminator.opcode in ("invoke", "resume") for block in blocks)
    body = _extract(blocks, _header(region, name, captures, unwinds), [*inputs, *captures])

    captured = [Input("const", Operand(value)) for value in captures]
    request = request._replace(inputs=(*request.inputs, *captured))
    if "runtime_activity" not in request.flags and mixes_pointers(body, request):
        request = request._replace(flags=(*request.flags, "runtime_activity"))
        message = "a pointer here may be active or const, so 'enzyme_runtime_activity' is added"
        emit(remark(message, end.location))
    replace_call(end, write_call(body, request, end.type))
    head = begin.block
    begin.remove()
    join_blocks(head, end.block)
    boundary.remove_sunk_values()
    emit(remark(f"outlined a region as {describe(body.name)}", end.location))


def _prepare(function: Function) -> list[Region]:
    function.remove_unreachable_blocks()
    regions = find_regions(function)
    for region in reversed(regions):  # so that each cut moves little
        cut(region)
    return regions


def _names(regions: list[Region]) -> dict[Instruction, str]:
    """The name for each `begin`: one count over the module, reverse regions first."""
    names = {}
    for number, region in enumerate(sorted(regions, key=lambda r: r.request.mode != "reverse")):
        caller = region.begin.function.name.removeprefix(lexer.UNNAMED)
        names[region.begin] = f"{caller}{_SUFFIXES[region.request.mode]}{number}"
    return names


def _remove_declarations(module: Module, declared: list[Function]) -> None:
    """Remove the markers, and the attribute groups that only they had."""
    if users := module.users(*(marker.name for marker in declared)):
        raise Error(error("this uses a region's marker other than by a call", users[0].location))
    module.remove(*declared)
    groups = {group for marker in declared for group in marker.header.attributes}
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
            if any(has_role(function.name, r) for r in (BEGIN, END, CALLEE, OPAQUE))
            and not function.is_definition
        ]
        if any(has_role(function.name, OPAQUE) for function in declared):
            remove_guards(module)
        regions: list[Region] = []
        faults: list[Diagnostic] = []
        for function in module.definitions if declared else ():
            try:
                if markers(function, BEGIN, END):
                    regions += _prepare(function)
            except Error as fault:
                faults += fault.diagnostics
        names, failed = _names(regions), set()
        for region in sorted(regions, key=lambda region: len(interior(region))):
            try:
                if region.begin.function not in failed:
                    _outline(region.begin, region.end, names[region.begin])
            except Error as fault:
                faults += fault.diagnostics
                failed.add(region.begin.function)
        checkpoint(faults)
        if declared:
            _remove_declarations(module, declared)
