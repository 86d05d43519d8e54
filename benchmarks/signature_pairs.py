"""Random C interfaces, each written in C and in Rust, and compiled to IR for any target.

Pair N is a function `fN` and its caller `callN`. One is in C and the other in Rust. The caller
takes its arguments from the buffers `sent0`, `sent1`, ... and the callee puts them into `got0`,
`got1`, ...; the result goes back the same way. So a pair can also be run, to see whether each
field arrives. An integer is widened on arrival, which shows whether it was properly extended.
"""

from __future__ import annotations

import os
import random
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

MOST_PARAMETERS = 12
RESULT_BUFFER = MOST_PARAMETERS
BUFFER_BYTES = 256


class Target(NamedTuple):
    rustc: str
    clang: tuple[str, ...]
    pointer_bytes: int = 8
    has_int128: bool = True
    widest_alignment: int = 16


def _riscv(rustc: str, march: str, abi: str) -> Target:
    bits = int(march[2:4])
    flags = (f"--target=riscv{bits}-unknown-elf", f"-march={march}", f"-mabi={abi}")
    return Target(rustc, flags, pointer_bytes=bits // 8, has_int128=bits == 64)


def _narrow(triple: str, *flags: str, widest_alignment: int = 8) -> Target:
    return Target(triple, (f"--target={triple}", *flags), 4, False, widest_alignment)


TARGETS = {
    "x86-64": Target("x86_64-unknown-linux-gnu", ("--target=x86_64-unknown-linux-gnu",)),
    "aarch64": Target("aarch64-unknown-linux-gnu", ("--target=aarch64-unknown-linux-gnu",)),
    "apple-arm64": Target("aarch64-apple-darwin", ("--target=arm64-apple-macosx11.0.0",)),
    "windows-x64": Target("x86_64-pc-windows-msvc", ("--target=x86_64-pc-windows-msvc",)),
    "wasm32": Target("wasm32-unknown-unknown", ("--target=wasm32",), pointer_bytes=4),
    "riscv64-lp64d": _riscv("riscv64gc-unknown-none-elf", "rv64gc", "lp64d"),
    "riscv64-lp64": _riscv("riscv64imac-unknown-none-elf", "rv64imac", "lp64"),
    "riscv32-ilp32d": _riscv("riscv32gc-unknown-linux-gnu", "rv32gc", "ilp32d"),
    "riscv32-ilp32f": _riscv("riscv32imafc-unknown-none-elf", "rv32imafc", "ilp32f"),
    "riscv32-ilp32": _riscv("riscv32imac-unknown-none-elf", "rv32imac", "ilp32"),
    "i686": _narrow("i686-unknown-linux-gnu", widest_alignment=4),
    "armv7-hard": _narrow("armv7-unknown-linux-gnueabihf"),
    "armv7-soft": _narrow("armv7-unknown-linux-gnueabi", "-mfloat-abi=soft"),
}


class CType(NamedTuple):
    c: str
    rust: str
    size: int
    alignment: int
    fields: tuple[tuple[int, str], ...]  # the offset and Rust type of each scalar in it


class Signature(NamedTuple):
    parameters: tuple[CType, ...]
    result: CType


class Pair(NamedTuple):
    called: Signature
    defined: Signature
    is_called_from_c: bool


# With no core library, rustc emits IR for any target without that target's components.
_RUST_PRELUDE = """
#![feature(no_core, lang_items)]
#![no_core]
#![allow(warnings)]
#[lang = "pointee_sized"] trait PointeeSized {}
#[lang = "meta_sized"] trait MetaSized: PointeeSized {}
#[lang = "sized"] trait Sized: MetaSized {}
#[lang = "copy"] trait Copy {}
#[lang = "drop_in_place"] unsafe fn drop_in_place<T: ?Sized>(_: *mut T) {}
impl<T: Copy, const N: usize> Copy for [T; N] {}
"""


def _scalars(target: Target) -> dict[str, CType]:
    rows = [
        ("_Bool", "bool", 1),
        ("unsigned char", "u8", 1),
        ("signed char", "i8", 1),
        ("short", "i16", 2),
        ("unsigned short", "u16", 2),
        ("int", "i32", 4),
        ("unsigned", "u32", 4),
        ("long long", "i64", 8),
        ("float", "f32", 4),
        ("double", "f64", 8),
        ("void *", "*mut u8", target.pointer_bytes),
    ]
    if target.has_int128:
        rows.append(("__int128", "i128", 16))
    return {
        rust: CType(c, rust, size, min(size, target.widest_alignment), ((0, rust),))
        for c, rust, size in rows
    }


def _round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


class Interface:
    """One header's worth of types, and signatures made of them."""

    def __init__(self, target: Target, rng: random.Random, aggregates: int) -> None:
        self.target, self.rng = target, rng
        self.scalars = _scalars(target)
        self.types = list(self.scalars.values())
        self.c_types: list[str] = []
        self.rust_types = [f"impl Copy for {name} {{}}" for name in self.scalars]
        while len(self.c_types) < aggregates:
            self._add_aggregate()

    def _members(self) -> list[tuple[CType, int]]:
        """Each with the length of its array, or 0."""
        rng, scalars = self.rng, self.scalars
        pools = [
            list(scalars.values()),
            self.types,
            [scalars["f32"]],
            [scalars["f32"], scalars["f64"]],
            [scalars["f32"], scalars["f64"], scalars["i8"], scalars["i32"]],
            [scalars["u8"], scalars["i16"], scalars["bool"]],
        ]
        pool, count = rng.choice(pools), rng.choice((1, 1, 2, 2, 2, 3, 4))
        return [(rng.choice(pool), rng.choice((0,) * 12 + (1, 2, 3))) for _ in range(count)]

    def _add_aggregate(self) -> None:
        name, members = f"T{len(self.c_types)}", self._members()
        keyword = "union" if self.rng.random() < 0.2 else "struct"
        raised = self.rng.choice((0,) * 16 + (4, 8, 16, 32))
        size, fields = 0, []
        for member, length in members:
            offset = 0 if keyword == "union" else _round_up(size, member.alignment)
            for _ in range(length or 1):
                fields += [(offset + start, scalar) for start, scalar in member.fields]
                offset += member.size
            size = max(size, offset)
        alignment = max(raised, *(member.alignment for member, _ in members))
        size = _round_up(size, alignment)
        if size > BUFFER_BYTES:
            return
        in_c = in_rust = ""
        for index, (member, length) in enumerate(members):
            in_c += f"{member.c} m{index}[{length}]; " if length else f"{member.c} m{index}; "
            in_rust += f"m{index}: " + (
                f"[{member.rust}; {length}], " if length else f"{member.rust}, "
            )
        attribute = f"__attribute__((aligned({raised})))" if raised else ""
        representation = f"C, align({raised})" if raised else "C"
        self.c_types.append(f"typedef {keyword} {attribute} {{ {in_c}}} {name};")
        self.rust_types.append(f"#[repr({representation})] pub {keyword} {name} {{ {in_rust}}}")
        self.rust_types.append(f"impl Copy for {name} {{}}")
        self.types.append(CType(name, name, size, alignment, tuple(fields)))

    def signature(self) -> Signature:
        rng = self.rng
        pool = rng.choice([self.types, self.types + 8 * list(self.scalars.values())])
        count = rng.choice((rng.randint(0, 4), rng.randint(1, MOST_PARAMETERS)))
        return Signature(tuple(rng.choices(pool, k=count)), rng.choice(pool))

    def sound_pair(self) -> Pair:
        signature = self.signature()
        return Pair(signature, signature, self.rng.random() < 0.5)

    def broken_pair(self) -> Pair:
        """The callee has one more parameter, or a scalar that the caller's can't stand in for."""
        rng, signature = self.rng, self.signature()
        parameters = signature.parameters[: MOST_PARAMETERS - 1]
        at = rng.randint(0, len(parameters))
        sent, read = (self.scalars[name] for name in rng.choice(_CONFUSIONS))
        is_called_from_c = rng.random() < 0.5
        before, after = parameters[:at], parameters[at:]
        match rng.choice(("argument", "result", "missing")):
            case "argument":
                called = Signature((*before, sent, *after), signature.result)
                return Pair(
                    called, Signature((*before, read, *after), signature.result), is_called_from_c
                )
            case "result":
                return Pair(
                    Signature(parameters, read), Signature(parameters, sent), is_called_from_c
                )
        called = Signature(parameters, signature.result)
        return Pair(called, Signature((*parameters, read), signature.result), is_called_from_c)

    def sources(self, pairs: Sequence[Pair]) -> tuple[str, str]:
        """The C file and the Rust file."""
        buffers = [f"{way}{index}" for way in ("sent", "got") for index in range(RESULT_BUFFER + 1)]
        c = [*self.c_types, *(f"extern char {name}[{BUFFER_BYTES}];" for name in buffers)]
        rust = [_RUST_PRELUDE, *self.rust_types]
        rust += [f'extern "C" {{ static mut {name}: u8; }}' for name in buffers]
        for number, pair in enumerate(pairs):
            if pair.is_called_from_c:
                c += _c_caller(number, pair.called)
                rust += _rust_callee(number, pair.defined)
            else:
                rust += _rust_caller(number, pair.called)
                c += _c_callee(number, pair.defined)
        return "\n".join(c) + "\n", "\n".join(rust) + "\n"

    def compile(self, pairs: Sequence[Pair], folder: Path, level: int) -> tuple[Path, Path]:
        """The IR from clang and from rustc, at one optimisation level."""
        from_c, from_rust = folder / "c.ll", folder / "rust.ll"
        c, rust = self.sources(pairs)
        clang = ["clang-22", *self.target.clang, f"-O{level}", "-w", "-S", "-emit-llvm", "-xc"]
        subprocess.run([*clang, "-", "-o", from_c], input=c, text=True, check=True)
        rustc = ["rustc", f"--target={self.target.rustc}", f"-Copt-level={level}", "-Cpanic=abort"]
        rustc += ["--crate-type=lib", "--emit=llvm-ir", "-Cdebug-assertions=no"]
        rustc += ["-Zmerge-functions=disabled", "-Awarnings"]
        environment = os.environ | {"RUSTC_BOOTSTRAP": "1"}
        command = [*rustc, "-", "-o", str(from_rust)]
        subprocess.run(command, input=rust, text=True, check=True, env=environment)
        return from_c, from_rust


# What is sent, and what is read. The value changes on every target.
_CONFUSIONS = [("i32", "f64"), ("f64", "i32"), ("f32", "f64"), ("f64", "f32"), ("f32", "i64")]


def is_widened(type_: CType) -> bool:
    return type_.rust in ("u8", "i8", "u16", "i16", "u32", "i32")


def _in_c(type_: CType, buffer: str) -> str:
    return f"*({type_.c} *){buffer}"


def _in_rust(type_: CType, buffer: str) -> str:
    return f"*(&raw mut {buffer} as *mut {type_.rust})"


def _c_arrival(type_: CType, index: int, value: str) -> str:
    return f"*({'long long' if is_widened(type_) else type_.c} *)got{index} = {value};"


def _rust_arrival(type_: CType, index: int, value: str) -> str:
    if is_widened(type_):
        return f"*(&raw mut got{index} as *mut i64) = {value} as i64;"
    return f"{_in_rust(type_, f'got{index}')} = {value};"


def _c_header(number: int, signature: Signature) -> str:
    listed = ", ".join(f"{type_.c} a{index}" for index, type_ in enumerate(signature.parameters))
    return f"{signature.result.c} f{number}({listed or 'void'})"


def _rust_header(number: int, signature: Signature) -> str:
    listed = ", ".join(f"a{i}: {type_.rust}" for i, type_ in enumerate(signature.parameters))
    return f"fn f{number}({listed}) -> {signature.result.rust}"


def _c_caller(number: int, signature: Signature) -> Iterator[str]:
    arguments = ", ".join(_in_c(type_, f"sent{i}") for i, type_ in enumerate(signature.parameters))
    call = _c_arrival(signature.result, RESULT_BUFFER, f"f{number}({arguments})")
    yield f"{_c_header(number, signature)};"
    yield f"void call{number}(void) {{ {call} }}"


def _c_callee(number: int, signature: Signature) -> Iterator[str]:
    yield f"{_c_header(number, signature)} {{"
    for index, type_ in enumerate(signature.parameters):
        yield _c_arrival(type_, index, f"a{index}")
    yield f"  return {_in_c(signature.result, f'sent{RESULT_BUFFER}')};\n}}"


def _rust_caller(number: int, signature: Signature) -> Iterator[str]:
    parameters = enumerate(signature.parameters)
    arguments = ", ".join(_in_rust(type_, f"sent{index}") for index, type_ in parameters)
    call = _rust_arrival(signature.result, RESULT_BUFFER, f"f{number}({arguments})")
    yield f'extern "C" {{ {_rust_header(number, signature)}; }}'
    yield f'#[no_mangle] pub unsafe extern "C" fn call{number}() {{ {call} }}'


def _rust_callee(number: int, signature: Signature) -> Iterator[str]:
    yield f'#[no_mangle] pub unsafe extern "C" {_rust_header(number, signature)} {{'
    for index, type_ in enumerate(signature.parameters):
        yield _rust_arrival(type_, index, f"a{index}")
    yield f"  {_in_rust(signature.result, f'sent{RESULT_BUFFER}')}\n}}"
