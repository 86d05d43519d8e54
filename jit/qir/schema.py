"""Records as text, in the QIR specification's labeled or ordered output schema."""

from __future__ import annotations

import math
from collections.abc import Iterator

from irlink.analysis import callee_name
from irlink.ir.qir import Role
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import attribute_key
from irlink.linker.checks.qir import Kernel
from irlink.support.diagnostics import printable

from .records import Field, Kind, Records
from .runtime import Needs
from .shots import outcomes

_VERSION = "2.0"


def _field(text: str) -> str:
    """The grammar has no tab, line break or quote inside a field. They are spelled as in IR."""
    return printable(text).replace('"', "\\22")


def _has_labels(needs: Needs) -> bool:
    labelled = {
        function.name
        for function in needs.functions
        if function.operation.startswith("record_") and Role.LABEL in function.parameters
    }
    users = (
        unit.module.function(name)
        for unit in needs.resolution.units
        if not labelled.isdisjoint(unit.symbols)
        for name, used in unit.references.items()
        if not labelled.isdisjoint(used)
    )
    calls = (call for function in users if function for call in function.calls())
    return any(callee_name(c) in labelled and str(c.arguments[-1]) != "null" for c in calls)


def _spelled(value: int | bool | float) -> str:
    text = str(value)
    return text.upper() if isinstance(value, float) and not math.isfinite(value) else text.lower()


class Schema:
    def __init__(self, kernel: Kernel, needs: Needs) -> None:
        self._is_labeled = _has_labels(needs)
        name = "labeled" if self._is_labeled else "ordered"
        self.header = f"HEADER\tschema_id\t{name}\nHEADER\tschema_version\t{_VERSION}\n"
        attributes, self.start = kernel.attributes, "START\n"
        for key in sorted({attribute_key(each) for each in attributes if each[0] == '"'}):
            fields = filter(None, ("METADATA", lexer.unescape(key), attributes.value(key)))
            self.start += "\t".join(map(_field, fields)) + "\n"

    def _template(self, fields: tuple[Field, ...]) -> Iterator[str]:
        bits_to_skip = 0
        for kind, size, label in fields:
            if bits_to_skip > 0:
                bits_to_skip -= 1
                continue
            value = "%s" if kind.is_value else str(size)
            if kind is Kind.RESULT_ARRAY:
                value, bits_to_skip = "%s" * size, size
            ending = f"\t{_field(lexer.decode(label))}" if self._is_labeled else ""
            yield f"OUTPUT\t{kind.name}\t{value}{ending.replace('%', '%%')}\n"

    def bodies(self, records: Records) -> Iterator[str]:
        """For each shot, what follows `start`."""
        template = "".join(self._template(records.fields)) + f"END\t{records.status}\n"
        for outcome in outcomes(records.value_kinds, records.values):
            yield template % tuple(map(_spelled, outcome))
