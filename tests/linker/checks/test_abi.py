"""Verdicts of the ABI check on small pairs of modules."""

import tomllib

import pytest

import irlink
from helpers.tools import CASES
from irlink.linker.link import link
from irlink.support.options import Options

CASE_TABLE = tomllib.loads((CASES / "abi" / "cases.toml").read_text())
X86, ARM, APPLE = "x86_64-linux-gnu", "aarch64-linux-gnu", "arm64-apple-macosx"
WINDOWS, WASM, RV32, RV64 = "x86_64-pc-windows-msvc", "wasm32", "riscv32", "riscv64"
I686, ARMV7, ARMV7_HARD = "i686-linux-gnu", "armv7-linux-gnueabi", "armv7-linux-gnueabihf"
OTHER = "powerpc64le-unknown-linux-gnu"
SIX = "i64, i64, i64, i64, i64, i64"


def findings(*texts, thorough=False, triple="", **flags):
    """The inputs are verified by LLVM, so no test can rest on invalid IR."""
    head = f'target triple = "{triple}"\n' if triple else ""
    options = Options(**flags)
    sources = [(head + text).encode() for text in texts]
    return link(sources, options, thorough=thorough).findings


def verdict(*texts, **keywords):
    severities = {finding.severity for finding in findings(*texts, **keywords)}
    return "error" if "error" in severities else "warning" if severities else "ok"


def parts(signature):
    result, _, parameters = signature.partition(" (")
    listed, depth = [""], 0
    for char in parameters[:-1]:
        depth += (char in "([{<") - (char in ")]}>")
        if char == "," and not depth:
            listed.append("")
        else:
            listed[-1] += char
    return result, [each.strip() for each in listed if each]


def caller(signature, attributes=""):
    """A module that calls @f as `result (parameters)` and uses the result."""
    result, parameters = parts(signature)
    arguments = ", ".join(f"{each} %a{i}" for i, each in enumerate(parameters))
    call = f"call {result} @f({arguments})"
    type_ = result.removeprefix("zeroext ").removeprefix("signext ")
    body = call if result == "void" else f"%r = {call}\n  store {type_} %r, ptr null"
    return (
        f"declare {result} @f({', '.join(parameters)})\n"
        f"define void @user({arguments}) {attributes} {{\n  {body}\n  ret void\n}}\n"
    )


def callee(signature, linkage="", attributes=""):
    result, parameters = parts(signature)
    return f"define {linkage} {result} @f({', '.join(parameters)}) {attributes} {{ unreachable }}\n"


@pytest.mark.parametrize("thorough", [False, True])
@pytest.mark.parametrize("name", CASE_TABLE)
def test_each_listed_case_gets_its_verdict_in_either_order(name, thorough):
    case = CASE_TABLE[name]
    assert verdict(case["caller"], case["callee"], thorough=thorough) == case["verdict"]
    assert verdict(case["callee"], case["caller"], thorough=thorough) == case["verdict"]
    relaxed = verdict(case["caller"], case["callee"], thorough=thorough, allow_mismatch=True)
    assert relaxed == case["verdict"].replace("error", "warning")


