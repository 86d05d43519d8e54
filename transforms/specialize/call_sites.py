"""Gives each call site a copy of its callee, made for what the site knows.

Each function is searched once, and so is each new clone, since its facts may carry on into the
calls that it makes. Clones are looked up by their facts, so two shapes never meet in one clone, and
every argument has facts of its own, so no scope passes from one to the next.
"""

from __future__ import annotations

from collections import Counter, deque
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

from irlink.analysis.constants import Contents
from irlink.analysis.effects import ODR_LINKAGES, Program
from irlink.analysis.known_values import Values
from irlink.ir import marks, values
from irlink.ir.entities import Function
from irlink.ir.instruction import Instruction
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.support.demangle import describe
from irlink.support.diagnostics import emit, remark
from irlink.transforms.base import Pass
from irlink.transforms.device_call import matches

from .assembly import defines_a_name
from .clone import make_clone, redirect
from .facts import NO_FACTS, Facts, Site

# However small a module is, its clones may have this many instructions in all.
_FREE_INSTRUCTIONS = 10_000
# The calls of a device function, or of a stub, are meant to be taken over later.
_NEVER_CLONED = (
    marks.SCOPED,
    "naked",
    "presplitcoroutine",
    marks.DEVICE_CALL,
    marks.FUNCTION_ID,
    marks.STUB,
)


@dataclass(frozen=True)
class Specialize(Pass):
    """Clone each called function for what its call site proves: constants, descriptor fields,
    callables, address spaces, sizes, alignment and noalias. match=GLOB picks the callees.

    `clones` is the most for one function, and `growth` the most for all, in percent of the module's
    instructions. `odr` also clones inline functions and templates, which the linker may replace,
    but only with an equivalent.
    """

    name: ClassVar[str] = "specialize"
    match: tuple[str, ...] = ()
    clones: int = 32
    growth: int = 300
    odr: bool = False

    def apply(self, module: Module) -> None:
        _Specializer(self, module).run()


class _Caller(NamedTuple):
    function: Function
    contents: Contents
    lineage: frozenset[str]  # the functions whose clones led to this one


def _size(function: Function) -> int:
    return sum(not each.is_debug_record for each in function.instructions())


def obstacle(program: Program, function: Function) -> str | None:
    """Why two copies of a function's body can't exist, if they can't."""
    if function.header.prefix or function.header.prologue:
        return "it has prefix or prologue data"
    if function.name in program.labelled:
        return "the address of one of its blocks is taken"
    for call in program.flow(function).calls.values():
        if call.callee_name == "llvm.localescape" or program.call_attributes(call).has(
            "noduplicate"
        ):
            return "it makes a call that must not be duplicated"
        if call.callee.startswith("asm") and defines_a_name(call.callee):
            return "its inline assembly defines a label or another name"
    return None


class _Specializer:
    def __init__(self, options: Specialize, module: Module) -> None:
        self.options, self.module = options, module
        self.program = Program(module)
        self.originals = module.definitions
        self.candidates = {each.name for each in self.originals if self._is_candidate(each)}
        self.clones: dict[tuple[str, tuple[Facts, ...]], Function] = {}
        self.counts: Counter[str] = Counter()
        self.added = 0
        self.obstacles: dict[str, str | None] = {}
        self.pending = deque(_Caller(each, {}, frozenset()) for each in self.originals)

    def _is_candidate(self, function: Function) -> bool:
        may_be_copied = self.options.odr and function.linkage in ODR_LINKAGES
        return (
            (may_be_copied or self.program.is_final(function))
            and (not self.options.match or matches(function.name, self.options.match))
            and not function.attributes.only(_NEVER_CLONED)
        )

    def run(self) -> None:
        while self.pending:
            caller = self.pending.popleft()
            name = caller.function.name
            named = lexer.references(caller.function.text)
            mentions = Counter(used for used, _ in named if used in self.candidates)
            if mentions - Counter([name]) and caller.function.linkage != "available_externally":
                self._search(caller)
        if self.clones:
            self._drop_use_list_orders()
            self._drop_unused()

    def _search(self, caller: _Caller) -> None:
        flow = self.program.flow(caller.function)
        known = Values(self.program, flow, caller.contents)
        # The analysis reads a private copy, so the edits don't disturb it.
        editable = dict(
            zip(flow.function.instructions(), caller.function.instructions(), strict=True)
        )
        taken = values.local_names(caller.function)
        for instruction, call in flow.calls.items():
            callee = self.program.callee(call)
            if callee is None or callee.name not in self.candidates:
                continue
            callees_calls = self.program.flow(callee).calls.values()
            may_retype = all(each.tail != "musttail" for each in (call, *callees_calls))
            site = Site(known, instruction, may_retype)
            facts = tuple(site.facts(*pair) for pair in enumerate(callee.header.parameters))
            if any(each != NO_FACTS for each in facts):
                target = editable[instruction]
                if clone := self._clone_for(caller, target, callee, facts):
                    redirect(self.program, target, clone, facts, taken)

    def _clone_for(
        self, caller: _Caller, call: Instruction, callee: Function, facts: tuple[Facts, ...]
    ) -> Function | None:
        key = (callee.name, facts)
        if key not in self.clones:
            if reason := self._refusal(caller, callee):
                message = f"this call of {describe(callee.name)} stays generic: {reason}"
                emit(remark(message, call.location))
                return None
            clone, contents = make_clone(self.program, callee, facts)
            emit(remark(f"made '{clone.name}' for this call", call.location))
            self.clones[key] = clone
            self.counts[callee.name] += 1
            self.added += _size(self.program.flow(callee).function)
            self.pending.append(_Caller(clone, contents, caller.lineage | {callee.name}))
        return self.clones[key]

    @cached_property
    def _budget(self) -> int:
        size = sum(_size(self.program.original(function)) for function in self.originals)
        return size * self.options.growth // 100

    def _refusal(self, caller: _Caller, callee: Function) -> str | None:
        if callee.name in caller.lineage:
            return "it is recursive"
        if self.counts[callee.name] >= self.options.clones:
            return (
                f"it has {self.options.clones} clones already; raise that with specialize<clones=N>"
            )
        total = self.added + _size(self.program.flow(callee).function)
        if total > _FREE_INSTRUCTIONS and total > self._budget:
            return "the module has grown enough; raise the limit with specialize<growth=PERCENT>"
        if callee.name not in self.obstacles:
            self.obstacles[callee.name] = obstacle(self.program, callee)
        return self.obstacles[callee.name]

    def _drop_use_list_orders(self) -> None:
        """Each lists the uses of one value, which may now be more or fewer."""
        self.module.remove(*self.module.directives("uselistorder"))
        for function in self.module.definitions:
            for order in function.instructions("uselistorder"):
                order.remove()

    def _drop_unused(self) -> None:
        """A local original that has lost all its calls goes, with the clones only it called."""
        cloned = (self.module.symbols[name] for name in self.counts)
        doubtful = {
            each.name: each
            for each in (*cloned, *self.clones.values())
            if each.binding.is_local
            and each.header.comdat is None
            and not each.name.startswith(lexer.UNNAMED)  # before LLVM 18 numbers may have no gaps
        }
        pending = [item for item in self.module.items if doubtful.get(item.name) is not item]
        while pending:
            used = lexer.referenced_names(pending.pop().text)
            pending += [doubtful.pop(name) for name in used if name in doubtful]
        self.module.remove(*doubtful.values())
