"""Replaces Enzyme's calls by regions, so that the optimiser sees both sides of the call.

The optimiser keeps the *values* that a region computes, but a derivative also depends on where
each value comes from. So whatever Enzyme tells apart stays hidden behind the markers:

- Active arguments come from `begin`, which keeps `f(active x, const x)` apart.
- So do const pointers. Were they in plain view, what the body stores through one would be forwarded
  past the region, and its memory merged with the body's own, which is active.
- Local globals that the body may write are listed on `end`, lest they become registers.
- Tests of active values go through the opaque copies of `guards`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from irlink.analysis import call_graph, dependencies
from irlink.ir import (
    VOID,
    Argument,
    Block,
    Builder,
    Constant,
    Function,
    Instruction,
    Integer,
    Module,
    Pointer,
    Type,
    Value,
    Variable,
)
from irlink.ir.cloning import copy_blocks
from irlink.ir.control_flow import forget_unwinding
from irlink.ir.syntax import lexer
from irlink.ir.syntax.headers import Binding, FunctionHeader
from irlink.ir.value import Local
from irlink.support.demangle import describe
from irlink.support.diagnostics import emit, remark
from irlink.transforms.base import Pass

from .call import Input, Operand, Request, Unsupported, marker_of, mode_of, read_call, replace_call
from .guards import Guards
from .inlined_metadata import adopt_metadata
from .obstacles import check_inlinable
from .queries import forget_tail_calls, gives_pointer, instructions_in, is_address, remove_unused
from .region import Markers

_LEFT = "this Enzyme call is left as it is"


def _cast_opcode(given: Type, wanted: Type) -> str | None:
    """What undoes C's promotion of a variadic argument, or a cast to `void *`."""
    if given == wanted:
        return None
    match given, wanted:
        case Integer(wide), Integer(narrow) if narrow == 1 or narrow < wide == 32:
            return "trunc"
        case Pointer(source), Pointer(target):
            return "bitcast" if source == target else "addrspacecast"
    if str(given) == "double" and str(wanted) in ("float", "half"):
        return "fptrunc"
    raise Unsupported(f"it passes '{given}' for a parameter of type '{wanted}'")


def _converted(builder: Builder, given: Input, wanted: Type) -> Input:
    def convert(operand: Operand) -> Operand:
        if opcode := _cast_opcode(operand.type, wanted):
            return Operand(builder.cast(opcode, operand.value, wanted, name="ad.argument"))
        return operand

    return Input(given.activity, convert(given.primal), tuple(map(convert, given.shadows)))


def _is_used_directly(argument: Argument, given: Input) -> bool:
    if given.activity != "const" or argument.attributes.has("byval"):
        return False
    if not gives_pointer(argument):
        return True
    value, symbols = given.primal.value, argument.function.module.symbols
    return not isinstance(value, Local) and all(
        isinstance(symbol, Function) or (isinstance(symbol, Variable) and symbol.header.is_constant)
        for symbol in map(symbols.get, lexer.referenced_names(str(value)))
    )


def _local_variables(callee: Function) -> list[Variable]:
    """The module's own mutable globals that the function, or any that it leads to, names."""
    reached = call_graph(callee.module).reachable(callee)
    variables = (symbol for symbol in reached if isinstance(symbol, Variable))
    return [found for found in variables if found.binding.is_local and not found.header.is_constant]


def _signature(callee: Function, arguments: list[Argument]) -> FunctionHeader:
    parameters = tuple(argument.parameter for argument in arguments)
    header = callee.header._replace(parameters=parameters, binding=Binding())
    # `allocsize` counts parameters, whose places change.
    return header.declaration()._replace(attributes=callee.attributes.without("allocsize"))


def _hoist_variables(blocks: list[Block]) -> None:
    """Move small variables to the caller's entry, the only place where they become registers.

    Left in memory, `c ? x : table[i]` becomes a choice of pointers, one active and one not,
    which Enzyme gets wrong. Arrays with a variable index stay in the region.
    """
    caller = blocks[0].function
    bases = [
        step.pointer
        for step in instructions_in(blocks)
        if step.opcode == "getelementptr" and any(isinstance(i, Local) for i in step.operands[1:])
    ]
    indexed = set(dependencies(bases, lambda step: step.opcode == "alloca" or is_address(step)))
    for alloca in list(blocks[0].instructions):
        type_ = alloca.element_type
        if type_ is None or alloca.opcode != "alloca" or alloca.operands or alloca in indexed:
            continue
        if caller.module.layout.fields(type_) is not None:
            # Or a value would seem to live on from one run of the region to the next.
            Builder.after(alloca).store(Constant(type_, "undef"), alloca)
            alloca.move_before(caller.blocks[0].instructions[0])


