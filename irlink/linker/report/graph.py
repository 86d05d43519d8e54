"""Draws a link in Graphviz's language: its inputs, and the symbols that each takes from another."""

from __future__ import annotations

from collections.abc import Iterator

from irlink.linker.checks.mismatches import Mismatch
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.linked import Link
from irlink.support.demangle import demangle
from irlink.support.diagnostics import printable

_NAMES_ON_AN_EDGE = 16
_LONGEST_NAME = 200
_OUTSIDE = "outside"


def _string(*lines: str) -> str:
    """Lines as one quoted string, in which Graphviz finds no escape and no entity."""

    def escaped(line: str) -> str:
        short = line if len(line) <= _LONGEST_NAME else f"{line[:_LONGEST_NAME]}..."
        return printable(short).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")

    return '"' + "\\n".join(map(escaped, lines)) + '"'


def _labels(names: list[str]) -> str:
    shown, hidden = names[:_NAMES_ON_AN_EDGE], len(names) - _NAMES_ON_AN_EDGE
    more = [f"and {hidden} more"] * (hidden > 0)
    label = _string(*(demangle(name) or name for name in shown), *more)
    return f"label={label}, tooltip={_string(*shown, *more)}"


def _imports(link: Link, unit: InputModule) -> Iterator[tuple[InputModule | None, str]]:
    """What the unit's kept code takes from elsewhere. Copies of inline functions are left out."""
    plan = link.planner.plans[unit]
    used = {name for user, names in unit.references.items() if plan.keeps(user) for name in names}
    for symbol in unit.summary.symbols:
        name, winner = symbol.name, link.resolution.winners.get(symbol.name)
        if name not in used or symbol.is_local or not winner or name.startswith("llvm."):
            continue
        if not winner.defines:
            yield None, name
        elif (
            winner.unit is not unit
            and not symbol.linkage == winner.symbol.linkage == "linkonce_odr"
        ):
            yield winner.unit, name


def draw(link: Link, mismatches: list[Mismatch]) -> str:
    """An edge runs from the user to the definer. A mismatch is red; dashed if only a warning."""
    nodes: dict[InputModule | None, str] = {unit: f"m{i}" for i, unit in enumerate(link.units)}
    lines = [f"{nodes[unit]} [label={_string(unit.name)}]" for unit in link.units]
    faults: dict[tuple[InputModule, InputModule, str | None], bool] = {}
    for each in mismatches:
        edge = (each.unit, each.other, each.symbol)
        faults[edge] = faults.get(edge, False) or each.diagnostic.severity == "error"
    edges: dict[tuple[InputModule, InputModule | None], list[str]] = {}
    for unit in link.units:
        for definer, name in _imports(link, unit):
            if (unit, definer, name) not in faults:
                edges.setdefault((unit, definer), []).append(name)
    if any(definer is None for _, definer in edges):
        nodes[None] = _OUTSIDE
        lines.append(f'{_OUTSIDE} [label="outside the link", shape=ellipse, style=dashed]')
    for (unit, definer), names in edges.items():
        lines.append(f"{nodes[unit]} -> {nodes[definer]} [{_labels(names)}]")
    for (unit, other, symbol), is_error in faults.items():
        label = 'label="another target"' if symbol is None else _labels([symbol])
        style = f"color=red, fontcolor=red, style={'bold' if is_error else 'dashed'}"
        lines.append(f"{nodes[unit]} -> {nodes[other]} [{label}, {style}]")
    body = "".join(f"  {line};\n" for line in ("rankdir=LR", "node [shape=box]", *lines))
    return f"digraph link {{\n{body}}}\n"
