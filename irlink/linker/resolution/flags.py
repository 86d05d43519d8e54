"""Merges module flags by their behaviours, as LLVM's LangRef defines them."""

from __future__ import annotations

from typing import NamedTuple

from irlink.ir.syntax.lexer import referenced_names, unescape
from irlink.ir.upgrades import Behaviour, upgraded_flag
from irlink.linker.index.summary import UNIQUE, Flag, Operand
from irlink.linker.inputs.input_module import InputModule
from irlink.support.diagnostics import Diagnostic, Location, Note, error, warning

DEBUG_VERSION = "Debug Info Version"
CURRENT_DEBUG_VERSION = "i32 3"


class Merged(NamedTuple):
    """A flag of the linked module. `items` replace its value where several were appended."""

    unit: InputModule
    flag: Flag
    items: list[tuple[InputModule, Operand]] | None = None

    @property
    def location(self) -> Location:
        return self.unit.locate_offset(self.flag.offset)


def identity(unit: InputModule, operand: Operand) -> object:
    """Equal for two operands just when LLVM would make them one node."""
    meaning = operand.meaning
    if UNIQUE in meaning:
        return unit, meaning
    if "@" in meaning:
        named = map(unit.symbols.get, referenced_names(meaning))
        if any(symbol is not None and symbol.is_local for symbol in named):
            return unit, meaning
    return meaning


def _upgraded(flag: Flag, names: set[str]) -> Flag:
    """As LLVM reads it. An older name that all inputs use stays, for the tools that know it."""
    name, behaviour = upgraded_flag(flag.name, flag.behaviour)
    return flag._replace(name=name if name in names else flag.name, behaviour=behaviour)


def number(flag: Flag) -> int:
    word = flag.value.meaning.rpartition(" ")[2]
    return int(word) if word.lstrip("-").isdecimal() else int(word == "true")


def _shown(flag: Flag) -> str:
    return flag.value.meaning.replace("! {", "!{").replace(" ,", ",").replace(UNIQUE, "!")[:80]


class FlagMerger:
    def __init__(self, units: list[InputModule]) -> None:
        self.findings: list[Diagnostic] = []
        self._flags: dict[str, Merged] = {}
        self._requirements: dict[object, Merged] = {}
        with_flags = [unit for unit in units if unit.summary.flags]
        names = {flag.name for unit in with_flags for flag in unit.summary.flags}
        for unit in with_flags:
            for flag in (_upgraded(flag, names) for flag in unit.summary.flags):
                if flag.behaviour == Behaviour.REQUIRE:
                    self._requirements.setdefault(identity(unit, flag.value), Merged(unit, flag))
                elif held := self._flags.get(flag.name):
                    self._flags[flag.name] = self._merge(held, Merged(unit, flag))
                else:
                    self._flags[flag.name] = Merged(unit, flag)
        self._zero_missing_minimums(with_flags)
        if len(with_flags) > 1:
            self._check_requirements()

    @property
    def flags(self) -> list[Merged]:
        return [*self._flags.values(), *self._requirements.values()]

    def _report(self, held: Merged, rival: Merged, what: str, is_error: bool = True) -> None:
        message = f"the module flag '{rival.flag.name}' {what}"
        other = Note("the other is here", held.location)
        if is_error:
            way_out = f"--module-flag '{rival.flag.name}=VALUE' gives every input one value"
            self.findings.append(error(message, rival.location, other, way_out))
        else:
            self.findings.append(warning(message, rival.location, other))

    def _merge(self, held: Merged, rival: Merged) -> Merged:
        old, new = held.flag, rival.flag
        behaviours = {old.behaviour, new.behaviour}
        differ = identity(held.unit, old.value) != identity(rival.unit, new.value)
        values = f"is {_shown(new)} here but {_shown(old)} in an earlier input" if differ else ""
        if Behaviour.OVERRIDE in behaviours:
            if differ and len(behaviours) == 1:
                self._report(held, rival, f"{values}, and both override")
            return held if old.behaviour == Behaviour.OVERRIDE else rival
        if len(behaviours) > 1 and behaviours not in (
            {Behaviour.WARNING, Behaviour.MAX},
            {Behaviour.WARNING, Behaviour.MIN},
        ):
            what = f"has the behaviour {new.behaviour} here but {old.behaviour} in an earlier input"
            self._report(held, rival, what)
            return held
        if differ and behaviours & {Behaviour.ERROR, Behaviour.WARNING}:
            self._report(held, rival, values, is_error=Behaviour.ERROR in behaviours)
        if behaviours & {Behaviour.MAX, Behaviour.MIN}:
            pick = max if Behaviour.MAX in behaviours else min
            best = pick(held, rival, key=lambda merged: number(merged.flag))
            return best._replace(flag=best.flag._replace(behaviour=max(behaviours)))
        if behaviours & {Behaviour.APPEND, Behaviour.APPEND_UNIQUE}:
            items = held.items or [(held.unit, item) for item in old.items]
            items += [(rival.unit, item) for item in new.items]
            if Behaviour.APPEND_UNIQUE in behaviours:
                items = list({identity(*item): item for item in items}.values())
            return held._replace(items=items)
        # Any other version would make LLVM drop the debug info that is there.
        is_current = new.name == DEBUG_VERSION and new.value.meaning == CURRENT_DEBUG_VERSION
        return rival if differ and is_current else held

    def _zero_missing_minimums(self, units: list[InputModule]) -> None:
        """A minimum that some input lacks is 0. As in LLVM, one with no flags at all has no say."""
        names = [{flag.name for flag in unit.summary.flags} for unit in units]
        for name, merged in self._flags.items():
            if merged.flag.behaviour == Behaviour.MIN and not all(name in each for each in names):
                zero = merged.flag.value.meaning.partition(" ")[0] + " 0"
                self._flags[name] = merged._replace(
                    flag=merged.flag._replace(value=Operand(zero, zero))
                )

    def _check_requirements(self) -> None:
        for requirement in self._requirements.values():
            target, wanted = requirement.flag.items
            name = unescape(target.text)
            merged = self._flags.get(name)
            if merged is None or merged.flag.value.meaning != wanted.meaning:
                message = f"the module flag '{name}' is required to be {wanted.meaning}"
                notes = (
                    [Note(f"it is {_shown(merged.flag)} here", merged.location)] if merged else []
                )
                self.findings.append(error(message, requirement.location, *notes))
