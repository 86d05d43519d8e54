"""A link of QIR, held against the tools that read QIR. A native build gives the right results."""

import ctypes
import itertools
import os
import re
import sys

import pytest

import irlink
from helpers import tools
from helpers.older import complaint, output_of

pytestmark = pytest.mark.filterwarnings("ignore:.*has the profile")
QIR = tools.CASES / "qir"
# pyqir 0.10 and qirrunner 0.7, which can't be installed beside their successors.
QIR_1_TOOLS = tools.ROOT / "build" / "qir-1-tools"
SYNDROMES = [0, 1, 6, 0x35, 0xFFF0, 0x123456789A]

C_DECODER = """
#include <stdio.h>
static const long weights[2][3] = {{3, 5, 7}, {11, 13, 17}};
__attribute__((noinline)) static long sum(const long *values, long count) {
  long total = 0;
  for (const long *at = values; at != values + count; at++) total += *at;
  return total;
}
long decode(long syndrome) {
  long votes[8] = {1, 2, 3, 4, 5, 6, 7, 8}, seen[40] = {0};
  for (long i = 0; i < 8; i++) votes[i] += syndrome >> i & 1;
  seen[syndrome % 40] = weights[syndrome & 1][syndrome % 3];
  return 1000 * __builtin_popcountl(syndrome) + votes[syndrome & 7] + sum(seen, 40 - syndrome % 2);
}
void explain(long syndrome) { printf("%ld", syndrome); }
"""
# qdk's simulator ignores widths and runs phis in turn. It and qir-qis take some tables for labels.
NARROW_DECODER = """
static const signed char steps[2][4] = {{-1, 2, -3, 4}, {5, -6, 7, -128}};
static const double odds[4] = {0.5, 1.5, -2, 8};
__attribute__((noinline)) static int pick(int s) { return s & 1 ? -1 : s % 5 - 3; }
__attribute__((noinline)) static long sparse(long s) {  // its table has a gap
  switch (s & 7) {
    case 0: return 5; case 1: return -9; case 2: return 44; case 3: return 1;
    case 5: return 17; case 6: return 300; default: return s / 3;
  }
}
long decode(long syndrome) {
  int fix = pick(syndrome), hash = syndrome * 2654435761u, a = 1, b = -2, c = fix, first;
  short row[4] = {-5, 300, -7, 9};
  row[syndrome & 3] *= hash;
  for (int i = 0; i < (syndrome & 31); i++) {
    int old = a;
    a = b, b = c, c = old + (syndrome >> i & 1);
    if (!i) first = hash >> 5;
  }
  long total = (syndrome & 31 ? first : hash / 7) + (unsigned char)hash / 3 + row[-fix & 3];
  total += (long)(odds[syndrome & 3] * fix) + steps[syndrome >> 2 & 1][syndrome & 3];
  total += sparse(syndrome);
  return 1000 * total + 100 * (a < b) + 10 * b + c + ((unsigned)hash << 3 >> 9);
}
"""
RUST_DECODER = """#![no_std]
#[panic_handler] fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
static WEIGHTS: [u64; 4] = [3, 5, 7, 11];
#[no_mangle] pub extern "C" fn decode(syndrome: u64) -> u64 {
    let mut votes = [1u64, 2, 3, 4, 5, 6, 7, 8];
    votes[(syndrome >> 4 & 7) as usize] += WEIGHTS[(syndrome & 3) as usize];
    let lowest = syndrome.trailing_zeros().min(9) as u64;
    1000 * syndrome.count_ones() as u64 + votes[(syndrome & 7) as usize] + 100 * lowest
}
"""
QSHARP = """
operation decode(syndrome : Int) : Int { body intrinsic; }
operation Main() : Int[] {
    use q = Qubit();
    X(q);
    let one = MResetZ(q) == One ? 1 | 0;
    [%s]
}
"""


