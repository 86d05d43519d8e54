// It needs no library, so rustc compiles it for targets whose `core` is not installed.
#![feature(no_core, lang_items, abi_ptx, abi_gpu_kernel)]
#![no_core]
#![crate_type = "lib"]
#![allow(internal_features, improper_ctypes_definitions, dead_code)]

#[lang = "pointee_sized"] trait PointeeSized {}
#[lang = "meta_sized"] trait MetaSized: PointeeSized {}
#[lang = "sized"] trait Sized: MetaSized {}
#[lang = "copy"] trait Copy {}
impl Copy for u32 {}

#[repr(C)] pub struct Pair { count: u32, weight: f64 }
extern "C" { fn other(a: u32) -> u32; }

#[no_mangle] pub extern "C" fn last_int(_: u8, _: u64, _: f32, _: Pair, x: u32) -> u32 { x }
#[no_mangle] pub extern "C" fn last_double(_: f32, _: u64, x: f64) -> f64 { x }
#[no_mangle] pub fn last_after_wide(_: u64, _: u64, _: u64, _: u64, _: u64, _: u128, _: u32, x: u32) -> u32 { x }
#[cfg(not(target_arch = "amdgpu"))] // there, LLVM 16 would give `other` the wrong hidden arguments
#[no_mangle] pub unsafe extern "C" fn calls(a: u32) -> u32 { other(other(a)); a }

#[cfg(target_arch = "nvptx64")]
#[no_mangle] pub extern "ptx-kernel" fn kernel(out: &mut u32, pair: Pair) { *out = pair.count }
#[cfg(target_arch = "amdgpu")]
#[no_mangle] pub extern "gpu-kernel" fn kernel(out: &mut u32, count: u32) { *out = count }
