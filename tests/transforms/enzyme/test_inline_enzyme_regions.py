import pytest

import irlink
from helpers import tools
from helpers.enzyme import AUTODIFF, INLINE, OUTLINE, enzyme_calls, operands, transformed
from irlink.support.diagnostics import listening

PRELUDE = """
@enzyme_const = external global i32
@enzyme_dup = external global i32
@enzyme_width = external global i32
declare double @__enzyme_autodiff(ptr, ...)
declare double @__enzyme_fwddiff(ptr, ...)
"""
F = """
define double @f(double %x, ptr %w, i64 %n) {
  %p = getelementptr double, ptr %w, i64 %n
  %v = load double, ptr %p
  %y = fmul double %x, %v
  ret double %y
}
"""
UNMARKED = "ptr @f, double %x, ptr %w, ptr %dw, i64 %n"


def program(arguments=UNMARKED, callee=F, before="", entry="autodiff"):
    return f"""{PRELUDE}{callee}
define double @g(double %x, ptr %w, ptr %dw, i64 %n) {{
  {before}
  %r = call double (ptr, ...) @__enzyme_{entry}({arguments})
  ret double %r
}}
"""


def record(module):
    (begin,) = (f for f in module.functions if f.name.startswith("irlink.ad.begin"))
    keys = ("mode", "activity", "width", "flags", "callee")
    return [begin.attributes.value(f'"irlink.ad.{key}"') for key in keys]


def there_and_back(source):
    inlined = transformed(source, INLINE)
    assert not enzyme_calls(inlined)
    return transformed(inlined, OUTLINE)


def test_the_region_records_the_request():
    arguments = """ptr @f, metadata !"enzyme_width", i32 2, metadata !"enzyme_strong_zero",
        double %x, metadata !"enzyme_primal_return", metadata !"enzyme_dupnoneed",
        ptr %w, ptr %dw, ptr null, metadata !"enzyme_const_return", i64 %n"""
    flags = "strong_zero,primal_return,const_return"
    inlined = transformed(program(arguments), INLINE)
    assert record(inlined) == ["reverse", "out,dupnoneed", "2", flags, "f"]
    (call,) = enzyme_calls(transformed(inlined, OUTLINE))
    assert operands(call) == (
        "g_to_diff0 width 2 strong_zero primal_return const_return "
        "out %x dupnoneed %w %dw null const %n"
    )


@pytest.mark.parametrize(
    ("entry", "arguments", "activities"),
    [
        ("autodiff", UNMARKED, ["reverse", "out,dup"]),
        (
            "fwddiff",
            "ptr @f, double %x, double 1.0, ptr %w, ptr %dw, i64 %n",
            ["forward", "dup,dup"],
        ),
    ],
)
def test_unmarked_arguments_get_their_defaults(entry, arguments, activities):
    assert record(transformed(program(arguments, entry=entry), INLINE))[:2] == activities


@pytest.mark.parametrize(
    ("before", "marker"),
    [
        ("", 'metadata !"enzyme_const"'),
        ("", "ptr @enzyme_const"),
        ("%m = load i32, ptr @enzyme_const", "i32 noundef %m"),
        ("%l = load i32, ptr @enzyme_const\n%m = sext i32 %l to i64", "i64 %m"),
        (
            """%c = icmp eq i64 %n, 0
            br i1 %c, label %a, label %b
            a: %l = load i32, ptr @enzyme_const br label %j
            b: %k = load i32, ptr @enzyme_const br label %j
            j: %m = phi i32 [%l, %a], [%k, %b]""",
            "i32 %m",
        ),
    ],
)
def test_every_spelling_of_a_marker_is_read(before, marker):
    source = program(f"ptr @f, {marker}, double %x, ptr %w, ptr %dw, i64 %n", before=before)
    result = there_and_back(source)
    (call,) = enzyme_calls(result)
    assert operands(call) == "g_to_diff0 dup %w %dw const %n const %x"
    # Nothing defines the marker, so no load of it may stay.
    assert not result.function("g").instructions("load")


def test_markers_that_were_globals_survive_bitcode(tmp_path):
    source = tools.compile_to_ir(AUTODIFF / "basic.c", tmp_path)
    tools.irlink("opt", source, "-p", f"{INLINE},{OUTLINE}", "-o", tmp_path / "a.bc", check=True)
    reverse, _ = enzyme_calls(irlink.read(tmp_path / "a.bc"))
    assert operands(reverse).split()[:2] == ["main_to_diff0", "out"]


