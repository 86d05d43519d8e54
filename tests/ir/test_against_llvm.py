"""Result types and uses, held against what LLVM itself reads from the same text."""

import re

import llvmlite.binding as llvm
import pytest

import irlink
from helpers import workloads
from helpers.tools import CASES
from irlink.fuzz.oracles.operands import llvm_view, model_view, with_wrong_users
from irlink.ir.syntax import lexer
from irlink.ir.syntax.instructions import OPCODES
from irlink.llvm import judge, native

pytestmark = pytest.mark.filterwarnings("ignore::irlink.LinkWarning")


def compare(text, printed, name):
    """Returns how many instructions were compared."""
    module, count = irlink.Module(text), 0
    with llvm.create_context() as context, llvm.parse_assembly(printed, context) as theirs:
        bodies = [function for function in theirs.functions if not function.is_declaration]
        by_name = {function.name: function for function in bodies}
        for place, function in enumerate(module.definitions):
            expected = list(llvm_view(by_name.get(function.name) or bodies[place]))
            ours = list(model_view(function))
            assert not with_wrong_users(function)
            # LLVM upgrades old intrinsics to other instructions, and folds typed pointers' casts.
            if text == printed or not is_upgraded(function):
                assert ours == expected, (name, function.name)
                count += len(ours)
    for function in module.definitions:
        for instruction in function.instructions():
            for place, operand in enumerate(instruction.operands):
                instruction.operands[place] = operand
    assert str(module) == text, name
    return count


def is_upgraded(function):
    has_constant_cast = re.search(r"(bitcast|getelementptr)( inbounds)? \(", function.text)
    is_old = function.module.typed_pointers or "x86_mmx" in function.text
    return "@llvm." in function.text or (is_old and has_constant_cast) or "x86_mmx" in function.text


def compare_files(paths):
    count = 0
    for path in paths:
        text = lexer.decode(path.read_bytes())
        try:
            printed = judge.ask(native.without_bad_debug_info, irlink.Module(text))
        except irlink.Error:
            continue
        count += compare(text, printed, path)
        if "@llvm." in text:
            count += compare(printed, printed, path)
    return count


def test_every_opcode():
    path = CASES / "model" / "opcodes.ll"
    opcodes = {i.opcode for f in irlink.read(path).definitions for i in f.instructions()}
    assert opcodes >= OPCODES - {"uselistorder"}
    assert compare_files([path, path.with_name("typed.ll")]) == 86


def test_the_corpus(corpus):
    assert compare_files(sorted(corpus.rglob("*.ll"))) > 5000


@pytest.mark.parametrize("variant", ["O0g", "O2"])
def test_googletest(variant):
    count = 0
    for path in workloads.googletest(variant):
        text = path.read_text()
        count += compare(text, text, path)
    assert count > 50_000
