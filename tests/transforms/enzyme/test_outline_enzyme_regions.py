import pytest

import irlink
from helpers import tools
from helpers.enzyme import AUTODIFF, INLINE, OUTLINE, enzyme_calls, operands, transformed
from irlink.support.diagnostics import Error

MARKERS = """
declare {i32, double} @irlink.ad.begin.0(double)
declare double @irlink.ad.end.0(i32, double, double)
"""
BEGIN = """%b = call {i32, double} @irlink.ad.begin.0(double %x)
  %h = extractvalue {i32, double} %b, 0
  %xi = extractvalue {i32, double} %b, 1"""
END = "%g = call double @irlink.ad.end.0(i32 %h, double %y, double %x)"
SQUARE = "%y = fmul double %xi, %xi"


def function(*lines):
    body = "\n  ".join(lines)
    return (
        f"{MARKERS}define double @c(double %x, double %a, i64 %n, i1 %k, ptr %p) {{\n  {body}\n}}"
    )


def outlined(before, inside):
    module = transformed(function(before, BEGIN, inside, END, "ret double %g"), OUTLINE)
    (call,) = enzyme_calls(module)
    return operands(call).removeprefix("c_to_diff0 out %x").strip(), module


def test_a_written_region_becomes_a_private_function_and_a_call():
    module = transformed(AUTODIFF / "region.ll", OUTLINE)
    (call,) = enzyme_calls(module)
    assert call.callee == "@__enzyme_autodiff"
    assert operands(call) == "caller_to_diff0 out %x dup %w %dw const %a const %mode"
    assert module.function("caller_to_diff0").linkage == "private"
    assert "irlink.ad" not in str(module)


def test_a_written_region_may_yield_nothing():
    source = """declare {i32, ptr} @irlink.ad.begin.0(ptr)
    declare void @irlink.ad.end.0(i32, ptr, ptr)
    define void @c(ptr %w, ptr %dw) {
      %b = call {i32, ptr} @irlink.ad.begin.0(ptr %w)
      %h = extractvalue {i32, ptr} %b, 0  %wi = extractvalue {i32, ptr} %b, 1
      store double 1.0, ptr %wi
      call void @irlink.ad.end.0(i32 %h, ptr %w, ptr %dw)
      ret void
    }"""
    module = transformed(source, OUTLINE)
    assert str(module.function("c_to_diff0").header.result) == "void"
    assert operands(enzyme_calls(module)[0]) == "c_to_diff0 dup %w %dw"


def test_a_module_without_regions_keeps_its_bytes():
    source = (AUTODIFF / "two-sites.ll").read_text()
    assert str(transformed(source, OUTLINE)) == source


def test_attributes_come_back_and_captures_have_none():
    source = """
    %S = type { double, double, double }
    declare double @__enzyme_autodiff(ptr, ...)
    define internal fastcc noundef double @f(i32 signext %n, ptr noalias nonnull align 8 %w,
                                             ptr byval(%S) %s) noinline cold "k"="v" section "ad" {
      %p = getelementptr double, ptr %w, i32 %n
      %v = load double, ptr %p
      ret double %v
    }
    define double @g(ptr %w, ptr %dw, i32 %n) {
      %r = call double (ptr, ...) @__enzyme_autodiff(
        ptr @f, i32 %n, ptr %w, ptr %dw, metadata !"enzyme_const", ptr byval(%S) %w)
      ret double %r
    }"""
    module = transformed(source, f"{INLINE},default<O2>,{OUTLINE}")
    body = module.function("g_to_diff0")
    assert module.function("f") is None
    assert set(body.attributes) == {"noinline", "cold", '"k"="v"'}
    header = body.header
    assert (header.convention, header.section) == ("fastcc", "ad")
    assert header.result_attributes == ("noundef",)
    attributes = [str(parameter.attributes) for parameter in header.parameters]
    assert attributes == ["noalias nonnull align 8", "byval(%S)", ""]


