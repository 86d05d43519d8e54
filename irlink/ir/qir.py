"""What each QIR function means, by name and signature, in QIR 0.1, 1 and 2.

A name alone is not enough: `__quantum__qis__m__body` returns its result in one dialect, and writes
it to an operand in another. Typed and opaque pointers have the same rows.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum
from functools import cache
from typing import NamedTuple

from irlink.ir.marks import QIR_PREFIX
from irlink.ir.syntax.types import FunctionType, Named, Pointer, Type

PREFIX = QIR_PREFIX
_QIS, _RT = f"{PREFIX}qis__", f"{PREFIX}rt__"
_STATE = "__nvqpp_cudaq_state_"


class Role(Enum):
    """What a parameter or a returned value is: its opaque type, and its typed pointer's struct."""

    VOID = "void", ""
    QUBIT = "ptr", "Qubit"
    RESULT = "ptr", "Result"
    HANDLE = "i64", "a result, as an integer"
    CONTROLS = "ptr", "Array", "of control qubits"
    ARRAY = "ptr", "Array"
    ANGLE = "double", "in radians"
    LABEL = "ptr", "a C string"
    POINTER = "ptr", "any other memory"
    BOOL = "i1", ""
    INT = "i64", ""
    INT32 = "i32", ""
    DOUBLE = "double", ""
    PAULI = "i2", "I, X, Z or Y"

    @property
    def type(self) -> str:
        return str(self.value[0])

    def fits(self, type_: Type) -> bool:
        if not isinstance(type_, Pointer):
            return str(type_) == self.type
        if self.type != "ptr" or type_.address_space:
            return False
        struct = type_.pointee.name.partition(".")[0] if isinstance(type_.pointee, Named) else ""
        return struct not in ("Qubit", "Result", "Array") or struct == self.value[1]


(
    VOID,
    QUBIT,
    RESULT,
    HANDLE,
    CONTROLS,
    ARRAY,
    ANGLE,
    LABEL,
    POINTER,
    BOOL,
    INT,
    INT32,
    DOUBLE,
    PAULI,
) = Role


class QirFunction(NamedTuple):
    name: str
    operation: str  # a key of `GATES`, or another word that the rows of one meaning share
    parameters: tuple[Role, ...] = ()
    result: Role = VOID
    variadic: bool = False

    @property
    def signature(self) -> str:
        parameters = [role.type for role in self.parameters]
        if self.variadic:
            parameters.append("...")
        return f"{self.result.type} ({', '.join(parameters)})"

    def fits(self, type_: FunctionType) -> bool:
        return (
            (len(type_.parameters), type_.variadic) == (len(self.parameters), self.variadic)
            and self.result.fits(type_.result)
            and all(map(Role.fits, self.parameters, type_.parameters))
        )


class Gate(NamedTuple):
    """A call gives the angles, then any array of controls, then the qubits."""

    angles: int
    qubits: int


GATES = {
    **dict.fromkeys(("h", "x", "y", "z", "s", "sdg", "t", "tdg", "sx", "sxdg"), Gate(0, 1)),
    **dict.fromkeys(("rx", "ry", "rz", "r1"), Gate(1, 1)),
    **dict.fromkeys(("cx", "cy", "cz", "swap", "zzmax"), Gate(0, 2)),
    **dict.fromkeys(("rxx", "ryy", "rzz", "cphase"), Gate(1, 2)),
    "phasedx": Gate(2, 1),
    "u3": Gate(3, 1),
    "rxxyyzz": Gate(3, 2),
    "ccx": Gate(0, 3),
}
_OTHER_NAMES = {"cnot": "cx", "phased_rx": "phasedx", "rxy": "phasedx", "toffoli": "ccx"}
_ADJOINTS = {"s": "sdg", "t": "tdg", "sx": "sxdg"}
# pytket has a function for each number of qubits. They only guide a compiler.
_SCHEDULING_HINT = re.compile(rf"{_QIS}(?:barrier|order|group)([0-9]{{1,4}})__body")


def _gates() -> Iterator[QirFunction]:
    spellings = [(f"{name}__adj", f"{name}__ctladj", gate) for name, gate in _ADJOINTS.items()]
    for name in (*GATES, *_OTHER_NAMES):
        spellings.append((f"{name}__body", f"{name}__ctl", _OTHER_NAMES.get(name, name)))
    for plain, controlled, gate in spellings:
        angles, qubits = (ANGLE,) * GATES[gate].angles, (QUBIT,) * GATES[gate].qubits
        yield QirFunction(_QIS + plain, gate, angles + qubits)
        yield QirFunction(_QIS + controlled, gate, (*angles, CONTROLS, *qubits))
        if plain.endswith("__body"):  # CUDA-Q's full QIR leaves that off
            yield QirFunction(_QIS + plain.removesuffix("__body"), gate, angles + qubits)


