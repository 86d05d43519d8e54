"""numpy arrays as the memrefs of MLIR's own output, before and after LLVM has optimised it."""

import ctypes
import inspect
from pathlib import Path

import numpy as np
import pytest

import irlink
from helpers.tools import run_tool

LOWERING = (
    "--convert-linalg-to-loops",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
)
LAYOUTS = {
    "contiguous": lambda a: a.copy(),
    "transposed": np.asfortranarray,
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "spaced": lambda a: a.repeat(2, 0).repeat(3, 1)[::2, ::3],
    "padded": lambda a: np.pad(a, 2)[2:-2, 2:-2],
}


@pytest.fixture(scope="module")
def lowered():
    dialect = run_tool("mlir-opt-22", Path(__file__).with_name("kernels.mlir"), *LOWERING).stdout
    return run_tool("mlir-translate-22", "--mlir-to-llvmir", input=dialect).stdout


@pytest.fixture(scope="module", params=["as emitted", "optimised"])
def program(request, lowered):
    if request.param == "optimised":
        lowered = run_tool("opt-22", "-O2", "-S", input=lowered).stdout
    return irlink.jit.load(lowered.encode())


def matrices(*shapes, dtype=np.float32):
    random = np.random.default_rng(0)
    shapes = shapes or ((20, 30), (30, 40), (20, 40))
    return [random.integers(0, 9, shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ["matmul", "strided_matmul", "static_matmul"])
@pytest.mark.parametrize("prefix", ["", "_mlir_ciface_"])
def test_a_matmul_takes_three_arrays_of_any_layout(program, prefix, name, layout):
    a, b, c = map(LAYOUTS[layout], matrices())
    a.flags.writeable = False
    expected = c + 2 * (a @ b)
    for _ in range(2):
        assert program[prefix + name](a, b, c) is None
    assert np.array_equal(c, expected)


def test_only_a_function_that_ignores_strides_needs_a_copy(program):
    # Overlap is refused where there would be a copy, so this shows that there is none.
    (whole,) = matrices((4, 4))
    a, expected = whole[::2, ::2], whole[::2, ::2].copy()
    zeros = np.zeros((2, 2), np.float32)
    program["strided_matmul"](a, zeros, a)
    assert np.array_equal(a, expected)
    with pytest.raises(irlink.Error, match="can't be copied, since it overlaps argument"):
        program["matmul"](a, zeros, a)
    assert program["address"](whole) == whole.ctypes.data


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("matmul", matrices(dtype=float), "argument 1 of 'matmul' holds float64, .* as float32"),
        ("_mlir_ciface_matmul", matrices(dtype=np.uint8), "holds uint8"),
        ("matmul", matrices((2, 2), (2, 2), (4,)), "rank 2|takes 21 arguments"),
        ("matmul", matrices((2, 2), (2, 2)), "21 arguments, not 2"),
        ("matmul", matrices((2, 3), (2, 2), (2, 2)), r"argument 2 .* shape \(2, 2\), but"),
        ("static_matmul", matrices((10, 30), (30, 40), (20, 40)), "would use item 599"),
        ("static_matmul", matrices((20, 30), (30, 40), (40, 20)), "argument 3 .* steps"),
        ("static_matmul", matrices((20, 30), (30, 40), (40, 80)), "argument 3 .* steps"),
        (
            "matmul",
            [*matrices((1, 1), (1, 1)), np.broadcast_to(np.float32(1), (1, 1))],
            "read-only",
        ),
        ("static_matmul", matrices((25, 30), (30, 40), (20, 40)), "is for 600 items"),
        ("aligned", [np.ones(32, "f4")], "is for 16 items"),
        ("every_other", [np.arange(4), 0], "would use item 6"),
        ("item", [np.arange(4, dtype="i2"), 4, np.array(1, "i2")], "would use item 4"),
        ("aligned", [np.ones(30, "f4")[::2]], "would use item 15"),
        ("item", [np.arange(4, dtype="i2"), 0.5, np.array(1, "i2")], "argument 2 .* an integer"),
        ("item", [np.arange(4), 1, np.array(1, "i2")], "holds int64"),
        ("copy", matrices((2, 2), (2, 2)), "items of 8 bytes"),
    ],
)
def test_an_array_that_the_function_is_not_for_is_refused(program, name, arguments, message):
    with pytest.raises(irlink.Error, match=message):
        program[name](*arguments)


def test_scalars_a_static_stride_a_whole_copy_and_an_alignment(program):
    items = np.arange(8, dtype="i2")
    assert [program["item"](items[::-2], i, np.array(10, "i2")) for i in (0, 3)] == [17, 11]
    whole = np.zeros(8, np.int64)
    program["every_other"](whole[1::2], 5)
    assert whole.tolist() == [0, 5] * 4
    source, target = matrices((3, 4), (3, 8), dtype=float)
    program["copy"](source, target[:, ::2])
    assert np.array_equal(target[:, ::2], source)
    for start in range(3):
        ones = np.ones(20, np.float32)[start : start + 16]
        program["aligned"](ones)
        assert ones.tolist() == [2] * 16


