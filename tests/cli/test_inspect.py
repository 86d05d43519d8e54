"""`irlink inspect` on modules, archives and kernel executables."""

import json

from helpers.tools import irlink, run_tool

MODULE = """target triple = "aarch64-unknown-linux-gnu"
@table = weak global i32 0
@hidden = internal global i32 0
declare void @llvm.trap()
declare i32 @decode(i8*) "cudaq-fnid"="472969195"
declare void @missing() "device-call"
define void @"_Z1fi"(i32) {
  call void @missing()
  ret void
}
"""


def inspected(*arguments, **options):
    return json.loads(irlink("inspect", "--json", *arguments, check=True, **options).stdout)


def names(rows):
    return [row["name"] for row in rows]


def test_a_module_shows_its_target_dialect_and_symbols(write):
    found = inspected(write("a.ll", MODULE))
    assert (found["triple"], found["pointers"]) == ("aarch64-unknown-linux-gnu", "typed")
    assert names(found["exports"]) == ["table", "_Z1fi"]
    assert names(found["imports"]) == ["decode", "missing"]
    assert found["device_ids"] == [
        {"name": "decode", "id": 472969195},
        {"name": "missing", "id": None},
    ]
    text = irlink("inspect", "-", input=MODULE).stdout
    assert text.startswith("<stdin>\n")
    assert "    _Z1fi  f(int)  function  external\n" in text
    assert "    decode  472969195\n" in text


def test_a_stub_is_no_export(write):
    linked = irlink("link", "--insert-trap", write("a.ll", MODULE), check=True).stdout
    found = inspected("-", input=linked)
    assert names(found["stubs"]) == ["missing"]
    assert "missing" not in names(found["exports"])


def test_an_archive_shows_every_member(write, tmp_path):
    run_tool("llvm-as-22", write("a.ll", MODULE), "-o", tmp_path / "a.bc")
    run_tool("llvm-ar-22", "rcS", "lib.a", "a.bc", write("b.ll", "@b = global i8 0"), cwd=tmp_path)
    first, second = inspected("lib.a", cwd=tmp_path)["members"]
    assert (first["file"], first["format"], first["pointers"]) == (
        "lib.a(a.bc)",
        "bitcode",
        "opaque",
    )
    assert names(second["exports"]) == ["b"]
    assert "\nlib.a(b.ll)\n" in irlink("inspect", "lib.a", cwd=tmp_path).stdout


def test_a_kernel_executable_shows_its_entry_points_by_ordinal(write, tmp_path):
    kernels = "".join(f"define void @{n}(ptr, ptr, ptr, ptr, ptr) {{ ret void }}\n" for n in "ab")
    packed = tmp_path / "kernels.irx"
    irlink("pack", write("k.ll", kernels), "--entry", "b", "--entry", "a", "-o", packed, check=True)
    found = inspected(packed)
    assert (found["format"], found["entry_points"]) == ("kernel executable", ["b", "a"])
    assert "    0  b\n    1  a\n" in irlink("inspect", packed).stdout


def test_odd_names_stay_on_one_line(write):
    path = write("a.ll", '@"a\\0Ab\\22\\1B" = global i8 0')
    assert '    a\\0Ab"\\1B  variable' in irlink("inspect", path).stdout
    assert names(inspected(path)["exports"]) == ['a\nb"\x1b']


def test_invalid_input_is_refused_with_its_line(write):
    done = irlink("inspect", write("bad.ll", "\ndefine void @f() { ret i32 0 }"))
    assert (done.returncode, done.stdout) == (1, "")
    assert "bad.ll:2:" in done.stderr
