"""One module of a program that is meant for a system linker, on x86-64 Linux."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

TRIPLE = "x86_64-unknown-linux-gnu"
LAYOUT = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
LAYOUT_OF_LLVM_17 = LAYOUT.replace("-i128:128", "")
_FIRST_PRIORITY = 101
_STRUCTOR = "{ i32, ptr, ptr }"


@dataclass
class Unit:
    """Its constructor prints the values that it is shown, so a run tells that it was linked."""

    number: int
    archive: int | None = None
    form: str = "ll"  # or "bc", or "o" for an object with its bitcode embedded
    layout: str = LAYOUT
    is_silent: bool = False
    entities: list[str] = field(default_factory=list)
    used: list[str] = field(default_factory=list)
    _assembly: list[str] = field(default_factory=list)
    _section: str = ".text"
    _steps: list[str] = field(default_factory=list)

    @property
    def is_member(self) -> bool:
        return self.archive is not None

    def add(self, *entities: str) -> None:
        self.entities += [entity for entity in entities if entity not in self.entities]

    def assemble(self, section: str, *lines: str) -> None:
        """The section is named only where it changes, and the last one is left open."""
        if section != self._section:
            self._assembly.append(section)
        self._section = section
        self._assembly += lines

    def do(self, instruction: str) -> None:
        self._steps.append(instruction)

    def value(self, instruction: str) -> str:
        name = f"%v{len(self._steps)}"
        self.do(f"{name} = {instruction}")
        return name

    def show(self, value: str) -> None:
        self.value(f"call i32 (ptr, ...) @printf(ptr @format, i32 {self.number}, i32 {value})")

    def _constructor(self) -> Iterator[str]:
        entry = f"{_STRUCTOR} {{ i32 {_FIRST_PRIORITY + self.number}, ptr @start, ptr null }}"
        yield f"@llvm.global_ctors = appending global [1 x {_STRUCTOR}] [{entry}]"
        yield r'@format = private constant [9 x i8] c"m%d: %d\0A\00"'
        yield "declare i32 @printf(ptr, ...)"
        yield "define internal void @start() {"
        yield f"  call i32 (ptr, ...) @printf(ptr @format, i32 {self.number}, i32 0)"
        yield from (f"  {step}" for step in self._steps)
        yield "  ret void\n}"

    def render(self) -> str:
        lines = [f'target datalayout = "{self.layout}"', f'target triple = "{TRIPLE}"']
        lines += [f'module asm "{line}"' for line in self._assembly]
        lines += self.entities
        if self.used:
            array = f"[{len(self.used)} x ptr] [{', '.join(f'ptr {name}' for name in self.used)}]"
            lines.append(f'@llvm.compiler.used = appending global {array}, section "llvm.metadata"')
        if not self.is_silent:
            lines += self._constructor()
        return "\n".join(lines) + "\n"
