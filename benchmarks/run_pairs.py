"""Runs generated pairs as one linked module, to see which of them really lose a value.

irlink joins them, whatever its check says, and `llc` compiles them. WebAssembly runs under node,
x86-64 natively (with Windows' convention in an ELF file), and the others under qemu. The program
needs no C library.
"""

from __future__ import annotations

import platform
import random
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from signature_pairs import BUFFER_BYTES, RESULT_BUFFER, CType, Interface, Pair, Target, is_widened

import irlink
from irlink.support.diagnostics import listening

_CHECKER = """
typedef __SIZE_TYPE__ size_t;
void *memcpy(void *to, const void *from, size_t size) {
  for (size_t i = 0; i < size; i++) ((volatile char *)to)[i] = ((const char *)from)[i];
  return to;
}
void *memset(void *to, int byte, size_t size) {
  for (size_t i = 0; i < size; i++) ((volatile char *)to)[i] = byte;
  return to;
}
void *memmove(void *to, const void *from, size_t size) { return memcpy(to, from, size); }

/* With `has_padding`, a zero in `bytes` stands for a byte that need not arrive. */
static int arrived(const char *got, const char *bytes, size_t size, int has_padding) {
  for (size_t i = 0; i < size; i++)
    if ((bytes[i] || !has_padding) && got[i] != bytes[i]) return 0;
  return 1;
}
"""

# Each pair runs in a child process, so that a crash counts against that pair alone.
_LINUX_START = """
#if defined(__x86_64__)
enum { READ = 0, WRITE = 1, CLOSE = 3, PIPE = 293, CLONE = 56, EXIT = 60 };
#define CALL(n, a, b, c) ({ long long r = n; __asm__ volatile( \\
  "xor %%r10d, %%r10d; syscall" : "+a"(r) : "D"((long long)(a)), "S"((long long)(b)), \\
  "d"((long long)(c)) : "rcx", "r10", "r11", "memory"); r; })
__asm__(".globl _start\\n_start: call start");
#elif defined(__i386__)
enum { READ = 3, WRITE = 4, CLOSE = 6, PIPE = 331, CLONE = 120, EXIT = 1 };
#define CALL(n, a, b, c) ({ long r = n; __asm__ volatile( \\
  "int $0x80" : "+a"(r) : "b"((long)(a)), "c"((long)(b)), "d"((long)(c)) : "memory"); r; })
__asm__(".globl _start\\n_start: call start");
#else
#ifdef __arm__
enum { READ = 3, WRITE = 4, CLOSE = 6, PIPE = 359, CLONE = 120, EXIT = 1 };
#define COPIES(name) void name(void *to, void *from, size_t size) { memcpy(to, from, size); }
COPIES(__aeabi_memcpy) COPIES(__aeabi_memcpy4) COPIES(__aeabi_memcpy8)
#define CLEARS(name) void name(void *to, size_t size) { memset(to, 0, size); }
CLEARS(__aeabi_memclr) CLEARS(__aeabi_memclr4) CLEARS(__aeabi_memclr8)
void __aeabi_unwind_cpp_pr0(void) {}
void __aeabi_unwind_cpp_pr1(void) {}
#else
enum { READ = 63, WRITE = 64, CLOSE = 57, PIPE = 59, CLONE = 220, EXIT = 93 };
#endif
#if defined(__arm__)
#define REGISTER(n) __asm__("r" #n)
#define NUMBER __asm__("r7")
#define TRAP "svc 0"
#elif defined(__riscv)
#define REGISTER(n) __asm__("a" #n)
#define NUMBER __asm__("a7")
#define TRAP "ecall"
#else
#define REGISTER(n) __asm__("x" #n)
#define NUMBER __asm__("x8")
#define TRAP "svc 0"
#endif
#define CALL(n, a, b, c) ({ \\
  register long r REGISTER(0) = (long)(a), r1 REGISTER(1) = (long)(b), r2 REGISTER(2) = c, \\
    r3 REGISTER(3) = 0, r4 REGISTER(4) = 0, number NUMBER = n; \\
  __asm__ volatile(TRAP : "+r"(r) : "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(number) : "memory"); \\
  r; })
#define start _start
#endif

enum { SIGCHLD = 17 };

void start(void) {
  for (int pair = 0; pair < PAIRS; pair++) {
    int ends[2];
    char verdict = '0';
    CALL(PIPE, ends, 0, 0);
    if (CALL(CLONE, SIGCHLD, 0, 0) == 0) {
      verdict += works(pair);
      CALL(WRITE, ends[1], &verdict, 1);
      CALL(EXIT, 0, 0, 0);
    }
    CALL(CLOSE, ends[1], 0, 0);
    CALL(READ, ends[0], &verdict, 1);
    CALL(CLOSE, ends[0], 0, 0);
    CALL(WRITE, 1, &verdict, 1);
  }
  CALL(EXIT, 0, 0, 0);
}
"""

_NODE_START = """
const code = new WebAssembly.Module(require("fs").readFileSync(process.argv[1]));
for (let pair = 0; pair < Number(process.argv[2]); pair++) {
  let verdict = 0;
  try { verdict = new WebAssembly.Instance(code).exports.works(pair); } catch (trap) {}
  process.stdout.write(String(verdict));
}
"""

