; LLVM's passes, spelled as for opt. Unlike opt, irlink lets a module pass follow a function pass.
; RUN: irlink opt %s -passes=mem2reg,instcombine,globaldce -S | FileCheck %s
; RUN: irlink opt -passes 'module(function(sroa, instcombine), trap-unreachable, globaldce)' < %s \
; RUN:   | FileCheck %s
; RUN: irlink opt -O2 %s | FileCheck %s
; RUN: irlink link %s -p 'default<Oz>' | FileCheck %s
; RUN: irlink opt %s -p verify | diff %s -
; RUN: irlink opt %s -p 'print<domtree>' -disable-output 2>&1 | FileCheck %s --check-prefix=PRINTED
; RUN: not irlink opt %s -O2 -p sroa 2>&1 | FileCheck %s --check-prefix=BOTH
; RUN: not irlink opt %s -p trigger-crash-module 2>&1 | FileCheck %s --check-prefix=CRASH

; PRINTED: DominatorTree for function: times8
; PRINTED-NOT: define
; BOTH: give -O or a pipeline
; CRASH: error: LLVM stopped on this input
; CRASH-NEXT: note: while LLVM ran 'trigger-crash-module'

; CHECK-NOT: @unused
define internal void @unused() {
  ret void
}

; CHECK-LABEL: @times8
; CHECK-NEXT: %r = shl i32 %x, 3
; CHECK-NEXT: ret i32 %r
define i32 @times8(i32 %x) {
  %slot = alloca i32
  store i32 %x, ptr %slot
  %v = load i32, ptr %slot
  %r = mul i32 %v, 8
  ret i32 %r
}
