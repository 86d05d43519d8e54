"""What handlers and adapters share: a call with vectors as its callee takes them, and helpers."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from irlink.analysis import call_graph
from irlink.ir import VOID, Module
from irlink.ir.syntax.abi_attributes import travelling
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.headers import FunctionHeader, Parameter
from irlink.ir.syntax.lexer import referenced_names, spell
from irlink.ir.syntax.types import opaque

from .signatures import BOOL, Elements, Signature, fit


class Callee(NamedTuple):
    header: FunctionHeader
    signature: Signature
    groups: list[tuple[Parameter, ...]]  # see `fit`

    @classmethod
    def of(cls, header: FunctionHeader, signature: Signature, module: Module | None) -> Callee:
        """Its header names no type and holds no hint, so any module can declare it."""

        def plain(parameter: Parameter) -> Parameter:
            attributes = travelling(parameter.attributes)
            if attributes.has("byval"):
                attributes = attributes.adding("byval([2 x i64])")
            return Parameter(
                opaque(module.resolve(parameter.type) if module else parameter.type), attributes
            )

        groups = [tuple(map(plain, group)) for group in fit(signature, header, module)]
        declared = FunctionHeader(
            header.name,
            header.result,
            tuple(parameter for group in groups for parameter in group),
            convention=header.convention,
            result_attributes=travelling(header.result_attributes),
        )
        return cls(declared, signature, groups)

    def slots(self) -> list[str]:
        """For the entry block of a function that has the `call`."""
        return [f"%slot{i} = alloca [5 x i64], align 16" for i in self.signature.vectors]

    def call(self) -> list[str]:
        """Lines that take each number from `%aN`, and each vector from `%dataN` and `%countN`.

        They leave `%result`, and `%kept_sizes`, which is false if an output was resized.
        """
        lines: list[str] = []
        endings: list[str] = []
        arguments: list[Parameter] = []
        kept = "true"
        for i, (kind, group) in enumerate(zip(self.signature.parameters, self.groups, strict=True)):
            values = [f"%a{i}"]
            if isinstance(kind, Elements) and kind.is_object:
                shape = "bools" if kind.number.type == BOOL else "vector"
                given = f"ptr %slot{i}, ptr %data{i}, i64 %extent{i}"
                lines.append(f"%extent{i} = mul i64 %count{i}, {kind.number.size}")
                lines.append(f"call void @irlink.device.make_{shape}({given})")
                go_back = str(kind.may_change).lower()
                endings.append(
                    f"%ended{i} = call i1 @irlink.device.end_{shape}({given}, i1 {go_back})"
                )
                endings.append(f"%kept{i} = and i1 {kept}, %ended{i}")
                values, kept = [f"%slot{i}"], f"%kept{i}"
            elif isinstance(kind, Elements) and len(group) == 2:
                values = [f"%data{i}", f"%count{i}"]
            elif isinstance(kind, Elements):
                lines.append(f"store ptr %data{i}, ptr %slot{i}")
                lines.append(f"%second{i} = getelementptr i64, ptr %slot{i}, i32 1")
                lines.append(f"store i64 %count{i}, ptr %second{i}")
                values = [f"%slot{i}"]
                if not group[0].attributes.has("byval"):
                    lines.append(f"%span{i} = load {group[0].type}, ptr %slot{i}")
                    values = [f"%span{i}"]
            arguments += (p._replace(value=value) for p, value in zip(group, values, strict=True))
        header = self.header
        call = Call(
            spell("@", header.name),
            header.result,
            tuple(arguments),
            result="" if header.result == VOID else "%result",
            convention=header.convention,
            result_attributes=header.result_attributes,
        )
        return [*lines, str(call), *endings, f"%kept_sizes = and i1 {kept}, true"]


def definition(header: FunctionHeader | str, lines: Iterable[str]) -> str:
    body = "".join(f"{line}\n" if line.endswith(":") else f"  {line}\n" for line in lines)
    return f"{header} {{\n{body}}}"


@cache
def source_of(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def add_code(module: Module, text: str, callees: Collection[Callee]) -> None:
    """Add functions, with the helpers that they use. Local ones give way to names in the module."""
    helpers = Module(source_of("helpers.ll"))
    used = [helpers.symbols[name] for name in sorted(referenced_names(text) & set(helpers.symbols))]
    needed = set(call_graph(helpers).reachable(*used))
    code = Module("\n\n".join([text, *(f.text for f in helpers.functions if f in needed)]))
    local = (f.name for f in code.definitions if f.binding.is_local and f.name in module.symbols)
    code.rename({name: module.fresh_name(name) for name in local})
    for callee in callees:
        if callee.header.name not in module.symbols:
            module.add(str(callee.header))
    for function in code.functions:
        if function.is_definition:
            module.add(function.text)
        else:
            module.declare(function.text)
