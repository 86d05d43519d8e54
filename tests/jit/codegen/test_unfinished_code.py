"""What a system's link step would lower, provide or refuse."""

import random
import struct
from fractions import Fraction

import pytest

import irlink
from helpers import tools
from helpers.tools import run_tool

COROUTINE = """#include <coroutine>
struct Shape { virtual int sides() { return 3; } };
struct Task { struct promise_type {
  Task get_return_object() { return {}; }
  std::suspend_never initial_suspend() { return {}; }
  std::suspend_never final_suspend() noexcept { return {}; }
  void return_void() {} void unhandled_exception() {}
}; };
std::coroutine_handle<> waiting;
struct Pause : std::suspend_always {
  void await_suspend(std::coroutine_handle<> handle) { waiting = handle; }
};
Shape *volatile shape = new Shape;
Task add(int &sum) { for (;;) { sum += shape->sides(); co_await Pause{}; } }
int main() { int sum = 0; add(sum); waiting.resume(); waiting.destroy(); return sum; }
"""


@pytest.mark.parametrize(
    "flags", [[], ["-fwhole-program-vtables"], ["-fwhole-program-vtables", "-fvisibility=hidden"]]
)
def test_thinlto_bitcode_runs(flags, write, tmp_path):
    source, bitcode = write("a.cpp", COROUTINE), tmp_path / "a.o"
    run_tool("clang++-22", "-std=c++20", "-O2", "-flto=thin", *flags, "-c", source, "-o", bitcode)
    done = tools.irlink("run", bitcode)
    assert (done.returncode, done.stderr) == (6, "")


def test_a_double_is_rounded_to_bfloat_once():
    source = b"""define zeroext i16 @round(double %x) "target-cpu"="x86-64" {
      %b = fptrunc double %x to bfloat
      %bits = bitcast bfloat %b to i16
      ret i16 %bits }"""

    def value(bits):
        return struct.unpack("<f", struct.pack("<I", bits << 16))[0]

    with irlink.jit.load(source) as program:
        for low in (0, 1, 0x7F, *random.Random(1).sample(range(0x7F7F), 200)):
            middle = (value(low) + value(low + 1)) / 2
            for x in (middle, middle * (1 - 2**-40), middle * (1 + 2**-40)):
                nearest = min(
                    (low, low + 1), key=lambda b: (abs(Fraction(value(b)) - Fraction(x)), b % 2)
                )
                assert (program["round"](x), program["round"](-x)) == (nearest, nearest | 0x8000)
        assert program["round"](1e300) == 0x7F80
        assert program["round"](float("nan")) & 0x7FC0 == 0x7FC0


@pytest.mark.parametrize(
    ("loser", "flags"),
    [
        ("define weak i32 @f() { this is not IR }", []),
        ("define linkonce_odr i32 @unused() { ret i64 0 }", []),
        ("define internal i32 @unused() { ret i64 0 }", ["--gc"]),
    ],
)
def test_a_body_that_is_left_out_must_still_be_valid(loser, flags, write):
    main = write("main.ll", "define i32 @f() { ret i32 0 }\ndefine i32 @main() { ret i32 0 }")
    done = tools.irlink("run", main, write("broken.ll", loser), *flags)
    assert done.returncode == 1 and "broken.ll:1:" in done.stderr


VIRTUAL = """struct Shape { virtual int unused() { return 0; } virtual int sides() { return 3; } };
struct Square : Shape { int sides() override { return 4; } };
Square square;
Shape *volatile shape = &square;
int main() { return shape->sides(); }
"""


def for_lto(write, *flags):
    bitcode = (source := write("a.cpp", VIRTUAL)).with_suffix(".o")
    run_tool("clang++-22", "-flto", "-fvisibility=hidden", *flags, "-c", source, "-o", bitcode)
    return bitcode


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("tables", [[], ["-fexperimental-relative-c++-abi-vtables", "-fno-rtti"]])
def test_virtual_function_elimination_is_finished(level, tables, write, tmp_path):
    bitcode = for_lto(write, level, "-fvirtual-function-elimination", *tables)
    assert tools.irlink("run", bitcode, level).returncode == 4
    tools.irlink("build", bitcode, "-o", tmp_path / "built", check=True)
    assert tools.execute(tmp_path / "built").returncode == 4


@pytest.mark.parametrize("flags", [[], ["-fwhole-program-vtables"]])
def test_control_flow_integrity_is_not_dropped_in_silence(flags, write, tmp_path):
    bitcode = for_lto(write, "-O2", "-fsanitize=cfi-vcall", *flags)
    done = tools.irlink("build", bitcode, "-o", tmp_path / "built")
    assert done.returncode == 1 and "'main' has a check of control-flow integrity" in done.stderr
