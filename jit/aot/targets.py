"""Chooses the machine that `irlink build` makes code for."""

from __future__ import annotations

from irlink.ir.data_layout import DataLayout
from irlink.ir.target import Triple, architecture, is_elf, with_each_part_in_place
from irlink.linker.checks.idle_targets import has_idle_target
from irlink.linker.linked import Link
from irlink.linker.resolution.flags import number
from irlink.linker.resolution.resolve import Resolution
from irlink.linker.resolution.suspects import target_abi
from irlink.llvm import codegen, native
from irlink.llvm.codegen import Machine
from irlink.support import workers
from irlink.support.diagnostics import Error, Location, emit, error, warning

from .processors import Request, with_processor

# By the value of the module flag. llvmlite lacks the first, "tiny", and "small" reaches further.
_CODE_MODELS = {0: "small", 1: "small", 2: "kernel", 3: "medium", 4: "large"}
# llvmlite's default is always "small". These have another in LLVM, at least in ELF.
_MEDIUM_BY_DEFAULT = ("ppc64", "ppc64le", "loongarch64")


def is_native(triple: str) -> bool:
    """Whether this machine's own compiler can link code for it."""
    target = Triple.parse(triple)
    is_same = target.architecture == architecture(codegen.host().triple)
    return is_same and target.system == "linux" and not target.has_short_pointers


def check_abi(machine: Machine) -> None:
    """A task. LLVM only warns of an ABI that the features do not allow, and takes another."""
    codegen.emit(b"define void @f() { ret void }", machine, 0, assembly=True)
    for line in workers.messages().splitlines():
        if why := line.rpartition(" (ignoring target-abi)")[0]:
            raise native.Rejected(f"the inputs are for the ABI '{machine.abi}': {why}")


def _check_fit(resolution: Resolution, machine: Machine) -> None:
    own = resolution.triple
    same_format = is_elf(own) == is_elf(machine.triple)
    if not architecture(own) or (architecture(own) == architecture(machine.triple) and same_format):
        return
    unit = next(u for u in resolution.units if u.summary.directives.get("triple") == own)
    if has_idle_target(unit) and is_native(machine.triple):
        return
    message = f"this module is for '{own}', but is being compiled for '{machine.triple}'"
    way_out = "have the front end compile for that target"
    wanted = DataLayout(workers.call(codegen.layout_of, machine))
    given = DataLayout(resolution.datalayout) if resolution.datalayout else wanted
    differs = (given.pointer_bits(), given.big_endian) != (wanted.pointer_bits(), wanted.big_endian)
    if differs and not resolution.options.allow_mismatch:
        why = "they differ in pointer size or byte order"
        raise Error(error(message, Location(unit.name), why, f"{way_out}, or use --allow-mismatch"))
    why = "the sizes and the calling convention that its front end chose stay as they are"
    emit(warning(message, Location(unit.name), why, way_out))


def _abi(resolution: Resolution, target: Triple) -> str:
    # PowerPC has no flag for it, but function pointers are aligned differently.
    if target.architecture == "ppc64" and "Fn32" in resolution.datalayout.split("-"):
        return "elfv2"
    return target_abi(resolution)


def _relocation_model(target: Triple, is_marked_pic: bool, code_model: str) -> str:
    """As in clang, code for an operating system is position-independent if its model allows."""
    if not (target.is_elf or target.is_wasm):
        return "default"
    has_loader = target.is_elf and (target.system or target.is_gpu)
    is_fixed = code_model == "kernel" or (code_model == "large" and target.architecture != "x86_64")
    return "pic" if is_marked_pic or (has_loader and not is_fixed) else "static"


def _as_the_flags_say(link: Link, triple: str) -> Machine:
    """What a front end chose for another architecture means nothing here."""
    target = Triple.parse(triple)
    applies = architecture(link.resolution.triple) in ("", target.architecture)
    flags = {merged.flag.name: number(merged.flag) for merged in link.flags.flags if applies}
    usual = "medium" if target.is_elf and target.architecture in _MEDIUM_BY_DEFAULT else "default"
    code_model = _CODE_MODELS.get(flags.get("Code Model", -1), usual)
    return Machine(
        triple,
        reloc=_relocation_model(target, bool(flags.get("PIC Level")), code_model),
        code_model=code_model,
        abi=_abi(link.resolution, target) if applies else "",
        largest_near_data=flags.get("Large Data Threshold", 0),
    )


def machine_for(link: Link, request: Request) -> Machine:
    """With no triple in the request or in the inputs, it is of this machine's kind."""
    resolution = link.resolution
    own = resolution.triple if architecture(resolution.triple) else codegen.host().triple
    machine = _as_the_flags_say(link, with_each_part_in_place(request.triple or own))
    try:
        if not is_native(machine.triple):  # so that a target which LLVM lacks is named first
            workers.call(codegen.layout_of, machine)
        machine = with_processor(machine, resolution, request)
        if machine.abi:
            workers.call(check_abi, machine)
        _check_fit(resolution, machine)
    except native.Rejected as fault:
        raise Error(fault.message) from None
    except workers.WorkerDied as fault:
        raise Error(f"LLVM cannot make code for '{machine.triple}': {fault.reason}") from None
    return machine
