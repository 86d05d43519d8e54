"""Holds the ABI check to an experiment.

A caller and a callee get signatures that may differ. The caller sends words that are all unlike,
and the callee prints what arrives; the result goes back the same way. If the check passes the
pair in silence, each word that arrives must be one that was sent, or its low part.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple

from hypothesis import strategies as st

from irlink.driver import link
from irlink.fuzz.generate.body import Body
from irlink.fuzz.generate.formulas import signed
from irlink.fuzz.generate.source import BYTES, Source, Style, Symbol, pointer
from irlink.fuzz.oracles import reference
from irlink.support.diagnostics import Diagnostic, Error, listening
from irlink.support.options import Options

from .cases import Case, Failure, succeeding

_BITS = {"i8": 8, "i16": 16, "i32": 32, "i64": 64, "float": 32, "double": 64, BYTES: 64}
_BITS |= {"<2 x float>": 64, "i128": 128, "<2 x i64>": 128}


@dataclass(frozen=True)
class _Slot:
    """A parameter or a result: one scalar, or a struct of them, which may travel in memory."""

    fields: tuple[str, ...]
    is_in_memory: bool = False
    extension: str = ""

    @property
    def type(self) -> str:
        is_struct = self.is_in_memory or len(self.fields) > 1
        return f"{{ {', '.join(self.fields)} }}" if is_struct else self.fields[0]

    def passed(self, how: str = "byval") -> str:
        if self.is_in_memory:
            return f"{pointer(self.type)} {how}({self.type}) align 8"
        return f"{self.type} {self.extension}".strip()


class _Signature(NamedTuple):
    parameters: tuple[_Slot, ...]
    result: _Slot | None

    @property
    def symbol(self) -> Symbol:
        parameters, result = tuple(slot.passed() for slot in self.parameters), self.result
        if result and result.is_in_memory:
            return Symbol("@target", "void", (result.passed("sret"), *parameters))
        return Symbol("@target", result.type if result else "void", parameters)


def _converted(body: Body, value: str, source: str, target: str) -> str:
    opcode = "ptrtoint" if source == BYTES else "inttoptr" if target == BYTES else "bitcast"
    return body.value(f"{opcode} {source} {value} to {target}")


def _send(body: Body, slot: _Slot, label: str) -> str:
    """A value for the slot. Its words are printed, in hexadecimal."""
    value = "zeroinitializer"
    for index, type_ in enumerate(slot.fields):
        bits, digest = _BITS[type_], sha256(f"{label} {index}".encode()).digest()
        # Without this bit, a pattern might be a NaN, which a move could change.
        number = int.from_bytes(bytes(byte & 0xBF for byte in digest[: bits // 8]))
        _print_words(body, f"sent {label[0]}", str(signed(number, bits)), bits)
        scalar = _converted(body, str(signed(number, bits)), f"i{bits}", type_)
        if slot.type == type_:
            return scalar
        value = body.value(f"insertvalue {slot.type} {value}, {type_} {scalar}, {index}")
    return value


def _print_words(body: Body, label: str, integer: str, bits: int) -> None:
    wide = body.value(f"zext i{bits} {integer} to i256")
    for shift in range(0, bits, 64):
        word = body.value(f"trunc i256 {body.value(f'lshr i256 {wide}, {shift}')} to i64")
        body.printf(f"{label} %0{min(bits, 64) // 4}llx\n", f"i64 {word}")


def _receive(body: Body, slot: _Slot, value: str, label: str) -> None:
    value = body.load(value, slot.type) if slot.is_in_memory else value
    for index, type_ in enumerate(slot.fields):
        is_whole, bits = slot.type == type_, _BITS[type_]
        scalar = value if is_whole else body.value(f"extractvalue {slot.type} {value}, {index}")
        _print_words(body, f"got {label}", _converted(body, scalar, type_, f"i{bits}"), bits)


def _caller(signature: _Signature, style: Style) -> bytes:
    body, result = Body(Source(style), Symbol("@main", "i32", ())), signature.result
    room = [body.alloca(result.type)] if result and result.is_in_memory else []
    arguments = []
    for index, slot in enumerate(signature.parameters):
        arguments.append(_send(body, slot, f"argument {index}"))
        if slot.is_in_memory:
            body.store(arguments[-1], copy := body.alloca(slot.type), slot.type)
            arguments[-1] = copy
    returned = body.call(signature.symbol, *room, *arguments)
    if result:
        _receive(body, result, room[0] if room else returned, "r")
    body.do("ret i32 0")
    return body.source.render().encode()


def _callee(signature: _Signature, style: Style) -> bytes:
    body, result = Body(Source(style), signature.symbol), signature.result
    for slot, value in zip(signature.parameters[::-1], body.parameters[::-1], strict=False):
        _receive(body, slot, value, "a")
    value = _send(body, result, "result") if result else ""
    if result and result.is_in_memory:
        body.store(value, body.parameters[0], result.type)
    body.do("ret void" if body.symbol.type == "void" else f"ret {body.symbol.type} {value}")
    return body.source.render().encode()


_SCALARS = st.sampled_from(("i64", "double", "i32", "float", BYTES, "i8", "i16", *_BITS))
# A struct in memory is copied as bytes. With no padding, each of them was sent.
_WORDS = [type_ for type_, bits in _BITS.items() if bits == 64]
_SLOTS = st.one_of(
    st.builds(_Slot, st.tuples(_SCALARS)),
    st.builds(_Slot, st.lists(_SCALARS, min_size=1, max_size=3).map(tuple)),
    st.builds(
        _Slot, st.lists(st.sampled_from(_WORDS), min_size=1, max_size=3).map(tuple), st.just(True)
    ),
)
_SIGNATURES = st.builds(_Signature, st.lists(_SLOTS, max_size=9).map(tuple), st.none() | _SLOTS)


def _one(type_: str, extension: str = "") -> tuple[_Slot, ...]:
    return (_Slot((type_,), extension=extension),)


# Parameters of a caller and of a callee. Each pair is put before the rest of both signatures.
_AGREEING = [
    ((), ()),
    (_one("i64") * 2, (_Slot(("i64", "i64")),)),
    (_one("<2 x float>"), _one("double")),
    ((_Slot(("i64",) * 3, True),), (_Slot(("double",) * 3, True),)),
]
_MISMATCHED = [
    (_one(BYTES), (_Slot((BYTES, BYTES)),)),
    (_one("i64"), _one("double")),
    (_one("double"), _one("i32")),
    (_one("float"), _one("double")),
    (_one("i32"), _one("i64")),
    ((), _one("i64")),
    (_one(BYTES), (_Slot(("i64",) * 3, True),)),
    ((_Slot(("i64",), True),), (_Slot(("i64",) * 3, True),)),
    (_one("i8", "zeroext"), _one("i8", "signext")),
]


def _variations(signature: _Signature, slot: _Slot) -> Iterator[_Signature]:
    parameters = signature.parameters
    yield signature._replace(result=slot)
    yield signature._replace(parameters=parameters[::-1])
    for index, old in enumerate(parameters):
        spread = tuple(_Slot((field,)) for field in old.fields)
        moved = _Slot(old.fields, not old.is_in_memory and set(old.fields) <= set(_WORDS))
        for new in ((slot,), (), spread, (moved,)):
            yield signature._replace(parameters=parameters[:index] + new + parameters[index + 1 :])


@st.composite
def abi_cases(draw: st.DrawFn) -> Case:
    callee = caller = draw(_SIGNATURES)
    verdict = draw(st.sampled_from(("unknown", "mismatched", "unknown", "agreeing")))
    if verdict == "unknown":
        caller = draw(st.sampled_from(list(_variations(callee, draw(_SLOTS)))))
    else:
        ours, theirs = draw(st.sampled_from(_AGREEING if verdict == "agreeing" else _MISMATCHED))
        caller = caller._replace(parameters=ours + caller.parameters)
        callee = callee._replace(parameters=theirs + callee.parameters)
    if verdict == "unknown" and draw(st.booleans()):
        caller, callee = callee, caller
    style = Style(typed_pointers=draw(st.booleans()), invokes=draw(st.booleans()))
    files = {"caller.ll": _caller(caller, style), "callee.ll": _callee(callee, style)}
    return Case(files, {"verdict": verdict})


def _lost_word(output: str) -> str | None:
    lines = [line.split() for line in output.splitlines()]
    sent = [(way, word) for verb, way, word in lines if verb == "sent"]
    for verb, way, word in lines:
        if verb == "got" and not any(w == way and whole.endswith(word) for w, whole in sent):
            return f"{'an argument' if way == 'a' else 'the result'} arrives as {word}"
    return None


def check_abi(case: Case) -> bool:
    """Whether the pair was passed, and so was run."""
    command, verdict = "irlink link caller.ll callee.ll", case.facts["verdict"]
    said: list[Diagnostic] = []
    try:
        with listening(said.append):
            link([*case.modules()], Options(cache=False, verify=False))
    except Error as fault:
        said += fault.diagnostics
    complaints = [each for each in said if each.severity != "remark"]
    if verdict == "agreeing" and complaints:
        raise Failure("a sound pair is reported", f"by: {command}\n{complaints[0]}")
    if verdict == "mismatched" and not any(each.severity == "error" for each in complaints):
        raise Failure("a planted mismatch is not refused", f"by: {command}")
    if complaints:
        return False
    with succeeding("llvm-link caller.ll callee.ll"):
        output, status = reference.run(reference.link(list(case.files.values())))
    if loss := f"the program ends with status {status}" if status else _lost_word(output):
        raise Failure("a pair that was passed loses a value", f"{loss}, after: {command}\n{output}")
    return True
