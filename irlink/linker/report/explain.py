"""Answers `--why`: who defines a symbol, which definition won, and what keeps it in the link."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from irlink.linker.inputs.input_module import InputModule
from irlink.linker.inputs.uses import locate_mention
from irlink.linker.linked import Link
from irlink.linker.resolution.liveness import Place, live_symbols
from irlink.linker.resolution.resolve import Entry, Rank, is_shared, winning_copy
from irlink.support.demangle import demangle, describe, spellings
from irlink.support.diagnostics import Error, Location, error, printable

_RANK_NAMES = {
    Rank.DISCARDED: "a definition in a comdat that lost",
    Rank.AVAILABLE_EXTERNALLY: "an available_externally copy",
    Rank.STUB: "a trap stub",
    Rank.LINKONCE: "a linkonce definition",
    Rank.WEAK: "a weak definition",
    Rank.COMMON: "a common symbol",
    Rank.STRONG: "a strong definition",
    Rank.OVERRIDE: "a definition from --override",
}


class Mention(NamedTuple):
    location: Location
    linkage: str
    role: str  # "wins", "loses", "declares" or "local"
    reason: str


class Explanation(NamedTuple):
    name: str
    mentions: list[Mention]
    is_kept: bool
    reason: str
    # From what the link starts with to the symbol. Each place is where that step uses the next.
    chain: list[tuple[str, Location]]

    def as_json(self) -> dict[str, object]:
        def place(location: Location) -> dict[str, object]:
            return {"file": location.file, "line": location.line or None}

        return {
            "symbol": self.name,
            "demangled": demangle(self.name),
            "mentions": [
                {**place(m.location), "linkage": m.linkage, "role": m.role, "reason": m.reason}
                for m in self.mentions
            ],
            "kept": self.is_kept,
            "reason": self.reason,
            "chain": [{"symbol": name, **place(location)} for name, location in self.chain],
        }

    def __str__(self) -> str:
        lines = [describe(self.name)]
        lines += [f"  {m.location}: {m.role} ({m.linkage}): {m.reason}" for m in self.mentions]
        lines.append(f"  {self.reason}{':' * bool(self.chain)}")
        for (user, place), (used, _) in pairwise(self.chain):
            lines.append(f"    {place}: {describe(user)} uses {describe(used)}")
        return "\n".join(map(printable, lines))


class Explainer:
    def __init__(self, link: Link, left_out: list[InputModule]) -> None:
        """`left_out` are the members of archives that the link did not take."""
        self.link, self.resolution, self.left_out = link, link.resolution, left_out

    def explain(self, wanted: str) -> list[Explanation]:
        """`wanted` is a raw name, or a C++ name with or without its parameters."""
        every = dict.fromkeys(n for u in (*self.link.units, *self.left_out) for n in u.symbols)
        names = [name for name in (wanted, wanted.removeprefix("@")) if name in every][:1]
        names = names or [name for name in every if wanted in spellings(name)]
        if not names:
            from difflib import get_close_matches

            close = get_close_matches(wanted, list(every), n=1, cutoff=0.8)
            hints = [f"did you mean {describe(name)}?" for name in close]
            raise Error(error(f"no input has a symbol '{wanted}'", None, *hints))
        return [explanation for name in names for explanation in self._explain(name)]

    def _explain(self, name: str) -> Iterator[Explanation]:
        unused = "this member is left out of the link, as nothing needs it"
        spare = [
            Mention(unit.locate(name), unit.symbols[name].linkage, "is not taken", unused)
            for unit in self.left_out
            if name in unit.symbols and unit.symbols[name].is_definition
        ]
        if winner := self.resolution.winners.get(name):
            mentions = [self._mention(entry, winner) for entry in self.resolution.entries[name]]
            yield Explanation(name, mentions + spare, *self._fate((winner.unit, name)))
        elif any(name in unit.symbols for unit in self.left_out):
            yield Explanation(name, spare, False, "it is not in the link", [])
        for unit in self.link.units:
            if (symbol := unit.symbols.get(name)) and not is_shared(symbol):
                mention = Mention(
                    unit.locate(name), symbol.linkage, "local", "only this input sees it"
                )
                yield Explanation(name, [mention], *self._fate((unit, name)))

    def _mention(self, entry: Entry, winner: Entry) -> Mention:
        linkage = entry.symbol.linkage
        if not entry.symbol.is_definition:
            said = "another input defines it" if winner.defines else "no input defines it"
            return Mention(entry.location, linkage, "declares", said)
        if linkage == "appending":
            return Mention(entry.location, linkage, "joins", "appending arrays are concatenated")
        if entry is not winner or not winner.defines:
            return Mention(entry.location, linkage, "loses", self._verdict(winner, entry))
        rivals = [e for e in self.resolution.entries[entry.symbol.name] if e.symbol.is_definition]
        rivals.remove(winner)
        best = max(rivals, key=lambda rival: rival.rank, default=None)
        reason = self._verdict(winner, best) if best else "it is the only definition"
        if winner.unit.needed_for:
            reason += f"; the archive gave up this member for {describe(winner.unit.needed_for)}"
        return Mention(entry.location, linkage, "wins", reason)

    def _verdict(self, winner: Entry, loser: Entry) -> str:
        if loser.rank == Rank.DISCARDED:
            comdat = loser.symbol.comdat or ""
            choice = self.resolution.comdats[comdat]
            return f"the comdat '{comdat}' ({choice.selection}) is taken from {choice.unit.name}"
        if winner.rank > loser.rank:
            return f"{_RANK_NAMES[winner.rank]} beats {_RANK_NAMES[loser.rank]}"
        if winner.rank == Rank.OVERRIDE:
            return "the last --override wins"
        if self.resolution.options.only_needed and winner.rank > Rank.STUB:
            return "--only-needed takes nothing that is defined already"
        if winner.rank == Rank.COMMON and winner.symbol.shape.size > loser.symbol.shape.size:
            return "the largest common symbol wins"
        if winner.rank == Rank.STRONG:
            if self.resolution.options.allow_multiple_definition:
                return "with --allow-multiple-definition the first wins"
            return "two strong definitions are an error"
        return "among definitions of equal rank the first wins"

    @cached_property
    def _live(self) -> dict[Place, Place | None]:
        return live_symbols(self.resolution)

    @cached_property
    def _users(self) -> dict[Place, list[Place]]:
        """Who uses each symbol, in the code that the link keeps."""
        users: dict[Place, list[Place]] = {}
        for unit, plan in self.link.planner.plans.items():
            for user, names in unit.references.items():
                symbol = unit.symbols[user]
                is_kept = plan.keeps(user) and not self.resolution.lost_comdat(unit, symbol)
                for name in names if is_kept or symbol.linkage == "appending" else ():
                    used = winning_copy(self.resolution, unit, name).unit, name
                    users.setdefault(used, []).append((unit, user))
        return users

    def _as_start(self, place: Place) -> tuple[int, str] | None:
        """How well a symbol serves as the start of a chain, the best being 0, and why it stays."""
        unit, name = place
        symbol = unit.symbols[name]
        if symbol.is_definition and is_shared(symbol):
            if name == "main" or name in self.resolution.options.roots:
                return 0, "is the entry point"
            if name in self.resolution.roots:
                return 0, "is exported" if name in self.resolution.exports else "is named by -u"
            if symbol.linkage == "appending":
                return 1, "is an appending array, which a link always keeps"
        if self._live.get(place, place) is None:
            return (3 if place in self._users else 2), "is defined, and the link keeps definitions"
        return None

    def _fate(self, place: Place) -> tuple[bool, str, list[tuple[str, Location]]]:
        unit, name = place
        if not self.link.planner.plans[unit].keeps(name):
            return False, "it is dropped, as nothing that the link keeps uses it", []
        uses_next: dict[Place, Place | None] = {place: None}
        nearest_first = [place]
        for used in nearest_first:
            for user in self._users.get(used, ()):
                if user not in uses_next:
                    uses_next[user] = used
                    nearest_first.append(user)
        starts = [(each, why) for each in nearest_first if (why := self._as_start(each))]
        if not starts:
            if keeper := self._live.get(place):
                comdat = unit.symbols[name].comdat
                is_sibling = comdat is not None and keeper[0].symbols[keeper[1]].comdat == comdat
                how = ", in the same comdat" * is_sibling
                return True, f"it is kept with {describe(keeper[1])}{how}", []
            return True, "nothing uses it; --gc would drop it", []
        start, (_, reason) = min(starts, key=lambda each: each[1][0])
        if start == place:
            return True, f"it is kept because it {reason}", []
        chain, step = [], start
        while used_next := uses_next[step]:
            holder, user_name = step
            where = locate_mention(holder, holder.symbols[user_name], used_next[1])
            chain.append((user_name, where))
            step = used_next
        chain.append((name, unit.locate(name)))
        return True, f"it is needed by {describe(start[1])}, which {reason}", chain
