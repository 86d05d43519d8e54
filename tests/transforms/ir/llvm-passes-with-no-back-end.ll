; llvmlite has no back end for this target. Passes need only its layout.
; RUN: irlink opt %s -p instcombine | FileCheck %s

target datalayout = "E-m:e-p:32:16:32-i8:8:8-i16:16:16-i32:16:32-n8:16:32-a:0:16-S16"
target triple = "m68k-unknown-linux-gnu"

; CHECK: ret i32 2
define i32 @offset() {
  %field = getelementptr { i8, i32 }, ptr null, i32 0, i32 1
  %offset = ptrtoint ptr %field to i32
  ret i32 %offset
}
