"""Saves a finding as a folder of files, and checks such a folder again."""

from __future__ import annotations

import json
import re
import shlex
import tempfile
from hashlib import sha256
from pathlib import Path

from irlink.fuzz.properties.cases import Case, Failure, Unusable
from irlink.fuzz.properties.registry import pass_spelling, property_names
from irlink.fuzz.properties.tool import Tool
from irlink.support import output, workers
from irlink.support.diagnostics import Error, Location, error

from . import checking
from .checking import Finding, Target

_INDEX = "case.json"


def replay_command(folder: Path) -> str:
    return shlex.join(["irlink", "fuzz", "--replay", str(folder)])


def _tool_inputs(finding: Finding) -> dict[str, bytes]:
    """What a tool read, so that it can be run by hand."""
    if not (tool := Tool.named(finding.target.name)):
        return {}
    given = {name: workers.call(tool.input_for, data) for name, data in finding.case.files.items()}
    return {f"{Path(name).stem}.stdin": data for name, data in given.items() if data}


def save(finding: Finding, out: Path) -> Path:
    target, case, failure = finding
    subject = "tool" if Tool.named(target.name) else target.name.rpartition(":")[2]
    label = re.sub(r"\W+", "-", subject).strip("-")
    folder = out / f"{label}-{sha256(repr(case).encode()).hexdigest()[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    index = {**target._asdict(), "files": list(case.files), "facts": case.facts}
    command = replay_command(folder.absolute())
    texts = {
        "failure.txt": f"{target.name}: {failure.summary}\n{failure.details}\n\n{command}\n",
        "replay.sh": '#!/bin/sh\nexec irlink fuzz --replay "$(dirname "$0")"\n',
        _INDEX: json.dumps(index, indent=1) + "\n",
    }
    encoded = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    for name, data in {**case.files, **_tool_inputs(finding), **encoded}.items():
        output.write(folder / name, [data])
    (folder / "replay.sh").chmod(0o755)
    return folder


def _load(folder: Path) -> tuple[Target, Case]:
    try:
        index = json.loads((folder / _INDEX).read_bytes())
        target = Target(str(index["name"]), tuple(map(str, index["folders"])))
        files = {name: (folder / Path(name).name).read_bytes() for name in index["files"]}
        if not (pass_spelling(target.name) or target.name in property_names()):
            raise ValueError(f"there is no property '{target.name}'")
        return target, Case(files, dict(index["facts"]))
    except (OSError, ValueError, KeyError, TypeError) as fault:
        message = f"this is not a folder that 'irlink fuzz' saved: {fault}"
        raise Error(error(message, Location(str(folder)))) from None


def replay(folder: Path) -> Finding | None:
    """None if the property now holds."""
    target, case = _load(folder)
    if reason := checking.reason_to_skip(target):
        raise Error(f"cannot check the property '{target.name}': {reason}")
    with tempfile.TemporaryDirectory(prefix="irlink-fuzz-") as scratch:
        try:
            checking.check(target, case, scratch)
        except Failure as failure:
            return Finding(target, case, failure)
        except Unusable as reason:
            raise Error(error(f"cannot check this here: {reason}", Location(str(folder)))) from None
    return None
