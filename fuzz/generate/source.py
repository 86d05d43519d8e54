"""One module of a generated program, while it is being written.

The generator shares no code with the text model, so that a fault there can't hide itself. Three
things are settled only when a module is rendered, and stand in its text as marks until then:
the pointer dialect, the names of local symbols, and the names or numbers of values.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from random import Random

# Few enough that modules clash. The later ones look like other things, or need quotes.
NAMES = (
    *("helper", "value", "helper.1", "helper.m1", "a b", "define", "-dash", "0", "x$y"),
    *('say "hi"', "two\nlines", "; %S = {", "caf\u00e9", "back\\slash"),
)
TYPE_NAMES = ("S", "struct.Pair", "a b", "S.m1", "")
LOOKALIKES = (
    "@helper @value @0 @.str",
    "%S %struct.Pair %0",
    "!0 !1 !2 #0 #1",
    '"; not a comment',
    "define void @helper() {\n  unreachable\n}",
    '@"a b" = global ptr null /*',
)

_BARE_NAME = re.compile(r"[-a-zA-Z$._][-\w$.]*", re.ASCII)
_INNERMOST_POINTER = re.compile("\1([^\1-\3]*)\2([^\1-\3]*)\3")
_IDLE_CAST = re.compile(r'bitcast \(ptr (@(?:"[^"]*"|\S+)) to ptr\)')
_LOCAL_MARK = re.compile("@\4(\\d+)\4")


def quoted(text: str) -> str:
    spelled = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in text.encode())
    return f'"{"".join(spelled)}"'


def spell(sigil: str, name: str) -> str:
    return sigil + (name if _BARE_NAME.fullmatch(name) else quoted(name))


def pointer(pointee: str, space: int = 0) -> str:
    """A pointer type, in whichever dialect the module turns out to have."""
    return f"\1{pointee}\2{f' addrspace({space})' if space else ''}\3"


BYTES, WORDS = pointer("i8"), pointer("i64")


def unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


@dataclass(frozen=True)
class Style:
    """How a module is written. None of it changes what the program does."""

    typed_pointers: bool = False
    values: str = "named"  # or "numbered", or "mixed"
    decorated: bool = False  # with attribute groups and metadata
    debug_info: bool = False
    invokes: bool = False
    shuffled: bool = False
    seed: int = 0


@dataclass(frozen=True)
class Symbol:
    """A global as its users see it. `parameters` is None for a variable."""

    reference: str
    type: str  # of the variable, or of the function's result
    parameters: tuple[str, ...] | None = None
    is_weak: bool = False
    is_thread_local: bool = False

    @property
    def value_type(self) -> str:
        is_variable = self.parameters is None
        return self.type if is_variable else f"{self.type} ({', '.join(self.parameters or ())})"

    @property
    def address(self) -> str:
        return f"{pointer(self.value_type)} {self.reference}"

    def cast(self, type_: str = BYTES) -> str:
        return f"{type_} bitcast ({self.address} to {type_})"


class Source:
    def __init__(self, style: Style, has_debug_gaps: bool = False) -> None:
        self.style = style
        self.has_debug_gaps = has_debug_gaps
        self.random = Random(style.seed)
        self.definitions: dict[str, Callable[[], str]] = {}
        self.attributes: dict[str, dict[str, None]] = {}
        self.comdats: dict[str, str] = {}
        self.flags: dict[str, str] = {}
        self.named_metadata: dict[str, list[str]] = {}
        self._used: dict[str, Symbol] = {}
        self._wanted_names: list[str] = []
        self._types: dict[str, str] = {}
        self._strings: dict[str, str] = {}
        self._arrays: dict[tuple[str, str], list[str]] = {}
        self._nodes: list[str] = []
        self._groups: dict[str, str] = {}
        self._stride = self.random.choice((1, 1, 7)) if style.shuffled else 1

    def local(self, name: str) -> str:
        """A reference to a new local symbol, called `name` if that is free. "" gives a number."""
        self._wanted_names.append(name)
        return f"@\4{len(self._wanted_names) - 1}\4"

    def use(self, symbol: Symbol) -> Symbol:
        """Have `symbol` declared, unless this module comes to define it."""
        self._used.setdefault(symbol.reference, symbol)
        return symbol

    def define(self, symbol: Symbol, text: str) -> Symbol:
        self.definitions[symbol.reference] = lambda: f"{symbol.reference} = {text}"
        return symbol

    def variable(self, name: str, type_: str, value: str, kind: str = "internal global") -> Symbol:
        return self.define(Symbol(self.local(name), type_), f"{kind} {type_} {value}")

    def string(self, text: str) -> str:
        """A pointer to a C string, with its type."""
        if text not in self._strings:
            type_, value = f"[{len(text.encode()) + 1} x i8]", "c" + quoted(text + "\0")
            name = "" if self.style.values == "numbered" else ".str"
            kind = "private unnamed_addr constant"
            self._strings[text] = self.variable(name, type_, value, kind).cast()
        return self._strings[text]

    def struct(self, name: str, body: str) -> str:
        """A named type. One with no name gets a number."""
        numbered = sum(known[1].isdigit() for known in self._types)
        while name and self._types.get(spell("%", name), body) != body:
            name += "_"
        spelled = spell("%", name) if name else f"%{numbered}"
        self._types[spelled] = body
        return spelled

    def append(self, array: str, element_type: str, value: str) -> None:
        """Add to an appending array, such as `llvm.global_ctors`."""
        self._arrays.setdefault((array, element_type), []).append(f"{element_type} {value}")

    def pin(self, symbol: Symbol) -> None:
        """Keep a definition that nothing in this module may use."""
        self.append("llvm.compiler.used", BYTES, symbol.cast().removeprefix(BYTES + " "))

    def mark(self, symbol: Symbol, attribute: str) -> None:
        self.attributes.setdefault(symbol.reference, {})[attribute] = None

    def node(self, text: str) -> str:
        self._nodes.append(text)
        return f"!{(len(self._nodes) - 1) * self._stride}"

    def group(self, attributes: Sequence[str]) -> str:
        """Function attributes with a space before them, in a group or in place."""
        text = " ".join(attributes)
        if text and (not self.style.decorated or self.random.random() < 0.8):
            text = self._groups.setdefault(text, f"#{len(self._groups) * self._stride}")
        return text and " " + text

    def remark(self) -> str:
        """A string that looks like IR."""
        return quoted(self.random.choice(LOOKALIKES))

    def debug_unit(self) -> tuple[str, str]:
        """The compile unit and its file."""
        if "llvm.dbg.cu" not in self.named_metadata:
            self._file = self.node(f'!DIFile(filename: {self.remark()}, directory: "/")')
            fields = f"language: DW_LANG_C99, file: {self._file}, emissionKind: FullDebug"
            self.named_metadata["llvm.dbg.cu"] = [self.node(f"distinct !DICompileUnit({fields})")]
            self.flags["Debug Info Version"] = 'i32 2, !"Debug Info Version", i32 3'
        return self.named_metadata["llvm.dbg.cu"][0], self._file

    def _declaration(self, symbol: Symbol) -> str:
        if symbol.parameters is None:
            linkage = "extern_weak" if symbol.is_weak else "external"
            kind = "thread_local global" if symbol.is_thread_local else "global"
            return f"{symbol.reference} = {linkage} {kind} {symbol.type}"
        return (
            f"declare {'extern_weak ' * symbol.is_weak}{symbol.type} {symbol.reference}"
            f"({', '.join(symbol.parameters)})"
            + self.group(list(self.attributes.get(symbol.reference, ())))
        )

    def _entities(self) -> tuple[list[str], list[str]]:
        """The text of each entity, and the order in which the globals are defined."""
        texts = {reference: render() for reference, render in self.definitions.items()}
        texts |= {ref: self._declaration(s) for ref, s in self._used.items() if ref not in texts}
        for (name, element), values in self._arrays.items():
            section = "" if name.endswith("tors") else ', section "llvm.metadata"'
            array = f"[{len(values)} x {element}] [{', '.join(values)}]"
            texts[f"@{name}"] = f"@{name} = appending global {array}{section}"
        named = dict(self.named_metadata)
        if self.flags:
            named["llvm.module.flags"] = [self.node(f"!{{{f}}}") for f in self.flags.values()]
        texts |= {f"!{name}": f"!{name} = !{{{', '.join(ops)}}}" for name, ops in named.items()}
        texts |= {n: f"attributes {n} = {{ {text} }}" for text, n in self._groups.items()}
        for index, text in enumerate(self._nodes):
            texts[f"!{index * self._stride}"] = f"!{index * self._stride} = {text}"
        texts |= {name: f"{name} = comdat {kind}" for name, kind in self.comdats.items()}
        order = list(texts)
        if self.style.shuffled:
            self.random.shuffle(order)
        return [texts[key] for key in order], order

    def _local_names(self, order: list[str]) -> dict[str, str]:
        taken, names, unnamed = set(order), {}, 0
        for mark in filter(None, map(_LOCAL_MARK.fullmatch, order)):
            if name := self._wanted_names[int(mark[1])]:
                while spell("@", name) in taken:
                    name += ".1"
                names[mark[0]] = spell("@", name)
                taken.add(names[mark[0]])
            else:
                names[mark[0]], unnamed = f"@{unnamed}", unnamed + 1
        return names

    def render(self) -> str:
        entities, order = self._entities()
        head = [f"source_filename = {self.remark()}"] if self.style.decorated else []
        head += [f"{name} = type {body}" for name, body in self._types.items()]
        names = self._local_names(order)
        text = _LOCAL_MARK.sub(lambda mark: names[mark[0]], "\n".join([*head, *entities, ""]))
        while "\1" in text:
            text = _INNERMOST_POINTER.sub(r"\1\2*" if self.style.typed_pointers else r"ptr\2", text)
        return _IDLE_CAST.sub(r"\1", text)
