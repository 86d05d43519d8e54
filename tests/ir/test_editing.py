"""Edits through the model. LLVM says whether each result is valid, and what it computes."""

import pytest

import irlink
from helpers.tools import CASES, compile_to_ir, execute, run_tool
from irlink.ir import Builder, Constant, control_flow

NUMBERED = """\
define i32 @twice(i32) {
  add i32 %0, %0
  ret i32 %2
}

define i32 @main(i32 %0, ptr %1) {
  %3 = mul i32 %0, 5
  %4 = freeze i32 %3
  call i32 @twice(i32 %4)
  switch i32 %0, label %6 [ i32 1, label %8
                            i32 2, label %8 ]

6:                                                ; preds = %2
  %7 = add i32 %5, 100
  br label %8

8:                                                ; preds = %6, %2, %2
  %9 = phi i32 [ %5, %2 ], [ %7, %6 ], [ %5, %2 ]
  ret i32 %9
}
"""


def status(module, *arguments):
    module.verify()
    done = run_tool("lli-22", "-", *arguments, input=str(module), check=False)
    assert not done.stderr
    return done.returncode


def only(function, opcode):
    (found,) = function.instructions(opcode)
    return found


@pytest.fixture
def module():
    return irlink.parse(NUMBERED)


@pytest.fixture
def main(module):
    return module.function("main")


def test_setting_an_operand_patches_its_span_alone():
    text = 'define void @f(ptr %p, ptr %q) {\n  store i32  1 , ; one\n ptr %"p"\n  ret void\n}\n'
    module = irlink.parse(text)
    function = module.function("f")
    store = only(function, "store")
    assert store.pointer is function.arguments[0] and store.value == Constant.integer(1, 32)
    store.value = Constant.integer(-2, 64)
    store.pointer = function.arguments[1]
    assert str(module) == text.replace("i32  1", "i64  -2").replace('%"p"', "%q")


def test_numbers_follow_removals_and_insertions(module, main):
    freeze = only(main, "freeze")
    freeze.replace_all_uses_with(freeze.operands[0])
    freeze.remove()
    call = only(main, "call")
    call.insert_before("call i32 @twice(i32 0)")
    added = call.insert_before("call i32 @twice(i32 3)")
    call.arguments[0] = Builder.before(call).add(added, call.arguments[0])
    assert (status(module), status(module, "a", "b")) == (22, 142)
    # LLVM 17 and older allow no gap in the numbers.
    run_tool("llvm-as-15", "-o", "/dev/null", input=str(module))


def test_a_use_of_a_removed_number_is_not_given_to_its_neighbour(module, main):
    only(main, "freeze").remove()
    with pytest.raises(irlink.Error, match="'%4', which is not defined"):
        list(only(main, "call").operands)
    with pytest.raises(irlink.Error, match=r"undefined value '%removed\.4'"):
        module.verify()


def test_a_replacement_that_uses_the_old_value_keeps_that_use(module, main):
    product = only(main, "mul")
    builder = Builder.after(product)
    product.replace_all_uses_with(builder.add(builder.shl(product, 1), product))
    assert status(module) == 30


def test_an_instruction_may_be_replaced_by_text_with_its_name(module, main):
    old = only(main, "mul")
    new = old.insert_before("%3 = mul i32 %0, 7")
    old.remove()
    assert new.users == [only(main, "freeze")] and status(module) == 14


def test_blocks_may_be_edited_as_lists(module, main):
    entry = main.blocks[0]
    only(main, "call").arguments[0] = only(main, "mul")
    entry.instructions[:] = [i for i in entry.instructions if i.opcode != "freeze"]
    assert only(main, "mul").users == [only(main, "call")] and status(module) == 10


def test_edges(module, main):
    entry, middle, last = main.blocks
    assert entry.successors == [middle, last, last]
    assert last.predecessors == [entry, entry, middle]
    between = main.split_edge(entry, last)
    assert [source for _, source in last.phis[0].incoming] == [between, middle]
    rest = middle.split_before(middle.terminator)
    assert set(last.predecessors) == {between, rest}
    assert (status(module), status(module, "a", "b")) == (10, 130)
    control_flow.join_blocks(middle, rest)
    entry.terminator.operands[1] = between
    main.remove_unreachable_blocks()
    assert middle.is_removed and status(module, "a", "b") == 30


