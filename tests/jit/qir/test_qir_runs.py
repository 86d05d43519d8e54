"""`irlink run` on QIR: its records, its exit status and its refusals."""

import re
import signal
import subprocess
import sys

import pytest

from helpers.qir import STATE_VECTORS, installed, kernel, measured
from helpers.tools import CASES, compile_to_ir, execute, irlink, run_tool
from irlink.jit import load, sample
from irlink.jit.qir.needs import RUNTIMES
from irlink.support.diagnostics import Error

QIR = CASES / "qir"
LABEL = '@label = constant [2 x i8] c"n\\00"'


@pytest.fixture(params=STATE_VECTORS)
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


def test_qsharp_with_a_decoder_measures_one_on_every_shot(decoder):
    bits, _ = shots(QIR / "qdk-decode.ll", decoder, "--runtime", installed("qirrunner"))
    assert set(bits) == {"1"}


def test_cudaq_with_a_decoder_measures_one_on_every_shot(runtime, decoder):
    bits, done = shots(QIR / "cudaq-adaptive-decode.ll", decoder, "--runtime", runtime)
    assert set(bits) == {"11"} and done.stdout.count("log_round(1)\n") == 10
    assert "OUTPUT\tARRAY\t2\tarray<i1 x 2>\nOUTPUT\tRESULT\t1\tr00000\n" in done.stdout


def test_full_qir_has_its_kernel_found_and_its_measurements_recorded(decoder):
    installed("qirrunner")
    _, done = shots(QIR / "cudaq-full-decode.ll", decoder, count=3)
    header = "HEADER\tschema_id\tordered\nHEADER\tschema_version\t2.0\n"
    shot = "START\nlog_round(1)\nOUTPUT\tRESULT\t1\nOUTPUT\tRESULT\t1\nEND\t0\n"
    assert done.stdout == header + shot * 3


def test_the_decoder_may_be_a_native_library(runtime, tmp_path):
    library = tmp_path / "libdecoder.so"
    run_tool("cc", "-shared", "-fPIC", QIR / "decoder.c", "-o", library)
    flags = ("--load", library, "--insert-trap", "--runtime", runtime)
    assert set(shots(QIR / "cudaq-adaptive-decode.ll", *flags)[0]) == {"11"}


def test_the_records_are_those_of_qirrunner_itself(write):
    body = """call void @qis.x__body(#0)
        call void @qis.m__body(#0, #0)
        call void @rt.tuple_record_output(i64 4, ptr @label)
        call void @rt.result_record_output(#0, ptr @label)
        call void @rt.bool_record_output(i1 true, ptr @label)
        call void @rt.double_record_output(double 0.25, ptr @label)
        call void @rt.int_record_output(i64 -7, ptr @label)"""
    path = write("k.ll", kernel(body, rest=LABEL).decode())
    script = "import qirrunner, sys; qirrunner.run(sys.argv[1], shots=2)"
    ours = shots(path, "--runtime", installed("qirrunner"), count=2)[1].stdout
    expected = execute(sys.executable, "-c", script, path, check=True).stdout
    assert ours == "HEADER\tschema_id\tlabeled\nHEADER\tschema_version\t2.0\n" + expected


def test_labels_and_odd_numbers_stay_inside_the_grammar(write):
    body = """call void @rt.double_record_output(double 0xFFF0000000000000, ptr @label)
        call void @rt.double_record_output(double 0x7FF8000000000000, ptr null)"""
    label = r'@label = constant [7 x i8] c"%s\09\22\0Aa\00"'
    path = write("k.ll", kernel(body, rest=label).decode())
    output = shots(path, "--runtime", installed("qirrunner"), count=1)[1].stdout
    assert "OUTPUT\tDOUBLE\t-INF\t%s\\09\\22\\0Aa\nOUTPUT\tDOUBLE\tNAN\t\nEND" in output


def test_qir_2_has_dynamic_results_and_arrays(runtime):
    _, done = shots(QIR / "qir2-arrays.ll", "--runtime", runtime, count=2)
    assert done.stdout.count("OUTPUT\tRESULT_ARRAY\t10\tbits\nEND") == 2


def test_a_count_that_is_too_low_is_warned_of_and_raised(write):
    header = 'void @k() "entry_point" "required_num_qubits"="2"'
    text = kernel(f"call void @qis.x__body(#4)\n{measured(4)}", header).decode()
    bits, done = shots(write("k.ll", text), "--runtime", installed("nvqir"), count=2)
    assert bits == ["1", "1"] and "uses qubit 4" in done.stderr


def test_a_stub_traps_and_the_shot_is_named():
    flags = ("--insert-trap", "--runtime", installed("nvqir"))
    done = irlink("run", QIR / "cudaq-adaptive-decode.ll", *flags)
    assert done.returncode == 70 and "'decode_syndrome'" in done.stderr
    assert "in shot 0" in done.stderr


def test_a_failing_shot_gives_the_exit_status(write):
    path = write("k.ll", kernel("ret i64 3", 'i64 @k() "entry_point"').decode())
    done = irlink("run", path, "--runtime", installed("qirrunner"))
    assert done.returncode == 3 and done.stdout.endswith("END\t3\n")


