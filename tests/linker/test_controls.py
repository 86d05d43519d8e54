"""--whole-archive, -u, --export, --allow-multiple-definition and --module-flag."""

import re

import pytest

import irlink
import irlink.jit
from helpers.tools import compile_to_ir, execute, run_tool
from helpers.tools import irlink as command

ENGINES = pytest.mark.parametrize("engine", ["text", "llvm"])
SOURCES = {
    "main.c": "int count; int main(void) { return count; }",
    "first.c": """extern int count; int first(void) { return 1; }
        __attribute__((constructor)) static void add(void) { count = count * 10 + 1; }""",
    "second.c": """extern int count; int second(void) { return 2; }
        __attribute__((constructor)) static void add(void) { count = count * 10 + 2; }""",
    "api.cpp": """
        static int twice(int x) { return 2 * x; }
        int helper(int x) { return twice(x) + 1; }
        inline int shared(int x) { return helper(x); }
        namespace api { int open(int x) { return helper(x); } int close() { return 5; } }
        extern "C" int unused(int x) { extern int absent; return shared(absent); }""",
    "table.c": """
        __attribute__((section("table"))) int three = 3, four = 4;
        extern int __start_table[], __stop_table[];
        int total;
        void start(void) { total = 30; }
        __attribute__((section(".init_array"))) void (*starter)(void) = start;
        int main(void) {
            for (int *p = __start_table; p < __stop_table; p++) total += *p;
            return total;
        }""",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Each source as text and as bitcode, and libfirst.a, libsecond.a and libboth.a."""
    folder = tmp_path_factory.mktemp("controls")
    for name, source in SOURCES.items():
        (folder / name).write_text(source)
        run_tool("llvm-as-22", compile_to_ir(folder / name, folder))
    for name, members in {"first": "first", "second": "second", "both": "first second"}.items():
        files = [f"{member}.bc" for member in members.split()]
        run_tool("llvm-ar-22", "rcs", f"lib{name}.a", *files, cwd=folder)
    return folder


def status(module):
    return run_tool("lli-22", input=str(module), check=False).returncode


def visible(module):
    """What a system linker would find defined in the optimised object."""
    optimised = run_tool("opt-22", "-O1", input=bytes(module), text=False).stdout
    listed = run_tool("llvm-nm-22", "-gUCj", "-", input=optimised, text=False).stdout
    return set(listed.decode().splitlines())


@pytest.mark.parametrize(
    ("ours", "of_the_system", "wanted"),
    [
        ("libboth.a", "libboth.a", 0),
        ("--whole-archive libboth.a", "--whole-archive,libboth.a,--no-whole-archive", 12),
        ("--whole-archive libfirst.a libsecond.a", "first.bc,libsecond.a", 1),
        ("--whole-archive=libsecond.a first.bc", "second.bc,first.bc", 21),
        ("libboth.a --whole-archive ./libboth.a", "first.bc,second.bc", 12),
        ("libboth.a -u second", "-u,second,libboth.a", 2),
    ],
)
def test_members_are_taken_as_lld_takes_them(built, tmp_path, ours, of_the_system, wanted):
    native = tmp_path / "native"
    flags = ["-flto", "-fuse-ld=lld", f"-Wl,{of_the_system}"]
    run_tool("clang-22", "main.bc", *flags, "-o", native, cwd=built)
    linked = command("link", "main.bc", *ours.split(), cwd=built, check=True).stdout
    assert execute(native).returncode == status(linked) == wanted


def test_run_and_build_take_the_controls(built, tmp_path):
    arguments = ["main.bc", "--whole-archive", "libfirst.a", "libsecond.a", "-u", "second"]
    arguments += ["--export", "first", "--module-flag", "wchar_size=2"]
    command("build", *arguments, "-o", tmp_path / "program", cwd=built, check=True)
    assert execute(tmp_path / "program").returncode == 12
    assert command("run", *arguments, cwd=built).returncode == 12


def test_in_python_a_whole_archive_keeps_its_place_or_comes_last(built):
    main, first, library = built / "main.bc", built / "first.bc", built / "libsecond.a"
    assert status(irlink.link([main, library, first], whole_archive=library)) == 21
    assert status(irlink.link([main, first], whole_archive=[library.read_bytes()])) == 12
    assert irlink.jit.load([main, library], undefined="second")["main"]() == 2


@pytest.mark.parametrize("flag", ["only_needed", "internalize"])
def test_an_undefined_symbol_stays_and_stays_visible(built, flag):
    inputs = [built / "main.ll", built / "first.ll", built / "second.ll"]
    linked = irlink.link(inputs, undefined=["second"], gc=True, **{flag: True})
    assert visible(linked) == {"main", "count", "second"}


def test_an_undefined_symbol_that_nothing_defines_is_a_warning(built):
    with pytest.warns(irlink.LinkWarning, match="-u names 'frist'"):
        irlink.link([built / "main.ll", built / "libboth.a"], undefined="frist")


@ENGINES
@pytest.mark.parametrize(
    ("globs", "wanted"),
    [
        (["api::*"], {"api::open(int)", "api::close()"}),
        (["_ZN3api5closeEv", "helper"], {"api::close()", "helper(int)"}),
        (["shared(int)"], {"shared(int)"}),
        (["twice"], {"twice(int)"}),
    ],
)
def test_only_the_exports_are_visible_and_only_their_needs_stay(built, engine, globs, wanted):
    inputs = [built / "api.ll", built / "main.bc"]
    linked = irlink.link(inputs, export=globs, engine=engine, verify_output=True)
    assert visible(linked) == wanted
    assert not {"unused", "absent", "main", "count"} & linked.symbols.keys()


def test_an_export_is_what_llvm_extract_gives(built):
    extracted = run_tool(
        "llvm-extract-22", "-S", "--recursive", "--func=_ZN3api4openEi", "api.bc", cwd=built
    )
    ours = irlink.link(built / "api.bc", export="api::open")
    assert {f.name for f in ours.definitions} == {
        f.name for f in irlink.parse(extracted.stdout).definitions
    }


def test_an_export_takes_its_member_and_no_other_from_an_archive(built):
    assert visible(irlink.link(built / "libboth.a", export="sec*")) == {"second"}
    assert status(irlink.link([built / "main.ll", built / "libboth.a"], export=["main", "s*"])) == 2


def test_what_is_reached_through_a_section_stays(built, tmp_path):
    command("link", built / "table.ll", "--export", "main", "-o", tmp_path / "all.bc", check=True)
    run_tool("clang-22", tmp_path / "all.bc", "-o", tmp_path / "program")
    assert execute(tmp_path / "program").returncode == 37


def test_a_program_keeps_the_allocator_that_its_libraries_call(write, tmp_path):
    source = """
        extern "C" char *strdup(const char *);
        static int seen;
        alignas(16) static char pool[1 << 20], *next = pool;
        extern "C" void *malloc(unsigned long size) {
            seen |= size == 3;
            return (next += (size + 15) & -16) - ((size + 15) & -16);
        }
        extern "C" void free(void *) {}
        void *operator new(unsigned long size) { seen |= 2; return malloc(size); }
        int idle() { return 0; }
        int main() { strdup("ab"); new char[40]; return seen; }"""
    module = compile_to_ir(write("own.cpp", source), tmp_path)
    command("link", module, "--export", "main", "-o", tmp_path / "all.bc", check=True)
    for each in (module, tmp_path / "all.bc"):
        run_tool("clang++-22", each, "-o", tmp_path / "program")
        assert execute(tmp_path / "program").returncode == 3
    assert visible(irlink.link(module, export="idle")) == {"idle()"}


def test_an_export_that_matches_nothing_or_two_locals_is_refused(built):
    with pytest.raises(irlink.Error, match="'nothing\\*' matches no definition"):
        irlink.link(built / "api.ll", export=["helper", "nothing*"])
    with pytest.raises(irlink.Error, match=r"(?s)first\.ll:\d+.*is local.*second\.ll:\d+"):
        irlink.link([built / "first.ll", built / "second.ll"], export="add")


@ENGINES
def test_with_multiple_definitions_the_first_wins_everywhere(engine):
    first = b"@v = global i32 40\ndefine i32 @f() { ret i32 2 }"
    second = b"""@v = global i32 7
        define i32 @f() { ret i32 9 }
        define i32 @main() {
          %a = call i32 @f()  %b = load i32, ptr @v  %c = add i32 %a, %b  ret i32 %c }"""
    with pytest.raises(irlink.Error, match="--allow-multiple-definition"):
        irlink.link([first, second])
    assert status(irlink.link([first, second], allow_multiple_definition=True, engine=engine)) == 42
    assert irlink.jit.load([first, second], allow_multiple_definition=True)["main"]() == 42


def test_the_first_definition_wins_from_bitcode_to_bitcode(built, write, tmp_path):
    run_tool("llvm-as-22", compile_to_ir(write("early.c", "int count = 42;"), tmp_path))
    inputs = [tmp_path / "early.bc", built / "main.bc", "-o", tmp_path / "all.bc"]
    assert command("link", *inputs).returncode == 1
    command("link", *inputs, "--allow-multiple-definition", check=True)
    assert run_tool("lli-22", tmp_path / "all.bc", check=False).returncode == 42


def test_a_call_of_a_second_definition_is_checked_against_the_first():
    second = b"""define i32 @f() { ret i32 9 }
        define i32 @main() { %a = call i32 @f()  ret i32 %a }"""
    first = b"define double @f(ptr %p) { %x = load double, ptr %p  ret double %x }"
    with pytest.raises(irlink.Error, match="'f'"):
        irlink.link([first, second], allow_multiple_definition=True)


def flagged(*flags):
    nodes = "".join(f"!{number} = !{{{flag}}}\n" for number, flag in enumerate(flags))
    listed = ", ".join(f"!{number}" for number in range(len(flags)))
    return f"!llvm.module.flags = !{{{listed}}}\n{nodes}".encode()


def flags_of(module):
    printed = run_tool("opt-22", "-S", input=str(module)).stdout
    return set(re.findall(r'!\{(i32 \d, !".*)\}', printed))


CONFLICTING = [
    flagged('i32 1, !"wchar_size", i32 4', 'i32 1, !"abi", !"soft"', 'i32 1, !"wide", i64 1'),
    flagged('i32 1, !"wchar_size", i32 2', 'i32 7, !"other", i32 3', 'i32 1, !"abi", !"hard"'),
    flagged('i32 7, !"wide", i64 2', 'i32 1, !"node", !{}'),
]


@ENGINES
def test_a_module_flag_is_set_with_its_own_type_and_behaviour_or_dropped(engine):
    with pytest.raises(irlink.Error, match="--module-flag 'wchar_size=VALUE'"):
        irlink.link(CONFLICTING)
    settings = {"wchar_size": 2, "abi": 'a"7', "wide": 2**40, "node": None, "new": "5"}
    assert flags_of(irlink.link(CONFLICTING, module_flags=settings, engine=engine)) == {
        'i32 1, !"wchar_size", i32 2',
        'i32 1, !"abi", !"a\\227"',
        'i32 1, !"wide", i64 1099511627776',
        'i32 7, !"other", i32 3',
        'i32 4, !"new", i32 5',
    }


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("wchar_size", "wide", "whole number of 32 bits"),
        ("wchar_size", 2**32, "whole number of 32 bits"),
        ("node", 1, "can only be dropped"),
        ("SemanticInterposition", "yes", "requires constant integer"),
    ],
)
def test_a_module_flag_refuses_a_value_that_it_cannot_have(name, value, words):
    with pytest.raises(irlink.Error, match=words):
        irlink.link(CONFLICTING, module_flags={name: value})


def test_a_module_flag_settles_real_bitcode(built, write, tmp_path):
    short = compile_to_ir(write("short.c", "int f(void) { return 1; }"), tmp_path, "-fshort-wchar")
    run_tool("llvm-as-22", short)
    inputs = [built / "main.bc", short.with_suffix(".bc")]
    assert command("link", *inputs).returncode == 1
    assert command("link", *inputs, "--module-flag", "wchar_size").returncode == 2
    command("link", *inputs, "--module-flag=wchar_size=4", "-o", tmp_path / "all.bc", check=True)
    assert 'i32 1, !"wchar_size", i32 4' in flags_of(irlink.read(tmp_path / "all.bc"))
