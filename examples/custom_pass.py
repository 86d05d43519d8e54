"""A pass of your own. From this folder:

irlink opt demo/kernel.ll -p custom_pass:PreventInlining
irlink fuzz --seconds 10 --pass custom_pass:PreventInlining
"""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import ClassVar

import irlink
from irlink.transforms import Pass


@dataclass(frozen=True)
class PreventInlining(Pass):
    """Keep functions that match a glob out of line, so that they show in a profile."""

    name: ClassVar[str] = "prevent-inlining"
    idempotent: ClassVar[bool] = True
    match: str = "*"

    def apply(self, module: irlink.Module) -> None:
        for function in module.definitions:
            # LLVM refuses a function that is both `alwaysinline` and `noinline`.
            if fnmatchcase(function.name, self.match) and not function.attributes.has(
                "alwaysinline"
            ):
                function.add_attributes("noinline")
