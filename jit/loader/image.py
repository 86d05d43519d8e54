"""A program's machine code: compiled, then mapped into this process, then started and finished."""

from __future__ import annotations

import ctypes
import os
import sys
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from irlink.ir.target import Triple
from irlink.jit.codegen import compiler
from irlink.jit.codegen.groups import Group, grouped
from irlink.jit.codegen.jit_object import CONSTRUCTORS, DESTRUCTORS, RESERVED, JitObject
from irlink.jit.codegen.jobs import compile_all
from irlink.jit.codegen.settings import CodegenSettings, Unsupported
from irlink.jit.debugging.registry import Registration
from irlink.linker.inputs.archive_members import taken_units
from irlink.linker.inputs.input_module import InputModule, Taken
from irlink.linker.inputs.verification import verifying, verifying_on_failure
from irlink.linker.link import checked_link
from irlink.linker.linked import Link
from irlink.llvm import codegen, orc
from irlink.support.diagnostics import Diagnostic, Error, Location, error
from irlink.support.options import Options, Source
from irlink.support.timing import phase

from . import bindings, crash_handler, runtime, system, thread_storage
from .imports import Imports
from .interposition import Interposition, is_exported, uses_cxx
from .libraries import Shared, open_all

if TYPE_CHECKING:
    from .exports import Exports

_HANDLE, _IS_PINNED, _KEY_PINS = RESERVED["__dso_handle"], "irlink.is_pinned", "irlink.key_pins"
_SCOPES = "irlink.scopes"
_DYNAMIC_LOADING = ("dlopen", "dlsym", "dlvsym")
_STARTS_CXX_THREAD = "_ZNSt6thread15_M_start_thread"
_PTHREAD_KEYS_MAX = 1024
# These keep a pointer that they are given, and nothing tells them that its memory is gone.
_KEEPING_POINTERS = (
    *("putenv", "fopencookie", "openlog", "timer_create"),
    *("signal", "sigaction", "sigset", "bsd_signal", "sysv_signal", "__sysv_signal"),
    *("_ZSt13set_terminatePFvvE", "_ZSt15set_new_handlerPFvvE"),
)


class Compiled(NamedTuple):
    resolved: compiler.Resolved
    objects: list[JitObject]
    sources: list[list[InputModule]]  # for each object, its units of `resolved.link`
    runtime: JitObject
    thread_storage: JitObject | None
    crash_handler: JitObject


def _foreign_target(unit: InputModule, host: str) -> Iterator[Diagnostic]:
    triple = unit.summary.directives.get("triple", "")
    target = Triple.parse(triple)
    layout = unit.summary.directives.get("datalayout", "").split("-")
    if (
        target.architecture not in ("", Triple.parse(host).architecture)
        or target.system in ("darwin", "windows")
        or not target.is_elf
        or target.has_short_pointers
    ):
        from irlink.linker.checks.idle_targets import has_idle_target

        if has_idle_target(unit):
            return
        what, quoted = f"is for the target '{triple}'", triple
    elif odd := [f for f in layout if f == "E" or f.startswith(("p:32", "p0:32", "p:16"))]:
        what, quoted = f"has '{odd[0]}' in its data layout", "-".join(layout)
    else:
        return
    at = unit.text.find(f'"{quoted}"')
    yield error(
        f"this module {what}, so it cannot run on this machine, which is '{host}'",
        unit.locate_offset(at) if at >= 0 else Location(unit.name),
        "'irlink build --target' writes code for other targets",
    )


def _compiled(resolved: compiler.Resolved, groups: list[Group]) -> Compiled:
    options = resolved.original.options
    jobs = [group.job for group in groups]
    jobs += (runtime.support_job("runtime", runtime.source_of("runtime.ll")), crash_handler.job())
    *objects, own, handler = map(JitObject.load, compile_all(jobs, options, resolved.started))
    return Compiled(
        resolved=resolved,
        objects=objects,
        sources=[group.units for group in groups],
        runtime=own,
        thread_storage=thread_storage.code_for(objects, options),
        crash_handler=handler,
    )


