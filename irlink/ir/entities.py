"""The globals of a module: functions, variables and aliases."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from irlink.ir.syntax.attributes import Attributes
from irlink.ir.syntax.calls import CALL_OPCODES
from irlink.ir.syntax.cursor import Cursor
from irlink.ir.syntax.headers import (
    LINKAGES,
    AliasHeader,
    Binding,
    FunctionHeader,
    Parameter,
    VariableHeader,
)
from irlink.ir.syntax.lexer import referenced_names, spell
from irlink.support.diagnostics import Error, error

from .block import Block
from .body import Body, is_number
from .cloning import clone_function
from .control_flow import reachable, remove_blocks, split_edge
from .instruction import Instruction
from .items import Item
from .syntax import lexer
from .syntax.instructions import OPCODES
from .syntax.types import Pointer
from .value import Argument, Local, Value

HeaderT = TypeVar("HeaderT", FunctionHeader, VariableHeader, AliasHeader)


class Global(Item, Value, Generic[HeaderT]):
    """A function, variable, alias or ifunc. As a value it is its address."""

    _header: HeaderT | None = None
    _references: tuple[int, frozenset[str]] | None = None  # with the revision that they are for

    def _forget(self) -> None:
        self._header = None

    def _read_header(self, cursor: Cursor) -> HeaderT:
        raise NotImplementedError

    @property
    def header(self) -> HeaderT:
        if self._header is None:
            self._header = self._read(self._read_header)
        return self._header

    def update(self, **changes: Any) -> None:
        """Change fields of the header, other than the name. With no change the text stays."""
        header = self.header._replace(**changes)
        if header != self.header:
            self._rewrite(header)

    def _rewrite(self, header: HeaderT) -> None:
        self.text = str(header)

    @property
    def reference(self) -> str:
        """How other code names this global, such as `@f`."""
        return spell("@", self.name)

    def __str__(self) -> str:
        return self.reference

    @property
    def type(self) -> Pointer:
        header = self.header
        return self.module.pointer_to(header.value_type, header.address_space or 0)

    @property
    def users(self) -> list[Instruction]:
        """Also those that name it inside a constant. `module.users` has other globals too."""
        found = []
        for function in self.module.users(self.name):
            if isinstance(function, Function):
                mentioning = (i for i in function.instructions() if "@" in i.text)
                found += [i for i in mentioning if self.name in _globals_used_by(i)]
        return found

    def replace_all_uses_with(self, value: Value) -> None:
        """Also in constants, initialisers and metadata. `value` must be a global or a constant."""
        if isinstance(value, Local):
            raise Error(error(f"'{value}' is local, so it can't stand for '{self}'", self.location))
        self.module.check_same_type(self.type, value, self)
        if value is not self:
            for user in self.module.users(self.name):
                user.replace_references({self.name: str(value)}, in_own_name=False)

    def replace_references(self, replacements: Mapping[str, str], in_own_name: bool) -> None:
        self.text = _with_references_replaced(self.text, replacements, in_own_name)

    @property
    def binding(self) -> Binding:
        return self.header.binding

    @property
    def linkage(self) -> str:
        return self.binding.linkage

    @linkage.setter
    def linkage(self, linkage: str) -> None:
        if linkage not in LINKAGES:
            hint = f"those are {', '.join(sorted(LINKAGES))}"
            raise Error(error(f"'{linkage}' is no linkage", self.location, hint))
        self.update(binding=self.binding.with_linkage(linkage))

    @property
    def is_definition(self) -> bool:
        return self.header.is_definition

    @property
    def references(self) -> frozenset[str]:
        """The names of the globals that its text mentions, its own included."""
        if self._references is None or self._references[0] != self.revision:
            self._references = (self.revision, frozenset(referenced_names(self.text)))
        return self._references[1]


class Variable(Global[VariableHeader]):
    @property
    def initializer(self) -> Value | None:
        header = self.header
        if not header.initializer:
            return None
        return self.module.constant(header.value_type, header.initializer)

    @initializer.setter
    def initializer(self, value: Value | float) -> None:
        if isinstance(value, (int, float)):
            value = self.module.number(value, self.header.value_type, self)
        self.module.check_same_type(self.header.value_type, value, self)
        self.update(initializer=str(value))

    def _read_header(self, cursor: Cursor) -> VariableHeader:
        return VariableHeader.read(cursor)


class Alias(Global[AliasHeader]):
    """An alias or an ifunc; `header.keyword` says which."""

    def _read_header(self, cursor: Cursor) -> AliasHeader:
        return AliasHeader.read(cursor)

    @property
    def target(self) -> Value:
        """The aliasee, or an ifunc's resolver."""
        return self.module.constant(self.header.target_type or self.type, self.header.target)


