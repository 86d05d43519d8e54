"""Output never depends on the cache or on the number of workers."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import irlink
from helpers import workloads
from helpers.tools import CASES
from helpers.tools import irlink as command
from irlink.support.cache import Cache, key

INPUTS = [CASES / "qir/qdk-decode.ll", CASES / "qir/decoder-typed.ll"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("IRLINK_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entries(folder):
    return {path for path in (folder / "entries").iterdir() if "." not in path.name}


def test_output_is_the_same_cold_warm_and_with_any_jobs(folder):
    inputs = workloads.googletest("O2")
    runs = [["-j1"], ["-j1"], ["-j5", "--no-cache"], ["--no-verify", "--no-cache"]]
    outputs = {
        command(
            "link", *inputs, *flags, check=True, env={**os.environ, "PYTHONHASHSEED": str(i)}
        ).stdout
        for i, flags in enumerate(runs)
    }
    assert len(outputs) == 1


def test_a_relink_redoes_only_the_module_that_changed(folder, tmp_path):
    inputs = [shutil.copy(path, tmp_path) for path in workloads.googletest("O2")]
    irlink.link(inputs)
    before = entries(folder)
    with open(tmp_path / "sample1.ll", "a") as file:
        file.write('@added = global i8 0, !k !9999 #999\n!9999 = !{}\nattributes #999 = { "a" }\n')
    relinked = irlink.link(inputs)
    assert len(entries(folder) - before) <= 4  # its verdict, summary, references and text
    assert str(relinked) == str(irlink.link(inputs, cache=False))


@pytest.mark.parametrize(
    "damage", [lambda d: b"", lambda d: d[: len(d) // 2], lambda d: d[:-1] + bytes([d[-1] ^ 1])]
)
def test_a_damaged_entry_is_a_miss(folder, damage):
    expected = str(irlink.link(INPUTS))
    for path in entries(folder):
        path.write_bytes(damage(path.read_bytes()))
    assert str(irlink.link(INPUTS)) == expected


def test_a_folder_that_cannot_be_made_is_a_miss(folder):
    folder.write_text("a file is in the way")
    assert str(irlink.link(INPUTS)) == str(irlink.link(INPUTS, cache=False))


def test_entries_are_private_and_a_shared_folder_is_not_trusted(folder):
    Cache().put(key("a"), b"data")
    assert all(not path.stat().st_mode & 0o077 for path in [folder, *folder.rglob("*")])
    (folder / "entries").chmod(0o777)
    assert Cache().get(key("a")) is None


def test_the_cache_stays_bounded_and_keeps_what_is_newest(folder, monkeypatch):
    monkeypatch.setenv("IRLINK_CACHE_LIMIT_MB", "1")
    cache = Cache()
    for i in range(100):
        cache.put(key(str(i)), bytes(50_000))
        assert cache.usage().bytes <= 1.05 * 2**20
    assert cache.get(key("99")) and not cache.get(key("0"))


def test_an_invalid_input_is_refused_every_time(folder, write):
    path = write("bad.ll", "@g = common global i32 1\n")
    irlink.link([path], verify=False)
    for _ in range(2):
        with pytest.raises(irlink.Error, match="zero initializer"):
            irlink.link([path])


def test_threads_can_link_at_once(folder):
    with ThreadPoolExecutor(6) as pool:
        results = set(pool.map(lambda _: str(irlink.link(INPUTS, verify_output=True)), range(24)))
    assert results == {str(irlink.link(INPUTS, cache=False))}


def test_clear_removes_entries_and_nothing_else(folder):
    command("link", *INPUTS, check=True)
    (folder / "notes.txt").write_text("mine")
    assert f"entries:   {len(entries(folder))}\n" in command("cache", "info", check=True).stdout
    command("cache", "clear", check=True)
    assert not entries(folder) and (folder / "notes.txt").exists()


def test_a_verdict_is_not_lent_to_a_text_that_differs_in_one_byte(folder, write):
    for padding in range(100_000, 100_003):  # the byte can't be in the sample each time
        text = ";" * padding + "\n@g = common global i32 {}\n" + ";" * (200_000 - padding)
        irlink.link([write("a.ll", text.format(0))])
        with pytest.raises(irlink.Error, match="zero initializer"):
            irlink.link([write("a.ll", text.format(1))])


def test_many_tiny_inputs_link_alike_and_leave_no_entries(folder, write):
    text = "@s = internal global i32 {0}\n@p{0} = global ptr @s\n"
    inputs = [write(f"{number}.ll", text.format(number)) for number in range(300)]
    linked = command("link", *inputs, "-j2", check=True).stdout
    assert "@s.m299 = internal global i32 299\n@p299 = global ptr @s.m299" in linked
    assert linked == command("link", *inputs, "-j1", "--no-cache", check=True).stdout
    assert len(entries(folder)) <= 1  # the digest of the code