@pytest.mark.parametrize(("table", "kept"), [("ptr %w", True), ("ptr @t", False)])
def test_memory_effects_are_dropped_only_when_a_pointer_is_captured(table, kept):
    source = f"""@t = external constant [8 x double]
    declare double @__enzyme_autodiff(ptr, ...)
    define double @f(double %x, ptr %w, i64 %n) memory(argmem: read) {{
      %row = getelementptr double, {table}, i64 %n
      %i = fptosi double %x to i64  %p = getelementptr double, ptr %row, i64 %i
      %v = load double, ptr %p  %y = fmul double %x, %v  ret double %y }}
    define void @g(ptr %w, i64 %n) {{
      br label %loop
    loop:
      call double (ptr, ...) @__enzyme_autodiff(
        ptr @f, double 1.0, metadata !"enzyme_const", ptr %w, i64 %n)
      br label %loop }}"""
    module = transformed(source, f"{INLINE},default<O2>,{OUTLINE}")
    assert module.function("g_to_diff0").attributes.has("memory") == kept


def test_one_counter_names_them_with_reverse_regions_first():
    forward = "call double (ptr, ...) @__enzyme_fwddiff(ptr @f, double 1.0, double 1.0)"
    reverse = "call double (ptr, ...) @__enzyme_autodiff(ptr @f, double 1.0)"
    source = f"""declare double @__enzyme_autodiff(ptr, ...)
    declare double @__enzyme_fwddiff(ptr, ...)
    declare void @b_to_diff1()
    define double @f(double %x) {{ ret double %x }}
    define void @a() {{ {forward} {reverse} ret void }}
    define void @b() {{ {reverse} {forward} ret void }}"""
    calls = enzyme_calls(transformed(source, f"{INLINE},{OUTLINE}"))
    names = [call.arguments[0].value for call in calls]
    assert names == ["@a_to_fwddiff2", "@a_to_diff0", "@b_to_diff1.1", "@b_to_fwddiff3"]


def test_comparisons_and_selects_of_captured_values_are_sunk():
    before = "%c = fcmp olt double %a, 0.0\n%s = select i1 %c, double %a, double 2.0"
    captures, module = outlined(before, "%t = fmul double %xi, %s\n%y = fadd double %t, %a")
    assert captures == "const %a"
    assert not module.function("c").instructions("fcmp", "select")


def test_constants_and_size_queries_are_sunk():
    before = """%one = sitofp i32 1 to double
    %size = call i64 @llvm.vscale.i64()"""
    inside = "%s = uitofp i64 %size to double\n%t = fmul double %xi, %s\n%y = fadd double %t, %one"
    assert outlined(before, inside)[0] == ""


def test_nothing_is_sunk_that_would_add_an_argument():
    before = "%c = icmp eq i64 %n, 0\n%s = select i1 %k, double %a, double 2.0"
    captures, _ = outlined(before, "%y = select i1 %c, double %xi, double %s")
    assert captures == "const %c const %s"


def test_a_captured_primal_is_its_parameter_where_no_derivative_flows():
    inside = "%c = fcmp olt double %x, 0.0\n%y = select i1 %c, double %xi, double 0.0"
    assert outlined("", inside)[0] == ""


def test_a_captured_primal_stays_const_in_arithmetic():
    assert outlined("", "%y = fmul double %xi, %x")[0] == "const %x"


@pytest.mark.parametrize(
    ("definition", "type_"),
    [
        ("fcmp olt <2 x double> zeroinitializer, %v", "<2 x i1>"),
        ("shufflevector <2 x double> %v, <2 x double> %v, <3 x i32> undef", "<3 x double>"),
        ("extractelement <2 x double> %v, i32 0", "double"),
        ("cmpxchg ptr %p, i64 0, i64 %n seq_cst seq_cst", "{ i64, i1 }"),
        ("atomicrmw add ptr %p, i16 1 monotonic", "i16"),
        ("getelementptr i8, ptr %p, <2 x i64> <i64 0, i64 1>", "<2 x ptr>"),
        ("extractvalue { i8, [2 x half] } %s, 1, 0", "half"),
        ("load atomic volatile float, ptr %p acquire, align 4", "float"),
        ("fneg fast double %a", "double"),
    ],
)
def test_a_capture_has_the_type_of_its_instruction(definition, type_):
    before = f"""%v = load <2 x double>, ptr %p
    %s = load {{ i8, [2 x half] }}, ptr %p
    %value = {definition}"""
    _, module = outlined(before, f"store {type_} %value, ptr null\n{SQUARE}")
    assert str(module.function("c_to_diff0").header.parameters[1].type) == type_


