"""The one place that knows strings, comments and quoted names.

Small pieces of text are cut into tokens. Large ones are *masked*: strings and comments are
blanked without moving anything, so that `str.find` and simple patterns can search the rest.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from .spans import patched

NAME_CHAR = r"[-\w$.]"
NAME = rf'(?:{NAME_CHAR}++|"[^"]*+")'
COMMENT = r";[^\n\r]*+|/\*(?s:.*?)(?:\*/|\Z)"
BYTE_ORDER_MARK = "\ufeff"
OPENERS = frozenset("([{<")
CLOSERS = frozenset(")]}>")

_CHUNK_LENGTH = 60_000
_STRING_OR_COMMENT = re.compile(rf'("[^"]*+"|{COMMENT})')
_LINE_COMMENT = re.compile(r"(;[^\n]*)")
# Trivia, then a token. A label or a field name keeps its colon.
TOKEN = re.compile(
    rf"(?:[\s\0]++|{COMMENT})*+"
    rf'([@%$!c]?"[^"]*+":?|\.\.\.|[-+]?\d++\.\d*+(?:[eE][-+]?\d++)?(?!{NAME_CHAR})'
    r"|(?:[1-9]\d*+(?=x)|i\d++(?=-))(?![-\w$.]*+:)"  # as in `[4x i8]` and `i32-1`
    rf"|![-\w$.\\]++|[@%#^]?{NAME_CHAR}++:?|\S|\Z)",
    re.ASCII,
)
_UNUSUAL_STARTS = ('%"', "%0", '@"', "@0")
_PADDED_NUMBER = re.compile(r"%0\d")
_NAME_CHARACTER = re.compile(NAME_CHAR, re.ASCII)
_BARE_NAME = re.compile(r"[-a-zA-Z$._][-\w$.]*", re.ASCII)
_ESCAPE = re.compile(rb"\\([0-9a-fA-F]{2}|\\)")
_NEEDS_ESCAPE = re.compile(r"[^ !#-\[\]-~]+")
_STRAY_BYTES = re.compile("[\0\r\udc80-\udcff]+")
_SIGILLED = {
    sigil: re.compile(rf'({re.escape(sigil)}{NAME})|"[^"]*+"|{COMMENT}', re.ASCII) for sigil in "@%"
}
# The same tokens without their places. Skipping runs of other text makes it three times as fast.
_SIGILLED_ALONE = {
    sigil: re.compile(rf'[^{sigil}";/]*+(?:{pattern.pattern}|.|\Z)', re.ASCII)
    for sigil, pattern in _SIGILLED.items()
}

# How the model names a global that has only a number. No real name can hold a NUL.
UNNAMED = "\0"


def decode(data: bytes) -> str:
    """Text from bytes, keeping any that are not UTF-8 so that `encode` restores them."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def tokenize(text: str) -> list[str]:
    return [token for token in TOKEN.findall(text) if token]


class _Fillers(dict[int, str]):
    def __init__(self, char: str) -> None:
        self.char = char

    def __missing__(self, length: int) -> str:
        filler = self.char * length
        if length < 1024:
            self[length] = filler
        return filler


_UNDERSCORES, _SPACES = _Fillers("_"), _Fillers(" ")


class Masked(NamedTuple):
    text: str
    strings: str  # what it hides, one after another with quotes between
    comments: str


def mask(text: str) -> str:
    """`text` at the same length, with `_` inside each string and spaces for each comment."""
    is_plain = '"' not in text and ";" not in text and "/" not in text
    return text if is_plain else mask_apart(text).text


