"""Reads which symbols a piece of assembly defines and names, in the syntax of GNU `as`.

Instructions are not understood and macros are not expanded, so a name that a macro puts together
is missed. LLVM's own assembler can't help: llvmlite has only the host's, and it exits on an error.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from .syntax import lexer
from .syntax.spans import spliced
from .target import Triple

# The shape of the whole callee is what tells it from the same word in a string.
_INLINE = re.compile(r'asm((?:\s++[a-z]++)*+)\s*+("[^"]*+")\s*+,\s*+"[^"]*+"\s*+\(')
_COMMENT_MARKS = {"arm": "@", "armeb": "@", "aarch64": "//", "amdgcn": ";"}
# A name may hold what is filled in later: `${:uid}` in inline assembly, or `\\x` in a macro.
_NAME = r"[A-Za-z_.](?:\$\{[^}]*+\}|\\[\w@]|[\w.$])*+"
_CONDITIONS = "eq|ne|cs|hs|cc|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le"
_SHIFTS_AND_BARRIERS = "lsl|lsr|asr|ror|[su]xt[bhwx]|sy|ish(?:ld|st)?"
# Operands that look like symbols. In AT&T's syntax each register has a `%`.
_RESERVED = {
    "aarch64": rf"[xwvqdshbzp]\d+(?:\..*)?|[xw]zr|w?sp|lr|fp|{_CONDITIONS}|{_SHIFTS_AND_BARRIERS}",
    "arm": rf"[rsdq]\d+|sp|lr|pc|fp|ip|{_CONDITIONS}|{_SHIFTS_AND_BARRIERS}",
    "ppc": r"(?:[rfv]|cr|vs)\d+",
    "amdgcn": r"[vsam]\d*|vcc|exec|off|offset",
    **dict.fromkeys(("riscv", "loongarch", "mips"), r"(?:[xfvrk]|f?[tsa])\d+|zero|ra|[sgtf]p"),
    "intel": r"[re]?(?:[a-d]x|[sd]i|[sbi]p)|[a-d][lh]|r\d+[dwb]?|[xyz]mm\d+|[c-gs]s"
    r"|ptr|offset|byte|(?:[dq]|[xyz]mm)?word",
}
# On x86 another mnemonic follows these.
_PREFIXES = re.compile("lock|rep(?:n?[ez])?|notrack|bnd|xacquire|xrelease|data16|addr32|rex64")
# The operands of these are system registers and options.
_TAKE_KEYWORDS = re.compile(
    "v?mrs|v?msr|mcr|mrc|d[ms]b|isb|prfm|cpsi[de]|tlbi|[di]c|at|bti|csr[a-z]+|fence|vseti?vli"
)
_PTX_DECLARATIONS = (".reg", ".param", ".local")

_EXPORTS = (".globl", ".global", ".weak", ".weak_definition")
_COMMONS = (".comm", ".common")
_ASSIGNMENTS = (".set", ".equ", ".equiv", ".eqv", ".thumb_set", ".weakref", ".lcomm", *_COMMONS)
_DESCRIPTIONS = (*_EXPORTS, ".type", ".size", ".hidden", ".protected", ".internal", ".thumb_func")
_SECTIONS = (".section", ".pushsection", ".subsection", ".data", ".bss", ".rodata", ".const")
_NAME_NO_SYMBOL = (
    *_SECTIONS,
    ".asci",
    ".string",
    ".file",
    ".ident",
    ".inc",
    ".arch",
    ".cpu",
    ".fpu",
    ".option",
    ".attribute",
    ".syntax",
    ".intel_syntax",
    ".att_syntax",
)
# The rest of a directive that enters a section, if a linker keeps only one copy of that section.
_KEPT_ONCE = re.compile(r'\s*+"?\.gnu\.linkonce\.|[^\n;]*,\s*(?:comdat|discard)\b')
_VERSION = re.compile(r'"?\s*,\s*"?([^\s;,"]+)')
_X86_MODES = {"x86": ".code32", "x86_64": ".code64"}


class Piece(NamedTuple):
    """A module's assembly, or that of one call."""

    text: str
    is_intel: bool = False


