"""What code does in the terms of QIR's profiles: its module flags, and what is not allowed."""

from __future__ import annotations

from collections.abc import Iterator

from irlink.analysis import call_graph, loops
from irlink.analysis.calls import callee_name
from irlink.ir import Function, Instruction, Integer, Module, Primitive, qir
from irlink.ir.items import NamedMetadata
from irlink.ir.metadata import Node
from irlink.ir.syntax import lexer
from irlink.ir.upgrades import Behaviour
from irlink.support.demangle import describe
from irlink.support.diagnostics import Location, Note, emit, warning

from .unused import is_foreign

BASE, ADAPTIVE = "base_profile", "adaptive_profile"
_IN_ALL = frozenset(("call", "br", "ret", "inttoptr"))
_COMPUTATIONS = frozenset(
    """add sub mul udiv sdiv urem srem and or xor shl lshr ashr icmp zext sext trunc select phi
    fadd fsub fmul fdiv fcmp fpext fptrunc switch""".split()  # noqa: SIM905
)
_MEMORY = frozenset(("alloca", "load", "store", "getelementptr"))
# What qdk's simulator runs. It refuses a module with any other, even in an unused function.
RUNNABLE = _IN_ALL | _COMPUTATIONS | _MEMORY | {"frem", "fptosi", "fptoui", "sitofp", "uitofp"}
_ALLOCATIONS = {
    "allocate_qubit": "dynamic_qubit_management",
    "allocate_qubits": "dynamic_qubit_management",
    "allocate_register": "dynamic_qubit_management",
    "allocate_result": "dynamic_result_management",
    "allocate_results": "dynamic_result_management",
}
_IN_WORDS = {
    "ir_functions": "a function besides the entry point",
    "backwards_branching": "a loop",
    "multiple_target_branching": "'switch'",
    "multiple_return_points": "a second 'ret'",
    "dynamic_qubit_management": "the allocation of qubits",
    "dynamic_result_management": "the allocation of results",
}
_FLAGS = "llvm.module.flags"
_CUDAQ_NAMES = {"half": "f16", "float": "f32", "double": "f64"}
_MOST_NOTES = 8


class Survey:
    """The capabilities that some functions use, and the first place of each thing that they do."""

    def __init__(self, functions: list[Function], entries: list[Function]) -> None:
        self.capabilities: dict[str, Function | Instruction] = {}
        self.computations: dict[str, set[str]] = {}
        self.opcodes: dict[str, Instruction] = {}
        self.never_allowed: dict[str, Function | Instruction] = {}
        self.first_wide: Instruction | None = None  # that computes with more than 64 bits
        for function in functions:
            self._function(function, function in entries)

    def note_byte_offsets(self, functions: list[Function]) -> None:
        """These functions use memory that could not be made a flat array."""
        for address in (each for f in functions for each in f.instructions("getelementptr")):
            if address.element_type == Integer(8) or len(address.operands) > 2:
                what = "offsets into memory of mixed types, which qdk's simulator may misread"
                self.never_allowed.setdefault(what, address)

    def _function(self, function: Function, is_entry: bool) -> None:
        note = self.capabilities.setdefault
        if not is_entry:
            note("ir_functions", function)
        if cycle := next(filter(loops(function).may_repeat, function.blocks), None):
            note("backwards_branching", cycle.terminator)
        for switch in function.instructions("switch")[:1]:
            note("multiple_target_branching", switch)
        for second in function.instructions("ret")[1:2]:
            note("multiple_return_points", second)
        if call_graph(function.module).is_recursive(function):
            self.never_allowed[f"the recursion of {describe(function.name)}"] = function
        for instruction in function.instructions():
            if not instruction.is_debug:
                self._instruction(instruction)

    def _instruction(self, instruction: Instruction) -> None:
        self.opcodes.setdefault(instruction.opcode, instruction)
        if instruction.is_call:
            self._call(instruction)
        elif instruction.opcode in _COMPUTATIONS:
            for type_ in (instruction.type, instruction.operands[0].type):
                if isinstance(type_, Integer) and type_.bits > 1:
                    self.computations.setdefault("int_computations", set()).add(str(type_))
                    if type_.bits > 64 and self.first_wide is None:
                        self.first_wide = instruction
                elif isinstance(type_, Primitive) and type_.name != "void":
                    self.computations.setdefault("float_computations", set()).add(str(type_))

    def _call(self, call: Instruction) -> None:
        name = callee_name(call)
        callee = call.function.module.symbols.get(name)
        if not name:
            self.never_allowed.setdefault("a call of a pointer or of assembly", call)
        elif callee is None or name.startswith("llvm.") or is_foreign(callee):
            self.never_allowed.setdefault(
                f"the call of {describe(name)}, which has no body here", call
            )
        elif row := qir.meaning(name, call.function_type):
            is_measurement = (
                row.operation.startswith("measure") and qir.RESULT not in row.parameters
            )
            if flag := _ALLOCATIONS.get("allocate_result" if is_measurement else row.operation):
                self.capabilities.setdefault(flag, call)


