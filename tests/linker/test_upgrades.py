"""LLVM's upgrades of a whole module reach each input, and no other. `llc` is the judge."""

import itertools
import re

import pytest

import irlink
import irlink.jit
from helpers.tools import run_tool
from irlink import driver
from irlink.ir import upgrades
from irlink.ir.data_layout import X86_64
from irlink.llvm import native
from irlink.support.options import Options

OLD_X86_64 = X86_64.replace("-i128:128", "")


@pytest.fixture(params=["text", "llvm"])
def link(request):
    def link_texts(*texts):
        inputs = [text.encode() for text in texts]
        return str(irlink.link(inputs, engine=request.param, verify_output=True))

    return link_texts


def flags(*rows):
    nodes = [
        f'!{i} = !{{i32 {how}, !"{name}", i32 {value}}}'
        for i, (how, name, value) in enumerate(rows)
    ]
    listed = ", ".join(f"!{i}" for i in range(len(rows)))
    return "\n".join([f"!llvm.module.flags = !{{{listed}}}", *nodes]) if rows else ""


def instructions(text, name):
    code = run_tool("llc-22", input=text).stdout
    body = code.partition(f"\n{name}:")[2].partition(".Lfunc_end")[0]
    return re.findall(r"^\t([a-z].*)", body, re.MULTILINE)


def calling(name, triple, rest, attributes=""):
    head = f'target triple = "{triple}"\ndeclare void @x()\n'
    return f"{head}define void @{name}() {attributes} {{ call void @x()\n ret void }}\n{rest}"


OLD_PROTECTION = [(8, "branch-target-enforcement", 1), (8, "sign-return-address", 1)]
PROTECTIONS = {
    "none": [],
    "other flags": [(1, "wchar_size", 4)],
    "b key": [(1, "sign-return-address", 1), (1, "sign-return-address-with-bkey", 1)],
    "current, but not on this function": [(8, name, 2) for _, name, _ in OLD_PROTECTION],
}


@pytest.mark.parametrize("other", PROTECTIONS)
def test_each_function_keeps_its_own_branch_protection(link, other):
    triple = "aarch64-unknown-linux-gnu"
    texts = {
        "old": calling("old", triple, flags(*OLD_PROTECTION)),
        "other": calling("other", triple, flags(*PROTECTIONS[other])),
    }
    assert any("hint" in line for line in instructions(texts["old"], "old"))
    linked = link(*texts.values())
    for name, text in texts.items():
        assert instructions(linked, name) == instructions(text, name)


def test_inputs_that_agree_keep_the_form_that_their_llvm_reads():
    rest = flags(*OLD_PROTECTION, (1, "amdgpu_code_object_version", 400))
    texts = [calling(name, "aarch64-unknown-linux-gnu", rest).encode() for name in "ab"]
    linked = str(irlink.link(texts))
    assert "amdgpu_code_object_version" in linked
    assert run_tool("llc-16", input=linked).stdout.count("hint\t#25") == 2


@pytest.mark.parametrize("row", upgrades.RENAMED_FLAGS)
def test_a_renamed_flag_is_one_flag(link, row):
    old, new = (flags((1, name, 500)) for name in (row.older, row.name))
    assert row.name in run_tool("opt-22", "-S", input=old).stdout
    assert run_tool("opt-22", "-S", input=link(old, new)).stdout.count("i32 500") == 1
    with pytest.raises(irlink.Error, match="400"):
        link(old.replace("500", "400"), new)


@pytest.mark.parametrize("row", upgrades.FLAG_BEHAVIOURS)
def test_llvm_changes_each_behaviour_as_the_table_says(row):
    for older in row.older:
        read = run_tool("opt-22", "-S", input=flags((int(older), row.prefix, 1))).stdout
        assert f'i32 {row.behaviour:d}, !"{row.prefix}"' in read


def kernel(linkage, annotations):
    return f"""target triple = "nvptx64-nvidia-cuda"
        define {linkage} void @k(ptr byval(i32) %p) {{ ret void }}
        !nvvm.annotations = !{{!0}}
        !0 = !{{ptr @k, {annotations}}}"""


def test_llvm_moves_each_annotation_as_the_table_says():
    for row in upgrades.NVVM_ANNOTATIONS:
        value = {"grid_constant": "!{i32 1}", "align": "i32 65544"}.get(row.key, "i32 8")
        read = run_tool("opt-22", "-S", input=kernel("", f'!"{row.key}", {value}')).stdout
        assert row.becomes in read
        assert row.dimension is None or f'"{"1," * row.dimension}8"' in read


def test_the_launch_bounds_of_a_copy_that_loses_go_with_it(link):
    winner = kernel("", '!"kernel", i32 1, !"maxntidx", i32 64')
    loser = kernel("weak", '!"kernel", i32 1, !"maxntidx", i32 512, !"maxnreg", i32 16')

    def directives(text):
        return re.findall(r"\.(?:max|entry).*", run_tool("llc-22", input=text).stdout)

    assert directives(link(winner, loser)) == directives(winner)
    assert ".maxntid 64" in directives(winner)


