"""`--bridge-callables`: adapters are built natively and run, or refused with a reason."""

import pytest

from helpers.tools import CASES, compile_to_ir, execute, irlink, run_tool
from irlink import link

FOLDER = CASES / "callable"
PAIR = "{ ptr, ptr }"


def bridged_output(folder, *inputs):
    linked = folder / "linked.ll"
    irlink("link", "--bridge-callables", "--verify-output", *inputs, "-o", linked, check=True)
    run_tool("clang++-22", "-w", "-O1", linked, "-o", folder / "program")
    return execute(folder / "program", check=True).stdout


def kernel(name, parameters, result, arguments):
    """A kernel that returns what its pair, `%f`, returns."""
    call = f"call {result} %code({PAIR} %f{', ' * bool(arguments)}{arguments})"
    end = f"{call}\n  ret void" if result == "void" else f"%r = {call}\n  ret {result} %r"
    first = f"%code = extractvalue {PAIR} %f, 0"
    return f"define {result} @{name}({parameters}) {{\n  {first}\n  {end}\n}}\n"


@pytest.mark.parametrize(("user", "flag"), [("user", "-O2"), ("user-inline", "-g")])
def test_callables_from_libraries_reach_a_kernel(user, flag, tmp_path):
    inputs = [compile_to_ir(FOLDER / f"{stem}.cpp", tmp_path, flag) for stem in (user, "lib")]
    inputs.append(FOLDER / "device.ll")
    refused = irlink("run", *inputs)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "note: this looks like a callable; --bridge-callables converts it" in refused.stderr
    expected = (FOLDER / "expected.txt").read_text()
    assert bridged_output(tmp_path, *inputs) == expected
    done = irlink("run", "--bridge-callables", *reversed(inputs))
    assert (done.stdout, done.stderr) == (expected, "")


HOST = """
#include <cstdio>
#include <functional>
struct Small { long a, b; };
using Mixed = std::function<double(bool, signed char, float, long&, const char*)>;
double mixed(int, const Mixed&, double);
bool plain(bool (*)(unsigned char, short, long double));
int& refers(std::function<int&(int&)>, int&);
long both(Small, std::function<long(long)>&&, long (&)(long));
void empty(const std::function<void()>&);
struct Device { int id; template <class T> T apply(T (*)(T, void (*)(int))) const; };
static long twice(long x) { return 2 * x; }
int main() {
  double scale = 0.5;
  std::printf("%g\\n", mixed(7, [=](bool b, signed char c, float f, long& l, const char* s) {
    return b + c + f * scale + l + (s == nullptr); }, 1.0));
  auto* indirect = &plain;
  std::printf("%d\\n", indirect([](unsigned char c, short s, long double d) {
    return c == 200 && s == -3 && d == 2; }));
  int n = 1;
  refers([](int& x) -> int& { return x; }, n) = 9;
  std::printf("%d %ld\\n", n, both({1, 2}, [](long x) { return x + 1; }, twice));
  std::printf("%g\\n", Device{}.apply<float>([](float x, void (*)(int)) { return x * 3; }));
  try { empty({}); } catch (const std::bad_function_call&) { std::puts("empty"); }
}
"""
DEVICE = [
    "@forty = global i64 40\n",
    kernel(
        "_Z5mixediRKSt8functionIFdbafRlPKcEEd",
        f"i32, {PAIR} %f, double",
        *("double", "i1 true, i8 -2, float 5.0, ptr @forty, ptr null"),
    ),
    kernel(
        "_Z5plainPFbhseE", f"{PAIR} %f", "i1", "i8 200, i16 -3, x86_fp80 0xK40008000000000000000"
    ),
    kernel("_Z6refersSt8functionIFRiS0_EES0_", f"{PAIR} %f, ptr %n", "ptr", "ptr %n"),
    kernel("apply", f"{PAIR} %f, i64 %x", "i64", "i64 %x"),
    f"""define i64 @_Z4both5SmallOSt8functionIFllEERS1_(i64 %a, i64 %b, {PAIR} %f, {PAIR} %g) {{
      %x = call i64 @apply({PAIR} %f, i64 %b)
      %y = call i64 @apply({PAIR} %g, i64 %x)
      ret i64 %y
    }}\n""",
    kernel("_Z5emptyRKSt8functionIFvvEE", f"{PAIR} %f", "void", ""),
    kernel(
        "_ZNK6Device5applyIfEET_PFS1_S1_PFviEE", f"ptr, {PAIR} %f", "float", "float 1.5, ptr null"
    ),
]


def test_scalars_pointers_and_references_arrive(write, tmp_path):
    host = compile_to_ir(write("host.cpp", HOST), tmp_path)
    device = write("device.ll", "".join(DEVICE))
    assert bridged_output(tmp_path, host, device) == "42.5\n1\n9 6\n4.5\nempty\n"


