"""Writes `catalogue.txt` from LLVM's own releases.

    python -m irlink.transforms.for_llvm.survey > transforms/for_llvm/catalogue.txt

It needs `llc-N` on the path for each version from 14 to 22, linked with a shared libLLVM.
"""

from __future__ import annotations

import ctypes
import re
import shutil
import subprocess
import textwrap
from collections import defaultdict
from collections.abc import Container, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from .catalogue import ANY_TYPE, BACK_ENDS, VERSIONS

_LAST_INTRINSIC = b"llvm.xcore.zext"
_DESCRIBE = (
    "_ZN4llvm9Intrinsic28getIntrinsicInfoTableEntriesEjRNS_15SmallVectorImplINS0_13IITDescriptorEEE"
)
# The kinds of LLVM's `IITDescriptor`, as far as they have kept their numbers.
_PLAIN = ("void", "...", "mmx", "token", "metadata", "half", "bfloat", "float", "double", "fp128")
_INTEGER, _VECTOR, _POINTER, _STRUCT = range(10, 14)
_SAME_VECTOR_WIDTH = 18
_LAST_WITH_POINTEES = 16
_MOST_DESCRIPTORS = 1024


class _Descriptor(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_uint), ("number", ctypes.c_uint), ("scalable", ctypes.c_bool))


class _SmallVector(ctypes.Structure):
    _fields_ = (("start", ctypes.c_void_p), ("size", ctypes.c_uint), ("capacity", ctypes.c_uint))


def _type(first: _Descriptor, rest: Iterator[_Descriptor], version: int) -> str:
    def following() -> str:
        return _type(next(rest), rest, version)

    if first.kind < len(_PLAIN):
        return _PLAIN[first.kind]
    if first.kind == _INTEGER:
        return f"i{first.number}"
    if first.kind == _VECTOR:
        return f"{'nxv' if first.scalable else 'v'}{first.number}{following()}"
    if first.kind == _STRUCT:
        return "{" + "+".join(following() for _ in range(first.number)) + "}"
    if first.kind == _SAME_VECTOR_WIDTH or (
        first.kind == _POINTER and version <= _LAST_WITH_POINTEES
    ):
        following()
    return f"p{first.number}" if first.kind == _POINTER else ANY_TYPE


def signatures(version: int) -> dict[str, str]:
    """Each intrinsic's result and parameters. One process can hold only one libLLVM."""
    llc = Path(shutil.which(f"llc-{version}") or "").resolve()
    needed = subprocess.run(["ldd", llc], capture_output=True, text=True, check=True).stdout
    llvm = ctypes.CDLL(re.findall(r"=> (\S+libLLVM\S+)", needed)[0])
    llvm.LLVMIntrinsicGetName.restype = ctypes.c_void_p
    found, length, table = {}, ctypes.c_size_t(), (_Descriptor * _MOST_DESCRIPTORS)()
    last = llvm.LLVMLookupIntrinsicID(_LAST_INTRINSIC, ctypes.c_size_t(len(_LAST_INTRINSIC)))
    for number in range(1, last + 1):
        name = llvm.LLVMIntrinsicGetName(number, ctypes.byref(length))
        vector = _SmallVector(ctypes.addressof(table), 0, len(table))
        llvm[_DESCRIBE](number, ctypes.byref(vector))
        descriptors = iter(table[: vector.size])
        types = ",".join(_type(first, descriptors, version) for first in descriptors)
        suffix = ".*" if llvm.LLVMIntrinsicIsOverloaded(number) else ""
        found[ctypes.string_at(name, length.value).decode()] = f"({types}){suffix}"
    return found


def _shortest_prefixes(first: dict[str, int]) -> dict[str, int]:
    """The fewest entries such that the longest prefix of each name has that name's version."""
    earliest: dict[str, int] = {}
    for name, version in first.items():
        while name := name.rpartition(".")[0]:
            earliest[name] = min(version, earliest.get(name, version))
    every = earliest | first
    return {
        name: version
        for name, version in every.items()
        if version != every.get(name.rpartition(".")[0], version)
    }


def _entries(kind: str, first: dict[str, int]) -> Iterator[str]:
    for version in sorted(set(first.values())):
        names = " ".join(sorted(name for name in first if first[name] == version))
        for line in textwrap.wrap(names, 100, break_long_words=False, break_on_hyphens=False):
            yield f"{kind} {version} {line}"


def _since(versions: Container[int]) -> int:
    """A name that was withdrawn and came back counts from its return."""
    return max(n for n in VERSIONS if n in versions and n - 1 not in versions)


def _intrinsics() -> Iterator[str]:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        releases = dict(zip(VERSIONS, pool.map(signatures, VERSIONS), strict=True))
    forms: dict[str, dict[int, str]] = defaultdict(dict)
    for version, release in releases.items():
        for name, signature in release.items():
            if list(forms[name].values())[-1:] != [signature]:
                forms[name][version] = signature
    first = {name: _since([n for n in VERSIONS if name in releases[n]]) for name in forms}
    yield from _entries("intrinsic", _shortest_prefixes(first))
    histories = defaultdict(list)
    for name, history in sorted(forms.items()):
        if len(history) > 1:
            histories["|".join(f"{since}{form}" for since, form in history.items())].append(name)
    for spelled, names in histories.items():
        yield f"signatures {spelled} {' '.join(names)}"


def known_names(back_end: str, version: int) -> dict[str, list[str]]:
    """Of the kinds `processor` and `feature`. There are none if the release lacks the back end."""
    command = [f"llc-{version}", f"-march={back_end}", "-mattr=help"]
    said = subprocess.run(command, input="", capture_output=True, text=True, check=False).stderr
    listings = zip(("processor", "feature"), said.split("Available features"), strict=False)
    return {kind: re.findall(r"^  (\S+) +- ", listing, re.MULTILINE) for kind, listing in listings}


def _processors_and_features(back_end: str) -> Iterator[str]:
    listed: dict[str, dict[str, list[int]]] = defaultdict(dict)
    for version in VERSIONS:
        for kind, known in known_names(back_end, version).items():
            for name in known:
                listed[kind].setdefault(name, []).append(version)
    for kind, histories in listed.items():
        # A gap says nothing of a processor: LLVM 19 knows aliases that it does not list.
        names = {
            name: _since(versions) if kind == "feature" else min(versions)
            for name, versions in histories.items()
        }
        oldest = min(names.values())
        if back_end != "nvptx":  # there, the newest of the older ones takes a name's place
            names = {name: version for name, version in names.items() if version > oldest}
        yield from _entries(f"{kind}:{back_end}", names)


def main() -> None:
    print("# What came in which LLVM. survey.py writes this file, and catalogue.py explains it.")
    print(*_intrinsics(), sep="\n")
    for back_end in BACK_ENDS:
        for line in _processors_and_features(back_end):
            print(line)


if __name__ == "__main__":
    main()
