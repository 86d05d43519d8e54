"""Reads pipelines, which are spelled as LLVM's: `device-call<insert-trap>,default<O2>`."""

from __future__ import annotations

import dataclasses
import difflib
import os
import pkgutil
import re
import sys
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType

from irlink.support.diagnostics import Error, error
from irlink.support.options import Options, Pipeline, as_list

from .base import Pass
from .device_call import DeviceCall
from .resolve_device_ptr import ResolveDevicePtr

_STEP = re.compile(r"\s*([^,<>\s]+)\s*(?:<([^<>]*)>)?\s*(?:,(?=.)|\Z)")


def _passes_in(module: ModuleType) -> dict[str, type[Pass]]:
    kinds = (kind for kind in vars(module).values() if isinstance(kind, type))
    return {kind.name: kind for kind in kinds if issubclass(kind, Pass) and "name" in vars(kind)}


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
        sys.path += [os.getcwd()] * (os.getcwd() not in sys.path)
        return import_module(name)
    with open(name, "rb") as file:
        return _import_file(os.path.abspath(name), file.read())


@cache
def _import_file(path: str, contents: bytes) -> ModuleType:
    """A pipeline is read more than once, but a user's file runs again only if it has changed."""
    spec = spec_from_file_location(f"irlink_user_pass_{os.path.basename(path)[:-3]}", path)
    assert spec
    module = sys.modules[spec.name] = module_from_spec(spec)
    exec(compile(contents, path, "exec", dont_inherit=True), vars(module))
    return module


def find_pass(name: str) -> type[Pass]:
    """A pass of ours by name, or a user's as `module:Class` or `path/to/file.py:Class`."""
    home, _, class_name = name.rpartition(":")
    if home:
        try:
            kind = getattr(_import_users(home), class_name)
        except Exception as fault:
            raise Error(
                f"cannot load the pass '{name}': {type(fault).__name__}: {fault}"
            ) from fault
        if not (isinstance(kind, type) and issubclass(kind, Pass) and hasattr(kind, "name")):
            raise Error(f"'{name}' is not a subclass of irlink.transforms.Pass that has a name")
        return kind
    if name not in builtin_passes():
        near = [
            f"did you mean '{each}'?"
            for each in difflib.get_close_matches(name, builtin_passes(), 1)
        ]
        raise Error(error(f"unknown pass '{name}'", None, *near, "'irlink opt --list' lists them"))
    return builtin_passes()[name]


def parse_pipeline(pipeline: Pipeline) -> list[Pass]:
    passes: list[Pass] = []
    for part in as_list(pipeline):
        if not isinstance(part, (str, Pass)):
            raise Error(f"a pipeline is made of names and Pass objects, not {part!r:.80}")
        passes += _parse_text(part) if isinstance(part, str) else [part]
    return passes


def _parse_text(text: str) -> list[Pass]:
    passes, position = [], 0
    while text[position:].strip():
        step = _STEP.match(text, position)
        if step is None:
            raise Error(f"cannot read the pipeline at '{text[position:]}'")
        parameters = [part.strip() for part in (step[2] or "").split(";") if part.strip()]
        passes.append(find_pass(step[1]).configured(parameters))
        position = step.end()
    return passes


def with_device_lowering(passes: list[Pass], options: Options, is_needed: bool) -> list[Pass]:
    """Put the device-call passes first, unless the pipeline places them, and pass on the flags."""
    kinds = (DeviceCall, ResolveDevicePtr) if is_needed else ()
    missing: list[Pass] = [kind() for kind in kinds if kind not in map(type, passes)]
    return [
        dataclasses.replace(
            each,
            device=(*each.device, *options.device),
            insert_trap=each.insert_trap or options.insert_trap,
        )
        if isinstance(each, DeviceCall)
        else each
        for each in (*missing, *passes)
    ]
