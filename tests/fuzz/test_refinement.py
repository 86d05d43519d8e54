"""The judge of probes: what it blames, what it allows, and that it computes as LLVM does."""

import re
import sys

import pytest

from helpers.tools import ROOT, irlink
from irlink.fuzz.generate.probes.batches import Batches, module_of
from irlink.fuzz.oracles.changes import with_layout_of
from irlink.fuzz.oracles.printed import Printed
from irlink.fuzz.oracles.refinement import changed_symbols, counterexamples, verdicts
from irlink.fuzz.properties.cases import Failure
from irlink.fuzz.properties.probes import effect_on_probes, probe_case
from irlink.llvm import native

sys.path.append(str(ROOT / "benchmarks"))
import wrong_rewrites

OUTSIDE = """
declare void @clobber(ptr)
declare void @throw_if(i1)
declare i8 @input.i8()
declare float @rintf(float)
declare float @fmodf(float, float)
declare ptr @memset(ptr, i32, i64)
declare void @abort() noreturn
"""
INTEGERS, FLOATS, POINTERS = "i8 @f(i8 %x, i8 %y)", "float @f(float %x)", "i8 @f(ptr %p, ptr %q)"
# In each, `[a|b]` is a in the function that may be turned into the one with b, and never back.
ONE_WAY = [
    (INTEGERS, "%r = add [nsw|] i8 %x, %y; ret i8 %r"),
    (INTEGERS, "%r = lshr [exact|] i8 %x, 1; ret i8 %r"),
    (INTEGERS, "%r = or [disjoint|] i8 %x, %y; ret i8 %r"),
    (INTEGERS, "%r = [or i8 %x, 0|freeze i8 %x]; ret i8 %r"),
    (INTEGERS, "%unused = [udiv|add] i8 %x, %y; ret i8 0"),
    (INTEGERS, "ret i8 [poison|undef]"),
    (INTEGERS, "[call void @abort()|]; ret i8 0"),
    (INTEGERS, "[call void @llvm.ubsantrap(i8 1)|]; ret i8 0"),
    ("i1 @f(i1 %x, i1 %y)", "%r = [and i1 %x, %y|select i1 %x, i1 %y, i1 false]; ret i1 %r"),
    ("i8 @f(i8 [noundef|] %x)", "ret i8 %x"),
    ("[range(i8 0, 8)|] i8 @f(i8 %x)", "%r = and i8 %x, 8; ret i8 %r"),
    ("[nonnull|] ptr @f(ptr %p)", "ret ptr %p"),
    ("ptr @f(ptr %p)", "%r = getelementptr [inbounds|] i8, ptr %p, i64 8; ret ptr %r"),
    *[
        (FLOATS, f"%r = fmul [{flag}|] float %x, 3.0; ret float %r")
        for flag in ("nnan", "ninf", "nsz", "reassoc")
    ],
    ("ptr @f(ptr [captures(none)|] %p)", "ret ptr %p"),
    (POINTERS, "%r = load i8, ptr %p, align [4|1]; ret i8 %r"),
    (POINTERS, "%r = load [|volatile] i8, ptr %p; ret i8 %r"),
    (POINTERS, "%r = load atomic i8, ptr %p [monotonic|acquire], align 1; ret i8 %r"),
    (POINTERS, 'fence [syncscope("singlethread")|] seq_cst; ret i8 0'),
    ("i8 @f(ptr [noalias|] %p, ptr %q)", "store i8 1, ptr %p; store i8 2, ptr %q; ret i8 0"),
    ("i8 @f(ptr %p) [memory(read)|]", "store i8 1, ptr %p; ret i8 0"),
    ("i8 @f(i1 %x) [nounwind|]", "call void @throw_if(i1 %x); ret i8 0"),
]
DIFFERENT = [
    (POINTERS, "store i8 1, ptr %p; store i8 2, ptr %q; %r = load i8, ptr %p; ret i8 [%r|1]"),
    (POINTERS, "[store i8 1, ptr %p|]; call void @clobber(ptr %p); store i8 2, ptr %p; ret i8 0"),
    (INTEGERS, "%a = call i8 @input.i8(); %b = call i8 @input.i8(); ret i8 [%a|%b]"),
    (FLOATS, "%r = fadd float %x, [0.0|-0.0]; ret float %r"),
    (FLOATS, "%r = call float @[llvm.round.f32|rintf](float %x); ret float %r"),
    (
        "float @f(i64 %x)",
        "%w = sitofp i64 %x to double; %r = [sitofp i64 %x|fptrunc double %w] to float;"
        "ret float %r",
    ),
    (
        "half @f(double %x)",
        "%w = fptrunc double %x to float; %r = fptrunc [double %x|float %w] to half; ret half %r",
    ),
]
LOWERED = [
    (FLOATS, "%r = call float @[llvm.rint.f32|rintf](float %x); ret float %r"),
    (FLOATS, "%r = [frem float %x, 3.0|call float @fmodf(float %x, float 3.0)]; ret float %r"),
    (POINTERS, "[store i16 257, ptr %p|call ptr @memset(ptr %p, i32 1, i64 2)]; ret i8 0"),
]
TIMING = """
from dataclasses import dataclass
from irlink.ir import Builder
from irlink.transforms import Pass

@dataclass(frozen=True)
class Time(Pass):
    name = "time"
    hook: str = ""

    def apply(self, module):
        hook = module.declare(f"declare i64 @{self.hook}()")
        for function in module.definitions:
            Builder.at_start(function.blocks[0]).call(hook)
"""
# LLVM 22 makes a table of 15 entries for this, and the default reads past its end.
MISCOMPILED_BY_LLVM = """
define i4 @f(i4 %x) {
  switch i4 %x, label %other [i4 1, label %a i4 3, label %b i4 5, label %b i4 7, label %c]
other:
  br label %end
a:
  br label %end
b:
  br label %end
c:
  br label %end
end:
  %r = phi i4 [-2, %other], [1, %a], [-8, %b], [-8, %c]
  ret i4 %r
}
"""