_INLINE_EVERYTHING = (
    "-passes=forceattrs,inline",
    "-force-remove-attribute=optnone",
    "-force-remove-attribute=noinline",
    "-inline-threshold=100000",
    "-ignore-tti-inline-compatible",
)


class _LlcFailed(Exception):
    pass


def _pattern(interface: Interface, type_: CType, rng: random.Random) -> bytes:
    """A value whose integers are negative, and whose floats are no NaNs."""
    data = bytearray(type_.size)
    for offset, scalar in type_.fields:
        for at in range(offset, offset + interface.scalars[scalar].size):
            data[at] = rng.randrange(0x80, 0xC0)
    for offset, scalar in type_.fields:
        if scalar == "bool":
            data[offset] = 1
    return bytes(data)


def _on_arrival(type_: CType, pattern: bytes) -> bytes:
    if is_widened(type_):
        return pattern.ljust(8, b"\xff" if type_.rust.startswith("i") else b"\0")
    return pattern


def _literal(data: bytes) -> str:
    return '"' + "".join(f"\\x{byte:02x}" for byte in data) + f'", {len(data)}'


def _checker(interface: Interface, pairs: Sequence[Pair]) -> Iterator[str]:
    rng = random.Random(0)
    yield _CHECKER
    for index in range(RESULT_BUFFER + 1):
        yield f"_Alignas(64) char sent{index}[{BUFFER_BYTES}], got{index}[{BUFFER_BYTES}];"
    yield from (f"void call{number}(void);" for number in range(len(pairs)))
    yield f"#define PAIRS {len(pairs)}\nint works(int pair) {{ switch (pair) {{"
    for number, pair in enumerate(pairs):
        types = {**dict(enumerate(pair.called.parameters)), RESULT_BUFFER: pair.called.result}
        checks = []
        yield f"case {number}:"
        for index, type_ in types.items():
            pattern = _pattern(interface, type_, rng)
            yield f"memcpy(sent{index}, {_literal(pattern)});"
            expected = _literal(_on_arrival(type_, pattern))
            checks.append(f"arrived(got{index}, {expected}, {not is_widened(type_):d})")
        yield f"call{number}(); return {' & '.join(checks)};"
    yield "} return 0; }"


def _run(*command: str | Path, source: str | None = None) -> str:
    done = subprocess.run(command, input=source, text=True, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def programs_needed(target: Target) -> list[str] | None:
    """What runs the target's code. None if nothing here does."""
    architecture = target.rustc.partition("-")[0]
    architecture = architecture[:7] if architecture.startswith("riscv") else architecture
    architecture = {"i686": "i386", "armv7": "arm"}.get(architecture, architecture)
    if "apple" in target.rustc:
        return None
    if architecture == "wasm32":
        return ["node"]
    return [] if architecture == platform.machine() else [f"qemu-{architecture}"]


def going_wrong(
    interface: Interface, pairs: Sequence[Pair], folder: Path, level: int, inlined: bool = False
) -> list[Pair]:
    """Those that crash or lose a field, or that LLVM can't compile once they are linked."""
    if not pairs:
        return []
    try:
        modules = interface.compile(pairs, folder, level)
        verdicts = _verdicts(interface, pairs, modules, folder, inlined)
    except _LlcFailed:
        if len(pairs) == 1:
            return list(pairs)
        halves = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
        found = (going_wrong(interface, half, folder, level, inlined) for half in halves)
        return [pair for wrong in found for pair in wrong]
    return [pair for pair, verdict in zip(pairs, verdicts, strict=True) if verdict != "1"]


def _verdicts(
    interface: Interface,
    pairs: Sequence[Pair],
    modules: Sequence[Path],
    folder: Path,
    inlined: bool,
) -> str:
    """A "1" for each pair that works, and a "0" for each other."""
    target, runner = interface.target, programs_needed(interface.target)
    is_wasm = runner == ["node"]
    checker, linked, code = folder / "checker.ll", folder / "linked.ll", folder / "linked.o"
    source = "\n".join(_checker(interface, pairs)) + ("" if is_wasm else _LINUX_START)
    clang = ["clang-22", *target.clang, "-w", "-ffreestanding", "-S", "-emit-llvm", "-xc"]
    _run(*clang, "-", "-o", checker, source=source)
    with listening(lambda finding: None):
        joined = irlink.link([checker, *modules], allow_mismatch=True, cache=False, verify=False)
    linked.write_bytes(bytes(joined))
    if inlined:
        _run("opt-22", *_INLINE_EVERYTHING, "-S", linked, "-o", linked)
    flags = [f"-mtriple={target.rustc}-elf"] if "windows" in target.rustc else []
    flags += ["-O1", "-relocation-model=static", "-filetype=obj", "-disable-symbolication"]
    if subprocess.run(["llc-22", *flags, linked, "-o", code], stderr=subprocess.DEVNULL).returncode:
        raise _LlcFailed
    program = folder / "program"
    if is_wasm:
        _run("wasm-ld-22", "--no-entry", "--export=works", code, "-o", program)
        return _run("node", "-e", _NODE_START, program, str(len(pairs)))
    _run("ld.lld-22", code, "-o", program)
    return _run(*runner or (), program)
