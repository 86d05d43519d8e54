"""Inputs that llvmlite refuses, and that are linked all the same."""

import pytest

import irlink
from helpers.tools import run_tool

MAIN = "define i32 @main() {{\n  %p = alloca i32\n  {}\n}}\n!0 = !{{}}\n"
INVALID_DEBUG_INFO = {
    "old call": "declare void @llvm.dbg.declare(metadata, metadata)\n"
    + MAIN.format("call void @llvm.dbg.declare(metadata ptr %p, metadata !0)\n  ret i32 0"),
    "attachment": MAIN.format("ret i32 0, !dbg !0"),
    "version 1": MAIN.format("ret i32 0") + "!llvm.dbg.cu = !{!0}\n!llvm.module.flags = !{!1}\n"
    '!1 = !{i32 2, !"Debug Info Version", i32 1}\n',
    "stray unit": MAIN.format("ret i32 0") + "!kept = !{!1}\n"
    "!1 = distinct !DICompileUnit(language: DW_LANG_C, file: !2)\n"
    '!2 = !DIFile(filename: "a.c", directory: "")\n',
}
SOUND = """
define void @sound() !dbg !2 { ret void }
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!3}
!0 = distinct !DICompileUnit(language: DW_LANG_C99, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "sound.c", directory: "")
!2 = distinct !DISubprogram(name: "sound", file: !1, unit: !0, spFlags: DISPFlagDefinition)
!3 = !{i32 2, !"Debug Info Version", i32 3}
"""


@pytest.mark.parametrize("engine", ["text", "llvm"])
@pytest.mark.parametrize("kind", INVALID_DEBUG_INFO)
def test_invalid_debug_info_goes_and_takes_no_other_inputs_with_it(kind, engine):
    with pytest.warns(irlink.LinkWarning) as said:
        linked = irlink.link([INVALID_DEBUG_INFO[kind].encode(), SOUND.encode()], engine=engine)
    assert any("left out" in str(warning.message) for warning in said)
    read = run_tool("opt-22", "-S", input=str(linked))
    assert read.stderr == ""
    assert 'DISubprogram(name: "sound"' in read.stdout


def test_invalid_code_is_refused_although_it_has_debug_info():
    with pytest.raises(irlink.Error, match="own value"):
        irlink.link([MAIN.format("%x = add i32 %x, 1\n  ret i32 0, !dbg !0").encode()])


@pytest.mark.parametrize("verify", [True, False])
@pytest.mark.parametrize("is_bitcode", [False, True])
@pytest.mark.parametrize(
    ("llvm", "parameter", "argument"), [(16, "", ""), (19, ", token", ", token none")]
)
def test_an_old_coro_end_still_says_false_in_the_ramp(
    llvm, parameter, argument, is_bitcode, verify
):
    old = f"""
        declare i1 @llvm.coro.end(ptr, i1{parameter})
        declare token @llvm.coro.id(i32, ptr, ptr, ptr)
        declare ptr @llvm.coro.begin(token, ptr)
        declare i8 @llvm.coro.suspend(token, i1)
        define i32 @ramp(ptr %memory) presplitcoroutine {{
          %id = call token @llvm.coro.id(i32 0, ptr null, ptr null, ptr null)
          %frame = call ptr @llvm.coro.begin(token %id, ptr %memory)
          %state = call i8 @llvm.coro.suspend(token none, i1 false)
          call i1 @llvm.coro.end(ptr %frame, i1 false{argument})
          %2 = select i1 %1, i32 1, i32 7
          ret i32 %2
        }}
        define i32 @main() {{
          %memory = alloca [8 x ptr]
          %status = call i32 @ramp(ptr %memory)
          ret i32 %status
        }}"""
    data = old.encode()
    if is_bitcode:
        data = run_tool(f"llvm-as-{llvm}", input=data, text=False).stdout
    split = run_tool("opt-22", "-S", "-O0", input=str(irlink.link([data], verify=verify))).stdout
    assert run_tool("lli-22", input=split, check=False).returncode == 7


@pytest.mark.parametrize("keywords", [{}, {"verify": False, "pipeline": "sroa"}])
def test_a_byte_that_is_no_text_is_refused_with_its_line(write, keywords):
    path = write("damaged.ll", b"define i32 @main() {\n  \x80 ret i32 0 ; !dbg\n}\n")
    with pytest.raises(irlink.Error, match=":2:3: error: expected instruction"):
        irlink.link([path, b"@other = global i8 0"], **keywords)
