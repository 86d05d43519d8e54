"""Compiles a loaded function again, for arguments that are known only now.

A small wrapper calls a copy of the function with the assumptions spelled out. The `specialize` pass
carries them down the calls, and O3 does the rest. Both the IR and the code are cached on disk.
"""

from __future__ import annotations

import marshal
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from irlink.demangle import describe
from irlink.diagnostics import Error, emit, error, remark
from irlink.ir import lexer
from irlink.ir.calls import Call
from irlink.ir.entities import Variable
from irlink.ir.headers import Binding, FunctionHeader
from irlink.ir.layout import X86_64, Unsized
from irlink.ir.module import Module
from irlink.ir.types import FLOAT_BITS, VOID, Integer, opaque
from irlink.linker.options import Options
from irlink.linker.unit import Unit
from irlink.llvm import codegen, judge
from irlink.llvm.cache import Cache, key
from irlink.transforms.specialize import Specialize
from irlink.transforms.specialize_effects import Program
from irlink.transforms.specialize_flow import ELSEWHERE, Node
from irlink.transforms.trap_unreachable import TrapUnreachable

from .compiler import resolve
from .executable_contents import behind_aliases
from .function import Function
from .image import compile_resolved
from .specialization_checks import Assumptions
from .specialization_module import extract, free_for_host

if TYPE_CHECKING:
    from .program import Loaded

_WRAPPER = "irlink.specialized"
# Adds the wrapper to a module, given the function's name there. It returns the size of each
# variable that the caller's `noalias` arrays must not overlap.
_Wrap = Callable[[Module, str], dict[str, int]]


def _compile(
    loaded: Loaded, name: str, identity: object, wrap: _Wrap
) -> tuple[int, list[tuple[int, int]]]:
    """The wrapper's address, and the address and size of each variable that `wrap` named."""
    loaded.open_image()
    link = loaded.resolved.link

    def origin(merged_name: str) -> tuple[Unit, str]:
        local = link.local_origins.get(merged_name)
        return local or (link.resolution.winners[merged_name].unit, merged_name)

    def is_loaded(merged_name: str) -> bool:
        return loaded.address_from(*origin(merged_name)) is not None

    def build() -> bytes:
        module = link.merge()
        symbol = module.symbols[name]
        target = behind_aliases(module, symbol)
        is_same = target and target.header.value_type == symbol.header.value_type
        root = target.name if target and is_same else name
        imports = extract(module, root, is_loaded)
        root = next((new for new, old in imports.items() if old == root), root)
        if module.typed_pointers:
            module.replace_text(judge.reprint(module))
        if not module.datalayout:
            module.set_directive("datalayout", X86_64)
        TrapUnreachable().apply(module)
        free_for_host(module)
        watched = wrap(module, root)
        Specialize(odr=True).apply(module)
        return marshal.dumps((bytes(module), imports, watched))

    units = [(unit.digest, unit.is_override) for unit in link.units]
    options = link.options._replace(jobs=None, override=())
    entry = key("specialised", repr((units, options, name, identity, codegen.host())))
    cache = Cache(loaded.use_cache)
    if (built := cache.get(entry)) is None:
        cache.put(entry, built := build())
    text, imports, watched = marshal.loads(built)
    found = {new: loaded.address_from(*origin(old)) for new, old in imports.items()}
    addresses = {new: address for new, address in found.items() if address}
    source = Module(lexer.decode(text), f"<{name}, specialised>")
    compiled = compile_resolved(resolve([source], Options(cache=loaded.use_cache)), 3)
    spans = [(addresses[each], size) for each, size in watched.items() if each in addresses]
    return loaded.attach(compiled, addresses).addresses[_WRAPPER], spans


def _variables_touched(module: Module, call: Call) -> dict[str, int] | None:
    """The sizes of those that a call reads or writes; None if it uses unknown pointers as well."""
    program = Program(module)
    targets = [each for each in program.effects_of(call) if isinstance(each, Node)]
    if ELSEWHERE in targets:
        return None
    symbols = (module.symbols[lexer.name_of(each.value)] for each in targets)
    try:
        sizes = {
            s.name: program.shapes.size(s.header.value_type)
            for s in symbols
            if isinstance(s, Variable)
        }
    except Unsized:
        return None
    return sizes if all(sizes.values()) else None


