"""What a call does to memory: from its callee's body if that is final, or else from attributes."""

from __future__ import annotations

from functools import cached_property

from irlink.ir import marks, values
from irlink.ir.data_layout import TypeLayout
from irlink.ir.entities import Function, Symbol
from irlink.ir.module import Module
from irlink.ir.syntax.attributes import NO_ATTRIBUTES, Attributes
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.cursor import Cursor
from irlink.ir.syntax.types import Integer, Pointer, Primitive, Type, Vector, opaque

from .address_spaces import Scopes
from .pointer_flow import ELSEWHERE, Effects, Flow, Use

ODR_LINKAGES = ("linkonce_odr", "weak_odr", "available_externally")
_DEEPEST_CALL = 16
# LLVM knows these without being told, so their declarations may have no attributes.
_MATHS = frozenset(
    """acos asin atan atan2 cbrt ceil copysign cos cosh erf exp exp2 expm1 fabs floor fma fmax fmin
    fmod hypot log log10 log1p log2 pow rint round sin sinh sqrt tan tanh trunc""".split()  # noqa: SIM905
)
_PURE_INTRINSICS = _MATHS | frozenset(
    """abs ctlz ctpop cttz expect fmuladd maximum maxnum minimum minnum powi smax smin trap umax
    umin vector""".split()  # noqa: SIM905
)


def has_named_values(function: Function) -> bool:
    return (
        all(parameter.value for parameter in function.header.parameters)
        and all(block.label for block in function.blocks[1:])
        and all(each.result or not values.has_result(each) for each in function.instructions())
    )


def _is_vector_of_pointers(type_: Type) -> bool:
    return isinstance(type_, Vector) and isinstance(type_.element, Pointer)


def _touches_no_data(function: Function) -> bool:
    """A trap, or a function of the C library's mathematics, which at most sets `errno`."""
    name, parameters = function.name, function.header.parameters
    is_known = name in _MATHS or name.removesuffix("f") in _MATHS or name == marks.TRAP_FUNCTION
    takes_numbers = all(isinstance(each.type, (Primitive, Integer)) for each in parameters)
    return is_known and takes_numbers and not (function.is_definition or function.header.variadic)


def _intrinsic_effects(call: Call) -> Effects | None:
    family, _, rest = (call.callee_name or "").partition(".")
    name = rest.partition(".")[0] if family == "llvm" else ""
    if name in _PURE_INTRINSICS and not any(isinstance(a.type, Pointer) for a in call.arguments):
        return {}
    if name == "lifetime":
        return {(len(call.arguments) - 1, ()): Use.WRITE}
    if name in ("memcpy", "memmove", "memset") and call.arguments[-1].value == "false":
        return {(0, ()): Use.WRITE} | ({} if name == "memset" else {(1, ()): Use.READ})
    return None


