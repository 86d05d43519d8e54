; The optimiser deletes an unused call that promises to return and to touch no memory. So the
; promise goes from every function and call that may lead to a new trap, and from no other.
; RUN: irlink opt %s -p trap-unreachable -o %t
; RUN: irlink opt %t -p trap-unreachable | diff %t -
; RUN: opt-22 -S %t | FileCheck %s
; RUN: for entry in by_alias by_pointer by_invoke; do \
; RUN:   irlink run %s --entry $entry -p 'trap-unreachable,default<O2>'; test $? = 70 || exit; done

@five = global i32 5
@pointer = global ptr @pick
@other_name = alias i32 (i32), ptr @pick

; CHECK: define i32 @pick(i32 %x) [[MAY_TRAP:#[0-9]+]]
define i32 @pick(i32 %x) #0 {
  %ok = icmp ult i32 %x, 2
  br i1 %ok, label %good, label %bad
good:
  ret i32 %x
bad:
  unreachable
}

; CHECK: define i32 @harmless(i32 %x) [[PURE:#[0-9]+]]
define i32 @harmless(i32 %x) #0 {
  %y = call i32 asm "", "=r,0"(i32 %x)
  ret i32 %y
}

define i32 @promises_nothing(i32 %x) noinline {
  %y = call i32 @other_name(i32 %x)
  ret i32 %y
}

; CHECK: define i32 @outer(i32 %x) [[MAY_TRAP]]
; CHECK-NEXT: call i32 @harmless(i32 %x) [[PURE]]
define i32 @outer(i32 %x) #0 {
  %y = call i32 @harmless(i32 %x) #0
  %z = call i32 @promises_nothing(i32 %y)
  ret i32 %z
}

; CHECK: call i32 @outer(i32 %x) [[MAY_TRAP]]
define i32 @by_alias() {
  %x = load volatile i32, ptr @five
  call i32 @outer(i32 %x) #0
  ret i32 0
}

; CHECK: call i32 %callee(i32 5) [[MAY_TRAP]]
define i32 @by_pointer() {
  %callee = load volatile ptr, ptr @pointer
  call i32 %callee(i32 5) noinline nounwind willreturn readnone
  ret i32 0
}

; CHECK: invoke i32 @pick(i32 5) [[MAY_TRAP]]
define i32 @by_invoke() personality ptr @harmless {
  invoke i32 @pick(i32 5) #0 to label %done unwind label %caught
done:
  ret i32 0
caught:
  landingpad { ptr, i32 } cleanup
  ret i32 1
}

; CHECK-DAG: [[MAY_TRAP]] = { noinline nounwind }
; CHECK-DAG: [[PURE]] = { noinline nounwind willreturn memory(none) }
attributes #0 = { noinline nounwind willreturn memory(none) }
