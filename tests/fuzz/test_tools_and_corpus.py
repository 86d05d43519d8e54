"""`irlink fuzz --tool` and `--corpus`: any optimiser, on a user's own programs."""

import re
import shlex

import pytest

from helpers.tools import ROOT, compile_to_ir, irlink, run_tool, tool

FEW = ("--seed", "1", "-j", "1", "--examples", "2")
HALVES = """
#include <stdio.h>
static int square(int x) { return x * x; }
static int half(int x) { return x / 2; }
int main(void) {
  int total = 0;
  for (int i = 0; i < 5; i++) total += square(i);
  printf("%d\\n", total);
  printf("%d\\n", half(total - 37));
  return 3;
}
"""
SHIFTS = r"sed -E 's/sdiv i32 (%[0-9a-z]+|-7), 2$/ashr i32 \1, 1/'"
UNUSABLE = {
    "clock": ('printf("%ld", (long)time(0));', "not deterministic"),
    "address": ('int x; printf("%p", &x);', "not deterministic"),
    "unset": ('volatile char a[9000]; printf("%d", a[10]);', "not deterministic"),
    "overflow": (
        'volatile int m = 2147483647; int x = m; printf("%d", x + 1 > x);',
        "may have undefined behaviour",
    ),
    "crash": ("*(volatile int *)0 = 1;", "killed by SIGSEGV"),
    "undefined": ("void nowhere(void); nowhere();", "undefined symbol 'nowhere'"),
}


@pytest.fixture
def fuzz(tmp_path):
    return lambda *flags: irlink("fuzz", *FEW, *flags, cwd=tmp_path)


@pytest.fixture
def add_program(write, tmp_path):
    def add(name, source):
        (tmp_path / "corpus").mkdir(exist_ok=True)
        return compile_to_ir(
            write(name, source), tmp_path / "corpus", "-Xclang", "-disable-O0-optnone"
        )

    return add


@pytest.mark.parametrize("flags", ["-S -passes=instcombine", "-passes=sroa,gvn"])
def test_a_sound_optimiser_passes_in_text_or_bitcode(fuzz, flags):
    done = fuzz("--tool", f"{tool('opt-22')} {flags}", "--examples", "10")
    assert done.returncode == 0, done.stderr
    assert re.search(r"changed [1-9]\d* of 10 examples", done.stdout)


@pytest.mark.parametrize(
    ("command", "flags"),
    [("opt-22 -S", ()), ("opt-22 -S -mtriple=x86_64-linux", ()), ("cat", ("--for-llvm", "14"))],
)
def test_a_tool_that_only_reprints_is_inconclusive(fuzz, command, flags):
    tool(command.split()[0])
    done = fuzz("--tool", command, *flags, "--examples", "8")
    assert done.returncode == 1
    assert "inconclusive: it changed no example" in done.stdout


def test_a_tool_can_follow_a_pass_or_another_tool_in_one_worker(fuzz):
    tools = [f"--tool={tool('opt-22')} -passes={name}" for name in ("sroa", "early-cse")]
    done = fuzz("--pass", "default<O1>", *tools)
    assert done.returncode == 0, done.stderr
    assert len(re.findall(r" 2  ok$", done.stdout, re.M)) == 3


def test_a_corpus_that_the_tool_skips_gets_a_warning(fuzz, write, tmp_path):
    (tmp_path / "corpus").mkdir()
    run_tool("clang-22", "-S", "-emit-llvm", write("a.c", HALVES), "-o", tmp_path / "corpus/a.ll")
    done = fuzz("--tool", f"{tool('opt-22')} -passes=sroa", "--corpus", "corpus")
    assert re.search("changed no program of the corpus\n.*disable-O0-optnone", done.stderr)


def test_an_older_optimiser_gets_what_it_can_read(fuzz):
    command = f"{tool('opt-14')} -S -passes=sroa,early-cse"
    done = fuzz("--tool", command, "--for-llvm", "14", "--examples", "10")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("script", "summary"),
    [
        ("kill -SEGV $$", "it crashes: killed by SIGSEGV"),
        ("sh -c 'kill -ABRT $$'; exit $?", "it crashes: killed by SIGABRT"),
        ("echo 'define nonsense'", "the result is not valid IR"),
        ("exit 3", "it refuses a valid program, with exit status 3"),
        ("while :; do :; done", "it hangs"),
    ],
)
def test_a_tools_fault_is_saved_and_replayed(fuzz, write, tmp_path, script, summary):
    head = 'text=$(cat); if [ $(echo "$text" | wc -l) -le 3 ]; then echo "$text"; exit; fi\n'
    write("tool.sh", head + script)
    done = fuzz("--tool", "sh tool.sh", "--shrink-seconds", "0")
    assert (done.returncode, f"FAILED: {summary}" in done.stdout) == (1, True), done.stdout
    (folder,) = tmp_path.glob("fuzz-failures/tool-*")
    assert "target datalayout" in (folder / "m0.stdin").read_text()
    if summary != "it hangs":
        assert summary in irlink("fuzz", "--replay", folder, cwd=ROOT).stderr
    write("tool.sh", "cat")
    assert irlink("fuzz", "--replay", folder, cwd=ROOT).returncode == 0


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("no-such-optimiser -S", "cannot run the tool"),
        ("cat --no-such-flag", "fails on the simplest module"),
        ("true", "writes nothing"),
        ("cat | cat", "no shell runs the tool"),
        ("cat 'open", "can't be split"),
        ("", "is empty"),
    ],
)
def test_a_tool_that_cannot_run_is_an_error(fuzz, tmp_path, command, message):
    done = fuzz("--tool", command)
    assert (done.returncode, message in done.stderr) == (1, True), done.stderr
    assert not (tmp_path / "fuzz-failures").exists()


