"""What every command shares: arguments, exit statuses, and failing cleanly."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from helpers import workloads
from helpers.tools import CASES, execute, irlink

GOOD = [CASES / "qir/qdk-decode.ll", CASES / "qir/decoder-typed.ll"]
COMMAND = [sys.executable, "-P", "-m", "irlink"]


def test_standard_input_response_files_and_dashes_name_inputs(write, tmp_path):
    expected = irlink("link", *GOOD, check=True).stdout
    write("-odd name.ll", GOOD[1].read_text())
    response = write("arguments", f'\ufeff{GOOD[0]}\r\n"{tmp_path}/-odd name.ll"\r\n')
    assert irlink("link", f"@{response}").stdout == expected
    assert irlink("link", "-", GOOD[1], input=GOOD[0].read_text()).stdout == expected
    assert irlink("link", GOOD[0], "--", "-odd name.ll", cwd=tmp_path).stdout == expected


@pytest.mark.parametrize(
    "arguments",
    [[], ["frobnicate"], ["link"], ["link", "a.ll", "-j0"], ["opt", "a.ll"], ["cache", "purge"]],
)
def test_bad_usage_exits_with_2(arguments):
    done = irlink(*arguments)
    assert done.returncode == 2 and "usage:" in done.stderr


def test_a_failure_leaves_an_existing_output_alone(write, tmp_path):
    output = write("out.ll", "precious")
    done = irlink("link", GOOD[0], write("bad.ll", "@a = global i32 0\nnonsense\n"), "-o", output)
    assert (
        done.returncode == 1 and "bad.ll:2:1: error:" in done.stderr and "\x1b" not in done.stderr
    )
    assert output.read_text() == "precious"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.ll", "out.ll"]


def test_an_input_may_be_the_output_and_a_link_is_followed(write, tmp_path):
    real = write("real.ll", GOOD[0].read_text())
    (tmp_path / "link.ll").symlink_to(real)
    irlink("link", real, GOOD[1], "-o", tmp_path / "link.ll", check=True)
    assert "define i64 @decode_syndrome" in real.read_text()


def test_a_full_disk_leaves_no_partial_output(write, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    output = write("out.ll", "precious")
    done = irlink("link", *GOOD, "-o", output, preexec_fn=limit_file_size)
    assert done.returncode == 1 and "cannot write" in done.stderr
    assert list(tmp_path.iterdir()) == [output] and output.read_text() == "precious"
    done = irlink("link", *GOOD, "-o", "/dev/full")
    assert done.returncode == 1 and "No space left" in done.stderr


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*COMMAND, "link", *GOOD, "--for-llvm", "22"], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (128 + signal.SIGPIPE, b"")


def children(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for task in tasks for child in task.read_text().split()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def until(condition):
    for _ in range(6000):
        if found := condition():
            return found
        time.sleep(0.005)
    pytest.fail("it never happened")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_output_no_traceback_and_no_worker(tmp_path, number):
    arguments = ["link", *workloads.googletest("O0g"), "--no-cache", "-o", tmp_path / "out.ll"]
    process = subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE)
    workers = until(lambda: children(process.pid))
    process.send_signal(number)
    assert process.communicate()[1] == b""
    assert process.returncode in (128 + number, -number)
    until(lambda: not any(map(is_running, workers)))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("victim", [0, 1])
def test_a_link_outlives_a_worker_that_is_killed(tmp_path, victim):
    arguments = ["link", *workloads.googletest("O2"), "--no-cache", "-j2"]
    process = subprocess.Popen([*COMMAND, *arguments, "-o", tmp_path / "out.ll"])
    workers = until(lambda: len(found := children(process.pid)) > 1 and found)
    os.kill(workers[victim], signal.SIGKILL)
    assert process.wait() == 0
    assert (tmp_path / "out.ll").read_text() == irlink(*arguments, check=True).stdout


def test_hostile_names_stay_on_their_line(write):
    text = '@"a\\0Ab.ll:1:1: error: \\1B[31m\\22" = global i8 0\n'
    lines = irlink("link", write("x.ll", text), write("y.ll", text)).stderr.splitlines()
    assert len(lines) == 5 and "\\0A" in lines[0] and "\x1b" not in "".join(lines)


def test_link_imports_neither_numpy_nor_llvmlite():
    done = execute(sys.executable, "-X", "importtime", *COMMAND[1:], "link", *GOOD, check=True)
    assert "irlink.linker" in done.stderr
    assert "numpy" not in done.stderr and "llvmlite" not in done.stderr


def test_the_api_works_from_a_script_with_no_main_guard(write):
    script = "import irlink\nprint('once')\nirlink.link([irlink.parse('@a = global i8 0')])\n"
    assert execute(sys.executable, write("script.py", script), check=True).stdout == "once\n"


def test_a_link_to_a_file_works_with_the_standard_streams_closed(tmp_path):
    arguments = ["link", *GOOD, "--no-cache", "-o", tmp_path / "out.ll"]
    assert (
        subprocess.run([*COMMAND, *arguments], preexec_fn=lambda: os.closerange(0, 3)).returncode
        == 0
    )
    assert "define i64 @decode_syndrome" in (tmp_path / "out.ll").read_text()
