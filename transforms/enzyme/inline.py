"""Replaces Enzyme's calls by regions, so that the optimiser sees both sides of the call.

The optimiser keeps the *values* that a region computes, but a derivative also depends on where
each value comes from. So whatever Enzyme tells apart stays hidden behind the markers:

- Active arguments come from `begin`, which keeps `f(active x, const x)` apart.
- So do const pointers. Were they in plain view, what the body stores through one would be forwarded
  past the region, and its memory merged with the body's own, which is active.
- Local globals that the body may write are listed on `end`, lest they become registers.
- Tests of active values go through the opaque copies of `enzyme_guards`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from irlink.analysis import def_use
from irlink.analysis.call_graph import reached_from
from irlink.ir import old_control_flow as control_flow
from irlink.ir import values
from irlink.ir.block import Block
from irlink.ir.entities import Function, Variable
from irlink.ir.instruction import Instruction
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import Attributes
from irlink.ir.syntax.cursor import Cursor
from irlink.ir.syntax.headers import Binding, FunctionHeader, Parameter
from irlink.ir.syntax.types import PRIMITIVES, VOID, Integer, Pointer, Type
from irlink.support.demangle import describe
from irlink.support.diagnostics import emit, remark
from irlink.transforms.base import Pass

from . import call as enzyme_call
from . import inlined_metadata, region
from .call import Argument, Request, Unsupported
from .guards import Guards
from .mixed_pointers import const_pointers
from .obstacles import check_inlinable


def _cast_opcode(given: Type, wanted: Type) -> str | None:
    """What undoes C's promotion of a variadic argument, or a cast to `void *`."""
    if given == wanted:
        return None
    match given, wanted:
        case Integer(wide), Integer(narrow) if narrow == 1 or narrow < wide == 32:
            return "trunc"
        case Pointer(source), Pointer(target):
            return "bitcast" if source == target else "addrspacecast"
    if given == PRIMITIVES["double"] and str(wanted) in ("float", "half"):
        return "fptrunc"
    raise Unsupported(f"it passes '{given}' for a parameter of type '{wanted}'")


def _copy_of(callee: Function) -> Function:
    """A copy that is in no module's list, without dead blocks."""
    copy = Function(callee.module, callee.name, callee.text, "", -1)
    control_flow.prepare_for_edits(copy)
    control_flow.remove_unreachable_blocks(copy)
    if not copy.instructions("ret"):
        raise Unsupported(f"{describe(callee.name)} never returns")
    return copy


def _is_used_directly(module: Module, parameter: Parameter, argument: Argument) -> bool:
    if argument.activity != "const" or parameter.attributes.has("byval"):
        return False
    if not def_use.holds_pointer(module, parameter.type):
        return True
    value = argument.primal.value
    symbols = [module.symbols[name] for name in lexer.referenced_names(value)]
    return value[0] != "%" and all(
        isinstance(each, Function) or (isinstance(each, Variable) and each.header.is_constant)
        for each in symbols
    )


def _local_variables(callee: Function) -> list[Variable]:
    """The module's own mutable globals that the function, or any that it leads to, names."""
    seen = reached_from(callee.module, [callee.name])
    named = (each for each in callee.module.variables if each.name in seen)
    return [each for each in named if each.binding.is_local and not each.header.is_constant]