@pytest.mark.parametrize("name", ["full", "_mlir_ciface_full"])
def test_a_new_memref_is_an_array_that_is_freed(program, name):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

    assert program[name](2, 1.5).tolist() == [[1.5] * 3] * 2
    assert program[name](0, 1.5).shape == (0, 3)
    before = resident()
    for _ in range(100):
        assert program[name](40_000, 2.0)[-1, -1] == 2
    assert resident() - before < 20 * 2**20


def test_a_returned_view_shares_its_argument_and_a_global_is_copied(program):
    a = np.arange(4, dtype=np.float32)
    tail, table, seven = program["tail_and_table"](a)
    assert np.shares_memory(tail, a) and tail.tolist() == [1, 2, 3]
    assert (table.tolist(), table.dtype, seven) == ([[1, 2], [3, 4]], np.int32, 7)
    table[0, 0] = 9


def test_descriptors_can_still_be_spelled_out(program):
    a, b, c = matrices((2, 2), (2, 2), (2, 2))
    expected = c + 2 * (a @ b)
    program["matmul"](*(field for x in (a, b, c) for field in (x, x, 0, 2, 2, 2, 1)))
    packed = [(ctypes.c_int64 * 7)(0, x.ctypes.data, 0, 2, 2, 2, 1) for x in (a, b, c)]
    program["_mlir_ciface_matmul"](*packed)
    assert np.array_equal(c, expected)


def test_a_specialised_function_checks_the_sizes_that_it_was_made_for(lowered):
    matmul = irlink.jit.load(lowered.encode())["matmul"]
    assert len(inspect.signature(matmul).parameters) == 3
    small = matmul.specialize(constants={3: 2}, noalias=[15])
    a, b, c = matrices((2, 2), (2, 2), (2, 2))
    expected = c + a @ b
    small(a, b, c)
    assert np.array_equal(c, expected)
    with pytest.raises(irlink.Error, match="specialised for 2"):
        small(*matrices())
    with pytest.raises(irlink.Error, match="overlaps"):
        small(a, b, a)


@pytest.mark.parametrize("given", [lambda each: each, ctypes.pointer, ctypes.byref])
def test_the_element_type_of_a_ctypes_descriptor_is_checked(program, given):
    def descriptor(array):
        data = ctypes.POINTER(np.ctypeslib.as_ctypes_type(array.dtype))
        fields = [("allocated", ctypes.c_int64), ("aligned", data), ("rest", ctypes.c_int64 * 5)]
        kind = type("Descriptor", (ctypes.Structure,), {"_fields_": fields})
        return given(kind(0, array.ctypes.data_as(data), (0, 2, 2, 2, 1)))

    a, b, c = matrices((2, 2), (2, 2), (2, 2))
    expected = c + a @ b
    program["_mlir_ciface_matmul"](*map(descriptor, (a, b, c)))
    assert np.array_equal(c, expected)
    with pytest.raises(irlink.Error, match=r"argument 2 .* 'aligned', whose array holds double"):
        program["_mlir_ciface_matmul"](*map(descriptor, (a, b.astype(float), c)))


@pytest.fixture(scope="module")
def vectorised(lowered):
    text = run_tool("opt-22", "-O3", "-S", "-mtriple=x86_64-linux-gnu", input=lowered).stdout
    assert "x float>" in text
    return irlink.jit.load(text.encode())


@pytest.mark.parametrize("columns", [1, 2, 3, 7, 8, 9, 33, 1000])
def test_a_vectorised_function_takes_just_the_arrays_that_it_stays_in(vectorised, columns):
    a, b, c = matrices(*[(5, columns)] * 3)
    vectorised["add"](a, b, c)
    assert np.array_equal(c, a + b)
    with pytest.raises(irlink.Error, match=r"argument 3 .* outside it"):
        vectorised["add"](a, b, c[:4])
    a, b, c = matrices((3, 9), (9, columns), (3, columns))
    expected = c + a @ b
    vectorised["matmul"](a, b, c)
    assert np.array_equal(c, expected)
    with pytest.raises(irlink.Error, match=r"argument 2 .* outside it"):
        vectorised["matmul"](a, b[:8], c)


def test_a_square_column_major_memref_is_told_from_a_transposed_view(lowered, vectorised):
    program = irlink.jit.load(lowered.encode())
    rows = np.arange(9, dtype=np.float32).reshape(3, 3)
    columns = np.asfortranarray(rows)
    for name in ("from_columns", "hand_on_columns"):
        program[name](columns, result := np.zeros_like(rows))
        assert np.array_equal(result, rows)
        with pytest.raises(irlink.Error, match=r"strides, which are \[1, 3\]"):
            program[name](rows, result)
    for given in (rows, columns):
        program["transpose"](given, result := np.zeros_like(rows))
        assert np.array_equal(result, rows.T)
    with pytest.raises(irlink.Error, match="does not show whether"):
        vectorised["from_columns"](columns, result)
