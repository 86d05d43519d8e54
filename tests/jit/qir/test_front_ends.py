"""What real front ends emit gives the distributions that their own simulators give.

Each gate acts on three qubits in a lopsided state, which are then turned and measured, so that a
wrong sign, order of operands or adjoint changes the distribution.
"""

import ctypes
import itertools
import json
import math
import runpy
import sys
import warnings
from collections import Counter

import numpy
import pytest

import irlink.jit
from helpers.qir import STATE_VECTORS, assert_alike, installed, kernel, measured
from helpers.tools import CASES, execute, package
from irlink.jit.qir.needs import RUNTIMES

FILES = CASES / "qir" / "front-ends"
SHOTS = 2000
FEWER = {"qirrunner": SHOTS, "nvqir": 500}  # for long circuits, on which NVQIR is slow
BEFORE = ((1.1, 0.7), (1.9, -1.3), (1.4, 2.2))  # for each qubit, the angles of ry and then rz
AFTER = ((1.3, 0.4), (-1.0, 0.6), (0.9, -0.8))  # of rx and then ry


@pytest.fixture(params=STATE_VECTORS)
def runtime(request):
    return installed(request.param)


def triples(rows, index):
    return Counter(map(tuple, numpy.asarray(rows, int)[:, 3 * index : 3 * index + 3].tolist()))


def assert_each_gate_agrees(gates, program, runtime, theirs):
    ours = irlink.jit.sample(program.encode(), FEWER[runtime], seed=1, runtime=runtime).array
    assert ours.shape[1] == 3 * len(gates)
    for index, gate in enumerate(gates):
        assert_alike(triples(ours, index), theirs[index], gate)


def saved_distributions():
    flipped = math.sin(0.5) ** 2
    by_theory = {
        "cudaq-returns-int.ll": {str(k): math.comb(4, k) / 16 for k in range(5)},
        "cudaq-returns-tuple.ll": {"0 0.123456789012": 0.5, "1 0.123456789012": 0.5},
        "cudaq-returns-vector.ll": {"false false true": 1 - flipped, "true true true": flipped},
        "cudaq-takes-arguments.ll": {"0 0": 1 - flipped, "1 1": flipped},
        "guppy-bell.ll": {"false false": 0.5, "true true": 0.5},
        "pytket-native-gates.ll": {"0": 0.5, "1": 0.5},
    }
    scaled = {name: {k: p * 1e6 for k, p in shares.items()} for name, shares in by_theory.items()}
    return scaled | json.loads((FILES / "expected.json").read_text())


@pytest.mark.filterwarnings("ignore:(?s).*uses none of its arguments")
@pytest.mark.parametrize(("name", "expected"), saved_distributions().items())
def test_saved_output_gives_its_distribution(name, expected, runtime):
    args = (2, 1.0) if "arguments" in name else ()
    shots = irlink.jit.sample(FILES / name, SHOTS, seed=1, runtime=runtime, args=args)
    spelled = {" ".join(map(str, key)).lower(): count for key, count in shots.counts.items()}
    assert_alike(spelled, expected)


def test_a_noise_channel_is_refused_where_it_would_be_dropped(runtime):
    with pytest.raises(irlink.Error, match=rf"noise.ll:15:.*'{runtime}' can't apply a Kraus noise"):
        irlink.jit.sample(FILES / "cudaq-apply-noise.ll", runtime=runtime)


QSHARP_GATES = [
    *(f"{gate}(q[1])" for gate in ("H", "X", "Y", "Z", "S", "T", "SX", "Adjoint S", "Adjoint T")),
    *(f"{gate}(0.9, q[1])" for gate in ("Rx", "Ry", "Rz", "R1")),
    *(f"{gate}(q[2], q[0])" for gate in ("CNOT", "CY", "CZ", "SWAP")),
    *(f"{gate}(1.1, q[2], q[0])" for gate in ("Rxx", "Ryy", "Rzz")),
    "CCNOT(q[2], q[0], q[1])",
    "Controlled Ry([q[0], q[2]], (1.7, q[1]))",
    "Reset(q[1])",
]


