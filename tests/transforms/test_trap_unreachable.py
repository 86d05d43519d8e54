import irlink
from helpers.tools import CASES, compile_to_ir

TRAP = "call void @__quantum__qis__trap(i64 2)"


def lowered(source):
    return str(irlink.optimize(source, "trap-unreachable", verify_output=True))


def test_a_trap_comes_before_unreachable_and_a_second_run_adds_none():
    once = lowered(CASES / "callable/fallthrough.ll")
    assert f"call i32 @puts(ptr @text)\n  {TRAP}\n  unreachable" in once
    assert lowered(once.encode()) == once


def test_what_can_never_be_reached_keeps_its_bytes():
    text = """
declare void @abort() noreturn
declare void @stop()
declare void @llvm.trap()
define void @by_declaration() { call void @abort() unreachable }
define void @by_call_site() { call void @stop() #0 unreachable }
define void @by_intrinsic() { call void @llvm.trap() unreachable }
define void @all_assembly() naked { call void asm "ret", ""() unreachable }
define ptr @only_the_word() { ret ptr @unreachable } ; unreachable
@unreachable = constant [11 x i8] c"unreachable"
attributes #0 = { noreturn }
"""
    assert lowered(text.encode()) == text


def test_every_unreachable_of_a_one_line_function_traps():
    text = b"define void @f(i1 %0) { br i1 %0, label %2, label %3 unreachable unreachable }"
    assert lowered(text).count(TRAP) == 2


def test_debug_info_stays_valid_when_the_module_defines_the_trap_function(write, tmp_path):
    source = write(
        "a.c",
        "void __quantum__qis__trap(long code) {}  void f(void) { __builtin_unreachable(); }",
    )
    assert f"{TRAP}, !dbg" in lowered(compile_to_ir(source, tmp_path, "-g"))


def test_only_the_instruction_just_before_counts_however_long_it_is():
    arguments = ", ".join(f"i32 {n}" for n in range(500))
    text = f"""
declare void @stop(...) noreturn
define void @long_call() {{
  call void (...) @stop({arguments}) memory(argmem: read) ; call void @other()
  unreachable
}}
define void @next_block() {{
  call void (...) @stop()
  br label %unreachable
unreachable:
  unreachable
}}"""
    assert lowered(text.encode()).startswith(text.replace(":\n  unr", f":\n  {TRAP}\n  unr"))
