; QIR's `%Array`. Each lives until the end of its shot. A null array is empty.

; { elements, bytes of each, their data, the array that was made before this one }
%Array = type { i64, i64, ptr, ptr }

@newest_array = internal global ptr null

@bad_size = private constant [44 x i8] c"an array of {number} elements can't be made\00"
@bad_index = private constant [40 x i8] c"the index {number} is outside its array\00"
@bad_step = private constant [23 x i8] c"a slice has the step 0\00"
@bad_width = private constant [66 x i8] c"an array has elements of {number} bytes, which do not fit its use\00"

define internal ptr @create_array(i32 %element_bytes, i64 %count) {
  %width = zext i32 %element_bytes to i64
  %is_sane = icmp ult i64 %count, u0x80000000
  call void @require(i1 %is_sane, ptr @bad_size, i64 %count)
  %data_bytes = mul i64 %width, %count
  %bytes = add i64 %data_bytes, 32
  %array = call ptr @calloc(i64 1, i64 %bytes)
  %exists = icmp ne ptr %array, null
  call void @require(i1 %exists, ptr @no_memory, i64 %bytes)
  %data = getelementptr %Array, ptr %array, i64 1
  %older = load ptr, ptr @newest_array
  call void @fill_header(ptr %array, i64 %count, i64 %width, ptr %data, ptr %older)
  store ptr %array, ptr @newest_array
  ret ptr %array
}

define internal void @fill_header(ptr %array, i64 %count, i64 %width, ptr %data, ptr %older) {
  %with_count = insertvalue %Array poison, i64 %count, 0
  %with_width = insertvalue %Array %with_count, i64 %width, 1
  %with_data = insertvalue %Array %with_width, ptr %data, 2
  %header = insertvalue %Array %with_data, ptr %older, 3
  store %Array %header, ptr %array
  ret void
}

define internal void @free_arrays() {
entry:
  br label %test
test:
  %array = load ptr, ptr @newest_array
  %has_more = icmp ne ptr %array, null
  br i1 %has_more, label %free, label %done
free:
  %older.at = getelementptr %Array, ptr %array, i64 0, i32 3
  %older = load ptr, ptr %older.at
  store ptr %older, ptr @newest_array
  call void @free(ptr %array)
  br label %test
done:
  ret void
}

define internal %Array @header_of(ptr %array) alwaysinline {
  %is_null = icmp eq ptr %array, null
  br i1 %is_null, label %empty, label %load
empty:
  ret %Array { i64 0, i64 8, ptr null, ptr null }
load:
  %header = load %Array, ptr %array
  ret %Array %header
}

define internal i64 @array_size(ptr %array) {
  %header = call %Array @header_of(ptr %array)
  %count = extractvalue %Array %header, 0
  ret i64 %count
}

define internal i64 @array_width(ptr %array) {
  %header = call %Array @header_of(ptr %array)
  %width = extractvalue %Array %header, 1
  ret i64 %width
}

define internal ptr @array_data(ptr %array) {
  %header = call %Array @header_of(ptr %array)
  %data = extractvalue %Array %header, 2
  ret ptr %data
}

define internal ptr @array_element(ptr %array, i64 %index) {
  %count = call i64 @array_size(ptr %array)
  %is_inside = icmp ult i64 %index, %count
  call void @require(i1 %is_inside, ptr @bad_index, i64 %index)
  %width = call i64 @array_width(ptr %array)
  %data = call ptr @array_data(ptr %array)
  %offset = mul i64 %index, %width
  %element = getelementptr i8, ptr %data, i64 %offset
  ret ptr %element
}

define internal void @for_each_pointer(ptr %array, ptr %action) alwaysinline {
  %width = call i64 @array_width(ptr %array)
  %holds_pointers = icmp eq i64 %width, 8
  call void @require(i1 %holds_pointers, ptr @bad_width, i64 %width)
  %count = call i64 @array_size(ptr %array)
  %data = call ptr @array_data(ptr %array)
  call void @for_each(ptr %data, i64 %count, i64 8, ptr %action)
  ret void
}

; Copies all of an array to an address, and gives the address after the copy.
define internal ptr @copy_elements(ptr %to, ptr %array) {
  %count = call i64 @array_size(ptr %array)
  %width = call i64 @array_width(ptr %array)
  %data = call ptr @array_data(ptr %array)
  %bytes = mul i64 %count, %width
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %data, i64 %bytes, i1 false)
  %after = getelementptr i8, ptr %to, i64 %bytes
  ret ptr %after
}

define internal ptr @create_like(ptr %array, i64 %count) {
  %width = call i64 @array_width(ptr %array)
  %element_bytes = trunc i64 %width to i32
  %new = call ptr @create_array(i32 %element_bytes, i64 %count)
  ret ptr %new
}

define internal ptr @copy_array(ptr %array, i1 %is_forced) {
  %count = call i64 @array_size(ptr %array)
  %copy = call ptr @create_like(ptr %array, i64 %count)
  %data = call ptr @array_data(ptr %copy)
  call ptr @copy_elements(ptr %data, ptr %array)
  ret ptr %copy
}

define internal ptr @join_arrays(ptr %head, ptr %tail) {
  %head_width = call i64 @array_width(ptr %head)
  %tail_width = call i64 @array_width(ptr %tail)
  %are_alike = icmp eq i64 %head_width, %tail_width
  call void @require(i1 %are_alike, ptr @bad_width, i64 %tail_width)
  %head_count = call i64 @array_size(ptr %head)
  %tail_count = call i64 @array_size(ptr %tail)
  %count = add i64 %head_count, %tail_count
  %joined = call ptr @create_like(ptr %head, i64 %count)
  %data = call ptr @array_data(ptr %joined)
  %middle = call ptr @copy_elements(ptr %data, ptr %head)
  call ptr @copy_elements(ptr %middle, ptr %tail)
  ret ptr %joined
}

; `%last` is included.
define internal ptr @slice_array(ptr %array, i32 %dimension, i64 %first, i64 %step, i64 %last) {
entry:
  %moves = icmp ne i64 %step, 0
  call void @require(i1 %moves, ptr @bad_step, i64 0)
  %past = add i64 %last, %step
  %distance = sub i64 %past, %first
  %steps = sdiv i64 %distance, %step
  %count = call i64 @llvm.smax.i64(i64 %steps, i64 0)
  %slice = call ptr @create_like(ptr %array, i64 %count)
  %width = call i64 @array_width(ptr %array)
  br label %test
test:
  %index = phi i64 [ 0, %entry ], [ %next, %copy ]
  %source = phi i64 [ %first, %entry ], [ %next_source, %copy ]
  %has_more = icmp slt i64 %index, %count
  br i1 %has_more, label %copy, label %done
copy:
  %from = call ptr @array_element(ptr %array, i64 %source)
  %to = call ptr @array_element(ptr %slice, i64 %index)
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %width, i1 false)
  %next = add i64 %index, 1
  %next_source = add i64 %source, %step
  br label %test
done:
  ret ptr %slice
}
