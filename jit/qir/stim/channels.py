"""CUDA-Q's noise channels, and the keys by which `apply_noise` names them.

In a C++ kernel a key is the `std::hash` of the channel's name. In a Python kernel it is the `hash`
of the channel's class, which is an address: it means nothing outside the process that compiled the
kernel, and there the user has to say what it stands for.
"""

from __future__ import annotations

import ctypes
import sys
from contextlib import suppress
from typing import NamedTuple, NoReturn

from irlink.analysis import callee_name
from irlink.jit.qir.runtime import Needs
from irlink.support.diagnostics import Diagnostic, Error, Location, error


class _Paulis(NamedTuple):
    """Each parameter is the probability of the next `each` Paulis together, from `first` on.

    A Pauli has a digit in base 4 for each qubit: 0 is I, 1 is X, 2 is Y and 3 is Z.
    """

    parameters: int
    qubits: int
    first: int
    each: int


class _Channel(NamedTuple):
    python_name: str
    cpp_name: str
    paulis: _Paulis | None


_X, _Y, _Z = (_Paulis(parameters=1, qubits=1, first=pauli, each=1) for pauli in (1, 2, 3))
_DEPOLARIZING = _Paulis(parameters=1, qubits=1, first=1, each=3)
_CHANNELS = (
    _Channel("XError", "x_error", _X),
    _Channel("YError", "y_error", _Y),
    _Channel("ZError", "z_error", _Z),
    _Channel("BitFlipChannel", "bit_flip_channel", _X),
    _Channel("PhaseFlipChannel", "phase_flip_channel", _Z),
    _Channel("DepolarizationChannel", "depolarization_channel", _DEPOLARIZING),
    _Channel("Depolarization1", "depolarization1", _DEPOLARIZING),
    _Channel("Depolarization2", "depolarization2", _Paulis(1, qubits=2, first=1, each=15)),
    _Channel("Pauli1", "pauli1", _Paulis(parameters=3, qubits=1, first=1, each=1)),
    _Channel("Pauli2", "pauli2", _Paulis(parameters=15, qubits=2, first=1, each=1)),
    _Channel("AmplitudeDampingChannel", "amplitude_damping_channel", None),
    _Channel("AmplitudeDampingChannel", "amplitude_damping", None),
    _Channel("PhaseDamping", "phase_damping", None),
)
_PAULI_CHANNELS = {channel.python_name: channel for channel in _CHANNELS if channel.paulis}
_STD_HASH_SEED = 0xC70F6907


def _known_keys() -> dict[int, _Channel]:
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_size_t)
    std_hash = prototype(("_ZSt11_Hash_bytesPKvmm", ctypes.CDLL("libstdc++.so.6")))
    keys = {}
    for channel in _CHANNELS:
        keys[std_hash(channel.cpp_name.encode(), len(channel.cpp_name), _STD_HASH_SEED)] = channel
        if python_class := getattr(sys.modules.get("cudaq"), channel.python_name, None):
            keys[hash(python_class)] = channel
    return keys


class _Call(NamedTuple):
    parameters: int
    qubits: int
    place: Location | None


def _unnamed(key: int, call: _Call) -> Diagnostic:
    fitting = [
        name
        for name, known in _PAULI_CHANNELS.items()
        if known.paulis and known.paulis[:2] == (call.parameters, call.qubits)
    ]
    notes = ["CUDA-Q's Python writes an address as the key, which only its process knows"]
    if fitting:
        notes.append(f"name it: --noise {key}=NAME, or noise={{{key}: NAME}} in Python")
        notes.append(f"the Pauli channels with these arguments: {', '.join(fitting)}")
    message = f"the kernel does not say which noise channel has the key {key}"
    return error(message, call.place, *notes)


class Channels:
    """The table that frames.ll searches, and the errors for what it does not find there."""

    def __init__(self, needs: Needs) -> None:
        uses = (at for used, at in needs.functions.items() if used.operation == "noise_channel")
        self._needs = needs
        self._place = next(uses, None)
        self._keys = _known_keys()
        for key, name in needs.noise.channels:
            if name not in _PAULI_CHANNELS:
                hint = f"those are {', '.join(_PAULI_CHANNELS)}"
                raise Error(error(f"'{name}' is not one of CUDA-Q's Pauli channels", None, hint))
            self._keys[key] = _PAULI_CHANNELS[name]
        row = ctypes.c_int64 * 5
        rows = [row(key, *channel.paulis) for key, channel in self._keys.items() if channel.paulis]
        self.table = (row * (len(rows) + 1))(*rows)

    def _calls(self) -> dict[int, _Call]:
        """For each key that is written as a constant, the first call with it."""
        names = {used.name for used in self._needs.functions if used.operation == "noise_channel"}
        found: dict[int, _Call] = {}
        for unit in self._needs.resolution.units:
            users = [user for user, used in unit.references.items() if not names.isdisjoint(used)]
            for function in filter(None, map(unit.module.function, users)):
                for call in function.calls():
                    if callee_name(call) not in names:
                        continue
                    with suppress(ValueError):
                        key, _, parameters, qubits = (int(str(n)) for n in call.arguments[1:5])
                        if key not in found:
                            found[key] = _Call(parameters, qubits, call.location)
        return found

    def refuse(self, key: int, parameters: int, qubits: int) -> NoReturn:
        calls = self._calls()
        place = calls[key].place if key in calls else self._place
        channel = self._keys.get(key)
        if channel is None:
            calls[key] = _Call(parameters, qubits, place)
            raise Error(*(_unnamed(k, call) for k, call in calls.items() if k not in self._keys))
        name = channel.python_name
        if channel.paulis is None:
            message = f"the runtime 'stim' applies only Pauli noise channels, and not {name}"
        else:
            message = (
                f"the noise channel {name} takes {channel.paulis.parameters} probabilities and "
                f"{channel.paulis.qubits} qubits, not {parameters} and {qubits}"
            )
        raise Error(error(message, place))
