"""Computations on 64-bit words, each written twice: as IR, and in Python to predict its result.

Every step is defined for all inputs, so no program has undefined behaviour.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

from hypothesis import strategies as st

from .body import Body
from .source import BYTES, TYPE_NAMES, WORDS, Symbol

MASK = 2**64 - 1


def signed(word: int, bits: int = 64) -> int:
    half = 1 << bits - 1
    return (word + half) % (2 * half) - half


class Step(NamedTuple):
    """A function of the running value and the formula's input."""

    write: Callable[[Body, str, str], str]
    compute: Callable[[int, int], int]


class Formula(NamedTuple):
    steps: Sequence[Step] = ()

    def write(self, body: Body, word: str) -> str:
        value = word
        for step in self.steps:
            # Adding to the running value keeps a step such as `and` from hiding the earlier ones.
            value = body.value(f"add i64 {step.write(body, value, word)}, {value}")
        return value

    def compute(self, word: int) -> int:
        value = word
        for step in self.steps:
            value = (step.compute(value, word) + value) & MASK
        return value


_BINARY: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "xor": operator.xor,
    "and": operator.and_,
    "or": operator.or_,
}
_PARTIAL: dict[str, Callable[[int, int], int]] = {
    "shl": operator.lshift,
    "lshr": operator.rshift,
    "ashr": lambda a, b: signed(a) >> b,
    "udiv exact": lambda a, b: a // b,
    "urem": operator.mod,
    "sdiv": lambda a, b: math.trunc(Fraction(signed(a), b)),
    "srem": lambda a, b: signed(a) - b * math.trunc(Fraction(signed(a), b)),
}
_PREDICATES: dict[str, Callable[[int, int], bool]] = {
    "ult": operator.lt,
    "eq": operator.eq,
    "ne": operator.ne,
    "uge": operator.ge,
    "slt": lambda a, b: signed(a) < signed(b),
    "sgt": lambda a, b: signed(a) > signed(b),
}


def _arithmetic(opcode: str, bits: int, constant: int) -> Step:
    def write(body: Body, a: str, _: str) -> str:
        if bits == 64:
            return body.value(f"{opcode} i64 {a}, {signed(constant)}")
        narrow = body.value(f"trunc i64 {a} to i{bits}")
        result = body.value(f"{opcode} i{bits} {narrow}, {signed(constant, bits)}")
        return body.value(f"sext i{bits} {result} to i64")

    return Step(write, lambda a, _: signed(_BINARY[opcode](a, constant), bits))


def _combination(opcode: str) -> Step:
    def write(body: Body, a: str, b: str) -> str:
        return body.value(f"{opcode} i64 {body.value(f'mul i64 {a}, 3')}, {b}")

    return Step(write, lambda a, b: _BINARY[opcode](a * 3, b))


def _selection(predicate: str) -> Step:
    def write(body: Body, a: str, b: str) -> str:
        condition = body.value(f"icmp {predicate} i64 {body.value(f'freeze i64 {a}')}, 9")
        return body.value(f"select i1 {condition}, i64 {b}, i64 -5")

    return Step(write, lambda a, b: b if _PREDICATES[predicate](a, 9) else -5)


def _atomic(opcode: str) -> Step:
    def write(body: Body, a: str, _: str) -> str:
        slot = body.alloca("i64")
        body.store(21, slot)
        body.value(f"atomicrmw {opcode} {WORDS} {slot}, i64 {a} seq_cst, align 8")
        return body.value(f"load atomic i64, {WORDS} {slot} acquire, align 8")

    return Step(write, lambda a, _: _BINARY[opcode](21, a))


def _shift_or_divide(opcode: str) -> Step:
    def write(body: Body, a: str, b: str) -> str:
        amount = body.value(f"add nuw nsw i64 {body.value(f'and i64 {b}, 31')}, 1")
        if opcode.endswith("exact"):
            a = body.value(f"sub nuw i64 {a}, {body.value(f'urem i64 {a}, {amount}')}")
        return body.value(f"{opcode} i64 {a}, {amount}")

    return Step(write, lambda a, b: _PARTIAL[opcode](a, (b & 31) + 1))


def _intrinsic() -> Step:
    def write(body: Body, a: str, b: str) -> str:
        ones = body.call(Symbol("@llvm.ctpop.i64", "i64", ("i64",)), a)
        return body.call(Symbol("@llvm.umax.i64", "i64", ("i64", "i64")), ones, b)

    return Step(write, lambda a, b: max(a.bit_count(), b))


def _floating(type_: str) -> Step:
    def write(body: Body, a: str, _: str) -> str:
        small = body.value(f"and i64 {a}, 1023")  # so that every result is exact
        flag = "" if body.source.style.typed_pointers else " nneg"
        real = body.value(f"uitofp{flag} i64 {small} to {type_}")
        scaled = body.value(f"fmul nnan {type_} {real}, 2.500000e+00")
        total = body.value(f"fadd {type_} {body.value(f'fneg {type_} {scaled}')}, 8.0")
        half = body.value(f"fdiv {type_} {body.value(f'fsub {type_} {total}, {real}')}, 2.0")
        return body.value(f"fptosi {type_} {half} to i64")

    return Step(write, lambda a, _: math.trunc((8 - 3.5 * (a & 1023)) / 2))


