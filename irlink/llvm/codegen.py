"""Tasks that optimise IR for a machine and make its code. All but `host` run in workers only."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p
from functools import cache
from typing import Any, NamedTuple

from irlink.support import workers

from . import library, native


class Machine(NamedTuple):
    """What code is made for. A function's own "target-cpu" and "target-features" come first."""

    triple: str
    cpu: str = ""
    features: str = ""
    reloc: str = "pic"
    code_model: str = "default"
    abi: str = ""  # LLVM's name, such as "lp64d"
    # `irlink build` puts these around the features that a function has of its own.
    features_before: str = ""
    features_after: str = ""
    largest_near_data: int = 0  # in bytes, under x86-64's medium and large code models


def _answer(function: Any) -> str:
    function(byref(string := c_char_p()))
    return library.taken_text(string)


@cache
def host() -> Machine:
    llvm = library.opened()
    # They come in the order of a hash table, and the cache's keys hold them.
    features = sorted(_answer(llvm.LLVMPY_GetHostCPUFeatures).split(","), key=lambda f: f[1:])
    triple, cpu = _answer(llvm.LLVMPY_GetProcessTriple), _answer(llvm.LLVMPY_GetHostCPUName)
    return Machine(triple, cpu, ",".join(features))


def _target_machine(machine: Machine, level: int) -> Any:
    return native.target_machine(
        machine.triple,
        machine.cpu,
        machine.features,
        opt=level,
        reloc=machine.reloc,
        codemodel=machine.code_model,
        abiname=machine.abi,
    )


def layout_of(machine: Machine) -> str:
    with _target_machine(machine, 0) as target:
        return str(target.target_data)


@contextmanager
def _targeted(data: bytes, machine: Machine, level: int) -> Iterator[tuple[Any, Any]]:
    """The verified module, with the machine's triple and layout, and LLVM's target machine."""
    with _target_machine(machine, level) as target, native.loaded(data) as module:
        module.triple, module.data_layout = machine.triple, str(target.target_data)
        yield module, target


def optimize(data: bytes, machine: Machine, level: int) -> str:
    with _targeted(data, machine, level) as (module, target):
        native.run_pipeline(module, target, level)
        return native.printed(module)


def emit(data: bytes, machine: Machine, level: int, assembly: bool = False) -> bytes:
    """An object file, or assembly. `level` is the code generator's: no IR optimiser runs."""
    with _targeted(data, machine, level) as (module, target):
        try:
            if assembly:
                return str(target.emit_assembly(module)).encode()
            return bytes(target.emit_object(module))
        except RuntimeError as fault:
            raise native.Rejected(str(fault).strip() or workers.messages()) from None
