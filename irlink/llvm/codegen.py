"""Tasks that optimise IR for a machine and make its code. All but `host` run in workers only."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from irlink.support import workers

from . import native


class Machine(NamedTuple):
    """What code is made for. A function's own "target-cpu" and "target-features" come first."""

    triple: str
    cpu: str = ""
    features: str = ""
    reloc: str = "pic"
    code_model: str = "default"


@cache
def host() -> Machine:
    import llvmlite.binding as llvm

    features = llvm.get_host_cpu_features().flatten()
    return Machine(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


@contextmanager
def _targeted(data: bytes, machine: Machine, level: int) -> Iterator[tuple[Any, Any]]:
    """The verified module, with the machine's triple and layout, and LLVM's target machine."""
    triple, cpu, features, reloc, code_model = machine
    with (
        native.target_machine(
            triple, cpu, features, opt=level, reloc=reloc, codemodel=code_model
        ) as target,
        native.loaded(data) as module,
    ):
        module.triple, module.data_layout = triple, str(target.target_data)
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
