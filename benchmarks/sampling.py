"""A noisy surface code of distance 5 on the runtime `stim`, against stim itself and qdk."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import pymatching
import stim
from harness import Row, race, report, wall_time
from workloads import ROOT

import irlink.jit

sys.path.append(str(ROOT / "examples" / "qir"))
surface_code = import_module("surface_code")

DISTANCE, P = 5, 1e-3
SHOTS, QDK_SHOTS = 200_000, 10_000
NOISE = {"gate1": P, "gate2": P, "measure": P, "reset": P}

# Both decoders are real but light, so that the rows measure the runtime.
DECODERS = """
#include <stdbool.h>
#include <stdint.h>

static const struct {{ int16_t first, second; bool flips; }} edges[] = {{ {edges} }};
static const uint64_t checks[] = {{ {checks} }};

/* Pairs events greedily along the matching graph. An edge to the boundary has one end twice. */
bool decode(bool *events, int64_t count) {{
  bool flipped = false;
  for (unsigned i = 0; i < sizeof edges / sizeof *edges; i++)
    if (events[edges[i].first] && events[edges[i].second]) {{
      events[edges[i].first] = events[edges[i].second] = false;
      flipped ^= edges[i].flips;
    }}
  return flipped;
}}

/* A bit for each data qubit to flip: the one, if any, that explains a round's Z checks. */
uint64_t correct(const bool *bits, int64_t count) {{
  uint64_t syndrome = 0;
  for (int64_t i = 0; i < count; i++) syndrome |= (uint64_t)bits[i] << i;
  for (unsigned qubit = 0; qubit < sizeof checks / sizeof *checks; qubit++)
    if (checks[qubit] == (syndrome & {z_checks})) return 1ull << qubit;
  return 0;
}}
"""


def targets(circuit: stim.Circuit, name: str) -> list[int]:
    """Those of the first instruction with this name."""
    first = next(each for each in circuit.flattened() if each.name == name)
    return [target.value for target in first.targets_copy()]


def decoders(folder: Path) -> Path:
    circuit = surface_code.memory_circuit(DISTANCE, P)
    errors = circuit.detector_error_model(decompose_errors=True)
    edges = pymatching.Matching.from_detector_error_model(errors).edges()
    rows = [
        f"{{{first}, {first if second is None else second}, {len(facts['fault_ids'])}}}"
        for first, second, facts in sorted(edges, key=lambda edge: edge[1] is None)
    ]
    ancillas, checks = targets(circuit, "MR"), dict.fromkeys(targets(circuit, "M"), 0)
    for instruction in circuit.flattened():
        if instruction.name == "CX":
            for control, target in instruction.target_groups():
                if control.value in checks:
                    checks[control.value] |= 1 << ancillas.index(target.value)
    x_ancillas = targets(circuit, "H")
    z_checks = sum(1 << i for i, ancilla in enumerate(ancillas) if ancilla not in x_ancillas)
    source = DECODERS.format(
        edges=", ".join(rows), checks=", ".join(map(str, checks.values())), z_checks=z_checks
    )
    output = folder / "decoders.ll"
    command = ["clang-22", "-O2", "-S", "-emit-llvm", "-xc", "-", "-o", str(output)]
    subprocess.run(command, input=source, text=True, check=True)
    return output


def memory(corrects: bool) -> bytes:
    """Records every measurement. If it corrects, it does so after each round."""
    kernel, circuit = surface_code.Kernel(), surface_code.memory_circuit(DISTANCE)
    for instruction in circuit.flattened():
        before = kernel.results
        kernel.add(instruction)
        if corrects and instruction.name == "MR":
            syndrome = kernel.vector([[result] for result in range(before, kernel.results)])
            flips = kernel.value(f"call i64 @correct({syndrome})")
            for bit, qubit in enumerate(targets(circuit, "M")):
                shifted = kernel.value(f"lshr i64 {flips}, {bit}")
                wanted = kernel.value(f"trunc i64 {shifted} to i1")
                operand = surface_code.pointer(kernel.qubits[qubit])
                kernel.lines += [
                    f"br i1 {wanted}, label {wanted}.flip, label {wanted}.next",
                    f"{wanted[1:]}.flip:",
                    f"call void @__quantum__qis__x__body({operand})",
                    f"br label {wanted}.next",
                    f"{wanted[1:]}.next:",
                ]
    record = "call void @__quantum__rt__{}_record_output({}, ptr null)".format
    kernel.lines.append(record("array", f"i64 {kernel.results}"))
    kernel.lines += [record("result", surface_code.pointer(i)) for i in range(kernel.results)]
    module: bytes = kernel.module('declare i64 @correct({ ptr, i64 }) "device-call"' * corrects)
    return module


def microseconds_a_shot(work: Callable[[], Any], shots: int) -> Callable[[], float]:
    def measure() -> float:
        start = time.perf_counter()
        assert len(work()) == shots
        return (time.perf_counter() - start) / shots * 1e6

    return measure


def with_irlink(*inputs: Any) -> Callable[[], float]:
    """Each measurement links and loads the program anew."""

    def work() -> Any:
        return irlink.jit.sample(inputs, shots=SHOTS, seed=1, runtime="stim", noise=NOISE).array

    return microseconds_a_shot(work, SHOTS)


def with_stim() -> Callable[[], float]:
    circuit = surface_code.memory_circuit(DISTANCE, P)
    return microseconds_a_shot(lambda: circuit.compile_sampler(seed=1).sample(SHOTS), SHOTS)


def with_qdk(kernel: bytes) -> Callable[[], float]:
    simulation = import_module("qdk.simulation")
    noise = simulation.NoiseConfig()
    noise.h.set_depolarizing(P)
    noise.cx.set_depolarizing(P)
    noise.mz.set_bitflip(P)
    noise.mresetz.set_bitflip(P)
    text = kernel.decode()
    return microseconds_a_shot(
        lambda: simulation.run_qir(text, QDK_SHOTS, noise, seed=1, type="clifford"), QDK_SHOTS
    )


def whole_processes(kernel: bytes, folder: Path) -> list[Row]:
    """With Python's start and the imports, on both sides."""
    (qir := folder / "memory.ll").write_bytes(kernel)
    surface_code.memory_circuit(DISTANCE, P).to_file(circuit := folder / "memory.stim")
    arguments = f"[{str(qir)!r}], shots={SHOTS}, runtime='stim', noise={NOISE}"
    scripts = [
        f"import irlink.jit; irlink.jit.sample({arguments}).array",
        f"import irlink.jit; irlink.jit.sample({arguments}, cache=False).array",
        f"import stim; stim.Circuit.from_file({str(circuit)!r}).compile_sampler().sample({SHOTS})",
    ]
    cached, uncached, peer = race([partial(wall_time, sys.executable, "-c", s) for s in scripts], 5)
    return [
        Row(f"The same, {SHOTS:,} shots in a new process", cached, peer, "stim", "s", 2),
        Row("The same, with no cached machine code", uncached, peer, "stim", "s", 20),
    ]


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    plain = memory(corrects=False)
    with tempfile.TemporaryDirectory() as name:
        decoder = decoders(Path(name))
        contenders = [
            with_irlink(plain),
            with_irlink(surface_code.decoded_memory(DISTANCE), decoder),
            with_irlink(memory(corrects=True), decoder),
            with_stim(),
            with_qdk(plain),
        ]
        fixed, decoded, corrected, compiled, qdk = race(contenders, rounds=3)
        processes = whole_processes(plain, Path(name))
    rows = [
        Row("A shot whose gates don't depend on results", fixed, compiled, "stim", "µs", 2),
        *processes,
        Row("A shot that calls a C decoder", decoded, qdk, "qdk, no decoder", "µs", 0.1),
        Row("A shot that is corrected in every round", corrected, qdk, "qdk, no decoder", "µs", 1),
    ]
    report("sampling", rows)


if __name__ == "__main__":
    main()