@pytest.mark.parametrize(
    ("triple", "called", "defined", "expected"),
    [
        (I686, "void (ptr)", "void (i32)", "ok"),
        (I686, "signext i8 ()", "i32 ()", "warning"),
        (I686, "void (i32, i64)", "void (i32, i32, i32)", "ok"),
        (I686, "void (ptr byval([8 x i8]))", "void (i32, float)", "ok"),
        (I686, "void (ptr byval([4 x i8]))", "void (i32, float)", "error"),
        (I686, "void (i32 inreg)", "void (i32)", "error"),
        (I686, "void ()", "double ()", "error"),
        (I686, "void (ptr sret(i64))", "void (ptr)", "error"),
        ("i686-pc-windows-msvc", "void (ptr sret(i64))", "void (ptr)", "warning"),
        (ARMV7, "i32 (ptr)", "ptr (i32)", "ok"),
        (ARMV7, "void (i32, i64)", "void (i32, i32, i32)", "error"),
        (ARMV7, "void (ptr byval([20 x i32]))", "void ([20 x i32])", "ok"),
        (ARMV7, "void (ptr byval([20 x i32]))", "void (ptr)", "error"),
        (ARMV7, "void (i32, float)", "void (float, i32)", "error"),
        (ARMV7_HARD, "void (i32, float)", "void (float, i32)", "ok"),
        (ARMV7_HARD, "void (float, double, float)", "void ([2 x float], double)", "ok"),
        (X86, "void (ptr)", "void (i64)", "ok"),
        (X86, "void (i64, double)", "void (double, i64)", "ok"),
        (X86, "void (i128)", "void (i64, i64)", "ok"),
        (X86, "void (i64, i64, i64, i64, i64, i128)", f"void ({SIX}, i64)", "error"),
        (X86, "void ({}, i32)", "void (i32)", "ok"),
        (X86, "void (i64)", "void (i32)", "warning"),
        (X86, "void (i32)", "void (i8 signext)", "warning"),
        (X86, f"void ({SIX}, i64)", f"void ({SIX}, i32)", "warning"),
        (X86, "void (ptr)", "void (i32)", "error"),
        (X86, "void (i128)", "void (i64)", "error"),
        (X86, "void (i64, i32)", "void (i32, double)", "error"),
        (X86, "i32 ()", "i64 ()", "warning"),
        (X86, "void ({ ptr, ptr })", "void (ptr)", "error"),
        (X86, "void ({ ptr, ptr }, i64)", "void (ptr, i64)", "error"),
        (X86, "void ({ float, float })", "void (<2 x float>)", "error"),
        (X86, "void ({ i32, i32 })", "void (i64)", "error"),
        (X86, "void (half)", "void (bfloat)", "error"),
        (X86, "void (x86_fp80)", "void (fp128)", "error"),
        (X86, "void (<4 x i32>)", "void (<2 x double>)", "ok"),
        (X86, "void (ptr addrspace(1))", "void (ptr)", "error"),
        (X86, "void (i8)", "void (i8 signext)", "error"),
        (X86, "void (i8 signext)", "void (i8)", "ok"),
        (X86, "void (i8 signext)", "void (i32)", "ok"),
        (X86, "void (i1 zeroext)", "void (i8 signext)", "ok"),
        (X86, "void (i32 signext)", "void (i32 zeroext)", "ok"),
        (X86, "void (i32 signext)", "void (i64)", "error"),
        (X86, "void (i1)", "void (i1 zeroext)", "error"),
        (X86, "void (ptr nest)", "void (ptr)", "error"),
        (X86, "signext i8 ()", "i8 ()", "ok"),
        (X86, "signext i8 ()", "zeroext i8 ()", "error"),
        (X86, "zeroext i1 ()", "i1 ()", "error"),
        (X86, "i32 ()", "signext i8 ()", "error"),
        (X86, "i32 ()", "ptr ()", "error"),
        (X86, "double ()", "i64 ()", "error"),
        (X86, "void ()", "i32 ()", "warning"),
        (X86, "void ()", "x86_fp80 ()", "error"),
        (X86, "[4 x i64] (i32)", "void (ptr sret([32 x i8]), i32)", "ok"),
        (X86, "void (i32)", "[4 x i64] (i32)", "error"),
        (X86, "[4 x i64] ()", "void ()", "error"),
        (X86, "void (ptr sret([2 x i64]))", "void (ptr)", "warning"),
        (X86, "ptr (ptr)", "void (ptr sret([2 x i64]))", "warning"),
        (X86, "void (ptr sret([2 x i64]), ptr)", "{ i64, i64 } (ptr)", "error"),
        (X86, "{ i64, i64 } (ptr)", "void (ptr sret([2 x i64]), ptr)", "error"),
        (X86, f"void ({SIX}, i32)", f"void ({SIX}, ptr byval([4 x i8]))", "ok"),
        (X86, f"void ({SIX}, ptr byval([2 x i64]))", f"void ({SIX}, i64, i64)", "ok"),
        (X86, f"void ({SIX}, ptr byval([3 x i64]))", f"void ({SIX}, i64, i64)", "error"),
        (X86, f"void ({SIX}, i64)", f"void ({SIX}, ptr byval([2 x i64]))", "error"),
        (X86, "void (ptr byval([3 x i64]))", "void (ptr byval([4 x i64]))", "error"),
        (
            X86,
            "void (ptr byval([3 x i64]), ptr byval([4 x i64]) align 8)",
            "void (ptr byval([3 x i64]), ptr byval([4 x i64]) align 16)",
            "error",
        ),
        (X86, "void (ptr, i32)", "void (ptr, ...)", "warning"),
        (X86, "void (<4 x i1>)", "void (<4 x i32>)", "error"),
        (ARM, "void ([2 x i64])", "void ({ ptr, ptr })", "ok"),
        (ARM, "void (ptr)", "void ({ ptr, ptr })", "error"),
        (ARM, "void (i64, i128)", "void (i64, i64, i64)", "error"),
        (ARM, "void (i64, i128)", "void (i64, [2 x i64])", "error"),
        (ARM, f"void ({SIX}, i64, [2 x i64])", f"void ({SIX}, i64, i64, i64)", "error"),
        (ARM, "void ([2 x float])", "void (float, float)", "ok"),
        (ARM, "void ([2 x float])", "void (double)", "error"),
        (ARM, "void (i1)", "void (i1 zeroext)", "ok"),
        (ARM, "signext i8 ()", "i8 ()", "error"),
        (ARM, "i64 ()", "i32 ()", "error"),
        (ARM, "void (ptr sret([4 x i64]))", "void (ptr)", "error"),
        (ARM, "[4 x i64] ()", "void (ptr sret([4 x i64]))", "error"),
        (ARM, "[9 x i64] ()", "void (ptr sret([9 x i64]))", "ok"),
        (ARM, "void (ptr, double)", "void (ptr, ...)", "ok"),
        (APPLE, "void (ptr, i32)", "void (ptr, ...)", "error"),
        (OTHER, "void (i64, i64)", "void ({ i64, i64 })", "error"),
        (OTHER, "void (i64, i64)", "void (i64)", "warning"),
        (OTHER, "void (i8* noundef)", "void (i32*)", "ok"),
        (OTHER, "void (i32 signext)", "void (i32)", "ok"),
        (OTHER, "void (i32)", "void (i32 signext)", "error"),
        (OTHER, "void (ptr, i32)", "void (ptr, ...)", "error"),
        (OTHER, "i32 ()", "void ()", "error"),
        (WINDOWS, "void (i64, double)", "void (double, i64)", "error"),
        (WINDOWS, "void (i64, i64)", "void ({ i64, i64 })", "ok"),
        (WINDOWS, "void (i8)", "void (i8 signext)", "ok"),
        (WINDOWS, "void (i8 signext)", "void (i32)", "error"),
        (WINDOWS, "void (ptr)", "void (i32)", "error"),
        (WINDOWS, "void (<4 x float>)", "void (ptr)", "ok"),
        (WINDOWS, "void (ptr byval([3 x i64]))", "void (ptr)", "ok"),
        (WINDOWS, "void (ptr byval([3 x i64]))", "void (i64)", "error"),
        (WINDOWS, "void (ptr, i32)", "void (ptr, ...)", "ok"),
        (WINDOWS, "void (ptr, double)", "void (ptr, ...)", "error"),
        (RV64, "void (i64, i64)", "void ({ i64, i64 })", "ok"),
        (RV64, "void (i32 signext)", "void (i64)", "ok"),
        (RV64, "void (i32)", "void (i32 signext)", "error"),
        (RV64, f"void ({SIX}, i64, i64, i8)", f"void ({SIX}, i64, i64, i8 signext)", "ok"),
        (RV64, f"void ({SIX}, i64, i64, i8)", f"void ({SIX}, [2 x i64], i8 signext)", "ok"),
        (RV64, f"void ({SIX}, i64, i64, i8)", f"void ({SIX}, i64, i64, i16 signext)", "error"),
        (RV64, "void (double)", "void (i64)", "error"),
        (RV64, "void (ptr, i32)", "void (ptr, ...)", "ok"),
        (RV64, "void (ptr, double)", "void (ptr, ...)", "error"),
        (RV64, "ptr (ptr)", "void (ptr sret([4 x i64]))", "error"),
        (RV32, "void (ptr)", "void (i32)", "ok"),
        (RV32, "void (i64)", "void ([2 x i32])", "ok"),
        (RV32, "void (i64, i32)", "void (i32, i32)", "error"),
        (RV32, "void (ptr, i64)", "void (ptr, ...)", "error"),
        (RV32, "void (i128)", "void (ptr)", "ok"),
        (WASM, "void (ptr)", "void (i32)", "ok"),
        (WASM, "void (ptr byval([2 x i32]))", "void (ptr dereferenceable(8))", "ok"),
        (WASM, "void (ptr byval([2 x i32]))", "void (ptr dereferenceable(12))", "error"),
        (WASM, "void (ptr byval([2 x i32]))", "void (ptr byval([3 x i32]))", "error"),
        (WASM, "void (ptr byval([2 x i32]))", "void (i32)", "error"),
        (WASM, "i8 (i1)", "i1 (i8)", "ok"),
        (WASM, "i32 (i32)", "signext i8 (i16 zeroext)", "warning"),
        (WASM, "i128 (i32)", "void (ptr sret([16 x i8]), i32)", "ok"),
        (WASM, "void (ptr sret([16 x i8]), i32)", "i128 (i32)", "ok"),
        (WASM, "void (ptr sret([8 x i8]))", "i128 ()", "error"),
        (WASM, "void (ptr sret([16 x i8]))", "[2 x i64] ()", "error"),
        (WASM, "void (i8)", "void (i32)", "error"),
        (WASM, "i32 (i32)", "void (i8)", "error"),
        (WASM, "void (i32, i32)", "void (i8, double)", "error"),
        (WASM, "void (i64)", "void (i32)", "error"),
        (WASM, "void (float)", "void (i32)", "error"),
        (WASM, "void (i32, i32)", "void (i32)", "warning"),
        (WASM, "void (i32)", "void (i32, i32)", "error"),
    ],
)
def test_a_call_is_judged_by_how_its_values_travel(triple, called, defined, expected):
    assert verdict(caller(called), callee(defined), triple=triple) == expected


