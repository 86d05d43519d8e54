"""What a module means as an object file: each program ends as it does when lld links it."""

import pytest

import irlink
from helpers import tools
from helpers.tools import execute, run_tool
from irlink.ir.data_layout import X86_64

TARGET = f'target datalayout = "{X86_64}"\ntarget triple = "x86_64-pc-linux-gnu"\n'
KEEP = '@llvm.compiler.used = appending global [1 x ptr] [ptr @{}], section "llvm.metadata"\n'
POISON = (  # in a member that must stay out
    "@llvm.global_ctors = appending global [1 x {i32, ptr, ptr}] "
    "[{i32, ptr, ptr} {i32 1, ptr @abort, ptr null}]\ndeclare void @abort()\n"
)


def asm(*lines):
    return "".join(f'module asm "{line}"\n' for line in lines)


def returns(name, value, linkage=""):
    return f'define {linkage} i32 @"{name}"() {{ ret i32 {value} }}\n'


def main(*callees, defined=()):
    """It returns the results of its callees as decimal digits."""
    lines = [f'declare i32 @"{name}"()' for name in callees if name not in defined]
    lines.append("define i32 @main() {\n%sum0 = add i32 0, 0")
    for i, name in enumerate(callees):
        lines.append(f'%r{i} = call i32 @"{name}"()\n%ten{i} = mul i32 %sum{i}, 10')
        lines.append(f"%sum{i + 1} = add i32 %ten{i}, %r{i}")
    return "\n".join(lines) + f"\nret i32 %sum{len(callees)} }}\n"


def via_local(name, value):
    code = asm(f".globl {name}", f"{name}: jmp helper") + KEEP.format("helper")
    return code + returns("helper", value, "internal")


def via_label(name, value):
    return asm(
        f".macro give; movl ${value}, %eax; ret; .endm",
        f".globl {name}; {name}: jmp .Lbody # helper: is no label",
        ".Lbody: jmp helper",
        "helper: give",
    )


def via_inline(name, value):
    return f"""@counter = internal global i32 {value}
        {KEEP.format("counter")}
        define i32 @{name}() {{
          %r = call i32 asm "movl counter(%rip), $0", "=r"()
          ret i32 %r
        }}"""


def weak_in_assembly(value):
    return asm(".weak f", ".type f,@function", f"f: movl ${value}, %eax", "ret", ".size f, .-f")


def jumps_to_f(binding):
    return asm(binding, ".globl a", "a: jmp f@PLT")


def in_comdat(user):
    return f"""$f = comdat any
        @record = private global i32 1, section "records", comdat($f)
        @llvm.used = appending global [1 x ptr] [ptr @record], section "llvm.metadata"
        define linkonce_odr i32 @f() comdat {{ ret i32 0 }}
        @{user} = global ptr @f"""


def computes(operation, type_, convert):
    return f"""@a = global {type_} zeroinitializer
        define i32 @main() {{
          %a = load volatile {type_}, ptr @a
          %q = {operation}
          %r = {convert} {type_} %q to i32
          ret i32 %r
        }}"""


def in_group(value):
    section = ".pushsection .text.f,\\22axG\\22,@progbits,f,comdat"
    return asm(section, ".globl f", f"f: movl ${value}, %eax", "ret", ".popsection")


def allocates_path(name, version=""):
    """Only the newer `realpath` of glibc takes a null pointer for its result."""
    bound = asm(f".symver realpath, realpath@GLIBC_{version}") if version else ""
    return f"""{bound}
        @root = private constant [2 x i8] c"/\\00"
        declare ptr @realpath(ptr, ptr)
        define i32 @{name}() {{
          %path = call ptr @realpath(ptr @root, ptr null)
          %is_there = icmp ne ptr %path, null
          %r = select i1 %is_there, i32 2, i32 1
          ret i32 %r
        }}"""


COPIES = """@from = global [999 x i32] zeroinitializer
    @to = global [999 x i32] zeroinitializer
    define i32 @a() {
      store i32 7, ptr @from
      call void @llvm.memcpy.p0.p0.i64(ptr @to, ptr @from, i64 3996, i1 true)
      %r = load volatile i32, ptr @to
      ret i32 %r
    }"""
OWN_MEMCPY = returns("memcpy", 2, "internal") + "@b = alias i32 (), ptr @memcpy\n"
SECTION_SIZE = """@__start_records = external global i8
    @__stop_records = external global i8
    define i32 @main() {
      ret i32 sub (i32 ptrtoint (ptr @__stop_records to i32),
                   i32 ptrtoint (ptr @__start_records to i32))
    }"""
