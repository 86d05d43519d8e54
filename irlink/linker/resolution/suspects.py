"""Finds, from summaries alone, the symbols about which two inputs may disagree.

This runs in every link, and nearly always finds none. `checks/calls.py` examines the rest.
"""

from __future__ import annotations

import marshal
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from irlink.ir.target import architecture
from irlink.linker.index.summary import SymbolInfo, Trait
from irlink.linker.inputs.input_module import InputModule
from irlink.support.cache import key

from .resolve import Copy, Entry, Resolution, aliasee, final_target

Suspects = dict[InputModule, set[str]]

_PLACEHOLDER = "void ()"
_VECTOR = re.compile(r"<(\d+) x (\w+)>")
_FLOAT = re.compile(r"\b(?:half|bfloat|float|double|fp128|x86_fp80|ppc_fp128)\b|<\d")
_LANE_BITS = {"i8": 8, "i16": 16, "half": 16, "bfloat": 16, "i32": 32, "float": 32}


def target_of(unit: InputModule) -> tuple[str, str]:
    """The triple and the data layout, each "" if the input has none."""
    directives = unit.summary.directives
    return directives.get("triple", ""), directives.get("datalayout", "")


def target_abi(resolution: Resolution) -> str:
    """The module flag that names RISC-V's float ABI; "" if no input has it."""
    flags = (flag for unit in resolution.units for flag in unit.summary.flags)
    return next((flag.value.text.strip('!"') for flag in flags if flag.name == "target-abi"), "")


def has_floats(signature: str) -> bool:
    """Any vector counts too."""
    return bool(_FLOAT.search(signature))


@cache
def has_wide_vector(signature: str) -> bool:
    """Such a value travels as its function's target features say, which no summary holds."""
    vectors = _VECTOR.findall(signature)
    return any(int(count) * _LANE_BITS.get(lane, 64) > 128 for count, lane in vectors)


def _surely_agrees(claim: SymbolInfo, truth: SymbolInfo) -> bool:
    if claim.kind != truth.kind or claim.address_space != truth.address_space:
        return False
    signature = claim.signature
    if claim.kind != "variable":
        is_same = signature == truth.signature != ""
        return is_same and not ("<" in signature and has_wide_vector(signature))
    is_alike = bool(claim.binding.thread_local) == bool(truth.binding.thread_local)
    return is_alike and (claim.size <= truth.size or not truth.is_definition)


def remembered(
    unit: InputModule, question: Iterable[str], work: Callable[[], set[str]]
) -> set[str]:
    """An answer about one unit's text, from the cache if it is there."""
    entry = key(unit.digest, *question)
    if (cached := unit.cache.get(entry)) is not None:
        return set(marshal.loads(cached))
    answer = work()
    unit.cache.put(entry, marshal.dumps(answer))
    return answer


def _called(unit: InputModule, names: set[str]) -> set[str]:
    def work() -> set[str]:
        from irlink.linker.inputs.uses import called

        return called(unit, names)

    return remembered(unit, ["called", *sorted(names)], work)


def _is_uniform(entries: list[Entry]) -> bool:
    """The common case, kept short as it runs for every name."""
    kind, _, _, space, signature = entries[0].symbol.shape[:5]
    for entry in entries[1:]:
        shape = entry.symbol.shape
        if shape.signature != signature or shape.kind != kind or shape.address_space != space:
            return False
    return kind != "alias" and ("<" not in signature or len(entries) == 1)


def _is_placeholder(entry: Entry) -> bool:
    return entry.symbol.shape.signature == _PLACEHOLDER and not entry.symbol.shape.is_definition


def _is_code_like(entry: Entry, winner: Entry) -> bool:
    shape = winner.symbol.shape
    return shape.kind != "variable" and shape.address_space == entry.symbol.shape.address_space


def _disagreeing(resolution: Resolution, winner: Entry, entries: list[Entry]) -> list[Entry]:
    truth = winner.symbol.shape
    if truth.kind == "alias":
        target = final_target(resolution, Copy(*winner[:2]))
        truth = target.symbol.shape
        truth = truth._replace(size=min(truth.size, winner.symbol.shape.size))
        if target.unit is not winner.unit and truth != aliasee(*winner[:2]).shape:
            return entries
    found = []
    for entry in entries:
        claim = entry.symbol.shape
        claim = aliasee(entry.unit, entry.symbol).shape if claim.kind == "alias" else claim
        if entry is not winner and not _surely_agrees(claim, truth):
            found.append(entry)
    return found


def float_callees(unit: InputModule) -> set[str]:
    """The functions whose calls within the unit may be from one float ABI to another."""
    if Trait.SOFT_FLOAT not in unit.summary.traits:
        return set()
    return {
        symbol.name
        for symbol in unit.summary.symbols
        if symbol.shape.kind == "function"
        and symbol.is_definition
        and (symbol.is_local or has_floats(symbol.shape.signature))
    }


def _across_float_abis(resolution: Resolution) -> Iterator[Entry]:
    """Equal types are no proof where a function may keep floats out of the float registers."""
    if architecture(resolution.triple).startswith("riscv") and not target_abi(resolution):
        doubtful = set(resolution.units)  # each function's features decide
    else:
        doubtful = {unit for unit in resolution.units if Trait.SOFT_FLOAT in unit.summary.traits}
    if not doubtful:
        return
    for name, entries in resolution.entries.items():
        winner = resolution.winners[name]
        if not winner.symbol.is_definition:
            continue
        for entry in entries:
            is_doubtful = entry.unit in doubtful or winner.unit in doubtful
            if entry is not winner and is_doubtful and has_floats(entry.symbol.shape.signature):
                yield entry


def suspect_symbols(resolution: Resolution) -> Suspects:
    """For each input, the names whose declaration there may not fit the copy that stands."""
    suspects: Suspects = {}
    placeholders: Suspects = {}
    for name, entries in resolution.entries.items():
        if _is_uniform(entries) or name.startswith("llvm."):
            continue
        winner = resolution.winners[name]
        if _is_placeholder(winner):
            winner = next((entry for entry in entries if not _is_placeholder(entry)), winner)
        for entry in _disagreeing(resolution, winner, entries):
            # Every C++ link has these, for the functions that only a vtable names.
            is_idle = _is_placeholder(entry) and _is_code_like(entry, winner)
            (placeholders if is_idle else suspects).setdefault(entry.unit, set()).add(name)
    for unit, names in placeholders.items():
        if calls := _called(unit, names):
            suspects.setdefault(unit, set()).update(calls)
    for entry in _across_float_abis(resolution):
        suspects.setdefault(entry.unit, set()).add(entry.symbol.name)
    return suspects
