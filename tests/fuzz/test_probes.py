"""What a seeded batch of probes must contain."""

import re
from collections import defaultdict

import pytest

from irlink.fuzz.generate.probes.batches import Batches, module_of
from irlink.ir import Module
from irlink.ir.syntax.instructions import OPCODES
from irlink.llvm import native

BATCHES = 120
WRAPPING, FAST_MATH = "nsw nuw", "nnan ninf nsz arcp contract afn reassoc fast"
# From LLVM 22's language reference: the words that may follow each opcode.
MODIFIERS = {
    "icmp": "eq ne ugt uge ult ule sgt sge slt sle samesign",
    "fcmp": f"false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true {FAST_MATH}",
    "atomicrmw": """xchg add sub and nand or xor max min umax umin fadd fsub fmax fmin fmaximum
        fminimum uinc_wrap udec_wrap usub_cond usub_sat volatile
        monotonic acquire release acq_rel seq_cst""",
    "cmpxchg": "weak volatile monotonic acquire release acq_rel seq_cst",
    "load": "volatile atomic unordered monotonic acquire seq_cst",
    "store": "volatile atomic unordered monotonic release seq_cst",
    "fence": "acquire release acq_rel seq_cst",
    "getelementptr": "inbounds nusw nuw",
    "or": "disjoint",
    **dict.fromkeys(("add", "sub", "mul", "shl", "trunc"), WRAPPING),
    **dict.fromkeys(("udiv", "sdiv", "lshr", "ashr"), "exact"),
    **dict.fromkeys(("zext", "uitofp"), "nneg"),
    **dict.fromkeys(("fadd", "fsub", "fmul", "fdiv", "fneg", "select", "call"), FAST_MATH),
    **dict.fromkeys(("frem", "fpext", "fptrunc"), "nnan ninf nsz"),
}
INTRINSICS = """abs smax smin umax umin scmp ucmp ctpop ctlz cttz bswap bitreverse fshl fshr expect
    sadd.with.overflow uadd.with.overflow ssub.with.overflow usub.with.overflow smul.with.overflow
    umul.with.overflow sadd.sat uadd.sat ssub.sat usub.sat sshl.sat ushl.sat fptosi.sat fptoui.sat
    fabs copysign sqrt pow fma fmuladd minnum maxnum minimum maximum floor ceil trunc round rint
    is.fpclass vector.reduce memcpy memmove memset assume ptrmask lifetime.start va_start"""


def seeded(count, seed=1, llvm=22):
    batches = Batches(seed, llvm)
    return [module_of(batches.draw()) for _ in range(count)]


@pytest.fixture(scope="module")
def texts():
    return seeded(BATCHES)


@pytest.fixture(scope="module")
def words_after(texts):
    """For each opcode. LLVM reads and prints each module, so they are all valid."""
    found = defaultdict(set)
    for text in texts:
        lines = re.findall(
            r"^  (?:\S+ = )?(?:tail )?(\w+)(.*)", native.reprint(text.encode()), re.M
        )
        for opcode, rest in lines:
            found[opcode].update(rest.replace(",", " ").split())
    return found


def test_every_opcode_appears(words_after):
    assert OPCODES - set(words_after) == {"uselistorder"}  # a directive, not an instruction


@pytest.mark.parametrize("opcode", MODIFIERS)
def test_every_predicate_flag_and_ordering_appears(words_after, opcode):
    assert set(MODIFIERS[opcode].split()) - words_after[opcode] == set()


def test_the_common_intrinsics_appear(words_after):
    called = " ".join(words_after["call"])
    assert [name for name in INTRINSICS.split() if not re.search(rf"@llvm.{name}\b", called)] == []


def test_operands_lean_to_the_edges(words_after, texts):
    assert {"0", "1", "-1", "8", "2147483647", "-2147483648"} <= words_after["sdiv"]
    zeros, infinities = ("0.000000e+00", "-0.000000e+00"), ("0x7FF" + "0" * 13, "0xFFF" + "0" * 13)
    assert {*zeros, *infinities, "0x7FF8000000000000"} <= words_after["fcmp"]
    assert re.search(r"fsub float (%\w+), \1\n", "".join(texts))


def test_a_seed_decides_the_probes(texts):
    assert seeded(2) == texts[:2]
    assert seeded(2, seed=2) != texts[:2]


def test_probes_that_a_pass_changed_come_back_in_variations():
    def divisions(is_told):
        batches, count = Batches(seed=1), 0
        for _ in range(6):
            probes = [probe for probe in batches.draw() if " srem " in probe.items[-1]]
            count += len(probes)
            batches.note_changed(probes if is_told else [])
        return count

    assert divisions(is_told=True) > 3 * divisions(is_told=False)


def test_the_model_reads_a_class_of_floats_that_is_spelled_like_an_opcode():
    call = "%y = call nofpclass(sub) float @f(float nofpclass(nan sub) %x)"
    module = Module(f"define float @f(float %x) {{\n  {call}\n  ret float %y\n}}\n")
    assert [each.opcode for each in module.function("f").instructions()] == ["call", "ret"]
