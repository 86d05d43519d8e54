import ctypes

import numpy as np
import pytest

import irlink
import irlink.jit
from helpers.tools import CASES, compile_to_ir
from irlink.support.diagnostics import listening

SHAPES = {"mm": (8, 8, 8, 8, 1, 8, 1, 8, 1), "st": (8, 8, 3, 8, 1, 3, 1, 8, 1)}


@pytest.fixture
def load_c(write, tmp_path):
    def load(*sources, flags=(), **options):
        paths = [write(f"{i}.c", source) for i, source in enumerate(sources)]
        return irlink.jit.load([compile_to_ir(each, tmp_path, *flags) for each in paths], **options)

    return load


@pytest.fixture(scope="module")
def generic(tmp_path_factory):
    return compile_to_ir(CASES / "kernels" / "generic.c", tmp_path_factory.mktemp("generic"))


def fixed(name):
    return {"constants": dict(enumerate(SHAPES[name], 3)), "noalias": [0, 1, 2]}


def matrices():
    return list(np.random.default_rng(1).random((3, 8, 8), np.float32))


def compiled_by(work):
    remarks = []
    with listening(remarks.append):
        work()
    return [each.message for each in remarks if each.message.startswith("compiling")]


@pytest.mark.parametrize("flags", [["-O0", "-g"], ["-O3"]])
@pytest.mark.parametrize("name", SHAPES)
def test_without_contraction_the_results_are_the_same_bits(load_c, name, flags):
    source = (CASES / "kernels" / "generic.c").read_text()
    function = load_c(source, flags=[*flags, "-ffp-contract=off"])[name]
    ours, theirs = matrices(), matrices()
    function.specialize(**fixed(name))(*ours, *SHAPES[name])
    function(*theirs, *SHAPES[name])
    assert ours[2].tobytes() == theirs[2].tobytes() != matrices()[2].tobytes()


def test_the_constants_are_really_folded(load_c):
    source = "int is_known(int n) { return __builtin_constant_p(n) ? n : -1; }"
    function = load_c(source, flags=["-O1", "-Xclang", "-disable-llvm-passes"], opt_level=2)[
        "is_known"
    ]
    assert (function(7), function.specialize(constants={0: 7})(7)) == (-1, 7)


def test_a_call_that_breaks_an_assumption_raises_and_computes_nothing(generic):
    fast, shape = irlink.jit.load(generic)["mm"].specialize(**fixed("mm")), SHAPES["mm"]
    a, b, c = matrices()
    long = np.ones(127, np.float32)
    for message, arguments in [
        ("index 3 of 'mm' is 4, but this function was specialised for 8", (a, b, c, 4, *shape[1:])),
        ("must be an integer", (a, b, c, 8.0, *shape[1:])),
        ("index 0 of 'mm' overlaps the one at index 2", (c, b, c, *shape)),
        ("overlaps", (a, long[:64], long[63:], *shape)),
        ("bare address", (a, c.ctypes.data, c, *shape)),
        ("takes 12 arguments", (a, b, c)),
    ]:
        with pytest.raises(irlink.Error, match=message):
            fast(*arguments)
    assert np.array_equal(c, matrices()[2])
    halves = np.ones(128, np.float32)
    fast(a, halves[:64], halves[64:], np.int64(8), *shape[1:])
    with pytest.raises(irlink.Error, match="specialised for 8"):  # with arrays that have passed
        fast(a, halves[:64], halves[64:], 4, *shape[1:])
    assert np.allclose(halves[64:].reshape(8, 8), a @ np.ones((8, 8)))


