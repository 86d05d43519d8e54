"""`--time` accounts for a whole command, phase by phase."""

import pytest

from helpers.tools import ROOT, irlink

DEMO = [ROOT / "examples/demo/kernel.ll", ROOT / "examples/demo/decoder.ll"]
PHASES = ["start", "read", "summarize", "resolve", "plan", "check"]


def times(said):
    rows = (line.split(" ms  ") for line in said.splitlines() if " ms  " in line)
    return {name: float(milliseconds) for milliseconds, name in rows}


@pytest.mark.parametrize(
    ("command", "last"), [("link", "merge"), ("check", "check"), ("run", "compile")]
)
def test_phases_come_in_order_and_add_up(command, last):
    done = irlink(command, *DEMO, "--time")
    assert done.returncode == 0
    found = times(done.stderr)
    assert [name for name in found if name in PHASES] == PHASES
    assert last in found
    assert found.pop("total") == pytest.approx(sum(found.values()), abs=1)
    assert " ms  " not in done.stdout


def test_times_are_shown_for_a_refused_link_and_only_when_asked():
    assert "resolve" in times(irlink("link", DEMO[0], DEMO[0], "--time").stderr)
    assert not times(irlink("link", *DEMO).stderr)
