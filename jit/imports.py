"""Finds what the objects need and do not define, before ORC is asked to link them.

The order is `symbols=`, the libraries as given, the process, and the compiler's support libraries.
A stub counts as needed, so that a real definition in any of these beats it. In ORC it is weak,
like the runtime's functions, and an imported address overrides it.
"""

from __future__ import annotations

import ctypes
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from irlink.demangle import describe
from irlink.diagnostics import Diagnostic, Location, Note, checkpoint, error
from irlink.ir import marks
from irlink.ir.lexer import encode
from irlink.linker.link import Link
from irlink.llvm import orc

from . import runtime, system
from .compiler import Resolved
from .libraries import Shared, Static, compilers_archives
from .loadable import RESERVED, Loadable

_ONLY_IN_LIBGCC = ("__cpu_model", "__cpu_features2", "__cpu_indicator_init")
_MOST_COMPARED = 2000


class Import(NamedTuple):
    """Who provides a symbol. The address is 0 unless it is outside the JIT's own memory."""

    # "symbols", "library", "process", "support" (libm, libstdc++, libgcc or libatomic, where the
    # process lacks it), "runtime" (ours), "stub", or "null" for a weak one that is missing.
    kind: str
    address: int = 0
    library: str = ""  # as it was given, for the kind "library"


class _ForeignThreadLocal(ctypes.Structure):
    """See `irlink.thread_local_address` in runtime.ll."""

    _fields_ = (("zero", ctypes.c_int64), ("library", ctypes.c_void_p), ("name", ctypes.c_char_p))