@pytest.mark.parametrize(
    ("message", "asked"),
    [
        ("is 12, which is out of range", {"constants": {12: 1}}),
        ("is -1, which is out of range", {"noalias": [-1]}),
        ("only an integer or a float", {"constants": {0: 4096}}),
        ("does not fit in i64", {"constants": {3: 2**64}}),
        ("too long to show, which does not fit", {"constants": {3: 10**5000}}),
        ("too long to show, which is out of range", {"noalias": [10**5000]}),
        ("write these as", {"constants": np.array([1, 2])}),
        ("write these as", {"noalias": np.array(0)}),
        ("only a pointer", {"noalias": [3]}),
    ],
)
def test_an_assumption_that_makes_no_sense_is_refused(generic, message, asked):
    with pytest.raises(irlink.Error, match=message):
        irlink.jit.load(generic)["mm"].specialize(**asked)


def test_floats_are_compared_as_the_function_sees_them(load_c):
    function = load_c("double f(float a, double b, signed char c) { return a / b + c; }")["f"]
    fast = function.specialize(constants={0: 0.1, 2: -1})
    assert fast(np.float32(0.1), 2, 255) == function(0.1, 2, -1)
    with pytest.raises(irlink.Error, match="specialised for 0"):
        fast.specialize(constants={1: 0.0})(0.1, -0.0, -1)
    with pytest.raises(irlink.Error, match=r"specialised for 0\.1"):
        fast.specialize(constants={1: 0.0})(0.2, 0.0, -1)


def test_it_is_cached_in_memory_and_on_disk(generic):
    function, asked = irlink.jit.load(generic)["st"], {"constants": {5: 5}}
    assert compiled_by(lambda: function.specialize(**asked))
    assert function.specialize(**asked) is function.specialize(constants={5: np.int64(5)})
    assert function.specialize(**asked) is not function.specialize(constants={5: 3})
    assert not compiled_by(lambda: irlink.jit.load(generic)["st"].specialize(**asked))


STATEFUL = """
static int free;  // the name of something else in the process
_Thread_local int turns;
int started, step(int);
__attribute__((constructor)) static void start(void) { started++; }
int add(int n) { return (free += step(n)) + 100 * ++turns + 1000 * started; }
"""


@pytest.mark.parametrize("level", [None, 2])
def test_it_shares_the_programs_state_across_modules(load_c, level):
    other = "static int free = 1; int step(int n) { return n * free++; }"
    add = load_c(STATEFUL, other, opt_level=level)["add"]
    fast = add.specialize(constants={0: 2})
    assert [add(2), fast(2), add(2)] == [1102, 1206, 1312]


def test_functions_keep_their_addresses(load_c):
    program = load_c("""
        static void quiet(void) {}
        void loud(void) {}
        void (*chosen[2])(void) = {quiet, loud};
        int which(int i) { return chosen[i] == quiet ? 1 : chosen[i] == loud ? 2 : 0; }""")
    assert [program["which"].specialize(constants={0: i})(i) for i in (0, 1)] == [1, 2]


def test_computed_gotos_aliases_callbacks_and_traps_still_work(load_c):
    program = load_c(
        """
        int hook(int);
        void __quantum__qis__trap(long);
        static int jump(int i) {
          static void *to[] = {&&a, &&b};
          goto *to[i]; a: return 10; b: return 20;
        }
        int jumps(int i) { return jump(i); }
        int calls(int i) { if (i < 0) __quantum__qis__trap(9); return hook(i); }
        int also(int) __attribute__((alias("calls")));""",
        symbols={"hook": lambda i: i + 1},
    )
    assert program["jumps"].specialize(constants={0: 1})(1) == 20
    assert program["also"].specialize(constants={0: 4})(4) == 5
    with pytest.raises(irlink.TrapError, match="code 9"):
        program["calls"].specialize(constants={0: -1})(-1)


def test_noalias_holds_against_memory_that_is_no_argument(load_c):
    program = load_c("""
        int table[1], *kept;
        void keep(int *p) { kept = p; }
        int through_kept(int *p) { *p = 1; *kept = 2; return *p; }
        int through_table(int *p) { *p = 1; table[0] = 2; return *p; }""")
    cell = np.zeros(1, np.int32)
    program["keep"](cell)
    with pytest.warns(irlink.LinkWarning, match="without noalias"):
        assert program["through_kept"].specialize(noalias=[0])(cell) == 2
    fast = program["through_table"].specialize(noalias=[0])
    assert fast(cell) == 1
    with pytest.raises(irlink.Error, match="overlaps a variable"):
        fast((ctypes.c_int * 1).from_address(program.address("table")))


