"""`--for-llvm`: each newer construct, against the `llvm-as` of the versions around its own."""

import pytest

import irlink
from helpers import tools
from helpers.older import VERSIONS, complaint, lowered
from irlink.transforms.for_llvm.table import CHANGES


def function(body, parameters="ptr %p, i32 %i, double %d, <4 x i32> %v, <4 x i1> %m"):
    return f"define void @f({parameters}) {{\n  {body}\n  ret void\n}}\n"


def calling(result, name, *arguments):
    types = ", ".join(each.rpartition(" ")[0].replace(" align 8", "") for each in arguments)
    call = function(f"call {result} @{name}({', '.join(arguments)})")
    return f"{call}declare {result} @{name}({types})\n"


def debugged(body="", *nodes, subprogram="", unit="language: DW_LANG_C99"):
    return f"""define void @f(ptr %p, i32 %i) !dbg !3 {{
  {body}
  ret void, !dbg !5
}}
!llvm.module.flags = !{{!0}}
!llvm.dbg.cu = !{{!1}}
!kept = !{{{", ".join(f"!{10 + n}" for n in range(len(nodes)))}}}
!0 = !{{i32 2, !"Debug Info Version", i32 3}}
!1 = distinct !DICompileUnit({unit}, file: !2)
!2 = !DIFile(filename: "a.c", directory: "")
!3 = distinct !DISubprogram(name: "f", unit: !1, spFlags: DISPFlagDefinition{subprogram})
!4 = !DILocalVariable(name: "i", scope: !3, type: !6)
!5 = !DILocation(line: 1, scope: !3)
!6 = !DIBasicType(name: "int", size: 32)
""" + "".join(f"!{10 + n} = {node}\n" for n, node in enumerate(nodes))


ASSUME = "declare void @llvm.assume(i1)\n"
BRANCH = "br i1 true, label %a, label %a, !prof !0\na:"
LIFETIME = "declare void @llvm.lifetime.start.p0(ptr captures(none))\n"

