"""Whether a piece of inline assembly can stand twice in one object file."""

from __future__ import annotations

import re

from irlink.ir.syntax import lexer

# LLVM gives this a new number wherever it writes the assembly out.
_UNIQUE = "${:uid}"
_BLOCK_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
# `$(`, `$|` and `$)` enclose a text for each dialect, and PTX has blocks.
_SEPARATOR = re.compile(r"[\n\r;]|%%|\$[(|)]|(?<!\S)[{}]")
_NAME = r'"[^"]*"|(?:\$\{[^}]*\}|[\w.$@?]|[^\x00-\x7f])+'
_LABEL = re.compile(rf"\s*({_NAME})\s*:(?!:)")
_ONCE_ONLY = re.compile(
    rf"\s*(?:\.(?:macro|equiv|eqv|lcomm|zerofill|include)\s+({_NAME})"
    rf"|\.(?:set|equ)\s+({_NAME})\s*,\s*\.(?![\w.$])|({_NAME})\s*=\s*\.(?![\w.$]))",
    re.IGNORECASE,
)


def defines_a_name(assembly: str) -> bool:
    """A label that is only a number may repeat. A named one, or a macro, may not."""
    text = lexer.unescape(next(token for token in lexer.tokenize(assembly) if token[0] == '"'))
    names = []
    for statement in _SEPARATOR.split(_BLOCK_COMMENT.sub(" ", text)):
        position = 0
        while label := _LABEL.match(statement, position):
            names.append(label[1])
            position = label.end()
        if directive := _ONCE_ONLY.match(statement, position):
            names += filter(None, directive.groups())
    return any(not (name.isdecimal() or _UNIQUE in name) for name in names)
