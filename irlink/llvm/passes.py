"""Tasks that run pipelines through LLVM's own reader of them, which `opt` uses. In workers only."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import Structure, c_char_p, c_size_t, c_void_p
from functools import partial
from typing import Any

from . import native, unexported

# Error PassBuilder::parsePassPipeline(ModulePassManager &, StringRef)
_PARSE = (
    "_ZN4llvm11PassBuilder17parsePassPipelineERNS_11PassManagerINS_6Module"
    "ENS_15AnalysisManagerIS2_JEEEJEEENS_9StringRefE"
)
_PRINT_NAMES = "_ZN4llvm11PassBuilder14printPassNamesERNS_11raw_ostreamE"
_STANDARD_ERROR = "_ZN4llvm4errsEv"


class _Outcome(Structure):
    """An `llvm::Error`. C++ returns it through memory, as C does only for a struct this large."""

    _fields_ = (("payload", c_size_t), ("padding", c_size_t * 3))


def _add(builder: Any, manager: Any, pipeline: str) -> None:
    parse = unexported.function(_PARSE, _Outcome, c_void_p, c_void_p, c_char_p, c_size_t)
    text = os.fsencode(pipeline)
    # The lowest bit says only that the outcome has not been checked yet.
    if fault := parse(builder, manager, text, len(text)).payload & ~1:
        message = unexported.function("LLVMGetErrorMessage", c_char_p, c_void_p)(fault)
        raise native.Rejected(os.fsdecode(message).strip())


@contextmanager
def _built(machine: Any, steps: Sequence[str]) -> Iterator[tuple[Any, Any]]:
    """A pass builder, and a manager that holds the steps.

    LLVM nests a whole pipeline as its first pass needs, and so refuses `sroa,globaldce`. Where it
    refuses, each step is nested by itself.
    """
    llvm = native.binding()
    with llvm.create_pipeline_tuning_options() as tuning:
        builder = llvm.create_pass_builder(machine, tuning)
    with builder:
        with native.disposing(llvm.create_new_module_pass_manager()) as manager:
            try:
                _add(builder, manager, ",".join(steps))
            except native.Rejected:
                pass
            else:
                yield builder, manager
                return
        with native.disposing(llvm.create_new_module_pass_manager()) as manager:
            for step in steps:
                _add(builder, manager, step)
            yield builder, manager


def _printed_by_llvm() -> str:
    return os.pread(2, os.fstat(2).st_size, 0).decode(errors="replace")


def check_pipeline(steps: Sequence[str]) -> None:
    """Raise `Rejected` for an unknown pass or option. A target's own passes count as known."""
    from llvmlite.binding import get_process_triple

    complaints = []
    for triple in (get_process_triple(), "nvptx64-nvidia-cuda", "amdgcn-amd-amdhsa"):
        try:
            with native.target_machine(triple) as machine, _built(machine, steps):
                return
        except native.Rejected as fault:
            complaints.append(fault)
    raise complaints[0]


def _apply(steps: Sequence[str], name: str, module: Any, machine: Any) -> None:
    module.name = name  # `asan` and `debugify` write it into the module
    with _built(machine, steps) as (builder, manager):
        manager.run(module, builder)
    native.check(module)


def run(data: bytes, name: str, steps: Sequence[str], directory: str) -> tuple[str, str]:
    """The module after the steps, and what they printed. Files that they use are in `directory`."""
    os.chdir(directory)
    text = native.for_its_target(data, partial(_apply, steps, name))
    return text, _printed_by_llvm()


def listing() -> str:
    """What `opt --print-passes` prints."""
    llvm, stream = native.binding(), unexported.function(_STANDARD_ERROR, c_void_p)()
    with llvm.create_pass_builder(None, llvm.create_pipeline_tuning_options()) as builder:
        unexported.function(_PRINT_NAMES, None, c_void_p, c_void_p)(builder, stream)
    return _printed_by_llvm()