@pytest.fixture(scope="module")
def qsharp():
    qdk, language = package("qdk"), package("qdk.qsharp")
    qdk.init(target_profile=qdk.TargetProfile.Adaptive_RIF)
    before = "".join(f"Ry({a}, q[{i}]); Rz({b}, q[{i}]);" for i, (a, b) in enumerate(BEFORE))
    after = "".join(f"Rx({a}, q[{i}]); Ry({b}, q[{i}]);" for i, (a, b) in enumerate(AFTER))
    measure = "results += [M(q[0]), MResetZ(q[1]), MResetZ(q[2])]; Reset(q[0]);"
    body = "".join(f"{before} {gate}; {after} {measure}" for gate in QSHARP_GATES)
    language.eval(
        f"operation Main() : Result[] {{ use q = Qubit[3]; mutable results = []; {body} results }}"
    )
    shots = language.run("Main()", SHOTS, seed=2)
    rows = [[result == qdk.Result.One for result in shot] for shot in shots]
    return str(language.compile("Main()")), [triples(rows, i) for i in range(len(QSHARP_GATES))]


def test_each_gate_of_qsharp(qsharp, runtime):
    assert_each_gate_agrees(QSHARP_GATES, qsharp[0], runtime, qsharp[1])


PYTKET_GATES = [
    *((gate, (), (1,)) for gate in ("H", "X", "Y", "Z", "S", "Sdg", "T", "Tdg")),
    *((gate, (0.3,), (1,)) for gate in ("Rx", "Ry", "Rz")),
    *((gate, (), (2, 0)) for gate in ("CX", "CZ", "ZZMax")),
    ("PhasedX", (0.35, 0.2), (1,)),
    ("ZZPhase", (0.3,), (2, 0)),
    ("TK2", (0.45, 0.2, -0.3), (2, 0)),
]


@pytest.fixture(scope="module")
def pytket():
    tket, exporter = package("pytket"), package("pytket.qir")
    whole, expected = tket.Circuit(3), []
    for index, (gate, angles, qubits) in enumerate(PYTKET_GATES):
        circuit = tket.Circuit(3)
        for qubit, (a, b) in enumerate(BEFORE):
            circuit.Ry(a / math.pi, qubit).Rz(b / math.pi, qubit)
        circuit.add_gate(getattr(tket.OpType, gate), list(angles), list(qubits))
        for qubit, (a, b) in enumerate(AFTER):
            circuit.Rx(a / math.pi, qubit).Ry(b / math.pi, qubit)
        expected.append(abs(circuit.get_statevector()) ** 2)
        whole.append(circuit)
        whole.add_barrier([0, 1, 2])
        for qubit, bit in enumerate(whole.add_c_register(f"c{index:02}", 3).to_list()):
            whole.Measure(tket.Qubit(2 - qubit), bit).Reset(2 - qubit)
    form, profile = exporter.QIRFormat.STRING, exporter.QIRProfile.ADAPTIVE
    return exporter.pytket_to_qir(whole, qir_format=form, profile=profile), expected


def test_each_gate_of_pytket(pytket, runtime):
    program, expected = pytket
    registers = irlink.jit.sample(program.encode(), FEWER[runtime], seed=1, runtime=runtime).array
    for gate, values, shares in zip(PYTKET_GATES, registers.T, expected, strict=True):
        assert_alike(Counter(values.tolist()), dict(enumerate(shares * 1e6)), gate)


def test_pytkets_default_profile_with_its_classical_registers(runtime):
    tket, exporter = package("pytket"), package("pytket.qir")
    circuit = tket.Circuit(2, 3).H(0).Measure(0, 2).add_c_setbits([True], [1])
    circuit.X(1, condition_bits=[2], condition_value=1).Measure(1, 0)
    program = exporter.pytket_to_qir(circuit, qir_format=exporter.QIRFormat.STRING)
    assert "mz_to_creg_bit" in program
    shots = irlink.jit.sample(program.encode(), SHOTS, seed=1, runtime=runtime)
    assert_alike(shots.counts, {(0b010,): 1e6, (0b111,): 1e6})


