"""The command's workers share out the inputs, and none may go unverified."""

import pytest

from helpers.tools import irlink as command
from irlink.support import output

PADDING = "; enough text for a second worker to be worth starting\n" * 2000
# The link itself finds nothing wrong with this.
INVALID = "@bad{} = common global i32 1\n"


def modules(write, faulty):
    return [
        write(f"{i}.ll", (INVALID.format(i) if i in faulty else "") + PADDING * (i + 1))
        for i in range(6)
    ]


@pytest.mark.parametrize("jobs", [1, 2, 5])
def test_every_invalid_input_is_reported_and_the_old_output_stays(write, jobs):
    linked = write("out/linked.ll", "precious")
    done = command("link", *modules(write, {0, 2, 5}), "-j", str(jobs), "-o", linked)
    assert done.returncode == 1
    assert [i for i in range(6) if f"{i}.ll:1:1: error:" in done.stderr] == [0, 2, 5]
    assert list(linked.parent.iterdir()) == [linked] and linked.read_text() == "precious"


def test_standard_output_gets_nothing_before_the_verdicts(write):
    done = command("link", *modules(write, {3}))
    assert (done.returncode, done.stdout) == (1, "")


def test_a_result_has_no_name_until_it_stands_and_the_last_offer_wins(write):
    linked = write("linked.ll", "old")
    linked.chmod(0o640)
    with output.drafting(str(linked)) as offer:
        offer([b"a first ", b"try"])
        offer([b"new"])
        assert list(linked.parent.iterdir()) == [linked] and linked.read_text() == "old"
    assert list(linked.parent.iterdir()) == [linked] and linked.read_text() == "new"
    assert linked.stat().st_mode & 0o777 == 0o640
