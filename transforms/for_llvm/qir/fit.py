"""The steps from a linked QIR program to text that QIR tools read."""

from __future__ import annotations

import re
from collections.abc import Iterable

from irlink.ir.entities import Function
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import string_attribute
from irlink.support.diagnostics import Error, Note

from ..downgrade import OLDEST, OWN, downgrade
from . import QirProgram, arithmetic, arrays, copies, operands, profile, unused, widths
from .folding import Folded

_VECTOR = re.compile(r"<\d++ x ")
_NEEDS_PROCESSOR = re.compile(r"<\d++ x |<vscale |@llvm\.(?!dbg\.)| asm |atomic|cmpxchg")
_SCALARIZE = "function(expand-reductions,scalarizer<load-store>,dce)"


def for_qir_tools(
    module: Module, program: QirProgram, version: int | None, inputs: Iterable[Module]
) -> Module:
    """`module`, which is edited, as the tools read it. `inputs` are as for `downgrade`."""
    chosen = program.version if version is None else version
    text = str(module)
    folded = Folded(module, has_typed_pointers=chosen == OLDEST)
    fitter = _Fitter(folded.module, program, is_typed=chosen == OLDEST)
    fitter.run()
    try:
        older = downgrade(folded.module, chosen, inputs, needs_casts=fitter.needs_casts)
    except Error as fault:
        if version is not None:
            raise
        note = Note(f"QIR is written for the LLVM of its tools, unless you give --for-llvm {OWN}")
        raise Error(*(d._replace(notes=(*d.notes, note)) for d in fault.diagnostics)) from None
    if (result := folded.unfolded(str(older))) != text:
        module = Module(result, module.name)
    module.written_for = chosen
    return module


class _Fitter:
    def __init__(self, module: Module, program: QirProgram, is_typed: bool) -> None:
        self._module, self._program, self._is_typed = module, program, is_typed
        self._roots = [*program.entries, *program.roots]
        self._own = program.own - {
            function.name
            for function in module.definitions
            if any(name.startswith("llvm.") for name in function.references)
        }
        self._irregular: set[Function] = set()
        self.needs_casts = False

    def _others(self) -> list[Function]:
        """The functions that a QIR front end did not write, or not in plain instructions."""
        return [f for f in self._module.definitions if f.name not in self._own]

    def run(self) -> None:
        unused.drop_idle_personalities(self._module)
        if self._others():
            needed = unused.needed(self._module, self._roots)
            # No QIR tool runs a program that calls a library, so it may as well stay fast.
            if any(map(unused.is_foreign, needed)):
                for function in self._others():
                    arithmetic.expand(function)
            else:
                self._make_runnable()
        unused.drop_declarations(self._module)
        self._describe()

    def _make_runnable(self) -> None:
        module = self._module
        unused.drop_with_users(module, list(filter(unused.is_foreign, module.symbols.values())))
        if any(_VECTOR.search(lexer.mask(function.text)) for function in self._others()):
            from ...llvm_passes import LlvmPasses
            from ...spelling import read_steps

            LlvmPasses(tuple(read_steps(_SCALARIZE))).apply(module)
        functions = self._others()
        # Edits take no heed of what a pointer points at. Its casts are worked out afterwards.
        revision, module.typed_pointers = module.revision, False
        for function in functions:
            arithmetic.expand(function)
            arithmetic.replace_rare_instructions(function)
        copies.expand(module, functions)
        self._irregular = irregular = arrays.flatten(module, functions, self._is_typed)
        needed = set(unused.needed(module, self._roots))
        idle = (function for function in functions if function not in needed)
        unused.drop_with_users(module, [f for f in idle if f in irregular or not _is_runnable(f)])
        if module.triple:  # with none, no native compiler wrote it, and it is as its author chose
            self._suit_simulators()
        self.needs_casts = module.revision != revision

    def _suit_simulators(self) -> None:
        """Edits that change nothing for LLVM, and keep clear of faults in the tools."""
        kept = self._others()
        arrays.tell_tables_from_labels(self._module, kept)
        if all(map(_is_runnable, kept)):
            for function in kept:
                operands.define_undefined(function)
                operands.separate_phis(function)
                widths.make_explicit(function)
        if not any(_NEEDS_PROCESSOR.search(lexer.mask(function.text)) for function in kept):
            for function in kept:  # qir-qis compiles for its own processor, and objects to these
                function.remove_attributes('"target-cpu"', '"tune-cpu"', '"target-features"')

    def _describe(self) -> None:
        """Make the counts and the flags true, and say what the profile does not allow."""
        module = self._module
        entries = list(filter(None, map(module.function, self._program.entries)))
        for entry in entries:
            for key, count in self._program.entries[entry.name].items():
                entry.add_attributes(string_attribute(key, str(count)))
        if entries and (others := self._others()):
            needed = set(unused.reached(module, self._program.entries))
            survey = profile.Survey(
                [function for function in others if function in needed], entries
            )
            survey.note_byte_offsets([f for f in others if f in needed and f in self._irregular])
            name = entries[0].attributes.value('"qir_profiles"') or ""
            flags = profile.Flags(module)
            flags.update(survey, may_add=name == profile.ADAPTIVE)
            profile.warn_of_disallowed(survey, entries[0], name, flags)
            profile.warn_of_wide_integers(survey)


def _is_runnable(function: Function) -> bool:
    code = (each for each in function.instructions() if not each.is_debug)
    return all(each.opcode in profile.RUNNABLE and "@llvm." not in each.text for each in code)
