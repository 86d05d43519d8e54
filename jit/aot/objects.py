"""The tasks that make one module into an object for a system linker, or into assembly.

They run in a worker. Up to the code generator a module is treated exactly as in the JIT.
"""

from __future__ import annotations

from irlink.ir.module import Module
from irlink.ir.target import architecture
from irlink.jit.codegen import lowering
from irlink.jit.codegen.settings import CodegenSettings
from irlink.llvm import codegen, native

from . import support

_PROCESSOR_ATTRIBUTES = ('"target-cpu"', '"target-features"', '"tune-cpu"')


def _retargeted(text: str, settings: CodegenSettings) -> str:
    module, triple = Module(text), settings.machine.triple
    if module.triple == triple and module.datalayout:
        return text
    if architecture(module.triple) not in ("", architecture(triple)):
        for function in module.functions:
            function.remove_attributes(*_PROCESSOR_ATTRIBUTES)
    with native.target_machine(triple) as target:
        module.set_directive("datalayout", str(target.target_data))
    module.set_directive("triple", triple)
    return str(module)


def _fit_for_a_library(module: Module) -> None:
    """Code that was compiled for a program takes its own symbols and thread-locals to be near."""
    for symbol in module.symbols.values():
        binding = symbol.binding
        if binding.thread_local == "thread_local(localexec)":
            binding = binding._replace(thread_local="thread_local")
        if not (binding.is_local or binding.visibility):
            binding = binding._replace(dso_local=False)
        symbol.update(binding=binding)


def _with_support(module: Module, triple: str) -> bytes:
    used = [name for name in support.NAMES if name in module.symbols]
    provided = [name for name in used if module.symbols[name].is_definition]
    if used == provided:
        return bytes(module)
    definitions = support.support_module(used, provided, triple)
    return native.link([bytes(module), definitions.encode()]).encode()


def _compile(text: str, settings: CodegenSettings, kind: str) -> bytes:
    module = lowering.lower(_retargeted(text, settings), settings)
    level = lowering.generator_level(module, settings)
    if settings.init_arrays:  # other formats than ELF have no GOT, or other rules for it
        lowering.assume_nothing_is_near(module)
        if kind != "program":
            _fit_for_a_library(module)
    stands_alone = kind in ("object", "assembly")
    data = _with_support(module, settings.machine.triple) if stands_alone else bytes(module)
    return codegen.emit(data, settings.machine, level, assembly=kind == "assembly")


def for_program(text: str, settings: CodegenSettings) -> bytes:
    return _compile(text, settings, "program")


def for_shared(text: str, settings: CodegenSettings) -> bytes:
    return _compile(text, settings, "shared")


def for_object(text: str, settings: CodegenSettings) -> bytes:
    return _compile(text, settings, "object")


def for_assembly(text: str, settings: CodegenSettings) -> bytes:
    return _compile(text, settings, "assembly")


def for_support(text: str, settings: CodegenSettings) -> bytes:
    return codegen.emit(text.encode(), settings.machine, 2)
