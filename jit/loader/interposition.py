"""Has the libraries use the program's definitions, as in a native build, or refuses the program.

The dynamic loader binds a library's references to the executable's definitions first. Here the
libraries were bound before the program existed, so they are bound again.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from irlink.ir.syntax.headers import VariableHeader
from irlink.jit.codegen.jit_object import SECTION_BOUNDS
from irlink.jit.codegen.settings import Unsupported
from irlink.linker.linked import Link
from irlink.llvm import orc
from irlink.support.demangle import describe
from irlink.support.diagnostics import Location, Note, error

from . import bindings, system
from .imports import Import

_OF_CXX = ("_Z", "__cxa_allocate_exception", "__gxx_personality")
_NEW_AND_DELETE = ("_Znw", "_Zna", "_Zdl", "_Zda")
_ALLOCATOR = ("malloc", "calloc", "realloc", "free")
# All copies of such a function or constant mean the same, so it does not matter which is used.
_INTERCHANGEABLE = ("linkonce_odr", "weak_odr")
_MOST_NOTES = 7
_WAYS_OUT = "use 'irlink build', or make the definition static or hidden if no library must see it"

# The slots that an open program has taken over.
_taken: set[int] = set()


class Replacement(NamedTuple):
    place: Location
    is_variable: bool = False
    address: int = 0  # of one that is outside the JIT's memory


def uses_cxx(imports: Mapping[str, Import]) -> bool:
    return any(each.address and name.startswith(_OF_CXX) for name, each in imports.items())


def is_exported(link: Link, name: str) -> bool:
    """Whether a native build with `-rdynamic` would offer this definition to libraries."""
    if (winner := link.resolution.definition(name)) is None:
        return not name.startswith(
            ("irlink.", *SECTION_BOUNDS)
        )  # assembly or a native object has it
    shape = winner.symbol.shape
    return not (shape.is_stub or shape.binding.thread_local or shape.binding.visibility == "hidden")


def _refusal(replaced: Mapping[str, Replacement], path: str, why: str) -> Unsupported:
    first, *rest = replaced
    notes = [Note(f"nor this {describe(name)}", replaced[name].place) for name in rest]
    library = os.path.basename(path)
    message = f"in the JIT, {library} cannot use this definition of {describe(first)}"
    return Unsupported(error(message, replaced[first].place, *notes[:_MOST_NOTES], why, _WAYS_OUT))


class Interposition:
    """`defined` has the names that the program's own objects define."""

    def __init__(self, link: Link, defined: set[str], imports: Mapping[str, Import]) -> None:
        self._link, self._defined, self._imports = link, defined, imports
        self._use_cache = link.options.cache
        self._of_system = [each._handle for each in system.native_libraries(uses_cxx(imports))]
        self._replaced: dict[int, dict[str, Replacement]] = {}
        self._originals: dict[int, int] = {}
        self._slots: set[int] = set()

    def consider(self, given: Sequence[int]) -> set[str]:
        """The names to replace in the system's libraries, and in those with these handles."""
        for handle in given:
            self._refuse_shared_thread_locals(handle)
        self._replaced = {
            handle: replaced
            for handle in (*self._of_system, *given)
            if (replaced := dict(self._replacements(handle)))
        }
        return {name for replaced in self._replaced.values() for name in replaced}

    @cached_property
    def thread_locals(self) -> dict[str, Replacement]:
        """The program's, which a native build would offer to libraries."""
        winners = filter(None, map(self._link.resolution.definition, self._defined))
        return {
            winner.symbol.name: Replacement(winner.location)
            for winner in winners
            if (binding := winner.symbol.shape.binding).thread_local
            and binding.visibility != "hidden"
        }

    def _refuse_shared_thread_locals(self, handle: int) -> None:
        path = system.placement(handle)[1]
        names = bindings.thread_local_names(path, self._use_cache)
        if shared := {
            name: self.thread_locals[name] for name in names if name in self.thread_locals
        }:
            raise _refusal(shared, path, "it is a thread-local, and the library would use its own")

    def _replacements(self, handle: int) -> Iterator[tuple[str, Replacement]]:
        names = bindings.bound_names(system.placement(handle)[1], self._use_cache)
        for name in sorted(names & self._defined):
            if replacement := self._own(name, handle):
                yield name, replacement
        # An allocator that is given with --load replaces the system's too.
        for name in sorted(self._imports.keys() & names) if handle in self._of_system else ():
            kind, address, library = self._imports[name]
            is_allocator = name in _ALLOCATOR or name.startswith(_NEW_AND_DELETE)
            is_other = kind == "library" and address and not system.is_system_library(library)
            if is_allocator and is_other and address != system.lookup(system.libc, name):
                yield name, Replacement(Location(library), address=address)

    def _own(self, name: str, handle: int) -> Replacement | None:
        if not is_exported(self._link, name):
            return None
        if (winner := self._link.resolution.definition(name)) is None:
            provider = self._imports.get(name)
            return Replacement(Location(provider.library if provider else "<native code>"))
        header = winner.unit.header(winner.symbol)
        is_variable = isinstance(header, VariableHeader) and not header.is_constant
        is_optional = winner.symbol.linkage in _INTERCHANGEABLE
        if is_optional and (handle in self._of_system or not is_variable):
            return None
        return Replacement(winner.location, is_variable)

    def _check(self, handle: int, replaced: Mapping[str, Replacement], is_alone: bool) -> None:
        path = system.placement(handle)[1]
        if allocator := {name: replaced[name] for name in _ALLOCATOR if name in replaced}:
            why = "the process has allocated memory already, which this allocator could not free"
            raise _refusal(allocator, path, why)
        functions = {name: each for name, each in replaced.items() if not each.is_variable}
        if functions and handle in self._of_system and not is_alone:
            why = "Python and LLVM use that library too; 'irlink run' can replace it for a 'main'"
            raise _refusal(functions, path, why)
        operators = {name: replaced[name] for name in replaced if name.startswith(_NEW_AND_DELETE)}
        if operators and handle not in self._of_system and bindings.has_constructors(path):
            why = "its constructors run before the program is loaded, and may allocate"
            raise _refusal(operators, path, why)

    def apply(self, addresses: Mapping[str, int], is_alone: bool) -> None:
        """A program `is_alone` if nothing else will run in the process, not even LLVM."""
        for handle, replaced in self._replaced.items():
            self._check(handle, replaced, is_alone)
        values: dict[int, int] = {}
        for handle, replaced in self._replaced.items():
            values |= self._values(handle, replaced, addresses)
        for handle, replaced in self._replaced.items():
            has_functions = not all(each.is_variable for each in replaced.values())
            if has_functions and handle in self._of_system and not orc.retire(self._use_cache):
                why = "this build of llvmlite would use it as the process ends"
                raise _refusal(replaced, system.placement(handle)[1], why)
        self._originals = self._take(values)

    def apply_to_plugin(self, handle: int, addresses: Mapping[str, int]) -> None:
        """The loader prefers the system's definitions, and keeps an earlier program's."""
        self._refuse_shared_thread_locals(handle)
        replaced = {name: each for name, each in self._replacements(handle) if name in addresses}
        if handle not in self._of_system:
            self._take(self._values(handle, replaced, addresses))

    def _values(
        self, handle: int, replaced: Mapping[str, Replacement], addresses: Mapping[str, int]
    ) -> dict[int, int]:
        values = {}
        for name, slot, addend in bindings.slots(handle, replaced, self._use_cache):
            if slot in _taken and slot not in self._slots:
                why = "it uses that of another program in this process, until that one is closed"
                raise _refusal({name: replaced[name]}, system.placement(handle)[1], why)
            values[slot] = (replaced[name].address or addresses[name]) + addend
        return values

    def _take(self, values: Mapping[int, int]) -> dict[int, int]:
        _taken.update(values)
        self._slots.update(values)
        return bindings.overwrite(values)

    def undo(self) -> None:
        """A plugin may have been unloaded, so is left as it is."""
        bindings.overwrite(self._originals)
        _taken.difference_update(self._slots)
        self._originals, self._slots = {}, set()
