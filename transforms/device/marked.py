"""Finds the device functions of a module, however they are marked."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from weakref import WeakKeyDictionary

from irlink.analysis import call_graph
from irlink.ir import Constant, Function, Module, Value, Variable, marks
from irlink.ir.syntax import lexer
from irlink.support.demangle import spellings
from irlink.support.diagnostics import Diagnostic, warning

from .ids import source_name

_reported_globs: WeakKeyDictionary[Module, set[str]] = WeakKeyDictionary()


def _members(aggregate: Value | None) -> list[Value]:
    return aggregate.operands if isinstance(aggregate, Constant) else []


def _annotated(module: Module) -> Iterator[Value]:
    """What clang's `__attribute__((annotate("device-call")))` marks."""
    table = module.symbols.get(marks.ANNOTATIONS)
    rows = _members(table.initializer) if isinstance(table, Variable) else []
    for fields in map(_members, rows):
        for label in call_graph(module).reachable(*fields[1:2]):
            text = label.header.initializer if isinstance(label, Variable) else ""
            if text.startswith('c"') and lexer.unescape(text).rstrip("\0") == "device-call":
                yield fields[0]


def _attributed(module: Module) -> Iterator[Value]:
    """What an attribute marks, on itself or on a call. Most bodies need not be parsed for that."""
    groups = module.attribute_groups.items()
    signs = [name for name, group in groups if group.attributes.has(marks.DEVICE_CALL)]
    signs += ["device-call", "device\\2"]
    id_signs = [name for name, group in groups if "cudaq-fnid" in group.text]
    for function in module.functions:
        text = function.text
        if any(sign in text for sign in (*signs, *id_signs, "cudaq-fnid")):
            if function.attributes.only((marks.DEVICE_CALL, marks.FUNCTION_ID)):
                yield function
            for call in function.calls():
                is_suspect = any(sign in call.text for sign in signs)
                if is_suspect and call.attributes.has(marks.DEVICE_CALL):
                    yield call.callee


def matches(name: str, globs: Sequence[str]) -> bool:
    """A glob may match the raw name, or a C++ name with or without its parameters."""
    names = spellings(name) if globs else ()
    return any(fnmatchcase(spelling, glob) for glob in globs for spelling in names)


def _named(module: Module, globs: Sequence[str]) -> Iterator[Value]:
    for name, symbol in module.symbols.items() if globs else ():
        if matches(source_name(symbol) if isinstance(symbol, Function) else name, globs):
            yield symbol


def _declared(module: Module) -> Iterator[Value]:
    """What `IRLINK_DEVICE_DECLARE` names."""
    prefix = marks.DECLARATION_PREFIX
    return _named(module, [n.removeprefix(prefix) for n in module.symbols if n.startswith(prefix)])


def unmatched_globs(module: Module, globs: Sequence[str]) -> Iterator[Diagnostic]:
    """Each is reported once, although `--device` gives it to two passes."""
    graph, reported = call_graph(module), _reported_globs.setdefault(module, set())
    for glob in globs:
        if glob not in reported and not any(map(graph.function_behind, _named(module, [glob]))):
            reported.add(glob)
            yield warning(f"the device pattern '{glob}' matches no function")


def device_functions(module: Module, globs: Sequence[str] = ()) -> list[Function]:
    """In the order that the module lists them."""
    found = (*_annotated(module), *_attributed(module), *_declared(module), *_named(module, globs))
    marked = set(map(call_graph(module).function_behind, found))
    functions = filter(marked.__contains__, module.functions)
    return [function for function in functions if not function.name.startswith(marks.NEVER_DEVICE)]


def called_device_functions(module: Module, globs: Sequence[str] = ()) -> list[Function]:
    """Those that the module calls directly."""
    graph = call_graph(module)
    return [function for function in device_functions(module, globs) if graph.call_sites(function)]