def _redirect_returns(blocks: list[Block], after: Block, type_: Type) -> Value | None:
    """Gives what they returned."""
    pairs = []
    for end in (block.terminator for block in blocks):
        if end.opcode == "ret":
            pairs += [(value, end.block) for value in end.operands]
            Builder.before(end).br(after)
            end.remove()
    if len(pairs) > 1:
        return Builder.at_start(after).phi(type_, pairs, name="ad.result")
    return None if type_ == VOID else pairs[0][0]


def _make_region(site: Instruction, callee: Function, request: Request, guards: Guards) -> None:
    caller, builder = site.function, Builder.before(site)
    values: dict[Value, Value] = {}
    passed: dict[Argument, Input] = {}
    for argument, given in zip(callee.arguments, request.inputs, strict=True):
        converted = _converted(builder, given, argument.type)
        if _is_used_directly(argument, converted):
            values[argument] = converted.primal.value
        else:
            passed[argument] = converted
    arguments = sorted(passed, key=lambda argument: passed[argument].activity == "const")
    hidden = request._replace(inputs=tuple(passed[argument] for argument in arguments))
    markers = Markers(caller, _signature(callee, arguments), hidden)
    begin = builder.emit(str(markers.begin()), "ad.begin")
    handle = builder.extractvalue(begin, 0, name="ad.handle")
    for index, argument in enumerate(arguments, 1):
        values[argument] = builder.extractvalue(begin, index, name=f"{argument.name or 'v'}.in")

    before = site.block
    after = before.split_before(site, "ad.end")
    copies = copy_blocks(callee.blocks, before, values, suffix=".i")
    blocks = [copy for copy in copies.values() if isinstance(copy, Block)]
    before.terminator.operands[0] = blocks[0]
    forget_tail_calls(blocks)  # they may now reach the caller's stack
    adopt_metadata(instructions_in(blocks), callee, site)
    guards.guard_body(callee, request, arguments, copies)
    _hoist_variables(blocks)
    result = _redirect_returns(blocks, after, callee.header.result)
    replace_call(site, markers.end(site.type, handle, result, _local_variables(callee)))


def _inline(site: Instruction, callee: Function, request: Request, guards: Guards) -> None:
    """Raises `Unsupported` before it changes anything."""
    caller = site.function
    check_inlinable(site, callee)
    for argument, given in zip(callee.arguments, request.inputs, strict=True):
        for operand in (given.primal, *given.shadows):
            _cast_opcode(operand.type, argument.type)

    if site.opcode == "invoke":  # as Enzyme itself does
        forget_unwinding(site)
    _make_region(site, callee, request, guards)
    caller.update(personality=caller.header.personality or callee.header.personality)
    if callee.attributes.has("optnone"):  # as at -O0, where the region would be of no use
        caller.remove_attributes("optnone")


def _tidy(caller: Function) -> None:
    """Remove the blocks that nothing reaches now, and loads of markers, which are undefined."""
    caller.remove_unreachable_blocks()
    remove_unused(filter(marker_of, caller.instructions()))


@dataclass(frozen=True)
class InlineEnzymeRegions(Pass):
    """Replace each call of __enzyme_autodiff or __enzyme_fwddiff with the differentiated
    function's body between two markers, for the optimiser to work on."""

    name: ClassVar[str] = "inline-enzyme-regions"

    def apply(self, module: Module) -> None:
        entries = [function.name for function in module.functions if mode_of(function.name)]
        finished: dict[Function, bool] = {}
        called, guards = set[str | None](), Guards(module)

        def visit(caller: Function) -> None:
            """Callees first, so that a derivative of a derivative becomes a region in a region."""
            finished[caller] = False
            sites = caller.calls(*entries)
            called.update(site.call.callee_name for site in sites)
            # All are read before any edit, which would drop what is known of the caller.
            requests, outcomes = {}, {}
            for site in sites:
                try:
                    callee, request = read_call(site)
                    if callee not in finished:
                        visit(callee)
                    if not finished[callee]:
                        raise Unsupported(f"{describe(callee.name)} differentiates itself")
                    requests[site] = callee, request
                except Unsupported as reason:
                    outcomes[site] = f"{_LEFT}: {reason}"
            is_changed = False
            # The last first, so that cutting a block at a site moves only what is before the next.
            for site, (callee, request) in reversed(requests.items()):
                try:
                    _inline(site, callee, request, guards)
                    outcomes[site], is_changed = f"made a region of {describe(callee.name)}", True
                except Unsupported as reason:
                    outcomes[site] = f"{_LEFT}: {reason}"
            for site in sites:
                emit(remark(outcomes[site], site.location))
            if is_changed:
                _tidy(caller)
            finished[caller] = True

        for function in module.definitions if entries else ():
            if function not in finished:
                visit(function)
        guards.guard_helpers()
        unused = (module.symbols[n] for n in entries if n in called and not module.users(n))
        module.remove(*(entry for entry in unused if not entry.is_definition))
