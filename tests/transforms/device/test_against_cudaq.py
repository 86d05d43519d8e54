"""Kernels from CUDA-Q's own two passes, run with decoders in each language."""

import json
from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np
import pytest
from numpy.typing import NDArray

import irlink
from helpers.device import INCLUDE, compile_decoder, lowered_by_cudaq
from helpers.tools import irlink as command
from helpers.tools import run_tool

BITS, FLOATS, INTS = (f"!cc.sequence<{element}>" for element in ("i1", "f32", "i32"))
WEIGH, FLIP = f"(i1, {BITS}, i16, {FLOATS}, i8) -> f64", f"({BITS}, {BITS}) -> ()"
RAMP = f"(i8, i16, i32, i64, i1, {INTS}) -> ()"
KERNEL = f"""
func.func private @weigh{WEIGH} attributes {{"cudaq-devicecall"}}
func.func private @flip{FLIP} attributes {{"cudaq-devicecall"}}
func.func private @ramp{RAMP} attributes {{"cudaq-devicecall"}}
func.func @__nvqpp__mlirgen__k(%bits: {BITS}, %x: {FLOATS}, %flipped: {BITS}, %ints: {INTS}) -> f64
    attributes {{"cudaq-entrypoint", "cudaq-kernel"}} {{
  %b = arith.constant true
  %c = arith.constant -2 : i8
  %h = arith.constant -3 : i16
  %i = arith.constant 100 : i32
  %l = arith.constant 1000 : i64
  %sum = cc.device_call @weigh(%b, %bits, %h, %x, %c) : {WEIGH}
  cc.device_call @flip(%flipped, %bits) : {FLIP} {{by_ref_vec_arg_indices = array<i64: 0>}}
  cc.device_call @ramp(%c, %h, %i, %l, %b, %ints) : {RAMP}
      {{by_ref_vec_arg_indices = array<i64: 5>}}
  return %sum : f64
}}"""
HOST = b"""
declare double @__nvqpp__mlirgen__k({ ptr, i64 }, { ptr, i64 }, { ptr, i64 }, { ptr, i64 })
define double @host(ptr %bits, ptr %x, ptr %flipped, ptr %ints, i64 %n) {
  %sized = insertvalue { ptr, i64 } poison, i64 %n, 1
  %a = insertvalue { ptr, i64 } %sized, ptr %bits, 0
  %b = insertvalue { ptr, i64 } %sized, ptr %x, 0
  %c = insertvalue { ptr, i64 } %sized, ptr %flipped, 0
  %d = insertvalue { ptr, i64 } %sized, ptr %ints, 0
  %sum = call double @__nvqpp__mlirgen__k({ ptr, i64 } %a, { ptr, i64 } %b, { ptr, i64 } %c,
                                          { ptr, i64 } %d)
  ret double %sum
}"""


@cache
def kernel(lowering):
    return lowered_by_cudaq(KERNEL, lowering)


def check(*inputs, **keywords):
    with irlink.jit.load([HOST, *inputs], **keywords) as program:
        for n in (0, 1, 7, 8, 9, 63, 64, 65, 1000):
            bits, x = np.random.default_rng(n).random(n) < 0.5, np.arange(n, dtype=np.float32)
            flipped, ints, places = np.zeros(n, bool), np.zeros(n, np.int32), np.arange(n)
            total = program["host"](bits, x, flipped, ints, n)
            assert total == -18 + bits @ (places + 1) + places @ (places + 2)
            assert list(flipped) == list(~bits) and list(ints) == list(1096 + places)


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    @cache
    def compiled(language, level=2):
        return compile_decoder(tmp_path_factory.mktemp(language), language, level)

    return compiled


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("language", ["c", "cpp", "rs"])
def test_realtime_payloads_reach_a_compiled_decoder(decoder, language, level):
    libraries = []
    if language == "rs" and not level:  # its checks of arithmetic name the panic functions
        folder = run_tool("rustc", "--print", "target-libdir").stdout.strip()
        libraries = list(Path(folder).glob("libstd-*.so"))
    check(kernel("realtime"), decoder(language, level), libraries=libraries)