# The version that brought it, a module that uses it, and what the version before gets instead.
RESPELLED = [
    (22, "declare void @f() #0\nattributes #0 = { nocreateundeforpoison }\n", "@f()\n"),
    (22, "declare void @f() memory(target_mem0: read)", "memory(inaccessiblemem: read)"),
    (22, 'define void @f() "frame-pointer"="non-leaf-no-reserve" { ret void }', '"non-leaf"'),
    (22, 'define void @f() !prof !0 { ret void }\n!0 = !{!"unknown", !"x"}', "@f() {"),
    (22, function("ptrtoaddr ptr %p to i64"), "ptrtoint ptr %p to i64"),
    (
        22,
        LIFETIME + function("%a = alloca i8 call void (ptr) @llvm.lifetime.start.p0 ( ptr %a)"),
        "(i64, ptr) @llvm.lifetime.start.p0 (i64 -1,  ptr %a)",
    ),
    (
        22,
        calling("void", "llvm.masked.store.v4i32.p0",
                "<4 x i32> %v", "ptr align 8 %p", "<4 x i1> %m"),
        "ptr %p, i32 8, <4 x i1> %m",
    ),
    (
        22,
        calling("<4 x i32>", "llvm.masked.load.v4i32.p0", "ptr %p", "<4 x i1> %m", "<4 x i32> %v"),
        "ptr %p, i32 1, <4 x i1> %m",
    ),
    (
        22,
        calling("<4 x i32>", "llvm.x86.avx512.vpdpbusd.128",
                "<4 x i32> %v", *["<16 x i8> undef"] * 2),
        "bitcast <16 x i8> undef to <4 x i32>",
    ),
    (22, debugged(unit="sourceLanguageName: DW_LNAME_Rust"), "language: DW_LANG_Rust"),
    (22, debugged("", '!DIBasicType(dataSize: 3, name: "b")'), '!DIBasicType(name: "b")'),
    (21, "declare void @f(ptr dead_on_return)", "@f(ptr)"),
    (21, "declare void @f() memory(errnomem: write)", "write, argmem: none, inaccessiblemem: none"),
    (
        21,
        debugged("", "!DILocation(atomGroup: 1, atomRank: 2, line: 7, scope: !3)"),
        "!DILocation(line: 7, scope: !3)",
    ),
    (
        21,
        debugged("", '!DILabel(scope: !3, name: "l", file: !2, line: 1, column: 2)'),
        "file: !2, line: 1)",
    ),
    (
        21,
        ASSUME + function('call void @llvm.assume(i1 true) ["dereferenceable"(ptr %p, i32 %i)]'),
        '"ignore"(ptr %p',
    ),
    (20, function("icmp samesign ult i32 %i, 1"), "icmp ult"),
    (20, function("fptrunc nnan ninf double %d to float"), "fptrunc double"),
    (20, function("call fast { double, double } %p()"), "call { double, double }"),
    (20, function("select nnan i1 true, {float} undef, {float} undef"), "select i1"),
    (
        20,
        "declare nofpclass(nan) {float} @f({float} noundef nofpclass(inf), float nofpclass(inf))",
        "declare {float} @f({float} noundef, float nofpclass(inf))",
    ),
    (20, "@a = global/* range(\n */i8 0", "global i8 0"),
    (19, "declare range(i8 0, 2) i8 @f(ptr initializes((0, 4), (8, 12)))", "declare i8 @f(ptr)"),
    (19, function("getelementptr inbounds nuw i8, ptr %p, i32 1"), "getelementptr inbounds i8"),
    (19, "@a = global ptr getelementptr nusw inrange(0, 8) (i8, ptr @a, i64 1)", "ptr (i8,"),
    (19, function("trunc nuw nsw i32 %i to i8 add nuw nsw i8 1, 1"), "trunc i32 %i to i8 add nuw"),
    (19, function("uitofp nneg i32 %i to float"), "uitofp i32"),
    (19, function(BRANCH) + '!0 = !{!"branch_weights", !"expected", i32 1, i32 9}', 's", i32 1'),
    (19, "@5 = global ptr @9\n@9 = global ptr @5", "@0 = global ptr @1\n@1 = global ptr @0"),
    (
        19,
        debugged("#dbg_value(!DIArgList(i32 %i), !4, !DIExpression(DW_OP_LLVM_arg, 0), !5)"),
        "!DIArgList(i32 %i), metadata !4, metadata !DIExpression(DW_OP_LLVM_arg, 0)), !dbg !5",
    ),
    (
        19,
        debugged("#dbg_value(i32 %i, !4, !DIExpression(DW_OP_LLVM_extract_bits_zext, 1, 2), !5)"),
        "metadata i1 poison, metadata !4, metadata !DIExpression())",
    ),
    (19, debugged("", "!DISubrange()"), "!DISubrange(count: -1)"),
    (19, debugged(unit="language: DW_LANG_HIP"), "DW_LANG_C_plus_plus_14"),
    (18, function("or disjoint i32 %i, 1 zext nneg i32 %i to i64"), "or i32 %i, 1 zext i32"),
    (18, "@a = global <2 x i8> splat (i8 7)", "<2 x i8> <i8 7, i8 7>"),
    (18, function("add <4 x i32> bitcast (<2 x i64> splat (i64 1) to <4 x i32>), splat (i32 2)"),
     "<i64 1, i64 1> to <4 x i32>), <i32 2, i32 2, i32 2, i32 2>"),
    (18, function("add <vscale x 2 x i8> undef, splat (i8 1)"), "shufflevector (<vscale x 2"),
    (18, "%v = type <2 x i8>\n@a = global %v splat (i8 1)", "<i8 1, i8 1>"),
    (18, function("call i32 @llvm.ctpop(i32 %i)"), "declare i32 @llvm.ctpop.i32"),
    (18, "declare void @f(i32 %4)", "@f(i32 %0)"),
    (
        18,
        debugged("", "!DIDerivedType(tag: DW_TAG_variable, baseType: !6, "
                 "flags: DIFlagStaticMember)"),
        "DW_TAG_member",
    ),
    (17, "declare nofpclass(nan inf) float @f()", "declare float @f()"),
    (17, function("load <2 x i8>, ptr %p, !range !0, !noundef !{}") + "!0 = !{i8 0, i8 2}",
     "ptr %p, !noundef"),
    (
        17,
        debugged(
            "",
            "!{!11, !4}",
            "!DIImportedEntity(tag: DW_TAG_imported_module, scope: !3)",
            subprogram=", retainedNodes: !10",
        ),
        "!10 = !{!4}",
    ),
    (
        17,
        debugged("#dbg_value(i32 %i, !4, !DIExpression(DW_OP_lit0, DW_OP_eq, DW_OP_stack_value, "
                 "DW_OP_LLVM_fragment, 0, 8), !5)"),
        "i1 poison, metadata !4, metadata !DIExpression(DW_OP_LLVM_fragment, 0, 8))",
    ),
    (16, "declare void @f() memory(none)", "@f() readnone"),
    (16, '@a = addrspace("G") global i8 0', "@a = global i8 0"),
    (
        16,
        debugged(
            "store i32 %i, ptr %p, !DIAssignID !7\n"
            "#dbg_assign(i32 %i, !4, !DIExpression(), !7, ptr %p, !DIExpression(), !5)\n"
            "#dbg_value(i32 0, !4, !DIExpression(), !5)"
        )
        + "!7 = distinct !DIAssignID()",
        "%p\ncall void @llvm.dbg.value(metadata i32 %i, metadata !4, metadata !DIExpression()),",
    ),
    (15, "declare void @f(i8* allocptr) uwtable(sync)", "@f(i8*) uwtable"),
    (15, "@a = global i8 0, no_sanitize_address, sanitize_memtag, align 1", "i8 0, align 1"),
    (15, '!llvm.module.flags = !{!0}\n!0 = !{i32 8, !"a", i32 8}', '!{i32 1, !"a", i32 8}'),
]  # fmt: skip


