; QIR 0.1's `%String`: the address of a C string, which lives until the end of its shot.

@failed = private constant [27 x i8] c"the program failed: {gate}\00"
@info = private constant [6 x i8] c"INFO\09\00"
@as_byte = private constant [3 x i8] c"%c\00"
@as_escape = private constant [6 x i8] c"\5C%02X\00"
@as_integer = private constant [5 x i8] c"%lld\00"
@as_decimal = private constant [5 x i8] c"%.*f\00"
@bool_names = private constant [2 x [6 x i8]] [[6 x i8] c"false\00", [6 x i8] c"true\00\00"]
@result_names = private constant [2 x [5 x i8]] [[5 x i8] c"Zero\00", [5 x i8] c"One\00\00"]
@pauli_names = private constant [4 x [7 x i8]] [[7 x i8] c"PauliI\00", [7 x i8] c"PauliX\00", [7 x i8] c"PauliZ\00", [7 x i8] c"PauliY\00"]
@nan_name = private constant [4 x i8] c"NaN\00"
@no_text = private constant i8 0

declare i32 @printf(ptr, ...)
declare i32 @snprintf(ptr, i64, ptr, ...)
declare i32 @strcmp(ptr, ptr)
declare double @strtod(ptr, ptr)

define internal ptr @join_strings(ptr %head, ptr %tail) {
  %head_bytes = call i64 @strlen(ptr %head)
  %tail_bytes = call i64 @strlen(ptr %tail)
  %length = add i64 %head_bytes, %tail_bytes
  %bytes = add i64 %length, 1
  %string = call ptr @create_tuple(i64 %bytes)
  call void @llvm.memcpy.p0.p0.i64(ptr %string, ptr %head, i64 %head_bytes, i1 false)
  %middle = getelementptr i8, ptr %string, i64 %head_bytes
  call void @llvm.memcpy.p0.p0.i64(ptr %middle, ptr %tail, i64 %tail_bytes, i1 false)
  ret ptr %string
}

define internal ptr @create_string(ptr %text) {
  %is_null = icmp eq ptr %text, null
  %given = select i1 %is_null, ptr @no_text, ptr %text
  %string = call ptr @join_strings(ptr %given, ptr @no_text)
  ret ptr %string
}

define internal ptr @string_data(ptr %string) {
  ret ptr %string
}

define internal i32 @string_length(ptr %string) {
  %bytes = call i64 @strlen(ptr %string)
  %length = trunc i64 %bytes to i32
  ret i32 %length
}

define internal i1 @compare_strings(ptr %first, ptr %second) {
  %order = call i32 @strcmp(ptr %first, ptr %second)
  %are_equal = icmp eq i32 %order, 0
  ret i1 %are_equal
}

define internal ptr @spell_int(i64 %number) {
  %string = call ptr @create_tuple(i64 21)
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %string, i64 21, ptr @as_integer, i64 %number)
  ret ptr %string
}

define internal ptr @spell_qubit(ptr %qubit) {
  %number = ptrtoint ptr %qubit to i64
  %string = call ptr @spell_int(i64 %number)
  ret ptr %string
}

define internal ptr @spell_bool(i1 %bit) {
  %index = zext i1 %bit to i64
  %string = getelementptr [6 x i8], ptr @bool_names, i64 %index
  ret ptr %string
}

define internal ptr @spell_result(ptr %result) {
  %bit = call i1 @read_result(ptr %result)
  %index = zext i1 %bit to i64
  %string = getelementptr [5 x i8], ptr @result_names, i64 %index
  ret ptr %string
}

define internal ptr @spell_pauli(i2 %pauli) {
  %index = zext i2 %pauli to i64
  %string = getelementptr [7 x i8], ptr @pauli_names, i64 %index
  ret ptr %string
}

; With the fewest decimals, but at least one, that give the number back. None needs more than 324.
define internal ptr @spell_double(double %number) {
entry:
  %text = alloca [400 x i8]
  %is_nan = fcmp uno double %number, 0.0
  br i1 %is_nan, label %nan, label %try
nan:
  ret ptr @nan_name
try:
  %decimals = phi i32 [ 1, %entry ], [ %more, %try ]
  call i32 (ptr, i64, ptr, ...) @snprintf(ptr %text, i64 400, ptr @as_decimal, i32 %decimals, double %number)
  %read = call double @strtod(ptr %text, ptr null)
  %is_exact = fcmp oeq double %read, %number
  %more = add i32 %decimals, 1
  br i1 %is_exact, label %done, label %try
done:
  %string = call ptr @create_string(ptr %text)
  ret ptr %string
}

define internal void @print_byte_at(ptr %place) {
  %byte = load i8, ptr %place
  %code = zext i8 %byte to i32
  %is_control = icmp ult i32 %code, 32
  %format = select i1 %is_control, ptr @as_escape, ptr @as_byte
  call i32 (ptr, ...) @printf(ptr %format, i32 %code)
  ret void
}

; One line among the records, whatever the text holds.
define internal void @message(ptr %string) {
  call i32 (ptr, ...) @printf(ptr @info)
  %bytes = call i64 @strlen(ptr %string)
  call void @for_each(ptr %string, i64 %bytes, i64 1, ptr @print_byte_at)
  call i32 (ptr, ...) @printf(ptr @as_byte, i32 10)
  ret void
}

define internal void @fail_with(ptr %string) {
  store ptr %string, ptr @irlink.qir.gate
  call void @irlink.qir.fail(ptr @failed, i64 0)
  unreachable
}
