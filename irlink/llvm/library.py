"""The C functions of llvmlite's library, for the few calls on the path of a link or a warm start.

Importing llvmlite's Python layer would cost each worker a tenth of what `llvm-link` takes for a
whole program, and a fifth of a small program's start in the JIT.
"""

from __future__ import annotations

import os
import sys
from functools import cache
from typing import Any

# Without it the parser itself verifies a module that has debug info, and aborts if it is invalid.
KEEP_DEBUG_INFO = "-disable-auto-upgrade-debug-info"


def path() -> str:
    from importlib.machinery import PathFinder

    package = PathFinder.find_spec("llvmlite") or __import__("llvmlite").__spec__
    assert package and package.origin
    name = "libllvmlite.dylib" if sys.platform == "darwin" else "libllvmlite.so"
    return os.path.join(os.path.dirname(package.origin), "binding", name)


@cache
def opened() -> Any:
    """With LLVM's options as they are, since numba may share the library in a user's process."""
    import ctypes

    return ctypes.CDLL(path())


def taken_text(string: Any) -> str:
    """The text of a `c_char_p` that the library has filled. Its memory is freed."""
    text: str = (string.value or b"").decode(errors="replace")
    opened().LLVMPY_DisposeString(string)
    return text


@cache
def library() -> Any:
    """For reading and linking IR. In workers only."""
    import ctypes

    loaded = opened()

    class Handle(ctypes.c_void_p):
        """ctypes turns a plain `c_void_p` into a number, which it would pass on cut to 32 bits."""

    for function in (
        loaded.LLVMPY_ContextCreate,
        loaded.LLVMPY_ParseAssembly,
        loaded.LLVMPY_ParseBitcode,
        loaded.LLVMPY_GetNamedFunction,
        loaded.LLVMPY_ModuleGlobalsIter,
        loaded.LLVMPY_GlobalsIterNext,
    ):
        function.restype = Handle
    loaded.LLVMPY_GetValueName.restype = ctypes.c_char_p
    loaded.LLVMPY_VerifyModule.restype = ctypes.c_bool
    loaded.LLVMPY_SetCommandLine(b"irlink", KEEP_DEBUG_INFO.encode())
    return loaded