@pytest.mark.parametrize(
    "triple",
    [
        "x86_64-pc-linux-gnu",
        "i686-pc-windows-msvc",
        "aarch64-unknown-linux-gnu",
        "riscv64-unknown-linux-gnu",
        "powerpc64le-unknown-linux-gnu",
        "s390x-unknown-linux-gnu",
        "wasm32-unknown-unknown",
        "amdgcn-amd-amdhsa",
        "nvptx64-nvidia-cuda",
    ],
)
def test_the_newest_layout_is_the_links(link, triple):
    lines = {}
    for version in (14, 19, 22):
        stop = "-stop-after=pre-isel-intrinsic-lowering"
        said = run_tool(f"llc-{version}", stop, input=f'target triple = "{triple}"').stdout
        lines[version] = re.search('target datalayout = "(.*)"', said)
        missing = upgrades.missing_layout_fields(lines[version][1], triple)
        assert all(row.version > version for row in missing)
    texts = [f'{line[0]}\ntarget triple = "{triple}"' for line in lines.values()]
    assert lines[22][0] in link(*texts)


def test_a_struct_that_the_newer_layout_moves_is_warned_of(link):
    old = f'target datalayout = "{OLD_X86_64}"\n%S = type {{ i64, i128 }}\n@s = external global %S'
    new = f'target datalayout = "{X86_64}"'
    with pytest.warns(irlink.LinkWarning, match="the type 'S' changes"):
        link(old, new)


def test_passes_before_the_jit_see_the_layout_that_it_compiles_for():
    old = f"""target datalayout = "{OLD_X86_64}"
        target triple = "x86_64-pc-linux-gnu"
        @s = global {{ i64, i128, i64 }} {{ i64 1, i128 2, i64 3 }}
        define i64 @last() {{
          %r = load i64, ptr getelementptr ({{ i64, i128, i64 }}, ptr @s, i32 0, i32 2)
          ret i64 %r
        }}"""
    assert irlink.jit.load([old.encode()], pipeline="default<O2>")["last"]() == 3


def test_each_function_and_call_stays_in_its_address_space(link):
    plain = "@entry = global ptr @f\ndefine void @f(ptr %p) { call void %p()\n ret void }"
    harvard = 'target datalayout = "P1"\ndefine void @g() { call void @g()\n ret void }'
    other = 'target datalayout = "e"\ndefine void @h() { ret void }'
    for texts in itertools.permutations([plain, harvard, other]):
        read = run_tool("opt-22", "-S", input=link(*texts)).stdout
        spaces = re.findall(r"define void @(\w)\(.*?\)(?: addrspace\((\d)\))?", read)
        assert {name: space or "0" for name, space in spaces} == {"f": "0", "g": "1", "h": "0"}


@pytest.mark.parametrize("forms", ["ll ll", "ll bc", "bc bc"])
def test_an_intrinsic_is_not_cast_between_address_spaces(forms):
    def counting(name, head, space=""):
        call = f"%r = call {space} i8 @llvm.ctpop.i8(i8 %x)"
        return f"{head}\ndefine i8 @{name}(i8 %x) {{ {call}\n ret i8 %r }}"

    texts = (
        counting("plain", ""),
        counting("harvard", 'target datalayout = "P1"'),
        counting("spelled", "declare i8 @llvm.ctpop.i8(i8) addrspace(2)", "addrspace(2)"),
    )
    for pair in itertools.combinations(texts, 2):
        inputs = [
            native.to_bitcode(text.encode()) if form == "bc" else text.encode()
            for text, form in zip(pair, forms.split(), strict=True)
        ]
        for as_text in (True, False):
            drafts = []
            driver.link_to_file(inputs, Options(), drafts.append, as_text)
            read = run_tool("opt-22", "-S", input=b"".join(drafts[-1]), text=False).stdout
            assert read.count(b"@llvm.ctpop.i8(i8 %x)") == 2


def test_an_empty_name_takes_the_next_number(link):
    text = '@"" = private global i8 2\n@1 = private global i8 3\n'
    text += "@pair = global [2 x ptr] [ptr @0, ptr @1]"
    assert link(text).count("private global") == 2
    assert link("@0 = private global i8 1\n@one = global ptr @0", text).count("private global") == 3


def test_an_alias_may_point_into_a_range(link):
    alias = (
        "@slot = alias ptr, getelementptr inrange(-16, 16) ([8 x ptr], ptr @table, i32 0, i32 2)"
    )
    assert "inrange" in link("@table = constant [8 x ptr] zeroinitializer\n" + alias)


def test_older_bitcode_keeps_its_branch_protection_beside_text():
    triple = "aarch64-unknown-linux-gnu"
    old = calling("old", triple, flags(*OLD_PROTECTION))
    bitcode = run_tool("llvm-as-16", input=old.encode(), text=False).stdout
    for rows in PROTECTIONS.values():
        other = calling("other", triple, flags(*rows))
        linked = str(irlink.link([bitcode, other.encode()]))
        assert instructions(linked, "old") == instructions(old, "old")
        assert instructions(linked, "other") == instructions(other, "other")
