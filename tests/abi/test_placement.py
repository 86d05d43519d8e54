"""The model of where values travel is held against what llc does with random signatures."""

import os
import random
import re

import pytest

from helpers.tools import run_tool
from irlink.abi.placement import STACK, Unmodelled, machine_for
from irlink.abi.signatures import Reader
from irlink.ir.data_layout import X86_64
from irlink.linker.inputs.input_module import InputModule
from irlink.support.cache import Cache

SCALARS = [
    *("i1", "i8", "i16", "i24", "i32", "i40", "i64", "i64", "ptr", "ptr", "i128", "i96", "i256"),
    *("half", "bfloat", "float", "float", "double", "double", "fp128"),
    *("<2 x float>", "<4 x float>", "<8 x i8>", "<2 x i64>", "<1 x double>"),
    *("<1 x i64>", "<4 x half>", "<2 x ptr>", "<8 x float>", "<8 x double>"),
]
# For AArch64, llc crashes on a <3 x float> that goes on the stack.
X86_SCALARS = ["<3 x float>", "x86_fp80", "<2 x i8>", "<2 x half>", "<1 x i32>", "<3 x i32>"]
TARGETS = {
    "x86_64-linux-gnu": "",
    "x86_64-unknown-linux": '"target-features"="+avx"',
    "x86_64-pc-linux": '"target-features"="+avx512f"',
    "x86_64-apple-macosx": "",
    "aarch64-linux-gnu": "",
    "arm64-apple-macosx": "",
}
SIGNATURES = int(os.environ.get("IRLINK_TEST_SIGNATURES", "150"))


def random_type(rng, scalars, depth=0):
    roll = rng.random()
    if roll < 0.65 or depth > 1:
        return rng.choice(scalars)
    if roll < 0.85:
        return f"[{rng.randint(0, 4)} x {random_type(rng, scalars, depth + 1)}]"
    fields = [random_type(rng, scalars, depth + 1) for _ in range(rng.randint(0, 4))]
    return f"{{ {', '.join(fields)} }}"


def random_function(rng, number, scalars, attributes):
    """It uses every parameter, so that llc must say where each one is."""
    parameters = [(random_type(rng, scalars), "") for _ in range(rng.randint(0, 14))]
    for index in range(len(parameters)):
        if rng.random() < 0.08:
            size, alignment = rng.choice((3, 8, 20, 32)), rng.choice((1, 8, 16, 32))
            parameters[index] = ("ptr", f"byval([{size} x i8]) align {alignment}")
    result = random_type(rng, scalars)
    if rng.random() < 0.15:
        parameters.insert(0, ("ptr", rng.choice(("sret([32 x i8])", "nest", "swiftself"))))
        result = "void"
    listed = ", ".join(f"{t} {a} %p{i}" for i, (t, a) in enumerate(parameters))
    stores = "".join(f"store volatile {t} %p{i}, ptr null\n" for i, (t, _) in enumerate(parameters))
    end = "unreachable" if result == "void" else f"ret {result} zeroinitializer"
    return f"define {result} @f{number}({listed}) {attributes} {{\n{stores}{end}\n}}\n"


def whole_register(name, is_x86):
    if not is_x86:
        return ("x" if name[0] in "wx" else "v") + name[1:]
    if found := re.fullmatch(r"[xyz]mm(\d+)|fp(\d)|(r\d+)[dwb]?", name):
        return f"xmm{found[1]}" if found[1] else f"st{found[2]}" if found[2] else found[3]
    stem = re.fullmatch(r"[er]?([acd])[xl]|[er]?([ds]i)l?", name)
    return f"r{stem[1]}x" if stem[1] else f"r{stem[2]}"


def observed(mir, is_x86):
    """The registers of the arguments, their offsets on the stack, and the result's registers."""
    live = re.findall(
        r"- \{ reg: '\$(\w+)'", mir.partition("liveins:")[2].partition("frameInfo")[0]
    )
    fixed = mir.partition("fixedStack:")[2].partition("\nstack:")[0]
    returned = re.search(r"^\s+RET.*", mir, re.MULTILINE)
    results = re.findall(r"\$(\w+)", returned[0]) if returned else []
    if returned and is_x86:  # values on the x87 stack are named by virtual register
        results += [f"fp{n}" for n in range(returned[0].count("%"))]
    return (
        [whole_register(name, is_x86) for name in live],
        sorted(map(int, re.findall(r"offset: (\d+)", fixed))),
        sorted(whole_register(name, is_x86) for name in results),
    )


@pytest.mark.parametrize("triple", TARGETS)
def test_values_travel_where_llc_puts_them(triple):
    rng, is_x86 = random.Random(triple), triple.startswith("x86")
    scalars = SCALARS + X86_SCALARS * is_x86
    functions = [random_function(rng, n, scalars, TARGETS[triple]) for n in range(SIGNATURES)]
    flags = [f"-mtriple={triple}", "-O1", "-stop-after=finalize-isel", "-o", "-"]
    bodies = run_tool("llc-22", *flags, input="".join(functions)).stdout.split("\nname:")[1:]
    unit = InputModule("random.ll", "".join(functions).encode(), Cache(False))
    reader, machine = Reader({}, X86_64), machine_for(triple)
    modelled, wrong = 0, []
    for symbol, mir in zip(unit.summary.symbols, bodies, strict=True):
        try:
            arguments, results = machine.place(reader.of_function(unit.header(symbol)))
        except Unmodelled:
            continue
        modelled += 1
        returns_its_pointer = is_x86 and any(s.kind == "sret" and s.owner < 0 for s in arguments)
        expected = (
            [slot.place for slot in arguments if slot.place != STACK],
            sorted(slot.offset for slot in arguments if slot.place == STACK),
            ["rax"] if returns_its_pointer else sorted(slot.place for slot in results),
        )
        if expected != observed(mir, is_x86):
            wrong.append((unit.text_of(symbol).split("\n")[0], expected, observed(mir, is_x86)))
    assert not wrong, "\n".join(map(str, sorted(wrong, key=lambda each: len(each[0]))[:3]))
    assert modelled > 0.95 * SIGNATURES
