"""Properties of the linker."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from hypothesis import strategies as st

from irlink.fuzz.generate.strategies import DEFAULT_FEATURES, OPTIMISABLE, Program, programs
from irlink.fuzz.oracles import reference
from irlink.fuzz.oracles.printed import Printed
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.llvm import native
from irlink.support import children

from .cases import Case, Failure, expect_behaviour, expect_equal, link, succeeding

# irlink lowers, bridges or repairs these, where LLVM's linker does not.
_BEYOND_LLVM = {"device-calls", "device-pointers", "bridged-callables", "link-hazards"}
_STRING_OR_COMMENT = re.compile(rb'"[^"]*"|;[^\n]*|/\*.*?\*/', re.S)
_SECONDS = 60
_ENGINES = st.sampled_from(("text", "text", "llvm"))


def engine_cases() -> st.SearchStrategy[Case]:
    features = DEFAULT_FEATURES - _BEYOND_LLVM | {"comdat-kinds"}
    contested = programs(features, favour=["linkages", "comdats", "metadata"], min_modules=2)
    return st.builds(Case.of, programs(features, min_modules=2) | contested)


def check_engines(case: Case) -> None:
    theirs = Printed(reference.link(list(case.files.values()))).meaning()
    for engine in ("llvm", "text"):
        linked, command = link(case.modules(), engine=engine)
        with succeeding(command):
            ours = Printed(linked).meaning()
        expect_equal(theirs, ours, "the result is not that of LLVM's linker", f"of: {command}")
    expect_behaviour(linked, case.expected, command)


def _orders(program: Program) -> st.SearchStrategy[list[str]]:
    return st.permutations([f"m{index}.ll" for index in range(len(program.modules))])


_IN_ANY_ORDER = programs(DEFAULT_FEATURES - {"link-order"} | {"comdat-kinds"}, min_modules=2)
_WITH_DEVICE_CALLS = programs(
    {"layout", "device-pointers", "linkages", "trap"}, favour=["device-calls"], min_modules=2
)


@st.composite
def split_cases(draw: st.DrawFn) -> Case:
    program = draw(_IN_ANY_ORDER)
    flags = draw(st.sampled_from(({}, {}, {"gc": True}, {"internalize": True, "gc": True})))
    case = Case.of(
        program,
        order=draw(_orders(program)),
        flags={"engine": draw(_ENGINES), **flags},
        first_is_bitcode=draw(st.sampled_from((False, False, False, True))),
    )
    return case._replace(files={**case.files, "whole.ll": lexer.encode(program.whole)})


@contextmanager
def empty_cache() -> Iterator[None]:
    """No case may depend on what an earlier one left in the cache."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["IRLINK_CACHE_DIR"] = folder
        yield


def _is_in_the_opaque_dialect(data: bytes) -> bool:
    """No LLVM that has debug records has typed pointers."""
    return re.search(rb"\bptr\b|#dbg_", _STRING_OR_COMMENT.sub(b" ", data)) is not None


def check_split(case: Case) -> None:
    expect_behaviour(case.files["whole.ll"], case.expected, "nothing, in whole.ll")
    order, options = case.facts["order"], case.facts["options"] | case.facts["flags"]
    inputs: list[Module | bytes] = [*case.modules(order)]
    if case.facts["first_is_bitcode"]:
        inputs[0] = native.to_bitcode(case.files[order[0]])
    linked, command = link(inputs, **options)
    expect_behaviour(linked, case.expected, command)
    if options["engine"] != "text" or case.facts["first_is_bitcode"]:
        return
    were_typed = not any(_is_in_the_opaque_dialect(case.files[name]) for name in order)
    if were_typed and _is_in_the_opaque_dialect(linked):
        raise Failure("typed pointers do not survive", f"in: {command}")
    with empty_cache():
        link(inputs[:1] + inputs[:0:-1], cache=True, **options)
        cached, _ = link(inputs, cache=True, **options)
    summary = "the cache changes the result"
    expect_equal(lexer.decode(linked), lexer.decode(cached), summary, f"of: {command}")


@st.composite
def stub_cases(draw: st.DrawFn) -> Case:
    program = draw(_WITH_DEVICE_CALLS)
    pipeline = draw(st.sampled_from(("", "default<O2>")))
    return Case.of(program, order=draw(_orders(program)), pipeline=pipeline, engine=draw(_ENGINES))


def check_stubs(case: Case) -> None:
    """Each module is lowered alone, so it gets a stub for every device function that it lacks."""
    lowered, commands = [], []
    for module in case.modules(case.facts["order"]):
        data, command = link([module], insert_trap=True, pipeline=case.facts["pipeline"])
        lowered.append(Module(lexer.decode(data), f"lowered-{module.name}"))
        commands.append(f"{command} -o {lowered[-1].name}")
    linked, command = link(lowered, engine=case.facts["engine"])
    expect_behaviour(linked, case.expected, "\n".join([*commands, command]))


def older_llvm_cases(oldest: int = 15, newest: int = 21) -> st.SearchStrategy[Case]:
    versions = st.integers(oldest, newest)
    plain, optimised = (
        st.builds(Case.of, programs(features), version=versions, pipeline=st.just(pipeline))
        for features, pipeline in ((DEFAULT_FEATURES, ""), (OPTIMISABLE, "default<O2>"))
    )
    return plain | optimised


def _expect_that_llvm_reads(version: int, data: bytes, command: str) -> None:
    """Only where that LLVM is installed."""
    if assembler := shutil.which(f"llvm-as-{version}"):
        with tempfile.NamedTemporaryFile(suffix=".ll") as file:
            file.write(data)
            file.flush()
            done = children.run([assembler, "-disable-output", file.name], seconds=_SECONDS)
        if done.status != 0:
            said = done.stderr.decode(errors="replace").replace(file.name, "line")
            raise Failure("the older LLVM refuses the result", f"of: {command}\n{said}")


def _checked_for_older_llvm(case: Case) -> tuple[bytes, str]:
    flags = {"pipeline": case.facts["pipeline"], "for_llvm": case.facts["version"]}
    linked, command = link(case.modules(), **flags, **case.facts["options"])
    expect_behaviour(linked, case.expected, command)
    _expect_that_llvm_reads(case.facts["version"], linked, command)
    return linked, command


def check_older_llvm(case: Case) -> None:
    _checked_for_older_llvm(case)


def typed_pointer_cases() -> st.SearchStrategy[Case]:
    return older_llvm_cases(14, 14)


def check_typed_pointers(case: Case) -> None:
    linked, command = _checked_for_older_llvm(case)
    if _is_in_the_opaque_dialect(linked):
        raise Failure("an opaque pointer is left", f"by: {command}")
