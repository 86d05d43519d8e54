"""What a link of bitcode does without printing it, when it prints, and what it says."""

import json
import os
import random
import re
import sys

import pytest

import irlink
from helpers.bitcode import Outcome, assembled, disagreements
from helpers.tools import execute, run_tool
from helpers.tools import irlink as command
from irlink.support import workers

MAIN = "declare i32 @answer()\ndefine i32 @main() {\n %r = call i32 @answer()\n ret i32 %r\n}"
ANSWER = "define linkonce_odr i32 @answer() { ret i32 42 }"


def compiled(write, name, source, *flags):
    path = write(name, source)
    output = path.with_suffix(".bc")
    run_tool("clang-22", "-w", "-c", "-emit-llvm", *flags, name, "-o", output, cwd=path.parent)
    return output


def status(path):
    return run_tool("lli-22", path, check=False).returncode


@pytest.mark.parametrize("jobs", ["1", "2"])
@pytest.mark.parametrize("output", ["out.bc", "out.ll"])
def test_a_linkonce_that_only_a_later_input_uses_stays(write, tmp_path, output, jobs):
    inputs = [write("answer.bc", assembled(ANSWER)), write("main.bc", assembled(MAIN))]
    done = command("link", *inputs, "-v", "-j", jobs, "-o", tmp_path / output)
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / output).read_bytes().startswith(b"BC") == (output == "out.bc")
    assert status(tmp_path / output) == 42


def test_text_joins_bitcode_unprinted_only_for_a_result_in_bitcode(write, tmp_path):
    inputs = [write("answer.bc", assembled(ANSWER)), write("main.ll", f"; a comment\n{MAIN}")]
    assert command("link", *inputs, "-v", "-o", tmp_path / "out.bc").stderr == ""
    assert status(tmp_path / "out.bc") == 42
    assert "; a comment" in command("link", *inputs).stdout


def test_locals_keep_the_names_that_the_splice_gives_and_know_their_input(write):
    text = "@s = private constant i8 0\ndefine internal void @unused() { ret void }"
    module = irlink.link([write(f"{name}.bc", assembled(text)) for name in "ab"])
    assert set(module.symbols) == {"s", "unused", "s.m1", "unused.m1"}
    assert module.symbols["unused.m1"].linkage == "internal"
    assert module.symbols["unused.m1"].location.file.endswith("b.bc")


def test_only_the_inputs_of_a_suspect_symbol_are_printed():
    texts = [ANSWER, MAIN, "declare i64 @answer(i32)", "define void @other() { ret void }"]
    outcome = Outcome(list(map(assembled, texts)))
    printed = {said.location.file for said in outcome.said if said.severity == "remark"}
    assert not outcome.went_by_text
    assert printed <= {"<input 1>", "<input 3>"}
    assert [severity for severity, _ in outcome.findings] == ["warning"]


@pytest.mark.parametrize(
    "texts",
    [
        # The losing copy is invalid.
        [ANSWER, "define linkonce_odr i32 @answer() {\n %a = add i32 %a, 1\n ret i32 %a }"],
        [
            'define internal void @f() { call void asm "call f", ""()\n ret void }',
            'define internal void @f() { call void asm "call f", ""()\n ret void }',
        ],
        ["@c = common global i8 0, align 16", "@c = common global i64 0, align 1"],
        ['module asm ".data"', 'module asm "nop"'],
        ["declare extern_weak void @f()\n@p = global ptr @f", "declare hidden void @f()"],
    ],
    ids=["invalid loser", "assembly", "commons", "sections", "unused declaration"],
)
def test_what_llvms_linker_would_do_otherwise(texts):
    def unverified(text):
        return run_tool("llvm-as-22", "--disable-verify", input=text.encode(), text=False).stdout

    assert disagreements(list(map(unverified, texts)))[0] == []


def test_a_call_with_no_location_gets_one_when_its_callee_gains_debug_info(write):
    caller = compiled(write, "a.c", "int f(void); int main() { return f(); }", "-g")
    callee = compiled(write, "b.c", "int f(void) { return 1; }", "-g")
    lines = str(irlink.read(caller)).splitlines()
    unlocated = [line.partition(", !dbg")[0] if " call " in line else line for line in lines]
    inputs = [assembled("\n".join(unlocated)), callee.read_bytes()]
    assert "line: 0" in str(irlink.link(inputs, verify_output=True))


def test_two_modules_in_one_file(write, tmp_path):
    parts = [write("main.bc", assembled(MAIN)), write("answer.bc", assembled(ANSWER))]
    run_tool("llvm-cat-22", "-b", *parts, "-o", tmp_path / "both.bc")
    assert command("link", tmp_path / "both.bc", "-v", "-o", tmp_path / "out.bc").stderr == ""
    assert status(tmp_path / "out.bc") == 42
    assert "holds 2 modules" in command("opt", tmp_path / "both.bc", "-p", "sroa").stderr


