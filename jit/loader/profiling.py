"""What clang's driver and the system linker do for `-fprofile-instr-generate` and its kin."""

from __future__ import annotations

from irlink.linker.linked import Link
from irlink.support.diagnostics import Error, Location, error

# Nothing refers to it. The driver passes it with `-u`, and its constructor has the profile written.
PROFILE_RUNTIME = "__llvm_profile_runtime"
# The runtime and the program may each have a pool of nodes for value profiles. Either will do.
SPARE_POOL_BOUNDS = frozenset({"__start___llvm_prf_vnds", "__stop___llvm_prf_vnds"})
RUNTIME_HINT = "add $(clang -print-runtime-dir)/libclang_rt.profile*.a to the inputs"
# Code from `-pg` calls one of these, which count nothing unless the link had that flag too.
GPROF_HOOKS = frozenset({"mcount", "_mcount", "__fentry__"})
_COUNTERS = "__profc_"
_HEADER_READER, _HEADER_BYTES = b"__llvm_write_binary_ids", 64


def instrumented_input(link: Link) -> Location | None:
    """The first that has counters."""
    for unit in link.units:
        if any(name.startswith(_COUNTERS) for name in unit.symbols):
            return Location(unit.name)
    return None


def lacking_runtime(place: Location) -> Error:
    message = "this input counts for a profile, but no library has the runtime that writes one"
    return Error(error(message, place, RUNTIME_HINT))


def with_blank_header(native: bytes) -> bytes:
    """The runtime looks for a build id in the executable's ELF header. It gets one of zeros."""
    if _HEADER_READER not in native:
        return native
    from irlink.support import elf

    file = elf.ObjectFile(native)
    for symbol in file.symbols:
        if symbol.name in ("__ehdr_start", "_DYNAMIC") and not symbol.section:
            symbol.binding, symbol.section = elf.GLOBAL, elf.COMMON
            symbol.value, symbol.size = 8, _HEADER_BYTES  # a common's value is its alignment
    return bytes(file)
