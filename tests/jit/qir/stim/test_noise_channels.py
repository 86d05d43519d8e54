"""CUDA-Q's `apply_noise`, against CUDA-Q's own density-matrix simulator."""

import json
import sys

import pytest

from helpers.clifford import assert_distribution, double, kernel, measure_all, sample
from helpers.tools import execute, irlink, package, run_tool
from irlink import Error

PAULI2 = ", ".join(f"{0.008 * (index + 1):.3f}" for index in range(15))
CHANNELS = {
    "XError": "0.3, q[0]",
    "YError": "0.3, q[0]",
    "ZError": "0.3, q[1]",
    "BitFlipChannel": "0.3, q[1]",
    "PhaseFlipChannel": "0.3, q[0]",
    "DepolarizationChannel": "0.3, q[0]",
    "Depolarization1": "0.3, q[1]",
    "Depolarization2": "0.6, q[0], q[1]",
    "Pauli1": "0.1, 0.2, 0.3, q[0]",
    "Pauli2": f"{PAULI2}, q[0], q[1]",
}
# On halves of Bell pairs, each Pauli has an outcome of its own.
KERNEL = """
@cudaq.kernel
def with_{name}():
    q = cudaq.qvector(4)
    for i in range(2):
        h(q[i])
        x.ctrl(q[i], q[i + 2])
    cudaq.apply_noise(cudaq.{name}, {arguments})
    for i in range(2):
        x.ctrl(q[i], q[i + 2])
        h(q[i])
    mz(q)
"""
SCRIPT = """
import json, cudaq, irlink.jit
{kernels}
cudaq.set_target("density-matrix-cpu")
cudaq.set_random_seed(1)
found = {{}}
for name in {names}:
    kernel = globals()["with_" + name]
    qir = cudaq.translate(kernel, format="qir").encode()
    ours = irlink.jit.sample([qir], shots=10_000, seed=1, runtime="stim").counts
    theirs = cudaq.sample(kernel, shots_count=200_000, noise_model=cudaq.NoiseModel())
    found[name] = {{"".join(map(str, bits)): n for bits, n in ours.items()}}, dict(theirs.items())
print(json.dumps(found))
"""


def test_each_pauli_channel_of_a_kernel_that_this_process_compiled(tmp_path):
    package("stim"), package("cudaq")
    kernels = "".join(KERNEL.format(name=name, arguments=text) for name, text in CHANNELS.items())
    (script := tmp_path / "run.py").write_text(SCRIPT.format(kernels=kernels, names=[*CHANNELS]))
    found = json.loads(execute(sys.executable, script, check=True).stdout)
    assert found.keys() == CHANNELS.keys()
    for ours, theirs in found.values():
        assert len(theirs) > 1
        assert_distribution(ours, {bits: count / 200_000 for bits, count in theirs.items()})


def with_channel(key, *probabilities):
    lines = []
    for index, probability in enumerate(probabilities):
        lines += [f"%p{index} = alloca double", f"store {double(probability)}, ptr %p{index}"]
    pointers = "".join(f"ptr %p{index}, " for index in range(len(probabilities)))
    name = "@__quantum__qis__apply_kraus_channel_generalized"
    lines += [
        "%targets = call ptr @__quantum__rt__array_create_1d(i32 8, i64 1)",
        "%first = call ptr @__quantum__rt__array_get_element_ptr_1d(ptr %targets, i64 0)",
        "store ptr null, ptr %first",
        f"call void (i64, i64, i64, i64, i64, ...) {name}"
        f"(i64 1, i64 {key}, i64 0, i64 {len(probabilities)}, i64 1, {pointers}ptr %targets)",
    ]
    return kernel([*lines, *measure_all(1)], f"declare void {name}(i64, i64, i64, i64, i64, ...)")


def test_the_keys_of_cpp_kernels(tmp_path):
    source = """#include <iostream>
    int main(int, char **names) {
      while (*++names) std::cout << (long)std::hash<std::string>{}(*names) << " ";
    }"""
    run_tool("g++", "-xc++", "-", "-o", tmp_path / "keys", input=source)
    flip, damping = execute(tmp_path / "keys", "x_error", "amplitude_damping").stdout.split()
    assert_distribution(
        sample(with_channel(flip, 0.25), shots=5000).counts, {(0,): 0.75, (1,): 0.25}
    )
    with pytest.raises(Error, match="only Pauli noise channels, and not AmplitudeDamping"):
        sample(with_channel(damping, 0.25), shots=1)


def test_a_key_from_another_process_has_to_be_named(tmp_path):
    package("stim")
    (path := tmp_path / "saved.ll").write_bytes(with_channel(5921757699533, 1.0))
    refused = irlink("run", path, "--runtime", "stim")
    assert refused.returncode == 1 and "OUTPUT" not in refused.stdout
    assert "saved.ll:" in refused.stderr and "--noise 5921757699533=NAME" in refused.stderr
    for name, result in (("XError", 1), ("ZError", 0)):
        done = irlink("run", path, "--runtime", "stim", "--noise", f"5921757699533={name}")
        assert f"OUTPUT\tRESULT\t{result}" in done.stdout


def test_each_unknown_key_is_shown_at_its_own_call():
    text = with_channel(11, 0.5).decode()
    (call,) = (line for line in text.splitlines() if "(i64 1, i64 11," in line)
    calls = [call.replace("i64 11,", f"i64 {key},") for key in (11, 12, 13)]
    with pytest.raises(Error) as raised:
        sample(text.replace(call, "\n".join(calls)).encode(), shots=1, noise={11: "XError"})
    line = text.splitlines().index(call) + 1
    found = [(each.message[-2:], each.location.line) for each in raised.value.diagnostics]
    assert found == [("12", line + 1), ("13", line + 2)]


@pytest.mark.parametrize(
    ("name", "probabilities", "message"),
    [
        ("XError", [1.5], "add up to at most 1"),
        ("XError", [float("nan")], "at least 0"),
        ("Pauli1", [0.5, -0.1, 0.2], "at least 0"),
        ("Pauli1", [0.5, 0.4, 0.3], "add up to at most 1"),
        ("Pauli1", [0.5], "takes 3 probabilities"),
        ("Xerror", [0.5], "not one of CUDA-Q's Pauli channels"),
    ],
)
def test_a_channel_that_makes_no_sense(name, probabilities, message):
    with pytest.raises(Error, match=message):
        sample(with_channel(12, *probabilities), shots=1, noise={12: name})
