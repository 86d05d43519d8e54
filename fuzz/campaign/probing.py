"""Tries a pass on batches of probes, and shrinks the batch that it fails on."""

from __future__ import annotations

from collections.abc import Sequence

from irlink.fuzz.generate.probes.batches import NEWEST_LLVM, Batches, module_of, owner
from irlink.fuzz.generate.probes.draft import Probe
from irlink.fuzz.properties.cases import Case, Failure
from irlink.fuzz.properties.probes import PROBES, Effect, effect_on_probes, probe_case
from irlink.fuzz.properties.registry import PASS_PREFIX, pass_spelling
from irlink.fuzz.properties.tool import Tool
from irlink.fuzz.reduction.search import Reduction
from irlink.ir.syntax import lexer

from . import checking
from .budgets import ShrinkBudget
from .checking import Finding, Target

# irlink's other passes rewrite only the constructs that whole programs have.
_OWN_PASSES = (PASS_PREFIX + "specialize", PASS_PREFIX + "trap-unreachable")


def takes_probes(target: Target) -> bool:
    return target.is_a_users or target.name in _OWN_PASSES


class Probing:
    def __init__(self, target: Target, seed: int, scratch: str) -> None:
        self._target, self._scratch = target, scratch
        spelling, tool = pass_spelling(target.name), Tool.named(target.name)
        assert spelling
        self._spelling = spelling
        self._batches = Batches(seed, (tool and tool.for_llvm) or NEWEST_LLVM)

    def try_batch(self, shrink_seconds: float | None) -> Finding | Effect:
        probes = self._batches.draw()
        case = probe_case(self._spelling, module_of(probes))
        try:
            effect = checking.call(effect_on_probes, self._target, case, self._scratch)
        except Failure as failure:
            finding = self._narrowed(Finding(self._target, case, failure), probes)
            return self._shrunk(finding, ShrinkBudget(shrink_seconds))
        owners = set(map(owner, effect.symbols)) - {each.function for each in effect.disputed}
        self._batches.note_changed(probe for probe in probes if probe.name in owners)
        return effect

    def _failure(self, case: Case) -> Failure | None:
        try:
            checking.check(self._target, case, self._scratch)
        except Failure as failure:
            return failure
        return None

    def _narrowed(self, finding: Finding, probes: Sequence[Probe]) -> Finding:
        """To the probe that the failure names. This one step is taken whatever the budget."""
        named = [probe for probe in probes if finding.failure.details.startswith(f"@{probe.name}(")]
        case = probe_case(self._spelling, module_of(named))
        failure = self._failure(case) if named else None
        is_the_same = failure and failure.summary == finding.failure.summary
        return Finding(self._target, case, failure) if failure and is_the_same else finding

    def _shrunk(self, finding: Finding, budget: ShrinkBudget) -> Finding:
        findings: dict[str, Finding] = {}

        def is_interesting(module: object) -> bool:
            case = probe_case(self._spelling, str(module))
            budget.charge(failure := self._failure(case))
            if failure and failure.summary == finding.failure.summary:
                findings[str(module)] = Finding(self._target, case, failure)
            return str(module) in findings

        reduction = Reduction(lexer.decode(finding.case.files[PROBES]), is_interesting)
        steps = reduction.run()
        while not budget.is_spent and next(steps, None):
            pass
        return findings.get(reduction.best, finding)
