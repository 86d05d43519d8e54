"""`irlink fuzz` as a user meets it, above all with a pass of their own."""

import os
import pty
import re
import shlex
import signal
import socket
import subprocess
import sys
import termios

import pytest

from helpers.tools import ROOT, irlink, package
from irlink.cli.fuzz import _signalled_between
from irlink.fuzz.properties.registry import property_names

HEAD = """
import ctypes
from dataclasses import dataclass
from irlink.transforms import Pass

class Mine(Pass):
    name = "mine"
"""
WRONG = """
    def apply(self, module):
        for function in module.definitions:
            for instruction in function.instructions("xor"):
                instruction.text = instruction.text.replace("xor", "or", 1)
"""
QUICK = ("--seed", "1", "-j", "1", "--fail-fast")


@pytest.fixture
def fuzz_pass(write, tmp_path):
    def fuzz(body, *flags):
        write("mine.py", HEAD + body)
        return irlink("fuzz", "--pass", "mine:Mine", *QUICK, *flags, cwd=tmp_path)

    return fuzz


def rows(table):
    return {m[1]: (int(m[2]), m[3]) for m in re.finditer(r"^(\S+) +(\d+)  (.+)$", table, re.M)}


def test_the_shortest_campaign_runs_every_property(tmp_path):
    done = irlink("fuzz", "--seconds", "0", "--seed", "1", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    table = rows(done.stdout)
    assert list(table) == property_names()
    assert all(examples or result.startswith("skipped") for examples, result in table.values())
    assert list(tmp_path.iterdir()) == []


def test_without_a_c_compiler_aot_says_that_it_is_skipped(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "CC"}
    flags = ("--seconds", "0", "--property", "aot", "--property", "jit", *QUICK)
    done = irlink("fuzz", *flags, env=environment | {"PATH": str(tmp_path)})
    assert done.returncode == 0
    assert rows(done.stdout)["aot"] == (0, "skipped: there is no C compiler to link with")
    assert rows(done.stdout)["jit"][1] == "ok"


def test_the_example_pass_survives(tmp_path):
    spelling = f"{ROOT / 'examples' / 'custom_pass.py'}:PreventInlining"
    done = irlink("fuzz", "--pass", spelling, "--seconds", "2", *QUICK, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "warning" not in done.stderr
    assert list(rows(done.stdout)) == [f"pass:{spelling}"]


def test_a_wrong_pass_is_shrunk_saved_and_replayed(fuzz_pass, write, tmp_path):
    done = fuzz_pass(WRONG, "--out", "found", "--shrink-seconds", "200")
    assert done.returncode == 1
    assert rows(done.stdout)["pass:mine:Mine"][1] == "FAILED: the program behaves differently"
    (folder,) = (tmp_path / "found").iterdir()
    (module,) = folder.glob("*.ll")
    assert module.read_text().count("xor") <= 2
    assert module.read_text().count("define") <= 5

    _, *replay = shlex.split((folder / "failure.txt").read_text().splitlines()[-1])
    again = irlink(*replay, cwd=ROOT)
    assert again.returncode == 1
    assert "behaves differently" in again.stderr
    write("mine.py", HEAD + WRONG.replace('"or"', '"xor"'))
    assert irlink(*replay, cwd=ROOT).returncode == 0


def test_a_crash_is_shrunk_like_any_failure(fuzz_pass, tmp_path):
    body = """
    def apply(self, module):
        if len(module.definitions) > 3:
            ctypes.string_at(0)
"""
    done = fuzz_pass(body, "--shrink-seconds", "3")
    assert done.returncode == 1
    assert "it crashes: killed by SIGSEGV" in done.stdout
    assert re.search(r'mine.py", line \d+ in apply', done.stderr)
    assert list(tmp_path.glob("fuzz-failures/*/m0.ll"))


@pytest.mark.parametrize(
    ("statement", "summary"),
    [
        ("while True: pass", "it hangs"),
        ("1 / 0", "ZeroDivisionError is raised in apply()"),
        ("raise SystemExit(0)", "SystemExit is raised in apply()"),
        ("module.add('@x = global i8 undefined')", "the result is not valid IR"),
        ("module.add(f'@x{len(module.symbols)} = internal global i8 0')", "a second run changes"),
        ("module.replace_text(str(module).replace('  ret', ' ret'))", "an untouched function"),
        ("return str(module) + '; more'", "the pass returns a new module"),
    ],
)
def test_each_broken_promise_is_named(fuzz_pass, statement, summary):
    body = f"    idempotent = True\n    def apply(self, module):\n        {statement}\n"
    done = fuzz_pass(body, "--shrink-seconds", "0")
    assert done.returncode == 1
    assert f"FAILED: {summary}" in done.stdout


def test_a_pass_may_call_hooks_and_count_in_variables_of_its_runtime(fuzz_pass):
    body = """
    def apply(self, module):
        module.declare("declare void @hook()")
        module.declare("@count = external global i64")
        for function in module.definitions:
            for end in function.instructions("ret"):
                end.insert_before("call void @hook()")
                end.insert_before("store i64 1, i64* @count")
"""
    done = fuzz_pass(body, "--seconds", "1")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "statement", ["print('hello')", "module.replace_text(str(module) + '\\n; seen\\n')"]
)
def test_a_pass_that_changes_nothing_is_inconclusive(fuzz_pass, statement):
    done = fuzz_pass(f"    def apply(self, module): {statement}", "--examples", "3")
    assert done.returncode == 1
    assert rows(done.stdout)["pass:mine:Mine"] == (3, "inconclusive: it changed no example")
    assert "pass:mine:Mine changed 0 of 3 examples" in done.stdout


def test_a_count_of_examples_gives_the_same_ones_on_any_cores(write, tmp_path):
    body = """
    def apply(self, module):
        with open("seen", "a") as log:
            print(__import__("zlib").crc32(bytes(module)), file=log)
        if len(module.definitions) % 2:
            module.add("@fuzz.added = internal global i8 0")
"""
    write("mine.py", HEAD + body)
    results = []
    for jobs, others in (("1", ("--property", "abi")), ("2", ())):
        flags = ("--pass", "mine:Mine", "--examples", "43", "--seed", "5", "-j", jobs, *others)
        done = irlink("fuzz", *flags, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": jobs})
        assert rows(done.stdout)["pass:mine:Mine"] == (43, "ok")
        results.append(
            (done.stdout.splitlines()[-1], sorted((tmp_path / "seen").read_text().split()))
        )
        (tmp_path / "seen").unlink()
    assert results[0] == results[1]
    assert 0 < int(re.search(r"changed (\d+) of 43", results[0][0])[1]) < 43


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("", "has no method apply"),
        ("class Mine: pass", "not a subclass of irlink.transforms.Pass"),
        ("del Mine", "cannot load the pass"),
        ("    def __init__(self, size): pass", "cannot create the pass"),
        ("    def apply(self): pass", "must take a module"),
    ],
)
def test_a_malformed_pass_is_explained(fuzz_pass, tmp_path, body, message):
    done = fuzz_pass(body)
    assert done.returncode == 1
    assert message in done.stderr
    assert not (tmp_path / "fuzz-failures").exists()


