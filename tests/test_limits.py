"""Input past a limit is refused under a memory cap, and input at the limit is not."""

import resource

import pytest

from helpers.tools import irlink
from irlink.support import limits

NESTINGS = {
    "type": lambda n: f"@g = external global {'[1 x ' * n}i8{']' * n}",
    "struct": lambda n: f"declare void @f({'{' * (n - 1)}i8{'}' * (n - 1)})",
    "constant": lambda n: f"@g = global ptr {'getelementptr (i8, ptr ' * n}@g{', i8 1)' * n}",
    "metadata": lambda n: f"!0 = {'!{' * n}{'}' * n}\n!named = !{{!0}}",
}


def capped(*arguments, **options):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 * 2**30, 2 * 2**30))

    return irlink(*arguments, preexec_fn=cap, **options)


@pytest.mark.parametrize("kind", NESTINGS)
def test_nesting_is_taken_up_to_the_limit_and_refused_past_it(write, kind):
    other = write("other.ll", "@other = global i8 0")
    capped("link", other, write("a.ll", NESTINGS[kind](limits.NESTING_DEPTH)), check=True)
    for depth in (limits.NESTING_DEPTH + 1, 1_000_000):
        done = capped("link", other, write("a.ll", "\n" + NESTINGS[kind](depth)))
        assert done.returncode == 1
        assert "a.ll:2:" in done.stderr and f"more than {limits.NESTING_DEPTH} deep" in done.stderr


def test_a_long_chain_of_named_types_is_refused(write):
    chain = "".join(f"%T{i + 1} = type {{ %T{i} }}\n" for i in range(3000))
    done = capped("link", write("a.ll", f"%T0 = type {{ i8 }}\n{chain}declare void @f(%T3000)"))
    assert done.returncode == 1 and "deep, the limit" in done.stderr


def test_types_that_double_at_each_level_are_not_spelled_out(write):
    chain = "".join(f"%T{i + 1} = type {{ %T{i}, %T{i} }}\n" for i in range(16))
    path = write("a.ll", f"%T0 = type {{ i8 }}\n{chain}declare void @f(%T16)")
    assert "%T16" in capped("link", path, path, check=True).stdout


def test_an_oversized_file_or_endless_stream_is_refused(tmp_path):
    with open(tmp_path / "huge.ll", "wb") as file:
        file.truncate(limits.INPUT_BYTES + 1)
    for path in (tmp_path / "huge.ll", "/dev/zero"):
        done = capped("link", path)
        assert done.returncode == 1 and "MB, the limit" in done.stderr


def test_an_archive_with_too_many_members_is_refused(write):
    member = b"m.ll/".ljust(48) + b"0".ljust(10) + b"`\n"
    done = capped("link", write("lib.a", b"!<arch>\n" + member * (limits.ARCHIVE_MEMBERS + 1)))
    assert done.returncode == 1 and "members, the limit" in done.stderr
