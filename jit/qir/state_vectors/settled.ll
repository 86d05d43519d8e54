; For a simulator that settles each measurement at once, and has no noise of its own. Its ticket is
; the outcome. Noise is a Pauli gate drawn anew in each shot, which gives the channel's statistics.

@irlink.qir.random_state = global i64 0

declare void @irlink.qir.x(i64)
declare void @irlink.qir.y(i64)
declare void @irlink.qir.z(i64)

define i1 @irlink.qir.read(i64 %ticket) {
  %bit = trunc i64 %ticket to i1
  ret i1 %bit
}

define i1 @irlink.qir.recorded(i64 %ticket) {
  %bit = trunc i64 %ticket to i1
  ret i1 %bit
}

; SplitMix64.
define internal i64 @random() {
  %old = load i64, ptr @irlink.qir.random_state
  %state = add i64 %old, u0x9E3779B97F4A7C15
  store i64 %state, ptr @irlink.qir.random_state
  %high1 = lshr i64 %state, 30
  %mixed1 = xor i64 %state, %high1
  %spread1 = mul i64 %mixed1, u0xBF58476D1CE4E5B9
  %high2 = lshr i64 %spread1, 27
  %mixed2 = xor i64 %spread1, %high2
  %spread2 = mul i64 %mixed2, u0x94D049BB133111EB
  %high3 = lshr i64 %spread2, 31
  %random = xor i64 %spread2, %high3
  ret i64 %random
}

; With this probability a number from 1 to `%choices`, and else 0.
define internal i64 @draw(double %probability, i64 %choices) {
  %bits = call i64 @random()
  %top = lshr i64 %bits, 11
  %whole = uitofp i64 %top to double
  %uniform = fmul double %whole, 0x3CA0000000000000 ; 2^-53
  %happens = fcmp olt double %uniform, %probability
  %more_bits = call i64 @random()
  %index = urem i64 %more_bits, %choices
  %choice = add i64 %index, 1
  %drawn = select i1 %happens, i64 %choice, i64 0
  ret i64 %drawn
}

define internal void @apply_pauli(i64 %which, i64 %qubit) {
  switch i64 %which, label %done [ i64 1, label %x  i64 2, label %y  i64 3, label %z ]
x:
  call void @irlink.qir.x(i64 %qubit)
  br label %done
y:
  call void @irlink.qir.y(i64 %qubit)
  br label %done
z:
  call void @irlink.qir.z(i64 %qubit)
  br label %done
done:
  ret void
}

define void @irlink.qir.x_error(double %probability, i64 %qubit) {
  %which = call i64 @draw(double %probability, i64 1)
  call void @apply_pauli(i64 %which, i64 %qubit)
  ret void
}

define void @irlink.qir.depolarize1(double %probability, i64 %qubit) {
  %which = call i64 @draw(double %probability, i64 3)
  call void @apply_pauli(i64 %which, i64 %qubit)
  ret void
}

define void @irlink.qir.depolarize2(double %probability, i64 %first, i64 %second) {
  %pair = call i64 @draw(double %probability, i64 15)
  %on_first = lshr i64 %pair, 2
  %on_second = and i64 %pair, 3
  call void @apply_pauli(i64 %on_first, i64 %first)
  call void @apply_pauli(i64 %on_second, i64 %second)
  ret void
}