@pytest.mark.parametrize(
    "flags",
    [
        ["--property", "nope"],
        ["--seconds", "-1"],
        ["--seconds", "nan"],
        ["--examples", "0"],
        ["--for-llvm", "16"],
        ["--property", "abi", "--corpus", "."],
    ],
)
def test_bad_usage(flags):
    assert irlink("fuzz", *flags).returncode == 2


def test_replay_refuses_another_folder(tmp_path):
    done = irlink("fuzz", "--replay", tmp_path)
    assert done.returncode == 1
    assert "not a folder that 'irlink fuzz' saved" in done.stderr


def test_a_terminal_shows_progress_and_an_interrupt_leaves_nothing(tmp_path):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [sys.executable, "-P", "-m", "irlink", "fuzz", "--seconds", "600", *QUICK]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=theirs, env=environment, cwd=tmp_path, text=True
    ) as process:
        os.close(theirs)
        shown = b""
        while not re.search(rb"%\|.* [1-9]\d* examples", shown):
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        table = process.stdout.read()
    os.close(ours)
    assert process.returncode == 130
    assert rows(table)["roundtrip"][0] > 0
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("presses", "steps_finished"), [(1, 1), (2, 0)])
def test_an_interrupt_waits_for_the_campaigns_next_event(presses, steps_finished):
    finished = []

    def events():
        while True:
            for _ in range(presses):
                signal.raise_signal(signal.SIGINT)
            finished.append(True)
            yield None

    with pytest.raises(KeyboardInterrupt):
        list(_signalled_between(events()))
    assert len(finished) == steps_finished
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_dask_cluster_runs_the_shards(fuzz_pass, write, tmp_path):
    distributed = package("distributed")
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path,
    ) as cluster:
        flags = ("--scheduler", cluster.scheduler_address, "--shrink-seconds", "0")
        done = fuzz_pass(WRONG, *flags)
        assert done.returncode == 1
        assert "on 2 cores" in done.stdout
        assert list(tmp_path.glob("fuzz-failures/*/m0.ll"))
        assert cluster.scheduler.n_tasks > 0

        mended = "    def apply(self, module): module.add('@fuzz.added = internal global i8 0')"
        done = fuzz_pass(mended, *flags, "--seconds", "3", "--property", "roundtrip")
        assert done.returncode == 0, done.stderr
        assert [result for _, result in rows(done.stdout).values()] == ["ok", "ok"]

        write("corpus/three.ll", "define i32 @main() {\n  %x = add i32 1, 3\n  ret i32 %x\n}\n")
        theirs = ("--tool", "sed 's/add i32 1, 3/or i32 1, 3/'", "--corpus", "corpus")
        done = irlink("fuzz", *theirs, *flags, "--examples", "2", cwd=tmp_path)
        assert "the program was corpus/three.ll" in done.stderr


def test_a_missing_scheduler_is_an_error():
    package("distributed")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        done = irlink("fuzz", "--scheduler", "tcp://{}:{}".format(*deaf.getsockname()))
    assert done.returncode == 1
    assert "cannot reach a Dask scheduler" in done.stderr
