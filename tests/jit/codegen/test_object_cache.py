"""What `irlink run` compiles, what it takes from the cache, and what it shows meanwhile."""

import os
import pty
import subprocess
import sys
import termios

import pytest

from helpers.tools import compile_to_ir, execute, irlink
from irlink.ir.module import Module
from irlink.jit import load
from irlink.jit.codegen.lowering import generator_level
from irlink.jit.codegen.settings import CodegenSettings
from irlink.llvm.codegen import Machine

MAIN = "declare i32 @f()  define i32 @main() { %r = call i32 @f()  ret i32 %r }"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("IRLINK_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "entries"


def run(*arguments):
    """The exit status, and the inputs that were compiled."""
    done = irlink("run", "-v", *arguments)
    lines = [line for line in done.stderr.splitlines() if "compiling" in line and ".ll" in line]
    return done.returncode, sorted(map(os.path.basename, lines))


def test_only_what_changed_is_compiled_again(write):
    main, f = write("main.ll", MAIN), write("f.ll", "define i32 @f() { ret i32 1 }")
    assert run(main, f) == (1, ["f.ll", "main.ll"])
    assert run(main, f) == (1, [])
    write("f.ll", "define i32 @f() { ret i32 2 }")
    assert run(main, f) == (2, ["f.ll"])
    assert run(main, f, "-O2") == (2, ["f.ll", "main.ll"])
    assert run(main, f, "--no-cache") == (2, ["f.ll", "main.ll"])


def test_an_unchanged_input_is_compiled_again_when_its_definition_loses(write):
    main = write("main.ll", MAIN.replace("declare i32 @f()", "define weak i32 @f() { ret i32 1 }"))
    assert run(main) == (1, ["main.ll"])
    assert run(main, write("f.ll", "define i32 @f() { ret i32 2 }")) == (2, ["f.ll", "main.ll"])
    assert run(main) == (1, [])


def test_a_damaged_entry_is_only_a_miss(write, cache):
    main = write("main.ll", "define i32 @main() { ret i32 3 }")
    run(main)
    for entry in cache.iterdir():
        data = entry.read_bytes()
        entry.write_bytes(data[: len(data) // 2] + b"\xff" + data[len(data) // 2 + 1 :])
    assert run(main) == (3, ["main.ll"])


def test_runs_at_the_same_time_share_a_cache(write):
    main = write("main.ll", "define i32 @main() { ret i32 4 }")
    command = [sys.executable, "-P", "-m", "irlink", "run", main]
    assert [each.wait() for each in [subprocess.Popen(command) for _ in range(4)]] == [4] * 4
    assert run(main) == (4, [])


@pytest.mark.parametrize(("flag", "level"), [("-O0", 0), ("-O2", 1)])
def test_unoptimised_modules_get_the_quick_code_generator(flag, level, write, tmp_path):
    source = write("a.cpp", "int f();  int initialised = f();  int g() { return f(); }")
    module = Module(compile_to_ir(source, tmp_path, flag).read_text())
    assert generator_level(module, CodegenSettings(Machine("x86_64-linux"))) == level


def test_slow_work_shows_progress_on_a_terminal_only(write):
    main = write("main.ll", "define i32 @main() { ret i32 0 }")
    script = """

from irlink.jit.codegen import jobs, settings
from irlink.support.options import Options
job = jobs.Job("slow", "slow:task", "", str, settings.CodegenSettings(None))
jobs.compile_all([job], Options(cache=False))
"""
    write("slow.py", "import time\ndef task(text, settings):\n    time.sleep(1.5)\n    return b'x'")
    command, folder = [sys.executable, "-c", script], main.parent
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    with open(ours, "rb", buffering=0) as terminal, open(theirs, "wb") as stream:
        subprocess.run(command, stderr=stream, cwd=folder, check=True)
        os.write(theirs, b"\n")
        assert b"compiling" in terminal.read(4096)
    assert subprocess.run(command, capture_output=True, cwd=folder, check=True).stderr == b""


def test_a_run_that_is_killed_while_it_fills_the_cache_spoils_nothing(write, tmp_path):
    modules = [write(f"m{i}.ll", f"@v{i} = global [9999 x i32] zeroinitializer") for i in range(12)]
    modules.append(write("main.ll", "define i32 @main() { ret i32 4 }"))
    environment = {**os.environ, "IRLINK_CACHE_DIR": str(tmp_path / "killed")}
    for entries in (1, 8, 16, 22):
        command = [sys.executable, "-P", "-m", "irlink", "run", *modules]
        process = subprocess.Popen(command, env=environment)
        while process.poll() is None and len(list(tmp_path.glob("killed/*/*"))) < entries:
            pass
        process.kill()
        process.wait()
    assert irlink("run", *modules, env=environment).returncode == 4


def test_a_cache_that_cannot_be_written_is_only_a_miss(write):
    main = write("main.ll", "define i32 @main() { ret i32 4 }")
    done = irlink("run", main, env={**os.environ, "IRLINK_CACHE_DIR": "/proc/self/irlink"})
    assert (done.returncode, done.stderr) == (4, "")


@pytest.mark.parametrize("command", ["run", "build"])
@pytest.mark.parametrize(
    ("assembly", "contents"),
    [
        ('module asm ".data; value: .incbin \\22file\\22"', lambda n: bytes([n])),
        ('module asm ".data; value: .INCLUDE \\22file\\22"', lambda n: f".byte {n}\n"),
        (
            """define void @holder() {
              call void asm sideeffect ".data; value: \\2Eincbin \\22file\\22; .text", ""()
              ret void }""",
            lambda n: bytes([n]),
        ),
    ],
)
def test_a_file_that_assembly_reads_is_never_stale(command, assembly, contents, write, tmp_path):
    main = write(
        "main.ll",
        f"""{assembly}
        @value = external global i8
        define i32 @main() {{ %v = load i8, ptr @value  %r = zext i8 %v to i32  ret i32 %r }}""",
    )
    for number in (3, 4):
        write("file", contents(number))
        if command == "build":
            irlink("build", main, "-o", tmp_path / "built", cwd=tmp_path, check=True)
            assert execute(tmp_path / "built").returncode == number
        else:
            assert irlink("run", main, cwd=tmp_path).returncode == number


def test_assembly_reads_from_the_folder_that_is_current(write, monkeypatch):
    module = b'module asm ".data; .globl value; value: .incbin \\22file\\22"\n'
    module += b"@value = external global i8  define i8 @f() { %v = load i8, ptr @value  ret i8 %v }"
    for number in (3, 4):
        monkeypatch.chdir(write(f"{number}/file", bytes([number])).parent)
        assert load(module)["f"]() == number


def test_other_assembly_and_other_text_are_cached(write):
    text = """module asm "nop"
        @word = constant [7 x i8] c".incbin"
        define i32 @main() { ret i32 1 }"""
    main = write("main.ll", text)
    assert [run(main), run(main)] == [(1, ["main.ll"]), (1, [])]


def test_a_warm_start_does_not_import_llvmlite(write):
    command = ["-X", "importtime", "-m", "irlink", "run"]
    module = write("a.ll", "define i32 @main() { ret i32 3 }")
    cold, warm = (execute(sys.executable, *command, module) for _ in range(2))
    assert (cold.returncode, warm.returncode) == (3, 3)
    assert "irlink.llvm.orc" in warm.stderr and "llvmlite.binding" not in warm.stderr
