import re
import sys

import pytest

from helpers.tools import CASES, ROOT, compile_to_ir, execute, irlink, missing, run_tool
from irlink.jit.qir.runtimes import RUNTIMES
from irlink.jit.qir.shots import run_shots
from irlink.support.diagnostics import Error
from irlink.support.options import Options

QIR = CASES / "qir"
EXAMPLE = ROOT / "examples" / "qir"


def installed(name):
    if not RUNTIMES[name].paths():
        missing(f"the QIR runtime {name}: {RUNTIMES[name].install}")
    return name


@pytest.fixture(params=list(RUNTIMES))
def runtime(request):
    return installed(request.param)


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    return compile_to_ir(QIR / "decoder.c", tmp_path_factory.mktemp("decoder"))


def shots(*arguments, count=10):
    """The measured bits of each shot, and the finished process."""
    done = irlink("run", *arguments, "--shots", count, check=True)
    records = done.stdout.split("START\n")[1:]
    assert len(records) == count and all(each.endswith("END\t0\n") for each in records)
    return ["".join(re.findall(r"OUTPUT\tRESULT\t(\d)", each)) for each in records], done


def kernel(body, attributes='"entry_point" "required_num_qubits"="2"', result="void"):
    return f"""
        declare void @__quantum__qis__x__body(ptr)
        declare void @__quantum__qis__h__body(ptr)
        declare void @__quantum__qis__cnot__body(ptr, ptr)
        declare void @__quantum__qis__mz__body(ptr, ptr)
        declare void @__quantum__rt__result_record_output(ptr, ptr)
        declare void @__quantum__rt__int_record_output(i64, ptr)
        @label = constant [2 x i8] c"n\\00"
        define {result} @kernel() {attributes} {{ {body} }}"""


def measured(*qubits):
    places = [f"ptr inttoptr (i64 {qubit} to ptr)" for qubit in qubits]
    return "".join(
        f"call void @__quantum__qis__mz__body({place}, {place})\n"
        f"call void @__quantum__rt__result_record_output({place}, ptr null)\n"
        for place in places
    )


def test_qsharp_with_a_decoder_measures_one_on_every_shot(decoder):
    bits, _ = shots(QIR / "qdk-decode.ll", decoder, "--runtime", installed("qirrunner"))
    assert set(bits) == {"1"}


def test_cudaq_with_a_decoder_measures_one_on_every_shot(runtime, decoder):
    bits, done = shots(QIR / "cudaq-adaptive-decode.ll", decoder, "--runtime", runtime)
    assert set(bits) == {"11"} and done.stdout.count("log_round(1)\n") == 10
    assert "OUTPUT\tARRAY\t2\tarray<i1 x 2>\nOUTPUT\tRESULT\t1\tr00000\n" in done.stdout


def test_full_qir_has_its_kernel_and_its_runtime_found(decoder):
    installed("nvqir")
    _, done = shots(QIR / "cudaq-full-decode.ll", decoder, count=3)
    assert done.stdout == "START\nlog_round(1)\nEND\t0\n" * 3


def test_the_decoder_may_be_a_native_library(runtime, tmp_path):
    library = tmp_path / "libdecoder.so"
    run_tool("cc", "-shared", "-fPIC", QIR / "decoder.c", "-o", library)
    flags = ("--load", library, "--insert-trap", "--runtime", runtime)
    assert set(shots(QIR / "cudaq-adaptive-decode.ll", *flags)[0]) == {"11"}


def test_shots_are_independent_and_entangled(runtime, write):
    bell = f"""call void @__quantum__qis__h__body(ptr null)
        call void @__quantum__qis__cnot__body(ptr null, ptr inttoptr (i64 1 to ptr))
        {measured(0, 1)} ret void"""
    bits, _ = shots(write("bell.ll", kernel(bell)), "--runtime", runtime, count=60)
    assert set(bits) == {"00", "11"}


