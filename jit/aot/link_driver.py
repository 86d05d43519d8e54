"""The system's C compiler, as the driver that links objects into a program or a library.

No shell is involved, each file is named by an absolute path, and no symbol's name is ever an
argument. So no name, whatever is in it, can be taken for an option or a response file.
"""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from functools import cached_property

from irlink.jit.loader.native_files import NativeFile
from irlink.support import children
from irlink.support.diagnostics import Error, Location, emit, error, remark, warning

_COMPILERS = ("cc", "gcc", "clang")
# By the names that need no development package. The JIT loads the same ones.
_SYSTEM_LIBRARIES = ("libm.so.6", "libstdc++.so.6", "libatomic.so.1", "libdl.so.2", "libc.so.6")
_STATIC = frozenset({"-static", "--static", "-static-pie", "--static-pie"})
# Hidden symbols are local by the time that `-x` discards those.
_STRIPPING = ("-s", "--strip-all", "-strip-all", "-x", "--discard-all", "-discard-all")


class LinkFailed(Exception):
    """`said` is what the driver and its linker printed."""

    def __init__(self, said: str) -> None:
        super().__init__(said)
        self.said = said

    def misses(self, name: str) -> bool:
        """Whether GNU ld, gold or lld calls this symbol undefined."""
        endings = (f" to `{name}'", f" to '{name}'", f" to symbol '{name}'")
        forms = (*(f"undefined reference{each}" for each in endings), f"undefined symbol: {name}\n")
        return any(form in self.said for form in forms)


def _words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as fault:
        raise Error(f"cannot read ${variable}: {fault}") from None


def _without_stripping(words: Sequence[str]) -> Iterator[str]:
    rest = iter(words)
    for word in rest:
        if word == "-Xlinker":
            if (passed := next(rest, "")) not in _STRIPPING:
                yield from (word, passed)
        elif word.startswith("-Wl,"):
            if kept := [each for each in word.split(",")[1:] if each not in _STRIPPING]:
                yield ",".join(("-Wl", *kept))
        elif word != "-s":
            yield word


class Driver:
    """`$CC` chooses the compiler, and `$LDFLAGS` is added to its command line."""

    def __init__(self, keep_symbols: bool = False) -> None:
        chosen = _words("CC")
        program = next(filter(None, map(shutil.which, chosen[:1] or _COMPILERS)), None)
        if program is None:
            why = f"$CC names '{chosen[0]}'" if chosen else "cc, gcc and clang are not on PATH"
            raise Error(
                error(
                    f"found no C compiler to link with: {why}",
                    None,
                    "install gcc or clang, or set CC to a compiler",
                    "'irlink build -c' writes an object without one",
                )
            )
        own, added = chosen[1:], _words("LDFLAGS")
        if keep_symbols:
            own, added = list(_without_stripping(own)), list(_without_stripping(added))
        self._command, self._added = [program, *own], added
        self._is_static = not _STATIC.isdisjoint((*own, *added))

    def _run(self, *arguments: str, **variables: str) -> children.Outcome:
        environment = os.environ | {"LC_ALL": "C"} | variables
        try:
            return children.run([*self._command, *arguments], environment=environment)
        except OSError as fault:
            raise Error(
                f"cannot run the C compiler '{self._command[0]}': {fault.strerror}"
            ) from None

    def _installed(self, name: str) -> str | None:
        path = os.fsdecode(self._run(f"-print-file-name={name}").stdout).removesuffix("\n")
        return path if os.path.isabs(path) and os.path.isfile(path) else None

    def _system_library(self, name: str) -> str | None:
        stem = name.partition(".")[0]
        is_static = self._is_static or f"-static-{stem}" in (*self._command, *self._added)
        return self._installed(f"{stem}.a" if is_static else name)

    @cached_property
    def system_libraries(self) -> list[NativeFile]:
        return [NativeFile(path) for path in map(self._system_library, _SYSTEM_LIBRARIES) if path]

    def find(self, library: str) -> NativeFile:
        """A path, or a name such as `libz.so.1` or `z` that is looked for as the loader would."""
        if os.sep in library or os.path.exists(library):
            return NativeFile(library)
        folders = list(filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
        for name in (library, *[f"lib{library}.so"] * (not self._is_static), f"lib{library}.a"):
            paths = filter(os.path.isfile, (os.path.join(folder, name) for folder in folders))
            if path := next(paths, None) or self._installed(name):
                return NativeFile(path)
        raise Error(error("cannot find this library", Location(library)))

    def link(
        self,
        objects: Sequence[str],
        libraries: Sequence[NativeFile],
        flags: Sequence[str],
        out: str,
    ) -> None:
        """All that it writes is in the folder of `out`, even if it is interrupted."""
        # As in the JIT, a library is loaded even if nothing but its constructors has an effect.
        for_linker = ["--no-demangle", "-z", "noexecstack", "--no-as-needed", "--start-group"]
        for_linker += [*(library.path for library in libraries), "--end-group", "--as-needed"]
        system = (each.path for each in self.system_libraries)
        for_linker += [path for path in system if not os.path.basename(path).startswith("libc.")]
        for folder in dict.fromkeys(filter(None, map(_search_folder, libraries))):
            for_linker += ["-rpath", folder]
        # Unlike -Wl this does not split at commas, and the driver does not guess at a language.
        passed_on = [word for each in for_linker for word in ("-Xlinker", each)]
        arguments = [*flags, "-pthread", "-o", out, *objects, *passed_on, *self._added]
        emit(remark(f"linking: {shlex.join([*self._command, *arguments])}"))
        outcome = self._run(*arguments, TMPDIR=os.path.dirname(out))
        said = os.fsdecode(outcome.stderr + outcome.stdout)
        if outcome.status != 0 or not os.path.isfile(out):
            raise LinkFailed(said or f"it ended with {outcome.ending}, and wrote nothing")
        if lines := said.splitlines():
            emit(warning("the linker has something to say", None, *lines[:10]))


def _search_folder(library: NativeFile) -> str | None:
    """Where the program must look for it. One with no soname is recorded by its whole path."""
    if library.kind != "shared" or library.soname is None:
        return None
    folder = os.path.dirname(library.path)
    if ":" in folder:
        why = "a run path can't name a folder with ':' in it"
    elif not os.path.exists(os.path.join(folder, library.soname)):
        why = f"it will look for '{library.soname}', which is not beside it"
    else:
        return folder
    emit(warning(f"the program may not find this library: {why}", Location(library.path)))
    return None