CUDAQ_GATES = [
    *(f"{gate}(q[1])" for gate in ("h", "x", "y", "z", "s", "t", "s.adj", "t.adj")),
    *(f"{gate}(0.9, q[1])" for gate in ("rx", "ry", "rz", "r1")),
    *(f"{gate}.ctrl(q[2], q[0])" for gate in "hxyzst"),
    *(f"{gate}.ctrl([q[2], q[0]], q[1])" for gate in "hxyzs"),
    *(f"{gate}.ctrl(2.1, q[2], q[0])" for gate in ("rx", "ry", "rz", "r1")),
    "rz.ctrl(2.6, [q[2], q[0]], q[1])",
    "u3(1.2, 0.5, -1.4, q[1])",
    "u3.ctrl(1.2, 0.5, -1.4, q[0], q[1])",
    "swap(q[2], q[0])",
    "swap.ctrl(q[1], q[2], q[0])",
    "cudaq.control(adjoints, q[0], q[1])",
    'exp_pauli(0.6, q, "XYZ")',
    'exp_pauli(0.6, q, "YIX")',
]


def cudaq_kernels(source, folder):
    """CUDA-Q reads a kernel's source from its file."""
    with warnings.catch_warnings(action="ignore"):
        cudaq = package("cudaq")
    cudaq.set_target("qpp-cpu")
    cudaq.set_random_seed(2)
    (folder / "kernels.py").write_text(f"import cudaq, numpy\n{source}")
    return cudaq, runpy.run_path(str(folder / "kernels.py"))


def cudaq_circuit(*lines):
    before = [f"ry({a}, q[{i}]); rz({b}, q[{i}])" for i, (a, b) in enumerate(BEFORE)]
    after = [f"rx({a}, q[{i}]); ry({b}, q[{i}])" for i, (a, b) in enumerate(AFTER)]
    return "".join(f"    {line}\n" for line in (*before, *lines, *after))


@pytest.fixture(scope="module")
def cudaq_gates(tmp_path_factory):
    choices = [f"if which == {index}: {gate}" for index, gate in enumerate(CUDAQ_GATES)]
    circuit = cudaq_circuit(*choices)
    cudaq, kernels = cudaq_kernels(
        "@cudaq.kernel\ndef adjoints(q: cudaq.qubit):\n    s.adj(q); h(q); t.adj(q)\n"
        f"@cudaq.kernel\ndef one(which: int):\n    q = cudaq.qvector(3)\n{circuit}"
        "@cudaq.kernel\ndef every():\n  q = cudaq.qvector(3)\n"
        f"  for which in range({len(choices)}):\n{circuit}    mz(q); reset(q)\n",
        tmp_path_factory.mktemp("cudaq"),
    )
    states = [cudaq.get_state(kernels["one"], index) for index in range(len(choices))]
    outcomes = list(itertools.product((0, 1), repeat=3))
    expected = [{o: 1e6 * abs(s.amplitude(list(o))) ** 2 for o in outcomes} for s in states]
    return cudaq.translate(kernels["every"], format="qir"), expected


def test_each_gate_of_cudaq(cudaq_gates, runtime):
    assert_each_gate_agrees(CUDAQ_GATES, cudaq_gates[0], runtime, cudaq_gates[1])


def test_cudaqs_matrices_and_states_run_on_nvqir_alone(tmp_path):
    gates = "mine(q[0]); mine.ctrl(q[2], q[1]); mine.adj(q[2])"
    cudaq, kernels = cudaq_kernels(
        'cudaq.register_operation("mine", numpy.array([[0.6, 0.8j], [0.8, -0.6j]]))\n'
        "@cudaq.kernel\ndef given():\n"
        f"    q = cudaq.qvector([0.6, 0, 0, 0, 0, 0, 0.8j, 0])\n{cudaq_circuit(gates)}",
        tmp_path,
    )
    program = cudaq.translate(kernels["given"], format="qir").encode()
    shots = irlink.jit.sample(program, SHOTS, seed=1)  # it measures nothing, so all is measured
    theirs = cudaq.sample(kernels["given"], shots_count=SHOTS)
    assert shots.runtime == "nvqir"
    assert_alike(shots.counts, {tuple(map(int, bits)): count for bits, count in theirs.items()})
    with pytest.raises(irlink.Error, match=r"(?s)given as a matrix.*--runtime nvqir"):
        irlink.jit.sample(program, runtime=installed("qirrunner"))