def compiled(language, flag, folder):
    if text := {"C": C_DECODER, "narrow C": NARROW_DECODER}.get(language):
        (source := folder / "decoder.c").write_text(text)
        return tools.compile_to_ir(source, folder, flag, "-g", "-fPIC")
    (source := folder / "decoder.rs").write_text(RUST_DECODER)
    target = folder / "decoder.ll"
    tools.run_tool("rustc", "--crate-type=lib", "--emit=llvm-ir", flag, source, "-o", target)
    return target


@pytest.fixture(scope="module")
def qsharp_kernel():
    qdk = tools.package("qdk")
    qdk.init(target_profile=qdk.TargetProfile.Adaptive_RIF)
    qsharp = tools.package("qdk.qsharp")
    qsharp.eval(QSHARP % ", ".join(f"decode({s} * one)" for s in SYNDROMES))
    return str(qsharp.compile("Main()"))


def python(code, *arguments, path=None):
    """These tools abort on what they can't read, so each gets a process."""
    environment = os.environ | {"PYTHONPATH": str(path)} if path else None
    return tools.execute(sys.executable, "-c", code, *arguments, check=True, env=environment)


PYQIR_AND_RUNNER = """import sys, pyqir, qirrunner
module = pyqir.Module.from_ir(pyqir.Context(), open(sys.argv[1]).read())
assert module.verify() is None and any(map(pyqir.is_entry_point, module.functions))
qirrunner.run(sys.argv[2])
"""
QIR_QIS = """import sys, qir_qis
bitcode = qir_qis.qir_ll_to_bc(open(sys.argv[1]).read())
qir_qis.validate_qir(bitcode)
assert qir_qis.qir_to_qis(bitcode)
"""


def recorded(done):
    return list(map(int, re.findall(r"^OUTPUT\tINT\t(-?\d+)", done.stdout, re.M)))


@pytest.mark.parametrize(
    ("language", "flag", "pointers"),
    [
        ("C", "-O0", "typed"),
        ("C", "-O2", "typed"),
        ("Rust", "-O", "typed"),
        ("narrow C", "-O2", "typed"),
        ("narrow C", "-O0", "opaque"),
        ("C", "-O2", "opaque"),
    ],
)
def test_every_tool_takes_a_qsharp_kernel_with_a_decoder(
    qsharp_kernel, tmp_path, language, flag, pointers
):
    tools.package("qir_qis")
    decoder = compiled(language, flag, tmp_path)
    tools.run_tool(
        "clang-22",
        "-w",
        "-shared",
        "-fPIC",
        "-Wl,--gc-sections",
        "-Wl,--defsym=rust_eh_personality=0",
        decoder,
        "-o",
        tmp_path / "native.so",
    )
    decode = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_long)(
        ("decode", ctypes.CDLL(str(tmp_path / "native.so")))
    )
    expected = list(map(decode, SYNDROMES))
    kernel, program = tmp_path / "kernel.ll", tmp_path / "program.ll"
    kernel.write_text(qsharp_kernel)
    if pointers == "opaque":
        kernel.write_text(tools.run_tool("opt-22", "-S", input=qsharp_kernel).stdout)
    tools.irlink("link", kernel, decoder, "-o", program, check=True)

    assert recorded(python(PYQIR_AND_RUNNER, program, program)) == expected
    assert python(QIR_QIS, program).stderr == ""
    simulate = tools.package("qdk.simulation").run_qir
    assert simulate(program.read_text(), 1, type="cpu") == [expected]
    if pointers == "typed":
        if not QIR_1_TOOLS.is_dir():
            tools.missing(f"pyqir 0.10 and qirrunner 0.7 in {QIR_1_TOOLS}")
        # qirrunner 0.7 has this function of the kernel only under its older name.
        renamed = program.read_text().replace("rt__read_result", "qis__read_result__body")
        (older := tmp_path / "older.ll").write_text(renamed)
        assert recorded(python(PYQIR_AND_RUNNER, program, older, path=QIR_1_TOOLS)) == expected


