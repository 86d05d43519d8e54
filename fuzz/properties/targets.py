"""For any target, and inputs of any age, a link has the meaning that LLVM's linker gives it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from hypothesis import strategies as st

from irlink import driver
from irlink.fuzz.generate.target_scenarios import target_programs
from irlink.fuzz.oracles.printed import Printed
from irlink.llvm import native
from irlink.support.options import Options

from .cases import Case, command_line, expect_equal, succeeding


def _case(texts: list[str], bitcode: set[int], as_text: bool, flags: Mapping[str, Any]) -> Case:
    files = {}
    for number, text in enumerate(texts):
        if number in bitcode:
            files[f"m{number}.bc"] = native.to_bitcode(text.encode())
        else:
            files[f"m{number}.ll"] = text.encode()
    return Case(files, {"as_text": as_text, "flags": flags})


def target_cases() -> st.SearchStrategy[Case]:
    bitcode = st.just(set[int]()) | st.sets(st.integers(0, 2))
    flags = st.sampled_from(({}, {"gc": True}, {}, {"engine": "llvm"}))
    return st.builds(_case, target_programs(), bitcode, st.sampled_from((True, True, False)), flags)


def check_targets(case: Case) -> None:
    inputs, as_text, flags = list(case.files.values()), case.facts["as_text"], case.facts["flags"]
    theirs = Printed(native.link(inputs).encode()).meaning()
    command = command_line(" ".join(["link -S" if as_text else "link", *case.files]), [], flags)
    drafts: list[list[bytes]] = []
    with succeeding(command):
        options = Options(cache=False, jobs=1, verify=False, **flags)
        driver.link_to_file([*inputs], options, drafts.append, as_text)
        ours = Printed(b"".join(drafts[-1])).meaning()
    expect_equal(theirs, ours, "the result is not that of LLVM's linker", f"of: {command}")
