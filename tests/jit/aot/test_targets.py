"""`irlink build` makes code for the machine that llc and clang make it for."""

import re
from pathlib import Path

import pytest

from helpers.tools import compile_to_ir, execute, irlink, run_tool
from irlink.jit.aot.build import build
from irlink.jit.aot.processors import Request
from irlink.llvm import codegen
from irlink.support.diagnostics import Error
from irlink.support.options import Options

SQUARE = """target triple = "x86_64-unknown-linux-gnu"
define void @square(ptr %p) #0 {
  %v = load <8 x i32>, ptr %p
  %w = mul <8 x i32> %v, %v
  store <8 x i32> %w, ptr %p
  ret void
}
attributes #0 = { nounwind }"""
CLANGS_SQUARE = SQUARE.replace("nounwind", '"target-cpu"="x86-64" "target-features"="+sse2"')
SUM = """define double @sum(double %x, double %y) { %z = fadd double %x, %y ret double %z }"""
KERNEL = """target triple = "nvptx64-nvidia-cuda"
define ptx_kernel void @old() "target-cpu"="sm_70" "target-features"="+ptx63,+sm_70" { ret void }
define ptx_kernel void @new() "target-cpu"="sm_86" "target-features"="+ptx80,+sm_86" { ret void }"""


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def code(path):
    """Instructions and relocations, without the line that names the file."""
    return run_tool("llvm-objdump-22", "-dr", path).stdout.partition("file format")[2]


def described(path):
    """What a linker holds against other objects: the ABI, the processor and where data lies."""
    said = run_tool("llvm-readelf-22", "--file-header", "--arch-specific", "--relocs", path).stdout
    facts = re.findall(
        r"Flags:.*|\bR_\w+|TagName: (?:CPU_arch|FP_arch|ABI_VFP_args|arch)\n.*", said
    )
    symbols = run_tool("llvm-objdump-22", "-t", path).stdout
    return {*facts, *re.findall(r" O (\.l?bss)\S*\s.* (\w+)$", symbols, re.MULTILINE)}


@pytest.mark.parametrize("text", [SQUARE, CLANGS_SQUARE], ids=["bare", "clang's"])
@pytest.mark.parametrize(
    ("ours", "llcs"),
    [
        ([], []),
        (["--cpu", "x86-64-v3"], ["-mcpu=x86-64-v3"]),
        (["--features", "avx2"], ["-mattr=+avx2"]),
        (["--features", "+avx2", "--features=-avx"], ["-mattr=+avx2,-avx"]),
    ],
)
def test_the_processor_is_llcs(write, text, ours, llcs):
    done = irlink("build", write("a.ll", text), *ours, "-c", "-o", "a.o", check=True)
    run_tool("llc-22", "a.ll", *llcs, "-O1", "-filetype=obj", "-o", "b.o")
    assert code("a.o") == code("b.o")
    assert ("does not apply" in done.stderr) == ("--cpu" in ours and text == CLANGS_SQUARE)


@pytest.mark.parametrize("text", [SQUARE, CLANGS_SQUARE], ids=["bare", "clang's"])
def test_native_is_this_processor(write, text):
    build([write("a.ll", text)], "a.o", Options(), "object", request=Request(cpu="native"))
    assert ("%ymm" in code("a.o")) == ("+avx2" in codegen.host().features)


@pytest.mark.parametrize(
    "flags",
    [
        "x86_64-linux-gnu -fPIC -mcmodel=medium",
        "x86_64-linux-gnu -fPIC -mcmodel=large",
        "x86_64-linux-gnu -fno-pic -mcmodel=kernel",
        "x86_64-linux-gnux32 -fPIC",
        "aarch64-linux-gnu -fPIC",
        "aarch64-linux-gnu -fno-pic -mcmodel=large",
        "aarch64-none-elf -mcmodel=large",
        "riscv64-linux-gnu -fPIC",
        "riscv64-linux-gnu -fPIC -march=rv64imac -mabi=lp64",
        "riscv64-none-elf -march=rv64gc -mabi=lp64f -mcmodel=medany",
        "riscv32-none-elf -march=rv32ec -mabi=ilp32e",
        "armv7-linux-gnueabihf -fPIC",
        "armv7-linux-gnueabi -fPIC -mfloat-abi=softfp",
        "thumbv7em-none-eabi -mcpu=cortex-m4 -mfloat-abi=hard",
        "thumbv6m-none-eabi",
        "powerpc64le-linux-gnu -fPIC",
        "powerpc64-linux-gnu -fPIC -mabi=elfv2",
        "loongarch64-linux-gnu -fPIC",
        "s390x-linux-gnu -fPIC",
    ],
)
def test_an_object_has_the_abi_and_the_code_model_of_clangs(write, tmp_path, flags):
    source = """extern int outside; int few[4], many[100000]; double g(double);
        double f(int i, double x) { return g(x + few[i] + many[i] + outside) + 1; }"""
    flags = ["-O1", "-target", *flags.split()]
    module = compile_to_ir(write("a.c", source), tmp_path, *flags)
    run_tool("clang-22", *flags, "-c", "a.c", "-o", "b.o")
    build([module], "a.o", Options(), "object")
    assert described("a.o") == described("b.o")