@pytest.mark.parametrize(
    ("called", "defined", "expected"),
    [
        ("void (i8, i64)", "void ({ i64, i64 })", "ok"),
        ("void (i64, i8)", "void ({ i64, i16 })", "ok"),
        ("{ double, float } ()", "{ double, double } ()", "ok"),
        ("void (i8 noundef, i64 noundef)", "void ({ i64, i64 })", "error"),
        ("void (i32, i32)", "void ({ i64, i64 })", "error"),
    ],
)
def test_only_rustcs_pieces_of_a_struct_may_hold_padding(called, defined, expected):
    from_rustc = '!llvm.ident = !{!0} !0 = !{!"rustc version 1.95.0"}'
    assert verdict(caller(called), callee(defined) + from_rustc) == expected
    assert verdict(caller(called), callee(defined)) == "error"


def test_a_module_with_no_triple_takes_the_links():
    call, definition = caller("void (ptr, double)"), callee("void (ptr, ...)")
    assert verdict(call, definition) == "error"
    assert verdict(call, f'target triple = "{ARM}"\n{definition}') == "ok"


def test_wide_vectors_need_the_same_registers_on_both_sides():
    signature, avx = "<8 x float> ()", '"target-features"="+avx"'
    assert verdict(caller(signature, avx), callee(signature, attributes=avx)) == "ok"
    assert verdict(caller(signature), callee(signature)) == "ok"
    assert verdict(caller(signature, avx), callee(signature)) == "error"