def test_inputs_that_share_a_kernel_agree_on_its_address(write, tmp_path):
    head = "int k(int (*)(int)); void* theirs();\n"
    main = 'int main() { __builtin_printf("%d", theirs() == (void*)k); }'
    other = "void* theirs() { return (void*)k; }"
    hosts = [
        compile_to_ir(write(n, head + s), tmp_path) for n, s in (("a.cc", main), ("b.cc", other))
    ]
    device = write("device.ll", kernel("_Z1kPFiiE", f"{PAIR} %f", "i32", "i32 1"))
    assert bridged_output(tmp_path, *hosts, device) == "1"


INT_FUNCTION = "_Z1kRKSt8functionIFviEE"


SPILL = f"%m = alloca {PAIR} store {PAIR} %f, ptr %m"


def host_of(name):
    return f"declare void @{name}(ptr) define void @u() {{ call void @{name}(ptr null) ret void }}"


def calling(arguments, pair="%f"):
    return f"%code = extractvalue {PAIR} {pair}, 0\n call void %code({PAIR} {pair}{arguments})"


@pytest.mark.parametrize(
    ("name", "extra", "body", "reason"),
    [
        ("k", "", "", "not a mangled C++ name"),
        ("_Z1kR7qvector", "", "", "'qvector&' is neither a std::function nor a function pointer"),
        ("_Z1kPSt8functionIFviEE", "", "", "is neither a std::function nor a function pointer"),
        ("_Z1kRKSt8functionIFv7qvectorEE", "", "", "takes 'qvector' by value"),
        ("_Z1kPF7qvectorvE", "", "", "returns 'qvector' by value"),
        ("_Z1kPFvM1SiE", "", "", "takes 'int S::*' by value"),
        ("_Z1kPFvizE", "", "", "is variadic"),
        ("_Z1kRKNSt3__18functionIFviEEE", "", "", "libc++"),
        ("_Z1kiPFviE", "", "", "not those that its name lists"),
        (INT_FUNCTION, ", i32", "", "more than the callable differs"),
        (INT_FUNCTION, "", calling(", double 1.0"), "does not fit"),
        (INT_FUNCTION, "", calling(", i32 1, i32 2"), "the number of arguments differs"),
        (INT_FUNCTION, "", f"call void @helper({PAIR} %f)", "does not fit"),
        (
            INT_FUNCTION,
            "",
            f"%m = alloca {PAIR} store {PAIR} %f, ptr %m %g = load {PAIR}, ptr %m "
            + calling(", i64 1", "%g"),
            "does not fit",
        ),
        (INT_FUNCTION, "", f"store {PAIR} %f, ptr @kept", "may not outlive the call"),
        (
            INT_FUNCTION,
            "",
            f"%slot = getelementptr {PAIR}, ptr @kept, i64 0 store {PAIR} %f, ptr %slot",
            "may not outlive the call",
        ),
        (
            INT_FUNCTION,
            "",
            f"%out = load ptr, ptr @kept store {PAIR} %f, ptr %out",
            "may not outlive the call",
        ),
        (
            INT_FUNCTION,
            "",
            f"{SPILL} call void @llvm.memcpy.p0.p0.i64(ptr @kept, ptr %m, i64 16, i1 false)",
            "may not outlive the call",
        ),
        (INT_FUNCTION, "", f"{SPILL} %g = load ptr, ptr %m call void %g({PAIR} %f)", "not fit"),
        (INT_FUNCTION, "", f"{SPILL} call void @by_address(ptr %m)", "does not fit"),
        (
            INT_FUNCTION,
            "",
            f"%g = call {PAIR} @same({PAIR} %f) store {PAIR} %g, ptr @kept",
            "may not outlive the call",
        ),
        (INT_FUNCTION, "", f"call void (...) @variadic({PAIR} %f)", "can't be followed past"),
        (
            INT_FUNCTION,
            "",
            f"%g = extractvalue {PAIR} %f, 0 call void @by_code(ptr %g)",
            "does not fit",
        ),
        (
            INT_FUNCTION,
            "",
            f"%g = extractvalue {PAIR} %f, 1 call void %g({PAIR} %f, i32 1)",
            "takes the closure for the function",
        ),
    ],
)
def test_what_cannot_be_proved_is_refused_with_the_reason(name, extra, body, reason, write):
    host = host_of(name)
    device = f"""
        @kept = global {PAIR} zeroinitializer
        define void @helper({PAIR} %f) {{ {calling("")} ret void }}
        define {PAIR} @same({PAIR} %f) {{ ret {PAIR} %f }}
        define void @variadic(...) {{ ret void }}
        define void @by_code(ptr %g) {{ call void %g() ret void }}
        define void @by_address(ptr %p) {{ %g = load ptr, ptr %p call void %g() ret void }}
        define void @{name}({PAIR} %f{extra}) {{ {body} ret void }}"""
    done = irlink("link", "--bridge-callables", write("host.ll", host), write("device.ll", device))
    assert (done.returncode, done.stdout) == (1, "")
    (note,) = (line for line in done.stderr.splitlines() if "can't convert it" in line)
    assert reason in note


