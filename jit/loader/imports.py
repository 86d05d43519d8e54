"""Finds what the objects need and do not define, before ORC is asked to link them.

The order is `symbols=`, the libraries as given, the process, and the compiler's support libraries.
A stub counts as needed, so that a real definition in any of these beats it. In ORC it is weak,
like the runtime's functions, and an imported address overrides it.
"""

from __future__ import annotations

import ctypes
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import NamedTuple

from irlink.ir import marks
from irlink.ir.syntax.lexer import encode
from irlink.jit.codegen.compiler import Resolved
from irlink.jit.codegen.jit_object import JitObject
from irlink.jit.codegen.settings import Unsupported
from irlink.linker.inputs.input_module import InputModule
from irlink.llvm import orc
from irlink.support.diagnostics import Error, error

from . import outline_atomics, runtime, system
from .libraries import LAYOUT_SYMBOLS, ONLY_IN_LIBGCC, Shared, Static, compilers_archives
from .profiling import (
    GPROF_HOOKS,
    PROFILE_RUNTIME,
    SPARE_POOL_BOUNDS,
    instrumented_input,
    lacking_runtime,
)

_NUMBA_PREFIXES = ("numba_", "NRT_")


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


@cache
def _register_numbas_helpers() -> None:
    """numba's IR calls helpers that no library exports: numba hands them to LLVM as it starts."""
    with suppress(ImportError):
        context = import_module("numba.core.registry").cpu_target.target_context
        import_module("numba.core.runtime").rtsys.initialize(context)