def features(listed):
    return f'"target-features"="{listed}"'


@pytest.mark.parametrize(
    ("triple", "signature", "attributes", "expected"),
    [
        (X86, "void (double)", '"use-soft-float"="true"', "error"),
        (X86, "void (double)", '"use-soft-float"="false"', "ok"),
        (X86, "float ()", features("-mmx,+soft-float"), "error"),
        (X86, "void ({ i32, float })", features("-sse"), "error"),
        (X86, "void (<4 x i32>)", features("-sse"), "error"),
        (X86, "void (i64)", features("-sse,+soft-float"), "ok"),
        (X86, "void (double)", features("-sse,+sse2"), "ok"),
        (X86, "void (double)", features("-x87"), "ok"),
        (X86, "x86_fp80 ()", features("-x87"), "error"),
        (WINDOWS, "void (double)", features("+soft-float"), "error"),
        (ARM, "void (double)", features("-fp-armv8"), "error"),
        ("armv7-linux-gnueabihf", "void (double)", '"use-soft-float"="true"', "error"),
        ("armv7-linux-gnueabi", "void (double)", '"use-soft-float"="true"', "ok"),
        ("i686-linux-gnu", "void (double)", '"use-soft-float"="true"', "ok"),
        ("i686-linux-gnu", "double ()", '"use-soft-float"="true"', "error"),
        (RV64, "void (double)", features("+f"), "error"),
        (RV64, "void (float)", features("+f"), "ok"),
    ],
)
def test_floats_need_the_same_registers_on_both_sides(triple, signature, attributes, expected):
    without = caller(signature, attributes), callee(signature, attributes=attributes)
    assert verdict(without[0], callee(signature), triple=triple) == expected
    assert verdict(caller(signature), without[1], triple=triple) == expected
    assert verdict(*without, triple=triple) == "ok"


