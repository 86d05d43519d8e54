"""A reader of signatures for each input of a link."""

from __future__ import annotations

from irlink.abi.signatures import Reader

from .input_module import InputModule


class Readers(dict[InputModule, Reader]):
    """A reader for each unit of a link."""

    def __init__(self, triple: str, datalayout: str) -> None:
        self._triple, self._datalayout = triple, datalayout
        self.alias_offsets: dict[tuple[InputModule, str], int] = {}

    def __missing__(self, unit: InputModule) -> Reader:
        idents = unit.summary.named_metadata.get("llvm.ident", [])
        said = " ".join(operand.meaning for operand in idents)
        self[unit] = Reader(
            {entry.name: entry.body for entry in unit.summary.types},
            self._datalayout,
            producers=tuple(name for name in ("clang", "rustc") if f"{name} version" in said),
            expand=lambda attributes: unit.module.expand(attributes),
            triple=self._triple,
        )
        return self[unit]
