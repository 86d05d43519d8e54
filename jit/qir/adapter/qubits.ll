; Qubits. To the program one is a pointer whose address is its number. Those that it allocates are
; numbered after the static ones, and a released one is reset and used again.

; A byte for each qubit that exists.
@is_released = internal global %Buffer zeroinitializer
; The numbers of a controlled gate's qubits, controls first.
@operands = internal global %Buffer zeroinitializer
; A copy of the controls, to which composed gates add.
@controls = internal global %Buffer zeroinitializer

@no_such_qubit = private constant [56 x i8] c"qubit {number} is beyond what this runtime can simulate\00"
@released_twice = private constant [34 x i8] c"qubit {number} was released twice\00"
@repeated_qubit = private constant [38 x i8] c"{gate} was given qubit {number} twice\00"
@not_an_angle = private constant [59 x i8] c"{gate} was given an angle that is infinite or not a number\00"
@no_noise = private constant [69 x i8] c"{gate} acts on {number} qubits, and 'gate2' noise is defined for two\00"

define internal void @begin_qubits() {
  call void @empty(ptr @is_released)
  %count = load i64, ptr @irlink.qir.static_qubits
  %has_any = icmp ne i64 %count, 0
  br i1 %has_any, label %grow, label %done
grow:
  %last = sub i64 %count, 1
  call void @grow_to_hold(i64 %last)
  br label %done
done:
  ret void
}

define internal void @count_qubits_to(i64 %last) {
  %most = load i64, ptr @irlink.qir.most_qubits
  %fits = icmp ult i64 %last, %most
  call void @require(i1 %fits, ptr @no_such_qubit, i64 %last)
  %count = add i64 %last, 1
  call void @pad(ptr @is_released, i64 %count)
  ret void
}

define internal void @grow_to_hold(i64 %last) cold noinline {
  call void @count_qubits_to(i64 %last)
  %count = add i64 %last, 1
  call void @irlink.qir.grow(i64 %count)
  ret void
}

define internal i64 @qubit_number(ptr %qubit) alwaysinline {
  %number = ptrtoint ptr %qubit to i64
  %count = call i64 @size_of(ptr @is_released)
  %exists = icmp ult i64 %number, %count
  br i1 %exists, label %done, label %grow
grow:
  call void @grow_to_hold(i64 %number)
  br label %done
done:
  ret i64 %number
}

define internal void @clear_error_flag(ptr %flag) {
  %is_wanted = icmp ne ptr %flag, null
  br i1 %is_wanted, label %clear, label %done
clear:
  store i8 0, ptr %flag
  br label %done
done:
  ret void
}

define internal ptr @allocate_qubit(ptr %flag) {
entry:
  call void @clear_error_flag(ptr %flag)
  %marks = load ptr, ptr @is_released
  %count = call i64 @size_of(ptr @is_released)
  %mark = call ptr @memchr(ptr %marks, i32 1, i64 %count)
  %is_found = icmp ne ptr %mark, null
  br i1 %is_found, label %reuse, label %grow
reuse:
  store i8 0, ptr %mark
  %from = ptrtoint ptr %marks to i64
  %to = ptrtoint ptr %mark to i64
  %released = sub i64 %to, %from
  br label %done
grow:
  call void @grow_to_hold(i64 %count)
  br label %done
done:
  %number = phi i64 [ %released, %reuse ], [ %count, %grow ]
  %qubit = inttoptr i64 %number to ptr
  ret ptr %qubit
}

define internal void @release_qubit(ptr %qubit) {
  %number = call i64 @qubit_number(ptr %qubit)
  %marks = load ptr, ptr @is_released
  %mark.at = getelementptr i8, ptr %marks, i64 %number
  %mark = load i8, ptr %mark.at
  %is_live = icmp eq i8 %mark, 0
  call void @require(i1 %is_live, ptr @released_twice, i64 %number)
  br i1 MEASURES_AT_THE_END, label %done, label %release
release:
  store i8 1, ptr %mark.at
  call void @irlink.qir.reset(i64 %number)
  br label %done
done:
  ret void
}

define internal void @allocate_qubit_at(ptr %place) {
  %qubit = call ptr @allocate_qubit(ptr null)
  store ptr %qubit, ptr %place
  ret void
}

define internal void @release_qubit_at(ptr %place) {
  %qubit = load ptr, ptr %place
  call void @release_qubit(ptr %qubit)
  ret void
}

define internal void @allocate_qubits(i64 %count, ptr %qubits, ptr %flag) {
  call void @clear_error_flag(ptr %flag)
  call void @for_each(ptr %qubits, i64 %count, i64 8, ptr @allocate_qubit_at)
  ret void
}

define internal void @release_qubits(i64 %count, ptr %qubits) {
  call void @for_each(ptr %qubits, i64 %count, i64 8, ptr @release_qubit_at)
  ret void
}

define internal ptr @allocate_register(i64 %count) {
  %register = call ptr @create_array(i32 8, i64 %count)
  %qubits = call ptr @array_data(ptr %register)
  call void @allocate_qubits(i64 %count, ptr %qubits, ptr null)
  ret ptr %register
}

