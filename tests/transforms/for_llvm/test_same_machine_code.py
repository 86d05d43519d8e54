"""`--for-llvm N`: `llc-N` must make of the output what `llc-22` makes of the input."""

import os
import re

import pytest

import irlink
from helpers import tools
from helpers.machine_code import argument_places, marks
from helpers.older import VERSIONS, lowered

SOURCES = tools.CASES / "versions"
OLDER = [14, *VERSIONS]
AMDGPU = "--target=amdgcn-amd-amdhsa -mcpu=gfx906 -nogpulib"

# A source, its compiler's flags, and a word that the comparison must have seen.
BUILDS = [
    ("portable.c", "--target=x86_64-linux-gnu -fcf-protection", "endbr64"),
    ("portable.c", "--target=i686-linux-gnu -fcf-protection", "endbr32"),
    ("portable.c", "--target=aarch64-linux-gnu -mbranch-protection=standard", "GCS"),
    ("portable.c", "--target=aarch64-linux-gnu -mbranch-protection=pac-ret+leaf+b-key", "pacibsp"),
    ("portable.c", "--target=riscv64-linux-gnu", "double-float ABI"),
    ("portable.c", "--target=wasm32", "U atan2"),
    ("portable.c", "--target=nvptx64-nvidia-cuda -march=sm_80", "other"),
    ("portable.c", f"{AMDGPU} -mcode-object-version=4", "gfx906"),
    ("kernels.cu", "--cuda-device-only -nocudainc -nocudalib --cuda-gpu-arch=sm_80", "maxntid"),
    ("kernels.cl", f"{AMDGPU} -mcode-object-version=4", "max_flat_workgroup_size: 64"),
    ("portable.rs", "--target=x86_64-unknown-linux-gnu -Zcf-protection=full", "endbr64"),
    ("portable.rs", "--target=i686-unknown-linux-gnu", "U other"),
    ("portable.rs", "--target=aarch64-unknown-linux-gnu -Zbranch-protection=bti,pac-ret", "bti"),
    ("portable.rs", "--target=riscv64gc-unknown-linux-gnu", "double-float ABI"),
    ("portable.rs", "--target=wasm32-unknown-unknown", "U other"),
    ("portable.rs", "--target=nvptx64-nvidia-cuda -Ctarget-cpu=sm_80", "entry"),
    ("portable.rs", "--target=amdgcn-amd-amdhsa -Ctarget-cpu=gfx906", "kernel.kd"),
]


def compiled(source, flags):
    words = [*flags.split(), SOURCES / source, "-o", "-"]
    if source.endswith(".rs"):
        unstable = {**os.environ, "RUSTC_BOOTSTRAP": "1"}
        return tools.run_tool("rustc", "-O", "--emit=llvm-ir", *words, env=unstable).stdout
    return tools.run_tool("clang-22", "-O2", "-fno-math-errno", "-S", "-emit-llvm", *words).stdout


@pytest.mark.parametrize(("source", "flags", "word"), BUILDS)
def test_a_front_ends_output_becomes_the_same_code(tmp_path, source, flags, word):
    def facts(text, version):
        places = argument_places(text, version)
        if "nvptx" not in flags:
            places = {name: place for name, place in places.items() if "last_" in name}
        assert places or source.startswith("kernels")
        # With no version asked for, hidden arguments that no code reads may move.
        return marks(text, version, tmp_path, "code-object-version" in flags), places

    text = compiled(source, flags)
    expected = facts(text, 22)
    assert word in str(expected)
    for version in OLDER:
        assert facts(lowered(text, version), version) == expected, version


def test_hidden_arguments_stay_in_place_or_are_refused(tmp_path):
    def arguments(text, version):
        found = marks(text, version, tmp_path)
        return [
            note for _, note in sorted(f for f in found if isinstance(f, tuple)) if note[0] == "."
        ]

    text = compiled("kernels.cl", AMDGPU)
    expected = arguments(text, 22)
    assert ".value_kind: hidden_group_size_x" in expected
    for version in OLDER:
        if version >= 17:
            assert arguments(lowered(text, version), version) == expected
        else:
            with pytest.raises(irlink.Error, match="-mcode-object-version=4"):
                lowered(text, version)


