"""Real programs as IR, compiled once and kept under build/. The tests use them too.

Run this file to fetch and compile them all ahead of time.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "build" / "workloads"
GOOGLETEST = Path("/usr/src/googletest/googletest")
VARIANTS = {"O0": ["-O0"], "O0g": ["-O0", "-g"], "O2": ["-O2"]}
LUA_FLAGS = ["-DLUA_USE_LINUX"]
_SOURCE_PACKAGES = ("lua5.4", "ninja-build")
_NOT_PART_OF_NINJA = ("test", "bench", "win32", "browse", ".in.")


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Tests in other processes may ask for the same files at the same time."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _fetch_sources(folder: Path) -> None:
    """From the Debian mirror that apt uses. apt's own lists and settings stay as they are."""
    query = ["--format", "deb-src $(REPO_URI) $(RELEASE) main", "Origin: Debian", "Component: main"]
    entries = subprocess.check_output(["apt-get", "indextargets", *query], text=True).splitlines()
    with tempfile.TemporaryDirectory(dir=folder) as name:
        scratch = Path(name)
        (scratch / "sources.list").write_text("\n".join(dict.fromkeys(entries)) + "\n")
        (scratch / "lists" / "partial").mkdir(parents=True)
        apt = [
            "apt-get",
            "--quiet",
            f"-oDir::Etc::SourceList={scratch / 'sources.list'}",
            f"-oDir::Etc::SourceParts={os.devnull}",
            f"-oDir::State::Lists={scratch / 'lists'}",
            f"-oDir::Cache={scratch}",
        ]
        subprocess.run([*apt, "update"], check=True)
        download = [*apt, "source", "--download-only", *_SOURCE_PACKAGES]
        subprocess.run(download, check=True, cwd=scratch)
        for package in _SOURCE_PACKAGES:
            # Debian's patches to Lua need headers that only Debian's own build makes.
            (upstream,) = scratch.glob(f"{package}_*.orig.tar.gz")
            (scratch / package).mkdir()
            unpack = ["tar", "--extract", "--strip-components=1", f"--file={upstream}"]
            subprocess.run(unpack, check=True, cwd=scratch / package)
            if not (folder / package).exists():
                (scratch / package).rename(folder / package)


def source_package(package: str) -> Path:
    """The upstream source of one of Debian's packages."""
    folder = FOLDER / "sources"
    with _locked(folder):
        if not (folder / package).exists():
            _fetch_sources(folder)
    return folder / package


def _made(command: Sequence[str], source: Path, target: Path) -> Path:
    if not target.exists():
        draft = target.with_suffix(".draft")
        subprocess.run([*command, str(source), "-o", str(draft)], check=True)
        draft.rename(target)
    return target


def _converted(
    command: Sequence[str], sources: list[Path], folder: Path, suffix: str
) -> list[Path]:
    targets = [folder / f"{source.stem}{suffix}" for source in sources]
    with _locked(folder), ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(partial(_made, command), sources, targets))


def _compiled(program: str, variant: str, sources: list[Path], flags: list[str]) -> list[Path]:
    command = ["clang-22", "-w", "-S", "-emit-llvm", *VARIANTS[variant], *flags]
    return _converted(command, sources, FOLDER / f"{program}-{variant}", ".ll")


def googletest(variant: str) -> list[Path]:
    """Debian's googletest and its samples 1 to 8, from clang 22: 21 modules."""
    library = sorted(set(GOOGLETEST.glob("src/gtest*.cc")) - {GOOGLETEST / "src/gtest-all.cc"})
    samples = sorted(
        {*GOOGLETEST.glob("samples/sample[1-8].cc"), *GOOGLETEST.glob("samples/sample[1-8]_*.cc")}
    )
    flags = [f"-I{GOOGLETEST}", f"-I{GOOGLETEST}/include"]
    return _compiled("googletest", variant, [*library, *samples], flags)


def lua_sources() -> list[Path]:
    """The C files of the Lua 5.4 interpreter. They need `LUA_FLAGS`."""
    return sorted(path for path in source_package("lua5.4").glob("src/*.c") if path.stem != "luac")


def lua(variant: str) -> list[Path]:
    return _compiled("lua", variant, lua_sources(), LUA_FLAGS)


def ninja(variant: str) -> list[Path]:
    """The ninja build tool, without its tests."""
    sources = [
        path
        for path in sorted(source_package("ninja-build").glob("src/*.cc"))
        if not any(word in path.name for word in _NOT_PART_OF_NINJA)
    ]
    return _compiled("ninja", variant, sources, ["-std=c++17", "-DUSE_PPOLL"])


def as_bitcode(modules: list[Path]) -> list[Path]:
    """One program's modules as bitcode."""
    folder = modules[0].parent
    return _converted(["llvm-as-22"], modules, folder.with_name(f"{folder.name}-bc"), ".bc")


# What the link is timed on.
LINK_SETS = {
    "googletest -O0": partial(googletest, "O0"),
    "googletest -O0 -g": partial(googletest, "O0g"),
    "googletest -O2": partial(googletest, "O2"),
    "Lua -O0 -g": partial(lua, "O0g"),
    "Lua -O2": partial(lua, "O2"),
    "ninja -O0 -g": partial(ninja, "O0g"),
}

if __name__ == "__main__":
    for label, modules in LINK_SETS.items():
        print(f"{label}: {len(as_bitcode(modules()))} modules")
