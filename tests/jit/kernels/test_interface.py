"""What `prepare` learns from the kernel: types, missing bindings, and what is only read."""

import numpy as np
import pytest

import irlink
from helpers.tools import compile_to_ir
from helpers.tools import irlink as command
from irlink.jit import Executable

KERNELS = r"""
#include <time.h>
#define KERNEL(name) void name(void **b, void *push, unsigned *id, void *count, void *size)
struct Constants { int n; float a; };
static void step(const struct Constants *c, const float *x, float *y, int i) {
  y[i] += c->a * x[i];
}
KERNEL(axpy) {
  struct Constants c = *(struct Constants *)push;
  for (int i = 0; i < c.n; i++) step(&c, b[0], b[1], i);
}
struct Particle { double mass; int hits; };
KERNEL(hit) { struct Particle *p = b[0]; p[id[0]].hits += p[id[0]].mass; }
KERNEL(scan) { time(b[0]); }
void *stash;
KERNEL(keep) { stash = b; }
"""
FIELDS = [("mass", "f8"), ("hits", "i4")]


@pytest.fixture(scope="module", params=["-O0", "-O2"])
def executable(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("interface")
    (folder / "k.c").write_text(KERNELS)
    module, path = compile_to_ir(folder / "k.c", folder, request.param), folder / "k.irx"
    command("pack", module, "--entry", "axpy", "hit", "scan", "keep", "-o", path, check=True)
    return Executable.load(path)


def floats(writeable=True):
    array = np.arange(4, dtype=np.float32)
    array.flags.writeable = writeable
    return array


@pytest.mark.parametrize("factor", [2.0, np.float32(2).view(np.uint32)])
@pytest.mark.parametrize("x", [floats(writeable=False), floats().tobytes()])
def test_a_binding_that_is_only_read_may_be_read_only(executable, x, factor):
    y = floats()
    executable.prepare("axpy", bindings=[[x, y]], push_constants=[4, factor]).run()
    assert y.tolist() == [0, 3, 6, 9]


def test_records_with_the_layout_of_c_pass(executable):
    particles = np.array([(2, 1), (5, 1)], np.dtype(FIELDS, align=True))
    executable.prepare("hit", workgroup_count=(2, 1, 1), bindings=[[particles]]).run()
    assert particles["hits"].tolist() == [3, 6]


@pytest.mark.parametrize(
    ("name", "bindings", "constants", "message"),
    [
        ("axpy", [np.ones(4), floats()], [4, 2.0], "binding 0 of set 0 .* holds float64"),
        ("axpy", [floats(), np.arange(4)], [4, 2.0], "binding 1 of set 0 .* holds int64"),
        ("axpy", [floats()], [4, 2.0], r"uses bindings\[1\], but 1 binding is given"),
        ("axpy", [floats(), floats(False)], [4, 2.0], "read-only, but the function writes"),
        ("axpy", [floats(), floats()], [4, 2], "constant 1 is the integer 2, .* as float"),
        ("axpy", [floats(), floats()], [4.0, 2.0], "constant 0 is the float 4.0, .* as i32"),
        ("hit", [np.zeros(2, FIELDS)], [], "records of 12 bytes, but the function steps by 16"),
        ("hit", [np.zeros(2, "i8,i8")], [], "no field of the type float64"),
        ("scan", [bytes(4)], [], "read-only, but 'scan' hands it to code that may write"),
        ("keep", [bytes(4)], [], "read-only, but 'keep' hands it to code that may write"),
    ],
)
def test_what_the_kernel_would_misread_is_refused(executable, name, bindings, constants, message):
    with pytest.raises(irlink.Error, match=message):
        executable.prepare(name, bindings=[bindings], push_constants=constants)