def test_the_function_may_come_through_a_variable():
    before = "%slot = alloca ptr\nstore ptr @f, ptr %slot\n%fn = load ptr, ptr %slot"
    source = program(UNMARKED.replace("@f", "%fn"), before=before)
    assert record(transformed(source, INLINE))[4] == "f"


def test_a_mangled_entry_point_with_fixed_parameters_and_an_sret_result():
    source = f"""%R = type {{ double, double, double }}{F}
    declare void @_Z17__enzyme_autodiffI1REv(ptr sret(%R), ptr, double, ptr, ptr, i64)
    define void @g(ptr %out, double %x, ptr %w, ptr %dw, i64 %n) {{
      call void @_Z17__enzyme_autodiffI1REv(ptr sret(%R) %out, {UNMARKED})
      ret void
    }}"""
    (call,) = enzyme_calls(there_and_back(source))
    assert operands(call) == "%out g_to_diff0 out %x dup %w %dw const %n"
    assert call.arguments[0].attributes == ("sret(%R)",)


def test_variadic_promotion_is_undone():
    callee = """define float @f(float %x, i8 %k) {
      %c = sitofp i8 %k to float  %y = fmul float %x, %c  ret float %y }"""
    source = program("ptr @f, double %x, i32 %k", callee, "%k = trunc i64 %n to i32")
    (call,) = enzyme_calls(there_and_back(source))
    assert [str(each.type) for each in call.arguments[2::2]] == ["float", "i8"]


def test_typed_pointers_stay_typed():
    source = """
    %P = type { i32, [4 x double] }
    @enzyme_dup = external global i32
    @table = constant %P zeroinitializer
    declare double @__enzyme_fwddiff(i8*, ...)
    define double @f(double* %w, double* %t, i64 %i) {
      %a = alloca double
      %v = load double, double* %w
      store double %v, double* %a
      %u = load double, double* %t
      %y = fmul double %v, %u
      ret double %y
    }
    define double @g(i8* %w, double* %dw, i64 %i) {
      %t = getelementptr %P, %P* @table, i64 0, i32 1, i64 %i
      %r = call double (i8*, ...) @__enzyme_fwddiff(
        i8* bitcast (double (double*, double*, i64)* @f to i8*),
        i32* @enzyme_dup, i8* %w, double* %dw, metadata !"enzyme_const", double* %t, i64 %i)
      ret double %r
    }"""
    for pipeline in (INLINE, f"{INLINE},{OUTLINE}"):
        text = str(transformed(source, pipeline))
        tools.run_tool("llvm-as-14", "--disable-output", input=text)


def test_numbered_values_several_returns_and_any_layout():
    source = (
        "%0 = type { double } declare double @__enzyme_autodiff(ptr, ...) "
        "define double @0(double) { alloca %0 fcmp olt double %0, 0.0 br i1 %3, label %4, label %5 "
        "ret double %0 fneg double %0 ; ret double 1.0\n ret double %6 ret double 2.0 } "
        'define double @"a b"(double) { call double (ptr, ...) @__enzyme_autodiff(ptr @0, '
        "double %0) br label %3 phi double [%2, %1] ret double %4 }"
    )
    (phi,) = there_and_back(source).function("a b_to_diff0").instructions("phi")
    assert phi.text.count("[") == 2


def test_two_copies_do_not_share_alias_scopes():
    callee = """define double @f(double %x, ptr %w, i64 %n) {
      %v = load double, ptr %w, !alias.scope !0  ret double %v }
    !0 = !{!1}  !1 = distinct !{!1, !2}  !2 = distinct !{!2}"""
    before = f"call double (ptr, ...) @__enzyme_autodiff({UNMARKED})"
    loads = transformed(program(callee=callee, before=before), INLINE).function("g")
    scopes = {load.attachment("!alias.scope") for load in loads.instructions("load")}
    assert len(scopes - {"!0"}) == 2


def test_debug_info_shows_the_callee_as_inlined(tmp_path):
    source = tools.compile_to_ir(AUTODIFF / "basic.c", tmp_path, "-g")
    module = transformed(source, f"{INLINE},{OUTLINE}")
    outlined, nodes = module.function("main_to_diff0"), module.metadata
    own = dict(outlined.header.metadata)["!dbg"]
    assert nodes[own].field("name") == '"main_to_diff0"'
    location = nodes[outlined.calls("sin")[0].attachment("!dbg")]
    assert location.field("line") == "9"
    assert nodes[location.field("inlinedAt")].field("scope") == own
    assert len(outlined.instructions("#dbg_declare")) == 5


