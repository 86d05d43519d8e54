; opt aborts where licm is not first, for want of MemorySSA.
; RUN: irlink opt %s -p 'sroa,licm' | FileCheck %s
; RUN: irlink opt %s -p 'function(loop(loop-instsimplify,licm))' | FileCheck %s

; CHECK: %product = mul
; CHECK: loop:
define void @f(ptr %p, i32 %a) {
entry:
  br label %loop
loop:
  %product = mul i32 %a, %a
  store volatile i32 %product, ptr %p
  br label %loop
}
