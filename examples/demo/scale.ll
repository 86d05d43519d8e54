; A kernel that is generic in its length, and a caller that knows it.
@data = global [4 x float] [float 1.0, float 2.0, float 3.0, float 4.0]

define void @scale(float %factor, ptr %values, i64 %length) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %slot = getelementptr float, ptr %values, i64 %i
  %value = load float, ptr %slot
  %scaled = fmul float %value, %factor
  store float %scaled, ptr %slot
  %next = add i64 %i, 1
  %done = icmp eq i64 %next, %length
  br i1 %done, label %exit, label %loop
exit:
  ret void
}

define float @scaled_last(float %factor) {
  call void @scale(float %factor, ptr @data, i64 4)
  %last = load float, ptr getelementptr (float, ptr @data, i64 3)
  ret float %last
}
