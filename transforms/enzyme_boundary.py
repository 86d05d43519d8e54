"""The values that cross a region's boundary, once its body is a function of its own.

Going in, a value is *sunk* (computed again inside) or *captured* (passed as a const argument).
Memory is the danger: Enzyme keeps no derivatives in what a const pointer leads to, so an alloca
that only the body uses must move inside.

Going out, a value is *recomputed* by the caller if it is a pure function of what the caller has.
Otherwise, as when the optimiser has merged two computations into a `phi`, the body *exports* it
through a const pointer. An active value must not leave at all.
"""

from __future__ import annotations

from collections.abc import Iterable

from irlink.ir import values
from irlink.ir.body import Block, Instruction
from irlink.ir.entities import Function
from irlink.ir.headers import Parameter
from irlink.ir.types import PRIMITIVES

from . import data_flow
from .data_flow import definitions, dependencies, dependents, name, used_by
from .enzyme_region import Region

_COMPARISONS = ("icmp", "fcmp")
# No derivative passes through these.
_INERT_OPCODES = (*_COMPARISONS, "fptosi", "fptoui")
_SIZE_QUERIES = ("llvm.objectsize.", "llvm.vscale.")


def _is_lifetime(instruction: Instruction) -> bool:
    return data_flow.calls_any(instruction, "llvm.lifetime.")


def _is_reset(instruction: Instruction) -> bool:
    """A store that only says that a variable starts afresh."""
    is_store = instruction.opcode == "store" and "undef" in instruction.text
    return is_store and data_flow.operation(instruction).operands[0].value == "undef"


def _using(instructions: Iterable[Instruction], addresses: set[str]) -> list[Instruction]:
    return [each for each in instructions if not addresses.isdisjoint(values.uses(each))]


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
            if data_flow.is_pure(each)
            or (each.opcode == "alloca" and name(each) not in used_inside)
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
            type_ = data_flow.result_type(self._defined[value])
            is_bound = data_flow.holds_pointer(module, type_) and any(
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
            type_ = data_flow.result_type(self._defined[value])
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

    def _addresses(self, alloca: Instruction) -> set[str]:
        everything = [*self._caller.instructions(), *self._body.instructions()]
        return dependents(everything, [name(alloca)], data_flow.is_address)

    def _check_shared(self, alloca: Instruction) -> None:
        """Refuse memory of the caller's that would carry derivatives, unless it is meant const."""
        inside, region = self._body.instructions(), self._region
        addresses = self._addresses(alloca)
        if any(each.value in addresses for each in (*region.listed, *self._primals())):
            return
        seeds = [name(each) for each in inside if each.opcode == "alloca"]
        active = dependents(inside, [*seeds, *(each.value for each in self._parameters)])
        is_read = is_written = False
        for each in inside:
            used = set(used_by([each]))
            if each.opcode == "store":
                stored, address = data_flow.operation(each).operands
                is_written |= address.value in addresses and stored.value in active
                is_read |= stored.value in addresses
            elif used & addresses and not data_flow.is_address(each) and not _is_lifetime(each):
                is_read = True
                is_written |= each.opcode != "load" and bool(used & active)
        if is_read and is_written:
            raise region.broken(
                f"a region keeps active values in '{alloca.result}', which is also used outside it",
                alloca,
                "as a const argument it would lose their derivatives; "
                "allocate it inside the region, or pass it with a shadow",
            )

    def _primals(self) -> list[Parameter]:
        return [argument.primal for argument in self._region.request.arguments]

    def _forget_lifetime(self, alloca: Instruction) -> None:
        markers = filter(_is_lifetime, self._body.instructions())
        for each in _using(markers, self._addresses(alloca)):
            each.remove()
        data_flow.remove_unused(self._body, data_flow.is_pure)

    def _sink_allocas(self) -> None:
        outside = self._caller.instructions()
        movable = definitions(i for i in outside if i.opcode == "alloca" or data_flow.is_pure(i))
        marks = {each for each in outside if _is_lifetime(each) or _is_reset(each)}
        needed = set(used_by(i for i in outside if name(i) not in movable and i not in marks))
        private: set[str] = set()
        for alloca in dependencies(self._free(), movable):
            if alloca.opcode != "alloca":
                continue
            derived = dependents(movable.values(), [name(alloca)])
            if derived.isdisjoint(needed):
                private |= derived
            else:
                self._check_shared(alloca)
            # A parameter has no lifetime, and part of a lifetime would be a false one.
            starts = (each for each in marks if data_flow.calls_any(each, "llvm.lifetime.start"))
            if name(alloca) not in private or _using(starts, derived):
                self._forget_lifetime(alloca)
        for each in _using([*marks, *filter(_is_reset, self._body.instructions())], private):
            each.remove()
        self._sink(dependencies(self._free(), {value: movable[value] for value in private}))
        self._sunk |= private

    def _sink_cheap_values(self) -> None:
        """Constants, comparisons, selects and size queries whose operands are here anyway."""
        cheap = definitions(
            each
            for each in self._outer.values()
            if each.opcode in (*_COMPARISONS, "select")
            or data_flow.calls_any(each, *_SIZE_QUERIES)
            or (data_flow.is_pure(each) and not each.is_call and not values.uses(each))
        )
        free = self._free()
        primals = {values.canonical(p.value) for p in self._primals() if p.value[0] == "%"}
        sinkable: dict[str, Instruction] = {}
        for each in dependencies(free, cheap):
            available = {*free, *sinkable, *(primals if each.opcode in _COMPARISONS else ())}
            if available.issuperset(values.uses(each)):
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
        data_flow.remove_unused(self._body, data_flow.is_pure)
        self._sink_allocas()
        self._sink_cheap_values()
        self._reuse_parameters()
        types = {values.canonical(p.value): p.type for p in self._caller.header.parameters}
        captures = [
            Parameter(types.get(value) or data_flow.result_type(self._outer[value]), value=value)
            for value in self._free()
        ]
        for each in captures:
            if each.type == PRIMITIVES["token"]:
                message = f"the token '{each.value}' can't be passed into a region"
                raise self._region.broken(message, self._region.begin)
        return captures

    def remove_sunk_values(self) -> None:
        """Take from the caller what only the body needed. The Enzyme call must be in place."""
        data_flow.remove_unused(self._caller, lambda each: name(each) in self._sunk)
