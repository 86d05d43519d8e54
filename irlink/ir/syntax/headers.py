"""What stands before a function's body, and the whole of a variable or an alias, as records.

Each record parses from text and prints back. `_replace` makes an edited copy.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from .attributes import NO_ATTRIBUTES, Attributes
from .cursor import Cursor, starts_type
from .lexer import quote, spell
from .types import VOID, FunctionType, Pointer, Type, with_typed_pointers

LOCAL_LINKAGES = frozenset(("private", "internal"))
LINKAGES = LOCAL_LINKAGES | {
    "external",
    "extern_weak",
    "available_externally",
    "linkonce",
    "linkonce_odr",
    "weak",
    "weak_odr",
    "common",
    "appending",
}
_UNNAMED_ADDR = ("unnamed_addr", "local_unnamed_addr")
_FUNCTION_CLAUSES = frozenset(
    ("section", "partition", "comdat", "gc", "prefix", "prologue", "personality")
)

# Metadata on a global or an instruction, as pairs such as ("!dbg", "!12").
Attachments = tuple[tuple[str, str], ...]


def words(*parts: object) -> str:
    """Join the parts that are not empty with spaces."""
    return " ".join(str(part) for part in parts if part)


class Binding(NamedTuple):
    """How a global takes part in linking."""

    linkage: str = "external"
    dso_local: bool = False
    visibility: str = ""
    dll_storage: str = ""
    thread_local: str = ""
    unnamed_addr: str = ""

    @property
    def is_local(self) -> bool:
        return self.linkage in LOCAL_LINKAGES

    def with_linkage(self, linkage: str) -> Binding:
        """Change the linkage, and drop what LLVM does not allow beside the new one."""
        if linkage in LOCAL_LINKAGES:
            return self._replace(linkage=linkage, dso_local=False, visibility="", dll_storage="")
        return self._replace(linkage=linkage)

    def prefix(self, spell_external: bool = False) -> str:
        linkage = self.linkage if spell_external or self.linkage != "external" else ""
        return words(linkage, self.dso_local and "dso_local", self.visibility, self.dll_storage)


def read_binding(cursor: Cursor) -> Binding:
    linkage = cursor.accept_any(LINKAGES) or "external"
    dso_local = cursor.accept_any(("dso_local", "dso_preemptable")) == "dso_local"
    visibility = cursor.accept_any(("default", "hidden", "protected")).replace("default", "")
    dll_storage = cursor.accept_any(("dllimport", "dllexport"))
    thread_local = cursor.accept_any(("thread_local",))
    if thread_local and cursor.accept("("):
        thread_local += f"({cursor.next()})"
        cursor.expect(")")
    unnamed_addr = cursor.accept_any(_UNNAMED_ADDR)
    return Binding(linkage, dso_local, visibility, dll_storage, thread_local, unnamed_addr)


def read_attachments(cursor: Cursor) -> Attachments:
    found = []
    while cursor.token[:1] == "!":
        found.append((cursor.next(), cursor.value()))
    return tuple(found)


def _read_comdat(cursor: Cursor, own_name: str) -> str:
    if not cursor.accept("("):
        return own_name
    name = cursor.name("$")
    cursor.expect(")")
    return name


def _spell_comdat(comdat: str | None, own_name: str) -> str:
    if comdat is None:
        return ""
    return "comdat" if comdat == own_name else f"comdat({spell('$', comdat)})"


def _spell_address_space(space: int | None) -> str:
    return "" if space is None else f"addrspace({space})"


class Parameter(NamedTuple):
    """A parameter, or an argument of a call. `value` is its text, as `%x`; "" if it has none."""

    type: Type
    attributes: Attributes = NO_ATTRIBUTES
    value: str = ""

    def __str__(self) -> str:
        return words(self.type, self.attributes, self.value)


def read_parameters(cursor: Cursor) -> tuple[tuple[Parameter, ...], bool]:
    """A bracketed list of parameters or arguments, and whether it ends in `...`."""
    cursor.expect("(")
    found: list[Parameter] = []
    variadic = False
    while not cursor.accept(")"):
        if found:
            cursor.expect(",")
        if cursor.accept("..."):
            variadic = True
        else:
            found.append(Parameter(cursor.type(), cursor.attributes(), cursor.until_comma()))
    return tuple(found), variadic


def spell_parameters(parameters: tuple[Parameter, ...], variadic: bool) -> str:
    return f"({', '.join([*map(str, parameters), *['...'] * variadic])})"


class FunctionHeader(NamedTuple):
    name: str
    result: Type = VOID
    parameters: tuple[Parameter, ...] = ()
    variadic: bool = False
    is_definition: bool = False
    binding: Binding = Binding()
    convention: str = ""
    result_attributes: Attributes = NO_ATTRIBUTES
    address_space: int | None = None
    attributes: Attributes = NO_ATTRIBUTES
    section: str | None = None
    partition: str | None = None
    comdat: str | None = None
    align: int = 0
    gc: str | None = None
    prefix: str = ""
    prologue: str = ""
    personality: str = ""
    metadata: Attachments = ()

    @property
    def value_type(self) -> FunctionType:
        return FunctionType(self.result, tuple(p.type for p in self.parameters), self.variadic)

    @classmethod
    def read(cls, cursor: Cursor) -> FunctionHeader:
        """Leaves the cursor at the brace that opens the body."""
        is_definition = cursor.next() == "define"
        metadata = read_attachments(cursor)
        binding = read_binding(cursor)
        convention = cursor.calling_convention()
        result_attributes = cursor.attributes()
        result = cursor.type()
        name = cursor.name("@")
        parameters, variadic = read_parameters(cursor)
        binding = binding._replace(unnamed_addr=cursor.accept_any(_UNNAMED_ADDR))
        address_space = cursor.address_space()
        attributes = cursor.attributes(stop=_FUNCTION_CLAUSES)
        section = cursor.string() if cursor.accept("section") else None
        partition = cursor.string() if cursor.accept("partition") else None
        comdat = _read_comdat(cursor, name) if cursor.accept("comdat") else None
        # With no clause before it, the alignment reads as one more attribute.
        align = attributes.value("align") or ""
        alignment = cursor.integer() if cursor.accept("align") else Cursor(align or "0").integer()
        gc = cursor.string() if cursor.accept("gc") else None
        prefix, prologue, personality = (
            f"{cursor.type()} {cursor.value()}" if cursor.accept(clause) else ""
            for clause in ("prefix", "prologue", "personality")
        )
        metadata += read_attachments(cursor)
        if cursor.token != ("{" if is_definition else ""):
            raise cursor.fail("'{'" if is_definition else "the end of the declaration")
        return cls(
            name,
            result,
            parameters,
            variadic,
            is_definition,
            binding,
            convention,
            result_attributes,
            address_space,
            attributes.without("align"),
            section,
            partition,
            comdat,
            alignment,
            gc,
            prefix,
            prologue,
            personality,
            metadata,
        )

    def with_typed_pointers(self) -> FunctionHeader:
        """With `i8*` for each `ptr`, which an intrinsic has in its name too."""
        name = self.name
        if name.startswith("llvm."):
            name = re.sub(r"\.p\d+(?=\.|\Z)", r"\g<0>i8", name)
        parameters = (p._replace(type=with_typed_pointers(p.type)) for p in self.parameters)
        result = with_typed_pointers(self.result)
        return self._replace(name=name, result=result, parameters=tuple(parameters))

    def declaration(self) -> FunctionHeader:
        """The header that declares this function."""
        linkage = "extern_weak" if self.binding.linkage == "extern_weak" else "external"
        return self._replace(
            is_definition=False,
            binding=self.binding.with_linkage(linkage),
            parameters=tuple(p._replace(value="") for p in self.parameters),
            comdat=None,
            prefix="",
            prologue="",
            personality="",
            metadata=(),
        )

    def __str__(self) -> str:
        metadata = words(*(word for pair in self.metadata for word in pair))
        return words(
            "define" if self.is_definition else words("declare", metadata),
            self.binding.prefix(),
            self.convention,
            self.result_attributes,
            self.result,
            spell("@", self.name) + spell_parameters(self.parameters, self.variadic),
            self.binding.unnamed_addr,
            _spell_address_space(self.address_space),
            self.attributes,
            self.section is not None and f"section {quote(self.section)}",
            self.partition is not None and f"partition {quote(self.partition)}",
            _spell_comdat(self.comdat, self.name),
            self.align and f"align {self.align}",
            self.gc is not None and f"gc {quote(self.gc)}",
            self.prefix and f"prefix {self.prefix}",
            self.prologue and f"prologue {self.prologue}",
            self.personality and f"personality {self.personality}",
            self.is_definition and metadata,
        )


class VariableHeader(NamedTuple):
    name: str
    value_type: Type
    initializer: str = ""
    is_constant: bool = False
    binding: Binding = Binding()
    address_space: int | None = None
    externally_initialized: bool = False
    section: str | None = None
    comdat: str | None = None
    align: int = 0
    clauses: tuple[str, ...] = ()  # partition, code model and sanitizer marks, as spelled
    metadata: Attachments = ()
    attributes: Attributes = NO_ATTRIBUTES

    @property
    def is_definition(self) -> bool:
        return bool(self.initializer)

    @classmethod
    def read(cls, cursor: Cursor) -> VariableHeader:
        name = cursor.name("@")
        cursor.expect("=")
        is_declaration = cursor.token in ("external", "extern_weak")
        binding = read_binding(cursor)
        address_space = cursor.address_space()
        externally_initialized = cursor.accept("externally_initialized")
        keyword = cursor.accept_any(("global", "constant"))
        if not keyword:
            raise cursor.fail("'global' or 'constant'")
        value_type = cursor.type()
        initializer = "" if is_declaration else cursor.value()
        section = comdat = None
        align = 0
        clauses = []
        metadata: Attachments = ()
        while cursor.accept(","):
            if cursor.token[:1] == "!":
                metadata += read_attachments(cursor)
            elif cursor.accept("section"):
                section = cursor.string()
            elif cursor.accept("comdat"):
                comdat = _read_comdat(cursor, name)
            elif cursor.accept("align"):
                align = cursor.integer()
            else:
                word = cursor.next()
                clauses.append(words(word, word in ("partition", "code_model") and cursor.next()))
        attributes = cursor.attributes()
        if cursor.token:
            raise cursor.fail("the end of the variable")
        return cls(
            name,
            value_type,
            initializer,
            keyword == "constant",
            binding,
            address_space,
            externally_initialized,
            section,
            comdat,
            align,
            tuple(clauses),
            metadata,
            attributes,
        )

    def declaration(self) -> VariableHeader:
        """The header that declares this variable."""
        linkage = "extern_weak" if self.binding.linkage == "extern_weak" else "external"
        binding = self.binding.with_linkage(linkage)
        return self._replace(initializer="", binding=binding, comdat=None, metadata=())

    def __str__(self) -> str:
        first = words(
            f"{spell('@', self.name)} =",
            self.binding.prefix(spell_external=not self.initializer),
            self.binding.thread_local,
            self.binding.unnamed_addr,
            _spell_address_space(self.address_space),
            self.externally_initialized and "externally_initialized",
            "constant" if self.is_constant else "global",
            self.value_type,
            self.initializer,
        )
        clauses = (
            "" if self.section is None else f"section {quote(self.section)}",
            *self.clauses,
            _spell_comdat(self.comdat, self.name),
            f"align {self.align}" if self.align else "",
            *(words(*pair) for pair in self.metadata),
        )
        return words(", ".join([first, *filter(None, clauses)]), self.attributes)


class AliasHeader(NamedTuple):
    """An alias or an ifunc. `target` is the aliasee or the resolver, without its type."""

    name: str
    value_type: Type
    target: str
    target_type: Type | None = None  # LLVM leaves it out before a constant expression
    keyword: str = "alias"
    binding: Binding = Binding()
    clauses: str = ""

    @property
    def is_definition(self) -> bool:
        return True

    @property
    def comdat(self) -> None:
        return None

    @property
    def address_space(self) -> int | None:
        type_ = self.target_type
        if type_ is None:
            cursor = Cursor(self.target)
            while cursor.token and cursor.next() != "(":
                pass
            if "inrange" in self.target[: cursor.start]:  # that bracket was its own
                while cursor.token and cursor.next() != "(":
                    pass
            type_ = cursor.type()
            if self.target.startswith("getelementptr"):
                cursor.expect(",")
                type_ = cursor.type()
            else:
                cursor.value()
                cursor.expect("to")
                type_ = cursor.type()
        return (type_.address_space or None) if isinstance(type_, Pointer) else None

    @classmethod
    def read(cls, cursor: Cursor) -> AliasHeader:
        name = cursor.name("@")
        cursor.expect("=")
        binding = read_binding(cursor)
        keyword = cursor.next()
        value_type = cursor.type()
        cursor.expect(",")
        target_type = cursor.type() if starts_type(cursor.token) else None
        target = cursor.value()
        clauses = cursor.text[cursor.start :]
        return cls(name, value_type, target, target_type, keyword, binding, clauses)

    def declaration(self) -> FunctionHeader | VariableHeader:
        """The header that declares this symbol, as a function or a variable by its type."""
        binding, type_ = self.binding.with_linkage("external"), self.value_type
        if not isinstance(type_, FunctionType):
            return VariableHeader(
                self.name, type_, binding=binding, address_space=self.address_space
            )
        return FunctionHeader(
            self.name,
            type_.result,
            tuple(map(Parameter, type_.parameters)),
            type_.variadic,
            binding=binding,
            address_space=self.address_space,
        )

    def __str__(self) -> str:
        head = words(self.binding.prefix(), self.binding.thread_local, self.binding.unnamed_addr)
        head = words(spell("@", self.name), "=", head, self.keyword, self.value_type)
        return f"{head}, {words(self.target_type, self.target)}{self.clauses}"


Header = FunctionHeader | VariableHeader | AliasHeader


def read_header(text: str) -> Header:
    """The header of the function, variable, alias or ifunc that `text` starts with."""
    cursor = Cursor(text)
    if cursor.token in ("define", "declare"):
        return FunctionHeader.read(cursor)
    cursor.next()
    cursor.next()
    read_binding(cursor)
    kind = AliasHeader if cursor.token in ("alias", "ifunc") else VariableHeader
    return kind.read(Cursor(text))
