"""The results of the noiseless reference run, which stim works out once for each path.

A path is all that a shot has done, apart from Pauli gates. It is cut into segments where the
program needs a result. The segments of all shots make a tree, which frames.ll searches by itself;
only a segment that is new comes here. A frame is right for any reference that its path can give,
so what the tree holds, or has no room for, changes the speed and not the distribution.
"""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from functools import lru_cache

import stim

_OPERATIONS = ("H {0}", "S {0}", "CX {0} {1}", "CZ {0} {1}", "M {0}", "R {0}")
_QUBIT_BITS = 14

_MOST_BYTES = 128 << 20
_BYTES_A_SEGMENT, _BYTES_AN_OPERATION = 1024, 48  # with Python's objects and stim's circuit
_MOST_CHILDREN = 64  # they are searched one by one
_LONGEST_RECORD = 256


@lru_cache(maxsize=1 << 16)
def _line(word: int) -> str:
    second, first = divmod(word >> 4, 1 << _QUBIT_BITS)
    return _OPERATIONS[word & 15].format(first, second)


class _Native(ctypes.Structure):
    _fields_ = (
        ("child", ctypes.c_void_p),
        ("sibling", ctypes.c_void_p),
        ("size", ctypes.c_int64),
        ("operations", ctypes.c_char_p),
        ("results", ctypes.c_char_p),
    )


@dataclass(slots=True)
class _Segment:
    native: _Native
    parent: int  # an address, or 0
    circuit: stim.Circuit
    results: bytes = b""
    children: int = 0
    snapshot: stim.TableauSimulator | None = None  # the state at its end


def _new_simulator() -> stim.TableauSimulator:
    """Given the same calls it makes the same choices, so a path can be run again."""
    return stim.TableauSimulator(seed=0)


def _advance(
    simulator: stim.TableauSimulator, circuit: stim.Circuit
) -> tuple[stim.TableauSimulator, bytes]:
    """The simulator to go on with, and the circuit's results."""
    simulator.do_circuit(circuit)
    record = simulator.current_measurement_record()
    results = bytes(record[len(record) - circuit.num_measurements :])
    if len(record) > _LONGEST_RECORD:
        # stim gives its record only whole and can't clear it, which makes a long shot quadratic.
        state, simulator = simulator.current_inverse_tableau(), _new_simulator()
        simulator.set_inverse_tableau(state)
    return simulator, results


def _bytes_of(simulator: stim.TableauSimulator) -> int:
    padded_qubits: int = simulator.num_qubits + 256
    return padded_qubits**2 // 2


class Paths:
    """The tree. Segments go by the addresses that native code knows them by."""

    def __init__(self) -> None:
        root = _Segment(_Native(), 0, stim.Circuit(), snapshot=_new_simulator())
        self.root = ctypes.addressof(root.native)
        self._segments = {self.root: root}
        self._bytes_left = _MOST_BYTES
        # The end of a path for which the tree had no room. It never has a child.
        self._stray = _Native()
        self._simulator, self._position = _new_simulator(), self.root

    def extend(self, last: int, operations: bytes) -> int:
        """The segment that has these operations and follows `last`."""
        if last != self._position:
            self._simulator = self._simulator_after(last)
        circuit = stim.Circuit("\n".join(map(_line, memoryview(operations).cast("I"))))
        self._simulator, results = _advance(self._simulator, circuit)

        parent = self._segments.get(last)
        if parent and parent.children < _MOST_CHILDREN and self._bytes_left > 0:
            native = _Native(size=len(operations), operations=operations, results=results)
            self._adopt(parent, _Segment(native, last, circuit, results))
        else:
            native = self._stray
            native.results = results
        self._position = ctypes.addressof(native)
        return self._position

    def _adopt(self, parent: _Segment, segment: _Segment) -> None:
        """The first shots' paths are likely the common ones, so a new child is searched last."""
        address = ctypes.addressof(segment.native)
        self._segments[address] = segment
        self._bytes_left -= _BYTES_A_SEGMENT + segment.native.size // 4 * _BYTES_AN_OPERATION
        parent.children += 1
        if not parent.native.child:
            parent.native.child = address
            return
        youngest = self._segments[parent.native.child].native
        while youngest.sibling:
            youngest = self._segments[youngest.sibling].native
        youngest.sibling = address

    def _simulator_after(self, address: int) -> stim.TableauSimulator:
        """Paths part here, and will again, so the state is kept if there is room."""
        fork = segment = self._segments[address]
        to_repeat = []
        while segment.snapshot is None:
            to_repeat.append(segment)
            segment = self._segments[segment.parent]
        simulator = segment.snapshot.copy(copy_rng=True)
        for segment in reversed(to_repeat):
            simulator, results = _advance(simulator, segment.circuit)
            assert results == segment.results
        if fork.snapshot is None and _bytes_of(simulator) < self._bytes_left:
            fork.snapshot = simulator.copy(copy_rng=True)
            self._bytes_left -= _bytes_of(simulator)
        return simulator
