"""Sizes, alignment, `noalias` and the contents of descriptors are claimed only where proved."""

import pytest

import irlink
from irlink.ir.data_layout import X86_64

PRELUDE = """
%pair = type { i64, i64 }
@a = global [16 x i32] zeroinitializer, align 16
@b = global [16 x i32] zeroinitializer, align 16
@weak = weak global [16 x i32] zeroinitializer, align 16
@elsewhere = external global [16 x i32], align 16
@also.a = alias [16 x i32], ptr @a
@table = constant %pair { i64 3, i64 4 }
@mutable = global %pair { i64 3, i64 4 }
@saved = global ptr null
declare void @keep(ptr)
declare void @unknown()
declare ptr @malloc(i64)
declare void @free(ptr captures(none))
declare i32 @setjmp(ptr) returns_twice
define ptr @same(ptr %p) { ret ptr %p }
"""
COPY = "%v = load i32, ptr %q  store i32 %v, ptr %p"


def clone_of(caller, callee, layout=X86_64):
    """`caller` is the body of a function with a call of `@k`; the `i32 1` makes sure of a clone."""
    text = f"""target datalayout = "{layout}" {PRELUDE}
        define void @k(ptr %p, ptr %q, i32 %one) {{ entry: {callee} ret void }}
        define void @caller(ptr %any, ptr noalias %own, i1 %c, i64 %n) {{
        entry:
          %x = alloca [16 x i32], align 16
          %y = alloca [16 x i32], align 16
          %d = alloca %pair, align 8
          {caller}
          ret void
        }}"""
    module = irlink.optimize(irlink.parse(text), "specialize<match=k>", verify_output=True)
    return module.function("k.scoped")


def call(first, second="%y"):
    return f" call void @k(ptr {first}, ptr {second}, i32 1) "


def loop(body):
    return f"br label %loop loop: {body} br i1 %c, label %loop, label %done done:"


NOALIAS = {
    "two allocas": (call("%x"), COPY, True),
    "two globals": (call("@a", "@b"), COPY, True),
    "an alloca and anything": (call("%x", "%any"), COPY + " call void @unknown()", True),
    "the caller's own noalias": (call("%own", "%any"), COPY, True),
    "an allocation": ("%m = call ptr @malloc(i64 %n)" + call("%m", "%any"), COPY, True),
    "an escape afterwards": (call("%x", "%any") + "call void @keep(ptr %x)", COPY, True),
    "an escape that the callee cannot use": ("call void @keep(ptr %x)" + call("%x"), COPY, True),
    "the same twice": (call("%x", "%x"), COPY, False),
    "a part of the same": (
        "%z = getelementptr i32, ptr %x, i64 %n" + call("%x", "%z"),
        COPY,
        False,
    ),
    "perhaps the same": ("%z = select i1 %c, ptr %x, ptr %y" + call("%x", "%z"), COPY, False),
    "the same through a call": ("%z = call ptr @same(ptr %x)" + call("%x", "%z"), COPY, False),
    "the same through an integer": (
        "%i = ptrtoint ptr %x to i64 %z = inttoptr i64 %i to ptr" + call("%x", "%z"),
        COPY,
        False,
    ),
    "the same through a variable": (
        "%s = alloca ptr store ptr %x, ptr %s %z = load ptr, ptr %s" + call("%x", "%z"),
        COPY,
        False,
    ),
    "the same through a vector": (
        "%v = getelementptr i8, ptr %x, <2 x i64> zeroinitializer "
        "%z = extractelement <2 x ptr> %v, i32 0" + call("%x", "%z"),
        COPY,
        False,
    ),
    "the same inside a descriptor": (
        "store ptr %x, ptr %d" + call("%x", "%d"),
        "%r = load ptr, ptr %q store i32 1, ptr %r store i32 2, ptr %p",
        False,
    ),
    "an unknown pointer": (call("%any"), COPY, False),
    "a global and anything": (call("@a", "%any"), COPY, False),
    "a global and its alias": (call("@a", "@also.a"), COPY, False),
    "a global and a declaration": (call("@a", "@elsewhere"), COPY, False),
    "a global that the callee names": (call("@a"), COPY + " store i32 1, ptr @a", False),
    "a global and unknown code": (call("@a"), COPY + " call void @unknown()", False),
    "a global and another thread": (call("@a"), COPY + " fence acquire", False),
    "an escape before": (
        "store ptr %x, ptr @saved" + call("%x"),
        COPY + " %r = load ptr, ptr @saved store i32 1, ptr %r",
        False,
    ),
    "an escape before a second return": (
        "call i32 @setjmp(ptr %any)" + call("%x") + "call void @keep(ptr %x)",
        COPY + " call void @unknown()",
        False,
    ),
    "an escape on the last turn": (
        loop(call("%x") + "call void @keep(ptr %x)"),
        COPY + " call void @unknown()",
        False,
    ),
    "the callee's own escape on the last turn": (
        loop(call("%x")),
        "call void @keep(ptr %p)",
        False,
    ),
}


@pytest.mark.parametrize("case", NOALIAS)
def test_noalias(case):
    caller, callee, is_proved = NOALIAS[case]
    assert clone_of(caller, callee).header.parameters[0].attributes.has("noalias") == is_proved


