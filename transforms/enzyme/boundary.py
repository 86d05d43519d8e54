"""The values that cross a region's boundary, once its body is a function of its own.

Going in, a value is *sunk* (computed again inside) or *captured* (passed as a const argument).
Memory is the danger: Enzyme keeps no derivatives in what a const pointer leads to, so an alloca
that only the body uses must move inside.

Going out, a value is *recomputed* by the caller if it is a pure function of what the caller has.
Otherwise, as when the optimiser has merged two computations into a `phi`, the body *exports* it
through a const pointer. An active value must not leave at all.
"""

from __future__ import annotations

from irlink.analysis import def_use
from irlink.analysis.def_use import (
    Users,
    definitions,
    dependencies,
    dependents,
    is_pure,
    name,
    used_by,
    uses,
)
from irlink.ir import values
from irlink.ir.block import Block
from irlink.ir.entities import Function
from irlink.ir.instruction import Instruction
from irlink.ir.syntax.headers import Parameter
from irlink.ir.syntax.types import PRIMITIVES

from .region import Region

_COMPARISONS = ("icmp", "fcmp")
# No derivative passes through these.
_INERT_OPCODES = (*_COMPARISONS, "fptosi", "fptoui")
_START = "llvm.lifetime.start"
_SIZE_QUERIES = ("llvm.objectsize.", "llvm.vscale.")


def _is_lifetime(instruction: Instruction) -> bool:
    return def_use.calls_any(instruction, "llvm.lifetime.")


def _is_reset(instruction: Instruction) -> bool:
    """A store that only says that a variable starts afresh."""
    is_store = instruction.opcode == "store" and "undef" in instruction.text
    return is_store and def_use.operation(instruction).operands[0].value == "undef"


class Escapes:
    """What the caller uses of the values in `inside`, the instructions that it has just lost."""

    def __init__(self, region: Region, inside: list[Instruction]) -> None:
        self._region, self._defined = region, definitions(inside)
        begin, end = region.begin, region.end
        outside = [each for each in begin.function.instructions() if each is not end]
        # `end` alone may use the handle and the result, and its extra operands are dropped.
        operands = [each.value for each in end.call.arguments[1:]]
        if region.result:
            del operands[bool(region.request.sret)]
        operands = operands[: len(operands) - len(region.listed)]
        self._for_call = [values.canonical(value) for value in operands if value[0] == "%"]
        wanted = dict.fromkeys([*self._for_call, *used_by(outside)])
        self._leaving = [value for value in wanted if value in self._defined]

        used_inside = set(used_by(inside))
        self._movable = definitions(
            each
            for each in inside
            if is_pure(each) or (each.opcode == "alloca" and name(each) not in used_inside)
        )
        self._stuck = dependents(inside, self._defined.keys() - self._movable.keys())
        self._refuse_active(inside, outside)

    def _refuse_active(self, inside: list[Instruction], outside: list[Instruction]) -> None:
        region, module = self._region, self._region.begin.function.module
        active = dependents(inside, [name(region.begin)])
        users = {value: each for each in reversed(outside) for value in used_by([each])}
        for value in self._leaving:
            user = users.get(value, region.end)
            if value in active:
                raise region.broken(
                    f"'{value}' depends on the arguments of a region, but is used outside it",
                    user,
                    "only the result of the end marker may leave a region; "
                    "list on it each pointer that the body writes through",
                )
            if value in self._stuck and value in self._for_call:
                message = f"the Enzyme call needs '{value}', which only the region can compute"
                raise region.broken(message, region.end)
            type_ = def_use.result_type(self._defined[value])
            is_bound = def_use.holds_pointer(module, type_) and any(
                each.opcode == "alloca" or each.is_call
                for each in dependencies([value], self._defined)
            )
            if value in self._stuck and (is_bound or type_ == PRIMITIVES["token"]):
                raise region.broken(f"'{value}' does not outlive its region", user)

    def repair(self, body: Function, exit_: Block, taken: set[str]) -> None:
        """Give the caller its values back. The body's stores will capture their variables."""
        end, caller = self._region.end, self._region.end.function
        early = dependencies(self._for_call, self._movable)
        for each in early:
            end.insert_before(each.text)
        late = dependencies([v for v in self._leaving if v not in self._stuck], self._movable)
        for each in reversed(late):
            if each not in early:
                end.insert_after(each.text)
        space = caller.module.layout.address_spaces["A"]
        for value in filter(self._stuck.__contains__, self._leaving):
            type_ = def_use.result_type(self._defined[value])
            variable = values.fresh_local(taken, "ad.export")
            address = f"{caller.module.pointer_to(type_, space)} {variable}"
            clause = f", addrspace({space})" if space else ""
            caller.blocks[0].insert(0, f"{variable} = alloca {type_}{clause}")
            exit_.terminator.insert_before(f"store {type_} {value}, {address}")
            end.insert_after(f"{value} = load {type_}, {address}")


