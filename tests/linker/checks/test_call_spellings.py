"""The search for calls that differ from their own module's declaration misses none."""

import pytest

from irlink.linker.checks.calls import irregular_callees
from irlink.linker.index.call_spellings import odd_calls
from irlink.linker.inputs.input_module import InputModule
from irlink.support.cache import Cache


def unit_of(declared, call):
    text = f"""%T = type {{ i64, i64 }}
%"a noundef b" = type {{ i8 }}
%"a b" = type {{ i64 }}
@g = global i32 0
declare {declared}
declare i32 @personality(...)
define void @user(ptr %p, i32 %call) personality ptr @personality {{
  {call}
  br label %next
next:
  ret void
pad:
  landingpad i32 cleanup
  ret void
}}
"""
    return InputModule("a.ll", text.encode(), Cache(False))


@pytest.mark.parametrize(
    ("declared", "call"),
    [
        ("void @f(i32)", "call void @f(i64 1)"),
        ("void @f(i32)", "call void @f(i32 1)\n  call void @f(i32 1, i32 2)"),
        ("void @f(i8 zeroext)", "call void @f(i8 signext 1)"),
        ("fastcc void @f()", "call void @f()"),
        ("i32 @f()", "%r = tail call i64 @f()"),
        ("void @f(i32)", "call void @f(\n    i64 1)"),
        ("void @f(i32)", "call void @f ; why\n (i64 1)"),
        ("void @f(i32)", "call\nvoid\n@f(i64 1)"),
        ("void @f(i32)", 'call void @"\\66"(i64 1)'),
        ("void @f(i32)", "call void %p() call void @f(i64 1)"),
        ("void @f(i32)", 'call void asm "", ""() call void @f(i64 1)'),
        ("void @f(i32)", "call void bitcast (ptr @f to ptr)(i64 1)"),
        ("void @f(i32)", "invoke void @f(i64 1) to label %next unwind label %pad\nmore:"),
        ("void @f(ptr byval(%T) align 8)", "call void @f(ptr byval(%T) align 32 %p)"),
        ('void @f(ptr sret(%"a b"))', 'call void @f(ptr sret(%"a noundef b") %p)'),
        ("void @f({ i32, %T })", "call void @f({ i32 } undef)"),
        ("void @f(i32, ...)", "call void @f(i32 1, i32 2)"),
        ("void @f(<8 x float>)", "call void @f(<8 x float> undef)"),
    ],
)
def test_an_irregular_call_is_found(declared, call):
    assert irregular_callees(unit_of(declared, call)) == {"f"}


def test_a_call_that_repeats_the_header_is_not_even_parsed():
    declared = "dso_local noundef i32 @f(ptr noundef align 8 dereferenceable(8), i32, ptr)"
    unit = unit_of(declared, "%r = call i32 @f(ptr nonnull %p, i32 -1, ptr @g)\n  call void %p()")
    assert not list(odd_calls(unit.text, unit.summary.symbols))


def test_a_regular_call_in_another_spelling_is_let_be():
    assert not irregular_callees(unit_of("void @f(i32, ...)", "call void (i32, ...) @f(i32 1)"))
