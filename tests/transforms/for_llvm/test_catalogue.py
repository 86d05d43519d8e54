"""The catalogue of names, and the versions in the table of upgrades, against each LLVM at hand."""

import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

import irlink
from helpers.older import VERSIONS, lowered
from helpers.tools import run_tool, tool
from irlink.ir import upgrades
from irlink.transforms.for_llvm import catalogue, survey

RELEASES = [14, *VERSIONS, 22]
# Some release withdrew these, so the catalogue has the one that they came back in.
RETURNED = {
    "llvm.amdgcn.s.barrier.init",
    "llvm.amdgcn.s.barrier.join",
    "llvm.amdgcn.s.barrier.leave",
    "llvm.amdgcn.s.wakeup.barrier",
    "llvm.arm.mve.vrintn",
    "unaligned-vector-mem",
}


def test_each_release_has_the_intrinsics_and_signatures_that_are_listed():
    for version in RELEASES:
        tool(f"llc-{version}")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        releases = dict(zip(RELEASES, pool.map(survey.signatures, RELEASES), strict=True))
    first = {name: catalogue.first_with_intrinsic(name) for name in set().union(*releases.values())}
    assert len(first) > 10_000
    for version, signatures in releases.items():
        assert {name for name in signatures if first[name] > version} <= RETURNED
        assert [n for n in releases[22] if first[n] <= version and n not in signatures] == []
        for name, signature in signatures.items():
            if signature != releases[22].get(name, signature):
                _, forms = catalogue.forms_of_intrinsic(name)
                form = [form for form in forms if form.since <= version][-1]
                assert f"({','.join(form.types)}){'.*' * form.is_overloaded}" == signature


@pytest.mark.parametrize("back_end", ["x86", "aarch64", "riscv64", "wasm32", "nvptx", "amdgcn"])
def test_each_release_has_the_processors_and_features_that_are_listed(back_end):
    releases = {
        version: survey.known_names(back_end, version)
        for version in RELEASES
        if tool(f"llc-{version}")
    }
    for kind in ("processor", "feature"):
        first = catalogue.first_versions(kind, back_end)
        for version, names in releases.items():
            expected = {name for name in releases[22][kind] if first.get(name, 14) <= version}
            lasting = set(names[kind]) & set(releases[22][kind])
            assert lasting - expected <= RETURNED, (kind, version)
            for name in expected.difference(names[kind]):  # LLVM 19 leaves aliases off its list
                option = f"-mcpu={name}" if kind == "processor" else f"-mattr=+{name}"
                done = run_tool(f"llc-{version}", f"-march={back_end}", option, input="")
                assert done.stderr == "", (name, version)


def test_an_intrinsic_that_a_release_would_take_for_a_function_is_refused():
    text = """target triple = "nvptx64-nvidia-cuda"
declare float @llvm.nvvm.div.full(float, float)
define float @f(float %x) {
  %y = call float @llvm.nvvm.div.full(float %x, float 3.0)
  ret float %y
}
"""
    assert ".extern" in run_tool("llc-19", input=text).stdout
    assert lowered(text, 20) == text
    with pytest.raises(irlink.Error, match=r":4:.*'llvm\.nvvm\.div\.full'"):
        lowered(text, 19)


MACHINES = (
    "x86_64 i686 aarch64 riscv32 riscv64 wasm32 nvptx nvptx64 amdgcn r600 powerpc powerpc64 "
    "powerpc64le mips64 sparcv9 s390x avr"
)


@pytest.mark.parametrize("machine", MACHINES.split())
def test_the_layout_is_each_back_ends_own(machine):
    def layout(version):
        flags = [f"-mtriple={machine}", "-stop-after=pre-isel-intrinsic-lowering"]
        said = run_tool(f"llc-{version}", *flags, input="").stdout
        return re.search('target datalayout = ".*"', said)[0]

    text = f'{layout(22)}\ntarget triple = "{machine}"\n'
    for version in RELEASES[:-1]:
        assert lowered(text, version).splitlines()[0] == layout(version), version