USES_F_WEAKLY = """define i32 @main() {
      %f = call ptr asm ".weak f; movq f@GOTPCREL(%rip), $0", "=r"()
      %r = call i32 %f()
      ret i32 %r
    }"""
DECLARES_F_WEAK = "declare extern_weak i32 @f()\n@p = global ptr @f"
LOADS_V = "define i32 @main() { %r = load i32, ptr @v\n ret i32 %r }\n"

# The inputs, the members of an archive that follows them, and the exit status.
PROGRAMS = {
    "locals that assembly names": ([main("a", "b"), via_local("a", 1), via_local("b", 2)], [], 12),
    "labels and macros": ([main("a", "b"), via_label("a", 1), via_label("b", 2)], [], 12),
    "a label and a global": (
        [main("helper", "b"), returns("helper", 1), via_label("b", 2)],
        [],
        12,
    ),
    "inline assembly": ([main("a", "b"), via_inline("a", 1), via_inline("b", 2)], [], 12),
    "a weak use of what IR defines": (
        [main("a", "f"), jumps_to_f(".weak absent, f"), returns("f", 1)],
        [],
        11,
    ),
    "a weak use of what assembly defines": (
        [main("a", "f"), jumps_to_f(r".weak \22f\22"), via_label("f", 2)],
        [],
        22,
    ),
    "a weak use in inline assembly": ([USES_F_WEAKLY, returns("f", 3)], [], 3),
    "a weak definition that assembly marks again": (
        [main("a", "f"), jumps_to_f(".weak f") + returns("f", 1, "weak"), returns("f", 4)],
        [],
        44,
    ),
    "a global use of a weak definition": (
        [main("a", "f"), weak_in_assembly(5), jumps_to_f(".globl f")],
        [],
        55,
    ),
    "another input's local": (
        [
            main("a", "getpagesize", defined=["getpagesize"])
            + returns("getpagesize", 3, "internal"),
            asm(".globl a", "a: jmp getpagesize@PLT"),
        ],
        [],
        (4096 * 10 + 3) % 256,
    ),
    "section and syntax": (
        [
            asm(".intel_syntax noprefix", ".section .rodata", ".long 1"),
            main("f") + asm(".globl f", "f: movl $5, %eax", "ret"),
        ],
        [],
        5,
    ),
    "weak twice in assembly": ([main("f"), weak_in_assembly(1), weak_in_assembly(2)], [], 1),
    "strong IR, weak assembly": ([main("f"), weak_in_assembly(1), returns("f", 2)], [], 2),
    "weak IR, strong assembly": (
        [main("f"), returns("f", 1, "weak"), asm(".globl f", "f: movl $2, %eax", "ret")],
        [],
        2,
    ),
    "commons in assembly": (
        ["@v = weak global i32 3\n" + LOADS_V, asm(".comm v,4,4"), asm(".comm v,4,4")],
        [],
        0,
    ),
    "members through assembly": (
        [main("a")],
        [
            returns("jmp", 0) + POISON,
            asm(".globl a", "a: jmp b # not c"),
            returns("b", 4),
            returns("c", 0) + POISON,
        ],
        4,
    ),
    "assembly needs no member": (
        [main("f") + asm(".globl f", "f: movl $2, %eax", "ret")],
        [returns("f", 1) + POISON],
        2,
    ),
    "a wide division": (
        [computes("udiv i128 7, %a", "i128", "trunc")],
        ["define i128 @__udivti3(i128 %a, i128 %b) { ret i128 42 }"],
        42,
    ),
    "frem": (
        [computes("frem double %a, 3.0", "double", "fptosi")],
        ["define double @fmod(double %a, double %b) { ret double 42.0 }"],
        42,
    ),
    "an intrinsic with no declaration": (
        [computes("call float @llvm.cos.f32(float %a)", "float", "fptosi")],
        ["define float @cosf(float %a) { ret float 42.0 }"],
        42,
    ),
    "a local named as a back end's callee": ([main("a", "b"), COPIES, OWN_MEMCPY], [], 72),
    "a label named as a back end's callee": (
        [main("a", "b"), asm(".globl b", "b:", "memcpy: movl $2, %eax", "ret"), COPIES],
        [],
        72,
    ),
    "a variable named as an intrinsic's callee": (
        [
            computes("call float @llvm.cos.f32(float %a)", "float", "fptosi"),
            "@cosf = internal global i32 0\n" + KEEP.format("cosf"),
        ],
        [],
        1,
    ),
    "a comdat in assembly": ([main("f"), in_group(1), in_group(2)], [], 1),
    "versions of a symbol": (
        [
            main("a", "b", "c"),
            allocates_path("a", "2.2.5"),
            allocates_path("b"),
            allocates_path("c", "2.2.5"),
        ],
        [],
        121,
    ),
    "a common": (
        ["@v = common global i32 0\n" + LOADS_V],
        ["@v = common global i32 0\n" + POISON, "@v = weak global i32 4", "@v = global i32 5"],
        5,
    ),
    "main": ([returns("test", 6)], [main("test")], 6),
    "a verbatim use": ([main("\\01f")], [returns("f", 4)], 4),
    "a verbatim definition": ([main("f"), returns("f", 1, "weak"), returns("\\01f", 2)], [], 2),
    "both spellings in one input": ([main("f", "\\01f")], [returns("\\01f", 2)], 22),
    "a verbatim local": (
        [
            main("f", "g"),
            returns("f", 1),
            returns("\\01f", 2, "internal") + '@g = alias i8, ptr @"\\01f"',
        ],
        [],
        12,
    ),
    "a comdat's private member": ([SECTION_SIZE, in_comdat("a"), in_comdat("b")], [], 4),
}


