"""Lets a remedy edit a draft's headers, attribute groups and metadata through the model."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile

from irlink.ir.items import NamedMetadata
from irlink.ir.metadata import Node
from irlink.ir.module import Module
from irlink.ir.syntax import lexer

from .draft import Draft

FLAGS = "llvm.module.flags"


@contextmanager
def as_module(draft: Draft) -> Iterator[Module]:
    """The edits of the module become the draft's. Its offsets are the draft's too."""
    module = Module(draft.text)
    before = {item: item.text for item in module.items}
    yield module
    for item, old in before.items():
        if item.text != old:
            # The lines that stay must keep their places, for the errors of later remedies.
            pairs = zip(*(text.split("\n")[:0:-1] for text in (old, item.text)), strict=False)
            same = sum(len(line) + 1 for line, _ in takewhile(lambda p: p[0] == p[1], pairs))
            end = item.offset + len(old) - same
            draft.replace(item.offset, end, item.text[: len(item.text) - same])
    for item in module.items:
        if item not in before:
            draft.append(item.text)


def flag_references(module: Module) -> dict[str, str]:
    """The node of each module flag, by the flag's name."""
    references = module.named_metadata(FLAGS)
    return {lexer.unescape(module.metadata[each].operands[1]): each for each in references}


def flag_number(module: Module, reference: str) -> int | None:
    digits = module.metadata[reference].operands[2].split()[-1]
    return int(digits) if digits.isdecimal() else None


def set_flag(module: Module, reference: str, name: str, value: int) -> None:
    behaviour = module.metadata[reference].operands[0]
    module.metadata[reference] = Node("", (behaviour, f"!{lexer.quote(name)}", f"i32 {value}"))


def extend_list(module: Module, name: str, references: list[str]) -> None:
    """Add nodes to the named metadata `!name`, which is made if need be."""
    lists = [item for item in module.items_of(NamedMetadata) if item.name == name]
    if lists:
        lists[-1].operands = [*lists[-1].operands, *references]
    elif references:
        module.add(f"!{name} = !{{{', '.join(references)}}}")