def kernel_text(body, rest="", profile="adaptive_profile", flags=()):
    nodes = ['i32 1, !"qir_major_version", i32 2', *flags]
    return f"""define i64 @kernel() #0 {{
{body}
  ret i64 0
}}
{rest}
attributes #0 = {{ "entry_point" "qir_profiles"="{profile}" "required_num_qubits"="1" }}
!llvm.module.flags = !{{{", ".join(f"!{number}" for number in range(len(nodes)))}}}
{os.linesep.join(f"!{number} = !{{{node}}}" for number, node in enumerate(nodes))}
""".encode()


def test_an_integer_that_qdk_would_cut_short_gets_a_warning(tmp_path):
    kernel, decoder = tmp_path / "kernel.ll", tmp_path / "decoder.ll"
    kernel.write_bytes(calling("decode"))
    for type_, is_warned in (("i128", True), ("i64", False)):
        decoder.write_text(f"define void @decode() {{\n  mul {type_} 3, 5\n  ret void\n}}\n")
        done = tools.irlink("link", kernel, decoder, "-o", tmp_path / "out.ll", check=True)
        assert ("decoder.ll:2:3: warning: qdk's simulator" in done.stderr) == is_warned


def calling(function, **options):
    return kernel_text(f"  call void @{function}()", f"declare void @{function}()", **options)


def assert_computes_the_same(text, folder):
    """`text` has `@compute`, which hands its results to the runtime."""
    record = "__quantum__rt__int_record_output"
    text += f"\ndeclare void @{record}(i64, ptr)\n"
    runtime = f"""@format = constant [5 x i8] c"%lx\\0A\\00"
    declare i32 @printf(ptr, ...)
    declare i64 @kernel()
    define void @{record}(i64 %x, ptr) {{
      call i32 (ptr, ...) @printf(ptr @format, i64 %x)
      ret void
    }}
    define i32 @main() {{
      call i64 @kernel()
      ret i32 0
    }}"""
    outputs = []
    for version in (22, 14, 20):
        linked = irlink.link([calling("compute"), text.encode()], for_llvm=version)
        if version != 22:
            assert "@llvm." not in str(linked)
            assert not re.search("= bitcast", str(linked))
        assert version != 14 or complaint(str(linked), 14) == ""
        whole = irlink.link([linked, runtime.encode()], for_llvm=22)
        outputs.append(output_of(str(whole), 22, folder).split())
    assert outputs[0]
    assert outputs[1] == outputs[0] == outputs[2]


ONE = ["ctpop", "bswap", "bitreverse"]
WITH_A_FLAG = ["ctlz", "cttz", "abs"]
SUMS = ["uadd", "usub", "sadd", "ssub"]
TWO = ["smin", "smax", "umin", "umax", *(f"{name}.sat" for name in SUMS)]


