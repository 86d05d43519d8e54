"""Tiled dispatch against IREE's runtime and numba, and on two threads against one."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from harness import IRLINK, Row, race, report
from specialize import run, sampler, to_ir
from workloads import ROOT

from irlink.jit import Executable

TILE = ROOT / "tests" / "cases" / "kernels" / "tile.c"
MANDELBROT = """
void mandelbrot(int **b, int *pc, unsigned *id, unsigned *count, unsigned *size) {
  for (int column = 0; column < pc[0]; column++) {
    double cx = 3.0 * column / pc[0] - 2, cy = 2.0 * id[0] / count[0] - 1, x = 0, y = 0;
    int n = 0;
    for (double t; n < 500 && x * x + y * y < 4; n++)
      t = x * x - y * y + cx, y = 2 * x * y + cy, x = t;
    b[0][id[0] * pc[0] + column] = n;
  }
}"""
MLIR = """
func.func @f(%x: {type}, %y: {type}) -> {type} {{
  %product = arith.mulf %x, %y : {type}
  %sum = arith.addf %product, %x : {type}
  return %sum : {type}
}}"""


def timed(*contenders: Callable[[], object]) -> list[float]:
    def repeated(contender: Callable[[], object]) -> Callable[[int], None]:
        def work(times: int) -> None:
            for _ in range(times):
                contender()

        return work

    return race([sampler(repeated(each)) for each in contenders], rounds=21)


def with_iree(x: Any, y: Any) -> Callable[[], Any]:
    """Its inputs are on the device already. It allocates its output, as it always does."""
    compiler, runtime = import_module("iree.compiler"), import_module("iree.runtime")
    source = MLIR.format(type=f"tensor<{len(x)}x{len(x)}xf32>")
    flags = ["--iree-llvmcpu-target-cpu=host"]
    binary = compiler.compile_str(source, target_backends=["llvm-cpu"], extra_args=flags)
    config = runtime.Config("local-sync")
    function = runtime.load_vm_module(
        runtime.VmModule.copy_buffer(config.vm_instance, binary), config
    ).f
    on_device = [runtime.asdevicearray(config.device, each) for each in (x, y)]
    assert np.allclose(function(*on_device).to_host(), x * y + x)
    return lambda: function(*on_device)


def with_numba(x: Any, y: Any, out: Any) -> Callable[[], Any]:
    def loops(x: Any, y: Any, out: Any) -> None:
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                out[i, j] = x[i, j] * y[i, j] + x[i, j]

    compiled = import_module("numba").njit(loops)
    compiled(x, y, out)
    assert np.allclose(out, x * y + x)
    return lambda: compiled(x, y, out)


def with_irlink(
    executable: Executable, arrays: list[Any], tile: tuple[int, int], specialize: bool = False
) -> Callable[[], None]:
    x, y, out = arrays
    dispatch = executable.prepare(
        "tile",
        workgroup_count=(len(x) // tile[0], len(x) // tile[1], 1),
        workgroup_size=(*tile, 1),
        bindings=[arrays],
        push_constants=[len(x)],
        specialize=specialize,
    )
    out[:] = 0
    dispatch.run()
    assert np.allclose(out, x * y + x)
    return dispatch.run


def arrays_of(n: int) -> list[Any]:
    return [np.random.default_rng(seed).random((n, n), np.float32) for seed in range(3)]


def small(executable: Executable) -> Row:
    x, y, _ = arrays = arrays_of(4)
    ours, iree = timed(with_irlink(executable, arrays, (4, 4)), with_iree(x, y))
    return Row("x*y+x on 4x4", ours, iree, "IREE", "µs", 0.25)


def large(executable: Executable) -> list[Row]:
    x, y, out = arrays = arrays_of(1024)
    ways = {
        "bands of 64 rows": with_irlink(executable, arrays, (1024, 64)),
        "64x64 tiles": with_irlink(executable, arrays, (64, 64)),
        "64x64 tiles, specialised": with_irlink(executable, arrays, (64, 64), True),
    }
    numba, iree, *times = timed(with_numba(x, y, out), with_iree(x, y), *ways.values())
    faster, slower = sorted([(numba, "numba"), (iree, "IREE")])
    rows = [
        Row(f"x*y+x on 1024x1024, {way}", ours, *faster, "µs", 1.1)
        for way, ours in zip(ways, times, strict=True)
    ]
    return [*rows, rows[0]._replace(peer=slower[0], peer_name=slower[1], at_most=None)]


def threaded(executable: Executable) -> Row:
    counts = np.zeros((512, 512), np.int32)
    dispatch = executable.prepare(
        "mandelbrot", workgroup_count=(512, 1, 1), bindings=[[counts]], push_constants=[512]
    )
    two, one = timed(lambda: dispatch.run(threads=2), dispatch.run)
    return Row("Mandelbrot on 2 threads", two / 1e3, one / 1e3, "1 thread", "ms", 1 / 1.7)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (source := folder / "mandelbrot.c").write_text(MANDELBROT)
        flags = ("-O3", "-march=native")
        inputs = [to_ir(each, folder / f"{each.stem}.ll", *flags) for each in (TILE, source)]
        run(IRLINK, "pack", *inputs, "--entry", "tile", "mandelbrot", "-o", folder / "k.irx")
        executable = Executable.load(folder / "k.irx")
    report("dispatch", [small(executable), *large(executable), threaded(executable)])


if __name__ == "__main__":
    main()