@pytest.mark.parametrize(("since", "text", "older"), RESPELLED, ids=lambda each: str(each)[:24])
def test_a_newer_construct_gets_an_older_spelling(since, text, older):
    assert older in lowered(text, since - 1)
    assert older not in text
    for version in [*VERSIONS, *[14] * (since == 15)]:
        assert complaint(lowered(text, version), version) == ""
    if since - 1 in VERSIONS:
        assert complaint(text, since - 1), "the table dates this construct too late"


REFUSED = [
    (22, "load atomic <2 x i8>, ptr %p seq_cst, align 2", "load"),
    (22, "call i32 @llvm.clmul.i32(i32 %i, i32 %i)", "llvm.clmul.i32"),
    (21, "atomicrmw fmaximum ptr %p, double %d seq_cst", "fmaximum"),
    (20, "atomicrmw usub_sat ptr %p, i32 1 seq_cst", "usub_sat"),
    (19, "atomicrmw volatile fadd ptr %p, <2 x float> undef seq_cst", "atomicrmw"),
    (19, "call preserve_nonecc void %p()", "preserve_nonecc"),
    (19, "store ptr ptrauth (ptr @f, i32 0), ptr %p", "ptrauth"),
    (19, "call <vscale x 1 x float> @llvm.tan.nxv1f32(<vscale x 1 x float> undef)",
     "llvm.tan.nxv1f32"),
    (18, "alloca [2 x <vscale x 1 x i8>]", "vscale"),
    (16, 'call target("spirv.Event") %p()', "target"),
    (16, "atomicrmw uinc_wrap ptr %p, i32 1 seq_cst", "uinc_wrap"),
    (16, 'call void %p() [ "kcfi"(i32 1) ]', "kcfi"),
]  # fmt: skip
DECLARATIONS = """declare i32 @llvm.clmul.i32(i32, i32)
declare <vscale x 1 x float> @llvm.tan.nxv1f32(<vscale x 1 x float>)
"""


