"""`--for-llvm N`: what an older LLVM parses, but its back end can't compile or compiles wrongly."""

import itertools
import re

import pytest

import irlink
from helpers import tools
from helpers.older import VERSIONS, lowered, output_of

OLDER = [14, *VERSIONS]
X86, I686, ARM, RISCV = (f"{name}-linux-gnu" for name in ("x86_64", "i686", "aarch64", "riscv64"))
NVPTX, AMDGPU, WASM = "nvptx64-nvidia-cuda", "amdgcn-amd-amdhsa", "wasm32-unknown-unknown"
OPTIONS = {
    I686: ["-mcpu=pentium4"],
    NVPTX: ["-mcpu=sm_75", "-mattr=+ptx73"],
    AMDGPU: ["-mcpu=gfx906"],
    RISCV: ["-mattr=+m,+f,+d"],
}


def module(triple, type_, *instructions):
    """Each instruction may use `%x` and `%y` of that type, and gives a result that is stored."""
    lines = [f"%{name} = load volatile {type_}, ptr %p" for name in "xy"]
    for number, (result, instruction) in enumerate(instructions):
        lines += [f"%r{number} = {instruction}", f"store volatile {result} %r{number}, ptr %p"]
    body = "\n".join(lines)
    text = f'target triple = "{triple}"\ndefine void @f(ptr %p, i32 %n) {{\n{body}\nret void\n}}\n'
    return tools.run_tool("opt-22", "-S", input=text).stdout


def call(result, name, *arguments):
    return result, f"call {result} @llvm.{name}({', '.join(arguments)})"


def assembly(text, triple, version):
    return tools.run_tool(f"llc-{version}", *OPTIONS.get(triple, ()), input=text).stdout


@pytest.mark.parametrize("triple", [X86, I686, ARM, RISCV, NVPTX, AMDGPU])
def test_extremes_and_canonical_forms_compile(triple):
    for type_ in ("double", "<4 x float>"):
        x, y = f"{type_} %x", f"{type_} %y"
        calls = [call(type_, name, x, y) for name in ("maximum", "minimum", "minimumnum")]
        calls.append(call(type_, "canonicalize", x))
        if type_ != "double":
            calls.append(call("float", "vector.reduce.fmaximum", x))
        text = module(triple, type_, *calls)
        for version in OLDER:
            assert "llvm." not in assembly(lowered(text, version), triple, version)


def test_they_compute_what_llvm_22_does(tmp_path):
    source = tmp_path / "extremes.c"
    source.write_text("""#include <stdio.h>
typedef double pair __attribute__((ext_vector_type(2)));
volatile double v[] = {0.0, -0.0, 1.5, -2, __builtin_inf(), __builtin_nan(""), __builtin_nans("")};
static void show(double x) { x == x ? printf("%a ", x) : printf("nan "); }
int main(void) {
  for (int i = 0; i < 7; i++) {
    printf("%d ", __builtin_issignaling(__builtin_canonicalize(v[i])));
    show(__builtin_canonicalize(v[i]));
    for (int j = 0; j < 7; j++) {
      show(__builtin_elementwise_maximum(v[i], v[j]));
      show(__builtin_elementwise_minimum(v[i], v[j]));
      show(__builtin_reduce_maximum((pair){v[i], v[j]}));
      show(__builtin_reduce_minimum((pair){v[i], v[j]}));
    }
  }
}""")
    text = tools.compile_to_ir(source, tmp_path, "-O1", "-fPIC").read_text()
    expected = output_of(text, 22, tmp_path)
    assert "-0x0p+0" in expected
    for version in (14, 19):
        assert output_of(lowered(text, version), version, tmp_path) == expected


def test_a_half_is_rounded_and_scaled_as_a_float():
    calls = [call("i64", name, "half %x") for name in ("lround", "llrint")]
    text = module(ARM, "half", *calls, call("half", "ldexp", "half %x", "i32 %n"))
    for version in OLDER:
        assert "ldexpf" in assembly(lowered(text, version), ARM, version)


