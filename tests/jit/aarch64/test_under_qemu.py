"""irlink itself runs on AArch64, under qemu, and is held against clang's builds for that machine.

An emulated Python takes seconds to start, so one of them runs many programs.
"""

import json
import os
import sys
from pathlib import Path

import pytest

import irlink
from helpers.tools import CASES, ROOT, compile_to_ir, execute, missing, run_tool, tool

HERE = Path(__file__).parent
TARGET = "--target=aarch64-linux-gnu"
SYSROOT = "/usr/aarch64-linux-gnu"
PROGRAMS = [
    *(
        CASES / "programs" / name
        for name in """alias atexit comdat common_size ctors eh_comdat_gap exceptions extern_weak
        ifunc_cross rt_atomic128 rt_i128 tls_c_fpic tls_call_once tls_cpp tls_weak""".split()  # noqa: SIM905
    ),
    *sorted((HERE / "programs").iterdir()),
]


@pytest.fixture
def python(tmp_path):
    """Runs the emulated Python on this tree's irlink."""
    tool("qemu-aarch64")
    wrapper = ROOT / "build" / "aarch64" / "python"
    if not wrapper.exists():
        missing("an AArch64 Python, which .ci/aarch64 sets up")
    # Python finds `irlink.jit` by a link here, as it has none of the editable install's hooks.
    package = tmp_path / "path" / "irlink"
    package.mkdir(parents=True)
    parts = [ROOT / name for name in ("transforms", "jit", "fuzz")]
    for part in (*Path(irlink.__file__).parent.iterdir(), *parts):
        (package / part.name).symlink_to(part)
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    return lambda *arguments: execute(wrapper, "-P", *arguments, env=environment, check=True)


def as_ir(home, folder):
    flags = (home / "flags").read_text().split() if (home / "flags").exists() else []
    flags.append("-D__float128=long double")  # the same type here
    sources = sorted(home.glob("*.c*"))
    return [str(compile_to_ir(source, folder, TARGET, *flags)) for source in sources]


def run_natively(inputs, folder):
    linker = f"--ld-path={tool('ld.lld-22')}"
    run_tool("clang++-22", TARGET, linker, "-w", *inputs, "-lm", "-latomic", "-o", folder / "a")
    done = execute(tool("qemu-aarch64"), "-cpu", "neoverse-n1", "-L", SYSROOT, folder / "a")
    return [done.returncode, done.stdout, done.stderr]


def test_the_demo_prints_what_it_prints_here(python):
    demo = ["-m", "irlink", "run", *(ROOT / f"examples/demo/{n}.ll" for n in ("kernel", "decoder"))]
    assert python(*demo).stdout == execute(sys.executable, "-P", *demo, check=True).stdout != ""


def test_programs_behave_as_their_native_builds(python, tmp_path):
    commands, expected = {}, {}
    for home in PROGRAMS:
        (folder := tmp_path / home.name).mkdir()
        commands[home.name] = as_ir(home, folder)
        expected[home.name] = run_natively(commands[home.name], folder)
    got = json.loads(python(HERE / "run_each.py", json.dumps(commands)).stdout)
    assert got == expected


def test_python_calls_code_with_atomics_thread_locals_and_callbacks(python, write, tmp_path):
    source = """_Thread_local int calls; long total;
        void __quantum__qis__trap(long);
        long sum(void) { return total; }
        void stop(void) { __quantum__qis__trap(7); }
        int add(long n) { __atomic_fetch_add(&total, n, __ATOMIC_SEQ_CST); return ++calls; }
        void halve(long double *x) { *x /= 2; }
        double twice(double x);
        void apply(double *x, int n) { while (n--) x[n] = twice(x[n]); }"""
    script = """if True:
        import array, ctypes, sys, threading, irlink, irlink.jit
        program = irlink.jit.load(sys.argv[1], symbols={"twice": lambda x: 2 * x})
        add = program["add"]
        print(add(1), add(2))
        thread = threading.Thread(target=lambda: print(add(30)))
        thread.start(), thread.join()
        numbers = array.array("d", [1.5, 4])
        program["apply"](numbers, 2)
        print(program["sum"](), *numbers)
        program["halve"](wide := (ctypes.c_longdouble * 1)(5))
        print(*wide)
        try:
            program["stop"]()
        except irlink.TrapError as trap:
            print(trap.code)"""
    module = compile_to_ir(write("a.c", source), tmp_path, TARGET, "-O1")
    assert "+outline-atomics" in module.read_text()
    assert python("-c", script, module).stdout == "1 2\n1\n33 3.0 8.0\n2.5\n7\n"
