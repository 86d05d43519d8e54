; The primitives on qirrunner, but for the plain gates. `@library.NAME` is its `__quantum__NAME`.
; To it a qubit is a number, and exists once it is used.

declare void @library.rt__initialize(ptr)
declare ptr @library.rt__array_create_1d(i32, i64)
declare ptr @library.rt__array_get_element_ptr_1d(ptr, i64)
declare void @library.rt__array_update_reference_count(ptr, i32)
declare ptr @library.rt__result_get_one()
declare ptr @library.qis__m__body(ptr)
declare void @library.qis__reset__body(ptr)
declare void @library.qis__z__ctl(ptr, ptr)
declare void @library.qis__rz__ctl(ptr, ptr)

define internal ptr @handle(i64 %qubit) {
  %handle = inttoptr i64 %qubit to ptr
  ret ptr %handle
}

define void @irlink.qir.begin() {
  call void @library.rt__initialize(ptr null)
  ret void
}

define void @irlink.qir.grow(i64 %count) {
  ret void
}

define void @irlink.qir.end() {
  ret void
}

define i64 @irlink.qir.measure(i64 %qubit) {
  %handle = call ptr @handle(i64 %qubit)
  %result = call ptr @library.qis__m__body(ptr %handle)
  %one = call ptr @library.rt__result_get_one()
  %is_one = icmp eq ptr %result, %one
  %ticket = zext i1 %is_one to i64
  ret i64 %ticket
}

define void @irlink.qir.reset(i64 %qubit) {
  %handle = call ptr @handle(i64 %qubit)
  call void @library.qis__reset__body(ptr %handle)
  ret void
}

; It has no controlled phase. That is a controlled rz, and half the phase on the controls alone.
define void @irlink.qir.phase(double %angle, ptr %qubits, i64 %count) {
  %rotation = alloca { double, ptr }
  %others = sub i64 %count, 1
  %target.at = getelementptr ptr, ptr %qubits, i64 %others
  %target = load ptr, ptr %target.at
  %is_alone = icmp eq i64 %others, 0
  %controls = call ptr @library.rt__array_create_1d(i32 8, i64 %others)
  br i1 %is_alone, label %choose, label %fill
fill:
  %first = call ptr @library.rt__array_get_element_ptr_1d(ptr %controls, i64 0)
  %bytes = shl i64 %others, 3
  call void @llvm.memcpy.p0.p0.i64(ptr %first, ptr %qubits, i64 %bytes, i1 false)
  br label %choose
choose:
  %is_pi = fcmp oeq double %angle, 0x400921FB54442D18
  br i1 %is_pi, label %z, label %rz
z:
  call void @library.qis__z__ctl(ptr %controls, ptr %target)
  br label %done
rz:
  %with_angle = insertvalue { double, ptr } poison, double %angle, 0
  %with_target = insertvalue { double, ptr } %with_angle, ptr %target, 1
  store { double, ptr } %with_target, ptr %rotation
  call void @library.qis__rz__ctl(ptr %controls, ptr %rotation)
  br i1 %is_alone, label %done, label %rest
rest:
  %half = fmul double %angle, 0.5
  call void @irlink.qir.phase(double %half, ptr %qubits, i64 %others)
  br label %done
done:
  call void @library.rt__array_update_reference_count(ptr %controls, i32 -1)
  ret void
}
