"""What came in which version of LLVM, and what to do about it for the version before.

The rows are applied from the newest down, so a remedy may write anything that the version just
before its own reads. The versions were taken from each release's headers and `llvm-as`.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from irlink.ir.syntax.types import VOID, FunctionType, Integer, Vector

from . import arguments, callbr, expansions, intrinsics, metadata, numbers, syntax, target
from .draft import Remedy
from .intrinsics import expand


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
FEATURE = "x86 feature {}"
INTRINSIC = "intrinsic {}"
LOCATION = "variable location with {}"
PROCESSOR = "processor {}"
SIGNATURE = "signature of {}"
UPDATE = "atomicrmw operation {}"

_REFUSE = syntax.refuse()
_EXPERIMENTAL = intrinsics.rename("llvm.", "llvm.experimental.")
_LIBRARY_CALL = expand(expansions.library_call)
_ALDER_LAKE = target.respell_processors("alderlake")
_SAPPHIRE_RAPIDS = target.respell_processors("sapphirerapids")
_C, _CPP = syntax.respell("DW_LANG_C11"), syntax.respell("DW_LANG_C_plus_plus_14")
_NORMAL_CALL = syntax.respell("DW_CC_normal")


def _on_vectors(signature: FunctionType) -> bool:
    return isinstance(signature.result, Vector)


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
        dropped(FEATURE, "avx10.1 avx10.2", target.drop_features),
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
        refused(SIGNATURE, "llvm.coro.end", intrinsics.refuse_if(lambda s: s.result == VOID)),
        refused(INTRINSIC, "llvm.alloc.token.id llvm.allow.sanitize llvm.clmul "
                "llvm.coro.is_in_ramp llvm.loop.dependence llvm.protected.field.ptr "
                "llvm.reloc.none llvm.stackaddress llvm.vector.partial.reduce.fadd "
                "llvm.vector.splice.left llvm.vector.splice.right llvm.vp.load.ff "
                "llvm.x86.tcvtrow*i llvm.x86.tilemovrowi llvm.nvvm.barrier.cta.red",
                intrinsics.refuse),
    ],
    21: [
        dropped(ATTRIBUTE, "dead_on_return", syntax.drop),
        dropped("assumption {} of a variable size", "dereferenceable", syntax.ignore_assumptions),
        dropped(DEBUG_FIELD, "atomGroup atomRank keyInstructions enumKind bitStride isArtificial "
                "coroSuspendIdx", metadata.drop_fields),
        dropped("debug field {} of a label", "column", metadata.drop_label_column),
        dropped("{} of a call, for errno", "!tbaa", metadata.drop_from_calls),
        dropped("NVPTX layout field {}", "p6:32:32", target.drop_layout_fields("nvptx")),
        respelled(ATTRIBUTE, "captures", syntax.respell_captures),
        respelled("memory location {}", "errnomem", syntax.merge_memory_locations),
        respelled(SIGNATURE, "llvm.thread.pointer", intrinsics.drop_pointer_suffix),
        respelled(INTRINSIC, "llvm.modf", expand(expansions.modf)),
        respelled(INTRINSIC, "llvm.nvvm.barrier.cta.sync.aligned.all",
                  expand(expansions.block_barrier)),
        respelled(DEBUG_INFO, "DW_CC_LLVM_DeviceKernel DW_CC_LLVM_RISCVVLSCall", _NORMAL_CALL),
        refused(UPDATE, "fmaximum fminimum", _REFUSE),
        refused(CONVENTION, "riscv_vls_cc", _REFUSE),
        refused(DEBUG_INFO, "!DIFixedPointType !DISubrangeType DW_TAG_variant", _REFUSE),
        refused("computed debug field {}", "size offset", metadata.refuse_computed_fields),
        refused(INTRINSIC, "llvm.sincospi llvm.objc.claimAutoreleasedReturnValue "
                "llvm.experimental.vector.histogram.u* llvm.vector.*interleave[3-8] "
                "llvm.x86.avx10.mask.vcvttp*qs.256 llvm.x86.avx10.mask.vminmaxp*256 "
                "llvm.nvvm.barrier.cta llvm.nvvm.tcgen05", intrinsics.refuse),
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
        dropped("AArch64 layout field {}", "p270:32:32 p271:32:32 p272:64:64",
                target.drop_layout_fields("aarch64")),
        dropped(FEATURE, "amx-avx512 amx-fp8 amx-movrs amx-tf32 amx-transpose avx10.2-256 "
                "avx10.2-512 movrs", target.drop_features),
        respelled("MIPS, PowerPC, SPARC and WebAssembly layout field {}", "i128:128",
                  target.drop_layout_fields("mips", "ppc", "sparc", "wasm")),
        respelled("x86-64 use of registers around a stack argument {}", "i128",
                  arguments.keep_last_register),
        respelled(INTRINSIC, "llvm.atan2", _LIBRARY_CALL),
        respelled(INTRINSIC, "llvm.sincos", expand(expansions.sincos)),
        respelled(INTRINSIC, "llvm.maximumnum llvm.minimumnum", expand(expansions.extreme_number)),
        respelled(INTRINSIC, "llvm.stepvector", _EXPERIMENTAL),
        respelled(INTRINSIC, "llvm.experimental.vector.extract.last.active",
                  expand(expansions.last_active_element)),
        respelled("{} of a vector", "llvm.lround llvm.llround",
                  expand(expansions.scalar_calls, _on_vectors)),
        respelled(DEBUG_INFO, "DW_LANG_Metal", _CPP),
        respelled(PROCESSOR, "diamondrapids", _SAPPHIRE_RAPIDS),
        refused(UPDATE, "usub_cond usub_sat", _REFUSE),
        refused(SIGNATURE, "llvm.x86.mmx llvm.x86.sse llvm.x86.ssse3",
                intrinsics.refuse_if(lambda s: "<1 x i64>" in str(s))),
        refused(INTRINSIC, "llvm.coro.begin.custom.abi llvm.experimental.constrained.atan2 "
                "llvm.experimental.memset.pattern llvm.experimental.vector.match llvm.x86.avx10 "
                "llvm.x86.movrs* llvm.x86.prefetchrs llvm.x86.tcvtrow* llvm.x86.tdp*f8ps "
                "llvm.x86.tileloaddrs* llvm.x86.tilemovrow llvm.x86.tmmultf32ps "
                "llvm.x86.vsm4*512 llvm.nvvm.wgmma", intrinsics.refuse),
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
        dropped("AArch64 layout field {}", "Fn32", target.drop_layout_fields("aarch64")),
        dropped(FEATURE, "inline-asm-use-gpr32 nf zu", target.drop_features),
        respelled("debug record {}", "#dbg_value #dbg_declare #dbg_assign #dbg_label",
                  metadata.records_as_calls),
        respelled("gaps in the numbers of globals, {}", "@N", numbers.renumber_globals),
        respelled("frame pointer {}", "reserved", syntax.respell_frame_pointer("all")),
        respelled(SIGNATURE, "llvm.va_start llvm.va_copy llvm.va_end llvm.eh.typeid.for",
                  intrinsics.drop_pointer_suffix),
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
        respelled(PROCESSOR, "znver5", target.respell_processors("znver4")),
        refused(ATTRIBUTE, "hybrid_patchable", _REFUSE),
        refused("constant {}", "ptrauth", _REFUSE),
        refused("{} of a vector", "atomicrmw", syntax.refuse_atomic(Vector)),
        refused(CONVENTION, "aarch64_sme_preservemost_from_x1 preserve_nonecc riscv_vector_cc",
                _REFUSE),
        refused(DEBUG_INFO, "DW_TAG_LLVM_ptrauth_type", _REFUSE),
        refused(INTRINSIC, "llvm.coro.await.suspend llvm.experimental.constrained.a*[sn] "
                "llvm.experimental.constrained.*h llvm.experimental.constrained.tan "
                "llvm.experimental.vector.compress llvm.experimental.vector.histogram "
                "llvm.experimental.vector.partial llvm.hwasan.check.memaccess.fixedshadow "
                "llvm.hwasan.check.memaccess.shortgranules.fixedshadow "
                "llvm.instrprof.callsite llvm.readsteadycounter llvm.vp.cttz.elts llvm.vp.*lrint "
                "llvm.vp.reduce.fm*imum llvm.vp.*.sat", intrinsics.refuse),
    ],
    18: [
        dropped(ATTRIBUTE, "coro_only_destroy_when_complete dead_on_unwind optdebug writable",
                syntax.drop),
        dropped("flag {}", "disjoint nneg", syntax.drop),
        dropped("debug field {} in only some files", "source", metadata.drop_partial_source),
        dropped(FEATURE, "avx10.1-256 avx10.1-512 ccmp cf egpr evex512 ndd ppx push2pop2 usermsr",
                target.drop_features),
        respelled("constant {}", "splat", syntax.expand_splats),
        respelled("gaps in the numbers of locals, {}", "%N", numbers.renumber_locals),
        respelled("x86-64 stack argument {}", "i128", arguments.pad),
        respelled("x86 layout field {}", "i128:128", target.drop_layout_fields("x86")),
        respelled(SIGNATURE, "llvm.stacksave llvm.stackrestore", intrinsics.drop_pointer_suffix),
        respelled(INTRINSIC, "llvm.exp10", _LIBRARY_CALL),
        respelled(INTRINSIC, "llvm.experimental.cttz.elts", expand(expansions.first_active_index)),
        respelled("{} of a vector", "llvm.lrint llvm.llrint",
                  expand(expansions.scalar_calls, _on_vectors)),
        respelled("static member as {}", "DW_TAG_variable", metadata.respell_static_members),
        respelled(DEBUG_INFO, "DW_CC_LLVM_M68kRTD", _NORMAL_CALL),
        respelled(PROCESSOR, "arrowlake arrowlake-s clearwaterforest gracemont lunarlake "
                  "pantherlake", _ALDER_LAKE),
        refused("clause {}", "code_model", _REFUSE),
        refused("array of {} vectors", "vscale", syntax.refuse_in_arrays),
        refused(CONVENTION, "graalcc m68k_rtdcc", _REFUSE),
        refused(SIGNATURE, "llvm.coro.end", intrinsics.refuse_if(lambda s: "token" in str(s))),
        refused(INTRINSIC, "llvm.experimental.vp.reverse llvm.*set.fpmode llvm.get.fpmode "
                "llvm.instrprof.mcdc llvm.preserve.static.offset llvm.vp.is.fpclass "
                "llvm.vp.m*imum llvm.x86.urdmsr llvm.x86.uwrmsr", intrinsics.refuse),
    ],
    17: [
        dropped(ATTRIBUTE, "nofpclass", syntax.drop),
        dropped("{} with no !noundef", "!range !nonnull !align", metadata.drop_poison_facts),
        dropped("{}, which may now hold lists", "!annotation", metadata.drop_attachments),
        dropped("{} with a type's hash", "!func_sanitize", metadata.drop_type_hashes),
        dropped(LOCATION, "DW_OP_eq DW_OP_ge DW_OP_gt DW_OP_le DW_OP_lt DW_OP_ne",
                metadata.forget_locations),
        dropped("retained {}", "!DIImportedEntity", metadata.drop_retained),
        dropped("PowerPC layout field {}", "Fn32 Fi64", target.drop_layout_fields("ppc")),
        dropped(FEATURE, "amx-complex avxvnniint16 prefer-no-gather prefer-no-scatter sha512 sm3 "
                "sm4", target.drop_features),
        respelled(INTRINSIC, "llvm.ldexp", _LIBRARY_CALL),
        respelled(INTRINSIC, "llvm.frexp", expand(expansions.frexp)),
        respelled("name table {}", "Apple", syntax.respell("Default")),
        respelled(DEBUG_INFO, "DW_LANG_Mojo", _C),
        respelled(PROCESSOR, "graniterapids-d", _SAPPHIRE_RAPIDS),
        refused("{} of a struct of scalable vectors", "alloca load store",
                syntax.refuse(r"\s*+\{\s*+<\s*+vscale")),
        refused("use of a {} result on an indirect edge", "callbr", callbr.refuse_indirect_results),
        refused(CONVENTION, "amdgpu_cs_chain amdgpu_cs_chain_preserve", _REFUSE),
        refused(BUNDLE, "convergencectrl", syntax.refuse_bundles),
        refused(SIGNATURE, "llvm.xray", intrinsics.refuse_if(lambda s: "i64" in str(s))),
        refused(INTRINSIC, "llvm.callbr.landingpad llvm.experimental.constrained.ldexp "
                "llvm.experimental.convergence llvm.experimental.get.vector.length "
                "llvm.experimental.vector.*interleave2 llvm.get.fpenv llvm.*set.fpenv "
                "llvm.instrprof.timestamp llvm.type.checked.load.relative "
                "llvm.vector.reduce.fm*imum llvm.x86.avx2.vpdpw* llvm.x86.tcmm* llvm.x86.vsha512* "
                "llvm.x86.vsm*", intrinsics.refuse),
    ],
    16: [
        dropped(ATTRIBUTE, "skipprofile", syntax.drop),
        dropped("assumption {}", "separate_storage", syntax.ignore_assumptions),
        dropped(FEATURE, "amx-fp16 avxifma avxneconvert avxvnniint8 cmpccxadd prefetchi raoint",
                target.drop_features),
        respelled(ATTRIBUTE, "memory", syntax.respell_memory),
        respelled(SIGNATURE, "llvm.var.annotation", intrinsics.drop_pointer_suffix),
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
        respelled(PROCESSOR, "znver4", target.respell_processors("icelake-client")),
        refused("type {}", "target", syntax.refuse(r"\s*+\(")),
        refused(UPDATE, "udec_wrap uinc_wrap", _REFUSE),
        refused(CONVENTION, "aarch64_sme_preservemost_from_x0 aarch64_sme_preservemost_from_x2",
                _REFUSE),
        refused(BUNDLE, "kcfi", syntax.refuse_bundles),
        refused(SIGNATURE, "llvm.x86.avx512bf16",
                intrinsics.refuse_if(lambda s: "bfloat" in str(s))),
        refused(INTRINSIC, "llvm.vp.abs llvm.vp.bitreverse llvm.vp.bswap llvm.vp.ceil "
                "llvm.vp.copysign llvm.vp.ct* llvm.vp.fabs llvm.vp.floor llvm.vp.fmuladd "
                "llvm.vp.fsh* llvm.vp.m*num llvm.vp.nearbyint llvm.vp.rint llvm.vp.round* "
                "llvm.vp.[su]m[ai]* llvm.vp.sqrt llvm.x86.aa[dn]d* llvm.x86.a*or[36]* "
                "llvm.x86.atomic.*.rm llvm.x86.avx2.vpdpb* llvm.x86.cmpccxadd* llvm.x86.tdpfp16ps "
                "llvm.x86.vbcstne* llvm.x86.vcvtne*", intrinsics.refuse),
    ],
    15: [
        dropped(ATTRIBUTE, "allocalign allockind allocptr nosanitize_bounds", syntax.drop),
        dropped("clause {}", "no_sanitize_address no_sanitize_hwaddress sanitize_address_dyninit "
                "sanitize_memtag", syntax.drop_clause),
        dropped(DEBUG_FIELD, "targetFuncName", metadata.drop_fields),
        dropped(FEATURE, "harden-sls-ijmp harden-sls-ret rdpru", target.drop_features),
        respelled("attribute {} with a kind", "uwtable",
                  syntax.respell("uwtable", r"\s*+\([^)]*\)")),
        respelled(INTRINSIC, "llvm.vector.extract llvm.vector.insert", _EXPERIMENTAL),
        respelled("module flag behaviour {}", "Min", metadata.respell_minimum_flags),
        respelled("{} with no name", "!DIGlobalVariable",
                  metadata.require_field('name: "<unnamed>"', unless=("name",))),
        respelled(INTRINSIC, "llvm.is.fpclass", expand(expansions.float_class)),
        respelled("present form of {}", "callbr", callbr.pass_labels),
        respelled("{} of a pointer", "atomicrmw", syntax.exchange_integers),
        refused(ATTRIBUTE, "fn_ret_thunk_extern presplitcoroutine", _REFUSE),
        refused(UPDATE, "fmax fmin", _REFUSE),
        refused(BUNDLE, "ptrauth", syntax.refuse_bundles),
        refused(INTRINSIC, "llvm.experimental.vp.strided llvm.fptrunc.round "
                "llvm.memset.inline llvm.public.type.test llvm.vp.[fi]cmp llvm.vp.fma llvm.vp.fneg "
                "llvm.vp.*ext llvm.vp.*tofp llvm.vp.fpto* llvm.vp.inttoptr llvm.vp.ptrtoint "
                "llvm.vp.*trunc llvm.x86.atomic.bt* llvm.x86.rdpru", intrinsics.refuse),
    ],
}
# fmt: on
