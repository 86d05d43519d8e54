"""A run sees what it would see in the user's folder, and changes nothing there."""

import os
from functools import partial

import pytest

from irlink.jit.compat import folder_copy
from irlink.jit.compat.folder_copy import CannotCopy, FolderCopy
from irlink.support import children


@pytest.fixture
def shell(tmp_path, write, monkeypatch):
    for name in ("work/small", "work/deep/er/file", "beside/input", "beside/linked"):
        write(name, f"{name}\n")
    write("work/large", "x" * 5000)
    (tmp_path / "work/absolute").symlink_to(tmp_path / "beside/linked")
    (tmp_path / "work/relative").symlink_to("../" * 40 + str(tmp_path / "beside"))
    (tmp_path / "work/null").symlink_to("/dev/null")
    (tmp_path / "work/scratch").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(folder_copy, "_GUESSED_BYTES", 1000)
    monkeypatch.setattr(folder_copy, "_GUESSED_ENTRIES", 1)
    copy = FolderCopy("scratch")
    return lambda script: copy.run(partial(children.run, ["/bin/sh", "-c", script]))


def test_what_was_not_copied_at_first_can_be_read(shell):
    script = "cat small large deep/er/file ../beside/input absolute relative/input null"
    assert shell(script) == (children.run(["/bin/sh", "-c", script]), {})


def test_no_write_reaches_the_users_files_or_the_next_run(shell, tmp_path):
    names = "small large absolute relative/input deep/er/file"
    before = children.run(["/bin/sh", "-c", f"cat {names}"])
    run = shell(f"for f in {names}; do echo more >> $f; done; mkdir -m 500 new; rm null")
    assert sorted(run.files) == [
        *("../beside/input", "../beside/linked", "deep/er/file", "large", "new", "null", "small")
    ]
    assert run.files["small"].start == b"work/small\nmore\n"
    assert (
        children.run(["/bin/sh", "-c", f"cat {names}"]) == before == shell(f"cat {names}").outcome
    )
    assert os.path.islink("null") and not os.path.exists("new")


def test_a_file_that_was_not_copied_at_first_can_be_renamed(shell):
    assert shell("mv large moved; wc -c < moved").outcome.stdout == b"5000\n"


def test_only_what_a_run_uses_counts_against_the_limit(shell, monkeypatch):
    monkeypatch.setattr(folder_copy, "_MOST_BYTES", 2000)
    assert shell("cat small").outcome.status == 0
    with pytest.raises(CannotCopy, match="large"):
        shell("cat large")


def test_without_access_times_a_partial_copy_is_not_trusted(shell, monkeypatch, tmp_path):
    monkeypatch.setattr(folder_copy, "_was_followed", lambda _: False)
    with pytest.raises(CannotCopy, match="access times"):
        FolderCopy(str(tmp_path / "beside")).run(lambda: None)
