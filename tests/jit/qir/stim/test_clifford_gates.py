"""Each gate is held against its matrix, and one that is not Clifford is refused by name."""

import itertools
from math import pi

import numpy as np
import pytest

from helpers.clifford import call, double, kernel, measure_all, pointer, sample
from helpers.tools import irlink, package
from irlink import Error

X, Y, Z = np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])
QUARTERS = [turns * pi / 2 for turns in range(4)]


def rotation(pauli, angle):
    return np.cos(angle / 2) * np.eye(len(pauli)) - 1j * np.sin(angle / 2) * pauli


def controlled(matrix):
    return np.block([[np.eye(2), np.zeros((2, 2))], [np.zeros((2, 2)), matrix]])


def u3(theta, phi, lam):
    return rotation(Z, phi) @ rotation(Y, theta) @ rotation(Z, lam)


def with_controls(name, angles, controls, target):
    """Lines that call a gate with an array of controls."""
    array = f"%{name}{''.join(map(str, controls))}"
    lines = [f"{array} = call ptr @__quantum__rt__array_create_1d(i32 8, i64 {len(controls)})"]
    for index, control in enumerate(controls):
        element = f"call ptr @__quantum__rt__array_get_element_ptr_1d(ptr {array}, i64 {index})"
        lines += [f"{array}.{index} = {element}", f"store {pointer(control)}, ptr {array}.{index}"]
    operands = ", ".join([*map(double, angles), f"ptr {array}", pointer(target)])
    return [*lines, f"call void @__quantum__qis__{name}__ctl({operands})"]


def clifford_gates():
    """Names, angles and matrices."""
    yield from (("x", (), X), ("y", (), Y), ("z", (), Z), ("h", (), (X + Z) / 2**0.5))
    yield from (("s", (), rotation(Z, pi / 2)), ("s__adj", (), rotation(Z, -pi / 2)))
    yield from (("sx", (), rotation(X, pi / 2)), ("swap", (), np.eye(4)[[0, 2, 1, 3]]))
    yield from (("cx", (), controlled(X)), ("cy", (), controlled(Y)), ("cz", (), controlled(Z)))
    yield "cphase", (pi,), controlled(Z)
    for angle in (*QUARTERS, -pi / 2, 9 * pi / 2, float(np.float32(pi))):
        yield "r1", (angle,), rotation(Z, angle)
        for name, pauli in (("x", X), ("y", Y), ("z", Z)):
            yield f"r{name}", (angle,), rotation(pauli, angle)
            yield f"r{name}{name}", (angle,), rotation(np.kron(pauli, pauli), angle)
    # The last of these are Clifford although their parts are not.
    for angles in (
        *itertools.product(QUARTERS, repeat=3),
        (0.0, 0.3, pi / 2 - 0.3),
        (pi, 0.3, 0.3),
    ):
        yield "u3", angles, u3(*angles)
    for theta, phi in (*itertools.product(QUARTERS, repeat=2), (pi, pi / 4), (0.0, 0.3)):
        yield "phasedx", (theta, phi), rotation(np.cos(phi) * X + np.sin(phi) * Y, theta)


def undone(lines, matrix, qubits):
    """On halves of Bell pairs, a gate and then the matrix's inverse. Only if the two are the same
    do the qubits, and the next as many, come back to 0."""
    stim = package("stim")
    pairs = [(call("h", q), call("cx", q, q + len(qubits))) for q in qubits]
    prepare = [line for pair in pairs for line in pair]
    inverse = stim.Tableau.from_unitary_matrix(matrix, endian="big").inverse().to_circuit()
    undo = [
        call(instruction.name.lower(), *(qubits[target.value] for target in group))
        for instruction in inverse
        for group in instruction.target_groups()
    ]
    return [*prepare, *lines, *undo, *reversed(prepare)]


def test_each_gate_is_its_matrix():
    lines, owners = [], []
    for name, angles, matrix in clifford_gates():
        qubits = range(len(owners), len(owners) + len(matrix) // 2)
        lines += undone([call(name, *angles, *qubits)], matrix, qubits)
        owners += [(name, angles)] * 2 * len(qubits)
    shots = sample(kernel([*lines, *measure_all(len(owners))]), shots=100)
    assert shots.array.shape == (100, len(owners))
    assert {owners[column] for column in np.flatnonzero(shots.array.any(axis=0))} == set()


def test_controlled_gates_that_are_clifford():
    gates = [("x", (), X), ("y", (), Y), ("z", (), Z), ("r1", (pi,), Z)]
    gates += [(f"r{name}", (pi,), rotation(p, pi)) for name, p in (("x", X), ("y", Y), ("z", Z))]
    lines = []
    for index, (name, angles, matrix) in enumerate(gates):
        pair = (4 * index, 4 * index + 1)
        lines += undone(with_controls(name, angles, pair[:1], pair[1]), controlled(matrix), pair)
    shots = sample(kernel([*lines, *measure_all(4 * len(gates))]), shots=100)
    assert shots.counts == {(0,) * 4 * len(gates): 100}


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("t__body", [call("t", 0)]),
        ("t__adj", [call("t__adj", 0)]),
        ("ccx__body", [call("ccx", 0, 1, 2)]),
        ("rx__body", [call("rx", pi / 4, 0)]),
        ("rz__body", [call("rz", 1e-4, 0)]),
        ("ry__body", [call("ry", 1e300, 0)]),
        ("rzz__body", [call("rzz", 0.3, 0, 1)]),
        ("u3__body", [call("u3", pi / 2, 0.3, -0.3, 0)]),
        ("x__ctl", with_controls("x", (), [0, 1], 2)),
        ("s__ctl", with_controls("s", (), [0], 2)),
        ("h__ctl", with_controls("h", (), [0], 2)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_gate_that_is_not_clifford_is_named(name, lines):
    with pytest.raises(Error, match=f"__quantum__qis__{name}' is not Clifford"):
        sample(kernel([*lines, *measure_all(3)]), shots=1)


def test_a_t_gate_is_refused_before_the_first_shot_with_its_line(tmp_path):
    package("stim")
    (path := tmp_path / "magic.ll").write_bytes(kernel([call("h", 0), call("t", 0)]))
    done = irlink("run", path, "--runtime", "stim")
    assert done.returncode == 1 and not done.stdout
    assert "magic.ll:4" in done.stderr and "not Clifford" in done.stderr
