"""Saves a finding as a folder of files, and checks such a folder again."""

from __future__ import annotations

import json
import re
import shlex
import tempfile
from hashlib import sha256
from pathlib import Path

from irlink.fuzz.properties.cases import Case, Failure
from irlink.fuzz.properties.registry import PASS_PREFIX, property_names
from irlink.support import output
from irlink.support.diagnostics import Error, Location, error

from . import shards
from .shards import Finding, Target

_INDEX = "case.json"


def replay_command(folder: Path) -> str:
    return shlex.join(["irlink", "fuzz", "--replay", str(folder)])


def save(finding: Finding, out: Path) -> Path:
    target, case, failure = finding
    label = re.sub(r"\W+", "-", target.name.rpartition(":")[2]).strip("-")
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
    for name, data in {**case.files, **encoded}.items():
        output.write(folder / name, [data])
    (folder / "replay.sh").chmod(0o755)
    return folder


def _load(folder: Path) -> tuple[Target, Case]:
    try:
        index = json.loads((folder / _INDEX).read_bytes())
        target = Target(str(index["name"]), tuple(map(str, index["folders"])))
        files = {name: (folder / Path(name).name).read_bytes() for name in index["files"]}
        if not (target.name.startswith(PASS_PREFIX) or target.name in property_names()):
            raise ValueError(f"there is no property '{target.name}'")
        return target, Case(files, dict(index["facts"]))
    except (OSError, ValueError, KeyError, TypeError) as fault:
        message = f"this is not a folder that 'irlink fuzz' saved: {fault}"
        raise Error(error(message, Location(str(folder)))) from None


def replay(folder: Path) -> Finding | None:
    """None if the property now holds."""
    target, case = _load(folder)
    if reason := shards.reason_to_skip(target):
        raise Error(f"cannot check the property '{target.name}': {reason}")
    with tempfile.TemporaryDirectory(prefix="irlink-fuzz-") as scratch:
        try:
            shards.check(target, case, scratch)
        except Failure as failure:
            return Finding(target, case, failure)
    return None
