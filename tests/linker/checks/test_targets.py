"""Inputs for different machines are refused; different spellings of one machine are not."""

import pytest

from helpers.tools import CASES, irlink
from irlink.linker.link import link
from irlink.support.options import Options

CURRENT = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
ANCIENT = (
    "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-f32:32:32-f64:64:64-v64:64:64"
    "-v128:128:128-a0:0:64-s0:64:64-f80:128:128-n8:16:32:64"
)


def module(target):
    """`target` is a triple, a layout after a slash, or both."""
    triple, _, layout = target.partition("/")
    lines = [f'target triple = "{triple}"'] * bool(triple)
    return "\n".join(lines + [f'target datalayout = "{layout}"'] * bool(layout)).encode()


def findings(*targets):
    return link(list(map(module, targets)), Options()).findings


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("x86_64-pc-linux-gnu", "x86_64-unknown-linux-musl"),
        ("x86_64h-apple-macosx10.9.0", "x86_64-apple-darwin20"),
        ("amd64-pc-linux", "x86_64-linux-gnu"),
        ("i386-pc-linux-gnu", "i686-unknown-linux-gnu"),
        ("armv7-linux-gnueabihf", "thumbv7m-none-eabi"),
        ("arm64e-apple-ios", "aarch64-apple-ios"),
        ("powerpc64le-linux", "ppc64le-linux"),
        ("mipsisa32r6el-linux", "mipsel-linux"),
        ("nvptx-nvidia-cuda/e-p:32:32-i64:64", "nvptx64-nvidia-gpulibs/e-i64:64-n16:32:64"),
        ("nvptx64-nvidia-cuda", "nvptx-unknown-unknown"),
        (f"/{CURRENT}", f"/{ANCIENT}"),
        (f"/{CURRENT}", "/e-m:e-i64:64-f80:128-n8:16:32:64-S128"),
        ("aarch64-linux-gnu/e-m:e-i64:64", ""),
        ("unknown-unknown-unknown", "riscv32-linux/e-p:32:32"),
    ],
)
def test_other_spellings_of_one_machine_are_not_worth_a_word(one, other):
    assert findings(one, other) == findings(other, one) == []


@pytest.mark.parametrize(
    ("one", "other", "severity", "message"),
    [
        ("x86_64-linux", "aarch64-linux", "error", "architecture is aarch64 here, but x86_64"),
        ("x86_64-linux", "i686-linux", "error", "architecture is x86 ('i686')"),
        ("armv7-linux", "armv7eb-linux", "error", "architecture is armeb"),
        ("x86_64-linux", "nvptx64-nvidia-gpulibs", "error", "architecture is nvptx64"),
        ("x86_64-linux-gnu", "x86_64-linux-gnux32", "error", "pointer size is 32 bits"),
        ("/e", "/E", "error", "endianness is big-endian ('E') here, but little-endian ('e')"),
        ("/e", "/e-p:32:32", "error", "pointer size is 32 bits ('p:32:32') here, but 64 bits"),
        ("x86_64-linux", "/e-p0:32:32", "error", "pointer size is 32 bits ('p0:32:32')"),
        ("/e-p3:32:32", "/e-p3:64:64", "error", "pointer size in address space 3"),
        ("x86_64-pc-linux", "x86_64-pc-windows-msvc", "warning", "operating system is windows"),
        ("/e-i64:64", "/e-i64:32:64", "warning", "alignment of i64 is 32 bits"),
    ],
)
def test_a_difference_is_shown_by_its_field(one, other, severity, message):
    (finding,) = findings("", one, other)
    assert (finding.severity, finding.location.file) == (severity, "<input 3>")
    assert message in finding.message


def test_allow_mismatch_links_for_different_targets():
    inputs = sorted((CASES / "linking" / "datalayout").glob("*.ll"))
    refused, allowed = irlink("link", *inputs), irlink("link", "--allow-mismatch", *inputs)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "b.ll:1:22: error: the endianness" in refused.stderr
    assert allowed.returncode == 0
    assert "b.ll:1:22: warning: the endianness" in allowed.stderr
