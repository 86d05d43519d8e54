"""The one reader of triples, against clang's."""

import pytest

from helpers.tools import run_tool
from irlink.ir.target import Triple

MACROS = {
    "x86_64": "__x86_64__",
    "x86": "__i386__",
    "aarch64": "__aarch64__",
    "arm": "__arm__",
    "ppc64le": "__powerpc64__",
    "riscv64": "__riscv",
    "ppc64": "__powerpc64__",
    "wasm32": "__wasm32__",
    "linux": "__linux__",
    "darwin": "__APPLE__",
    "windows": "_WIN32",
    "freebsd": "__FreeBSD__",
    "aix": "_AIX",
}


@pytest.mark.parametrize(
    "text",
    [
        "x86_64-linux-gnu",
        "x86_64-pc-linux-gnux32",
        "x86_64h-apple-macosx14.0.0",
        "amd64-unknown-freebsd14",
        "i686-w64-mingw32",
        "i686-pc-windows-elf",
        "arm64-apple-ios17",
        "thumbv7em-none-eabi",
        "powerpc64le-unknown-linux-gnu",
        "powerpc64-ibm-aix",
        "riscv64-unknown-elf",
        "wasm32-wasi",
    ],
)
def test_a_triple_means_what_it_does_to_clang(text):
    printed = run_tool("clang-22", f"--target={text}", "-dM", "-E", "-xc", "-", input="").stdout
    defined = {line.split()[1] for line in printed.splitlines()}
    triple = Triple.parse(text)
    assert MACROS[triple.architecture] in defined
    systems = [
        name for name in ("linux", "darwin", "windows", "freebsd", "aix") if MACROS[name] in defined
    ]
    assert [triple.system] == (systems or [""])
    assert triple.is_thumb == ("__thumb__" in defined)
    assert triple.is_elf == ("__ELF__" in defined)
    assert triple.has_short_pointers == ({"__x86_64__", "__ILP32__"} <= defined)


@pytest.mark.parametrize("text", ["", "unknown-unknown-unknown"])
def test_what_is_not_given_is_empty(text):
    assert Triple.parse(text) == ("", "", False, True, False, False)
