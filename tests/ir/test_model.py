import pytest

import irlink
from helpers.tools import run_tool
from irlink.ir.data_layout import X86_64, DataLayout
from irlink.ir.syntax import lexer
from irlink.ir.syntax.attributes import Attributes
from irlink.ir.syntax.cursor import parse_type
from irlink.llvm import judge

PRINTED = """\
%pair = type { i32, ptr }
@count = internal global i32 0, align 4
@"odd name" = alias i32, ptr @count
declare i32 @puts(ptr) #0
define i32 @f(i32 %x) {
entry:
  %y = add i32 %x, 1
  br label %done
done:
  ret i32 %y
}
attributes #0 = { nounwind "key"="value" }
!named = !{!0}
!0 = !{!"text"}
"""
DECOYS = """\
; define void @in_comment() { "
/* declare void @in_block() ; */ @text = constant [28 x i8] c"define void @in_string() { ;"
define { i32, i32 } @f({ i32, i32 } %s) prefix { i8 } { i8 1 } !note !{} { ret { i32, i32 } %s } @g = global { i8 } { i8 1
}
"""  # noqa: E501


def outline(module):
    return [
        (name, symbol.linkage, [i.opcode for i in getattr(symbol, "instructions", list)()])
        for name, symbol in module.symbols.items()
    ]


@pytest.mark.parametrize("separator", [" ", "\n", "\n\n\t", ' ; a "comment\n', "/* } */"])
def test_layout_carries_no_meaning(separator):
    text = separator.join(lexer.tokenize(PRINTED))
    module = irlink.parse(text)
    assert outline(module) == outline(irlink.parse(PRINTED))
    assert module.function("puts").attributes.value('"key"') == "value"
    assert str(module) == text


def test_strings_comments_and_braces_in_headers_do_not_mislead():
    module = irlink.parse(DECOYS)
    assert list(module.symbols) == ["text", "f", "g"]
    assert [i.text for i in module.function("f").instructions()] == ["ret { i32, i32 } %s"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.rstrip(b"\n"),
        lambda data: data.replace(b"caf\\E9", b"caf\xe9"),
        lambda data: data.replace(b"\\00", b"\0"),
    ],
    ids=["byte-order mark", "CRLF", "no final newline", "stray bytes", "NUL"],
)
def test_a_file_saved_another_way_links_as_the_clean_one(write, damage):
    clean = PRINTED.encode() + b'@s = constant [5 x i8] c"caf\\E9\\00" ; caf\\E9\n'
    path = write("saved.ll", damage(clean))
    assert bytes(irlink.read(path)) == damage(clean)
    assert bytes(irlink.optimize(path, "device-call")) == clean
    other = irlink.parse("@other = global i8 0")
    assert str(irlink.link([path, other])) == str(irlink.link([clean, other]))


def test_an_edit_changes_only_what_it_touches():
    module = irlink.parse(PRINTED)
    add = module.function("f").instructions("add")[0]
    add.insert_before("call i32 @puts(ptr null)")
    module.symbols["count"].update(initializer="7")
    assert str(module) == PRINTED.replace("i32 0, align", "i32 7, align").replace(
        "  %y =", "  call i32 @puts(ptr null)\n  %y ="
    )


def test_changing_attributes_leaves_a_shared_group_alone():
    module = irlink.parse("declare void @a() #0\ndeclare void @b() #0\nattributes #0 = { cold }\n")
    module.function("a").add_attributes("nounwind")
    judge.verify(module)
    assert module.function("a").attributes == ("cold", "nounwind")
    assert module.function("b").attributes == ("cold",)


def test_renaming_a_global_spares_strings_and_keeps_its_comdat():
    module = irlink.parse(
        '$a = comdat any\n@a = global [2 x i8] c"@a", comdat\n@use = global ptr @"a"\n'
    )
    module.rename({"a": "b"})
    assert str(module) == (
        '$a = comdat any\n@b = global [2 x i8] c"@a", comdat($a)\n@use = global ptr @b\n'
    )


def test_naming_values_tells_them_from_numbered_types():
    module = irlink.parse(
        "%0 = type { i32 }\n%1 = type { i8 }\n"
        "define %0 @f(ptr) {\n  alloca %1\n  %3 = load %0, ptr %0\n  ret %0 %3\n}\n"
    )
    module.function("f").name_values()
    judge.verify(module)
    assert "%v3 = load %0, ptr %v0" in str(module)


