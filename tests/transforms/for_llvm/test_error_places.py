"""Where an error of `--for-llvm` points."""

import pytest

import irlink

LATE = """define internal i32 @lower(ptr %p, i32 %by) {
  %unused = add i32 %by, 1
  %was = atomicrmw usub_sat ptr %p, i32 %by seq_cst
  ret i32 %was
}
define i32 @f(ptr %p) {
  %r = call i32 @lower(ptr %p, i32 3)
  ret i32 %r
}
"""


@pytest.mark.parametrize(
    "options", [{"engine": "llvm"}, {"pipeline": "default<O0>"}, {"pipeline": "default<O2>"}]
)
def test_an_error_points_at_the_instruction_after_llvm_has_reprinted(write, options):
    inputs = [write("a.ll", "@first = global i8 0\n"), write("b.ll", LATE)]
    with pytest.raises(irlink.Error) as caught:
        irlink.link(inputs, for_llvm=19, **options)
    assert str(caught.value).startswith(f"{inputs[1]}:3:3: error:")
