"""The searches that skip parsing find all that the parser does."""

import pytest

from helpers import workloads
from irlink.ir.fast_edits import plain_calls, possible_references
from irlink.ir.module import Module


def test_plain_calls_are_those_that_the_parser_finds():
    modules = [*workloads.lua("O2")[:2], *workloads.googletest("O2")[-2:]]
    functions = [f for path in modules for f in Module(path.read_text()).definitions]
    found = {f: calls for f in functions if (calls := plain_calls(f.text)) is not None}
    assert len(found) > len(functions) / 2
    for function, calls in found.items():
        parsed = [instruction.call.callee_name for instruction in function.calls()]
        assert [callee for callee, _ in calls] == parsed


@pytest.mark.parametrize(
    "call",
    [
        "call void @f ()",
        "call void\n @f()",
        "call %pair @f()",
        "call void bitcast (void (i32)* @f to void ()*)()",
        'call void asm "call @f(", ""()',
    ],
)
def test_an_unusual_call_is_left_to_the_parser(call):
    assert plain_calls(f"define void @g() {{ {call}  call void @h()  ret void }}") is None


def test_words_that_look_like_calls_are_none():
    text = """define void @call() {
      call: %call = call ptr @"a call"() ; call void @no()
      call void %call()
      br label %call }"""
    assert [callee for callee, _ in plain_calls(text)] == ["a call", None]


def test_an_at_sign_in_a_string_hides_no_reference():
    text = r'@a = global { [2 x i8], ptr, ptr } { [2 x i8] c"x@", ptr @"b\20c", ptr @d }'
    assert possible_references(text) >= {"a", "b c", "d"}
