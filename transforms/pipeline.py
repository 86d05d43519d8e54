"""Turns a pipeline into passes: ours, a user's, and LLVM's."""

from __future__ import annotations

import dataclasses
import difflib
import os
import pkgutil
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from itertools import groupby
from types import ModuleType

from irlink.support.diagnostics import Error, error
from irlink.support.options import Options, Pipeline, as_list

from .base import Pass
from .default import SIZE_LEVELS, Default
from .device import DeviceCall, DeviceDispatch, ResolveDevicePtr
from .spelling import Step, read_steps


def _has_name(kind: type) -> bool:
    return isinstance(getattr(kind, "name", None), str)


def _passes_in(module: ModuleType) -> dict[str, type[Pass]]:
    kinds = (kind for kind in vars(module).values() if isinstance(kind, type))
    return {kind.name: kind for kind in kinds if issubclass(kind, Pass) and _has_name(kind)}


@cache
def builtin_passes() -> dict[str, type[Pass]]:
    """Every pass in this package. To add one is to add its file."""
    found: dict[str, type[Pass]] = {}
    for each in pkgutil.iter_modules([os.path.dirname(__file__)]):
        found |= _passes_in(import_module(f"{__package__}.{each.name}"))
    return found


def _import_users(name: str) -> ModuleType:
    if not name.endswith(".py"):
        # The installed command, unlike `python -m`, does not look in the current folder.
        if os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        return import_module(name)
    with open(name, "rb") as file:
        return _import_file(os.path.abspath(name), file.read())


@cache
def _import_file(path: str, contents: bytes) -> ModuleType:
    """A pipeline is read more than once, but a user's file runs again only if it has changed."""
    spec = spec_from_file_location(f"irlink_user_pass_{zlib.crc32(os.fsencode(path))}", path)
    assert spec
    module = sys.modules[spec.name] = module_from_spec(spec)
    exec(compile(contents, path, "exec", dont_inherit=True), vars(module))
    return module


def _users_pass(step: Step) -> Pass:
    """One that is named as `module:Class` or `path/to/file.py:Class`."""
    from .blame import blaming

    home, _, class_name = step.name.rpartition(":")
    with blaming(f"cannot load the pass '{step.name}'", home):
        module = _import_users(home)
    kind = getattr(module, class_name, None)
    if kind is None:
        hints = _suggestions(class_name, vars(module))
        message = f"cannot load the pass '{step.name}': '{home}' has no '{class_name}'"
        raise Error(error(message, None, *hints))
    if not (isinstance(kind, type) and issubclass(kind, Pass) and _has_name(kind)):
        raise Error(f"'{step.name}' is not a subclass of irlink.transforms.Pass that has a name")
    with blaming(f"cannot create the pass '{kind.name}'", kind.__module__):
        return kind.configured(step.parameters)


def _suggestions(name: str, known: Iterable[str]) -> list[str]:
    return [f"did you mean '{near}'?" for near in difflib.get_close_matches(name, list(known), 1)]


def _is_llvms(step: Step | Pass) -> bool:
    if isinstance(step, Pass) or ":" in step.name:
        return False
    return step.name == Default.name or step.name not in builtin_passes()


def _is_all_llvms(step: Step) -> bool:
    return _is_llvms(step) and all(map(_is_all_llvms, step.nested))


def _unnested(steps: Iterable[Step]) -> Iterator[Step]:
    """Our passes and a user's take whole modules, so only `module(...)` can hold one."""
    for step in steps:
        if step.name == "module" and step.nested and not _is_all_llvms(step):
            yield from _unnested(step.nested)
        elif not step.nested or _is_all_llvms(step):
            yield step
        elif _is_llvms(step):
            inner = next(inner for inner in step.nested if not _is_all_llvms(inner))
            raise Error(f"'{inner}' runs on a whole module, so it can't be in {step.name}(...)")
        else:
            raise Error(f"the pass '{step.name}' holds no passes; options go between < and >")


def _steps_of(pipeline: Pipeline) -> Iterator[Step | Pass]:
    for part in as_list(pipeline):
        if isinstance(part, str):
            yield from _unnested(read_steps(part))
        elif isinstance(part, type) and issubclass(part, Pass):
            raise Error(f"a pipeline takes a pass and not its class: write {part.__name__}()")
        elif not isinstance(part, Pass):
            raise Error(f"a pipeline is made of names and Pass objects, not {part!r:.80}")
        elif not hasattr(part, "name"):
            raise Error(f"the class {type(part).__name__} needs a name, as every pass does")
        else:
            yield part


def _one_pass(step: Step | Pass) -> Pass:
    if isinstance(step, Pass):
        return step
    if ":" in step.name:
        return _users_pass(step)
    return builtin_passes()[step.name].configured(step.parameters)


def _llvms_passes(steps: Sequence[Step]) -> Pass:
    first, *others = steps
    if first.name == Default.name and not (others or set(first.parameters) & set(SIZE_LEVELS)):
        return _one_pass(first)  # llvmlite exports this, so every build of it will do
    from .llvm_passes import LlvmPasses, UnknownPass, llvm_pass_names

    try:
        return LlvmPasses.of(steps)
    except UnknownPass as fault:
        (name,) = fault.args
        hints = _suggestions(name, [*builtin_passes(), *dict(llvm_pass_names())])
        message = f"unknown pass '{name}'"
        raise Error(error(message, None, *hints, "'irlink opt --list' lists them")) from None


def parse_pipeline(pipeline: Pipeline) -> list[Pass]:
    """The passes to run. Each run of LLVM's passes becomes one."""
    passes: list[Pass] = []
    for are_llvms, steps in groupby(_steps_of(pipeline), _is_llvms):
        if are_llvms:
            passes.append(_llvms_passes([step for step in steps if isinstance(step, Step)]))
        else:
            passes += map(_one_pass, steps)
    return passes


def with_device_lowering(passes: list[Pass], options: Options, is_needed: bool) -> list[Pass]:
    """Put the device-call passes first, unless the pipeline places them, and pass on the flags."""
    kinds = (DeviceCall, ResolveDevicePtr) if is_needed else ()
    missing: list[Pass] = [kind() for kind in kinds if kind not in map(type, passes)]
    return [_with_flags(each, options) for each in (*missing, *passes)]


def _with_flags(step: Pass, options: Options) -> Pass:
    if isinstance(step, DeviceCall):
        step = dataclasses.replace(step, insert_trap=step.insert_trap or options.insert_trap)
    if isinstance(step, DeviceCall | DeviceDispatch):
        step = dataclasses.replace(step, device=(*step.device, *options.device))
    return step


def device_globs(options: Options) -> list[str]:
    """Those of `--device`, and of the passes in the pipeline."""
    passes = (
        each
        for each in parse_pipeline(options.pipeline)
        if isinstance(each, DeviceCall | DeviceDispatch)
    )
    return [*options.device, *(glob for each in passes for glob in each.device)]
