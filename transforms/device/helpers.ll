; What generated handlers and adapters call. Only the functions that one needs are added to it.

declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare ptr @memmove(ptr, ptr, i64)
declare ptr @memset(ptr, i32, i64)
declare i32 @memcmp(ptr, ptr, i64)
declare ptr @_Znwm(i64)
declare void @_ZdlPv(ptr)

; From a byte for each bool to a bit for each, the lowest first.
define internal void @irlink.device.pack(ptr %bits, ptr %bools, i64 %count) {
entry:
  %whole = and i64 %count, -8
  br label %test.eight
test.eight:
  %j = phi i64 [ 0, %entry ], [ %j.next, %eight ]
  %has_eight = icmp ult i64 %j, %whole
  br i1 %has_eight, label %eight, label %test
eight:
  %eight.at = getelementptr i8, ptr %bools, i64 %j
  %bytes = load <8 x i8>, ptr %eight.at, align 1
  %bytes.settled = freeze <8 x i8> %bytes
  %truths = trunc <8 x i8> %bytes.settled to <8 x i1>
  %packed = bitcast <8 x i1> %truths to i8
  %j.index = lshr i64 %j, 3
  %packed.at = getelementptr i8, ptr %bits, i64 %j.index
  store i8 %packed, ptr %packed.at
  %j.next = add i64 %j, 8
  br label %test.eight
test:
  %i = phi i64 [ %whole, %test.eight ], [ %next, %step ]
  %earlier = phi i8 [ 0, %test.eight ], [ %byte, %step ]
  %is_done = icmp eq i64 %i, %count
  br i1 %is_done, label %done, label %step
step:
  %from = getelementptr i8, ptr %bools, i64 %i
  %stored = load i8, ptr %from
  %settled = freeze i8 %stored
  %bool = and i8 %settled, 1
  %low = trunc i64 %i to i8
  %shift = and i8 %low, 7
  %bit = shl i8 %bool, %shift
  %byte = or i8 %earlier, %bit
  %index = lshr i64 %i, 3
  %to = getelementptr i8, ptr %bits, i64 %index
  store i8 %byte, ptr %to
  %next = add i64 %i, 1
  br label %test
done:
  ret void
}

; The reverse, eight at a time, so %bools must have room for a multiple of eight.
define internal void @irlink.device.unpack(ptr %bools, ptr %bits, i64 %count) {
entry:
  br label %test
test:
  %i = phi i64 [ 0, %entry ], [ %next, %step ]
  %has_more = icmp ult i64 %i, %count
  br i1 %has_more, label %step, label %done
step:
  %index = lshr i64 %i, 3
  %from = getelementptr i8, ptr %bits, i64 %index
  %byte = load i8, ptr %from
  %wide = zext i8 %byte to i64
  %copies = mul i64 %wide, u0x0101010101010101
  %one_each = and i64 %copies, u0x8040201008040201
  %carried = add i64 %one_each, u0x7F7F7F7F7F7F7F7F
  %lowered = lshr i64 %carried, 7
  %eight = and i64 %lowered, u0x0101010101010101
  %to = getelementptr i8, ptr %bools, i64 %i
  store i64 %eight, ptr %to, align 1
  %next = add i64 %i, 8
  br label %test
done:
  ret void
}

; Unpacks into a kernel's own vector. That may be a constant, so only what differs is written.
define internal void @irlink.device.update(ptr %bools, ptr %bits, i64 %count) {
entry:
  br label %test
test:
  %i = phi i64 [ 0, %entry ], [ %next, %step ], [ %next, %write ]
  %is_done = icmp eq i64 %i, %count
  br i1 %is_done, label %done, label %step
step:
  %index = lshr i64 %i, 3
  %from = getelementptr i8, ptr %bits, i64 %index
  %byte = load i8, ptr %from
  %low = trunc i64 %i to i8
  %shift = and i8 %low, 7
  %shifted = lshr i8 %byte, %shift
  %bool = and i8 %shifted, 1
  %to = getelementptr i8, ptr %bools, i64 %i
  %stored = load i8, ptr %to
  %old = freeze i8 %stored
  %next = add i64 %i, 1
  %is_same = icmp eq i8 %old, %bool
  br i1 %is_same, label %test, label %write
write:
  store i8 %bool, ptr %to
  br label %test
done:
  ret void
}

