"""The operand model reads what LLVM reads, and edits made through it keep a program's meaning."""

from __future__ import annotations

from collections.abc import Iterable

from hypothesis import strategies as st

from irlink.fuzz.generate.edits import EDITS
from irlink.fuzz.generate.strategies import OPTIMISABLE, programs
from irlink.fuzz.oracles.operands import View, llvm_view, model_view, with_wrong_users
from irlink.ir import Module
from irlink.llvm import native

from .cases import Case, Failure, expect_behaviour, expect_equal, succeeding

_PROGRAM = "m0.ll"
_FEATURES = OPTIMISABLE - {"bridged-callables"}


def operand_cases() -> st.SearchStrategy[Case]:
    """An edit is made at every so many instructions, from some place on."""
    edit = st.tuples(st.sampled_from(list(EDITS)), st.integers(0, 4), st.integers(1, 5))
    return st.builds(
        Case.of,
        programs(_FEATURES, favour=["computation"], max_modules=1)
        | programs(_FEATURES, max_modules=1),
        st.just(True),
        edits=st.lists(edit, min_size=1, max_size=4),
    )


def _listed(views: Iterable[View]) -> str:
    return "\n".join(f"{view.opcode}, of {view.type}, uses {view.uses}" for view in views)


def _expect_llvms_reading(data: bytes) -> None:
    """On LLVM's own print, since it upgrades and folds some instructions as it reads them."""
    printed = native.reprint(data)
    with native.loaded(printed.encode()) as theirs:
        bodies = [function for function in theirs.functions if not function.is_declaration]
        for body, function in zip(bodies, Module(printed).definitions, strict=True):
            expected, found = _listed(llvm_view(body)), _listed(model_view(function))
            expect_equal(expected, found, "an instruction is misread", f"in {function.reference}")


def _expect_consistent(module: Module, step: str) -> None:
    """What the model has kept up to date must be what it would read from its own text."""
    for function, fresh in zip(module.definitions, Module(str(module)).definitions, strict=True):
        context = f"in {function.reference}, after: {step}"
        if wrong := with_wrong_users(function):
            raise Failure("a value's users are wrong", f"{wrong[0]} {context}")
        kept, read = _listed(model_view(function)), _listed(model_view(fresh))
        expect_equal(read, kept, "the model differs from its text", context)


def check_operands(case: Case) -> bool:
    module = case.module(_PROGRAM)
    given, step = str(module), ", ".join(name for name, _, _ in case.facts["edits"])
    with succeeding(step):
        _expect_llvms_reading(case.files[_PROGRAM])
        for name, first, stride in case.facts["edits"]:
            instructions = [i for function in module.definitions for i in function.instructions()]
            for instruction in instructions[first::stride]:
                if not instruction.is_debug:
                    EDITS[name](instruction)
        _expect_consistent(module, step)
    expect_behaviour(bytes(module), case.expected, step)
    return str(module) != given
