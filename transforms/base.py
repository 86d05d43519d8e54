"""A pass is a frozen dataclass: its fields are its options and its docstring is its help."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import ClassVar, Self

from irlink.ir.module import Module
from irlink.support.diagnostics import Error, emit, remark

from .pass_options import field_values, options_of


@dataclasses.dataclass(frozen=True)
class Pass:
    """Edits a module in place.

    A pipeline sets a `bool` field `insert_trap` by `<insert-trap>` or `<no-insert-trap>`, another
    by `<rate=0.5>`, and a tuple by repeating it: `<device=a;device=b>`.
    """

    name: ClassVar[str]
    # Whether a second run changes nothing. The fuzzer holds a pass to it.
    idempotent: ClassVar[bool] = False
    # Whether LLVM prints the result, so that even untouched functions get new text.
    reprints: ClassVar[bool] = False

    def apply(self, module: Module) -> None:
        raise Error(f"the pass '{self.name}' has no method apply(self, module)")

    def run(self, module: Module, verify: bool = True) -> None:
        """Apply the pass. If it is a user's, LLVM checks the result, unless `verify` is false."""
        emit(remark(f"running the pass '{self.name}'"))
        if self.is_builtin():
            self.apply(module)
            return
        from .blame import blaming, verify_result

        before = str(module)
        with blaming(f"the pass '{self.name}' failed", type(self).__module__):
            returned: object = self.apply(module)  # type: ignore[func-returns-value]
        if isinstance(returned, (Module, str)) and str(returned) != str(module):
            raise Error(f"the pass '{self.name}' returns a new module; it must edit its argument")
        if verify and str(module) != before:
            verify_result(module, self.name)

    @classmethod
    def is_builtin(cls) -> bool:
        return cls.__module__.startswith(f"{__package__}.")

    def is_cacheable(self) -> bool:
        """Whether an earlier result will do. A user's pass may change while its name stays."""
        return self.is_builtin()

    def future_callees(self, symbols: Collection[str]) -> Iterable[str]:
        """The functions that the pass may add calls of, given the names in a link's inputs.

        The link that comes first keeps their definitions, and takes them from archives.
        """
        return ()

    @classmethod
    def summary(cls) -> str:
        return " ".join((cls.__doc__ or "").partition("\n\n")[0].split())

    @classmethod
    def usage(cls) -> str:
        options = [option.usage() for option in options_of(cls).values()]
        return f"{cls.name}<{';'.join(options)}>" if options else cls.name

    @classmethod
    def configured(cls, parameters: Sequence[str]) -> Self:
        """The pass with the parameters that a pipeline gives it between `<` and `>`."""
        return cls(**field_values(cls, parameters))