define internal void @release_register(ptr %register) {
  call void @for_each_pointer(ptr %register, ptr @release_qubit_at)
  ret void
}

define internal void @reset(ptr %qubit) alwaysinline {
  %number = call i64 @qubit_number(ptr %qubit)
  call void @irlink.qir.reset(i64 %number)
  br i1 HAS_RESET_NOISE, label %flip, label %done
flip:
  %probability = load double, ptr @irlink.qir.noise.reset
  call void @irlink.qir.x_error(double %probability, i64 %number)
  br label %done
done:
  ret void
}

; What the definition of each gate calls.

define internal void @check_angle(double %angle) alwaysinline {
  %size = call double @llvm.fabs.f64(double %angle)
  %is_finite = fcmp olt double %size, 0x7FF0000000000000
  call void @require(i1 %is_finite, ptr @not_an_angle, i64 0)
  ret void
}

define internal void @check_distinct(i64 %first, i64 %second, ptr %gate) alwaysinline {
  %differ = icmp ne i64 %first, %second
  br i1 %differ, label %done, label %fail
fail:
  store ptr %gate, ptr @irlink.qir.gate
  call void @irlink.qir.fail(ptr @repeated_qubit, i64 %first)
  unreachable
done:
  ret void
}

define internal void @disturb_one(i64 %qubit) alwaysinline {
  br i1 HAS_GATE1_NOISE, label %disturb, label %done
disturb:
  %probability = load double, ptr @irlink.qir.noise.gate1
  call void @irlink.qir.depolarize1(double %probability, i64 %qubit)
  br label %done
done:
  ret void
}

define internal void @disturb_two(i64 %first, i64 %second) alwaysinline {
  br i1 HAS_GATE2_NOISE, label %disturb, label %done
disturb:
  %probability = load double, ptr @irlink.qir.noise.gate2
  call void @irlink.qir.depolarize2(double %probability, i64 %first, i64 %second)
  br label %done
done:
  ret void
}

define internal i64 @operand_count() alwaysinline {
  %bytes = call i64 @size_of(ptr @operands)
  %count = lshr i64 %bytes, 3
  ret i64 %count
}

define internal i64 @operand(i64 %index) alwaysinline {
  %numbers = load ptr, ptr @operands
  %place = getelementptr i64, ptr %numbers, i64 %index
  %number = load i64, ptr %place
  ret i64 %number
}

define internal void @add_operand(i64 %number) {
entry:
  %count = call i64 @operand_count()
  br label %test
test:
  %index = phi i64 [ 0, %entry ], [ %next, %compare ]
  %has_more = icmp ult i64 %index, %count
  br i1 %has_more, label %compare, label %done
compare:
  %earlier = call i64 @operand(i64 %index)
  %differ = icmp ne i64 %earlier, %number
  call void @require(i1 %differ, ptr @repeated_qubit, i64 %number)
  %next = add i64 %index, 1
  br label %test
done:
  call void @append(ptr @operands, i64 %number)
  ret void
}

define internal void @add_operand_at(ptr %place) {
  %qubit = load ptr, ptr %place
  %number = call i64 @qubit_number(ptr %qubit)
  call void @add_operand(i64 %number)
  ret void
}

; Makes these the first operands, and copies them to `@controls`. Gives how many there are.
define internal i64 @take_controls(ptr %array) {
  call void @empty(ptr @operands)
  call void @empty(ptr @controls)
  call void @for_each_pointer(ptr %array, ptr @add_operand_at)
  %bytes = call i64 @size_of(ptr @operands)
  %with_room = add i64 %bytes, 24 ; a composed gate makes up to three of its own qubits controls
  %copy = call ptr @extend(ptr @controls, i64 %with_room)
  %numbers = load ptr, ptr @operands
  call void @llvm.memcpy.p0.p0.i64(ptr %copy, ptr %numbers, i64 %bytes, i1 false)
  %count = call i64 @operand_count()
  ret i64 %count
}

define internal void @disturb_operands() {
  %count = call i64 @operand_count()
  switch i64 %count, label %more [ i64 0, label %done  i64 1, label %one  i64 2, label %two ]
one:
  %only = call i64 @operand(i64 0)
  call void @disturb_one(i64 %only)
  ret void
two:
  %first = call i64 @operand(i64 0)
  %second = call i64 @operand(i64 1)
  call void @disturb_two(i64 %first, i64 %second)
  ret void
more:
  %is_noiseless = xor i1 HAS_GATE2_NOISE, true
  call void @require(i1 %is_noiseless, ptr @no_noise, i64 %count)
  br label %done
done:
  ret void
}

; Every composed gate ends in this. With no controls it can't be observed.
define internal void @controlled.global_phase(ptr %controls, i64 %count, double %angle) {
  %is_controlled = icmp ne i64 %count, 0
  br i1 %is_controlled, label %apply, label %done
apply:
  call void @irlink.qir.phase(double %angle, ptr %controls, i64 %count)
  br label %done
done:
  ret void
}