; libstdc++'s std::vector is { begin, end, end of storage }. It gets storage of its own, because
; the callee may assign to it or move from it.
define internal void @irlink.device.make_vector(ptr %vector, ptr %data, i64 %bytes) {
  %begin = call ptr @_Znwm(i64 %bytes)
  %copy = call ptr @memmove(ptr %begin, ptr %data, i64 %bytes)
  %end = getelementptr i8, ptr %begin, i64 %bytes
  store ptr %begin, ptr %vector
  %end.at = getelementptr ptr, ptr %vector, i32 1
  store ptr %end, ptr %end.at
  %storage.at = getelementptr ptr, ptr %vector, i32 2
  store ptr %end, ptr %storage.at
  ret void
}

; Destroys it. False if its elements should go back to %data, but their number has changed.
define internal i1 @irlink.device.end_vector(ptr %vector, ptr %data, i64 %bytes, i1 %go_back) {
entry:
  %begin = load ptr, ptr %vector
  %end.at = getelementptr ptr, ptr %vector, i32 1
  %end = load ptr, ptr %end.at
  %expected = getelementptr i8, ptr %begin, i64 %bytes
  %fits = icmp eq ptr %end, %expected
  %is_wanted = and i1 %go_back, %fits
  br i1 %is_wanted, label %compare, label %done
compare:
  %order = call i32 @memcmp(ptr %data, ptr %begin, i64 %bytes)
  %settled = freeze i32 %order
  %is_same = icmp eq i32 %settled, 0
  br i1 %is_same, label %done, label %write
write:
  %copy = call ptr @memmove(ptr %data, ptr %begin, i64 %bytes)
  br label %done
done:
  call void @_ZdlPv(ptr %begin)
  %is_fine = select i1 %go_back, i1 %fits, i1 true
  ret i1 %is_fine
}

; Its std::vector<bool> is { first word, i32 0, last word, i32 bits in that, end of storage }.
define internal void @irlink.device.make_bools(ptr %vector, ptr %data, i64 %count) {
  %rounded = add i64 %count, 63
  %words = lshr i64 %rounded, 6
  %bytes = shl i64 %words, 3
  %first = call ptr @_Znwm(i64 %bytes)
  %cleared = call ptr @memset(ptr %first, i32 0, i64 %bytes)
  call void @irlink.device.pack(ptr %first, ptr %data, i64 %count)
  %whole = lshr i64 %count, 6
  %last = getelementptr i64, ptr %first, i64 %whole
  %rest = and i64 %count, 63
  %storage = getelementptr i8, ptr %first, i64 %bytes
  store ptr %first, ptr %vector
  %skipped.at = getelementptr ptr, ptr %vector, i32 1
  store i64 0, ptr %skipped.at
  %last.at = getelementptr ptr, ptr %vector, i32 2
  store ptr %last, ptr %last.at
  %rest.at = getelementptr ptr, ptr %vector, i32 3
  store i64 %rest, ptr %rest.at
  %storage.at = getelementptr ptr, ptr %vector, i32 4
  store ptr %storage, ptr %storage.at
  ret void
}

define internal i1 @irlink.device.end_bools(ptr %vector, ptr %data, i64 %count, i1 %go_back) {
entry:
  %first = load ptr, ptr %vector
  %last.at = getelementptr ptr, ptr %vector, i32 2
  %last = load ptr, ptr %last.at
  %rest.at = getelementptr ptr, ptr %vector, i32 3
  %rest = load i32, ptr %rest.at
  %whole = lshr i64 %count, 6
  %expected.last = getelementptr i64, ptr %first, i64 %whole
  %low = trunc i64 %count to i32
  %expected.rest = and i32 %low, 63
  %last.fits = icmp eq ptr %last, %expected.last
  %rest.fits = icmp eq i32 %rest, %expected.rest
  %fits = and i1 %last.fits, %rest.fits
  %is_wanted = and i1 %go_back, %fits
  br i1 %is_wanted, label %write, label %done
write:
  call void @irlink.device.update(ptr %data, ptr %first, i64 %count)
  br label %done
done:
  call void @_ZdlPv(ptr %first)
  %is_fine = select i1 %go_back, i1 %fits, i1 true
  ret i1 %is_fine
}
