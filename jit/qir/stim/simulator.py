"""The runtime as irlink sees it. stim and numpy are imported only once a run starts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from importlib.resources import files
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from irlink.jit.qir.runtime import PRIMITIVE_GATES, Needs, Runtime, Sampler
from irlink.support.diagnostics import Diagnostic, error

if TYPE_CHECKING:
    from irlink.jit.qir.records import Records

_NEVER_CLIFFORD = ("t", "tdg", "ccx")


class Stim(Runtime):
    name = "stim"
    install = "pip install 'irlink[qec]'"
    most_qubits = 16384  # the size of `@frames`
    gates = PRIMITIVE_GATES | {"rx", "ry", "rz", "u3", "phasedx"}
    extras = frozenset({"noise_channel"})

    @classmethod
    def is_installed(cls) -> bool:
        return find_spec("stim") is not None

    @classmethod
    def refusals(cls, needs: Needs) -> list[Diagnostic]:
        """Angles and controls may be computed, so frames.ll checks those as they come."""
        return [
            error(
                f"the gate '{function.name}' is not Clifford, so the runtime 'stim' can't run it",
                place,
                "--runtime qirrunner and --runtime nvqir run any gate, on fewer qubits",
            )
            for function, place in needs.functions.items()
            if function.operation in _NEVER_CLIFFORD
        ]

    def __init__(self, needs: Needs, seed: int) -> None:
        from .engine import Engine

        super().__init__(needs, seed)
        self._engine = Engine(needs, seed)

    def code(self) -> list[bytes]:
        return [files(__package__).joinpath("frames.ll").read_bytes()]

    def symbols(self) -> Mapping[str, Any]:
        return self._engine.callbacks()

    def batches(self, sampler: Sampler, shots: int, most: int) -> Iterator[Records]:
        from .side_by_side import has_state, run_side_by_side

        if not shots:
            return
        self._engine.attach(sampler.adapter)
        (first,) = sampler.run(1)
        yield first
        # With no state, a shot can differ from the first only after it has seen a result.
        if shots > 1 and not self._engine.has_read.value and not has_state(self.needs):
            yield from run_side_by_side(self._engine, sampler, shots)
        else:
            yield from super().batches(sampler, shots, most)

    def close(self) -> None:
        self._engine.close()
