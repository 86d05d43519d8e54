import pytest

from helpers.analysis import function_of, named
from irlink.analysis import ELSEWHERE, Node, Use, effects
from irlink.analysis.pointer_flow import MOST_ORIGINS

OTHERS = """
@g = global ptr null
declare void @unknown(ptr)
declare void @reads(ptr readonly captures(none)) memory(argmem: read) nosync
declare double @sin(double)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
define void @writes(ptr %a) { store i8 0, ptr %a ret void }
define weak void @replaceable(ptr %a) { ret void }
define void @ignores(ptr %a) { ret void }
define void @counts() { store ptr null, ptr @g ret void }
define void @second({ ptr, ptr } %a) {
  %b = extractvalue { ptr, ptr } %a, 1
  store i8 0, ptr %b
  ret void
}
define void @recurs(ptr %a) { call void @recurs(ptr %a) ret void }
"""
PAIR = "%x = insertvalue {{ ptr, ptr }} poison, ptr %p, {} call void @second({{ ptr, ptr }} %x)"


@pytest.mark.parametrize(
    ("body", "use"),
    [
        ("%x = icmp eq ptr %p, null", Use.NONE),
        ("%x = load i8, ptr %p", Use.READ),
        ("%x = select i1 %c, ptr %p, ptr %other store i8 0, ptr %x", Use.WRITE),
        ("%s = alloca ptr store ptr %p, ptr %s", Use.NONE),
        ("store ptr %p, ptr @g", Use.ESCAPE),
        ("%x = ptrtoint ptr %p to i64", Use.ESCAPE),
        ("%x = insertelement <2 x ptr> poison, ptr %p, i32 0", Use.ESCAPE),
        ("%x = insertvalue [99 x ptr] poison, ptr %p, 0", Use.ESCAPE),
        ("%x = atomicrmw add ptr %p, i8 1 seq_cst", Use.ANY),
        ("call void @llvm.memcpy.p0.p0.i64(ptr %other, ptr %p, i64 1, i1 false)", Use.READ),
        ("call void @reads(ptr %p)", Use.READ),
        ("call void @writes(ptr %p)", Use.WRITE),
        ("call void @ignores(ptr %p)", Use.NONE),
        (PAIR.format(0), Use.NONE),
        (PAIR.format(1), Use.WRITE),
        ("call void @unknown(ptr byval(i8) %p)", Use.READ),
        ("call void @unknown(ptr %p)", Use.ANY),
        ("call void @replaceable(ptr %p)", Use.ANY),
        ("call void @recurs(ptr %p)", Use.ANY),
        ('call void @counts() [ "deopt"(ptr %p) ]', Use.ANY),
    ],
)
def test_what_may_be_done_through_an_argument(body, use):
    function = function_of(body, OTHERS)
    assert effects(function.module).use_of(named(function, "p")) == use


@pytest.mark.parametrize(
    ("body", "touched"),
    [
        ("%s = alloca i8 call void @writes(ptr %s) call void @reads(ptr %p)", {}),
        ("%x = call double @sin(double 1.0)", {}),
        ("call void @counts()", {"g": Use.WRITE}),
        ("%x = load ptr, ptr @g store i8 0, ptr %x", {"g": Use.READ, "": Use.WRITE}),
        ("call void @unknown(ptr null)", {"": Use.READ | Use.WRITE}),
        ("fence seq_cst", {"": Use.READ | Use.WRITE}),
    ],
)
def test_what_a_function_may_touch_beyond_its_arguments(body, touched):
    function = function_of(body, OTHERS)
    nodes = {"g": Node(function.module.symbols["g"]), "": ELSEWHERE}
    expected = {nodes[name]: use for name, use in touched.items()}
    assert effects(function.module).beyond_arguments(function) == expected


def test_where_it_gives_up_it_allows_everything():
    helpers = [
        f"define void @h{i}(ptr %a) {{ call void @h{i + 1}(ptr %a) ret void }}" for i in range(99)
    ]
    others = "\n".join([*helpers, "define void @h99(ptr %a) { ret void }"])
    function = function_of("call void @h0(ptr %p)", others)
    assert effects(function.module).use_of(named(function, "p")) == Use.ANY

    lines = ["%x0 = freeze ptr %p"]
    for i in range(1, MOST_ORIGINS + 1):
        lines += [f"%a{i} = alloca i8", f"%x{i} = select i1 %c, ptr %a{i}, ptr %x{i - 1}"]
    function = function_of("\n".join(lines))
    assert effects(function.module).use_of(named(function, "p")) == Use.ANY


def test_an_edit_of_a_callee_is_seen():
    function = function_of("call void @writes(ptr %p)", OTHERS)
    module, pointer = function.module, named(function, "p")
    assert effects(module).use_of(pointer) == Use.WRITE
    module.function("writes").instructions("store")[0].remove()
    assert effects(module).use_of(pointer) == Use.NONE
