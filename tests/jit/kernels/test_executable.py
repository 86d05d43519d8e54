"""The container, `irlink pack`, and loading."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest

import irlink
from helpers.tools import irlink as command
from helpers.tools import run_tool
from irlink.jit import Executable
from irlink.jit.kernels.container import Container, encode

DATA = Path(__file__).with_name("data")
# Written by the first release. It must load for ever, so never regenerate it.
FIRST_VERSION = DATA / "first-version.irx"
PARAMETERS = "ptr %bindings, ptr %constants, ptr %id, ptr %count, ptr %size"


def storing(name, value, linkage=""):
    return f"""define {linkage} void @{name}({PARAMETERS}) {{
      %out = load ptr, ptr %bindings
      store i32 {value}, ptr %out
      ret void
    }}\n"""


def packed(entry_points, text):
    return encode(Container(entry_points, text.encode()))


def result_of(executable, entry_point):
    out = np.zeros(1, np.int32)
    executable.prepare(entry_point, bindings=[[out]]).run()
    return out[0]


def test_a_file_of_the_first_version_still_runs():
    executable, out = Executable.load(FIRST_VERSION), np.zeros(4, np.int32)
    assert executable.entry_points == ["fill", "double"]
    executable.prepare(0, workgroup_count=(3, 1, 1), bindings=[[out]], push_constants=[21]).run()
    executable.prepare(1, workgroup_count=(2, 1, 1), bindings=[[out]]).run()
    assert list(out) == [42, 42, 21, 0]


def test_pack_links_and_flatc_reads_the_result(write, tmp_path):
    inputs = write("a.ll", storing("one", 1)), write("b.ll", storing("two", 2))
    command("pack", *inputs, "--entry", "two", "one", "-o", tmp_path / "k.irx", check=True)

    flags = ("--json", "--strict-json", "-o", tmp_path, DATA / "executable.fbs")
    run_tool("flatc", *flags, "--", tmp_path / "k.irx")
    read = json.loads((tmp_path / "k.json").read_text())
    assert read["entry_points"] == ["two", "one"]
    assert bytes(read["bitcode_module"]).decode() == str(irlink.link(inputs))
    executable = Executable.load(tmp_path / "k.irx")
    assert [result_of(executable, each) for each in (0, 1, "one")] == [2, 1, 1]


@pytest.mark.parametrize("form", ["text", "bitcode"])
def test_a_file_that_flatc_wrote_loads_whatever_its_suffix(form, write, tmp_path):
    code = storing("k", 7).encode()
    if form == "bitcode":
        code = run_tool("llvm-as-22", input=code, text=False).stdout
    signed = list(struct.unpack(f"{len(code)}b", code))
    described = write("k.json", json.dumps({"entry_points": ["k"], "bitcode_module": signed}))
    run_tool("flatc", "--binary", "-o", tmp_path, DATA / "executable.fbs", described)
    assert result_of(Executable.load((tmp_path / "k.irx").rename(tmp_path / "k.ll")), "k") == 7


def test_the_callers_buffer_is_not_kept():
    data = bytearray(packed(["k"], storing("k", 7)))
    executable = Executable.load(data)
    data.clear()  # which a view would forbid
    out = np.zeros(1, np.int32)
    executable.prepare("k", bindings=[[out]], specialize=True).run()
    assert out[0] == 7


def test_symbols_are_found_in_the_process():
    text = f"""@text = constant [3 x i8] c"42\\00"
        declare i32 @atoi(ptr)
        define void @k({PARAMETERS}) {{
          %n = call i32 @atoi(ptr @text) nobuiltin
          %out = load ptr, ptr %bindings
          store i32 %n, ptr %out
          ret void
        }}"""
    assert result_of(Executable.load(packed(["k"], text)), "k") == 42
    with pytest.raises(irlink.Error, match="undefined symbol 'nowhere'"):
        Executable.load(packed(["k"], text.replace("@atoi", "@nowhere")))


GOOD = packed(["k"], storing("k", 1))
REFUSALS = {
    "too short": GOOD[:15],
    "file identifier": GOOD[:4] + b"VMLA" + GOOD[8:],
    "root table is out of bounds": b"\xf0\xff\0\0" + GOOD[4:],
    "module is out of bounds": GOOD[:-8],
    "entry point 1 has no name": packed(["k", ""], ""),
    "module is missing or empty": packed(["k"], ""),
    r"(?s)\(module\):1:1: error.*does not parse": packed(["absent"], "nonsense"),
    "an archive": packed(["k"], "!<thin>\n"),
    "'absent' can't be found": packed(["k", "absent"], storing("k", 1)),
    "only declared": packed(["k"], f"declare void @k({PARAMETERS})"),
    "local to its module": packed(["k"], storing("k", 1, "internal")),
    "not a function": packed(["k"], "@k = global i32 0"),
    r"its type is 'void \(ptr\)'": packed(["k"], "define void @k(ptr %p) { ret void }"),
    "calling convention is 'fastcc'": packed(["k"], storing("k", 1, "fastcc")),
    "byval": packed(["k"], storing("k", 1).replace("ptr %id", "ptr byval(i32) %id")),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_each_refusal_has_its_own_message(message):
    with pytest.raises(irlink.Error, match=message):
        Executable.load(REFUSALS[message])


def test_every_truncation_and_change_of_the_container_loads_or_is_refused():
    module_start = GOOD.index(b"define")
    variants = [GOOD[:length] for length in range(len(GOOD))]
    for at in range(module_start):
        for byte in {0, 0xFF, GOOD[at] ^ 1, GOOD[at] ^ 4, GOOD[at] ^ 0x80} - {GOOD[at]}:
            variants.append(GOOD[:at] + bytes([byte]) + GOOD[at + 1 :])
    loaded = 0
    for variant in variants:
        try:
            executable = Executable.load(variant)
        except irlink.Error:
            continue
        loaded += 1
        assert all(result_of(executable, name) == 1 for name in executable.entry_points)
    assert 0 < loaded < len(variants) // 4


def test_pack_refuses_a_bad_entry_point_and_leaves_the_old_file(write):
    source = write("a.ll", storing("tile", 1) + "define void @helper() { ret void }")
    out = write("k.irx", "old")
    done = command("pack", source, "--entry", "tiel", "--entry", "helper", "-o", out)
    assert (done.returncode, out.read_text()) == (1, "old")
    assert "did you mean 'tile'?" in done.stderr
    assert f"{source}:6:1: error: the entry point 'helper' has the wrong signature" in done.stderr


def test_pack_and_inspect_run_nothing(write, tmp_path):
    constructor = """
        @llvm.global_ctors = appending global [1 x { i32, ptr, ptr }]
          [{ i32, ptr, ptr } { i32 1, ptr @abort, ptr null }]
        declare void @abort()"""
    source, out = write("a.ll", storing("tile", 1) + constructor), tmp_path / "k.irx"
    command("pack", source, "--entry", "tile", "-o", out, check=True)
    assert "tile" in command("inspect", out, check=True).stdout