class Captures:
    """Settles each value that `body` uses but does not define."""

    def __init__(self, region: Region, body: Function, parameters: list[Parameter]) -> None:
        self._region, self._body, self._parameters = region, body, parameters
        self._caller = region.end.function
        self._outer = definitions(self._caller.instructions())
        self._sunk: set[str] = set()

    def _free(self) -> list[str]:
        own = values.local_names(self._body) | {each.value for each in self._parameters}
        return [value for value in used_by(self._body.instructions()) if value not in own]

    def _sink(self, instructions: list[Instruction]) -> None:
        for index, each in enumerate(instructions):
            self._body.blocks[0].insert(index, each.text)
            self._sunk.add(name(each))

    def _primals(self) -> list[Parameter]:
        return [argument.primal for argument in self._region.request.arguments]

    def _check_shared(self, shared: dict[Instruction, set[str]]) -> None:
        """Refuse memory of the caller's that would carry derivatives, unless it is meant const."""
        inside = Users(self._body.instructions())
        seeds = [
            *map(name, self._body.instructions("alloca")),
            *(p.value for p in self._parameters),
        ]
        active = inside.dependents(seeds)
        listed = {each.value for each in self._region.listed}
        for alloca, addresses in shared.items():
            is_read = is_written = False
            for each in inside.of(addresses):
                if each.opcode == "store":
                    stored, address = def_use.operation(each).operands
                    is_written |= address.value in addresses and stored.value in active
                    is_read |= stored.value in addresses
                elif not def_use.is_address(each):
                    is_read = True
                    is_written |= each.opcode != "load" and not active.isdisjoint(uses(each))
            if is_read and is_written and listed.isdisjoint(addresses):
                raise self._region.broken(
                    f"a region keeps active values in '{alloca.result}', "
                    "which is also used outside it",
                    alloca,
                    "as a const argument it would lose their derivatives; "
                    "allocate it inside the region, or pass it with a shadow",
                )

    def _sink_allocas(self) -> None:
        instructions = self._caller.instructions()
        movable = definitions(i for i in instructions if i.opcode == "alloca" or is_pure(i))
        allocas = [i for i in dependencies(self._free(), movable) if i.opcode == "alloca"]
        if not allocas:
            return
        outside, inside = Users(instructions), Users(self._body.instructions())
        private: set[str] = set()
        shared, doomed = {}, set()
        for alloca in allocas:
            derived = outside.dependents([name(alloca)], is_pure)
            addresses = outside.dependents([name(alloca)], def_use.is_address)
            addresses = inside.dependents(addresses, def_use.is_address)
            others = {each for each in outside.of(derived) if name(each) not in derived}
            if all(_is_lifetime(each) or _is_reset(each) for each in others):
                private |= derived
                doomed |= others | set(filter(_is_reset, inside.of([name(alloca)])))
            else:
                shared[alloca] = addresses
            # A parameter has no lifetime, and part of a lifetime would be a false one.
            if alloca in shared or any(def_use.calls_any(i, _START) for i in others):
                doomed.update(filter(_is_lifetime, inside.of(addresses)))
        for each in doomed:
            each.remove()
        def_use.remove_unused(self._body, is_pure)
        self._check_shared(shared)
        self._sink(dependencies(self._free(), {value: movable[value] for value in private}))
        self._sunk |= private

    def _sink_cheap_values(self) -> None:
        """Constants, comparisons, selects and size queries whose operands are here anyway."""
        cheap = definitions(
            each
            for each in self._outer.values()
            if each.opcode in (*_COMPARISONS, "select")
            or def_use.calls_any(each, *_SIZE_QUERIES)
            or (is_pure(each) and not each.is_call and not uses(each))
        )
        free = self._free()
        primals = {values.canonical(p.value) for p in self._primals() if p.value[0] == "%"}
        sinkable: dict[str, Instruction] = {}
        for each in dependencies(free, cheap):
            available = {*free, *sinkable, *(primals if each.opcode in _COMPARISONS else ())}
            if available.issuperset(uses(each)):
                sinkable[name(each)] = each
        self._sink(dependencies(free, sinkable))

    def _reuse_parameters(self) -> None:
        """A captured primal is the parameter itself, where that can't give it a derivative."""
        instructions, free = self._body.instructions(), self._free()
        for argument, parameter in zip(
            self._region.request.arguments, self._parameters, strict=True
        ):
            value = argument.primal.value
            value = values.canonical(value) if value[0] == "%" else value
            if value in free and not parameter.attributes.only(("byval", "noalias")):
                users = [each for each in instructions if value in used_by([each])]
                if argument.activity == "const" or all(u.opcode in _INERT_OPCODES for u in users):
                    for each in users:
                        values.replace_uses(each, {value: parameter.value})

    def settle(self) -> list[Parameter]:
        """Sink what can be sunk, and give the rest in the order of first use."""
        def_use.remove_unused(self._body, is_pure)
        self._sink_allocas()
        self._sink_cheap_values()
        self._reuse_parameters()
        types = {values.canonical(p.value): p.type for p in self._caller.header.parameters}
        captures = [
            Parameter(types.get(value) or def_use.result_type(self._outer[value]), value=value)
            for value in self._free()
        ]
        for each in captures:
            if each.type == PRIMITIVES["token"]:
                message = f"the token '{each.value}' can't be passed into a region"
                raise self._region.broken(message, self._region.begin)
        return captures

    def remove_sunk_values(self) -> None:
        """Take from the caller what only the body needed. The Enzyme call must be in place."""
        def_use.remove_unused(self._caller, lambda each: name(each) in self._sunk)
