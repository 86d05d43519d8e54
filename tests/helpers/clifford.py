"""Small QIR kernels for the runtime `stim`, and a check of their shots against a distribution."""

import math
import re
import struct

import irlink.jit
from helpers.tools import package


def pointer(number):
    return f"ptr inttoptr (i64 {number} to ptr)" if number else "ptr null"


def double(real):
    return f"double 0x{struct.pack('>d', real).hex()}"


def call(name, *operands):
    """A gate or a measurement. A float is an angle, and an int is a qubit or a result."""
    spelled = (double(o) if isinstance(o, float) else pointer(o) for o in operands)
    suffix = "" if "__" in name else "__body"
    return f"call void @__quantum__qis__{name}{suffix}({', '.join(spelled)})"


def read(result):
    return f"call i1 @__quantum__rt__read_result({pointer(result)})"


def record(result):
    return f"call void @__quantum__rt__result_record_output({pointer(result)}, ptr null)"


def measure_all(qubits):
    return [line for qubit in range(qubits) for line in (call("mz", qubit, qubit), record(qubit))]


def kernel(lines, others="", parameters=""):
    """A module whose entry point has these lines. It declares the QIR functions that they call."""
    body = "\n  ".join(lines)
    declarations = set()
    for result, name, operands in re.findall(r"call (\w+) (@__quantum__\w+)\((.*)\)", body):
        types = ", ".join(operand.split()[0] for operand in operands.split(", ") if operand)
        declarations.add(f"declare {result} {name}({types})")
    head = f'define void @kernel({parameters}) "entry_point" {{\nentry:'
    return "\n".join([head, f"  {body}", "  ret void", "}", others, *sorted(declarations)]).encode()


def sample(*inputs, shots, seed=1, **options):
    package("stim")
    return irlink.jit.sample(inputs, shots=shots, seed=seed, runtime="stim", **options)


def assert_distribution(counts, probabilities):
    """No impossible outcome, and each count within five standard deviations."""
    shots = sum(counts.values())
    for outcome in {*counts, *probabilities}:
        p, count = probabilities.get(outcome, 0), counts.get(outcome, 0)
        allowed = 5 * math.sqrt(shots * p * (1 - p)) + 3 if 1e-12 < p < 1 - 1e-12 else 0.5
        assert abs(count - shots * p) < allowed, (outcome, count, shots * p)
