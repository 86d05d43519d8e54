"""The model against LLVM, on every file of the corpus that LLVM 22 accepts."""

import re

import llvmlite.binding as llvm
import pytest

import irlink
from irlink.ir.syntax import lexer
from irlink.ir.syntax.lexer import UNNAMED, decode
from irlink.linker.index.summarize import summarize
from irlink.llvm import judge, native

pytestmark = pytest.mark.filterwarnings("ignore::irlink.LinkWarning")
PREDECESSORS = re.compile("; preds = .*")


def accepted(corpus):
    """As LLVM's tools read: invalid debug info is dropped, and does not count against a file."""
    for path in sorted(corpus.rglob("*.ll")):
        text = decode(path.read_bytes())
        try:
            printed = as_read(irlink.Module(text))
            irlink.Module(printed).verify()
        except irlink.Error:
            continue
        yield path, text, printed


def as_read(module):
    return judge.ask(native.without_bad_debug_info, module)


def llvm_symbols(printed):
    with llvm.create_context() as context, llvm.parse_assembly(printed, context) as module:
        return {
            value.name: (not value.is_declaration, value.linkage.name)
            for value in (*module.functions, *module.global_variables)
            if value.name and not value.name.startswith("llvm.")
        }


LLVM_LINKAGES = {"extern_weak": "external_weak", "weak": "weak_any", "linkonce": "linkonce_any"}


def our_symbols(symbols):
    return {
        symbol.name: (symbol.is_definition, LLVM_LINKAGES.get(symbol.linkage, symbol.linkage))
        for symbol in symbols
        if not symbol.name.startswith(("llvm.", UNNAMED))
    }


def test_every_accepted_file_reads_prints_and_lists_its_symbols_as_llvm_does(corpus):
    count = 0
    for path, text, printed in accepted(corpus):
        count += 1
        module = irlink.parse(text)
        for function in module.definitions:
            assert function.blocks, path
        assert str(module) == text, path
        expected = llvm_symbols(printed)
        assert our_symbols([*module.functions, *module.variables]) == expected, path
        summary = summarize(lexer.clean(text))
        objects = [s for s in summary.symbols if s.shape.kind in ("function", "variable")]
        assert our_symbols(objects) == expected, path
        aliases = {alias.name for alias in irlink.Module(printed).aliases}
        assert {alias.name for alias in module.aliases} == aliases, path
    assert count > 700


def test_headers_and_calls_mean_the_same_once_rebuilt_from_their_parts(corpus):
    for path, text, printed in accepted(corpus):
        module = irlink.Module(text)
        for function in module.definitions:
            for instruction in function.calls():
                instruction.call = instruction.call
        for symbol in module.symbols.values():
            symbol._rewrite(symbol.header)
        # An edit drops `uselistorder`, and with it the order of the `; preds` comments.
        assert PREDECESSORS.sub("", as_read(module)) == PREDECESSORS.sub("", printed), path