def written(folder, texts, members):
    """The inputs as irlink takes them. Beside each is an object, and beside the archive another."""
    paths = []
    for number, text in enumerate([*texts, *members]):
        paths.append(path := folder / f"{number}.ll")
        path.write_text(TARGET + text)
        run_tool("llc-22", "-filetype=obj", "--relocation-model=pic", path)
    inputs, rest = paths[: len(texts)], paths[len(texts) :]
    if not members:
        return inputs
    run_tool("llvm-ar-22", "rcS", folder / "lib.a", *rest)
    run_tool("llvm-ar-22", "rcs", folder / "lib.o", *(path.with_suffix(".o") for path in rest))
    return [*inputs, folder / "lib.a"]


def native_status(folder, *inputs):
    flags = "-w", "-fuse-ld=lld", "-Wl,--fortran-common"
    run_tool("clang-22", *flags, *inputs, "-lm", "-o", folder / "program")
    return execute(folder / "program").returncode


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_linked_module_runs_as_the_objects_do(name, tmp_path):
    texts, members, status = PROGRAMS[name]
    inputs = written(tmp_path, texts, members)
    assert native_status(tmp_path, *(path.with_suffix(".o") for path in inputs)) == status
    for options in ({}, {"engine": "llvm"}, {"export": "main", "pipeline": "default<O1>"}):
        linked = irlink.link(inputs, verify_output=True, **options)
        (tmp_path / "linked.ll").write_text(str(linked))
        assert native_status(tmp_path, tmp_path / "linked.ll") == status, options


@pytest.mark.parametrize(
    "name", ["members through assembly", "frem", "a verbatim use", "a comdat's private member"]
)
def test_run_and_build_resolve_alike(name, tmp_path):
    texts, members, status = PROGRAMS[name]
    inputs = written(tmp_path, texts, members)
    assert tools.irlink("run", *inputs, "--gc").returncode == status
    tools.irlink("build", *inputs, "-o", tmp_path / "built", check=True)
    assert execute(tmp_path / "built").returncode == status


@pytest.mark.parametrize("kind", ["object", "archive", "shared"])
def test_native_code_takes_members_and_keeps_definitions(kind, tmp_path):
    members = [returns("test", 6), returns("unused", 0) + POISON]
    inputs = written(tmp_path, [main("middle")], members)
    sources = {"middle": "int test(void); int middle(void) { return test(); }"}
    sources["idle"] = "int unused(void); int idle(void) { return unused(); }"
    for name, source in sources.items():
        run_tool(
            "clang-22", "-c", "-fPIC", "-xc", "-", "-o", f"{name}.o", input=source, cwd=tmp_path
        )
    run_tool("llvm-ar-22", "rcs", "native.a", "middle.o", "idle.o", cwd=tmp_path)
    run_tool("clang-22", "-shared", "middle.o", "-o", "native.so", cwd=tmp_path)
    library = tmp_path / {"object": "middle.o", "archive": "native.a", "shared": "native.so"}[kind]
    flags = "--load", library, "--internalize", "-p", "default<O1>"
    tools.irlink("build", *inputs, *flags, "-o", tmp_path / "built", check=True)
    assert execute(tmp_path / "built").returncode == 6
    if kind != "shared":  # which is bound before a program in the JIT exists
        assert tools.irlink("run", *inputs, "--load", library, "--only-needed").returncode == 6


