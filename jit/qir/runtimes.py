"""The QIR simulators that `irlink run --runtime` can load, and what each needs around a shot."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar

from irlink.jit.loader import system
from irlink.support import output
from irlink.support.diagnostics import Error, Location, error

_pointer = ctypes.c_void_p


def say(records: bytes) -> None:
    """Print in order with what the program and the simulator have printed."""
    system.flush_streams()
    output.write(None, [records])


class Runtime:
    """Making one loads its libraries into the process's global scope, for good."""

    name: ClassVar[str]
    files: ClassVar[tuple[str, ...]]  # under a folder of `sys.path`; the first has the gates
    install: ClassVar[str]

    @classmethod
    def paths(cls) -> list[str]:
        """Empty if it is not installed. Its Python package is not imported."""
        for folder in sys.path:
            paths = [os.path.abspath(os.path.join(folder, file)) for file in cls.files]
            if all(map(os.path.isfile, paths)):
                return paths
        return []

    def __init__(self) -> None:
        self._path, *_ = paths = self.paths()
        try:
            self._library, *_ = (ctypes.CDLL(path, os.RTLD_GLOBAL) for path in paths)
        except OSError as fault:
            raise self._unusable(str(fault)) from None

    def _unusable(self, why: str) -> Error:
        message = f"cannot use the runtime '{self.name}': {why}"
        return Error(error(message, Location(self._path), f"reinstall it: {self.install}"))

    def _function(self, name: str, result: Any = None, *parameters: Any) -> Callable[..., Any]:
        if (address := system.lookup(self._library, name)) is None:
            raise self._unusable(f"this version lacks '{name}'")
        return ctypes.CFUNCTYPE(result, *parameters)(address)

    def replacements(self) -> dict[str, int]:
        """The addresses of functions that the program gets in place of the runtime's own."""
        return {}

    def shot(self, static_qubits: int) -> AbstractContextManager[None]:
        raise NotImplementedError


class QirRunner(Runtime):
    name = "qirrunner"
    files = ("qirrunner/_native.abi3.so",)
    install = "pip install 'irlink[qir]'"

    @contextmanager
    def shot(self, static_qubits: int) -> Iterator[None]:
        # Without this a shot starts in the state that the last one left.
        self._function("__quantum__rt__initialize", None, _pointer)(None)
        yield


class _StringView(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("data", _pointer))


class Nvqir(Runtime):
    name = "nvqir"
    files = ("lib/libnvqir.so", "lib/libnvqir-qpp.so")  # the second is the CPU simulator
    install = "pip install --no-deps cuda-quantum-cu12"

    def __init__(self) -> None:
        super().__init__()
        self._log = self._function("_ZN5nvqir15getQirOutputLogEv", _StringView)
        self._clear_log = self._function("_ZN5nvqir17clearQirOutputLogEv")
        self._read = self._function("__quantum__rt__read_result", ctypes.c_bool, _pointer)
        self._true = _pointer.in_dll(self._library, "ResultOne").value
        self._records: list[bytes] = []
        self._recorder = ctypes.CFUNCTYPE(None, _pointer, ctypes.c_char_p)(self._record_result)

    def _drain_log(self) -> None:
        log = self._log()
        self._records.append(ctypes.string_at(log.data, log.size))
        self._clear_log()

    def _record_result(self, result: int | None, label: bytes | None) -> None:
        """NVQIR's own records nothing outside CUDA-Q's launcher, and in it measures once more."""
        self._drain_log()
        fields = [b"OUTPUT", b"RESULT", b"%d" % (result == self._true or self._read(result))]
        self._records.append(b"\t".join([*fields, label] if label else fields) + b"\n")

    def replacements(self) -> dict[str, int]:
        address = ctypes.cast(self._recorder, _pointer).value
        return {"__quantum__rt__result_record_output": address or 0}

    @contextmanager
    def shot(self, static_qubits: int) -> Iterator[None]:
        set_dynamic = self._function(
            "__quantum__rt__set_dynamic_qubit_management", None, ctypes.c_bool
        )
        if static_qubits:
            allocate = self._function(
                "__quantum__rt__qubit_allocate_array", _pointer, ctypes.c_int64
            )
            qubits = allocate(static_qubits)
            set_dynamic(False)
        try:
            yield
        finally:
            self._drain_log()
            say(b"".join(self._records))
            self._records.clear()
        if static_qubits:
            set_dynamic(True)
            self._function("__quantum__rt__qubit_release_array", None, _pointer)(qubits)
        self._function("__quantum__rt__clear_result_maps")()


RUNTIMES: dict[str, type[Runtime]] = {each.name: each for each in (QirRunner, Nvqir)}
