"""The properties by name. Each is a strategy for cases, and a check that raises `Failure`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from hypothesis import strategies as st

from irlink.fuzz.oracles import system_linker
from irlink.transforms.pipeline import builtin_passes

from . import abi, damage, dispatch, linker, model, native, objects, operands, passes, targets
from .cases import Case
from .tool import Tool, check_that_it_runs

PASS_PREFIX = "pass:"


class Property(NamedTuple):
    summary: str
    cases: Callable[[], st.SearchStrategy[Case]]
    # It may return False, to say that the case gave the code under test nothing to do.
    check: Callable[[Case], bool | None]
    reason_to_skip: Callable[[], str | None] = lambda: None


_FIXED = {
    "roundtrip": Property(
        "parse then print is the identity", model.roundtrip_cases, model.check_roundtrip
    ),
    "layout": Property("layout changes no result", model.layout_cases, model.check_layout),
    "operands": Property(
        "the model reads what LLVM reads, and its edits keep the meaning",
        operands.operand_cases,
        operands.check_operands,
    ),
    "engines": Property(
        "both engines agree with LLVM's linker",
        linker.engine_cases,
        linker.check_engines,
    ),
    "split": Property(
        "modules linked in any order behave as the whole",
        linker.split_cases,
        linker.check_split,
    ),
    "objects": Property(
        "modules mean what they do as object files under lld",
        objects.object_cases,
        objects.check_objects,
        system_linker.reason_to_skip,
    ),
    "targets": Property(
        "other targets and older inputs link as with LLVM's linker",
        targets.target_cases,
        targets.check_targets,
    ),
    "stubs": Property("a real definition beats a stub", linker.stub_cases, linker.check_stubs),
    "abi": Property(
        "the ABI check passes only pairs that carry their values",
        abi.abi_cases,
        abi.check_abi,
    ),
    "for-llvm": Property(
        "output for an older LLVM behaves the same",
        linker.older_llvm_cases,
        linker.check_older_llvm,
    ),
    "typed-pointers": Property(
        "output for LLVM 14 has sound pointer types, and behaves the same",
        linker.typed_pointer_cases,
        linker.check_typed_pointers,
    ),
    "dispatch": Property(
        "the dispatch handler answers any request as specified",
        dispatch.dispatch_cases,
        dispatch.check_dispatch,
    ),
    "jit": Property("the JIT gives the known output", native.native_cases, native.check_jit),
    "aot": Property(
        "ahead of time equals the JIT",
        native.native_cases,
        native.check_aot,
        native.reason_not_to_build,
    ),
    "damage": Property(
        "damaged input gives a result or an error",
        damage.damage_cases,
        damage.check_damage,
    ),
}


def property_names() -> list[str]:
    return [*_FIXED, *(PASS_PREFIX + name for name in sorted(builtin_passes()))]


def pass_spelling(name: str) -> str | None:
    """After `pass:` may come any pass, spelled as in a pipeline, and after `tool:` a command."""
    if tool := Tool.named(name):
        return tool.spelling
    return name.removeprefix(PASS_PREFIX) if name.startswith(PASS_PREFIX) else None


def find_property(name: str) -> Property:
    spelling = pass_spelling(name)
    if spelling is None:
        return _FIXED[name]

    def never_skipped() -> None:
        """One that can't be loaded or run is an error, not a finding."""
        if tool := Tool.named(name):
            check_that_it_runs(tool.command)
        elif spelling not in builtin_passes():
            passes.load_pass(spelling)

    cases = partial(passes.pass_cases, spelling)
    return Property("the pass keeps its promises", cases, passes.check_pass, never_skipped)