def _wrap_function(module: Module, name: str, assumed: Assumptions) -> dict[str, int]:
    function = module.function(name)
    assert function
    header = function.header
    parameters = [
        each._replace(type=opaque(each.type), value=f"%argument.{index}")
        for index, each in enumerate(header.parameters)
    ]
    lines, arguments = [], list(parameters)
    for index, packed in assumed.constants.items():
        type_, value = parameters[index].type, f"%constant.{index}"
        if isinstance(type_, Integer):
            value = str(int.from_bytes(packed, "little"))
        elif str(type_) == "double":
            value = f"0x{packed[::-1].hex()}"
        else:
            opcode = "fptrunc" if FLOAT_BITS[str(type_)] < 64 else "fpext"
            lines.append(f"{value} = {opcode} double 0x{packed[::-1].hex()} to {type_}")
        arguments[index] = parameters[index]._replace(value=value)
    result = opaque(header.result)
    call = Call(function.reference, result, tuple(arguments), "" if result == VOID else "%result")
    call = call._replace(convention=header.convention, result_attributes=header.result_attributes)
    watched = _variables_touched(module, call) if assumed.noalias else {}
    if watched is None:
        reason = "it reaches memory that no check of its arguments covers"
        emit(remark(f"{describe(name)} is compiled without noalias: {reason}"))
    for index in assumed.noalias if watched is not None else ():
        attributes = parameters[index].attributes.adding("noalias")
        parameters[index] = parameters[index]._replace(attributes=attributes)
    wrapper = FunctionHeader(
        *(_WRAPPER, result, tuple(parameters), False, True, Binding(), header.convention),
        result_attributes=header.result_attributes,
    )
    body = "\n  ".join([*lines, str(call), f"ret {result} {call.result}"])
    module.add(f"{wrapper} {{\n  {body}\n}}")
    return watched or {}


def specialized_entry_point(loaded: Loaded, name: str, *blocks: Sequence[int]) -> int:
    """The address of an entry point with its push constants, workgroup count and size folded in."""

    def wrap(module: Module, name: str) -> dict[str, int]:
        lines = []
        for local, words in zip(("%constants", "%count", "%size"), blocks, strict=True):
            # A struct, so that the pass takes it for a descriptor.
            type_ = f"{{ {', '.join(['i32'] * len(words))} }}"
            value = f"{{ {', '.join(f'i32 {word}' for word in words)} }}"
            lines += [f"{local} = alloca {type_}, align 16", f"store {type_} {value}, ptr {local}"]
        arguments = "ptr %bindings, ptr %constants, ptr %id, ptr %count, ptr %size"
        lines += [f"call void {lexer.spell('@', name)}({arguments})", "ret void"]
        # Nothing that a kernel writes can be the table of bindings, or its own id.
        parameters = "ptr noalias %bindings, ptr %0, ptr noalias %id, ptr %1, ptr %2"
        body = "\n  ".join(lines)
        module.add(f"define void @{_WRAPPER}({parameters}) {{\n  {body}\n}}")
        return {}

    return _compile(loaded, name, blocks, wrap)[0]


class Specialized(Function):
    """Has the signature of the function that it was made from, and checks its assumptions."""

    def __init__(self, generic: Function, assumed: Assumptions) -> None:
        wrap = partial(_wrap_function, assumed=assumed)
        address, self._variables = _compile(generic._loaded, generic.name, assumed.identity, wrap)
        super().__init__(generic._loaded, generic.name, address)
        self._assumed = assumed

    def __call__(self, *arguments: Any) -> Any:
        if len(arguments) == len(self._header.parameters):
            self._assumed.check(arguments, self._variables)
        return super().__call__(*arguments)


_made: weakref.WeakKeyDictionary[Function, dict[object, Specialized]] = weakref.WeakKeyDictionary()


def specialize(
    function: Function, constants: Mapping[int, Any], noalias: Sequence[int]
) -> Function:
    function._loaded.open_image()
    if function._header.variadic:
        message = f"{describe(function.name)} is variadic, so it can't be specialised"
        raise Error(error(message, function._winner.location))
    earlier = function._assumed if isinstance(function, Specialized) else None
    assumed = Assumptions(
        function.name, function._signature.parameters, constants, noalias, earlier
    )
    made = _made.setdefault(function, {})
    if assumed.identity not in made:
        made[assumed.identity] = Specialized(function, assumed)
    return made[assumed.identity]
