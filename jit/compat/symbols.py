"""Holds the symbols of a built program against what the JIT made of the same link."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping

from irlink.jit.codegen.compiler import Resolved
from irlink.jit.codegen.settings import TRAP_SITE
from irlink.jit.loader.native_files import ElfSymbol, NativeFile
from irlink.linker.resolution.resolve import Entry
from irlink.support import children
from irlink.support.diagnostics import Error, error

from .child import Provider
from .findings import Finding

_LOADED = re.compile(r"^\t(?:[^\t]*? => )?(/[^\t]*?) \(0x\w+\)$", re.MULTILINE)
# These share the work of a C runtime among them, in ways that differ by side and do not matter.
_SYSTEM_FILE = re.compile(r"(?:lib(?:c|m|dl|rt|pthread|stdc\+\+|gcc_s|atomic)\.so|ld-linux).*")
_SYSTEM, _STUB, _NOBODY = "the system's libraries", "a stub", "nothing"
_BINDINGS = {"external": "GLOBAL", "common": "GLOBAL"}
_SECONDS_TO_LIST = 30


def _in_elf(name: str) -> str:
    return name.removeprefix("\x01")  # which only tells LLVM not to decorate the name


def _identity(provider: str) -> str:
    if _SYSTEM_FILE.fullmatch(os.path.basename(provider)):
        return _SYSTEM
    return os.path.realpath(provider) if os.path.isfile(provider) else provider


def describe_provider(provider: Provider) -> str:
    if provider.kind == "process":
        return f"this process ({provider.file})" if provider.file else "this process"
    names = {"stub": _STUB, "null": _NOBODY, "runtime": "irlink's runtime"}
    return names.get(provider.kind, provider.file)


def process_only(name: str, provider: Provider) -> Finding:
    message = "is provided only by the process that runs the JIT"
    return Finding("process-only", message, _NOBODY, describe_provider(provider), name)


class BuiltProgram:
    def __init__(self, path: str, libraries: Iterable[NativeFile]) -> None:
        file = NativeFile(path)
        self._path = path
        self._static = [each for each in libraries if each.kind != "shared"]
        self._dynamic = {symbol.name for symbol in file.symbols(dynamic=True)}
        self.definitions: dict[str, list[ElfSymbol]] = {}
        for symbol in file.symbols(dynamic=False):
            if symbol.is_defined:
                self.definitions.setdefault(symbol.name, []).append(symbol)
        if not self.definitions:
            hint = "have $CC and $LDFLAGS leave it unstripped"
            raise Error(error("the built program has no symbol table to compare", None, hint))

    def _loaded_libraries(self) -> list[NativeFile]:
        """In the order that the dynamic loader searches them. It lists them and runs nothing."""
        if not self._dynamic:
            return []
        environment = os.environ | {"LD_TRACE_LOADED_OBJECTS": "1"}
        listing = children.run([self._path], environment=environment, seconds=_SECONDS_TO_LIST)
        paths = _LOADED.findall(os.fsdecode(listing.stdout))
        return [NativeFile(path) for path in paths if os.path.isfile(path)]

    def providers(self, names: set[str], stubs: set[str]) -> dict[str, str]:
        """Who provides each of these, if the program holds or imports it at all."""
        inside, imported = names & self.definitions.keys(), names & self._dynamic
        found: dict[str, str] = {}
        for library in self._static:
            found |= dict.fromkeys(library.defined_among(inside - found.keys()), library.path)
        found |= dict.fromkeys((inside & stubs) - found.keys(), _STUB)
        for library in self._loaded_libraries():
            found |= dict.fromkeys(library.defined_among(imported - found.keys()), library.path)
        return dict.fromkeys(imported, _NOBODY) | dict.fromkeys(inside, _SYSTEM) | found


def _import_findings(name: str, native: str, jit: Provider) -> Iterator[Finding]:
    shown = describe_provider(jit)
    if (native == _STUB) != (jit.kind == "stub"):
        yield Finding("stub", "has a stub that is live on one side only", native, shown, name)
    elif jit.kind == "process" and native == _NOBODY:
        yield process_only(name, jit)
    elif _identity(native) == _SYSTEM and jit.kind in ("process", "support", "runtime"):
        return  # Python's executable may hold its own copy of `stdout`, or a jump to `malloc`
    elif _identity(native) not in (shown, _identity(jit.file)):
        yield Finding("provider", "comes from different places", native, shown, name)


def _export_findings(winner: Entry, is_stub: bool, built: BuiltProgram) -> Iterator[Finding]:
    name, shape = winner.symbol.name, winner.symbol.shape
    binding = "WEAK" if is_stub else _BINDINGS.get(winner.symbol.linkage, "WEAK")
    candidates = built.definitions.get(_in_elf(name))
    if not candidates:
        yield Finding("export", "is defined on one side only", "missing", "defined", name)
        return
    # Other objects' local symbols may have the same name.
    symbol = max(candidates, key=lambda each: (each.binding != "LOCAL", each.size == shape.size))
    if symbol.binding not in (binding, "LOCAL"):
        yield Finding("binding", "is bound differently", symbol.binding, binding, name)
    if shape.kind == "variable" and shape.size > 0 and symbol.size != shape.size:
        sizes = (f"{size} bytes" for size in (symbol.size, shape.size))
        yield Finding("size", "differs in size", next(sizes), next(sizes), name)


class SymbolComparison:
    def __init__(
        self, resolved: Resolved, jit: Mapping[str, Provider], built: BuiltProgram
    ) -> None:
        self.findings: list[Finding] = []
        self.imports: list[tuple[str, str, str]] = []
        stubs = set(map(_in_elf, resolved.stubs))
        native = built.providers(jit.keys() - {TRAP_SITE}, stubs)
        for name in sorted(native):
            self.imports.append((name, native[name], describe_provider(jit[name])))
            self.findings += _import_findings(name, native[name], jit[name])
        self.count = len(native)

        link = resolved.link
        for name, winner in link.resolution.winners.items():
            is_stub = native.get(_in_elf(name)) == _STUB
            is_own = link.resolution.definition(name) and _in_elf(name) not in jit
            is_kept = name not in link.planner.plans[winner.unit].unneeded
            if is_stub or (is_own and is_kept and not name.startswith("llvm.")):
                self.findings += _export_findings(winner, is_stub, built)
                self.count += not is_stub