@pytest.mark.parametrize(
    ("triple", "flag", "instruction"),
    [
        ("riscv64-linux-gnu", "", "fadd.d\tfa0, fa0, fa1"),
        ("riscv64-linux-gnu", "lp64", "fmv.x.d\ta0"),
        ("riscv32-none-elf", "ilp32d", "fadd.d\tfa0, fa0, fa1"),
        ("arm-linux-gnueabihf", "", "vadd.f64\td0, d0, d1"),
    ],
)
def test_a_function_with_no_attributes_keeps_to_the_abi(write, triple, flag, instruction):
    flags = f'!llvm.module.flags = !{{!0}} !0 = !{{i32 1, !"target-abi", !"{flag}"}}'
    path = write("a.ll", f'target triple = "{triple}"\n{SUM}\n{flags if flag else ""}')
    build([path], "a.s", Options(), "assembly")
    assert instruction in Path("a.s").read_text()


def test_one_functions_features_are_not_lent_to_the_others(write):
    text = """target triple = "riscv64-none-elf"
        define void @fancy() "target-features"="+m,+zbb" { ret void }
        define void @plain() "target-features"="+m" { ret void }
        define i64 @bare(i64 %x) { %n = call i64 @llvm.ctpop.i64(i64 %x) ret i64 %n }"""
    build([write("a.ll", text)], "a.s", Options(), "assembly")
    assert "mul" in Path("a.s").read_text() and "cpop" not in Path("a.s").read_text()


def test_gigabytes_of_data_link_under_the_medium_code_model(write, tmp_path):
    source = """static char a[3UL << 29], b[3UL << 29], c[3UL << 29]; volatile int at;
        int main(void) { a[at] = 1, b[at] = 2, c[at] = 4; return a[at] + b[at] + c[at]; }"""
    module = compile_to_ir(write("a.c", source), tmp_path, "-mcmodel=medium")
    irlink("build", module, "-o", "program", check=True)
    assert execute("./program").returncode == 7


@pytest.mark.parametrize(
    ("request_", "version", "cpu"),
    [
        (Request(), "8.0", "sm_86"),
        (Request(cpu="sm_86"), "8.0", "sm_86"),
        (Request(cpu="sm_75"), "8.0", "sm_75"),
        (Request(cpu="sm_100"), "8.6", "sm_100"),
        (Request(features=["+ptx78"]), "7.8", "sm_86"),
    ],
)
def test_ptx_has_the_inputs_version_if_the_processor_allows(write, request_, version, cpu):
    build([write("k.ll", KERNEL)], "k.ptx", Options(), "assembly", request=request_)
    assert f".version {version}\n.target {cpu}\n" in Path("k.ptx").read_text()


def test_all_of_an_amd_object_is_for_the_named_processor(write):
    text = 'target triple = "amdgcn-amd-amdhsa"\n' + SUM.replace("{", '"target-cpu"="gfx900" {')
    build([write("a.ll", text)], "a.o", Options(), "object", request=Request(cpu="gfx1100"))
    write("b.ll", text.replace("gfx900", "gfx1100"))
    run_tool("llc-22", "b.ll", "-mcpu=gfx1100", "-O1", "-filetype=obj", "-o", "b.o")
    assert code("a.o") == code("b.o")


@pytest.mark.parametrize(
    ("request_", "complaint"),
    [
        (Request(features=["+nonsense"]), "'\\+nonsense' is not a feature"),
        (Request(cpu="native"), "this machine's processor"),
        (Request(features=["-d"]), "for the ABI 'lp64d'"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(write, request_, complaint):
    flags = '!llvm.module.flags = !{!0} !0 = !{i32 1, !"target-abi", !"lp64d"}'
    path = write("a.ll", f'target triple = "riscv64-linux-gnu"\n{SUM}\n{flags}')
    with pytest.raises(Error, match=complaint):
        build([path], "a.o", Options(), "object", request=request_)


def test_a_packed_kernel_names_no_processor(write):
    path = write("a.ll", "define void @k(ptr, ptr, ptr, ptr, ptr) { ret void }")
    irlink("pack", path, "--entry", "k", "-p", "default<O3>", "-o", "k.irx", check=True)
    assert b"@k(" in Path("k.irx").read_bytes() and b'"target-' not in Path("k.irx").read_bytes()
