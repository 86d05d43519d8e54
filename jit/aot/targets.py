"""Chooses the machine that `irlink build` makes code for."""

from __future__ import annotations

from irlink.ir.data_layout import DataLayout
from irlink.ir.target import Triple, architecture, is_elf
from irlink.linker.resolution.resolve import Resolution
from irlink.llvm import codegen, native
from irlink.llvm.codegen import Machine
from irlink.support import workers
from irlink.support.diagnostics import Error, Location, emit, error, warning

# With no features LLVM would assume no floating-point unit, and an ABI that no distribution has.
_RISCV_LINUX_FEATURES = "+m,+a,+f,+d,+c"
# LLVM's own defaults for these are older than today's drivers and tools support.
_BASELINE_GPUS = {"amdgcn": "gfx900", "nvptx": "sm_52", "nvptx64": "sm_52"}


def is_native(triple: str) -> bool:
    """Whether this machine's own compiler can link code for it."""
    target = Triple.parse(triple)
    return target.architecture == architecture(codegen.host().triple) and target.system == "linux"


def layout_of(machine: Machine) -> str:
    """A task: LLVM's data layout for a machine that it knows."""
    with native.target_machine(*machine[:3]) as target:
        if "not a recognized" in workers.messages():
            raise native.Rejected(f"'{machine.cpu}' is not a processor of '{machine.triple}'")
        return str(target.target_data)


def _processor_of_functions(resolution: Resolution) -> tuple[str, str]:
    """A GPU's or a RISC-V object's header must say what its functions were compiled for."""
    for unit in resolution.units:
        for function in unit.module.definitions:
            if cpu := function.attributes.value('"target-cpu"'):
                return cpu, function.attributes.value('"target-features"') or ""
    return "", ""


def _check_fit(resolution: Resolution, machine: Machine) -> None:
    try:
        wanted = DataLayout(workers.call(layout_of, machine))
    except native.Rejected as fault:
        raise Error(fault.message) from None
    except workers.WorkerDied as fault:
        raise Error(f"LLVM cannot make code for '{machine.triple}': {fault.reason}") from None
    own = resolution.triple
    same_format = is_elf(own) == is_elf(machine.triple)
    if not architecture(own) or (architecture(own) == architecture(machine.triple) and same_format):
        return
    unit = next(u for u in resolution.units if u.summary.directives.get("triple") == own)
    message = f"this module is for '{own}', but is being compiled for '{machine.triple}'"
    way_out = "have the front end compile for that target"
    given = DataLayout(resolution.datalayout) if resolution.datalayout else wanted
    differs = (given.pointer_bits(), given.big_endian) != (wanted.pointer_bits(), wanted.big_endian)
    if differs and not resolution.options.allow_mismatch:
        why = "they differ in pointer size or byte order"
        raise Error(error(message, Location(unit.name), why, f"{way_out}, or use --allow-mismatch"))
    why = "the sizes and the calling convention that its front end chose stay as they are"
    emit(warning(message, Location(unit.name), why, way_out))


def machine_for(resolution: Resolution, target: str | None, cpu: str | None) -> Machine:
    """This very processor, as in the JIT, unless the inputs or the flags name another."""
    own = resolution.triple if architecture(resolution.triple) else ""
    if not target and (not own or is_native(own)):
        if not cpu:
            return codegen.host()
        target = codegen.host().triple
    triple, features = target or own, ""
    if not cpu and not is_native(triple) and architecture(own) == architecture(triple):
        cpu, features = _processor_of_functions(resolution)
    parsed = Triple.parse(triple)
    if not features and (parsed.architecture, parsed.system) == ("riscv64", "linux"):
        features = _RISCV_LINUX_FEATURES
    cpu = cpu or _BASELINE_GPUS.get(parsed.architecture, "")
    machine = Machine(triple, cpu, features, "pic" if parsed.is_elf else "default")
    _check_fit(resolution, machine)
    return machine
