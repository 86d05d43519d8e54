"""Tasks that load modules, merge them with LLVM's linker and write the result. In workers only.

They say only that something went wrong. The caller then finds out what, from the text.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from irlink.ir.bitcode.files import MAGICS
from irlink.support import limits
from irlink.support.worker_process import fork_helper, limit_cpu_time

from .library import library
from .verifier import Rejected, digestible

# As LLVM's C API numbers them.
_LINKAGES = {
    "external": 0,
    "available_externally": 1,
    "linkonce": 2,
    "linkonce_odr": 3,
    "weak": 5,
    "weak_odr": 6,
    "internal": 8,
    "private": 9,
    "extern_weak": 12,
    "common": 14,
}
_VISIBILITIES = {"": 0, "hidden": 1, "protected": 2}
_LEAST_BYTES_FOR_A_HELPER = 100_000

# A function's or variable's name, its new name, and its linkage.
Change = tuple[bytes, bytes, str]


class Orders(NamedTuple):
    """What makes LLVM's linker come to irlink's result."""

    header: bytes  # the text of an empty module to link into
    triple: bytes
    before: list[list[Change]]  # for each input
    linkages: list[tuple[bytes, str]]  # afterwards, of definitions
    bindings: list[tuple[bytes, str, str]]  # the linkage and visibility of symbols that may be gone


class _Loaded:
    """This worker's modules. They are freed only for the next ones, as a command's never are."""

    def __init__(self) -> None:
        self.context: Any = None
        self.modules: list[Any] = []
        self.sizes: list[int] = []
        self.may_fork = False
        self.wait_for_verdict: Callable[[], None] = lambda: None  # on the inputs

    def reset(self, sizes: list[int], jobs: int) -> None:
        if self.context:
            library().LLVMPY_ContextDispose(self.context)
        self.context, self.sizes = library().LLVMPY_ContextCreate(), sizes
        self.may_fork = jobs > 1 and sum(sizes) > _LEAST_BYTES_FOR_A_HELPER


_loaded = _Loaded()


def _parse(data: bytes) -> Any:
    from ctypes import byref, c_char_p, c_size_t

    said = byref(c_char_p())
    if data.startswith(MAGICS):
        module = library().LLVMPY_ParseBitcode(_loaded.context, data, c_size_t(len(data)), said)
    else:
        module = library().LLVMPY_ParseAssembly(_loaded.context, digestible(data), said)
    if not module:
        raise Rejected("LLVM can't read an input")
    return module


def _verify(modules: Sequence[Any]) -> None:
    from ctypes import byref, c_char_p

    for module in modules:
        said = c_char_p()
        is_invalid = library().LLVMPY_VerifyModule(module, byref(said))
        library().LLVMPY_DisposeString(said)
        if is_invalid:
            raise Rejected("LLVM finds an input, or its own result, invalid")


def _verify_meanwhile(modules: Sequence[Any]) -> Callable[[], None]:
    """In a fork, which has the modules as they are now. The result waits for its verdict."""
    try:
        helper = fork_helper() if modules and _loaded.may_fork else None
    except OSError:
        helper = None
    if helper is None:
        _verify(modules)
        return lambda: None
    if helper == 0:
        try:
            limit_cpu_time(limits.seconds_to_read(sum(_loaded.sizes)))
            _verify(modules)
            os._exit(0)
        finally:
            os._exit(1)
    return partial(_wait_for, helper)


def _wait_for(helper: int) -> None:
    if os.waitpid(helper, 0)[1]:
        raise Rejected("LLVM finds an input, or its own result, invalid")


def load(inputs: Sequence[bytes], jobs: int) -> None:
    """The first task of a session."""
    _loaded.reset(list(map(len, inputs)), jobs)
    limit_cpu_time(limits.seconds_to_read(sum(_loaded.sizes)))
    _loaded.modules = list(map(_parse, inputs))


def begin_verifying(verify: bool, as_text: bool) -> None:
    """The second task, for while the caller resolves the symbols. It readies the last one too."""
    from . import module_merging, module_writing, unexported

    limit_cpu_time(limits.seconds_to_read(sum(_loaded.sizes)))
    _loaded.wait_for_verdict = _verify_meanwhile(_loaded.modules if verify else ())
    if unexported.are_listed():
        module_merging.linker_functions()
        if as_text:
            module_writing.file_printer()


def _finder(module: Any) -> Callable[[bytes], Any]:
    """Of functions and variables. llvmlite looks up no local variable, so those are listed."""
    llvm, variables = library(), {}
    listing = llvm.LLVMPY_ModuleGlobalsIter(module)
    while variable := llvm.LLVMPY_GlobalsIterNext(listing):
        variables[llvm.LLVMPY_GetValueName(variable)] = variable
    llvm.LLVMPY_DisposeGlobalsIter(listing)
    return lambda name: variables.get(name) or llvm.LLVMPY_GetNamedFunction(module, name)


def _prepare(module: Any, changes: list[Change]) -> None:
    find, set_linkage = _finder(module), library().LLVMPY_SetLinkage
    for name, new_name, linkage in changes:
        if not (symbol := find(name)):
            raise Rejected("LLVM renames a symbol as it reads it")
        if new_name != name:
            library().LLVMPY_SetValueName(symbol, new_name)
        set_linkage(symbol, _LINKAGES[linkage])


def _restore(module: Any, orders: Orders) -> None:
    find, set_linkage = _finder(module), library().LLVMPY_SetLinkage
    for name, linkage in orders.linkages:
        if not (symbol := find(name)) or library().LLVMPY_IsDeclaration(symbol):
            raise Rejected("LLVM's linker drops a definition")
        set_linkage(symbol, _LINKAGES[linkage])
    for name, linkage, visibility in orders.bindings:
        if symbol := find(name):
            set_linkage(symbol, _LINKAGES[linkage])
            library().LLVMPY_SetVisibility(symbol, _VISIBILITIES[visibility])
    library().LLVMPY_SetTarget(module, orders.triple)


def _written(module: Any, as_text: bool) -> bytes:
    from .module_writing import bitcode_of, text_of

    verdict = _verify_meanwhile([module])
    result = text_of(module) if as_text else bitcode_of(module)
    verdict()
    return result


def merge(orders: Orders, as_text: bool) -> bytes:
    """The last task of a session. The result is verified, as valid inputs can join badly."""
    from .module_merging import merged

    limit_cpu_time(limits.seconds_to_read(sum(_loaded.sizes)))
    try:
        for module, changes in zip(_loaded.modules, orders.before, strict=True):
            _prepare(module, changes)
        # Into an empty module, as `llvm-link` does, so that the first input is like the rest.
        linked = merged([_parse(orders.header), *_loaded.modules])
        _restore(linked, orders)
        return _written(linked, as_text)
    finally:
        _loaded.wait_for_verdict()


def may_pass_metadata(data: bytes) -> bool:
    """To what is no intrinsic. LLVM's writer silently puts another value in the place of that."""
    at = -1 if data.startswith(MAGICS) else data.find(b"metadata")
    while at >= 0:
        if b"@llvm." not in data[data.rfind(b"\n", 0, at) + 1 : at]:
            return True
        end = data.find(b"\n", at)
        at = data.find(b"metadata", end) if end >= 0 else -1
    return False


def to_bitcode(text: bytes, jobs: int) -> bytes:
    _loaded.reset([len(text)], jobs)
    return _written(_parse(text), as_text=False)