def test_names_flags_and_predicates(module, main):
    main.arguments[0].name, only(main, "mul").name, main.blocks[0].name = "count", "count", "start"
    product = only(main, "mul")
    product.flags |= {"nsw", "nuw"}
    assert product.text == "%count.1 = mul nsw nuw i32 %count, 5"
    test = Builder.after(product).icmp("eq", product, 5)
    test.predicate = "ne"
    only(main, "call").arguments[0] = Builder.after(test).select(test, product, 21)
    assert status(module) == 42
    for function in module.definitions:
        function.name_values()
    assert status(module) == 42 and "%0" not in str(module)


def test_all_edges_of_real_code_can_be_split(tmp_path):
    source = tmp_path / "edges.cpp"
    source.write_text("""
        #include <cstdio>
        struct Guard { int n; ~Guard() { std::printf("~%d\\n", n); } };
        __attribute__((noinline)) int risky(int n) { if (n % 3 == 0) throw n; return n; }
        int jump(int n) {
          static void *places[] = {&&even, &&odd};
          again: if (n < 0) return n;
          goto *places[n & 1];
          even: std::puts("even"); n -= 3; goto again;
          odd: std::puts("odd"); n -= 1; goto again;
        }
        int main(int argc, char **) {
          for (int i = argc; i < 6; i++) {
            try { Guard g{i}; std::printf("%d\\n", risky(i) + risky(i + 1) + jump(i)); }
            catch (int n) { std::printf("caught %d\\n", n); }
          }
        }""")
    for flags in (["-O0", "-g"], ["-O2", "-g"]):
        path = compile_to_ir(source, tmp_path, *flags)
        module = irlink.read(path)
        puts = module.declare("declare i32 @puts(ptr)")
        for function in module.definitions:
            for block in list(function.blocks):
                for predecessor in set(block.predecessors):
                    function.split_edge(predecessor, block)
            for invoke in function.instructions("invoke"):
                Builder.after(invoke).freeze(puts)
        module.write(tmp_path / "split.bc")
        outputs = []
        for program in (path, tmp_path / "split.bc"):
            run_tool("clang++-22", "-w", program, "-o", tmp_path / "program")
            outputs.append(execute(tmp_path / "program", check=True).stdout)
        assert outputs[0] == outputs[1] and "caught 3" in outputs[0]


def test_handles_outlive_a_rename_and_refuse_edits_once_they_are_dead(module, main):
    call = only(main, "call")
    module.rename({"twice": "double"})
    call.insert_before("fence seq_cst")
    assert "fence seq_cst\n  call i32 @double(" in str(module)
    product = only(main, "mul")
    product.remove()
    for edit in (product.remove, lambda: call.arguments.__setitem__(0, product)):
        with pytest.raises(irlink.Error, match="no longer in the module"):
            edit()
    main.text = main.text
    with pytest.raises(irlink.Error, match="no longer in the module"):
        call.insert_before("fence seq_cst")
    module.replace_text(NUMBERED)
    with pytest.raises(irlink.Error, match="no longer in the module"):
        main.add_attributes("cold")


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (lambda module: Constant.integer(1, 64), "has the type 'i64', where 'i32' is needed"),
        (lambda module: module.function("twice").arguments[0], "is not in the function 'main'"),
        (lambda module: "7", "'7' is not a value"),
        (lambda module: 7.5, "7.5 is not a value of the type 'i32'"),
    ],
)
def test_an_argument_that_does_not_fit_is_refused(module, main, value, message):
    with pytest.raises(irlink.Error, match=message):
        only(main, "call").arguments[0] = value(module)


def test_globals_know_their_users(module, main):
    twice = module.function("twice")
    table = module.add_variable("table", twice)
    assert twice.users == [only(main, "call")] and module.users("twice") == [main, table]
    other = module.add("define i32 @other(i32 %x) {\n  ret i32 %x\n}")
    twice.replace_all_uses_with(other)
    assert table.initializer is other and module.users("twice") == [] and status(module) == 5


def test_declare_never_gives_a_symbol_of_another_type(module):
    with pytest.raises(irlink.Error, match="the module has it as 'i32 \\(i32\\)'"):
        module.declare("declare void @twice()")
    twice = module.function("twice")
    assert module.declare("declare i32 @twice(i32)") is twice
    twice.update(binding=twice.binding.with_linkage("internal"))
    assert not module.declare("declare void @twice()").is_definition
    assert twice.name == "twice.1" and status(module) == 10


