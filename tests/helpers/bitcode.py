"""Holds a link of bitcode against the same link in text."""

import irlink
from helpers.equivalence import differences
from irlink.llvm import module_linking, native
from irlink.support import workers
from irlink.support.diagnostics import listening


def assembled(text):
    """As bitcode, from LLVM's own writer."""
    return workers.call(
        module_linking.to_bitcode, text.encode() if isinstance(text, str) else text, 1
    )


class Outcome:
    def __init__(self, inputs, **options):
        self.text, self.said = None, []
        try:
            with listening(self.said.append):
                self.text = str(irlink.link(inputs, cache=False, **options))
        except irlink.Error as fault:
            self.said += fault.diagnostics
        self.findings = [(d.severity, d.message) for d in self.said if d.severity != "remark"]
        self.went_by_text = any("linked as text" in remark.message for remark in self.said)


def _reprinted(text):
    return workers.call(native.reprint, text.encode())


def _definitions(text):
    """Every definition but the numbered ones, used or not, with the words before its name."""
    module = irlink.parse(text, verify=False)
    return {
        symbol.name: (symbol.linkage, symbol.binding.visibility, symbol.header.comdat)
        for symbol in module.symbols.values()
        if symbol.is_definition and not (symbol.reference[1:].isdigit() or symbol.binding.is_local)
    }


def disagreements(bitcode, bodies=True, **options):
    """How a link of these inputs departs from a link of their text, and whether it printed them."""
    direct = Outcome(bitcode, **options)
    in_text = Outcome(
        [str(irlink.read(data, verify=False)).encode() for data in bitcode], **options
    )
    if direct.findings != in_text.findings:
        return [f"it says {direct.findings}, not {in_text.findings}"], direct.went_by_text
    if direct.text is None or direct.went_by_text:
        return [], direct.went_by_text
    found = differences(in_text.text, direct.text, _reprinted) if bodies else []
    ours, theirs = _definitions(direct.text), _definitions(in_text.text)
    found += [
        f"{name} is {ours.get(name)}, not {theirs.get(name)}"
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    ]
    return found, False
