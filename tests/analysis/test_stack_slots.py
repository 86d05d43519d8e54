import pytest

import irlink
from helpers.analysis import function_of, named
from helpers.tools import run_tool
from irlink.analysis import dependencies, dependents, order, stack_slots

BRANCHES = """
  %x = alloca i32
  store i32 1, ptr %x
  %first = load i32, ptr %x
  store i32 2, ptr %x
  br i1 %c, label %left, label %join
left:
  store i32 3, ptr %x
  %inside = load i32, ptr %x
  br label %join
join:
  %merged = load i32, ptr %x
  br label %loop
loop:
  %turn = load i32, ptr %x
  %next = add i32 %turn, 1
  store i32 %next, ptr %x
  br i1 %c, label %loop, label %done
done:
  %last = load i32, ptr %x
"""


def values_of(function, load):
    return {str(value) for value in stack_slots(function).values(named(function, load))}


@pytest.mark.parametrize(
    ("load", "values"),
    [
        ("first", {"1"}),
        ("inside", {"3"}),
        ("merged", {"2", "3"}),
        ("turn", {"2", "3", "%next"}),
        ("last", {"%next"}),
    ],
)
def test_a_load_gives_what_the_last_store_on_each_path_stored(load, values):
    assert values_of(function_of(BRANCHES), load) == values


def test_after_setjmp_any_store_may_be_the_last():
    body = """%x = alloca i32 store i32 1, ptr %x call i32 @save()
        %got = load i32, ptr %x store i32 2, ptr %x"""
    assert values_of(function_of(body, "declare i32 @save()"), "got") == {"1"}
    assert values_of(function_of(body, "declare i32 @save() returns_twice"), "got") == {"1", "2"}


@pytest.mark.parametrize(
    "use",
    [
        "%v = load i64, ptr %x",
        "store i64 1, ptr %x",
        "call void @llvm.lifetime.start.p0(ptr %x)",
        "%v = load i32, ptr %x",
        "store ptr %x, ptr %p",
        "call void @other(ptr %x)",
        "%q = getelementptr i8, ptr %x, i64 %n store i8 0, ptr %q",
    ],
)
def test_a_slot_is_what_mem2reg_promotes(use):
    others = "declare void @other(ptr) declare void @llvm.lifetime.start.p0(ptr)"
    function = function_of(f"%x = alloca i64 store i64 %n, ptr %x {use}", others)
    promoted = run_tool("opt-22", "-S", "-passes=mem2reg", input=str(function.module)).stdout
    slots = [] if "alloca" in promoted else [named(function, "x")]
    assert list(stack_slots(function)) == slots


def test_a_lifetime_marker_may_be_behind_a_cast():
    module = irlink.parse("""
        declare void @llvm.lifetime.start.p0i8(i64, i8*)
        define void @f() {
          %x = alloca i32
          %bytes = bitcast i32* %x to i8*
          call void @llvm.lifetime.start.p0i8(i64 4, i8* %bytes)
          ret void
        }""")
    assert [slot.name for slot in stack_slots(module.function("f"))] == ["x"]


def test_a_result_is_kept_until_an_edit():
    function = function_of(BRANCHES)
    assert stack_slots(function) is stack_slots(function)
    assert values_of(function, "inside") == {"3"}
    named(function, "inside").previous.remove()
    assert values_of(function, "inside") == {"2"}


def test_dependents_go_through_slots_only_when_asked():
    function = function_of(BRANCHES)
    start = [named(function, "next")]
    assert dependents(start) == set(start)
    found = dependents(start, slots=stack_slots(function))
    assert {value.name for value in found} == {"next", "turn", "last"}


def test_dependencies_come_after_their_operands():
    function = function_of("%a = add i64 %n, 1 %b = mul i64 %a, %a %d = sub i64 %b, %a")
    last = [named(function, "d")]
    assert [found.name for found in dependencies(last)] == ["a", "b", "d"]
    assert [found.name for found in dependencies(last, lambda i: i.opcode != "add")] == ["b", "d"]


@pytest.mark.parametrize(
    ("first", "second", "may"),
    [
        ("first", "last", True),
        ("last", "first", False),
        ("inside", "merged", True),
        ("merged", "inside", False),
        ("next", "turn", True),
        ("turn", "turn", True),
        ("merged", "merged", False),
    ],
)
def test_what_may_precede_what(first, second, may):
    function = function_of(BRANCHES)
    assert order(function).may_precede(named(function, first), named(function, second)) is may
