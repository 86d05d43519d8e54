"""A kernel executable, compiled and loaded into this process."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from typing import Any, Self

from irlink.ir import marks
from irlink.ir.marks import UNREACHABLE_CODE
from irlink.ir.module import Module
from irlink.jit.calling.forks import delaying_forks
from irlink.jit.calling.overlap import disjoint
from irlink.jit.calling.thunks import BadArgument
from irlink.jit.kernels.arguments import (
    bound_buffers,
    items_of,
    push_constant_words,
    triple,
    whole_number,
)
from irlink.jit.kernels.contents import ExecutableSource, read_contents
from irlink.jit.kernels.interface import Interface
from irlink.jit.loader.lookup import NoSuchSymbol
from irlink.support.demangle import describe
from irlink.support.diagnostics import error
from irlink.support.options import Options
from irlink.transforms.device.stubs import trap_call
from irlink.transforms.trap_unreachable import TrapUnreachable, debug_location

from .dispatch import MOST_TILES, Dispatch
from .program import Program, load


def _make_traps_catchable(module: Module) -> None:
    """Otherwise `__builtin_trap` would end the process, and `unreachable` would run on."""
    for function in module.definitions if "llvm.trap" in module.symbols else ():
        for trap in list(function.calls("llvm.trap")):
            if function.name != marks.TRAP_FUNCTION:
                trap.insert_before(trap_call(module, UNREACHABLE_CODE) + debug_location(function))
    TrapUnreachable().apply(module)


def _free_for_optimiser(module: Module, entry_points: Sequence[str]) -> None:
    for function in module.definitions:
        if function.attributes.has("optnone"):  # as clang marks all that it compiles at -O0
            function.remove_attributes("optnone", "noinline")
        # A dispatch passes five blocks of its own, which no store to a binding can change.
        if function.name in entry_points and not module.users(function.name):
            parameters = function.header.parameters
            marked = (p._replace(attributes=p.attributes.adding("noalias")) for p in parameters)
            function.update(parameters=tuple(marked))


class Executable:
    """Get one from `Executable.load`. `entry_points` holds the names, in order of ordinal."""

    def __init__(self, program: Program, entry_points: Sequence[str]) -> None:
        self.entry_points = list(entry_points)
        self._program = program
        self._entries = [(name, program.address(name)) for name in entry_points]
        self._specialized: dict[object, int] = {}
        self._interfaces: dict[str, Interface] = {}

    def __repr__(self) -> str:
        return f"<irlink.jit.Executable with the entry points {self.entry_points}>"

    @classmethod
    def load(
        cls,
        source: ExecutableSource,
        *,
        libraries: Iterable[str | os.PathLike[str]] = (),
        opt_level: int = 3,
        cache: bool = True,
    ) -> Self:
        """Verify and compile a file or its bytes. This runs its constructors, if it has any.

        What it does not define is found in `libraries`, and then in the process.
        """
        with delaying_forks():
            contents = read_contents(source, Options(cache=cache))
            _make_traps_catchable(contents.module)
            if opt_level:
                _free_for_optimiser(contents.module, contents.entry_points)
        program = load([contents.module], libraries=libraries, opt_level=opt_level, cache=cache)
        return cls(program, contents.entry_points)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Unload the code now. Otherwise it goes with the last of this and its dispatches."""
        self._program.close()

    def _entry(self, wanted: str | int) -> tuple[str, int]:
        if not isinstance(wanted, str):
            last = len(self._entries) - 1
            return self._entries[whole_number("the entry point's ordinal", wanted, 0, last)]
        for name, address in self._entries:
            if name == wanted:
                return name, address
        known = f"its entry points are: {', '.join(self.entry_points) or 'none'}"
        message = f"this executable has no entry point {describe(wanted)}"
        raise NoSuchSymbol(error(message, None, known))

    def prepare(
        self,
        entry_point: str | int,
        *,
        workgroup_count: Sequence[int] = (1, 1, 1),
        workgroup_size: Sequence[int] = (1, 1, 1),
        bindings: Sequence[Sequence[Any]] = (),
        push_constants: Sequence[int | float] = (),
        specialize: bool = False,
    ) -> Dispatch:
        """Check and bind the arguments of an entry point, given by name or by ordinal.

        `bindings` is a list of sets. A binding is an array or a buffer, or a tuple of one with an
        offset and perhaps a length, in bytes. `specialize` compiles the entry point anew, for these
        push constants, this workgroup count and size, and which bindings overlap.
        """
        loaded = self._program._loaded
        loaded.open_image()
        name, address = self._entry(entry_point)
        count = triple("workgroup_count", workgroup_count, 0)
        size = triple("workgroup_size", workgroup_size, 1)
        if math.prod(count) > MOST_TILES:
            raise BadArgument(f"workgroup_count is out of range: {math.prod(count)} tiles")
        constants = items_of("push_constants", push_constants)
        buffers, words = bound_buffers(bindings), push_constant_words(constants)
        with delaying_forks():
            if name not in self._interfaces:
                self._interfaces[name] = Interface(loaded.resolved.link.resolution, name)
            self._interfaces[name].check_bindings(buffers)
            self._interfaces[name].check_push_constants(constants)
        if specialize:
            from .specialization.recompile import specialized_entry_point

            key = (name, (words, count, size), disjoint([each.extent for each in buffers]))
            if key not in self._specialized:
                self._specialized[key] = specialized_entry_point(loaded, *key)
            address = self._specialized[key]
        return Dispatch(loaded, name, address, count, size, buffers, words)
