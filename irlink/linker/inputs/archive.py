"""Reads the members of `ar` archives: GNU, BSD, COFF and thin."""

from __future__ import annotations

from collections.abc import Iterator

from irlink.ir.syntax.lexer import decode
from irlink.support import limits
from irlink.support.diagnostics import Error, Location, error

MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER_BYTES = 60
_TABLES = (b"/", b"//", b"/SYM64/", b"/<ECSYMBOLS>/", b"/<HYBRIDMAP>/", b"/<XFGHASHMAP>/")
_BSD_SYMBOL_TABLE = b"__.SYMDEF"


def members(name: str, data: bytes) -> Iterator[tuple[str, bytes | None]]:
    """Each member's name and contents. A thin archive holds only the names, so gives None."""

    def damaged(why: str) -> Error:
        return Error(error(f"damaged archive: {why}, at byte {position}", Location(name)))

    def number(field: bytes) -> int:
        if not field.strip().isdigit():
            raise damaged("a member's header has a bad number")
        return int(field)

    position, long_names, count = len(MAGIC), b"", 0
    while position < len(data):
        header = data[position : position + _HEADER_BYTES]
        if len(header) < _HEADER_BYTES or not header.endswith(b"`\n"):
            raise damaged("expected a member's header")
        count += 1
        if count > limits.ARCHIVE_MEMBERS:
            message = f"this archive has more than {limits.ARCHIVE_MEMBERS:,} members, the limit"
            raise Error(error(message, Location(name)))
        label, size = header[:16].rstrip(), number(header[48:58])
        is_outside = data.startswith(THIN_MAGIC) and label not in _TABLES
        start = position + _HEADER_BYTES
        end = start + (0 if is_outside else size)
        if end > len(data):
            raise damaged("a member is cut short")
        contents = data[start:end]
        if label == b"//":
            long_names = contents
        elif label.startswith(b"#1/"):
            length = number(label[3:])
            label, contents = contents[:length].rstrip(b"\0"), contents[length:]
        elif label[:1] == b"/" and label[1:2].isdigit():
            offset = number(label[1:].rstrip(b"/"))
            # GNU ends a long name with a line feed, and COFF with a zero.
            label = long_names[offset : offset + 4096].partition(b"\n")[0].partition(b"\0")[0]
            if not label:
                raise damaged("a member's name is missing")
        if label not in _TABLES and not label.startswith(_BSD_SYMBOL_TABLE):
            yield decode(label.removesuffix(b"/")), None if is_outside else contents
        position = end + end % 2