def passing(triple, features, types):
    """For each type, functions that read it, or the argument after it, or return it."""
    lines = [f'target triple = "{triple}"', "@sink = external global i8"]
    tail = f'"target-features"="{features}" {{'
    for number, type_ in enumerate(types):
        for count in (0, 5, 9):
            parameters = f"({'i32, ' * count}{type_} %x, i32 %y)"
            for name, value in (("it", f"{type_} %x"), ("next", "i32 %y")):
                body = f"store volatile {value}, ptr @sink\n ret void }}"
                lines.append(f"define void @{name}{number}_{count}{parameters} {tail} {body}")
        body = f"%x = load volatile {type_}, ptr @sink\n ret {type_} %x }}"
        lines.append(f"define {type_} @result{number}() {tail} {body}")
    return "\n".join(lines) + "\n"


# A target, its features, and the types that are refused before some version.
@pytest.mark.parametrize(
    ("triple", "features", "refused"),
    [
        ("x86_64-unknown-linux-gnu", "", {"half": 15}),
        ("i686-unknown-linux-gnu", "+sse2", {"half": 15, "bfloat": 18}),
        ("x86_64-pc-windows-msvc", "", {"half": 15, "fp128": 21}),
        ("aarch64-unknown-linux-gnu", "", {"<4 x bfloat>": 19}),
        ("riscv64-unknown-linux-gnu", "+f,+d", {"bfloat": 17}),
        ("riscv32-unknown-elf", "+f", {"bfloat": 17}),
        ("wasm32-unknown-unknown", "", {"half": 22}),
        ("nvptx64-nvidia-cuda", "", {"half": 17, "i96": 22, "i256": 22, "fp128": None}),
    ],
)
def test_each_type_travels_in_the_same_place_or_is_refused(triple, features, refused):
    types = ["i64", "i128", "half", "float", "double", "fp128", "<4 x float>", "{ float, i8 }"]
    text = passing(triple, features, [type_ for type_ in types if type_ not in refused])
    expected = argument_places(text, 22)
    assert len({str(place) for place in expected.values()}) > 10
    for version in OLDER:
        assert argument_places(lowered(text, version), version) == expected, version
    for type_, since in refused.items():
        if since:
            text = passing(triple, features, [type_])
            with pytest.raises(irlink.Error, match=f"needs --for-llvm {since}"):
                lowered(text, since - 1)
            if since in OLDER:
                assert argument_places(lowered(text, since), since) == argument_places(text, 22)


def test_a_typed_pointer_to_a_function_follows_its_new_type():
    text = """target triple = "i686-unknown-linux-gnu"
@table = global void (i32, i128)* @f
@sink = external global i128
define void @f(i32, i128 %x) { store i128 %x, i128* @sink  ret void }
define void @g() {
  %p = load void (i32, i128)*, void (i32, i128)** @table
  call void %p(i32 1, i128 2)
  ret void
}
"""
    assert argument_places(lowered(text, 14), 14)["f"] == argument_places(text, 22)["f"]


def flag(name, value="i32 1"):
    return f'!llvm.module.flags = !{{!0}}\n!0 = !{{i32 4, !"{name}", {value}}}'