def compile_resolved(
    resolved: compiler.Resolved, level: int | None = None, shares_locals: bool = False
) -> Compiled:
    """The objects of the inputs. Nothing of the program is in this process yet."""
    if level not in (None, 0, 1, 2, 3):
        raise Error(f"the optimisation level must be 0, 1, 2 or 3, not {level!r}")
    if sys.platform != "linux":
        raise Unsupported("the JIT runs on Linux only")
    machine, link = codegen.host(), resolved.original
    if foreign := [each for unit in link.units for each in _foreign_target(unit, machine.triple)]:
        raise Unsupported(*foreign)
    settings = CodegenSettings(machine, level, shares_locals=shares_locals)
    jobs = resolved.jobs("irlink.jit.codegen.objects:compile_for_jit", settings)
    singles = [
        Group([unit], job._replace(is_divisible=True))
        for unit, job in zip(resolved.link.units, jobs, strict=True)
    ]
    # Merged, a call would take on the attributes of a definition that it disagrees with.
    if not link.options.allow_mismatch and len(groups := grouped(singles)) < len(singles):
        with suppress(Error):  # only an input by itself can be blamed
            return _compiled(resolved, groups)
    return _compiled(resolved, singles)


def _with_dropped_code(link: Link) -> list[InputModule]:
    """Compiling verifies all other inputs whole."""
    return [
        unit
        for unit, plan in link.planner.plans.items()
        if any(unit.symbols[name].is_definition for name in (*plan.losers, *plan.unneeded))
    ]


def compile_program(
    sources: Source | list[Source], options: Options, level: int | None = None
) -> Compiled:
    codegen.host()  # workers that are forked after this need not import LLVM again
    if options.pipeline:  # passes may only be given valid IR
        return compile_resolved(compiler.resolve(sources, options), level)
    started, options = time.monotonic(), options._replace(native=True)

    with phase("read"):
        inputs = Taken(taken_units(sources, options))

    def compiled(verify: bool) -> Compiled:
        link = checked_link(inputs, options._replace(verify=verify))
        with verifying(_with_dropped_code(link), options.jobs, summaries=False):
            resolved = compiler.from_link(link, started)
        return compile_resolved(resolved, level)

    return verifying_on_failure(compiled)


