"""How the names of globals in IR become the names of symbols in an object file."""

from __future__ import annotations

from .target import Triple

# A name that starts with this goes into the object as it is, without the target's prefix.
VERBATIM = "\1"


def symbol_prefix(triple: str, layout: str) -> str:
    """What comes before each name: an underscore on Apple's systems and on 32-bit Windows."""
    if "m:" in layout:
        return "_" if "m:o" in layout or "m:x" in layout else ""
    target = Triple.parse(triple)
    is_win32 = target.system == "windows" and target.architecture == "x86"
    return "_" if is_win32 or target.system == "darwin" else ""


def ir_name(symbol: str, prefix: str) -> str:
    """The usual IR name of an object's symbol."""
    if symbol.startswith("?"):  # Microsoft's C++ names take no prefix
        return symbol
    name = symbol.removeprefix(prefix)
    is_plain = symbol.startswith(prefix) and name and not name.startswith("llvm.")
    return name if is_plain else VERBATIM + symbol


def usual_name(name: str, prefix: str) -> str:
    """One name for all the IR names that stand for the same symbol."""
    return ir_name(name[1:], prefix) if name.startswith(VERBATIM) else name
