"""What Q# emitted before its version 1 does what it does in qirrunner's own runner."""

import re
from collections import Counter

import pytest

from helpers.qir import assert_alike, installed, kernel, measured
from helpers.tools import irlink, package
from irlink.jit import sample
from irlink.support.diagnostics import Error

SHOTS = 1500
HEADER = 'void @kernel() "entry_point" "required_num_qubits"="3" "required_num_results"="3"'
TEXT = '@text = constant [6 x i8] c"{a} b\\00"\n'


def theirs(program, shots):
    lines = []
    run = package("qirrunner").run_bytes
    run(program, shots=shots, rng_seed=1, output_fn=lambda output: lines.append(str(output)))
    return "".join(lines)


def array(name, type_, values):
    size = 1 if type_ == "i2" else 8
    text = f"%{name} = call ptr @rt.array_create_1d(i32 {size}, i64 {len(values)})\n"
    for index, value in enumerate(values):
        text += (
            f"%{name}{index} = call ptr @rt.array_get_element_ptr_1d(ptr %{name}, i64 {index})\n"
        )
        text += f"store {type_} {value}, ptr %{name}{index}\n"
    return text


def packed(name, *fields):
    text = f"%{name} = call ptr @rt.tuple_create(i64 {8 * len(fields)})\n"
    for index, field in enumerate(fields):
        text += f"%{name}{index} = getelementptr i64, ptr %{name}, i64 {index}\n"
        text += f"store {field}, ptr %{name}{index}\n"
    return text


def messages(text):
    return re.findall(r"INFO\t(.*)", text)


def test_strings_and_mathematics(tmp_path):
    unary = (
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "tanh",
        "arcsin",
        "arccos",
        "arctan",
        "sqrt",
        "log",
    )
    values = [
        *(("double", f"@qis.{name}__body(double 0.375)") for name in unary),
        ("double", "@qis.arctan2__body(double 1.0, double -2.0)"),
        ("double", "@qis.ieeeremainder__body(double 11.0, double 4.0)"),
        ("double", "@qis.nan__body()"),
        ("double", "@qis.infinity__body()"),
        *(
            ("i1", f"@qis.{name}__body(double 0x{bits}000000000000)")
            for name in ("isnan", "isinf", "isnegativeinfinity")
            for bits in ("7FF0", "FFF0", "7FF8")
        ),
        ("i1", "@rt.string_equal(ptr %text, ptr %text)"),
        ("i1", "@rt.string_equal(ptr %text, ptr %twice)"),
        ("i64", "@qis.drawrandomint__body(i64 -7, i64 -7)"),
    ]
    kinds = {"double": "double", "i1": "bool", "i64": "int"}
    body = "%text = call ptr @rt.string_create(ptr @text)\n"
    body += "%twice = call ptr @rt.string_concatenate(ptr %text, ptr %text)\n"
    body += "%one = call ptr @rt.result_get_one()\n"
    spelled = [
        "result_to_string(ptr %one)",
        "qubit_to_string(#2)",
        "double_to_string(double 1.0e-9)",
    ]
    spelled += [f"pauli_to_string(i2 {pauli})" for pauli in (0, 1, -2, -1)]
    for index, (type_, call) in enumerate(values):
        body += f"%v{index} = call {type_} {call}\n"
        spelled.append(f"{kinds[type_]}_to_string({type_} %v{index})")
    for index, call in enumerate([*spelled, "string_concatenate(ptr %twice, ptr %text)"]):
        body += f"%s{index} = call ptr @rt.{call}\ncall void @rt.message(ptr %s{index})\n"
    (path := tmp_path / "early.ll").write_bytes(program := kernel(body, HEADER, TEXT))
    expected = messages(theirs(program, 1))
    assert len(expected) == len(spelled) + 1
    ours = irlink("run", path, "--shots", 3, "--runtime", installed("stim"), check=True).stdout
    assert [messages(shot) for shot in ours.split("START")[1:]] == [expected] * 3


def test_fail_is_an_error_with_its_text():
    body = "%text = call ptr @rt.string_create(ptr @text)\ncall void @rt.fail(ptr %text)"
    with pytest.raises(Error, match=r"the program failed: '\{a\} b'\nnote: in shot 0"):
        sample(kernel(body, rest=TEXT), runtime=installed("qirrunner"))


def test_random_numbers_follow_the_seed():
    body = """%int = call i64 @qis.drawrandomint__body(i64 -1, i64 2)
        %real = call double @qis.drawrandomdouble__body(double 2.0, double 6.0)
        %whole = fptosi double %real to i64
        call void @rt.int_record_output(i64 %int, ptr null)
        call void @rt.int_record_output(i64 %whole, ptr null)"""
    first, again, other = (
        sample(kernel(body), SHOTS, seed=seed, runtime=installed("stim")) for seed in (1, 1, 2)
    )
    assert list(first) == list(again) != list(other)
    assert_alike(first.counts, {(i, j): 1e6 for i in range(-1, 3) for j in range(2, 6)})


