"""irlink-llvm-link, held against llvm-link flag by flag and run by wllvm."""

import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest

from helpers.equivalence import differences
from helpers.tools import CASES, execute, package, run_tool, tool

PROGRAMS = Path(sys.executable).parent
OURS = PROGRAMS / "irlink-llvm-link"
SOURCES = {
    "main": """int next(int); static int own(void) { return 1; }
        int count; int main(void) { return next(1) + own() + count; }""",
    "lib": """static int counter = 3; static const int table[2] = {1, 2};
        static int bump(int i) { return counter += table[i]; }
        int other(void) { return 1; }
        __attribute__((weak)) int soft(void) { return 2; }
        int next(int i) { return bump(i) + other() + soft(); }
        int spare(void) { return 7; }""",
    "plugin": """extern int count;
        __attribute__((constructor)) static void add(void) { count += 100; }""",
    "patch": "int other(void) { return 11; }",
    "clash": "double next(double x) { return x; }",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llvm-link")
    for name, source in SOURCES.items():
        (folder / f"{name}.c").write_text(source)
    run_tool("clang-22", "-flto=thin", "-c", *(f"{name}.c" for name in SOURCES), cwd=folder)
    run_tool("llvm-ar-22", "rcs", "lib.a", "lib.o", "plugin.o", cwd=folder)
    run_tool("llvm-lto-22", "-thinlto", "-o", "all", "main.o", "lib.o", cwd=folder)
    (folder / "arguments").write_text("main.o 'lib.o'\n-internalize\n")
    return folder


def as_text(bitcode):
    assert bitcode.startswith(b"BC\xc0\xde")
    return run_tool("llvm-dis-22", input=bitcode, text=False).stdout.decode()


AGREED = [
    "main.o lib.o",
    "main.o lib.a",
    "lib.a main.o -internalize",
    "main.o lib.o --only-needed",
    "main.o lib.a -only-needed -internalize",
    "main.o lib.o -only-needed=true -internalize=0",
    "main.o lib.o -only-needed --only-needed=False",
    "main.o -override=patch.o lib.o",
    "--override patch.o main.o lib.o -o -",
    "main.o lib.o -f --v -suppress-warnings --color -disable-verify",
    "main.o lib.o -disable-lazy-loading --disable-debug-info-type-map -color=false",
    "main.o lib.a -ignore-non-bitcode -preserve-bc-uselistorder -preserve-ll-uselistorder",
    "@arguments",
    "-- main.o lib.o",
    "main.o -import=next:lib.o",
    "lib.o -summary-index=all.thinlto.bc",
    "lib.o -summary-index=lib.o",
    "main.o plugin.o --summary-index all.thinlto.bc --import next:lib.o",
    "main.o -summary-index=all.thinlto.bc -import=next:lib.o -import=bump:lib.o -only-needed",
    "main.o -summary-index=all.thinlto.bc -import=soft:lib.o -import=none:lib.o -import=next:lib.o",
]


@pytest.mark.parametrize("arguments", AGREED)
def test_the_result_is_that_of_llvm_link(built, arguments):
    ours = execute(OURS, *arguments.split(), cwd=built, text=False, check=True)
    theirs = run_tool("llvm-link-22", *arguments.split(), cwd=built, text=False)
    assert differences(as_text(ours.stdout), as_text(theirs.stdout)) == []


def test_every_flag_that_llvm_link_lists_is_tested():
    listed = run_tool("llvm-link-22", "--help").stdout.partition("Link Options:")[2]
    tested = set(re.findall(r"(?<!\S)--?([\w-]+)", " ".join(AGREED)))
    flags = set(re.findall(r"^  --?([\w-]+)", listed, re.M))
    assert "only-needed" in flags and flags <= tested


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "main.o absent.o",
        "lib.o lib.o",
        "main.o -pthread",
        "main.o -oout",
        "main.o -only-needed=no",
        "main.o -summary-index=main.c",
        "main.o -summary-index=all.thinlto.bc -import=next",
    ],
)
def test_what_llvm_link_refuses_is_refused_with_its_status(built, tmp_path, arguments):
    words = [*arguments.split(), "-o", tmp_path / "out"]
    ours = execute(OURS, *words, cwd=built)
    assert (
        ours.returncode == run_tool("llvm-link-22", *words, cwd=built, check=False).returncode == 1
    )
    assert "Traceback" not in ours.stderr and not list(tmp_path.iterdir())


