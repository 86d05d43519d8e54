"""Searches archives as a system linker does: by what each module means as an object file."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator

from irlink.ir.mangling import usual_name
from irlink.linker.index.summary import Symbol
from irlink.support.options import Options

from . import object_names
from .back_end_calls import back_end_calls
from .input_module import InputModule
from .native_symbols import NativeObject, native_objects
from .runtime_roots import future_callees


def _satisfies(symbol: Symbol) -> bool:
    """Whether a use of this name has a real definition once this one is in the link."""
    is_only_a_copy = symbol.linkage == "available_externally"
    return symbol.is_definition and not (symbol.is_local or symbol.shape.is_stub or is_only_a_copy)


def _names(unit: InputModule, symbols: Iterable[Symbol]) -> list[str]:
    prefix = object_names.symbol_prefix(unit)
    return [usual_name(symbol.name, prefix) for symbol in symbols]


def _defines(unit: InputModule) -> list[str]:
    in_ir = _names(unit, filter(_satisfies, unit.summary.symbols))
    return [*in_ir, *object_names.defined_in_assembly(unit)]


def _stubs(unit: InputModule) -> list[str]:
    return _names(unit, (symbol for symbol in unit.summary.symbols if symbol.shape.is_stub))


def _with_linkage(unit: InputModule, linkage: str) -> Iterator[Symbol]:
    return (symbol for symbol in unit.summary.symbols if symbol.linkage == linkage)


def _initializes(unit: InputModule) -> list[str]:
    strong = filter(_satisfies, _with_linkage(unit, "external"))
    return _names(unit, (symbol for symbol in strong if symbol.shape.kind == "variable"))


def _needs(unit: InputModule) -> list[str]:
    """As in a native link, a weak reference or an unused declaration pulls nothing in."""
    used = {name for names in unit.references.values() for name in names}
    open_symbols = (
        symbol
        for symbol in unit.summary.symbols
        if symbol.shape.is_stub or (symbol.name in used and not symbol.is_local)
        if symbol.linkage != "extern_weak" and not _satisfies(symbol)
    )
    needs = _names(unit, open_symbols)
    in_assembly = object_names.used_in_assembly(unit, weak_too=False)
    if not in_assembly:
        return needs
    own = {symbol.name for symbol in unit.summary.symbols if symbol.is_local}
    own.update(_names(unit, _with_linkage(unit, "extern_weak")))
    return [name for name in (*needs, *in_assembly) if name not in own]


class MemberSearch:
    """`chosen` starts with the inputs that are no members, and grows by what they need."""

    def __init__(self, units: list[InputModule], options: Options) -> None:
        self._options = options
        self.chosen: set[InputModule] = set()
        self._members = [unit for unit in units if unit.is_archive_member]
        self._modules_of: dict[tuple[int, int], list[InputModule]] = {}
        self._providers: dict[str, InputModule] = {}
        # A member of an `--override` archive is needed for what it replaces, too.
        self._overriders: dict[str, InputModule] = {}
        self._index_members()
        self._defined: set[str] = set()
        self._commons: dict[str, None] = {}
        self._wanted = deque[str]()
        self._native_providers: dict[str, NativeObject] = {}
        for unit in units:
            if not unit.is_archive_member:
                self._take(unit)
        for native in native_objects(options.load):
            if not native.is_archive_member:
                self._take_native(native)
                continue
            for name in native.defines:
                self._native_providers.setdefault(name, native)

    def _index_members(self) -> None:
        for member in self._members:
            place = member.input_number, member.member_number
            self._modules_of.setdefault(place, []).append(member)
            for name in _defines(member):
                self._providers.setdefault(name, member)
                if member.is_override:
                    self._overriders[name] = member
        for member in self._members:
            for name in _stubs(member):
                self._providers.setdefault(name, member)
        self._providers |= self._overriders

    def _take(self, unit: InputModule) -> None:
        self.chosen.add(unit)
        names = _defines(unit)
        self._defined.update(names)
        self._commons |= dict.fromkeys(_names(unit, _with_linkage(unit, "common")))
        self._wanted += (name for name in names if name in self._overriders)
        self._wanted += _needs(unit)

    def _take_native(self, native: NativeObject) -> None:
        self._defined.update(native.defines)
        self._wanted += native.needs

    def _take_member(self, member: InputModule, name: str) -> None:
        if member not in self.chosen:
            for module in self._modules_of[member.input_number, member.member_number]:
                module.needed_for = name
                self._take(module)

    def _find(self, names: Iterable[str]) -> None:
        self._wanted += names
        while self._wanted:
            name = self._wanted.popleft()
            if name in self._defined and name not in self._overriders:
                continue
            if name in self._providers:
                self._take_member(self._providers[name], name)
            elif name in self._native_providers:
                self._take_native(self._native_providers[name])

    def _initialize_commons(self) -> None:
        """A common variable yields to a member that gives it a value, as Fortran's BLOCK DATA."""
        if not self._commons:
            return
        unset = set(self._commons).difference(*map(_initializes, self.chosen))
        for member in self._members:
            if names := sorted(unset.intersection(_initializes(member))):
                unset.difference_update(names)
                self._take_member(member, names[0])
        self._commons.clear()

    def run(self, roots: Iterable[str]) -> None:
        self._find(roots)
        count = -1
        while count < len(self.chosen):
            count = len(self.chosen)
            self._initialize_commons()
            self._find(list(future_callees(self.chosen, self._options, self._providers)))
            offered = [name for name in self._providers if name not in self._defined]
            self._find(list(back_end_calls(self.chosen, offered)))
