"""The working folder of each run: a copy of the user's, which shows what the run wrote.

A folder may be huge, and a program may read `../input`. So only what is near and small is copied
at first, and all else is a placeholder: a symbolic link to itself. Opening one fails but sets its
access time. What a run tried to use in that way is then copied too, and the run is repeated.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import stat
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import chdir, suppress
from pathlib import PurePath
from typing import NamedTuple

from irlink.support import cache
from irlink.support.children import Outcome

# What is copied on a guess, for the working folder and for each folder that a run asks for.
_GUESSED_BYTES, _GUESSED_ENTRIES = 32 * 2**20, 1000
_MOST_BYTES, _MOST_ENTRIES, _MOST_ATTEMPTS = 2 * 2**30, 100_000, 50
_KEPT_BYTES = 2**16
_KERNELS_FOLDERS = ("/dev", "/proc", "/sys")


class CannotCopy(Exception):
    """The message says what a run needs, or may need, that the copy can't hold."""


class Written(NamedTuple):
    """What a run left at a path."""

    what: str  # such as "a folder"
    mode: int = 0
    start: bytes = b""  # of a file
    digest: str = ""


class Run(NamedTuple):
    outcome: Outcome
    files: dict[str, Written]  # those that it changed, by their path from the working folder


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _written(path: str) -> Written:
    if not os.path.lexists(path):
        return Written("removed")
    status = os.lstat(path)
    mode = stat.S_IMODE(status.st_mode)
    if stat.S_ISLNK(status.st_mode):
        return Written(f"a link to '{os.readlink(path)}'")
    if not stat.S_ISREG(status.st_mode):
        return Written("a folder" if stat.S_ISDIR(status.st_mode) else "a special file", mode)
    os.chmod(path, mode | stat.S_IRUSR)
    with open(path, "rb") as file:
        start = file.read(_KEPT_BYTES)
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return Written(f"{status.st_size:,} bytes", mode, start, digest)


def _make_placeholder(path: str) -> None:
    os.symlink(os.path.basename(path), path)
    os.utime(path, ns=(0, 0), follow_symlinks=False)


def _was_followed(placeholder: str) -> bool:
    return os.path.islink(placeholder) and os.lstat(placeholder).st_atime_ns != 0


def _keeps_access_times(folder: str) -> bool:
    _make_placeholder(probe := os.path.join(folder, "probe"))
    return not os.path.exists(probe) and _was_followed(probe)


