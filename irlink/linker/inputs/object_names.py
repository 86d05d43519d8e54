"""What an input would define and need as an object file, beyond the names of its globals."""

from __future__ import annotations

from typing import TYPE_CHECKING

from irlink.ir import mangling
from irlink.ir.target import Triple
from irlink.linker.index.summary import Trait

from .input_module import InputModule

if TYPE_CHECKING:
    from irlink.ir.assembly import Names


def target(unit: InputModule) -> Triple:
    return Triple.parse(unit.summary.directives.get("triple", ""))


def symbol_prefix(unit: InputModule) -> str:
    directives = unit.summary.directives
    return mangling.symbol_prefix(directives.get("triple", ""), directives.get("datalayout", ""))


def has_assembly(unit: InputModule) -> bool:
    return bool(unit.summary.asm) or Trait.INLINE_ASSEMBLY in unit.summary.traits


def assembly_names(unit: InputModule) -> Names:
    from irlink.ir import assembly

    pieces = {assembly.Piece("\n".join(unit.summary.asm)): None}
    if Trait.INLINE_ASSEMBLY in unit.summary.traits:
        pieces |= dict.fromkeys(piece for _, piece in assembly.inline_pieces(unit.outline))
    return assembly.names_in(pieces, target(unit))


def defined_in_assembly(unit: InputModule) -> list[str]:
    """The IR names under which other inputs can use what this one's assembly defines."""
    if not has_assembly(unit):
        return []
    prefix = symbol_prefix(unit)
    return [mangling.ir_name(symbol, prefix) for symbol in assembly_names(unit).exports]


def used_in_assembly(unit: InputModule, weak_too: bool = True) -> list[str]:
    """The IR names of what this input's assembly may use and does not define."""
    if not has_assembly(unit):
        return []
    names, prefix = assembly_names(unit), symbol_prefix(unit)
    uses = names.uses if weak_too else names.uses - names.weak
    return [mangling.ir_name(symbol, prefix) for symbol in sorted(uses)]
