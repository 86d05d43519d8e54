; The load is too far from the store until the divisions go, which is after its one visit.
; opt aborts over that.
; RUN: not irlink opt %s -p 'instcombine<verify-fixpoint>' 2>&1 | FileCheck %s --check-prefix=STRICT
; RUN: irlink opt %s -p instcombine | FileCheck %s

; STRICT: did not reach a fixpoint
; CHECK-NOT: sdiv
define i32 @f(ptr %p, i32 %x, i32 %d0) {
  store i32 1, ptr %p
  %d1 = sdiv i32 %d0, %x
  %d2 = sdiv i32 %d1, %x
  %d3 = sdiv i32 %d2, %x
  %d4 = sdiv i32 %d3, %x
  %d5 = sdiv i32 %d4, %x
  %d6 = sdiv i32 %d5, %x
  %d7 = sdiv i32 %d6, %x
  %loaded = load i32, ptr %p
  %zero = sub i32 %d7, %d7
  store volatile i32 %zero, ptr %p
  ret i32 %loaded
}