class FolderCopy:
    """The user's `/a/b` is `scratch/root/a/b` in every run. Paths here are the user's."""

    def __init__(self, scratch: str) -> None:
        self._scratch, self._home = os.path.realpath(scratch), os.getcwd()
        self._root = os.path.join(self._scratch, "root")
        self._working = os.path.normpath(self._root + self._home)
        # The JIT must not keep its cache among the files that are compared.
        moved = {"PWD": self._working, "IRLINK_CACHE_DIR": os.path.abspath(cache.directory())}
        self.environment = os.environ | moved
        self._sees_use = _keeps_access_times(scratch)
        self._asked_for: list[str] = []
        self._placeholders: set[str] = set()
        self._stamps: dict[str, tuple[int, ...]] = {}  # empty unless the copy is fresh
        self._bytes = self._entries = 0

    def redirected(self, argument: str) -> str:
        """An argument that names the working folder, or something in it, by its whole path."""
        flag = argument[: argument.find("=") + 1] if argument.startswith("-") else ""
        path = argument.removeprefix(flag)
        if os.path.isabs(path) and PurePath(real := os.path.realpath(path)).is_relative_to(
            self._home
        ):
            return flag + self._root + real + "/" * path.endswith("/")
        return argument

    def original(self, path: str) -> str:
        return path.removeprefix(self._root)

    def _link_target(self, link: str) -> str:
        """It must lead to the copy, or a run could write through it."""
        target = os.readlink(link)
        reached = os.path.normpath(os.path.join(self._root + os.path.dirname(link), target))
        if PurePath(reached).is_relative_to(self._root):
            return target
        return self._root + os.path.realpath(link)

    def _copy_file(self, path: str) -> None:
        self._bytes += os.path.getsize(path)
        if self._bytes > _MOST_BYTES:
            raise CannotCopy(f"with '{path}' the runs need over {_MOST_BYTES >> 30} GB of files")
        shutil.copy2(path, self._root + path)

    def _place(self, entry: os.DirEntry[str], most_bytes: int) -> None:
        """A folder starts as a placeholder."""
        path, copy = entry.path, self._root + entry.path
        if path == self._scratch or os.path.lexists(copy):
            return
        self._entries += 1
        if self._entries > _MOST_ENTRIES:
            raise CannotCopy(f"with '{path}' the runs need over {_MOST_ENTRIES:,} files")
        if entry.is_symlink():
            os.symlink(self._link_target(path), copy)
        elif path in _KERNELS_FOLDERS or not (entry.is_dir() or entry.is_file()):
            os.symlink(path, copy)
        elif entry.is_file() and self._bytes + entry.stat().st_size < most_bytes:
            self._copy_file(path)
        else:
            _make_placeholder(copy)
            self._placeholders.add(path)

    def _copy_folder(self, folder: str, most_bytes: int) -> list[str]:
        """One level of it. The result is the folders in it."""
        os.makedirs(self._root + folder, exist_ok=True)
        # What the user may not read, or has just removed, no run could have used.
        entries: list[os.DirEntry[str]] = []
        with suppress(PermissionError, FileNotFoundError):
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        for entry in entries:
            with suppress(PermissionError, FileNotFoundError):
                self._place(entry, most_bytes)
        return [e.path for e in entries if e.path in self._placeholders and e.is_dir()]

    def _clear(self, placeholder: str) -> None:
        if placeholder in self._placeholders:
            self._placeholders.remove(placeholder)
            os.remove(self._root + placeholder)

    def _copy_tree(self, top: str, goes_deep: bool) -> None:
        most_bytes, most_entries = self._bytes + _GUESSED_BYTES, self._entries + _GUESSED_ENTRIES
        waiting = deque(self._copy_folder(top, most_bytes))
        while goes_deep and waiting and self._entries < most_entries:
            self._clear(folder := waiting.popleft())
            waiting += self._copy_folder(folder, most_bytes)

    def _statuses(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        waiting = [self._root]
        while waiting:
            with suppress(PermissionError), os.scandir(waiting.pop()) as entries:
                for entry in entries:
                    yield entry.path, _stamp(entry.stat(follow_symlinks=False))
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)

    def _refresh(self) -> None:
        if os.path.exists(self._root):  # unlike rmtree, this removes what is read-only
            with tempfile.TemporaryDirectory(dir=self._scratch) as bin_:
                os.rename(self._root, os.path.join(bin_, "root"))
        self._placeholders, self._bytes, self._entries = set(), 0, 0
        self._copy_tree(self._home, goes_deep=True)
        if not self._sees_use and self._placeholders:
            why = "is too large to copy, and $TMPDIR keeps no access times to show what a run uses"
            raise CannotCopy(f"the working folder {why}")
        for parent in PurePath(self._home).parents:
            self._copy_folder(str(parent), most_bytes=0)
        for path in self._asked_for:
            self._clear(path)
            if os.path.isdir(path):
                self._copy_tree(path, goes_deep=PurePath(path).is_relative_to(self._home))
            else:
                with suppress(PermissionError, FileNotFoundError):
                    self._copy_file(path)
        self._stamps = dict(self._statuses())

    def run(self, start: Callable[[], Outcome]) -> Run:
        """Call `start` in a fresh copy, more than once if that lacked something."""
        for _ in range(_MOST_ATTEMPTS):
            if not self._stamps:
                self._refresh()
            with chdir(self._working):
                outcome = start()
            changed = {path for path, _ in self._stamps.items() ^ set(self._statuses())}
            copies = ((path, self._root + path) for path in sorted(self._placeholders))
            missed = [path for path, copy in copies if copy in changed or _was_followed(copy)]
            if missed or changed:
                self._stamps = {}
            if not missed:
                files = {os.path.relpath(path, self._working): _written(path) for path in changed}
                return Run(outcome, files)
            self._asked_for += missed
        raise CannotCopy(f"a run still wants more files, such as '{missed[0]}'")