def test_a_miscompiled_program_is_shrunk_and_replayed(fuzz, add_program, tmp_path):
    whole = add_program("halves.c", HALVES)
    done = fuzz("--tool", SHIFTS, "--corpus", "corpus")
    assert "FAILED: the program behaves differently" in done.stdout
    assert "the program was corpus/halves.ll" in done.stderr
    (shrunk,) = tmp_path.glob("fuzz-failures/*/program.ll")
    assert len(shrunk.read_text()) < len(whole.read_text()) / 2
    whole.unlink()
    assert irlink("fuzz", "--replay", shrunk.parent, cwd=ROOT).returncode == 1

    shifted = run_tool(*shlex.split(SHIFTS), shrunk).stdout
    before, optimised, after = (
        run_tool("lli-22", input=text, check=False)
        for text in (shrunk.read_text(), run_tool("opt-22", "-S", "-O2", shrunk).stdout, shifted)
    )
    assert (before.stdout, before.returncode) == (optimised.stdout, optimised.returncode)
    assert (before.stdout, before.returncode) != (after.stdout, after.returncode)


def test_shrinking_keeps_to_the_fault_that_was_found(fuzz, add_program, write, tmp_path):
    add_program("halves.c", HALVES)
    script = """text=$(cat)
case $text in
*' sdiv '*' 2'*) echo "Assertion 'divides' failed at the halves" >&2; kill -ABRT $$;;
*half*) echo "Assertion 'other' failed elsewhere" >&2; kill -ABRT $$;;
esac
echo "$text"
"""
    write("tool.sh", script)
    done = fuzz("--tool", "sh tool.sh", "--corpus", "corpus")
    assert "Assertion 'divides' failed" in done.stderr
    (shrunk,) = tmp_path.glob("fuzz-failures/*/program.ll")
    assert "sdiv" in shrunk.read_text()
    assert "@main" not in shrunk.read_text()


def test_unusable_programs_are_named_and_the_rest_judge(fuzz, add_program, write, tmp_path):
    for name, (body, _) in UNUSABLE.items():
        add_program(f"{name}.c", f"#include <stdio.h>\n#include <time.h>\nint main() {{ {body} }}")
    write("corpus/broken.ll", "define i32 @main() {\n  ret i64 0\n}\n")
    write("corpus/library.ll", "define void @f() {\n  ret void\n}\n")
    source = """#include <fstream>
int main(int n, char **) {
  std::ofstream("litter") << n;
  try { throw n; } catch (int m) { return m; }
}"""
    text = add_program("writes.cpp", source)
    run_tool("llvm-as-22", text)
    text.unlink()
    done = fuzz("--tool", f"{tool('opt-22')} -passes=sroa", "--corpus", "corpus")
    assert done.returncode == 0, done.stderr
    assert "(1 of 1 from the corpus)" in done.stdout
    reasons = {name: reason for name, (_, reason) in UNUSABLE.items()}
    for name, reason in {**reasons, "broken": "not valid IR: line 2", "library": "main"}.items():
        assert re.search(rf"corpus/{name}.ll: warning: .*skipped.*{reason}", done.stderr), name
    assert not list(tmp_path.rglob("litter"))


def test_a_pass_may_add_hooks_to_a_users_program(fuzz, add_program, write):
    add_program("halves.c", HALVES)
    write(
        "mine.py",
        """from irlink.transforms import Pass
class Mine(Pass):
    name = "mine"
    def apply(self, module):
        if "half" in module.symbols:
            module.declare("declare void @hook(i32)")
            module.declare("@count = external global i64")
            for end in module.function("half").instructions("ret"):
                end.insert_before("call void @hook(i32 1)")
                end.insert_before("store i64 1, ptr @count")
""",
    )
    done = fuzz("--pass", "mine:Mine", "--corpus", "corpus")
    assert done.returncode == 0, done.stderr
    assert "changed 1 of 3 examples (1 of 1 from the corpus)" in done.stdout


def test_a_corpus_with_nothing_to_run_proves_nothing(fuzz, write, tmp_path):
    (tmp_path / "corpus").mkdir()
    flags = ("--pass", "default<O2>", "--corpus", "corpus")
    assert "holds no .ll or .bc file" in fuzz(*flags).stderr
    write("corpus/library.ll", "define void @f() {\n  ret void\n}\n")
    done = fuzz(*flags)
    assert (done.returncode, "no program of the corpus" in done.stderr) == (1, True)
