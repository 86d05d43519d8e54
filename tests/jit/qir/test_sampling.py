"""`irlink.jit.sample`, on every runtime."""

import math
import os
import signal
import threading
from collections import Counter

import numpy
import pytest

import irlink
from helpers.qir import assert_alike, installed, kernel, measured
from irlink.jit import sample
from irlink.jit.qir import experiment
from irlink.jit.qir.needs import RUNTIMES

BELL = f"call void @qis.h__body(#0)\ncall void @qis.cnot__body(#0, #1)\n{measured(0, 1)}"
COIN = """call void @qis.h__body(#0)
    call void @qis.mresetz__body(#0, #0)
    %bit = call i1 @rt.read_result(#0)
"""


@pytest.fixture(params=list(RUNTIMES))
def runtime(request):
    return installed(request.param)


@pytest.fixture(autouse=True)
def some_runtime():
    installed("qirrunner")


def test_the_seed_decides_the_shots(runtime):
    def run(seed):
        return sample(kernel(BELL), 200, seed=seed, runtime=runtime, noise={"gate2": 0.2})

    fresh = run(None)
    assert fresh.array.shape == (200, 2) and fresh.array.dtype == numpy.uint8
    assert fresh.counts == Counter(map(tuple, fresh.array.tolist()))
    assert (run(fresh.seed).array == fresh.array).all() and (run(0).array == run(0).array).all()
    assert (run(0).array != run(2**32).array).any() and (run(None).array != fresh.array).any()


def test_noise_falls_once_on_a_composed_gate(runtime):
    """`sx` is three primitives, and `swap` may be."""
    body = f"""call void @qis.sx__body(#0)
        call void @qis.sx__body(#0)
        call void @qis.swap__body(#0, #1)
        call void @qis.reset__body(#2)
        {measured(0, 1, 2)}"""
    noise = {"gate1": 0.15, "gate2": 0.3, "measure": 0.05, "reset": 0.2}
    ours = sample(kernel(body), 3000, seed=1, runtime=runtime, noise=noise)
    installed("stim")
    import stim

    theirs = stim.Circuit(
        "SQRT_X 0\nDEPOLARIZE1(0.15) 0\nSQRT_X 0\nDEPOLARIZE1(0.15) 0\nSWAP 0 1\n"
        "DEPOLARIZE2(0.3) 0 1\nR 2\nX_ERROR(0.2) 2\nX_ERROR(0.05) 0 1 2\nM 0 1 2"
    ).compile_sampler(seed=1)
    assert_alike(ours.counts, Counter(map(tuple, theirs.sample(30_000).astype(int).tolist())))


def test_qubits_are_fresh_in_each_shot_and_after_a_release(runtime):
    body = """%first = call ptr @rt.qubit_allocate(ptr null)
        call void @qis.x__body(ptr %first)
        call void @rt.qubit_release(ptr %first)
        %kept = call ptr @rt.qubit_allocate(ptr null)
        call void @qis.mz__body(ptr %kept, #0)
        call void @qis.x__body(ptr %kept)
        call void @qis.mz__body(#0, #1)
        call void @qis.mz__body(ptr %kept, #2)"""
    assert sample(kernel(body), 40, runtime=runtime).counts == {(0, 0, 1): 40}


def test_a_python_decoder_corrects_and_its_exception_names_the_shot(runtime):
    body = f"""{COIN}%flip = call i1 @decode(i1 zeroext %bit)
        br i1 %flip, label %correct, label %done
        correct: call void @qis.x__body(#1)
        br label %done
        done: call void @rt.bool_record_output(i1 %bit, ptr null)
        {measured(1)}"""
    program, seen = kernel(body, rest="declare i1 @decode(i1 zeroext)"), []
    shots = sample(program, 60, seed=1, runtime=runtime, symbols={"decode": lambda bit: not bit})
    assert set(shots.counts) == {(False, 1), (True, 0)}

    def failing(bit):
        seen.append(bit)
        return 1 // (38 - len(seen)) > 0

    with pytest.raises(ZeroDivisionError, match="in shot 37, counting from 0, with the seed 1"):
        sample(program, 60, seed=1, runtime=runtime, symbols={"decode": failing})
    assert seen == [bool(bit) for bit in shots.array[:38, 0]]


