import ctypes
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from helpers.tools import CASES, compile_to_ir, execute, irlink, run_tool, tool
from irlink.jit.aot.build import build
from irlink.support.options import Options

PROGRAMS = CASES / "programs"
RETURNS_7 = "define i32 @main() { ret i32 7 }"
CALLS_DEVICE = """
declare i32 @decode(i32) "device-call"
define i32 @main() {
  %r = call i32 @decode(i32 1)
  ret i32 %r
}"""
PLAIN_FUNCTION = """
@llvm.global_ctors = appending global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 9, ptr @f, ptr null}]
define void @f() { ret void }"""  # noqa: E501


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    tool("cc")
    monkeypatch.chdir(tmp_path)


def use_linker(name, monkeypatch):
    if name == "lld":
        monkeypatch.setenv("CC", f"{tool('clang-22')} --ld-path={tool('ld.lld-22')}")


def built(*arguments):
    irlink("build", *arguments, "-o", "program", check=True)
    return execute("./program")


def native(write, kind, source="int decode(int x) { return 41 + x; }", folder="."):
    run_tool("cc", "-c", "-fPIC", write("device.c", source), "-o", "device.o")
    if kind == "object":
        return "device.o"
    if kind == "shared":
        os.makedirs(folder, exist_ok=True)
        run_tool("cc", "-shared", "-Wl,-soname,libd.so", "device.o", "-o", f"./{folder}/libd.so")
        return f"{folder}/libd.so"
    run_tool("ar", "rcsT" if kind == "thin" else "rcs", "libd.a", "device.o")
    return "libd.a"


def after_the_backtrace(said):
    """Only the JIT prints one."""
    return "".join(said.partition("error: ")[1:])


def machine_of(path):
    with open(path, "rb") as file:
        return ELFFile(file)["e_machine"]


@pytest.mark.parametrize("name", sorted(each.name for each in PROGRAMS.iterdir()))
def test_a_program_behaves_as_clangs_build_under_both_linkers(name, tmp_path, monkeypatch):
    folder = PROGRAMS / name
    flags = (folder / "flags").read_text().split() if (folder / "flags").exists() else []
    modules = [compile_to_ir(each, tmp_path, *flags) for each in sorted(folder.glob("*.c*"))]
    modules += folder.glob("*.ll")
    fixed = ["-no-pie"] * (name == "nonpic")
    run_tool("clang++-22", "-w", *modules, *fixed, "-lm", "-latomic", "-o", "expected")
    expected = execute("./expected")
    for linker in ("bfd", "lld"):
        use_linker(linker, monkeypatch)
        build(modules, "program", Options())
        got = execute("./program")
        assert (got.returncode, got.stdout) == (expected.returncode, expected.stdout)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_an_object_runs_its_constructors_under_lld(level):
    irlink("build", PROGRAMS / "aot_ctors" / "a.ll", level, "-c", "-o", "a.o", check=True)
    run_tool("clang-22", f"--ld-path={tool('ld.lld-22')}", "a.o", "-o", "program")
    assert execute("./program").returncode == 42


@pytest.mark.parametrize("flag", ["-fno-pic", "-fPIE"])
def test_a_shared_library_is_built_from_ir_that_was_meant_for_a_program(flag, write, tmp_path):
    source = """#include <stdio.h>
        int total; _Thread_local int calls;
        __attribute__((constructor)) static void start(void) { total = 100; }
        int add(int x) { fflush(stdout); return total += x + ++calls; }"""
    module = compile_to_ir(write("a.c", source), tmp_path, flag)
    irlink("build", module, "--shared", "-o", "liba.so", check=True)
    library = ctypes.CDLL(str(tmp_path / "liba.so"))
    assert [library.add(10), library.add(10)] == [111, 123]


def test_assembly_with_absolute_addresses_links(write):
    text = """@seven = global i32 7
        define i32 @main() { %r = call i32 asm "movl seven, $0", "=r"() ret i32 %r }"""
    assert built(write("a.ll", text)).returncode == 7


