"""Result types and uses, held against what LLVM itself reads from the same text."""

import ctypes
import re
from collections import Counter

import llvmlite.binding as llvm
import pytest

import irlink
from helpers import workloads
from helpers.tools import CASES
from irlink.ir import Argument, Block, Function, Instruction
from irlink.ir.syntax import lexer
from irlink.ir.syntax.instructions import OPCODES
from irlink.ir.syntax.types import opaque
from irlink.llvm import judge, native

pytestmark = pytest.mark.filterwarnings("ignore::irlink.LinkWarning")

NUMBERED_TYPE = re.compile(r'%(\d+\b|"type 0x\w+")')


def address(value):
    return ctypes.cast(value._ptr, ctypes.c_void_p).value


def llvm_view(function):
    """For each instruction: its opcode, its type, and the locals and functions that it uses."""
    blocks = list(function.blocks)
    instructions = [instruction for block in blocks for instruction in block.instructions]
    locals_ = [*function.arguments, *blocks, *instructions]
    places = {address(value): place for place, value in enumerate(locals_)}
    for instruction in instructions:
        used = Counter()
        for operand in instruction.operands:
            if address(operand) in places:
                used[places[address(operand)]] += 1
            elif operand.value_kind.name == "function" and operand.name[:5] not in ("", "llvm."):
                used[operand.name] += 1
        # Of a named struct LLVM prints the definition.
        type_ = str(instruction.type).partition(" = type ")[0]
        yield instruction.opcode, NUMBERED_TYPE.sub("%N", type_), used


def our_view(function):
    instructions = [
        i for i in function.instructions() if not i.is_debug_record and i.opcode != "uselistorder"
    ]
    locals_ = [*function.arguments, *function.blocks, *instructions]
    places = {value: place for place, value in enumerate(locals_)}
    users = {value: set() for value in locals_}
    for instruction in instructions:
        used = Counter()
        for operand in instruction.operands:
            if isinstance(operand, (Argument, Block, Instruction)):
                users[operand].add(instruction)
                # To LLVM a phi's blocks are no operands.
                used[places[operand]] += instruction.opcode != "phi" or not isinstance(
                    operand, Block
                )
            elif isinstance(operand, Function) and not operand.name.startswith(("llvm.", "\0")):
                used[operand.name] += 1
        type_ = opaque(shorthands_spelled_out(function.module, instruction.type))
        yield instruction.opcode, NUMBERED_TYPE.sub("%N", str(type_)), +used
    assert {value: set(value.users) for value in locals_} == users


def shorthands_spelled_out(module, type_):
    return module.spelled_out(type_).map(lambda inner: shorthands_spelled_out(module, inner))


def compare(text, printed, name):
    """Returns how many instructions were compared."""
    module, count = irlink.Module(text), 0
    with llvm.create_context() as context, llvm.parse_assembly(printed, context) as theirs:
        bodies = [function for function in theirs.functions if not function.is_declaration]
        by_name = {function.name: function for function in bodies}
        for place, function in enumerate(module.definitions):
            expected = list(llvm_view(by_name.get(function.name) or bodies[place]))
            ours = list(our_view(function))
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
