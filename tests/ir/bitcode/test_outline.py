"""An outline has the summary of the module that LLVM prints from the same bitcode."""

import random
import re

import pytest

from helpers import workloads
from helpers.bitcode import assembled
from helpers.tools import run_tool
from irlink.ir.bitcode.bitstream import Unreadable
from irlink.ir.bitcode.outline import outline
from irlink.ir.syntax.cursor import Malformed
from irlink.linker.index.summarize import summarize, summarize_outline
from irlink.llvm import native
from irlink.support import workers

MODULE = r"""
target triple = "x86_64-unknown-linux-gnu"
module asm ".globl first"
%"a pair" = type <{ i8, [2 x i64] }>
$group = comdat largest
@group = weak_odr hidden thread_local(initialexec) global %"a pair" zeroinitializer, comdat, align 64
@"\01odd name" = external dllimport addrspace(3) constant [3 x <2 x half>]
@0 = private unnamed_addr constant [2 x i8] c"a\00"
@labels = internal global ptr blockaddress(@jump, %there)
@other = protected alias i8, ptr @group
@chosen = ifunc void (), ptr @choose
@llvm.used = appending global [2 x ptr] [ptr @labels, ptr addrspacecast (ptr addrspace(3) @"\01odd name" to ptr)], section "llvm.metadata"
declare extern_weak fastcc zeroext i8 @f(ptr byref(%"a pair"), ptr byval(i64) align 16, i8 inreg signext) #0
declare i32 @printf(ptr noundef, ...)
define ptr @choose() comdat($group) {
  call void asm sideeffect inteldialect "call second", ""()
  ret ptr blockaddress(@leap, %there)
}
define void @jump() local_unnamed_addr {
  br label %there
there:
  ret void
}
define linkonce void @leap() {
  br label %there
there:
  ret void
}
attributes #0 = { nounwind "device-call" "cudaq-fnid"="7" }
!llvm.module.flags = !{!0, !1, !2}
!0 = !{i32 1, !"number", i64 -5}
!1 = !{i32 5, !"list", !{!"a", null, i1 true, ptr @jump}}
!2 = !{i32 2, !"SDK Version", [2 x i32] [i32 14, i32 2]}
"""  # noqa: E501


def what_a_link_reads(module):
    summary = summarize(module) if isinstance(module, str) else summarize_outline(module)
    symbols = {}
    for name, shape, comdat, _, _ in summary.symbols:
        if shape.is_definition or not name.startswith("llvm."):
            binding = shape.binding._replace(dso_local=False)
            shape = shape._replace(binding=binding, has_debug_info=False)
            # The printer has words for more conventions, and a local's shape is read in part.
            if shape.binding.is_local or CONVENTION.match(shape.signature):
                shape = shape.kind, shape.binding.linkage
            symbols[name] = shape, comdat
    return {
        "symbols": symbols,
        "comdats": summary.comdats,
        "indirect": summary.indirect,
        "asm": summary.asm,
        "flags": [(flag.name, flag.behaviour, flag.value.meaning) for flag in summary.flags],
        "addressed": set(summary.block_addresses),
        "triple": summary.directives.get("triple"),
    }


CONVENTION = re.compile(r"(?!fastcc|coldcc)(cc\d|\w+cc |[a-z0-9]+_(?!fp|amx)\w+ )")


@pytest.mark.parametrize("version", [15, 16, 19, 22])
def test_each_kind_of_symbol_from_each_writer(version):
    data = run_tool(f"llvm-as-{version}", input=MODULE.encode(), text=False).stdout
    text = outline(data).text
    assert what_a_link_reads(outline(data)) == what_a_link_reads(workers.call(native.reprint, data))
    assert 'asm inteldialect "call second"' in text
    assert 'ptr addrspacecast (ptr addrspace(3) @"\\01odd name" to ptr)]' in text


def test_the_corpus(corpus):
    differing, read = [], 0
    for path in sorted(corpus.rglob("*.ll")):
        try:
            data = assembled(path.read_bytes())
            ours = what_a_link_reads(outline(data))
        except (native.Rejected, workers.WorkerDied, Unreadable):
            continue
        read += 1
        theirs = what_a_link_reads(workers.call(native.reprint, data))
        differing += [(path.name, part) for part in ours if ours[part] != theirs[part]]
    assert differing == []
    assert read > 600


def test_hundreds_of_functions_keep_their_order_shapes_and_comdats():
    (path,) = (path for path in workloads.googletest("O0") if path.stem == "gtest-port")
    data = assembled(path.read_bytes())
    ours, theirs = map(what_a_link_reads, (outline(data), workers.call(native.reprint, data)))
    assert ours == theirs
    assert list(ours["symbols"]) == list(theirs["symbols"])


def test_typed_pointers_are_left_to_llvm():
    data = run_tool("llvm-as-14", input=b"declare void @f(i8*)", text=False).stdout
    with pytest.raises(Unreadable, match="typed pointers"):
        outline(data)


def test_damage_is_never_an_internal_error():
    whole, chance, refused = assembled(MODULE), random.Random(1), 0
    for _ in range(1500):
        data = bytearray(whole)
        for _ in range(chance.choice([1, 1, 4])):
            data[chance.randrange(4, len(data))] ^= 1 << chance.randrange(8)
        try:
            summarize_outline(
                outline(bytes(data[: chance.choice([len(data)] * 9 + [len(data) // 2])]))
            )
        except (Unreadable, Malformed):
            refused += 1
    assert 100 < refused < 1400
