; What can never be reached keeps its bytes.
; RUN: irlink opt %s -p trap-unreachable | diff %s -

declare void @abort() noreturn
declare void @stop()
declare void @llvm.trap()

define void @by_declaration() { call void @abort() unreachable }
define void @by_call_site() { call void @stop() #0 unreachable }
define void @by_intrinsic() { call void @llvm.trap() unreachable }
define void @all_assembly() naked { call void asm "ret", ""() unreachable }
define ptr @only_the_word() { ret ptr @unreachable } ; unreachable

@unreachable = constant [11 x i8] c"unreachable"
attributes #0 = { noreturn }