@pytest.mark.parametrize("described", ["f", "g"])
def test_debug_info_on_one_side_only(described):
    marks = {name: "!dbg !2" * (name == described) for name in "fg"}
    location = ", !dbg !3" * (described == "f")
    source = f"""{PRELUDE}
    declare double @h(double)
    define double @f(double %x) {marks["f"]} {{
      %y = call double @h(double %x){location}  ret double %y{location} }}
    define double @g(double %x) {marks["g"]} {{
      %r = call double (ptr, ...) @__enzyme_autodiff(ptr @f, double %x)  ret double %r }}
    !llvm.dbg.cu = !{{!0}}  !llvm.module.flags = !{{!4}}
    !0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1)
    !1 = !DIFile(filename: "a.c", directory: "")
    !2 = distinct !DISubprogram(name: "n", unit: !0, spFlags: DISPFlagDefinition)
    !3 = !DILocation(line: 3, scope: !2)
    !4 = !{{i32 2, !"Debug Info Version", i32 3}}"""
    (call,) = there_and_back(source).function("g_to_diff0").calls()
    assert bool(call.attachment("!dbg")) == (described == "g")


def test_regions_of_two_modules_can_be_linked():
    first = transformed(program(), INLINE)
    other = program("ptr @f, double %x, double 1.0, ptr %w, ptr %dw, i64 %n", entry="fwddiff")
    second = transformed(
        other.replace("@g", "@h").replace("@f(", "@k(").replace("@f,", "@k,"), INLINE
    )
    linked = irlink.link([first, second], pipeline=OUTLINE, verify_output=True)
    assert [operands(call) for call in enzyme_calls(linked)] == [
        "g_to_diff0 out %x dup %w %dw const %n",
        "h_to_fwddiff1 dup %x 1.0 dup %w %dw const %n",
    ]


def defining(body, suffix=""):
    return f"define double @f(double %x, ptr %w, i64 %n) {suffix} {{ {body} }}"


LEFT_ALONE = {
    "is only declared": program(callee="declare double @f(double, ptr, i64)"),
    "is not known": program(UNMARKED.replace("@f", "%w")),
    "may replace it": program(callee=F.replace("define", "define weak")),
    "too few arguments": program("ptr @f, double %x, ptr %w, i64 %n"),
    "too many arguments": program(UNMARKED + ", double 2.0"),
    "'enzyme_dupv' is not supported": program(UNMARKED + ', metadata !"enzyme_dupv"'),
    "positive constant": program(UNMARKED + ", ptr @enzyme_width, i64 %n"),
    "can't be 'enzyme_out'": program('ptr @f, double %x, metadata !"enzyme_out", ptr %w, i64 0'),
    "passes 'i32' for a parameter of type 'i64'": program(UNMARKED.replace("i64 %n", "i32 1")),
    "is variadic": program(callee=F.replace("i64 %n)", "i64 %n, ...)")),
    "never returns": program(callee=defining("unreachable")),
    "differ in 'strictfp'": program(callee=defining("ret double %x", "strictfp")),
    "'indirectbr'": program(callee=defining("indirectbr ptr %w, [label %b] b: ret double %x")),
    "'setjmp'": program(
        callee="declare i32 @setjmp(ptr) returns_twice\n"
        + defining("call i32 @setjmp(ptr %w) ret double %x")
    ),
    "a rule of its own": program(callee=F + "@__enzyme_register_gradient_f = global ptr @f"),
    "through 'sret'": program("ptr @f, ptr %w", "define void @f(ptr sret(double) %r) { ret void }"),
    "differentiates itself": program("ptr @g, double %x, ptr %w, ptr %w, ptr %dw, ptr %dw, i64 0"),
}


@pytest.mark.parametrize("reason", LEFT_ALONE)
def test_a_call_that_cannot_be_handled_keeps_its_bytes_and_says_why(reason):
    source, remarks = LEFT_ALONE[reason], []
    with listening(remarks.append):
        assert str(transformed(source, INLINE)) == source
    (found,) = (each for each in remarks if "left as it is" in each.message)
    assert reason in found.message
    assert "%r = call" in found.location.excerpt


def test_only_verbose_shows_the_reason(write):
    source = write("a.ll", LEFT_ALONE["is only declared"])
    assert tools.irlink("opt", source, "-p", INLINE, check=True).stderr == ""
    told = tools.irlink("opt", source, "-p", INLINE, "-v", check=True).stderr
    assert "a.ll:10:3: remark: this Enzyme call is left as it is: 'f' is only declared" in told
