"""Remedies for wide integer arguments, which older x86-64 back ends put in other places.

An `i128` that finds fewer than two free registers goes on the stack, aligned to 16 bytes, and
leaves `r9` to a later argument. The older back ends differ:

- LLVM 18 and 19 leave `r9` unused (llvm-project issue 123935), so the argument that should get it
  is moved ahead of the `i128`. They also treat every other wide integer like an `i128`.
- Before 18, it is passed as two `i64`, split or misaligned (llvm-project issue 41784), so unused
  arguments go before it, to fill `r9` and the gap on the stack.

Each value then travels where LLVM 22 puts it, so code from other compilers still agrees.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TypeVar

from irlink.abi.placement import STACK, Slot, Unmodelled
from irlink.abi.signatures import Reader, Signature, Value
from irlink.abi.x86_64 import X86
from irlink.ir.entities import Function
from irlink.ir.instruction import Instruction
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.headers import Parameter, spell_parameters
from irlink.ir.syntax.spans import patched
from irlink.ir.syntax.types import VOID, FunctionType, Integer, Type, Vector

from .draft import OPAQUE_POINTERS, Draft, Inexpressible
from .target import WIDE_INTEGER

T = TypeVar("T")
# The arguments' indices in their new order. None is an unused one.
Order = list[int | None]

_I64, _I128 = Integer(64), Integer(128)
_PADDING = Value("i64", _I64, "i64", (_I64,), 8)
_LAST_REGISTER = "r9"
_SWIFT = ("swiftcc", "swifttailcc")
_LIKE_C = ("", "fastcc", "coldcc", "tailcc", "preserve_mostcc", "preserve_allcc", *_SWIFT)


def _slots(signature: Signature, arguments: Sequence[Value]) -> list[Slot]:
    if signature.convention in _SWIFT:  # the pointer to a result has a register of its own
        arguments = [a._replace(role="swiftself") if a.role == "sret" else a for a in arguments]
        signature = signature._replace(result=Value("void", VOID, "void", ()))
    try:
        plain = signature._replace(parameters=tuple(arguments), convention="", lacks=None)
        return X86(is_darwin=False).place(plain).arguments
    except Unmodelled:
        raise Inexpressible("irlink can't tell where the other arguments go") from None


def _next_slot(signature: Signature, before: Sequence[Value]) -> Slot:
    """Where an `i64` would go after these arguments."""
    return _slots(signature, [*before, _PADDING])[-1]


def _can_start_a_pair(slot: Slot) -> bool:
    return slot.offset % 16 == 0 if slot.place == STACK else slot.place != _LAST_REGISTER


def _is_wide(type_: Type) -> bool:
    element = type_.element if isinstance(type_, Vector) else type_
    return isinstance(element, Integer) and element.bits > 64


def _check_other_wide_integers(signature: Signature) -> None:
    for index, value in enumerate(signature.parameters):
        scalars = value.scalars or ()
        for count, scalar in enumerate(scalars):
            if value.type != _I128 and _is_wide(scalar):
                started = value._replace(scalars=scalars[:count])
                before = [*signature.parameters[:index], started]
                if not _can_start_a_pair(_next_slot(signature, before)):
                    raise Inexpressible(
                        f"LLVM 18 and 19 pass the '{value.spelled}' in another place, as if it "
                        "were a plain 'i128'"
                    )


def _with_last_register_first(signature: Signature, is_definition: bool) -> Order:
    arguments = signature.parameters
    order: Order = list(range(len(arguments)))
    for index, value in enumerate(arguments):
        if value.type == _I128 and _next_slot(signature, arguments[:index]).place == _LAST_REGISTER:
            slots = _slots(signature, arguments)
            taker = next((slot.owner for slot in slots if slot.place == _LAST_REGISTER), None)
            fixed = signature.fixed or 0
            goes_to_va_arg = is_definition if taker is None else taker >= fixed
            if index < fixed and goes_to_va_arg:
                raise Inexpressible("a variadic argument would lose the last register")
            if taker is not None:
                if sum(slot.owner == taker for slot in slots) > 1:
                    raise Inexpressible(f"part of argument {taker + 1} would lose its register")
                order.insert(index, order.pop(taker))
            break
    return order


def _with_padding(signature: Signature) -> Order:
    order: Order = []
    before: list[Value] = []
    for index, value in enumerate(signature.parameters):
        while value.type == _I128 and not _can_start_a_pair(_next_slot(signature, before)):
            order.append(None)
            before.append(_PADDING)
        order.append(index)
        before.append(value)
    return order


def _arranged(order: Order, items: Sequence[T], padding: Callable[[], T]) -> tuple[T, ...]:
    return tuple(padding() if index is None else items[index] for index in order)


class Rearranger:
    """Gives each header and each call the order of arguments that `plan` finds for it.

    It looks at the signatures that it `covers`, where a type fits `pattern`. Errors cite `name`.
    """

    def __init__(
        self,
        draft: Draft,
        plan: Callable[[Signature, bool], Order],
        covers: Callable[[Signature], bool],
        pattern: str,
        name: str,
        padding: Type = _I64,
    ) -> None:
        self.draft, self.plan, self.covers = draft, cache(plan), covers
        self.pattern, self.name, self.padding = pattern, name, padding
        self.module = Module(draft.text)
        bodies = {name: str(type_.body or "opaque") for name, type_ in self.module.types.items()}
        self.reader = Reader(bodies, self.module.datalayout, expand=self.module.expand)
        self.agrees_with_itself = cache(self._agrees_with_itself)

    def run(self) -> None:
        wide_types: set[str] = set()

        def may_be_wide(text: str) -> bool:
            return bool(re.search(self.pattern, text)) or bool(
                wide_types and wide_types & lexer.referenced_names(text, "%")
            )

        types = self.module.types
        while more := {n for n in types.keys() - wide_types if may_be_wide(types[n].text)}:
            wide_types |= more
        for function in self.module.functions:
            if not function.name.startswith("llvm.") and may_be_wide(function.text):
                renamed = self._header(function)
                for instruction in function.instructions():
                    text, start = instruction.text, function.offset + instruction.offset
                    spans = (span for span in instruction.local_spans() if span[0] in renamed)
                    edits = [(first, end, renamed[local]) for local, first, end, _ in spans]
                    instruction.text = patched(text, edits)
                    if instruction.is_call and may_be_wide(text):
                        self._call(instruction, start)
                    if instruction.text != text:
                        self.draft.replace(start, start + len(text), instruction.text)

    def _agrees_with_itself(self, function: Function) -> bool:
        """Whether the same back end compiles it and, for the same signature, all its callers."""
        if not function.binding.is_local or function.header.variadic:
            return False
        name, type_ = function.name, function.header.value_type
        mentions = calls = 0
        for user in {function, *self.module.users(name)}:
            mentions += sum(each == name for each, _ in lexer.references(user.text))
            if isinstance(user, Function):
                calls += sum(each.call.function_type == type_ for each in user.calls(name))
        return mentions == calls + 1

    def _order(
        self, signature: Signature, function: Function | None, is_definition: bool = False
    ) -> Order | None:
        """None if the arguments of `function`, or of an indirect call, may stay as they are."""
        if not self.covers(signature):
            return None
        try:
            order = self.plan(signature, is_definition)
            if order == list(range(len(order))):
                return None
            fixed = len(order) if signature.fixed is None else signature.fixed
            if order[:fixed] != list(range(fixed)):
                self._check_that_type_may_change(function)
        except Inexpressible:
            if function and self.agrees_with_itself(function):
                return None
            raise
        if function and self.agrees_with_itself(function):
            return None
        if self.draft.version < OPAQUE_POINTERS:
            self.draft.typed_pointers = False  # so pointers to the function get casts at the end
        return order

    def _check_that_type_may_change(self, function: Function | None) -> None:
        if self.draft.typed_pointers and self.draft.version >= OPAQUE_POINTERS:
            raise Inexpressible("with typed pointers, the function's type can't be changed")
        if function and (
            function.attributes.has("allocsize") or "!callback" in str(function.header)
        ):
            raise Inexpressible("'allocsize' or '!callback' fixes the order of the arguments")
        if function and any(each.call.tail == "musttail" for each in function.calls()):
            raise Inexpressible("a 'musttail' call fixes the function's type")

    def _header(self, function: Function) -> dict[str, str]:
        """Returns the new number of each parameter whose number changes."""
        header, draft = function.header, self.draft
        try:
            order = self._order(self.reader.of_function(header), function, header.is_definition)
        except Inexpressible as reason:
            if header.is_definition:  # a declaration is refused where it is called
                draft.refuse(function.offset, self.name, str(reason))
            return {}
        if order is None:
            return {}
        if header.is_definition:
            old = [a.parameter._replace(value=str(a)) for a in function.arguments]
            new = _arranged(order, old, lambda: Parameter(self.padding, value=draft.fresh_local()))
        else:
            old = [each._replace(value="") for each in header.parameters]
            new = _arranged(order, old, lambda: Parameter(self.padding))
        numbers = ([p.value for p in each if p.value[1:].isdigit()] for each in (new, old))
        renamed = {before: after for before, after in zip(*numbers, strict=True) if before != after}
        new = tuple(each._replace(value=renamed.get(each.value, each.value)) for each in new)
        start = draft.masked.index("(", draft.entity_at(function.offset).name_end)
        draft.replace(start, draft.operands(start + 1)[1], spell_parameters(new, header.variadic))
        return renamed

    def _call(self, instruction: Instruction, start: int) -> None:
        call = instruction.call
        if call.callee.startswith("asm") or (call.callee_name or "").startswith("llvm."):
            return
        callee = self.module.function(call.callee_name)
        caller = instruction.function.header
        signature = self.reader.of_call(call, caller, callee.header if callee else None)
        try:
            order = self._order(signature, callee)
            if order and call.tail == "musttail":
                raise Inexpressible("a 'musttail' call fixes the function's type")
        except Inexpressible as reason:
            self.draft.refuse(start, self.name, str(reason))
            return
        if order:
            arguments = _arranged(order, call.arguments, lambda: Parameter(self.padding, value="0"))
            type_ = call.type
            if isinstance(type_, FunctionType):
                count = len(type_.parameters)
                kept = [n + 1 for n, old in enumerate(order) if old is not None and old < count]
                fixed = tuple(each.type for each in arguments[: max(kept, default=0)])
                type_ = FunctionType(type_.result, fixed, type_.variadic)
            instruction.call = call._replace(type=type_, arguments=arguments)


def _is_system_v(draft: Draft, signature: Signature) -> bool:
    is_like_c = signature.convention in _LIKE_C and draft.target.system != "windows"
    return is_like_c or signature.convention == X86.c_convention


def _rearrange(draft: Draft, plan: Callable[[Signature, bool], Order]) -> None:
    is_x86_64 = draft.target.architecture in ("", "x86_64")
    if is_x86_64 and any(draft.search(WIDE_INTEGER)):
        Rearranger(draft, plan, partial(_is_system_v, draft), WIDE_INTEGER, "i128").run()


def keep_last_register(draft: Draft, _: Sequence[str]) -> None:
    def plan(signature: Signature, is_definition: bool) -> Order:
        if draft.version >= 18:
            _check_other_wide_integers(signature)
        return _with_last_register_first(signature, is_definition)

    _rearrange(draft, plan)


def pad(draft: Draft, _: Sequence[str]) -> None:
    _rearrange(draft, lambda signature, _: _with_padding(signature))
