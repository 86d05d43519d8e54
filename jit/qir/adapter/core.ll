; The adapter's ground: buffers, failure, and the life of a shot. The files of this folder and the
; text that is generated for a program are joined into one module. A word in capitals, such as
; HAS_RESET_NOISE, is a switch that text.py replaces with true or false.

; { data, bytes in use, bytes allocated }
%Buffer = type { ptr, i64, i64 }

; Python sets these. See `Noise` for the probabilities.
@irlink.qir.static_qubits = global i64 0
@irlink.qir.static_results = global i64 0
@irlink.qir.most_qubits = global i64 0
@irlink.qir.noise.gate1 = global double 0.0
@irlink.qir.noise.gate2 = global double 0.0
@irlink.qir.noise.measure = global double 0.0
@irlink.qir.noise.reset = global double 0.0

; Python reads these after a failure.
@irlink.qir.failure = global ptr null
@irlink.qir.failure_number = global i64 0
@irlink.qir.gate = global ptr null

@no_memory = private constant [38 x i8] c"there is no memory for {number} bytes\00"

declare ptr @realloc(ptr, i64) nounwind
declare ptr @calloc(i64, i64) nounwind
declare void @free(ptr) nounwind
declare ptr @memchr(ptr, i32, i64) nounwind
declare i64 @strlen(ptr) nounwind
declare void @__quantum__qis__trap(i64)

; See runtime.py.
declare void @irlink.qir.begin()
declare void @irlink.qir.grow(i64)
declare void @irlink.qir.end()
declare void @irlink.qir.phase(double, ptr, i64)
declare i64 @irlink.qir.measure(i64)
declare i1 @irlink.qir.read(i64)
declare i1 @irlink.qir.recorded(i64)
declare void @irlink.qir.reset(i64)
declare void @irlink.qir.depolarize1(double, i64)
declare void @irlink.qir.depolarize2(double, i64, i64)
declare void @irlink.qir.x_error(double, i64)
declare void @irlink.qir.channel(i64, ptr, i64, ptr, i64)
declare void @irlink.qir.unitary(ptr, ptr, i64, ptr, i64, i1)
declare void @irlink.qir.prepare(ptr, i64)

define void @irlink.qir.fail(ptr %message, i64 %number) cold noinline noreturn {
  store ptr %message, ptr @irlink.qir.failure
  store i64 %number, ptr @irlink.qir.failure_number
  call void @__quantum__qis__trap(i64 -1)
  unreachable
}

define internal void @require(i1 %holds, ptr %message, i64 %number) alwaysinline {
  br i1 %holds, label %done, label %fail
fail:
  call void @irlink.qir.fail(ptr %message, i64 %number)
  unreachable
done:
  ret void
}

define internal ptr @size_field(ptr %buffer) alwaysinline {
  %field = getelementptr %Buffer, ptr %buffer, i64 0, i32 1
  ret ptr %field
}

define internal i64 @size_of(ptr %buffer) alwaysinline {
  %field = call ptr @size_field(ptr %buffer)
  %size = load i64, ptr %field
  ret i64 %size
}

define internal void @empty(ptr %buffer) alwaysinline {
  %field = call ptr @size_field(ptr %buffer)
  store i64 0, ptr %field
  ret void
}

define internal void @enlarge(ptr %buffer, i64 %least) cold noinline {
  %capacity = shl i64 %least, 1
  %old = load ptr, ptr %buffer
  %new = call ptr @realloc(ptr %old, i64 %capacity)
  %exists = icmp ne ptr %new, null
  call void @require(i1 %exists, ptr @no_memory, i64 %least)
  store ptr %new, ptr %buffer
  %capacity.at = getelementptr %Buffer, ptr %buffer, i64 0, i32 2
  store i64 %capacity, ptr %capacity.at
  ret void
}

; Adds bytes, which are not set, to the end of a buffer, and gives their address.
define internal ptr @extend(ptr %buffer, i64 %bytes) alwaysinline {
  %size.at = call ptr @size_field(ptr %buffer)
  %size = load i64, ptr %size.at
  %wanted = add i64 %size, %bytes
  %capacity.at = getelementptr %Buffer, ptr %buffer, i64 0, i32 2
  %capacity = load i64, ptr %capacity.at
  %fits = icmp ule i64 %wanted, %capacity
  br i1 %fits, label %done, label %enlarge
enlarge:
  call void @enlarge(ptr %buffer, i64 %wanted)
  br label %done
done:
  store i64 %wanted, ptr %size.at
  %data = load ptr, ptr %buffer
  %added = getelementptr i8, ptr %data, i64 %size
  ret ptr %added
}

define internal void @append(ptr %buffer, i64 %number) alwaysinline {
  %place = call ptr @extend(ptr %buffer, i64 8)
  store i64 %number, ptr %place
  ret void
}

; Adds zeros until a buffer has this size, which must not be less than it has.
define internal void @pad(ptr %buffer, i64 %wanted) {
  %size = call i64 @size_of(ptr %buffer)
  %bytes = sub i64 %wanted, %size
  %added = call ptr @extend(ptr %buffer, i64 %bytes)
  call void @llvm.memset.p0.i64(ptr %added, i8 0, i64 %bytes, i1 false)
  ret void
}

define internal void @discard(ptr %buffer) {
  %data = load ptr, ptr %buffer
  call void @free(ptr %data)
  store %Buffer zeroinitializer, ptr %buffer
  ret void
}

; Calls `%action` with the address of each of `%count` items.
define internal void @for_each(ptr %items, i64 %count, i64 %item_bytes, ptr %action) alwaysinline {
entry:
  br label %test
test:
  %index = phi i64 [ 0, %entry ], [ %next, %act ]
  %has_more = icmp slt i64 %index, %count
  br i1 %has_more, label %act, label %done
act:
  %offset = mul i64 %index, %item_bytes
  %item = getelementptr i8, ptr %items, i64 %offset
  call void %action(ptr %item)
  %next = add i64 %index, 1
  br label %test
done:
  ret void
}

define internal void @begin_shot() {
  call void @irlink.qir.begin()
  call void @begin_qubits()
  call void @begin_results()
  ret void
}

define internal void @end_shot(i64 %status) {
  call void @irlink.qir.end()
  call void @free_arrays()
  call void @end_records(i64 %status)
  ret void
}

define void @irlink.qir.free_memory() {
  call void @free_arrays()
  call void @discard(ptr @is_released)
  call void @discard(ptr @operands)
  call void @discard(ptr @controls)
  call void @discard(ptr @outcomes)
  call void @discard(ptr @irlink.qir.tags)
  call void @discard(ptr @irlink.qir.numbers)
  call void @discard(ptr @irlink.qir.labels)
  call void @discard(ptr @irlink.qir.ends)
  ret void
}