def test_a_path_that_never_returns_may_be_shared_with_the_caller():
    source = "declare void @exit(i32)" + function(
        *(BEGIN, SQUARE, "br i1 %k, label %fail, label %on", "on:", END),
        *("%bad = fcmp uno double %g, 0.0", "br i1 %bad, label %fail, label %done", "fail:"),
        *("%code = phi i32 [1, %0], [2, %on]", "call void @exit(i32 %code)", "unreachable"),
        *("done:", "ret double %g"),
    )
    module = transformed(source, OUTLINE)
    phis = [module.function(name).instructions("phi")[0] for name in ("c_to_diff0", "c")]
    assert [[code.value for code, _ in phi.incoming] for phi in phis] == [[1], [2]]


WHOLE = function(BEGIN, SQUARE, END, "ret double %g")


def with_attributes(attributes):
    return WHOLE.replace("begin.0(double)", f"begin.0(double) {attributes}")


BROKEN = {
    "no end marker": function(BEGIN, "ret double %xi"),
    "does not come from one begin": function(
        "%h = add i32 0, 0", "%y = fneg double %x", END, "ret double %g"
    ),
    "second end marker": function(BEGIN, SQUARE, END, END.replace("%g", "%f"), "ret double %g"),
    "without passing the region's end": function(
        BEGIN,
        SQUARE,
        "br i1 %k, label %a1, label %a2",
        "a1: ret double 0.0",
        "a2:",
        END,
        "unreachable",
    ),
    "twice for one begin": function(
        BEGIN, SQUARE, "br label %l", "l:", END, "br i1 %k, label %l, label %e", "e: ret double %g"
    ),
    "overlaps another": function(
        *(BEGIN, SQUARE, "%b2 = call {i32, double} @irlink.ad.begin.0(double %a)", END),
        "%h2 = extractvalue {i32, double} %b2, 0",
        "%r = call double @irlink.ad.end.0(i32 %h2, double %a, double %a)",
        "ret double %r",
    ),
    "'%y' depends on the arguments": function(BEGIN, SQUARE, END, "ret double %y"),
    "'%t' does not outlive": function(
        *(BEGIN, "%t = alloca double", SQUARE, "store double %y, ptr %t", END),
        *("%v = load double, ptr %t", "ret double %v"),
    ),
    "also used outside it": function(
        *("%t = alloca double", "store double 0.0, ptr %t", BEGIN, "store double %xi, ptr %t"),
        *("%y = load double, ptr %t", END, "ret double %g"),
    ),
    "do not match its region": with_attributes('"irlink.ad.activity"="dup"'),
    "one activity for each": with_attributes('"irlink.ad.activity"="out,out"'),
    "can't be 'sideways'": with_attributes('"irlink.ad.activity"="sideways"'),
    "can't be 'out' in forward": with_attributes(
        '"irlink.ad.mode"="forward" "irlink.ad.activity"="out"'
    ),
    "'irlink.ad.mode' must be": with_attributes('"irlink.ad.mode"="split"'),
    "'irlink.ad.width' must be": with_attributes('"irlink.ad.width"="0"'),
    "'irlink.ad.flags' must be": with_attributes('"irlink.ad.flags"="fast"'),
    "only 'extractvalue'": function(
        BEGIN, "store {i32, double} %b, ptr %p", SQUARE, END, "unreachable"
    ),
    "other than by a call": WHOLE + "@p = global ptr @irlink.ad.end.0",
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_region_is_an_error_with_its_place(message):
    module = irlink.parse(BROKEN[message], "in.ll")
    with pytest.raises(Error) as raised:
        irlink.optimize(module, OUTLINE)
    (found,) = raised.value.diagnostics
    assert message in found.message
    assert found.location.file == "in.ll" and found.location.line > 3


def test_the_command_writes_nothing_for_a_broken_region(write):
    source, target = write("a.ll", BROKEN["no end marker"]), write("b.ll", "old")
    done = tools.irlink("opt", source, "-p", OUTLINE, "-o", target)
    assert done.returncode == 1
    assert "a.ll:5:3: error: this region has no end marker" in done.stderr
    assert target.read_text() == "old"


def test_a_handler_outside_the_region_is_no_way_out_of_it():
    source = "declare void @thrower() declare i32 @rules(...)" + function(
        *(BEGIN, SQUARE, "invoke void @thrower() to label %on unwind label %caught"),
        *("on:", END, "ret double %g"),
        *("caught:", "landingpad { ptr, i32 } catch ptr null", "ret double 0.0"),
    ).replace("ptr %p) {", "ptr %p) personality ptr @rules {")
    module = transformed(source, OUTLINE)
    assert [each.opcode for each in module.function("c_to_diff0").calls()] == ["call"]
    assert not module.function("c").instructions("landingpad")
