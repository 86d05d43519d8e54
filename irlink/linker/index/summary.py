"""What linking needs to know of one input, as plain data that the cache can keep.

With a summary of each input, symbols are resolved and a merge is planned without reading any
text again. `summarize.py` makes one.
"""

from __future__ import annotations

import marshal
import re
from functools import partial
from typing import Any, NamedTuple, TypeVar

from irlink.ir.aliases import chain_ends
from irlink.ir.syntax.headers import LOCAL_LINKAGES, Binding

# In the meaning of an operand, stands for a node that equals none in any other module.
UNIQUE = "\0"
Span = tuple[int, int]
RowT = TypeVar("RowT", bound=tuple[Any, ...])

_FEATURE_LIST = re.compile(r'target-features"++([^"]*+)')
_USE_SOFT_FLOAT = re.compile(r'use-soft-float"++true')
_WITHOUT_FLOAT_REGISTERS = frozenset(("+soft-float", "-sse", "-x87", "-fp-armv8"))


class SymbolInfo(NamedTuple):
    """What a symbol shares with many others: all but its name, its place and its comdat."""

    kind: str  # "function", "variable", "alias" or "ifunc"
    is_definition: bool
    binding: Binding
    address_space: int = 0
    # How values reach it, with hints left out and named types spelled out: two symbols with
    # equal signatures agree for certain. It is "" for a local symbol.
    signature: str = ""
    size: int = -1  # of a variable, in bytes, if its type has one
    align: int = 0
    is_constant: bool = False
    marks: tuple[str, ...] = ()  # device-call attributes, as spelled
    is_stub: bool = False
    has_debug_info: bool = False


class Symbol(NamedTuple):
    name: str
    shape: SymbolInfo
    comdat: str | None  # an alias is in the comdat of what it points into
    start: int
    end: int

    @property
    def linkage(self) -> str:
        return self.shape.binding.linkage

    @property
    def is_local(self) -> bool:
        return self.shape.binding.linkage in LOCAL_LINKAGES

    @property
    def is_definition(self) -> bool:
        return self.shape.is_definition


class TypeEntry(NamedTuple):
    name: str
    body: str  # as spelled after `type`
    mentions: tuple[str, ...]


class Operand(NamedTuple):
    """An operand of metadata. Equal `meaning`s are equal nodes, in whatever module."""

    text: str
    meaning: str


class Flag(NamedTuple):
    name: str
    behaviour: int
    value: Operand
    items: tuple[Operand, ...]  # of a value that is a tuple
    offset: int


class Summary(NamedTuple):
    symbols: list[Symbol]
    types: list[TypeEntry]
    comdats: dict[str, str]  # the selection kind of each
    directives: dict[str, str]  # `triple`, `datalayout` and `source_filename`
    asm: list[str]
    named_metadata: dict[str, list[Operand]]
    flags: list[Flag]
    # What a merge writes once for all inputs, and so cuts from each.
    merged_spans: list[Span]
    comdat_spans: list[Span]
    # The globals that each alias and ifunc points at.
    indirect: dict[str, tuple[str, ...]]
    # Functions with debug info that may call a declared function with no location, by callee.
    unlocated_calls: dict[str, list[str]]
    # The functions whose blocks other entities take the address of, with those entities.
    block_addresses: dict[str, list[str]]
    # What looks like a name or a number inside strings and comments.
    decoys: frozenset[str]
    traits: frozenset[str]

    def dump(self) -> bytes:
        columns: list[Any] = list(zip(*self.symbols, strict=True))
        shapes = {id(shape): shape for shape in columns[1]} if columns else {}
        if columns:
            numbers = {identity: number for number, identity in enumerate(shapes)}
            columns[1] = list(map(numbers.__getitem__, map(id, columns[1])))
        return marshal.dumps(
            (
                [(*shape[:2], tuple(shape.binding), *shape[3:]) for shape in shapes.values()],
                columns,
                list(map(tuple, self.types)),
                {name: list(map(tuple, each)) for name, each in self.named_metadata.items()},
                [(*f[:2], tuple(f.value), list(map(tuple, f.items)), f.offset) for f in self.flags],
                self[2:5],
                self[7:],
            )
        )

    @classmethod
    def load(cls, data: bytes) -> Summary:
        shape_rows, columns, types, named, flag_rows, middle, rest = marshal.loads(data)
        shapes = [SymbolInfo(row[0], row[1], Binding(*row[2]), *row[3:]) for row in shape_rows]
        if columns:
            columns[1] = map(shapes.__getitem__, columns[1])
        flags = [
            Flag(name, behaviour, Operand(*value), tuple(records(Operand, items)), offset)
            for name, behaviour, value, items, offset in flag_rows
        ]
        named = {name: records(Operand, operands) for name, operands in named.items()}
        symbols = records(Symbol, zip(*columns, strict=True))
        return cls._make((symbols, records(TypeEntry, types), *middle, named, flags, *rest))


def records(kind: type[RowT], rows: Any) -> list[RowT]:
    """Named tuples from plain ones, without the cost of a Python call for each."""
    return list(map(partial(tuple.__new__, kind), rows))


def base_objects(symbols: list[Symbol], indirect: dict[str, tuple[str, ...]]) -> dict[str, str]:
    """What each alias points into, through other aliases."""
    aliases = (symbol.name for symbol in symbols if symbol.shape.kind == "alias")
    return chain_ends({name: indirect[name][0] for name in aliases if indirect[name]})


def mentions_soft_floats(strings: str) -> bool:
    """From the strings of a module's attributes, with quotes between them."""
    lists = set(_FEATURE_LIST.findall(strings))
    features = {feature for listed in lists for feature in listed.split(",")}
    return bool(features & _WITHOUT_FLOAT_REGISTERS or _USE_SOFT_FLOAT.search(strings))


class Trait:
    """Things about a module that change how it must be merged."""

    TYPED_POINTERS = "typed pointers"
    OPAQUE_POINTERS = "opaque pointers"
    DEBUG_INFO = "debug info"
    DEBUG_RECORDS = "debug records"
    USE_LIST_ORDER = "use-list orders"
    SYMBOLIC_ADDRESS_SPACES = "symbolic address spaces"
    IRREGULAR_NUMBERS = "metadata or group numbers too long to take a prefix"
    LABELS_LIKE_TYPES = "labels spelled like types"
    NO_CALLBACK = "nocallback promises that can't just be cut from a group"
    SOFT_FLOAT = "functions that may lack float registers"
    INLINE_ASSEMBLY = "inline assembly"  # or merely a word with `asm` in it
    DEVICE_CALLS = "device calls"