class Flags:
    def __init__(self, module: Module) -> None:
        self._module = module
        references = module.named_metadata(_FLAGS)
        self._nodes = {lexer.unescape(module.metadata[r].operands[1]): r for r in references}

    def get(self, name: str) -> str | None:
        reference = self._nodes.get(name)
        return self._module.metadata[reference].operands[2] if reference else None

    def _set(self, name: str, value: str, behaviour: Behaviour) -> None:
        metadata = self._module.metadata
        if reference := self._nodes.get(name):
            node = metadata[reference]
            metadata[reference] = node._replace(operands=(*node.operands[:2], value))
            return
        added = metadata.add(Node("", (f"i32 {behaviour.value}", f'!"{name}"', value)))
        lists = [item for item in self._module.items_of(NamedMetadata) if item.name == _FLAGS]
        if lists:
            lists[-1].operands = [*lists[-1].operands, added]
        else:
            self._module.add(f"!{_FLAGS} = !{{{added}}}")

    def update(self, survey: Survey, may_add: bool) -> None:
        """Flags are only raised: what the entry point's own input said still holds."""
        for name in survey.capabilities:
            # 3 stands for loops of both kinds: counted, and ended by a measurement.
            is_loops = name == "backwards_branching"
            value, behaviour = ("i2 3", Behaviour.MAX) if is_loops else ("i1 true", Behaviour.ERROR)
            old = self.get(name)
            if (old or may_add) and old not in (value, "i2 -1", "i1 1"):
                self._set(name, value, behaviour)
        for name in ("int_computations", "float_computations"):
            types = sorted(survey.computations.get(name, ()), key=lambda t: (len(t), t))
            if self.get(name) or (types and may_add):
                self._add_types(name, types)

    def _add_types(self, name: str, types: list[str]) -> None:
        old = self.get(name) or "!{}"
        is_string = old.startswith('!"')  # as CUDA-Q writes it: "i32,i64", or "f64"
        if is_string:
            listed = list(filter(None, lexer.unescape(old).split(",")))
            types = [_CUDAQ_NAMES.get(type_, type_) for type_ in types]
        elif old[0] == "!":
            listed = [lexer.unescape(each) for each in self._module.metadata[old].operands]
        else:
            return
        if (joined := list(dict.fromkeys([*listed, *types]))) != listed:
            node = Node("", tuple(f"!{lexer.quote(type_)}" for type_ in joined))
            value = f"!{lexer.quote(','.join(joined))}" if is_string else str(node)
            self._set(name, value, Behaviour.APPEND)


def _disallowed(
    survey: Survey, profile: str, flags: Flags
) -> Iterator[tuple[str, Location | None]]:
    yield from ((what, place.location) for what, place in survey.never_allowed.items())
    allowed = _IN_ALL
    if profile == ADAPTIVE:
        allowed |= _COMPUTATIONS | (_MEMORY if flags.get("arrays") == "i1 true" else set())
    else:
        yield from ((_IN_WORDS[flag], at.location) for flag, at in survey.capabilities.items())
    if others := [opcode for opcode in survey.opcodes if opcode not in allowed]:
        # Memory comes last, since more tools run it than the rest.
        for group in ([o for o in others if o not in _MEMORY], [o for o in others if o in _MEMORY]):
            if group:
                yield ", ".join(f"'{o}'" for o in group), survey.opcodes[group[0]].location


def warn_of_disallowed(survey: Survey, entry: Function, profile: str, flags: Flags) -> None:
    found = list(_disallowed(survey, profile, flags)) if profile in (BASE, ADAPTIVE) else []
    if found:
        notes = [Note(f"it does not allow {what}", place) for what, place in found[:_MOST_NOTES]]
        if len(found) > _MOST_NOTES:
            notes.append(Note(f"nor {len(found) - _MOST_NOTES} more"))
        message = (
            f"the entry point {describe(entry.name)} has the profile '{profile}', but the linked "
            "program does more, so hardware may refuse it"
        )
        emit(warning(message, entry.location, *notes))


def warn_of_wide_integers(survey: Survey) -> None:
    if survey.first_wide is not None:
        message = "qdk's simulator keeps only 64 bits of this integer, and gives no error for that"
        emit(warning(message, survey.first_wide.location))
