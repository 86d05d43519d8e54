"""Holds a link of bitcode against the same link in text."""

import irlink
from helpers.equivalence import differences
from irlink import driver
from irlink.llvm import module_linking, native
from irlink.support import workers
from irlink.support.diagnostics import listening
from irlink.support.options import Options


def assembled(text):
    """As bitcode, from LLVM's own writer."""
    return workers.call(
        module_linking.to_bitcode, text.encode() if isinstance(text, str) else text, 1
    )


def _through_bitcode(inputs, options):
    pieces = []
    driver.link_to_file(inputs, Options(cache=False, **options), pieces.extend, as_text=False)
    return workers.call(native.reprint, b"".join(pieces))


class Outcome:
    def __init__(self, inputs, to_bitcode=False, **options):
        self.text, self.said = None, []
        try:
            with listening(self.said.append):
                if to_bitcode:
                    self.text = _through_bitcode(inputs, options)
                else:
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
    return _compared(direct, in_text, bodies)


def disagreements_in_writing(texts, bodies=True, **options):
    """The same for a link of text to bitcode, which LLVM's linker also merges if it can."""
    direct = Outcome(texts, to_bitcode=True, **options)
    in_text = Outcome(texts, **options)
    if in_text.text and not direct.went_by_text:  # LLVM upgrades the layout as it reads bitcode
        in_text.text = workers.call(native.reprint, assembled(in_text.text))
    return _compared(direct, in_text, bodies)


def _compared(direct, in_text, bodies):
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