# Each variant turns qubit 2 in its own way, so the wrong one shows.
VARIANTS = "@variants = constant [4 x ptr] [ptr @v0, ptr @v1, ptr @v2, ptr @v3]\n" + "".join(
    f"define void @v{index}(ptr %captures, ptr %arguments, ptr %result) {{\n"
    f"%controls = load ptr, ptr %arguments\ncall void @__quantum__qis__{call}\nret void\n}}\n"
    for index, call in enumerate(
        (
            "ry__body(double -0.5, ptr inttoptr (i64 2 to ptr))",
            "ry__body(double 0.5, ptr inttoptr (i64 2 to ptr))",
            "r__ctl(ptr %controls, ptr %captures)",
            "r__ctladj(ptr %controls, ptr %captures)",
        )
    )
)
OPERANDS = (
    array("first", "i64", [0])
    + array("second", "i64", [1])
    + array("pair", "i64", [2, 1])
    + array("all", "i64", [1, 0, 2])
    + array("yx", "i2", [-1, 1])
    + array("yiz", "i2", [-1, 0, -2])
    + packed("turn", "double 1.75", "#2")
    + packed("r", "i2 -1", "double 1.75", "#2")
    + packed("phase", "i2 0", "double 2.5", "#2")
    + packed("exp", "ptr %yx", "double 0.75", "ptr %pair")
    + packed("inner", "ptr %second", "ptr null")
    + packed("outer", "ptr %first", "ptr %inner")
    + "%callable = call ptr @rt.callable_create(ptr @variants, ptr null, ptr %r)\n"
)


def invoked(name, *functors):
    return (
        f"%{name} = call ptr @rt.callable_copy(ptr %callable, i1 true)\n"
        + "".join(f"call void @rt.callable_make_{functor}(ptr %{name})\n" for functor in functors)
        + f"call void @rt.callable_invoke(ptr %{name}, ptr %outer, ptr null)"
    )


STEPS = [
    *(f"call void @qis.r__{form}(i2 1, double 1.25, #1)" for form in ("body", "adj")),
    *(f"call void @qis.exp__{form}(ptr %yiz, double 0.75, ptr %all)" for form in ("body", "adj")),
    *(f"call void @qis.r{axis}__ctl(ptr %first, ptr %turn)" for axis in "xyz"),
    *(
        f"call void @qis.{gate}__{form}(ptr %first, ptr %{arguments})"
        for gate, arguments in (("r", "r"), ("r", "phase"), ("exp", "exp"))
        for form in ("ctl", "ctladj")
    ),
    """%parity = call ptr @qis.measure__body(ptr %yiz, ptr %all)
    %one = call ptr @rt.result_get_one()
    %is_odd = call i1 @rt.result_equal(ptr %parity, ptr %one)
    %angle = select i1 %is_odd, double 2.0, double 0.0
    call void @qis.rx__body(double %angle, #0)""",
    invoked("adjoint", "adjoint"),
    invoked("plain", "adjoint", "adjoint"),
    invoked("once", "controlled"),
    invoked("twice", "controlled", "adjoint", "controlled"),
]


def turns(first, second, angles):
    return "".join(
        f"call void @qis.{gate}__body(double {angle}, #{qubit})\n"
        for qubit, pair in enumerate(angles)
        for gate, angle in zip((first, second), pair, strict=True)
    )


@pytest.fixture(scope="module")
def steps():
    before = turns("ry", "rz", ((1.75, 0.75), (2.0, -1.25), (1.5, 2.25)))
    after = turns("rx", "ry", ((1.25, 0.5), (-1.0, 0.625), (0.875, -0.75))) + measured(0, 1, 2)
    after += "".join(f"call void @qis.reset__body(#{qubit})\n" for qubit in range(3))
    body = OPERANDS + "".join(f"{before}{step}\n{after}" for step in STEPS)
    program = kernel(body, HEADER, VARIANTS)
    bits = [int(bit) for bit in re.findall(r"RESULT\t(\d)", theirs(program, SHOTS))]
    return program, package("numpy").array(bits).reshape(SHOTS, len(STEPS), 3)


@pytest.mark.parametrize(("runtime", "shots"), [("qirrunner", SHOTS), ("nvqir", 300)])
def test_paulis_and_callables(steps, runtime, shots):
    program, expected = steps
    ours = sample(program, shots, seed=1, runtime=installed(runtime)).array.reshape(shots, -1, 3)
    for index, step in enumerate(STEPS):
        counts = (Counter(map(tuple, rows[:, index].tolist())) for rows in (ours, expected))
        assert_alike(*counts, step)
