; RUN: irlink opt %s -p 'trap-unreachable<code=-7>,mem2reg' | FileCheck %s

; CHECK-COUNT-2: call void @__quantum__qis__trap(i64 -7)
define void @f(i1 %0) { br i1 %0, label %2, label %3 unreachable unreachable }
