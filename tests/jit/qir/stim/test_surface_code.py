"""The example's study, against stim's own circuit and sampler."""

import numpy as np
import pytest

from helpers.clifford import record, sample
from helpers.tools import ROOT, package

EXAMPLE = ROOT / "examples" / "qir"
P = 0.008


@pytest.fixture
def study(monkeypatch):
    for name in ("stim", "pymatching", "matplotlib"):
        package(name)
    monkeypatch.syspath_prepend(EXAMPLE)
    return package("study")


def stims_circuit(distance):
    return package("stim").Circuit.generated(
        "surface_code:rotated_memory_z",
        distance=distance,
        rounds=distance,
        after_clifford_depolarization=P,
        before_measure_flip_probability=P,
        after_reset_flip_probability=P,
    )


def assert_same_rates(ours, stims, shots, deviations):
    assert np.all(np.abs(ours - stims) < deviations * np.sqrt(2 * stims * (1 - stims) / shots))


@pytest.mark.parametrize(("distance", "shots"), [(3, 60_000), (5, 30_000), (7, 15_000)])
def test_the_logical_error_rate_is_stims(study, distance, shots):
    circuit = stims_circuit(distance)
    errors = circuit.detector_error_model(decompose_errors=True)
    matching = package("pymatching").Matching.from_detector_error_model(errors)
    events, flips = circuit.compile_detector_sampler(seed=1).sample(
        shots, separate_observables=True
    )
    stims = np.mean(matching.decode_batch(events) != flips)
    assert_same_rates(study.logical_error_rate(distance, P, shots, seed=1), stims, shots, 3.5)


def test_each_detector_fires_as_often_as_in_stim(study):
    """This kernel reads no result, so its shots run side by side."""
    surface_code, circuit, shots = package("surface_code"), stims_circuit(5), 100_000
    kernel = surface_code.Kernel()
    for instruction in circuit.without_noise().flattened():
        kernel.add(instruction)
    kernel.lines += map(record, range(kernel.results))
    noise = dict.fromkeys(("gate1", "gate2", "measure", "reset"), P)
    results = sample(kernel.module(), shots=shots, noise=noise).array.astype(bool)
    ours = circuit.compile_m2d_converter().convert(measurements=results, append_observables=True)
    stims = circuit.compile_detector_sampler(seed=1).sample(shots, append_observables=True)
    assert_same_rates(ours.mean(axis=0), stims.mean(axis=0), shots, 4.5)
    # Neighbouring shots are bits of one word, and must be independent all the same.
    assert_same_rates((ours[1:] & ours[:-1]).mean(axis=0), ours.mean(axis=0) ** 2, shots, 4.5)


def test_the_study_makes_its_plot(study, tmp_path, monkeypatch, capsys):
    plot = tmp_path / "rates.png"
    monkeypatch.setattr("sys.argv", ["study.py", "--shots", "300", "-o", str(plot)])
    study.main()
    _, *rows, _ = (line.split()[2:] for line in capsys.readouterr().out.splitlines())
    assert len(rows) == 3 and all(float(row[0]) < float(row[-1]) for row in rows)
    assert plot.read_bytes().startswith(b"\x89PNG")
