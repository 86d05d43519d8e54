"""Linking rules and repairs that LLVM's own tests leave out."""

import itertools

import pytest

import irlink
from helpers.equivalence import differences, printed
from helpers.tools import CASES, run_tool
from irlink import driver
from irlink.support.diagnostics import listening
from irlink.support.options import Options


@pytest.fixture(params=["text", "llvm"])
def link(request):
    def link_texts(*texts, **options):
        modules = [irlink.parse(text, f"{i}.ll") for i, text in enumerate(texts)]
        return irlink.link(modules, engine=request.param, verify_output=True, **options)

    return link_texts


def exit_status(module):
    return run_tool("lli-22", input=str(module), check=False).returncode


def as_llvm_link(write, *texts):
    return run_tool(
        "llvm-link-22", "-S", *(write(f"{i}.ll", t) for i, t in enumerate(texts))
    ).stdout


def with_debug_info(name, body, linkage="", version=True):
    flag = '!llvm.module.flags = !{!3}\n!3 = !{i32 2, !"Debug Info Version", i32 3}\n'
    return (
        f"define {linkage} void @{name}() !dbg !2 {{\n{body}\n  ret void, !dbg !4\n}}\n"
        "!llvm.dbg.cu = !{!0}\n"
        "!0 = distinct !DICompileUnit(language: DW_LANG_C99, file: !1, emissionKind: FullDebug)\n"
        f'!1 = !DIFile(filename: "{name}.c", directory: "")\n'
        f'!2 = distinct !DISubprogram(name: "{name}", file: !1, unit: !0, spFlags: DISPFlagDefinition)\n'  # noqa: E501
        "!4 = !DILocation(line: 1, scope: !2)\n"
        '!5 = !DILocalVariable(name: "v", scope: !2)\n' + flag * version
    )


def test_every_conflict_is_reported_at_once_with_both_places():
    folder = CASES / "linking"
    inputs = [
        folder / case / name
        for case in ("duplicate-symbol", "module-flags")
        for name in ("a.ll", "c.ll")
    ]
    with pytest.raises(irlink.Error) as caught:
        irlink.link(inputs)
    places = [(d.location[:2], d.notes[0].location[:2]) for d in caught.value.diagnostics]
    a, c, flags_a, flags_c = map(str, inputs)
    assert places == [
        ((c, 1), (a, 1)),
        ((c, 2), (a, 2)),
        ((flags_c, 2), (flags_a, 2)),
        ((flags_c, 3), (flags_a, 3)),
    ]


def test_order_never_loses_a_definition(link):
    texts = [path.read_text() for path in sorted((CASES / "linking/linkonce-order").iterdir())]
    for order in itertools.permutations(texts):
        assert exit_status(link(*order)) == 42
        assert exit_status(link(*order, gc=True)) == 42


def test_type_names_survive_and_different_bodies_stay_apart():
    linked = irlink.link(sorted((CASES / "linking/type-merge").iterdir()))
    assert {"Metres", "Seconds", "Node"} < linked.types.keys()
    sizes = [linked.layout.size(linked.symbols[n].header.value_type) for n in ("head", "tail")]
    assert sizes == [16, 24]


def test_a_type_is_kept_apart_when_only_a_type_inside_it_differs(link, write):
    texts = [
        f"%In = type {{ {inner} }}\n%Out = type {{ %In }}\n@{name} = global %Out zeroinitializer\n"
        for name, inner in (("a", "i8"), ("b", "i64"), ("c", "i8"), ("d", "i64"))
    ]
    assert differences(str(link(*texts)), as_llvm_link(write, *texts)) == []


@pytest.mark.parametrize("name", ["T", "0"])
def test_a_renamed_type_is_told_from_values_and_labels_of_its_name(link, name):
    def module(function, field):
        label = "T" if name == "T" else "1"
        return (
            f"%{name} = type {{ {field} }}\n"
            f"define i32 @{function}() {{\n  br label %{label}\n{label}:\n"
            f"  %end = getelementptr %{name}, ptr null, i32 1\n"
            f"  %size = ptrtoint ptr %end to i32\n  ret i32 %size\n}}\n"
        )

    assert exit_status(link(module("other", "i8"), module("main", "[7 x i8]"))) == 7


def test_typed_pointers_survive_for_llvm_14():
    linked = str(irlink.link([CASES / "qir/qdk-decode.ll", CASES / "qir/decoder-typed.ll"]))
    assert "%Qubit*" in linked and " ptr " not in linked
    run_tool("llvm-as-14", "-o", "/dev/null", input=linked)


