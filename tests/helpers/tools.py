"""The command under test, and the outside tools that are its oracles."""

import ctypes
import importlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CASES = ROOT / "tests" / "cases"


def missing(what):
    """Skip for want of an oracle. CI sets IRLINK_REQUIRE_TOOLS, so that none can go unnoticed."""
    if os.environ.get("IRLINK_REQUIRE_TOOLS"):
        pytest.fail(f"needs {what}", pytrace=False)
    pytest.skip(f"needs {what}")


def _skip_if_quick():
    """`make quick` leaves out whatever needs an oracle, since that is where the time goes."""
    if os.environ.get("IRLINK_QUICK_TESTS"):
        pytest.skip("needs an oracle, which `make quick` leaves out")


def tool(name):
    _skip_if_quick()
    return shutil.which(name) or missing(f"the program {name}")


def package(name):
    _skip_if_quick()
    # Importing CUDA-Q makes Ctrl-C end the process, which a later test of Ctrl-C would not survive.
    sigaction, handling = ctypes.CDLL(None).sigaction, ctypes.create_string_buffer(256)
    sigaction(signal.SIGINT, None, handling)
    try:
        return importlib.import_module(name)
    except ImportError:
        missing(f"the Python package {name}")
    finally:
        sigaction(signal.SIGINT, handling, None)


def corpus():
    """A folder that is named but holds no IR fails: a loop over its files would check nothing."""
    _skip_if_quick()
    folder = os.environ.get("IRLINK_CORPUS") or missing(
        "IRLINK_CORPUS, a folder of other projects' IR"
    )
    if not any(Path(folder).rglob("*.ll")):
        pytest.fail(f"IRLINK_CORPUS is {folder}, which holds no .ll file", pytrace=False)
    return Path(folder)


def execute(*command, check=False, timeout=300, **options):
    options.setdefault("text", True)
    command = [str(part) for part in command]
    done = subprocess.run(command, capture_output=True, timeout=timeout, **options)
    assert not check or done.returncode == 0, (command, done.stdout[-2000:], done.stderr[-2000:])
    return done


def run_tool(name, *arguments, **options):
    """Run an oracle, which must succeed unless `check=False`."""
    return execute(tool(name), *arguments, **{"check": True, **options})


def irlink(*arguments, **options):
    """Run the command in a process of its own. It must never show a traceback."""
    done = execute(sys.executable, "-P", "-m", "irlink", *arguments, **options)
    assert "Traceback (most recent call last)" not in str(done.stderr), done.stderr
    return done


def compile_to_ir(source, folder, *flags):
    """C or C++ as clang 22's IR, in a file of the same stem."""
    target = Path(folder) / (Path(source).stem + ".ll")
    run_tool("clang-22", "-w", "-S", "-emit-llvm", *flags, source, "-o", target)
    return target
