"""The cache follows the contents of irlink's code, wherever and whenever that was installed."""

import os
import shutil
import sys

import pytest

from helpers.tools import ROOT, execute
from irlink.support import build_id

LOOK_THEN_PUT = """
from irlink.support import build_id, cache
digest, reads = build_id.digest, []
build_id.digest = lambda files: reads.append(files) or digest(files)
entries = cache.Cache()
print("hit" if entries.get(cache.key("a")) else "miss", "read" if reads else "remembered")
entries.put(cache.key("a"), b"data")
"""


def install(folder):
    """The shape of a wheel. `copy` gives the files new times, as pip does."""
    options = {"copy_function": shutil.copy, "ignore": shutil.ignore_patterns("__pycache__")}
    shutil.copytree(ROOT / "irlink", folder / "irlink", **options)
    for part in ("transforms", "jit", "fuzz"):
        shutil.copytree(ROOT / part, folder / "irlink" / part, **options)
    return folder


@pytest.fixture
def look_up(tmp_path, monkeypatch):
    monkeypatch.setenv("IRLINK_CACHE_DIR", str(tmp_path / "cache"))
    return lambda site: execute(sys.executable, "-c", LOOK_THEN_PUT, cwd=site, check=True).stdout


def test_a_second_install_hits_and_each_reads_its_code_only_once(look_up, tmp_path):
    first, second = install(tmp_path / "first"), install(tmp_path / "second")
    assert look_up(first) == "miss read\n"
    assert look_up(first) == "hit remembered\n"
    assert look_up(second) == "hit read\n"
    assert look_up(second) == "hit remembered\n"
    assert look_up(ROOT) == "hit read\n"


def test_a_second_install_runs_a_program_from_the_entries_of_the_first(tmp_path, monkeypatch):
    monkeypatch.setenv("IRLINK_CACHE_DIR", str(tmp_path / "cache"))
    demo = [ROOT / "examples/demo/kernel.ll", ROOT / "examples/demo/decoder.ll"]
    counts = []
    for name in ("first", "second"):
        site = install(tmp_path / name)
        execute(sys.executable, "-m", "irlink", "run", *demo, cwd=site, check=True)
        counts.append(len(os.listdir(tmp_path / "cache/entries")))
    assert counts[0] > 3
    assert counts[1] == counts[0] + 1  # the digest of the second install's code


@pytest.mark.parametrize("file", ["linker/merge/splice.py", "jit/loader/runtime.ll"])
def test_an_edit_that_keeps_the_size_and_the_time_misses(look_up, tmp_path, file):
    site = install(tmp_path / "site")
    look_up(site)
    path = site / "irlink" / file
    before = path.stat()
    path.write_bytes(path.read_bytes()[:-1] + b" ")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert look_up(site) == "miss read\n"


def test_another_build_of_llvmlite_has_another_digest(write):
    files = build_id.code_files()
    (name,) = (name for name in files if "libllvmlite" in name)
    with open(files[name], "rb") as library:
        head = library.read(4096)
    builds = [write("a.so", head), write("b.so", head[:-1] + bytes([head[-1] ^ 1]))]
    assert len({build_id.digest({**files, name: str(build)}) for build in builds}) == 2
