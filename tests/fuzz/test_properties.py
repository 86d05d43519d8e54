"""The quick profile: one seeded shard of each property."""

import pytest

from helpers.tools import missing
from irlink.fuzz.campaign import findings
from irlink.fuzz.campaign.shards import Shard, Target, run_shard
from irlink.fuzz.properties.passes import checked
from irlink.fuzz.properties.registry import property_names
from irlink.transforms import Pass


@pytest.mark.parametrize("name", property_names())
def test_property_holds(name, tmp_path):
    shard = Shard(Target(name), seed=1, seconds=300, shrink_seconds=10, campaign=b"", examples=36)
    result = run_shard(shard)
    if result.skipped:
        missing(f"more than this machine has: {result.skipped}")
    if finding := result.finding:
        replay = findings.replay_command(findings.save(finding, tmp_path))
        pytest.fail(f"{finding.failure.summary}\n{finding.failure.details}\n{replay}")
    assert result.examples >= 20
    assert result.exercised >= 3


def test_an_edit_that_llvm_prints_as_before_is_no_fault():
    given = b"define float @f(float %x) {\n  %y = fmul fast float %x, %x\n  ret float %y\n}\n"
    result = given.replace(b"fast", b"fast nnan")
    assert "fmul fast float" in checked(Pass(), given, result, "f.ll", "irlink opt").text
