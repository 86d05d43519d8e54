; The device library: one correction for each syndrome that is set.
define i32 @count_corrections(ptr %syndromes, i64 %length) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %count = phi i32 [ 0, %entry ], [ %sum, %loop ]
  %slot = getelementptr i8, ptr %syndromes, i64 %i
  %syndrome = load i8, ptr %slot
  %wide = zext i8 %syndrome to i32
  %sum = add i32 %count, %wide
  %next = add i64 %i, 1
  %done = icmp eq i64 %next, %length
  br i1 %done, label %exit, label %loop
exit:
  ret i32 %sum
}
