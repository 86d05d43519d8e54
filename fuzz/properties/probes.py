"""On no call may a pass's result do what its source can't. The interpreter is the judge."""

from __future__ import annotations

from typing import NamedTuple

from irlink.fuzz.oracles.changes import is_changed, with_layout_of
from irlink.fuzz.oracles.printed import Printed
from irlink.fuzz.oracles.refinement import Counterexample, changed_symbols, verdicts
from irlink.fuzz.oracles.second_opinion import SecondOpinion
from irlink.ir.syntax import lexer
from irlink.transforms.device.ids import Unserviceable

from .cases import BEHAVES_DIFFERENTLY, Case, Failure, succeeding
from .passes import applied, checked, command_for, load_pass

PROBES = "m0.ll"


class Effect(NamedTuple):
    """What a pass that kept its promises did."""

    has_changed: bool  # in a way that could be judged
    symbols: frozenset[str] = frozenset()
    judged: int = 0  # functions
    disputed: tuple[Counterexample, ...] = ()  # in functions that LLVM itself gets wrong
    unsupported: tuple[str, ...] = ()  # for each function that the interpreter can't run, why


def probe_case(spelling: str, text: str) -> Case:
    return Case({PROBES: lexer.encode(text)}, {"spelling": spelling, "probes": True})


def effect_on_probes(case: Case) -> Effect:
    given, spelling = case.files[PROBES], case.facts["spelling"]
    with succeeding(command := command_for(spelling, PROBES)):
        try:
            result = applied(pass_ := load_pass(spelling), given, PROBES)
            if result == given:  # most batches, for a rare rewrite; this spares LLVM's parser
                return Effect(has_changed=False)
            after = checked(pass_, given, result, PROBES, command)
        except Unserviceable:
            return Effect(has_changed=False)
        if not is_changed(given, result):
            return Effect(has_changed=False)
    before = Printed(with_layout_of(after.text, given))
    changed = changed_symbols(before, after)
    opinion, judged = SecondOpinion(given), 0
    disputed, unsupported = [], []
    for found, construct in verdicts(before, after, changed):
        if construct:
            unsupported.append(construct)
        elif not found:
            judged += 1
        elif opinion.llvms_fault(found.function):
            disputed.append(found)
        else:
            raise Failure(BEHAVES_DIFFERENTLY, f"{found}\nafter: {command}\n{found.change}")
    return Effect(
        has_changed=bool(judged or not (unsupported or disputed)),
        symbols=changed,
        judged=judged,
        disputed=tuple(disputed),
        unsupported=tuple(unsupported),
    )


def check_probes(case: Case) -> bool:
    return effect_on_probes(case).has_changed