@pytest.mark.parametrize("code", [None, 0, 2, 9])
def test_a_trap_looks_as_it_does_in_the_jit(write, code):
    text = f"""@text = constant [7 x i8] c"before\\00"
        declare i32 @puts(ptr) declare void @__quantum__qis__trap(i64)
        define i32 @main() {{
          call i32 @puts(ptr @text) call void @__quantum__qis__trap(i64 {code}) ret i32 0 }}"""
    path = write("a.ll", CALLS_DEVICE if code is None else text)
    got, expected = built(path, "--insert-trap"), irlink("run", path, "--insert-trap")
    assert got.returncode == 70 and "trap with code" in got.stderr
    assert (got.stdout, got.stderr) == (expected.stdout, after_the_backtrace(expected.stderr))


@pytest.mark.parametrize("kind", ["shared", "archive", "thin", "object"])
def test_a_stub_never_hides_a_library(write, kind):
    path, library = write("a.ll", CALLS_DEVICE), native(write, kind)
    assert built(path, "--insert-trap", "-O2", "--load", library).returncode == 42
    irlink("link", path, "--insert-trap", "-o", "stubbed.ll", check=True)
    assert built("stubbed.ll", "--load", library).returncode == 42


def test_a_stub_never_hides_the_c_library(write):
    path = write("a.ll", CALLS_DEVICE.replace("decode", "abs"))
    assert built(path, "--insert-trap").returncode == 1


def test_an_objects_stub_traps_until_a_real_definition_is_linked(write):
    irlink("build", write("a.ll", CALLS_DEVICE), "--insert-trap", "-O2", "-c", "-o", "a.o")
    run_tool("cc", "a.o", "-o", "alone")
    run_tool("cc", "a.o", native(write, "object"), "-o", "together")
    assert (execute("./alone").returncode, execute("./together").returncode) == (70, 42)


def test_a_librarys_own_trap_function_is_used(write):
    source = "#include <stdlib.h>\nvoid __quantum__qis__trap(long code) { exit(50 + code); }"
    library = native(write, "shared", source)
    assert built(write("a.ll", CALLS_DEVICE), "--insert-trap", "--load", library).returncode == 52


@pytest.mark.parametrize(("device", "status"), [(-1, 5), (0, 70)])
def test_a_device_pointer_resolves_only_on_the_host(write, device, status):
    text = f"""@five = global i32 5
        @handle = global {{ ptr, i64, i64 }} {{ ptr @five, i64 4, i64 {device} }}
        declare ptr @__irlink_resolve_device_ptr(ptr)
        define i32 @main() {{
          %p = call ptr @__irlink_resolve_device_ptr(ptr @handle)
          %r = load i32, ptr %p
          ret i32 %r }}"""
    path = write("a.ll", text)
    got = built(path)
    assert (got.returncode, got.stderr) == (status, after_the_backtrace(irlink("run", path).stderr))


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_an_undefined_symbol_is_located_and_the_old_output_survives(write, monkeypatch, linker):
    use_linker(linker, monkeypatch)
    old = write("program", "old")
    done = irlink("build", write("a.ll", CALLS_DEVICE), "-o", old)
    assert done.returncode == 1 and "a.ll:4:17: error: undefined symbol 'decode'" in done.stderr
    assert "--insert-trap" in done.stderr
    assert old.read_text() == "old" and sorted(os.listdir()) == ["a.ll", "program"]


def test_with_no_c_compiler_only_objects_are_built(write):
    path, environment = write("a.ll", RETURNS_7), os.environ | {"PATH": "/nonexistent"}
    done = irlink("build", path, "-o", "program", env=environment)
    assert done.returncode == 1 and "no C compiler" in done.stderr
    irlink("build", path, "-c", "-o", "a.o", env=environment, check=True)


@pytest.mark.parametrize(
    ("text", "flags", "complaint"),
    [
        (PLAIN_FUNCTION, [], "does not define 'main'"),
        (RETURNS_7, ["--load", "absent.so"], "cannot find this library"),
        (RETURNS_7, ["--load", "a.ll"], "not a native library"),
        (RETURNS_7, ["--load", "damaged.so"], "damaged"),
        (RETURNS_7, ["--target", "nonsense"], "no back end"),
        (RETURNS_7, ["--cpu", "nonsense"], "not a processor"),
        (RETURNS_7, ["--target", "riscv64-linux-gnu", "--shared"], "cannot link for"),
        ('target triple = "wasm32-unknown-unknown"\n' + RETURNS_7, [], "cannot link for"),
        ('module asm "nonsense"\n' + RETURNS_7, [], "cannot compile"),
    ],
)
def test_what_cannot_be_built_is_refused(write, text, flags, complaint):
    write("damaged.so", b"\x7fELF\x02\x01\x01" + b"\xff" * 20)
    done = irlink("build", write("a.ll", text), *flags, "-o", "program")
    assert done.returncode == 1 and complaint in done.stderr and not os.path.exists("program")


