"""Gives each call site a copy of its callee, made for what the site knows.

Each function is searched once, and so is each new clone, since its facts may carry on into the
calls that it makes. Clones are looked up by their facts, so two shapes never meet in one clone, and
every argument has facts of its own, so no scope passes from one to the next.
"""

from __future__ import annotations

import functools
from collections import Counter, deque
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from irlink.analysis import Effects, direct_callee
from irlink.analysis.calls import makes_call_with
from irlink.analysis.constants import Contents
from irlink.analysis.effects import ODR_LINKAGES
from irlink.analysis.known_values import KnownValues
from irlink.analysis.target_facts import TargetFacts
from irlink.ir import Function, Instruction, Module, marks
from irlink.ir.syntax import lexer
from irlink.support.demangle import describe
from irlink.support.diagnostics import emit, remark
from irlink.transforms.base import Pass
from irlink.transforms.device.marked import matches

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
    original: Function  # itself, unless it is a clone
    contents: Contents
    affected: frozenset[Instruction] = frozenset()
    lineage: frozenset[str] = frozenset()  # the functions whose clones led to this one


class _Proof(NamedTuple):
    callee: Function
    facts: tuple[Facts, ...]


def _size(function: Function) -> int:
    return sum(not instruction.is_debug_record for instruction in function.instructions())


def obstacle(function: Function) -> str | None:
    """Why two copies of a function's body can't exist, if they can't."""
    if function.header.prefix or function.header.prologue:
        return "it has prefix or prologue data"
    if function.module.addressed_labels(function):
        return "the address of one of its blocks is taken"
    if any(function.calls("llvm.localescape")) or makes_call_with(function, "noduplicate"):
        return "it makes a call that must not be duplicated"
    callees = (call.call.callee for call in function.calls() if "asm" in call.text)
    if any(callee.startswith("asm") and defines_a_name(callee) for callee in callees):
        return "its inline assembly defines a label or another name"
    return None


class _Specializer:
    def __init__(self, options: Specialize, module: Module) -> None:
        self.options, self.module = options, module
        # These stay true to the end, as no function is edited once it has been analysed.
        self.effects, self.target = Effects(module), TargetFacts(module)
        originals = module.definitions
        self.candidates = {function.name for function in originals if self._is_candidate(function)}
        self.clones: dict[tuple[str, tuple[Facts, ...]], Function] = {}
        self.redirections: list[tuple[Instruction, Function, tuple[Facts, ...]]] = []
        self.proofs: dict[Function, list[_Proof | None]] = {}  # for each call of each original
        self.counts: Counter[str] = Counter()
        self.added = 0
        self.unmeasured, self.measured = map(_size, originals), 0
        self.size, self.obstacle = functools.cache(_size), functools.cache(obstacle)
        self.pending = deque(_Caller(function, function, {}) for function in originals)

    def _is_candidate(self, function: Function) -> bool:
        may_be_copied = self.options.odr and function.linkage in ODR_LINKAGES
        return (
            (may_be_copied or self.effects.is_final(function))
            and (not self.options.match or matches(function.name, self.options.match))
            and not function.attributes.only(_NEVER_CLONED)
        )

    def run(self) -> None:
        while self.pending:
            caller = self.pending.popleft()
            if caller.function.linkage != "available_externally":
                self._search(caller)
        for redirection in self.redirections:
            redirect(*redirection)
        if self.clones:
            self._drop_unused()

    def _search(self, caller: _Caller) -> None:
        function = caller.function
        named = function.references & self.candidates
        if not named or (named == {function.name} and function.text.count(str(function)) == 1):
            return  # its body need not be read
        known = KnownValues(function, self.effects, self.target, caller.contents)
        inherited, proofs = self.proofs.get(caller.original), []
        for number, call in enumerate(function.calls()):
            # Most calls of a clone prove what they did in the original.
            if inherited and call not in caller.affected:
                proof = inherited[number]
            else:
                proof = self._prove(known, call)
            proofs.append(proof)
            if proof and (clone := self._clone_for(caller, call, *proof)):
                self.redirections.append((call, clone, proof.facts))
        self.proofs[function] = proofs

    def _prove(self, known: KnownValues, call: Instruction) -> _Proof | None:
        if self.candidates.isdisjoint(lexer.referenced_names(call.text)):
            return None
        callee = direct_callee(call)
        if callee is None or callee.name not in self.candidates:
            return None
        facts = Site(known, call, callee).facts()
        return _Proof(callee, facts) if any(fact != NO_FACTS for fact in facts) else None

    def _clone_for(
        self, caller: _Caller, call: Instruction, callee: Function, facts: tuple[Facts, ...]
    ) -> Function | None:
        key = (callee.name, facts)
        if key not in self.clones:
            if reason := self._refusal(caller, callee):
                message = f"this call of {describe(callee.name)} stays generic: {reason}"
                emit(remark(message, call.location))
                return None
            clone, contents, affected = make_clone(callee, facts, self.effects, self.target)
            emit(remark(f"made '{clone.name}' for this call", call.location))
            self.clones[key] = clone
            self.counts[callee.name] += 1
            self.added += self.size(callee)
            lineage = caller.lineage | {callee.name}
            self.pending.append(_Caller(clone, callee, contents, affected, lineage))
        return self.clones[key]

    def _may_grow_by(self, instructions: int) -> bool:
        """The module is measured only as far as it takes to tell."""
        while instructions > max(_FREE_INSTRUCTIONS, self.measured * self.options.growth // 100):
            if (size := next(self.unmeasured, None)) is None:
                return False
            self.measured += size
        return True

    def _refusal(self, caller: _Caller, callee: Function) -> str | None:
        if callee.name in caller.lineage:
            return "it is recursive"
        if self.counts[callee.name] >= self.options.clones:
            return (
                f"it has {self.options.clones} clones already; raise that with specialize<clones=N>"
            )
        if not self._may_grow_by(self.added + self.size(callee)):
            return "the module has grown enough; raise the limit with specialize<growth=PERCENT>"
        return self.obstacle(callee)

    def _drop_unused(self) -> None:
        """A local original that has lost all its calls goes, with the clones only it called."""
        cloned = (self.module.symbols[name] for name in self.counts)
        doubtful = {
            function.name: function
            for function in (*cloned, *self.clones.values())
            if function.binding.is_local
            and function.header.comdat is None
            and not function.name.startswith(lexer.UNNAMED)  # before LLVM 18 numbers have no gaps
        }
        pending = [item for item in self.module.items if doubtful.get(item.name) is not item]
        while pending:
            used = lexer.referenced_names(pending.pop().text)
            pending += [doubtful.pop(name) for name in used if name in doubtful]
        self.module.remove(*doubtful.values())
