"""llvm-link's `--summary-index` and `--import`, which do by hand a step of ThinLTO's back end.

Each local symbol of a module in the index is promoted: it becomes hidden, and its name ends in the
module's hash. A copy of one of that module's functions can then stand in any other.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from irlink.ir.bitcode.bitstream import NESTED, Block, Unreadable
from irlink.ir.bitcode.files import MAGIC, MODULE, top_blocks
from irlink.ir.items import Comdat
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.headers import LOCAL_LINKAGES
from irlink.support.demangle import describe
from irlink.support.diagnostics import Error, Location, emit, error, warning
from irlink.support.options import Options, Source

from .inputs.archive_members import taken_units
from .inputs.input_module import InputModule, Taken
from .inputs.reading import read_file, read_units

_MODULE_PATHS_BLOCK = 19
_PATH, _HASH_OF_PATH, _HASH_OF_MODULE = 1, 2, 17
# Another definition may win over one of these, so a copy could do something else than the original.
_REPLACEABLE = ("weak", "linkonce")


def _hashes(index_path: str, data: bytes) -> Iterator[tuple[str, Sequence[int]]]:
    """A combined index lists its modules. One module's own summary stands for that file."""
    starts = [start for kind, start, _ in top_blocks(data) if kind == MODULE]
    module = Block.at_top(data, starts[0])
    for code, numbers in module.records():
        if code == _HASH_OF_MODULE:
            yield index_path, numbers
        elif code == NESTED and module.nested.kind == _MODULE_PATHS_BLOCK:
            path = ""
            for entry, fields in module.nested.records():
                if entry == _PATH:
                    path = lexer.decode(bytes(fields[1:]))
                    yield path, (0, 0)
                elif entry == _HASH_OF_PATH:
                    yield path, fields


def _suffixes(index_path: str) -> dict[str, str]:
    """For each module's path, what the names of its promoted symbols end in."""
    name, data = read_file(index_path)
    try:
        hashes = dict(_hashes(name, data)) if data.startswith(MAGIC) else {}
        suffixes = {path: f".llvm.{words[0] << 32 | words[1]}" for path, words in hashes.items()}
    except (Unreadable, LookupError, ValueError):
        suffixes = {}
    if not suffixes:
        raise Error(error("this is not a ThinLTO summary index", Location(name)))
    return suffixes


def _promoted(unit: InputModule, suffix: str) -> Module:
    module = Module(unit.text, unit.name)
    names = {
        name: name + suffix
        for name, symbol in module.symbols.items()
        if symbol.linkage in LOCAL_LINKAGES and not name.startswith(lexer.UNNAMED)
    }
    module.rename(names)
    for name in names.values():
        symbol = module.symbols[name]
        symbol.update(binding=symbol.binding.with_linkage("external")._replace(visibility="hidden"))
    for symbol in module.symbols.values():
        if symbol.header.comdat in names:
            symbol.update(comdat=names[symbol.header.comdat])
    for comdat in module.items_of(Comdat):
        if comdat.name in names:
            comdat.text = f"{lexer.spell('$', names[comdat.name])} = comdat {comdat.selection}"
    return module


def _keep_only_copies(module: Module, names: set[str]) -> None:
    arrays = [symbol for symbol in module.symbols.values() if symbol.linkage == "appending"]
    module.remove(*arrays, *module.items_of(Comdat), *module.directives("asm"))
    for name, symbol in list(module.symbols.items()):
        if name in names:
            symbol.update(binding=symbol.binding.with_linkage("available_externally"), comdat=None)
        elif symbol.is_definition:
            symbol.text = str(symbol.header.declaration())
    used = set(names)
    for item in module.items:
        used |= lexer.referenced_names(item.text) - {item.name}
    module.remove(*(symbol for name, symbol in module.symbols.items() if name not in used))


def _imported(
    path: str, functions: list[str], suffix: str, options: Options
) -> Iterator[InputModule]:
    for unit in read_units([path], options._replace(override=(), whole_archive=())):
        module, names = _promoted(unit, suffix), set()
        for name in functions:
            function = module.function(name + suffix) or module.function(name)
            if function and function.is_definition and function.linkage not in _REPLACEABLE:
                names.add(function.name)
            else:
                why = "is weak" if function and function.is_definition else "is not defined here"
                emit(warning(f"{describe(name)} {why}, so it is not imported", Location(path)))
        if names:
            _keep_only_copies(module, names)
            yield unit.rewritten(str(module))


def promoted_inputs(
    sources: list[Source], options: Options, index_path: str, imports: Sequence[str]
) -> Taken:
    """The inputs of a link, then the copies that `imports` asks for as `FUNCTION:FILE`."""
    suffixes = _suffixes(index_path)
    units = [
        unit.rewritten(str(_promoted(unit, suffixes[unit.name]))) if unit.name in suffixes else unit
        for unit in taken_units(sources, options)
    ]
    wanted: dict[str, list[str]] = {}
    for request in imports:
        function, colon, path = request.partition(":")
        if not colon:
            raise Error(f"--import takes FUNCTION:FILE, not '{request}'")
        if path not in suffixes:
            message = f"this index has no module with the path '{path}'"
            raise Error(error(message, Location(index_path)))
        wanted.setdefault(path, []).append(function)
    for path, functions in wanted.items():
        for unit in _imported(path, functions, suffixes[path], options):
            unit.input_number = units[0].input_number  # so that `--only-needed` spares it
            units.append(unit)
    return Taken(units)
