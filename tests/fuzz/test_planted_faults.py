import sys

import pytest

from helpers.tools import ROOT

sys.path.append(str(ROOT / "benchmarks"))
import planted_faults

FAULTS = {fault.name: fault for fault in planted_faults.FAULTS}


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return planted_faults.copy_package(tmp_path_factory.mktemp("sound"))


@pytest.mark.parametrize("name", FAULTS)
def test_fault_still_applies(package, name):
    fault = FAULTS[name]
    text = planted_faults.planted(fault, package)
    assert text != (package / fault.file).read_text()
    compile(text, fault.file, "exec")


def test_a_fault_that_no_longer_applies_is_an_error(package):
    stale = FAULTS["stub-inlined"]._replace(right="code that has gone")
    with pytest.raises(SystemExit, match="no longer applies"):
        planted_faults.planted(stale, package)


def test_a_planted_fault_is_found(package):
    flags = ("--property", "stubs", "--seed", "1", "-j", "1")
    found_by, _ = planted_faults.hunt(FAULTS["stub-inlined"], package, *flags)
    assert found_by == "stubs"