@pytest.mark.parametrize("bits", [16, 48, 64])
def test_expanded_intrinsics_give_the_same_results(tmp_path, bits):
    t = f"i{bits}"
    x, y = f"{t} %x", f"{t} %y"
    calls = [f"{t} @llvm.{name}.{t}({x})" for name in ONE]
    calls += [f"{t} @llvm.{name}.{t}({x}, i1 false)" for name in WITH_A_FLAG]
    calls += [f"{t} @llvm.{name}.{t}({x}, {y})" for name in TWO]
    calls += [f"{t} @llvm.{name}.{t}({x}, {t} 12345, {y})" for name in ("fshl", "fshr")]
    calls += [f"{t} @llvm.{name}.{t}.{t}({x}, {y})" for name in ("scmp", "ucmp")]
    lines = [f"%r{number} = call {call}" for number, call in enumerate(calls)]
    for number, name in enumerate([*SUMS, "umul", "smul"], len(calls)):
        lines += [
            f"%p{number} = call {{ {t}, i1 }} @llvm.{name}.with.overflow.{t}({x}, {y})",
            f"%v{number} = extractvalue {{ {t}, i1 }} %p{number}, 0",
            f"%o{number} = extractvalue {{ {t}, i1 }} %p{number}, 1",
            f"%r{number} = select i1 %o{number}, {t} 77, {t} %v{number}",
        ]
    for number in range(len(calls) + 6):
        lines.append(f"%w{number} = {'zext' if bits < 64 else 'freeze'} {t} %r{number}")
        lines[-1] += " to i64" if bits < 64 else ""
        lines.append(f"call void @__quantum__rt__int_record_output(i64 %w{number}, ptr null)")
    values = [0, 1, -1, 2, bits, 0x2F50, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1, 2 ** (bits // 2)]
    pairs = (f"call void @all({t} {a}, {t} {b})" for a, b in itertools.product(values, repeat=2))
    text = f"define void @all({x}, {y}) {{\n{os.linesep.join(lines)}\nret void\n}}\n"
    text += f"define void @compute() {{\n{os.linesep.join(pairs)}\nret void\n}}"
    assert_computes_the_same(text, tmp_path)


MEMORY = r"""
#include <math.h>
#include <string.h>
void __quantum__rt__int_record_output(long, char *);
#define RECORD(x) __quantum__rt__int_record_output(x, 0)
struct edge { short from, to; int weight; };
static struct edge edges[3] = {{1, 2, -3}, {4, 5, 600000}, {7, 8, 9}};
static const double odds[2][2] = {{0.5, -1.25}, {-0.0, 8}};
volatile int three = 3;
__attribute__((noinline)) static int *slide(int *row, long by, long count) {
  memmove(row + by, row, count * sizeof(int));
  memmove(row, row + 1, count * sizeof(int));
  return row + 1;
}
void compute(void) {
  int row[30], small[2] = {5, -6};
  memset(row, three, sizeof row);
  for (int i = 0; i < 20; i++) row[i] += i * three;
  int *moved = slide(row, three, 5 * three);
  small[three & 1] += edges[1].weight;
  edges[0] = edges[three - 2];
  for (int i = 0; i < 29; i++) RECORD(moved[i]);
  for (int i = 0; i < three; i++) RECORD(edges[i].weight + edges[i].to + small[i & 1]);
  double odd = odds[0][three & 1];
  RECORD(100 * (fabs(odd) * 3 + fmin(odd, odds[1][1])) + fmax(-odd, NAN));
}
"""


@pytest.mark.parametrize("flag", ["-O0", "-O2"])
def test_memory_as_flat_arrays_gives_the_same_results(write, tmp_path, flag):
    text = tools.compile_to_ir(write("a.c", MEMORY), tmp_path, flag).read_text()
    assert_computes_the_same(re.sub("declare void @__quantum.*", "", text), tmp_path)


@pytest.mark.parametrize("path", sorted(QIR.glob("*.ll")), ids=lambda path: path.stem)
def test_what_a_front_end_wrote_is_left_as_it_is(path):
    assert str(irlink.link([path])) == str(irlink.link([path], for_llvm=22))


BUSY = b"""
declare ptr @__quantum__rt__qubit_allocate()
declare void @__quantum__qis__h__body(ptr)
declare void @elsewhere()
define void @helper() {
entry:
  br label %loop
loop:
  %i = phi i32 [0, %entry], [%next, %loop]
  %next = add i32 %i, 1
  %half = fmul float 1.0, 0.5
  call void @__quantum__qis__h__body(ptr inttoptr (i64 4 to ptr))
  switch i32 %i, label %loop [i32 5, label %done]
done:
  call void @elsewhere()
  ret void
}
"""


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ('i32 5, !"int_computations", !{!"i64"}', '!"int_computations", !{!"i64", !"i32"}}'),
        ('i32 1, !"float_computations", !"f64"', '!"float_computations", !"f64,f32"}'),
        ('i32 1, !"ir_functions", i1 false', '!"ir_functions", i1 true}'),
    ],
)
def test_flags_and_counts_say_what_the_module_now_does(write, given, wanted):
    inputs = (
        write("kernel.ll", calling("helper", flags=[given]).decode()),
        write("b.ll", BUSY.decode()),
    )
    done = tools.irlink("link", *inputs, check=True)
    entry = irlink.parse(done.stdout).function("kernel")
    assert entry.attributes.value('"required_num_qubits"') == "5"
    for flag in (wanted, '"backwards_branching", i2 3', '"multiple_target_branching", i1 true'):
        assert flag in done.stdout
    assert "multiple_return_points" not in done.stdout
    assert "b.ll:15:3: note: it does not allow the call of 'elsewhere'" in done.stderr
    assert "it is raised to 5" in done.stderr