def test_debug_info_follows_edits(tmp_path):
    source = tmp_path / "debug.c"
    source.write_text("void hook(void) {}\nint f(int x) { int y = x * 3; return y + x; }")
    module = irlink.read(compile_to_ir(source, tmp_path, "-O0", "-g"))
    function = module.function("f")
    for instruction in function.instructions("alloca", "load"):
        instruction.insert_before("call void @hook()")
    slot = function.instructions("alloca")[1]
    for user in slot.users:
        if user.opcode == "load":
            user.replace_all_uses_with(function.arguments[0])
        user.remove()
    slot.remove()
    assert run_tool("llvm-as-22", "-o", "/dev/null", input=str(module)).stderr == ""
    assert "#dbg_declare(ptr undef" in str(module)


def test_use_list_orders_go_once_the_uses_change():
    module = irlink.parse(
        "define i32 @f(i32 %x) {\n  %a = add i32 %x, %x\n  ret i32 %a\n"
        "  uselistorder i32 %x, { 1, 0 }\n}\n"
    )
    function = module.function("f")
    Builder.at_end(function.blocks[0]).freeze(function.arguments[0])
    module.verify()


def test_the_builder_writes_typed_pointers_where_the_module_has_them():
    module = irlink.read(CASES / "model" / "typed.ll")
    function = module.function("walk")
    check = module.declare("declare void @check(ptr, i64)")
    fill = module.declare("declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)")
    builder = Builder.before(only(function, "store"))
    slot = builder.alloca("{ i8, ptr }")
    builder.call(check, function.arguments[0], 8)
    builder.call(check, Constant.zero("ptr"), 0)
    builder.call(fill, slot, 0, 16, False)
    field = builder.getelementptr("{ i8, ptr }", slot, 0, 1, flags=["inbounds"])
    builder.store(builder.load("i64", field), function.arguments[0])
    builder.call(function.arguments[2], type="void ()")
    assert run_tool("llvm-as-14", "-o", "/dev/null", input=str(module)).stderr == ""


def test_the_builder_makes_a_function():
    module = irlink.parse("define internal fastcc i8 @low(i8 signext %x) {\n  ret i8 %x\n}\n")
    main = module.add("define i32 @main(i32 %n) {\n  unreachable\n}")
    entry, loop, done = main.blocks[0], main.add_block("loop"), main.add_block("done")
    entry.terminator.remove()
    Builder.at_end(entry).br(loop)
    builder = Builder.at_end(loop)
    total = builder.phi("double")
    more = builder.fmul(total, 1.5)
    total.incoming = [(Constant.floating(0.1), entry), (more, loop)]
    builder.cond_br(builder.fcmp("olt", more, 40), loop, done)
    builder = Builder.at_end(done)
    pair = builder.insertvalue(Constant.poison("{ i8, i1 }"), builder.fptosi(more, "i8"), 0)
    low = builder.call(module.function("low"), builder.extractvalue(pair, 0))
    builder.ret(builder.sext(low, "i32"))
    assert "call fastcc i8 @low(i8 signext" in low.text
    assert status(module) == int(0.1 * 1.5**15)


def test_a_call_in_a_funclet_names_it():
    module = irlink.read(CASES / "model" / "opcodes.ll")
    plain, function = module.function("plain"), module.function("funclets")
    inside = Builder.before(only(function, "catchret")).call(plain)
    outside = Builder.before(only(function, "ret")).call(plain)
    assert (inside.operands[1:], outside.operands[1:]) == ([only(function, "catchpad")], [])
    module.verify()


@pytest.mark.parametrize(
    ("type_", "text", "value"),
    [
        ("i8", "255", -1),
        ("i1", "true", 1),
        ("i32", "s0xFF", -1),
        ("i32", "u0xFF", 255),
        ("float", "0x3FB99999A0000000", 0.10000000149011612),
        ("half", "0xH3C00", 1.0),
        ("bfloat", "0xRC000", -2.0),
        ("double", "0x7FF8000000000000", None),
        ("i64", "ptrtoint (ptr @g to i64)", None),
    ],
)
def test_a_constants_value(type_, text, value):
    assert Constant(type_, text).value == value


def test_constants_print_as_llvm_prints_them():
    made = [
        Constant.floating(0.1, "float"),
        Constant.floating(-0.0),
        Constant.floating(1e300, "float"),
        Constant.integer(255, 8),
        Constant.string('a"\n\u00e9'),
    ]
    text = "".join(f"@g{n} = global {c.type} {c}\n" for n, c in enumerate(made))
    assert text in run_tool("opt-22", "-S", input=text).stdout
    assert Constant.floating(-0.0) != Constant.floating(0.0)


