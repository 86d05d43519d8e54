; The three functions that a kernel of `realtime-device-call` needs, for a handler in its process.
; They are stubs, so that those of a real transport beat them.
;
; A frame is { i64 size of a slot, i64 capacity for the response }, then the two slots.

define weak_odr i32 @__cudaq_device_call_acquire_realtime_frame(
    i32 %device, i32 %id, i64 %length, i64 %capacity, ptr %frame.out, ptr %request.out,
    ptr %response.out) noinline "irlink-stub" {
entry:
  %is_longer = icmp ugt i64 %length, %capacity
  %larger = select i1 %is_longer, i64 %length, i64 %capacity
  %fits_header = icmp ule i64 %larger, 4294967295
  br i1 %fits_header, label %allocate, label %invalid
allocate:
  %unrounded = add i64 %larger, 31
  %slot = and i64 %unrounded, -8
  %slots = shl i64 %slot, 1
  %size = add i64 %slots, 16
  %frame = call ptr @calloc(i64 %size, i64 1)
  %is_null = icmp eq ptr %frame, null
  br i1 %is_null, label %invalid, label %fill
fill:
  store i64 %slot, ptr %frame
  %capacity.at = getelementptr i8, ptr %frame, i64 8
  store i64 %capacity, ptr %capacity.at
  %rx = getelementptr i8, ptr %frame, i64 16
  store i32 u0x43555152, ptr %rx
  %id.at = getelementptr i8, ptr %rx, i64 4
  store i32 %id, ptr %id.at
  %length.at = getelementptr i8, ptr %rx, i64 8
  %short = trunc i64 %length to i32
  store i32 %short, ptr %length.at
  %request = getelementptr i8, ptr %rx, i64 24
  %response = getelementptr i8, ptr %request, i64 %slot
  store ptr %frame, ptr %frame.out
  store ptr %request, ptr %request.out
  store ptr %response, ptr %response.out
  ret i32 0
invalid:
  ret i32 1
}

define weak_odr i32 @__cudaq_device_call_dispatch_realtime_frame(
    ptr %frame, ptr %length.out) noinline "irlink-stub" {
entry:
  %is_null = icmp eq ptr %frame, null
  br i1 %is_null, label %invalid, label %dispatch
dispatch:
  %slot = load i64, ptr %frame
  %capacity.at = getelementptr i8, ptr %frame, i64 8
  %capacity = load i64, ptr %capacity.at
  %rx = getelementptr i8, ptr %frame, i64 16
  %tx = getelementptr i8, ptr %rx, i64 %slot
  call void @irlink.device.handler(ptr %rx, ptr %tx, i64 %slot)
  %status.at = getelementptr i8, ptr %tx, i64 4
  %status = load i32, ptr %status.at
  %length.at = getelementptr i8, ptr %tx, i64 8
  %short = load i32, ptr %length.at
  %length = zext i32 %short to i64
  store i64 %length, ptr %length.out
  %is_too_large = icmp ugt i64 %length, %capacity
  %result = select i1 %is_too_large, i32 5, i32 %status
  ret i32 %result
invalid:
  ret i32 1
}

define weak_odr void @__cudaq_device_call_safely_release_realtime_frame(
    ptr %frame) noinline "irlink-stub" {
  call void @free(ptr %frame)
  ret void
}
