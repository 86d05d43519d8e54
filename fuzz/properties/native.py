"""Properties of the JIT and of native builds."""

from __future__ import annotations

import os
import tempfile
from typing import Any

from hypothesis import strategies as st

import irlink.jit
from irlink.fuzz.generate.strategies import (
    DEFAULT_FEATURES,
    OPTIMISABLE,
    TRAP_STATUS,
    Outcome,
    programs,
)
from irlink.fuzz.oracles.reference import capturing_output
from irlink.jit.aot.build import build
from irlink.jit.aot.link_driver import Driver
from irlink.support import children
from irlink.support.diagnostics import Error, TrapError
from irlink.support.options import Options

from .cases import Case, Failure, command_line, expect_outcome, succeeding

_SECONDS = 10


def native_cases() -> st.SearchStrategy[Case]:
    def cases(features: frozenset[str], *settings: tuple[int, str]) -> st.SearchStrategy[Case]:
        return st.builds(
            lambda program, setting: Case.of(program, level=setting[0], pipeline=setting[1]),
            programs(features | {"trap"}),
            st.sampled_from(settings),
        )

    optimised = cases(OPTIMISABLE, (2, ""), (0, "default<O2>"), (2, "specialize"))
    return cases(DEFAULT_FEATURES, (0, ""), (0, ""), (0, "specialize")) | optimised


def _options(case: Case) -> dict[str, Any]:
    return {"pipeline": case.facts["pipeline"], **case.facts["options"]}


def _command(verb: str, case: Case) -> str:
    return f"{command_line(verb, case.modules(), _options(case))} -O{case.facts['level']}"


def check_jit(case: Case) -> None:
    output: list[str] = []
    settings = {"opt_level": case.facts["level"], "cache": False, "jobs": 1, **_options(case)}
    with succeeding(command := _command("run", case)), capturing_output(output):
        try:
            with irlink.jit.load(case.modules(), **settings) as program:
                status = program["main"]()
        except TrapError:
            status = TRAP_STATUS
    expect_outcome(case.expected, Outcome(output[0], status), command)


def reason_not_to_build() -> str | None:
    try:
        Driver()
    except Error:
        return "there is no C compiler to link with"
    return None


def check_aot(case: Case) -> None:
    """Each side is held to the known output, which also says which of them is wrong."""
    with succeeding(command := _command("build", case)), tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "program")
        options = Options(cache=False, jobs=1, **_options(case))
        build([*case.modules()], path, options, level=case.facts["level"])
        done = children.run([path], seconds=_SECONDS)
    if done.status is None:
        raise Failure("the built program hangs", f"after: {command}")
    built = Outcome(done.stdout.decode(errors="replace"), done.status)
    expect_outcome(case.expected, built, command)
    check_jit(case)
