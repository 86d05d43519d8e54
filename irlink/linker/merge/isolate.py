"""One input as it stands under the shared resolution, but still a module of its own.

Its losers are declarations and its winners carry what the link merged into them. The JIT
compiles these separately, and the `llvm` engine hands them to LLVM's linker.
"""

from __future__ import annotations

from collections.abc import Iterator

from irlink.ir.syntax import lexer
from irlink.ir.syntax.types import Array
from irlink.linker.index.summary import Span
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.resolution import appending, comdats
from irlink.linker.resolution.resolve import Rank, Resolution

from .edits import Edit
from .plan import Plan, Planner
from .renaming import patch, without_mentions
from .splice import symbol_changes


def _arrays(planner: Planner, plan: Plan) -> Iterator[tuple[Span, str]]:
    for name in planner.resolution.appending:
        for part in appending.parts(planner.resolution, name):
            if part.unit is plan.unit:
                header = appending.array_header(part)
                values = appending.kept_elements(planner.resolution, part)
                header = header._replace(
                    value_type=Array(len(values), appending.element_type(header)),
                    initializer=f"[{', '.join(values)}]" if values else "zeroinitializer",
                )
                yield (part.symbol.start, part.symbol.end), str(header)


def _comdats(
    resolution: Resolution, unit: InputModule, still_used: set[str]
) -> Iterator[tuple[Span, str]]:
    """Those that stay are declared together, where the first was."""
    lines = []
    for name, selection in unit.summary.comdats.items():
        choice = resolution.comdats.get(name)
        if name in still_used:
            lines.append(comdats.declaration(name, selection))
        elif choice and (choice.unit is unit or choice.selection == "nodeduplicate"):
            lines.append(comdats.declaration(name, choice.selection))
    for index, span in enumerate(unit.summary.comdat_spans):
        yield span, "" if index else "\n".join(lines)


class Isolation:
    """`facts` tells two isolations of one text apart, without the cost of making either."""

    def __init__(self, planner: Planner, plan: Plan) -> None:
        self._plan = plan
        resolution, unit = planner.resolution, plan.unit
        self._replacements: dict[str, Edit | None] = dict(plan.edits)
        for name in plan.losers:
            symbol = unit.symbols[name]
            if symbol.is_definition:
                self._replacements[name] = Edit(declare=True)
            elif (
                symbol.linkage == "extern_weak"
                and resolution.winners[name].rank == Rank.DECLARATION
            ):
                self._replacements[name] = Edit(
                    binding=symbol.shape.binding.with_linkage("external")
                )
        for name in plan.followed:
            # An alias can't point at a declaration. LLVM's linker replaces this with the winner.
            binding = unit.symbols[name].shape.binding.with_linkage("available_externally")
            self._replacements[name] = Edit(binding=binding, leave_comdat=True)
        still_used = set()
        for symbol in unit.summary.symbols:
            name = symbol.name
            if symbol.linkage == "appending":
                self._replacements.pop(name, None)
            elif name in plan.unneeded:
                self._replacements[name] = None
            elif (
                symbol.comdat is not None
                and symbol.is_local
                and resolution.lost_comdat(unit, symbol)
            ):
                if resolution.options.native:  # a system linker would discard it with the group
                    edit = plan.edits.get(name, Edit())
                    self._replacements[name] = edit._replace(leave_comdat=True)
                else:
                    still_used.add(symbol.comdat)
        self._others = [*_arrays(planner, plan), *_comdats(resolution, unit, still_used)]
        self.facts = repr((sorted(self._replacements.items()), plan.copies, self._others))

    def text(self) -> str:
        plan = self._plan
        text = patch(plan.unit.text, [*symbol_changes(plan, self._replacements), *self._others])
        if not plan.unneeded:
            return text
        # Unnamed globals must stay numbered in order.
        unnamed = (s.name for s in plan.unit.summary.symbols if s.name[0] == lexer.UNNAMED)
        numbers = {name: f"@{i}" for i, name in enumerate(filter(plan.keeps, unnamed))}
        return lexer.replace_references(without_mentions(text, plan.unneeded), numbers)