def test_a_typed_use_of_another_type_is_cast():
    user = "%S = type opaque\ndeclare void @f(%S*)\n@v = external global i8\n"
    user += "define i8* @g() {\n  call void @f(%S* null)\n  ret i8* @v\n}\n"
    library = "@v = global i32 1\ndefine void @f(i32* %p) {\n  ret void\n}\n"
    linked = irlink.link([irlink.parse(user), irlink.parse(library)])
    run_tool("llvm-as-14", "-o", "/dev/null", input=str(linked))


def test_renames_and_numbers_stay_out_of_strings_and_comments(link):
    text = 'c"@s %T !0 #0 @"'
    first = "%T = type { i8 }\n@s = internal global %T zeroinitializer\n"
    second = (
        f'%T = type {{ i16 }}\n@s = internal global %T zeroinitializer ; @s " !0\n'
        f'@t = global [13 x i8] {text}, !k !0\n@u = global ptr @s\n!0 = !{{!"@s !0 %"}}\n'
    )
    linked = str(link(first, second))
    assert text in linked and '!"@s !0 %"' in linked


def test_long_and_padded_numbers_are_renumbered_densely(link, write):
    texts = [
        f"define void @{name}() #007 {{ ret void, !k !4000000000 }}\n"
        f'attributes #7 = {{ "{name}" }}\n!4000000000 = !{{!"{name}", !01}}\n!1 = !{{}}\n'
        for name in "ab"
    ]
    assert differences(str(link(*texts)), as_llvm_link(write, *texts)) == []


def test_a_call_gains_a_location_when_its_callee_gains_debug_info(link):
    caller = "declare void @g()\n" + with_debug_info("f", "  call void @g()")
    assert printed(str(link(caller, with_debug_info("g", "")))).count("!DISubprogram") == 2


def test_debug_info_with_no_version_is_left_out_and_the_rest_stays(link):
    with pytest.warns(irlink.LinkWarning, match="0.ll.*no current 'Debug Info Version'"):
        linked = link(with_debug_info("f", "", version=False), with_debug_info("g", ""))
    assert printed(str(linked)).count("!DISubprogram") == 1


def test_old_and_new_forms_are_reprinted_and_verbose_says_so(link):
    old = with_debug_info(
        "f",
        "  %p = alloca i8\n  call void @llvm.lifetime.start.p0(i64 1, ptr %p)\n"
        "  call void @llvm.dbg.value(metadata i32 1, metadata !5, metadata !DIExpression()), !dbg !4",  # noqa: E501
    )
    old += "declare void @llvm.dbg.value(metadata, metadata, metadata)\n"
    old += "declare void @llvm.lifetime.start.p0(i64, ptr)\n"
    new = with_debug_info("g", "  #dbg_value(i32 2, !5, !DIExpression(), !4)")
    new += "declare void @llvm.lifetime.start.p0(ptr)\n"
    said = []
    with listening(said.append):
        assert printed(str(link(old, new))).count("#dbg_value") == 2
    assert "0.ll" in [d.location.file for d in said if "reprints" in d.message]


BLOCKS = """\
@table = {linkage} constant ptr blockaddress(@f, %there)
define weak i32 @f() {{
  %to = load ptr, ptr @table
  indirectbr ptr %to, [label %there]
there:
  ret i32 1
}}
"""
WINNER = (
    "define i32 @f() { ret i32 2 }\ndefine i32 @main() {\n  %r = call i32 @f()\n  ret i32 %r\n}"
)


def test_a_local_table_of_a_losers_blocks_is_repaired(link):
    assert exit_status(link(BLOCKS.format(linkage="internal"), WINNER)) == 2


def test_an_exported_table_of_a_losers_blocks_is_refused(link):
    with pytest.raises(irlink.Error, match=r"0.ll:1:1: .*address of a block"):
        link(BLOCKS.format(linkage=""), WINNER)


def test_gc_drops_just_the_unused_discardable_symbols(link):
    linked = link(
        "@0 = private global i8 0\n@1 = private global i8 1\n@root = global ptr @1\n"
        "declare void @unused()\n!named = !{!0}\n!0 = !{ptr @0, ptr @root}\n",
        "$spare = comdat any\ndefine linkonce_odr void @spare() comdat { ret void }\n"
        "define weak void @kept() { ret void }",
        gc=True,
    )
    assert sorted(symbol.reference for symbol in linked.symbols.values()) == [
        "@0",
        "@kept",
        "@root",
    ]
    assert "spare" not in str(linked)
    assert "global i8 1" in str(linked) and "!{null, ptr @root}" in printed(str(linked))


def test_only_needed_and_internalize_reach_back_to_earlier_libraries(link):
    folder = CASES / "linking/only-needed-archive"
    texts = [(folder / f"{name}.ll").read_text() for name in ("main", "inner", "outer")]
    linked = link(*texts, only_needed=True, internalize=True)
    assert exit_status(linked) == 42
    assert [f.name for f in linked.functions if f.linkage == "external"] == ["main"]


