"""Lets a CUDA-Q kernel pass its `{ ptr, i64 }` to a function that takes a `std::vector`.

In the kernel's module each use of the function becomes a use of an adapter, which makes the vector,
calls the function, and gives back what it has written.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress

from irlink.abi.prototypes import Unprovable
from irlink.ir import VOID, Module, marks
from irlink.ir.syntax.abi_attributes import travelling
from irlink.ir.syntax.attributes import Attributes, string_attribute
from irlink.ir.syntax.headers import Binding, FunctionHeader, Parameter
from irlink.ir.target import Triple
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.resolution.bodies import Bodies
from irlink.linker.resolution.resolve import Copy, Rank, Resolution
from irlink.support.demangle import describe
from irlink.support.diagnostics import Diagnostic, Note, emit, error, remark
from irlink.transforms.device import signatures
from irlink.transforms.device.code import Callee, add_code, definition
from irlink.transforms.device.handler import Status
from irlink.transforms.device.signatures import Declaration, Signature
from irlink.transforms.device.stubs import make_stub, mark_cudaqs_stubs, trap_call


def declarations(resolution: Resolution) -> dict[str, Declaration]:
    """Those of `IRLINK_DEVICE_DECLARE` in all the inputs."""
    names = (name for name in resolution.winners if name.startswith(marks.DECLARATION_PREFIX))
    units = dict.fromkeys(resolution.winners[name].unit for name in names)
    found: dict[str, Declaration] = {}
    for unit in units:
        found = signatures.declarations(unit.module) | found
    return found


def _meaning(declaration: Declaration) -> object:
    try:
        return signatures.read_signature(declaration.text).wire_types()
    except Unprovable:
        return declaration.text


def conflicting_declarations(resolution: Resolution) -> Iterator[Diagnostic]:
    """They are weak, so that a header can hold one, and so the first would win in silence."""
    for symbol, entries in resolution.entries.items():
        if len(entries) > 1 and symbol.startswith(marks.DECLARATION_PREFIX):
            name = symbol.removeprefix(marks.DECLARATION_PREFIX)
            given = [signatures.declarations(e.unit.module)[name] for e in entries if e.defines]
            for other in given[1:]:
                if _meaning(other) != _meaning(given[0]):
                    first = Note(f"but here as '{given[0].text}'", given[0].location)
                    yield error(f"'{name}' is declared as '{other.text}'", other.location, first)


def _takes_span(header: object) -> bool:
    return isinstance(header, FunctionHeader) and any(map(signatures.is_span, header.parameters))


def _has_objects(signature: Signature | None) -> bool:
    return signature is not None and any(v.is_object for v in signature.vectors.values())


def _callee(resolution: Resolution, caller: FunctionHeader) -> Callee | None:
    """The function as it really is. None if it takes no `std::vector`."""
    name, winner = caller.name, resolution.winners[caller.name]
    declaration = signatures.declaration_of(name, declarations(resolution))
    function = Bodies(resolution).of(Copy(*winner[:2])) if winner.rank > Rank.STUB else None
    if function is not None:
        signature = signatures.signature_of(function, declaration)
        header, module = function.header._replace(name=name), function.module
    else:
        signature = _in_library(caller, declaration)
        header, module = signature.header(name), None
    if not _has_objects(signature):
        return None
    if Triple.parse(resolution.triple).system == "windows":
        raise Unprovable("only the layout of libstdc++'s std::vector is known")
    try:
        signatures.fit(signature.with_spans(), caller)
    except Unprovable as fault:
        raise Unprovable(f"more than a vector differs for the caller: {fault}") from None
    if len(caller.parameters) != len(signature.parameters):
        raise Unprovable(f"the caller does not pass each vector as one '{signatures.SPAN}'")
    return Callee.of(header, signature, module)


def _in_library(caller: FunctionHeader, declaration: Declaration | None) -> Signature:
    if declaration:
        return signatures.read_signature(declaration.text)
    return signatures.signature_in_name(caller.name, caller) or Signature(None, ())


def advice(resolution: Resolution, claim: Copy) -> str | None:
    """The way out of a mismatch that a vector causes."""
    caller = claim.unit.header(claim.symbol)
    if not (isinstance(caller, FunctionHeader) and _takes_span(caller)):
        return None
    try:
        callee = _callee(resolution, caller)
    except Unprovable as fault:
        unit, symbol, _ = resolution.winners[caller.name]
        header = unit.header(symbol)
        known = header if isinstance(header, FunctionHeader) else caller
        how = signatures.how_to_declare(caller.name, known)
        return f"this looks like a vector, but --bridge-callables can't convert it: {fault}; {how}"
    if callee is None or resolution.options.bridge_callables:
        return None
    return "this looks like a vector; --bridge-callables converts it"


def unbridged(resolution: Resolution, names: Iterable[str]) -> Iterator[Diagnostic]:
    """For functions that only a library can define, which the link's own check can't see."""
    for name in names:
        claim = Copy(*resolution.winners[name][:2])
        caller = claim.unit.header(claim.symbol)
        declaration = signatures.declaration_of(name, declarations(resolution))
        with suppress(Unprovable):
            if isinstance(caller, FunctionHeader) and _has_objects(
                _in_library(caller, declaration)
            ):
                message = f"{describe(name)} takes a std::vector, but is passed '{signatures.SPAN}'"
                yield error(message, claim.unit.locate_use(name), advice(resolution, claim) or "")


def _body(module: Module, header: FunctionHeader, callee: Callee) -> Iterator[str]:
    yield from callee.slots()
    for i in callee.signature.vectors:
        span = header.parameters[i].type
        yield f"%data{i} = extractvalue {span} %a{i}, 0"
        yield f"%count{i} = extractvalue {span} %a{i}, 1"
    yield from callee.call()
    yield from ("br i1 %kept_sizes, label %done, label %resized", "resized:")
    yield from (trap_call(module, Status.REMOTE_ERROR.value), "br label %done", "done:")
    yield "ret void" if header.result == VOID else f"ret {header.result} %result"


def _add_adapter(module: Module, caller: FunctionHeader, callee: Callee) -> None:
    name = module.fresh_name(f"{caller.name}.bridge")
    module.rename({caller.name: name})
    (former,) = (function for function in module.functions if function.name == name)
    held = former.attributes.only((marks.DEVICE_CALL, marks.FUNCTION_ID))
    real = module.add_function(str(callee.header._replace(attributes=held)))
    if former.is_definition:  # a stub, which must now have the type of what may replace it
        make_stub(real)
    module.remove(former)
    reason = f"{describe(caller.name)} changed the size of a vector that belongs to its caller"
    header = FunctionHeader(
        name,
        caller.result,
        tuple(
            Parameter(each.type, travelling(each.attributes), f"%a{i}")
            for i, each in enumerate(caller.parameters)
        ),
        is_definition=True,
        binding=Binding("internal"),
        convention=caller.convention,
        result_attributes=travelling(caller.result_attributes),
        attributes=Attributes([string_attribute(marks.TRAP_REASON[1:-1], reason)]),
    )
    add_code(module, definition(header, list(_body(module, header, callee))), [callee])


def with_vector_adapters(resolution: Resolution, unit: InputModule) -> InputModule:
    """The unit with an adapter for each function that can have one. The check refuses the rest."""
    bridges = []
    for symbol in unit.summary.symbols:
        is_open = not symbol.is_definition or symbol.shape.is_stub
        if not (is_open and str(signatures.SPAN) in symbol.shape.signature):
            continue
        caller = unit.header(symbol)
        if not isinstance(caller, FunctionHeader) or not _takes_span(caller):
            continue
        with suppress(Unprovable):
            if callee := _callee(resolution, caller):
                bridges.append((caller, callee))
    if not bridges:
        return unit
    module = unit.module.copy()
    mark_cudaqs_stubs(module)
    for caller, callee in bridges:
        message = f"an adapter makes the std::vector that {describe(caller.name)} takes"
        emit(remark(message, unit.locate(caller.name)))
        _add_adapter(module, caller, callee)
    return unit.rewritten(str(module))
