"""Compares what two inputs take a symbol to be: code or data, where it lives, and how large."""

from __future__ import annotations

from irlink.abi.signatures import Reader
from irlink.ir.data_layout import Unsized
from irlink.ir.syntax.cursor import elements, parse_type, strip_casts, typed_value
from irlink.ir.syntax.headers import AliasHeader
from irlink.ir.syntax.types import Array, FunctionType, Struct
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.inputs.signature_readers import Readers
from irlink.linker.resolution.resolve import Copy, aliasee


def _offset(reader: Reader, address: str) -> int:
    """How far a constant address lies into its global. What can't be worked out counts as 0."""
    address = strip_casts(address)
    if not address.startswith("getelementptr"):
        return 0
    first, base, *indices = elements(address)
    type_, layout = reader.resolve(Array(0, parse_type(first))), reader.layout
    offset = _offset(reader, typed_value(base)[1])
    try:
        for index in (int(each.split()[-1]) for each in indices):
            if isinstance(type_, Struct):
                offset += layout.offsets(type_)[index]
                type_ = reader.resolve(type_.fields[index])
            elif isinstance(type_, Array):
                offset += layout.size(type_.element) * index
                type_ = reader.resolve(type_.element)
    except (ValueError, Unsized):
        return 0
    return offset


def _alias_offset(readers: Readers, unit: InputModule, name: str) -> int:
    """How far a symbol lies into its base object. Each link of a chain is worked out once."""
    known = readers.alias_offsets
    chain = []
    while unit.base_object(name) != name and (unit, name) not in known:
        known[unit, name] = 0  # for a cycle, which LLVM will refuse
        chain.append(name)
        name = unit.summary.indirect[name][0]
    offset = known.get((unit, name), 0)
    for alias in reversed(chain):
        header = unit.header(unit.symbols[alias])
        assert isinstance(header, AliasHeader)
        offset = known[unit, alias] = offset + _offset(readers[unit], header.target)
    return offset


def _room(readers: Readers, truth: Copy, target: Copy) -> int:
    """The bytes from the symbol's address to the end of the variable; negative if unknown."""
    size = readers[target.unit].size(target.unit.header(target.symbol).value_type)
    return size - _alias_offset(readers, truth.unit, truth.symbol.name)


def storage_fault(readers: Readers, claim: Copy, truth: Copy, target: Copy) -> str | None:
    """`truth` is the copy that stands for the name, and `target` what it points at."""
    if claim == truth:
        return None
    ours = claim.unit.header(claim.symbol)
    own_base = claim.unit.header(aliasee(*claim))
    theirs = target.unit.header(target.symbol)
    we_call, they_run = (isinstance(h.value_type, FunctionType) for h in (own_base, theirs))
    if we_call != they_run:
        nouns = ("a function", "a variable") if we_call else ("a variable", "a function")
        return "it is {} here, but {} there".format(*nouns)
    spaces = (claim.symbol.shape.address_space, truth.symbol.shape.address_space)
    if spaces[0] != spaces[1]:
        return "it is in address space {} here, but in address space {} there".format(*spaces)
    if we_call:
        return None
    if bool(own_base.binding.thread_local) != bool(theirs.binding.thread_local):
        where = "here, but not there" if own_base.binding.thread_local else "there, but not here"
        return f"it is thread-local {where}"
    size = readers[claim.unit].size(ours.value_type)
    if theirs.is_definition and size > (room := _room(readers, truth, target)) >= 0:
        return f"it is '{ours.value_type}' ({size} bytes) here, but has only {room} bytes there"
    return None