def test_a_soft_float_call_within_one_module_is_seen_by_a_thorough_check():
    user = caller("void (double)", '"use-soft-float"="true"').partition("\n")[2]
    (finding,) = findings(user + callee("void (double)"), thorough=True)
    assert "(in rdi) but received as 'double' (in xmm0)" in str(finding)
    assert "the caller is compiled for soft floats" in str(finding)


@pytest.mark.parametrize(("abi", "expected"), [("lp64", "error"), ("lp64d", "ok")])
def test_risc_vs_module_flag_says_where_floats_travel(abi, expected):
    flag = f'!llvm.module.flags = !{{!0}} !0 = !{{i32 1, !"target-abi", !"{abi}"}}'
    call = caller("void (double, i64)") + flag
    assert verdict(call, callee("void (i64, double)"), triple=RV64) == expected


def test_a_mismatch_can_be_allowed_for_some_names_only():
    def severities(*globs):
        names = ("old_one", "_Z3twoPi")
        user = "".join(
            caller("void (i32)").replace("@f", f"@{n}").replace("@user", f"@u{n}") for n in names
        )
        library = "".join(callee("void (double)").replace("@f", f"@{name}") for name in names)
        return [finding.severity for finding in findings(user, library, allow_mismatch_for=globs)]

    assert severities("old") == ["error", "error"]
    assert severities("old_*") == ["warning", "error"]
    assert severities("two") == severities("two(int*)") == severities("_Z*") == ["error", "warning"]
    assert severities("old_one", "two") == ["warning", "warning"]


def test_allowing_names_does_not_allow_another_target():
    modules = f'target triple = "{X86}"', f'target triple = "{ARM}"'
    assert verdict(*modules, allow_mismatch_for=["*"]) == "error"


def test_the_message_names_the_argument_both_ways_and_the_definition():
    (finding,) = findings(caller("void (i32, ptr, i64)"), callee("void (i32, { ptr, ptr }, i64)"))
    assert str(finding).splitlines()[:5] == [
        "<input 1>:3:3: error: this call of 'f' does not match its definition",
        "  call void @f(i32 %a0, ptr %a1, i64 %a2)",
        "  ^",
        "note: argument 2 is passed as 'ptr' (1 register) but received as '{ ptr, ptr }' "
        "(2 registers)",
        "<input 2>:1:1: note: defined here",
    ]


def test_a_losing_definition_counts_as_a_declaration():
    host = callee("void (ptr)", "linkonce_odr")
    call = "define void @user() { call void @f(ptr null) ret void }"
    assert verdict(host + call, callee("void ({ ptr, ptr })")) == "error"
    assert verdict(host, callee("void ({ ptr, ptr })")) == "warning"


def test_a_call_in_code_that_is_dropped_is_no_error():
    dead = "declare void @f(i32) define linkonce void @g() { call void @f(i32 1) ret void }"
    definition = callee("void (double)")
    assert verdict(dead, definition) == "error"
    assert verdict(dead, definition, gc=True) == "ok"
    assert verdict(dead, definition, "define void @g() { ret void }") == "warning"