@pytest.mark.parametrize("name", ["-o", "@x", "a 'b\" $(touch z),c", "line\nbreak"])
def test_odd_names_stay_text(write, name):
    symbol = '@"' + "".join(f"\\{byte:02X}" for byte in name.encode().lstrip(b"@")) + '"'
    write("d.ll", f"define i32 {symbol}(i32 %x) {{ ret i32 42 }}")
    write(f"{name}.ll", CALLS_DEVICE.replace("@decode", symbol))
    os.mkdir(name)
    irlink("build", "d.ll", "--shared", f"--output={name}/lib.so", check=True)
    flags = ["--insert-trap", f"--load={name}/lib.so", f"--output={name}/program"]
    irlink("build", *flags, "--", f"{name}.ll", check=True)
    assert execute(Path(name, "program").resolve(), cwd="/").returncode == 42
    assert sorted(os.listdir()) == sorted(["d.ll", f"{name}.ll", name])


def test_a_library_is_found_again_from_any_folder(write):
    library = native(write, "shared", folder="with, comma")
    built(write("a.ll", CALLS_DEVICE), "--load", library)
    assert execute(Path("program").resolve(), cwd="/").returncode == 42


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_file_and_no_process(write, tmp_path, number):
    script = f"""#!/bin/sh
        case "$1" in -print*) exec {shutil.which("cc")} "$@";; esac
        touch "$TMPDIR/litter"; sleep 600 & echo $! > started; mv started pid; wait"""
    write("slow-cc", script).chmod(0o755)
    os.mkdir("scratch")
    command = [sys.executable, "-P", "-m", "irlink", "build", write("a.ll", RETURNS_7), "-o", "out"]
    environment = os.environ | {"CC": "./slow-cc", "TMPDIR": str(tmp_path / "scratch")}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as process:
        while not os.path.exists("pid") and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(number)
        assert (process.communicate()[1], process.returncode) == (b"", 128 + number)
    assert sorted(os.listdir()) == ["a.ll", "pid", "scratch", "slow-cc"]
    assert os.listdir("scratch") == []
    assert any(has_ended(Path("pid").read_text().strip()) or time.sleep(0.1) for _ in range(100))


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except OSError:
        return True


@pytest.mark.parametrize(
    ("triple", "machine"),
    [
        ("aarch64-unknown-linux-gnu", "EM_AARCH64"),
        ("riscv64-unknown-linux-gnu", "EM_RISCV"),
        ("i686-unknown-linux-gnu", "EM_386"),
    ],
)
def test_an_object_for_another_target_links_with_lld(write, triple, machine):
    path = write("a.ll", CALLS_DEVICE + PLAIN_FUNCTION)
    irlink("build", path, "--insert-trap", "--target", triple, "-o", "a.o", check=True)
    run_tool("ld.lld-22", "-shared", "a.o", "-o", "a.so")
    assert machine_of("a.so") == machine
    assert ".init_array" in run_tool("llvm-readelf-22", "-S", "a.so").stdout


@pytest.mark.parametrize(
    ("triple", "format_"),
    [
        ("wasm32-unknown-unknown", "WASM"),
        ("arm64-apple-macosx14", "Mach-O arm64"),
        ("x86_64-pc-windows-msvc", "COFF-x86-64"),
        ("amdgcn-amd-amdhsa", "elf64-amdgpu"),
    ],
)
def test_other_object_formats_are_written(write, triple, format_):
    path = write("a.ll", CALLS_DEVICE)
    irlink("build", path, "--insert-trap", "--target", triple, "-c", "-o", "a.o", check=True)
    assert f"Format: {format_}" in run_tool("llvm-readobj-22", "a.o").stdout


def test_assembly_is_chosen_by_the_suffix(write):
    irlink("build", write("a.ll", RETURNS_7), "-o", "a.s", check=True)
    run_tool("cc", "a.s", "-o", "program")
    assert execute("./program").returncode == 7


