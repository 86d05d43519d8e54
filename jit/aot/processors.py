"""Chooses the processor and the features that `irlink build` makes code for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from irlink.ir.entities import Function
from irlink.ir.target import Triple, architecture
from irlink.linker.resolution.resolve import Resolution
from irlink.llvm import codegen, native
from irlink.llvm.codegen import Machine
from irlink.support import workers
from irlink.support.diagnostics import Error, emit, error, warning

CPU, FEATURES = '"target-cpu"', '"target-features"'
NATIVE = "native"

# Their objects say nothing of the processor, so a function that names none gets the baseline.
_WITHOUT_HEADER = ("x86", "x86_64", "aarch64", "aarch64_be", "aarch64_32")
# With no features LLVM would assume no floating-point unit, and an ABI that no distribution has.
_RISCV_LINUX_FEATURES = ("+m", "+a", "+f", "+d", "+c")
# LLVM's own defaults for these are older than today's drivers and tools support.
_BASELINE_GPUS = {"amdgcn": "gfx900", "nvptx": "sm_52", "nvptx64": "sm_52"}
_PTX = "+ptx"


class Request(NamedTuple):
    """What --target, --cpu and --features ask for."""

    triple: str | None = None
    cpu: str | None = None
    features: Sequence[str] = ()  # each starts with + or -


def _definitions(resolution: Resolution) -> Iterator[Function]:
    for unit in resolution.units:
        yield from unit.module.definitions


def _number(name: str) -> int:
    """That of `sm_90a` or `+ptx80`."""
    return int("".join(filter(str.isdecimal, name)) or 0)


def _shared_by_functions(resolution: Resolution, target: Triple) -> tuple[str, list[str]]:
    """What the object's header must say. One function's extras, as in `target("v")`, stay out."""
    all_attributes = [function.attributes for function in _definitions(resolution)]
    cpus = list(dict.fromkeys(filter(None, (each.value(CPU) for each in all_attributes))))
    listed = dict.fromkeys(filter(None, (each.value(FEATURES) for each in all_attributes)))
    lists = [features.split(",") for features in listed]
    if target.is_nvptx:  # a file has one version and one processor, and newer ones include older
        versions = [each for features in lists for each in features if each.startswith(_PTX)]
        return max(cpus, key=_number, default=""), sorted(versions, key=_number)[-1:]
    first, *others = lists or [[]]
    shared = [feature for feature in first if all(feature in other for other in others)]
    return cpus[0] if len(cpus) == 1 or (cpus and target.is_gpu) else "", shared


def _for_the_abi(target: Triple, abi: str, is_described: bool) -> Sequence[str]:
    """Without the registers that an ABI passes floats in, LLVM would use another ABI."""
    if target.architecture.startswith("riscv"):
        if target.system == "linux" and not is_described and not abi.endswith("e"):
            return _RISCV_LINUX_FEATURES
        return {"f": ["+f"], "d": ["+f", "+d"], "e": ["+e"]}.get(abi[-1:], [])
    if target.is_hard_float and not is_described:
        return ["+vfp2sp" if target.is_thumb else "+vfp2"]
    return []


def least_ptx_version(machine: Machine) -> int:
    """A task: the first that knows the processor. LLVM writes it if no feature names another."""
    lines = codegen.emit(b"", machine, 0, assembly=True).decode().splitlines()
    return next(_number(line) for line in lines if line.startswith(".version"))


def check_names(machine: Machine) -> None:
    """A task. LLVM only warns of a processor or a feature that it does not know."""
    native.target_machine(machine.triple, machine.cpu, machine.features).close()
    for line in workers.messages().splitlines():
        name, found, rest = line.partition(" is not a recognized ")
        if found:
            raise native.Rejected(f"{name} is not a {rest.split()[0]} of '{machine.triple}'")


def _warn_if_overruled(resolution: Resolution, cpu: str) -> None:
    for function in _definitions(resolution):
        if (own := function.attributes.value(CPU)) and own != cpu:
            message = f"--cpu {cpu} does not apply to a function that is for '{own}', as this is"
            way_out = "choose the processor in its front end, or add to it with --features"
            emit(warning(message, function.location, way_out))
            return


def _this_processor(machine: Machine) -> Machine:
    host = codegen.host()
    if architecture(machine.triple) != architecture(host.triple):
        message = f"--cpu {NATIVE} means this machine's processor, but the target is"
        raise Error(error(f"{message} '{machine.triple}'", None, "name one of that target's"))
    present = ",".join(each for each in host.features.split(",") if each.startswith("+"))
    return machine._replace(cpu=host.cpu, features=host.features, features_before=present)


def _named_processor(machine: Machine, resolution: Resolution, request: Request) -> Machine:
    target, cpu = Triple.parse(machine.triple), request.cpu or ""
    features: list[str] = []
    if architecture(resolution.triple) in ("", target.architecture):
        if target.architecture not in _WITHOUT_HEADER:
            own, features = _shared_by_functions(resolution, target)
            if cpu not in ("", own) and own and not target.is_nvptx:
                features = []  # they describe the other processor
            cpu = cpu or own
        if request.cpu and not target.is_gpu:
            _warn_if_overruled(resolution, request.cpu)
    is_described = bool(features or (request.cpu and target.is_hard_float))
    features = [*_for_the_abi(target, machine.abi, is_described), *features]
    machine = machine._replace(cpu=cpu or _BASELINE_GPUS.get(target.architecture, ""))
    if target.is_nvptx and features:
        is_replaced = any(each.startswith(_PTX) for each in request.features)
        if is_replaced or _number(features[0]) < workers.call(least_ptx_version, machine):
            features = []
    return machine._replace(features=",".join(features))


def with_processor(machine: Machine, resolution: Resolution, request: Request) -> Machine:
    """The target's baseline, unless the inputs or the request name more."""
    is_native, added = request.cpu == NATIVE, ",".join(request.features)
    if request.cpu or added:
        cpu = "" if is_native else request.cpu or ""
        workers.call(check_names, Machine(machine.triple, cpu, added))
    if is_native:
        machine = _this_processor(machine)
    else:
        machine = _named_processor(machine, resolution, request)
    features = ",".join(filter(None, (machine.features, added)))
    return machine._replace(features=features, features_after=added)
