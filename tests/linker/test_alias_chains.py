"""Long chains of aliases link, and are refused for just what LLVM refuses."""

import pytest

import irlink
from helpers.tools import run_tool

LENGTH = 700


def chain(start="@a0 = global [8 x i8] zeroinitializer", middle=""):
    links = (
        f"@a{i + 1} = {middle if i == LENGTH // 2 else ''}alias i8, ptr @a{i}\n"
        for i in range(LENGTH)
    )
    return f"{start}\n{''.join(links)}".encode()


def test_the_far_end_has_the_size_of_the_variable():
    def user(type_):
        return f"@a{LENGTH} = external global {type_}\n@p = global ptr @a{LENGTH}\n".encode()

    assert f"alias i8, ptr @a{LENGTH - 1}" in str(irlink.link([chain(), user("i64")]))
    with pytest.raises(irlink.Error, match="has only 8 bytes"):
        irlink.link([chain(), user("i128")])


@pytest.mark.parametrize(
    "text",
    [
        chain(start="@a0 = external global i8"),
        chain(start=f"@a0 = alias i8, ptr @a{LENGTH}"),
        chain(middle="weak "),
    ],
    ids=["declaration", "cycle", "interposable"],
)
def test_an_invalid_chain_is_refused(text, tmp_path):
    (tmp_path / "chain.ll").write_bytes(text)
    assert run_tool("llvm-as-22", tmp_path / "chain.ll", check=False).returncode
    with pytest.raises(irlink.Error, match="Alias"):
        irlink.link(text)
