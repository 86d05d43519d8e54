; The classical registers of pytket's own profile. Each is an i64, whose lowest bit is the first.

@bad_bit = private constant [41 x i8] c"a classical register has no bit {number}\00"

define internal ptr @create_bits(i64 %count) {
  %array = call ptr @create_array(i32 8, i64 1)
  %register = call ptr @array_data(ptr %array)
  ret ptr %register
}

define internal i64 @get_bits(ptr %register) {
  %bits = load i64, ptr %register
  ret i64 %bits
}

define internal void @set_bits(ptr %register, i64 %bits) {
  store i64 %bits, ptr %register
  ret void
}

define internal i64 @mask_of(i64 %index) {
  %exists = icmp ult i64 %index, 64
  call void @require(i1 %exists, ptr @bad_bit, i64 %index)
  %mask = shl i64 1, %index
  ret i64 %mask
}

define internal i1 @get_bit(ptr %register, i64 %index) {
  %mask = call i64 @mask_of(i64 %index)
  %bits = load i64, ptr %register
  %masked = and i64 %bits, %mask
  %bit = icmp ne i64 %masked, 0
  ret i1 %bit
}

define internal void @set_bit(ptr %register, i64 %index, i1 %bit) {
  %mask = call i64 @mask_of(i64 %index)
  %bits = load i64, ptr %register
  %set = or i64 %bits, %mask
  %cleared = xor i64 %set, %mask
  %new = select i1 %bit, i64 %set, i64 %cleared
  store i64 %new, ptr %register
  ret void
}

define internal void @measure_to_bit(ptr %qubit, ptr %register, i64 %index) {
  %outcome = call i64 @measure(ptr %qubit)
  %bit = call i1 @settle(i64 %outcome, ptr @irlink.qir.read)
  call void @set_bit(ptr %register, i64 %index, i1 %bit)
  ret void
}
