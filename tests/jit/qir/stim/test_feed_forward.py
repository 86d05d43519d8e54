"""Whatever a program does with its results, its shots have the distribution of a density matrix."""

import itertools
import random
from collections import Counter
from functools import reduce

import numpy as np
import pytest

from helpers.clifford import (
    assert_distribution,
    call,
    kernel,
    measure_all,
    pointer,
    read,
    record,
    sample,
)
from helpers.tools import package

QUBITS = 3
NOISE = {"gate1": 0.02, "gate2": 0.04, "measure": 0.03, "reset": 0.05}


def random_program(seed, adapts):
    """Steps of an operation, its qubits, and the result that must be 1 for it to run, if any."""
    source, steps, results = random.Random(seed), [], 0
    for position in range(1, 36):
        name = source.choice(["h", "h", "h", "s", "x", "y", "z", "cx", "cx", "cz", "reset"])
        if position % 9 == 0:
            name = source.choice(["mz", "mresetz"])
        qubits = source.sample(range(QUBITS), 2 if name in ("cx", "cz") else 1)
        is_conditional = adapts and results and name[0] != "m" and source.random() < 0.5
        steps.append((name, qubits, source.randrange(results) if is_conditional else None))
        results += name[0] == "m"
    return steps + [("mz", [qubit], None) for qubit in range(QUBITS)]


def to_qir(steps):
    lines, results = [], 0
    for index, (name, qubits, condition) in enumerate(steps):
        if name[0] == "m":
            lines.append(call(name, *qubits, results))
            results += 1
        elif condition is None:
            lines.append(call(name, *qubits))
        else:
            lines += [f"%r{index} = {read(condition)}"]
            lines += [f"br i1 %r{index}, label %then{index}, label %next{index}", f"then{index}:"]
            lines += [call(name, *qubits), f"br label %next{index}", f"next{index}:"]
    return kernel(lines + [record(result) for result in range(results)])


def exact_distribution(steps, noise):
    """There is a density matrix for each history of results, whose trace is its probability."""
    paulis = [
        np.eye(2),
        np.array([[0, 1], [1, 0]]),
        np.array([[0, -1j], [1j, 0]]),
        np.diag([1, -1]),
    ]
    gates = dict(zip("ixyz", paulis, strict=True))
    gates |= {"h": (gates["x"] + gates["z"]) / 2**0.5, "s": np.diag([1, 1j])}
    zero, one = np.diag([1, 0]), np.diag([0, 1])

    def on(qubits, *matrices):
        placed = dict(zip(qubits, matrices, strict=True))
        return reduce(np.kron, [placed.get(qubit, np.eye(2)) for qubit in range(QUBITS)])

    def apply(rho, *operators):
        return sum(operator @ rho @ operator.conj().T for operator in operators)

    def mixed(rho, kind, errors):
        p = noise.get(kind, 0)
        return (1 - p) * rho + p / len(errors) * apply(rho, *errors)

    def reset(rho, qubits):
        rho = apply(rho, on(qubits, zero), on(qubits, gates["x"] @ one))
        return mixed(rho, "reset", [on(qubits, gates["x"])])

    def gate(rho, name, qubits):
        if len(qubits) == 1:
            rho = apply(rho, on(qubits, gates[name]))
        else:
            rho = apply(rho, on(qubits, zero, np.eye(2)) + on(qubits, one, gates[name[1]]))
        _, *errors = (on(qubits, *each) for each in itertools.product(paulis, repeat=len(qubits)))
        return mixed(rho, f"gate{len(qubits)}", errors)

    states = {(): on(range(QUBITS), *[zero] * QUBITS)}
    for name, qubits, condition in steps:
        for history, rho in list(states.items()):
            if name[0] == "m":
                rho = mixed(states.pop(history), "measure", [on(qubits, gates["x"])])
                for bit, projector in enumerate((zero, one)):
                    after = apply(rho, on(qubits, projector))
                    states[(*history, bit)] = reset(after, qubits) if name == "mresetz" else after
            elif condition is None or history[condition]:
                states[history] = reset(rho, qubits) if name == "reset" else gate(rho, name, qubits)
    return {history: np.trace(rho).real for history, rho in states.items()}


@pytest.mark.parametrize("seed", range(8))
def test_random_programs(seed):
    steps, noise = random_program(seed, adapts=seed % 4), NOISE if seed >= 4 else {}
    shots = sample(to_qir(steps), shots=100_000, noise=noise)
    assert_distribution(shots.counts, exact_distribution(steps, noise))


@pytest.mark.parametrize(
    "limits",
    [{"_MOST_BYTES": 0}, {"_MOST_BYTES": 5000}, {"_MOST_CHILDREN": 1}, {"_LONGEST_RECORD": 1}],
    ids=str,
)
def test_paths_that_the_tree_has_no_room_for(monkeypatch, limits):
    package("stim")
    for name, value in limits.items():
        monkeypatch.setattr(f"irlink.jit.qir.stim.paths.{name}", value)
    steps = random_program(2, adapts=True)
    assert_distribution(sample(to_qir(steps), shots=5000).counts, exact_distribution(steps, {}))


def test_repeat_until_success_on_fresh_qubits():
    lines = [
        "br label %try",
        "try:",
        "%before = phi i64 [ 0, %entry ], [ %tries, %try ]",
        "%tries = add i64 %before, 1",
        "%coin = call ptr @__quantum__rt__qubit_allocate()",
        "call void @__quantum__qis__h__body(ptr %coin)",
        "%result = call ptr @__quantum__qis__m__body(ptr %coin)",
        "call void @__quantum__rt__qubit_release(ptr %coin)",
        "%won = call i1 @__quantum__rt__read_result(ptr %result)",
        "br i1 %won, label %done, label %try",
        "done:",
        "call void @__quantum__rt__int_record_output(i64 %tries, ptr null)",
    ]
    shots = sample(kernel(lines), shots=50_000)
    assert_distribution(shots.counts, {(tries,): 0.5**tries for tries in range(1, 30)})


