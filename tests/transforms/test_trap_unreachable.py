import pytest

import irlink
import irlink.jit
from helpers.tools import CASES, compile_to_ir

TRAP = "call void @__quantum__qis__trap(i64 2)"


def lowered(source):
    return str(irlink.optimize(source, "trap-unreachable", verify_output=True))


def test_a_trap_comes_before_unreachable_and_a_second_run_adds_none():
    once = lowered(CASES / "callable/fallthrough.ll")
    assert f"call i32 @puts(ptr @text)\n  {TRAP}\n  unreachable" in once
    assert lowered(once.encode()) == once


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


@pytest.mark.parametrize("options", [{"opt_level": 2}, {"pipeline": "default<O2>"}])
def test_a_stub_traps_although_its_calls_promised_to_return(options):
    text = b"""
declare i32 @decode(i32) #0
define i32 @through(i32 %x) noinline #0 {
  %y = call i32 @decode(i32 %x) #0
  ret i32 %y
}
define void @run() {
  call i32 @through(i32 1) #0
  ret void
}
attributes #0 = { nounwind willreturn memory(none) }"""
    program = irlink.jit.load(text, device="decode", insert_trap=True, **options)
    with pytest.raises(irlink.TrapError):
        program["run"]()