@pytest.mark.parametrize("second", ["%b10", '%"b10"'])
def test_an_edge_is_split_apart_from_those_whose_labels_begin_alike(second):
    module = irlink.parse(f"""
        define i32 @main(i32 %b, ptr %argv) {{
        b1.entry:
          switch i32 %b, label %b1 [ i32 1, label {second}
                                     i32 2, label %b10 ]
        b10:
          br label %b1
        b1:
          %r = phi i32 [ 7, %b1.entry ], [ 9, {second} ]
          ret i32 %r
        }}""")
    entry, b10, b1 = module.function("main").blocks
    assert b10.predecessors == [entry, entry]
    for source, target in ((entry, b1), (entry, b10), (b10, b1)):
        between = entry.function.split_edge(source, target)
        assert between.successors == [target]
        assert source not in target.predecessors
    assert [status(module, *"ab"[:count]) for count in range(3)] == [9, 9, 7]


@pytest.mark.parametrize("attach", ["builder", "text", "operand"])
def test_a_block_that_joins_a_funclet_later_keeps_its_calls(attach):
    module = irlink.read(CASES / "model" / "opcodes.ll")
    report, function = module.declare("declare void @report(i32)"), module.function("funclets")
    leave = only(function, "catchret")
    head, side = leave.block, function.add_block("side")
    rest = head.split_before(leave)
    Builder.at_end(side).call(report, 1)
    side.append('call void @report(i32 2) [ "mine"(i32 0) ]')
    Builder.at_end(side).br(rest)
    if attach == "operand":
        head.terminator.operands[0] = side
    else:
        head.terminator.remove()
        Builder.at_end(head).br(side) if attach == "builder" else head.append(f"br label {side}")
    leave.insert_before("call void @report(i32 3)")
    pad = only(function, "catchpad")
    assert [pad in call.operands for call in function.calls("report")] == [True] * 3
    module.verify()


@pytest.mark.parametrize("label", ["%case{}", '%"case {}"'])
def test_a_long_switch_and_phi_take_edits_of_every_kind_in_turn(label):
    labels = [label.format(number) for number in range(200)]
    cases = " ".join(f"i32 {n}, label {labels[n // 2]}" for n in range(400))
    blocks = "\n".join(f"{each[1:]}: br label %end" for each in labels)
    entries = ", ".join(f"[ {n}, {each} ]" for n, each in enumerate(labels[1:], 1))
    module = irlink.parse(f"""define i32 @main(i32 %count) {{
        %x = add i32 %count, 0
        switch i32 %x, label %end [ {cases} ]
        {blocks}
        end: %r = phi i32 [ 0, %0 ], [ %x, {labels[0]} ], {entries}
        ret i32 %r }}""")
    function = module.function("main")
    x, switch, *_, phi, _ = function.instructions()
    x.replace_all_uses_with(85)
    x.remove()
    for source in list(function.blocks):
        for place, target in enumerate(dict.fromkeys(source.successors)):
            between = function.split_edge(source, target)
            is_case = source is switch.block and target is not phi.block
            assert between.predecessors == [source] * (2 if is_case else 1)
            if place % 50 == 1:
                between.name = "renamed"
                assert between in switch.operands and target not in switch.operands
    assert all(block.name.startswith("edge") for _, block in phi.incoming)
    assert run_tool("lli-22", "-", input=str(module), check=False).returncode == 42


COMPUTED_GOTO = """\
define i32 @main(i32 %0) {
  %2 = icmp eq i32 %0, 1
  %3 = select i1 %2, ptr blockaddress(@main, %4), ptr blockaddress(@main, %5)
  indirectbr ptr %3, [label %4, label %5]
4:
  br label %5
5:
  %6 = phi i32 [ 7, %1 ], [ 9, %4 ]
  ret i32 %6
}
"""


def rebuild(old, new):
    old.replace_all_uses_with(new)
    old.remove()


def rename_by_text(phi):
    phi.text = phi.text.replace("%6", "%x")
    phi.next.text = "ret i32 %x"


@pytest.mark.parametrize(
    "edit",
    [
        lambda select, phi: select.block.split_before(select),
        lambda select, phi: select.insert_before(select.text.partition("= ")[2]),
        lambda select, phi: rebuild(phi, phi.insert_before(phi.text.partition("= ")[2])),
        lambda select, phi: rename_by_text(phi),
    ],
)
def test_an_edit_follows_the_addressed_blocks_that_it_causes_to_be_named(edit):
    module = irlink.parse(COMPUTED_GOTO)
    edit(*module.function("main").instructions("select", "phi"))
    assert (status(module), status(module, "more")) == (9, 7)
