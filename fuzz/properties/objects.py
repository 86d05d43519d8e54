"""A link, a run and a build mean what the same modules do as object files under lld."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from typing import Any

from hypothesis import strategies as st

from irlink import driver
from irlink.fuzz.generate.archives import archive
from irlink.fuzz.generate.object_scenarios import object_programs
from irlink.fuzz.generate.object_units import Unit
from irlink.fuzz.generate.strategies import Outcome
from irlink.fuzz.oracles import system_linker
from irlink.fuzz.oracles.running import run_program
from irlink.jit.aot.build import build
from irlink.llvm import native
from irlink.support import children
from irlink.support.options import Options

from .cases import Case, Failure, command_line, expect_outcome, succeeding

_SECONDS = 10
_ROUTES = st.sampled_from(("link -S", "link", "run", "link -S", "link", "run", "build"))
_FLAGS = st.sampled_from(
    (
        {},
        {"pipeline": "default<O2>"},
        {},
        {"gc": True},
        {"engine": "llvm"},
        {"internalize": True, "gc": True, "undefined": ["main"]},
        {"export": ["main"], "pipeline": "default<O2>"},
    )
)


def _in_its_form(unit: Unit) -> bytes:
    text = unit.render().encode()
    if unit.form == "ll":
        return text
    bitcode = native.to_bitcode(text)
    if unit.form == "bc":
        return bitcode
    spelled = "".join(f"\\{byte:02X}" for byte in bitcode)
    copy = f'@embedded = private constant [{len(bitcode)} x i8] c"{spelled}", section ".llvmbc"'
    return system_linker.compiled(text + copy.encode())


def _case(units: list[Unit], route: str, flags: Mapping[str, Any]) -> Case:
    """It has irlink's inputs, and each unit's text for the native build."""
    inputs: dict[str, bytes] = {}
    archives: dict[str, dict[str, bytes]] = {}
    for unit in units:
        holder = archives.setdefault(f"lib{unit.archive}.a", {}) if unit.is_member else inputs
        holder[f"m{unit.number}.{unit.form}"] = _in_its_form(unit)
    inputs |= {name: archive(members) for name, members in archives.items()}
    texts = {f"m{unit.number}.ll": unit.render().encode() for unit in units}
    facts = {
        "inputs": list(inputs),
        "plain": [f"m{unit.number}.ll" for unit in units if not unit.is_member],
        "members": [f"m{unit.number}.ll" for unit in units if unit.is_member],
        "route": route,
        "flags": flags,
    }
    return Case(texts | inputs, facts)


def object_cases() -> st.SearchStrategy[Case]:
    return st.builds(_case, object_programs(), _ROUTES, _FLAGS)


def _outcome(route: str, inputs: list[bytes], options: Options) -> Outcome:
    if route == "run":
        run = run_program(inputs, _SECONDS, options=options)
        status, output = run.status, run.stdout
    elif route == "build":
        with tempfile.TemporaryDirectory() as folder:
            build([*inputs], path := os.path.join(folder, "program"), options)
            done = children.run([path], seconds=6 * _SECONDS)
        status, output = done.status, done.stdout
    else:
        drafts: list[list[bytes]] = []
        driver.link_to_file([*inputs], options, drafts.append, as_text=route == "link -S")
        return system_linker.run([b"".join(drafts[-1])])
    if status is None:
        raise Failure("the program hangs")
    return Outcome(output.decode(errors="replace"), status)


def check_objects(case: Case) -> None:
    facts = case.facts
    plain, members, inputs = (
        [case.files[name] for name in facts[key]] for key in ("plain", "members", "inputs")
    )
    expected = system_linker.run(plain, members)
    command = command_line(" ".join([facts["route"], *facts["inputs"]]), [], facts["flags"])
    options = Options(cache=False, jobs=1, verify=False, **facts["flags"])
    try:
        with succeeding(command):
            actual = _outcome(facts["route"], inputs, options)
    except system_linker.NotLinked as fault:
        raise Failure("lld refuses the result", f"of: {command}\n{fault}") from None
    expect_outcome(expected, actual, command)
