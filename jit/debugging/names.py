"""The names of C++ and Rust functions as their sources spell them."""

from __future__ import annotations

import re
from contextlib import suppress

from irlink.support.demangle import demangle
from irlink.support.diagnostics import Error

# Rust's older scheme is C++'s, with a hash at the end and escapes for the punctuation.
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_RUST_ESCAPE = re.compile(r"(?:(?<!\w)_)?\$(\w+)\$")
_RUST_PUNCTUATION = {
    "SP": "@",
    "BP": "*",
    "RF": "&",
    "LT": "<",
    "GT": ">",
    "LP": "(",
    "RP": ")",
    "C": ",",
}


def _unescaped(escape: re.Match[str]) -> str:
    if re.fullmatch("u[0-9a-f]{1,5}", code := escape[1]):
        return chr(int(code[1:], 16))
    return _RUST_PUNCTUATION.get(code, escape[0])


def _demangled(name: str) -> str | None:
    if name.startswith("_R"):
        from irlink.llvm.unexported import demangle_rust

        with suppress(Error):  # this build of llvmlite does not let us find it
            return demangle_rust(name)
    text = demangle(name)
    if text and _RUST_HASH.search(text):
        return _RUST_ESCAPE.sub(_unescaped, _RUST_HASH.sub("", text).replace("..", "::"))
    return text


def printable(text: str) -> str:
    """On one line, and with nothing that a terminal would obey."""
    return text if text.isprintable() else ascii(text)[1:-1]


def readable(name: str) -> str:
    return printable(_demangled(name.partition(".llvm.")[0]) or name)