def test_counts_with_arguments_noise_and_a_seed(write):
    body = f"""%angles = extractvalue {{ ptr, i64 }} %vector, 0
        %at = getelementptr double, ptr %angles, i64 %index
        %angle = load double, ptr %at
        call void @qis.rx__body(double %angle, #0)
        {measured(0)}call void @rt.bool_record_output(i1 %flag, ptr null)"""
    header = 'void @k(i64 %index, { ptr, i64 } %vector, i1 %flag) "entry_point"'
    path = write("k.ll", kernel(body, header).decode())
    flags = ("--counts", "--shots", 400, "--seed", 5, "--noise", "measure=0.25")
    runtime = installed("qirrunner")
    done = irlink("run", path, *flags, "--", 1, "0,3.141592653589793", "True", check=True)
    rows = re.findall(r"^(\d) true +(\d+) +[\d.]+%  #+$", done.stdout, re.M)
    arguments = (1, [0, 3.141592653589793], True)
    same = sample(path, 400, seed=5, noise={"measure": 0.25}, args=arguments, runtime=runtime)
    assert {(int(bit), True): int(count) for bit, count in rows} == same.counts
    assert 60 < same.counts[0, True] < 140


def test_ctrl_c_ends_a_long_run():
    command = ["-m", "irlink", "run", QIR / "pyqir-0.12-bell.ll", "--shots", str(10**12)]
    installed("qirrunner")
    with subprocess.Popen([sys.executable, "-P", *command], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"HEADER")
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    assert process.returncode == 130


@pytest.mark.parametrize(("name", "package"), [("qirrunner", "irlink[qir]"), ("nvqir", "cuda-qu")])
def test_a_missing_runtime_says_what_to_install(monkeypatch, name, package):
    monkeypatch.setattr(RUNTIMES[name], "files", ("absent.so",))
    with pytest.raises(Error, match=f"(?s)not installed.*pip install.*{re.escape(package)}"):
        sample(QIR / "pyqir-0.12-bell.ll", runtime=name)


def test_several_entry_points_need_a_choice(decoder):
    inputs = (QIR / "qdk-decode.ll", QIR / "cudaq-adaptive-decode.ll", decoder)
    done = irlink("run", *inputs, "--runtime", installed("qirrunner"))
    assert done.returncode == 1 and "--entry NAME" in done.stderr
    bits, done = shots(*inputs, "--entry", "ENTRYPOINT__main", count=1)
    assert bits == ["1"] and done.stderr == ""


def test_a_triple_that_qir_does_not_depend_on_stops_nothing(decoder, write):
    guppy = QIR / "front-ends" / "guppy-bell.ll"
    linked = irlink("link", guppy, decoder, "-S", "-o", "-", check=True)
    assert linked.stderr == "" and "aarch64" not in linked.stdout
    for dependence in ('module asm "nop"', "declare void @narrow(i8)", "@wide = global i128 0"):
        dependent = write("dependent.ll", f"{guppy.read_text()}\n{dependence}")
        with pytest.raises(Error, match="for the target 'aarch64"):
            sample(dependent)
        with pytest.raises(Error, match="the architecture is"):
            sample([dependent, decoder])


def test_the_shots_before_a_trap_are_printed(write):
    body = """%old = load i64, ptr @shots
        %new = add i64 %old, 1
        store i64 %new, ptr @shots
        call void @rt.int_record_output(i64 %old, ptr null)
        %is_last = icmp eq i64 %old, 100
        br i1 %is_last, label %trap, label %done
        trap: call void @qis.trap(i64 2)
        unreachable
        done: ret void"""
    path = write("k.ll", kernel(body, rest="@shots = global i64 0").decode())
    done = irlink("run", path, "--shots", 1000, "--runtime", installed("qirrunner"))
    assert done.returncode == 70 and "in shot 100," in done.stderr
    assert re.findall(r"INT\t(\d+)\nEND", done.stdout) == list(map(str, range(100)))


def test_recording_is_not_taken_for_printing():
    """That would have each shot written on its own, at 15 times the cost."""
    program = kernel("call void @rt.int_record_output(i64 1, ptr null)")
    with load(program, symbols={"__quantum__rt__int_record_output": lambda *_: None}) as loaded:
        assert not loaded.may_print


def test_a_python_decoders_mistakes_name_it():
    installed("qirrunner")
    program = kernel("call i64 @decode()", rest="declare i64 @decode()")
    with pytest.raises(Error, match="did you mean 'decoder'"):
        sample(program, symbols={"decoder": lambda: 0})
    with pytest.raises(Error, match="the result of 'decode' must be an integer"):
        sample(program, symbols={"decode": lambda: None})


def test_a_decoders_source_is_told_from_its_ir():
    done = irlink("run", QIR / "qdk-decode.ll", QIR / "decoder.c", "--counts")
    assert done.returncode == 1 and "with clang -S -emit-llvm" in done.stderr
