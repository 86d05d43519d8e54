; The output of a batch of shots, which records.py reads.

; A byte for each record: twice its `Kind`, plus the bit of a result or a bool.
@irlink.qir.tags = global %Buffer zeroinitializer
; An i64 for each other record: an integer, the bits of a double, or the size of a container.
@irlink.qir.numbers = global %Buffer zeroinitializer
; A C string for each record, if they are kept.
@irlink.qir.labels = global %Buffer zeroinitializer
; Four i64 for each finished shot: the sizes of those three, and its status.
@irlink.qir.ends = global %Buffer zeroinitializer

@no_label = private constant i8 0
@odd_width = private constant [44 x i8] c"numbers of {number} bytes can't be recorded\00"

define internal void @begin_records() {
  call void @empty(ptr @irlink.qir.tags)
  call void @empty(ptr @irlink.qir.numbers)
  call void @empty(ptr @irlink.qir.labels)
  call void @empty(ptr @irlink.qir.ends)
  ret void
}

define internal void @end_records(i64 %status) {
  %tags = call i64 @size_of(ptr @irlink.qir.tags)
  %numbers = call i64 @size_of(ptr @irlink.qir.numbers)
  %labels = call i64 @size_of(ptr @irlink.qir.labels)
  call void @append(ptr @irlink.qir.ends, i64 %tags)
  call void @append(ptr @irlink.qir.ends, i64 %numbers)
  call void @append(ptr @irlink.qir.ends, i64 %labels)
  call void @append(ptr @irlink.qir.ends, i64 %status)
  ret void
}

define internal void @keep_label(ptr %label) {
  %is_null = icmp eq ptr %label, null
  %text = select i1 %is_null, ptr @no_label, ptr %label
  %length = call i64 @strlen(ptr %text)
  %bytes = add i64 %length, 1
  %copy = call ptr @extend(ptr @irlink.qir.labels, i64 %bytes)
  call void @llvm.memcpy.p0.p0.i64(ptr %copy, ptr %text, i64 %bytes, i1 false)
  ret void
}

define internal void @record_tag(i8 %kind, i1 %bit, ptr %label) alwaysinline {
  %high = shl i8 %kind, 1
  %low = zext i1 %bit to i8
  %tag = or i8 %high, %low
  %place = call ptr @extend(ptr @irlink.qir.tags, i64 1)
  store i8 %tag, ptr %place
  br i1 KEEPS_LABELS, label %keep, label %done
keep:
  call void @keep_label(ptr %label)
  br label %done
done:
  ret void
}

define internal void @record_number(i8 %kind, i64 %number, ptr %label) {
  call void @record_tag(i8 %kind, i1 false, ptr %label)
  call void @append(ptr @irlink.qir.numbers, i64 %number)
  ret void
}

define internal void @record_outcome(i64 %outcome, ptr %label) alwaysinline {
  %bit = call i1 @settle(i64 %outcome, ptr @irlink.qir.recorded)
  call void @record_tag(i8 0, i1 %bit, ptr %label)
  ret void
}

define internal void @record_result(ptr %result, ptr %label) alwaysinline {
  %outcome = call i64 @outcome_of(ptr %result)
  call void @record_outcome(i64 %outcome, ptr %label)
  ret void
}

define internal void @record_bool(i1 %value, ptr %label) {
  call void @record_tag(i8 1, i1 %value, ptr %label)
  ret void
}

define internal void @record_int(i64 %value, ptr %label) {
  call void @record_number(i8 2, i64 %value, ptr %label)
  ret void
}

define internal void @record_double(double %value, ptr %label) {
  %bits = bitcast double %value to i64
  call void @record_number(i8 3, i64 %bits, ptr %label)
  ret void
}

define internal void @record_tuple(i64 %size, ptr %label) {
  call void @record_number(i8 4, i64 %size, ptr %label)
  ret void
}

define internal void @record_array(i64 %size, ptr %label) {
  call void @record_number(i8 5, i64 %size, ptr %label)
  ret void
}

define internal void @record_result_at(ptr %place) {
  %result = load ptr, ptr %place
  call void @record_result(ptr %result, ptr null)
  ret void
}

define internal void @record_results(i64 %count, ptr %results, ptr %label) {
  call void @record_number(i8 6, i64 %count, ptr %label)
  call void @for_each(ptr %results, i64 %count, i64 8, ptr @record_result_at)
  ret void
}

; `%record_at` is one of the generated `@record_at.TYPE`.
define internal void @record_span(ptr %items, i64 %count, i64 %item_bytes, ptr %record_at) {
  call void @record_array(i64 %count, ptr null)
  call void @for_each(ptr %items, i64 %count, i64 %item_bytes, ptr %record_at)
  ret void
}

define internal void @record_bools(ptr %items, i64 %count) {
  call void @record_span(ptr %items, i64 %count, i64 1, ptr @record_at.i1)
  ret void
}

define internal void @record_ints(ptr %items, i64 %count, i32 %width) {
entry:
  %bytes = sext i32 %width to i64
  switch i32 %width, label %odd [
    i32 1, label %i8  i32 2, label %i16  i32 4, label %i32  i32 8, label %record
  ]
odd:
  call void @irlink.qir.fail(ptr @odd_width, i64 %bytes)
  unreachable
i8:
  br label %record
i16:
  br label %record
i32:
  br label %record
record:
  %record_at = phi ptr [ @record_at.i8, %i8 ], [ @record_at.i16, %i16 ], [ @record_at.i32, %i32 ],
                       [ @record_at.i64, %entry ]
  call void @record_span(ptr %items, i64 %count, i64 %bytes, ptr %record_at)
  ret void
}

define internal void @record_floats(ptr %items, i64 %count, i32 %width) {
  %bytes = sext i32 %width to i64
  %is_float = icmp eq i32 %width, 4
  %is_double = icmp eq i32 %width, 8
  %is_known = or i1 %is_float, %is_double
  call void @require(i1 %is_known, ptr @odd_width, i64 %bytes)
  %record_at = select i1 %is_float, ptr @record_at.float, ptr @record_at.double
  call void @record_span(ptr %items, i64 %count, i64 %bytes, ptr %record_at)
  ret void
}
