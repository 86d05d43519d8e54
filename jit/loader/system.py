"""The C library, the dynamic loader, and the compiler's support libraries."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from functools import cache

from irlink.ir.syntax.lexer import decode, encode

# What a C++ compiler would link, and what LLVM's code calls for i128, half and wide atomics.
_SUPPORT_LIBRARIES = ("libm.so.6", "libstdc++.so.6", "libgcc_s.so.1", "libatomic.so.1")
_RTLD_DI_LINKMAP = 2
_RTLD_DL_LINKMAP = 2

libc = ctypes.CDLL(None)
libc.dlsym.argtypes, libc.dlsym.restype = (ctypes.c_void_p, ctypes.c_char_p), ctypes.c_void_p
_dlopen = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int)(("dlopen", libc))
_dlerror = ctypes.CFUNCTYPE(ctypes.c_char_p)(("dlerror", libc))


class _LinkMap(ctypes.Structure):
    _fields_ = (
        ("base", ctypes.c_size_t),
        ("path", ctypes.c_char_p),
        ("dynamic", ctypes.c_void_p),
        ("next", ctypes.c_void_p),
    )


class _Place(ctypes.Structure):
    _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


def lookup(library: ctypes.CDLL, name: str) -> int | None:
    """The address of a symbol of the library, or of one that it depends on."""
    address: int | None = libc.dlsym(library._handle, encode(name))
    if address is None and "@" in name:  # as `.symver` writes it
        plain, _, version = encode(name).partition(b"@")
        dlvsym = libc["dlvsym"]
        dlvsym.restype = ctypes.c_void_p
        address = dlvsym(ctypes.c_void_p(library._handle), plain, version.lstrip(b"@"))
    return address


def dlopen(path: bytes, mode: int) -> int:
    """0 if it fails, and then `loader_error` says why."""
    return _dlopen(path, mode) or 0


def loader_error() -> str:
    return decode(_dlerror() or b"")


def _link_map(handle: int) -> _LinkMap:
    address = ctypes.c_size_t()
    libc.dlinfo(ctypes.c_void_p(handle), _RTLD_DI_LINKMAP, ctypes.byref(address))
    return _LinkMap.from_address(address.value)


def placement(handle: int) -> tuple[int, str]:
    """What is added to a library's own addresses, and its path."""
    link_map = _link_map(handle)
    return link_map.base, decode(link_map.path)


def path_of(library: ctypes.CDLL) -> str:
    return placement(library._handle)[1]


def loaded_libraries() -> dict[str, int]:
    """Their paths, each with the address of its dynamic section."""
    link_map, found = _link_map(libc._handle), {}
    while link_map.next:
        link_map = _LinkMap.from_address(link_map.next)
        found[decode(link_map.path)] = link_map.dynamic
    return found


def mappings() -> Iterator[tuple[int, int, str, str]]:
    """The start, end, permissions and file of each part of the address space."""
    with open("/proc/self/maps", errors="surrogateescape") as file:
        lines = file.read().split("\n")[:-1]
    for line in lines:
        bounds, permissions, _, _, _, *path = line.split(maxsplit=5)
        start, _, end = bounds.partition("-")
        yield int(start, 16), int(end, 16), permissions, "".join(path)


def file_holding(address: int) -> str:
    """The library or executable that an address is in; "" for any other address."""
    place = _Place()
    found = libc.dladdr(ctypes.c_void_p(address), ctypes.byref(place))
    return decode(place.file or b"") if found else ""


def is_in_another(library: ctypes.CDLL, address: int) -> bool:
    """Whether an address is in some other library than this one."""
    own, holder = ctypes.c_void_p(), ctypes.c_void_p()
    libc.dlinfo(ctypes.c_void_p(library._handle), _RTLD_DI_LINKMAP, ctypes.byref(own))
    place = ctypes.byref(_Place())
    libc.dladdr1(ctypes.c_void_p(address), place, ctypes.byref(holder), _RTLD_DL_LINKMAP)
    return holder.value not in (None, own.value)


@cache
def _support_library(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name, os.RTLD_LOCAL)
    except OSError:
        return None


def native_libraries(is_cxx: bool) -> list[ctypes.CDLL]:
    """The language's own libraries, which a native build would load."""
    names = ("libc.so.6", "libm.so.6", *["libstdc++.so.6"] * is_cxx)
    return [library for library in map(_support_library, names) if library]


def is_system_library(path: str) -> bool:
    stem = os.path.basename(path).partition(".")[0]
    return stem == "libc" or any(name.startswith(f"{stem}.") for name in _SUPPORT_LIBRARIES)


def find(name: str) -> tuple[ctypes.CDLL, int] | None:
    """Look in the process, and then in the support libraries."""
    if address := lookup(libc, name):
        return libc, address
    for library in map(_support_library, _SUPPORT_LIBRARIES):
        if library and (address := lookup(library, name)):
            return library, address
    return None


def flush_streams() -> None:
    libc.fflush(None)
