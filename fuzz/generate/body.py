"""One function of a generated program, while it is being written."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from .source import BYTES, WORDS, Source, Symbol, pointer, quoted, spell, unused

_PRINTF = Symbol("@printf", "i32", (BYTES, "..."))
_PERSONALITY = Symbol("@personality", "i32", ())
_DEBUG_VALUE = Symbol("@llvm.dbg.value", "void", ("metadata",) * 3)
_VALUE_MARK = re.compile("%\5\\d+\5")
_ODD_NAMES = ("S", "struct.Pair", "a b", "call", "ret", "x.y", "7", 'q"', "; }", "-", "label")
_HINTS = ("nounwind", "noinline", "cold", "optsize", "uwtable", '"frame-pointer"="all"')


class _Line(NamedTuple):
    defines: str  # a value or a label, if any
    text: str  # empty for a label
    callee: str = ""


class Body:
    """Creating one defines `symbol` in `source`. `binding` is its linkage, visibility and so on."""

    def __init__(self, source: Source, symbol: Symbol, binding: str = "", comdat: str = "") -> None:
        self.source, self.symbol = source, symbol
        self._binding, self._comdat = binding, comdat
        self._count = 0
        self._has_personality = False
        self.parameters = [self.fresh() for _ in symbol.parameters or ()]
        self.block = self.fresh()
        self._entry = [_Line(self.block, "")]
        self._lines: list[_Line] = []
        source.definitions[symbol.reference] = self._render

    def fresh(self) -> str:
        """A value or a label, which may be used before it is defined."""
        self._count += 1
        return f"%\5{self._count}\5"

    def value(self, instruction: str, result: str = "") -> str:
        self._lines.append(_Line(result or self.fresh(), instruction))
        return self._lines[-1].defines

    def do(self, instruction: str) -> None:
        self._lines.append(_Line("", instruction))

    def begin(self, label: str) -> None:
        self.block = label
        self._lines.append(_Line(label, ""))

    def alloca(self, type_: str) -> str:
        self._entry.append(_Line(self.fresh(), f"alloca {type_}, align 16"))
        return self._entry[-1].defines

    def load(self, address: str, type_: str = "i64") -> str:
        return self.value(f"load {type_}, {pointer(type_)} {address}")

    def store(self, value: object, address: str, type_: str = "i64") -> None:
        self.do(f"store {type_} {value}, {pointer(type_)} {address}")

    def element(self, words: str, index: object) -> str:
        return self.value(f"getelementptr inbounds i64, {WORDS} {words}, i64 {index}")

    def field(self, type_: str, address: str, *path: int) -> str:
        indices = "".join(f", i32 {index}" for index in (0, *path))
        return self.value(f"getelementptr inbounds {type_}, {pointer(type_)} {address}{indices}")

    def hidden(self, constant: object, type_: str = "i64") -> str:
        """A constant that no optimiser can see through."""
        slot = self.alloca(type_)
        self.store(constant, slot, type_)
        return self.value(f"load volatile {type_}, {pointer(type_)} {slot}")

    def call(self, callee: Symbol, *arguments: object, attributes: Sequence[str] = ()) -> str:
        """Fixed arguments take their types from `callee`; variadic ones must bring their own."""
        if callee.reference[0] == "@":
            self.source.use(callee)
        types = [f"{type_} " for type_ in callee.parameters or () if type_ != "..."]
        is_variadic = len(types) < len(callee.parameters or ())
        types += [""] * (len(arguments) - len(types))
        listed = ", ".join(f"{type_}{each}" for type_, each in zip(types, arguments, strict=True))
        type_ = callee.value_type if is_variadic else callee.type
        text = f"{type_} {callee.reference}({listed}){self.source.group(attributes)}"
        result = "" if callee.type == "void" else self.fresh()
        may_invoke = self.source.style.invokes and not is_variadic and "@llvm." not in text
        if may_invoke and self.source.random.random() < 0.5:
            self._invoke(_Line(result, text, callee.reference))
        else:
            self._lines.append(_Line(result, f"call {text}", callee.reference))
        return result

    def _invoke(self, call: _Line) -> None:
        normal, unwind = self.fresh(), self.fresh()
        text = f"invoke {call.text} to label {normal} unwind label {unwind}"
        self._lines.append(call._replace(text=text))
        self.begin(unwind)
        self.value(f"landingpad {{ {BYTES}, i32 }} cleanup")
        self.do("unreachable")
        self.begin(normal)
        self._has_personality = True
        if _PERSONALITY.reference not in self.source.definitions:
            Body(self.source, _PERSONALITY, "weak hidden").do("ret i32 0")

    def printf(self, format_: str, *arguments: str) -> None:
        self.call(_PRINTF, self.source.string(format_).removeprefix(BYTES + " "), *arguments)

    def choose(self, condition: str, then: Callable[[], str], otherwise: Callable[[], str]) -> str:
        """An `if` whose arms each give an i64."""
        labels, join, incoming = (self.fresh(), self.fresh()), self.fresh(), []
        self.do(f"br i1 {condition}, label {labels[0]}, label {labels[1]}")
        for label, arm in zip(labels, (then, otherwise), strict=True):
            self.begin(label)
            incoming.append(f"[ {arm()}, {self.block} ]")
            self.do(f"br label {join}")
        self.begin(join)
        return self.value(f"phi i64 {', '.join(incoming)}")

    @contextmanager
    def loop(self, count: object) -> Iterator[str]:
        """Repeat what is written inside, for each index below `count`."""
        before = self.block
        head, inside, latch, after, following = (self.fresh() for _ in range(5))
        self.do(f"br label {head}")
        self.begin(head)
        index = self.value(f"phi i64 [ 0, {before} ], [ {following}, {latch} ]")
        more = self.value(f"icmp ult i64 {index}, {count}")
        self.do(f"br i1 {more}, label {inside}, label {after}")
        self.begin(inside)
        yield index
        self.do(f"br label {latch}")
        self.begin(latch)
        self.value(f"add nuw i64 {index}, 1", following)
        self.do(f"br label {head}")
        self.begin(after)

    def _names(self, marks: list[str]) -> dict[str, str]:
        style, random = self.source.style.values, self.source.random
        names: dict[str, str] = {}
        taken: set[str] = set()
        for index, mark in enumerate(marks):
            if style == "numbered" or (style == "mixed" and random.random() < 0.5):
                names[mark] = f"%{index - len(taken)}"
            else:
                name = unused(random.choice(_ODD_NAMES) if style == "mixed" else f"v{index}", taken)
                taken.add(name)
                names[mark] = spell("%", name)
        return names

    def _subprogram(self) -> str:
        unit, file = self.source.debug_unit()
        return self.source.node(
            f"distinct !DISubprogram(name: {quoted(f'f{self._count}')}, file: {file}, line: 1, "
            f"type: !DISubroutineType(types: !{{}}), spFlags: DISPFlagDefinition, unit: {unit})"
        )

    def _debug_value(self, scope: str, location: str) -> str:
        source = self.source
        type_ = '!DIBasicType(name: "long", size: 64, encoding: DW_ATE_signed)'
        variable = source.node(f'!DILocalVariable(name: "x", scope: {scope}, type: {type_})')
        operands = (f"i64 {self.parameters[0]}", variable, "!DIExpression()")
        if not source.style.typed_pointers:
            return f"  #dbg_value({', '.join(operands)}, {location})"
        listed = ", ".join(f"metadata {operand}" for operand in operands)
        return f"  call void {source.use(_DEBUG_VALUE).reference}({listed}), !dbg {location}"

    def _header(self, scope: str) -> str:
        source, symbol = self.source, self.symbol
        attributes = list(source.attributes.get(symbol.reference, ()))
        if source.style.decorated:
            attributes += source.random.sample(_HINTS, source.random.randrange(3))
            attributes += [f'"note"={source.remark()}'] * source.random.randrange(2)
        parameters = map(" ".join, zip(symbol.parameters or (), self.parameters, strict=True))
        return (
            f"define {self._binding and self._binding + ' '}{symbol.type} {symbol.reference}"
            f"({', '.join(parameters)}){source.group(attributes)}"
            f"{self._comdat and ' ' + self._comdat}"
            f"{f' personality {_PERSONALITY.address}' * self._has_personality}"
            f"{scope and f' !dbg {scope}'} {{"
        )

    def _render(self) -> str:
        source, style = self.source, self.source.style
        lines = self._entry + self._lines
        names = self._names([*self.parameters, *(line.defines for line in lines if line.defines)])
        scope = self._subprogram() if style.debug_info else ""
        location = scope and source.node(f"!DILocation(line: 2, scope: {scope})")
        rendered = [self._header(scope)]
        for defines, text, callee in lines:
            name = names.get(defines, "")
            # LLVM works out a number that the text leaves out.
            if name[1:].isdigit() and style.values == "mixed" and source.random.random() < 0.3:
                name = ""
            if not text:
                rendered += [f"{name[1:]}:"] * bool(name)
                if scope and defines == lines[0].defines and self.symbol.parameters == ("i64",):
                    rendered.append(self._debug_value(scope, location))
                continue
            is_foreign = callee.startswith("@") and callee not in source.definitions
            # LLVM's inliner does not update the location of an `alloca`, so clang gives it none.
            is_located = not (text.startswith("alloca") or (is_foreign and source.has_debug_gaps))
            if location and is_located:
                text += f", !dbg {location}"
            if style.decorated and source.random.random() < 0.1:
                text += f", !note {source.node(f'!{{!{source.remark()}, i32 {len(rendered)}}}')}"
            rendered.append(f"  {name and name + ' = '}{text}")
        return _VALUE_MARK.sub(lambda mark: names[mark[0]], "\n".join([*rendered, "}"]))
