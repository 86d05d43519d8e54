; What only CUDA-Q's QIR has.

@bad_invoke = private constant [61 x i8] c"no controlled gate takes these numbers of angles and targets\00"
@bad_word = private constant [78 x i8] c"{gate} needs one of the letters I, X, Y and Z for each of its {number} qubits\00"
@bad_state = private constant [56 x i8] c"a state has {number} amplitudes, which is no power of 2\00"
@bad_channel = private constant [65 x i8] c"{gate} was given parameters in a form that CUDA-Q does not write\00"

; The controls of the call that `@invoke` is making.
@invoked_controls = internal global %Array zeroinitializer

; Moves qubits from a `va_list` to the end of `@operands`, as pointers.
define internal void @gather_qubits(ptr %list, i64 %count) {
entry:
  br label %test
test:
  %index = phi i64 [ 0, %entry ], [ %next, %take ]
  %has_more = icmp slt i64 %index, %count
  br i1 %has_more, label %take, label %done
take:
  %qubit = va_arg ptr %list, i64
  call void @append(ptr @operands, i64 %qubit)
  %next = add i64 %index, 1
  br label %test
done:
  ret void
}

define internal void @gather_qubit_at(ptr %place) {
  %qubit = load i64, ptr %place
  call void @append(ptr @operands, i64 %qubit)
  ret void
}

; The list has the angles, then a size and an array for each register of controls, then the single
; controls, then the targets. `%gate` is a `__ctl` function.
define internal void @invoke(i64 %angles, i64 %registers, i64 %singles, i64 %targets, ptr %gate, ptr %list) {
entry:
  %angle = alloca [3 x double]
  %more_targets = sub i64 %targets, 1
  %angles_fit = icmp ule i64 %angles, 3
  %targets_fit = icmp ule i64 %more_targets, 1
  %fits = and i1 %angles_fit, %targets_fit
  call void @require(i1 %fits, ptr @bad_invoke, i64 0)
  store [3 x double] zeroinitializer, ptr %angle
  call void @empty(ptr @operands)
  br label %angle.test
angle.test:
  %a = phi i64 [ 0, %entry ], [ %a.next, %angle.take ]
  %has_angle = icmp ult i64 %a, %angles
  br i1 %has_angle, label %angle.take, label %register.test
angle.take:
  %radians = va_arg ptr %list, double
  %radians.at = getelementptr double, ptr %angle, i64 %a
  store double %radians, ptr %radians.at
  %a.next = add i64 %a, 1
  br label %angle.test
register.test:
  %r = phi i64 [ 0, %angle.test ], [ %r.next, %register.take ]
  %has_register = icmp slt i64 %r, %registers
  br i1 %has_register, label %register.take, label %gather
register.take:
  %size = va_arg ptr %list, i64
  %register = va_arg ptr %list, ptr
  call void @for_each_pointer(ptr %register, ptr @gather_qubit_at)
  %r.next = add i64 %r, 1
  br label %register.test
gather:
  call void @gather_qubits(ptr %list, i64 %singles)
  %count = call i64 @operand_count()
  call void @gather_qubits(ptr %list, i64 %targets)
  %first.number = call i64 @operand(i64 %count)
  %first = inttoptr i64 %first.number to ptr
  %last.index = add i64 %count, %more_targets
  %last.number = call i64 @operand(i64 %last.index)
  %last = inttoptr i64 %last.number to ptr
  ; The gate refills `@operands`, so its controls must be elsewhere.
  %copy = alloca i64, i64 %count
  %gathered = load ptr, ptr @operands
  %bytes = shl i64 %count, 3
  call void @llvm.memcpy.p0.p0.i64(ptr %copy, ptr %gathered, i64 %bytes, i1 false)
  call void @fill_header(ptr @invoked_controls, i64 %count, i64 8, ptr %copy, ptr null)
  %all = load [3 x double], ptr %angle
  %a0 = extractvalue [3 x double] %all, 0
  %a1 = extractvalue [3 x double] %all, 1
  %a2 = extractvalue [3 x double] %all, 2
  ; Doubles and pointers travel in separate registers, so one call serves every number of each.
  call void %gate(double %a0, double %a1, double %a2, ptr @invoked_controls, ptr %first, ptr %last)
  ret void
}

define internal void @invoke_on_qubits(i64 %controls, ptr %gate, ptr %list) {
  call void @invoke(i64 0, i64 0, i64 %controls, i64 1, ptr %gate, ptr %list)
  ret void
}

; Makes the controls and then the targets the operands. Gives the number of controls.
define internal i64 @take_operands(ptr %controls, ptr %targets) {
  %count = call i64 @take_controls(ptr %controls)
  call void @for_each_pointer(ptr %targets, ptr @add_operand_at)
  ret i64 %count
}

