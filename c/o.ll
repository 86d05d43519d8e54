declare i1 @llvm.coro.end(ptr, i1, token)
define i1 @f(ptr %h) presplitcoroutine {
  %r = call i1 @llvm.coro.end(ptr %h, i1 false, token none)
  ret i1 %r
}