def versions(header, body):
    text = f"define {header} {{\n{body.replace(';', chr(10))}\n}}\n{OUTSIDE}"
    head, rest = text.split("[")
    choices, tail = rest.split("]")
    return [Printed(f"{head}{choice}{tail}".encode()) for choice in choices.split("|")]


def faults(before, after):
    return list(counterexamples(before, after, changed_symbols(before, after)))


@pytest.mark.parametrize(("header", "body"), ONE_WAY)
def test_a_promise_may_be_dropped_but_not_invented(header, body):
    bold, careful = versions(header, body)
    assert faults(bold, careful) == []
    assert faults(careful, bold)


@pytest.mark.parametrize(("header", "body"), DIFFERENT)
def test_another_behaviour_is_blamed_both_ways(header, body):
    first, second = versions(header, body)
    assert faults(first, second)
    assert faults(second, first)


@pytest.mark.parametrize(
    "ending", ["ret ptr %r", "%s = freeze ptr %r; store ptr %s, ptr %q; ret ptr null"]
)
def test_poison_may_become_a_pointer_that_is_not_to_be_captured(ending):
    body = f"%r = getelementptr [inbounds|] i8, ptr %p, i64 1; {ending}"
    assert faults(*versions("ptr @f(ptr captures(none) %p, ptr %q)", body)) == []


@pytest.mark.parametrize(("header", "body"), LOWERED)
def test_a_call_of_the_c_library_is_judged(header, body):
    before, after = versions(header, body)
    assert list(verdicts(before, after, {"f"})) == [(None, "")]


def test_a_failure_shows_what_the_pass_did():
    (found,) = faults(*versions(INTEGERS, "%r = add [|nsw] i8 %x, %y; ret i8 %r"))
    assert "-  %r = add i8 %x, %y\n+  %r = add nsw i8 %x, %y\n   ret i8 %r" in found.change


@pytest.mark.parametrize(
    ("hook", "status", "result"),
    [("llvm.readcyclecounter", 1, "inconclusive: too little was judged"), ("clock", 0, "ok")],
)
def test_results_that_the_interpreter_cannot_run_are_reported(
    write, tmp_path, hook, status, result
):
    write("timing.py", TIMING)
    flags = ("--pass", f"timing.py:Time<hook={hook}>", "--examples", "2", "--seed", "1", "-j", "1")
    done = irlink("fuzz", *flags, cwd=tmp_path)
    assert (done.returncode, f"2  {result}\n" in done.stdout) == (status, True), done.stderr
    assert re.search(f"the interpreter lacks .*{hook}", done.stderr)


def test_the_interpreter_agrees_with_llvms_optimiser():
    """With no second opinion, so that a fault in the interpreter shows."""
    batches = Batches(seed=1)
    for _ in range(4):
        source = module_of(batches.draw()).encode()
        after = Printed(native.optimize(source, 2).encode())
        assert faults(Printed(with_layout_of(after.text, source)), after) == []


def test_a_fault_of_llvms_own_is_set_aside():
    effect = effect_on_probes(probe_case("default<O3>", MISCOMPILED_BY_LLVM))
    assert [each.function for each in effect.disputed] == ["f"]


@pytest.mark.parametrize(
    "rule",
    [
        "add-gains-nsw",
        "gep-gains-inbounds",
        "fmul-gains-nnan",
        "select-to-and",
        "store-forwards-past-another-store",
        "volatile-is-dropped",
        "division-is-hoisted",
    ],
)
def test_probes_show_a_wrong_rewrite(rule):
    assert rule in wrong_rewrites.RULES
    batches, spelling = Batches(seed=1), f"wrong_rewrites:Wrong<rule={rule}>"
    with pytest.raises(Failure, match="behaves differently"):
        for _ in range(60):
            effect_on_probes(probe_case(spelling, module_of(batches.draw())))


def test_a_tools_false_flag_is_shrunk_saved_and_replayed(write, tmp_path):
    write("tool.sh", "sed 's/= add i/= add nuw i/'")
    flags = ("--tool", "sh tool.sh", "--examples", "8", "--seed", "1", "-j", "1")
    done = irlink("fuzz", *flags, cwd=tmp_path)
    assert (done.returncode, "poison" in done.stderr) == (1, True), done.stderr
    assert "after: sh tool.sh < m0.stdin\n" in done.stderr
    (shrunk,) = tmp_path.glob("fuzz-failures/*/m0.ll")
    assert len(shrunk.read_text().splitlines()) < 15
    assert irlink("fuzz", "--replay", shrunk.parent, cwd=ROOT).returncode == 1
    write("tool.sh", "sed 's/= add nuw i/= add i/'")
    assert irlink("fuzz", "--replay", shrunk.parent, cwd=ROOT).returncode == 0
