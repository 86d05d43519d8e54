"""Modules for other targets, from LLVMs of different ages. They are linked, but never run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from hypothesis import strategies as st

T = TypeVar("T")

_ERROR, _WARNING, _MAX, _MIN = 1, 2, 7, 8


class _Flag(NamedTuple):
    """Each module draws one of the names, one of the behaviours and one of the values."""

    names: tuple[str, ...]
    behaviours: tuple[int, ...]
    values: tuple[str, ...]


class _Target(NamedTuple):
    triple: str
    layouts: tuple[str, ...]  # as LLVMs of different ages wrote it
    flags: tuple[_Flag, ...] = ()


_ON_OR_OFF = ("i32 1", "i32 0")
_EVERYWHERE = (
    _Flag(("PIC Level",), (_MIN, _MAX, _ERROR), ("i32 2", "i32 1")),
    _Flag(("PIE Level",), (_MAX, _ERROR), ("i32 2", "i32 1")),
    _Flag(("wchar_size",), (_ERROR,), ("i32 4",)),
    _Flag(("uwtable",), (_MAX,), ("i32 2", "i32 1")),
)
_PROTECTIONS = tuple(
    _Flag((name,), (_MIN, _ERROR), _ON_OR_OFF)
    for name in ("sign-return-address", "branch-target-enforcement", "sign-return-address-all")
)
_CODE_OBJECT = _Flag(
    ("amdhsa_code_object_version", "amdgpu_code_object_version"), (_ERROR,), ("i32 500",)
)
_OBJECTIVE_C = _Flag(
    ("Objective-C Image Info Section",),
    (_ERROR,),
    ('!"__DATA,__objc_imageinfo,regular"', '!"__DATA, __objc_imageinfo, regular"'),
)
_AARCH64 = "i8:8:32-i16:16:32-i64:64-i128:128-n32:64-S128"
_SPACES = "p270:32:32-p271:32:32-p272:64:64"
_TARGETS = (
    _Target(
        "aarch64-unknown-linux-gnu",
        (f"e-m:e-{_SPACES}-{_AARCH64}-Fn32", f"e-m:e-{_AARCH64}"),
        _PROTECTIONS,
    ),
    _Target("amdgcn-amd-amdhsa", ("",), (_CODE_OBJECT,)),
    _Target("avr-unknown-unknown", ("e-P1-p:16:8-i8:8-i16:8-i32:8-i64:8-f32:8-f64:8-n8-a:8", "")),
    _Target("nvptx64-nvidia-cuda", ("e-i64:64-i128:128-v16:16-v32:32-n16:32:64", "")),
    _Target("thumbv8.1m.main-none-eabi", ("",), _PROTECTIONS),
    _Target("arm64-apple-macosx14.0.0", ("e-m:o-i64:64-i128:128-n32:64-S128",), (_OBJECTIVE_C,)),
    _Target(
        "x86_64-pc-windows-msvc",
        (
            f"e-m:w-{_SPACES}-i64:64-i128:128-f80:128-n8:16:32:64-S128",
            "e-m:w-i64:64-f80:128-n8:16:32:64-S128",
        ),
        (_Flag(("cfguard",), (_WARNING,), ("i32 2",)),),
    ),
    _Target(
        "riscv64-unknown-linux-gnu",
        ("e-m:e-p:64:64-i64:64-i128:128-n32:64-S128", "e-m:e-p:64:64-i64:64-i128:128-n64-S128"),
        (_Flag(("target-abi",), (_ERROR,), ('!"lp64d"',)),),
    ),
    _Target("wasm32-unknown-unknown", ("e-m:e-p:32:32-i64:64-n32:64-S128", "")),
)

# Rare spellings. `{n}` is the module's number, and `{code}` the type of a function's address.
_ODDITIES = (
    "@entry{n} = global {code} @own{n}",
    '@"" = private global i8 {n}\n@unnamed{n} = global ptr @0',
    "@table{n} = constant [8 x ptr] zeroinitializer\n"
    "@slot{n} = alias ptr, getelementptr inbounds inrange(-16, 16) "
    "([8 x ptr], ptr @table{n}, i32 0, i32 2)",
    "define i32 @bits{n}(i32 %x) {{\n  %r = call i32 @llvm.ctpop.i32(i32 %x)\n  ret i32 %r\n}}",
    "declare i32 @llvm.ctlz.i32(i32)\n"
    "define i32 @zeros{n}(i32 %x) {{\n  %r = call i32 @llvm.ctlz.i32(i32 %x)\n  ret i32 %r\n}}",
    "define weak void @shared() {{\n  call void @own{n}()\n  ret void\n}}",
    "@buffer = weak addrspace(3) global [4 x i32] undef",
)


def _varied(draw: st.DrawFn, choices: Sequence[T], number: int) -> T:
    """Hypothesis favours the first choice and repeats itself, but modules should disagree."""
    return choices[(number + draw(st.sampled_from(range(len(choices))))) % len(choices)]


def _flags(draw: st.DrawFn, target: _Target, number: int) -> Iterator[str]:
    for flag in (*target.flags, *_EVERYWHERE):
        if draw(st.sampled_from((True, True, False)) if flag in target.flags else st.booleans()):
            name, value = _varied(draw, flag.names, number), _varied(draw, flag.values, number)
            behaviour = _varied(draw, flag.behaviours, number)
            yield f'!{{i32 {behaviour}, !"{name}", {value}}}'


def _metadata(name: str, nodes: list[str], first: int) -> list[str]:
    numbered = {f"!{number}": node for number, node in enumerate(nodes, first)}
    lines = [f"{number} = {node}" for number, node in numbered.items()]
    return [f"!{name} = !{{{', '.join(numbered)}}}", *lines] if nodes else []


def _module(draw: st.DrawFn, target: _Target, number: int) -> str:
    layout = _varied(draw, target.layouts, number)
    code = "ptr addrspace(1)" if "-P1-" in layout else "ptr"
    lines = [f'target datalayout = "{layout}"'] if layout else []
    lines += [
        f'target triple = "{target.triple}"',
        f"define void @own{number}() {{\n  ret void\n}}",
    ]
    oddities = draw(st.lists(st.sampled_from(_ODDITIES), unique=True))
    if ("-P1-" in layout) != ("-P1-" in target.layouts[0]):
        # LLVM's linker would cast these between address spaces, which for an intrinsic is invalid.
        oddities = [text for text in oddities if "@shared" not in text and "@llvm." not in text]
    lines += [text.format(n=number, code=code) for text in oddities]
    lines += _metadata("llvm.module.flags", list(_flags(draw, target, number)), first=0)
    if "nvptx" in target.triple and draw(st.booleans()):
        subject = "@shared" if any("@shared" in text for text in oddities) else f"@own{number}"
        annotation = f'!{{ptr {subject}, !"maxntidx", i32 {32 << number}}}'
        lines += _metadata("nvvm.annotations", [annotation], first=100)
    return "\n".join(lines) + "\n"


@st.composite
def target_programs(draw: st.DrawFn) -> list[str]:
    target = draw(st.sampled_from(_TARGETS))
    return [_module(draw, target, number) for number in range(draw(st.integers(2, 3)))]