def test_the_records_are_those_of_qirrunner_itself(runtime, write):
    installed("qirrunner")
    body = f"""call void @__quantum__qis__x__body(ptr null) {measured(0)}
        call void @__quantum__rt__int_record_output(i64 -7, ptr @label) {measured(1)} ret void"""
    path = write("k.ll", kernel(body))
    script = "import qirrunner, sys; qirrunner.run(sys.argv[1], shots=2)"
    expected = execute(sys.executable, "-c", script, path, check=True).stdout
    assert shots(path, "--runtime", runtime, count=2)[1].stdout == expected


def test_a_count_that_is_too_low_is_warned_of_and_raised(runtime, write):
    body = f"call void @__quantum__qis__x__body(ptr inttoptr (i64 4 to ptr)) {measured(4)} ret void"
    bits, done = shots(write("k.ll", kernel(body)), "--runtime", runtime, count=2)
    assert bits == ["1", "1"] and "uses qubit 4" in done.stderr


def test_a_stub_traps_as_it_does_without_a_runtime(runtime):
    done = irlink("run", QIR / "cudaq-adaptive-decode.ll", "--insert-trap", "--runtime", runtime)
    assert done.returncode == 70 and "'decode_syndrome'" in done.stderr


def test_a_failing_shot_gives_the_exit_status(write):
    path = write("k.ll", kernel("ret i64 3", result="i64"))
    done = irlink("run", path, "--runtime", installed("qirrunner"))
    assert done.returncode == 3 and done.stdout.endswith("END\t3\n")


def test_a_missing_gate_is_named_with_the_runtime_that_has_it(decoder):
    done = irlink("run", QIR / "cudaq-full-decode.ll", decoder, "--runtime", installed("qirrunner"))
    assert done.returncode == 1 and done.stdout == ""
    assert ":12:17: error: the runtime 'qirrunner' lacks '__quantum__qis__mz'" in done.stderr
    assert "--runtime nvqir" in done.stderr and "cuda-quantum" in done.stderr


@pytest.mark.parametrize(("name", "package"), [("qirrunner", "irlink[qir]"), ("nvqir", "cuda-qu")])
def test_a_missing_runtime_says_what_to_install(monkeypatch, name, package):
    monkeypatch.setattr(RUNTIMES[name], "files", ("absent.so",))
    with pytest.raises(Error, match=f"(?s)not installed.*pip install.*{re.escape(package)}"):
        run_shots(QIR / "pyqir-0.12-bell.ll", Options(), runtime=name)


def test_several_entry_points_need_a_choice(decoder):
    inputs = (QIR / "qdk-decode.ll", QIR / "cudaq-adaptive-decode.ll", decoder)
    done = irlink("run", *inputs, "--runtime", installed("qirrunner"))
    assert done.returncode == 1 and "--entry NAME" in done.stderr
    bits, done = shots(*inputs, "--entry", "ENTRYPOINT__main", count=1)
    assert bits == ["1"] and done.stderr == ""


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (kernel("ret void", attributes=""), "no entry point"),
        ('define void @k(double %angle) "entry_point" { ret void }', "takes arguments"),
        (
            """declare void @__quantum__rt__result_record_output(ptr)
            define void @k() "entry_point" {
              call void @__quantum__rt__result_record_output(ptr null) ret void }""",
            "without the label",
        ),
    ],
)
def test_what_cannot_run_is_refused(write, text, complaint):
    done = irlink("run", write("k.ll", text), "--runtime", installed("qirrunner"))
    assert done.returncode == 1 and complaint in done.stderr


def test_the_example_corrects_every_error(runtime, tmp_path):
    decoder = compile_to_ir(EXAMPLE / "decoder.c", tmp_path)
    bits, done = shots(EXAMPLE / "repetition-code.ll", decoder, "--runtime", runtime, count=80)
    assert set(bits) == {"111"}
    assert set(re.findall(r"syndrome (\d)", done.stderr)) == set("0123")
