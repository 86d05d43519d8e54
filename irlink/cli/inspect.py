"""Show what a module, an archive or a kernel executable holds."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Iterator
from typing import Any

from irlink.linker.inputs import archive
from irlink.linker.inputs.reading import read_file, read_units
from irlink.linker.inputs.verification import while_verifying
from irlink.linker.report.inventory import inventory
from irlink.support import output
from irlink.support.diagnostics import printable
from irlink.support.options import Options, Source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="text, bitcode, an archive or a kernel executable")
    add("--json", action="store_true", help="write JSON")
    add("--no-cache", dest="cache", action="store_false", help="neither read nor write the cache")


def _modules(source: Source, options: Options) -> list[dict[str, Any]]:
    units = read_units([source], options)
    return while_verifying(units, lambda valid: list(map(inventory, valid)), options.jobs)


def _executable(source: str | bytes, options: Options) -> dict[str, Any]:
    from irlink.jit.kernels.contents import read_contents

    contents = read_contents(source, options)
    return {
        **_modules(contents.module, options)[0],
        "format": "kernel executable",
        "entry_points": list(contents.entry_points),
        "module_format": "bitcode" if contents.is_bitcode else "text",
        "module_bytes": contents.module_bytes,
    }


def _describe(path: str, options: Options) -> dict[str, Any]:
    from irlink.jit.kernels.container import is_executable

    name, data = read_file(path)
    source = path if path != "-" and os.path.isfile(path) else data  # a pipe can be read only once
    if is_executable(data) or name.endswith(".irx"):
        return {**_executable(source, options), "file": name}
    modules = _modules(source, options)
    if data.startswith((archive.MAGIC, archive.THIN_MAGIC)):
        return {"file": name, "format": "archive", "members": modules}
    if len(modules) > 1:
        return {"file": name, "format": "several modules", "members": modules}
    return {**modules[0], "file": name}


def _row(fields: dict[str, Any]) -> str:
    """A name, then what is known of it."""
    if fields.get("id", "") is None:
        return f"{fields['name']}  (the link assigns one)"
    if "md5" in fields:
        return f"{fields['name']}  md5 {fields['md5']}  fnv1a {fields['fnv1a']}"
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
            for ordinal, row in enumerate(value):
                yield f"    {ordinal}  {row}" if key == "entry_points" else f"    {_row(row)}"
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
