"""Copies of code, which LLVM must accept."""

import pytest

import irlink
from irlink.ir import Constant
from irlink.ir.cloning import copy_blocks, copy_instructions, replace_values

SOURCE = """%0 = type { i32 }
define i32 @count(i32) {
  alloca %0
  br label %3
  phi i32 [0, %1], [%5, %3]
  add i32 %4, 1
  icmp ult i32 %5, %0
  br i1 %6, label %3, label %7
  ret i32 %5
}
define i32 @other(i32) {
  add i32 %0, 2
  mul i32 %2, %2
  ret i32 %3
}"""


def test_numbered_blocks_are_copied_into_another_function():
    module = irlink.parse(SOURCE)
    count, other = module.functions
    before, (_, product, end) = count.text, other.instructions()
    copies = copy_blocks(count.blocks, other.blocks[0], {count.arguments[0]: product})
    end.text = f"br label {copies[count.blocks[0]]}"
    module.verify()
    (phi,), (test,) = count.instructions("phi"), count.instructions("icmp")
    assert copies[phi].incoming == [(copies.get(v, v), copies[block]) for v, block in phi.incoming]
    assert copies[test].operands[1] is product
    assert count.text == before


def test_a_value_of_another_function_needs_a_stand_in():
    count, other = irlink.parse(SOURCE).functions
    with pytest.raises(irlink.Error, match="'other' has no value to stand for '%0'"):
        copy_blocks(count.blocks, other.blocks[0], {})


def test_values_are_computed_again_and_replaced_in_some_users():
    module = irlink.parse(SOURCE)
    total, product, end = module.function("other").instructions()
    copies = copy_instructions([total, product], before=end)
    replace_values([end], copies)
    replace_values([product], {total: Constant.integer(7)})
    module.verify()
    assert end.operands == [copies[product]] and copies[product].operands == [copies[total]] * 2
    assert product.operands == [Constant.integer(7)] * 2
