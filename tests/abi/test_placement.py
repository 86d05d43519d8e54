"""The model of where values travel is held against what llc does with random signatures."""

import os
import random
import re
from typing import NamedTuple

import pytest

from helpers.tools import run_tool
from irlink.abi.machines import machine_for
from irlink.abi.placement import STACK, Unmodelled
from irlink.abi.signatures import Reader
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
NO_VECTORS = [scalar for scalar in SCALARS if "<" not in scalar]
PLAIN = [scalar for scalar in NO_VECTORS if scalar not in ("half", "bfloat")]
NARROW = [scalar for scalar in PLAIN if scalar not in ("i96", "i128", "i256", "fp128")]


class Target(NamedTuple):
    triple: str
    scalars: list[str]
    features: str = ""
    abi: str = ""


TARGETS = [
    Target("x86_64-linux-gnu", SCALARS + X86_SCALARS),
    Target("x86_64-linux-gnu", SCALARS + X86_SCALARS, "+avx"),
    Target("x86_64-linux-gnu", SCALARS + X86_SCALARS, "+avx512f"),
    Target("x86_64-linux-gnu", [each for each in PLAIN if each != "fp128"], "+soft-float,-sse"),
    Target("x86_64-apple-macosx", SCALARS + X86_SCALARS),
    Target("x86_64-pc-windows-msvc", SCALARS + X86_SCALARS),
    Target("x86_64-w64-windows-gnu", SCALARS + X86_SCALARS, "+avx"),
    Target("aarch64-linux-gnu", SCALARS),
    Target("arm64-apple-macosx", SCALARS),
    Target("riscv64", NO_VECTORS, "+f,+d", "lp64d"),
    Target("riscv64", NO_VECTORS, "+f,+d", "lp64f"),
    Target("riscv64", NO_VECTORS, "+f,+d", "lp64"),
    Target("riscv64", NO_VECTORS, "+m"),
    Target("riscv32", NO_VECTORS, "+f,+d,+zfh", "ilp32d"),
    Target("riscv32", NO_VECTORS, "+f"),
    Target("riscv32", PLAIN, "+f,+d", "ilp32"),  # llc crashes on 16-bit floats here
    Target("riscv32", NO_VECTORS, "+m", "ilp32"),
    Target("riscv32", NO_VECTORS, "+e", "ilp32e"),
    Target("i686-unknown-linux-gnu", [*NARROW, "x86_fp80"]),
    Target("i686-pc-windows-msvc", NARROW, "+sse2"),
    Target("armv7-unknown-linux-gnueabihf", NARROW),
    Target("thumbv7em-unknown-none-eabihf", NARROW, "+vfp4d16sp"),
    Target("armv7-unknown-linux-gnueabi", NARROW),
    Target("thumbv6m-unknown-none-eabi", NARROW),
]
SIGNATURES = int(os.environ.get("IRLINK_TEST_SIGNATURES", "80"))


def random_type(rng, scalars, depth=0):
    if depth and "<2 x ptr>" not in scalars:
        # RISC-V passes these by address, which is modelled only outside an aggregate.
        scalars = [scalar for scalar in scalars if scalar not in ("i96", "i128", "i256", "fp128")]
    roll = rng.random()
    if roll < 0.65 or depth > 1:
        return rng.choice(scalars)
    if roll < 0.85:
        return f"[{rng.randint(0, 4)} x {random_type(rng, scalars, depth + 1)}]"
    fields = [random_type(rng, scalars, depth + 1) for _ in range(rng.randint(0, 4))]
    return f"{{ {', '.join(fields)} }}"


def random_function(rng, number, scalars, attributes="", roles=(), copies=0.08):
    """It uses every parameter, so that llc must say where each one is."""
    parameters = [(random_type(rng, scalars), "") for _ in range(rng.randint(0, 14))]
    for index in range(len(parameters)):
        if rng.random() < copies:
            size, alignment = rng.choice((3, 8, 20, 32)), rng.choice((1, 8, 16, 32))
            parameters[index] = ("ptr", f"byval([{size} x i8]) align {alignment}")
    result = random_type(rng, scalars)
    if rng.random() < 0.15:
        parameters.insert(0, ("ptr", rng.choice(("sret([32 x i8])", *roles))))
        result = "void"
    listed = ", ".join(f"{t} {a} %p{i}" for i, (t, a) in enumerate(parameters))
    stores = "".join(f"store volatile {t} %p{i}, ptr null\n" for i, (t, _) in enumerate(parameters))
    end = "unreachable" if result == "void" else f"ret {result} zeroinitializer"
    return f"define {result} @f{number}({listed}) {attributes} {{\n{stores}{end}\n}}\n"


