"""Defines a QIR function, with the signature that the program gave it, in the adapter's terms."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from irlink.ir.qir import GATES, QirFunction, Role
from irlink.jit.qir.runtime import PRIMITIVE_GATES

from .gates import operands

_DISTURB = {1: "disturb_one", 2: "disturb_two"}
# The operations whose last pointer a dialect may leave off, and their full number of parameters.
_FULL_COUNTS = {
    **dict.fromkeys(("allocate_qubit", "allocate_result"), 1),
    **dict.fromkeys(("allocate_qubits", "allocate_results"), 3),
    **{f"record_{kind}": 2 for kind in ("result", "bool", "int", "double", "tuple", "array")},
}
_NAMED_IN_FAILURES = ("exp_pauli", "unitary", "unitary_adjoint", "noise_channel", "measure_paulis")
_AXES = {"rx": 1, "rz": 2, "ry": 3}


def symbol(function: QirFunction) -> str:
    return f"irlink.qir.for.{function.name}"


def _parameters(function: QirFunction, role: Role) -> list[str]:
    return [f"%p{index}" for index, other in enumerate(function.parameters) if other is role]


def _gate(function: QirFunction, name: str) -> Iterator[str]:
    gate, controls = function.operation, _parameters(function, Role.CONTROLS)
    listed = ", ".join(operands(gate))
    qubits = [f"i64 %q{index}" for index in range(GATES[gate].qubits)]
    if controls or gate not in PRIMITIVE_GATES:  # which no runtime refuses
        yield f"store ptr {name}, ptr @irlink.qir.gate"
    for index, angle in enumerate(_parameters(function, Role.ANGLE)):
        yield f"%a{index} = freeze double {angle}"
        yield f"call void @check_angle(double %a{index})"
    for index, qubit in enumerate(_parameters(function, Role.QUBIT)):
        yield f"%q{index} = call i64 @qubit_number(ptr {qubit})"
    if controls:
        yield f"%count = call i64 @take_controls(ptr {controls[0]})"
        yield from (f"call void @add_operand({qubit})" for qubit in qubits)
        yield "%controls = load ptr, ptr @controls"
        yield f"call void @controlled.{gate}(ptr %controls, i64 %count, {listed})"
        yield "call void @disturb_operands()"
    else:
        for first, second in combinations(qubits, 2):
            yield f"call void @check_distinct({first}, {second}, ptr {name})"
        yield f"call void @irlink.qir.{gate}({listed})"
        if len(qubits) in _DISTURB:  # with more, noise was refused before the first shot
            yield f"call void @{_DISTURB[len(qubits)]}({', '.join(qubits)})"


def _measurement(function: QirFunction) -> Iterator[str]:
    yield "%outcome = call i64 @measure(ptr %p0)"
    if function.operation == "measure_and_reset":
        yield "call void @reset(ptr %p0)"
    for result in _parameters(function, Role.RESULT):
        yield f"call void @keep_outcome(i64 %outcome, ptr {result})"
    if function.result is Role.RESULT:
        yield "%value = call ptr @as_result(i64 %outcome)"
    elif function.result is Role.HANDLE:
        yield "%value = call i64 @as_handle(i64 %outcome)"


def _forwarded(function: QirFunction, name: str, arguments: list[str]) -> Iterator[str]:
    """A call of the function in this folder's IR that has the operation's name."""
    operation = function.operation
    if operation in _NAMED_IN_FAILURES or operation.startswith("pauli_"):
        yield f"store ptr {name}, ptr @irlink.qir.gate"
    if len(arguments) < _FULL_COUNTS.get(operation, 0):
        arguments = [*arguments, "ptr null"]
    elif operation == "exp_pauli" and Role.CONTROLS not in function.parameters:
        arguments = [arguments[0], "ptr null", *arguments[1:]]
    elif operation in ("prepare_register", "create_state"):
        is_double, is_complex = function.name.endswith("64"), "complex" in function.name
        arguments = [*arguments, f"i1 {is_double:d}", f"i1 {is_complex:d}"]
    elif operation.startswith("pauli_"):
        *_, gate, form = function.name.split("__")
        if gate in _AXES:
            arguments = [*arguments, f"i2 {_AXES[gate]}"]
        elif Role.CONTROLS not in function.parameters:
            arguments = [*arguments, "ptr null"]
        arguments = [*arguments, "double -1.0" if form.endswith("adj") else "double 1.0"]
    elif function.variadic:
        yield "%list = alloca [4 x ptr], align 16"
        yield "call void @llvm.va_start.p0(ptr %list)"
        arguments = [*arguments, "ptr %list"]
    call = f"call {function.result.type} @{operation}({', '.join(arguments)})"
    yield call if function.result is Role.VOID else f"%value = {call}"


def definition(function: QirFunction) -> Iterator[str]:
    parameters = [f"{role.type} %p{index}" for index, role in enumerate(function.parameters)]
    name, result = f"@name.{function.name}", function.result.type
    yield f'{name} = private constant [{len(function.name) + 1} x i8] c"{function.name}\\00"'
    # Callers differ on `zeroext`. Extending what we give, and not what we get, suits them all.
    extension = "zeroext " if function.result is Role.BOOL else ""
    listed = ", ".join([*parameters, "..."] if function.variadic else parameters)
    yield f"define {extension}{result} @{symbol(function)}({listed}) {{"
    if function.operation in GATES:
        yield from _gate(function, name)
    elif function.operation in ("measure", "measure_and_reset"):
        yield from _measurement(function)
    elif function.operation != "nothing":
        yield from _forwarded(function, name, parameters)
    yield "ret void\n}" if function.result is Role.VOID else f"ret {result} %value\n}}"
