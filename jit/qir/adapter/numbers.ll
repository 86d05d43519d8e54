; QIR 0.1's mathematics, most of which is the C library's, and its random numbers.

; Python seeds it.
@irlink.qir.draws = global [3 x i16] zeroinitializer

@empty_range = private constant [58 x i8] c"a random integer was drawn from a range that has no value\00"

declare double @sin(double)
declare double @cos(double)
declare double @tan(double)
declare double @sinh(double)
declare double @cosh(double)
declare double @tanh(double)
declare double @asin(double)
declare double @acos(double)
declare double @atan(double)
declare double @sqrt(double)
declare double @log(double)
declare double @atan2(double, double)
declare double @remainder(double, double)
declare double @erand48(ptr)
declare i64 @jrand48(ptr)

define internal double @not_a_number() {
  ret double 0x7FF8000000000000
}

define internal double @infinity() {
  ret double 0x7FF0000000000000
}

define internal i1 @is_nan(double %number) {
  %is = fcmp uno double %number, 0.0
  ret i1 %is
}

define internal i1 @is_infinity(double %number) {
  %is = fcmp oeq double %number, 0x7FF0000000000000
  ret i1 %is
}

define internal i1 @is_negative_infinity(double %number) {
  %is = fcmp oeq double %number, 0xFFF0000000000000
  ret i1 %is
}

define internal double @draw_double(double %least, double %most) {
  %share = call double @erand48(ptr @irlink.qir.draws)
  %span = fsub double %most, %least
  %above = fmul double %span, %share
  %drawn = fadd double %least, %above
  ret double %drawn
}

; `%most` is included.
define internal i64 @draw_int(i64 %least, i64 %most) {
  %has_any = icmp sle i64 %least, %most
  call void @require(i1 %has_any, ptr @empty_range, i64 0)
  %high = call i64 @jrand48(ptr @irlink.qir.draws)
  %low = call i64 @jrand48(ptr @irlink.qir.draws)
  %shifted = shl i64 %high, 32
  %bits = xor i64 %shifted, %low
  %share = zext i64 %bits to i128
  %span = sub i64 %most, %least
  %wide_span = zext i64 %span to i128
  %choices = add i128 %wide_span, 1
  %scaled = mul i128 %share, %choices
  %wide_above = lshr i128 %scaled, 64
  %above = trunc i128 %wide_above to i64
  %drawn = add i64 %least, %above
  ret i64 %drawn
}
