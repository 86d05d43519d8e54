"""How flags may be spelled, how files may be saved, and what an output may replace."""

import os

import pytest

from helpers.tools import execute, irlink, run_tool

MAIN = "declare i32 @value()\ndefine i32 @main() {\n  %v = call i32 @value()\n  ret i32 %v\n}\n"
VALUE = "; é\ndefine i32 @value() {{\n  ret i32 {}\n}}\n"


@pytest.fixture(autouse=True)
def files(write, tmp_path, monkeypatch):
    write("main.ll", MAIN)
    write("value.ll", VALUE.format(1) + "@spare = global i8 0\n")
    write("patch.ll", VALUE.format(2))
    monkeypatch.chdir(tmp_path)


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("one_dash", "two_dashes"),
    [
        ("link -only-needed", "link --only-needed"),
        ("link -override=patch.ll -Sv -j2", "link --override patch.ll -S -v --jobs 2"),
        ("link -passes=default<O2>", "link --passes default<O2>"),
        ("link -output - -internalize=1 -gc=false", "link --internalize"),
        ("check -json -why value", "check --json --why value"),
        ("run -O2 -override patch.ll", "run -O 2 --override patch.ll"),
    ],
)
def test_a_long_flag_with_one_dash_is_that_flag(one_dash, two_dashes):
    done, wanted = (irlink(*line.split(), "main.ll", "value.ll") for line in (one_dash, two_dashes))
    assert (done.returncode, done.stdout) == (wanted.returncode, wanted.stdout)
    assert "error" not in done.stderr
    assert len(os.listdir()) == 3


@pytest.mark.parametrize(
    "line",
    [
        "link main.ll -pthread",
        "link main.ll -opaque-pointers",
        "link main.ll -only-neded",
        "link main.ll -o -only-needed",
        "link main.ll -unknown",
        "link main.ll -lm",
        "opt main.ll -p sroa -opt-bisect-limit=1",
        "run main.ll -Ofast",
        "build main.ll -o a -pie",
        "build main.ll -o a -coverage",
        "link main.ll --whole-archive",
        "fuzz -jump",
    ],
)
def test_an_unknown_flag_is_bad_usage_and_writes_nothing(line):
    done = irlink(*line.split())
    assert done.returncode == 2 and "usage:" in done.stderr
    assert len(os.listdir()) == 3


def test_a_slip_gets_a_suggestion_and_the_overview_takes_one_dash():
    assert "did you mean --only-needed?" in irlink("link", "main.ll", "-only-neded").stderr
    assert irlink("-version", check=True).stdout == irlink("--version").stdout


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-16-le", "utf-32", "utf-8-sig"])
def test_response_files_and_text_may_be_saved_as_windows_saves_them(write, encoding):
    wanted = irlink("link", "main.ll", "patch.ll", check=True).stdout
    write("größe 2.ll", VALUE.format(2).replace("\n", "\r\n").encode(encoding))
    write("arguments", 'main.ll\r\n"größe 2.ll"\r\n'.encode(encoding))
    assert irlink("link", "@arguments", check=True).stdout == wanted


def test_names_in_files_are_found_in_any_locale(write):
    write("größe.ll", VALUE.format(2))
    run_tool("llvm-ar-22", "rcST", "dünn.a", "größe.ll")
    write("arguments", "main.ll dünn.a")
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert "ret i32 2" in irlink("link", "@arguments", env=ascii_only, check=True).stdout


def test_an_object_name_gets_bitcode_that_lld_takes():
    irlink("link", "main.ll", "patch.ll", "-o", "all.o", check=True)
    run_tool("llvm-ar-22", "rcs", "lib.a", "all.o")
    assert "main in all.o" in run_tool("llvm-nm-22", "--print-armap", "lib.a").stdout
    assert run_tool("lli-22", "all.o", check=False).returncode == 2


@pytest.mark.parametrize(
    "line",
    [
        "build main.ll value.ll -o main.ll",
        "build main.ll value.ll -o patch.ll",
        "build main.ll --override value.txt -o ./value.txt",
        "build main.ll value.txt -o alias",
        "build main.ll thin.a -o value.txt",
        "build main.ll --load native.o -o native.o",
        "pack value.txt --entry value -o value.txt",
        "opt main.ll -p sroa --diff -o main.ll",
        "link main.ll thin.a -o thin.a",
        "link main.ll native.o -o native.o",
        "link @arguments -o arguments",
        "check --graph patch.ll main.ll",
        "check --graph value.txt value.txt",
    ],
)
def test_an_output_never_destroys_an_input(write, tmp_path, line):
    write("value.txt", VALUE.format(3))
    write("arguments", "main.ll")
    os.symlink("value.txt", "alias")
    run_tool("llvm-ar-22", "rcST", "thin.a", "value.txt")
    run_tool("clang-22", "-w", "-fembed-bitcode", "-c", "value.ll", "-o", "native.o")
    before = snapshot(tmp_path)
    done = irlink(*line.split())
    assert done.returncode == 1 and "would overwrite" in done.stderr
    assert snapshot(tmp_path) == before


def test_an_earlier_output_is_replaced():
    for value, status in (("value.ll", 1), ("patch.ll", 2)):
        irlink("check", "main.ll", value, "--graph", "picture", check=True)
        irlink("build", "main.ll", value, "-o", "program", check=True)
        assert execute("./program").returncode == status