def test_a_split_lto_unit_runs_also_from_an_archive(write, tmp_path):
    shapes = """struct Shape { virtual int corners(); };
    int Shape::corners() { return 3; }
    __attribute__((noinline)) int ask(Shape *shape) { return shape->corners(); }
    extern "C" int answer() { Shape shape; return ask(&shape); }"""
    unit = compiled(write, "shapes.cpp", shapes, "-O2", "-flto=thin", "-fwhole-program-vtables")
    run_tool("llvm-ar-22", "rc", tmp_path / "shapes.a", unit)
    for given in (unit, tmp_path / "shapes.a"):
        assert command("run", write("main.ll", MAIN), given).returncode == 3


def test_errors_name_the_function_and_the_source_line(write):
    first = compiled(write, "a.c", "\nint twice(void) { return 1; }", "-g")
    second = compiled(write, "b.c", "\n\nint twice(void) { return 2; }", "-g")
    said = command("link", first, second).stderr
    assert "in 'twice', at b.c:3\n" in said
    assert "(in 'twice', at a.c:2)" in said
    (finding,) = json.loads(command("check", "--json", first, second).stdout)["findings"]
    assert (finding["within"], finding["source"]["line"]) == ("twice", 3)


@pytest.mark.parametrize("flags", [[], ["-g"]])
def test_a_mismatch_names_the_caller(write, flags):
    caller = compiled(write, "a.c", "void f(double);\nvoid user(void) {\n  f(1.0);\n}", *flags)
    callee = compiled(write, "b.c", "void f(int *p) { *p = 1; }")
    said = command("link", caller, callee).stderr
    assert "in 'user'" in said
    assert ("a.c:3:3" in said) == bool(flags)


def test_invalid_bitcode_names_the_function_and_the_source_line(write):
    valid = compiled(write, "a.c", "int f(int x) {\n  return x * 3;\n}", "-g", "-O1")
    text = str(irlink.read(valid)).replace("%2 = mul nsw i32 %0", "%2 = mul nsw i32 %2")
    flags = ["--disable-verify", "-disable-auto-upgrade-debug-info"]
    invalid = run_tool("llvm-as-22", *flags, input=text.encode(), text=False).stdout
    with pytest.raises(irlink.Error, match=r"in 'f', at a.c:2:12"):
        irlink.link([invalid, assembled(ANSWER)])


def test_damage_is_refused_or_leaves_a_valid_link():
    whole, other, chance = assembled(MAIN), assembled(ANSWER), random.Random(2)
    refused = 0
    for _ in range(25):
        data = bytearray(whole)
        data[chance.randrange(4, len(data))] ^= 1 << chance.randrange(8)
        if text := Outcome([bytes(data), other]).text:
            irlink.parse(text)
        refused += not text
    assert refused


def constructor(number):
    return assembled(
        "@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] "
        f"[{{ i32, ptr, ptr }} {{ i32 1, ptr @start{number}, ptr null }}]\n"
        f"define void @start{number}() {{ ret void }}\n"
        f"define linkonce i32 @first() {{ ret i32 {number} }}"
    )


def test_more_inputs_than_one_linker_takes_keep_their_order():
    outcome = Outcome([constructor(number) for number in range(150)])
    assert not outcome.went_by_text
    text = str(irlink.link([constructor(number) for number in range(150)]))
    assert re.findall(r"ptr @start(\d+)", text) == list(map(str, range(150)))
    assert re.findall(r"ret i32 (\d+)", text) == ["0"]


MERGE_AND_PRINT = """
import sys
from irlink.llvm import module_linking, module_merging, module_writing, unexported
unexported.are_listed = lambda: sys.argv[1] == "listed"
module_linking.load([open(path, "rb").read() for path in sys.argv[2:]], 1)
merged = module_merging.merged(module_linking._loaded.modules)
sys.stdout.buffer.write(module_writing.text_of(merged))
"""


def test_a_library_with_no_symbol_table_merges_and_prints_alike(write):
    paths = [write(f"{number}.bc", constructor(number)) for number in range(5)]
    listed, unlisted = (
        execute(sys.executable, "-c", MERGE_AND_PRINT, kind, *paths).stdout
        for kind in ("listed", "unlisted")
    )
    assert sorted(listed.splitlines()) == sorted(unlisted.splitlines())
    assert "@start4()" in listed
    assert "<string>" not in listed


def test_a_worker_that_has_leaked_much_is_replaced():
    def worker_that_leaks(size):
        with workers.Session(os.getpid) as session:
            session.expect_leak(size)
            return session.result()

    assert worker_that_leaks(1) == worker_that_leaks(10**9) != worker_that_leaks(1)
