"""What a newcomer writes first either does what it says, or is refused with the reason."""

import pytest

import irlink
from helpers.tools import compile_to_ir, run_tool
from irlink import analysis
from irlink.ir import Builder, Constant

SOURCE = """\
@bias = global i32 0

define internal fastcc i32 @old(i32 %x) {
  ret i32 %x
}

define i32 @new(i32 %x) {
  %y = add i32 %x, 100
  ret i32 %y
}

define i32 @onward(i32 %x) {
  %y = musttail call i32 @new(i32 %x)
  ret i32 %y
}

define i32 @main(i32 %count) {
  %product = mul nsw i32 %count, 6
  %called = call fastcc i32 @old(i32 %product)
  %bias = load i32, ptr @bias
  %sum = add i32 %called, %bias
  ret i32 %sum
}
"""


def edited(statement):
    module = irlink.parse(SOURCE)
    main = module.function("main")
    product, call, *_ = main.instructions()
    names = {"module": module, "main": main, "product": product, "call": call, "analysis": analysis}
    names |= {"old": module.function("old"), "new": module.function("new")}
    exec(statement, {"Builder": Builder, "Constant": Constant, "at": Builder.before(call), **names})
    return module


def status(module):
    """Optimised, so that a call that LLVM takes for undefined shows."""
    text = run_tool("opt-22", "-O1", "-S", input=str(module)).stdout
    done = run_tool("lli-22", "-", input=text, check=False)
    assert not done.stderr
    return done.returncode


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("product.opcode = 'xor'", 7),
        ("product.operands[1] = 9", 9),
        ("product.operands[1] = Constant('i32', 9)", 9),
        ("product.replace_all_uses_with(3)", 3),
        ("product.flags = 'nuw nsw'", 6),
        ("call.arguments[0] = at.add(product, 1, flags='nsw')", 7),
        ("call.arguments[0] = at.resize(at.resize(product, 'i32'), 'i32')", 6),
        ("call.arguments[0] = at.resize(at.resize(product, 'i2'), 'i32')", 2),
        ("call.arguments[0] = at.resize(at.resize(product, 'i2'), 'i32', signed=True)", 254),
        ("call.arguments[0] = module.layout.size('{ i8, [3 x i32] }')", 16),
        ("call.arguments[0] = len(main.calls(old)) + len(module.users(old))", 2),
        ("call.callee = new", 106),
        ("call.operands[0] = new", 106),
        ("old.replace_all_uses_with(new); module.remove('old')", 106),
        ("module.symbols['bias'].initializer = 5", 11),
        ("call.callee = new.clone(); module.remove(module.function('onward'), new)", 106),
        ("module.symbols['bias'].initializer = Constant.integer(4, 'i32')", 10),
        ("main.name = 'gone'; new.name = 'main'", 101),
        ("module.rename({main: 'gone', new: 'main'})", 101),
    ],
)
def test_an_edit_does_what_it_says(statement, expected):
    assert status(edited(statement)) == expected


def test_linkage_can_be_set():
    assert "define internal i32 @new" in str(edited("new.linkage = 'internal'"))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("product.opcode = 'load'", "a 'mul' can't become a 'load'"),
        ("call.callee = module.declare('declare void @f(i64)')", "this call is of 'i32 .i32.'"),
        ("old.replace_all_uses_with(module.declare('declare void @f()'))", "this call is of"),
        ("call.operands[0] = module.declare('declare void @f()')", "this call is of"),
        ("module.function('@new')", "write 'new'"),
        ("main.calls('@old')", "write 'old'"),
        ("module.rename({'@old': 'older'})", "write 'old'"),
        ("old.name = ''", "empty name"),
        ("old.linkage = 'static'", "is no linkage"),
        ("module.add('')", "nothing to add"),
        ("call.arguments[1]", "has 1 of these"),
        ("call.insert_before(product)", "move_before moves"),
        ("call.move_before(main.blocks[0])", "a block's terminator"),
        ("analysis.call_graph(main)", "takes a Module"),
        ("analysis.loops(module)", "takes a Function"),
        ("main.instructions('laod')", "did you mean 'load'"),
        ("main.instructions(['load', 'store'])", "a string of its own"),
        ("at.call('new', 1)", "globals by name"),
        ("Builder.before(main.blocks[0])", "takes one Instruction"),
        ("Builder.at_start(main)", "takes one Block"),
        ("Builder.after(module.function('onward').calls()[0])", "after a 'musttail' call"),
        ("at.icmp('eq', module.symbols['bias'], 0)", "Constant.zero"),
        ("module.declare('void @f(i32)')", "write it as in IR"),
        ("module.add_variable('count', 0)", "is a Constant or a global"),
        ("module.declare('declare void @f()').clone()", "only declared"),
    ],
)
def test_a_mistake_is_named(statement, message):
    with pytest.raises((irlink.Error, IndexError, TypeError), match=message):
        edited(statement)


def test_a_clone_has_its_own_debug_info(write, tmp_path):
    source = """
        int twice(int x) { int sum = x; { int more = x; sum += more; } return sum; }
        int jumps(int x) { static void *to[] = {&&a, &&b}; goto *to[x]; a: return 1; b: return 2; }
        int main(void) { return twice(4); }
    """
    module = irlink.read(compile_to_ir(write("twice.c", source), tmp_path, "-g"))
    clone = module.function("twice").clone("thrice")
    (addition,) = clone.instructions("add")
    addition.opcode = "mul"
    module.function("main").calls()[0].callee = clone
    module.verify()
    assert status(module) == 16
    with pytest.raises(irlink.Error, match="address of a block"):
        module.function("jumps").clone()