class Imports:
    """`objects` grows by the native objects that are needed, and ends with the runtime."""

    def __init__(
        self,
        resolved: Resolved,
        objects: Sequence[Loadable],
        own_runtime: Loadable,
        symbols: Mapping[str, int],
        libraries: Sequence[Shared | Static],
    ) -> None:
        self._link, self._symbols, self._libraries = resolved.original, symbols, libraries
        self._runtime = frozenset(own_runtime.defines)
        self._stubs = resolved.stubs
        self._defined: set[str] = set()
        self._thread_locals: set[str] = set()
        self._waiting = deque(resolved.stubs)
        self._native: list[Loadable] = []
        self._controls: list[_ForeignThreadLocal] = []
        self.found: dict[str, Import] = {}
        for each in objects:
            self._take(each)
        self._defined -= set(resolved.stubs)
        for library in libraries:
            if isinstance(library, Static) and not library.is_archive:
                self._take_native(library, library.contents[0], "library")
        self._waiting += (*own_runtime.needs, *own_runtime.weak_needs)
        while self._waiting:
            name = self._waiting.popleft()
            if name not in self._defined and name not in self.found:
                self.found[name] = self._search(name)
        # Of two weak definitions ORC keeps the first, and a stub must lose.
        self.objects = [*self._native, *objects, own_runtime]
        checkpoint(self._missing(resolved, objects))

    @property
    def addresses(self) -> dict[str, int]:
        return {name: each.address for name, each in self.found.items() if each.address}

    def _take(self, code: Loadable) -> None:
        self._defined.update(code.defines)
        self._thread_locals.update(code.thread_locals)
        self._waiting += (*code.needs, *code.weak_needs)

    def _take_native(self, library: Static, contents: bytes, kind: str) -> Import:
        self._native.append(code := library.prepared(contents))
        self._take(code)
        provider = Import(kind, 0, library.name)
        self.found |= {
            name: provider for name in code.defines if name in self._link.resolution.winners
        }
        return provider

    def _search(self, name: str) -> Import:
        if name in self._symbols:
            return Import("symbols", self._symbols[name])
        # A runtime's own trap function throws, and libc's `exit` would end the host.
        if name in self._runtime and name != marks.EXTRACT_POINTER:
            return Import("runtime")
        if address := runtime.own_import(name):
            return Import("runtime", address)
        for library in self._libraries:
            if isinstance(library, Shared) and (address := library.own_address(name)):
                return Import("library", self._reach(name, library.library, address), library.name)
            if isinstance(library, Static) and (member := library.member_defining(name)):
                return self._take_native(library, member, "library")
        if found := system.find(name):
            return Import(
                "process" if found[0] is system.libc else "support", self._reach(name, *found)
            )
        for library in self._libraries:  # and now in what they depend on
            if isinstance(library, Shared) and (address := system.lookup(library.library, name)):
                return Import("library", self._reach(name, library.library, address), library.name)
        if address := orc.registered_address(name):
            return Import("process", address)
        for library in compilers_archives() if name in _ONLY_IN_LIBGCC else ():
            if member := library.member_defining(name):
                return self._take_native(library, member, "support")
        return Import(
            "stub" if name in self._stubs else "runtime" if name in self._runtime else "null"
        )

    def _reach(self, name: str, library: ctypes.CDLL, address: int) -> int:
        """The address of a library's thread-local differs by thread, so is found at each use."""
        if name not in self._thread_locals:
            return address
        self._controls.append(_ForeignThreadLocal(0, library._handle, encode(name)))
        return ctypes.addressof(self._controls[-1])

    def _missing(self, resolved: Resolved, objects: Sequence[Loadable]) -> Iterator[Diagnostic]:
        is_merged = resolved.link is not resolved.original
        users = dict(zip(map(id, objects), resolved.link.units, strict=True))
        seen = set(self._defined)
        for code in self.objects:
            for name in code.needs:
                if name in seen or self.found[name].kind != "null":
                    continue
                seen.add(name)
                user = users.get(id(code))
                users_of_name = [e.unit for e in self._link.resolution.entries.get(name, ())]
                if user and is_merged:
                    using = (
                        u for u in users_of_name if any(name in r for r in u.references.values())
                    )
                    user = next(using, user)
                place = user.locate_use(name) if user else None
                yield error(f"undefined symbol {describe(name)}", place, *self._hints(name, place))

    def _hints(self, name: str, place: Location | None) -> Iterator[Note | str]:
        yield from near_names(self._link, name, self._symbols)
        winner = self._link.resolution.winners.get(name)
        if name.startswith("__quantum__"):
            yield "this is QIR: give 'irlink run' --runtime qirrunner or --runtime nvqir"
        elif name in _ONLY_IN_LIBGCC:
            yield "only GCC's libgcc.a has it: install GCC, or give that archive with --load"
        elif winner and winner.symbol.shape.marks:
            yield "it is a device function: give its library with --load, or use --insert-trap"
        elif place is None:
            yield "native code that is being loaded needs it"
        elif winner is None:
            yield "LLVM's code for this module calls it; give a library that has it with --load"


def near_names(link: Link, name: str, others: Mapping[str, int] | None = None) -> Iterator[Note]:
    """What may have been meant by a name that no input exports."""
    from difflib import get_close_matches

    from irlink.demangle import demangle

    resolution = link.resolution
    for unit in link.units:
        if (symbol := unit.symbols.get(name)) and symbol.is_local:
            yield Note("it is defined here, but is local to its module", unit.locate(name))
            return

    def stem(raw: str) -> str:
        return (demangle(raw) or raw).partition("(")[0]

    defined = [each for each in resolution.winners if resolution.definition(each)]
    known = [*defined, *(each for each in others or () if each not in RESERVED.values())]
    # The same function with other parameters or without `extern "C"`, or else a like spelling.
    wanted = stem(name)
    last_word = wanted.rpartition(":")[2]
    same = [each for each in known if each != name and last_word in each and stem(each) == wanted]
    alike = [each for each in known if each != name and abs(len(each) - len(name)) <= 4]
    for near in same[:1] or get_close_matches(name, alike[:_MOST_COMPARED], 1, 0.75):
        winner = resolution.definition(near)
        yield Note(f"did you mean {describe(near)}?", winner.location if winner else None)