def test_nocallback_is_dropped_as_by_llvm_link(link, write):
    texts = [
        "declare void @f() #0\ndeclare void @g() nocallback\nattributes #0 = { nocallback }\n"
        "define void @a() {\n  call void @f() #0\n  call void @g()\n  ret void\n}\n",
        "declare void @h() #0\nattributes #0 = { nocallback nounwind }\n@b = global ptr @h\n",
    ]
    assert differences(str(link(*texts)), as_llvm_link(write, *texts)) == []


def test_inputs_are_never_changed(link):
    text = 'declare void @d() "device-call"\ndefine void @f() {\n  call void @d()\n  ret void\n}\n'
    module = irlink.parse(text)
    irlink.link([module], insert_trap=True)
    irlink.optimize(module, "device-call,default<O2>")
    assert str(module) == text


def test_places_in_a_linked_module_are_those_of_the_inputs():
    first = irlink.parse("%T = type { i8 }\n@s = internal global i8 0\n!0 = !{}\n", "first.ll")
    second = irlink.parse(
        "\n%T = type { i64 }\ndefine internal void @s() {\n  %a = alloca %T\n  ret void\n}\n",
        "second.ll",
    )
    linked = irlink.link([first, second])
    assert linked.types["T.m1"].location[:2] == ("second.ll", 2)
    assert linked.function("s.m1").instructions("ret")[0].location[:3] == ("second.ll", 5, 3)


@pytest.mark.parametrize("word", ["no_cfi", "dso_local_equivalent"])
def test_a_cast_goes_around_a_constant_that_takes_only_a_name(link, word):
    user = f"declare void @f(i8*)\n@p = global void (i8*)* {word} ; why\n @f"
    linked = link(user, "define void @f(i32*) { ret void }")
    assert f"{word} @f" in str(linked)
    run_tool("llvm-as-22", "-disable-output", input=str(linked))


def test_appending_parts_are_converted_to_the_first_parts_type():
    first = "%T = type { i8* }\n@a = appending global [1 x { %T }] zeroinitializer"
    second = (
        "%U = type { i32* }\n@x = global i32 0\n"
        "@a = appending global [1 x { %U }] [{ %U } { %U { i32* @x } }]"
    )
    linked = str(irlink.link([first.encode(), second.encode()]))
    assert "{ %T { i8* bitcast (i32* @x to i8*) } }" in linked
    run_tool("llvm-as-14", "-disable-output", input=linked)


def test_gc_keeps_what_a_kept_global_is_associated_with(link):
    text = "@a = internal global i32 0\n@b = global i32 0, !associated !0\n!0 = !{ptr @a}\n"
    assert set(link(text + "@c = internal global i32 0", gc=True).symbols) == {"a", "b"}


def archive_of(write, *texts):
    members = [write(f"member{i}.ll", text) for i, text in enumerate(texts)]
    path = members[0].parent / "lib.a"
    run_tool("ar", "rc", path, *members)
    return path


@pytest.mark.parametrize("engine", ["text", "llvm"])
def test_an_archive_that_gives_up_nothing_links_to_an_empty_module(write, engine):
    archive = archive_of(write, "@unused = global i8 0")
    assert not driver.link([archive], Options(engine=engine, roots=["main"])).symbols


@pytest.mark.parametrize("flag", ["only_needed", "internalize"])
def test_every_member_of_a_first_archive_counts_as_the_first_input(write, flag):
    linked = irlink.link(
        [archive_of(write, "@a = global i8 0", "@b = global i8 0")], **{flag: True}
    )
    assert [symbol.linkage for symbol in linked.symbols.values()] == ["external", "external"]


def test_an_override_archive_gives_up_the_members_that_replace_something(write):
    program = b"""define i32 @f() { ret i32 1 }
    define i32 @main() { %r = call i32 @f() ret i32 %r }"""
    overrides = archive_of(write, "define i32 @f() { ret i32 2 }", "@unused = global i8 0")
    linked = irlink.link([program], override=[overrides])
    assert exit_status(linked) == 2
    assert "unused" not in linked.symbols


def test_a_types_new_name_may_be_that_of_a_value(link):
    second = "%a = type { i64 }\ndefine i64 @g(%a %a) {\n  %a.m1 = extractvalue %a %a, 0\n  ret i64 %a.m1\n}"  # noqa: E501
    assert link("%a = type { i32 }\n@v = global %a zeroinitializer", second).function("g")


