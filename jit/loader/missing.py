"""Explains symbols that nothing defines: where each is used, and what may have been meant."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches

from irlink.ir.syntax import lexer
from irlink.jit.codegen.compiler import Resolved
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.linked import Link
from irlink.support.demangle import describe, spellings
from irlink.support.diagnostics import Diagnostic, Location, Note, error

from .libraries import LAYOUT_SYMBOLS, ONLY_IN_LIBGCC
from .profiling import RUNTIME_HINT

_MOST_LETTERS_APART = 3


def _stem(name: str) -> str:
    """The same for overloads, and for a function with and without `extern "C"`."""
    return spellings(name)[-1]


class NearNames:
    def __init__(self, link: Link, others: Sequence[str] = ()) -> None:
        self._link = link
        defined = filter(link.resolution.definition, link.resolution.winners)
        self._by_stem = {_stem(name): name for name in (*others, *defined)}
        # Only the last part of a C++ name is compared, among the names of its scope.
        self._scopes: dict[str, list[str]] = {}
        for stem in self._by_stem:
            scope, _, last = stem.rpartition(":")
            self._scopes.setdefault(scope, []).append(last)

    def notes(self, name: str) -> Iterator[Note]:
        for unit in self._link.units:
            if (symbol := unit.symbols.get(name)) and symbol.is_local:
                yield Note("it is defined here, but is local to its module", unit.locate(name))
                return
        scope, colon, last = _stem(name).rpartition(":")
        known = self._scopes.get(scope, ())
        alike = [each for each in known if abs(len(each) - len(last)) <= _MOST_LETTERS_APART]
        for match in get_close_matches(last, alike, 1, 0.65):
            if (near := self._by_stem[scope + colon + match]) != name:
                winner = self._link.resolution.definition(near)
                yield Note(f"did you mean {describe(near)}?", winner.location if winner else None)


def _use(units: Sequence[InputModule], name: str) -> Location | None:
    """The first use that is more than a mention in one of LLVM's tables."""
    for unit in units:
        for user, used in unit.references.items() if name in unit.symbols else ():
            if name in used and not user.startswith("llvm."):
                mentions = lexer.references(unit.text_of(unit.symbols[user]))
                return unit.locate(user, next(at for each, at in mentions if each == name))
    return None


def _hint(link: Link, name: str) -> str | None:
    winner = link.resolution.winners.get(name)
    if name.startswith("__quantum__"):
        return "this is QIR: give 'irlink run' --shots N, or call irlink.jit.sample"
    if name.startswith(("__llvm_profile_", "llvm_gcda_", "llvm_gcov_")):
        return RUNTIME_HINT
    if name.startswith(("__asan_", "__hwasan_", "__msan_", "__tsan_", "__ubsan_")):
        return "it is a sanitizer's: use 'irlink build' with CC=clang and -fsanitize in $LDFLAGS"
    if name in LAYOUT_SYMBOLS:
        return "it marks a place in an executable, and the JIT makes none: use 'irlink build'"
    if name in ONLY_IN_LIBGCC:
        return "only GCC's libgcc.a has it: install GCC, or give that archive with --load"
    if name.startswith(("_R", "rust_")) or (name.startswith("_ZN") and name[-20:-17] == "17h"):
        return "for Rust's standard library, --load $(rustc --print target-libdir)/libstd-*.so"
    if winner and winner.symbol.shape.marks:
        return "a device function needs its library, given with --load, or else --insert-trap"
    return None


def undefined_symbols(
    resolved: Resolved, missing: Mapping[str, Sequence[InputModule]], given: Sequence[str]
) -> Iterator[Diagnostic]:
    """`missing` has the units of an object that needs each name; none where native code does."""
    link, hinted = resolved.original, set[str]()
    near = NearNames(link, given)
    for name, users in missing.items():
        notes: list[Note | str] = [] if name in LAYOUT_SYMBOLS else list(near.notes(name))
        if not users:
            place = None
            notes.append("a native object that is being loaded needs it")
        else:
            place = _use(users if resolved.link is link else link.units, name)
            place = place or users[0].locate(name)
        if (hint := _hint(link, name)) and hint not in hinted:
            hinted.add(hint)
            notes.append(hint)
        yield error(f"undefined symbol {describe(name)}", place, *notes)
