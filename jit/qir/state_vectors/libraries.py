"""Finds, opens and seeds each simulator's library."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cache
from importlib import import_module, resources
from typing import ClassVar

from irlink.ir import Module
from irlink.ir.qir import GATES, PREFIX
from irlink.jit.loader import bindings, system
from irlink.jit.qir.adapter.gates import operands
from irlink.jit.qir.records import Records
from irlink.jit.qir.runtime import Needs, Runtime, Sampler
from irlink.support.diagnostics import Error, Location, error

_IMPORT = "library."
_SHARED_GATES = {
    **{gate: f"{gate}__body" for gate in ("h", "x", "y", "z", "s", "t", "rx", "ry", "rz", "cz")},
    "sdg": "s__adj",
    "tdg": "t__adj",
    "cx": "cnot__body",
}
_in_use: set[tuple[str, int]] = set()  # by runtime and thread


def _source(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _plain_gate(gate: str, exported: str) -> Iterator[str]:
    angles, qubits = GATES[gate]
    arguments = operands(gate)[:angles] + [f"ptr %h{index}" for index in range(qubits)]
    callee = f"void @{_IMPORT}qis__{exported}({', '.join(arguments)})"
    yield f"declare {callee}"
    yield f"define void @irlink.qir.{gate}({', '.join(operands(gate))}) {{"
    yield from (f"%h{index} = call ptr @handle(i64 %q{index})" for index in range(qubits))
    yield f"call {callee}\nret void\n}}"


@cache
def _bind_to_itself(path: str) -> None:
    """Have a library's calls of its own QIR functions reach those, whoever loaded it and when."""
    library = ctypes.CDLL(path)
    own = {name for name in bindings.bound_names(path, False) if name.startswith(PREFIX)}
    slots = bindings.slots(library._handle, own, False)
    bindings.overwrite({at: (system.lookup(library, name) or 0) + add for name, at, add in slots})


class LibraryRuntime(Runtime):
    """Its libraries stay loaded, and out of the process's global scope: their names clash."""

    files: ClassVar[tuple[str, ...]]  # under a folder of `sys.path`; the first has the gates
    exported_gates: ClassVar[Mapping[str, str]]

    @classmethod
    def paths(cls) -> list[str]:
        """Empty if it is not installed. Its Python package is not imported."""
        for folder in sys.path:
            paths = [os.path.abspath(os.path.join(folder, file)) for file in cls.files]
            if all(map(os.path.isfile, paths)):
                return paths
        return []

    @classmethod
    def is_installed(cls) -> bool:
        return bool(cls.paths())

    def __init__(self, needs: Needs, seed: int) -> None:
        super().__init__(needs, seed)
        try:
            self._libraries = [ctypes.CDLL(path) for path in self.paths()]
        except OSError as fault:
            raise self._unusable(str(fault)) from None
        gates = (line for pair in self.exported_gates.items() for line in _plain_gate(*pair))
        self._text = "\n".join([_source(f"{self.name}.ll"), *gates, ""])
        self._undo = ExitStack()

    def _unusable(self, why: str) -> Error:
        message = f"cannot use the runtime '{self.name}': {why}"
        return Error(error(message, Location(self.paths()[0]), f"reinstall it: {self.install}"))

    def _address(self, name: str) -> int:
        for library in self._libraries:
            if address := system.lookup(library, name):
                return address
        raise self._unusable(f"this version lacks '{name}'")

    def code(self) -> list[bytes]:
        return [self._text.encode(), _source("settled.ll").encode()]

    def symbols(self) -> dict[str, int]:
        imports = (name for name in Module(self._text).symbols if name.startswith(_IMPORT))
        return {name: self._address(PREFIX + name.removeprefix(_IMPORT)) for name in imports}

    def _seed_library(self) -> None:
        raise NotImplementedError

    def batches(self, sampler: Sampler, shots: int, most: int) -> Iterator[Records]:
        user = (self.name, threading.get_ident())
        if user in _in_use:
            message = f"the runtime '{self.name}' has one state for each thread, and it is in use"
            raise Error(error(message, None, "a decoder that samples must use another runtime"))
        _in_use.add(user)
        self._undo.callback(_in_use.remove, user)
        self._undo.callback(sampler.adapter["irlink.qir.end"])
        self._seed_library()
        noise_state = sampler.adapter.address("irlink.qir.random_state")
        ctypes.c_uint64.from_address(noise_state).value = self.seed
        return super().batches(sampler, shots, most)

    def close(self) -> None:
        self._undo.close()


class QirRunner(LibraryRuntime):
    name = "qirrunner"
    install = "pip install 'irlink[qir]'"
    most_qubits = 2**16  # its state is sparse
    files = ("qirrunner/_native.abi3.so",)
    exported_gates: ClassVar = {**_SHARED_GATES, "ccx": "ccx__body"}
    gates = frozenset(exported_gates)

    def __init__(self, needs: Needs, seed: int) -> None:
        super().__init__(needs, seed)
        # `import cudaq` puts NVQIR in the global scope, where the loader looks first.
        if system.lookup(system.libc, f"{PREFIX}rt__array_get_size_1d"):
            _bind_to_itself(self.paths()[0])

    def _seed_library(self) -> None:
        """It exports no way to do that, but a run of its own leaves this thread seeded."""
        nothing = b'define void @main() "entry_point" { ret void }'
        run = import_module("qirrunner").run_bytes
        run(nothing, rng_seed=self.seed, output_fn=lambda record: None)


class Nvqir(LibraryRuntime):
    name = "nvqir"
    install = "pip install --no-deps cuda-quantum-cu12"
    most_qubits = 32  # which take 64 GiB
    files = ("lib/libnvqir.so", "lib/libnvqir-qpp.so")  # the second is the CPU simulator
    exported_gates: ClassVar = {**_SHARED_GATES, "r1": "r1__body", "swap": "swap__body"}
    gates = frozenset(exported_gates)
    extras = frozenset(("unitary", "prepare_register"))

    def symbols(self) -> dict[str, int]:
        return {**super().symbols(), "omp_set_num_threads": self._address("omp_set_num_threads")}

    def _seed_library(self) -> None:
        set_seed = self._address("_ZN5nvqir13setRandomSeedEm")
        ctypes.CFUNCTYPE(None, ctypes.c_uint64)(set_seed)(self.seed)

    def batches(self, sampler: Sampler, shots: int, most: int) -> Iterator[Records]:
        # This thread's simulator may be that of a target which the user has given CUDA-Q.
        current = ctypes.c_void_p.from_address(self._address("simulator"))
        self._undo.callback(setattr, current, "value", current.value)
        get_simulator = self._address("getCircuitSimulator_qpp")
        current.value = ctypes.CFUNCTYPE(ctypes.c_void_p)(get_simulator)()
        threads = ctypes.CFUNCTYPE(ctypes.c_int)(self._address("omp_get_max_threads"))()
        ctypes.c_int.from_address(sampler.adapter.address("irlink.qir.threads")).value = threads
        set_threads = ctypes.CFUNCTYPE(None, ctypes.c_int)(self._address("omp_set_num_threads"))
        self._undo.callback(set_threads, threads)
        return super().batches(sampler, shots, most)
