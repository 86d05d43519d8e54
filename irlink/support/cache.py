"""A content-addressed cache on disk. Whatever goes wrong with it is only a miss.

An entry is a file that holds a checksum and then the data. Its name is a hash of its key and of
the code of irlink and LLVM. It is written under another name and renamed, so a reader sees all of
it or none. When the entries outgrow the limit, those used longest ago are removed.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
import zlib
from collections.abc import Iterator
from typing import NamedTuple

DEFAULT_LIMIT_MB = 2048
_KEY_LENGTH = 40
_USAGE_LOG = "written.log"
_SECONDS_BEFORE_ABANDONED = 3600
_SECONDS_BETWEEN_TOUCHES = 600

_code_digest = b""  # found once for each process, when a cache is first used


def directory() -> str:
    if chosen := os.environ.get("IRLINK_CACHE_DIR"):
        return chosen
    if sys.platform == "linux" and not os.environ.get("XDG_CACHE_HOME"):
        # The answer that platformdirs gives, without the 15 ms that importing it takes.
        return os.path.expanduser("~/.cache/irlink")
    import platformdirs

    return platformdirs.user_cache_dir("irlink")


def limit_bytes() -> int:
    chosen = os.environ.get("IRLINK_CACHE_LIMIT_MB", "")
    return (int(chosen) if chosen.isdecimal() else DEFAULT_LIMIT_MB) * 2**20


def key(*parts: str | bytes) -> str:
    from hashlib import sha256  # it loads OpenSSL, which a link of bitcode can do without

    digest = sha256()
    for part in parts:
        data = part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()[:_KEY_LENGTH]


def _checksum(name: str, *pieces: bytes) -> bytes:
    total = zlib.crc32(name.encode())
    for piece in pieces:
        total = zlib.crc32(piece, total)
    return total.to_bytes(4, "little")


def _is_ours(name: str) -> bool:
    stem = name.partition(".")[0]
    return len(stem) == _KEY_LENGTH and not stem.strip("0123456789abcdef")


class Usage(NamedTuple):
    entries: int
    bytes: int


class Cache:
    def __init__(self, enabled: bool = True) -> None:
        self.directory = directory()
        self._entries = os.path.join(self.directory, "entries")
        self.enabled = enabled and self._is_private()

    def _is_private(self) -> bool:
        """Entries become running code, so nobody else may be able to write them."""
        try:
            os.makedirs(self.directory, 0o700, exist_ok=True)
            os.makedirs(self._entries, 0o700, exist_ok=True)
            status = os.lstat(self._entries)
        except OSError:
            return False
        return status.st_uid == os.geteuid() and not status.st_mode & 0o077

    def _name(self, entry_key: str) -> str:
        global _code_digest
        _code_digest = _code_digest or self._remembered_code_digest()
        return key(_code_digest, entry_key)

    def _remembered_code_digest(self) -> bytes:
        """The code is read only when its files' times or places have changed."""
        from . import build_id

        files = build_id.code_files()
        name = key("code", build_id.stamp(files))
        if (digest := self._read(name)) is None:
            self._write(name, digest := build_id.digest(files))
        return digest

    def has(self, entry_key: str) -> bool:
        """A hint only: the entry may yet prove damaged."""
        return self.enabled and os.path.exists(os.path.join(self._entries, self._name(entry_key)))

    def get(self, entry_key: str) -> bytes | None:
        return self._read(self._name(entry_key)) if self.enabled else None

    def put(self, entry_key: str, *pieces: bytes) -> None:
        """The entry is the pieces, one after another."""
        if self.enabled:
            self._write(self._name(entry_key), *pieces)

    def _read(self, name: str) -> bytes | None:
        path = os.path.join(self._entries, name)
        try:
            with open(path, "rb", buffering=0) as file:
                status = os.fstat(file.fileno())
                checksum, data = file.read(4), file.readall()
        except OSError:
            return None
        if status.st_uid != os.geteuid() or checksum != _checksum(name, data):
            return None
        if time.time() - status.st_mtime > _SECONDS_BETWEEN_TOUCHES:
            with contextlib.suppress(OSError):
                os.utime(path)
        return data

    def _write(self, name: str, *pieces: bytes) -> None:
        size = sum(map(len, pieces))
        if size > limit_bytes() // 2:
            return
        path = os.path.join(self._entries, name)
        draft = f"{path}.{os.urandom(6).hex()}"
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.writelines((_checksum(name, *pieces), *pieces))
            os.replace(draft, path)
            self._account(size)
        except BaseException as fault:
            with contextlib.suppress(OSError):
                os.unlink(draft)
            if not isinstance(fault, OSError):
                raise

    def _account(self, size: int) -> None:
        """Trim once a tenth of the limit has been written, so that most writes scan nothing.

        The log grows by a byte for each 4 kB written. Appending needs no lock.
        """
        path = os.path.join(self._entries, _USAGE_LOG)
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            os.write(descriptor, bytes(size // 4096 + 1))
            if os.fstat(descriptor).st_size * 4096 > limit_bytes() // 10:
                os.ftruncate(descriptor, 0)
                self._trim(limit_bytes() * 9 // 10)
        finally:
            os.close(descriptor)

    def _files(self) -> Iterator[tuple[str, os.stat_result]]:
        with contextlib.suppress(OSError), os.scandir(self._entries) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    if _is_ours(entry.name):
                        yield entry.path, entry.stat()

    def _trim(self, budget: int) -> None:
        for path, status in sorted(self._files(), key=lambda file: -file[1].st_mtime):
            is_draft = "." in os.path.basename(path)
            budget -= status.st_size
            if budget < 0 or (
                is_draft and time.time() - status.st_mtime > _SECONDS_BEFORE_ABANDONED
            ):
                with contextlib.suppress(OSError):
                    os.unlink(path)

    def usage(self) -> Usage:
        sizes = [status.st_size for _, status in self._files()]
        return Usage(len(sizes), sum(sizes))

    def clear(self) -> None:
        """Remove the entries, and nothing else that the folder may hold."""
        self._trim(-1)
