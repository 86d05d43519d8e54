"""Input from an LLVM after 22: respells what LLVM 22 can say too, and else names the cause.

Only an input that LLVM has refused comes here, so others pay nothing. Lines keep their numbers.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from irlink.ir.bitcode.bitstream import Block, Unreadable
from irlink.ir.bitcode.files import IDENTIFICATION, top_blocks, unwrapped
from irlink.ir.items import directive_text
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import string_attribute
from irlink.ir.syntax.calls import FAST_MATH_FLAGS
from irlink.ir.syntax.float_literals import respelled_literals
from irlink.ir.syntax.spans import patched
from irlink.support.diagnostics import Diagnostic, Error, Note
from irlink.support.options import OWN_LLVM

_START, _END = r"(?<![-\w$.@%!#])", r"(?![-\w$.:])"
_DENORMAL_MODES = {
    "ieee": "ieee",
    "preservesign": "preserve-sign",
    "positivezero": "positive-zero",
    "dynamic": "dynamic",
}
_MODE = rf"(?:{'|'.join(_DENORMAL_MODES)})"
_MODES = rf"{_MODE}(?:\s*+\|\s*+{_MODE})?"  # for outputs, and for inputs if that differs


def _denormal_attributes(found: re.Match[str]) -> str:
    attributes = []
    for key, modes in (("denormal-fp-math", found[1]), ("denormal-fp-math-f32", found[2])):
        if modes:
            older = [_DENORMAL_MODES[mode.strip()] for mode in modes.split("|")]
            attributes.append(string_attribute(key, f"{older[0]},{older[-1]}"))
    return " ".join(attributes)


# A pattern for the masked text, and what takes its place. Dropping a promise changes no result.
_RESPELLINGS: dict[str, str | Callable[[re.Match[str]], str]] = {
    rf"denormal_fpenv\( *+({_MODES})?[, ]*+(?:float: *+({_MODES}))? *+\)": _denormal_attributes,
    r"target_mem: *+(none|readwrite|read|write)\b": r"target_mem0: \1, target_mem1: \1",
    rf"nooutline{_END}": '"nooutline"',
    r"dead_on_return\(\d++\)": "",
    rf"([su]itofp)(?: ++(?:{'|'.join(sorted(FAST_MATH_FLAGS))}){_END})++": r"\1",
}
_ASSEMBLY_LINES = re.compile(rf'{_START}module\s++asm\s*+"_*+"((?:\s*+"_*+")++)')
# What only an LLVM after 22 writes. Anyone might write a decimal that needs rounding.
_SIGNS = re.compile(
    rf"{_START}(?:f0x\w{{4}}|[-+](?:inf|qnan){_END}|[-+]s?nan\(|denormal_fpenv\(|target_mem:"
    rf"|module\s++asm\s*+\(|(?:b[1-9]\d*+|flatten|noipa|nooutline|elementwise){_END})"
)
_PRODUCER = re.compile(
    r'(?:!|producer: )"[^"\n]{0,80}?\b(?:clang|flang|LLVM) version (\d{2,3})\.\d', re.ASCII
)
_UNKNOWN_WORD = ("unterminated attribute group", "invalid field", "invalid DWARF")


def _edits(masked: str) -> Iterator[tuple[int, int, str]]:
    yield from respelled_literals(masked)
    for pattern, older in _RESPELLINGS.items():
        for found in re.finditer(_START + pattern, masked, re.ASCII):
            yield *found.span(), older(found) if callable(older) else found.expand(older)
    for found in _ASSEMBLY_LINES.finditer(masked):
        for line in re.compile('"_*+"').finditer(masked, *found.span(1)):
            yield line.start(), line.start(), "module asm "


def respelled(text: str) -> str:
    """The same module in LLVM 22's words, as far as it has them."""
    return patched(text, sorted(_edits(lexer.mask(text))))


def with_older_gpu_triple(text: str) -> str:
    """`amdgpu9.42` is `amdgcn` with the processor `gfx942`. LLVM 22's parser lets any name pass."""
    module = Module(respelled(text))
    with suppress(Error):  # the verifier has the better words
        if found := re.fullmatch(r"amdgpu(?:(\d+)\.(\w\w))?(-.*)", module.triple):
            module.directives("triple")[-1].text = directive_text("triple", "amdgcn" + found[3])
            for function in module.definitions if found[1] else ():
                if not function.attributes.has('"target-cpu"'):
                    function.add_attributes(f'"target-cpu"="gfx{found[1]}{found[2]}"')
            return str(module)
    return text


def _blamed(finding: Diagnostic, version: int | None) -> Diagnostic:
    origin = f"a newer LLVM, {version}," if version else "a newer LLVM,"
    message = f"this input is from {origin} and LLVM {OWN_LLVM} can't read it: {finding.message}"
    return finding._replace(message=message)


def blame_text(finding: Diagnostic, text: str) -> Diagnostic:
    """LLVM's complaint about `text`, with its age if that is the likely cause."""
    version = max(map(int, _PRODUCER.findall(text)), default=0)
    if version > OWN_LLVM:
        return _blamed(finding, version)
    if _SIGNS.search(lexer.mask(text)):
        return _blamed(finding, None)
    if finding.message.startswith(_UNKNOWN_WORD):
        note = Note(f"unless this is a slip, the input is from a newer LLVM than {OWN_LLVM}")
        return finding._replace(notes=(*finding.notes, note))
    return finding


def _writer_of(bitcode: bytes) -> int:
    """The major version in the identification block, or 0. Apple's have numbers of their own."""
    stream = unwrapped(bitcode)
    kind, start, _ = next(top_blocks(stream), (None, 0, 0))
    try:
        records = Block.at_top(stream, start).records() if kind == IDENTIFICATION else iter(())
        _, letters = next(records, (0, ()))
    except (Unreadable, LookupError):
        return 0
    found = re.match(rb"LLVM(\d{1,3})\.", bytes(letter & 0xFF for letter in letters))
    return int(found[1]) if found else 0


def blame_bitcode(finding: Diagnostic, bitcode: bytes) -> Diagnostic:
    version = _writer_of(bitcode)
    if version <= OWN_LLVM:
        return finding
    hint = f"give its text instead, as from llvm-dis-{version}: irlink reads most newer text"
    blamed = _blamed(
        finding._replace(message=finding.message.removeprefix("damaged bitcode: ")), version
    )
    return blamed._replace(notes=(*finding.notes, Note(hint)))
