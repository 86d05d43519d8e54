"""Refuses an output that would destroy a file which can't be had back from it."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator, Sequence

from irlink.linker.inputs import archive
from irlink.linker.inputs.formats import ELF_MAGIC
from irlink.linker.inputs.reading import member_path, read_file
from irlink.support.diagnostics import Error, Location, error

_FLAGS_THAT_READ = ("inputs", "input", "override", "load", "summary_index")
_CONTAINERS = (archive.MAGIC, archive.THIN_MAGIC, ELF_MAGIC)
_IR_SUFFIXES = (".ll", ".bc")
_GRAPH_SUFFIXES = (".dot", ".gv")


def _is_file(path: str | None) -> bool:
    return path is not None and path != "-" and os.path.isfile(path)


def _starts_with(path: str, *magics: bytes) -> bool:
    try:
        with open(path, "rb") as file:
            return file.read(max(map(len, magics))).startswith(magics)
    except OSError:
        return False


def _inputs(args: argparse.Namespace) -> Iterator[str]:
    """The members of a thin archive are inputs too."""
    for flag in _FLAGS_THAT_READ:
        given = getattr(args, flag, None)
        paths: list[str] = given if isinstance(given, list) else [given or ""]
        for path in filter(_is_file, paths):
            yield path
            if _starts_with(path, archive.THIN_MAGIC):
                members = archive.members(*read_file(path))
                yield from (member_path(path, member) for member, _ in members)


def _refusal(output: str, what: str) -> Error:
    message = f"this output would overwrite {what}"
    return Error(error(message, Location(output), "give the output another name"))


def _spare(output: str, paths: Iterator[str] | Sequence[str], what: str) -> None:
    for path in filter(_is_file, paths):
        if os.path.samefile(path, output):
            raise _refusal(output, f"the {what} '{os.fspath(path)}'")


def spare_inputs(args: argparse.Namespace, response_files: Sequence[str]) -> None:
    """IR may replace a module that it was made from, as with llvm-link. Nothing else may."""
    output, graph = getattr(args, "output", ""), getattr(args, "graph", "")
    if _is_file(output):
        _spare(output, response_files, "response file")
        replaces_ir = getattr(args, "writes_ir", False) and not getattr(args, "diff", False)
        if not replaces_ir or _starts_with(output, *_CONTAINERS):
            _spare(output, _inputs(args), "input")
        # In `-o a.ll b.ll`, the output's name was left out.
        is_ir = str(output).endswith(_IR_SUFFIXES) and os.path.getsize(output)
        if is_ir and getattr(args, "writes_ir", None) is False:
            raise _refusal(output, "IR with something that is not IR")
    if _is_file(graph):
        _spare(graph, [*_inputs(args), *response_files], "input")
        is_graph = graph.endswith(_GRAPH_SUFFIXES) or _starts_with(graph, b"digraph")
        if os.path.getsize(graph) and not is_graph:
            raise _refusal(graph, "a file that is not a graph")
