"""Makes the `Summary` of a module's text, without parsing any function's body."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from operator import attrgetter, itemgetter
from sys import intern
from typing import TYPE_CHECKING

from irlink.ir import marks
from irlink.ir.syntax import lexer
from irlink.ir.syntax.cursor import Cursor, Malformed, elements
from irlink.ir.syntax.dialect import uses_opaque_pointers
from irlink.ir.syntax.lexer import NAME, name_of
from irlink.ir.syntax.scanner import Entity, Run, entity_name, scan_in_runs

from .decoys import find_decoys
from .node_finder import NodeFinder
from .summary import (
    Span,
    Summary,
    Symbol,
    Trait,
    TypeEntry,
    base_objects,
    mentions_soft_floats,
    records,
)
from .symbol_reader import SymbolReader

if TYPE_CHECKING:
    from irlink.ir.bitcode.outline import Outline

FLAGS = "llvm.module.flags"
_SYMBOL_KINDS = ("define", "declare", "global")
_KEPT_IN_PLACE = (*_SYMBOL_KINDS, "functions", "nodes", "attributes", "comdat", "comdats")
_LONGEST_TO_TIDY = 50_000
_MARKS = (marks.DEVICE_CALL, marks.FUNCTION_ID, marks.STUB)
_TYPE_KEYWORD = re.compile(r"\s*+=\s*+type\s*+")
_SELECTION = re.compile(r"\s*+=\s*+comdat\s++(any|exactmatch|largest|nodeduplicate|samesize)")
_RARE_WORD = re.compile(r"k(?:(?<=nocallback)|(?<=block)address\s*\()")
_BLOCK_ADDRESS = re.compile(rf"kaddress\s*+\(\s*+(@{NAME})")
_SYMBOLIC_SPACE = re.compile(r'addrspace\s*+\(\s*+"')
_NO_CALLBACK = re.compile(r'nocallback(?=\s++[\w"])')
_NAMED_LABEL_END = re.compile(r":(?<!\n\d:)(?<!\n\d\d:)(?<!\n\d{3}:)(?<!\n\d{4}:)")
_REVERSED_NAME = re.compile(NAME, re.ASCII)
_LONGEST_LABEL = 1024  # LLVM cuts local names there
# A call, unless it is in the printer's layout with a location straight after it.
_UNLOCATED_CALL = re.compile(
    rf"@{NAME}(?=\s*+\()(?!\((?:[^()]++|\([^()]*+\))*+\)(?: #\d++)?+"
    r"(?:\s++to label %[^ ]++ unwind label %[^ ,]++)?+, !dbg)",
    re.ASCII,
)


class _Summarizer:
    def __init__(self, text: str) -> None:
        self.text = text
        self.masked, self.strings_joined, self.comments = lexer.mask_apart(text)
        self.entities: dict[str, list[Entity]] = {}
        self.ordered = list(scan_in_runs(self.masked))
        for entity in self.ordered:
            if isinstance(entity, Entity):
                self.entities.setdefault(entity.kind, []).append(entity)
        self.nodes = NodeFinder(text, self.masked, self.of("nodes"))
        self.traits: set[str] = set()
        code = [each for each in self.ordered if each.kind in ("define", "functions")]
        self.code = (code[0].start, code[-1].end) if code else (0, 0)

    def of(self, kind: str) -> list[Entity]:
        return self.entities.get(kind, [])

    def name(self, entity: Entity) -> str:
        return name_of(self.text[entity.name_start - 1 : entity.name_end])

    def strings(self, kind: str) -> list[str]:
        """The string that each directive of this kind ends in."""
        spans = [(self.masked.find('"', each.start, each.end), each) for each in self.of(kind)]
        return [Cursor(self.text, each.end if at < 0 else at).string() for at, each in spans]

    def types(self) -> Iterator[TypeEntry]:
        for entity in self.of("type"):
            keyword = _TYPE_KEYWORD.match(self.masked, entity.name_end)
            body = self.text[keyword.end() if keyword else entity.end : entity.end]
            mentions = tuple(sorted(lexer.referenced_names(body, "%"))) if "%" in body else ()
            yield TypeEntry(self.name(entity), body, mentions)

    def comdats(self) -> dict[str, str]:
        comdats = {
            line["name"]: intern(line["selection"])
            for run in self.ordered
            if isinstance(run, Run) and run.kind == "comdats"
            for line in run.matches
        }
        for entity in self.of("comdat"):
            selection = _SELECTION.match(self.masked, entity.name_end)
            if selection is None:
                raise Malformed("expected 'comdat' and its selection kind", entity.name_end)
            comdats[self.name(entity)] = selection[1]
        return comdats

    def symbols(self, shapes: SymbolReader) -> list[Symbol]:
        symbols: list[Symbol] = []
        for each in self.ordered:
            if isinstance(each, Run):
                symbols += records(Symbol, shapes.of_run(each)) if each.kind == "functions" else ()
            elif each.kind in _SYMBOL_KINDS:
                symbols.append(Symbol._make(shapes.of(each)))
        return _with_alias_comdats(symbols, shapes.indirect) if shapes.indirect else symbols

    def with_cudaqs_stubs(self, symbols: list[Symbol]) -> list[Symbol]:
        """These have no mark, so the few bodies that could be one are read after all."""
        if marks.TRAP_FUNCTION not in map(itemgetter(0), symbols):
            return symbols
        return [self.as_stub(each) if each.linkage == "weak_odr" else each for each in symbols]

    def as_stub(self, symbol: Symbol) -> Symbol:
        self.traits.add(Trait.DEVICE_CALLS)  # an outline of bitcode has no body to tell by
        text, shape = self.text[symbol.start : symbol.end], symbol.shape
        if shape.kind != "function" or shape.is_stub or marks.TRAP_FUNCTION not in text:
            return symbol
        from irlink.analysis.stubs import is_unmarked_stub
        from irlink.ir.module import Module

        if not is_unmarked_stub(Module(text).functions[0]):
            return symbol
        marked = tuple(dict.fromkeys((*shape.marks, marks.DEVICE_CALL)))
        return symbol._replace(shape=shape._replace(is_stub=True, marks=marked))

    def named_metadata(self) -> dict[str, list[str]]:
        named: dict[str, list[str]] = {}
        for entity in self.of("named"):
            listed = self.text[self.masked.index("=", entity.start) + 1 : entity.end]
            named.setdefault(entity_name(self.text, entity), []).extend(elements(listed))
        return named

    def flag_spans(self, references: list[str]) -> list[Span]:
        """The nodes of the module flags, where nothing else refers to them.

        Cutting them only tidies the text, so it is not worth a search through debug info or a
        large module.
        """
        if not references or Trait.DEBUG_INFO in self.traits or len(self.text) > _LONGEST_TO_TIDY:
            return []
        listed = Counter(int(reference[1:]) for reference in references)
        mentions = re.findall(rf"!0*({'|'.join(map(str, listed))})(?!\d)", self.masked)
        counts = Counter(map(int, mentions))
        spans = (self.nodes.span(n) for n in listed if counts[n] == listed[n] + 1)
        return [(start, end) for start, _, end in spans]

    def holders(self, symbols: list[Symbol], found: Iterator[Span]) -> dict[str, list[str]]:
        """For each global named at one of these spans, the other symbols whose text it is in."""
        holders: dict[str, dict[str, None]] = {}
        for start, end in found:
            name = name_of(self.text[start:end])
            symbol = symbols[bisect_right(symbols, start, key=attrgetter("start")) - 1]
            holder = symbol.name if symbol.start <= start < symbol.end else ""
            if holder != name:
                holders.setdefault(name, {})[holder] = None
        return {name: list(each) for name, each in holders.items()}

    def unlocated_calls(self, symbols: list[Symbol]) -> dict[str, list[str]]:
        spans = (
            found.span()
            for symbol in symbols
            if symbol.shape.has_debug_info
            for found in _UNLOCATED_CALL.finditer(self.masked, symbol.start, symbol.end)
        )
        return self.holders(symbols, spans)

    def has_labels_like(self, types: list[TypeEntry]) -> bool:
        labels = set()
        for colon in _NAMED_LABEL_END.finditer(self.masked, *self.code):
            end = colon.start()
            if name := _REVERSED_NAME.match(
                self.masked[max(0, end - 4 * _LONGEST_LABEL) : end][::-1]
            ):
                labels.add(name_of("%" + self.text[end - name.end() : end]))
        # A label may also have the name that a clashing type will get.
        labels |= {label.rpartition(".m")[0] for label in labels}
        return any(each.name in labels for each in types)

    def no_callback_spans(self, mentions: int) -> list[Span]:
        """The word can just be cut from a group that has more in it, as all of clang's have.

        Intrinsics may keep the promise, but LLVM gives them their attributes back in any case.
        """
        spans = [
            found.span()
            for group in self.of("attributes")
            for found in _NO_CALLBACK.finditer(self.masked, group.start, group.end)
        ]
        if len(spans) < mentions:
            self.traits.add(Trait.NO_CALLBACK)
        return spans

    def rare_words(self) -> list[int]:
        """The offset of the `k` of each `nocallback` and `blockaddress`, from one pass for both."""
        return [found.start() for found in _RARE_WORD.finditer(self.masked)]

    def find_traits(self, symbols: list[Symbol], types: list[TypeEntry]) -> None:
        masked, strings = self.masked, self.strings_joined
        has_debug_info = any(masked.find("!DI", *block[1:3]) >= 0 for block in self.of("nodes"))
        outside_runs = (masked[entity.start : entity.end] for entity in self.of("define"))
        names = "".join(map(itemgetter(0), symbols))
        present = {
            Trait.TYPED_POINTERS: "*" in masked,
            Trait.OPAQUE_POINTERS: uses_opaque_pointers(masked),
            Trait.DEBUG_INFO: has_debug_info,
            Trait.IRREGULAR_NUMBERS: any(
                each.name_end - each.name_start > 6
                for each in (*self.of("nodes"), *self.of("attributes"))
            ),
            Trait.DEBUG_RECORDS: has_debug_info and masked.find("#dbg_", *self.code) >= 0,
            Trait.USE_LIST_ORDER: any("uselistorder" in function for function in outside_runs),
            Trait.SYMBOLIC_ADDRESS_SPACES: any(f'"{space}"' in strings for space in "AGP")
            and _SYMBOLIC_SPACE.search(masked),
            Trait.LABELS_LIKE_TYPES: types and self.has_labels_like(types),
            Trait.SOFT_FLOAT: mentions_soft_floats(strings),
            Trait.INLINE_ASSEMBLY: masked.find("asm", *self.code) >= 0,
            Trait.DEVICE_CALLS: marks.RESOLVE_POINTER_PREFIX in names
            or marks.DECLARATION_PREFIX in names,
        }
        self.traits.update(trait for trait, is_present in present.items() if is_present)

    def summary(self, is_outline: bool = False) -> Summary:
        directives = {
            kind: values[-1]
            for kind in ("triple", "datalayout", "source_filename")
            if (values := self.strings(kind))
        }
        types = list(self.types())
        groups = {
            entity_name(self.text, e): self.text[e.start : e.end] for e in self.of("attributes")
        }
        bodies = {each.name: each.body for each in types}
        plain = self.strings_joined.replace("\\2D", "-").replace("\\2d", "-")
        is_marked = any(mark[1:-1] in plain for mark in _MARKS)
        if is_marked:
            self.traits.add(Trait.DEVICE_CALLS)
        layout = directives.get("datalayout", "")
        shapes = SymbolReader(self.text, self.masked, layout, bodies, groups if is_marked else None)
        symbols = self.with_cudaqs_stubs(self.symbols(shapes))
        shapes.close()
        named = self.named_metadata()
        flags = named.pop(FLAGS, [])
        if not all(reference[1:].isdigit() for reference in flags):
            raise Malformed("a module flag must be a numbered node", self.masked.find(FLAGS))
        merged = [(e.start, e.end) for e in self.ordered if e.kind not in _KEPT_IN_PLACE]
        self.find_traits(symbols, types)
        if not is_outline:
            merged += self.flag_spans(flags)
        words = [_BLOCK_ADDRESS.match(self.masked, at) for at in self.rare_words()]
        merged += self.no_callback_spans(words.count(None))
        addresses = (found.span(1) for found in words if found)
        return Summary(
            symbols,
            types,
            self.comdats(),
            directives,
            self.strings("asm"),
            {name: list(map(self.nodes.operand, operands)) for name, operands in named.items()},
            list(map(self.nodes.flag, flags)),
            merged,
            [(e.start, e.end) for e in self.ordered if e.kind in ("comdat", "comdats")],
            shapes.indirect,
            self.unlocated_calls(symbols),
            self.holders(symbols, addresses),
            find_decoys(self.strings_joined + self.comments),
            frozenset(self.traits),
        )


def _with_alias_comdats(
    symbols: list[Symbol], indirect: dict[str, tuple[str, ...]]
) -> list[Symbol]:
    comdats = {symbol.name: symbol.comdat for symbol in symbols}
    bases = base_objects(symbols, indirect)
    return [
        symbol._replace(comdat=comdats.get(bases[symbol.name])) if symbol.name in bases else symbol
        for symbol in symbols
    ]


def summarize(text: str) -> Summary:
    """Raises `Malformed` for text that is not IR. LLVM usually has more to say about such text."""
    return _Summarizer(text).summary()


def summarize_outline(outline: Outline) -> Summary:
    """A function that the outline only lists has its model's shape, and no text."""
    summary = _Summarizer(outline.text).summary(is_outline=True)
    shapes = {symbol.name: symbol.shape for symbol in summary.symbols}
    try:
        rows = [(name, shapes[model], comdat, 0, 0) for name, model, comdat in outline.functions]
    except KeyError:
        raise Malformed("a function's name can't be spelled", 0) from None
    others = [symbol for symbol in summary.symbols if symbol.shape.kind != "function"]
    traits = summary.traits
    if marks.RESOLVE_POINTER_PREFIX in "".join(map(itemgetter(0), rows)):
        traits |= {Trait.DEVICE_CALLS}
    symbols = others + records(Symbol, rows)
    return summary._replace(symbols=symbols, comdats=outline.comdats, traits=traits)