class _Inliner:
    """Makes one region. `body` is a copy of the callee, which this uses up."""

    def __init__(self, site: Instruction, body: Function, guards: Guards) -> None:
        self.site, self.body, self.caller = site, body, site.function
        self.module, self.guards = self.caller.module, guards
        self.taken = values.local_names(self.caller)
        self.location = inlined_metadata.location_of(site)
        self.debug = f", !dbg {self.location}" if self.location else ""

    def _emit(self, wanted: str, text: str) -> str:
        """Compute a value before the call."""
        name = values.fresh_local(self.taken, wanted)
        self.site.insert_before(f"{name} = {text}{self.debug}")
        return name

    def _converted(self, operand: Parameter, wanted: Type) -> Parameter:
        if opcode := _cast_opcode(operand.type, wanted):
            cast = self._emit("ad.argument", f"{opcode} {operand.type} {operand.value} to {wanted}")
            return Parameter(wanted, value=cast)
        return operand

    def _signature(self, parameters: list[Parameter]) -> FunctionHeader:
        # `allocsize` counts parameters, whose places change.
        attributes = self.body.attributes.without("allocsize")
        header = self.body.header._replace(parameters=tuple(parameters), binding=Binding())
        return header.declaration()._replace(attributes=attributes)

    def _open(self, request: Request) -> tuple[region.Markers, str]:
        """Emit `begin`, and put the body's values in the caller's terms. Gives the handle too."""
        names, passed = {}, []
        const = const_pointers(self.body, request)
        for parameter, argument in zip(self.body.header.parameters, request.arguments, strict=True):
            operands = (argument.primal, *argument.shadows)
            primal, *shadows = (self._converted(each, parameter.type) for each in operands)
            if _is_used_directly(self.module, parameter, argument):
                names[values.canonical(parameter.value)] = primal.value
            else:
                passed.append((parameter, Argument(argument.activity, primal, tuple(shadows))))
        passed.sort(key=lambda pair: pair[1].activity == "const")
        request = request._replace(arguments=tuple(argument for _, argument in passed))
        signature = self._signature([parameter for parameter, _ in passed])
        markers = region.Markers(self.caller, signature, request)

        begin = markers.begin()._replace(result_attributes=Attributes(("noundef",)))
        given = f"{begin.type} {self._emit('ad.begin', str(begin))}"
        handle = self._emit("ad.handle", f"extractvalue {given}, 0")
        inputs = []
        for index, (parameter, _) in enumerate(passed, 1):
            wanted = f"{lexer.name_of(parameter.value)}.in"
            inputs.append(self._emit(wanted, f"extractvalue {given}, {index}"))
            names[values.canonical(parameter.value)] = inputs[-1]
        for local in sorted(values.local_names(self.body) - names.keys()):
            names[local] = values.fresh_local(self.taken, f"{lexer.name_of(local)}.i")
        values.rename_locals(self.body, names)
        const[self.body] = {names.get(value, value) for value in const[self.body]}
        self.guards.guard_body(self.body, inputs, const, self.taken)
        return markers, handle

    def _hoist_variables(self) -> None:
        """Move small variables to the caller's entry, the only place where they become registers.

        Left in memory, `c ? x : table[i]` becomes a choice of pointers, one active and one not,
        which Enzyme gets wrong. Arrays with a variable index stay in the region.
        """
        instructions, entry, shapes = (
            self.body.instructions(),
            self.body.blocks[0],
            self.module.layout,
        )
        indexed = set()
        for each in self.body.instructions("getelementptr"):
            base, *indices = def_use.operation(each).operands
            indexed |= {base.value} if any(index.value[0] == "%" for index in indices) else set()
        steps = def_use.definitions(filter(def_use.is_address, instructions))
        indexed.update(def_use.used_by(def_use.dependencies(indexed, steps)))
        for alloca in [each for each in entry.instructions if each.opcode == "alloca"]:
            variable = def_use.operation(alloca)
            is_small = not variable.operands and shapes.fields(variable.type) is not None
            if is_small and def_use.name(alloca) not in indexed:
                self.caller.blocks[0].insert(0, alloca.text)
                # Or a value would seem to live on from one run of the region to the next.
                address = f"{def_use.result_type(alloca)} {alloca.result}"
                alloca.text = f"store {variable.type} undef, {address}"

    def _redirect_returns(self, after: Block) -> Parameter | None:
        type_, pairs = self.body.header.result, []
        for end in self.body.instructions("ret"):
            if type_ != VOID:
                cursor = Cursor(end.text, len("ret"))
                cursor.type()
                pairs.append((cursor.value(), end.block.label))
            location = end.attachment("!dbg")
            end.text = f"br label {after.label}" + (f", !dbg {location}" if location else "")
        if len(pairs) > 1:
            incoming = ", ".join(f"[ {value}, {label} ]" for value, label in pairs)
            return Parameter(type_, value=self._emit("ad.result", f"phi {type_} {incoming}"))
        return Parameter(type_, value=pairs[0][0]) if pairs else None

    def run(self, request: Request, written: list[Variable]) -> None:
        site, body, before = self.site, self.body, self.site.block
        markers, handle = self._open(request)
        inlined_metadata.adopt_metadata(body, self.location)
        self._hoist_variables()
        for each in body.calls():
            if each.call.tail in ("tail", "musttail"):  # it may now reach the caller's stack
                each.call = each.call._replace(tail="")
        label = values.fresh_local(self.taken, "ad.end")
        after = control_flow.split_block(before, before.instructions.index(site), label)
        before.terminator.text = f"br label {body.blocks[0].label}"
        result = self._redirect_returns(after)
        listed = list(map(enzyme_call.address_of, written))
        end = markers.end(site.call.function_type.result, handle, result, listed)
        site.call = end._replace(result=site.result, metadata=self.debug)

        for block in body.blocks:
            block.function, block.leading = self.caller, "\n\n"
            for each in block.instructions:
                each.offset, each.leading = site.offset, "\n  "
        index = self.caller.blocks.index(after)
        self.caller.blocks[index:index] = body.blocks
        self.caller.update(personality=self.caller.header.personality or body.header.personality)


