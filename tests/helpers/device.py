"""Decoders in three languages, CUDA-Q's two lowerings, and a handler's slots."""

import struct
import warnings

from irlink.fuzz.oracles import slots

from .tools import ROOT, compile_to_ir, package, run_tool

INCLUDE = ROOT / "irlink" / "include"
REQUEST, RESPONSE, HEADER = 0x43555152, 0x43555153, struct.Struct("<IIIIQ")

# Each has `weigh`, which sums its arguments with weights that tell their places, and `flip` and
# `ramp`, which fill a vector.
DECODERS = {
    "c": """
        #include <irlink_device.h>
        #include <stdbool.h>
        IRLINK_DEVICE_DECLARE(weigh, double(bool, const bool[], int16_t, const float[], int8_t));
        double weigh(bool b, const bool *bits, size_t n, int16_t h, const float *x, size_t m,
                     int8_t c) {
          double sum = b + 3.0 * h + 5.0 * c;
          for (size_t i = 0; i < n; i++) sum += bits[i] * (i + 1.0);
          for (size_t i = 0; i < m; i++) sum += x[i] * (i + 2.0);
          return sum;
        }
        struct bools { bool *data; size_t count; };
        IRLINK_DEVICE_DECLARE(flip, void(bool[], const bool[]));
        void flip(struct bools out, struct bools in) {
          for (size_t i = 0; i < out.count; i++) out.data[i] = i >= in.count || !in.data[i];
        }
        struct ints { int32_t *data; size_t count; };
        IRLINK_DEVICE_DECLARE(ramp, void(int8_t, int16_t, int32_t, int64_t, bool, int32_t[]));
        void ramp(int8_t a, int16_t b, int32_t c, int64_t d, bool e, struct ints out) {
          for (size_t i = 0; i < out.count; i++) out.data[i] = a + b + c + d + e + i;
        }
    """,
    "cpp": """
        #include <irlink_device.h>
        #include <vector>
        extern "C" IRLINK_DEVICE_CALL double weigh(bool b, const std::vector<bool> &bits,
            int16_t h, const std::vector<float> &x, int8_t c) {
          double sum = b + 3.0 * h + 5.0 * c;
          for (size_t i = 0; i < bits.size(); i++) sum += bits[i] * (i + 1.0);
          for (size_t i = 0; i < x.size(); i++) sum += x[i] * (i + 2.0);
          return sum;
        }
        IRLINK_DEVICE_DECLARE(flip, void(std::vector<bool> &, const std::vector<bool> &));
        extern "C" void flip(std::vector<bool> &out, const std::vector<bool> &in) {
          std::vector<bool> made(out.size(), true);
          for (size_t i = 0; i < made.size() && i < in.size(); i++) made[i] = !in[i];
          out = std::move(made);
        }
        extern "C" IRLINK_DEVICE_CALL void ramp(int8_t a, int16_t b, int32_t c, int64_t d, bool e,
            std::vector<int> &out) {
          for (size_t i = 0; i < out.size(); i++) out[i] = a + b + c + d + e + i;
        }
    """,
    "rs": """
        #![allow(non_upper_case_globals)]
        #![no_std]
        #[repr(C)] pub struct Span<T> { data: *mut T, count: usize }
        macro_rules! declare { ($name:ident, $text:literal) => {
            #[no_mangle] pub static $name: [u8; $text.len()] = *$text;
        } }
        macro_rules! each { ($i:ident, $n:expr, $body:expr) => {
            let mut $i = 0usize; while $i < $n { $body; $i = $i.wrapping_add(1); }
        } }
        declare!(__irlink_device_declare_weigh, b"f64(bool, const bool[], i16, const f32[], i8)");
        #[no_mangle] pub unsafe extern "C" fn weigh(b: bool, bits: *const bool, n: usize, h: i16,
                                                    x: Span<f32>, c: i8) -> f64 {
            let mut sum = b as u8 as f64 + 3.0 * h as f64 + 5.0 * c as f64;
            each!(i, n, sum += *bits.add(i) as u8 as f64 * (i as f64 + 1.0));
            each!(i, x.count, sum += *x.data.add(i) as f64 * (i as f64 + 2.0));
            sum
        }
        declare!(__irlink_device_declare_flip, b"void(bool[], const bool[])");
        #[no_mangle] pub unsafe extern "C" fn flip(out: Span<bool>, bits: Span<bool>) {
            each!(i, out.count, *out.data.add(i) = i >= bits.count || !*bits.data.add(i));
        }
        declare!(__irlink_device_declare_ramp, b"void(i8, i16, i32, i64, bool, i32[])");
        #[no_mangle] pub unsafe extern "C" fn ramp(a: i8, b: i16, c: i32, d: i64, e: bool,
                                                   out: Span<i32>) {
            let start = a as i32 + b as i32 + c + d as i32 + e as i32;
            each!(i, out.count, *out.data.add(i) = start + i as i32);
        }
    """,
}


def compile_decoder(folder, language, level=2, source=None):
    path = folder / f"decoder.{language}"
    path.write_text(source or DECODERS[language])
    if language != "rs":
        return compile_to_ir(path, folder, f"-O{level}", "-I", INCLUDE)
    flags = [f"-Copt-level={level}", "-Cdebug-assertions=off", "-Cpanic=abort", "--edition=2021"]
    run_tool("rustc", "--crate-type=lib", "--emit=llvm-ir", *flags, path, "--out-dir", folder)
    return path.with_suffix(".ll")


def lowered_by_cudaq(module, lowering):
    """QIR, from MLIR in which `k` is the kernel and `lowering` is "realtime" or "distributed"."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        package("cudaq")
    context = package("cudaq.kernel.utils").getMLIRContext()
    names = 'quake.python_uniqued = "k", quake.mangled_name_map = {__nvqpp__mlirgen__k = "k_entry"}'
    text = f"module attributes {{{names}}} {{\n{module}\n}}"
    parsed = package("cudaq.mlir.ir").Module.parse(text, context)
    passes = package("cudaq.mlir.passmanager").PassManager
    passes.parse(f"builtin.module({lowering}-device-call)", context).run(parsed.operation)
    runtime = package("cudaq.mlir._mlir_libs._quakeDialects").cudaq_runtime
    return runtime.translate_impl("k", parsed, "qir").encode()


class GuardedSlots(slots.GuardedSlots):
    def exchange(self, slot, at_end=True):
        """The whole slot of the response."""
        request, response = self.slots_after(slot, at_end)
        assert request == slot
        return response

    def call(self, identity, payload, spare=0, length=None):
        """The status, and the response's payload."""
        length = len(payload) if length is None else length
        slot = self.exchange(HEADER.pack(REQUEST, identity, length, 7, 9) + payload + bytes(spare))
        magic, status, length, *echoed = HEADER.unpack_from(slot)
        assert (magic, echoed) == (RESPONSE, [7, 9])
        return status, slot[HEADER.size :][:length]
