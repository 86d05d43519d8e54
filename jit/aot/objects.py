"""The tasks that make one module into an object for a system linker, or into assembly.

They run in a worker. Up to the code generator a module is treated exactly as in the JIT.
"""

from __future__ import annotations

from irlink.ir.module import Module
from irlink.ir.syntax.attributes import string_attribute
from irlink.ir.target import Triple, architecture
from irlink.jit.codegen import lowering
from irlink.jit.codegen.settings import CodegenSettings
from irlink.llvm import codegen, native
from irlink.llvm.codegen import Machine

from . import support
from .processors import CPU, FEATURES


def _retargeted(text: str, machine: Machine) -> str:
    module, target = Module(text), Triple.parse(machine.triple)
    is_foreign = architecture(module.triple) not in ("", target.architecture)
    if is_foreign or target.is_gpu:  # all code in a GPU's file is for one processor
        for function in module.functions:
            if is_foreign or function.attributes.value(CPU) not in (None, machine.cpu):
                function.remove_attributes(CPU, FEATURES, '"tune-cpu"')
    if machine.features_before or machine.features_after:
        for function in module.definitions:
            if (own := function.attributes.value(FEATURES)) is not None:
                joined = ",".join(
                    filter(None, (machine.features_before, own, machine.features_after))
                )
                function.add_attributes(string_attribute("target-features", joined))
    if module.triple != machine.triple or not module.datalayout:
        module.set_directive("datalayout", codegen.layout_of(machine))
        module.set_directive("triple", machine.triple)
    return str(module)


def _keep_small_data_near(module: Module, most_bytes: int) -> None:
    """llvmlite can't set the threshold, and other objects take data below it to be near."""
    for variable in module.variables:
        header = variable.header
        is_placed = header.section or any(each.startswith("code_model") for each in header.clauses)
        is_ours = header.is_definition and not is_placed
        if is_ours and 0 < module.layout.size(header.value_type) <= most_bytes:
            variable.update(clauses=(*header.clauses, 'code_model "small"'))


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
    machine = settings.machine
    module = lowering.lower(_retargeted(text, machine), settings)
    level = lowering.generator_level(module, settings)
    if machine.largest_near_data:
        _keep_small_data_near(module, machine.largest_near_data)
    # Other formats than ELF have no GOT, or other rules for it.
    if settings.init_arrays and machine.reloc == "pic":
        lowering.assume_nothing_is_near(module)
        if kind != "program":
            _fit_for_a_library(module)
    stands_alone = kind in ("object", "assembly")
    data = _with_support(module, machine.triple) if stands_alone else bytes(module)
    return codegen.emit(data, machine, level, assembly=kind == "assembly")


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
