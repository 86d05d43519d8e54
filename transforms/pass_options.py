"""Reads what a pipeline gives a pass between `<` and `>`, by the types of the pass's fields."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import re
import sys
from collections import abc
from collections.abc import Sequence
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from irlink.support.diagnostics import Error, error

# The type that is made for each annotation of an option that may be repeated.
_COLLECTIONS: dict[Any, type] = {
    tuple: tuple,
    list: list,
    set: set,
    frozenset: frozenset,
    abc.Sequence: tuple,
    abc.Collection: tuple,
    abc.Iterable: tuple,
    abc.Set: frozenset,
}
_WORDS = {int: "a whole number", float: "a number", re.Pattern: "a regular expression"}


def _alternatives(kind: Any) -> list[Any]:
    """The members of a union. Any text is a `str`, so that is tried after all but `None`."""
    if get_origin(kind) in (Union, UnionType):
        return sorted(get_args(kind), key=lambda member: (member is NoneType, member is str))
    return [kind.__supertype__ if hasattr(kind, "__supertype__") else kind]  # a NewType


def _spelled(value: object) -> str:
    if isinstance(value, enum.Enum):
        is_word = isinstance(value.value, str)
        return value.value if is_word else value.name.lower().replace("_", "-")
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _choices(kind: Any) -> dict[str, object]:
    """The values of a type that has only a few, by their spellings."""
    if isinstance(kind, enum.EnumType):
        values: Sequence[object] = list(kind)
    elif get_origin(kind) is Literal:
        values = get_args(kind)
    else:
        values = {bool: (True, False), NoneType: (None,)}.get(kind, ())
    return {_spelled(value): value for value in values}


def _converted(text: str, kind: Any) -> object:
    """Raises `ValueError`, or what else the type's constructor does, if `text` is no such value."""
    if choices := _choices(kind):
        if isinstance(kind, enum.EnumType):
            members: dict[str, Any] = dict(kind.__members__)
            choices = {str(member.value): member for member in members.values()} | members | choices
        return choices[text]
    kind = get_origin(kind) or kind
    if kind is int:
        return int(text, 0 if text.lstrip("+-")[1:2].isalpha() else 10)
    if kind is bytes:
        return text.encode(errors="surrogateescape")
    if kind is re.Pattern:
        return re.compile(text)
    return text if kind in (Any, object) else kind(text)


def _described(kind: Any) -> str:
    choices = [f"'{spelling}'" for spelling in _choices(kind)]
    kind = get_origin(kind) or kind
    return " or ".join(choices) or _WORDS.get(kind) or f"a {getattr(kind, '__name__', kind)}"


def _type_of(owner: type, field: dataclasses.Field[Any]) -> Any:
    """Each is resolved alone, since another field's may be imported only for a type checker."""
    home = next(base for base in owner.__mro__ if field.name in inspect.get_annotations(base))
    annotated = SimpleNamespace(__annotations__={field.name: field.type})
    names = getattr(sys.modules.get(home.__module__), "__dict__", {})
    try:
        return get_type_hints(annotated, names, dict(vars(home)) | names)[field.name]
    except NameError:
        return Any if field.default in (None, dataclasses.MISSING) else type(field.default)


class Option(NamedTuple):
    owner: str
    field: dataclasses.Field[Any]
    kind: Any

    @property
    def name(self) -> str:
        return self.field.name.replace("_", "-")

    @property
    def is_flag(self) -> bool:
        return bool in _alternatives(self.kind)

    @property
    def is_required(self) -> bool:
        return self.field.default is self.field.default_factory is dataclasses.MISSING

    def usage(self) -> str:
        if self.is_flag:
            return f"no-{self.name}" if self.field.default is True else self.name
        return f"{self.name}={'|'.join(_choices(self.kind)) or '...'}"

    def _refusal(self, reason: str) -> Error:
        return Error(f"the option '{self.name}' of the pass '{self.owner}' {reason}")

    def _one(self, text: str, kind: Any) -> object:
        for member in _alternatives(kind):
            try:
                return _converted(text, member)
            except (ValueError, TypeError, LookupError, ArithmeticError, re.error):
                continue
        wanted = " or ".join(map(_described, _alternatives(kind)))
        raise self._refusal(f"must be {wanted}, not '{text}'")

    def value(self, texts: Sequence[str]) -> object:
        """A collection takes every text that was given. Otherwise the last counts, as in LLVM."""
        kind = _alternatives(self.kind)[0]
        collection = _COLLECTIONS.get(get_origin(kind) or kind)
        if collection is None:
            return [self._one(text, self.kind) for text in texts][-1]
        members = get_args(kind) or (str, ...)
        if get_origin(kind) is not tuple or members[-1] is ...:
            members = (members[0],) * len(texts)
        if len(members) != len(texts):
            raise self._refusal(f"must be given {len(members)} times")
        return collection(map(self._one, texts, members))


def options_of(kind: Any) -> dict[str, Option]:
    """The options of a class of pass, by their names in a pipeline."""
    fields = (field for field in dataclasses.fields(kind) if field.init)
    options = (Option(kind.name, field, _type_of(kind, field)) for field in fields)
    return {option.name: option for option in options}


def field_values(kind: Any, parameters: Sequence[str]) -> dict[str, object]:
    """The arguments that make a pass of this class with these parameters."""
    options = options_of(kind)
    texts: dict[str, list[str]] = {}
    for parameter in parameters:
        name, has_value, text = map(str.strip, parameter.partition("="))
        name = name.replace("_", "-")
        if not has_value:
            is_negated = name not in options and name.startswith("no-")
            name, text = (name.removeprefix("no-"), "false") if is_negated else (name, "true")
        if name not in options:
            message = f"the pass '{kind.name}' has no option '{parameter}'; it is {kind.usage()}"
            if "__dataclass_fields__" in vars(kind):
                raise Error(message)
            raise Error(error(message, None, "options need @dataclass(frozen=True) on the class"))
        if not (has_value or options[name].is_flag):
            raise options[name]._refusal(f"needs a value: {options[name].usage()}")
        texts.setdefault(name, []).append(text)
    for name, option in options.items():
        if option.is_required and name not in texts:
            raise Error(f"the pass '{kind.name}' needs the option '{name}'; it is {kind.usage()}")
    return {options[name].field.name: options[name].value(given) for name, given in texts.items()}