def test_a_checked_product_needs_no_more_than_libgcc(tmp_path):
    source, program = tmp_path / "product.c", tmp_path / "product"
    source.write_text("""#include <stdio.h>
#define ONE ((__int128)1)
volatile __int128 v[] = {0, -1, 3, ONE << 63, -(ONE << 64), ONE << 64, ONE << 127};
int main(void) {
  for (int i = 0; i < 49; i++) {
    __int128 product;
    int overflows = __builtin_mul_overflow(v[i / 7], v[i % 7], &product);
    printf("%d %lx %lx\\n", overflows, (long)(product >> 64), (long)product);
  }
}""")
    tools.run_tool("clang-22", source, "-o", program)
    expected = tools.run_tool(str(program)).stdout
    text = tools.compile_to_ir(source, tmp_path, "-O1", f"--target={ARM}").read_text()
    for version in (14, 19):
        flags = ["-relocation-model=pic", "-filetype=obj", "-o", f"{program}.o"]
        tools.run_tool(f"llc-{version}", *flags, input=lowered(text, version))
        tools.run_tool("aarch64-linux-gnu-gcc", "-static", f"{program}.o", "-o", program)
        assert tools.run_tool("qemu-aarch64", program).stdout == expected


@pytest.mark.parametrize("threads", ["", ",+atomics"])
def test_webassembly_returns_wide_results_in_memory_and_has_thread_locals(threads):
    text = f"""target triple = "{WASM}"
@count = thread_local global i128 0
define i128 @f(i128 %x) "target-features"="+bulk-memory,+multivalue{threads}" {{
  %y = load i128, ptr @count
  %q = sdiv i128 %x, %y
  ret i128 %q
}}
"""

    def facts(code):
        return re.search(r"\.functype\tf .*", code)[0], "drop" in code, "__tls_base" in code

    expected = facts(assembly(text, WASM, 22))
    for version in OLDER:
        assert facts(assembly(lowered(text, version), WASM, version)) == expected


def test_cudas_barriers_are_the_same_instructions():
    barrier = "call void @llvm.nvvm.barrier.cta.sync"
    votes = [
        call(result, f"nvvm.barrier.cta.red.{name}.aligned.all", "i32 0", "i1 %x")
        for result, name in (("i32", "popc"), ("i1", "and"), ("i1", "or"))
    ]
    others = f"""add i32 %n, 1
{barrier}.aligned.count(i32 1, i32 32)
{barrier}.all(i32 2)
{barrier}.count(i32 3, i32 64)"""
    text = module(NVPTX, "i1", *votes, ("i32", others))

    def barriers(code):
        return [(line.split()[0], line.count(",")) for line in re.findall(r"\tbar.*", code)]

    expected = barriers(assembly(text, NVPTX, 22))
    assert len(expected) == 6
    for version in OLDER:
        assert barriers(assembly(lowered(text, version), NVPTX, version)) == expected


def test_amdgpu_scales_with_its_own_instruction():
    text = module(AMDGPU, "float", call("float", "ldexp", "float %x", "i32 %n"))
    for version in OLDER:
        assert "v_ldexp_f32" in assembly(lowered(text, version), AMDGPU, version)


BFLOAT_SUM = ("bfloat", ("bfloat", "fadd bfloat %x, %y"))
# The first version to compile it, a target, the operands' type, and the instruction.
REFUSED = [
    (20, NVPTX, "i32", ("i32", "add i32 %x, %y\nfence seq_cst")),
    (20, NVPTX, "i32", ("i32", "load atomic i32, ptr %p acquire, align 4")),
    (20, NVPTX, "float", call("float", "exp2", "float %x")),
    (20, AMDGPU, "float", call("i64", "lround", "float %x")),
    (19, NVPTX, "float", call("float", "ldexp", "float %x", "i32 %n")),
    (19, NVPTX, "i32", ("ptr", "alloca i8, i32 %x")),
    (19, NVPTX, "i128", ("i128", "sdiv i128 %x, %y")),
    (19, AMDGPU, "i128", ("float", "uitofp i128 %x to float")),
    (19, ARM, *BFLOAT_SUM),
    (18, RISCV, *BFLOAT_SUM),
    (17, NVPTX, *BFLOAT_SUM),
    (17, X86, "<2 x bfloat>", ("<2 x bfloat>", "fadd <2 x bfloat> %x, %y")),
    (16, AMDGPU, *BFLOAT_SUM),
    (16, X86, "i256", ("i256", "udiv i256 %x, %y")),
    (16, X86, "double", ("i200", "fptosi double %x to i200")),
    (16, I686, "i128", ("i128", "srem i128 %x, %y")),
]


@pytest.mark.parametrize(("since", "triple", "type_", "instruction"), REFUSED)
def test_what_a_back_end_has_no_code_for_is_refused(since, triple, type_, instruction):
    text = module(triple, type_, instruction)
    with pytest.raises(irlink.Error, match=f"needs --for-llvm {since}"):
        lowered(text, since - 1)
    first = next(itertools.dropwhile(since.__gt__, [*OLDER, 22]))
    assert not re.search(r"__u?(div|mod)[te]i", assembly(lowered(text, first), triple, first))
