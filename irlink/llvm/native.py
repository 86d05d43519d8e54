"""Tasks that read, check, print, optimise and link IR with llvmlite. They run in workers only."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cache, partial
from typing import Any

from irlink.ir.bitcode.files import MAGICS
from irlink.ir.target import architecture
from irlink.support import limits, workers
from irlink.support.worker_process import limit_cpu_time

from .library import KEEP_DEBUG_INFO
from .verifier import Rejected as Rejected
from .verifier import digestible, verdict

_NO_LAYOUT = re.compile(rb'target\s+datalayout\s*=\s*""')


@cache
def binding() -> Any:
    import llvmlite.binding as llvm

    llvm.set_option("irlink", KEEP_DEBUG_INFO)
    return llvm


@cache
def all_targets() -> Any:
    llvm = binding()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    return llvm


def _parse(data: bytes, context: Any) -> Any:
    llvm = binding()
    try:
        if data.startswith(MAGICS):
            return llvm.parse_bitcode(data, context)
        return llvm.parse_assembly(digestible(data).decode(), context)
    except (RuntimeError, UnicodeError) as fault:
        if data.startswith(MAGICS):
            raise Rejected(f"damaged bitcode: {str(fault).strip().splitlines()[-1]}") from None
        raise verdict(data) or Rejected(str(fault)) from None


def check(module: Any) -> None:
    try:
        module.verify()
    except UnicodeDecodeError:
        raise Rejected("invalid IR, in a place that holds bytes that are not UTF-8") from None
    except RuntimeError as fault:
        raise Rejected(str(fault).strip()) from None


@contextmanager
def loaded(data: bytes, verified: bool = True) -> Iterator[Any]:
    """Bitcode or text as an llvmlite module, in a context of its own."""
    with binding().create_context() as context, _parse(data, context) as module:
        if verified:
            check(module)
        yield module


def verify(data: bytes) -> None:
    if data.startswith(MAGICS):
        with loaded(data):
            pass
    elif fault := verdict(data):
        raise fault


def printed(module: Any) -> str:
    """The module's text without the first line, a comment with a name that llvmlite made up."""
    try:
        text: str = str(module)
    except UnicodeDecodeError:  # the printer escapes all that a sound module can hold
        raise Rejected("damaged bitcode: it holds a name that can't be printed") from None
    text = text.partition("\n")[2] if text.startswith("; ModuleID") else text
    return text.removeprefix('source_filename = "<string>"\n')


def reprint(data: bytes, verified: bool = True) -> str:
    with loaded(data, verified) as module:
        return printed(module)


def with_explicit_address_spaces(data: bytes) -> str:
    """Text in which no function or call leaves its address space to the data layout."""
    with loaded(data) as module:
        own = f'target datalayout = "{module.data_layout}"'
        module.data_layout = "P1"  # the printer spells out every one unless the default is 0
        return printed(module).replace('target datalayout = "P1"', own, 1)


def disassemble(data: bytes) -> bytes:
    """Bitcode as text. It is not verified here, but like any other text afterwards."""
    limit_cpu_time(limits.seconds_to_read(len(data)))
    return reprint(data, verified=False).encode()


def without_bad_debug_info(data: bytes) -> str:
    """Reprint as LLVM's tools read: debug info that is invalid or of another version is dropped.

    If the module is invalid in any other way, LLVM may abort.
    """
    binding().set_option("irlink", KEEP_DEBUG_INFO + "=false")
    try:
        return reprint(data, verified=False)
    finally:
        binding().set_option("irlink", KEEP_DEBUG_INFO)


def to_bitcode(data: bytes) -> bytes:
    with loaded(data) as module:
        return bytes(module.as_bitcode())


def target_machine(triple: str, cpu: str = "", features: str = "", **options: Any) -> Any:
    try:
        target = all_targets().Target.from_triple(triple)
    except RuntimeError:
        raise Rejected(f"this build of LLVM has no back end for the target '{triple}'") from None
    return target.create_target_machine(cpu=cpu, features=features, **options)


def run_pipeline(module: Any, machine: Any, level: int) -> None:
    """Apply `default<O{level}>`, with the vectorisers on from O2 as in clang."""
    llvm = binding()
    tuning = llvm.create_pipeline_tuning_options(speed_level=level)
    tuning.loop_vectorization = tuning.slp_vectorization = level >= 2
    builder = llvm.create_pass_builder(machine, tuning)
    with disposing(builder.getModulePassManager()) as manager:
        manager.run(module, builder)


@contextmanager
def disposing(manager: Any) -> Iterator[Any]:
    """llvmlite's own clean-up of a module pass manager does nothing, and each leaks 48 kB."""
    try:
        yield manager
    finally:
        binding().ffi.lib.LLVMPY_DisposeNewModulePassManger(manager)
        manager.detach()


def _machine_for(module: Any, level: int) -> AbstractContextManager[Any]:
    triple = module.triple if architecture(module.triple) else binding().get_process_triple()
    try:
        return closing(target_machine(triple, opt=level))
    except Rejected:
        if not module.data_layout:
            raise
        return nullcontext()  # as in `opt`, the passes then know only the layout


def for_its_target(data: bytes, passes: Callable[[Any, Any], None], level: int = 2) -> str:
    """The text after `passes(module, machine)`. A module that names no target is for the host."""
    with loaded(data) as module, _machine_for(module, level) as machine:
        if module.data_layout:
            passes(module, machine)
            return printed(module)
        layout = f'target datalayout = "{machine.target_data}" '.encode()
    # Offsets folded under LLVM's default layout would be wrong in the target's machine code.
    return for_its_target(layout + _NO_LAYOUT.sub(b"", digestible(data)), passes, level)


def optimize(data: bytes, level: int) -> str:
    return for_its_target(data, partial(run_pipeline, level=level), level)


def link(inputs: Sequence[bytes]) -> str:
    """Merge with LLVM's own linker. As a pairwise tree, since one by one is quadratic."""
    with binding().create_context() as context:
        modules = [_parse(data, context) for data in inputs]
        try:
            while len(modules) > 1:
                for kept, absorbed in zip(modules[::2], modules[1::2], strict=False):
                    kept.link_in(absorbed)
                modules = modules[::2]
            return printed(modules[0])
        except RuntimeError as fault:
            raise Rejected(str(fault).strip() or workers.messages()) from None
        finally:
            for module in modules:
                module.close()