@pytest.mark.parametrize(
    ("weak", "other", "binding"),
    [
        (jumps_to_f(".weak f"), main("f"), "U"),
        (jumps_to_f(".weak f"), asm(".globl f", "jmp f@PLT"), "U"),
        (jumps_to_f(".weak f"), "declare i32 @f()", "w"),
        (DECLARES_F_WEAK, jumps_to_f(""), "U"),
        (DECLARES_F_WEAK, jumps_to_f(".weak f"), "w"),
        (DECLARES_F_WEAK, asm(".weakref other, f", "jmp other@PLT"), "w"),
        (DECLARES_F_WEAK, asm(".if 0", "jmp f@PLT", ".endif"), "w"),
    ],
)
def test_an_undefined_symbol_is_weak_only_if_each_use_is(weak, other, binding, tmp_path):
    def binding_in(path):
        lines = run_tool("llvm-nm-22", "--undefined-only", path).stdout.splitlines()
        return {name: kind for kind, name in map(str.split, lines)}["f"]

    inputs = written(tmp_path, [weak, other], [])
    run_tool("ld.lld-22", "-r", "0.o", "1.o", "-o", "theirs.o", cwd=tmp_path)
    run_tool("llc-22", "-filetype=obj", "-o", tmp_path / "ours.o", input=str(irlink.link(inputs)))
    assert binding_in(tmp_path / "ours.o") == binding_in(tmp_path / "theirs.o") == binding


def test_a_helper_that_nothing_can_call_stays_in_its_archive(tmp_path):
    members = [
        "define i128 @__udivti3(i128 %a, i128 %b) { ret i128 42 }",
        "define double @sin(double %a) { ret double %a }",
    ]
    linked = irlink.link(written(tmp_path, [computes("udiv i64 7, %a", "i64", "trunc")], members))
    assert [function.name for function in linked.definitions] == ["main"]


def test_a_local_does_not_get_the_call_that_an_optimiser_makes(tmp_path):
    prints = """@line = private constant [3 x i8] c"a\\0A\\00"
        declare i32 @printf(ptr, ...)
        define i32 @main() { call i32 (ptr, ...) @printf(ptr @line)\n ret i32 0 }"""
    silent = "define internal i32 @puts(ptr) noinline { ret i32 0 }\n" + KEEP.format("puts")
    (tmp_path / "all.ll").write_text(str(irlink.link(written(tmp_path, [prints, silent], []))))
    run_tool("clang-22", "-O2", tmp_path / "all.ll", "-o", tmp_path / "program")
    assert execute(tmp_path / "program").stdout == "a\n"


def test_a_local_keeps_its_name_if_no_other_input_may_call_it():
    own = computes("call float @llvm.cos.f32(float %a)", "float", "fptosi")
    own += "\ndefine internal float @cosf(float %a) { ret float %a }"
    linked = irlink.link([own.encode(), returns("log", 1, "internal").encode()])
    assert {function.name for function in linked.definitions} == {"main", "cosf", "log"}


def test_a_definition_after_a_comdat_in_assembly_is_still_strong():
    text = (in_group(1) + asm(".globl g", "g: ret")).encode()
    with pytest.raises(irlink.Error, match="'g' is defined more than once") as caught:
        irlink.link([text, text])
    assert len(caught.value.diagnostics) == 1


def test_a_strong_definition_in_assembly_and_another_are_refused():
    texts = [returns("f", 1), "\n" + asm(".text", ".globl f", "f: ret")]
    modules = [irlink.parse(text, f"{i}.ll") for i, text in enumerate(texts)]
    with pytest.raises(irlink.Error, match=r"1.ll:3:1: error: 'f' is defined more than once"):
        irlink.link(modules)


@pytest.mark.parametrize("name", ["sum", "\\01sum"])
def test_a_call_is_checked_under_either_spelling(name):
    other = "\\01sum" if name == "sum" else "sum"
    callee = f'define i32 @"{other}"(ptr %p) {{ %x = load i32, ptr %p\n ret i32 %x }}'
    with pytest.raises(irlink.Error, match="sum"):
        irlink.link([(TARGET + main(name)).encode(), (TARGET + callee).encode()])