def chunks(text: str) -> Iterator[str]:
    """`text` in runs of whole lines. Work on these stays in the CPU's cache and reuses memory."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _CHUNK_LENGTH) + 1 or len(text)
        yield text[start:end]
        start = end


def _mask_quickly(text: str) -> Masked | None:
    """Splitting at quotes is several times faster than a pattern.

    It is right unless a comment holds a quote, and the first such comment is sure to show.
    """
    parts = text.split('"')
    strings = parts[1::2]
    parts[1::2] = map(_UNDERSCORES.__getitem__, map(len, strings))
    is_closed, masked, comments = len(parts) % 2, '"'.join(parts), ""
    if ";" in masked:
        parts = _LINE_COMMENT.split(masked)
        comments = "".join(parts[1::2])
        parts[1::2] = map(_SPACES.__getitem__, map(len, parts[1::2]))
        masked = "".join(parts)
    if not is_closed or '"' in comments or "\r" in comments or "/" in masked:
        return None
    return Masked(masked, '"'.join(["", *strings, ""]), comments)


def mask_apart(text: str) -> Masked:
    done: list[Masked] = []
    position = 0
    for chunk in chunks(text):
        masked = _mask_quickly(chunk) or _mask_with_care(text[position:])
        done.append(masked)
        position += len(masked.text)
        if position == len(text):
            break
    return Masked(*map("".join, zip(*done, strict=True))) if done else Masked("", "", "")


def _mask_with_care(text: str) -> Masked:
    parts = _STRING_OR_COMMENT.split(text)
    hidden = parts[1::2]
    parts[1::2] = [
        f'"{_UNDERSCORES[len(part) - 2]}"' if part[0] == '"' else _SPACES[len(part)]
        for part in hidden
    ]
    strings = "".join([part for part in hidden if part[0] == '"'])
    return Masked("".join(parts), strings, ";".join([part for part in hidden if part[0] != '"']))


def split_code(text: str) -> list[str]:
    """`text` in pieces: code at the even places, and whole strings and comments at the odd."""
    return _STRING_OR_COMMENT.split(text)


def guard(text: str) -> str:
    """Clean text with a NUL after each sigil in a string or a comment.

    Plain patterns can then rewrite names and numbers across a whole module at once, without
    reaching into either. Removing every NUL undoes it.
    """
    parts = split_code(text)
    hidden = "\r".join(parts[1::2])  # clean text has no carriage return
    for sigil in "@%!#":
        hidden = hidden.replace(sigil, sigil + "\0")
    parts[1::2] = hidden.split("\r") if hidden else ()
    return "".join(parts)


def substitute(
    pattern: re.Pattern[str], replacement: Callable[[re.Match[str]], str], text: str
) -> str:
    """`pattern.sub` that leaves strings and comments alone."""
    parts = split_code(text)
    parts[::2] = [pattern.sub(replacement, code) for code in parts[::2]]
    return "".join(parts)


def join_apart(pieces: Iterable[tuple[str, str, int]], source: str) -> str:
    """Join texts, each given with the space before it and its offset in `source`.

    Where no space was needed, as in `f()ret`, an edit of what comes before may call for one.
    """
    joined: list[str] = []
    for leading, text, offset in pieces:
        if not leading and joined and not source.endswith(joined[-1], 0, offset):
            leading = " "
        joined += (leading, text)
    return "".join(joined)


def unescape(quoted: str) -> str:
    """The contents of a string token such as `"a\\0A"` or `c"a\\00"`."""
    inner = quoted[quoted.index('"') + 1 : quoted.rindex('"')]
    if "\\" not in inner:
        return inner
    return decode(
        _ESCAPE.sub(lambda m: b"\\" if m[1] == b"\\" else bytes([int(m[1], 16)]), encode(inner))
    )


def _as_escapes(found: re.Match[str]) -> str:
    return "".join(f"\\{byte:02X}" for byte in encode(found[0]))


def quote(text: str) -> str:
    """`text` as a string token."""
    return f'"{_NEEDS_ESCAPE.sub(_as_escapes, text)}"'


def name_of(token: str) -> str:
    """The name that a token such as `@f`, `%"a b"` or `$c` stands for, however it is spelled."""
    if token[1] == '"':
        return unescape(token)
    if token[1].isdigit() and token[1:].isdigit():
        return UNNAMED + str(int(token[1:]))
    return token[1:]


def spell(sigil: str, name: str) -> str:
    """The token for a name; the inverse of `name_of`."""
    if name.startswith(UNNAMED):
        return sigil + name[1:]
    return sigil + (name if _BARE_NAME.fullmatch(name) else quote(name))


def canonical(token: str) -> str:
    """One spelling for each name, so that `%"x"` and `%x`, or `%01` and `%1`, compare equal."""
    return spell(token[0], name_of(token)) if token.startswith(_UNUSUAL_STARTS) else token


def spell_metadata_name(name: str) -> str:
    """Names of metadata take escapes, but no quotes."""
    return "!" + re.sub(r"^\d|[^-\w$.]+", _as_escapes, name, flags=re.ASCII)


def references(text: str, sigil: str = "@") -> Iterator[tuple[str, int]]:
    """Each global (or, with `%`, each local and type) that `text` names, with its offset."""
    for found in _SIGILLED[sigil].finditer(text):
        if found[1]:
            yield name_of(found[1]), found.start()


def reference_spans(text: str, sigil: str, start: int = 0) -> Iterator[tuple[int, int]]:
    """Where the tokens that `references` finds stand."""
    return (found.span() for found in _SIGILLED[sigil].finditer(text, start) if found[1])


def spells_names_one_way(text: str) -> bool:
    """Whether the text has no string, comment or padded number such as `%01`."""
    return not ('"' in text or ";" in text or "/" in text or _PADDED_NUMBER.search(text))


def spans_of_token(text: str, token: str, start: int = 0) -> list[tuple[int, int]]:
    """Where a name with its sigil stands, in a text that `spells_names_one_way`."""
    spans = []
    while (found := text.find(token, start)) >= 0:
        start = found + len(token)
        if not _NAME_CHARACTER.match(text, start):
            spans.append((found, start))
    return spans


def reference_tokens(text: str, sigil: str, start: int = 0) -> Iterator[str]:
    """The tokens that `references` finds, as they are spelled."""
    return filter(None, _SIGILLED_ALONE[sigil].findall(text, start))


def referenced_names(text: str, sigil: str = "@") -> set[str]:
    return set(map(name_of, set(reference_tokens(text, sigil))))


def replace_references(text: str, replacements: Mapping[str, str], sigil: str = "@") -> str:
    """Put `replacements[name]`, which is IR text, wherever `text` names that global."""
    names = ((name_of(found[1]), found) for found in _SIGILLED[sigil].finditer(text) if found[1])
    return patched(
        text, [(*found.span(), replacements[name]) for name, found in names if name in replacements]
    )


def clean(text: str) -> str:
    """The same module on the same lines, as plain UTF-8 with no BOM, NUL or carriage return.

    llvmlite refuses a byte-order mark and stray bytes, and cuts a module short at a NUL.
    """
    text = text.removeprefix(BYTE_ORDER_MARK)
    if "\0" in text or "\r" in text or (not text.isascii() and _STRAY_BYTES.search(text)):
        parts = split_code(text)
        parts[::2] = [
            code.replace("\r\n", "\n").replace("\r", "\n").replace("\0", " ") for code in parts[::2]
        ]
        parts[1::2] = [
            _STRAY_BYTES.sub(_as_escapes, part if part[0] == '"' else part.replace("\r\n", "\n"))
            for part in parts[1::2]
        ]
        text = "".join(parts)
    return text if text.endswith("\n") or not text else text + "\n"
