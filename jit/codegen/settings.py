"""What, besides its text, decides the code that is made of a module."""

from __future__ import annotations

from typing import NamedTuple

from irlink.llvm.codegen import Machine
from irlink.support.diagnostics import Error

# `void (ptr)`: called just before each trap with a C string that says which function is trapping.
TRAP_SITE = "__irlink_trap_site"
# How the site starts of a trap whose code is a frame's status, without its usual meaning.
DEVICE_CALL_SITE = "a device call"


class Unsupported(Error):
    """The input is valid, but the JIT cannot run it."""


class CodegenSettings(NamedTuple):
    machine: Machine
    level: int | None = None  # of -O. With none or 0, a reached `unreachable` traps.
    init_arrays: bool = True  # constructors go in `.init_array`, as ELF has them
    new_stubs: tuple[str, ...] = ()  # declarations that get a body which traps
    dropped_stubs: tuple[str, ...] = ()  # stubs that become declarations
    shares_locals: bool = False  # the JIT can find the address of local symbols
    # Makes the symbols that the JIT adds to the object differ from those of every other.
    tag: str = ""


class Parts(NamedTuple):
    """What is left of a job, for several workers. A step is a task's name and its arguments."""

    steps: list[tuple[object, ...]]
    last_step: tuple[object, ...]  # its last argument will be the list of the others' results