def _measurements() -> Iterator[QirFunction]:
    for name in ("m__body", "mz__body"):
        yield QirFunction(_QIS + name, "measure", (QUBIT, RESULT))
    yield QirFunction(f"{_QIS}m__body", "measure", (QUBIT,), RESULT)
    yield QirFunction(f"{_QIS}mz", "measure", (QUBIT,), RESULT)
    yield QirFunction(f"{_QIS}mz__body", "measure", (QUBIT, RESULT), RESULT)
    yield QirFunction(f"{_QIS}mz__to__register", "measure", (QUBIT, LABEL), RESULT)
    yield QirFunction(f"{_QIS}mz_handle__to__register", "measure", (QUBIT, LABEL), HANDLE)
    yield QirFunction(f"{_QIS}mresetz__body", "measure_and_reset", (QUBIT, RESULT))
    yield QirFunction(f"{_QIS}mresetz__body", "measure_and_reset", (QUBIT,), RESULT)
    yield QirFunction(f"{_QIS}reset", "reset", (QUBIT,))
    yield QirFunction(f"{_QIS}reset__body", "reset", (QUBIT,))


def _results() -> Iterator[QirFunction]:
    yield QirFunction(f"{_QIS}read_result__body", "read_result", (RESULT,), BOOL)
    yield QirFunction(f"{_RT}read_result", "read_result", (RESULT,), BOOL)
    yield QirFunction(f"{_RT}read_loss", "read_loss", (RESULT,), BOOL)
    yield QirFunction(f"{_RT}write_result", "write_result", (BOOL, RESULT))
    yield QirFunction(f"{_RT}result_equal", "compare_results", (RESULT, RESULT), BOOL)
    yield QirFunction(f"{_RT}result_get_zero", "result_zero", (), RESULT)
    yield QirFunction(f"{_RT}result_get_one", "result_one", (), RESULT)


def _allocation() -> Iterator[QirFunction]:
    # QIR 2 added a last parameter: where to write whether the allocation failed.
    for flag in ((), (POINTER,)):
        yield QirFunction(f"{_RT}qubit_allocate", "allocate_qubit", flag, QUBIT)
        yield QirFunction(f"{_RT}result_allocate", "allocate_result", flag, RESULT)
        yield QirFunction(f"{_RT}qubit_array_allocate", "allocate_qubits", (INT, POINTER, *flag))
        yield QirFunction(f"{_RT}result_array_allocate", "allocate_results", (INT, POINTER, *flag))
    yield QirFunction(f"{_RT}qubit_borrow", "allocate_qubit", (), QUBIT)
    yield QirFunction(f"{_RT}qubit_release", "release_qubit", (QUBIT,))
    yield QirFunction(f"{_RT}qubit_array_release", "release_qubits", (INT, POINTER))
    yield QirFunction(f"{_RT}qubit_allocate_array", "allocate_register", (INT,), ARRAY)
    yield QirFunction(f"{_RT}qubit_release_array", "release_register", (ARRAY,))
    for amplitude in ("complex32", "complex64", "fp32", "fp64"):
        name = f"{_RT}qubit_allocate_array_with_state_{amplitude}"
        yield QirFunction(name, "prepare_register", (INT, POINTER), ARRAY)
    name = f"{_RT}qubit_allocate_array_with_cudaq_state_ptr"
    yield QirFunction(name, "prepare_from_state", (INT, POINTER), ARRAY)


def _arrays() -> Iterator[QirFunction]:
    yield QirFunction(f"{_RT}array_create_1d", "create_array", (INT32, INT), ARRAY)
    yield QirFunction(f"{_RT}array_get_size_1d", "array_size", (ARRAY,), INT)
    yield QirFunction(f"{_RT}array_get_element_ptr_1d", "array_element", (ARRAY, INT), POINTER)
    yield QirFunction(f"{_RT}array_concatenate", "join_arrays", (ARRAY, ARRAY), ARRAY)
    yield QirFunction(f"{_RT}array_copy", "copy_array", (ARRAY, BOOL), ARRAY)
    yield QirFunction(f"{_RT}array_slice", "slice_array", (ARRAY, INT32, INT, INT, INT), ARRAY)