class Imports:
    """`objects` grows by the native objects that are needed, and ends with the runtime."""

    def __init__(
        self,
        resolved: Resolved,
        objects: Sequence[JitObject],
        sources: Sequence[Sequence[InputModule]],
        own_runtime: JitObject,
        symbols: Mapping[str, int],
        libraries: Sequence[Shared | Static],
        offered: Iterable[str],
    ) -> None:
        self._link, self._symbols, self._libraries = resolved.original, symbols, libraries
        self._runtime = frozenset(own_runtime.defines)
        self._stubs = resolved.stubs
        self._defined: set[str] = set()
        self._thread_locals: set[str] = set()
        self._waiting = deque(resolved.stubs)
        self._weak: list[str] = []
        self._native: list[JitObject] = []
        self._controls: list[_ForeignThreadLocal] = []
        self.found: dict[str, Import] = {}
        for each in objects:
            self._take(each)
        self._defined -= set(resolved.stubs)
        for library in libraries:
            if isinstance(library, Static) and not library.is_archive:
                self._take_native(library, library.contents[0], "library")
        self._waiting += own_runtime.needs
        self._waiting += (*self._link.options.undefined, *self._link.options.roots)
        if instrumented := instrumented_input(self._link):
            self._waiting.append(PROFILE_RUNTIME)
        while self._waiting:
            self._resolve(self._waiting.popleft(), takes_members=True)
        # A weak reference takes nothing from an archive, but sees what others have taken.
        for name in (*self._weak, *own_runtime.weak_needs):
            self._resolve(name, takes_members=False)
        if instrumented and self.found.get(PROFILE_RUNTIME) == Import("null"):
            raise lacking_runtime(instrumented)
        self._refuse_gprof()
        self._refuse_split_sections(objects)
        # Of two weak definitions ORC keeps the first, and a stub must lose.
        self.objects = [*self._native, *objects, own_runtime]
        if missing := self._missing(objects, sources):
            from .missing import undefined_symbols

            raise Error(*undefined_symbols(resolved, missing, [*symbols, *offered]))

    @property
    def addresses(self) -> dict[str, int]:
        return {name: each.address for name, each in self.found.items() if each.address}

    def _take(self, code: JitObject) -> None:
        self._defined.update(code.defines)
        self._thread_locals.update(code.thread_locals)
        self._waiting += code.needs
        self._weak += code.weak_needs

    def _take_native(self, library: Static, contents: bytes, kind: str) -> Import:
        self._native.append(code := library.prepared(contents))
        self._take(code)
        provider = Import(kind, 0, library.name)
        self.found |= {
            name: provider for name in code.defines if name in self._link.resolution.winners
        }
        return provider

    def _resolve(self, name: str, takes_members: bool) -> None:
        if name not in self._defined and name not in self.found:
            self.found[name] = self._search(name, takes_members)

    def _search(self, name: str, takes_members: bool) -> Import:
        if name in self._symbols:
            return Import("symbols", self._symbols[name])
        if address := runtime.own_import(name):
            return Import("runtime", address)
        is_ours = name in self._runtime
        is_default = name in (marks.TRAP_FUNCTION, marks.EXTRACT_POINTER)
        if (is_default or not is_ours) and (found := self._in_libraries(name, takes_members)):
            return found
        if name in LAYOUT_SYMBOLS:  # the process has some, but they are Python's
            return Import("null")
        # A simulator's trap function may throw, and libc's `exit` would end the host.
        may_be_foreign = name == marks.EXTRACT_POINTER or not is_ours
        if may_be_foreign and (found := self._in_process(name, takes_members)):
            return found
        return Import("stub" if name in self._stubs else "runtime" if is_ours else "null")

    def _in_libraries(self, name: str, takes_members: bool) -> Import | None:
        for library in self._libraries:
            if isinstance(library, Shared) and (address := library.own_address(name)):
                return Import("library", self._reach(name, library.library, address), library.name)
            if (
                takes_members
                and isinstance(library, Static)
                and (member := library.member_defining(name))
            ):
                return self._take_native(library, member, "library")
        return None

    def _in_process(self, name: str, takes_members: bool) -> Import | None:
        if found := system.find(name):
            kind = "process" if found[0] is system.libc else "support"
            return Import(kind, self._reach(name, *found))
        for library in self._libraries:  # this time in what they depend on
            if isinstance(library, Shared) and (address := system.lookup(library.library, name)):
                return Import("library", self._reach(name, library.library, address), library.name)
        if address := outline_atomics.address(name, self._link.options.cache):
            return Import("support", address)
        if name.startswith(_NUMBA_PREFIXES):
            _register_numbas_helpers()
        if address := orc.registered_address(name):
            return Import("process", address)
        for archive in compilers_archives() if takes_members and name in ONLY_IN_LIBGCC else ():
            if member := archive.member_defining(name):
                return self._take_native(archive, member, "support")
        return None

    def _reach(self, name: str, library: ctypes.CDLL, address: int) -> int:
        """The address of a library's thread-local differs by thread, so is found at each use."""
        if name not in self._thread_locals:
            return address
        self._controls.append(_ForeignThreadLocal(0, library._handle, encode(name)))
        return ctypes.addressof(self._controls[-1])

    def _refuse_gprof(self) -> None:
        if any(self.found[name].kind == "process" for name in self.found.keys() & GPROF_HOOKS):
            message = "the program was compiled with -pg, and the JIT cannot write gmon.out"
            raise Unsupported(error(message, None, "use 'irlink build', or perf"))

    def _refuse_split_sections(self, objects: Sequence[JitObject]) -> None:
        """A section's bounds are those of one object's part. Inputs are merged for that reason."""
        if not self._native:
            return
        wanted = {name for each in self._native for name in each.bounds_used}
        wanted.update(name for each in objects for name in each.bounds_used)
        for name in sorted(wanted - SPARE_POOL_BOUNDS):
            if sum(name in each.defines for each in (*objects, *self._native)) > 1:
                message = f"the JIT cannot define '{name}': a native object has part of its section"
                raise Unsupported(error(message, None, "use 'irlink build'"))

    def _missing(
        self, objects: Sequence[JitObject], sources: Sequence[Sequence[InputModule]]
    ) -> dict[str, Sequence[InputModule]]:
        """Each name that nothing provides, with the inputs of the first object that needs it."""
        missing: dict[str, Sequence[InputModule]] = {}
        native = ((code, ()) for code in self._native)
        for code, units in (*zip(objects, sources, strict=True), *native):
            # A native build defines a layout symbol for a weak reference too.
            for name in (*code.needs, *sorted(LAYOUT_SYMBOLS.intersection(code.weak_needs))):
                if name not in self._defined and self.found[name].kind == "null":
                    missing.setdefault(name, units)
        return missing
