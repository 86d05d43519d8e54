"""What an alias reaches."""

from __future__ import annotations

from collections.abc import Mapping


def chain_ends(targets: Mapping[str, str]) -> dict[str, str]:
    """For each alias, given its own target, the first name behind it that is no alias.

    Each link of a chain is followed once. A cycle, which LLVM refuses, ends at one of its members.
    """
    unvisited = dict(targets)
    ends: dict[str, str] = {}
    for name in targets:
        chain = []
        while name in unvisited:
            chain.append(name)
            name = unvisited.pop(name)
        ends.update(dict.fromkeys(chain, ends.get(name, name)))
    return ends
