"""Copies a function under a set of facts, and makes a call of it into a call of the copy.

The copy keeps every parameter, so a call changes little. A scope is different: the optimiser
undoes a cast to an address space and back, so only a parameter's type can carry one. A pointer
parameter is retyped, and each scoped pointer inside an aggregate or a descriptor is passed once
more, after the other arguments.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from irlink.analysis.constants import Cell, Contents, Known
from irlink.analysis.effects import Program
from irlink.analysis.known_values import Values
from irlink.analysis.objects import promised
from irlink.analysis.pointer_flow import Flow
from irlink.ir import values
from irlink.ir.debug_info import clone_debug_info
from irlink.ir.entities import Function
from irlink.ir.instruction import Instruction
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import string_attribute
from irlink.ir.syntax.headers import Parameter
from irlink.ir.syntax.operations import Operand, Path, standard
from irlink.ir.syntax.types import FunctionType, Integer, Pointer, Type

from .facts import Facts

# Address 0 may be valid in a scope, and the result no longer has the parameter's type.
_GENERIC_ONLY = ("nonnull", "returned", "dereferenceable_or_null")
# With one more pointer parameter, what counts as an argument's memory changes.
_MEMORY_CLAIMS = ("memory", "argmemonly", "inaccessiblemem_or_argmemonly")


def _in_scope(generic: Type, scope: int) -> Pointer:
    return Pointer(scope, generic.pointee if isinstance(generic, Pointer) else None)


def _cell_type(program: Program) -> Pointer:
    return program.module.pointer_to(Integer(8))


def _indices(path: Path) -> str:
    return ", ".join(map(str, path))


def _spelled(program: Program, known: Known, type_: Type) -> str:
    """A constant or a function as a value of this type, or "" if it is neither."""
    if known.text or not known.base.startswith("@") or known.offset != 0 or known.scope:
        return known.text
    function = program.module.function(lexer.name_of(known.base))
    if function is None or not isinstance(type_, Pointer):
        return ""
    own = program.module.pointer_to(function.header.value_type, function.header.address_space or 0)
    if own.address_space != type_.address_space:
        return ""
    is_same = own == type_ or not program.module.typed_pointers
    return known.base if is_same else f"bitcast ({own} {known.base} to {type_})"


class _Cloner:
    def __init__(self, program: Program, clone: Function) -> None:
        self.program, self.clone = program, clone
        self.taken = values.local_names(clone)
        self.prologue: list[str] = []
        self.placed = 0
        self.generics: dict[str, Type] = {}  # the scoped parameters, cast back
        self.extras: list[Parameter] = []
        self.replacements: dict[str, str] = {}
        self.contents: dict[str, dict[Cell, Known]] = {}

    def _emit(self, hint: str, text: str) -> str:
        local = values.fresh_local(self.taken, hint)
        self.prologue.append(f"{local} = {text}")
        return local

    def _extra(self, hint: str, generic: Type, scope: int) -> str:
        type_ = _in_scope(generic, scope)
        self.extras.append(Parameter(type_, value=values.fresh_local(self.taken, f"{hint}.scoped")))
        return self._generic(hint, self.extras[-1], generic)

    def _generic(self, hint: str, scoped: Parameter, generic: Type) -> str:
        local = self._emit(f"{hint}.generic", f"addrspacecast {scoped} to {generic}")
        self.generics[local] = generic
        return local

    def bind(self, parameter: Parameter, facts: Facts) -> Parameter:
        """Put what is known in the place of a parameter, and return it as the clone has it."""
        type_, attributes, name = parameter
        hint, value = lexer.name_of(name), name
        attributes = attributes.adding(*facts.attributes)
        for path, known in facts.fields:
            member = self.program.shapes.member(parameter.type, path)
            if known.scope and not path:
                type_ = _in_scope(member, known.scope)
                attributes = attributes.without(*_GENERIC_ONLY)
                value = self._generic(hint, Parameter(type_, value=name), member)
                continue
            field = _spelled(self.program, known, member) or self._extra(hint, member, known.scope)
            inserted = f"insertvalue {type_} {value}, {member} {field}, {_indices(path)}"
            value = self._emit(f"{hint}.known", inserted) if path else field
        if value != name:
            self.replacements[standard(name)] = value
        self.contents[standard(name)] = {
            cell: known._replace(text=self._extra(hint, _cell_type(self.program), known.scope))
            if known.scope
            else known
            for cell, known in facts.memory
        }
        return Parameter(type_, attributes, name)

    def place_prologue(self) -> None:
        for position, text in enumerate(self.prologue[self.placed :], self.placed):
            self.clone.blocks[0].insert(position, text)
        self.placed = len(self.prologue)

    def fold(self) -> None:
        """Replace each value that is now certain. This is what makes indirect calls direct."""
        program = self.program
        flow = Flow(self.clone, program.shapes, program.effects_of)
        known_values = Values(program, flow, self.contents)
        for local, type_ in self.generics.items():
            known_values.holds_everywhere(Operand(type_, local))
        certain: dict[str, str] = {}
        casts: dict[str, str] = {}
        for name, instruction in flow.definitions.items():
            operation = flow.operations.get(instruction)
            if operation is None or operation.opcode in ("alloca", "getelementptr", "insertvalue"):
                continue
            type_ = program.shapes.member(operation.type, operation.indices)
            known = known_values.of(Operand(type_, name))
            if (text := _spelled(program, known, type_)) not in ("", name):
                certain[name] = text
                if self.generics.get(text, type_) != type_:  # with typed pointers
                    casts[name] = f"bitcast {self.generics[text]} {text} to {type_}"
        for name, cast in casts.items():
            certain[name] = self._emit("typed", cast)
        for name in certain:
            flow.definitions[name].remove()
        self.place_prologue()
        self.substitute(certain)

    def substitute(self, replacements: dict[str, str]) -> None:
        subprogram = dict(self.clone.header.metadata).get("!dbg")
        for instruction in self.clone.instructions() if replacements else ():
            before = instruction.text
            values.replace_uses(instruction, replacements)
            # A direct call of a function with debug info must have a location.
            is_changed_call = instruction.is_call and instruction.text != before
            if subprogram and is_changed_call and not instruction.attachment("!dbg"):
                nowhere = self.program.module.metadata.add(
                    f"!DILocation(line: 0, scope: {subprogram})"
                )
                instruction.text += f", !dbg {nowhere}"


def make_clone(
    program: Program, function: Function, facts: Sequence[Facts]
) -> tuple[Function, Contents]:
    """Add an internal copy of `function` for these facts. Also give what its descriptors hold."""
    module, original = program.module, program.original(function)
    header = original.header
    stem = "function" if header.name.startswith(lexer.UNNAMED) else header.name
    name = module.fresh_name(f"{stem}.scoped")
    clone = Function(module, name, original.text, "", -1)
    clone.update(name=name, binding=header.binding.with_linkage("internal"), comdat=None)
    clone = module.add_function(clone.text, after=function)
    for order in clone.instructions("uselistorder"):
        order.remove()
    values.name_values(clone)
    clone_debug_info(clone)

    cloner = _Cloner(program, clone)
    parameters = [cloner.bind(*pair) for pair in zip(clone.header.parameters, facts, strict=True)]
    clone.update(parameters=(*parameters, *cloner.extras))
    # clang puts `optnone` on all that it compiles at -O0, and it would make the clone pointless.
    attributes = clone.attributes.without("optnone", *_MEMORY_CLAIMS * bool(cloner.extras))
    clone.set_attributes(attributes.adding(string_attribute("scoped", "1")))
    cloner.substitute(cloner.replacements)
    cloner.place_prologue()
    cloner.fold()
    return clone, {
        name: {cell: Known(scope=k.scope) if k.scope else k for cell, k in cells.items()}
        for name, cells in cloner.contents.items()
    }


def redirect(
    program: Program,
    instruction: Instruction,
    clone: Function,
    facts: Sequence[Facts],
    taken: set[str],
) -> None:
    """Call `clone` instead. `taken` holds the caller's local names."""
    module, call = program.module, instruction.call
    arguments, extras = list(call.arguments), list[Parameter]()
    byte = _cell_type(program)

    def emit(text: str) -> str:
        local = values.fresh_local(taken, "scoped")
        instruction.insert_before(f"{local} = {text}")
        return local

    def scoped(type_: Type, value: str, scope: int) -> Parameter:
        target = _in_scope(type_, scope)
        return Parameter(target, value=emit(f"addrspacecast {type_} {value} to {target}"))

    def cast(type_: Type, value: str, target: Type) -> str:
        return value if type_ == target else emit(f"bitcast {type_} {value} to {target}")

    for index, (fields, memory, _) in enumerate(facts):
        type_, attributes, value = call.arguments[index]
        for path, known in fields:
            if known.scope and path:
                field = emit(f"extractvalue {type_} {value}, {_indices(path)}")
                extras.append(scoped(program.shapes.member(type_, path), field, known.scope))
            elif known.scope:
                kept = attributes.without(*_GENERIC_ONLY)
                arguments[index] = scoped(type_, value, known.scope)._replace(attributes=kept)
        align = promised(clone.header.parameters[index].attributes).align
        for cell, known in memory:
            if known.scope:
                assert isinstance(type_, Pointer)
                start, slot = (
                    module.pointer_to(t, type_.address_space) for t in (Integer(8), byte)
                )
                at = emit(
                    f"getelementptr i8, {start} {cast(type_, value, start)}, i64 {cell.offset}"
                )
                load = f"load {byte}, {slot} {cast(start, at, slot)}"
                field = emit(f"{load}, align {math.gcd(align, cell.offset)}")
                extras.append(scoped(byte, field, known.scope))
    arguments[len(facts) : len(facts)] = extras
    attributes = module.expand(call.attributes)
    has_stale_claims = extras and attributes.only(_MEMORY_CLAIMS)
    instruction.call = call._replace(
        callee=clone.reference,
        type=clone.header.value_type if isinstance(call.type, FunctionType) else call.type,
        arguments=tuple(arguments),
        attributes=module.group(attributes.without(*_MEMORY_CLAIMS))
        if has_stale_claims
        else call.attributes,
    )