def _vector(opcode: str) -> Step:
    def write(body: Body, a: str, b: str) -> str:
        pair = body.value(f"insertelement <2 x i64> <i64 3, i64 5>, i64 {a}, i32 0")
        pair = body.value(f"insertelement <2 x i64> {pair}, i64 {b}, i32 1")
        order = "<2 x i32> <i32 1, i32 0>"
        swapped = body.value(f"shufflevector <2 x i64> {pair}, <2 x i64> poison, {order}")
        result = body.value(f"{opcode} <2 x i64> {pair}, {swapped}")
        return body.value(f"extractelement <2 x i64> {result}, i32 0")

    return Step(write, _BINARY[opcode])


def _aggregate(name: str, bits: int, is_packed: bool) -> Step:
    def write(body: Body, a: str, b: str) -> str:
        fields = f"{{ i{bits}, [2 x i64] }}"
        type_ = body.source.struct(name, f"<{fields}>" if is_packed else fields)
        narrow = body.value(f"trunc i64 {a} to i{bits}")
        whole = body.value(f"insertvalue {type_} zeroinitializer, i{bits} {narrow}, 0")
        slot = body.alloca(type_)
        body.store(body.value(f"insertvalue {type_} {whole}, i64 {b}, 1, 1"), slot, type_)
        first = body.load(body.field(type_, slot, 0), f"i{bits}")
        last = body.value(f"extractvalue {type_} {body.load(slot, type_)}, 1, 1")
        return body.value(f"xor i64 {body.value(f'zext i{bits} {first} to i64')}, {last}")

    return Step(write, lambda a, b: a % 2**bits ^ b)


def _memory(name: str) -> Step:
    def write(body: Body, a: str, b: str) -> str:
        table = body.source.variable(name, "[2 x i64]", "[i64 11, i64 13]", "private constant")
        words = body.field("[2 x i64]", body.alloca("[2 x i64]"), 0)
        for index in range(2):
            body.store(b, body.element(words, index))
        known = body.value(f"getelementptr [2 x i64], {table.address}, i64 0, i64 1")
        body.store(body.load(known), body.element(words, body.value(f"and i64 {a}, 1")))
        return body.value(f"load i64, {WORDS} {words}, align 8")

    return Step(write, lambda a, b: b if a & 1 else 13)


def _switch() -> Step:
    def write(body: Body, a: str, b: str) -> str:
        even, odd, never = body.fresh(), body.fresh(), body.fresh()
        before, low = body.block, body.value(f"and i64 {a}, 1")
        body.do(f"switch i64 {low}, label {never} [ i64 0, label {even} i64 1, label {odd} ]")
        body.begin(never)
        body.do("unreachable")
        body.begin(odd)
        body.do(f"br label {even}")
        body.begin(even)
        return body.value(f"phi i64 [ 7, {before} ], [ {b}, {odd} ]")

    return Step(write, lambda a, b: b if a & 1 else 7)


def _computed_goto() -> Step:
    def write(body: Body, a: str, b: str) -> str:
        near, far, before = body.fresh(), body.fresh(), body.block
        first, second = (f"{BYTES} blockaddress({body.symbol.reference}, {x})" for x in (near, far))
        target = body.value(f"select i1 {body.value(f'trunc i64 {a} to i1')}, {first}, {second}")
        body.do(f"indirectbr {BYTES} {target}, [label {near}, label {far}]")
        body.begin(near)
        body.do(f"br label {far}")
        body.begin(far)
        return body.value(f"phi i64 [ 9, {before} ], [ {b}, {near} ]")

    return Step(write, lambda a, b: b if a & 1 else 9)


def _branch(predicate: str, then: Step, otherwise: Step) -> Step:
    def write(body: Body, a: str, b: str) -> str:
        condition = body.value(f"icmp {predicate} i64 {a}, {b}")
        return body.choose(
            condition, lambda: then.write(body, a, b), lambda: otherwise.write(body, a, b)
        )

    return Step(write, lambda a, b: (then if _PREDICATES[predicate](a, b) else otherwise)[1](a, b))


def _loop(step: Step) -> Step:
    def write(body: Body, a: str, b: str) -> str:
        slot = body.alloca("i64")
        body.store(a, slot)
        with body.loop(body.value(f"and i64 {b}, 7")) as index:
            body.store(step.write(body, body.load(slot), index), slot)
        return body.load(slot)

    def compute(a: int, b: int) -> int:
        for index in range(b & 7):
            a = step.compute(a, index) & MASK
        return a

    return Step(write, compute)


def steps() -> st.SearchStrategy[Step]:
    choice, opcodes = st.sampled_from, st.sampled_from(list(_BINARY))
    plain = st.one_of(
        st.builds(_arithmetic, opcodes, choice((64, 32, 8, 17)), choice((1, 37, 2**63, MASK))),
        st.builds(_combination, opcodes),
        st.builds(_selection, choice(list(_PREDICATES))),
        st.builds(_aggregate, choice(TYPE_NAMES), choice((8, 16, 32)), st.booleans()),
        st.builds(_shift_or_divide, choice(list(_PARTIAL))),
        st.builds(_memory, choice(("value", ""))),
        st.builds(_floating, choice(("double", "float"))),
        st.builds(_vector, opcodes),
        st.builds(_atomic, choice(("add", "sub", "xor", "and"))),
        choice((_switch(), _switch(), _computed_goto())),
        st.builds(_intrinsic),
    )
    nested = st.builds(_branch, choice(list(_PREDICATES)), plain, plain) | st.builds(_loop, plain)
    return st.one_of(plain, nested, st.builds(_loop, nested))


def formulas(most_steps: int) -> st.SearchStrategy[Formula]:
    return st.builds(Formula, st.lists(steps(), max_size=most_steps))
