"""A pass is a frozen dataclass: its fields are its options and its docstring is its help."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import Any, ClassVar, Self

from irlink.ir.module import Module
from irlink.support.diagnostics import Error, emit, remark


@dataclasses.dataclass(frozen=True)
class Pass:
    """Edits a module in place.

    In a pipeline a `bool` field `insert_trap` is set by `<insert-trap>`, a `str` or `int` field
    by `<match=f*>`, and a tuple by repeating it: `<device=a;device=b>`.
    """

    name: ClassVar[str]
    # Whether a second run changes nothing. The fuzzer holds a pass to it.
    idempotent: ClassVar[bool] = False
    # Whether LLVM prints the result, so that even untouched functions get new text.
    reprints: ClassVar[bool] = False

    def apply(self, module: Module) -> None:
        raise NotImplementedError

    def run(self, module: Module) -> None:
        emit(remark(f"running the pass '{self.name}'"))
        self.apply(module)

    @classmethod
    def is_builtin(cls) -> bool:
        return cls.__module__.startswith(f"{__package__}.")

    def future_callees(self, symbols: Collection[str]) -> Iterable[str]:
        """The functions that the pass may add calls of, given the names in a link's inputs.

        The link that comes first keeps their definitions, and takes them from archives.
        """
        return ()

    @classmethod
    def summary(cls) -> str:
        return " ".join((cls.__doc__ or "").partition("\n\n")[0].split())

    @classmethod
    def _options(cls) -> dict[str, dataclasses.Field[Any]]:
        return {field.name.replace("_", "-"): field for field in dataclasses.fields(cls)}

    @classmethod
    def usage(cls) -> str:
        options = [
            name if isinstance(field.default, bool) else f"{name}=..."
            for name, field in cls._options().items()
        ]
        return f"{cls.name}<{';'.join(options)}>" if options else cls.name

    @classmethod
    def configured(cls, parameters: Sequence[str]) -> Self:
        """The pass with the parameters that a pipeline gives it between `<` and `>`."""
        values: dict[str, Any] = {}
        for parameter in parameters:
            name, has_value, value = parameter.partition("=")
            field = cls._options().get(name)
            if field is None or isinstance(field.default, bool) == bool(has_value):
                raise Error(
                    f"the pass '{cls.name}' has no option '{parameter}'; it is {cls.usage()}"
                )
            if isinstance(field.default, bool):
                values[field.name] = True
            elif isinstance(field.default, tuple):
                values[field.name] = (*values.get(field.name, ()), value)
            elif not isinstance(field.default, int):
                values[field.name] = value
            elif value.isdecimal():
                values[field.name] = int(value)
            else:
                raise Error(f"the option '{name}' of the pass '{cls.name}' must be a whole number")
        return cls(**values)