MALLOC = "%m = call ptr @malloc(i64 40)"
EXTENTS = {
    "an alloca": (call("%x"), "align 16 dereferenceable(64)"),
    "inside it": (
        "%z = getelementptr i32, ptr %x, i64 2" + call("%z"),
        "align 8 dereferenceable(56)",
    ),
    "its end": ("%z = getelementptr i32, ptr %x, i64 16" + call("%z"), "align 16"),
    "before it": ("%z = getelementptr i8, ptr %x, i64 -1" + call("%z"), ""),
    "somewhere in it": ("%z = getelementptr i8, ptr %x, i64 %n" + call("%z"), ""),
    "a count": ("%z = alloca i32, i32 5, align 4" + call("%z"), "align 4 dereferenceable(20)"),
    "an unknown count": ("%z = alloca i32, i64 %n, align 4" + call("%z"), "align 4"),
    "inside a global": (call("getelementptr (i8, ptr @a, i64 4)"), "align 4 dereferenceable(60)"),
    "a global that may be replaced": (call("@weak"), ""),
    "a declaration": (call("@elsewhere"), ""),
    "an allocation that may fail": (MALLOC + call("%m"), "dereferenceable_or_null(40)"),
    "inside that": (MALLOC + "%z = getelementptr i8, ptr %m, i64 4" + call("%z"), ""),
    "a freed allocation": (MALLOC + " call void @free(ptr %m)" + call("%m"), ""),
}


@pytest.mark.parametrize("case", EXTENTS)
def test_size_and_alignment(case):
    caller, expected = EXTENTS[case]
    assert str(clone_of(caller, "").header.parameters[0].attributes.without("noalias")) == expected


def test_an_allocation_that_the_callee_frees_has_no_size():
    assert "dereferenceable" not in str(
        clone_of(MALLOC + call("%m"), "call void @free(ptr %p)").header.parameters[0]
    )


def test_with_no_data_layout_a_size_that_depends_on_it_is_not_claimed():
    clone = clone_of("%z = alloca { i32, i64 }" + call("%z"), "", layout="")
    sizes = [p.attributes.value("dereferenceable") for p in clone.header.parameters[:2]]
    assert sizes == [None, "64"]


SET = "store i64 3, ptr %d "
READ = " %size = load i64, ptr %p store i64 %size, ptr %q"
SECOND = "%second = getelementptr i8, ptr %d, i64 8 "
MEMCPY = "call void @llvm.memcpy.p0.p0.i64(ptr %d, ptr {}, i64 16, i1 false)"
FIELDS = {
    "a store": (SET + call("%d"), READ, True),
    "a store before a loop": (SET + loop(call("%d")), READ, True),
    "a store beside it": (SET + SECOND + "store i64 %n, ptr %second" + call("%d"), READ, True),
    "a constant global": (call("@table", "%any"), "call void @unknown()" + READ, True),
    "a copy of one": (MEMCPY.format("@table") + call("%d"), READ, True),
    "the callee writes elsewhere": (SET + call("%d", "%any"), "store i8 0, ptr %q" + READ, True),
    "a mutable global": (call("@mutable"), READ, False),
    "a copy of that": (MEMCPY.format("@mutable") + call("%d"), READ, False),
    "a later store": (SET + "store i64 %n, ptr %d" + call("%d"), READ, False),
    "a store to a part": (SET + "store i8 9, ptr %d" + call("%d"), READ, False),
    "a store on one path": (
        SET + "br i1 %c, label %t, label %j t: store i64 4, ptr %d br label %j j:" + call("%d"),
        READ,
        False,
    ),
    "a store on the last turn": (SET + loop(call("%d") + "store i64 4, ptr %d"), READ, False),
    "a store that may hit it": (
        SET + "%z = select i1 %c, ptr %d, ptr %x store i64 4, ptr %z" + call("%d"),
        READ,
        False,
    ),
    "unknown code that has it": (
        "call void @keep(ptr %d)" + SET + "call void @unknown()" + call("%d"),
        READ,
        False,
    ),
    "a second return": (
        SET + "call i32 @setjmp(ptr %any)" + call("%d") + "store i64 4, ptr %d",
        READ,
        False,
    ),
    "the callee changes it first": (SET + call("%d"), "call void @keep(ptr %p)" + READ, False),
    "the callee changed it last turn": (
        SET + loop(call("%d")),
        READ + " store i64 4, ptr %p",
        False,
    ),
    "the callee writes through an alias": (
        SET + call("%d", "%d"),
        "store i8 0, ptr %q" + READ,
        False,
    ),
    "a volatile read": (SET + call("%d"), READ.replace("load", "load volatile"), False),
    "an alloca of the last turn": (
        loop(
            "%old = phi ptr [ poison, %entry ], [ %new, %loop ] %new = alloca %pair "
            "store i64 3, ptr %new" + call("%old") + "store i64 4, ptr %new"
        ),
        READ,
        False,
    ),
}


@pytest.mark.parametrize("case", FIELDS)
def test_a_descriptors_field(case):
    caller, callee, is_constant = FIELDS[case]
    expected = "store i64 3, ptr %q" if is_constant else "store i64 %size, ptr %q"
    assert expected in clone_of(caller, callee).text
