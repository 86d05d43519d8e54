"""The time of one request in the handler of `device-dispatch`, against one written in C.

The C handler makes the same checks, for one function, and unpacks the bits onto its stack.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

import irlink
from irlink.transforms.device.ids import realtime_id

DECODER = """
#include <irlink_device.h>
#include <stdbool.h>
IRLINK_DEVICE_DECLARE(decode, int32_t(int64_t, const bool[]));
int32_t decode(int64_t round, const bool *bits, size_t count) { return bits[count - 1]; }
"""
DRIVER = r"""
#include <irlink_device.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
int32_t decode(int64_t, const bool *, size_t);
struct slot {
  uint32_t magic, id, length, request;
  uint64_t time, round, count;
  uint8_t bits[1024];
};
__attribute__((noinline)) void in_c(const void *rx_slot, void *tx_slot, size_t size) {
  const struct slot *rx = rx_slot;
  struct slot *tx = tx_slot;
  bool bools[8192];
  bool is_valid = size >= 40 && rx->magic == 0x43555152 && rx->id == ID && rx->count <= 8192 &&
                  rx->length <= size - 24 && rx->length == 16 + (rx->count + 7) / 8;
  if (is_valid) {
    for (size_t i = 0; i < rx->count; i++) bools[i] = rx->bits[i / 8] >> i % 8 & 1;
    tx->round = (uint32_t)decode(rx->round, bools, rx->count);
  }
  tx->magic = 0x43555153, tx->id = !is_valid, tx->length = 4 * is_valid;
  tx->request = rx->request, tx->time = rx->time;
}
static double nanoseconds(void (*handler)(const void *, void *, size_t), size_t count) {
  struct slot rx = {0x43555152, ID, 16 + (count + 7) / 8, 0, 0, 0, count}, tx = {0};
  memset(rx.bits, 0x93, sizeof rx.bits);
  long calls = 40000000 / (count + 64);
  clock_t start = clock();
  for (long i = 0; i < calls; i++) handler(&rx, &tx, sizeof rx);
  return tx.id == 0 && tx.round == 1 ? 1e9 * (clock() - start) / CLOCKS_PER_SEC / calls : -1;
}
int main(void) {
  puts("| Bits | irlink, ns | C, ns | Ratio |\n|--:|--:|--:|--:|");
  for (size_t *count = (size_t[]){24, 336, 4912, 0}; *count; count++) {
    double ours = nanoseconds(irlink_device_dispatch, *count), theirs = nanoseconds(in_c, *count);
    if (ours < 0 || theirs < 0) return 1;
    printf("| %zu | %.0f | %.0f | %.2f |\n", *count, ours, theirs, ours / theirs);
  }
}
"""


def main() -> None:
    clang = ["clang-22", "-O2", "-I", str(Path(irlink.__file__).with_name("include"))]
    build = [sys.executable, "-m", "irlink", "build", "--shared", "-p", "device-dispatch"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "decoder.c").write_text(DECODER)
        Path(folder, "driver.c").write_text(DRIVER)
        for command in (
            [*clang, "-S", "-emit-llvm", "decoder.c"],
            [*build, "decoder.ll", "-o", "provider.so"],
            [*clang, f"-DID={realtime_id('decode')}u", "driver.c", "./provider.so", "-o", "driver"],
            ["./driver"],
        ):
            subprocess.run(command, cwd=folder, check=True)


if __name__ == "__main__":
    main()