def test_a_long_shot_on_hundreds_of_qubits():
    """A GHZ state outlasts more gates than the buffer holds, and a result then undoes it."""
    lines = [call("h", 0), *(call("cx", qubit, qubit + 1) for qubit in range(399))]
    lines += [
        "br label %idle",
        "idle:",
        "%turn = phi i64 [ 1, %entry ], [ %next, %idle ]",
        call("s", 7),
        call("mresetz", 400, 400),
        "%next = add i64 %turn, 1",
        "%is_over = icmp eq i64 %turn, 20000",
        "br i1 %is_over, label %decide, label %idle",
        "decide:",
        call("mz", 0, 0),
        f"%is_one = {read(0)}",
        "br i1 %is_one, label %flip, label %done",
        "flip:",
        *(call(name, 399) for name in ("h", "s", "s", "h")),
        "br label %done",
        "done:",
    ]
    shots = sample(kernel([*lines, *measure_all(400)]), shots=200)
    assert_distribution(shots.counts, {(0,) * 400: 0.5, (1,) * 399 + (0,): 0.5})


COIN = [call("h", 0), call("mz", 0, 0)]
FLIP_IF_ODD = [
    "%is_odd = trunc i64 %number to i1",
    "br i1 %is_odd, label %flip, label %done",
    "flip:",
    call("x", 0),
    "br label %done",
    "done:",
    *measure_all(1),
]


def test_a_decoder_is_called_once_in_each_shot_and_in_order():
    seen = []
    lines = [*COIN, f"%bit = {read(0)}", "%wide = zext i1 %bit to i64"]
    lines += ["%number = call i64 @decode(i64 %wide)", record(0), *FLIP_IF_ODD]

    def decode(bit):
        seen.append(bit)
        return len(seen)

    shots = sample(kernel(lines, "declare i64 @decode(i64)"), shots=500, symbols={"decode": decode})
    assert shots.array.tolist() == [[bit, bit ^ (n & 1)] for n, bit in enumerate(seen, 1)]
    assert_distribution(Counter(seen), {0: 0.5, 1: 0.5})


@pytest.mark.parametrize("state", ["variable", "callback", "argument"])
def test_shots_that_read_no_result_can_still_differ(state):
    step = ["%number = load i64, ptr {0}", "%next = add i64 %number, 1", "store i64 %next, ptr {0}"]
    if state == "variable":
        helper = "\n".join([*step, "ret i64 %number"]).format("@count")
        others = f"@count = internal global i64 0\ndefine i64 @count_up() {{\n{helper}\n}}"
        program, options = kernel(["%number = call i64 @count_up()", *FLIP_IF_ODD], others), {}
    elif state == "callback":
        program = kernel(
            ["%number = call i64 @count_up()", *FLIP_IF_ODD], "declare i64 @count_up()"
        )
        numbers = itertools.count()
        options = {"symbols": {"count_up": lambda: next(numbers)}}
    else:
        lines = ["%count = extractvalue { ptr, i64 } %vector, 0"]
        lines += [line.format("%count") for line in step]
        program = kernel([*lines, *FLIP_IF_ODD], parameters="{ ptr, i64 } %vector")
        options = {"args": [np.zeros(1, np.int64)]}
    assert sample(program, shots=200, **options).array.ravel().tolist() == [0, 1] * 100


def test_shots_that_read_a_clock_differ():
    lines = [
        "%now = call i64 @llvm.readcyclecounter()",
        "call void @__quantum__rt__int_record_output(i64 %now, ptr null)",
    ]
    assert len(sample(kernel(lines, "declare i64 @llvm.readcyclecounter()"), shots=200).counts) > 10


def test_constants_keep_their_columns_among_results():
    lines = [*COIN, call("cx", 0, 1), call("x", 1), call("mz", 1, 1), record(1)]
    lines += [
        "call void @__quantum__rt__int_record_output(i64 -7, ptr null)",
        "%one = call ptr @__quantum__rt__result_get_one()",
        "call void @__quantum__rt__result_record_output(ptr %one, ptr null)",
        f"call void @__quantum__rt__write_result(i1 false, {pointer(2)})",
        *map(record, (2, 0, 1)),
    ]
    shots = sample(kernel(lines), shots=10_001)
    assert len(shots.array) == 10_001
    assert_distribution(shots.counts, {(1, -7, 1, 0, 0, 1): 0.5, (0, -7, 1, 0, 1, 0): 0.5})


def test_a_program_that_records_nothing():
    assert sample(kernel([call("h", 0)]), shots=100).counts == {(): 100}


@pytest.mark.parametrize("adapts", [False, True])
def test_the_seed_decides_the_shots_however_many_there_are(adapts):
    program = to_qir(random_program(5, adapts))
    first, longer, other = (
        sample(program, shots=shots, seed=seed, noise=NOISE).array
        for shots, seed in ((1000, 7), (9000, 7), (1000, 8))
    )
    assert np.array_equal(first, longer[:1000])
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("kind", ["measure", "reset"])
def test_an_error_of_probability_one(kind):
    program = kernel([call("reset", 0), *measure_all(1)])
    assert sample(program, shots=200, noise={kind: 1}).counts == {(1,): 200}