def _records() -> Iterator[QirFunction]:
    values = {"result": RESULT, "bool": BOOL, "int": INT, "double": DOUBLE}
    for kind, role in {**values, "tuple": INT, "array": INT}.items():
        for label in ((LABEL,), ()):  # early QIR had no labels
            yield QirFunction(f"{_RT}{kind}_record_output", f"record_{kind}", (role, *label))
    yield QirFunction(f"{_RT}result_array_record_output", "record_results", (INT, POINTER, LABEL))
    yield QirFunction(f"{_RT}bool_span_record_output", "record_bools", (POINTER, INT))
    yield QirFunction(f"{_RT}int_span_record_output", "record_ints", (POINTER, INT, INT32))
    yield QirFunction(f"{_RT}float_span_record_output", "record_floats", (POINTER, INT, INT32))


def _cudaq() -> Iterator[QirFunction]:
    invoke = "generalizedInvokeWithRotationsControlsTargets"
    yield QirFunction(invoke, "invoke", (INT, INT, INT, INT, POINTER), variadic=True)
    yield QirFunction("invokeWithControlQubits", "invoke_on_qubits", (INT, POINTER), variadic=True)
    channel = f"{_QIS}apply_kraus_channel_generalized"
    yield QirFunction(channel, "noise_channel", (INT,) * 5, variadic=True)
    for name in ("exp_pauli", "exp_pauli__body"):
        yield QirFunction(_QIS + name, "exp_pauli", (ANGLE, ARRAY, POINTER))
    yield QirFunction(f"{_QIS}exp_pauli__ctl", "exp_pauli", (ANGLE, CONTROLS, ARRAY, POINTER))
    for amplitude in ("complex_f32", "complex_f64", "f32", "f64"):
        name = f"{_STATE}createFromData_{amplitude}"
        yield QirFunction(name, "create_state", (POINTER, INT), POINTER)
    yield QirFunction(f"{_STATE}numberOfQubits", "state_qubits", (POINTER,), INT)
    yield QirFunction(f"{_STATE}delete", "nothing", (POINTER,))
    matrix = (POINTER, CONTROLS, ARRAY, LABEL)
    yield QirFunction(f"{_QIS}custom_unitary", "unitary", matrix)
    yield QirFunction(f"{_QIS}custom_unitary__adj", "unitary_adjoint", matrix)


def _pytket() -> Iterator[QirFunction]:
    yield QirFunction("create_creg", "create_bits", (INT,), POINTER)
    yield QirFunction("get_int_from_creg", "get_bits", (POINTER,), INT)
    yield QirFunction("set_creg_to_int", "set_bits", (POINTER, INT))
    yield QirFunction("get_creg_bit", "get_bit", (POINTER, INT), BOOL)
    yield QirFunction("set_creg_bit", "set_bit", (POINTER, INT, BOOL))
    yield QirFunction("mz_to_creg_bit", "measure_to_bit", (QUBIT, POINTER, INT))


def _strings() -> Iterator[QirFunction]:
    yield QirFunction(f"{_RT}string_create", "create_string", (LABEL,), POINTER)
    yield QirFunction(f"{_RT}string_get_data", "string_data", (POINTER,), LABEL)
    yield QirFunction(f"{_RT}string_get_length", "string_length", (POINTER,), INT32)
    yield QirFunction(f"{_RT}string_concatenate", "join_strings", (POINTER, POINTER), POINTER)
    yield QirFunction(f"{_RT}string_equal", "compare_strings", (POINTER, POINTER), BOOL)
    for role in (BOOL, INT, DOUBLE, PAULI, QUBIT, RESULT):
        kind = role.name.lower()
        yield QirFunction(f"{_RT}{kind}_to_string", f"spell_{kind}", (role,), POINTER)
    yield QirFunction(f"{_RT}message", "message", (POINTER,))
    yield QirFunction(f"{_RT}fail", "fail_with", (POINTER,))


def _callables() -> Iterator[QirFunction]:
    for name in ("tuple_create", "memory_allocate"):
        yield QirFunction(_RT + name, "create_tuple", (INT,), POINTER)
    for name in ("tuple_copy", "callable_copy"):
        yield QirFunction(_RT + name, "copy_tuple", (POINTER, BOOL), POINTER)
    yield QirFunction(f"{_RT}callable_create", "create_callable", (POINTER,) * 3, POINTER)
    yield QirFunction(f"{_RT}callable_invoke", "call_callable", (POINTER,) * 3)
    for operation in ("make_adjoint", "make_controlled"):
        yield QirFunction(f"{_RT}callable_{operation}", operation, (POINTER,))