@pytest.mark.parametrize(
    "body",
    [
        "invoke i32 @f(i32 1) to label %a unwind label %b a: ret void "
        "b: landingpad { ptr, i32 } cleanup ret void",
        'call i32 @"\\66"(i32 1) ret void',
        "call i32 bitcast (i32 (i32)* @f to i32 (i8)*)(i8 1) ret void",
    ],
)
def test_every_form_of_direct_call_counts(body):
    user = f"declare i32 @f(i32) define void @user() personality ptr null {{ {body} }}"
    assert verdict(user, callee("i32 (double)")) == "error"


def test_passing_or_mentioning_a_function_is_not_calling_it():
    user = """
        declare void @f(i32)
        declare void @g(ptr)
        @text = constant [12 x i8] c"call @f(i32)"
        define void @user() {
          call void @g(ptr @f) ; call void @f(i32 1)
          ret void
        }"""
    assert verdict(user, callee("void (double)")) == "warning"


def test_a_result_is_used_even_through_a_number_that_is_never_written():
    user = "declare i32 @f() define i32 @user() { call i32 @f() ret i32 %1 }"
    assert verdict(user, callee("void ()")) == "error"
    assert verdict(user.replace("%1", "0"), callee("void ()")) == "warning"


def test_a_placeholder_or_an_unprototyped_declaration_is_judged_by_its_calls():
    placeholder = "declare void @f() define void @user() {{ call void @f({}) ret void }}"
    assert verdict(placeholder.format("i32 1"), callee("void (i32)")) == "ok"
    assert verdict(placeholder.format(""), callee("void (i32)")) == "error"
    vague = "declare void @f(...) define void @user() { call void (i32, ...) @f(i32 1) ret void }"
    assert verdict(vague, callee("void (double)")) == "error"
    assert verdict("declare void @f(...) @p = global ptr @f", callee("i32 (double)")) == "ok"


def test_only_a_thorough_check_sees_a_call_that_differs_from_its_own_declaration():
    user = "declare void @f(i32) define void @user() { call void @f(double 1.0) ret void }"
    assert verdict(user, callee("void (i32)")) == "ok"
    assert verdict(user, callee("void (i32)"), thorough=True) == "error"
    assert verdict(user, thorough=True) == "error"
    local = "define internal fastcc void @f() { call void @f() ret void }"
    assert verdict(local, thorough=True) == "error"
    data = "@v = global i32 0 define void @user() { call void @v() ret void }"
    assert verdict(data, thorough=True) == "error"


def test_a_call_takes_on_the_attributes_of_its_declaration():
    user = "declare void @f(i8 signext) define void @user() { call void @f(i8 1) ret void }"
    assert verdict(user, callee("void (i8 signext)"), thorough=True) == "ok"


def test_an_alias_is_judged_by_what_it_points_at():
    library = (
        "define internal void @real({}) {{ ret void }}\n"
        "@step = internal alias void (ptr), ptr @real\n@f = alias void (ptr), ptr @step"
    )
    assert verdict(caller("void (ptr)"), library.format("i64")) == "ok"
    assert verdict(caller("void (ptr)"), library.format("ptr byval([4 x i64])")) == "error"
    extended = caller("void (i8 signext)")
    assert verdict(extended, library.format("i8 signext"), thorough=True) == "ok"


def test_an_alias_that_follows_its_target_to_another_input_is_judged_there():
    host = callee("void (ptr)", "weak") + "@a = alias void (ptr), ptr @f\n"
    host += "define void @user() { call void @a(ptr null) ret void }"
    assert verdict(host, callee("void ({ ptr, ptr })")) == "error"


def test_an_ifunc_is_judged_by_its_type():
    library = "define internal ptr @pick() { ret ptr null } @f = ifunc void (i8), ptr @pick"
    assert verdict(caller("void (i8 signext)"), library) == "ok"
    assert verdict(caller("void (double)"), library) == "error"


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("void (ptr)", "void ({ ptr, ptr })", "error"),
        ("void (i32)", "void (double)", "error"),
        ("void ()", "void (double)", "error"),
        ("void (i64, i64)", "void ({ i64, i64 })", "ok"),
        ("zeroext i1 (i1 zeroext)", "i1 (i1)", "ok"),
        ("void (i8 zeroext)", "void (i8 signext)", "error"),
    ],
)
def test_declarations_with_no_definition_are_compared_in_any_order(first, second, expected):
    one, other = caller(first), caller(second).replace("@user", "@user2")
    assert verdict(one, other) == verdict(other, one) == expected
    assert len(findings(one, other)) <= 1


