import warnings

import pytest

import irlink
from helpers.tools import CASES, compile_to_ir
from helpers.tools import irlink as command
from irlink.support.diagnostics import LinkWarning

QIR = CASES / "qir"
GATES = """
declare void @__quantum__qis__x__body(ptr)
declare void @__quantum__qis__mz__body(ptr, ptr)
declare i1 @__quantum__rt__read_result(ptr)
"""
FOUR = "ptr inttoptr (i64 4 to ptr)"


def warnings_of(*inputs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LinkWarning)
        irlink.link(list(inputs), for_llvm=22)  # with no word on the profile
    return "\n".join(str(each.message) for each in caught)


def with_helper(body, more=""):
    helper = f"{GATES}\n{more}\ndefine void @helper() {{\n{body}\nret void\n}}"
    return warnings_of(QIR / "calls-helper.ll", irlink.parse(helper, "helper.ll"))


def test_a_helper_on_a_higher_qubit_is_a_warning_at_its_line():
    done = command("link", QIR / "calls-helper.ll", QIR / "helper-on-qubit-4.ll")
    assert done.returncode == 0 and "define void @helper()" in done.stdout
    assert "helper-on-qubit-4.ll:3:3: warning: 'helper' uses qubit 4" in done.stderr
    assert '"required_num_qubits"="2"' in done.stderr and "it is raised to 5" in done.stderr


@pytest.mark.parametrize(
    "body",
    [
        f"call void @__quantum__qis__mz__body(ptr null, {FOUR})",
        f"call i1 @__quantum__rt__read_result({FOUR})",
    ],
)
def test_a_result_is_not_taken_for_a_qubit(body):
    said = with_helper(body)
    assert "uses result 4" in said and "required_num_results" in said and "qubit" not in said


@pytest.mark.parametrize(
    "body",
    [
        "%q = inttoptr i64 4 to ptr",
        f"%q = select i1 true, ptr null, {FOUR}",
        f"%slot = alloca ptr store {FOUR}, ptr %slot %q = load ptr, ptr %slot",
        "br label %a a: br label %b b: %n = phi i64 [4, %a] %q = inttoptr i64 %n to ptr",
    ],
)
def test_a_qubit_is_followed_through_instructions(body):
    assert "uses qubit 4" in with_helper(f"{body}\ncall void @__quantum__qis__x__body(ptr %q)")


def test_a_qubit_is_followed_through_unoptimised_c(write, tmp_path):
    source = """void __quantum__qis__x__body(void *);
        static void flip(long unused, long qubit) { __quantum__qis__x__body((void *)qubit); }
        void helper(void) { flip(9, 6); }"""
    helper = compile_to_ir(write("helper.c", source), tmp_path)
    assert "uses qubit 6" in warnings_of(QIR / "calls-helper.ll", helper)


@pytest.mark.parametrize(
    ("body", "is_too_high"),
    [
        (
            f"%q = alloca ptr store {FOUR}, ptr %q store ptr null, ptr %q %x = load ptr, ptr %q",
            False,
        ),
        ("%x = call ptr @fourth()", True),
        (
            f"%all = alloca [2 x ptr] %last = getelementptr ptr, ptr %all, i64 1 "
            f"store {FOUR}, ptr %last %i = call i64 @any() "
            "%at = getelementptr ptr, ptr %all, i64 %i %x = load ptr, ptr %at",
            True,
        ),
    ],
)
def test_only_what_reaches_a_gate_counts(body, is_too_high):
    more = f"declare i64 @any() define ptr @fourth() {{ ret {FOUR} }}"
    said = with_helper(f"{body} call void @__quantum__qis__x__body(ptr %x)", more)
    assert ("uses qubit 4" in said) == is_too_high


@pytest.mark.parametrize("ending", ["", "\n nounwind", " ; a comment"])
def test_one_high_qubit_among_many_gates_is_found_at_its_line(ending):
    def gate(qubit, result):
        operands = (f"ptr inttoptr (i64 {number} to ptr)" for number in (qubit, result))
        return f"  call void @__quantum__qis__mz__body({', '.join(operands)}){ending}\n"

    gates = "".join(gate(1, number) for number in range(100))
    said = with_helper(gates + gate(10, 0) + gate(9, 0) + gates)
    line = f"{GATES}\n\n\n{gates}".count("\n") + 1
    assert f"helper.ll:{line}:3: warning: 'helper' uses qubit 10," in said


def test_typed_pointers_and_the_old_attributes_are_read():
    kernel = """%Qubit = type opaque
        declare void @helper()
        define void @k() "EntryPoint" "requiredQubits"="1" { call void @helper() ret void }"""
    helper = """%Qubit = type opaque
        declare void @__quantum__qis__h__body(%Qubit*)
        define void @helper() {
          call void @__quantum__qis__h__body(%Qubit* inttoptr (i64 1 to %Qubit*)) ret void }"""
    assert "uses qubit 1" in warnings_of(irlink.parse(kernel), irlink.parse(helper))


def test_what_is_in_range_or_never_reached_is_no_warning():
    unreached = f"define void @other() {{ call void @__quantum__qis__x__body({FOUR}) ret void }}"
    in_range = "call void @__quantum__qis__x__body(ptr inttoptr (i64 1 to ptr))"
    assert with_helper(in_range, unreached) == ""
    assert with_helper(f"call void @log({FOUR})", "declare void @log(ptr)") == ""
    assert warnings_of(QIR / "qdk-decode.ll", QIR / "decoder-typed.ll") == ""


def test_two_entry_points_are_a_warning_that_names_both():
    said = warnings_of(QIR / "qdk-decode.ll", QIR / "cudaq-adaptive-decode.ll")
    assert "two entry points, 'ENTRYPOINT__main' and '__nvqpp__mlirgen__decode'" in said
    assert "qdk-decode.ll:6:1: note" in said