def as_read_by(version, text):
    return run_tool(
        f"opt-{version}", "-S", *(["-opaque-pointers"] if version == 14 else []), input=text
    ).stdout


@pytest.mark.parametrize("version", RELEASES)
def test_a_release_upgrades_the_flags_that_the_table_dates_up_to_it(version):
    rows = [(row.older[-1], row.prefix) for row in upgrades.FLAG_BEHAVIOURS]
    rows += [(1, row.older) for row in upgrades.RENAMED_FLAGS]
    nodes = ", ".join(f"!{number}" for number in range(len(rows)))
    lines = [f'!{n} = !{{i32 {how:d}, !"{name}", i32 1}}' for n, (how, name) in enumerate(rows)]
    read = as_read_by(version, "\n".join([f"!llvm.module.flags = !{{{nodes}}}", *lines]))
    for row in upgrades.FLAG_BEHAVIOURS:
        assert (f'i32 {row.behaviour:d}, !"{row.prefix}"' in read) == (version >= row.version), row
    for row in upgrades.RENAMED_FLAGS:
        assert (row.name in read) == (version >= row.version), row


def ptx_of(version, text):
    flags = ["-mtriple=nvptx64-nvidia-cuda", f"-mcpu={'sm_90' if version >= 16 else 'sm_80'}"]
    code = run_tool(f"llc-{version}", *flags, input=text).stdout
    pieces = re.findall(r"(\.entry|\.func) +k(\d+)\((.*?)\n}", code, re.DOTALL)
    return {int(n): kind + re.sub(r"(?<=[a-z])\d+(?=_|\b)", "", rest) for kind, n, rest in pieces}


@pytest.mark.parametrize("version", RELEASES)
def test_a_release_reads_the_annotations_and_properties_that_the_table_dates_up_to_it(version):
    rows = [row for row in upgrades.NVVM_ANNOTATIONS if row.key not in ("kernel", "align")]
    rows = [row for row in rows if not row.is_synonym and (version >= 16 or not row.known_since)]
    # A list in an annotation crashes a release that does not know the annotation.
    rows = [row for row in rows if row.place != "parameter" or version >= row.known_since]
    head = "declare void @use(i8*)\n"
    function = "define void @k{}(i8* byval(i8) {} %p) {} {{ call void @use(i8* %p)  ret void }}\n"

    def module(functions, annotations):
        nodes = [
            f'void (i8*)* @k{n}, !"kernel", i32 1' for n in range(len(functions))
        ] + annotations
        listed = ", ".join(f"!{n}" for n in range(len(nodes)))
        lines = [f"!{n} = !{{{node}}}\n" for n, node in enumerate(nodes)]
        return "".join([head, *functions, *lines, f"!nvvm.annotations = !{{{listed}}}"])

    bare = [function.format(n, "", "") for n in range(len(rows))]
    annotations, own = [], []
    for n, row in enumerate(rows):
        on_parameter = row.place == "parameter"
        value = "!{i32 1}" if on_parameter else "i32 8"
        annotations.append(f'void (i8*)* @k{n}, !"{row.key}", {value}')
        attributes = (f'"{row.becomes}"', "") if on_parameter else ("", f'"{row.becomes}"="8"')
        own.append(function.format(n, *attributes))
    plain = ptx_of(version, module(bare, []))
    annotated, attributed = (
        ptx_of(version, module(bare, annotations)),
        ptx_of(version, module(own, [])),
    )
    for n, row in enumerate(rows):
        assert (annotated[n] != plain[n]) == (version >= row.known_since), row
        assert (attributed[n] != plain[n]) == (version >= row.version), row


@pytest.mark.parametrize("version", RELEASES)
def test_a_release_follows_the_protection_flag_until_the_table_says(version):
    (row,) = (row for row in upgrades.PROTECTION_FLAGS if row.flag == "branch-target-enforcement")
    text = f'target triple = "aarch64"\ndefine void @f() "{row.attribute}" {{ ret void }}\n'
    code = run_tool(f"llc-{version}", input=text, check=False).stdout
    assert ("hint" in code) == (version >= row.version)