VALUES = """
@cudaq.kernel
def values() -> list[int]:
    q = cudaq.qvector(3)
    for i in range(3):
        ry(1.0 + i, q[i])
    x.ctrl(q[0:2], q[2])
    found = [7 for i in range(3)]
    for i in range(3):
        if mz(q[i]):
            found[i] = -i
    return found

@cudaq.kernel
def turned(angles: list[float]):
    ry(angles[1], cudaq.qubit())
"""


def test_cudaqs_returned_vector(tmp_path, runtime):
    cudaq, kernels = cudaq_kernels(VALUES, tmp_path)
    program = cudaq.translate(kernels["values"], format="qir").encode()
    theirs = Counter(map(tuple, cudaq.run(kernels["values"], shots_count=500)))
    assert_alike(irlink.jit.sample(program, SHOTS, seed=1, runtime=runtime).counts, theirs)


def test_arguments_that_cudaq_has_built_in_are_warned_of(tmp_path):
    cudaq, kernels = cudaq_kernels(VALUES, tmp_path)
    program = cudaq.translate(kernels["turned"], [0.0, math.pi], format="qir").encode()
    with pytest.warns(irlink.LinkWarning, match="uses none of its arguments"):
        assert irlink.jit.sample(program, 9, args=([0.0, 0.0],)).counts == {(1,): 9}
    assert irlink.jit.sample(program, 9).counts == {(1,): 9}


def test_cudaq_keeps_the_target_that_its_user_chose(tmp_path):
    source = "@cudaq.kernel\ndef wide():\n    q = cudaq.qvector(70)\n    x(q[69])\n    mz(q[69])\n"
    cudaq, kernels = cudaq_kernels(source, tmp_path)
    cudaq.set_target("stim")
    shots = irlink.jit.sample(FILES / "qsharp-base-gates.ll", runtime="nvqir")
    assert len(shots.counts) == 8
    assert dict(cudaq.sample(kernels["wide"], shots_count=5).items()) == {"1": 5}


def test_qirrunner_keeps_its_own_functions_when_nvqir_is_in_the_global_scope():
    installed("qirrunner"), installed("nvqir")
    turn = "call void @qis.u3__body(double 0x400921FB54442D18, double 0.5, double 0.5, #0)\n"
    script = f"""
import ctypes, irlink.jit
from irlink.jit.qir.needs import RUNTIMES
ctypes.CDLL(RUNTIMES["nvqir"].paths()[0], ctypes.RTLD_GLOBAL)  # as `import cudaq` does
import qirrunner
print(dict(irlink.jit.sample({kernel(turn + measured(0, 1))}, 9, runtime="qirrunner").counts))
"""
    assert execute(sys.executable, "-P", "-c", script).stdout == "{(1, 0): 9}\n"


@pytest.mark.parametrize(("qubits", "expected"), [(2, 1), (16, 3)])
def test_nvqir_uses_threads_only_for_a_large_state(qubits, expected):
    openmp = ctypes.CDLL(RUNTIMES[installed("nvqir")].paths()[1])
    before, seen = openmp.omp_get_max_threads(), []
    body = f"call void @qis.x__body(#{qubits - 1})\ncall void @look()"
    symbols = {"look": lambda: seen.append(openmp.omp_get_max_threads())}
    openmp.omp_set_num_threads(3)
    try:
        program = kernel(body, rest="declare void @look()")
        irlink.jit.sample(program, 1, runtime="nvqir", symbols=symbols)
        assert (seen, openmp.omp_get_max_threads()) == ([expected], 3)
    finally:
        openmp.omp_set_num_threads(before)