class Program:
    """A module's functions as they were before the pass edited any, and what they do."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.shapes = TypeLayout(module)
        self.scopes = Scopes(module, self.shapes)
        self._texts = {function.name: function.text for function in module.definitions}
        self._flows: dict[str, Flow] = {}
        self._effects: dict[str, Effects] = {}
        self._in_progress: list[str] = []
        flags = (module.metadata[flag] for flag in module.named_metadata("llvm.module.flags"))
        self._may_interpose = any(
            flag.operands[1] == '!"SemanticInterposition"' and not flag.operands[2].endswith(" 0")
            for flag in flags
        )

    @cached_property
    def labelled(self) -> set[str]:
        """The functions that a `blockaddress` names."""
        found = set()
        for item in self.module.items:
            cursor = Cursor(item.text if "blockaddress" in item.text else "")
            while cursor.token:
                if cursor.next() == "blockaddress" and cursor.accept("("):
                    found.add(cursor.name("@"))
        return found

    def is_final(self, symbol: Symbol) -> bool:
        """Whether this definition is the one that will run, whatever is linked later."""
        binding = symbol.binding
        is_exposed = self._may_interpose and not (binding.dso_local or binding.visibility)
        is_strong = binding.linkage == "external" and not is_exposed
        return symbol.is_definition and (
            binding.is_local or (is_strong and symbol.header.comdat is None)
        )

    def callee(self, call: Call) -> Function | None:
        """The function that is called, if the call is direct and agrees with its type."""
        function = self.module.function(call.callee_name) if call.callee[0] == "@" else None
        if function is None or function.header.convention != call.convention:
            return None
        agrees = opaque(function.header.value_type) == opaque(call.function_type)
        return function if agrees else None

    def call_attributes(self, call: Call) -> Attributes:
        """The function attributes of the callee and of the call."""
        callee = self.callee(call)
        own = self.module.expand(call.attributes)
        return Attributes((*(callee.attributes if callee else ()), *own))

    def original(self, function: Function) -> Function:
        """A private copy. Its instructions match those of `function` one for one, until an edit."""
        text = self._texts.setdefault(function.name, function.text)
        return Function(self.module, function.name, text, "", -1)

    def flow(self, function: Function) -> Flow:
        if function.name not in self._flows:
            copy = self.original(function)
            if not has_named_values(copy):
                values.name_values(copy)
            self._in_progress.append(function.name)
            self._flows[function.name] = Flow(copy, self.shapes, self.effects_of)
            self._in_progress.pop()
        return self._flows[function.name]

    def effects_of(self, call: Call) -> Effects:
        if (known := _intrinsic_effects(call)) is not None:
            return known
        callee = self.callee(call)
        if callee and _touches_no_data(callee):
            return {}
        effects = dict(
            self._read_effects(callee)
            if callee and self._can_read(callee)
            else self._declared_effects(call, callee)
        )
        for index in range(len(call.arguments)):
            if self._parameter_attributes(call, callee, index).has("byval"):
                effects[index, ()] = Use.READ
            elif index >= len(call.function_type.parameters):
                effects |= self._escaping(index, call)
        return effects

    def _can_read(self, callee: Function) -> bool:
        is_too_deep = len(self._in_progress) >= _DEEPEST_CALL and callee.name not in self._flows
        return (
            self.is_final(callee)
            and not (is_too_deep or callee.name in self._in_progress)
            and not callee.attributes.only(("naked", "presplitcoroutine", marks.DEVICE_CALL))
        )

    def _read_effects(self, callee: Function) -> Effects:
        if callee.name not in self._effects:
            self._effects[callee.name] = self.flow(callee).effects()
        return self._effects[callee.name]

    @staticmethod
    def _parameter_attributes(call: Call, callee: Function | None, index: int) -> Attributes:
        parameters = callee.header.parameters if callee else ()
        declared = parameters[index].attributes if index < len(parameters) else NO_ATTRIBUTES
        return Attributes((*declared, *call.arguments[index].attributes))

    def _escaping(self, index: int, call: Call) -> Effects:
        fields = self.shapes.fields(call.arguments[index].type) or {}
        return {(index, path): Use.ANY for path, f in fields.items() if isinstance(f, Pointer)}

    def _declared_effects(self, call: Call, callee: Function | None) -> Effects:
        attributes = self.call_attributes(call)
        memory = attributes.value("memory")
        is_pure = memory == "none" or attributes.has("readnone")
        kinds = {part.partition(":")[0].strip() for part in (memory or "").split(",")}
        # `llvm.masked.gather` takes a vector of pointers, which has no nodes.
        gathers = any(_is_vector_of_pointers(each.type) for each in call.arguments)
        is_confined = (kinds == {"argmem"} or attributes.has("argmemonly")) and not gathers
        is_confined = is_confined and attributes.has("nosync")
        # A convergent call may be a barrier, behind which other threads' writes become visible.
        is_quiet = (is_pure or is_confined) and not attributes.has("convergent")
        effects: Effects = {} if is_quiet else {ELSEWHERE: Use.READ | Use.WRITE}
        for index in range(len(call.arguments)):
            own = self._parameter_attributes(call, callee, index)
            is_read_only = own.has("readonly") or own.has("readnone")
            is_kept = not (own.has("nocapture") or own.value("captures") == "none")
            if is_kept or not (is_read_only or is_pure or attributes.has("nofree")):
                effects |= self._escaping(index, call)
            else:
                effects[index, ()] = Use.READ if is_read_only else Use.READ | Use.WRITE
        return effects
