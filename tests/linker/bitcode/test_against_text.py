"""Bitcode has the winners, the findings and the refusals of the same link in text."""

import random

import pytest

from helpers import workloads
from helpers.bitcode import assembled, disagreements, disagreements_in_writing
from helpers.tools import CASES, execute, run_tool
from helpers.tools import irlink as command
from irlink.llvm.verifier import Rejected
from irlink.support.workers import WorkerDied

NAMES = ["a", "b", "c"]
LINKAGES = ["linkonce", "linkonce_odr", "linkonce_odr", "weak", "weak_odr", "internal", ""]
STRUCTOR = "{ i32, ptr, ptr }"


def as_bitcode(paths):
    try:
        return [assembled(path.read_bytes()) for path in paths]
    except (Rejected, WorkerDied):
        return None


def test_llvms_linker_tests(corpus):
    rows = [row.split("\t") for row in (corpus / "link-cases.tsv").read_text().splitlines()[1:]]
    faults, direct = [], 0
    for names, flags, _ in rows:
        if not flags and (inputs := as_bitcode([corpus / name for name in names.split()])):
            found, went_by_text = disagreements(inputs, allow_mismatch=True)
            faults += [f"{names}: {fault}" for fault in found]
            direct += not went_by_text
    assert faults == []
    assert direct > 100


def test_llvms_linker_tests_from_text_to_bitcode(corpus):
    rows = [row.split("\t") for row in (corpus / "link-cases.tsv").read_text().splitlines()[1:]]
    faults, direct = [], 0
    for names, flags, _ in rows:
        if not flags:
            inputs = [corpus / name for name in names.split()]
            found, went_by_text = disagreements_in_writing(inputs, allow_mismatch=True)
            faults += [f"{names}: {fault}" for fault in found]
            direct += not went_by_text
    assert faults == []
    assert direct > 100


def random_symbol(chance, name, value):
    """Each definition has a value of its own, so a wrong winner shows."""
    kind, linkage = chance.random(), chance.choice(LINKAGES)
    hidden = "hidden" if chance.random() < 0.1 and linkage != "internal" else ""
    if kind < 0.25:
        return f"declare {chance.choice(['', 'extern_weak'])} {hidden} i32 @{name}()"
    if kind < 0.3:
        return f"define available_externally i32 @{name}() {{ ret i32 {value} }}"
    comdat = chance.choice(["", f"comdat(${name})", f"comdat(${name})", "comdat($a)"])
    body = f"() {comdat} {{ ret i32 {value} }}"
    if kind < 0.37:
        target = f"define linkonce_odr i32 @behind.{name}{body}"
        return f"{target}\n@{name} = {linkage} {hidden} alias i32 (), ptr @behind.{name}"
    return f"define {linkage} {hidden} i32 @{name}{body}"


def random_module(chance, number):
    names = [name for name in NAMES if chance.random() < 0.7]
    lines = [random_symbol(chance, name, 10 * number + NAMES.index(name)) for name in names]
    lines += [
        f"@use.{name}.{number} = global ptr @{name}" for name in names if chance.random() < 0.5
    ]
    if names and chance.random() < 0.3:
        entry = f"{STRUCTOR} {{ i32 1, ptr @init{number}, ptr @{chance.choice(names)} }}"
        lines.append(f"define void @init{number}() {{ ret void }}")
        lines.append(f"@llvm.global_ctors = appending global [1 x {STRUCTOR}] [{entry}]")
    text = "\n".join(lines)
    return "".join(f"${name} = comdat any\n" for name in NAMES if f"${name}" in text) + text


def test_random_mixtures_of_linkages_comdats_aliases_and_constructors():
    faults, direct = [], 0
    for seed in range(150):
        chance = random.Random(seed)
        texts = [random_module(chance, number) for number in range(chance.randint(2, 6))]
        compare = disagreements if seed % 3 else disagreements_in_writing
        inputs = list(map(assembled if seed % 3 else str.encode, texts))
        found, went_by_text = compare(inputs, allow_multiple_definition=bool(seed % 2))
        faults += [f"seed {seed}: {fault}" for fault in found]
        direct += not went_by_text
    assert faults == []
    assert direct > 40


@pytest.mark.parametrize(
    "texts",
    [
        [
            "define linkonce_odr i32 @f() { ret i32 1 }\n@p = global ptr @f\n;" + "x" * 500,
            "$group = comdat any\n;" + "x" * 100,
            "$group = comdat any\ndefine weak i32 @f() comdat($group) { ret i32 2 }",
        ],
        [
            'target datalayout = "i64:32-f64:32"',
            "define double @f(ptr %p) {\n %v = load double, ptr %p\n ret double %v }",
        ],
    ],
    ids=["a comdat with no member", "no data layout"],
)
def test_what_only_text_can_have(texts):
    assert disagreements_in_writing([text.encode() for text in texts])[0] == []


@pytest.mark.parametrize(
    "folder", sorted((CASES / "linking").iterdir()), ids=lambda path: path.name
)
def test_the_cases(folder):
    if inputs := as_bitcode(sorted(folder.glob("*.ll"))):
        assert disagreements(inputs)[0] == []
    assert disagreements_in_writing(sorted(folder.glob("*.ll")))[0] == []


def test_lua_links_without_printing_and_runs(tmp_path):
    inputs = workloads.as_bitcode(workloads.lua("O2"))
    done = command("link", *inputs, "-v", "-o", tmp_path / "lua.bc")
    assert (done.returncode, done.stderr) == (0, "")
    run_tool("clang-22", "-w", tmp_path / "lua.bc", "-lm", "-o", tmp_path / "lua")
    assert execute(tmp_path / "lua", "-e", "print(('ab'):rep(2), 6 * 7)").stdout == "abab\t42\n"


def test_googletest():
    inputs = [path.read_bytes() for path in workloads.as_bitcode(workloads.googletest("O2"))]
    # LLVM unites struct types of one layout, so the bodies are spelled differently.
    assert disagreements(inputs, bodies=False) == ([], False)


def test_sharing_the_outlines_with_the_worker_changes_no_byte(tmp_path):
    inputs = workloads.as_bitcode(workloads.googletest("O0"))
    for jobs in "12":
        done = command("link", *inputs, "-v", "-j", jobs, "-o", tmp_path / f"{jobs}.bc")
        assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "1.bc").read_bytes() == (tmp_path / "2.bc").read_bytes()