@pytest.mark.parametrize("layout", [X86_64, "", "e-p:32:32-i64:32-f80:32-v128:64-a:32"])
def test_sizes_are_llvms(layout):
    types = ["i1", "i37", "i128", "x86_fp80", "<3 x float>", "<8 x i1>", "[3 x ptr]", "{}"]
    types += ["{ i8, i64, i8 }", "<{ i8, i64 }>", "{ i8, { half, <4 x i32> } }", "{ i8, i8 }"]
    text = f'target datalayout = "{layout}"\n' + "".join(
        f"define i64 @f{i}() {{ ret i64 ptrtoint (ptr getelementptr ({t}, ptr null, i32 1) to i64) }}\n"  # noqa: E501
        for i, t in enumerate(types)
    )
    folded = run_tool("opt-22", "-S", "-passes=instcombine", input=text).stdout
    sizes = [int(line.split()[-1]) for line in folded.splitlines() if "ret i64" in line]
    assert [DataLayout(layout).size(parse_type(t)) for t in types] == sizes


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("@a = global i32 0\n@b = global i32 oops\n", 2, "expected value"),
        ("define i32 @f() {\n  %a = add i32 1, 1\n  ret void\n}\n", 3, "doesn't match"),
        (
            "define void @f() {\n  %a = add i8 %b, 1\n  %b = add i8 1, 1\n  ret void\n}",
            3,
            "dominate",
        ),
        ("\n\n@g = common global i32 1\n", 3, "zero initializer"),
        ("hello\n", 1, "top-level entity"),
    ],
)
def test_invalid_text_is_refused_with_its_line(text, line, words):
    with pytest.raises(irlink.Error, match=words) as caught:
        irlink.parse(text, "bad.ll")
    assert caught.value.diagnostics[0].location[:2] == ("bad.ll", line)


@pytest.mark.parametrize(
    "text", ["define void @f() {\n", "define void @f() {\nret void\n}\njunk\ndeclare void @g()"]
)
def test_text_that_cannot_be_indexed_is_refused_even_unverified(text):
    with pytest.raises(irlink.Error, match=r"<string>:1:"):
        irlink.parse(text, verify=False)


def test_a_thinlto_summary_is_kept_by_the_model_and_left_out_of_a_link():
    text = '^0 = module: (path: "a", hash: (0, 0, 0, 0, 0))\n!0 = !DIFile(filename: "a", directory: "")\n'  # noqa: E501
    module = irlink.parse(text)
    assert str(module) == text
    assert "^0" not in str(irlink.link([module], verify_output=True))


def test_a_symbol_is_not_its_own_user_whatever_stands_before_its_name():
    module = irlink.parse("declare void ; @x\n @f()\n@g = global ptr @g")
    assert module.users("f") == [] and module.users("g") == [module.symbols["g"]]


def test_removing_an_entity_keeps_its_neighbours_apart():
    module = irlink.parse("@g = external global i32 declare void @gone()declare void @f()")
    module.remove(module.symbols["gone"])
    assert list(irlink.parse(str(module)).symbols) == ["g", "f"]


def test_an_edit_does_not_run_into_what_follows_with_no_space():
    text = "declare void @g()attributes #0={cold}define void @f(){call void @g()ret void}"
    module = irlink.parse(text)
    (call,) = module.function("f").calls()
    assert str(module) == text
    call.call = call.call._replace(attributes=Attributes(["nounwind"]))
    module.function("g").update(attributes=Attributes(["nounwind"]))
    judge.verify(module)


def test_a_quoted_label_or_a_debug_record_needs_no_space_before_it():
    record = "#dbg_value(i8%x,!0,!DIExpression(),!1)"
    text = f'define i8@f(i8%x){{br label%b"a":br label%b b:%y=add i8%x,%x{record}ret i8%y}}'
    text += "!0=!{}!1=!{}"
    blocks = irlink.parse(text).function("f").blocks
    opcodes = [[each.opcode for each in block.instructions] for block in blocks]
    assert opcodes == [["br"], ["br"], ["add", "#dbg_value", "ret"]]


@pytest.mark.parametrize("padding", ["", " " * 3000])
def test_a_new_operand_does_not_run_into_its_type(padding):
    text = (
        f'define i32@f(i8%"a b",i32%x){{%y=zext i8%"a b"to{padding} i32%z=add i32%x,%y ret i32%z}}'
    )
    module = irlink.parse(text)
    function = module.function("f")
    widening, addition, _ = function.blocks[0].instructions
    function.arguments[0].replace_all_uses_with(3)
    addition.operands[0] = 5
    assert (widening.text.split(), addition.text) == (
        ["%y=zext", "i8", "3", "to", "i32"],
        "%z=add i32 5,%y",
    )
    judge.verify(module)


def test_a_bracket_in_a_comment_is_no_part_of_an_attributes_value():
    module = irlink.parse("declare void @f(ptr byval ; (i8\n(i64))")
    assert module.function("f").header.parameters[0].attributes.value("byval") == "i64"
