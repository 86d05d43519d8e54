"""What an operand can be: a local of a function, a global or a constant."""

from __future__ import annotations

from typing import TYPE_CHECKING

from irlink.support.diagnostics import Error, Location, error

from .syntax import lexer
from .syntax.attributes import Attributes
from .syntax.headers import Parameter
from .syntax.types import Type

if TYPE_CHECKING:
    from .entities import Function
    from .instruction import Instruction


class Value:
    """Anything that an instruction can use. `str` gives its spelling, such as `%x`, `@f` or `7`."""

    __slots__ = ()

    @property
    def type(self) -> Type:
        raise NotImplementedError

    @property
    def users(self) -> list[Instruction]:
        """The instructions that use it, each once. Debug info is no user."""
        raise NotImplementedError

    def replace_all_uses_with(self, value: Value) -> None:
        """Make its users, and debug info, name another value of the same type."""
        raise NotImplementedError


class Local(Value):
    """An argument, a block or an instruction."""

    __slots__ = ("_is_removed", "_number")

    def __init__(self) -> None:
        self._number = ""  # such as `%3`, where the text leaves the name out
        self._is_removed = False

    if TYPE_CHECKING:

        @property
        def function(self) -> Function: ...

    @property
    def location(self) -> Location | None:
        return self.function.location

    @property
    def _written(self) -> str:
        """The name as the text spells it; "" if it gives none."""
        raise NotImplementedError

    def _write_name(self, spelling: str) -> None:
        raise NotImplementedError

    @property
    def _key(self) -> str:
        """How its uses spell it; "" if nothing can use it yet."""
        written = self._written
        return lexer.canonical(written) if written else self._number

    @property
    def name(self) -> str:
        """Without the `%`; "" for a numbered value. A name that is taken gets a suffix."""
        name = lexer.name_of(self._written) if self._written else ""
        return "" if name.startswith(lexer.UNNAMED) else name

    @name.setter
    def name(self, name: str) -> None:
        if name != self.name:
            self._check_present()
            self.function.body.rename(self, self.function.fresh_local(name))

    def __str__(self) -> str:
        if not self._key and not self.is_removed:
            self.function.body.ensure_spelling(self)
        return self._key

    @property
    def is_removed(self) -> bool:
        """Whether it has left the module, by itself or with its block or function."""
        return self._is_removed

    def _check_present(self) -> None:
        if self.is_removed:
            raise self._refusal(
                f"{self!r} is no longer in the module",
                "it was removed, or the text of its function or module was replaced",
            )

    def _refusal(self, message: str, *notes: str) -> Error:
        return Error(error(message, self.location, *notes))

    @property
    def users(self) -> list[Instruction]:
        return self.function.body.users(self)

    def _as_value(self, given: Value | float, type_: Type) -> Value:
        """A Python number stands for a constant of that type."""
        if isinstance(given, (int, float)):
            return self.function.module.number(given, type_, self)
        return given

    def replace_all_uses_with(self, value: Value | float) -> None:
        """What computes `value` from this one in `value`'s own block keeps its use of it."""
        self._check_present()
        value = self._as_value(value, self.type)
        if value is not self:
            self.function.module.check_same_type(self.type, value, self)
            spelling = self.function.spelling_of(value)
            self.function.body.replace_uses(self, spelling, keeping=value)


class Argument(Local):
    """A function's parameter, as its body sees it."""

    __slots__ = ("_function", "index", "parameter")

    def __init__(self, function: Function, index: int, parameter: Parameter) -> None:
        super().__init__()
        self._function = function
        self.index = index
        self.parameter = parameter

    def __repr__(self) -> str:
        return f"<Argument {self.index} of {self.function.name!r}>"

    @property
    def function(self) -> Function:
        return self._function

    @property
    def type(self) -> Type:
        return self.parameter.type

    @property
    def attributes(self) -> Attributes:
        return self.parameter.attributes

    @property
    def users(self) -> list[Instruction]:
        return super().users if self.function.is_definition else []

    @property
    def _written(self) -> str:
        return self.parameter.value

    def _write_name(self, spelling: str) -> None:
        self.function.body.before_new_arguments()
        self.parameter, self._number = self.parameter._replace(value=spelling), ""
        self.function.update(parameters=tuple(a.parameter for a in self.function.arguments))
