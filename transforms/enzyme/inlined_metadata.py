"""The metadata of code that is copied into another function, as LLVM's inliner would leave it."""

from __future__ import annotations

from irlink.ir import Function, Instruction
from irlink.ir.metadata import Metadata
from irlink.ir.syntax.cursor import Cursor, split_commas
from irlink.ir.syntax.spans import patched


class _Copier:
    """Copies the nodes that belong to one instance of some code.

    Those are locations, which now end at `site`, and nodes that count by identity: loops, alias
    scopes, access groups and assignments. Two copies that shared alias scopes would be taken not
    to alias each other.
    """

    def __init__(self, metadata: Metadata, site: str | None) -> None:
        self._metadata, self._site = metadata, site
        self._copies: dict[str, str] = {}

    def rewritten(self, text: str) -> str:
        cursor, edits = Cursor(text), []
        while token := cursor.token:
            if token == "!DILocation" or (token[0] == "!" and token[1:].isdigit()):
                start = cursor.start
                copy = self._copy(cursor.value())
                edits.append((start, cursor.consumed, copy))
            else:
                cursor.next()
        return patched(text, edits)

    def _copy(self, reference: str) -> str:
        if reference in self._copies:
            return self._copies[reference]
        metadata, copies = self._metadata, self._copies
        node, copies[reference] = metadata[reference], reference
        if node.kind == "DILocation" and self._site:
            outer = node.field("inlinedAt") or "null"
            outer = self._site if outer == "null" else self._copy(outer)
            copies[reference] = metadata.add(node.with_field("inlinedAt", outer))
        elif node.kind in ("", "DIAssignID") and (node.distinct or reference in node.operands):
            copies[reference] = metadata.reserve()
            metadata[copies[reference]] = self.rewritten(str(node))
        elif not node.kind and (text := self.rewritten(str(node))) != str(node):
            copies[reference] = metadata.add(text)
        return copies[reference]


def subprogram(function: Function) -> str | None:
    return dict(function.header.metadata).get("!dbg")


def _location_of(call: Instruction) -> str | None:
    """Where debug info places a call; None in a function that has none."""
    if scope := subprogram(call.function):
        metadata = call.function.module.metadata
        return call.attachment("!dbg") or metadata.add(f"!DILocation(line: 0, scope: {scope})")
    return None


def _remove_locations(instruction: Instruction) -> None:
    doomed = ["!dbg", "!DIAssignID"]
    if instruction.attachment("!dbg"):  # then a loop's properties hold locations too
        doomed.append("!llvm.loop")
    pieces = split_commas(instruction.text)
    instruction.text = ", ".join(piece for piece in pieces if Cursor(piece).token not in doomed)


def adopt_metadata(copies: list[Instruction], callee: Function, call: Instruction) -> None:
    """Make copies of the callee's instructions belong to the place of `call`."""
    metadata, location = callee.module.metadata, _location_of(call)
    site = None
    if location and subprogram(callee):
        # Distinct, or two calls in one place would share their variables.
        site = metadata.add(metadata[location]._replace(distinct=True))
    copier = _Copier(metadata, site)
    for copy in copies:
        if not site and copy.is_debug:
            copy.remove()
            continue
        if not site and copy.metadata:
            _remove_locations(copy)
        if "!" in copy.text:
            copy.text = copier.rewritten(copy.text)
        if location and (copy.is_call or not site) and not copy.attachment("!dbg"):
            copy.text += f", !dbg {location}"
