"""Runs a user's program as `irlink run` would, in a scratch folder and with no input."""

from __future__ import annotations

import ctypes
import os
import sys
import tempfile
from collections.abc import Sequence

from irlink.ir.module import Module
from irlink.jit.loader import image
from irlink.jit.running import process
from irlink.support.diagnostics import Error
from irlink.support.options import Options

from .forks import CANNOT_START, Run, run_in_fork

_M_PERTURB = -6
_AS_IT_IS = Options(allow_mismatch=True)
_REFUSAL = "\0irlink cannot load it: "


def run_program(
    inputs: Sequence[Module | bytes],
    cpu_seconds: float,
    heap_byte: int = 0,
    cache: str = "",
    options: Options = _AS_IT_IS,
) -> Run:
    """Raises `Error` if it can't be linked or loaded. Fresh memory is filled from `heap_byte`.

    Machine code is kept in the folder `cache`, if one is given.
    """
    if cache:
        os.environ["IRLINK_CACHE_DIR"] = cache
    options = options._replace(cache=bool(cache), jobs=1, roots=["main"])
    compiled = image.compile_program(list(inputs), options)

    def be_the_program() -> None:
        os.chdir(folder)
        if heap_byte:
            ctypes.CDLL(None).mallopt(_M_PERTURB, heap_byte)
        try:
            os._exit(process.run_entry(compiled, "main", ["program"], ()))
        except Error as fault:
            print(_REFUSAL + fault.diagnostics[0].message, file=sys.stderr, flush=True)

    with tempfile.TemporaryDirectory(dir=cache or None, ignore_cleanup_errors=True) as folder:
        run = run_in_fork(be_the_program, cpu_seconds)
    if run.status == CANNOT_START and _REFUSAL in run.stderr:
        raise Error(run.stderr.partition(_REFUSAL)[2].strip())
    return run
