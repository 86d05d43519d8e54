"""Whether two buffers share memory: at the same addresses, or as two mappings of one file."""

from __future__ import annotations

import mmap
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple


class _Region(NamedTuple):
    """A line of /proc/self/maps."""

    start: int
    end: int
    file: tuple[bytes, bytes]  # the device and the inode
    offset: int
    is_shared: bool


class Extent(NamedTuple):
    start: int
    end: int
    mapping: mmap.mmap | None = None

    @classmethod
    def of(cls, view: memoryview, start: int, end: int) -> Extent:
        owner: Any = view
        while owner is not None and not isinstance(owner, mmap.mmap):
            owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
        return cls(start, end, owner)

    def overlaps(self, other: Extent) -> bool:
        return max(self.start, other.start) < min(self.end, other.end) or self.mirrors(other)

    def mirrors(self, other: Extent) -> bool:
        """Whether some byte of a file is in both, at different addresses."""
        if self.mapping is None or other.mapping is None or self.mapping is other.mapping:
            return False
        ours, theirs = _region(self.mapping, self.start), _region(other.mapping, other.start)
        if ours is None or theirs is None:
            return False
        if ours.file != theirs.file or not (ours.is_shared or theirs.is_shared):
            return False
        shift = (theirs.offset - theirs.start) - (ours.offset - ours.start)
        return max(self.start, other.start + shift) < min(self.end, other.end + shift)


# With the mapping's length then, since resizing may move it.
_regions: weakref.WeakKeyDictionary[mmap.mmap, tuple[int, _Region]] = weakref.WeakKeyDictionary()


def _read_region(address: int) -> _Region | None:
    try:
        with open("/proc/self/maps", "rb") as lines:
            for line in lines:
                span, rights, offset, device, inode = line.split()[:5]
                start, end = (int(each, 16) for each in span.split(b"-"))
                if start <= address < end:
                    return _Region(start, end, (device, inode), int(offset, 16), b"s" in rights)
    except OSError:
        pass
    return None


def _region(mapping: mmap.mmap, address: int) -> _Region | None:
    length, region = _regions.get(mapping, (0, None))
    is_known = region and length == len(mapping) and region.start <= address < region.end
    if not is_known and (region := _read_region(address)):
        _regions[mapping] = len(mapping), region
    return region


def disjoint(extents: Sequence[Extent]) -> tuple[bool, ...]:
    """Whether each shares no byte with any other."""
    return tuple(
        not any(one is not other and one.overlaps(other) for other in extents) for one in extents
    )
