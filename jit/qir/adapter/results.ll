; Results. An *outcome* is 0 or 1 if it is known, and else the runtime's ticket plus 2, so that a
; runtime need not settle a measurement until it is looked at. To the program a result is one of:
;   a small number, which indexes `@outcomes`;
;   the address of `@zero` or `@one`, since CUDA-Q's full QIR loads a bool from it;
;   an outcome with bit 62 set.

@outcomes = internal global %Buffer zeroinitializer
@next_result = internal global i64 0
@zero = internal constant i8 0
@one = internal constant i8 1

@no_such_result = private constant [73 x i8] c"{number} is not a result, or is past the limit of 2^26 results in a shot\00"

define internal void @begin_results() {
  %bytes = call i64 @size_of(ptr @outcomes)
  call void @empty(ptr @outcomes)
  call void @pad(ptr @outcomes, i64 %bytes)
  %count = load i64, ptr @irlink.qir.static_results
  store i64 %count, ptr @next_result
  ret void
}

define internal void @make_room_for_result(i64 %number) cold noinline {
  %fits = icmp ult i64 %number, 67108864
  call void @require(i1 %fits, ptr @no_such_result, i64 %number)
  %count = add i64 %number, 1
  %bytes = shl i64 %count, 3
  call void @pad(ptr @outcomes, i64 %bytes)
  ret void
}

define internal i1 @has_place(i64 %number) alwaysinline {
  %bytes = call i64 @size_of(ptr @outcomes)
  %count = lshr i64 %bytes, 3
  %exists = icmp ult i64 %number, %count
  ret i1 %exists
}

define internal ptr @place_of(ptr %result) alwaysinline {
  %number = ptrtoint ptr %result to i64
  %exists = call i1 @has_place(i64 %number)
  br i1 %exists, label %done, label %grow
grow:
  call void @make_room_for_result(i64 %number)
  br label %done
done:
  %outcomes = load ptr, ptr @outcomes
  %place = getelementptr i64, ptr %outcomes, i64 %number
  ret ptr %place
}

define internal i64 @outcome_of(ptr %result) alwaysinline {
  %number = ptrtoint ptr %result to i64
  %exists = call i1 @has_place(i64 %number)
  br i1 %exists, label %indexed, label %other
other:
  %tag = lshr i64 %number, 62
  %is_tagged = icmp eq i64 %tag, 1
  br i1 %is_tagged, label %tagged, label %untagged
tagged:
  %held = xor i64 %number, u0x4000000000000000
  ret i64 %held
untagged:
  %is_zero = icmp eq ptr %result, @zero
  %is_one = icmp eq ptr %result, @one
  %is_known = or i1 %is_zero, %is_one
  br i1 %is_known, label %known, label %indexed
known:
  %bit = zext i1 %is_one to i64
  ret i64 %bit
indexed:
  %place = call ptr @place_of(ptr %result)
  %outcome = load i64, ptr %place
  ret i64 %outcome
}

; `%look` is the runtime's `read` or its `recorded`.
define internal i1 @settle(i64 %outcome, ptr %look) alwaysinline {
  %is_known = icmp ult i64 %outcome, 2
  br i1 %is_known, label %known, label %ask
known:
  %bit = trunc i64 %outcome to i1
  ret i1 %bit
ask:
  %ticket = sub i64 %outcome, 2
  %answer = call i1 %look(i64 %ticket)
  ret i1 %answer
}

define internal i64 @measure(ptr %qubit) alwaysinline {
  %number = call i64 @qubit_number(ptr %qubit)
  br i1 HAS_MEASURE_NOISE, label %flip, label %measure
flip:
  %probability = load double, ptr @irlink.qir.noise.measure
  call void @irlink.qir.x_error(double %probability, i64 %number)
  br label %measure
measure:
  %ticket = call i64 @irlink.qir.measure(i64 %number)
  %outcome = add i64 %ticket, 2
  br i1 RECORDS_MEASUREMENTS, label %record, label %done
record:
  call void @record_outcome(i64 %outcome, ptr null)
  br label %done
done:
  ret i64 %outcome
}

define internal void @measure_every_qubit() {
entry:
  %count = call i64 @size_of(ptr @is_released)
  br label %test
test:
  %number = phi i64 [ 0, %entry ], [ %next, %measure ]
  %has_more = icmp ult i64 %number, %count
  br i1 %has_more, label %measure, label %done
measure:
  %qubit = inttoptr i64 %number to ptr
  call i64 @measure(ptr %qubit)
  %next = add i64 %number, 1
  br label %test
done:
  ret void
}

define internal void @keep_outcome(i64 %outcome, ptr %result) alwaysinline {
  %place = call ptr @place_of(ptr %result)
  store i64 %outcome, ptr %place
  ret void
}

define internal ptr @as_result(i64 %outcome) alwaysinline {
  %bit = call i1 @settle(i64 %outcome, ptr @irlink.qir.read)
  %result = select i1 %bit, ptr @one, ptr @zero
  ret ptr %result
}

define internal i64 @as_handle(i64 %outcome) alwaysinline {
  %handle = or i64 %outcome, u0x4000000000000000
  ret i64 %handle
}

define internal i1 @read_result(ptr %result) alwaysinline {
  %outcome = call i64 @outcome_of(ptr %result)
  %bit = call i1 @settle(i64 %outcome, ptr @irlink.qir.read)
  ret i1 %bit
}

; No noise here loses a qubit.
define internal i1 @read_loss(ptr %result) {
  ret i1 false
}

define internal void @write_result(i1 %bit, ptr %result) {
  %outcome = zext i1 %bit to i64
  call void @keep_outcome(i64 %outcome, ptr %result)
  ret void
}

define internal i1 @compare_results(ptr %first, ptr %second) {
  %left = call i1 @read_result(ptr %first)
  %right = call i1 @read_result(ptr %second)
  %are_equal = icmp eq i1 %left, %right
  ret i1 %are_equal
}

define internal ptr @result_zero() {
  ret ptr @zero
}

define internal ptr @result_one() {
  ret ptr @one
}

define internal ptr @allocate_result(ptr %flag) {
  call void @clear_error_flag(ptr %flag)
  %number = load i64, ptr @next_result
  %next = add i64 %number, 1
  store i64 %next, ptr @next_result
  %result = inttoptr i64 %number to ptr
  ret ptr %result
}

define internal void @allocate_result_at(ptr %place) {
  %result = call ptr @allocate_result(ptr null)
  store ptr %result, ptr %place
  ret void
}

define internal void @allocate_results(i64 %count, ptr %results, ptr %flag) {
  call void @clear_error_flag(ptr %flag)
  call void @for_each(ptr %results, i64 %count, i64 8, ptr @allocate_result_at)
  ret void
}