; Turns the qubit's letter to Z, or back. Gives whether that is any but I.
define internal i1 @change_basis(i8 %letter, i64 %qubit, i1 %is_back, i64 %count) {
  switch i8 %letter, label %other [
    i8 73, label %i  i8 88, label %x  i8 89, label %y  i8 90, label %done
  ]
other:
  call void @irlink.qir.fail(ptr @bad_word, i64 %count)
  unreachable
i:
  ret i1 false
y:
  br i1 %is_back, label %y.back, label %y.forth
y.back:
  call void @irlink.qir.h(i64 %qubit)
  call void @irlink.qir.s(i64 %qubit)
  br label %done
y.forth:
  call void @irlink.qir.sdg(i64 %qubit)
  br label %x
x:
  call void @irlink.qir.h(i64 %qubit)
  br label %done
done:
  ret i1 true
}

; Rotates about the letters from `%index` on. `%holder` has the parity of those before, or is -1.
define internal void @rotate_about(double %angle, ptr %word, i64 %index, i64 %count, i64 %controls, i64 %holder) {
  %is_held = icmp sge i64 %holder, 0
  %has_more = icmp slt i64 %index, %count
  br i1 %has_more, label %letter, label %rotate
rotate:
  %list = load ptr, ptr @controls
  br i1 %is_held, label %rz, label %identity
rz:
  %doubled = fmul double %angle, -2.0
  call void @controlled.rz(ptr %list, i64 %controls, double %doubled, i64 %holder)
  ret void
identity:
  call void @controlled.global_phase(ptr %list, i64 %controls, double %angle)
  ret void
letter:
  %pauli.at = getelementptr i8, ptr %word, i64 %index
  %pauli = load i8, ptr %pauli.at
  %position = add i64 %controls, %index
  %qubit = call i64 @operand(i64 %position)
  %acts = call i1 @change_basis(i8 %pauli, i64 %qubit, i1 false, i64 %count)
  %joins = and i1 %acts, %is_held
  %new_holder = select i1 %acts, i64 %qubit, i64 %holder
  %next = add i64 %index, 1
  br i1 %joins, label %join, label %rest
join:
  call void @irlink.qir.cx(i64 %holder, i64 %qubit)
  br label %rest
rest:
  call void @rotate_about(double %angle, ptr %word, i64 %next, i64 %count, i64 %controls, i64 %new_holder)
  br i1 %joins, label %part, label %back
part:
  call void @irlink.qir.cx(i64 %holder, i64 %qubit)
  br label %back
back:
  call i1 @change_basis(i8 %pauli, i64 %qubit, i1 true, i64 %count)
  ret void
}

; exp(i angle P). `%span` points at { the letters of P, their number }, which may count a last 0.
define internal void @exp_pauli(double %angle, ptr %controls, ptr %targets, ptr %span) {
  call void @check_angle(double %angle)
  %control_count = call i64 @take_operands(ptr %controls, ptr %targets)
  %count = call i64 @array_size(ptr %targets)
  %pair = load { ptr, i64 }, ptr %span
  %word = extractvalue { ptr, i64 } %pair, 0
  %bytes = extractvalue { ptr, i64 } %pair, 1
  %letters = call i64 @strnlen(ptr %word, i64 %bytes)
  %fits = icmp eq i64 %letters, %count
  call void @require(i1 %fits, ptr @bad_word, i64 %count)
  call void @rotate_about(double %angle, ptr %word, i64 0, i64 %count, i64 %control_count, i64 -1)
  call void @disturb_operands()
  ret void
}

declare i64 @strnlen(ptr, i64) nounwind

define internal void @apply_matrix(ptr %matrix, ptr %controls, ptr %targets, i1 %is_adjoint) {
  %control_count = call i64 @take_operands(ptr %controls, ptr %targets)
  %target_count = call i64 @array_size(ptr %targets)
  %first_control = load ptr, ptr @operands
  %first_target = getelementptr i64, ptr %first_control, i64 %control_count
  call void @irlink.qir.unitary(ptr %matrix, ptr %first_control, i64 %control_count, ptr %first_target, i64 %target_count, i1 %is_adjoint)
  call void @disturb_operands()
  ret void
}

define internal void @unitary(ptr %matrix, ptr %controls, ptr %targets, ptr %name) {
  call void @apply_matrix(ptr %matrix, ptr %controls, ptr %targets, i1 false)
  ret void
}

define internal void @unitary_adjoint(ptr %matrix, ptr %controls, ptr %targets, ptr %name) {
  call void @apply_matrix(ptr %matrix, ptr %controls, ptr %targets, i1 true)
  ret void
}

define internal double @load_real(ptr %numbers, i64 %index, i1 %is_double) {
  br i1 %is_double, label %double, label %float
double:
  %wide.at = getelementptr double, ptr %numbers, i64 %index
  %wide = load double, ptr %wide.at
  ret double %wide
float:
  %narrow.at = getelementptr float, ptr %numbers, i64 %index
  %narrow = load float, ptr %narrow.at
  %widened = fpext float %narrow to double
  ret double %widened
}

