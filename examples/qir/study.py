"""Plots a surface code's logical error rate against the physical one, for three distances."""

from __future__ import annotations

import argparse

import numpy as np
import pymatching
from matplotlib.figure import Figure
from numpy.typing import NDArray
from surface_code import decoded_memory, memory_circuit

import irlink.jit

DISTANCES = (3, 5, 7)
PHYSICAL_RATES = (0.002, 0.003, 0.005, 0.008, 0.012)


def logical_error_rate(distance: int, p: float, shots: int, seed: int = 1) -> float:
    errors = memory_circuit(distance, p).detector_error_model(decompose_errors=True)
    matching = pymatching.Matching.from_detector_error_model(errors)

    def decode(events: NDArray[np.bool_]) -> bool:
        """Put your own decoder here. It is called once in each shot."""
        return bool(matching.decode(events)[0])

    failures = irlink.jit.sample(
        [decoded_memory(distance)],
        shots=shots,
        seed=seed,
        runtime="stim",
        noise={"gate1": p, "gate2": p, "measure": p, "reset": p},
        symbols={"decode": decode},
    )
    return float(failures.array.mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, default=30_000, help="for each point")
    parser.add_argument("-o", "--output", default="logical-error-rate.png")
    options = parser.parse_args()

    figure = Figure(layout="constrained")
    axes = figure.subplots()
    print("physical  ", *(f"{p:9.4f}" for p in PHYSICAL_RATES))
    for distance in DISTANCES:
        rates = np.array([logical_error_rate(distance, p, options.shots) for p in PHYSICAL_RATES])
        print(f"distance {distance}", *(f"{rate:9.5f}" for rate in rates), flush=True)
        deviations = np.sqrt(rates * (1 - rates) / options.shots)
        label = f"distance {distance}"
        axes.errorbar(PHYSICAL_RATES, rates, deviations, marker="o", capsize=3, label=label)
    axes.set(xscale="log", xlabel="Physical error rate")
    axes.set(yscale="log", ylabel="Logical error rate of a shot")
    axes.set_title("Rotated surface code, decoded by pymatching")
    axes.grid(which="both", alpha=0.3)
    axes.legend()
    figure.savefig(options.output)
    print(f"wrote {options.output}")


if __name__ == "__main__":
    main()