def test_only_dash_s_gives_text_and_dash_d_prints_it_too(built, tmp_path):
    done = execute(OURS, "main.o", "lib.a", "-d", f"-o={tmp_path}/a.ll", cwd=built, check=True)
    assert (tmp_path / "a.ll").read_bytes().startswith(b"BC")
    assert "define dso_local i32 @next" in done.stderr
    execute(OURS, "main.o", "lib.a", "--S", "--o", tmp_path / "b.bc", cwd=built, check=True)
    assert "define dso_local i32 @next" in (tmp_path / "b.bc").read_text()
    for name in ("a.ll", "b.bc"):
        assert run_tool("lli-22", tmp_path / name, check=False).returncode == 109


@pytest.mark.parametrize(("flags", "is_written"), [([], False), (["-f"], True)])
def test_bitcode_goes_to_a_terminal_only_by_force(write, flags, is_written):
    ours, theirs = pty.openpty()
    command = [OURS, write("empty.ll", ""), *flags]
    done = subprocess.run(command, stdout=theirs, stderr=subprocess.PIPE, timeout=60)
    os.write(theirs, b"end")
    assert os.read(ours, 2) == (b"BC" if is_written else b"en")
    assert done.returncode == 0 and (b"terminal" in done.stderr) != is_written
    os.close(ours)
    os.close(theirs)


def test_the_checks_are_on_and_flags_can_come_from_the_environment(built):
    command = [OURS, "main.o", "clash.o", "-S"]
    done = execute(*command, "--color", cwd=built)
    assert done.returncode == 1 and "'next'" in done.stderr and "\x1b[" in done.stderr
    preset = {**os.environ, "IRLINK_LLVM_LINK_FLAGS": "--allow-mismatch -j1"}
    assert "warning:" in execute(*command, cwd=built, env=preset, check=True).stderr
    assert execute(*command, "-suppress-warnings", cwd=built, env=preset, check=True).stderr == ""


def test_device_calls_stay_as_they_are():
    kernel = CASES.parents[1] / "examples/demo/kernel.ll"
    ours = execute(OURS, "-S", kernel, check=True).stdout
    assert differences(ours, run_tool("llvm-link-22", "-S", kernel).stdout) == []


def test_the_version_is_where_a_build_system_looks_for_it():
    for program in (OURS, tool("llvm-link-22")):
        assert re.search(r"LLVM version (\d+)\.", execute(program, "-version").stdout)[1] == "22"


def test_wllvm_extracts_a_whole_program_with_it(built, tmp_path):
    package("wllvm")
    tool("file")
    variables = {
        **os.environ,
        "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
        "LLVM_COMPILER": "clang",
        "LLVM_CC_NAME": tool("clang-22"),
        "LLVM_LINK_NAME": "irlink-llvm-link",
    }

    def wllvm(module, *arguments):
        script = f"import sys, wllvm.{module} as m; sys.exit(m.main())"
        return execute(
            sys.executable, "-c", script, *arguments, cwd=tmp_path, env=variables, check=True
        )

    for name in ("main", "lib", "plugin"):
        wllvm("wllvm", "-c", built / f"{name}.c", "-o", f"{name}.o")
    wllvm("wllvm", "main.o", "lib.o", "plugin.o", "-o", "program")
    assert "remark: Linking in" in wllvm("extractor", "-v", "program").stderr
    assert run_tool("lli-22", tmp_path / "program.bc", check=False).returncode == 109
    assert "extract-bc" in execute(OURS, tmp_path / "program", "-S").stderr