def test_volatile_accesses_and_optimiser_barriers_do_not_cost_noalias(load_c, recwarn):
    function = load_c("""
        volatile int sink;
        void f(int *p, int n) {
          while (n--) { sink = ++*p; __asm__ volatile("" ::: "memory"); }
        }""")["f"]
    cell = np.zeros(1, np.int32)
    function.specialize(noalias=[0])(cell, 3)
    assert (cell[0], recwarn.list) == (3, [])


def test_typed_pointers_and_unnamed_globals():
    program = irlink.jit.load(
        irlink.parse("""
        @0 = private global i32 5
        @1 = private unnamed_addr constant i32 100
        define i32 @f(i32* %p, i32 %n) {
          %a = load i32, i32* @0
          %b = load i32, i32* @1
          store i32 %n, i32* @0
          store i32 %b, i32* %p
          ret i32 %a
        }""")
    )
    out = np.zeros(1, np.int32)
    assert program["f"].specialize(constants={1: 7}, noalias=[0])(out, 7) == 5
    assert (out[0], program["f"](out, 0)) == (100, 7)


def test_it_closes_with_its_program(generic):
    with irlink.jit.load(generic) as program:
        fast = program["mm"].specialize(**fixed("mm"))
    with pytest.raises(irlink.Error, match="closed"):
        fast(*matrices(), *SHAPES["mm"])


ACCUMULATE = "void add(float *sum, float *x, long n) { while (n--) *sum += x[n]; }"


def test_noalias_sees_through_two_mappings_of_one_file(load_c, tmp_path):
    fast = load_c(ACCUMULATE)["add"].specialize(constants={2: 8}, noalias=[0])
    whole = np.memmap(tmp_path / "file", np.float32, "w+", shape=4096)
    whole[:] = 1
    for mode in ("r", "r+", "c"):
        part = np.memmap(tmp_path / "file", np.float32, mode, offset=4 * 3000, shape=8)
        for index in (3000, 3007):
            with pytest.raises(irlink.Error, match="overlaps the one at index 1"):
                fast(whole[index : index + 1], memoryview(np.asarray(part)), 8)
        for index in (2999, 3008):
            fast(whole[index : index + 1], part, 8)
    assert whole[2999:3009].tolist() == [25, *[1] * 8, 25]
    first, second = (np.memmap(tmp_path / "file", np.float32, "c", shape=8) for _ in range(2))
    fast(first, second, 8)  # neither sees what is written to the other
    assert first[0] == 9


def test_a_file_that_is_mapped_where_another_was_is_checked_again(load_c, write):
    fast = load_c(ACCUMULATE)["add"].specialize(noalias=[0])
    own, other = (write(name, bytes(32)) for name in ("own", "other"))
    total = np.memmap(own, np.float32)
    fast(total, np.memmap(other, np.float32), 8)
    with pytest.raises(irlink.Error, match="overlaps"):
        fast(total, np.memmap(own, np.float32), 8)


@pytest.mark.parametrize("pipeline", ["", "specialize"])
def test_a_trap_names_the_function_as_the_generic_code_does(load_c, pipeline):
    source = """void __quantum__qis__trap(long);
        static void check(int n) { if (n) __quantum__qis__trap(7); }
        void (*volatile kept)(int);
        void NAME(int n) { kept = check; check(1); }"""
    first = source.replace("NAME", "f").replace("kept", "other")
    function = load_c(first, source.replace("NAME", "g"), pipeline=pipeline)["g"]
    with pytest.raises(irlink.TrapError, match="'check") as generic:
        function(1)
    with pytest.raises(irlink.TrapError) as specialised:
        function.specialize(constants={0: 1})(1)
    assert str(specialised.value) == str(generic.value) and "scoped" not in str(generic.value)
