"""`--for-llvm`: wide integer arguments must travel where gcc and LLVM 22 put them."""

import random

import pytest

import irlink
from helpers import tools
from helpers.older import VERSIONS, complaint, lowered, output_of

TRIPLE = 'target triple = "x86_64-pc-linux-gnu"\n'
FIVE = "i64 1, i64 2, i64 3, i64 4, i64 5"
FIVE_TYPES = "i64, i64, i64, i64, i64"


def compiled(text, version, path):
    flags = ["-relocation-model=pic", "-filetype=obj", "-o", path]
    assert tools.run_tool(f"llc-{version}", *flags, input=text).stderr == ""
    return path


def printed(folder, *inputs):
    tools.run_tool("gcc", *inputs, "-o", folder / "program")
    return tools.run_tool(str(folder / "program")).stdout


VARIADIC = r"""
#include <stdarg.h>
#include <stdio.h>
long sum(int n, ...) {
  va_list list;
  va_start(list, n);
  long total = 0;
  while (n--) total += va_arg(list, int), total += va_arg(list, __int128);
  return total;
}
int main() {
  __int128 ten = 10;
  printf("%ld %ld", sum(2, 1, ten, 2, 2 * ten), sum(4, 1, ten, 2, 2 * ten, 3, 3 * ten, 4, 4 * ten));
}
"""


@pytest.mark.parametrize("version", VERSIONS)
def test_va_arg_finds_an_i128(write, tmp_path, version):
    text = tools.compile_to_ir(write("a.c", VARIADIC), tmp_path).read_text()
    assert output_of(lowered(text, version), version, tmp_path) == "33 110"


CALLEES = """
#define FIVE long a, long b, long c, long d, long e
long split(FIVE, __int128 x) { return x; }
long misaligned(FIVE, long f, long g, __int128 x) { return x; }
long overtaken(FIVE, __int128 x, long f, __int128 y) { return 100 * x + 10 * f + y; }
"""
CALLER = """
#include <stdio.h>
#define FIVE long, long, long, long, long
long split(FIVE, __int128), misaligned(FIVE, long, long, __int128);
long overtaken(FIVE, __int128, long, __int128);
__typeof__(overtaken) *volatile pointer = overtaken;
int main() {
  printf("%ld %ld %ld", split(1, 2, 3, 4, 5, 42), misaligned(1, 2, 3, 4, 5, 6, 7, 42),
         pointer(1, 2, 3, 4, 5, 6, 7, 8));
}
"""


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("flags", ["-O0", "-O2 -g"])
@pytest.mark.parametrize(
    ("ours", "theirs"), [(CALLER, CALLEES), (CALLEES, CALLER)], ids=["calls", "definitions"]
)
def test_gccs_code_agrees(write, tmp_path, ours, theirs, flags, version):
    text = tools.compile_to_ir(write("ours.c", ours), tmp_path, *flags.split()).read_text()
    older = compiled(lowered(text, version), version, tmp_path / "ours.o")
    assert printed(tmp_path, older, write("theirs.c", theirs)) == "42 42 678"


def random_program(count):
    """A module of callees that print their integers, and one that calls them."""
    choose = random.Random(0)
    others = {"double": "1.0", "x86_fp80": "undef", "<4 x i32>": "undef"}
    others["ptr byval([3 x i64]) align 8"] = "@memory"
    callees = ['@format = private constant [5 x i8] c"%ld \\00"', "declare i32 @printf(ptr, ...)"]
    declarations, calls = ["@memory = global [3 x i64] zeroinitializer"], []
    for n in range(count):
        types = choose.choices(["i128", "i128", "i128", "i64", "i64", "i32", *others], k=12)
        result = choose.choice(["i64", "[5 x i64]"])
        head = f"{choose.choice(['', 'fastcc', 'swiftcc'])} {result} @f{n}"
        callees.append(f"define {head}({', '.join(types)}) {{")
        for at, type_ in enumerate(types):
            if type_ not in others:
                callees.append(f"%w{at} = sext {type_} %{at} to i256")
                callees.append(f"%n{at} = trunc i256 %w{at} to i64")
                callees.append(f"%p{at} = call i32 (ptr, ...) @printf(ptr @format, i64 %n{at})")
        callees.append(f"ret {result} zeroinitializer }}")
        declarations.append(f"declare {head}({', '.join(types)})")
        arguments = (f"{type_} {others.get(type_, at + 1)}" for at, type_ in enumerate(types))
        calls.append(f"call {head}({', '.join(arguments)})")
    caller = [*declarations, "define i32 @main() {", *calls, "ret i32 0 }"]
    return [TRIPLE + "\n".join(lines) for lines in (callees, caller)]