@pytest.mark.parametrize(("since", "instruction", "name"), REFUSED, ids=lambda each: str(each)[:24])
def test_what_has_no_older_spelling_is_an_error_at_its_line(since, instruction, name):
    text = function(f"%x = icmp samesign eq i32 %i, 0\n  {instruction}") + DECLARATIONS
    with pytest.raises(irlink.Error) as caught:
        lowered(text, since - 1)
    (found,) = caught.value.diagnostics
    assert f"'{name}'" in found.message
    assert f"LLVM {since}" in found.notes[0].message
    assert (found.location.line, found.location.excerpt.strip()) == (3, instruction)
    for version in (each for each in VERSIONS if each >= since):
        assert complaint(lowered(text, version), version) == ""


@pytest.mark.parametrize(
    ("effects", "older"),
    [
        ("read", " readonly"),
        ("argmem: write", " argmemonly writeonly"),
        ("argmem: read, inaccessiblemem: write", " inaccessiblemem_or_argmemonly"),
        ("inaccessiblemem: read", " inaccessiblememonly readonly"),
        ("read, argmem: readwrite", ""),
        ("read, argmem: none, inaccessiblemem: none", " readonly"),
        ("errnomem: write", " writeonly"),
        ("argmem: read, errnomem: write", ""),
        ("argmem: read, target_mem1: read", " inaccessiblemem_or_argmemonly readonly"),
    ],
)
def test_memory_effects_only_grow(effects, older):
    assert lowered(f"declare void @f() memory({effects})\n", 15) == f"declare void @f(){older}\n"


@pytest.mark.parametrize(
    ("captured", "older"),
    [("none", " nocapture"), ("address", ""), ("ret: address, provenance", "")],
)
def test_only_a_pointer_that_nothing_captures_is_nocapture(captured, older):
    text = "declare ptr @f(ptr{})\n"
    assert lowered(text.format(f" captures({captured})"), 20) == text.format(older)


def test_a_fact_stays_only_where_breaking_it_was_already_undefined():
    loads = "load ptr, ptr %p, !nonnull !0\n  load ptr, ptr %p, !nonnull !0, !noundef !0"
    text = function(loads) + "!0 = !{}\n"
    assert lowered(text, 16) == text.replace(", !nonnull !0\n", "\n")
    assert lowered(text, 17) == text


def test_only_calls_of_functions_lose_their_tbaa():
    text = (
        function(
            "call void %p(i32 0) #0, !tbaa !0\n  load i32, ptr %p, align 4, !tbaa !0\n"
            "  call void @llvm.memset.p0.i32(ptr %p, i8 0, i32 4, i1 false), !tbaa !0"
        )
        + "declare void @llvm.memset.p0.i32(ptr, i8, i32, i1)\nattributes #0 = { nounwind }\n"
        + '!0 = !{!1, !1, i64 0}\n!1 = !{!"int", !2, i64 0}\n!2 = !{!"root"}\n'
    )
    assert lowered(text, 20) == text.replace("#0, !tbaa !0", "#0")


def test_what_only_looks_like_a_newer_construct_keeps_its_bytes():
    text = """; memory(none) or disjoint #dbg_value( splat (i8 1) "
%range = type { i8 }
$splat = comdat any
@memory = global [30 x i8] c"captures(none) @llvm.scmp nneg", comdat($splat)
define i32 @"or disjoint"(i32 %nneg) "range"="memory(none)" {
  br label %dataSize
dataSize:  ; atomGroup: 1
  br label %samesign
samesign:
  %writable = add nuw i32 %nneg, 1, !splat !0
  ret i32 %writable
}
!0 = !{!"expected", !"i128:128", !"/* kcfi */"}
"""
    for version in range(14, 23):
        assert lowered(text, version) == text


