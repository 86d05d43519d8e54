"""Older LLVMs as oracles for `--for-llvm`."""

import shutil

import irlink
from helpers.tools import run_tool

REQUIRED = (15, 16, 19)
# Debian has no others, but they are used wherever `llvm-as-N` is on the path.
VERSIONS = [n for n in range(15, 22) if n in REQUIRED or shutil.which(f"llvm-as-{n}")]


def lowered(text, version):
    """`text`, which LLVM 22 must accept, as written for an older version."""
    return str(irlink.optimize(irlink.parse(text), "", for_llvm=version))


def complaint(text, version):
    """All that `llvm-as` has to say, warnings included."""
    done = run_tool(f"llvm-as-{version}", "--disable-output", input=text, check=False)
    return done.stderr or (f"exit status {done.returncode}" if done.returncode else "")


def output_of(text, version, folder, *arguments):
    """What the program prints when that version's `llc` compiles it, which must be in silence."""
    program = folder / f"program-{version}"
    flags = ["-O0", "-relocation-model=pic", "-filetype=obj", "-o", f"{program}.o"]
    assert run_tool(f"llc-{version}", *flags, input=text).stderr == ""
    run_tool("clang++-22", f"{program}.o", "-latomic", "-o", program)
    return run_tool(str(program), *arguments).stdout
