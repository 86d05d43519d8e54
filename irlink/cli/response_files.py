"""`@FILE` on a command line stands for the arguments in that file."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from irlink.support.diagnostics import Error, Location, error


def expand(arguments: Sequence[str], read: list[str], within: tuple[str, ...] = ()) -> list[str]:
    """The path of each response file is added to `read`."""
    expanded = []
    for argument in arguments:
        if len(argument) > 1 and argument[0] == "@":
            path = argument[1:]
            if os.path.realpath(path) in within:
                raise Error(error("this response file includes itself", Location(path)))
            read.append(path)
            words = split_words(_text_of(path), path)
            expanded += expand(words, read, (*within, os.path.realpath(path)))
        else:
            expanded.append(argument)
    return expanded


def split_words(text: str, origin: str) -> list[str]:
    """Arguments are split at white space, and may be quoted as in a shell."""
    if not re.search(r"""['"\\]""", text):  # shlex takes 0.15 s over 5,000 paths
        return re.findall(r"[^ \t\r\n]+", text)
    import shlex

    try:
        return shlex.split(text)
    except ValueError as fault:
        raise Error(error(f"cannot read these arguments: {fault}", Location(origin))) from None


def _text_of(path: str) -> str:
    from json import detect_encoding  # PowerShell and MSBuild write UTF-16

    try:
        with open(path, "rb") as file:
            data = file.read()
        text = data.decode(detect_encoding(data), "surrogateescape")
        # As if they had been arguments, whatever the locale.
        return os.fsdecode(text.encode("utf-8", "surrogateescape"))
    except (OSError, ValueError) as fault:
        why = getattr(fault, "strerror", None) or fault
        raise Error(error(f"cannot read this response file: {why}", Location(path))) from None