class Word(NamedTuple):
    """`role` is "definition", "operand", or "head" for a directive, a mnemonic or a macro."""

    text: str
    start: int
    end: int
    role: str
    head: str  # of its statement, in lower case; "" for a label


class Names(NamedTuple):
    """The symbols of one object's assembly, as the object spells them."""

    exports: dict[str, str]  # what it defines for other objects, each with a linkage as in IR
    own: set[str]  # the labels, constants and macros that it defines for itself
    macros: set[str]
    uses: set[str]  # every other word that may be a symbol
    announced: set[str]  # those of `uses` that it makes global
    weak: set[str]
    versions: dict[str, str]  # for each of `uses` that `.symver` binds, as "memcpy@GLIBC_2.2.5"
    is_conditional: bool  # whether an `.if` or a macro may leave out some definition


@cache
def _tokens(comment_mark: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?s:/\*.*?\*/)|(?:{comment_mark}|//|(?<![^\n])#)[^\n]*+|(?P<end>[\n;])"
        rf'|(?:"(?P<quoted>(?:[^"\\\n]|\\.)*+)"|(?P<name>{_NAME}))'
        r"(?P<after>[ \t]*+(?::|=(?!=)|,))?"
        r"|[%\\@\d][\w.$]*+|\$\{[^}]*+\}|\{\w++\}"  # registers, numbers and modifiers
    )


def _comment_mark(target: Triple) -> str:
    architecture = target.architecture.removesuffix("_be").removesuffix("_32")
    if architecture == "aarch64" and target.system == "darwin":
        return ";"
    return "//" if target.is_nvptx else _COMMENT_MARKS.get(architecture, "#")


def _words(piece: Piece, target: Triple) -> Iterator[Word]:
    syntax = "intel" if piece.is_intel else target.architecture
    reserved = next((words for start, words in _RESERVED.items() if syntax.startswith(start)), None)
    head, position = "", 0
    for token in _tokens(_comment_mark(target)).finditer(piece.text):
        group = "name" if token["name"] else "quoted"
        text, after = token[group], (token["after"] or "").strip()
        if token["end"] or _PREFIXES.fullmatch(head):
            head, position = "", 0
        if not text or text == ".":
            continue
        if not head and after in (":", "="):
            yield Word(text, *token.span(group), "definition", "")
            head, position = ("=", 1) if after == "=" else ("", 0)
            continue
        if not head:
            head, role = text.lower(), "head"
            if head in (".intel_syntax", ".att_syntax"):
                reserved = _RESERVED["intel"] if head == ".intel_syntax" else None
        elif position == 1 and (head == ".macro" or (head in _ASSIGNMENTS and after == ",")):
            role = "definition"
        elif head.startswith(_NAME_NO_SYMBOL) or head == ".macro" or after == ":":
            continue
        else:
            role = "operand"
        if head == ".symver" and position > 1:  # the name that a library knows
            continue
        position += 1
        is_argument = role == "operand" and not head.startswith(".")
        is_reserved = reserved and re.fullmatch(reserved, text.lower())
        if is_argument and (is_reserved or _TAKE_KEYWORDS.fullmatch(head)):
            continue
        yield Word(text, *token.span(group), role, head)


def inline_pieces(text: str) -> Iterator[tuple[tuple[int, int], Piece]]:
    """The assembly of each call in a module's text, with the span of its string."""
    for found in _INLINE.finditer(text):
        yield found.span(2), Piece(lexer.unescape(found[2]), "inteldialect" in found[1])


def _in_comdats(piece: Piece, words: list[Word]) -> Iterator[str]:
    """What is defined in a section of which a linker keeps one copy."""
    is_inside, was_inside, pushed = False, False, list[tuple[bool, bool]]()
    for word in words:
        if word.role == "definition" and not word.head and is_inside:
            yield word.text
        elif word.role != "head" or word.head == ".subsection":
            continue
        elif word.head == ".previous":
            is_inside, was_inside = was_inside, is_inside
        elif word.head == ".popsection" and pushed:
            is_inside, was_inside = pushed.pop()
        elif word.head in (*_SECTIONS, ".text"):
            if word.head == ".pushsection":
                pushed.append((is_inside, was_inside))
            is_inside, was_inside = bool(_KEPT_ONCE.match(piece.text, word.end)), is_inside


