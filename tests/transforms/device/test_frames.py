"""A kernel's frames in the JIT and in a built program, and what their statuses are said to mean."""

import numpy as np
import pytest
from numpy.typing import NDArray

import irlink
from helpers.device import compile_decoder
from helpers.tools import CASES, execute, package, run_tool
from helpers.tools import irlink as command

REALTIME = CASES / "device" / "realtime"
# Enough of a simulator for these kernels, which flip the first of three qubits.
HOST = """
@next = global i64 0
declare i32 @__nvqpp__mlirgen__k()
define i32 @main() { %r = call i32 @__nvqpp__mlirgen__k() ret i32 %r }
define ptr @__quantum__rt__qubit_allocate() {
  %n = atomicrmw add ptr @next, i64 1 monotonic
  %q = inttoptr i64 %n to ptr
  ret ptr %q
}
define void @__quantum__rt__qubit_release(ptr) { ret void }
define void @__quantum__qis__x(ptr) { ret void }
define i64 @__quantum__qis__mz_handle__to__register(ptr %q, ptr) {
  %r = ptrtoint ptr %q to i64
  ret i64 %r
}
define i1 @__quantum__rt__read_result(ptr %r) { %one = icmp eq ptr %r, null ret i1 %one }
"""


def outcome(verb, folder, *arguments):
    (folder / "host.ll").write_text(HOST)
    if verb == "run":
        return command("run", folder / "host.ll", *arguments)
    command("build", folder / "host.ll", *arguments, "-o", folder / "program", check=True)
    return execute(folder / "program")


@pytest.mark.parametrize(("verb", "level"), [("run", 0), ("build", 2)])
def test_both_of_cuda_qs_kernels_run_with_their_decoder(tmp_path, verb, level):
    decoder = compile_decoder(tmp_path, "cpp", level, (REALTIME / "decoder.cpp").read_text())
    for kernel, *flags in (["kernel.ll"], ["vendor-kernel.ll", "--bridge-callables"]):
        done = outcome(verb, tmp_path, REALTIME / kernel, decoder, *flags)
        assert (done.returncode, done.stdout, done.stderr) == (1, "got 3 bits, 1 set\n", "")


@pytest.mark.parametrize("verb", ["run", "build"])
def test_a_status_is_not_taken_for_another_trap_code(tmp_path, write, verb):
    decoder = write("decoder.ll", "define i32 @decode_bits(i64) { ret i32 0 }")
    done = outcome(verb, tmp_path, REALTIME / "kernel.ll", decoder)
    assert done.returncode == 70 and "unsupported return type" not in done.stderr
    assert "of the id 411746424 in '__nvqpp__mlirgen__k' failed: invalid argument" in done.stderr


def decoder_that_returns(result):
    text = f"{result}(long, const bool[])"
    return f"""@__irlink_device_declare_decode_bits = constant [{len(text)} x i8] c"{text}"
        define {result} @decode_bits(i64, ptr, i64) {{ ret {result} 0 }}"""


@pytest.mark.parametrize("pipeline", ["", "default<O2>"])
@pytest.mark.parametrize(
    ("decoder", "code", "message"),
    [
        ("", 6, "no device function has that id"),
        (decoder_that_returns("i64"), 5, "response too large"),
        (decoder_that_returns("i8"), 6, "response has the wrong length"),
    ],
    ids=["unknown", "long", "short"],
)
def test_each_failure_has_its_own_message(decoder, code, message, pipeline):
    kernel = irlink.optimize(REALTIME / "kernel.ll", pipeline)
    program = irlink.jit.load([HOST.encode(), kernel, decoder.encode()])
    with pytest.raises(irlink.TrapError, match=message) as raised:
        program["main"]()
    assert raised.value.code == code


@pytest.mark.parametrize(("status", "message"), [(2, "not initialised"), (77, "status of its own")])
def test_a_real_transport_beats_the_frames_supplied(status, message):
    symbols = {"__cudaq_device_call_acquire_realtime_frame": lambda *_: status}
    program = irlink.jit.load([HOST.encode(), REALTIME / "kernel.ll"], symbols=symbols)
    with pytest.raises(irlink.TrapError, match=message):
        program["main"]()


def test_an_object_of_a_kernel_alone_leaves_its_frames_to_a_transport(tmp_path):
    command("build", "-c", REALTIME / "kernel.ll", "-o", tmp_path / "kernel.o", check=True)
    undefined = run_tool("nm", "--undefined-only", tmp_path / "kernel.o").stdout
    assert undefined.count("realtime_frame") == 3


def test_a_realtime_kernel_is_sampled_with_a_compiled_decoder(tmp_path):
    package("qirrunner")
    decoder = compile_decoder(tmp_path, "cpp", 2, (REALTIME / "decoder.cpp").read_text())
    shots = irlink.jit.sample([REALTIME / "kernel.ll", decoder], shots=5, runtime="qirrunner")
    assert shots.counts == {(1,): 5}


def annotated(round: int, bits: NDArray[np.bool_]) -> np.int32:
    return 100 * round + bits @ [1, 2, 4]


@pytest.mark.parametrize(
    ("kernel", "decoder"),
    [("kernel.ll", annotated), ("vendor-kernel.ll", lambda round, bits: annotated(round, bits))],
)
def test_either_kernel_is_sampled_with_a_python_decoder(kernel, decoder):
    package("stim")
    symbols = {"decode_bits": decoder}
    shots = irlink.jit.sample(REALTIME / kernel, shots=5, runtime="stim", symbols=symbols)
    assert shots.counts == {(701,): 5}


def test_inspect_refuses_a_collision_of_either_kind(write):
    realtime = "".join(f'declare void @{n}() "device-call"\n' for n in ("costarring", "liquid"))
    for path in (CASES / "device" / "collision.ll", write("a.ll", realtime)):
        done = command("inspect", path)
        assert done.returncode == 1 and "have the same" in done.stderr