def _paulis() -> Iterator[QirFunction]:
    for gate, operands in (("r", (PAULI, ANGLE, QUBIT)), ("exp", (ARRAY, ANGLE, ARRAY))):
        for form in ("body", "adj"):
            yield QirFunction(f"{_QIS}{gate}__{form}", f"pauli_{gate}", operands)
        for form in ("ctl", "ctladj"):
            yield QirFunction(f"{_QIS}{gate}__{form}", f"pauli_{gate}_packed", (CONTROLS, POINTER))
    for gate in ("rx", "ry", "rz"):
        yield QirFunction(f"{_QIS}{gate}__ctl", "pauli_axis_packed", (CONTROLS, POINTER))
    yield QirFunction(f"{_QIS}measure__body", "measure_paulis", (ARRAY, ARRAY), RESULT)


def _numbers() -> Iterator[QirFunction]:
    unary = (
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "tanh",
        "arcsin",
        "arccos",
        "arctan",
        "sqrt",
        "log",
    )
    for name, operation, parameters, result in (
        *((name, name.replace("arc", "a"), (DOUBLE,), DOUBLE) for name in unary),
        ("arctan2", "atan2", (DOUBLE, DOUBLE), DOUBLE),
        ("ieeeremainder", "remainder", (DOUBLE, DOUBLE), DOUBLE),
        ("nan", "not_a_number", (), DOUBLE),
        ("infinity", "infinity", (), DOUBLE),
        ("isnan", "is_nan", (DOUBLE,), BOOL),
        ("isinf", "is_infinity", (DOUBLE,), BOOL),
        ("isnegativeinfinity", "is_negative_infinity", (DOUBLE,), BOOL),
        ("drawrandomint", "draw_int", (INT, INT), INT),
        ("drawrandomdouble", "draw_double", (DOUBLE, DOUBLE), DOUBLE),
    ):
        yield QirFunction(f"{_QIS}{name}__body", operation, parameters, result)


@cache
def early_functions() -> tuple[QirFunction, ...]:
    """Those of QIR 0.1 that the profiles left out. Q# called them before its version 1."""
    return (*_strings(), *_callables(), *_paulis(), *_numbers())


def _without_effect() -> Iterator[QirFunction]:
    """Marks for other tools, and bookkeeping for what the end of a shot frees anyway."""
    for name, parameters in (
        ("rt__initialize", (POINTER,)),
        ("rt__initialize", (INT32, POINTER)),
        ("rt__finalize", ()),
        ("rt__array_release", (ARRAY,)),
        ("rt__array_update_alias_count", (ARRAY, INT32)),
        ("rt__array_update_reference_count", (ARRAY, INT32)),
        ("rt__result_update_reference_count", (RESULT, INT32)),
        ("rt__result_release", (RESULT,)),
        ("rt__result_array_release", (INT, POINTER)),
        ("qis__barrier__body", ()),
        ("qis__sleep__body", (QUBIT, DOUBLE)),
        ("qis__detector", (POINTER, INT)),
        ("qis__pair_detectors", (POINTER, INT, POINTER, INT)),
        ("qis__logical_observable", (POINTER, INT, INT)),
    ):
        yield QirFunction(PREFIX + name, "nothing", parameters)
    for kind in ("string", "tuple", "callable", "capture"):
        for count in ("reference", "alias"):
            yield QirFunction(f"{_RT}{kind}_update_{count}_count", "nothing", (POINTER, INT32))


@cache
def table() -> dict[str, tuple[QirFunction, ...]]:
    """Each name with its signatures."""
    rows: dict[str, tuple[QirFunction, ...]] = {}
    groups = _gates, _measurements, _results, _allocation, _arrays, _records, _cudaq
    for group in (*groups, _pytket, early_functions, _without_effect):
        for row in group():
            rows[row.name] = (*rows.get(row.name, ()), row)
    return rows


def meanings(name: str) -> tuple[QirFunction, ...]:
    """The rows of this name, one for each signature."""
    if hint := _SCHEDULING_HINT.fullmatch(name):
        return (QirFunction(name, "nothing", (QUBIT,) * int(hint[1])),)
    return table().get(name, ())


def meaning(name: str, type_: FunctionType) -> QirFunction | None:
    return next((row for row in meanings(name) if row.fits(type_)), None)


def is_qir_name(name: str) -> bool:
    """Whether a quantum runtime is expected to define it, be it in the table or not."""
    return name.startswith(PREFIX) or name in table()