def test_declarations_that_say_nothing_disagree_with_none():
    table = "declare void @f() @table = constant ptr @f"
    assert verdict(table, caller("i32 (ptr)"), "declare i32 @f(...)", thorough=True) == "ok"
    assert verdict(caller("void (i32)"), "declare void @f(double)") == "warning"


def test_enzymes_marker_may_be_declared_with_any_type():
    one, other = caller("double (ptr, double)"), caller("void (ptr, ptr)").replace("@user", "@u")
    assert verdict(*(text.replace("@f(", "@__enzyme_autodiff(") for text in (one, other))) == "ok"


@pytest.mark.parametrize(
    ("declared", "defined", "expected"),
    [
        ("external global i64", "global i32 0", "error"),
        ("weak global i64 0", "global i32 0", "error"),
        ("common global i32 0", "common global i64 0", "ok"),
        ("external global i64", "external global i32", "ok"),
        ("external global %Opaque", "global i32 0", "ok"),
        ("external global float", "global i32 0", "ok"),
        ("external thread_local global i32", "global i32 0", "error"),
        ("external thread_local global i32", "external global i32", "warning"),
        ("external thread_local global i32", "thread_local(initialexec) global i32 0", "ok"),
        ("external global i32", "addrspace(1) global i32 0", "error"),
        ("external global [4 x i64]", "alias i8, ptr @big", "ok"),
        ("external global [5 x i64]", "alias i8, ptr @big", "error"),
        ("external global i64", "alias i8, getelementptr (i64, ptr @big, i64 3)", "ok"),
        ("external global i128", "alias i8, getelementptr (i64, ptr @big, i64 3)", "error"),
        ("external global i8", "alias void (), ptr @code", "error"),
    ],
)
def test_variables_must_agree_on_storage(declared, defined, expected):
    user = f"%Opaque = type opaque @v = {declared} @use = global ptr @v"
    others = "@big = internal global [4 x i64] zeroinitializer define void @code() { ret void }"
    assert verdict(user, f"@v = {defined} {others}") == expected


def test_an_unused_declaration_of_a_variable_is_only_a_warning():
    assert verdict("@v = external global i64", "@v = global i32 0") == "warning"


def test_types_that_double_at_each_level_are_not_spelled_out():
    types = "%T0 = type { i8 }\n"
    types += "".join(f"%T{n + 1} = type {{ %T{n}, %T{n} }}\n" for n in range(20))
    assert verdict(types + caller("void (%T20)"), types + callee("void (%T19)")) == "error"


def test_system_vs_own_name_for_the_c_convention_is_no_mismatch():
    callee = "define x86_64_sysvcc void @f(i32 %x) { ret void }"
    assert verdict(caller("void (i32)"), callee, triple=X86) == "ok"
    assert verdict(caller("void (i32)"), callee, triple="x86_64-pc-windows-msvc") == "error"


def test_byval_on_one_side_is_refused_even_where_the_slots_line_up():
    def parameters(fourth):
        return f"i64 %a, i64 %b, i64 %c, {fourth} %d, i64 %e, i64 %f, i64 %g"

    caller = f"""declare void @f({parameters("ptr")})
        define void @g({parameters("ptr")}) {{
          call void @f({parameters("ptr")})
          ret void
        }}"""
    callee = f"define void @f({parameters('ptr byval({ ptr }) align 8')}) {{ ret void }}"
    with pytest.raises(irlink.Error, match="argument 4"):
        irlink.link([caller.encode(), callee.encode()])


@pytest.mark.parametrize("sent", ["{ i8, i128 }", "{ i64, i64, i8 }"])
def test_narrow_values_on_the_stack_do_not_fill_a_copy(sent):
    types = ["i64"] * 6
    arguments = ", ".join(f"{type_} zeroinitializer" for type_ in [*types, sent])
    caller = f"""declare void @f({", ".join([*types, sent])})
        define void @g() {{
          call void @f({arguments})
          ret void
        }}"""
    callee = f"define void @f({', '.join(types)}, ptr byval([3 x i64]) align 8) {{ ret void }}"
    with pytest.raises(irlink.Error, match="argument 7 is passed as"):
        irlink.link([caller.encode(), callee.encode()])
