import pytest

from helpers.analysis import function_of, named
from irlink.analysis import trail

OTHERS = """
@g = global ptr null
declare void @unknown(ptr)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
define ptr @same(ptr %a) { ret ptr %a }
define ptr @get(ptr %a) { %v = load ptr, ptr %a ret ptr %v }
define void @put(ptr %a, ptr %v) { store ptr %v, ptr %a ret void }
define void @variadic(...) { ret void }
"""
PAIR = "%m = alloca [2 x ptr] %second = getelementptr ptr, ptr %m, i64 1 "


def trail_of(body):
    return trail(named(function_of(body, OTHERS), "p"))


@pytest.mark.parametrize(
    ("body", "arrives"),
    [
        ("%x = call ptr @same(ptr %p)", True),
        ("%y = call ptr @same(ptr %p) %x = call ptr @same(ptr %other)", False),
        (PAIR + "store ptr %p, ptr %second %x = load ptr, ptr %second", True),
        (PAIR + "store ptr %p, ptr %second %x = load ptr, ptr %m", False),
        (PAIR + "store ptr %p, ptr %m store ptr %other, ptr %m %x = load ptr, ptr %m", False),
        (PAIR + "%x = load ptr, ptr %m store ptr %p, ptr %m", False),
        (
            PAIR + "br label %l l: %x = load ptr, ptr %m store ptr %p, ptr %m "
            "br i1 %c, label %l, label %e e:",
            True,
        ),
        (
            PAIR + "store ptr %p, ptr %second %at = getelementptr ptr, ptr %m, i64 %n "
            "%x = load ptr, ptr %at",
            True,
        ),
        (PAIR + "call void @put(ptr %second, ptr %p) %x = call ptr @get(ptr %second)", True),
        (PAIR + "call void @put(ptr %second, ptr %p) %x = call ptr @get(ptr %m)", False),
        (
            PAIR + "store ptr %p, ptr %second "
            "call void @llvm.memcpy.p0.p0.i64(ptr %m, ptr %second, i64 8, i1 false) "
            "%x = load ptr, ptr %m",
            True,
        ),
        (
            PAIR + "store ptr %p, ptr %second %v = load <2 x ptr>, ptr %m "
            "%x = extractelement <2 x ptr> %v, i32 1",
            True,
        ),
        (
            PAIR + "store ptr %p, ptr %second %v = load <2 x ptr>, ptr %m "
            "%x = extractelement <2 x ptr> %v, i32 0",
            False,
        ),
        (
            "%i = ptrtoint ptr %p to i64 %j = and i64 %i, -16 %x = inttoptr i64 %j to ptr",
            True,
        ),
        (
            "%i = ptrtoint ptr %p to i64 %j = ptrtoint ptr %other to i64 %d = sub i64 %i, %j "
            "%k = add i64 %j, %d %x = getelementptr i8, ptr %other, i64 %d",
            False,
        ),
    ],
)
def test_whether_a_pointer_arrives(body, arrives):
    found = trail_of(body + " store i8 0, ptr %x")
    assert any(pointer.name == "x" for _, pointer in found.uses) == arrives
    assert not (found.escapes or found.lost)


@pytest.mark.parametrize(
    "body",
    [
        "store ptr %p, ptr @g",
        "store ptr %p, ptr %other",
        "call void @put(ptr @g, ptr %p)",
        "%x = call ptr @same(ptr %p) store ptr %x, ptr @g",
        "%x = atomicrmw xchg ptr @g, ptr %p seq_cst",
        "%m = alloca [9999 x ptr] %far = getelementptr ptr, ptr %m, i64 9000 "
        "store ptr %p, ptr %far %x = load ptr, ptr %far store ptr %x, ptr @g",
    ],
)
def test_a_store_off_the_stack_is_an_escape(body):
    assert trail_of(body).escapes


def test_it_says_where_it_gives_up():
    (call,) = trail_of("call void (...) @variadic(ptr %p)").lost
    assert call.callee.name == "variadic"
    boxes = (f"%b{i + 1} = alloca [2 x ptr] store ptr %b{i}, ptr %b{i + 1}" for i in range(9))
    assert trail_of("%b0 = freeze ptr %p " + " ".join(boxes)).lost


def test_an_address_that_a_loop_steps_on_ends_the_search():
    found = trail_of(
        PAIR
        + """store ptr %p, ptr %second br label %loop
        loop: %at = phi ptr [ %m, %entry ], [ %next, %loop ]
        %next = getelementptr i8, ptr %at, i64 1
        %x = load ptr, ptr %at
        store ptr %x, ptr @g
        br i1 %c, label %loop, label %done
        done:"""
    )
    assert found.escapes
