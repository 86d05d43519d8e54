"""Show what a module, an archive or a kernel executable holds."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Iterator
from typing import Any

from .. import output
from ..diagnostics import printable
from ..linker import archive
from ..linker.inputs import read_file, read_units
from ..linker.inventory import inventory
from ..linker.options import Options
from ..linker.verification import while_verifying


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="text, bitcode, an archive or a kernel executable")
    add("--json", action="store_true", help="write JSON")
    add("--no-cache", dest="cache", action="store_false", help="neither read nor write the cache")


def _describe(path: str, options: Options) -> dict[str, Any]:
    name, data = read_file(path)
    units = read_units([path if os.path.isfile(path) and path != "-" else data], options)
    modules = while_verifying(units, lambda valid: list(map(inventory, valid)), options.jobs)
    if data.startswith((archive.MAGIC, archive.THIN_MAGIC)):
        return {"file": name, "format": "archive", "members": modules}
    return {**modules[0], "file": name}


def _row(fields: dict[str, Any]) -> str:
    """A name, then what is known of it."""
    if "id" in fields:
        identity = "(the link assigns one)" if fields["id"] is None else fields["id"]
        return f"{fields['name']}  {identity}"
    return "  ".join(str(value) for value in fields.values() if value is not None)


def _lines(description: dict[str, Any]) -> Iterator[str]:
    yield description["file"]
    for key, value in description.items():
        title = key.replace("_", " ")
        if key == "members":
            yield f"  members: {len(value)}"
            yield from (line for member in value for line in ("", *_lines(member)))
        elif isinstance(value, list) and value:
            yield f"  {title} ({len(value)}):"
            yield from (f"    {_row(row) if isinstance(row, dict) else row}" for row in value)
        elif key != "file":
            yield f"  {title}: {'none' if value in (None, []) else value}"


def run(args: argparse.Namespace) -> int:
    description = _describe(args.file, Options(cache=args.cache))
    if args.json:
        text = json.dumps(description, indent=2)
    else:
        text = "\n".join(map(printable, _lines(description)))
    output.write(None, [f"{text}\n".encode()])
    return 0
