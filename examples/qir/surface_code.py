"""Writes a rotated surface code's memory experiment as QIR. stim supplies the order of its gates.

python surface_code.py 5 > memory.ll
"""

from __future__ import annotations

import sys
from collections.abc import Sequence

import stim

_FUNCTIONS = {"H": "h", "CX": "cx", "R": "reset", "M": "mz", "MR": "mresetz"}
_MODULE = """
define i64 @memory() #0 {{
entry:
  {body}
  ret i64 0
}}

{device_functions}
declare void @__quantum__qis__x__body(ptr)
declare void @__quantum__qis__h__body(ptr)
declare void @__quantum__qis__cx__body(ptr, ptr)
declare void @__quantum__qis__reset__body(ptr) "irreversible"
declare void @__quantum__qis__mz__body(ptr, ptr) "irreversible"
declare void @__quantum__qis__mresetz__body(ptr, ptr) "irreversible"
declare i1 @__quantum__rt__read_result(ptr)
declare void @__quantum__rt__array_record_output(i64, ptr)
declare void @__quantum__rt__result_record_output(ptr, ptr)
declare void @__quantum__rt__bool_record_output(i1, ptr)

attributes #0 = {{ "entry_point" "qir_profiles"="{profile}"
                  "required_num_qubits"="{qubits}" "required_num_results"="{results}" }}
"""


def memory_circuit(distance: int, p: float = 0) -> stim.Circuit:
    """With as many rounds as the distance, and the noise that irlink's four settings give."""
    return stim.Circuit.generated(
        "surface_code:rotated_memory_z",
        distance=distance,
        rounds=distance,
        after_clifford_depolarization=p,
        before_measure_flip_probability=p,
        after_reset_flip_probability=p,
    )


def pointer(number: int) -> str:
    return f"ptr inttoptr (i64 {number} to ptr)" if number else "ptr null"


class Kernel:
    """A QIR kernel, as it is written. Results are numbered in the order of their measurements."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.qubits: dict[int, int] = {}  # stim's numbers have gaps
        self.results = 0
        self.detectors: list[list[int]] = []  # results whose parity is even unless there are errors
        self.observable: list[int] = []  # those whose parity is the logical qubit
        self._bits: dict[int, str] = {}

    def add(self, instruction: stim.CircuitInstruction) -> None:
        name, targets = instruction.name, instruction.targets_copy()
        if name == "DETECTOR":
            self.detectors.append([self.results + target.value for target in targets])
        elif name == "OBSERVABLE_INCLUDE":
            self.observable += [self.results + target.value for target in targets]
        elif name not in ("TICK", "QUBIT_COORDS"):
            for group in instruction.target_groups():
                numbers = [self.qubits.setdefault(t.value, len(self.qubits)) for t in group]
                if name in ("M", "MR"):
                    numbers.append(self.results)
                    self.results += 1
                operands = ", ".join(map(pointer, numbers))
                self.lines.append(
                    f"call void @__quantum__qis__{_FUNCTIONS[name]}__body({operands})"
                )

    def value(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def parity(self, results: Sequence[int]) -> str:
        for result in results:
            if result not in self._bits:
                read = f"call i1 @__quantum__rt__read_result({pointer(result)})"
                self._bits[result] = self.value(read)
        parity, *others = (self._bits[result] for result in results)
        for bit in others:
            parity = self.value(f"xor i1 {parity}, {bit}")
        return parity

    def vector(self, parities: Sequence[Sequence[int]]) -> str:
        """An argument as CUDA-Q passes a vector of bools: the address of its bytes, and a count."""
        data = self.value(f"alloca [{len(parities)} x i8]")
        for index, results in enumerate(parities):
            byte = self.value(f"zext i1 {self.parity(results)} to i8")
            place = self.value(f"getelementptr i8, ptr {data}, i64 {index}")
            self.lines.append(f"store i8 {byte}, ptr {place}")
        counted = f"{{ ptr poison, i64 {len(parities)} }}"
        return "{ ptr, i64 } " + self.value(f"insertvalue {{ ptr, i64 }} {counted}, ptr {data}, 0")

    def module(self, device_functions: str = "") -> bytes:
        return _MODULE.format(
            body="\n  ".join(self.lines),
            device_functions=device_functions,
            profile="adaptive_profile" if self._bits else "base_profile",
            qubits=len(self.qubits),
            results=self.results,
        ).encode()


def decoded_memory(distance: int) -> bytes:
    """The device call `decode` gets the detection events, and says if the logical qubit flipped.

    The kernel records whether that was wrong.
    """
    kernel = Kernel()
    for instruction in memory_circuit(distance).flattened():
        kernel.add(instruction)
    predicted = kernel.value(f"call i1 @decode({kernel.vector(kernel.detectors)})")
    is_wrong = kernel.value(f"xor i1 {predicted}, {kernel.parity(kernel.observable)}")
    kernel.lines.append(f"call void @__quantum__rt__bool_record_output(i1 {is_wrong}, ptr null)")
    return kernel.module('declare i1 @decode({ ptr, i64 }) "device-call"')


if __name__ == "__main__":
    sys.stdout.buffer.write(decoded_memory(int(sys.argv[1])))