@pytest.mark.parametrize("is_chain", [False, True])
def test_a_kept_callable_is_found_behind_any_number_of_helpers(is_chain, write):
    def function(name, callees):
        calls = "".join(f"call void @{callee}({PAIR} %f)\n" for callee in callees)
        return f"define void @{name}({PAIR} %f) {{\n{calls}ret void\n}}\n"

    helpers = [f"helper{number}" for number in range(1200)]
    device = function(INT_FUNCTION, helpers[:1] if is_chain else helpers)
    for name, following in zip(helpers, [*helpers[1:], "keep"], strict=True):
        device += function(name, [following] if is_chain or following == "keep" else [])
    device += f"""@kept = global {PAIR} zeroinitializer
        define void @keep({PAIR} %f) {{ store {PAIR} %f, ptr @kept ret void }}"""
    host = write("host.ll", host_of(INT_FUNCTION))
    done = irlink("link", "--bridge-callables", host, write("device.ll", device))
    assert done.returncode == 1
    assert "may not outlive the call" in done.stderr


C_KERNEL = """
struct pair { void* code; void* closure; };
struct frame { long before; void (*other)(void); struct pair held[2]; };
typedef int code(struct pair, int);
static void nothing(void) {}
__attribute__((noinline)) static int at(struct frame* f, int i) {
  f->other();
  return ((code*)f->held[i].code)(f->held[i], 20);
}
int kernel(struct pair p) {
  struct frame f = {0, nothing, {p, p}};
  return at(&f, 0) + at(&f, 1);
}
"""


@pytest.mark.parametrize("flag", ["-O0", "-O2"])
def test_a_pair_is_followed_through_the_stack_of_a_c_kernel(flag, write, tmp_path):
    main = """#include <functional>
        int k(const std::function<int(int)>&);
        int main() { __builtin_printf("%d", k([](int x) { return x + 1; })); }"""
    device = f"""
        declare i32 @kernel(ptr, ptr)
        define i32 @_Z1kRKSt8functionIFiiEE({PAIR} %f) {{
          %code = extractvalue {PAIR} %f, 0
          %closure = extractvalue {PAIR} %f, 1
          %r = call i32 @kernel(ptr %code, ptr %closure)
          ret i32 %r
        }}"""
    inputs = [
        compile_to_ir(write("main.cc", main), tmp_path),
        compile_to_ir(write("kernel.c", C_KERNEL), tmp_path, flag),
        write("device.ll", device),
    ]
    assert bridged_output(tmp_path, *inputs) == "42"
    compile_to_ir(write("kernel.c", C_KERNEL.replace("pair, int)", "pair, float)")), tmp_path, flag)
    assert "does not fit" in irlink("link", "--bridge-callables", *inputs).stderr


@pytest.mark.parametrize("received", ["{ i64, i64 }", "{ ptr, ptr, ptr }", "ptr, ptr"])
def test_only_a_pair_is_taken_for_a_pair(received, write):
    host = host_of(INT_FUNCTION)
    device = f"define void @{INT_FUNCTION}({received}) {{ ret void }}"
    done = irlink("link", "--bridge-callables", write("host.ll", host), write("device.ll", device))
    assert done.returncode == 1
    assert "no pointer that is passed here is received as '{ ptr, ptr }'" in done.stderr


def test_the_flag_changes_nothing_where_nothing_needs_it(write):
    inputs = write("user.ll", f"declare i64 @apply({PAIR}, i64)"), FOLDER / "cudaq-callable.ll"
    assert (
        irlink("link", "--bridge-callables", *inputs).stdout == irlink("link", *inputs).stdout != ""
    )


@pytest.mark.parametrize(
    ("name", "callable_", "setup"),
    [
        ("_Z6kernelPFiiE", "i32 (i32)*", "  %c = bitcast i32 (i32)* @twice to i32 (i32)*"),
        (
            "_Z6kernelRKSt8functionIFiiEE",
            "%function*",
            "  %c = bitcast %function* @object to %function*",
        ),
    ],
)
def test_an_adapter_between_typed_modules_has_typed_pointers(name, callable_, setup):
    host = f"""
        %function = type {{ [16 x i8], i8*, i32 (i8*, i32*)* }}
        @object = global %function {{
          [16 x i8] zeroinitializer, i8* inttoptr (i64 1 to i8*), i32 (i8*, i32*)* @invoker }}
        define i32 @twice(i32 %x) {{
          %y = add i32 %x, %x
          ret i32 %y
        }}
        define i32 @invoker(i8* %object, i32* %at) {{
          %x = load i32, i32* %at
          %y = call i32 @twice(i32 %x)
          ret i32 %y
        }}
        declare i32 @{name}({callable_})
        define i32 @main() {{
        {setup}
          %r = call i32 @{name}({callable_} %c)
          ret i32 %r
        }}"""
    kernel = f"""
        define i32 @{name}({{ i8*, i8* }} %pair) {{
          %raw = extractvalue {{ i8*, i8* }} %pair, 0
          %function = bitcast i8* %raw to i32 ({{ i8*, i8* }}, i32)*
          %r = call i32 %function({{ i8*, i8* }} %pair, i32 21)
          ret i32 %r
        }}"""
    linked = link([host.encode(), kernel.encode()], bridge_callables=True)
    assert run_tool("lli-14", input=str(linked), check=False).returncode == 42
