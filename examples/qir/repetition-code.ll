; A three-qubit repetition code, in QIR's adaptive profile.
;
; It encodes |1> in qubits 0 to 2, flips one of them at random, measures the two parities onto
; qubits 3 and 4, and asks a classical decoder, in the middle of the circuit, which one to flip
; back. Every shot ends with the data qubits at 1, 1, 1.
;
; All measurements are in the entry point, since qir-qis takes none in another function.

@label.data = private constant [5 x i8] c"data\00"
@label.0 = private constant [3 x i8] c"d0\00"
@label.1 = private constant [3 x i8] c"d1\00"
@label.2 = private constant [3 x i8] c"d2\00"

; The device call. It returns the qubit to correct, or -1 for none.
declare i64 @decode_syndrome(i64) "device-call"

define i64 @protect_one() #0 {
  call void @__quantum__qis__x__body(ptr null)
  call void @__quantum__qis__cnot__body(ptr null, ptr inttoptr (i64 1 to ptr))
  call void @__quantum__qis__cnot__body(ptr null, ptr inttoptr (i64 2 to ptr))

  ; Noise: two coin tosses choose a data qubit, or none.
  call void @__quantum__qis__h__body(ptr inttoptr (i64 3 to ptr))
  call void @__quantum__qis__h__body(ptr inttoptr (i64 4 to ptr))
  call void @__quantum__qis__mz__body(ptr inttoptr (i64 3 to ptr), ptr inttoptr (i64 3 to ptr))
  call void @__quantum__qis__mz__body(ptr inttoptr (i64 4 to ptr), ptr inttoptr (i64 4 to ptr))
  %coin.low = call i1 @__quantum__rt__read_result(ptr inttoptr (i64 3 to ptr))
  %coin.high = call i1 @__quantum__rt__read_result(ptr inttoptr (i64 4 to ptr))
  call void @__quantum__qis__reset__body(ptr inttoptr (i64 3 to ptr))
  call void @__quantum__qis__reset__body(ptr inttoptr (i64 4 to ptr))
  %victim = call i64 @number(i1 %coin.low, i1 %coin.high)
  call void @flip(i64 %victim)

  call void @__quantum__qis__cnot__body(ptr null, ptr inttoptr (i64 3 to ptr))
  call void @__quantum__qis__cnot__body(ptr inttoptr (i64 1 to ptr), ptr inttoptr (i64 3 to ptr))
  call void @__quantum__qis__cnot__body(ptr inttoptr (i64 1 to ptr), ptr inttoptr (i64 4 to ptr))
  call void @__quantum__qis__cnot__body(ptr inttoptr (i64 2 to ptr), ptr inttoptr (i64 4 to ptr))
  call void @__quantum__qis__mz__body(ptr inttoptr (i64 3 to ptr), ptr inttoptr (i64 3 to ptr))
  call void @__quantum__qis__mz__body(ptr inttoptr (i64 4 to ptr), ptr inttoptr (i64 4 to ptr))
  %parity.low = call i1 @__quantum__rt__read_result(ptr inttoptr (i64 3 to ptr))
  %parity.high = call i1 @__quantum__rt__read_result(ptr inttoptr (i64 4 to ptr))
  call void @__quantum__qis__reset__body(ptr inttoptr (i64 3 to ptr))
  call void @__quantum__qis__reset__body(ptr inttoptr (i64 4 to ptr))
  %syndrome = call i64 @number(i1 %parity.low, i1 %parity.high)

  %suspect = call i64 @decode_syndrome(i64 %syndrome)
  call void @flip(i64 %suspect)

  call void @__quantum__qis__mz__body(ptr null, ptr null)
  call void @__quantum__qis__mz__body(ptr inttoptr (i64 1 to ptr), ptr inttoptr (i64 1 to ptr))
  call void @__quantum__qis__mz__body(ptr inttoptr (i64 2 to ptr), ptr inttoptr (i64 2 to ptr))
  call void @__quantum__rt__array_record_output(i64 3, ptr @label.data)
  call void @__quantum__rt__result_record_output(ptr null, ptr @label.0)
  call void @__quantum__rt__result_record_output(ptr inttoptr (i64 1 to ptr), ptr @label.1)
  call void @__quantum__rt__result_record_output(ptr inttoptr (i64 2 to ptr), ptr @label.2)
  ret i64 0
}

define internal i64 @number(i1 %low, i1 %high) {
  %ones = select i1 %low, i64 1, i64 0
  %twos = select i1 %high, i64 2, i64 0
  %bits = or i64 %ones, %twos
  ret i64 %bits
}

; Applies X to a data qubit. Any other number does nothing.
define internal void @flip(i64 %qubit) {
  switch i64 %qubit, label %done [ i64 0, label %first  i64 1, label %second  i64 2, label %third ]
first:
  call void @__quantum__qis__x__body(ptr null)
  br label %done
second:
  call void @__quantum__qis__x__body(ptr inttoptr (i64 1 to ptr))
  br label %done
third:
  call void @__quantum__qis__x__body(ptr inttoptr (i64 2 to ptr))
  br label %done
done:
  ret void
}

declare void @__quantum__qis__x__body(ptr)
declare void @__quantum__qis__h__body(ptr)
declare void @__quantum__qis__cnot__body(ptr, ptr)
declare void @__quantum__qis__reset__body(ptr) #1
declare void @__quantum__qis__mz__body(ptr, ptr writeonly) #1
declare i1 @__quantum__rt__read_result(ptr)
declare void @__quantum__rt__array_record_output(i64, ptr)
declare void @__quantum__rt__result_record_output(ptr, ptr)

attributes #0 = { "entry_point" "output_labeling_schema" "qir_profiles"="adaptive_profile" "required_num_qubits"="5" "required_num_results"="5" }
attributes #1 = { "irreversible" }

!llvm.module.flags = !{!0, !1, !2, !3, !4, !5, !6}

!0 = !{i32 1, !"qir_major_version", i32 2}
!1 = !{i32 7, !"qir_minor_version", i32 0}
!2 = !{i32 1, !"dynamic_qubit_management", i1 false}
!3 = !{i32 1, !"dynamic_result_management", i1 false}
!4 = !{i32 5, !"int_computations", !{!"i64"}}
!5 = !{i32 1, !"ir_functions", i1 true}
!6 = !{i32 1, !"multiple_target_branching", i1 true}
