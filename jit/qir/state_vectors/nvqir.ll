; The primitives on NVQIR, but for the plain gates. `@library.NAME` is its `__quantum__NAME`.

@handles = internal global [64 x ptr] zeroinitializer
@handle_count = internal global i64 0
; The arrays in which those were allocated. Its state starts afresh only when all are released.
@registers = internal global [64 x ptr] zeroinitializer
@register_count = internal global i64 0
@no_name = private constant i8 0
; As many as OpenMP had before the run. Python sets it.
@irlink.qir.threads = global i32 1

declare void @omp_set_num_threads(i32)
declare ptr @library.rt__qubit_allocate_array(i64)
declare ptr @library.rt__qubit_allocate_array_with_state_complex64(i64, ptr)
declare void @library.rt__qubit_release_array(ptr)
declare ptr @library.rt__array_create_1d(i32, i64)
declare ptr @library.rt__array_get_element_ptr_1d(ptr, i64)
declare void @library.rt__array_release(ptr)
declare ptr @library.qis__mz(ptr)
declare void @library.qis__reset(ptr)
declare void @library.qis__r1__ctl(double, ptr, ptr)
declare void @library.qis__custom_unitary(ptr, ptr, ptr, ptr)
declare void @library.qis__custom_unitary__adj(ptr, ptr, ptr, ptr)

define internal ptr @handle(i64 %qubit) {
  %place = getelementptr ptr, ptr @handles, i64 %qubit
  %handle = load ptr, ptr %place
  ret ptr %handle
}

define void @irlink.qir.begin() {
  ret void
}

define internal void @adopt(ptr %register, i64 %count) {
entry:
  %registers = load i64, ptr @register_count
  %register.at = getelementptr ptr, ptr @registers, i64 %registers
  store ptr %register, ptr %register.at
  %more_registers = add i64 %registers, 1
  store i64 %more_registers, ptr @register_count
  %first = load i64, ptr @handle_count
  store i64 %count, ptr @handle_count
  br label %test
test:
  %qubit = phi i64 [ %first, %entry ], [ %next, %copy ]
  %has_more = icmp ult i64 %qubit, %count
  br i1 %has_more, label %copy, label %done
copy:
  %index = sub i64 %qubit, %first
  %from = call ptr @library.rt__array_get_element_ptr_1d(ptr %register, i64 %index)
  %handle = load ptr, ptr %from
  %to = getelementptr ptr, ptr @handles, i64 %qubit
  store ptr %handle, ptr %to
  %next = add i64 %qubit, 1
  br label %test
done:
  ret void
}

; Its threads spin at a barrier after each operation. On a busy machine each of those waits is a
; time slice, far longer than the work on a small state.
define internal void @choose_threads(i64 %qubits) {
  %is_large = icmp uge i64 %qubits, 16
  %all = load i32, ptr @irlink.qir.threads
  %threads = select i1 %is_large, i32 %all, i32 1
  call void @omp_set_num_threads(i32 %threads)
  ret void
}

define void @irlink.qir.grow(i64 %count) {
  call void @choose_threads(i64 %count)
  %old = load i64, ptr @handle_count
  %new = sub i64 %count, %old
  %register = call ptr @library.rt__qubit_allocate_array(i64 %new)
  call void @adopt(ptr %register, i64 %count)
  ret void
}

define void @irlink.qir.prepare(ptr %amplitudes, i64 %count) {
  call void @choose_threads(i64 %count)
  %old = load i64, ptr @handle_count
  %new = sub i64 %count, %old
  %is_empty = icmp eq i64 %new, 0
  br i1 %is_empty, label %done, label %allocate
allocate:
  %register = call ptr @library.rt__qubit_allocate_array_with_state_complex64(i64 %new, ptr %amplitudes)
  call void @adopt(ptr %register, i64 %count)
  br label %done
done:
  ret void
}

define void @irlink.qir.end() {
entry:
  store i64 0, ptr @handle_count
  br label %test
test:
  %count = load i64, ptr @register_count
  %has_more = icmp ne i64 %count, 0
  br i1 %has_more, label %release, label %done
release:
  %last = sub i64 %count, 1
  store i64 %last, ptr @register_count
  %place = getelementptr ptr, ptr @registers, i64 %last
  %register = load ptr, ptr %place
  call void @library.rt__qubit_release_array(ptr %register)
  br label %test
done:
  ret void
}

define i64 @irlink.qir.measure(i64 %qubit) {
  %handle = call ptr @handle(i64 %qubit)
  %result = call ptr @library.qis__mz(ptr %handle)
  %bit = load i8, ptr %result
  %ticket = zext i8 %bit to i64
  ret i64 %ticket
}

define void @irlink.qir.reset(i64 %qubit) {
  %handle = call ptr @handle(i64 %qubit)
  call void @library.qis__reset(ptr %handle)
  ret void
}

define internal ptr @array_of(ptr %qubits, i64 %count) {
entry:
  %array = call ptr @library.rt__array_create_1d(i32 8, i64 %count)
  br label %test
test:
  %index = phi i64 [ 0, %entry ], [ %next, %copy ]
  %has_more = icmp ult i64 %index, %count
  br i1 %has_more, label %copy, label %done
copy:
  %from = getelementptr i64, ptr %qubits, i64 %index
  %qubit = load i64, ptr %from
  %handle = call ptr @handle(i64 %qubit)
  %to = call ptr @library.rt__array_get_element_ptr_1d(ptr %array, i64 %index)
  store ptr %handle, ptr %to
  %next = add i64 %index, 1
  br label %test
done:
  ret ptr %array
}

define void @irlink.qir.phase(double %angle, ptr %qubits, i64 %count) {
  %others = sub i64 %count, 1
  %last.at = getelementptr i64, ptr %qubits, i64 %others
  %last = load i64, ptr %last.at
  %target = call ptr @handle(i64 %last)
  %controls = call ptr @array_of(ptr %qubits, i64 %others)
  call void @library.qis__r1__ctl(double %angle, ptr %controls, ptr %target)
  call void @library.rt__array_release(ptr %controls)
  ret void
}

define void @irlink.qir.unitary(ptr %matrix, ptr %controls, i64 %control_count, ptr %targets, i64 %target_count, i1 %is_adjoint) {
  %control_array = call ptr @array_of(ptr %controls, i64 %control_count)
  %target_array = call ptr @array_of(ptr %targets, i64 %target_count)
  %apply = select i1 %is_adjoint, ptr @library.qis__custom_unitary__adj, ptr @library.qis__custom_unitary
  call void %apply(ptr %matrix, ptr %control_array, ptr %target_array, ptr @no_name)
  call void @library.rt__array_release(ptr %control_array)
  call void @library.rt__array_release(ptr %target_array)
  ret void
}