def _versions(piece: Piece, words: list[Word]) -> Iterator[tuple[str, str]]:
    for word in words:
        is_versioned = word.head == ".symver" and word.role == "operand"
        if is_versioned and (version := _VERSION.match(piece.text, word.end)):
            yield word.text, version[1]


def names_in(pieces: Iterable[Piece], target: Triple) -> Names:
    words, in_comdats, versions = list[Word](), set[str](), dict[str, str]()
    for piece in pieces:
        found = list(_words(piece, target))
        words += found
        in_comdats.update(_in_comdats(piece, found))
        versions.update(_versions(piece, found))

    def named_by(*heads: str) -> set[str]:
        return {word.text for word in words if word.head in heads and word.role != "head"}

    defined = dict.fromkeys(word.text for word in words if word.role == "definition")
    commons = named_by(*_COMMONS) - named_by(".local")
    shared, weak = named_by(*_EXPORTS) | commons, named_by(".weak", ".weak_definition")
    uses = {word.text for word in words if word.role == "operand"} - defined.keys()
    if target.is_nvptx:  # PTX's labels and registers belong to a block, and are no symbols
        uses, defined = uses - named_by(*_PTX_DECLARATIONS), {}
    plainly_named = {word.text for word in words if word.head != ".weakref"}
    linkages = dict.fromkeys(weak | in_comdats, "weak") | dict.fromkeys(commons, "common")
    return Names(
        exports={name: linkages.get(name, "external") for name in defined if name in shared},
        own=defined.keys() - shared,
        macros=named_by(".macro"),
        uses=uses,
        announced=uses & shared,
        weak=weak | named_by(".weak_reference") | (uses - plainly_named),
        versions={name: version for name, version in versions.items() if name in uses},
        is_conditional=any(word.head.startswith((".if", ".macro")) for word in words),
    )


def renamed(
    piece: Piece,
    target: Triple,
    names: Mapping[str, str],
    definitions: Mapping[str, str],
    macros: Container[str],
) -> str:
    """The text with other `names`. Of `definitions`, the uses keep the old name."""
    edits = []
    for word in _words(piece, target):
        is_defining = word.role == "definition" or word.head in _DESCRIPTIONS
        if word.text in names and (word.role != "head" or word.text in macros):
            edits.append((word.start, word.end, names[word.text]))
        elif word.text in definitions and is_defining:
            edits.append((word.start, word.end, definitions[word.text]))
    return spliced(piece.text, edits)


def without_bindings(piece: Piece, target: Triple, names: Container[str]) -> str:
    """The text without what makes any of `names` global or weak."""
    statements: list[list[Word]] = []
    for word in _words(piece, target):
        if word.head in _EXPORTS and word.role == "head":
            statements.append([word])
        elif word.head in _EXPORTS:
            quote = piece.text[word.start - 1] == '"'
            statements[-1].append(word._replace(start=word.start - quote, end=word.end + quote))
    edits = []
    for head, *operands in statements:
        kept = [piece.text[word.start : word.end] for word in operands if word.text not in names]
        if len(kept) < len(operands):
            rest = f"{head.text} {', '.join(kept)}" if kept else ""
            edits.append((head.start, operands[-1].end, rest))
    return spliced(piece.text, edits)


def restoring(text: str, target: Triple) -> list[str]:
    """The directives that put the assembler back as it was before a module's assembly."""
    heads = [word.head for word in _words(Piece(text), target) if word.role == "head"]

    def last(*prefixes: str) -> str:
        return next((head for head in reversed(heads) if head.startswith(prefixes)), "")

    lines: list[str] = []
    if target.is_nvptx:
        return lines
    if last(*_SECTIONS, ".text", ".previous") not in ("", ".text"):
        lines.append(".text")
    if last(".intel_syntax", ".att_syntax") == ".intel_syntax":
        lines.append(".att_syntax")
    mode = _X86_MODES.get(target.architecture)
    if mode and last(".code") not in ("", mode):
        lines.append(mode)
    return lines