def test_gaps_in_numbers_close_without_touching_types_or_other_functions():
    text = """%7 = type { i32 }
@address = global ptr blockaddress(@g, %9)
define i32 @f(i32, i32 %3) {
  %7 = alloca %7  store ptr blockaddress(@g, %9), ptr %7
  add i32 %0, %3  br label %9
9: %12 = phi i32 [ %8, %4 ]
  ret i32 %12 }
define void @g() { br label %9
9: ret void }
"""
    older = lowered(text, 15)
    assert "%3 = alloca %7  store ptr blockaddress(@g, %1), ptr %3" in older
    assert "5: %6 = phi i32 [ %4, %2 ]" in older
    printed = [tools.run_tool("opt-22", "-S", input=each).stdout for each in (text, older)]
    assert printed[0] == printed[1]
    assert complaint(older, 15) == ""


def test_two_ages_of_an_intrinsic_share_one_declaration():
    text = calling("void", "llvm.va_end.p0", "ptr %p") + "declare void @llvm.va_end(ptr)\n"
    older = lowered(text.replace("@llvm.va_end.p0", '@"llvm.va_end.p0"'), 16)
    assert (older.count("@llvm.va_end("), older.count(".p0")) == (2, 0)
    assert complaint(older, 16) == ""


def test_lifetime_markers_that_llvm_has_upgraded_go_back():
    marked = function("%a = alloca i8\n  call void @llvm.lifetime.end.p0(i64 1, ptr %a)")
    text = marked + "declare void @llvm.lifetime.end.p0(i64, ptr)\n"
    assert lowered(text, 15) == text
    upgraded = str(irlink.optimize(irlink.parse(text), "default<O0>"))
    assert complaint(lowered(upgraded, 19), 19) == ""


def test_a_library_function_is_not_mistaken_for_the_modules_own():
    text = calling("double", "llvm.tan.f64", "double %d") + "@tan = global i8 0\n"
    with pytest.raises(irlink.Error, match=r"llvm\.tan\.f64"):
        lowered(text, 18)


def test_a_name_that_is_in_the_way_is_blamed_at_the_inputs_line(write):
    own = "define internal double @tan(double %x) { ret double 7.0 }\n"
    source = write("a.ll", own + function("call double @llvm.tan.f64(double %d)"))
    done = tools.irlink("link", source, "--for-llvm", "15")
    assert done.stderr.startswith(f"{source}:3:3: error:")
    assert "the module has another 'tan'" in done.stderr


@pytest.mark.parametrize(
    ("straight", "jumped", "is_newer"),
    [
        ("ret i32 %x", "ret i32 0", False),
        ("br label %b", "%y = phi i32 [ %x, %a ], [ 0, %top ]  ret i32 %y", False),
        ("%y = phi i32 [ %x, %top ]  ret i32 %y", "br label %top", False),
        ("ret i32 0", "ret i32 %x", True),
        ("ret i32 %x", "br label %a", True),
        ("ret i32 0", "%y = phi i32 [ %x, %top ]  ret i32 %y", True),
        ("%y = phi i32 [ 0, %top ], [ %x, %b ]  ret i32 %y", "br label %a", True),
    ],
)
def test_a_callbr_result_is_refused_only_after_a_jump(straight, jumped, is_newer):
    text = f"""define i32 @f() {{ br label %top
top: %x = callbr i32 asm "", "=r,!i"() to label %a [label %b]
a: {straight}
b: {jumped}
}}
"""
    assert bool(complaint(text, 16)) == is_newer
    assert lowered(text, 17) == text
    if is_newer:
        with pytest.raises(irlink.Error, match="'callbr' result") as caught:
            lowered(text, 16)
        assert caught.value.diagnostics[0].location.line == 2
    else:
        assert lowered(text, 15) == text


def test_the_older_form_of_func_sanitize_stays():
    text = "define void @f() !func_sanitize !0 { ret void }\n!0 = !{i32 846595819, ptr @f}\n"
    assert lowered(text, 15) == text


def test_the_layout_is_the_older_back_ends_own():
    for triple in ("x86_64-linux-gnu", "aarch64-linux-gnu", "wasm32-wasi", "powerpc64le-linux-gnu"):

        def layout(version, triple=triple):
            flags = [f"-mtriple={triple}", "-stop-after=verify", "-o", "-"]
            lines = tools.run_tool(f"llc-{version}", *flags, input="").stdout.splitlines()
            return next(line.strip() for line in lines if "datalayout" in line)

        text = f'{layout(22)}\ntarget triple = "{triple}"\n'
        for version in VERSIONS:
            assert lowered(text, version).splitlines()[0] == layout(version)


