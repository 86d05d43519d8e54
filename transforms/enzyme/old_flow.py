"""Follows values through a function as clang leaves it at -O0, and finds what it leads to."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from irlink.analysis import def_use
from irlink.ir import values
from irlink.ir.entities import Alias, Function
from irlink.ir.instruction import Instruction
from irlink.ir.syntax.operations import standard


def is_indirect(call: Instruction) -> bool:
    """Whether it calls through a pointer or an alias."""
    name = call.call.callee_name
    return name is None or isinstance(call.function.module.symbols.get(name), Alias)


def arguments(call: Instruction) -> list[str]:
    return [standard(each.value) for each in call.call.arguments]


def parameters(function: Function) -> list[str]:
    return [values.canonical(each.value) for each in values.numbered_parameters(function)]


class Flow:
    """A *variable* is an alloca that is only loaded and stored, so it holds just what is stored."""

    def __init__(self, function: Function) -> None:
        self.instructions = function.instructions()
        self._users = def_use.Users(self.instructions)
        self._stored: dict[str, list[str]] = {}  # what each variable is given
        self.reads: dict[str, str] = {}  # the variable of each load of one
        for alloca in function.instructions("alloca"):
            self._note(def_use.name(alloca))

    @property
    def variables(self) -> Iterable[str]:
        return self._stored.keys()

    def _note(self, address: str) -> None:
        stored, loads = [], []
        for user in self._users.of([address]):
            if user.opcode == "store":
                stored.append(standard(def_use.operation(user).operands[0].value))
            elif user.opcode == "load":
                loads.append(def_use.name(user))
            elif not def_use.calls_any(user, "llvm.lifetime."):
                return
        if address not in stored:
            self._stored[address] = stored
            self.reads.update(dict.fromkeys(loads, address))

    def spread(self, seeds: Iterable[str], through: Callable[[Instruction], bool]) -> set[str]:
        """The seeds and what is computed from them, also by way of variables."""
        found: set[str] = set()
        fresh = set(seeds)
        while fresh:
            found |= self._users.dependents(fresh, through)
            given = {name for name, stored in self._stored.items() if not found.isdisjoint(stored)}
            fresh = {load for load, variable in self.reads.items() if variable in given} - found
        return found
