"""A program loaded into this process: its functions, and its life from constructors to close."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self

from irlink.ir.syntax.headers import FunctionHeader, VariableHeader
from irlink.ir.syntax.types import Struct
from irlink.jit.calling import interrupts, pointers
from irlink.jit.calling.callbacks import Callbacks
from irlink.jit.calling.forks import delaying_forks, running_handlers
from irlink.jit.calling.thunks import BadArgument
from irlink.jit.codegen.compiler import resolve
from irlink.jit.codegen.jit_object import RESERVED, local_alias
from irlink.jit.loader import runtime, system
from irlink.jit.loader.image import Compiled, Image, compile_resolved
from irlink.jit.loader.lookup import definition
from irlink.keywords import options_from
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.resolution.resolve import is_shared
from irlink.support.demangle import describe
from irlink.support.diagnostics import Error, error
from irlink.support.options import Pipeline, Source, as_list

from .function import Function

_NAMES_SHOWN = 8
_PRINTING = ("printf", "put", "write", "stdout", "_ZSt4cout")
# What the system may yet use, as when a thread ends. glibc keeps a library for the same reason.
_pinned: list[tuple[Image, list[Any]]] = []


@running_handlers()
def _finish(image: Image, kept: list[Any], earlier_threads: set[int] | None) -> None:
    """Run the `atexit` handlers and the destructors. `earlier_threads` are not the program's."""
    finalize = system.lookup(system.libc, "__cxa_finalize")
    assert finalize
    # If one stops early the rest must still run, or the C library would call them at exit.
    while runtime.stops(finalize, image.handle):
        pass
    system.flush_streams()
    runtime.contained.discard(image.handle)
    image.leave_process()
    # Once Python is exiting nothing is unloaded: the program's own threads may be running.
    has_threads = earlier_threads is not None and interrupts.native_threads() - earlier_threads
    if image.is_pinned or has_threads or not threading.main_thread().is_alive():
        _pinned.append((image, kept))
    runtime.raise_pending(image.handle)


class Loaded:
    """What a program shares with its functions. The code is finished with the last of them."""

    def __init__(
        self,
        compiled: Compiled,
        libraries: Sequence[str | os.PathLike[str]],
        symbols: Mapping[str, Any],
    ) -> None:
        self.resolved = compiled.resolved
        self.use_cache = self.resolved.original.options.cache
        self._libraries = libraries
        self.callbacks = Callbacks(self.use_cache)
        self._kept: list[Any] = [self.callbacks]
        needs = {name for each in compiled.objects for name in each.needs}
        earlier_threads = interrupts.note_program(self, needs, bool(libraries))
        with delaying_forks():
            runtime.guard_address(self.use_cache)
            watch_interrupts = interrupts.prepare(self.use_cache)
            given = {name: self._symbol_address(name, value) for name, value in symbols.items()}
            if not libraries:  # which may have their own `read` or `poll`
                given = interrupts.interruptible_waits(needs, self.use_cache) | given
            addresses = {name: address for name, address in given.items() if address is not None}
            image = Image(compiled, libraries, addresses, offered=symbols)
            image.watch_for_crashes()
            image.join_process()
        self.image: Image | None = image
        self.callbacks.belong_to(image.handle)
        self.imports = image.imports.found
        # Python's buffer must be emptied first, or the two outputs would be out of order.
        needed = " ".join(name for name in needs if not name.startswith("__quantum__"))
        self.prints = bool(libraries) or any(word in needed for word in _PRINTING)
        self._finisher = weakref.finalize(self, _finish, image, self._kept, earlier_threads)
        runtime.contained.add(image.handle)
        self._run_constructors(image, watch_interrupts)

    @running_handlers()
    def _run_constructors(self, image: Image, watch_interrupts: Callable[[], None]) -> None:
        image.register_destructors()
        try:
            for constructor in image.constructors():
                if self.prints and sys.stdout:
                    sys.stdout.flush()
                watch_interrupts()
                runtime.stops(constructor, None)
                system.flush_streams()
                runtime.raise_pending(image.handle)
        except BaseException:
            self.close()
            raise

    def _symbol_address(self, name: str, value: Any) -> int | None:
        """None for a Python function that no input declares."""
        winner = self.resolved.link.resolution.winners.get(name)
        header = winner.unit.header(winner.symbol) if winner else None
        try:
            if callable(value) and isinstance(header, FunctionHeader):
                is_aggregate = (isinstance(each.type, Struct) for each in header.parameters)
                if any(is_aggregate) and pointers.plain_address(value) is None:
                    from irlink.jit.calling.vectors import with_arrays

                    value, header = with_arrays(value, header, self.resolved.original.resolution)
                attributes = [each.attributes for each in header.parameters]
                return self.callbacks.address(value, header.value_type, attributes, name)
            if header and header.binding.thread_local:
                raise BadArgument("stands for a thread-local variable, which only a library can")
            self._kept.append(value)
            if (address := pointers.plain_address(value)) is not None:
                return address or None
            if callable(value) and header:
                raise BadArgument("is a function, but the inputs declare a variable")
            if callable(value):
                return None
            if isinstance(header, FunctionHeader):
                raise BadArgument(f"must be a function or an address, not {type(value).__name__}")
            self._kept.append(view := pointers.view_of(value))
            if winner and view.nbytes < (size := winner.symbol.shape.size):
                raise BadArgument(f"has {view.nbytes} bytes, but the variable has {size}")
            if view.readonly and isinstance(header, VariableHeader) and not header.is_constant:
                raise BadArgument("is read-only, but the variable is not declared constant")
            return pointers.buffer_address(view)
        except BadArgument as fault:
            message = f"symbols[{name!r}] {fault.diagnostics[0].message}"
            raise BadArgument(error(message, winner.location if winner else None)) from None

    def open_image(self) -> Image:
        if self.image is None:
            raise Error("this program has been closed")
        return self.image

    def address(self, name: str) -> int:
        image = self.open_image()
        if name not in image.addresses:
            definition(self.resolved, name)
            raise Error(f"{describe(name)} has no address in the loaded program")
        return image.addresses[name]

    def address_from(self, unit: InputModule, name: str) -> int | None:
        """What a name in one of `resolved.link.units` is bound to: for a thread-local, its control
        block. None for a local whose address does not matter, and for what no code uses."""
        image = self.open_image()
        if name in unit.symbols and not is_shared(unit.symbols[name]):
            name = local_alias(self.resolved.tags()[unit], name)
        name = RESERVED.get(name, name)
        return image.addresses.get(name) or image.imports.addresses.get(name)

    def attach(self, compiled: Compiled, symbols: Mapping[str, int]) -> Image:
        """Load more code, which has no constructors. It stays for as long as the program does."""
        image = Image(compiled, self._libraries, symbols)
        self.open_image().attached.append(image)
        return image

    def close(self) -> None:
        if self.image and self.prints and sys.stdout:
            sys.stdout.flush()
        self.image = None
        self._finisher()


