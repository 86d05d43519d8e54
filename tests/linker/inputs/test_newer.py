"""Input from an LLVM after 22: it is read where 22 has a spelling, and else the error says why."""

import re
import struct

import numpy as np
import pytest

import irlink
from helpers import tools
from helpers.tools import run_tool

WIDTHS = {"half": 16, "bfloat": 16, "float": 32, "double": 64, "x86_fp80": 80, "fp128": 128}


def bits_of(write, type_, literals):
    """What LLVM 22 finds in each literal, once irlink has read it."""
    width = WIDTHS[type_]
    text = "".join(
        f"@g{n} = global i{width} bitcast ({type_} {literal} to i{width})\n"
        for n, literal in enumerate(literals)
    )
    read = run_tool("opt-22", "-S", input=str(irlink.link([write("newer.ll", text)]))).stdout
    return [int(number) % 2**width for number in re.findall(r"global i\d+ (-?\d+)", read)]


@pytest.mark.parametrize("type_", WIDTHS)
def test_a_literal_of_bits_keeps_them(write, type_):
    width, random = WIDTHS[type_], np.random.default_rng(0)
    patterns = [int.from_bytes(random.bytes(width // 8)) for _ in range(200)] + [0, 1]
    if type_ == "x86_fp80":  # its leading one is stored, and must be there
        patterns = [bits | 1 << 63 | 1 << 64 for bits in patterns]
    assert bits_of(write, type_, [f"f0x{bits:0{width // 4}X}" for bits in patterns]) == patterns


@pytest.mark.parametrize(("type_", "dtype"), [("half", np.float16), ("float", np.float32)])
def test_a_decimal_is_rounded_to_its_type(write, type_, dtype):
    patterns = np.random.default_rng(0).integers(0, 2 ** WIDTHS[type_], 500)
    values = patterns.astype(f"u{WIDTHS[type_] // 8}").view(dtype)
    finite = np.isfinite(values)
    shortest = [np.format_float_scientific(value) for value in values[finite]]
    assert bits_of(write, type_, shortest) == list(patterns[finite])


def test_infinities_nans_and_hexadecimal_fractions(write):
    expected = {
        "+inf": 0x7F800000,
        "-inf": 0xFF800000,
        "+qnan": 0x7FC00000,
        "-nan(0x5)": 0xFFC00005,
        "+snan(0x1)": 0x7F800001,
        "0x1.8p+1": 0x40400000,
    }
    assert bits_of(write, "float", expected) == list(expected.values())


def test_each_literal_has_its_own_type_and_other_text_stays(write):
    text = """%real = type float
@text = constant [15 x i8] c"float f0x0 +inf"
@pair = global { half, <2 x float> } { half 0.1, <2 x float> splat (float 0.1) }
define %real @f(double %wide, %real %x) {
  %unused = fadd double %wide, 0.1
  %y = fmul %real %x, 0.1 ; float +qnan
  ret %real %y
}
"""
    tenth = f"0x{struct.pack('>d', np.float32(0.1)).hex().upper()}"
    expected = text.replace("half 0.1", "half 0xH2E66").replace("float 0.1", f"float {tenth}")
    read = str(irlink.link([write("newer.ll", text)]))
    assert set(expected.replace("%x, 0.1", f"%x, {tenth}").splitlines()) <= set(read.splitlines())


@pytest.mark.parametrize(
    ("newer", "older"),
    [
        (
            "define void @f() denormal_fpenv(ieee, float: preservesign|dynamic) { ret void }",
            '"denormal-fp-math"="ieee,ieee" "denormal-fp-math-f32"="preserve-sign,dynamic"',
        ),
        ("declare void @f() memory(target_mem: read)", "target_mem0: read, target_mem1: read"),
        ("declare void @f(ptr dead_on_return(4))", "@f(ptr)"),
        ("define float @f(i8 %x) { %y = sitofp nsz i8 %x to float  ret float %y }", "sitofp i8"),
        ('module asm\n  "nop"\n  "ret"', 'module asm "nop"\nmodule asm "ret"'),
        ('target triple = "amdgpu9.42-amd-amdhsa"\ndefine void @f() { ret void }', '"gfx942"'),
    ],
)
def test_a_newer_construct_gets_the_spelling_of_22(write, newer, older):
    read = str(irlink.link([write("newer.ll", newer + "\n")]))
    assert older in run_tool("opt-22", "-S", input=read).stdout


def complaint(write, name, contents):
    with pytest.raises(irlink.Error) as caught:
        irlink.link([write(name, contents)])
    return str(caught.value)


def test_other_newer_text_is_called_newer(write):
    unknown = "define void @f() {\n  teleport\n}\n"
    written_by = '!llvm.ident = !{{!0}}\n!0 = !{{!"clang version {}.1.0"}}\n'.format
    said = complaint(write, "a.ll", unknown + written_by(24))
    assert "a.ll:2:3: error: this input is from a newer LLVM, 24," in said
    assert "from a newer LLVM, and" in complaint(write, "a.ll", "@byte = global b8 0\n")
    assert "newer LLVM" not in complaint(write, "a.ll", unknown + written_by(22))


def identification(producer, epoch):
    """The first block of a bitcode file, in records with no abbreviation."""

    def field(value, width):
        return f"{value:0{width}b}"[::-1]

    def number(value):
        return field(value, 6) if value < 32 else field(value % 32 + 32, 6) + number(value // 32)

    def record(code, values):
        return field(3, 5) + "".join(map(number, [code, len(values), *values]))

    def words(bits):
        return int(bits[::-1], 2).to_bytes(4 * -(-len(bits) // 32), "little")

    body = words(record(1, producer) + record(2, [epoch]) + field(0, 5))
    return (
        words(field(1, 2) + field(13, 8) + field(5, 4)) + struct.pack("<I", len(body) // 4) + body
    )


@pytest.mark.parametrize("output", ["out.ll", "out.bc"])
def test_newer_bitcode_is_called_newer_if_it_cannot_be_read(write, tmp_path, output):
    run_tool("llvm-as-22", write("a.ll", "@kept = global i8 0\n"), "-o", tmp_path / "a.bc")
    bitcode = (tmp_path / "a.bc").read_bytes()
    module = bitcode[12 + 4 * int.from_bytes(bitcode[8:12], "little") :]

    def linked(epoch):
        newer = write("newer.bc", bitcode[:4] + identification(b"LLVM24.1.0", epoch) + module)
        return tools.irlink("link", newer, "-o", tmp_path / output)

    assert linked(epoch=0).returncode == 0
    refused = linked(epoch=1)
    assert refused.returncode == 1
    assert "newer.bc: error: this input is from a newer LLVM, 24," in refused.stderr