@pytest.mark.parametrize("level", [0, 2])
def test_spans_are_bridged_to_std_vectors(decoder, level):
    inputs = kernel("distributed"), decoder("cpp", level)
    with pytest.raises(irlink.Error, match="a vector; --bridge-callables converts it"):
        irlink.link(inputs)
    check(*inputs, bridge_callables=True)


def test_the_ids_are_those_of_both_passes(decoder, write):
    def inspected(path):
        return json.loads(command("inspect", "--json", path, check=True).stdout)

    ours = inspected(decoder("cpp"))["dispatch_ids"]
    theirs = inspected(write("distributed.ll", kernel("distributed")))["device_ids"]
    assert {row["name"]: row["md5"] for row in ours} == {row["name"]: row["id"] for row in theirs}
    requested = inspected(write("realtime.ll", kernel("realtime")))["realtime_calls"]
    assert len(ours) == 3 and {row["fnv1a"] for row in ours} == {row["id"] for row in requested}


@pytest.mark.parametrize(
    "keywords",
    [{"gc": True, "internalize": True, "undefined": "host"}, {"opt_level": 2}, {"archive": True}],
)
def test_a_decoder_that_only_an_id_names_stays_in_the_link(decoder, tmp_path, keywords):
    source, keywords = decoder("c"), dict(keywords)
    if keywords.pop("archive", False):
        run_tool("ar", "rc", tmp_path / "decoders.a", source)
        source = tmp_path / "decoders.a"
    check(kernel("realtime"), source, **keywords)


@pytest.mark.parametrize("lowering", ["realtime", "distributed"])
def test_declarations_are_enough_for_a_decoder_in_a_library(decoder, tmp_path, lowering):
    library = tmp_path / "decoder.so"
    run_tool(
        "clang++-22",
        "-shared",
        "-fPIC",
        "-I",
        INCLUDE,
        decoder("cpp").with_suffix(".cpp"),
        "-o",
        library,
    )
    declarations = """#include <irlink_device.h>
        IRLINK_DEVICE_DECLARE(weigh, double(bool, const std::vector<bool> &, short,
                                            std::vector<float> const&, char));
        IRLINK_DEVICE_DECLARE(flip, void(std::vector<bool> &, const std::vector<bool> &));
        IRLINK_DEVICE_DECLARE(ramp, void(char, short, int, long, bool, std::vector<int> &));"""
    declared = compile_decoder(tmp_path, "c", 2, declarations)
    check(kernel(lowering), declared, libraries=[library], bridge_callables=True)
    if lowering == "distributed":
        with pytest.raises(irlink.Error, match="'weigh' takes a std::vector, but is passed"):
            check(kernel(lowering), declared, libraries=[library])


def weigh(
    b: bool, bits: NDArray[np.bool_], h: np.int16, x: NDArray[np.float32], c: np.int8
) -> float:
    assert bits.dtype == bool and not bits.flags.writeable
    places = np.arange(len(bits))
    return b + 3 * h + 5 * c + bits @ (places + 1) + x.astype(float) @ (places + 2)


def flip(out: Annotated[NDArray[np.bool_], "out"], bits: NDArray[np.bool_]) -> None:
    out[:] = ~bits


def ramp(
    a: np.int8, b: np.int16, c: np.int32, d: int, e: bool, out: Annotated[NDArray[np.int32], "out"]
) -> None:
    out[:] = a + b + c + d + e + np.arange(len(out))


@pytest.mark.parametrize("lowering", ["realtime", "distributed"])
def test_a_python_decoder_gets_arrays_of_the_types_that_it_names(lowering):
    symbols = {"weigh": weigh, "flip": flip, "ramp": ramp}
    check(kernel(lowering), symbols=symbols)
    with pytest.raises(irlink.Error, match="annotate it"):
        check(kernel(lowering), symbols={**symbols, "flip": lambda out, bits: None})