def whole_register(name, triple):
    if triple.startswith("riscv"):
        prefix = "fa" if name.startswith("f") else "a"
        return "t2" if name == "x7" else f"{prefix}{int(name[1:3]) - 10}"
    if triple.startswith(("armv", "thumb")):
        return name
    if triple.startswith("i686"):
        return f"st{name[2]}" if name.startswith("fp") else f"e{name[-2]}x"
    if not triple.startswith("x86"):
        return ("x" if name[0] in "wx" else "v") + name[1:]
    if found := re.fullmatch(r"[xyz]mm(\d+)|fp(\d)|(r\d+)[dwb]?", name):
        return f"xmm{found[1]}" if found[1] else f"st{found[2]}" if found[2] else found[3]
    stem = re.fullmatch(r"[er]?([acd])[xl]|[er]?([ds]i)l?", name)
    return f"r{stem[1]}x" if stem[1] else f"r{stem[2]}"


def observed(mir, triple):
    """The registers of the arguments, their offsets on the stack, and the result's registers."""
    live = re.findall(
        r"- \{ reg: '\$(\w+)'", mir.partition("liveins:")[2].partition("frameInfo")[0]
    )
    fixed = mir.partition("fixedStack:")[2].partition("\nstack:")[0]
    returned = re.search(r"^\s+(?:Pseudo|t?BX_)?RET.*", mir, re.MULTILINE)
    results = re.findall(r"\$(?!noreg)(\w+)", returned[0]) if returned else []
    if returned and triple.startswith(("x86", "i686")):  # x87 values have virtual registers
        results += [f"fp{n}" for n in range(returned[0].count("%"))]
    offsets = list(map(int, re.findall(r"offset: (\d+)", fixed)))
    if triple == "riscv32" or triple.endswith("eabi"):  # a double is one object, but two words
        offsets += [int(offset) + 4 for offset in re.findall(r"offset: (\d+), size: 8", fixed)]
    return (
        [whole_register(name, triple) for name in live],
        sorted(offsets),
        sorted(whole_register(name, triple) for name in results),
    )


def signatures(text, triple, layout):
    unit = InputModule("random.ll", text.encode(), Cache(False))
    reader = Reader({}, layout, triple=triple)
    for symbol in unit.summary.symbols:
        yield unit.text_of(symbol).split("\n")[0], reader.of_function(unit.header(symbol))


@pytest.mark.parametrize("target", TARGETS, ids=lambda t: f"{t.triple} {t.features} {t.abi}")
def test_values_travel_where_llc_puts_them(target):
    triple, rng = target.triple, random.Random(str(target))
    attributes = f'"target-features"="{target.features}"'
    if "soft-float" in target.features:
        attributes += ' "use-soft-float"="true"'
    roles = ["nest", "swiftself"] if "<2 x ptr>" in target.scalars else ["nest"]
    # llc shows an ARM copy as one object, wherever it starts. Generated pairs run those.
    roles, copies = ([], 0) if "eabi" in triple else (roles, 0.08)
    text = "".join(
        random_function(rng, n, target.scalars, attributes, roles, copies)
        for n in range(SIGNATURES)
    )
    flags = [f"-mtriple={triple}", f"-target-abi={target.abi}", "-O1", "-stop-after=finalize-isel"]
    head, *bodies = run_tool("llc-22", *flags, "-o", "-", input=text).stdout.split("\nname:")
    layout = re.search(r'datalayout = "(.*)"', head)[1]
    machine = machine_for(triple, target.abi)
    accumulator = "rax" if machine.register_bits == 64 else "eax"
    modelled, wrong = 0, []
    for (header, signature), mir in zip(signatures(text, triple, layout), bodies, strict=True):
        try:
            arguments, results = machine.place(signature)
        except Unmodelled:
            continue
        modelled += 1
        is_hidden = any(slot.kind == "sret" and slot.owner < 0 for slot in arguments)
        returns_its_pointer = is_hidden and machine.returns_result_pointer
        expected = (
            [slot.place for slot in arguments if slot.place != STACK],
            sorted(slot.offset for slot in arguments if slot.place == STACK),
            [accumulator] if returns_its_pointer else sorted(slot.place for slot in results),
        )
        if expected != observed(mir, triple):
            wrong.append((header, expected, observed(mir, triple)))
    assert not wrong, "\n".join(map(str, sorted(wrong, key=lambda each: len(each[0]))[:3]))
    assert modelled > (0.8 if triple.endswith("eabi") else 0.95) * SIGNATURES


@pytest.mark.parametrize("triple", ["wasm32", "wasm64"])
def test_a_function_has_the_webassembly_type_that_llc_gives_it(triple):
    rng = random.Random(triple)
    text = "".join(random_function(rng, n, PLAIN) for n in range(SIGNATURES))
    text += "define float @variadic(i8, ...) { unreachable }"
    assembly = run_tool("llc-22", f"-mtriple={triple}", "-O1", "-o", "-", input=text).stdout
    types = dict(re.findall(r"\.functype\s+(\w+) (.*)", assembly))
    for header, signature in signatures(text, triple, ""):
        parameters, results = map(", ".join, machine_for(triple).function_type(signature))
        assert types[re.search(r"@(\w+)", header)[1]] == f"({parameters}) -> ({results})", header
