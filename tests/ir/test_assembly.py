"""The symbols that irlink reads in assembly are those that LLVM's assembler writes."""

import re

import pytest

import irlink
from helpers.tools import run_tool
from irlink.ir.assembly import Piece, names_in
from irlink.ir.target import Triple

SAMPLES = {
    "x86_64-linux-gnu": r"""
        .section .rodata.tables,"a",@progbits ; table: .quad first+8, "a name" - .
        .ascii "call in_a_string; no_label:"   # call in_a_comment
        .text; .globl entry; .type entry,@function
        entry: 1: lock xadd %eax, counter(%rip); rep movsb
        movl $address, %eax; movq %fs:offset@tpoff, %rax /* call hidden */
        vmovaps %zmm0, %zmm1 {%k1} {z}; call callee@PLT; jmp 1b
        .weak soft, maybe; soft = entry; .quad maybe
        .comm shared,8; .local mine; .comm mine,8; .set constant, 4
        .intel_syntax noprefix
        mov rax, qword ptr [rip + in_intel]
    """,
    "aarch64-linux-gnu": """
        .global entry
        entry: adrp x0, :got:first; add x0, x0, #:lo12:second  // b in_a_comment
        mrs x1, cntvct_el0; dmb ish; csel w0, w1, wzr, ne; add x0, x1, x2, lsl #3
        add v0.4s, v1.4s, v2.4s; loop: b.ne loop
    """,
    "armv7-linux-gnueabi": "push {r4, lr}\nldr r0, =first @ bl in_a_comment\nbl second\ncpsid i",
    "riscv64-linux-gnu": "lui a0, %hi(first) # j no\nrdtime a0\nfence rw, w\nown: tail second",
    "powerpc64le-linux-gnu": "addis %r3, %r2, first@toc@ha\nown: bl second",
}


@pytest.mark.parametrize("triple", SAMPLES)
def test_names_agree_with_the_assemblers(triple, tmp_path):
    flags = f"-triple={triple}", "-filetype=obj", "-o", tmp_path / "a.o"
    run_tool("llvm-mc-22", *flags, input=SAMPLES[triple])
    listed = run_tool("llvm-nm-22", tmp_path / "a.o").stdout
    kinds = {name: kind for kind, name in re.findall(r" (\w) (.+)", listed)}

    def of(letters):
        return {name for name, kind in kinds.items() if kind in letters}

    names = names_in([Piece(SAMPLES[triple])], Triple.parse(triple))
    assert names.uses == of("Uw") - {"_GLOBAL_OFFSET_TABLE_"}
    linkages = {"T": "external", "W": "weak", "C": "common"}
    assert names.exports == {name: linkages[kinds[name]] for name in of(linkages)}
    assert names.own == of("trba")


@pytest.mark.parametrize(
    ("triple", "code"),
    [
        ("x86_64-linux-gnu", ".Lagain${:uid}: pause; lock xadd ${0:k}, (%rdi); jnz .Lagain${:uid}"),
        ("nvptx64-nvidia-cuda", "{ .reg .pred k; WAIT: setp.eq.u32 k, $0, 0; @k bra WAIT; }"),
    ],
)
def test_a_local_named_like_a_word_of_inline_assembly_leaves_that_alone(triple, code):
    text = f'target triple = "{triple}"\n@k = internal global i8 0\n'
    body = f'{{ call void asm "{code}", "r"(i32 0)\nret void }}\n'
    text += "".join(f"define internal void @{name}() {body}" for name in ("pause", "xadd"))
    compiled = run_tool("llc-22", input=str(irlink.link([text.encode()] * 2))).stdout
    assert compiled.count("\txaddl\t" if "x86" in triple else "@k bra WAIT;") == 4
