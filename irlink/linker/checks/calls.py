"""Compares each use of a disputed symbol with the definition that wins, and words the findings.

Only a use can make an error. So a function is judged by its calls in the code that the link keeps,
and a declaration that nothing calls earns a warning at most. A losing definition counts as a
declaration. Where nothing defines a symbol, the first declaration that is called stands in.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from irlink.abi.agreement import Difference, Harm, differences
from irlink.abi.machines import machine_for
from irlink.abi.signatures import Signature
from irlink.ir import marks
from irlink.ir.instruction import Instruction
from irlink.ir.syntax.abi_attributes import travelling
from irlink.ir.syntax.attributes import NO_ATTRIBUTES
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.headers import AliasHeader, FunctionHeader, Header, Parameter
from irlink.ir.syntax.types import FunctionType
from irlink.linker.callables import bridge
from irlink.linker.index.call_spellings import odd_calls
from irlink.linker.index.summary import Symbol
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.inputs.signature_readers import Readers
from irlink.linker.inputs.source_lines import source_note, symbol_source_note
from irlink.linker.inputs.uses import Body, has_body, locate_mention, users
from irlink.linker.resolution.liveness import live_symbols
from irlink.linker.resolution.resolve import (
    Copy,
    Resolution,
    aliasee,
    final_target,
    is_shared,
    winning_copy,
)
from irlink.linker.resolution.suspects import (
    Suspects,
    float_callees,
    has_floats,
    has_wide_vector,
    remembered,
    target_abi,
)
from irlink.support.demangle import describe
from irlink.support.diagnostics import Diagnostic, Location, Note, Severity

from .storage import storage_fault
from .struct_results import StructResults

# Marks that a pass or a runtime gives meaning to, and that are called with any type by design.
_POLYMORPHIC = ("__enzyme_", "objc_msgSend", marks.RESOLVE_POINTER_PREFIX)


class Site(NamedTuple):
    body: Body
    instruction: Instruction

    @property
    def location(self) -> Location:
        return self.body.unit.locate(self.body.symbol.name, self.instruction.offset)


class _Uses(NamedTuple):
    """Of one symbol, in the code that the link keeps of one input."""

    users: list[Symbol]
    calls: dict[Signature, list[Site]]

    @property
    def is_used(self) -> bool:
        return bool(self.users)


def _rank(found: list[Diagnostic]) -> int:
    return max((2 if each.severity == "error" else 1 for each in found), default=0)


def _noun(symbol: Symbol) -> str:
    return "definition" if symbol.is_definition else "declaration"


class Examiner:
    def __init__(self, resolution: Resolution, suspects: Suspects, thorough: bool) -> None:
        self.resolution = resolution
        self.machine = machine_for(resolution.triple, target_abi(resolution))
        self.readers = Readers(resolution.triple, resolution.datalayout)
        # Calls of these differ from their own module's declaration, so each must be looked at.
        self.irregular = {u: irregular_callees(u) if thorough else set() for u in resolution.units}
        self.names = {u: suspects.get(u, set()) | self.irregular[u] for u in resolution.units}
        self.undefined = {
            name
            for unit, names in self.names.items()
            for name in names
            if is_shared(unit.symbols[name]) and not resolution.winners[name].defines
        }
        for name in self.undefined:
            for entry in resolution.entries[name]:
                self.names[entry.unit].add(name)
        self._uses: dict[InputModule, dict[str, _Uses]] = {}
        self._struct_results = StructResults()
        self._stand_ins: dict[str, Copy | None] = {}

    def findings(self) -> Iterator[tuple[Diagnostic, InputModule, InputModule, str]]:
        """Each finding, with the input that uses the symbol, the other input and the name."""
        for unit, names in self.names.items():
            for name in sorted(names, key=lambda name: unit.symbols[name].start):
                claim = Copy(unit, unit.symbols[name])
                if name not in self.undefined:
                    truth = winning_copy(self.resolution, unit, name)
                    found = self._against(claim, truth)
                elif stand_in := self._stand_in(name):
                    truth, found = stand_in, self._between_declarations(claim, stand_in)
                else:
                    continue
                yield from ((diagnostic, unit, truth.unit, name) for diagnostic in found)

    # What the inputs say and do

    @cached_property
    def _live(self) -> set[tuple[InputModule, str]] | None:
        options = self.resolution.options
        return set(live_symbols(self.resolution)) if options.drops_unused else None

    def _is_kept(self, unit: InputModule, symbol: Symbol) -> bool:
        if self._live is not None:
            return (unit, symbol.name) in self._live
        is_replaced = symbol.linkage != "appending" and not self.resolution.wins(unit, symbol)
        return not (is_replaced or self.resolution.lost_comdat(unit, symbol))

    def _uses_of(self, copy: Copy) -> _Uses:
        if copy.unit not in self._uses:
            self._uses[copy.unit] = self._find_uses(copy.unit)
        return self._uses[copy.unit][copy.symbol.name]

    def _find_uses(self, unit: InputModule) -> dict[str, _Uses]:
        names, reader = self.names[unit], self.readers[unit]
        kept = {
            name: [user for user in each if self._is_kept(unit, user)]
            for name, each in users(unit, names).items()
        }
        found = {name: _Uses(kept.get(name, []), {}) for name in names}
        declared = {name: unit.header(aliasee(unit, unit.symbols[name])) for name in names}
        holders = {user for each in kept.values() for user in each}
        # A function that calls itself is not among its own users.
        irregular = (unit.symbols[name] for name in self.irregular[unit])
        holders.update(symbol for symbol in irregular if self._is_kept(unit, symbol))
        for holder in sorted(filter(has_body, holders), key=lambda symbol: symbol.start):
            body = Body(unit, holder)
            for name, instruction, call in body.calls(names):
                header = declared[name] if unit.symbols[name].shape.kind == "function" else None
                callee = header if isinstance(header, FunctionHeader) else None
                signature = reader.of_call(call, body.function.header, callee)
                signature = self._struct_results.of_call(signature, unit, instruction)
                found[name].calls.setdefault(signature, []).append(Site(body, instruction))
        return found

    def _signature(self, copy: Copy) -> Signature | None:
        """None for a variable. An ifunc has only a type, with no attributes."""
        header = copy.unit.header(copy.symbol)
        if isinstance(header, AliasHeader) and isinstance(type_ := header.value_type, FunctionType):
            parameters = tuple(Parameter(each, NO_ATTRIBUTES) for each in type_.parameters)
            header = FunctionHeader("", type_.result, parameters, type_.variadic)
        if not isinstance(header, FunctionHeader):
            return None
        signature = self.readers[copy.unit].of_function(header)
        return self._struct_results.of_function(signature, copy.unit, copy.symbol)

    def _says_nothing(self, copy: Copy) -> bool:
        """Whether a declaration is only there to give the function a name."""
        signature = None if copy.symbol.is_definition else self._signature(copy)
        if signature is None or signature.is_unprototyped:
            return signature is not None
        calls = self._uses_of(copy).calls if signature.is_placeholder else ()
        return signature.is_placeholder and not any(call.is_placeholder for call in calls)

    def _stand_in(self, name: str) -> Copy | None:
        if name not in self._stand_ins:
            copies = [Copy(*entry[:2]) for entry in self.resolution.entries[name]]
            telling = [copy for copy in copies if not self._says_nothing(copy)]
            telling.sort(key=lambda c: (not self._uses_of(c).calls, not self._uses_of(c).is_used))
            is_polymorphic = any(mark in name for mark in _POLYMORPHIC)
            self._stand_ins[name] = telling[0] if telling and not is_polymorphic else None
        return self._stand_ins[name]

    # Judging

    def _between_declarations(self, claim: Copy, stand_in: Copy) -> list[Diagnostic]:
        """Either may be the wrong one, so the worse direction counts, whatever the order."""
        found = self._against(claim, stand_in)
        if claim != stand_in and self._uses_of(claim).calls and not self._says_nothing(claim):
            found = max(found, self._against(stand_in, claim), key=_rank)
        if not self._uses_of(stand_in).is_used or (
            stand_in.symbol.shape.kind == "function" and not self._uses_of(stand_in).calls
        ):
            return [each._replace(severity="warning") for each in found]
        return found

    def _against(self, claim: Copy, truth: Copy) -> list[Diagnostic]:
        target = final_target(self.resolution, truth)
        if fault := storage_fault(self.readers, claim, truth, target):
            return self._of_storage(claim, truth, target, fault)
        declared, defined = (
            self._signature(Copy(claim.unit, aliasee(*claim))),
            self._signature(target),
        )
        is_irregular = claim.symbol.name in self.irregular[claim.unit]
        if declared is None or defined is None:
            called = self._uses_of(claim).calls.values() if is_irregular else ()
            not_code = [Difference(Harm.CERTAIN, "it is a variable, not a function")]
            return [self._of_calls(claim, truth, target, sites, not_code) for sites in called]

        def compare(caller: Signature) -> list[Difference]:
            if target.symbol.shape.kind == "ifunc":
                caller = caller.types_only()
            callee = defined
            if not target.symbol.is_definition:
                callee = defined.extending_like(caller)._replace(lacks=None)
            return differences(caller, callee, self.machine)

        # Only a calling function has the target features that say how floats and vectors travel.
        stated = compare(declared.in_any_function())
        says_less = declared.is_unprototyped or has_floats(claim.symbol.shape.signature)
        if not (stated or says_less or is_irregular):
            return []
        uses = self._uses_of(claim)
        if uses.calls:
            judged = ((sites, compare(call)) for call, sites in uses.calls.items())
            return [self._of_calls(claim, truth, target, *each) for each in judged if each[1]]
        if not stated or self._says_nothing(claim) or (self._live is not None and not uses.is_used):
            return []
        notes = [each.message for each in stated]
        notes.append("it is never called here, so nothing proves a fault")
        return [self._of_declaration("warning", claim, truth, target, notes)]

    def _of_storage(self, claim: Copy, truth: Copy, target: Copy, fault: str) -> list[Diagnostic]:
        uses = self._uses_of(claim)
        is_code_for_data = claim.symbol.shape.kind == "function" != target.symbol.shape.kind
        if uses.calls or (uses.is_used and not is_code_for_data):
            return [self._of_declaration("error", claim, truth, target, [fault])]
        if self._live is not None and not uses.is_used:
            return []
        unproven = (
            f"it is never {'called' if uses.is_used else 'used'} here, so nothing proves a fault"
        )
        return [self._of_declaration("warning", claim, truth, target, [fault, unproven])]

    # Wording

    def _other_side(self, claim: Copy, truth: Copy, target: Copy) -> Iterator[Note]:
        unit, symbol = truth
        is_defined = claim.symbol.name not in self.undefined
        verb = "defined" if is_defined else "declared"
        yield Note(f"{verb} here", unit.locate(symbol.name))
        if target != truth:
            place = target.unit.locate(target.symbol.name)
            yield Note(f"as an alias of {describe(target.symbol.name)}, defined here", place)
        yield from symbol_source_note(target.unit, f"{verb} here in the source", target.symbol)
        if claim != truth and claim.symbol.is_definition and is_defined:
            place = claim.unit.locate(claim.symbol.name)
            yield Note("this module's own definition loses to that one", place)
        advice = is_defined and bridge.advice(self.resolution, self.readers, claim, target)
        if advice:
            yield Note(advice)

    def _headline(self, what: str, claim: Copy, truth: Copy) -> str:
        name = claim.symbol.name
        other = "its definition"
        if name in self.undefined:
            other = "its declaration" if claim == truth else "another input's declaration"
        elif claim != truth and claim.symbol.is_definition and what != "call":
            other = "the definition that wins"
        return f"this {what} of {describe(name)} does not match {other}"

    def _of_declaration(
        self, severity: Severity, claim: Copy, truth: Copy, target: Copy, reasons: list[str]
    ) -> Diagnostic:
        unit, symbol = claim
        notes = [*map(Note, reasons), *symbol_source_note(unit, "here in the source", symbol)]
        for user in self._uses_of(claim).users[:1]:
            place = locate_mention(unit, user, symbol.name)
            notes.append(Note(f"used here, by {describe(user.name)}", place))
        notes += self._other_side(claim, truth, target)
        headline = self._headline(_noun(symbol), claim, truth)
        return Diagnostic(severity, headline, unit.locate(symbol.name), tuple(notes))

    def _of_calls(
        self, claim: Copy, truth: Copy, target: Copy, sites: list[Site], found: list[Difference]
    ) -> Diagnostic:
        harms = {each.harm for each in found}
        notes = [Note(each.message) for each in found]
        harmful = sites if Harm.CERTAIN in harms else []
        if not harmful and Harm.IF_RESULT_IS_USED in harms:
            harmful = [site for site in sites if site.instruction.users]
            notes += [Note("the result is not used")] * (not harmful)
        first = (harmful or sites)[0]
        place = first.instruction.attachment("!dbg")
        notes += source_note(claim.unit, "called here in the source", place)
        if not (first.location.line or first.location.symbol):  # as for a rewritten input
            notes.append(Note(f"the call is in {describe(first.body.symbol.name)}"))
        if len(sites) > 1:
            notes.append(Note(f"this input has {len(sites)} such calls"))
        notes += self._other_side(claim, truth, target)
        headline = self._headline("call", claim, truth)
        return Diagnostic("error" if harmful else "warning", headline, first.location, tuple(notes))


_effect = lru_cache(maxsize=2**12)(travelling)


def _is_regular(call: Call, callee: Header) -> bool:
    if not isinstance(callee, FunctionHeader):
        return False
    pairs = zip(call.arguments, callee.parameters, strict=False)
    return (
        call.convention == callee.convention
        and call.function_type == callee.value_type
        and _effect(call.result_attributes) == _effect(callee.result_attributes)
        and all(_effect(given.attributes) == _effect(wanted.attributes) for given, wanted in pairs)
    )


def _odd_calls(unit: InputModule, names: set[str]) -> Iterator[tuple[str, Call]]:
    """The direct calls of these names that may differ from their own module's declaration."""
    unread: set[Symbol] = set()
    for caller, text in odd_calls(unit.text, unit.summary.symbols):
        call = Call.parse(text) if text else None
        if call is None or call.callee_name is None:
            unread.add(caller)
        elif call.callee_name in names and not call.forwards_varargs:
            yield call.callee_name, call
    for caller in filter(has_body, unread):
        yield from ((name, call) for name, _, call in Body(unit, caller).calls(names))


def _irregular(unit: InputModule) -> Iterator[str]:
    names = {name for name in unit.symbols if not name.startswith("llvm.")}
    headers: dict[Symbol, Header] = {}
    for name, call in _odd_calls(unit, names):
        callee = aliasee(unit, unit.symbols[name])
        if callee not in headers:
            headers[callee] = unit.header(callee)
        if not _is_regular(call, headers[callee]) or has_wide_vector(str(call.function_type)):
            yield name


def irregular_callees(unit: InputModule) -> set[str]:
    irregular = remembered(unit, ["irregular calls"], lambda: set(_irregular(unit)))
    return irregular | float_callees(unit)
