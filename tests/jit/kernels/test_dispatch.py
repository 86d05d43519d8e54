import gc
import itertools
import threading
import weakref
from fractions import Fraction

import numpy as np
import pytest

import irlink
from helpers.tools import CASES, compile_to_ir
from helpers.tools import irlink as command
from irlink.jit import Executable

KERNELS = r"""
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <unistd.h>
#define KERNEL(name) void name(int32_t **b, int32_t *pc, uint32_t *id, uint32_t *n, uint32_t *size)
void __quantum__qis__trap(int64_t);
static int32_t calls;

KERNEL(record) {  // each tile's id, in the order in which they ran
  int turn = atomic_fetch_add((atomic_int *)b[0], 1);
  for (int i = 0; i < 3; i++) b[1][3 * turn + i] = id[i];
}
KERNEL(echo) {
  for (int i = 0; i < 32; i++) b[0][i] = pc[i];
  for (int i = 0; i < 3; i++) b[1][i] = n[i], b[2][i] = size[i];
}
KERNEL(count) { b[0][0] = ++calls; }
KERNEL(clash) { *b[0] = 1, *b[1] = 2, *b[2] = *b[0]; }
KERNEL(chase) { *b[0] = 1, **(int32_t **)b[1] = 2, *b[2] = *b[0]; }
KERNEL(redirect) { b[1] = *(int32_t **)b[1], *b[0] = 1, *b[1] = 2, *b[2] = *b[0]; }
KERNEL(scribble) {  // on each of its five blocks
  b[2] += id[0]++;
  *b[2] = pc[31]++ + n[0]++ + size[2]++;
}
KERNEL(who) { ((uint64_t *)b[0])[id[0]] = pthread_self(); }
KERNEL(await) {  // until another thread answers
  volatile int32_t *flags = b[0];
  flags[0] = 1;
  for (int i = 0; i < 20000 && !flags[1]; i++) usleep(1000);
  flags[2] = flags[1];
}
KERNEL(stop) {  // tile pc[0] stops in the way pc[1] once another is under way
  atomic_int *started = (atomic_int *)b[0], *ended = started + 1;
  if (id[0] == pc[0]) {
    while (pc[2] && !*started) {}
    if (pc[1] == 0) __quantum__qis__trap(5);
    if (pc[1] == 1) __builtin_trap();
    __builtin_unreachable();
  }
  ++*started, usleep(20000), ++*ended;
}
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    (folder / "k.c").write_text(KERNELS)
    inputs = [
        compile_to_ir(each, folder) for each in (folder / "k.c", CASES / "kernels" / "tile.c")
    ]
    names = ("tile", "record", "echo", "count", "who", "await", "stop", "clash", "chase")
    names += ("redirect", "scribble")
    command("pack", *inputs, "--entry", *names, "-o", folder / "k.irx", check=True)
    return folder / "k.irx"


@pytest.fixture(scope="module")
def executable(path):
    return Executable.load(path)


def integers(*shape):
    return np.zeros(shape, np.int32)


@pytest.mark.parametrize("specialize", [False, True])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_tiled_kernel_agrees_with_numpy(executable, threads, specialize):
    x, y, out = np.random.default_rng(0).integers(0, 99, (3, 64, 64)).astype(np.float32)
    executable.prepare(
        "tile",
        workgroup_count=(4, 8, 1),
        workgroup_size=(16, 8, 1),
        bindings=[[x, y], [], [out]],
        push_constants=[64],
        specialize=specialize,
    ).run(threads=threads)
    assert np.array_equal(out, x * y + x)


@pytest.mark.parametrize("count", [(2, 3, 4), (7, 11, 13), (1, 1, 1), (5, 0, 2)])
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_each_tile_runs_once_and_on_one_thread_x_is_fastest(executable, count, threads):
    expected = [[x, y, z] for z, y, x in itertools.product(*map(range, reversed(count)))]
    turn, ids = integers(1), integers(len(expected) + 9, 3)
    executable.prepare("record", workgroup_count=count, bindings=[[turn, ids]]).run(threads=threads)
    ran = ids[: turn[0]].tolist()
    assert ran == expected if threads == 1 else sorted(ran) == sorted(expected)


def test_run_tile_runs_just_that_tile(executable):
    turn, ids = integers(1), integers(9, 3)
    dispatch = executable.prepare("record", workgroup_count=(2, 3, 4), bindings=[[turn, ids]])
    dispatch.run_tile((1, 0, 3))
    assert ids[: turn[0]].tolist() == [[1, 0, 3]]
    for outside in [(2, 0, 0), (0, 0, -1), (0, 0)]:
        with pytest.raises(irlink.Error, match="workgroup id"):
            dispatch.run_tile(outside)


@pytest.mark.parametrize("specialize", [False, True])
def test_constants_sizes_and_offsets_arrive(executable, specialize):
    constants, both = integers(32) - 1, bytearray(32)
    executable.prepare(
        "echo",
        workgroup_count=(1, 2, 1),
        workgroup_size=(4, 5, 2**32 - 1),
        bindings=[[constants, (both, 4, 12)], [(both, 20)]],
        push_constants=[-2, 2**32 - 1, 1.5, np.float32(-0.1), np.int64(7)],
        specialize=specialize,
    ).run()
    assert list(constants[[0, 1, 4]]) == [-2, -1, 7]
    assert list(constants[2:4].view(np.float32)) == [1.5, np.float32(-0.1)]
    assert not constants[5:].any()
    assert list(np.frombuffer(both, np.int32)) == [0, 1, 2, 1, 0, 4, 5, -1]


def test_a_specialised_entry_point_is_right_when_its_bindings_meet(executable):
    one, other, out = integers(3, 1)
    pointer = np.array([one.ctypes.data])
    for name, second, expected in [("clash", other, 1), ("clash", one, 2), ("chase", pointer, 2)]:
        executable.prepare(name, bindings=[[one, second, out]], specialize=True).run()
        assert out[0] == expected


def test_a_pointer_that_a_kernel_puts_in_its_table_may_meet_a_binding(executable):
    one, out = integers(2, 1)
    pointer = np.array([one.ctypes.data])
    executable.prepare("redirect", bindings=[[one, pointer, out]], specialize=True).run()
    assert out[0] == 2


@pytest.mark.parametrize("specialize", [False, True])
@pytest.mark.parametrize("threads", [1, 2])
def test_each_tile_gets_its_arguments_afresh(executable, threads, specialize):
    out = integers(64)
    dispatch = executable.prepare(
        "scribble",
        workgroup_count=(4, 1, 1),
        workgroup_size=(1, 1, 20),
        bindings=[[integers(1), integers(1), out]],
        push_constants=[100] * 32,
        specialize=specialize,
    )
    for _ in range(2):
        dispatch.run(threads=threads)
        assert out.tolist() == [124] * 4 + [0] * 60


@pytest.mark.parametrize("specialize", [False, True])
def test_two_mappings_of_the_same_bytes_are_refused(executable, tmp_path, specialize):
    one = np.memmap(tmp_path / "file", np.int32, "w+", shape=2)
    two, out = np.memmap(tmp_path / "file", np.int32, "r+"), integers(1)
    with pytest.raises(irlink.Error, match="binding 0 of set 0 and binding 1 of set 0 are two"):
        executable.prepare("clash", bindings=[[one, two, out]], specialize=specialize)
    for bindings, expected in [([(one, 0, 4), (two, 4)], 1), ([one, one[:]], 2)]:
        executable.prepare("clash", bindings=[bindings, [out]], specialize=specialize).run()
        assert out[0] == expected


def test_the_name_of_a_field_is_not_taken_for_its_type(executable):
    record = np.zeros(1, [("O>!", "i4")])
    executable.prepare("clash", bindings=[[integers(1), record, integers(1)]]).run()
    assert record.tolist() == [(2,)]


def test_a_specialised_trap_names_the_entry_point(executable):
    arguments = {"bindings": [[integers(2)]], "push_constants": [0, 1]}
    with pytest.raises(irlink.TrapError, match=r"in 'stop'$"):
        executable.prepare("stop", **arguments, specialize=True).run()


def test_a_specialised_entry_point_shares_the_executables_variables(path):
    executable, out = Executable.load(path), integers(1)
    for specialize in (False, True, False):
        executable.prepare("count", bindings=[[out]], specialize=specialize).run()
    assert out[0] == 3


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("ordinal is 11, which is out of range", {"entry_point": 11}),
        ("ordinal is -1", {"entry_point": -1}),
        ("no entry point 'absent'", {"entry_point": "absent"}),
        ("33 push constants", {"push_constants": [0] * 33}),
        ("push constant 1 is 4294967296", {"push_constants": [0, 2**32]}),
        ("out of range for float32", {"push_constants": [1e39]}),
        ("push constant 0 is a number too long", {"push_constants": [10**5000]}),
        ("too long to show, .* float32", {"push_constants": [Fraction(10**5000, 3)]}),
        ("must be a sequence, not dict", {"push_constants": {1: 2}}),
        ("must be a sequence, not set", {"workgroup_count": {3, 2, 1}}),
        ("number of bindings is 65537", {"bindings": [[bytearray(1)] * 65537]}),
        ("Python objects", {"bindings": [[np.zeros(1, [("a", "i4"), ("b", [("c", "O", 2)])])]]}),
        ("another byte order", {"bindings": [[np.zeros(1, [("a", "i4"), ("b", ">f4")])]]}),
        ("push constant 0 must be", {"push_constants": ["1"]}),
        ("y of workgroup_count is -1", {"workgroup_count": (1, -1, 1)}),
        ("x of workgroup_count is 4294967296", {"workgroup_count": (2**32, 1, 1)}),
        ("tiles", {"workgroup_count": (2**31,) * 3}),
        ("z of workgroup_size is 0", {"workgroup_size": (1, 1, 0)}),
        ("three integers", {"workgroup_size": (1, 1, 1, 1)}),
        ("binding 0 of set 1 of .count. is read-only", {"bindings": [[], [b"fixed"]]}),
        ("not C-contiguous", {"bindings": [[integers(8)[::2]]]}),
        ("Python objects", {"bindings": [[np.array([None])]]}),
        ("offset of binding 0 of set 0 is 9", {"bindings": [[(bytearray(8), 9)]]}),
        ("length of binding 0 of set 0 is 5", {"bindings": [[(bytearray(8), 4, 5)]]}),
        ("an array or a buffer, not list", {"bindings": [[[1, 2]]]}),
        ("list of sets", {"bindings": [integers(2, 2)]}),
    ],
)
def test_prepare_refuses(executable, message, arguments):
    with pytest.raises(irlink.Error, match=message):
        executable.prepare(**{"entry_point": "count", **arguments})


@pytest.mark.parametrize("threads", [0, -1, 1.0, 10**6])
def test_run_refuses_a_bad_number_of_threads(executable, threads):
    with pytest.raises(irlink.Error, match="number of threads"):
        executable.prepare("count", bindings=[[integers(1)]]).run(threads=threads)


def test_a_dispatch_keeps_its_buffers_and_its_code(path):
    out, resizable = integers(1), bytearray(4)
    dispatch = Executable.load(path).prepare("count", bindings=[[out, resizable]])
    still_there = weakref.ref(out)
    del out
    gc.collect()
    dispatch.run()
    assert still_there()[0] == 1
    with pytest.raises(BufferError):
        resizable.clear()


def test_a_closed_executable_runs_nothing(path):
    with Executable.load(path) as executable:
        dispatch = executable.prepare("count", bindings=[[integers(1)]])
    with pytest.raises(irlink.Error, match="closed"):
        dispatch.run()


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_as_many_threads_take_part_as_were_asked_for(executable, threads):
    seen = np.zeros(64, np.uint64)
    executable.prepare("who", workgroup_count=(64, 1, 1), bindings=[[seen]]).run(threads=threads)
    assert len(set(seen)) == threads


def test_python_runs_meanwhile(executable):
    flags = integers(3)
    runner = threading.Thread(target=executable.prepare("await", bindings=[[flags]]).run)
    runner.start()
    while not flags[0]:
        pass
    flags[1] = 1
    runner.join()
    assert flags[2]


@pytest.mark.parametrize(("way", "code"), [(0, 5), (1, 2), (2, 2)])
@pytest.mark.parametrize(("tile", "threads"), [(0, 1), (0, 2), (1, 2)])
def test_a_trap_is_raised_once_the_other_threads_have_stopped(executable, way, code, tile, threads):
    tally = integers(2)
    dispatch = executable.prepare(
        "stop",
        workgroup_count=(120, 1, 1),
        bindings=[[tally]],
        push_constants=[tile, way, threads > 1],
    )
    with pytest.raises(irlink.TrapError) as caught:
        dispatch.run(threads=threads)
    started, ended = tally
    assert caught.value.code == code
    assert threads - 1 <= started == ended < 119
    dispatch.run_tile((2, 0, 0))
    assert tally[1] == ended + 1
