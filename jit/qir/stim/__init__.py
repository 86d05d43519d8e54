"""The runtime `stim`: Clifford programs on many qubits, with Pauli noise."""

from .simulator import Stim

__all__ = ["Stim"]
