import pytest

import irlink
from helpers.tools import compile_to_ir, run_tool
from irlink.ir.debug_info import clone_debug_info

SOURCE = """
static inline int square(int x) { int y = x * x; return y; }
void sink(int *);
int total(int n) {
  int sum = 0, cells[4];
  struct local { int a; } s = {n};
  for (int i = 0; i < n; i++) { int t = square(i); cells[i & 3] = t; sink(cells); sum += t; }
  if (sum < 0) goto out;
  sum += s.a;
out:
  return sum;
}
"""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_copy_of_a_function_is_valid_once_it_has_its_own_debug_info(level, write, tmp_path):
    module = irlink.read(compile_to_ir(write("a.c", SOURCE), tmp_path, "-g", level))
    original = module.function("total")
    before = original.text
    copy = module.add_function(before.replace("@total", "@copy"), after=original)
    assert "invalid debug info" in run_tool("opt-22", "-disable-output", input=str(module)).stderr

    clone_debug_info(copy)

    assert original.text == before
    assert not run_tool("llc-22", "-filetype=obj", "-o", tmp_path / "a.o", input=str(module)).stderr
    run_tool("llvm-dwarfdump-22", "--verify", tmp_path / "a.o")
    assert str(module).count("!DICompileUnit(") == str(module).count('name: "local"') == 1