@pytest.mark.parametrize(
    ("triple", "prefix", "jump"),
    [
        ("aarch64-unknown-linux-gnu", "", "adrp x0, {0}; add x0, x0, #:lo12:{0} // x0:"),
        ("arm64-apple-macosx", "_", "adrp x0, {0}@PAGE ; x0:"),
        ("armv7-unknown-linux-gnueabihf", "", "ldr r0, ={0} @ x0:"),
        ("riscv64-unknown-linux-gnu", "", "lui a0, %hi({0}) # x0:"),
        ("i686-pc-windows-msvc", "_", "movl ${0}, %eax"),
    ],
)
def test_other_targets_assemble_with_each_local_its_own(triple, prefix, jump, tmp_path):
    text = (
        f'target triple = "{triple}"\n{asm(jump.format(prefix + "table"), ".data")}'
        f"@table = internal global i32 1\n@x0 = internal global i32 2\n{KEEP.format('table')}"
    )
    verbatim = f'target triple = "{triple}"\n@use = global ptr @"\\01{prefix}f"\n'
    verbatim += f'declare void @"\\01{prefix}f"()\n'
    definition = f'target triple = "{triple}"\n' + returns("f", 0, "linkonce")
    linked = irlink.link([each.encode() for each in (text, text, verbatim, definition)], gc=True)
    code = run_tool("llc-22", input=str(linked)).stdout
    first, second = (code.count(f"{prefix}table.m{number}") for number in (0, 1))
    assert first == second > 1
    run_tool("llc-22", "-filetype=obj", "-o", tmp_path / "all.o", input=str(linked))
    undefined = run_tool("llvm-nm-22", "-uj", tmp_path / "all.o").stdout.split()
    assert set(undefined) <= {"__aeabi_unwind_cpp_pr0"}


@pytest.mark.parametrize(
    "flag", ["-fprofile-instr-generate", "-fsanitize-coverage=inline-8bit-counters,pc-table"]
)
def test_the_counters_of_an_inline_function_are_there_once(flag, tmp_path):
    modules = []
    for name in "ab":
        source = tmp_path / f"{name}.cc"
        source.write_text(f"inline int f(int x) {{ return x; }}\nint {name}() {{ return f(1); }}")
        modules.append(tools.compile_to_ir(source, tmp_path, "-fPIC", flag))

    def counter_sections(*inputs):
        library = tmp_path / "library.so"
        run_tool("clang-22", "-w", "-fPIC", "-shared", "-fuse-ld=lld", *inputs, "-o", library)
        rows = map(str.split, run_tool("llvm-size-22", "-A", library).stdout.splitlines())
        return {row[0]: row[1] for row in rows if row and row[0].startswith("__")}

    (tmp_path / "linked.ll").write_text(str(irlink.link(modules)))
    assert counter_sections(tmp_path / "linked.ll") == counter_sections(*modules) != {}


def test_a_gpu_has_no_library_calls_to_keep_a_definition_for():
    head = 'target triple = "nvptx64-nvidia-cuda"\n'
    texts = [head + computes("frem double %a, 3.0", "double", "fptosi")]
    texts.append(head + "define double @fmod(double %a, double %b) { ret double %a }")
    linked = irlink.link([text.encode() for text in texts], only_needed=True)
    assert [function.name for function in linked.definitions] == ["main"]


@pytest.mark.parametrize(
    "name",
    [
        "inline assembly",
        "section and syntax",
        "a verbatim definition",
        "a comdat's private member",
        "a local named as a back end's callee",
        "a variable named as an intrinsic's callee",
    ],
)
def test_bitcode_is_linked_by_the_same_rules(name, tmp_path):
    texts, members, status = PROGRAMS[name]
    inputs = written(tmp_path, texts, members)
    for path in inputs:
        run_tool("llvm-as-22", path)
    bitcode = [path.with_suffix(".bc") for path in inputs]
    tools.irlink("link", *bitcode, "-o", tmp_path / "linked.bc", check=True)
    assert native_status(tmp_path, tmp_path / "linked.bc") == status


@pytest.mark.parametrize("linkage", ["linkonce", "linkonce_odr"])
@pytest.mark.parametrize("flags", [[], ["--export", "main"]])
def test_the_optimiser_keeps_what_only_assembly_calls(linkage, flags, tmp_path):
    texts = [main("a") + jumps_to_f(".globl f"), returns("f", 7, linkage)]
    inputs, linked = written(tmp_path, texts, []), tmp_path / "linked.ll"
    tools.irlink("link", *inputs, *flags, "-p", "default<O2>", "-o", linked, check=True)
    assert native_status(tmp_path, linked) == native_status(tmp_path, *inputs) == 7
    assert tools.irlink("run", *inputs, *flags, "-p", "default<O2>").returncode == 7
