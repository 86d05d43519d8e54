"""Which functions call which, and what a symbol leads to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from irlink.ir import Alias, Function, Instruction, Module, Value
from irlink.ir.aliases import chain_ends
from irlink.ir.entities import Symbol
from irlink.ir.syntax import lexer
from irlink.ir.syntax.cursor import global_named

from .cached import until_edited
from .calls import calls_any
from .graphs import closure, components


class CallGraph:
    """Its edges are the calls that name a function, also by way of casts and aliases.

    A call through a pointer has no edge: `reachable` says what such calls may lead to. Only the
    bodies that a question needs are parsed.
    """

    def __init__(self, module: Module) -> None:
        self._module = module
        self._calls: dict[Function, dict[Function | None, list[Instruction]]] = {}

    @cached_property
    def _aliasees(self) -> dict[str, str]:
        aliases = (alias for alias in self._module.aliases if alias.header.keyword == "alias")
        targets = ((alias.name, global_named(alias.header.target)) for alias in aliases)
        return chain_ends({name: target for name, target in targets if target is not None})

    @cached_property
    def _aliases(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for alias, aliasee in self._aliasees.items():
            found[aliasee].append(alias)
        return found

    def function_behind(self, value: Value) -> Function | None:
        """The function that a global or a constant stands for, in this module as it is."""
        return self._function_named(global_named(str(value)))

    def _function_named(self, name: str | None) -> Function | None:
        if name is not None and isinstance(self._module.symbols.get(name), Alias):
            name = self._aliasees.get(name)
        return self._module.function(name)

    def target(self, call: Instruction) -> Function | None:
        """None for a call of a pointer, an ifunc, inline assembly or an undeclared intrinsic."""
        return self._function_named(global_named(call.operation.operands[0].text))

    def _calls_in(self, caller: Function) -> dict[Function | None, list[Instruction]]:
        if caller not in self._calls:
            self._calls[caller] = {}
            for call in caller.calls():
                if not call.is_debug:
                    self._calls[caller].setdefault(self.target(call), []).append(call)
        return self._calls[caller]

    def callees(self, caller: Function) -> list[Function]:
        """Each once, in the order of the first call. Declarations and intrinsics are among them."""
        return [callee for callee in self._calls_in(caller) if callee is not None]

    def indirect_calls(self, caller: Function) -> list[Instruction]:
        """Its calls of pointers, ifuncs and inline assembly."""
        untargeted = self._calls_in(caller).get(None, ())
        return [call for call in untargeted if not calls_any(call, "llvm.")]

    def call_sites(self, callee: Function) -> list[Instruction]:
        users = self._module.users(callee.name, *self._aliases.get(callee.name, ()))
        callers = (user for user in users if isinstance(user, Function))
        return [call for caller in callers for call in self._calls_in(caller).get(callee, ())]

    def callers(self, callee: Function) -> list[Function]:
        return list(dict.fromkeys(call.function for call in self.call_sites(callee)))

    def reachable(self, *roots: Value) -> list[Symbol]:
        """The globals in these values, and all that they lead to by calls, addresses or tables."""
        symbols = self._module.symbols

        def named(names: Iterable[str]) -> list[Symbol]:
            # LLVM needs no declaration of an intrinsic.
            return [symbols[name] for name in sorted(names) if name in symbols]

        seeds = named(name for root in roots for name in lexer.referenced_names(str(root)))
        return closure(seeds, lambda symbol: named(symbol.references))

    def bottom_up(self, *roots: Function) -> list[list[Function]]:
        """Groups of functions that call each other, each after the groups that it calls.

        With roots, only they and what they call.
        """
        return list(components(roots or self._module.functions, self.callees))

    @cached_property
    def _in_cycles(self) -> set[Function]:
        return {function for group in self.bottom_up() if len(group) > 1 for function in group}

    def is_recursive(self, function: Function) -> bool:
        """Whether the graph's edges lead from it back to it."""
        return function in self._calls_in(function) or function in self._in_cycles


@until_edited
def call_graph(module: Module) -> CallGraph:
    return CallGraph(module)
