"""What happens to one module on its way to machine code, in the JIT and ahead of time alike.

All of it runs in a worker, so that modules are rewritten in parallel and only on a cache miss.
"""

from __future__ import annotations

from functools import partial

from irlink.ir import fast_edits, marks
from irlink.ir.entities import Function, Variable
from irlink.ir.fast_edits import insert_before_calls
from irlink.ir.items import MetadataBlock
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.calls import Call
from irlink.ir.syntax.cursor import elements, global_named, typed_value
from irlink.llvm import codegen
from irlink.support.demangle import describe
from irlink.transforms.device import ResolveDevicePtr
from irlink.transforms.device.stubs import make_stub, mark_cudaqs_stubs
from irlink.transforms.promises import withdraw_promises
from irlink.transforms.trap_unreachable import TrapUnreachable, debug_location

from . import bfloat
from .settings import TRAP_SITE, CodegenSettings

_DEFAULT_PRIORITY = 65535
_STRUCTOR_SECTIONS = {"llvm.global_ctors": ".init_array", "llvm.global_dtors": ".fini_array"}
# With these LLVM would take some symbols to be near, or thread-locals to be the executable's own.
_NEARNESS_FLAGS = ("PIE Level", "direct-access-external-data", "Code Model")
_COROUTINES, _TYPE_TESTS = "llvm.coro.", "llvm.type."
_KEPT_LINKAGES = {"linkonce": "weak", "linkonce_odr": "weak_odr"}
# Of what clang writes itself: static initialisers, `__clang_call_terminate`, thread-local wrappers.
_GENERATED_PREFIXES = ("__cxx_global_", "_GLOBAL__", "__clang_", "__tls_init", "__dtor_", "_ZTW")

# Level 2 takes longer to make nearly the same code.
_USUAL_GENERATOR_LEVEL = 1


def _is_stub(function: Function) -> bool:
    return function.is_definition and function.attributes.has(marks.STUB)


def _place_stubs(module: Module, settings: CodegenSettings) -> None:
    mark_cudaqs_stubs(module)
    for name in settings.new_stubs:
        function = module.function(name)
        assert function
        make_stub(function)
    withdraw_promises(module, settings.new_stubs)
    for function in module.definitions if marks.STUB in str(module) else ():
        if _is_stub(function):
            # What replaces a stub may be in another library.
            function.text = fast_edits.without_nearness(function.text)
            if function.name in settings.dropped_stubs:
                function.text = str(function.header.declaration())


def _source_name(function: Function) -> str:
    """A clone goes by the name of its original."""
    attributes = function.attributes
    original = function.name.rpartition(".scoped")[0] if attributes.has(marks.SCOPED) else ""
    return attributes.value(marks.SOURCE_NAME) or original or function.name


def keep_name_for_traps(function: Function, name: str) -> None:
    """Have a function's traps give the name that it had in its input, whatever it is called now."""
    if not function.attributes.has(marks.SCOPED):
        function.add_attributes(f"{marks.SOURCE_NAME}={lexer.quote(name)}")


def _trap_site(function: Function, code: str) -> str:
    name = describe(_source_name(function))
    if reason := function.attributes.value(marks.TRAP_REASON):
        return reason
    if _is_stub(function):
        return f"the device function {name} was called, but it has only a stub"
    if code != str(marks.UNREACHABLE_CODE):
        return f"{name} trapped"
    return f"unreachable code was run in {name}"


def _site_call(function: Function, trap: Call) -> str:
    if trap.attributes.has(marks.TRAP_REASON):
        return ""
    module = function.module
    site = _trap_site(function, next((each.value for each in trap.arguments), "")) + "\0"
    text = f"[{len(lexer.encode(site))} x i8] c{lexer.quote(site)}"
    name = lexer.spell("@", module.fresh_name(f"irlink.site.{len(module.symbols)}"))
    module.add(f"{name} = private unnamed_addr constant {text}")
    return f"call void @{TRAP_SITE}(ptr {name}){debug_location(function)}"


def _name_trap_sites(module: Module) -> None:
    """Before each trap, tell the runtime where it is. Unlike an address, that survives inlining."""
    if marks.TRAP_FUNCTION not in module.symbols:
        return
    module.declare(f"declare void @{TRAP_SITE}(ptr) nounwind cold")
    for function in module.definitions:
        if marks.TRAP_FUNCTION in function.text:
            if marks.DISPATCH_FRAME in function.text:
                from .frame_traps import name_frame_traps

                name_frame_traps(function, _source_name(function))
            name_site = partial(_site_call, function)
            function.text = insert_before_calls(function.text, marks.TRAP_FUNCTION, name_site)


