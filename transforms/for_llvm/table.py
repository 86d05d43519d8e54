"""What came in which version of LLVM, and what to do about it for the version before.

The rows are applied from the newest down, so a remedy may write anything that the version just
before its own reads. The versions were taken from each release's headers and `llvm-as`.
Each version ends with the rows that LLVM's upgrades and the catalogue of its names give it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from irlink.ir import upgrades
from irlink.ir.syntax.types import FunctionType, Integer, Vector

from . import (
    amdgpu,
    arguments,
    callbr,
    expansions,
    intrinsics,
    metadata,
    numbers,
    nvptx,
    places,
    processors,
    protection,
    riscv,
    syntax,
    target,
    wasm,
)
from .draft import Remedy
from .intrinsics import expand
from .places import on


class Change(NamedTuple):
    outcome: str
    subject: str  # `{}` stands for a name
    names: str  # separated by spaces
    remedy: Remedy


dropped, respelled, refused = (
    partial(Change, each) for each in ("dropped", "respelled", "refused")
)

ATTRIBUTE = "attribute {}"
BUNDLE = "operand bundle {}"
CONVENTION = "calling convention {}"
DEBUG_FIELD = "debug field {}"
DEBUG_INFO = "debug info {}"
INTRINSIC = "intrinsic {}"
LOCATION = "variable location with {}"
PROCESSOR = "processor {}"
SIGNATURE = "signature of {}"
STRING = "attribute or module flag {}"
UPDATE = "atomicrmw operation {}"

_REFUSE = syntax.refuse()
_REFUSE_STRINGS = protection.refuse_string_attributes
_NVVM_TYPES = intrinsics.rename_to({"f32": "f", "f64": "d", "v2f16": "f16x2"})
_NVPTX, _WINDOWS_X64 = on("nvptx", "nvptx64"), on("x86_64", system="windows")
_SOFT_HALVES = on("x86", "x86_64", unless="+avx512fp16")
_ARITHMETIC = "fadd fsub fmul fdiv frem fcmp fpext fptrunc fpto sitofp uitofp llvm."
_NO_CODE = "can't make code"
_GENERIC_MATH = (
    "fadd fsub fmul fdiv frem fcmp fpext fptrunc fpto sitofp uitofp llvm.ceil llvm.copysign "
    "llvm.cos llvm.exp. llvm.exp2 llvm.fabs llvm.floor llvm.fma llvm.fmuladd llvm.fpto llvm.log "
    "llvm.max llvm.min llvm.nearbyint llvm.pow llvm.rint llvm.round llvm.sin llvm.sqrt llvm.trunc "
    "llvm.vector.reduce"
)
_ORDERED_ACCESS = r"\s++atomic\b[^\n]*?\s(?:acquire|release|seq_cst)\s*+,"
_EXTREMES = "llvm.maximum llvm.minimum"
_DIVISIONS, _CONVERSIONS = "sdiv udiv srem urem", "fptosi fptoui sitofp uitofp"
_WASM, _GPU = on("wasm32", "wasm64"), on("amdgcn", "nvptx", "nvptx64")
_EXPERIMENTAL = intrinsics.rename("llvm.", "llvm.experimental.")
_LIBRARY_CALL = expand(expansions.library_call)
_ALDER_LAKE = processors.respell_processors("alderlake")
_SAPPHIRE_RAPIDS = processors.respell_processors("sapphirerapids")
_C, _CPP = syntax.respell("DW_LANG_C11"), syntax.respell("DW_LANG_C_plus_plus_14")
_NORMAL_CALL = syntax.respell("DW_CC_normal")


def _on_vectors(signature: FunctionType) -> bool:
    return isinstance(signature.result, Vector)


def _takes(*types: str) -> Callable[[FunctionType], bool]:
    def is_meant(signature: FunctionType) -> bool:
        first = signature.parameters[0]
        return str(first.element if isinstance(first, Vector) else first) in types

    return is_meant


def _multiplies_i128(signature: FunctionType) -> bool:
    return signature.parameters[0] == Integer(128)


def _lacks_alignment(signature: FunctionType) -> bool:
    return Integer(32) not in signature.parameters


def _takes_narrow_elements(signature: FunctionType) -> bool:
    return signature.parameters[-1] != signature.result


# fmt: off
CHANGES: dict[int, list[Change]] = {
    22: [
        dropped(ATTRIBUTE, "nocreateundeforpoison sanitize_alloc_token", syntax.drop),
        dropped("debug record {}", "#dbg_declare_value", metadata.drop_records),
        dropped(DEBUG_FIELD, "dataSize sourceLanguageVersion", metadata.drop_fields),
        dropped(DEBUG_INFO, "DIFlagNameIsSimplified", syntax.respell("DIFlagZero")),
        dropped(LOCATION, "DW_OP_abs DW_OP_neg DW_OP_rot", metadata.forget_locations),
        dropped("profile {}", "unknown", metadata.drop_profiles),
        respelled("memory location {}", "target_mem0 target_mem1", syntax.merge_memory_locations),
        respelled("frame pointer {}", "non-leaf-no-reserve",
                  syntax.respell_frame_pointer("non-leaf")),
        respelled("cast {}", "ptrtoaddr", syntax.respell("ptrtoint")),
        respelled(SIGNATURE, "llvm.lifetime", intrinsics.add_lifetime_size),
        respelled(SIGNATURE, "llvm.masked.load llvm.masked.store llvm.masked.gather "
                  "llvm.masked.scatter",
                  expand(expansions.with_alignment_operand, _lacks_alignment)),
        respelled(SIGNATURE, "llvm.x86.*.vpdp*",
                  expand(expansions.with_packed_operands, _takes_narrow_elements)),
        respelled(INTRINSIC, "llvm.vector.partial.reduce.add", _EXPERIMENTAL),
        respelled(DEBUG_FIELD, "sourceLanguageName", metadata.respell_language_name),
        respelled(PROCESSOR, "novalake wildcatlake", _ALDER_LAKE),
        refused("atomic {} of a vector", "load store", syntax.refuse_atomic(Vector)),
        refused(CONVENTION, "amdgpu_gfx_whole_wave cheriot_compartmentcallcc "
                "cheriot_compartmentcalleecc cheriot_librarycallcc", _REFUSE),
        refused(BUNDLE, "deactivation-symbol", syntax.refuse_bundles),
        refused("pointer layout {}", "pu pe p(name)", target.refuse_pointer_flags),
        respelled("form of branch protection {}",
                  " ".join(dict.fromkeys(row.attribute for row in upgrades.PROTECTION_FLAGS)),
                  protection.keep_branch_protection),
        respelled("value of the module flag {}", upgrades.CODE_OBJECT_FLAG,
                  amdgpu.keep_code_object_version),
        respelled("implied x86 feature {}", "evex512", processors.ask_for_wide_registers),
        respelled(INTRINSIC, "llvm.nvvm.ex2.approx", _NVVM_TYPES),
        respelled(INTRINSIC, "llvm.nvvm.barrier.cta.red.*.aligned.all",
                  expand(expansions.voting_barrier)),
        respelled("intrinsic {} outside AMDGPU", "llvm.canonicalize",
                  places.only(places.elsewhere(on("amdgcn")), expand(expansions.canonical))),
        respelled("{} of a half, a bfloat or an fp128", _EXTREMES,
                  expand(expansions.extreme, _takes("half", "bfloat", "fp128"))),
        # LLVM 20 and 21 have these, but no code for them on NVPTX, on x87 or for some types.
        respelled(INTRINSIC, "llvm.maximumnum llvm.minimumnum", expand(expansions.extreme_number)),
        respelled("{} of a half or a bfloat", "llvm.lrint llvm.llrint llvm.lround llvm.llround",
                  expand(expansions.rounded_as_float, _takes("half", "bfloat"))),
        respelled("{} of an i128 outside x86-64", "llvm.smul.with.overflow",
                  places.only(places.elsewhere(on("x86_64", "")),
                              expand(expansions.checked_product, _multiplies_i128))),
        refused(STRING, "nvvm.blocksareclusters amdgpu-cluster-dims", _REFUSE_STRINGS),
        refused("WebAssembly argument or result {}", "half",
                places.refuse_passing(_WASM)),
        refused("NVPTX argument or result {}", "iN",
                places.refuse_other_wide_integers(_NVPTX)),
    ],
    21: [
        dropped(ATTRIBUTE, "dead_on_return", syntax.drop),
        dropped("assumption {} of a variable size", "dereferenceable", syntax.ignore_assumptions),
        dropped(DEBUG_FIELD, "atomGroup atomRank keyInstructions enumKind bitStride isArtificial "
                "coroSuspendIdx", metadata.drop_fields),
        dropped("debug field {} of a label", "column", metadata.drop_label_column),
        dropped("{} of a call, for errno", "!tbaa", metadata.drop_from_calls),
        respelled(ATTRIBUTE, "captures", syntax.respell_captures),
        respelled("memory location {}", "errnomem", syntax.merge_memory_locations),
        respelled(INTRINSIC, "llvm.modf", expand(expansions.modf)),
        respelled(INTRINSIC, "llvm.nvvm.barrier.cta.sync.aligned.all",
                  expand(expansions.block_barrier)),
        respelled(INTRINSIC, "llvm.nvvm.barrier.cta.sync.aligned.count",
                  expand(expansions.counted_barrier)),
        respelled(INTRINSIC, "llvm.nvvm.barrier.cta.sync.all llvm.nvvm.barrier.cta.sync.count",
                  expand(expansions.unaligned_barrier)),
        respelled(DEBUG_INFO, "DW_CC_LLVM_DeviceKernel DW_CC_LLVM_RISCVVLSCall", _NORMAL_CALL),
        refused(UPDATE, "fmaximum fminimum", _REFUSE),
        refused(CONVENTION, "riscv_vls_cc", _REFUSE),
        refused(DEBUG_INFO, "!DIFixedPointType !DISubrangeType DW_TAG_variant", _REFUSE),
        refused("computed debug field {}", "size offset", metadata.refuse_computed_fields),
        respelled(INTRINSIC, "llvm.nvvm.fabs", _NVVM_TYPES),
        respelled("32-bit x86 stack argument {}", "i128 fp128", places.align_on_stack),
        refused(STRING, "kcfi-arity patchable-function-entry-section", _REFUSE_STRINGS),
        refused("32-bit x86 arithmetic on {}", "fp128",
                places.refuse_arithmetic(on("x86"), _ARITHMETIC)),
        refused("Windows x64 argument or result {}", "fp128", places.refuse_passing(_WINDOWS_X64)),
        refused("Windows x64 arithmetic on {}", "fp128",
                places.refuse_arithmetic(_WINDOWS_X64, _ARITHMETIC)),
    ],
    20: [
        dropped(ATTRIBUTE, "coro_elide_safe nodivergencesource noext sanitize_realtime "
                "sanitize_realtime_blocking sanitize_type", syntax.drop),
        dropped("attribute {} on a struct", "nofpclass", syntax.drop_from_structs),
        dropped("flag {}", "samesign", syntax.drop),
        dropped("fast-math flags of {}", "fpext fptrunc", syntax.drop_fast_math),
        dropped("fast-math flags of a struct's {}", "call phi select", syntax.drop_fast_math),
        dropped(INTRINSIC, "llvm.fake.use", expand(expansions.nothing)),
        dropped(DEBUG_FIELD, "num_extra_inhabitants specification", metadata.drop_fields),
        dropped("comment {}", "/*...*/", syntax.drop_block_comments),
        respelled("x86-64 use of registers around a stack argument {}", "i128",
                  arguments.keep_last_register),
        respelled(INTRINSIC, "llvm.atan2", _LIBRARY_CALL),
        respelled(INTRINSIC, "llvm.sincos", expand(expansions.sincos)),
        respelled(INTRINSIC, "llvm.stepvector", _EXPERIMENTAL),
        respelled(INTRINSIC, "llvm.experimental.vector.extract.last.active",
                  expand(expansions.last_active_element)),
        respelled("{} of a vector", "llvm.lround llvm.llround",
                  expand(expansions.scalar_calls, _on_vectors)),
        respelled(DEBUG_INFO, "DW_LANG_Metal", _CPP),
        respelled(PROCESSOR, "diamondrapids", _SAPPHIRE_RAPIDS),
        refused(UPDATE, "usub_cond usub_sat", _REFUSE),
        refused(STRING, "ptrauth-elf-got ptrauth-sign-personality aarch64-jump-table-hardening "
                "aarch64_za_state_agnostic hw-shadow-stack", _REFUSE_STRINGS),
        refused("RISC-V and PowerPC module flag {}", "stack-protector-guard-reg",
                places.only(on("riscv32", "riscv64", "ppc", "ppc64", "ppc64le"), _REFUSE_STRINGS)),
        refused("NVPTX instruction {}", "fence", places.only(_NVPTX, _REFUSE)),
        refused("NVPTX ordering of an atomic {}", "load store",
                places.only(_NVPTX, syntax.refuse(_ORDERED_ACCESS))),
        refused("NVPTX intrinsic llvm.exp2 of {}", "half bfloat float",
                places.refuse_arithmetic(_NVPTX, "llvm.exp2", _NO_CODE)),
        refused("AMDGPU rounding to an integer of {}", "float double",
                places.refuse_arithmetic(on("amdgcn"), "llvm.lr llvm.llr", _NO_CODE)),
        refused("stack probe on {}", "riscv32 riscv64", protection.refuse_lost_probes),
    ],
    19: [
        dropped(ATTRIBUTE, "initializes range sanitize_numerical_stability", syntax.drop),
        dropped("getelementptr flag {}", "inrange nusw", syntax.drop),
        dropped("getelementptr and trunc flag {}", "nuw nsw",
                syntax.drop_flags("getelementptr", "trunc")),
        dropped("uitofp flag {}", "nneg", syntax.drop_flags("uitofp")),
        dropped("branch weight origin {}", "expected", metadata.drop_weight_origin),
        dropped(LOCATION, "DW_OP_LLVM_extract_bits_sext DW_OP_LLVM_extract_bits_zext",
                metadata.forget_locations),
        respelled("debug record {}", "#dbg_value #dbg_declare #dbg_assign #dbg_label",
                  metadata.records_as_calls),
        respelled("gaps in the numbers of globals, {}", "@N", numbers.renumber_globals),
        respelled("frame pointer {}", "reserved", syntax.respell_frame_pointer("all")),
        respelled(INTRINSIC, "llvm.scmp llvm.ucmp", expand(expansions.three_way_comparison)),
        respelled(INTRINSIC, "llvm.acos llvm.asin llvm.atan llvm.cosh llvm.sinh llvm.tan "
                  "llvm.tanh", _LIBRARY_CALL),
        respelled(INTRINSIC, "llvm.allow.runtime.check llvm.allow.ubsan.check",
                  expand(expansions.always_true)),
        respelled(INTRINSIC, "llvm.vector.reverse llvm.vector.splice llvm.vector.*interleave2",
                  _EXPERIMENTAL),
        respelled(DEBUG_INFO, "DW_TAG_template_alias", syntax.respell("DW_TAG_typedef")),
        respelled(DEBUG_INFO, "DW_CC_LLVM_PreserveNone DW_CC_LLVM_RISCVVectorCall "
                  "DW_CC_LLVM_SwiftTail", _NORMAL_CALL),
        respelled(DEBUG_INFO, "DW_LANG_CPP_for_OpenCL DW_LANG_HIP DW_LANG_HLSL DW_LANG_OpenCL_CPP "
                  "DW_LANG_SYCL", _CPP),
        respelled(DEBUG_INFO, "DW_LANG_Assembly DW_LANG_C_sharp DW_LANG_GLSL DW_LANG_GLSL_ES "
                  "DW_LANG_Hylo DW_LANG_Move DW_LANG_Ruby", _C),
        respelled("{} with no bound", "!DISubrange",
                  metadata.require_field("count: -1", unless=("count", "upperBound"))),
        respelled(PROCESSOR, "znver5", processors.respell_processors("znver4")),
        refused(ATTRIBUTE, "hybrid_patchable", _REFUSE),
        refused("constant {}", "ptrauth", _REFUSE),
        refused("{} of a vector", "atomicrmw", syntax.refuse_atomic(Vector)),
        refused(CONVENTION, "aarch64_sme_preservemost_from_x1 preserve_nonecc riscv_vector_cc",
                _REFUSE),
        refused(DEBUG_INFO, "DW_TAG_LLVM_ptrauth_type", _REFUSE),
        refused(STRING, "ptrauth-returns ptrauth-auth-traps ptrauth-indirect-gotos "
                "aarch64-elf-pauthabi-platform aarch64_new_za aarch64_in_za aarch64_out_za "
                "aarch64_inout_za aarch64_preserves_za instrument-function-entry-inlined "
                "instrument-function-exit-inlined", _REFUSE_STRINGS),
        refused(BUNDLE, "ptrauth", syntax.refuse_bundles),
        respelled("x86-64 {} of an fp128", "llvm.ceil llvm.cos llvm.exp llvm.exp2 llvm.floor "
                  "llvm.fma llvm.log llvm.log10 llvm.log2 llvm.nearbyint llvm.pow llvm.rint "
                  "llvm.round llvm.roundeven llvm.sin llvm.sqrt llvm.trunc",
                  places.call_float128_functions),
        refused("x86-64 remainder, extreme or rounding of {}", "fp128",
                places.refuse_arithmetic(places.with_glibc, "frem llvm.minnum llvm.maxnum "
                                         "llvm.lr llvm.llr llvm.experimental.constrained")),
        respelled("intrinsic {} outside AArch64 and WebAssembly", _EXTREMES,
                  places.only(places.elsewhere(on("aarch64", "wasm32", "wasm64")),
                              expand(expansions.extreme))),
        respelled(INTRINSIC, "llvm.vector.reduce.fmaximum llvm.vector.reduce.fminimum",
                  expand(expansions.extreme_element)),
        respelled("WebAssembly feature {}, which changed how results return", "multivalue",
                  places.only(_WASM, processors.turn_off)),
        respelled("{} of a half or a bfloat outside GPUs", "llvm.ldexp",
                  places.only(places.elsewhere(_GPU),
                              expand(expansions.library_call, _takes("half", "bfloat")))),
        refused("NVPTX intrinsic llvm.ldexp of {}", "half bfloat float double",
                places.refuse_arithmetic(_NVPTX, "llvm.ldexp", _NO_CODE)),
        refused("NVPTX {} of a variable size", "alloca",
                places.only(_NVPTX, syntax.refuse(r"[^\n]*?,\s*+i\d++\s*+%"))),
        refused("GPU division of {}", "i128", places.refuse_arithmetic(_GPU, _DIVISIONS, _NO_CODE)),
        refused("GPU float conversion of {}", "iN",
                places.refuse_wide_arithmetic(_GPU, 64, _CONVERSIONS, _NO_CODE)),
        refused("AArch64 arithmetic without bf16 on {}", "bfloat",
                places.refuse_arithmetic(on("aarch64", unless="+bf16"), _GENERIC_MATH, _NO_CODE)),
        refused("AArch64 argument or result that is a vector of {}", "bfloat",
                places.refuse_passing(on("aarch64", unless="+bf16"), only_vectors=True)),
    ],
    18: [
        dropped(ATTRIBUTE, "coro_only_destroy_when_complete dead_on_unwind optdebug writable",
                syntax.drop),
        dropped("flag {}", "disjoint nneg", syntax.drop),
        dropped("debug field {} in only some files", "source", metadata.drop_partial_source),
        respelled("constant {}", "splat", syntax.expand_splats),
        respelled("gaps in the numbers of locals, {}", "%N", numbers.renumber_locals),
        respelled("x86-64 stack argument {}", "i128", arguments.pad),
        respelled(INTRINSIC, "llvm.exp10", _LIBRARY_CALL),
        respelled(INTRINSIC, "llvm.experimental.cttz.elts", expand(expansions.first_active_index)),
        respelled("{} of a vector", "llvm.lrint llvm.llrint",
                  expand(expansions.scalar_calls, _on_vectors)),
        respelled("static member as {}", "DW_TAG_variable", metadata.respell_static_members),
        respelled(DEBUG_INFO, "DW_CC_LLVM_M68kRTD", _NORMAL_CALL),
        respelled(PROCESSOR, "arrowlake arrowlake-s clearwaterforest gracemont lunarlake "
                  "pantherlake", _ALDER_LAKE),
        respelled("implied RISC-V flag {}", "target-abi", riscv.name_the_abi),
        refused("clause {}", "code_model", _REFUSE),
        refused("array of {} vectors", "vscale", syntax.refuse_in_arrays),
        refused(CONVENTION, "graalcc m68k_rtdcc", _REFUSE),
        refused(STRING, "aarch64_new_zt0 aarch64_in_zt0 aarch64_out_zt0 aarch64_inout_zt0 "
                "aarch64_preserves_zt0", _REFUSE_STRINGS),
        refused("stack probe on {}", "aarch64 aarch64_be", protection.refuse_lost_probes),
        refused("x86 atomic operation on {} without cx16", "i128",
                places.refuse_arithmetic(on("x86", "x86_64", unless="+cx16"), "atomic cmpxchg")),
        refused("RISC-V arithmetic on {}", "bfloat",
                places.refuse_arithmetic(on("riscv32", "riscv64"), _GENERIC_MATH, _NO_CODE)),
        refused("32-bit x86 result {}", "bfloat",
                places.refuse_passing(on("x86"), only_results=True)),
    ],
    17: [
        dropped(ATTRIBUTE, "nofpclass", syntax.drop),
        dropped("{} with no !noundef", "!range !nonnull !align", metadata.drop_poison_facts),
        dropped("{}, which may now hold lists", "!annotation", metadata.drop_attachments),
        dropped("{} with a type's hash", "!func_sanitize", metadata.drop_type_hashes),
        dropped(LOCATION, "DW_OP_eq DW_OP_ge DW_OP_gt DW_OP_le DW_OP_lt DW_OP_ne",
                metadata.forget_locations),
        dropped("retained {}", "!DIImportedEntity", metadata.drop_retained),
        respelled("AMDGPU intrinsic {}", "llvm.ldexp",
                  places.only(on("amdgcn"), expand(expansions.amdgpu_ldexp))),
        respelled(INTRINSIC, "llvm.ldexp", _LIBRARY_CALL),
        respelled(INTRINSIC, "llvm.frexp", expand(expansions.frexp)),
        respelled("GPU and WebAssembly intrinsic {}", "llvm.roundeven",
                  places.only(on("amdgcn", "nvptx", "nvptx64", "wasm32", "wasm64"),
                              intrinsics.rename("llvm.roundeven", "llvm.rint"))),
        respelled("name table {}", "Apple", syntax.respell("Default")),
        respelled(DEBUG_INFO, "DW_LANG_Mojo", _C),
        respelled(PROCESSOR, "graniterapids-d", _SAPPHIRE_RAPIDS),
        refused("{} of a struct of scalable vectors", "alloca load store",
                syntax.refuse(r"\s*+\{\s*+<\s*+vscale")),
        refused("use of a {} result on an indirect edge", "callbr", callbr.refuse_indirect_results),
        refused(CONVENTION, "amdgpu_cs_chain amdgpu_cs_chain_preserve", _REFUSE),
        refused(BUNDLE, "convergencectrl", syntax.refuse_bundles),
        refused("NVPTX argument or result {}", "half bfloat", places.refuse_passing(_NVPTX)),
        refused("x86 vector of {}", "bfloat", places.refuse_x86_vectors),
        refused("NVPTX arithmetic on {}", "bfloat",
                places.refuse_arithmetic(_NVPTX, _GENERIC_MATH, _NO_CODE)),
        refused("RISC-V argument or result {}", "bfloat",
                places.refuse_passing(on("riscv32", "riscv64"))),
    ],
    16: [
        dropped(ATTRIBUTE, "skipprofile", syntax.drop),
        dropped("assumption {}", "separate_storage", syntax.ignore_assumptions),
        respelled(ATTRIBUTE, "memory", syntax.respell_memory),
        respelled("{} of a later function", "dso_local_equivalent", syntax.define_before_use),
        respelled(INTRINSIC, "llvm.threadlocal.address", expand(expansions.identity)),
        respelled(INTRINSIC, "llvm.get.rounding",
                  intrinsics.rename("llvm.get.rounding", "llvm.flt.rounds")),
        respelled(INTRINSIC, "llvm.x86.atomic.*.cc", expand(expansions.atomic_then_test)),
        respelled(INTRINSIC, "llvm.dbg.assign", metadata.assignments_as_values),
        respelled(DEBUG_INFO, "DW_LANG_C17 DW_LANG_Crystal DW_LANG_Kotlin DW_LANG_Zig", _C),
        respelled(DEBUG_INFO, "DW_LANG_C_plus_plus_17 DW_LANG_C_plus_plus_20", _CPP),
        respelled(DEBUG_INFO, "DW_LANG_Ada2005 DW_LANG_Ada2012", syntax.respell("DW_LANG_Ada95")),
        respelled(DEBUG_INFO, "DW_LANG_Fortran18", syntax.respell("DW_LANG_Fortran08")),
        respelled(PROCESSOR, "grandridge meteorlake raptorlake sierraforest", _ALDER_LAKE),
        respelled(PROCESSOR, "emeraldrapids graniterapids", _SAPPHIRE_RAPIDS),
        respelled(PROCESSOR, "znver4", processors.respell_processors("icelake-client")),
        refused("type {}", "target", syntax.refuse(r"\s*+\(")),
        refused(UPDATE, "udec_wrap uinc_wrap", _REFUSE),
        refused(CONVENTION, "aarch64_sme_preservemost_from_x0 aarch64_sme_preservemost_from_x2",
                _REFUSE),
        refused(BUNDLE, "kcfi", syntax.refuse_bundles),
        refused(STRING, "aarch64_pstate_sm_enabled aarch64_pstate_sm_compatible "
                "aarch64_pstate_sm_body indirect_branch_cs_prefix", _REFUSE_STRINGS),
        refused("division or float conversion of {}", "iN",
                places.refuse_wide_arithmetic(lambda _: True, 128, f"{_DIVISIONS} {_CONVERSIONS}",
                                              _NO_CODE)),
        refused("32-bit target's division of {}", "iN",
                places.refuse_wide_arithmetic(places.has_narrow_registers, 64, _DIVISIONS,
                                              "calls a function that libgcc lacks")),
        refused("AMDGPU arithmetic on {}", "bfloat",
                places.refuse_arithmetic(on("amdgcn"), _GENERIC_MATH, _NO_CODE)),
        refused("AMDGPU atomicrmw of {}", "i8 i16",
                places.refuse_arithmetic(on("amdgcn"), "atomicrmw", _NO_CODE)),
        refused("AArch64 clause {}", "sanitize_memtag",
                places.only(on("aarch64"), protection.refuse_clauses)),
    ],
    15: [
        dropped(ATTRIBUTE, "allocalign allockind allocptr nosanitize_bounds", syntax.drop),
        dropped("clause {}", "no_sanitize_address no_sanitize_hwaddress sanitize_address_dyninit "
                "sanitize_memtag", syntax.drop_clause),
        dropped(DEBUG_FIELD, "targetFuncName", metadata.drop_fields),
        respelled("attribute {} with a kind", "uwtable",
                  syntax.respell("uwtable", r"\s*+\([^)]*\)")),
        respelled(INTRINSIC, "llvm.vector.extract llvm.vector.insert", _EXPERIMENTAL),
        respelled("module flag behaviour {}", "Min", metadata.respell_minimum_flags),
        respelled("{} with no name", "!DIGlobalVariable",
                  metadata.require_field('name: "<unnamed>"', unless=("name",))),
        respelled(INTRINSIC, "llvm.is.fpclass", expand(expansions.float_class)),
        respelled("present form of {}", "callbr", callbr.pass_labels),
        respelled("{} of a pointer", "atomicrmw", syntax.exchange_integers),
        respelled("WebAssembly model of a {} variable", "thread_local", wasm.settle_thread_locals),
        refused(ATTRIBUTE, "fn_ret_thunk_extern presplitcoroutine", _REFUSE),
        refused(UPDATE, "fmax fmin", _REFUSE),
        refused(STRING, "zero-call-used-regs stack-protector-guard-symbol", _REFUSE_STRINGS),
        refused("NVPTX atomicrmw or cmpxchg of {}", "i8 i16",
                places.refuse_arithmetic(_NVPTX, "atomicrmw cmpxchg", _NO_CODE)),
        refused("x86 argument or result {}", "half bfloat", places.refuse_passing(_SOFT_HALVES)),
        refused("x86 arithmetic on {}", "half bfloat",
                places.refuse_arithmetic(_SOFT_HALVES, _ARITHMETIC)),
    ],
}
# fmt: on


def _names(names: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(names))


def _derived(since: int) -> list[Change]:
    fields = _names(row.field for row in upgrades.LAYOUT_FIELDS if row.version == since)
    kernels = _names(row.becomes for row in upgrades.NVVM_ANNOTATIONS if row.version == since)
    return [
        respelled("layout field {}", fields, target.undo_layout_fields(since)),
        respelled("NVVM property {}", kernels, nvptx.annotate),
        respelled(PROCESSOR, "", processors.lower_processors(since)),
        dropped("feature {}", "", processors.lower_features(since)),
        refused(SIGNATURE, "", intrinsics.fit_signatures(since)),
        refused(INTRINSIC, "", intrinsics.refuse_unknown(since)),
    ]


for _since, _changes in CHANGES.items():
    _changes += _derived(_since)
