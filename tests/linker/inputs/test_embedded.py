"""Whole-program IR from the objects, libraries and programs of an ordinary build."""

import json
import random

import pytest

import irlink
from helpers import workloads
from helpers.tools import execute, run_tool
from helpers.tools import irlink as command

pytestmark = pytest.mark.filterwarnings("error::irlink.LinkWarning")

SOURCES = {
    "main.c": "int count, value(void); int main(void) { return value() + count; }",
    "value.c": "static int base = 40; int value(void) { return ++base; }",
    "plugin.c": "extern int count; __attribute__((constructor)) static void add(void) { count++; }",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedded")
    for name, source in SOURCES.items():
        (folder / name).write_text(source)
    for line in (
        "clang-22 -fPIC -fembed-bitcode -c main.c value.c plugin.c",
        "clang-22 -fPIC -O1 -flto -ffat-lto-objects -c value.c -o fat.o",
        "clang-22 -fPIC -O1 -flto=thin -ffat-lto-objects -c value.c -o thin.o",
        "clang-22 -fembed-bitcode=marker -c value.c -o marker.o",
        "clang-22 -c value.c -o plain.o",
        "clang-22 main.o value.o plugin.o -o program",
        "clang-22 -fuse-ld=lld -s main.o value.o plugin.o -o stripped",
        "clang-22 -shared value.o plugin.o -o libboth.so",
        "ld.lld-22 -r value.o plugin.o -o joined.o",
        "llvm-ar-22 rcs gnu.a value.o plugin.o",
        "llvm-ar-22 rcs --format=bsd bsd.a value.o plugin.o",
        "llvm-ar-22 rcs --thin thin.a value.o plugin.o",
        "llvm-ar-22 rcs joined.a joined.o",
    ):
        run_tool(*line.split(), cwd=folder)
    return folder


@pytest.mark.parametrize(
    ("names", "status"),
    [
        ("main.o value.o plugin.o", 42),
        ("main.o fat.o", 41),
        ("main.o thin.o", 41),
        ("program", 42),
        ("stripped", 42),
        ("main.o libboth.so", 42),
        ("main.o joined.o", 42),
        ("main.o gnu.a", 41),
        ("main.o bsd.a", 41),
        ("main.o thin.a", 41),
        ("main.o joined.a", 42),  # a member comes with all its modules
    ],
)
def test_the_build_s_own_files_link_and_run(built, names, status):
    linked = irlink.link([built / name for name in names.split()])
    assert run_tool("lli-22", input=str(linked), check=False).returncode == status


def test_a_program_is_one_input_with_several_modules(built):
    linked = irlink.link(built / "program", internalize=True)
    assert linked.function("value").linkage == "external"
    described = json.loads(command("inspect", built / "program", "--json", check=True).stdout)
    assert [member["file"][-10:] for member in described["members"]] == [
        "(module 1)",
        "(module 2)",
        "(module 3)",
    ]


@pytest.mark.parametrize("target", ["i686-linux-gnu", "powerpc-linux-gnu", "s390x-linux-gnu"])
def test_every_class_and_byte_order_of_elf_is_read(built, tmp_path, target):
    run_tool(
        "clang-22", "-target", target, "-fembed-bitcode", "-c", built / "value.c", cwd=tmp_path
    )
    assert irlink.read(tmp_path / "value.o").triple.startswith(target.partition("-")[0])


def test_more_sections_than_the_file_header_can_count(built, write, tmp_path):
    run_tool("clang-22", "-c", "-emit-llvm", built / "value.c", cwd=tmp_path)
    sections = "".join(f'.section .s{number},"a"\n' for number in range(66_000))
    write("many.s", f'{sections}.section .llvmbc\n.incbin "value.bc"\n')
    run_tool("as", "many.s", "-o", "many.o", cwd=tmp_path)
    assert "value" in irlink.read(tmp_path / "many.o").symbols


@pytest.mark.parametrize("name", ["plain.o", "marker.o"])
def test_an_object_without_bitcode_says_how_to_get_it(built, name):
    with pytest.raises(irlink.Error, match="-fembed-bitcode"):
        irlink.link(built / name)


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_code_that_has_no_bitcode_is_named(built, write, tmp_path, linker):
    write("default.c", "__attribute__((weak)) int value(void) { return 0; }")
    run_tool("clang-22", "-fembed-bitcode", "-c", "default.c", cwd=tmp_path)
    for program, more in {"undefined": [], "replaced": ["default.o"]}.items():
        objects = [built / "main.o", *more, built / "plain.o"]
        run_tool("clang-22", f"-fuse-ld={linker}", *objects, "-o", program, cwd=tmp_path)
        with pytest.warns(irlink.LinkWarning, match="defines 'value' only in machine code"):
            irlink.link(tmp_path / program)
    done = command("run", tmp_path / "undefined", "--load", built / "plain.o")
    assert (done.returncode, done.stderr) == (41, "")


def test_a_damaged_object_links_or_is_refused(built):
    whole, chance = (built / "value.o").read_bytes(), random.Random(1)
    for length in range(4, len(whole), 97):
        with pytest.raises(irlink.Error, match="damaged ELF file"):
            irlink.link(whole[:length])
    headers = [*range(4, 64), *range(int.from_bytes(whole[40:48], "little"), len(whole))]
    for position in chance.sample(headers, 150):
        try:
            assert (
                "value" in irlink.link(whole[:position] + b"\xff" + whole[position + 1 :]).symbols
            )
        except irlink.Error as fault:
            assert str(fault).startswith("<input 1>")


@pytest.mark.parametrize(
    ("target", "form", "kind"),
    [
        ("wasm32-unknown-unknown", "gnu", "WebAssembly"),
        ("x86_64-pc-windows-msvc", "coff", "COFF"),
        ("arm64ec-pc-windows-msvc", "coff", "COFF"),
        ("armv7-apple-ios", "darwin", "Mach-O"),
        ("powerpc64-ibm-aix", "gnu", "XCOFF"),
    ],
)
def test_a_native_member_of_any_format_is_left_out(built, tmp_path, target, form, kind):
    compiler = ["clang-22", "-w", "-target", target, "-c"]
    run_tool(*compiler, "-emit-llvm", built / "value.c", cwd=tmp_path)
    run_tool(*compiler, built / "main.c", "-o", "a_native_object_member.o", cwd=tmp_path)
    members = ["value.bc", "a_native_object_member.o"]
    run_tool("llvm-ar-22", "rcs", f"--format={form}", "lib.a", *members, cwd=tmp_path)
    with pytest.warns(irlink.LinkWarning, match=rf"member\.o\): .* a native {kind} file"):
        assert "value" in irlink.link(tmp_path / "lib.a").symbols


def test_lua_runs_from_its_archive_and_from_its_executable(tmp_path):
    sources = workloads.lua_sources()
    run_tool(
        "clang-22", "-fembed-bitcode", *workloads.shared.LUA_FLAGS, "-c", *sources, cwd=tmp_path
    )
    members = [f"{source.stem}.o" for source in sources if source.stem != "lua"]
    run_tool("llvm-ar-22", "rcs", "liblua.a", *members, cwd=tmp_path)
    run_tool("clang-22", "lua.o", "liblua.a", "-lm", "-o", "lua", cwd=tmp_path)
    script = ["-e", "print(('%.3f'):format(math.pi), pcall(error, 'caught'))"]
    wanted = execute(tmp_path / "lua", *script, check=True).stdout
    assert wanted == "3.142\tfalse\tcaught\n"
    assert command("run", "lua.o", "liblua.a", "--", *script, cwd=tmp_path).stdout == wanted
    assert command("link", "lua", "-o", "lua.bc", cwd=tmp_path, check=True).stderr == ""
    assert run_tool("lli-22", tmp_path / "lua.bc", *script).stdout == wanted


def test_a_rust_program_runs_from_its_rlibs(write, tmp_path):
    write("inner.rs", "#![no_std]\n#[inline(never)] pub fn double(x: i32) -> i32 { x << 1 }")
    write(
        "outer.rs", "#![no_std]\n#[inline(never)] pub fn f(x: i32) -> i32 { inner::double(x) | 40 }"
    )
    write(
        "main.rs", '#![no_std]\n#[no_mangle] pub extern "C" fn main(n: i32) -> i32 { outer::f(n) }'
    )
    for name, needs in {"inner": [], "outer": ["inner"], "main": ["outer"]}.items():
        flags = [
            "--edition=2021",
            "--crate-type=rlib",
            "-O",
            "-Cpanic=abort",
            "-L.",
            *(f"--extern={n}" for n in needs),
        ]
        run_tool("rustc", *flags, f"{name}.rs", cwd=tmp_path)
    done = command("run", "libinner.rlib", "libmain.rlib", "libouter.rlib", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (42, "")