CALL = "call void %p()"
PATCHABLE = '"patchable-function-entry"="2" "patchable-function-entry-section"="own"'
GUARD = """!llvm.module.flags = !{!0, !1, !2}
!0 = !{i32 1, !"stack-protector-guard", !"tls"}
!1 = !{i32 1, !"stack-protector-guard-reg", !"tp"}
!2 = !{i32 1, !"stack-protector-guard-offset", i32 1234}"""
RETPOLINE = '"target-features"="+retpoline-indirect-calls,+retpoline-indirect-branches"'
# The first version to act on it, a target, a function's attributes and body, the rest of the
# module, and a pattern for what `llc` then writes.
IGNORED = [
    (21, "x86_64", PATCHABLE, "", "", r"\bown\b"),
    (20, "riscv64", "sspreq", CALL, GUARD, r"1234\(tp\)"),
    (20, "riscv64", '"probe-stack"="inline-asm"', "%a = alloca [9000 x i8]  call void %p(ptr %a)",
     "", r"sd\tzero, 0\(sp\)"),
    (19, "aarch64", '"target-features"="+pauth"', CALL + ' ["ptrauth"(i32 0, i64 1)]', "", "blraa"),
    (19, "aarch64", '"target-features"="+pauth" "ptrauth-returns"', CALL, "", "pacibsp"),
    (19, "x86_64", '"instrument-function-entry-inlined"="mcount"', "", "", "mcount"),
    (18, "aarch64", '"probe-stack"="inline-asm"', "%a = alloca [9000 x i8]  call void %p(ptr %a)",
     "", r"str\txzr, \[sp\]"),
    (18, "x86_64", "", "atomicrmw add ptr %p, i128 1 seq_cst", "", "__atomic_fetch_add"),
    (18, "x86_64", "", "load atomic i128, ptr %p seq_cst, align 16", "", "__atomic_load"),
    (16, "x86_64", RETPOLINE, CALL, flag("indirect_branch_cs_prefix"), r"\tcs\b"),
    (15, "x86_64", '"zero-call-used-regs"="all-gpr"', "", "", "xorl"),
    (15, "x86_64", "sspreq", "%a = alloca i32  call void %p(ptr %a)",
     flag("stack-protector-guard-symbol", '!"canary"'), "canary"),
]  # fmt: skip


@pytest.mark.parametrize(("since", "machine", "attributes", "body", "rest", "effect"), IGNORED)
def test_what_an_older_back_end_would_ignore_is_refused(
    since, machine, attributes, body, rest, effect
):
    text = f'target triple = "{machine}-unknown-linux-gnu"\n'
    text += f"define void @f(ptr %p) {attributes} {{\n {body}\n ret void\n}}\n{rest}\n"
    with pytest.raises(irlink.Error, match=f"needs --for-llvm {since}"):
        lowered(text, since - 1)
    for version in (*OLDER, 22):
        given = lowered(text, version) if version >= since else text
        flags = ["-opaque-pointers"] if version == 14 else []
        code = tools.run_tool(f"llc-{version}", *flags, input=given).stdout
        assert bool(re.search(effect, code)) == (version >= since), version


@pytest.mark.parametrize("type_", ["i8", "i16"])
@pytest.mark.parametrize(
    ("triple", "gpu", "since"),
    [("nvptx64-nvidia-cuda", "sm_80", 15), ("amdgcn-amd-amdhsa", "gfx906", 16)],
)
def test_a_narrow_atomic_that_would_crash_the_back_end_is_refused(triple, gpu, since, type_):
    text = f'target triple = "{triple}"\ndefine void @f({type_}* %p) {{\n'
    text += f"  atomicrmw add {type_}* %p, {type_} 1 monotonic\n  ret void\n}}\n"
    with pytest.raises(irlink.Error, match=f"needs --for-llvm {since}"):
        lowered(text, since - 1)
    tools.run_tool(f"llc-{since}", f"-mcpu={gpu}", input=lowered(text, since))
    older = tools.run_tool(f"llc-{since - 1}", f"-mcpu={gpu}", input=text, check=False)
    assert "Cannot select" in older.stderr


def test_functions_that_imply_different_risc_v_abis_are_refused():
    text = 'target triple = "riscv64"\ndefine void @soft() { ret void }\n'
    text += 'define void @hard() "target-features"="+d" { ret void }\n'
    assert lowered(text, 15) == text
    with pytest.raises(irlink.Error, match=r":3:1: .*'target-abi'"):
        lowered(text, 14)
