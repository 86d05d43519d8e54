import pytest

from helpers.analysis import function_of, named
from irlink.analysis import ELSEWHERE, pointer_flow
from irlink.analysis.pointer_flow import MOST_ORIGINS

GLOBAL = "@g = global [8 x i32] zeroinitializer"
LOOP = """br label %loop
loop:
  %at = phi ptr [ %p, %entry ], [ %x, %loop ]
  %x = getelementptr inbounds i32, ptr %at, i64 1
  br i1 %c, label %loop, label %done
done:"""


@pytest.mark.parametrize(
    ("body", "origins", "offset"),
    [
        ("%x = getelementptr { i32, ptr }, ptr %p, i64 1, i32 1", {"%p"}, 24),
        ("%x = getelementptr i8, ptr %p, i64 %n", {"%p"}, None),
        ("%x = select i1 %c, ptr %p, ptr %other", {"%p", "%other"}, 0),
        ("%x = freeze ptr getelementptr (i32, ptr @g, i64 2)", {"@g"}, 8),
        (LOOP, {"%p"}, None),
        (
            """%one = insertvalue { ptr, ptr } { ptr @g, ptr null }, ptr %p, 1
            %x = extractvalue { ptr, ptr } %one, 0""",
            {"@g"},
            0,
        ),
        (
            "%s = alloca ptr store ptr %p, ptr %s store ptr %other, ptr %s %x = load ptr, ptr %s",
            {"%other"},
            0,
        ),
        (
            """%s = alloca ptr br i1 %c, label %a, label %b
            a: store ptr %p, ptr %s store ptr %p, ptr %s br label %b
            b: %x = load ptr, ptr %s""",
            {"%p"},
            0,
        ),
        ("%x = load ptr, ptr %p", {"%x"}, 0),
        ("%i = ptrtoint ptr %p to i64 %x = inttoptr i64 %i to ptr", {"%x"}, 0),
    ],
)
def test_origins_and_offsets(body, origins, offset):
    function = function_of(body, GLOBAL)
    flow, pointer = pointer_flow(function), named(function, "x")
    assert {str(origin.value) for origin in flow.origins(pointer)} == origins
    assert flow.offset(pointer) == offset
    is_derived = pointer in (node.value for node in flow.derived(named(function, "p")))
    assert is_derived == ("%p" in origins)


def test_only_a_step_without_inbounds_may_stray():
    for body, may in ((LOOP, False), (LOOP.replace("inbounds", ""), True)):
        function = function_of(body)
        assert pointer_flow(function).may_stray(named(function, "at")) is may


def test_it_says_when_there_are_too_many_origins():
    lines = ["%x0 = alloca i8"]
    for i in range(1, MOST_ORIGINS + 1):
        lines += [f"%a{i} = alloca i8", f"%x{i} = select i1 %c, ptr %a{i}, ptr %x{i - 1}"]
    function = function_of("\n".join(lines))
    origins = pointer_flow(function).origins
    assert len(origins(named(function, f"x{MOST_ORIGINS - 1}"))) == MOST_ORIGINS
    assert origins(named(function, f"x{MOST_ORIGINS}")) == {ELSEWHERE}


def test_a_long_chain_is_followed_to_its_end():
    steps = (f"%x{i + 1} = getelementptr i8, ptr %x{i}, i64 1" for i in range(3000))
    function = function_of("%x0 = freeze ptr %p\n" + "\n".join(steps))
    assert pointer_flow(function).offset(named(function, "x3000")) == 3000
