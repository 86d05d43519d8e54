"""Writes the adapters and trampolines that `bridge.py` has proved right."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from irlink.abi.prototypes import Callable, Scalar
from irlink.ir.marks import DEVICE_CALL, FUNCTION_ID
from irlink.ir.module import Module
from irlink.ir.syntax.abi_attributes import travelling
from irlink.ir.syntax.attributes import Attributes
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.headers import Binding, FunctionHeader, Parameter
from irlink.ir.syntax.lexer import spell
from irlink.ir.syntax.types import PTR, VOID, FunctionType, Integer, Pointer, Struct, Type
from irlink.transforms.device.code import definition

PAIR = Struct((PTR, PTR))
# In libstdc++'s std::function: the manager, null if it is empty, and the invoker.
_MANAGER_OFFSET, _INVOKER_OFFSET = 16, 24
_THROW_IF_EMPTY = "_ZSt25__throw_bad_function_callv"


class Bridge(NamedTuple):
    host: FunctionHeader  # the function as its callers see it
    kernel: FunctionHeader  # the declaration by which the adapter calls it
    callables: dict[int, Callable]  # by the number of the parameter


def _extension(scalar: Scalar) -> Attributes:
    return Attributes([scalar.extension] if scalar.extension else [])


def trampoline_header(name: str, callable_: Callable) -> FunctionHeader:
    """It relies on no extension by the kernel, and extends its own result."""
    arguments = [Parameter(s.type, value=f"%a{i}") for i, s in enumerate(callable_.parameters)]
    return FunctionHeader(
        name,
        callable_.result.type,
        (Parameter(PAIR, value="%pair"), *arguments),
        is_definition=True,
        binding=Binding("internal"),
        result_attributes=_extension(callable_.result),
    )


def _call_and_return(call: Call) -> list[str]:
    if call.type == VOID:
        return [str(call), "ret void"]
    return [str(call._replace(result="%result")), f"ret {call.type} %result"]


class Adapters:
    """Adds adapters to a module. With typed pointers, `i8*` stands for `ptr` and is cast."""

    def __init__(self, module: Module, typed: bool) -> None:
        self._module, self._typed = module, typed
        self._ptr = self._pointer_to(Integer(8))

    def _pointer_to(self, type_: Type) -> Pointer:
        return Pointer(0, type_ if self._typed else None)

    def _in_dialect(self, type_: Type) -> Type:
        return self._ptr if type_ == PTR else type_.map(self._in_dialect)

    def _header(self, header: FunctionHeader) -> FunctionHeader:
        parameters = tuple(p._replace(type=self._in_dialect(p.type)) for p in header.parameters)
        return header._replace(result=self._in_dialect(header.result), parameters=parameters)

    def _cast(self, lines: list[str], value: str, source: Type, target: Type) -> str:
        if source == target:
            return value
        lines.append(f"{value}.cast = bitcast {source} {value} to {target}")
        return f"{value}.cast"

    def _call_through(
        self, pointer: str, result: Type, arguments: list[Parameter]
    ) -> Iterator[str]:
        lines: list[str] = []
        function = FunctionType(self._in_dialect(result), tuple(a.type for a in arguments))
        callee = self._cast(lines, pointer, self._ptr, self._pointer_to(function))
        yield from (*lines, *_call_and_return(Call(callee, function.result, tuple(arguments))))

    def _invoke_std_function(self, callable_: Callable) -> list[str]:
        """The invoker takes the object, and then each argument by reference."""
        ptr, lines = self._ptr, list[str]()
        arguments = [Parameter(ptr, value="%closure")]
        for i, (type_, _, is_reference) in enumerate(callable_.parameters):
            type_, value = self._in_dialect(type_), f"%a{i}"
            if type_ == Integer(1):
                lines.append(f"%byte{i} = zext i1 {value} to i8")
                type_, value = Integer(8), f"%byte{i}"
            if not is_reference:
                lines.append(f"%slot{i} = alloca {type_}, align 16")
                lines.append(f"store {type_} {value}, {self._pointer_to(type_)} %slot{i}")
                value = self._cast(lines, f"%slot{i}", self._pointer_to(type_), ptr)
            arguments.append(Parameter(ptr, value=value))
        for field, offset in (("%manager", _MANAGER_OFFSET), ("%invoker", _INVOKER_OFFSET)):
            lines.append(f"{field}.at = getelementptr inbounds i8, {ptr} %closure, i64 {offset}")
            address = self._cast(lines, f"{field}.at", ptr, self._pointer_to(ptr))
            lines.append(f"{field} = load {ptr}, {self._pointer_to(ptr)} {address}")
        return [
            *lines,
            f"%is.empty = icmp eq {ptr} %manager, null",
            "br i1 %is.empty, label %empty, label %full",
            *("empty:", f"call void @{_THROW_IF_EMPTY}()", "unreachable", "full:"),
            *self._call_through("%invoker", callable_.result.type, arguments),
        ]

    def _trampoline(self, header: FunctionHeader, callable_: Callable) -> str:
        lines = [f"%closure = extractvalue {self._in_dialect(PAIR)} %pair, 1"]
        if callable_.is_std_function:
            lines += self._invoke_std_function(callable_)
        else:
            arguments = [
                Parameter(self._in_dialect(scalar.type), _extension(scalar), f"%a{i}")
                for i, scalar in enumerate(callable_.parameters)
            ]
            lines += self._call_through("%closure", callable_.result.type, arguments)
        return definition(header, lines)

    def _pair(self, number: int, given: Type, trampoline: FunctionHeader) -> list[str]:
        ptr, lines, function = self._ptr, list[str](), spell("@", trampoline.name)
        if self._typed:
            function = f"bitcast ({self._pointer_to(trampoline.value_type)} {function} to {ptr})"
        closure = self._cast(lines, f"%a{number}", given, ptr) if self._typed else f"%a{number}"
        start = f"{self._in_dialect(PAIR)} {{ {ptr} {function}, {ptr} null }}"
        return [*lines, f"%pair{number} = insertvalue {start}, {ptr} {closure}, 1"]

    def add(self, bridge: Bridge) -> None:
        module, kernel = self._module, self._header(bridge.kernel)
        name = module.fresh_name(f"{kernel.name}.bridge")
        module.rename({kernel.name: name})
        adapter = module.symbols[name]
        lines, parameters, arguments = [], [], []
        for i, (given, wanted) in enumerate(
            zip(bridge.host.parameters, kernel.parameters, strict=True)
        ):
            parameters.append(Parameter(given.type, travelling(given.attributes), f"%a{i}"))
            arguments.append(
                wanted._replace(value=f"%pair{i}" if i in bridge.callables else f"%a{i}")
            )
            if callable_ := bridge.callables.get(i):
                trampoline = module.fresh_name(f"{kernel.name}.trampoline{i}")
                header = self._header(trampoline_header(trampoline, callable_))
                module.add(self._trampoline(header, callable_), after=adapter)
                lines += self._pair(i, given.type, header)
        if any(callable_.is_std_function for callable_ in bridge.callables.values()):
            module.declare(f"declare void @{_THROW_IF_EMPTY}()")
        call = Call(
            spell("@", kernel.name),
            kernel.result,
            tuple(arguments),
            convention=kernel.convention,
            result_attributes=kernel.result_attributes,
        )
        # One adapter serves all inputs, so that the kernel has one address as the host sees it.
        header = kernel._replace(
            name=name,
            parameters=tuple(parameters),
            is_definition=True,
            binding=Binding("linkonce_odr"),
            result_attributes=travelling(bridge.host.result_attributes),
        )
        marks = module.expand(bridge.host.attributes).only((DEVICE_CALL, FUNCTION_ID))
        adapter.text = definition(header, [*lines, *_call_and_return(call)])
        module.add(str(kernel._replace(attributes=marks)), after=adapter)