class Image:
    """The code, linked in memory. None of it has run. It stays mapped while this is referenced."""

    def __init__(
        self,
        compiled: Compiled,
        libraries: Sequence[str | os.PathLike[str]] = (),
        symbols: Mapping[str, int] | None = None,
        exports: Collection[str] | None = None,
        offered: Collection[str] = (),
    ) -> None:
        """`exports` are the names whose addresses will be asked for; None means all. `offered` are
        those that the user gave, with an address or not: one may be a misspelling."""
        given = {RESERVED.get(name, name): address for name, address in (symbols or {}).items()}
        if compiled.thread_storage:
            given[thread_storage.SYMBOL] = thread_storage.address(compiled.thread_storage)
        self._handler = crash_handler.loaded(compiled.crash_handler)
        given |= {name: self._handler.addresses[name] for name in crash_handler.HOOKS}
        self._link = compiled.resolved.original
        own = {name for each in compiled.objects for name in each.defines}
        opened = open_all(libraries, own)
        self._shared = [each.library._handle for each in opened if isinstance(each, Shared)]
        self.imports = Imports(
            compiled.resolved,
            compiled.objects,
            compiled.sources,
            compiled.runtime,
            given,
            opened,
            offered,
        )
        objects, imported = self.imports.objects, self.imports.addresses
        own.update(name for each in objects[:-1] for name in each.defines)  # native ones too
        self._interposition = Interposition(self._link, own, self.imports.found)
        replaced = self._interposition.consider(self._shared)
        self._exported = self._to_export(own)
        self._exports: Exports | None = None

        defined = own.union(compiled.runtime.defines)
        wanted = defined if exports is None else defined.intersection(exports)
        wanted = {name for name in (*wanted, *(self._exported or ())) if name.isprintable()}
        wanted.update(replaced & own, (_HANDLE, _IS_PINNED, _KEY_PINS, _SCOPES))
        wanted.update(anchor for each in objects for anchor in each.anchors)
        wanted.update(anchor for each in objects for anchor, _, _ in each.sections)
        self._tables = [table for each in objects for table in each.tables]
        self._library = orc.Library([each.data for each in objects], imported, wanted)
        self.imports.objects = []
        self.addresses = self._library.addresses
        crash_list = ctypes.addressof(self._handler.settings)
        listed = Registration(objects, self.addresses, crash_list, self._link.options.cache)
        self._library.before_unloading.append(listed.withdraw)
        self.attached: list[Image] = []  # later code that this keeps mapped
        self.handle = self.addresses[_HANDLE]
        if compiled.thread_storage:
            thread_storage.release_with(self, self.handle)

    def _to_export(self, defined: set[str]) -> list[str] | None:
        """None if nothing can ask the dynamic loader for the program's symbols."""
        asks = any(name in self.imports.found for name in _DYNAMIC_LOADING) or any(
            bindings.bound_names(
                system.placement(library)[1], self._link.options.cache
            ).intersection(_DYNAMIC_LOADING)
            for library in self._shared
        )
        if not asks:
            return None
        # ORC's binding needs UTF-8.
        return [name for name in defined if name.isprintable() and is_exported(self._link, name)]

    def join_process(self, is_alone: bool = False) -> None:
        """Bind the libraries to the program, and show them its symbols. Do this before it runs.

        It `is_alone` if nothing else will run in this process. If not, `leave_process` undoes this.
        """
        if self._exported is not None:
            from .exports import Exports

            of_system = system.native_libraries(uses_cxx(self.imports.found))
            handles = [*self._shared, *(each._handle for each in reversed(of_system))]
            self._exports = Exports(
                {name: self.addresses[name] for name in self._exported},
                libraries=[system.placement(handle)[1] for handle in handles],
                scopes=self.addresses[_SCOPES],
                handle=self.handle,
                interposition=self._interposition,
                is_alone=is_alone,
            )
        try:
            self._interposition.apply(self.addresses, is_alone)
        except BaseException:
            self.leave_process()
            raise

    def leave_process(self) -> None:
        self._interposition.undo()
        if self._exports:
            self._exports.close()

    def watch_for_crashes(self) -> None:
        """Have a crash print a backtrace, in any of the program's threads."""
        starters = list(self._shared)
        for name, provider in self.imports.found.items():
            if name.startswith(_STARTS_CXX_THREAD) and provider.kind in ("process", "support"):
                starters.append(system.native_libraries(is_cxx=True)[-1]._handle)
        crash_handler.watch(self._handler, starters, self._link.options.cache)

    @property
    def is_pinned(self) -> bool:
        """Whether the system may yet use this memory, as when a thread ends."""
        return (
            ctypes.c_bool.from_address(self.addresses[_IS_PINNED]).value
            or 1 in ctypes.string_at(self.addresses[_KEY_PINS], _PTHREAD_KEYS_MAX)
            or any(name in self.imports.found for name in _KEEPING_POINTERS)
            or bool(self._exports and self._exports.has_opened_plugins)
            or any(image.is_pinned for image in self.attached)
        )

    def _functions(self, role: str) -> Iterator[int]:
        for table in sorted(self._tables, key=lambda table: table.priority):
            if table.role == role:
                entries = (ctypes.c_size_t * table.length).from_address(
                    self.addresses[table.symbol]
                )
                in_order = reversed(entries) if table.backwards else entries
                yield from (entry for entry in in_order if ctypes.c_ssize_t(entry).value > 0)

    def constructors(self) -> list[int]:
        """The functions to call before any other, in order."""
        return list(self._functions(CONSTRUCTORS))

    def register_destructors(self) -> None:
        """Do this first. Handlers run in reverse, so destructors follow those of `atexit`."""
        pointer = ctypes.c_void_p
        for destructor in self._functions(DESTRUCTORS):
            system.libc["__cxa_atexit"](pointer(destructor), None, pointer(self.handle))