def test_random_signatures_agree_with_llvm_22(tmp_path):
    texts = random_program(120)
    newer = [compiled(text, 22, tmp_path / f"{n}.o") for n, text in enumerate(texts)]
    expected = printed(tmp_path, *newer)
    for version in VERSIONS:
        for text, other in zip(texts, reversed(newer), strict=True):
            older = compiled(lowered(text, version), version, tmp_path / "older.o")
            assert printed(tmp_path, older, other) == expected, version


def calling(types, arguments):
    body = f"call void @g({arguments})\n  ret void"
    return f"declare void @g({types})\ndefine void @f() {{\n  {body}\n}}\n"


LOCAL = f"""define internal void @g({FIVE_TYPES}, i128, i64) {{ ret void }}
define void @f() {{
  call void @g({FIVE}, i128 6, i64 7)
  ret void
}}
"""
SPILLED = calling(f"{FIVE_TYPES}, i128, i64", f"{FIVE}, i128 6, i64 7")


@pytest.mark.parametrize(
    "text",
    [
        TRIPLE + calling("i128, i128, i128, <8 x i1>", "i128 1, i128 2, i128 3, <8 x i1> undef"),
        TRIPLE + calling(f"{FIVE_TYPES}, i64, i128", f"{FIVE}, i64 6, i128 7"),
        TRIPLE + LOCAL,
        'target triple = "aarch64-linux-gnu"\n' + SPILLED,
        'target triple = "x86_64-pc-windows-msvc"\n' + SPILLED,
    ],
    ids=["registers", "aligned", "local", "aarch64", "windows"],
)
def test_arguments_that_would_not_move_keep_their_bytes(text):
    for version in range(15, 22):
        assert lowered(text, version) == text


def test_a_local_function_whose_address_escapes_is_rearranged():
    older = lowered(TRIPLE + LOCAL + "@p = global ptr @g\n", 16)
    assert f"@g({FIVE}, i64 7, i128 6" in older
    assert complaint(older, 16) == ""


MUSTTAIL = f"""define void @f({FIVE_TYPES}, i128) {{
  musttail call void @f({FIVE}, i128 6)
  ret void
}}
"""
PAIR = "%pair = type { i64, i128 }\n"


@pytest.mark.parametrize(
    ("text", "refused", "line", "reason"),
    [
        (f"define void @f({FIVE_TYPES}, i128, ...) {{ ret void }}", range(15, 20), 2, "variadic"),
        (f"define void @f({FIVE_TYPES}, i128, i8*) {{ ret void }}", range(15, 20), 2, "typed"),
        (MUSTTAIL, range(15, 18), 2, "musttail"),
        (SPILLED.replace(")", ") allocsize(6)", 1), range(15, 20), 4, "allocsize"),
        (calling(f"{FIVE_TYPES}, i128, [2 x i64]", f"{FIVE}, i128 6, [2 x i64] undef"),
         range(15, 20), 4, "part of argument 7"),
        (calling(f"{FIVE_TYPES}, i256", f"{FIVE}, i256 6"), (18, 19), 4, "i256"),
        (PAIR + "define void @f([4 x i64], %pair) { ret void }", (18, 19), 3, "%pair"),
    ],
    ids=lambda each: each if isinstance(each, str) and len(each) < 20 else "",
)  # fmt: skip
def test_what_cannot_be_rearranged_is_an_error_at_its_line(text, refused, line, reason):
    for version in range(15, 22):
        if version not in refused:
            assert lowered(TRIPLE + text, version).strip() == TRIPLE + text.strip()
            continue
        with pytest.raises(irlink.Error, match="i128") as caught:
            lowered(TRIPLE + text, version)
        found = caught.value.diagnostics[0]
        assert found.location.line == line
        assert reason in found.notes[0].message
