"""Bitcode, archives and inputs that are not IR."""

import gzip
import itertools
import lzma
import random

import pytest

import irlink
from helpers.tools import CASES, run_tool
from helpers.tools import irlink as command

FOLDER = CASES / "linking/only-needed-archive"
MAIN = FOLDER / "main.ll"


@pytest.fixture
def bitcode(tmp_path):
    def assemble(source):
        target = tmp_path / f"a_rather_long_name_for_{source.stem}.bc"
        run_tool("llvm-as-22", source, "-o", target)
        return target

    return assemble


def archive(path, *members, flags=()):
    run_tool("llvm-ar-22", *flags, "rcS", path, *members)
    return path


@pytest.mark.parametrize("flags", [[], ["--format=bsd"], ["--thin"]], ids=["gnu", "bsd", "thin"])
def test_an_archive_gives_up_only_the_members_that_are_needed(tmp_path, bitcode, flags):
    members = [FOLDER / "unused.ll", bitcode(FOLDER / "inner.ll"), FOLDER / "outer.ll"]
    linked = irlink.link([MAIN, archive(tmp_path / "lib.a", *members, flags=flags)])
    done = run_tool("lli-22", input=str(linked), check=False)
    assert (done.returncode, done.stdout) == (42, "")
    assert "announce" not in linked.symbols


def test_archives_are_searched_to_a_fixed_point_in_any_order(tmp_path):
    libraries = [archive(tmp_path / f"{n}.a", FOLDER / f"{n}.ll") for n in ("inner", "outer")]
    for order in itertools.permutations([MAIN, *libraries]):
        assert {f.name for f in irlink.link(order).definitions} == {"main", "inner", "outer"}


def test_weak_and_unused_declarations_pull_in_no_member(tmp_path):
    user = irlink.parse(
        "declare extern_weak i32 @outer()\ndeclare i32 @inner()\n@use = global ptr @outer\n"
    )
    library = archive(tmp_path / "lib.a", FOLDER / "inner.ll", FOLDER / "outer.ll")
    assert irlink.link([user, library]).definitions == []


def test_a_member_beats_a_stub(tmp_path):
    stubbed = irlink.link([MAIN], device=["outer"], insert_trap=True)
    library = archive(tmp_path / "lib.a", FOLDER / "inner.ll", FOLDER / "outer.ll")
    assert (
        run_tool("lli-22", input=str(irlink.link([stubbed, library])), check=False).returncode == 42
    )


def test_an_error_in_a_member_names_it(tmp_path, write):
    library = archive(tmp_path / "lib.a", write("bad.ll", "\ndefine i32 @outer() { ret void }"))
    with pytest.raises(irlink.Error, match=r"lib\.a\(bad\.ll\):2:"):
        irlink.link([MAIN, library])


def test_every_truncation_of_an_archive_links_or_is_refused(tmp_path):
    whole = archive(tmp_path / "lib.a", FOLDER / "inner.ll", FOLDER / "outer.ll").read_bytes()
    refused = 0
    for length in range(len(whole)):
        try:
            irlink.link([MAIN, whole[:length]])
        except irlink.Error:
            refused += 1
    assert len(whole) - 6 < refused < len(whole)


def test_damaged_bitcode_is_refused_and_the_process_lives_on(bitcode):
    whole, chance = bitcode(FOLDER / "unused.ll").read_bytes(), random.Random(1)
    messages = []
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[chance.randrange(4, len(whole))] ^= 1 << chance.randrange(8)
        try:
            irlink.link([bytes(damaged)], verify_output=True)
        except irlink.Error as fault:
            messages.append(str(fault))
    assert messages and all(message.startswith("<input 1>") for message in messages)
    assert "announce" in irlink.link([whole]).symbols


def test_content_decides_not_the_suffix_and_output_follows_the_suffix(tmp_path, bitcode):
    disguised = bitcode(FOLDER / "inner.ll").rename(tmp_path / "inner.ll")
    inputs = [MAIN, disguised, FOLDER / "outer.ll"]
    command("link", *inputs, "-o", tmp_path / "out.bc", check=True)
    command("link", *inputs, "-S", "-o", tmp_path / "text.bc", check=True)
    assert run_tool("lli-22", tmp_path / "out.bc", check=False).returncode == 42
    assert (tmp_path / "out.bc").read_bytes().startswith(b"BC")
    assert "define i32 @inner" in (tmp_path / "text.bc").read_text()


def test_bitcode_refuses_an_argument_that_it_would_corrupt(tmp_path):
    done = command("link", CASES / "autodiff/scratch.ll", "-o", tmp_path / "out.bc")
    assert done.returncode == 1 and "metadata argument" in done.stderr


def test_all_unusable_inputs_are_reported_together(tmp_path, write):
    inputs = [
        tmp_path / "absent.ll",
        tmp_path,
        write("a.o", b"\x7fELF"),
        write("w.ll", "@a".encode("utf-16")[:-1]),
    ]
    with pytest.raises(irlink.Error) as caught:
        irlink.link(inputs)
    assert [d.location.file for d in caught.value.diagnostics] == list(map(str, inputs))


@pytest.mark.parametrize(("tool", "compress"), [("gzip", gzip.compress), ("xz", lzma.compress)])
def test_a_compressed_file_is_called_so(tool, compress):
    with pytest.raises(irlink.Error, match=f"this is a file compressed with {tool}, not LLVM IR"):
        irlink.link([compress(b"@a = global i32 0")])


def test_nothing_but_an_empty_archive_is_refused():
    with pytest.raises(irlink.Error, match="nothing to link"):
        irlink.link([b"!<arch>\n"])


@pytest.mark.parametrize("engine", ["text", "llvm"])
def test_a_rewritten_entity_does_not_run_into_the_next(engine):
    text = b"@v = weak global [1 x i8] [i8 0]@a = appending global [0 x i8] []attributes #0={cold}"
    assert "a" in irlink.link([text, text], engine=engine, verify_output=True).symbols


def test_bitcode_that_cannot_be_printed_is_refused():
    with pytest.raises(irlink.Error, match="damaged bitcode"):
        irlink.link([CASES / "linking/unprintable.bc"])