def _inline(site: Instruction, guards: Guards) -> None:
    """Raises `Unsupported` before it changes anything."""
    caller = site.function
    callee, request = enzyme_call.read_call(site)
    check_inlinable(site, callee)
    for parameter, argument in zip(callee.header.parameters, request.arguments, strict=True):
        for operand in (argument.primal, *argument.shadows):
            _cast_opcode(operand.type, parameter.type)
    body = _copy_of(callee)

    control_flow.prepare_for_edits(caller)
    if site.opcode == "invoke":  # as Enzyme itself does
        control_flow.forget_unwinding(site)
    _Inliner(site, body, guards).run(enzyme_call.read_call(site)[1], _local_variables(callee))
    if callee.attributes.has("optnone"):  # as at -O0, where the region would be of no use
        caller.remove_attributes("optnone")
    emit(remark(f"made a region of {describe(callee.name)}", site.location))


def _tidy(caller: Function) -> None:
    """Remove landing pads that nothing reaches now, and loads of markers, which are undefined."""
    control_flow.remove_unreachable_blocks(caller)
    operands = enzyme_call.Operands(caller)
    def_use.remove_unused(
        caller, lambda each: each.opcode != "alloca" and bool(operands.marker(each.result))
    )
    def_use.forget_lost_values(caller)


@dataclass(frozen=True)
class InlineEnzymeRegions(Pass):
    """Replace each call of __enzyme_autodiff or __enzyme_fwddiff with the differentiated
    function's body between two markers, for the optimiser to work on."""

    name: ClassVar[str] = "inline-enzyme-regions"

    def apply(self, module: Module) -> None:
        entries = [
            function.name for function in module.functions if enzyme_call.mode_of(function.name)
        ]
        finished: dict[Function, bool] = {}
        called, guards = set(), Guards(module)

        def visit(caller: Function) -> None:
            """Callees first, so that a derivative of a derivative becomes a region in a region."""
            finished[caller], is_changed = False, False
            for site in list(caller.calls(*entries)):
                called.add(site.call.callee_name)
                try:
                    callee, _ = enzyme_call.read_call(site)
                    if callee not in finished:
                        visit(callee)
                    if not finished[callee]:
                        raise Unsupported(f"{describe(callee.name)} differentiates itself")
                    _inline(site, guards)
                    is_changed = True
                except Unsupported as reason:
                    emit(remark(f"this Enzyme call is left as it is: {reason}", site.location))
            if is_changed:
                _tidy(caller)
            finished[caller] = True

        for function in module.definitions if entries else ():
            if function not in finished:
                visit(function)
        guards.guard_helpers()
        unused = (module.symbols[n] for n in entries if n in called and not module.users(n))
        module.remove(*(each for each in unused if not each.is_definition))