class Program:
    """`program["f"]` is a function. Use it in a `with` block, or call `close`."""

    def __init__(
        self,
        compiled: Compiled,
        libraries: Sequence[str | os.PathLike[str]] = (),
        symbols: Mapping[str, Any] | None = None,
    ) -> None:
        self._loaded = Loaded(compiled, libraries, symbols or {})
        self._functions: dict[str, Function] = {}

    def __repr__(self) -> str:
        inputs = [unit.name for unit in self._loaded.resolved.original.units]
        source = ", ".join(inputs) if 0 < len(inputs) <= 3 else f"{len(inputs)} inputs"
        if self._loaded.image is None:
            return f"<irlink.jit.Program of {source}, closed>"
        names = self._ipython_key_completions_()
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        shown = ", ".join(names[:_NAMES_SHOWN]) or "no functions"
        return f"<irlink.jit.Program of {source}: {shown}{more}>"

    def _ipython_key_completions_(self) -> list[str]:
        """The names of the functions, which IPython offers after `program["`."""
        if self._loaded.image is None:
            return []
        resolution = self._loaded.resolved.link.resolution
        defined = ((name, resolution.definition(name)) for name in self)
        return [name for name, found in defined if found and found.symbol.shape.kind != "variable"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Run the program's `atexit` handlers and destructors, and unload it."""
        self._functions.clear()
        self._loaded.close()

    @property
    def may_print(self) -> bool:
        return self._loaded.prints

    def __getitem__(self, name: str) -> Function:
        try:
            return self._functions[name]
        except KeyError:
            self._loaded.open_image()
        with delaying_forks():
            return self._functions.setdefault(name, Function(self._loaded, name))

    def __iter__(self) -> Iterator[str]:
        """The names of the functions and variables that the program exports."""
        addresses = self._loaded.open_image().addresses
        return (name for name in self._loaded.resolved.link.resolution.winners if name in addresses)

    def __contains__(self, name: object) -> bool:
        winners = self._loaded.resolved.link.resolution.winners
        return name in winners and name in self._loaded.open_image().addresses

    def address(self, name: str) -> int:
        """Where a function or a variable is, until the program is closed or collected."""
        winner = self._loaded.resolved.link.resolution.definition(name)
        if winner and winner.symbol.shape.binding.thread_local:
            raise Error(error(f"{describe(name)} has an address for each thread", winner.location))
        return self._loaded.address(name)


def load(
    inputs: Source | Iterable[Source],
    *,
    libraries: Iterable[str | os.PathLike[str]] = (),
    symbols: Mapping[str, Any] | None = None,
    opt_level: int | None = None,
    pipeline: Pipeline = "",
    device: str | Iterable[str] = (),
    insert_trap: bool = False,
    only_needed: bool = False,
    internalize: bool = False,
    override: Source | Iterable[Source] = (),
    gc: bool = False,
    whole_archive: Source | Iterable[Source] = (),
    undefined: str | Iterable[str] = (),
    export: str | Iterable[str] = (),
    allow_multiple_definition: bool = False,
    module_flags: Mapping[str, int | str | None] | None = None,
    allow_mismatch: bool = False,
    allow_mismatch_for: str | Iterable[str] = (),
    bridge_callables: bool = False,
    cache: bool = True,
    jobs: int | None = None,
    engine: Literal["text", "llvm"] = "text",
    verify: bool = True,
) -> Program:
    """Link and compile paths, bytes and modules, load them, and run their constructors.

    This executes the input in this process. What the inputs do not define is found in `symbols`,
    then in `libraries`, then in the process. `opt_level` is `-O`, and the other keywords are those
    of `irlink.link`, except `verify_output` and `for_llvm`: no IR is written.
    """
    libraries = as_list(libraries)
    options = options_from(locals())._replace(load=libraries)
    with delaying_forks():
        compiled = compile_resolved(
            resolve(as_list(inputs), options, symbols=symbols), opt_level, shares_locals=True
        )
    return Program(compiled, libraries, symbols)
