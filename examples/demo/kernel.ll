; A kernel that hands a buffer of syndromes to a decoder in another module.
%device_ptr = type { i64, i64, i64 } ; handle, size, device; device -1 is the host

@syndromes = constant [4 x i8] c"\01\00\01\01"
@format = private constant [24 x i8] c"decoded %d corrections\0A\00"

declare i32 @count_corrections(ptr, i64) "device-call"
declare ptr @__irlink_resolve_device_ptr(ptr)
declare i32 @printf(ptr, ...)

define i32 @main() {
  %handle = alloca %device_ptr
  store %device_ptr { i64 ptrtoint (ptr @syndromes to i64), i64 4, i64 -1 }, ptr %handle
  %buffer = call ptr @__irlink_resolve_device_ptr(ptr %handle)
  %count = call i32 @count_corrections(ptr %buffer, i64 4)
  call i32 (ptr, ...) @printf(ptr @format, i32 %count)
  ret i32 0
}
