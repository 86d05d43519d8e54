"""A module's outline: its symbols' headers, its target and its flags, as IR text.

The text has what resolution and the comparison of declarations read, and is summarized like any
other. It is not the module: hints and intrinsics are left out, only appending arrays have their
initializers, and a body has only its inline assembly and the addresses of blocks. Most
functions differ from an earlier one only in name and comdat, and those are just listed.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import NamedTuple

from irlink.ir import marks
from irlink.ir.syntax import lexer

from . import files, tables
from .bitstream import BLOCK_INFO, NESTED, Abbreviation, Block, Unreadable
from .bodies import BODY, special_constants
from .metadata import Metadata
from .tables import string

_ATTRIBUTE_LISTS, _ATTRIBUTE_GROUPS, _METADATA, _TYPES = 9, 10, 15, 17
_VERSION, _TRIPLE, _LAYOUT, _ASSEMBLY, _SECTION, _VARIABLE, _FUNCTION = 1, 2, 3, 4, 5, 7, 8
_COMDAT, _ALIAS, _SOURCE_NAME, _IFUNC = 12, 14, 16, 18
_NAMES_IN_STRING_TABLE = 2  # the version from LLVM 5 on
_DIRECTIVES = {
    _SOURCE_NAME: "source_filename",
    _LAYOUT: "target datalayout",
    _TRIPLE: "target triple",
}
_LINKAGES = {
    0: "",
    2: "appending ",
    3: "internal ",
    7: "extern_weak ",
    8: "common ",
    9: "private ",
    12: "available_externally ",
    16: "weak ",
    17: "weak_odr ",
    18: "linkonce ",
    19: "linkonce_odr ",
}
_SELECTIONS = {1: "any", 2: "exactmatch", 3: "largest", 4: "nodeduplicate", 5: "samesize"}
_VISIBILITIES = ("", "hidden ", "protected ")
_DLL_STORAGES = ("", "dllimport ", "dllexport ")
_UNNAMED_ADDRS = ("", "unnamed_addr ", "local_unnamed_addr ")
_THREAD_MODELS = (
    "",
    "thread_local ",
    "thread_local(localdynamic) ",
    "thread_local(initialexec) ",
    "thread_local(localexec) ",
)
# How a record is cut up for `Block.rows`, before its last part: what often differs stands alone.
_PARTS = {_COMDAT: (1,), _FUNCTION: (1, 1, 1, 3, 8, 1)}
# A function's type, convention, definedness, linkage, attributes, visibility, and so on.
_FORM = itemgetter(2, 3, 4, 5, 6, 9, 11, 13, 18)
_PADDING = (0,) * 12  # for the fields that an older or a shorter record lacks
_FLAGS, _COMPILE_UNITS = "llvm.module.flags", "llvm.dbg.cu"
_INTEL_DIALECT = 4
_UNUSED_NODE = 2**31


class Outline(NamedTuple):
    text: str
    # Each function's name, the name of one in the text that has its header, and its comdat.
    functions: list[tuple[str, str, str | None]]
    comdats: dict[str, str]  # the selection kind of each


@lru_cache(maxsize=64)
def _shared_abbreviations(block: bytes) -> dict[int, list[Abbreviation]]:
    """One compiler writes much the same into every module."""
    header = (1 | BLOCK_INFO << 2 | 2 << 10 | len(block) // 4 << 32).to_bytes(8, "little")
    return Block.at_top(header + block, 0).shared_abbreviations()


def _pointer(address_space: int) -> str:
    return f"ptr addrspace({address_space})" if address_space else "ptr"


def _binding(linkage: int, visibility: int, dll_storage: int) -> str:
    return _LINKAGES[linkage] + _VISIBILITIES[visibility] + _DLL_STORAGES[dll_storage]


class _Outliner:
    def __init__(self, data: bytes) -> None:
        self._symbols: list[tuple[int, Sequence[int]]] = []
        self._other_records: dict[int, list[Sequence[int]]] = {}
        self._blocks: dict[int, Block] = {}
        top = {kind: start for kind, start, _ in files.top_blocks(data)}
        strings = Block.at_top(data, top[files.STRING_TABLE])
        next(strings.records())
        self._strings = strings.blob
        self._module = Block.at_top(data, top[files.MODULE])
        self._read_up_to_bodies()
        self._names = self._symbol_names()
        comdats = self._other_records.get(_COMDAT, [])
        self._comdat_names = [None, *self._names_in(comdats)]
        selections = [_SELECTIONS[numbers[2]] for numbers in comdats]
        self.comdats = dict(zip(filter(None, self._comdat_names), selections, strict=True))
        self.functions: list[tuple[str, str, str | None]] = []
        self._types = tables.Types(self._blocks.get(_TYPES))

    def _read_up_to_bodies(self) -> None:
        module = self._module
        for code, numbers in module.records():
            rows = [numbers]
            if code in _PARTS and (last := len(numbers) - sum(_PARTS[code])) > 0:
                rows += module.rows(code, (*_PARTS[code], last))
            if code in (_FUNCTION, _VARIABLE, _ALIAS, _IFUNC):
                self._symbols += [(code, row) for row in rows]
            elif code != NESTED:
                self._other_records.setdefault(code, []).extend(rows)
            elif module.nested.kind == BLOCK_INFO:
                module.shared = _shared_abbreviations(module.nested.contents)
            elif self._blocks.setdefault(module.nested.kind, module.nested) is not module.nested:
                raise Unreadable("it has two tables of one kind")
            elif module.nested.kind == BODY:
                break
        if self._other_records[_VERSION][0][0] != _NAMES_IN_STRING_TABLE:
            raise Unreadable("it is from before LLVM 5")

    def _names_in(self, rows: list[Sequence[int]]) -> list[str]:
        if self._strings.isascii():
            text = self._strings.decode()
            return [text[row[0] : row[0] + row[1]] for row in rows]
        return [lexer.decode(self._strings[row[0] : row[0] + row[1]]) for row in rows]

    def _reference(self, number: int) -> str:
        return lexer.spell("@", self._names[number])

    def _comdat(self, number: int, owner: int) -> str:
        if (name := self._comdat_names[number]) is None:
            return ""
        return "comdat" if name == self._names[owner] else f"comdat({lexer.spell('$', name)})"

    def _symbol_names(self) -> list[str]:
        names = self._names_in([numbers for _, numbers in self._symbols])
        if marks.ANNOTATIONS in names:
            raise Unreadable("it has annotations")
        # LLVM numbers variables, aliases and ifuncs before functions.
        unnamed = [index for index, name in enumerate(names) if not name]
        unnamed.sort(key=lambda index: self._symbols[index][0] == _FUNCTION)
        for number, index in enumerate(unnamed):
            names[index] = f"{lexer.UNNAMED}{number}"
        return names

    def _typed_reference(self, number: int) -> str:
        code, numbers = self._symbols[number]
        if code == _FUNCTION:
            space = numbers[18] if len(numbers) > 18 else 0
        else:
            space = numbers[3] >> 2 if code == _VARIABLE else numbers[3]
        return f"{_pointer(space)} {self._reference(number)}"

    @cached_property
    def _values(self) -> tables.Values:
        block = self._blocks.get(tables.CONSTANTS)
        return tables.Values(len(self._symbols), self._typed_reference, block, self._types)

    def lines(self) -> Iterator[str]:
        records = self._other_records
        for code, directive in _DIRECTIVES.items():
            for numbers in records.get(code, ()):
                yield f"{directive} = {lexer.quote(string(numbers))}"
        for numbers in records.get(_ASSEMBLY, ()):
            for line in string(numbers).removesuffix("\n").split("\n"):
                yield f"module asm {lexer.quote(line)}"
        groups = tables.attribute_groups(self._blocks.get(_ATTRIBUTE_GROUPS), self._types)
        for number, group in groups.items():
            if group.place == tables.FUNCTION and group.number == number:
                yield f"attributes #{number} = {{ {group.text} }}"
        yield from self._metadata()
        if addressed := self._values.addressed_functions():
            # Which variable holds each is not worked out, so it is as if metadata did.
            addresses = (f"ptr blockaddress({self._reference(n)}, %0)" for n in sorted(addressed))
            yield f"!{_UNUSED_NODE} = !{{{', '.join(addresses)}}}"
        headers = list(self._headers(groups))
        yield from self._types.definitions
        yield from headers  # last, where the scanner is quickest to find their end

    def _headers(self, groups: dict[int, tables.AttributeGroup]) -> Iterator[str]:
        block = self._blocks.get(_ATTRIBUTE_LISTS)
        lists = [(), *(numbers for _, numbers in block.records())] if block else [()]
        # Most lists differ only in hints, which no group here has.
        kept = [tuple(filter(None, map(groups.get, numbers))) for numbers in lists]
        # An alias is in the comdat of its target, which must therefore be in the text.
        targets = {numbers[4] for code, numbers in self._symbols if code in (_ALIAS, _IFUNC)}
        functions: list[str] = []
        bodies = self._bodies()
        models: dict[object, str] = {}
        for number, (code, numbers) in enumerate(self._symbols):
            if code != _FUNCTION:
                spell = self._variable if code == _VARIABLE else self._indirect
                yield f"{self._reference(number)} = {spell(number, (*numbers, *_PADDING))}"
                continue
            name, is_declared = self._names[number], numbers[4]
            if is_declared and name.startswith("llvm."):
                continue
            form = _FORM(numbers if len(numbers) > 18 else (*numbers, *_PADDING))
            body = "" if is_declared else next(bodies)
            model = models.setdefault((form[:4], kept[form[4]], form[5:]), name)
            self.functions.append((name, model, self._comdat_names[numbers[14]]))
            if model is name or body or number in targets:
                before, after = self._function(form, kept[form[4]])
                if not is_declared:
                    after += f" {self._comdat(numbers[14], number)} {{\n{body}  unreachable\n}}"
                functions.append(f"{before}{self._reference(number)}{after}")
        yield from functions

    def _function(
        self, form: tuple[int, ...], groups: Sequence[tables.AttributeGroup]
    ) -> tuple[str, str]:
        """What comes before its name, and after."""
        type_, convention, is_declared, linkage, _, visibility, unnamed_addr, dll, space = form
        result, parameters = self._types.function(type_)
        clauses = f"{_UNNAMED_ADDRS[unnamed_addr]}addrspace({space})"
        for place, text, number in groups:
            if place == tables.FUNCTION:
                clauses += f" #{number}"
            elif place == tables.RESULT:
                result = f"{text} {result}"
            else:
                parameters[place - 1] += f" {text}"
        before = "declare " if is_declared else "define "
        before += _binding(linkage, visibility, dll) + (f"cc{convention} " if convention else "")
        return f"{before}{result} ", f"({', '.join(parameters)}) {clauses}".rstrip()

    def _variable(self, number: int, numbers: Sequence[int]) -> str:
        type_, flags, initializer, linkage, alignment, section = numbers[2:8]
        visibility, thread_model, unnamed_addr, _, dll, comdat = numbers[8:14]
        text = _binding(linkage, visibility, dll) if initializer or linkage else "external "
        if not (initializer or linkage):
            text += _VISIBILITIES[visibility] + _DLL_STORAGES[dll]
        text += _THREAD_MODELS[thread_model] + _UNNAMED_ADDRS[unnamed_addr]
        if flags >> 2:
            text += f"addrspace({flags >> 2}) "
        text += "constant " if flags & 1 else "global "
        if _LINKAGES[linkage] == "appending ":
            text += self._values.spell(initializer - 1)
            if section:
                name = string(self._other_records[_SECTION][section - 1])
                text += f", section {lexer.quote(name)}"
        else:
            text += self._types[type_] + (" undef" if initializer else "")
        if comdat:
            text += f", {self._comdat(comdat, number)}"
        return f"{text}, align {1 << min(alignment, 64) - 1}" if alignment else text

    def _indirect(self, number: int, numbers: Sequence[int]) -> str:
        code = self._symbols[number][0]
        type_, _space, target, linkage, visibility = numbers[2:7]
        dll, thread_model, unnamed_addr = numbers[7:10] if code == _ALIAS else (0, 0, 0)
        text = _binding(linkage, visibility, dll)
        text += _THREAD_MODELS[thread_model] + _UNNAMED_ADDRS[unnamed_addr]
        if target >= len(self._symbols):
            raise Unreadable("an alias points into a symbol")
        keyword = "alias" if code == _ALIAS else "ifunc"
        return f"{text}{keyword} {self._types[type_]}, {self._values.spell(target)}"

    def _metadata(self) -> Iterator[str]:
        if _METADATA not in self._blocks:
            return
        metadata = Metadata(self._blocks[_METADATA], self._values)
        if flags := metadata.named.get(_FLAGS):
            yield f"!{_FLAGS} = !{{{', '.join(map(metadata.spell, flags))}}}"
        if units := metadata.named.get(_COMPILE_UNITS):
            yield f"!{_COMPILE_UNITS} = !{{!{units[0]}}}"
            metadata.definitions[units[0]] = f"!{units[0]} = distinct !DICompileUnit()"
        yield from (text for _, text in sorted(metadata.definitions.items()))

    def _bodies(self) -> Iterator[str]:
        """Of each definition in turn, its assembly and the addresses of others' blocks."""
        defined = [
            number
            for number, (code, numbers) in enumerate(self._symbols)
            if code == _FUNCTION and not numbers[4]
        ]
        if not defined:
            return
        bodies = special_constants(self._module, self._blocks[BODY], len(defined))
        for function, constants in zip(defined, bodies, strict=True):
            lines = ""
            for code, numbers in constants:
                if code == tables.INLINE_ASSEMBLY:
                    dialect = "inteldialect " if numbers[1] & _INTEL_DIALECT else ""
                    assembly = lexer.quote(string(numbers[3 : 3 + numbers[2]]))
                    lines += f'  call void asm {dialect}{assembly}, ""()\n'
                elif numbers[1] != function:
                    lines += f"  ret ptr blockaddress({self._reference(numbers[1])}, %0)\n"
            yield lines


def outline(data: bytes) -> Outline:
    """Of a file with one module. Whatever this can't read raises `Unreadable`."""
    try:
        outliner = _Outliner(files.unwrapped(data))
        text = "\n".join(outliner.lines()) + "\n"
        return Outline(text, outliner.functions, outliner.comdats)
    except (LookupError, ValueError, OverflowError, RuntimeError, StopIteration, struct.error):
        # Damage shows as a number that is in no table, or a record that is too short.
        raise Unreadable("it is damaged, or has an unknown form") from None