; A state is an array of complex doubles.
define internal ptr @create_state(ptr %amplitudes, i64 %count, i1 %is_double, i1 %is_complex) {
entry:
  %ones = call i64 @llvm.ctpop.i64(i64 %count)
  %is_power_of_two = icmp eq i64 %ones, 1
  call void @require(i1 %is_power_of_two, ptr @bad_state, i64 %count)
  %state = call ptr @create_array(i32 16, i64 %count)
  %doubles = call ptr @array_data(ptr %state)
  %shift = zext i1 %is_complex to i64
  %numbers = shl i64 %count, %shift
  %stride = sub i64 2, %shift
  br label %test
test:
  %index = phi i64 [ 0, %entry ], [ %next, %copy ]
  %has_more = icmp slt i64 %index, %numbers
  br i1 %has_more, label %copy, label %done
copy:
  %number = call double @load_real(ptr %amplitudes, i64 %index, i1 %is_double)
  %position = mul i64 %index, %stride
  %place = getelementptr double, ptr %doubles, i64 %position
  store double %number, ptr %place
  %next = add i64 %index, 1
  br label %test
done:
  ret ptr %state
}

define internal i64 @state_qubits(ptr %state) {
  %amplitudes = call i64 @array_size(ptr %state)
  %qubits = call i64 @llvm.cttz.i64(i64 %amplitudes, i1 false)
  ret i64 %qubits
}

define internal ptr @prepare_register(i64 %qubits, ptr %amplitudes, i1 %is_double, i1 %is_complex) {
  %fits = icmp ult i64 %qubits, 63
  call void @require(i1 %fits, ptr @no_such_qubit, i64 %qubits)
  %count = shl i64 1, %qubits
  %state = call ptr @create_state(ptr %amplitudes, i64 %count, i1 %is_double, i1 %is_complex)
  %register = call ptr @prepare_from_state(i64 %qubits, ptr %state)
  ret ptr %register
}

define internal ptr @prepare_from_state(i64 %stated_count, ptr %state) {
entry:
  %count = call i64 @state_qubits(ptr %state)
  %register = call ptr @create_array(i32 8, i64 %count)
  %first = call i64 @size_of(ptr @is_released)
  %total = add i64 %first, %count
  %last = sub i64 %total, 1
  call void @count_qubits_to(i64 %last)
  %amplitudes = call ptr @array_data(ptr %state)
  call void @irlink.qir.prepare(ptr %amplitudes, i64 %total)
  br label %test
test:
  %index = phi i64 [ 0, %entry ], [ %next, %number ]
  %has_more = icmp slt i64 %index, %count
  br i1 %has_more, label %number, label %done
number:
  %qubit = add i64 %first, %index
  %place = call ptr @array_element(ptr %register, i64 %index)
  store i64 %qubit, ptr %place
  %next = add i64 %index, 1
  br label %test
done:
  ret ptr %register
}

; The list has one span of parameters or a pointer to each, and then an array of qubits. The
; precision is 0 for floats and 1 for doubles.
define internal void @noise_channel(i64 %precision, i64 %key, i64 %spans, i64 %singles, i64 %registers, ptr %list) {
entry:
  %doubles = alloca [64 x double]
  %is_double = icmp eq i64 %precision, 1
  %both = or i64 %precision, %spans
  %are_bits = icmp ule i64 %both, 1
  %has_one_register = icmp eq i64 %registers, 1
  %is_known = and i1 %are_bits, %has_one_register
  call void @require(i1 %is_known, ptr @bad_channel, i64 0)
  %has_span = icmp eq i64 %spans, 1
  br i1 %has_span, label %span, label %check
span:
  %span.data = va_arg ptr %list, ptr
  %span.count = va_arg ptr %list, i64
  br label %check
check:
  %data = phi ptr [ %span.data, %span ], [ null, %entry ]
  %count = phi i64 [ %span.count, %span ], [ %singles, %entry ]
  %fits = icmp ule i64 %count, 64
  call void @require(i1 %fits, ptr @bad_channel, i64 0)
  br label %test
test:
  %index = phi i64 [ 0, %check ], [ %next, %copy ]
  %has_more = icmp ult i64 %index, %count
  br i1 %has_more, label %find, label %apply
find:
  br i1 %has_span, label %copy, label %single
single:
  %own = va_arg ptr %list, ptr
  br label %copy
copy:
  %from = phi ptr [ %data, %find ], [ %own, %single ]
  %position = phi i64 [ %index, %find ], [ 0, %single ]
  %parameter = call double @load_real(ptr %from, i64 %position, i1 %is_double)
  %place = getelementptr double, ptr %doubles, i64 %index
  store double %parameter, ptr %place
  %next = add i64 %index, 1
  br label %test
apply:
  %register = va_arg ptr %list, ptr
  %qubit_count = call i64 @take_controls(ptr %register)
  %qubits = load ptr, ptr @operands
  call void @irlink.qir.channel(i64 %key, ptr %doubles, i64 %count, ptr %qubits, i64 %qubit_count)
  ret void
}