def test_a_kernel_that_records_nothing_has_its_measurements_recorded():
    silent = kernel("call void @qis.x__body(#1)\ncall void @qis.mz__body(#1, #0)", "void @silent()")
    assert sample([kernel(BELL), silent], 3, entry="silent").counts == {(1,): 3}


def test_the_forms_of_cudaqs_c_plus_plus_compiler():
    body = """%all = call ptr @rt.qubit_allocate_array_with_state_fp32(i64 2, ptr @amplitudes)
        %head = call ptr @rt.array_slice(ptr %all, i32 1, i64 1, i64 -1, i64 1)
        %tail = call ptr @rt.qubit_allocate_array(i64 1)
        %both = call ptr @rt.array_concatenate(ptr %head, ptr %tail)
        %control.at = call ptr @rt.array_get_element_ptr_1d(ptr %both, i64 0)
        %target.at = call ptr @rt.array_get_element_ptr_1d(ptr %both, i64 1)
        %control = load ptr, ptr %control.at
        %target = load ptr, ptr %target.at
        call void (i64, ptr, ...) @invokeWithControlQubits(
            i64 1, ptr @qis.x__ctl, ptr %control, ptr %target)
        %result = call ptr @qis.mz(ptr %target)
        call void @rt.bool_span_record_output(ptr %result, i64 1)
        call void @rt.int_span_record_output(ptr @shorts, i64 2, i32 2)
        call void @rt.float_span_record_output(ptr @amplitudes, i64 3, i32 4)"""
    rest = """@amplitudes = constant [4 x float] [float 0.0, float 0.0, float 1.0, float 0.0]
        @shorts = constant [2 x i16] [i16 -2, i16 300]
        declare void @invokeWithControlQubits(i64, ptr, ...)
        declare void @__quantum__qis__x__ctl(ptr, ptr)"""
    shots = sample(kernel(body, rest=rest), 5, runtime=installed("nvqir"))
    assert shots.counts == {(True, -2, 300, 0.0, 0.0, 1.0): 5}


def test_a_bool_is_its_lowest_bit():
    body = """%even = trunc i64 %number to i1
        call void @rt.bool_record_output(i1 %even, ptr null)"""
    program = kernel(body, 'void @k(i64 %number) "entry_point"')
    assert list(sample(program, 1, args=(6,))) == [(False,)]


def test_shots_of_different_shapes_are_counted_but_make_no_array():
    body = f"""{COIN}br i1 %bit, label %more, label %done
        more: call void @rt.int_record_output(i64 -5, ptr null)
        br label %done
        done: call void @rt.result_record_output(#0, ptr null)"""
    shots = sample(kernel(body), 300, seed=1)
    assert_alike(shots.counts, {(0,): 1e6, (-5, 1): 1e6})
    assert Counter(shots) == shots.counts and len(shots) == 300
    with pytest.raises(irlink.Error, match="from 1 to 2 values"):
        shots.array  # noqa: B018


@pytest.mark.parametrize(("number", "dtype"), [(-3, float), (2**53 + 1, object)])
def test_an_array_holds_every_returned_value_exactly(number, dtype):
    body = """%a = insertvalue { i64, float, i1 } { i64 0, float 0.5, i1 true }, i64 %number, 0
        ret { i64, float, i1 } %a"""
    program = kernel(body, "{ i64, float, i1 } @__nvqpp__mlirgen__k(i64 %number)")
    array = sample(program, 2, args=[number]).array
    assert array.dtype == dtype and array.tolist() == [[number, 0.5, 1]] * 2


def test_the_notebook_histogram_is_escaped_and_bounded():
    body = "".join(f"call void @qis.h__body(#{qubit})\n{measured(qubit)}" for qubit in range(7))
    shots = sample(kernel(body, 'void @"<script>"() "entry_point"'), 2000, seed=1)
    page = shots._repr_html_()
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert page.count("<code>") == 33 and "(96 others)" in page and "(96 others)" in repr(shots)