def test_what_the_base_profile_lacks_is_named(write):
    kernel = write("kernel.ll", calling("helper", profile="base_profile").decode())
    done = tools.irlink("link", kernel, write("b.ll", BUSY.decode()), check=True)
    for words in ("a function besides the entry point", "a loop", "'phi', 'add', 'fmul'"):
        assert f"it does not allow {words}" in done.stderr
    assert "backwards_branching" not in done.stdout


def test_an_unused_function_goes_only_if_tools_would_refuse_it():
    library = b"""declare void @puts()
    define void @helper() { ret void }
    define void @spare() { ret void }
    define void @talks() { call void @puts() ret void }"""
    assert {*irlink.link([calling("helper"), library]).symbols} == {"kernel", "helper", "spare"}
    assert "talks" in irlink.link([calling("helper"), library], undefined="talks").symbols


def test_a_long_circuit_keeps_its_gates(tmp_path):
    lines = [
        f"  call void @__quantum__qis__x__body(%Qubit* inttoptr (i64 {n % 2} to %Qubit*))"
        for n in range(101)
    ]
    gates = "\n".join(lines)
    first = "  call void @__quantum__rt__initialize(i8* null)"
    text = (QIR / "qdk-decode.ll").read_text().replace(first, f"{first}\n{gates}")
    decoder = tools.compile_to_ir(QIR / "decoder-popcount.c", tmp_path, "-O2")
    linked = str(irlink.link([text.encode(), decoder]))
    assert complaint(linked, 14) == ""
    assert f"{gates}\n" in linked
    assert "folded" not in linked
    assert str(irlink.link([text.encode()])) == str(irlink.link([text.encode()], for_llvm=22))


def test_a_bitcode_kernel_is_written_as_qir_1(tmp_path):
    tools.run_tool("llvm-as-14", QIR / "qdk-decode.ll", "-o", tmp_path / "kernel.bc")
    linked = tools.irlink("link", tmp_path / "kernel.bc", check=True).stdout
    assert "@__quantum__qis__x__body(%Qubit* null)" in linked
    assert complaint(linked, 14) == ""


@pytest.mark.parametrize("suffix", [".ll", ".bc"])
def test_bitcode_output_is_refused_with_the_way_out(tmp_path, suffix):
    kernel, out = tmp_path / f"kernel{suffix}", tmp_path / "out.bc"
    irlink.read(QIR / "pyqir-0.12-bell.ll").write(kernel)
    done = tools.irlink("link", kernel, "-o", out)
    assert (done.returncode, out.exists()) == (1, False)
    assert "llvm-as-20" in done.stderr
    with pytest.raises(irlink.Error, match="LLVM 20"):
        irlink.link([kernel]).write(out)
    tools.irlink("link", kernel, "--for-llvm", "22", "-o", out, check=True)
    tools.run_tool("llvm-dis-22", out)


def test_every_tool_takes_the_example(tmp_path):
    tools.package("qir_qis")
    example, program = tools.ROOT / "examples" / "qir", tmp_path / "program.ll"
    decoder = tools.compile_to_ir(example / "decoder.c", tmp_path)
    tools.irlink("link", example / "repetition-code.ll", decoder, "-o", program, check=True)
    assert python(PYQIR_AND_RUNNER, program, program).stdout.count("OUTPUT\tRESULT\t1") == 3
    python(QIR_QIS, program)
    shots = tools.package("qdk.simulation").run_qir(program.read_text(), 20, type="cpu")
    assert {str(result) for shot in shots for result in shot} == {"One"}