TYPED = "%Qubit = type opaque\ndeclare void @h(%Qubit* captures(none))\n"
OPAQUE = "\ndefine void @f(ptr %p) {\n  atomicrmw usub_sat ptr %p, i32 1 seq_cst\n  ret void\n}\n"


@pytest.mark.parametrize("version", [14, *VERSIONS])
def test_typed_pointers_stay_typed(version):
    older = lowered(TYPED, version)
    assert "%Qubit*" in older
    assert complaint(older, version) == ""


def test_mixed_dialects_are_written_with_opaque_pointers(write):
    inputs = [write("typed.ll", TYPED), write("opaque.ll", "@p = global ptr null\n")]
    older = tools.irlink("link", *inputs, "--for-llvm", "15", check=True).stdout
    assert "*" not in older
    assert complaint(older, 15) == ""


@pytest.mark.parametrize(
    ("first", "version", "place", "words"),
    [(TYPED, 14, 3, "usub_sat"), (TYPED, 19, 3, "usub_sat"), ("", 19, 3, "usub_sat")],
)
def test_an_error_after_a_link_names_the_input_and_spares_the_output(
    write, first, version, place, words
):
    inputs, out = [write("a.ll", first), write("b.ll", OPAQUE)], write("out.ll", "before")
    done = tools.irlink("link", *inputs, "--for-llvm", version, "-o", out)
    assert done.returncode == 1
    assert done.stderr.startswith(f"{inputs[1]}:{place}:")
    assert words in done.stderr
    assert out.read_text() == "before"


def test_invalid_input_that_was_not_verified_gets_llvms_complaint(write):
    source = write("a.ll", "\ndeclare void @f() memory(sometimes)\n")
    done = tools.irlink("opt", source, "--no-verify", "--for-llvm", "15")
    assert (done.returncode, done.stderr.startswith(f"{source}:2:")) == (1, True)


def test_a_new_spelling_does_not_run_into_the_next_instruction():
    text = debugged("#dbg_value(i32 %i, !4, !DIExpression(), !5)mul i32 %i, 2")
    assert complaint(lowered(text, 16), 16) == ""


def test_a_new_type_does_not_run_into_the_next_entity():
    text = 'source_filename="a"declare void@__quantum__qis__x__body(ptr)'
    assert complaint(lowered(text, 14), 14) == ""


def test_bitcode_output_is_refused(write, tmp_path):
    done = tools.irlink("link", write("a.ll", TYPED), "--for-llvm", "15", "-o", tmp_path / "a.bc")
    assert done.returncode == 2
    assert not (tmp_path / "a.bc").exists()


@pytest.mark.parametrize("version", [13, 23, "15"])
def test_the_api_refuses_other_versions(version):
    with pytest.raises(irlink.Error, match=r"14 to 22|a whole number"):
        lowered(TYPED, version)


def test_the_manual_has_every_row_of_the_table():
    manual = (tools.ROOT / "docs" / "llvm-versions.md").read_text().splitlines()
    for since, changes in CHANGES.items():
        row = next(line for line in manual if line.startswith(f"| {since} |"))
        cells = dict(zip(("dropped", "respelled", "refused"), row.split("|")[2:], strict=False))
        for change in changes:
            for name in change.names.split():
                assert f"`{name}`" in cells[change.outcome], (since, name)


def test_a_processor_becomes_one_that_the_older_back_end_knows():
    text = """target triple = "x86_64-pc-linux-gnu"
define void @f() "target-cpu"="znver5" "target-features"="+avx10.1,+avx2,-sha512,+rdpru" {
  ret void
}
"""
    assert '"target-cpu"="znver4" "target-features"="+avx2,+rdpru"' in lowered(text, 16)
    for version in [14, *VERSIONS]:
        assert tools.run_tool(f"llc-{version}", input=lowered(text, version)).stderr == ""