def test_a_long_run_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(experiment, "_SECONDS_BEFORE_PROGRESS", 0)
    sample(kernel(BELL), 5000, progress=True)
    assert "/5.00k" in capsys.readouterr().err


def test_ctrl_c_stops_even_an_endless_shot_and_the_next_run_is_sound(runtime):
    body = f"call void @started()\nbr label %again\nagain: {COIN}br label %again\nend: ret void"
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    program = kernel(body, rest="declare void @started()")
    with pytest.raises(KeyboardInterrupt):
        sample(program, runtime=runtime, symbols={"started": timer.start})
    assert set(sample(kernel(BELL), 60, seed=1, runtime=runtime).counts) == {(0, 0), (1, 1)}


def test_a_decoder_cannot_wipe_the_state_of_its_own_shot():
    program = kernel("call void @nested()", rest="declare void @nested()")
    with pytest.raises(irlink.Error, match="it is in use"):
        sample(program, symbols={"nested": lambda: sample(kernel(BELL))})


def test_a_call_must_agree_with_its_declaration():
    program = b"""declare ptr @__quantum__qis__m__body(ptr)
        define void @k() "entry_point" {
          call void @__quantum__qis__m__body(ptr null, ptr null)
          ret void
        }"""
    with pytest.raises(irlink.Error, match=r":3:\d+: error: .*m__body"):
        sample(program)


def test_a_function_that_the_user_defines_is_not_replaced():
    seen = []
    symbols = {"__quantum__qis__vendor__body": seen.append}
    sample(kernel("call void @qis.vendor__body(#3)"), 2, symbols=symbols)
    assert seen == [3, 3]


@pytest.mark.parametrize(
    ("body", "keywords", "complaint"),
    [
        ("call void @qis.vendor__body(#0)", {}, r":2:\d+: .*vendor__body' is no known QIR"),
        (
            "call void @qis.rx__body(#0, double 1.0)",
            {},
            r"(?s)void \(ptr, double\).*\(double, ptr\)",
        ),
        ("call void @qis.ccx__body(#0, #1, #2)", {"noise": {"gate2": 0.1}}, "acts on 3 qubits"),
        ("call void @qis.x__body(#40)", {"runtime": "nvqir"}, "needs 41 qubits"),
        ("call void @qis.cz__body(#1, #1)", {}, r"(?s)cz__body' was given qubit 1 twice.*shot 0"),
        ("call void @qis.rx__body(double 0x7FF8000000000000, #0)", {}, "not a number"),
        ("call void @rt.qubit_release(#0)\n" * 2, {}, "qubit 0 was released twice"),
        ("call ptr @rt.array_get_element_ptr_1d(#0, i64 2)", {}, "index 2 is outside"),
        (BELL, {"noise": {"gate": 0.1}}, "no noise 'gate'; the kinds are gate1"),
        (BELL, {"noise": {"reset": math.nan}}, "must be a probability"),
        (BELL, {"args": (1,)}, "takes nothing, but was given 1"),
        (BELL, {"shots": 0}, "'shots' must be a whole number"),
        (BELL, {"runtime": "aer"}, "no runtime 'aer'"),
    ],
)
def test_what_cannot_be_right_is_refused(body, keywords, complaint):
    if keywords.get("runtime") in RUNTIMES:
        installed(keywords["runtime"])
    with pytest.raises(irlink.Error, match=complaint):
        sample(kernel(body), **keywords)


@pytest.mark.parametrize(
    ("header", "body", "args", "complaint"),
    [
        ("void @k()", "", (), "no entry point"),
        ('void @k(double %a) "entry_point"', "", (), r"takes arguments \(double\)"),
        ('void @k(i8 %a) "entry_point"', "", (300,), "argument 1, which is 300"),
        ('i64 @k() "entry_point"', "ret i64 3", (), "shot 0, counting from 0, ended with .* 3"),
        ('{ ptr, i64 } @k() "entry_point"', "ret { ptr, i64 } undef", (), "not show of what"),
    ],
)
def test_an_entry_point_that_cannot_be_sampled_is_refused(header, body, args, complaint):
    with pytest.raises(irlink.Error, match=complaint):
        sample(kernel(body, header), args=args)