def _give_traps_their_lines(module: Module) -> None:
    """The pass leaves them at line 0, and a backtrace should show that of the `unreachable`."""
    for function in module.definitions if marks.TRAP_FUNCTION in module.symbols else ():
        if marks.TRAP_FUNCTION in function.text and (nowhere := debug_location(function)):
            for end in list(function.instructions("unreachable")):
                trap, line = end.previous, end.attachment("!dbg")
                if trap and line and marks.TRAP_FUNCTION in trap.text:
                    trap.text = trap.text.replace(nowhere, f", !dbg {line}")


def _finish_for_link_time(module: Module, machine: codegen.Machine) -> Module:
    """Bitcode for LTO keeps intrinsics that the link is to lower, and no code generator takes."""
    if any(name.startswith(_COROUTINES) for name in module.symbols):
        _keep_winners(module)
        module = Module(codegen.optimize(bytes(module), machine, 0))
    if any(name.startswith(_TYPE_TESTS) for name in module.symbols):
        from . import type_tests

        type_tests.lower(module)
    return module


def _keep_winners(module: Module) -> None:
    """The optimiser drops an unused linkonce definition, but other inputs now rely on this copy."""
    for symbol in module.symbols.values():
        if "linkonce" in symbol.text and (linkage := _KEPT_LINKAGES.get(symbol.linkage)):
            symbol.update(binding=symbol.binding.with_linkage(linkage))


def _structors_as_arrays(module: Module) -> None:
    """llvmlite would write `.ctors`, which lld skips in silence."""
    for name, section in _STRUCTOR_SECTIONS.items():
        table = module.symbols.get(name)
        if not isinstance(table, Variable):
            continue
        by_priority: dict[int, list[str]] = {}
        for row in elements(table.header.initializer):
            fields = [typed_value(field)[1] for field in elements(typed_value(row)[1])]
            if not fields or fields[1] == "null":
                break
            key = module.symbols.get(global_named(fields[2]) or "") if fields[2:] else None
            if key is None or (key.is_definition and key.linkage != "available_externally"):
                priority = min(int(fields[0]) % 2**32, _DEFAULT_PRIORITY)
                by_priority.setdefault(priority, []).append(f"ptr {fields[1]}")
        module.remove(table)
        for priority, functions in by_priority.items():
            place = section if priority == _DEFAULT_PRIORITY else f"{section}.{priority:05}"
            module.add(
                f"@{module.fresh_name('irlink' + place)} = private global "
                f'[{len(functions)} x ptr] [{", ".join(functions)}], section "{place}", '
                f"align {module.layout.pointer_bits() // 8}"
            )


def assume_nothing_is_near(module: Module) -> None:
    """Have code reach each symbol that the module does not define through the GOT."""
    for symbol in module.symbols.values():
        text = symbol.text
        may_be_declaration = not text.startswith("define") or "available_externally" in text
        if (
            may_be_declaration
            and any(word in text for word in ("dso_local", "hidden", "protected"))
            and (not symbol.is_definition or symbol.linkage == "available_externally")
        ):
            symbol.text = fast_edits.without_nearness(text)
    for block in module.items_of(MetadataBlock):
        for flag in _NEARNESS_FLAGS:  # renaming them saves indexing all the debug info
            block.text = block.text.replace(f'!"{flag}"', f'!"no {flag}"')


def _is_unoptimised(function: Function) -> bool:
    """At -O0 clang leaves `optnone` off `always_inline` functions, and off some of its own."""
    attributes = function.attributes
    is_generated = attributes.has("noinline") and function.name.startswith(_GENERATED_PREFIXES)
    is_exempt = is_generated or attributes.has("alwaysinline")
    return attributes.has("optnone") or (is_exempt and not attributes.has(marks.SCOPED))


def generator_level(module: Module, settings: CodegenSettings) -> int:
    """With no -O: quick code generation for a module that its front end did not optimise."""
    if settings.level is not None:
        return settings.level
    if "optnone" not in module.source:
        return _USUAL_GENERATOR_LEVEL
    groups = module.attribute_groups.items()
    signs = [f" {name} " for name, group in groups if group.attributes.has("optnone")]
    doubtful = (f for f in module.definitions if not any(sign in f.text for sign in signs))
    return 0 if all(map(_is_unoptimised, doubtful)) else _USUAL_GENERATOR_LEVEL


def lower(source: str | Module, settings: CodegenSettings) -> Module:
    """An isolated input with its device calls and traps lowered, optimised as asked."""
    module = Module(source) if isinstance(source, str) else source
    ResolveDevicePtr().apply(module)
    _place_stubs(module, settings)
    if not settings.level:
        TrapUnreachable().apply(module)
        _give_traps_their_lines(module)
    _name_trap_sites(module)
    if settings.level is not None:
        _keep_winners(module)
        module = Module(codegen.optimize(bytes(module), settings.machine, settings.level))
    module = _finish_for_link_time(module, settings.machine)
    bfloat.add_helpers(module, settings.machine.triple)
    if settings.init_arrays:
        _structors_as_arrays(module)
    return module