def test_ir_for_one_target_is_not_compiled_for_another_in_silence(write, tmp_path):
    module = compile_to_ir(write("a.c", "long f(long x) { return x + 1; }"), tmp_path)
    done = irlink("build", module, "--target", "riscv64-linux-gnu", "-o", "a.o", check=True)
    assert "warning: this module is for" in done.stderr and machine_of("a.o") == "EM_RISCV"
    done = irlink("build", module, "--target", "wasm32", "-o", "b.o")
    assert done.returncode == 1 and "pointer size" in done.stderr


def test_ptx_is_accepted_by_ptxas(write):
    text = """declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
        declare float @scale(float) "device-call"
        define ptx_kernel void @kernel(ptr %data) {
          %i = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
          %at = getelementptr float, ptr %data, i32 %i
          %x = load float, ptr %at
          %y = call float @scale(float %x)
          store float %y, ptr %at
          ret void }"""
    flags = ["--insert-trap", "--target", "nvptx64-nvidia-cuda", "--cpu", "sm_80"]
    irlink("build", write("k.ll", text), *flags, "-o", "k.ptx", check=True)
    assert ".entry kernel" in Path("k.ptx").read_text()
    assert ".target sm_80" in Path("k.ptx").read_text()
    if not shutil.which("ptxas"):
        pytest.skip("needs CUDA's ptxas")
    run_tool("ptxas", "-arch=sm_80", "k.ptx", "-o", "k.cubin")


READS_SHARED_MEMORY = """target triple = "nvptx64-nvidia-cuda"
@tile = addrspace(3) global [4 x float] undef
define float @first(ptr %p) #1 { %x = load float, ptr %p  ret float %x }
define ptx_kernel void @kernel(ptr %out) #0 {
  %x = call float @first(ptr addrspacecast (ptr addrspace(3) @tile to ptr))
  store float %x, ptr %out
  ret void
}
attributes #0 = { noinline optnone }
"""


@pytest.mark.parametrize("pipeline", ["specialize", "specialize,default<O3>"])
def test_a_clone_of_unoptimised_code_reads_shared_memory_as_such(write, pipeline):
    path = write("k.ll", READS_SHARED_MEMORY.replace("#1", "#0"))
    irlink("build", path, "-p", pipeline, "-o", "k.ptx", check=True)
    assert "ld.shared" in Path("k.ptx").read_text()


def test_noinline_alone_is_not_taken_for_unoptimised(write):
    cast = "%p = addrspacecast ptr addrspace(3) @tile to ptr"
    path = write("k.ll", READS_SHARED_MEMORY.replace("%p) #1 {", f"%q) noinline {{ {cast}"))
    irlink("build", path, "-o", "k.ptx", check=True)
    assert "ld.shared" in Path("k.ptx").read_text()


def test_a_trap_in_a_clone_names_the_original(write):
    text = """define void @f(i32 %n) { unreachable }
        define i32 @main() { call void @f(i32 1) ret i32 0 }"""
    assert "unreachable code was run in 'f'\n" in built(write("a.ll", text), "-p=specialize").stderr


@pytest.mark.parametrize("linker", ["bfd", "lld"])
@pytest.mark.parametrize("flag", ["-static", "-static-pie", "-static-libstdc++"])
def test_the_systems_libraries_can_be_linked_statically(write, tmp_path, monkeypatch, flag, linker):
    source = """extern "C" double cbrt(double);
        int main(int n, char **) {
          try { throw cbrt(343. * n); } catch (double x) { return x + .5; } }"""
    module = compile_to_ir(write("a.cpp", source), tmp_path)
    use_linker(linker, monkeypatch)
    monkeypatch.setenv("LDFLAGS", flag)
    assert built(module).returncode == 7
    needed = run_tool("llvm-readelf-22", "-d", "program").stdout
    assert "libstdc++" not in needed and ("libm.so" in needed) == (flag == "-static-libstdc++")


def test_a_static_link_finds_an_archive_by_name_and_no_stub_hides_libc(write, monkeypatch):
    native(write, "shared"), native(write, "archive")
    monkeypatch.setenv("LD_LIBRARY_PATH", os.getcwd())
    monkeypatch.setenv("LDFLAGS", "-static")
    assert built(write("a.ll", CALLS_DEVICE), "--load", "d").returncode == 42
    path = write("b.ll", CALLS_DEVICE.replace("decode", "abs"))
    assert built(path, "--insert-trap").returncode == 1