class Function(Global[FunctionHeader]):
    flow_revision = 0  # goes up at each edit that may change its blocks or their edges
    _body: Body | None = None
    _arguments: list[Argument] | None = None
    _head: str | None = None  # the header's text with the opening brace, once it has been edited
    _printed = (0, "")  # the text, and the revision that it is for

    def _forget(self) -> None:
        self.disown()
        self.flow_revision += 1
        self._header = self._body = self._arguments = self._head = None

    def disown(self) -> None:
        """Make the handles of its arguments, blocks and instructions refuse edits."""
        for argument in self._arguments or ():
            argument._is_removed = True
        if self._body is not None:
            self._body.disown()

    def _read_header(self, cursor: Cursor) -> FunctionHeader:
        header = FunctionHeader.read(cursor)
        self.body_start = cursor.start + 1  # in its text as that was read
        return header

    @property
    def text(self) -> str:
        """Assigning to it ends the life of the handles into the old body."""
        if self._body is None:
            return self._head + self._text[self.body_start :] if self._head else self._text
        if self._printed[0] != self.revision:
            self._printed = (self.revision, self._print(self._body))
        return self._printed[1]

    @text.setter
    def text(self, text: str) -> None:
        self.note_edit(changes_uses=True)
        self._text = text
        self._forget()

    def _print(self, body: Body) -> str:
        numbers, text = body.printed()
        if not any(argument._written in numbers for argument in self.arguments):
            return (self._head or self._text[: self.body_start]) + text
        parameters = tuple(
            p._replace(value=numbers.get(p.value, p.value)) for p in self.header.parameters
        )
        return f"{self.header._replace(parameters=parameters)} {{{text}"

    def _rewrite(self, header: FunctionHeader) -> None:
        if not header.is_definition:
            self.text = str(header)
            return
        old = self.header.parameters
        is_renaming = [p.value for p in old] != [p.value for p in header.parameters]
        are_all_named = all(p.value[1:2].isalpha() for p in (*old, *header.parameters))
        if is_renaming and self.is_definition and (self._body or not are_all_named):
            self.body.before_new_arguments()
        self.note_edit()
        self._header, self._head = header, f"{header} {{"
        if self._arguments is not None and old != header.parameters:
            self._follow_parameters(self._arguments, header.parameters)

    def _follow_parameters(self, old: list[Argument], parameters: tuple[Parameter, ...]) -> None:
        """An argument stays with its name or, if it has none, with its place."""
        known: dict[str | int, Argument] = {a._written or a.index: a for a in old}
        self._arguments = []
        for index, parameter in enumerate(parameters):
            argument = known.pop(parameter.value or index, None) or Argument(self, index, parameter)
            argument.index, argument.parameter = index, parameter
            self._arguments.append(argument)
        for argument in known.values():
            argument._is_removed = True

    def replace_references(self, replacements: Mapping[str, str], in_own_name: bool) -> None:
        if self._body is None and self._arguments is None:
            super().replace_references(replacements, in_own_name)
            return
        # Piece by piece, so that handles into the body stay good.
        head = self._head or self._text[: self.body_start]
        if self.is_definition:
            for instruction in self.instructions():
                if "@" in instruction.text:
                    instruction.text = lexer.replace_references(instruction.text, replacements)
        head = _with_references_replaced(head, replacements, in_own_name)
        self.note_edit(changes_uses=True)
        self._header = FunctionHeader.read(Cursor(head))
        if self.is_definition:
            self._head = head
        else:
            self._text = head

    def replace_all_uses_with(self, value: Value) -> None:
        """As for `call.callee`, a function must fit each call, which takes its convention."""
        if isinstance(value, Function) and value is not self:
            calls = [user for user in self.users if user.is_call and user.callee is self]
            for call in calls:
                call.check_callee(value)
            for call in calls:
                call.callee = value
        super().replace_all_uses_with(value)

    @property
    def type(self) -> Pointer:
        space = self.header.address_space
        default = self.module.layout.address_spaces["P"]
        return self.module.pointer_to(self.header.value_type, default if space is None else space)

    @property
    def is_definition(self) -> bool:
        return self._text.startswith("define")

    @property
    def attributes(self) -> Attributes:
        """The function's attributes, with its groups expanded."""
        return self.module.expand(self.header.attributes)

    def add_attributes(self, *spellings: str) -> None:
        """Add attributes, or change their values. A group that others may share is not edited."""
        present = self.attributes
        if not all(spelling in present for spelling in spellings):
            self.set_attributes(present.adding(*spellings))

    def remove_attributes(self, *keys: str) -> None:
        if any(map(self.attributes.has, keys)):
            self.set_attributes(self.attributes.without(*keys))

    def set_attributes(self, attributes: Attributes) -> None:
        self.update(attributes=self.module.group(attributes))

    @property
    def arguments(self) -> list[Argument]:
        if self._arguments is None:
            parameters = enumerate(self.header.parameters)
            self._arguments = [Argument(self, index, parameter) for index, parameter in parameters]
        return self._arguments

    @property
    def body(self) -> Body:
        """The tables behind its blocks and instructions, which are parsed now if need be."""
        if self._body is None:
            if not self.header.is_definition:
                raise Error(error(f"'{self.name}' is only declared", self.location))
            self._printed = (self.revision, self.text)
            self._body = self._read(lambda _: Body(self, self._text, self.body_start))
        return self._body

    @property
    def blocks(self) -> list[Block]:
        """The entry block comes first. Empty for a declaration."""
        return self.body.blocks if self.is_definition else []

    def instructions(self, *opcodes: str) -> list[Instruction]:
        """A new list of all the instructions, or of those with one of these opcodes."""
        for opcode in opcodes:
            _check_opcode(opcode)
        if not self.is_definition:
            return []
        if not opcodes:
            return list(self.body.instructions())
        if self._body is None and not any(opcode in self._text for opcode in opcodes):
            return []
        return [found for found in self.body.instructions() if found.opcode in opcodes]

    def fresh_local(self, wanted: str = "") -> str:
        """A spelling such as `%wanted` or `%wanted.1` that no local has, for hand-written text."""
        return self.body.fresh_local(wanted)

    def spelling_of(self, value: Value) -> str:
        """How an instruction of this function writes `value`, if it may use it."""
        if isinstance(value, Local):
            value._check_present()
            if value.function is not self:
                raise value._refusal(f"{value!r} is not in the function '{self.name}'")
            if isinstance(value, Instruction) and not value.has_result:
                raise value._refusal(f"this '{value.opcode}' makes no value")
        elif isinstance(value, Global) and (value.is_removed or value.module is not self.module):
            raise Error(error(f"'{value}' is not in the module of '{self.name}'", value.location))
        return str(value)

    def name_values(self) -> None:
        """Give each numbered local a name, as code needs that is to be copied as text."""
        for local in list(self.body.locals()):
            if not local.name and (not isinstance(local, Instruction) or local.has_result):
                local.name = f"v{str(local)[1:]}" if is_number(str(local)) else "v"

    def add_block(self, name: str = "", after: Block | None = None) -> Block:
        """An empty block, which needs a terminator. By default it comes last."""
        block = Block(self, self.fresh_local(name or "block"), "\n\n")
        block.offset = after.offset if after else 0
        with self.body.adding(block):
            index = self.body.index(after) + 1 if after else len(self.blocks)
            list.insert(self.blocks, index, block)
        return block

    def split_edge(self, source: Block, target: Block, name: str = "") -> Block:
        """Put a new block on the way from `source` to `target`, and return it. Phis follow."""
        return split_edge(source, target, name)

    def remove_unreachable_blocks(self) -> None:
        live = set(reachable(self.blocks[0]))
        remove_blocks(self, [block for block in self.blocks if block not in live])

    def calls(self, *callees: str | Symbol) -> list[Instruction]:
        """A new list of each `call`, `invoke` and `callbr`, or the direct ones of these globals."""
        names = set(map(self.module.name_of, callees))
        if not names:
            return self.instructions(*CALL_OPCODES)
        if not self.is_definition or self.references.isdisjoint(names):
            return []
        return [
            each
            for each in self.instructions(*CALL_OPCODES)
            if not referenced_names(each.text).isdisjoint(names) and each.call.callee_name in names
        ]

    def clone(self, name: str = "") -> Function:
        """Add an internal copy, with debug info of its own. A name that is taken gets a suffix."""
        return clone_function(self, name)


def is_opcode(word: str) -> bool:
    return word in OPCODES or word.startswith("#dbg_")


def _check_opcode(opcode: str) -> None:
    """A search for a misspelt one would find nothing, and look like a result."""
    if not isinstance(opcode, str):
        raise TypeError(f"give each opcode as a string of its own, and not {opcode!r}")
    if not is_opcode(opcode):
        import difflib

        near = difflib.get_close_matches(opcode.lower(), OPCODES, 1)
        raise Error(
            error(f"'{opcode}' is no opcode", None, *(f"did you mean '{n}'?" for n in near))
        )


def _globals_used_by(instruction: Instruction) -> set[str]:
    if not instruction.is_debug_record and "metadata" not in instruction.text:
        return referenced_names(instruction.text)
    operands = (o for o in instruction.operation.operands if str(o.type) != "metadata")
    return {name for operand in operands for name in referenced_names(operand.text)}


def _with_references_replaced(text: str, replacements: Mapping[str, str], in_own_name: bool) -> str:
    start = 0 if in_own_name else next(lexer.reference_spans(text, "@"))[1]
    return text[:start] + lexer.replace_references(text[start:], replacements)


Symbol = Function | Variable | Alias
