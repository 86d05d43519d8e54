"""The command's workers share out the inputs, and none may go unverified."""

import pytest

from support.tools import irlink as command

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
    output = write("out/linked.ll", "precious")
    done = command("link", *modules(write, {0, 2, 5}), "-j", str(jobs), "-o", output)
    assert done.returncode == 1
    assert [i for i in range(6) if f"{i}.ll:1:1: error:" in done.stderr] == [0, 2, 5]
    assert list(output.parent.iterdir()) == [output] and output.read_text() == "precious"


def test_standard_output_gets_nothing_before_the_verdicts(write):
    done = command("link", *modules(write, {3}))
    assert (done.returncode, done.stdout) == (1, "")
