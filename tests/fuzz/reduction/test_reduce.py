"""The reducer, with LLVM's own assemblers as the judges of each candidate."""

import signal
import subprocess
import sys
import time

import pytest

import irlink
from helpers.tools import execute, run_tool, tool
from irlink.fuzz.reduction import search

CPP = """
#include <stdexcept>
struct Shape { virtual ~Shape(); virtual int area(int) const; int side = 3; };
Shape::~Shape() {}
int Shape::area(int n) const {
  int total = 0;
  for (int i = 0; i < n; i++)
    switch (i % 5) {
      case 0: total += side; break;
      case 1: total ^= i; break;
      case 3: if (total > 99) throw std::runtime_error("large"); break;
      default: total = total / (i + 1);
    }
  return total;
}
int jump(int n) { static void *to[] = {&&a, &&b}; goto *to[n & 1]; a: return 1; b: return n * 7; }
"""
TYPED = """
%Qubit = type opaque
%Pair = type { i32, %Qubit* }
@table = global [2 x i32 (%Pair*)*] [i32 (%Pair*)* @first, i32 (%Pair*)* null]
declare void @h(%Qubit*)
define i32 @first(%Pair* %pair) {
  %at = getelementptr %Pair, %Pair* %pair, i32 0, i32 1
  %qubit = load %Qubit*, %Qubit** %at
  %none = icmp eq %Qubit* %qubit, null
  br i1 %none, label %1, label %2
1:
  call void @h(%Qubit* %qubit)
  br label %2
2:
  %3 = phi i32 [ 0, %0 ], [ 1, %1 ]
  ret i32 %3
}
"""


@pytest.fixture(scope="module")
def compiled():
    flags = ["-O1", "-g", "-S", "-emit-llvm", "-xc++", "-", "-o-"]
    return run_tool("clang-22", *flags, input=CPP).stdout


def script(folder, body):
    path = folder / "test.sh"
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def reduce(*arguments, **options):
    return execute(sys.executable, "-m", "irlink", "reduce", *arguments, **options)


def reduced(text, is_interesting, jobs=1):
    reduction = search.Reduction(text, lambda module: is_interesting(str(module)), jobs)
    list(reduction.run())
    return reduction.best


@pytest.mark.parametrize(
    ("wanted", "most_lines"),
    [
        ("sdiv", 5),
        ("call void @__cxa_free_exception", 6),
        ("landingpad", 12),
        ("DW_TAG_structure", 30),
    ],
)
def test_little_is_left_beside_what_is_wanted(compiled, wanted, most_lines):
    result = reduced(compiled, lambda text: wanted in text)
    run_tool("llvm-as-22", "-o", "/dev/null", input=result)
    assert wanted in result
    assert len(result.splitlines()) <= most_lines


def test_the_result_does_not_depend_on_the_cores(compiled):
    def is_interesting(text):
        return "switch" in text and "xor" in text

    assert reduced(compiled, is_interesting, 1) == reduced(compiled, is_interesting, 4)


def test_the_steps_seldom_make_invalid_ir(compiled):
    """Such a candidate is never shown, but it wastes time and shields the parts beside it."""
    verdicts = []
    for step in search._steps():
        count = step.count(irlink.Module(compiled))
        if "metadata" not in step.name and step.name not in (
            "headers",
            "attachments",
            "directives",
        ):
            for start, stop in ((0, count), (0, count // 2), (count // 2, count)):
                module = irlink.Module(compiled)
                step.cut(module, start, stop)
                verdicts.append(search._is_valid(str(module)))
    assert sum(verdicts) > 0.85 * len(verdicts)


def test_llvm_14_accepts_each_candidate_with_typed_pointers(tmp_path):
    (tmp_path / "in.ll").write_text(TYPED)
    judged = f'{tool("llvm-as-14")} "$1" -o /dev/null 2>> refusals; grep -q "call void @h(%Q" "$1"'
    reduce("in.ll", "--test", script(tmp_path, judged), cwd=tmp_path, check=True)
    assert (tmp_path / "refusals").read_text() == ""
    assert "declare void @h(%Qubit*)" in (tmp_path / "reduced.ll").read_text()
    assert len((tmp_path / "reduced.ll").read_text().splitlines()) <= 7


def test_bitcode_is_tested_as_bitcode(tmp_path):
    run_tool("llvm-as-22", "-o", tmp_path / "in.bc", input=TYPED)
    test = script(tmp_path, f'{tool("llvm-dis-22")} "$1" -o - | grep -q "icmp eq"')
    reduce("in.bc", "--test", test, "-o", "out.bc", cwd=tmp_path, check=True)
    printed = run_tool("llvm-dis-22", tmp_path / "out.bc", "-o", "-").stdout
    assert "icmp eq" in printed
    assert "@table" not in printed


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("sh -c 'echo no such fault; exit 3'", "exits with 3 on the input itself\nnote: no such"),
        ("./absent.sh", "cannot run the test './absent.sh'"),
        ("grep 'open", "can't be split into words"),
    ],
)
def test_a_test_that_cannot_pass_is_an_error(tmp_path, test, message):
    (tmp_path / "in.ll").write_text(TYPED)
    done = reduce("in.ll", "--test", test, cwd=tmp_path)
    assert done.returncode == 1
    assert message in done.stderr
    assert not (tmp_path / "reduced.ll").exists()


def test_the_input_is_never_overwritten(tmp_path):
    (tmp_path / "in.ll").write_text(TYPED)
    assert reduce("in.ll", "--test", "true", "-o", "in.ll", cwd=tmp_path).returncode == 1
    assert (tmp_path / "in.ll").read_text() == TYPED


def test_a_test_that_hangs_has_failed(tmp_path):
    (tmp_path / "in.ll").write_text("@a = global i8 0\n@b = global i8 0\n")
    test = script(tmp_path, 'grep -q @b "$1" || sleep 100')
    reduce("in.ll", "--test", test, "--timeout", "1", cwd=tmp_path, check=True)
    assert (tmp_path / "reduced.ll").read_text().split() == "@b = global i8 0".split()  # noqa: SIM905


def test_ctrl_c_leaves_the_best_so_far(tmp_path):
    (tmp_path / "in.ll").write_text(TYPED)
    test = script(
        tmp_path, 'grep -q icmp "$1" || exit 1; grep -q phi "$1" || { touch stuck; sleep 100; }'
    )
    command = [sys.executable, "-m", "irlink", "reduce", "in.ll", "--test", test, "--timeout=99"]
    with subprocess.Popen([*command, "-j1"], cwd=tmp_path, stderr=subprocess.PIPE) as process:
        while not (tmp_path / "stuck").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    best = (tmp_path / "reduced.ll").read_text()
    assert "icmp" in best
    assert "@table" not in best
