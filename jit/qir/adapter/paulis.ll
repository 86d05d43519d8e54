; QIR 0.1's rotations and measurements about Paulis. A controlled one has its arguments in a tuple.

@pauli_letters = private constant [4 x i8] c"IXZY"
@bad_bases = private constant [68 x i8] c"{gate} needs a Pauli for each of its qubits, and was given {number}\00"

define internal ptr @letter_of(i2 %pauli) {
  %index = zext i2 %pauli to i64
  %letter = getelementptr i8, ptr @pauli_letters, i64 %index
  ret ptr %letter
}

define internal void @spell_letter_at(ptr %place) {
  %byte = load i8, ptr %place
  %pauli = trunc i8 %byte to i2
  %letter.at = call ptr @letter_of(i2 %pauli)
  %letter = load i8, ptr %letter.at
  store i8 %letter, ptr %place
  ret void
}

define internal ptr @word_of(ptr %paulis, ptr %qubits) {
  %width = call i64 @array_width(ptr %paulis)
  %holds_bytes = icmp eq i64 %width, 1
  call void @require(i1 %holds_bytes, ptr @bad_width, i64 %width)
  %count = call i64 @array_size(ptr %paulis)
  %wanted = call i64 @array_size(ptr %qubits)
  %fits = icmp eq i64 %count, %wanted
  call void @require(i1 %fits, ptr @bad_bases, i64 %count)
  %copy = call ptr @copy_array(ptr %paulis, i1 true)
  %word = call ptr @array_data(ptr %copy)
  call void @for_each(ptr %word, i64 %count, i64 1, ptr @spell_letter_at)
  ret ptr %word
}

define internal void @exp_word(double %angle, ptr %controls, ptr %qubits, ptr %word) {
  %span = alloca { ptr, i64 }
  %count = call i64 @array_size(ptr %qubits)
  %with_word = insertvalue { ptr, i64 } poison, ptr %word, 0
  %with_count = insertvalue { ptr, i64 } %with_word, i64 %count, 1
  store { ptr, i64 } %with_count, ptr %span
  call void @exp_pauli(double %angle, ptr %controls, ptr %qubits, ptr %span)
  ret void
}

; `exp` is exp(i angle P), and `r` is exp(-i angle P / 2). `%sign` is -1 for the adjoint.

define internal void @pauli_exp(ptr %paulis, double %angle, ptr %qubits, ptr %controls, double %sign) {
  %word = call ptr @word_of(ptr %paulis, ptr %qubits)
  %signed = fmul double %angle, %sign
  call void @exp_word(double %signed, ptr %controls, ptr %qubits, ptr %word)
  ret void
}

define internal void @pauli_exp_packed(ptr %controls, ptr %tuple, double %sign) {
  %fields = load { ptr, double, ptr }, ptr %tuple
  %paulis = extractvalue { ptr, double, ptr } %fields, 0
  %angle = extractvalue { ptr, double, ptr } %fields, 1
  %qubits = extractvalue { ptr, double, ptr } %fields, 2
  call void @pauli_exp(ptr %paulis, double %angle, ptr %qubits, ptr %controls, double %sign)
  ret void
}

define internal void @pauli_r(i2 %pauli, double %angle, ptr %qubit, ptr %controls, double %sign) {
  %qubits = alloca %Array
  %only = alloca ptr
  store ptr %qubit, ptr %only
  call void @fill_header(ptr %qubits, i64 1, i64 8, ptr %only, ptr null)
  %word = call ptr @letter_of(i2 %pauli)
  %signed = fmul double %angle, %sign
  %exponent = fmul double %signed, -0.5
  call void @exp_word(double %exponent, ptr %controls, ptr %qubits, ptr %word)
  ret void
}

define internal void @pauli_r_packed(ptr %controls, ptr %tuple, double %sign) {
  %byte = load i8, ptr %tuple
  %pauli = trunc i8 %byte to i2
  %rest = getelementptr { i8, double, ptr }, ptr %tuple, i64 0, i32 1
  call void @pauli_axis_packed(ptr %controls, ptr %rest, i2 %pauli, double %sign)
  ret void
}

define internal void @pauli_axis_packed(ptr %controls, ptr %tuple, i2 %pauli, double %sign) {
  %fields = load { double, ptr }, ptr %tuple
  %angle = extractvalue { double, ptr } %fields, 0
  %qubit = extractvalue { double, ptr } %fields, 1
  call void @pauli_r(i2 %pauli, double %angle, ptr %qubit, ptr %controls, double %sign)
  ret void
}

; The outcome for the letters from `%index` on. `%holder` has the parity of those before, or is -1.
define internal i64 @measure_parity(ptr %word, i64 %index, i64 %count, i64 %holder) {
  %is_held = icmp sge i64 %holder, 0
  %has_more = icmp slt i64 %index, %count
  br i1 %has_more, label %letter, label %last
last:
  br i1 %is_held, label %measure, label %identity
measure:
  %held = inttoptr i64 %holder to ptr
  %measured = call i64 @measure(ptr %held)
  ret i64 %measured
identity:
  ret i64 0
letter:
  %pauli.at = getelementptr i8, ptr %word, i64 %index
  %pauli = load i8, ptr %pauli.at
  %qubit = call i64 @operand(i64 %index)
  %acts = call i1 @change_basis(i8 %pauli, i64 %qubit, i1 false, i64 %count)
  %joins = and i1 %acts, %is_held
  %new_holder = select i1 %acts, i64 %qubit, i64 %holder
  %next = add i64 %index, 1
  br i1 %joins, label %join, label %rest
join:
  call void @irlink.qir.cx(i64 %holder, i64 %qubit)
  br label %rest
rest:
  %outcome = call i64 @measure_parity(ptr %word, i64 %next, i64 %count, i64 %new_holder)
  br i1 %joins, label %part, label %back
part:
  call void @irlink.qir.cx(i64 %holder, i64 %qubit)
  br label %back
back:
  call i1 @change_basis(i8 %pauli, i64 %qubit, i1 true, i64 %count)
  ret i64 %outcome
}

define internal ptr @measure_paulis(ptr %paulis, ptr %qubits) {
  %word = call ptr @word_of(ptr %paulis, ptr %qubits)
  call i64 @take_operands(ptr null, ptr %qubits)
  %count = call i64 @array_size(ptr %qubits)
  %outcome = call i64 @measure_parity(ptr %word, i64 0, i64 %count, i64 -1)
  %result = call ptr @as_result(i64 %outcome)
  ret ptr %result
}
