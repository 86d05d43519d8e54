"""LLVM's verifier walks the whole chain behind each alias, which is quadratic in its length."""

from __future__ import annotations

import re

from irlink.ir.aliases import chain_ends
from irlink.ir.syntax.lexer import mask
from irlink.ir.syntax.spans import patched

# No rule of the verifier tells a pointer to such an alias from a pointer to its target.
_PLAIN_ALIAS = re.compile(
    r"^(@[-\w$.]++) = (?:(?:internal|private|dso_local|hidden|protected|\w*unnamed_addr) )*+"
    r"alias [^@\n]*, ptr (@[-\w$.]++)$",
    re.ASCII | re.MULTILINE,
)


def shortened(text: str) -> str:
    """Text on the same lines that is valid just if `text` is, with no chains of plain aliases."""
    aliases = list(_PLAIN_ALIAS.finditer(mask(text)))
    ends = chain_ends({alias[1]: alias[2] for alias in aliases})
    return patched(text, ((*alias.span(2), ends[alias[1]]) for alias in aliases))