@pytest.mark.parametrize("spelling", ["a.m1", '"a.m1"', '"a\\2Em1"'])
def test_a_types_new_name_may_be_that_of_a_value_or_a_label_in_any_spelling(link, spelling):
    first = "%a = type { i32 }\n@v = global %a zeroinitializer"
    start = "%a = type { i64 }\ndefine i64 @g(%a %a) {\n"
    value = f"  %{spelling} = extractvalue %a %a, 0\n  ret i64 %{spelling}\n}}"
    label = f"{spelling}:\n  %x = extractvalue %a %a, 0\n  ret i64 %x\n}}"
    assert link(first, start + value).function("g") and link(first, start + label).function("g")


@pytest.mark.parametrize("name", ['"x"', '"\\78"'])
def test_a_new_name_does_not_run_into_the_word_after_a_quote(link, name):
    def module(function, type_, value, more):
        return (
            f"%{name}=type{{{type_}}}@z=internal global%{name}zeroinitializer "
            f"@{name}=internal global i32 {value} define i32@{function}(){{%more={more}"
            f"%v=load i32,ptr inttoptr(i64 ptrtoint(ptr@{name}to i64)to ptr)"
            "%sum=add i32%v,%more ret i32%sum}"
        )

    main = module("main", "i8", 2, "call i32@other()") + "declare i32@other()"
    assert exit_status(link(module("other", "i16", 1, "add i32 0,0"), main)) == 3


def test_nor_does_that_of_a_type_whose_new_name_is_taken_by_a_value(link):
    first = "%a = type { i32 }\n@v = global %a zeroinitializer"
    second = '%a = type { i64 }\n@w = global %"a"zeroinitializer\n'
    second += "define i64 @g() {\n  %a.m1 = load i64, ptr @w\n  ret i64 %a.m1\n}"
    main = "declare i64 @g()\ndefine i32 @main() {\n  %x = call i64 @g()\n"
    main += "  %y = trunc i64 %x to i32\n  %z = add i32 %y, 3\n  ret i32 %z\n}"
    assert exit_status(link(first, second, main)) == 3


def test_a_cast_does_not_run_into_the_word_before_a_sigil(link):
    caller = "declare i32@f(i8*)define i32@main(){%x=call i32@f(i8*null)ret i32%x}"
    assert exit_status(link(caller, "define i32@f(i32*%p){ret i32 7}")) == 7


def test_clashing_locals_are_renamed_however_their_names_begin(link):
    names = [f"{letter}_long_enough.{i}" for i, letter in enumerate("abcdefghijklmnopqrstuvwxyz$.")]
    names += [".", "-1", '"1a"', "0"]

    def module(function, value, more):
        lines = [f"@{name} = internal global i32 {value}" for name in names]
        lines += [f"define i32 @{function}() {{", f"  %s0 = {more}"]
        for i, name in enumerate(names):
            lines += [f"  %v{i} = load i32, ptr @{name}", f"  %s{i + 1} = add i32 %s{i}, %v{i}"]
        return "\n".join([*lines, f"  ret i32 %s{len(names)}", "}", ""])

    main = module("main", 2, "call i32 @other()") + "declare i32 @other()"
    assert exit_status(link(module("other", 1, "add i32 0, 0"), main)) == 3 * len(names)


@pytest.mark.parametrize("before_brace", ["\n", " ", "", " ; why\n", "\n\n"])
def test_a_use_list_order_in_a_body_does_not_outlive_its_uses(link, before_brace):
    def user(name, order=""):
        return (
            f"define void @{name}() {{\n  store i8 0, ptr @g\n  store i8 1, ptr @g\n  ret void\n"
            f"{order}}}\n"
        )

    first = "@g = global i8 0\n" + user("a")
    second = "@g = external global i8\n" + user(
        "b", f"  uselistorder ptr @g, {{ 1, 0 }}{before_brace}"
    )
    assert link(first, second + "declare void @c()\n").function("b")


@pytest.mark.parametrize("gap", ["\n", " " * 3000, " ; !dbg !0 {\n"])
def test_the_end_of_a_header_counts_however_far_it_is_from_the_name(link, gap):
    def module(value):
        return (
            f"$c = comdat any\n@v = weak global i32 {value}, comdat($c)\n"
            f"define i32 @main(){gap}comdat($c) {{\n  ret i32 {value}\n}}\ndeclare void @d()\n"
        )

    assert exit_status(link(module(1), module(2))) == 1


@pytest.mark.parametrize("metadata", ["!note !{ptr @g}", "!note !0", "!a !0 !b !{ptr @g}"])
def test_a_declarations_metadata_may_name_a_global_before_its_own_name(link, metadata):
    first = f"@g = global i32 0\n!0 = !{{}}\ndeclare {metadata} i32 @main()\n"
    assert exit_status(link(first, "define i32 @main() {\n  ret i32 7\n}\n")) == 7
