"""Gives each pointer of a module a type, one entity after another."""

from __future__ import annotations

from irlink.ir.entities import Alias, Function, Variable
from irlink.ir.items import Item, MetadataBlock, NamedMetadata
from irlink.ir.metadata import node_spans
from irlink.ir.module import Module
from irlink.ir.syntax.dialect import as_byte_pointers
from irlink.ir.syntax.headers import Attachments, FunctionHeader
from irlink.ir.syntax.spans import joined, patched
from irlink.ir.syntax.types import FunctionType, Pointer, Type
from irlink.support.demangle import describe
from irlink.support.diagnostics import Error, Location, error

from . import intrinsics
from .bodies import Body, NoPlaceForCast, Shapes
from .constants import Constants
from .instructions import Instructions
from .known import KnownTypes
from .scope import Scope, pointing_at


def with_typed_pointers(text: str, masked: str, known: KnownTypes, name: str) -> str:
    """Valid IR with opaque pointers, or with both kinds, as IR that has only typed ones."""
    module = Module(as_byte_pointers(text, masked), name)
    module.typed_pointers = True
    return _Converter(module, known).text()


def _with_signature(header: FunctionHeader, signature: Type) -> FunctionHeader:
    assert isinstance(signature, FunctionType)
    pairs = zip(header.parameters, signature.parameters, strict=True)
    parameters = tuple(parameter._replace(type=type_) for parameter, type_ in pairs)
    return header._replace(result=signature.result, parameters=parameters)


class _Converter:
    def __init__(self, module: Module, known: KnownTypes) -> None:
        self._module = module
        self._scope = Scope(module, known)
        self._constants = Constants(self._scope)
        self._instructions = Instructions(self._scope, self._constants)
        self._shapes = Shapes(self._scope, self._instructions)

    def text(self) -> str:
        """The entities keep their old text meanwhile, since the scope reads it."""
        texts = {item: self._entity(item) for item in self._module.items}
        declared: set[str] = set()
        for function in self._module.functions:
            if function.name.startswith("llvm.") and not function.is_definition:
                texts[function] = self._overloads(function, declared)
        return joined([item.leading + text for item, text in texts.items() if text]) + "\n"

    def _entity(self, item: Item) -> str:
        if isinstance(item, Function):
            return self._function(item)
        if isinstance(item, Variable):
            return self._variable(item)
        if isinstance(item, Alias):
            return self._alias(item)
        if isinstance(item, MetadataBlock) and "@" in item.text:
            nodes = ((start, end) for _, start, end in node_spans(item.text))
            convert = self._constants.in_metadata
            return patched(item.text, [(a, b, convert(item.text[a:b])) for a, b in nodes])
        if isinstance(item, NamedMetadata):
            return self._constants.in_metadata(item.text)
        return item.text

    def _attachments(self, attachments: Attachments) -> Attachments:
        return tuple((kind, self._constants.in_metadata(node)) for kind, node in attachments)

    def _variable(self, variable: Variable) -> str:
        old, type_ = variable.header, self._scope.value_type(variable.name)
        header = old._replace(
            value_type=type_,
            initializer=old.initializer and self._constants.as_type(type_, old.initializer),
            metadata=self._attachments(old.metadata),
        )
        return variable.text if header == old else str(header)

    def _alias(self, alias: Alias) -> str:
        old, type_ = alias.header, self._scope.value_type(alias.name)
        target: Type = Pointer(old.address_space or 0, type_)
        if old.keyword == "ifunc":
            target = pointing_at(FunctionType(target, ()), target)
        text = self._constants.as_type(target, old.target)
        header = old._replace(value_type=type_, target=text, target_type=target)
        return alias.text if header == old else str(header)

    def _function(self, function: Function) -> str:
        old, text = function.header, function.text
        header = _with_signature(old, self._scope.value_type(function.name))._replace(
            prefix=old.prefix and self._constants.typed_value(old.prefix),
            prologue=old.prologue and self._constants.typed_value(old.prologue),
            personality=old.personality and self._constants.typed_value(old.personality),
            metadata=self._attachments(old.metadata),
        )
        if not old.is_definition:
            return text if header == old else str(header)
        start = function.body_start
        try:
            body = str(Body(self._shapes, header, text[start:-1]))
        except NoPlaceForCast as edge:
            self._split_edge(function, *edge.args)
            return self._function(function)
        return f"{text[:start] if header == old else f'{header} {{'}{body}}}"

    def _split_edge(self, function: Function, source: str, target: str) -> None:
        blocks = {str(block): block for block in function.blocks}
        if blocks[source].terminator.opcode == "catchswitch":
            message = f"{describe(function.name)} has a phi that LLVM 14 would need a cast for"
            reason = f"it takes a pointer from '{source}', where 'catchswitch' leaves no room"
            raise Error(error(message, Location(self._module.name), reason))
        function.split_edge(blocks[source], blocks[target])
        function.text = function.text  # so that `body_start` counts in the new text

    def _overloads(self, function: Function, declared: set[str]) -> str:
        """A declaration for each form in which an intrinsic is called."""
        own = self._scope.value_type(function.name)
        assert isinstance(own, FunctionType)
        own = intrinsics.typed_signature(function.name, own)
        unused = {intrinsics.typed_name(function.name, own): own}
        lines = []
        for name, signature in self._instructions.overloads.get(function.name, unused).items():
            if name not in declared:
                declared.add(name)
                lines.append(str(_with_signature(function.header, signature)._replace(name=name)))
        return "\n".join(lines)
